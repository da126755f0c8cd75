"""The battery of memory.py, in two halves. Defaults are chosen on the first."""

import math
from functools import partial
from pkgutil import resolve_name

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from metarl_agents.benchmark import SUITES, TrialSuite


class Keypad(gym.Env):
    """Three lights are wired to three keys in a hidden order. The key of the lit one pays 25.

    Any other costs 5. An episode has 4 rounds, so the optimum is 100 and chance earns 20.
    """

    observation_space, action_space, horizon = spaces.Discrete(3), spaces.Discrete(3), 4
    wiring = (0, 1, 2)

    def sample_tasks(self, count):
        return [tuple(self.np_random.permutation(3).tolist()) for _ in range(count)]

    def set_task(self, task):
        self.wiring = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.light, self.round = int(self.np_random.integers(3)), 0
        return self.light, {}

    def step(self, action):
        reward = 25.0 if action == self.wiring[self.light] else -5.0
        self.light, self.round = int(self.np_random.integers(3)), self.round + 1
        return self.light, reward, self.round == self.horizon, False, {}


class Catapult(gym.Env):
    """Throw at a target 20 to 80 metres off, in a hidden wind that adds up to ±15 metres.

    The thrower sees the target, and on a second step where the throw landed. The reward is minus
    the miss. Without memory the best return is −7.5.
    """

    observation_space, action_space = spaces.Box(-200, 200, (2,)), spaces.Box(0, 100, (1,))
    horizon, wind = 2, 0.0

    def sample_tasks(self, count):
        return self.np_random.uniform(-15, 15, count).tolist()

    def set_task(self, task):
        self.wind = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.thrown = self.np_random.uniform(20, 80), False
        return np.float32([self.target, 0]), {}

    def step(self, action):
        if self.thrown:
            return np.zeros(2, np.float32), 0.0, True, False, {}
        self.thrown, miss = True, float(action[0]) + self.wind - self.target
        return np.float32([0, miss]), -abs(miss), False, False, {}


class TMaze(gym.Env):
    """The first observation says which way to turn after being carried along for 80 steps.

    The right turn pays 1 and the wrong one costs 1, so without memory the return is 0.
    """

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    length, side = 80, 1

    def sample_tasks(self, count):
        return self.np_random.choice([-1, 1], count).tolist()

    def set_task(self, task):
        self.side = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return np.float32([self.side, 0]), {}

    def step(self, action):
        self.steps += 1
        over = self.steps > self.length
        reward = over * (1.0 if action == (self.side > 0) else -1.0)
        return np.float32([0, self.steps == self.length]), reward, over, False, {}


class WalkedTMaze(TMaze):
    """The agent must walk, with no step to spare. A step that does not advance costs 1/80.

    The right turn pays 1. Never turning earns 0, and without memory the best return is 0.5.
    """

    action_space = spaces.Discrete(4)

    def step(self, action):  # forward, back, left or right
        if self.place == self.length:
            reward = float(action == (2 if self.side > 0 else 3))
        else:
            reward = -float(action != 0) / self.length
            self.place = max(0, self.place + int(action == 0) - int(action == 1))
        self.steps += 1
        return (
            np.float32([0, self.place == self.length]),
            reward,
            self.steps > self.length,
            False,
            {},
        )


class Pendulum(gym.Env):
    """The rules of Gymnasium's Pendulum-v1, with gravity from 8 to 12 and mass from 0.8 to 1.2."""

    observation_space, action_space = spaces.Box(-8, 8, (3,)), spaces.Box(-2, 2, (1,))
    gravity, mass = 10.0, 1.0

    def sample_tasks(self, count):
        return self.np_random.uniform([8, 0.8], [12, 1.2], (count, 2)).tolist()

    def set_task(self, task):
        self.gravity, self.mass = task

    def look(self):
        return np.float32([math.cos(self.angle), math.sin(self.angle), self.speed])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.speed = self.np_random.uniform([-math.pi, -1], [math.pi, 1]).tolist()
        self.steps = 0
        return self.look(), {}

    def step(self, action):
        torque, tilt = float(action[0]), (self.angle + math.pi) % math.tau - math.pi
        cost = tilt**2 + 0.1 * self.speed**2 + 0.001 * torque**2
        pull = 1.5 * self.gravity * math.sin(self.angle) + 3 * torque / self.mass
        self.speed = min(max(self.speed + 0.05 * pull, -8), 8)
        self.angle, self.steps = self.angle + 0.05 * self.speed, self.steps + 1
        return self.look(), -cost, False, self.steps == 200, {}


def popgym(name):
    return resolve_name(f"popgym.envs:{name}")()


def own(name, env, episodes):
    return lambda: TrialSuite(f"{name}-v0", env, episodes=episodes, num_tasks=500)


def ours(*names):
    return {name: partial(SUITES.__getitem__, f"{name}-v0") for name in names}


TUNING = {
    **ours("bandit-k5-n10", "mdp-10", "varibad-grid", "key-to-door", "half-cheetah-dir"),
    "t-maze": own("t-maze", TMaze, 1),
    "walked-t-maze": own("walked-t-maze", WalkedTMaze, 1),
    "pendulum": own("pendulum", Pendulum, 1),
}
HELD_OUT = {
    **ours("bandit-k5-n100", "mdp-25", "semi-circle"),
    "keypad": own("keypad", Keypad, 3),
    "catapult": own("catapult", Catapult, 3),
    "position-cartpole": own("position-cartpole", partial(popgym, "PositionOnlyCartPoleEasy"), 1),
    "repeat-previous": own("repeat-previous", partial(popgym, "RepeatPreviousEasy"), 1),
}
