import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

from metarl_agents.benchmark import compare, evaluate, over_seeds
from metarl_agents.results import statistics


def test_the_interval_is_students():
    samples = np.array([1.0, 4.0, 2.0, 8.0])
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    assert statistics.mean_of(samples).ci95 == pytest.approx(expected)
    assert math.isnan(statistics.mean_of(samples[:1]).half_width)


def test_the_interval_of_a_ratio_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    spans = rng.gamma(4, 1, (2000, 100))
    gains = 0.7 * spans + rng.normal(size=spans.shape)
    intervals = [statistics.ratio_of(x, y).ci95 for x, y in zip(gains, spans, strict=True)]
    assert 0.935 < np.mean([low < 0.7 < high for low, high in intervals]) < 0.965


def test_a_difference_is_paired(results):
    random, greedy, _ = results
    difference = compare(greedy, random)
    expected = stats.ttest_rel(greedy.totals, random.totals).confidence_interval()
    assert difference.mean == pytest.approx(greedy.mean - random.mean)
    assert difference.ci95 == pytest.approx(expected)


@pytest.mark.parametrize(
    ("suite", "options"),
    [
        ("mdp-25-v0", {"num_tasks": 40}),
        ("mdp-10-v0", {"num_tasks": 41}),
        ("mdp-10-v0", {"num_tasks": 40, "split": "validation"}),
    ],
)
def test_results_on_other_tasks_are_not_compared(results, suite, options):
    other = evaluate("random", suite, **options)
    with pytest.raises(ValueError, match="not the same tasks"):
        compare(results[0], other)
    with pytest.raises(ValueError, match="not the same tasks"):
        over_seeds([results[0], other])


@pytest.mark.parametrize("given", [[], "greedy", [1.0, 2.0], None])
def test_only_results_are_compared(results, given):
    with pytest.raises(TypeError, match="results of evaluate"):
        compare(results[0], given)


def runs_with(result, totals):
    return [dataclasses.replace(result, totals=row) for row in totals]


def test_the_interquartile_mean_ignores_a_failed_run(results):
    means = np.array([-100.0, 1, 2, 3, 4, 5, 6, 7])
    mean, middle = over_seeds(runs_with(results[0], means[:, None] + np.zeros(40)))
    assert (mean.mean, middle.mean) == (-9, 3.5)
    assert mean.ci95[0] < middle.ci95[0] < 3.5 < middle.ci95[1]


def test_the_bootstrap_counts_the_spread_of_runs_and_of_tasks(results):
    rng = np.random.default_rng(0)
    runs, tasks = rng.normal(size=(30, 1)), rng.normal(size=40)
    error = math.sqrt(runs.var() / 30 + tasks.var() / 40)
    ours = runs_with(results[0], runs + tasks)
    assert over_seeds(ours).mean.half_width == pytest.approx(1.96 * error, rel=0.08)
    paired = compare(ours, runs_with(results[0], [tasks]))  # the tasks' share cancels
    assert paired.half_width == pytest.approx(1.96 * runs.std() / 30**0.5, rel=0.08)
