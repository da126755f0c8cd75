"""Suites of games other than the riddle."""

import json
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from metarl_agents.benchmark import AgentError, GameSuite, Scrambled, compare, evaluate
from metarl_agents.measures import Memoryless

Hint = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_game_table.py"))["Hint"]
HINT = GameSuite("hint", Hint, num_tasks=600, num_messages={"guide": 3}, optimal=1)
REPEATERS = Memoryless(lambda agent, observations: observations.argmax(axis=1) % 3)


class Repeater:
    def __init__(self, spec, rng):
        self.spec = spec

    def act(self, observation):
        assert observation in self.spec.observation_space
        return observation % 3


class Masked(Hint):
    """The seeker may open only the right door."""

    def step(self, actions):
        assert not self.said or actions["seeker"] == self.door, "a masked action was played"
        *given, _ = super().step(actions)
        return *given, {"seeker": {"action_mask": np.arange(3) == self.door, "door": self.door}}


@pytest.mark.parametrize("team", [Repeater, REPEATERS])
def test_a_team_that_talks_falls_to_chance_when_scrambled(team):
    result, scrambled = evaluate(team, HINT), evaluate(Scrambled(team), HINT)
    assert (result.mean, result.score, result.exact, result.num_tasks) == (1, 1, None, 600)
    assert scrambled.ci95[0] < 1 / 3 < scrambled.ci95[1]
    assert abs(result.random - 1 / 3) < 0.06
    assert scrambled.agent == f"{result.agent}, scrambled"
    assert scrambled.settings != result.settings


def test_all_teams_are_dealt_the_same_games_and_scrambling_leaves_a_deaf_one_alone():
    deaf = Memoryless(lambda agent, seen: seen.argmax(axis=1) % 3 * (agent == 0))
    plain = evaluate(deaf, HINT)
    assert 0.25 < plain.mean < 0.42
    assert compare(plain, evaluate(Scrambled(deaf), HINT)) == (0, (0, 0))
    assert compare(plain, evaluate(deaf, HINT, seed=1)).half_width > 0


def test_scrambling_needs_a_channel():
    with pytest.raises(ValueError, match="declare them with num_messages"):
        evaluate(Scrambled(Repeater), GameSuite("hint", Hint))


@pytest.mark.parametrize("agent", ["random", "untrained"])
def test_the_controls_keep_to_masks(agent):
    result = evaluate(agent, GameSuite("masked", Masked, num_tasks=20))
    assert (result.mean, result.optimal, result.score) == (1, None, None)


def test_a_member_is_given_the_mask_or_told_of_it():
    class Heeding(Repeater):
        def act(self, observation, mask=(1, 0, 0)):
            return int(np.argmax(mask))

    class Heedless(Repeater):
        def act(self, observation):
            return 0

    suite = GameSuite("masked", Masked, num_tasks=20)
    assert evaluate(Heeding, suite).mean == 1
    with pytest.raises(AgentError, match="step 1: chose an action for seeker that"):
        evaluate(Heedless, suite)


@pytest.mark.parametrize("given", [Masked, Masked()])
def test_the_metric_may_be_a_key_of_info(given):
    suite = GameSuite("doors", given, num_tasks=30, metric="door", reduce="sum")
    result = evaluate("random", suite, record=True)
    doors = result.trajectories.observations[:, 0, 0].argmax(axis=1)
    assert result.totals.tolist() == (2 * doors).tolist()


def test_our_games_are_scored_exactly_and_recorded_by_sampling():
    silent = Memoryless(lambda agent, observations: np.zeros(len(observations), int))
    result = evaluate(silent, "lewis-8-v0", num_tasks=50, record=True)
    assert (result.exact, result.optimal) == (Fraction(1, 8), 1)
    assert result.trajectories.actions.shape[::2] == (50, 2)
    assert "without messages gets 0.1250" in result.notes[0]


def test_the_command_adds_the_scrambled_control(command):
    agents = "best-known", "last-day", "scrambled"
    output = command("bench", "switch-3-v0", *agents, "--json", "--num-tasks", 1000)[1]
    means = {entry["agent"]: entry["mean"] for entry in json.loads(output)}
    assert means["best-known, scrambled"] < means["best-known"] - 0.2
    assert means["last-day, scrambled"] == pytest.approx(means["last-day"], abs=0.08)


def test_a_game_that_ignores_its_seed_is_repeatable_too():
    class Older(Hint):
        def reset(self, seed=None, options=None):
            return super().reset(np.random.randint(2**31))  # noqa: NPY002

    first, again = (evaluate("random", GameSuite("old", Older, num_tasks=50)) for _ in range(2))
    assert compare(first, again) == (0, (0, 0))
