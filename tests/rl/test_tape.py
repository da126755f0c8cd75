"""A tape computes what its network does, and is refused where it might not."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from metarl_agents import RL2, RL3, MultiTaskPPO, VariBAD
from metarl_agents.interface import Spec, Step
from metarl_agents.rl.tape import Tape
from metarl_envs.streams import generator

MDP, NAVIGATION = "metarl/TabularMDP-v0", "metarl/Navigation2D-v0"


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.arange(5) % 2 == 0


@pytest.mark.parametrize(
    ("kind", "env_id", "settings"),
    [
        (RL2, MDP, {}),
        (RL2, "masked", {}),
        (RL2, NAVIGATION, {}),
        (RL2, MDP, {"preset": "reference"}),
        (RL3, MDP, {}),
        (RL3, MDP, {"memory_size": 4}),
        (VariBAD, MDP, {}),
        (MultiTaskPPO, NAVIGATION, {}),
    ],
)
def test_an_agent_on_a_tape_plays_as_its_network_does(kind, env_id, settings):
    masked = env_id == "masked"
    env = Masked(gym.make(MDP)) if masked else gym.make(env_id, horizon=10)
    agent, rng = kind(env, trial_episodes=2, tasks=2, **settings).learn(1), generator(0, "test")
    for weight in agent.policy.parameters():  # a new head is too small to show a fault
        weight.data += torch.from_numpy(rng.normal(0, 0.1, weight.shape))
    spec = Spec(env.observation_space, env.action_space, None, 2, 1)
    alone, batched = agent.agent(env, seed=3), agent.player(spec, generator(3, "agent"))
    seen, _ = env.reset(seed=0)
    for time in range(10):
        action = alone.act(seen)
        expected = batched.act(seen[None], env.action_masks()[None] if masked else None)
        np.testing.assert_allclose(action, expected[0], atol=1e-4)
        np.testing.assert_allclose(alone.states, batched.states[0], atol=1e-4)
        assert (alone._player.actor._tape is not None) == (time > 0)
        after, reward, done, *_ = env.step(action)
        alone.observe(Step(seen, action, reward, after, done))
        batched.observe(Step(*(np.array([x]) for x in (seen, action, reward, after, done))))
        seen = after
        if time == 5 and not masked:
            alone = pickle.loads(pickle.dumps(alone))


class Counting(nn.Linear):
    calls = 0

    def forward(self, inputs):
        self.calls += 1
        return super().forward(inputs) * self.calls


def hooked():
    layer = nn.Linear(3, 3)
    layer.register_forward_hook(lambda *_: None)
    return layer


def scaled_norm():
    layer = nn.LayerNorm(3)
    layer.weight.data *= 2
    return layer


@pytest.mark.parametrize(
    "make", [lambda: Counting(3, 3), hooked, scaled_norm, lambda: nn.Linear(3, 3, bias=False)]
)
def test_there_is_no_tape_of_a_users_code_or_of_options_that_numpy_lacks(make):
    outputs, tape = Tape.record(nn.Sequential(make()), torch.arange(3.0)[None])
    assert outputs.shape == (1, 3)
    assert tape is None


def test_a_tape_leaves_unknown_calls_to_torch_and_follows_the_weights():
    network = nn.Sequential(nn.Linear(3, 4), nn.GELU())
    _, tape = Tape.record(network, torch.zeros(1, 3))
    network[0].weight.data += 1
    inputs = torch.arange(3.0)[None]
    np.testing.assert_allclose(tape(inputs.numpy()), network(inputs).detach(), atol=1e-5)
