import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from metarl_agents.benchmark import compare, evaluate, over_seeds, render
from metarl_agents.benchmark.estimates import task_estimates, team_estimates
from metarl_agents.report.tables import tables
from metarl_agents.results import statistics
from metarl_envs.intervals import half_widths, mean_of


def test_the_interval_is_students():
    samples = np.array([1.0, 4.0, 2.0, 8.0])
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    assert mean_of(samples).ci95 == pytest.approx(expected)
    assert math.isnan(mean_of(samples[:1]).half_width)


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
    return [
        dataclasses.replace(
            result,
            training_seed=seed,
            totals=row,
            curve=row.mean(keepdims=True),
            curve_half_widths=half_widths(row[:, None]),
        )
        for seed, row in enumerate(totals)
    ]


def test_the_interquartile_mean_ignores_a_failed_run(results):
    means = np.array([-100.0, 1, 2, 3, 4, 5, 6, 7])
    mean, middle = over_seeds(runs_with(results[0], means[:, None] + np.zeros(40)))
    assert (mean.mean, middle.mean) == (-9, 3.5)
    assert mean.ci95[0] < middle.ci95[0] < 3.5 < middle.ci95[1]


def test_an_interval_counts_the_spread_of_runs_and_of_tasks(results):
    rng = np.random.default_rng(0)
    runs, tasks = rng.normal(size=(30, 1)), rng.normal(size=40)
    error = math.sqrt(runs.var() / 30 + tasks.var() / 40)
    ours = runs_with(results[0], runs + tasks)
    assert over_seeds(ours).mean.half_width == pytest.approx(2 * error, rel=0.03)
    paired = compare(ours, runs_with(results[0], [tasks]))  # the tasks' share cancels
    assert paired.ci95 == pytest.approx(stats.ttest_1samp(runs[:, 0], 0).confidence_interval())


@pytest.mark.parametrize("runs", [2, 3, 5, 10])
@pytest.mark.parametrize("noise", [(1, 0.1, 0.1), (0.3, 1, 0.3), (0.01, 1, 0.1)])
def test_intervals_over_seeds_cover(runs, noise):
    """`noise` is that of a run, a task and the pair. 400 tries tell 95% from 90%."""
    rng, covered = np.random.default_rng(runs), []
    for _ in range(400):
        sizes = (2, runs, 1), (2, 1, 30), (2, runs, 30)
        ours, theirs = sum(rng.normal(0, sd, size) for sd, size in zip(noise, sizes, strict=True))
        band = statistics.pooled_half_widths(ours.mean(axis=1), half_widths(ours.T), 30, ours)
        estimates = (
            statistics.mean_of_runs(ours),
            statistics.difference(ours, theirs),
        )
        covered.append([abs(ours.mean()) < band, *(abs(e.mean) < e.half_width for e in estimates)])
    assert (np.mean(covered, axis=0) > 0.92).all()


def test_a_curves_band_narrows_with_runs_whose_noise_is_their_own(results):
    totals = np.random.default_rng(0).normal(size=(10, 40))
    (row,) = tables(runs_with(results[0], totals))[0].rows
    assert row.curve_half_widths[0] < 0.6 * mean_of(totals[0]).half_width


def test_where_runs_agree_the_interval_is_that_over_tasks(results):
    twice = runs_with(results[1], [results[1].totals] * 2)
    assert over_seeds(twice).mean.ci95 == pytest.approx(results[1].ci95)


def test_tables_and_curves_have_those_intervals(results):
    totals = np.arange(3.0)[:, None] + np.zeros(40)
    (row,) = tables(runs_with(results[0], totals))[0].rows
    expected = stats.ttest_1samp(totals[:, 0], 0).confidence_interval()
    assert row.mean.ci95 == pytest.approx(expected)
    assert row.curve + row.curve_half_widths == pytest.approx([expected.high])


def test_evaluation_seeds_are_averaged_into_their_training_run(results):
    rng = np.random.default_rng(0)
    totals = rng.normal(size=(5, 2, 40)) + np.array([[0], [3]])
    scored = [
        dataclasses.replace(run, seed=seed)
        for seed, table in enumerate(totals)
        for run in runs_with(results[0], table)
    ]
    averaged = runs_with(results[0], totals.mean(axis=0))
    assert over_seeds(scored).mean.ci95 == pytest.approx(over_seeds(averaged).mean.ci95)
    assert tables(scored)[0].rows[0].runs == 2
    assert "counts once" in render(scored)


def test_a_sampled_reference_has_an_interval_that_the_score_includes():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        found = team_estimates(Fraction(6), 10.0, rng.normal(5, 2, 50))
        ends = found["random_ci95"], found["score_ci95"]
        covered.append(
            [low < truth < high for (low, high), truth in zip(ends, (5, 0.2), strict=True)]
        )
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.025)
    assert team_estimates(Fraction(6), 10.0, 5.0)["random_ci95"] is None


def test_where_lower_is_better_the_score_and_the_regret_keep_their_sense():
    steps = np.array([[7.0], [9.0]])
    found = task_estimates(steps, steps, np.full(2, 5.0), np.full(2, 20.0), lower_is_better=True)
    assert (found["score"], found["regret"]) == (0.8, 3.0)
