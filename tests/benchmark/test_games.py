"""Suites of games other than the riddle."""

import json
import runpy
from fractions import Fraction
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.benchmark import AgentError, GameSuite, Scrambled, compare, evaluate, render
from metarl_agents.measures import Memoryless, cross_play, returns
from metarl_envs import attributes_v0, multi_step_digits_v0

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


def test_a_teams_memory_is_not_recorded():
    with pytest.raises(ValueError, match="on a game, give record=True"):
        evaluate(Repeater, HINT, record="states")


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


def member_of(act):
    return lambda spec, rng: SimpleNamespace(act=partial(act, spec))


class Pair(ParallelEnv):
    """Ten steps, in which `a` earns 3 and `b` earns 1. `b` leaves by playing 1."""

    metadata, possible_agents = {"name": "pair"}, ["a", "b"]
    sight = {"clock": np.array([2**53 + 1]), "place": np.array([0.1])}  # noqa: RUF012

    def observation_space(self, agent):
        return Dict(clock=Box(0, 2**60, (1,), np.int64), place=Box(0, 1, (1,), np.float64))

    def action_space(self, agent):
        return Discrete(2)

    def info(self, agent):
        return {}

    def look(self):
        return dict.fromkeys("ab", self.sight), {agent: self.info(agent) for agent in "ab"}

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["a", "b"], 0
        return self.look()

    def step(self, actions):
        self.time += 1
        paid = {agent: np.array([3.0 if agent == "a" else 1.0]) for agent in self.agents}
        done = {agent: self.time == 10 or (agent, actions[agent]) == ("b", 1) for agent in paid}
        self.agents = [agent for agent in paid if not done[agent]]
        seen, infos = self.look()
        return seen, paid, done, {}, infos


@pytest.mark.parametrize(("action", "expected"), [(0, 20), (1, 15.5)])
def test_losing_a_teammate_never_raises_the_score(action, expected):
    team = Memoryless(lambda agent, seen: np.full(len(seen), action))
    suite = GameSuite("pair", Pair, num_tasks=2)
    assert evaluate(member_of(lambda spec, seen: action), suite).mean == expected
    assert evaluate(team, suite).mean == returns(team, Pair, 1)[0] == expected


def test_a_joint_teams_illegal_action_is_its_own_fault():
    team = SimpleNamespace(begin=lambda games, count: lambda step: np.tile([0, 2], (count, 1)))
    with pytest.raises(AgentError, match="an action for b that is not in its action space"):
        evaluate(team, GameSuite("pair", Pair, num_tasks=2))


def test_members_get_their_own_copy_of_what_the_env_gave():
    def act(spec, seen):
        assert (seen["clock"].item(), seen["place"].item()) == (2**53 + 1, 0.1)
        seen["place"] += 1
        return 0

    assert evaluate(member_of(act), GameSuite("pair", Pair, num_tasks=2)).mean == 20


def test_a_waiting_player_is_asked_but_its_answer_is_not_played():
    class Turns(Pair):
        def info(self, agent):
            return {"action_mask": np.int8([0, agent == "a"])}

    asked = set()
    team = member_of(lambda spec, seen: asked.add(spec.agent) or 1)
    for agent in (team, "random"):
        assert evaluate(agent, GameSuite("turns", Turns, num_tasks=2)).mean == 20
    assert asked == {"a", "b"}


def test_members_of_an_anonymous_game_are_not_told_their_places():
    class Anonymous(Pair):
        anonymous = True

    suite = GameSuite("anonymous", Anonymous, num_tasks=2)
    assert (
        evaluate(member_of(lambda spec, seen: int(spec.agent == "b") | spec.index), suite).mean
        == 20
    )
    assert evaluate(Memoryless(lambda agent, seen: np.full(len(seen), agent)), suite).mean == 20
    teams = [Memoryless(lambda agent, seen, n=n: np.full(len(seen), n + agent)) for n in (0, 1)]
    assert cross_play(teams, Anonymous, games=1).tolist() == [[20, 15.5], [20, 15.5]]


DIGITS = multi_step_digits_v0.parallel_env


@pytest.mark.parametrize(
    ("env", "options", "split"),
    [
        ("metarl/MultiStepDigits-v0", {}, "test"),
        (DIGITS(), {}, "test"),
        (lambda: BaseParallelWrapper(DIGITS()), {}, "test"),
        (BaseParallelWrapper(DIGITS()), {}, "test"),
        (DIGITS, {"env_args": {"split": "train"}}, "train"),
    ],
)
def test_a_suite_plays_a_games_held_out_data_unless_told_otherwise(env, options, split):
    suite, seen = GameSuite("digits", env, num_tasks=5, **options), set()
    result = evaluate(member_of(lambda spec, sight: seen.add(sight[:64].tobytes()) or 0), suite)
    assert ("not held out" in render(result)) == (split == "train")
    dealt = multi_step_digits_v0.vector_env(10_000, split=split).reset(seed=0)[0][..., :64]
    assert seen <= {picture.tobytes() for picture in dealt.reshape(-1, 64)}
    assert suite.make_training_env().rules.split == "train"


@pytest.mark.parametrize("level", ["easy", "medium"])
def test_predators_who_see_the_prey_take_the_fewest_steps(level):
    result = evaluate("all-seeing", f"predator-prey-{level}-v0", num_tasks=1000)
    assert (result.measure, result.lower_is_better) == ("steps", True)
    assert result.ci95[0] < result.optimal < result.ci95[1] < result.random
    assert result.score == pytest.approx(1, abs=0.02)


def test_the_junction_is_scored_by_games_without_a_crash():
    always_going = member_of(lambda spec, seen: 0)
    result = evaluate(always_going, "traffic-junction-easy-v0", num_tasks=300, record=True)
    assert result.ci95[0] < 0.292 < result.ci95[1]  # as in the authors' env
    crashed = (result.trajectories.rewards < -2).any(axis=1)  # a crash costs two cars 10 each
    assert result.totals.tolist() == (~crashed).tolist()


def test_a_recording_that_cannot_fit_is_refused_after_a_few_games():
    suite = GameSuite("many", "metarl/TrafficJunction-v0", num_tasks=1_000_000)
    with pytest.raises(ValueError, match=r"the recorded games.*limit"):
        evaluate("silent", suite, record=True)


def test_a_suite_of_language_gives_its_measures_over_seeds():
    runs = [evaluate("optimal", "attributes-v0", name="code", training_seed=n) for n in range(2)]
    trained_on = len(attributes_v0.parallel_env().rules.objects)
    expected = {"in training": 1, "utterances": trained_on, "utterance bits": np.log2(trained_on)}
    expected |= {"topsim": 0.94, "posdis": 1, "bosdis": 0}
    assert runs[0].measures == pytest.approx(expected, abs=0.03)
    assert all(name in render(runs) for name in expected)
    assert not evaluate(Scrambled("optimal"), "attributes-v0", num_tasks=10).measures


def test_a_game_with_box_actions_is_played_in_its_own_units():
    class Pushing(Pair):
        def action_space(self, agent):
            return Box(2, 6, (1,))

        def step(self, actions):
            seen, _, *rest = super().step(dict.fromkeys(actions, 0))
            return seen, actions, *rest

        def look(self):
            return {agent: {"clock": [0], "place": [0.0]} for agent in "ab"}, {}

    suite = GameSuite("pushing", Pushing, num_tasks=20)
    result = evaluate(member_of(lambda spec, seen: [2.5 + 9 * spec.index]), suite)
    assert result.mean == 10 * (2.5 + 6) / 2  # the second is clipped
    assert result.random == pytest.approx(40, abs=2)
    env, team, played = Pushing(), suite.untrained(0).team(), []
    observations, infos = env.reset(seed=0)
    team.reset()
    while env.agents:
        actions = team.act(observations, infos)
        played += [action[0] for action in actions.values()]
        observations, *_, infos = env.step(actions)
    assert 2 < min(played) <= max(played) < 6  # its outputs about 0 are inside the box, unclipped
    assert evaluate("untrained", suite).mean == pytest.approx(sum(played) / 2)
