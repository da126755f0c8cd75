"""Batches of a user's PettingZoo game."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import play_games
from metarl_envs import switch_riddle_v0


def relay_class():
    class Relay(ParallelEnv):
        """`a` is done after one step and `b` after `length`, but both stay listed."""

        metadata, possible_agents, length = {"name": "relay"}, ["a", "b"], 3

        def observation_space(self, agent):
            return spaces.Discrete(2 if agent == "a" else 3)

        def action_space(self, agent):
            return spaces.Discrete(2, start=5) if agent == "a" else spaces.MultiDiscrete([2, 3])

        def reset(self, seed=None, options=None):
            self.agents, self.steps, self.luck = ["a", "b"], 0, seed % 100
            return self.look()

        def look(self):
            return {"a": 1, "b": 2}, {"a": {}, "b": {"action_mask": ([0, 1], [1, 0, 1])}}

        def step(self, actions):
            assert list(actions) == (["b"] if self.steps else ["a", "b"])
            assert self.steps < self.length
            self.steps += 1
            seen, infos = self.look()
            paid = {"b": self.luck + actions.get("a", 0) + 10 * actions["b"][0] + actions["b"][1]}
            return seen, paid, {"a": True, "b": False}, {"b": self.steps == self.length}, infos

    return Relay


Relay = relay_class()


class Fixed:
    """The same actions at every step. It notes the size of each batch."""

    def __init__(self, actions):
        self.actions, self.batches = np.array(actions), []

    def begin(self, games, count):
        self.batches.append(count)
        return lambda step: np.repeat(self.actions[None], count, axis=0)


def play(games, team, **options):
    team = Fixed(team) if isinstance(team, list) else team
    return play_games(team, games, np.random.default_rng(0), **options)


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        (lambda: Relay(), [5]),
        (lambda: EnvSource(Relay, lanes=2), [2, 2, 1]),
        (lambda: EnvSource(Relay, lanes=3, workers=2), [3, 2]),
    ],
)
def test_games_end_when_their_agents_do_and_get_their_own_actions(source, sizes):
    games, team = Games(source(), 5), Fixed([1, 5])
    played = play(games, team, record=True)
    paid = 3 * (np.random.default_rng(0).integers(2**31, size=5) % 100 + 12) + 6
    assert team.batches == sizes
    assert played.own_rewards.sum(axis=1).tolist() == [[0, each] for each in paid]
    assert played.returns.tolist() == (paid / 2).tolist()  # `a` counts, though it is never paid
    assert played.playing[4].tolist() == [[1, 1], [0, 1], [0, 1]]
    assert games.source.steps == 15


class Paying(Relay):
    pays = None

    def step(self, actions):
        seen, _, *rest = super().step(actions)
        return seen, self.pays, *rest


@pytest.mark.parametrize("form", [float, np.float32, lambda x: np.full(1, x), np.asarray])
def test_a_reward_is_one_number_in_any_form(form):
    env = Paying()
    env.pays = {"a": form(1), "b": form(4)}
    assert play(Games(env, 2), [1, 5]).returns.tolist() == [3 * 2.5] * 2


@pytest.mark.parametrize("reward", [np.ones(2), np.nan, None])
def test_any_other_reward_is_refused(reward):
    env = Paying()
    env.pays = {"a": reward}
    with pytest.raises(ValueError, match="a reward must be one finite number"):
        play(Games(env, 1), [1, 5])


def test_observations_are_padded_and_masks_cover_joint_actions():
    played = play(Games(Relay(), 2, state=True), [1, 5], record=True)
    assert played.observations[0, 0].tolist() == [[0, 1, 0], [0, 0, 1]]
    assert played.masks[0, 0, 1].tolist() == [0, 0, 0, 1, 0, 1]
    assert played.state[0, 0].tolist() == [0, 1, 0, 0, 0, 1]  # the env has none of its own


def test_a_long_game_is_played_out_or_cut_and_an_endless_one_is_an_error():
    env = Relay()
    env.length = 1200
    assert play(Games(env, 1), [0, 3]).lengths.tolist() == [1200]
    assert play(Games(env, 1), [0, 3], cut=7).lengths.tolist() == [7]
    with pytest.raises(ValueError, match="did not end within 50"):
        play(Games(env, 1, max_steps=50), [0, 3])


def test_a_length_that_is_not_stated_is_measured():
    env = Relay()
    env.length = 17
    games = Games(env, 100)
    assert (games.length(), games.source.steps) == (17, 0)
    assert Games(switch_riddle_v0.parallel_env(), 1).length() == 6


@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_our_own_game_follows_a_later_change_and_gives_its_state(wrap):
    env = switch_riddle_v0.parallel_env()
    games = Games(wrap(env), 20, state=True)
    assert games.native == (games.source.env is env)
    assert set(play(games, [0, 0, 0]).lengths) == {6}
    env.max_cycles = 2
    played = play(games, [0, 0, 0], record=True)
    assert games.source.steps == 120 + 40
    assert (played.state[..., :3] == played.observations[..., 0]).all()  # the occupant
    assert (played.state[..., -1] == [0, 0.5]).all()  # the share of days gone


def test_copies_of_an_mpe2_env_keep_what_was_changed_after_it_was_made():
    mpe = pytest.importorskip("mpe2.simple_reference_v3")
    env = mpe.parallel_env(max_cycles=25)
    env.unwrapped.max_cycles = 2
    games = Games(env, 4)
    for _ in range(2):
        assert play(games, [0, 0]).lengths.tolist() == [2] * 4


class Slots(ParallelEnv):
    """Four steps. `a` pulls a lever from 0 to 10; `b` is away at step 1, and another at step 2."""

    metadata, possible_agents = {"name": "slots"}, ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(5)

    def action_space(self, agent):
        return spaces.Box(0, 10, (2,)) if agent == "a" else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["a", "b"], 0
        return {"a": 0, "b": 0}, {"a": {}, "b": {}}

    def step(self, actions):
        self.time += 1
        paid = {"a": actions["a"][1], "b": actions["b"]}
        infos = {"a": {}, "b": {"present": self.time != 1, "new_agent": self.time == 2}}
        infos["a"] = {"success": True} if self.time == 3 else {}
        return dict.fromkeys("ab", self.time), paid, dict.fromkeys("ab", self.time == 4), {}, infos


def test_box_actions_slots_and_infos():
    games = Games(Slots, 2, info_keys=["success", "other"])
    played = play(games, [[0, 0.5], [3, 0]], record=True)
    assert played.own_rewards[1].T.tolist() == [[7.5] * 4, [3, 0, 3, 3]]
    assert played.playing[1, :, 1].tolist() == [1, 0, 1, 1]
    assert played.new[1, :, 1].tolist() == [0, 0, 1, 0]
    assert played.last_info("success").tolist() == [1, 1]
    assert np.isnan(played.last_info("other")).all()


class Counting:
    """Gives the number of times that it has been asked, plus its own number."""

    def start(self, agent):
        return np.zeros(1, int)

    def respond(self, agent, asked, seen):
        return asked + 1 if agent else np.column_stack([asked, asked]), asked + 1


def test_a_strategy_starts_afresh_in_a_slot_that_has_a_new_agent():
    played = play(Games.for_team(Counting(), Slots, 2), Counting(), record=True)
    assert played.own_rewards[0].T.tolist() == [[0, 1, 2, 3], [1, 0, 1, 2]]


def test_an_aec_env_is_refused_with_the_conversion_that_works():
    with pytest.raises(TypeError, match="turn_based_aec_to_parallel"):
        Games(switch_riddle_v0.env(), 1)
