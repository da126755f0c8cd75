import numpy as np
import pytest
from scipy import stats

from metarl_agents.baselines.gamma import gamma_sampler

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
