"""Training curves: which runs share a line, and what the line is."""

import numpy as np
import pytest
from scipy import stats

from metarl_agents import figures
from metarl_agents.benchmark import html_report
from metarl_agents.report.training import TrainingRun, columns_of


def run(seed=0, length=10, steps=100, method="mine", **settings):
    """Its return is seed + env steps / 100."""
    rows = [{"iteration": n, "return": seed + n * (steps or 1) / 100} for n in range(1, length + 1)]
    for row in rows if steps else ():
        row.update(env_steps=steps * row["iteration"], loss=1.0)
    settings["seed"] = seed
    return TrainingRun(f"run {seed}", method, columns_of(rows), ("return",), settings=settings)


def test_seeds_are_averaged_at_equal_env_steps_as_far_as_the_shortest_goes(ax):
    (line,) = figures.plot_training(ax, [run(0, steps=100), run(4, steps=150)]).values()
    x, y = line.get_data()
    assert (x[0], x[-1], ax.get_xlabel()) == (200, 1000, "env steps")
    np.testing.assert_allclose(y, 2 + x / 100)
    assert sorted(each.get_xdata()[-1] for each in ax.lines) == [1000, 1000, 1500]


def test_five_seeds_get_students_interval(ax):
    figures.plot_training(ax, [run(seed) for seed in range(5)])
    points = ax.collections[0].get_paths()[0].vertices
    expected = stats.ttest_1samp(np.arange(5) + 3, 0).confidence_interval()
    np.testing.assert_allclose(np.unique(points[points[:, 0] == 300, 1]), expected)


def test_only_runs_that_differ_by_seed_alone_share_a_line(ax):
    runs = [
        run(0, rate=0.1),
        run(2, rate=0.1),
        run(7, rate=0.5),
        run(method="other"),
    ]
    lines = figures.plot_training(ax, runs)
    firsts = {label: line.get_ydata()[0] for label, line in lines.items()}
    assert firsts == {"mine (rate=0.1)": 2, "mine (rate=0.5)": 8, "other": 1}
    assert len({line.get_color() for line in lines.values()}) == 3
    page = html_report([], runs)
    assert all(f"</i>{label}</li>" in page for label in lines)


def test_one_run_before_and_after_more_training_is_not_two_seeds(ax):
    lines = figures.plot_training(ax, [run(length=5), run(length=10)])
    assert list(lines) == ["mine (trained to=5)", "mine (trained to=10)"]


def test_a_name_of_ones_own_does_not_pool_other_settings(ax):
    named = {"a": [run(0, rate=1), run(1, rate=2)], "b": [run(0), run(1)]}
    assert list(figures.plot_training(ax, named)) == ["a (rate=1)", "a (rate=2)", "b"]


def test_runs_that_did_not_count_env_steps_are_drawn_against_iterations(ax):
    runs = [run(0), run(1, steps=None)]
    assert figures.plot_training(ax, runs)["mine"].get_xdata()[-1] == 10
    assert ax.get_xlabel() == "iteration"
    with pytest.raises(ValueError, match="run 1 did not count its env steps"):
        figures.plot_training(ax, runs, x="env_steps")


def test_a_long_run_is_averaged_over_stretches(ax):
    x, y = figures.plot_training(ax, run(length=1000))["mine"].get_data()
    assert (len(x), x[0]) == (200, 300)
    np.testing.assert_allclose(y, x / 100)


def test_any_metric_can_be_drawn(ax):
    assert figures.plot_training(ax, run(), "loss")["mine"].get_ydata().tolist() == [1] * 10
    assert list(figures.plot_training(ax, run(), ["loss", "return"])) == ["loss", "return"]
    with pytest.raises(ValueError, match="unknown metric of run 0 'los'; did you mean 'loss'"):
        figures.plot_training(ax, run(), "los")
    with pytest.raises(ValueError, match="no training to draw"):
        figures.plot_training(ax, [])


@pytest.mark.parametrize(("restarts", "edges"), [([0, 0, 1, 2, 2], [2, 3]), ([0] * 5, [])])
def test_restarts_are_divided_from_what_follows_them(ax, restarts, edges):
    columns = {"iteration": np.arange(1.0, 6), "return": np.ones(5), "restart": np.array(restarts)}
    figures.plot_training(ax, [TrainingRun("a", "a", columns, ("return",))])
    assert [line[0, 0] for lines in ax.collections for line in lines.get_segments()] == edges
