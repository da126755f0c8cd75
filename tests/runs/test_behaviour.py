"""A run knows its env by how it behaves: every change is seen, and nothing else seems one."""

import itertools
import re
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.probe import probe
from metarl_envs import switch_riddle_v0


def mdp(**arguments):
    return gym.make("metarl/TabularMDP-v0", **arguments)


class Walk(gym.Env):
    """A point on a line, paid for being near its goal."""

    observation_space, action_space = spaces.Box(-9, 9, (2,), np.float64), spaces.Discrete(2)
    goal, stride, length, far = 0.0, 0.1, 5, 1.0

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def sample_tasks(self, count):
        return self.np_random.uniform(-self.far, self.far, count)

    def set_task(self, task):
        self.goal = task

    def noise(self):
        return 0.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.steps = self.np_random.uniform(-1, 1), 0
        return np.array([self.at, 0]), {}

    def step(self, action):
        self.at, self.steps = self.at + self.stride * (2 * action - 1), self.steps + 1
        reward = self.noise() - abs(self.at - self.goal)
        return np.array([self.at, self.steps / 1e3]), reward, False, self.steps >= self.length, {}


class Bonus(gym.RewardWrapper):
    def __init__(self, env, factor=1.0, jackpot=0.0, seed=0):
        super().__init__(env)
        self.factor, self._jackpot, self.seed, self.calls = factor, jackpot, seed, 0

    def reward(self, reward):
        self.calls += 1
        return self.factor * reward + self._jackpot * (reward > 1e6)


class OwnGenerator(Walk):
    def __init__(self, **attributes):
        super().__init__(rng=np.random.default_rng(), **attributes)

    def sample_tasks(self, count):
        return self.rng.uniform(-1, 1, count) + np.random.rand()  # noqa: NPY002

    def noise(self):
        return self.rng.normal()


class Unseedable(Walk):
    chance = 1.0

    def noise(self):
        rng = np.random.default_rng()
        return 0.3 * rng.normal() * (rng.random() < self.chance)


class InTurn(Walk):
    dealt = 0

    def sample_tasks(self, count):
        self.dealt += count
        return [(self.dealt + index) % 2 for index in range(count)]


class OwnNormaliser(gym.ObservationWrapper):
    mean, count = 0.0, 0

    def observation(self, observation):
        self.count += 1
        self.mean += (observation - self.mean) / self.count
        return observation - self.mean


class Rounded(gym.ObservationWrapper):
    """As on a processor that differs in the last bits of float32."""

    error = 0.0

    def observation(self, observation):
        return observation * (1 + self.error * np.sin(1e4 * observation))


def changed(env, **attributes):
    vars(env).update(attributes)
    return env


def rewarded(function):
    return wrappers.TransformReward(mdp(), function)


def closed_over(limit):
    return rewarded(lambda reward: min(reward, limit))


def changes(one, other):
    return probe(EnvSource(one)).changes(probe(EnvSource(other)))


def play(env, episodes=41):
    env.get_wrapper_attr("set_task")(env.get_wrapper_attr("sample_tasks")(3)[0])
    for _ in range(episodes):
        env.reset()
        while not any(env.step(1)[2:4]):
            pass
    return env


OTHER_ENVS = {
    "a wrapper's argument": (
        lambda: Bonus(mdp()),
        lambda: Bonus(mdp(), -1),
        "factor is 1.0, not -1",
    ),
    "a rare effect": (lambda: Bonus(mdp()), lambda: Bonus(mdp(), jackpot=5), "jackpot is 0.0"),
    "a function": (lambda: rewarded(abs), lambda: rewarded(float), "other rewards"),
    "a rare effect in a function": (
        lambda: rewarded(lambda reward: min(reward, 50)),
        lambda: rewarded(lambda reward: min(reward, 60)),
        r"is \[50\], not \[60\]",
    ),
    "a closure": (lambda: closed_over(50), lambda: closed_over(60), "limit is 50, not 60"),
    "actions": (
        lambda: wrappers.TransformAction(Walk(), int, None),
        lambda: wrappers.TransformAction(Walk(), lambda action: 1 - action, None),
        "other observations",
    ),
    "an attribute of the env": (Walk, lambda: Walk(stride=0.11), "other observations"),
    "the prior": (Walk, lambda: Walk(far=2), "other rewards"),
    "a short horizon": (Walk, lambda: Walk(length=6), "endings"),
    "a long horizon": (lambda: Walk(length=200), lambda: Walk(length=201), "is 200, not 201"),
    "beside a generator": (OwnGenerator, lambda: OwnGenerator(stride=0.11), "and rewards"),
    "under noise": (Unseedable, lambda: Unseedable(far=4), "other rewards"),
    "under statistics": (
        lambda: wrappers.NormalizeObservation(Walk()),
        lambda: wrappers.NormalizeObservation(Walk(stride=0.2)),
        "other observations",
    ),
    "what cannot be copied": (
        lambda: Walk(lock=threading.Lock()),
        lambda: Walk(lock=threading.Lock(), far=2),
        "other rewards",
    ),
    "a game": (
        switch_riddle_v0.parallel_env,
        lambda: switch_riddle_v0.parallel_env(noise=0.5),
        "other observations",
    ),
}


@pytest.mark.parametrize("name", OTHER_ENVS)
def test_a_change_is_seen(name):
    one, other, words = OTHER_ENVS[name]
    assert re.search(words, changes(one(), other()))


SAME_ENVS = {
    "a counter": lambda: Bonus(Walk()),
    "its own generator": OwnGenerator,
    "noise": Unseedable,
    "rare noise": lambda: Unseedable(chance=0.003),
    "tasks dealt in turn": InTurn,
    "statistics": lambda: wrappers.NormalizeReward(wrappers.NormalizeObservation(Walk())),
    "its own normaliser": lambda: OwnNormaliser(Walk()),
    "no copy": lambda: OwnGenerator(lock=threading.Lock()),
    "ours, wrapped": lambda: wrappers.RecordEpisodeStatistics(mdp()),
}


@pytest.mark.parametrize("name", SAME_ENVS)
def test_an_env_is_the_same_after_use_and_on_another_task(name):
    make = SAME_ENVS[name]
    assert changes(play(make()), make) == ""


def test_another_seed_or_processor_makes_no_other_env():
    assert changes(Bonus(Walk(), seed=1), Bonus(Walk(), seed=2)) == ""
    exact, rounded = (probe(EnvSource(changed(Rounded(Walk()), error=e))) for e in (0, 1e-6))
    assert exact.traces != rounded.traces
    assert exact.changes(rounded) == ""
    assert exact.digest() == rounded.digest() != probe(EnvSource(Rounded(Walk(far=2)))).digest()


@pytest.mark.parametrize("attributes", [{}, {"lock": threading.Lock()}], ids=["copied", "itself"])
def test_probing_leaves_the_env_as_it_was(attributes):
    def facts(env):
        generators = [env.unwrapped.rng, env.np_random]
        states = [each.bit_generator.state for each in generators]
        world = np.random.get_state()[1:3]  # noqa: NPY002
        return env.unwrapped.goal, states, world, running.read(env), sorted(vars(env))

    env = play(wrappers.NormalizeObservation(OwnGenerator(**attributes)))
    before = facts(env)
    assert probe(EnvSource(env)) is not None
    np.testing.assert_equal(facts(env), before)


def test_noise_alone_never_tells_an_env_from_itself():
    seen = [probe(EnvSource(Unseedable(chance=0.02))) for _ in range(4)]
    assert len({str(each.traces) for each in seen}) == 4
    assert not any(one.changes(other) for one, other in itertools.combinations(seen, 2))
