"""Figures of results, each against the numbers that it stands for."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from metarl_agents import figures
from metarl_agents.benchmark import evaluate
from metarl_agents.report.style import choose_colours, picture

NO_OPTIMUM = dict.fromkeys(("optimal", "score", "score_ci95", "regret", "regret_ci95"))


def band(ax, x):
    """The lower and upper edge of the first band."""
    points = ax.collections[0].get_paths()[0].vertices
    return np.unique(points[points[:, 0] == x, 1])


def test_the_curve_by_episode_is_the_mean_of_the_returns_with_its_interval(ax, results):
    lines, returns = figures.plot_episodes(ax, results), results[1].returns
    assert list(lines) == [text.get_text() for text in ax.get_legend().texts]
    assert list(lines) == ["optimum", "greedy", "random"]
    np.testing.assert_allclose(lines["greedy"].get_xydata().T, [range(1, 11), returns.mean(axis=0)])
    np.testing.assert_allclose(lines["optimum"].get_ydata(), results[1].optimal / 10)
    np.testing.assert_allclose(
        band(ax, 3), stats.ttest_1samp(returns[:, 2], 0).confidence_interval()
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("episode", "return per episode")


def test_seeds_share_a_line_whose_band_covers_their_spread(ax, results):
    runs = [replace(results[1], training_seed=n, curve=results[1].curve + 10 * n) for n in range(3)]
    line = figures.plot_episodes(ax, runs)["greedy"]
    np.testing.assert_allclose(line.get_ydata(), results[1].curve + 10)
    over_seeds = stats.t.ppf(0.975, 2) * 10 / 3**0.5
    assert (
        over_seeds - 1e-9 < np.ptp(band(ax, 1)) / 2 < over_seeds + results[1].curve_half_widths[0]
    )


def test_an_adaptation_curve_starts_before_the_first_update(ax):
    result = evaluate("greedy", "mdp-adapt-v0", num_tasks=5)
    lines = figures.plot_episodes(ax, result, colours={"greedy": "red"}, legend=False)
    assert lines["greedy"].get_xydata()[1] == pytest.approx([1, result.mean])
    assert lines["optimum"].get_ydata()[0] == result.optimal
    assert (lines["greedy"].get_color(), ax.get_legend()) == ("red", None)


def test_the_regret_curve_ends_at_the_regret(ax, results):
    lines = figures.plot_regret(ax, results)
    assert list(lines) == ["greedy", "random"]
    assert lines["greedy"].get_xydata()[-1] == pytest.approx([10, results[1].regret])
    assert results[1].regret < ax.get_ylim()[1] < results[0].regret


def test_scores_stand_beside_their_names(ax, results):
    dots = figures.plot_scores(ax, results)
    names = [label.get_text() for label in ax.get_yticklabels()]
    for result in results:
        assert dots[result.agent].get_xydata()[0].tolist() == [
            result.mean,
            names.index(result.agent),
        ]
    place = names.index("RL² (published)")
    assert [156.2, place] in [line.get_xydata()[0].tolist() for line in ax.lines]


def test_without_an_optimum_there_is_no_line_for_it_and_no_regret(ax, results):
    unknown = [replace(each, **NO_OPTIMUM) for each in results]
    assert list(figures.plot_episodes(ax, unknown)) == ["oracle", "greedy", "random"]
    with pytest.raises(ValueError, match="regret needs a trial suite with a known optimum"):
        figures.plot_regret(ax, unknown)


def test_mistakes_are_named(ax, results):
    with pytest.raises(TypeError, match=r"first argument must be a matplotlib Axes.*got list"):
        figures.plot_episodes(results, ax)
    with pytest.raises(ValueError, match="40 test tasks of mdp-10-v0, 5 test tasks of mdp-10-v0"):
        figures.plot_episodes(ax, [*results, evaluate("random", "mdp-10-v0", num_tasks=5)])
    with pytest.raises(ValueError, match="has no curve; use plot_scores"):
        figures.plot_episodes(ax, evaluate("last-day", "switch-3-v0"))


def test_names_stay_text(results):
    names = ["_first", r"$\oops$", "<b>&"]
    odd = [replace(results[1], agent=name) for name in names]
    svg = ElementTree.fromstring(picture(lambda ax: figures.plot_episodes(ax, odd), "svg"))
    assert set(names) <= {text.strip() for text in svg.itertext()}


def test_agents_of_a_table_get_different_colours_that_they_keep():
    groups = [list("abcdefghij"), list("klmnopqrsa")]
    colour = choose_colours(groups)
    assert [len({colour[name] for name in group}) for group in groups] == [10, 10]
