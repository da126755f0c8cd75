"""Seeded results of the suites, which no change of the code may move.

`pinned-results.json` holds what commit dc6b149 gave for each row of `CASES`.
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.benchmark import AdaptationSuite, GameSuite, Scrambled, TrialSuite, evaluate
from metarl_envs import lewis_v0, switch_riddle_v0


class Walk(gym.Env):
    """A noisy walk to a goal. Episodes differ in length, and one move is masked at each step."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(3)
    goal = 0.0

    def sample_tasks(self, count):
        return self.np_random.uniform(-2, 2, count)

    def set_task(self, task):
        self.goal = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.left = self.np_random.normal(), self.np_random.integers(2, 5)
        return np.float32([self.x]), {"action_mask": np.arange(3) != self.left % 3}

    def step(self, action):
        self.x, self.left = self.x + action - 1 + self.np_random.normal() / 9, self.left - 1
        info = {"action_mask": np.arange(3) != self.left % 3, "x": self.x}
        return np.float32([self.x]), -abs(self.x - self.goal), not self.left, False, info


class GlobalNoise(Walk):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward + np.random.normal(), *rest  # noqa: NPY002


def choose(space, rng, shape, masks):
    if isinstance(space, spaces.Box):
        return rng.uniform(-0.1, 0.1, (*shape, *space.shape))
    return (rng.random((*shape, space.n)) + (0 if masks is None else masks)).argmax(-1)


class Plain:
    def __init__(self, spec, rng):
        self.space, self.rng = spec.action_space, rng

    def act(self, observation, mask=None):
        return choose(self.space, self.rng, (), mask)

    def observe(self, step):
        pass


class Batched(Plain):
    batched = True

    def act(self, observations, masks=None):
        return choose(self.space, self.rng, (len(observations),), masks)


class Learner:
    """Its policy is seeded by the rewards of its rounds, so those count too."""

    def adapt_batch(self, envs, num_tasks, steps, seed):
        self.space, self.rng, total = envs.single_action_space, np.random.default_rng(seed), 0
        for _ in range(steps):
            info, over = envs.reset()[1], np.zeros(envs.num_envs, bool)
            while not over.all():
                actions = choose(self.space, self.rng, over.shape, info.get("action_mask"))
                _, rewards, done, _, info = envs.step(actions)
                over, total = over | done, total + rewards.sum()
        self.rng = np.random.default_rng(int(abs(10 * total)))
        return self

    def act(self, observations, masks=None):
        return choose(self.space, self.rng, observations.shape[:2], masks)


def wrapped_bandit():
    return gym.wrappers.TransformReward(gym.make("metarl/BernoulliBandit-v0"), float)


def wrapped_riddle():
    return BaseParallelWrapper(switch_riddle_v0.parallel_env())


OWN = {"object": Walk(), "function": Walk, "global": GlobalNoise, "wrapped": wrapped_bandit}
TRIALS = {name: TrialSuite(name, env, episodes=3, num_tasks=70) for name, env in OWN.items()}
TRIALS["metric"] = TrialSuite("metric", Walk, episodes=2, num_tasks=70, metric="x", reduce="mean")
ADAPT = {
    f"{name}-adapt": AdaptationSuite(
        name, env, episodes=3, updates=2, scored_episodes=20, num_tasks=70, lanes=12
    )
    for name, env in OWN.items()
}
GAMES = {
    "riddle-function": GameSuite("riddle", wrapped_riddle, num_tasks=40),
    # One env, as when it was pinned: with copies, a team makes its random draws in another order.
    "lewis-object": GameSuite(
        "lewis", BaseParallelWrapper(lewis_v0.parallel_env()), num_tasks=40, lanes=1
    ),
}
SUITES = TRIALS | ADAPT | GAMES
AGENTS = {"plain": Plain, "batched": Batched, "learner": Learner(), "scrambled": Scrambled(Plain)}
CASES = [
    *((agent, "mdp-10-v0") for agent in ("psrl", "greedy", "oracle", "plain", "batched")),
    *((agent, "bandit-k5-n10-v0") for agent in ("thompson", "random", "plain")),
    *((agent, "semi-circle-v0") for agent in ("plain", "batched")),
    *((agent, "key-to-door-v0") for agent in ("random", "plain")),
    *((agent, "mdp-adapt-v0") for agent in ("greedy", "plain", "learner")),
    ("learner", "navigation-adapt-v0"),
    *((agent, suite) for agent in ("random", "plain", "batched") for suite in TRIALS),
    *((agent, suite) for agent in ("batched", "learner") for suite in ADAPT),
    *(
        (agent, suite)
        for agent in ("random", "plain", "scrambled")
        for suite in ("lewis-8-v0", *GAMES)
    ),
    *((agent, "switch-3-v0") for agent in ("random", "last-day")),
]


def figures(agent, suite):
    count = 5 if suite in TRIALS | ADAPT else 40 if suite in GAMES or "lewis" in suite else 6
    result = evaluate(AGENTS.get(agent, agent), SUITES.get(suite, suite), num_tasks=count, seed=1)
    totals = np.zeros(0) if result.totals is None else np.ravel(result.totals)
    curve = [] if result.curve is None else list(result.curve[:3])
    return [result.mean, float(totals @ np.arange(len(totals))), *curve]


@pytest.mark.parametrize(("agent", "suite"), CASES)
def test_a_seeded_result_is_as_it_was(agent, suite):
    pinned = json.loads(Path(__file__).with_name("pinned-results.json").read_text())
    assert figures(agent, suite) == pytest.approx(pinned[f"{agent} on {suite}"], rel=1e-6)
