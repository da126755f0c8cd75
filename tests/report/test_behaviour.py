"""Paths and visits, against what the agents are known to do."""

from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import MAML, figures
from metarl_agents.benchmark import SUITES, AdaptationSuite, TrialSuite, evaluate, html_report
from metarl_agents.report.places import Places


class UpThenRight:
    def __init__(self, spec, rng):
        self.moves = iter([1, 1, 2])

    def act(self, observation):
        return next(self.moves, 0)

    def observe(self, step):
        pass


@pytest.fixture(scope="module")
def walked():
    return evaluate(UpThenRight, "dark-room-v0", num_tasks=2, record=True)


def test_a_path_in_a_room_goes_where_the_moves_lead(ax, walked):
    lines = figures.plot_paths(ax, walked, task=1, episodes=[0])
    assert lines["episode 1"].get_xydata().tolist() == [[4, 4], [4, 5], [4, 6], *[[5, 6]] * 18]
    row, column = divmod(SUITES["dark-room-v0"].tasks()[1].goal_cell, 9)
    assert lines["goal"].get_xydata().tolist() == [[column, 8 - row]]


def test_by_default_the_first_episodes_and_the_last_are_drawn(ax, walked):
    last = f"episode {SUITES['dark-room-v0'].episodes}"
    names = ["episode 1", "episode 2", "episode 3", last, "start", "goal"]
    assert list(figures.plot_paths(ax, walked)) == names
    assert html_report(walked).count("<img") == 5


@pytest.mark.parametrize("task", [0, None])
def test_visits_count_the_steps_that_end_in_each_cell(ax, walked, task, tmp_path):
    walked.trajectories.save(tmp_path / "steps.npz")
    image, expected = (
        figures.plot_visits(ax, tmp_path / "steps.npz", task, [0, 1]),
        np.zeros((9, 9)),
    )
    expected[5, 4], expected[6, 4], expected[6, 5], expected[4, 4] = 0.5, 0.5, 9, 10  # [y, x]
    np.testing.assert_array_equal(image.get_array(), expected)
    assert (image.origin, image.norm.vmax) == ("lower", 20)


def test_the_oracle_ends_on_the_goal_that_is_marked(ax):
    result = evaluate("oracle", "semi-circle-v0", num_tasks=3, record=True)
    lines = figures.plot_paths(ax, result, task=2)
    np.testing.assert_allclose(
        lines["episode 2"].get_xydata()[-1:], lines["goal"].get_xydata(), 1e-5
    )
    assert figures.plot_visits(ax, result, task=2).get_array().sum() == pytest.approx(60)


def test_an_adapting_agent_is_drawn_before_and_after(ax):
    name, sizes = "metarl/Navigation2D-v0", {"horizon": 5}
    suite = AdaptationSuite("short", name, episodes=2, updates=2, num_tasks=1, env_args=sizes)
    result = evaluate(MAML(gym.make(name, **sizes)), suite, record=True)
    names = ["before adapting", "after 1 update", "after 2 updates", "start", "goal"]
    assert list(figures.plot_paths(ax, result)) == names


def test_an_env_that_declares_no_places_takes_the_callers(ax):
    suite = TrialSuite("mine", "metarl/TabularMDP-v0", episodes=1, num_tasks=1)
    result = evaluate("random", suite, record=True)
    with pytest.raises(ValueError, match="does not say where its agent is; give positions="):
        figures.plot_paths(ax, result)
    lines = figures.plot_paths(ax, result, positions=lambda o: o[:, :2], landmarks={"a": (1, 2)})
    path = lines["episode 1"].get_xydata()
    np.testing.assert_array_equal(path[:-1], result.trajectories.observations[0, :, :2])
    assert lines["a"].get_xydata().tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"positions must give shape \(11, 2\), got \(11, 10\)"):
        figures.plot_paths(ax, result, positions=lambda o: o)


@pytest.mark.parametrize("plot", [figures.plot_paths, figures.plot_visits])
def test_mistakes_are_named(ax, walked, results, plot):
    with pytest.raises(ValueError, match="give `evaluate` record=True"):
        plot(ax, results[0])
    with pytest.raises(ValueError, match="task must be a whole number from 0 to 1, got 2"):
        plot(ax, walked, task=2)
    with pytest.raises(ValueError, match="episodes must list some of 0 to"):
        plot(ax, walked, episodes=[99])


def test_a_family_with_a_size_is_not_taken_for_a_room(walked):
    places = Places.of(walked)
    assert places.grid == 9
    assert replace(places, dynamics=SimpleNamespace(size=2.5)).grid is None
