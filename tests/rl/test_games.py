"""Batches of a user's PettingZoo game."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games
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


def returns(games, actions):
    totals = []
    for wave in games.waves(np.random.default_rng(0)):
        total = np.zeros(wave.count)
        while wave.playing.any():
            total += wave.step(np.tile(actions, (wave.count, 1)))
        totals.append(total)
    return totals


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        (lambda: Relay(), [5]),
        (lambda: EnvSource(Relay, lanes=2), [2, 2, 1]),
        (lambda: EnvSource(Relay, lanes=3, workers=2), [3, 2]),
    ],
)
def test_games_end_when_their_agents_do_and_get_their_own_actions(source, sizes):
    games = Games(source(), 5)
    totals = returns(games, [1, 5])
    luck = np.random.default_rng(0).integers(2**31, size=5) % 100
    assert [len(total) for total in totals] == sizes
    assert np.concatenate(totals).tolist() == (3 * (luck + 12) + 6).tolist()
    assert games.source.steps == 15


def test_the_team_earns_the_mean_of_what_its_agents_are_paid():
    class BothPaid(Relay):
        def step(self, actions):
            seen, _, *rest = super().step(actions)
            return seen, {"a": 1.0, "b": 4.0}, *rest

    assert np.concatenate(returns(Games(BothPaid, 2), [1, 5])).tolist() == [3 * 2.5] * 2


def test_observations_are_padded_and_masks_cover_joint_actions():
    wave = next(Games(Relay(), 2).waves(np.random.default_rng(0)))
    assert wave.observations[0].tolist() == [[0, 1, 0], [0, 0, 1]]
    assert wave.masks[0, 1].tolist() == [0, 0, 0, 1, 0, 1]


def test_a_long_game_is_played_out_and_an_endless_one_is_an_error():
    env = Relay()
    env.length = 1200
    games = Games(env, 1)
    returns(games, [0, 3])
    assert games.source.steps == 1200
    with pytest.raises(ValueError, match="did not end within 50"):
        returns(Games(env, 1, max_steps=50), [0, 3])


def test_our_own_game_is_one_batch_and_follows_a_later_change():
    env = switch_riddle_v0.parallel_env()
    games = Games(env, 100)
    assert games.native
    returns(games, [0, 0, 0])
    env.max_cycles = 2
    assert len(returns(games, [0, 0, 0])) == 1
    assert games.source.steps == 600 + 200


def test_copies_of_an_mpe2_env_keep_what_was_changed_after_it_was_made():
    mpe = pytest.importorskip("mpe2.simple_reference_v3")
    env = mpe.parallel_env(max_cycles=25)
    env.unwrapped.max_cycles = 2
    games = Games(env, 4)
    for _ in range(2):
        assert len(returns(games, [0, 0])) == 1
    assert games.source.steps == 16
