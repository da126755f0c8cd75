"""Declaring a channel, and adding one."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.rl import channels
from metarl_agents.rl.channels import channel_of
from metarl_envs import (
    attributes_v0,
    levers_v0,
    lewis_v0,
    native_vector,
    switch_riddle_v0,
    traffic_junction_v0,
)
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.games.channel import Channel
from metarl_envs.wrappers import AddChannel


@pytest.fixture(autouse=True)
def shorter_check(monkeypatch):
    """A refusal plays every step that it may."""
    monkeypatch.setattr(channels, "_MOST_STEPS", 2048)


class Seen(BaseParallelWrapper):
    """Every observation passes through `change`, and has `size` columns after it."""

    def __init__(self, env, change, size):
        super().__init__(env)
        self.change, self.space = change, spaces.Box(-np.inf, np.inf, (size,))

    def observation_space(self, agent):
        return self.space

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed)
        return {agent: self.change(row) for agent, row in seen.items()}, infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return {agent: self.change(row) for agent, row in seen.items()}, *rest


class Pairs(ParallelEnv):
    """Three steps with awkward spaces. It keeps the actions that it was given."""

    metadata, possible_agents, render_mode = {"name": "pairs"}, ["a", "b"], None
    seen = spaces.Dict(action_mask=spaces.MultiBinary(3), view=spaces.Box(0, 255, (2,), np.uint8))
    moves = spaces.Discrete(3, start=-1)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def look(self):
        row = {"action_mask": np.int8([1, 0, 1]), "view": np.uint8([51, 255])}
        return dict.fromkeys(self.possible_agents, row), {"a": {}, "b": {}}

    def reset(self, seed=None, options=None):
        self.agents, self.given = ["a", "b"], []
        return self.look()

    def step(self, actions):
        assert 0 not in actions.values(), "a masked action was played"
        self.given.append(actions)
        over = dict.fromkeys(self.agents, len(self.given) == 3)
        self.agents = [] if len(self.given) == 3 else self.agents
        return self.look()[0], {"a": 1, "b": 2}, over, dict.fromkeys(over, False), self.look()[1]


def test_mpe2s_channels_are_confirmed():
    pytest.importorskip("mpe2")
    from mpe2 import simple_reference_v3, simple_speaker_listener_v4

    env, hears = simple_speaker_listener_v4.parallel_env(), {"listener_0": {"speaker_0": 8}}
    assert channel_of(env) is None
    assert channel_of(env, {"speaker_0": 3}, hears) == Channel({"speaker_0": 3}, hears)
    hears = {"agent_0": {"agent_1": 11}, "agent_1": {"agent_0": 11}}
    assert channel_of(simple_reference_v3.parallel_env(), 10, hears).hears == hears


@pytest.mark.parametrize(
    ("num_messages", "hears", "message"),
    [
        ({"a": 2}, {"b": {"a": 4}}, "from column 4 of b's .* they show from column 5"),
        ({"a": 2}, {"b": {"a": 6}}, "cannot hear 2 messages of a from column 6"),
        ({"a": 2}, {"a": {"a": 3}}, "did not show .* check num_messages and hears"),
        ({"a": 3}, {"b": {"a": 4}}, "did not show"),
        (2, None, "b has 3 actions, which num_messages=2 does not divide"),
        ({"c": 2}, None, "unknown agent in num_messages 'c'"),
        ({"a": 2}, {"c": {"a": 0}}, "unknown agent in the channel 'c'"),
        ({"a": 2}, {"a": {"b": 0}}, "a hears b, who is not in num_messages"),
        (None, {"b": {"a": 5}}, "hears needs num_messages"),
        ({"a": 2}, {"b": 5}, "must be a dict by agent"),
    ],
)
def test_a_declaration_that_the_env_contradicts_is_refused(num_messages, hears, message):
    env = BaseParallelWrapper(AddChannel(Pairs(), {"a": 2}))
    env.channel = None
    assert channel_of(env, {"a": 2}, {"b": {"a": 5}}).hears == {"b": {"a": 5}}
    with pytest.raises((TypeError, ValueError), match=message):
        channel_of(env, num_messages, hears)


def test_messages_shown_in_another_order_are_refused():
    swapped = Seen(lewis_v0.parallel_env(), lambda row: row[[1, 0, *range(2, 10)]], 10)
    with pytest.raises(ValueError, match="did not show"):
        channel_of(swapped, {"sender_0": 8}, {"receiver_0": {"sender_0": 0}})


def test_an_envs_own_declaration_is_checked_and_cannot_be_overruled(relay):
    with pytest.raises(ValueError, match="cannot hear 3 messages of first from column 1"):
        channel_of(ParallelGame(relay(column=1)))
    with pytest.raises(ValueError, match="this env declares num_messages"):
        channel_of(switch_riddle_v0.parallel_env(), 4)
    assert channel_of(switch_riddle_v0.parallel_env(), 1) == Channel({}, turn=0)
    assert channel_of(lewis_v0.parallel_env(noise=1)).hears


def test_a_channel_is_followed_through_wrappers():
    riddle, rng = switch_riddle_v0.parallel_env(), np.random.default_rng(0)
    assert channel_of(Seen(riddle, lambda row: row + rng.normal(0, 0.2, 3), 3)) == riddle.channel
    moved = channel_of(Seen(riddle, lambda row: np.pad(row, (2, 0), constant_values=1), 5))
    assert (moved.turn, moved.hears["prisoner_0"]["prisoner_2"]) == (2, 3)
    for deaf in (Seen(riddle, lambda row: row[:1], 1), Seen(riddle, lambda row: row[[0, 0, 0]], 3)):
        assert channel_of(deaf) == Channel(riddle.channel.num_messages)


def test_an_added_channel_carries_messages_and_passes_actions_on():
    env = AddChannel(Pairs(), {"a": 4, "b": 2}, cost=0.25)
    seen, infos = env.reset(seed=0)
    assert seen["a"].tolist() == pytest.approx([1, 0, 1, 0.2, 1, 0, 0])
    assert infos["b"]["action_mask"].tolist() == [1, 0, 1, 1, 0, 1]
    seen, rewards, *_ = env.step({"a": 3 * 3 + 2, "b": 0})
    assert env.unwrapped.given == [{"a": 1, "b": -1}]
    assert (seen["a"][5:].tolist(), seen["b"][5:].tolist()) == ([1, 0], [0, 0, 0, 1])
    assert seen["b"] in env.observation_space("b")
    assert rewards == {"a": 0.75, "b": 1.75}
    assert channel_of(env) == Channel({"a": 4, "b": 2}, {"a": {"b": 5}, "b": {"a": 5}}, cost=0.25)
    with pytest.raises(ValueError, match="action of b must be an integer from 0 to 5"):
        env.step({"a": 0, "b": 6})


def test_an_added_channels_noise_has_the_stated_rate():
    env, heard = AddChannel(Pairs(), {"a": 4}, noise=0.4), []
    for seed in range(600):
        env.reset(seed=seed)
        heard += [env.step({"a": 3, "b": 0})[0]["b"][5:] for _ in range(3)]
    assert np.mean(heard, axis=0) == pytest.approx([0.1, 0.7, 0.1, 0.1], abs=0.035)


def test_an_added_channel_is_a_proper_env_without_the_old_games_values():
    def make():
        return AddChannel(lewis_v0.parallel_env(num_messages=1), 3, noise=0.5)

    parallel_api_test(make(), num_cycles=10)
    parallel_seed_test(make, num_cycles=10)
    assert (make().optimal_value, make().exact_value(None)) == (None, None)
    with pytest.raises(ValueError, match="has a channel already"):
        AddChannel(make(), 2)
    with pytest.raises(TypeError, match="takes a PettingZoo ParallelEnv"):
        AddChannel(lewis_v0.env(), 2)
    with pytest.raises(ValueError, match="noise must be"):
        AddChannel(Pairs(), 2, noise=1.5)


@pytest.mark.parametrize(
    ("game", "arguments", "num_messages"),
    [
        (traffic_junction_v0, {"vision": 1}, 3),
        (levers_v0, {"pool": 6}, {"agent_1": 2, "agent_3": 5}),
        (lewis_v0, {"num_messages": 1, "length": 2}, {"sender_0": 4}),
        (switch_riddle_v0, {"message_bits": 0, "self_knowledge": True}, 2),
    ],
)
def test_an_added_channel_plays_the_same_games_in_a_batch(game, arguments, num_messages):
    env = AddChannel(game.parallel_env(**arguments), num_messages, cost=0.25)
    batch, rng = native_vector(env, 1), np.random.default_rng(0)
    for seed in range(5):
        seen, rows = env.reset(seed=seed)[0], batch.reset(seed=seed)[0]
        while env.agents:
            for own, row in zip(seen.values(), rows[0], strict=True):
                assert row.tolist() == np.pad(own, (0, len(row) - len(own))).tolist()
            assert batch.state()[0].tolist() == env.state().tolist()
            actions = rng.integers(batch.single_action_space.nvec)
            seen, rewards, *_ = env.step(dict(zip(seen, actions, strict=True)))
            rows, reward, over, _, info = batch.step(actions[None])
            assert [*rewards.values()] == pytest.approx(
                np.resize(info.get("rewards", reward), len(seen))
            )
            assert over[0] == (not env.agents)


def test_a_batched_added_channel_has_its_noise_and_needs_a_bare_game():
    batch = native_vector(AddChannel(levers_v0.parallel_env(), {"agent_0": 4}, noise=0.4), 2000)
    batch.reset(seed=0)
    heard = batch.step(np.tile([5, 0, 0, 0, 0], (2000, 1)))[0][:, 1, 500:]
    assert heard.mean(axis=0) == pytest.approx([0.1, 0.7, 0.1, 0.1], abs=0.035)
    assert native_vector(AddChannel(BaseParallelWrapper(levers_v0.parallel_env()), 2), 1) is None
    assert native_vector(AddChannel(Pairs(), 2), 1) is None


def test_an_empty_slot_is_neither_heard_nor_charged():
    env = AddChannel(traffic_junction_v0.parallel_env(arrival_chance=1), 2, cost=1)
    env.reset(seed=0)
    seen, rewards, *_ = env.step(dict.fromkeys(env.agents, 2))
    assert not any(row[-8:].any() for row in seen.values())
    assert not any(rewards.values())
    seen, rewards, *_ = env.step(dict.fromkeys(env.agents, 2))  # two cars have come
    assert sum(row[-8:].sum() for row in seen.values()) == 2 * 4
    assert max(rewards.values()) == -2


def test_the_held_out_game_keeps_an_added_channel():
    env = AddChannel(attributes_v0.parallel_env(num_messages=1), {"sender_0": 3}, cost=0.5)
    assert (env.held_out().channel, env.held_out().unwrapped.rules.split) == (env.channel, "test")
