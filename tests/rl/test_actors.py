"""An actor as the benchmark's batched agent, and as the agent of one env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from metarl_agents.interface import Step
from metarl_agents.rl.actors import Player, SinglePlayer
from metarl_agents.rl.spaces import Spaces

WALK = Spaces(spaces.Discrete(3, start=1), spaces.Box(0, 10, (1,)))


class Overshooting:
    """Samples twice the index of the state, and keeps what it is told."""

    def start(self, tasks, lanes):
        self.steps = []

    def act(self, observations, masks):
        self.states = 2.0 * observations.argmax(-1)[..., None]
        return self.states

    def observe(self, step):
        self.steps.append(step)


def test_the_actor_is_told_its_own_sample_unless_another_action_was_played():
    player = Player(actor := Overshooting(), WALK, 2)
    actions = player.act([1, 2])
    assert (actions.tolist(), player.states.tolist()) == ([[5], [10]], [[0], [2]])
    player.observe(Step([1, 2], actions, [0.5, 1], [3, 3], [False, True]))
    player.observe(Step([3, 1], 0 * player.act([3, 1]), [0, 0], [3, 3], [False, False]))
    first, second = actor.steps
    assert (first.action.tolist(), second.action.tolist()) == ([[[0]], [[2]]], [[[-1]], [[-1]]])
    assert first.next_observation.tolist() == [[[0, 0, 1]]] * 2
    assert (first.reward.tolist(), first.done.tolist()) == ([[0.5], [1]], [[False], [True]])


def test_a_memory_may_not_miss_a_step():
    player = SinglePlayer(Overshooting(), WALK)
    with pytest.raises(RuntimeError, match="there was none"):
        player.observe(Step(1, [5.0], 0.0, 1, False))
    player.observe(Step(1, player.act(1), 0.0, 1, False))
    player.act(1)
    with pytest.raises(RuntimeError, match="after each act"):
        player.act(1)


def test_one_envs_mask_comes_from_the_caller_or_from_its_method(random_actor):
    class Masked(gym.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(9)

        def action_masks(self):
            return np.arange(9) == 7

    flat = Spaces.of(Masked)
    player = SinglePlayer(random_actor(flat), flat, True, gym.Wrapper(Masked()))
    assert [player.act(0), player.act(0, {}), player.act(0, mask=np.eye(9)[2])] == [7, 7, 2]
    with pytest.raises(ValueError, match="has an action_mask"):
        SinglePlayer(random_actor(flat), flat, True).act(0)
