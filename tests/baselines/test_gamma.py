import numpy as np
import pytest
from scipy import stats

from metarl_agents.baselines.gamma import LEVELS, _table, gamma_sampler

DRAWS = 40_001


@pytest.mark.parametrize(
    ("prior", "count"),
    [(1.0, 0), (1.0, 15), (1.0, 16), (0.5, 3), (1.0, 5000), (np.full(DRAWS, 2.5, np.float32), 4)],
)
def test_draws_follow_the_gamma_distribution(prior, count, rng):
    draws = gamma_sampler(prior, np.full(DRAWS, count), rng)()
    assert draws.dtype == np.float32
    assert stats.kstest(draws, stats.gamma(np.mean(prior) + count).cdf).statistic < 0.01


def test_each_entry_has_its_own_shape_and_each_call_is_fresh(rng):
    counts = np.tile([0.0, 3.0, 40.0], (DRAWS, 1))
    draw = gamma_sampler(1.0, counts, rng)
    first, second = draw(), draw()
    np.testing.assert_allclose(first.mean(axis=0), [1, 4, 41], rtol=0.02)
    np.testing.assert_allclose(first.var(axis=0), [1, 4, 41], rtol=0.05)
    correlations = np.corrcoef(np.hstack([first, second]).T) - np.eye(6)
    assert np.abs(correlations).max() < 0.02


@pytest.mark.parametrize("prior", [0.001, np.full(1000, 0.001, np.float32)])
def test_a_tiny_shape_never_draws_zero(prior, rng):
    assert gamma_sampler(prior, np.zeros(1000), rng)().min() > 0


@pytest.mark.parametrize("prior", [0.1, 1.0, 3.5])
def test_the_table_is_as_near_the_exact_distribution_as_the_manual_says(prior):
    table = _table(prior, 64).reshape(64, LEVELS).astype(np.float64)
    shapes, steps = prior + np.arange(64), np.arange(LEVELS + 1) / LEVELS
    exact = stats.gamma(shapes[:, None]).cdf(table)
    gaps = np.maximum(abs(exact - steps[:-1]), abs(exact - steps[1:]))
    assert gaps[table > 1.1e-30].max() <= 1 / 1024
    np.testing.assert_allclose(table.mean(axis=1), shapes, rtol=1e-6)
    np.testing.assert_allclose(table.var(axis=1), shapes, rtol=0.0011 if prior >= 1 else 0.01)
