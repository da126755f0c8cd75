"""The episodes that an agent trains on are those that the env itself gives."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from hypothesis import given, settings
from hypothesis import strategies as st

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.rollouts import TaskEnvs

LEAVES = st.sampled_from(
    [
        spaces.Box(-2, 2, (3,)),
        spaces.Box(-1, 1, (2, 2), np.float64),
        spaces.Box(0, 255, (2, 2, 3), np.uint8),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(3),
    ]
)
OBSERVATIONS = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(inner, inner).map(spaces.Tuple)
        | st.fixed_dictionaries({"b": inner, "a": inner}).map(spaces.Dict)
    ),
    max_leaves=3,
)
ACTIONS = st.sampled_from(
    [
        spaces.Discrete(3),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([3, 2], dtype=np.int32, start=[1, -1]),
        spaces.Box(-1, 3, (2,)),
    ]
)


class World(gym.Env, gym.utils.EzPickle):
    """All that it shows depends on its task, its seed, its actions and `gain`."""

    def __init__(self, observations, actions, masked):
        gym.utils.EzPickle.__init__(self, observations, actions, masked)
        self.observation_space, self.action_space, self.masked = observations, actions, masked
        self.task, self.gain = {"level": 0}, 1.0

    def sample_tasks(self, count):
        return [{"level": int(n)} for n in self.np_random.integers(1000, size=count)]

    def set_task(self, task):
        self.task = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(2, 6)
        return self.look(0)

    def step(self, action):
        assert self.left, "a finished episode was stepped"
        assert self.action_space.contains(action)
        assert self.legal is None or self.legal[action - self.action_space.start]
        self.left -= 1
        effort = float(np.sum(action))
        seen, info = self.look(abs(int(10 * effort)))
        reward = self.gain * (effort + self.task["level"] + self.np_random.normal())
        return seen, reward, not self.left, False, info

    def look(self, effort):
        self.observation_space.seed(int(self.np_random.integers(99)) + self.task["level"] + effort)
        self.legal, info = None, {"path": np.zeros(self.left), "hit": self.left % 2 or None}
        if self.masked:
            self.legal = info["action_mask"] = self.np_random.permutation(self.action_space.n) < 2
        return self.observation_space.sample(), info


class Fatigue(gym.RewardWrapper):
    """State that outlives a reset."""

    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward - self.steps


def flat(env):
    return wrappers.DtypeObservation(wrappers.FlattenObservation(env), np.float64)


def reads_the_env(env):
    base = env.unwrapped
    return wrappers.TransformReward(env, lambda reward: reward + base.task["level"])


def late_change(env):
    env.unwrapped.gain = 7.0
    return env


FORGETFUL = [
    flat,
    reads_the_env,
    late_change,
    partial(wrappers.TimeLimit, max_episode_steps=3),
    partial(wrappers.ClipReward, min_reward=-5, max_reward=800),
    partial(wrappers.TransformReward, func=lambda reward: -reward),
    wrappers.RecordEpisodeStatistics,
    wrappers.OrderEnforcing,
    lambda env: wrappers.FrameStackObservation(flat(env), 2),
    lambda env: wrappers.DelayObservation(flat(env), 1),
    lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(flat(env), 9)),
]
REMEMBERING = [
    Fatigue,
    wrappers.NormalizeReward,
    lambda env: wrappers.NormalizeObservation(flat(env)),
]


def build(observations, actions, masked, stack):
    masked = masked and isinstance(actions, spaces.Discrete)
    env = World(copy.deepcopy(observations), actions, masked)
    for wrap in stack:
        env = wrap(env)
    return env


def encoded(space, observation):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return np.concatenate([encoded(space[key], observation[key]) for key in keys])
    row = spaces.flatten(space, observation).astype(np.float32)
    return row / np.maximum(space.high.ravel(), 1) if space.dtype == np.uint8 else row


@settings(max_examples=60)
@given(st.data(), OBSERVATIONS, ACTIONS, st.booleans(), st.booleans(), st.integers(1, 2))
def test_a_plain_loop_over_the_env_gives_the_same_episodes(
    random_actor, data, observations, actions, masked, as_function, episodes
):
    lanes = data.draw(st.sampled_from([1, 4, 64]))
    # Envs that a function makes each have their own memory, so one loop stands for one lane only.
    pool = FORGETFUL + ([] if as_function and lanes > 1 else REMEMBERING)
    stack = data.draw(st.lists(st.sampled_from(pool), max_size=4, unique=True))
    make = partial(build, observations, actions, masked, stack)
    envs, plain = TaskEnvs(EnvSource(make if as_function else make(), lanes)), make()
    for iteration in range(2):
        tasks = envs.sample_tasks(3, np.random.default_rng(iteration))
        actor, rng = random_actor(envs.spaces), np.random.default_rng(iteration)
        played = envs.play(tasks, actor, rng, lanes=2, episodes=episodes)
        seeds = np.random.default_rng(iteration).integers(2**31, size=(3, 2))
        for task, lane in np.ndindex(3, 2):
            plain.unwrapped.set_task(tasks[task])
            seen, _ = plain.reset(seed=int(seeds[task, lane]))
            ended = 0
            for step in np.flatnonzero(played.alive[task, :, lane]):
                at = task, step, lane
                wanted = encoded(plain.observation_space, seen)
                np.testing.assert_allclose(played.observations[at], wanted, rtol=1e-6)
                action = envs.spaces.decode_one(played.actions[at])
                seen, reward, terminated, truncated, _ = plain.step(action)
                assert played.rewards[at] == reward
                assert played.ends[at] == (terminated or truncated)
                ended += terminated or truncated
                if (terminated or truncated) and ended < episodes:
                    seen, _ = plain.reset()
            assert ended == episodes


SIMULATOR = {}


class Client(gym.Env):
    """Its state is in one simulator outside the object, as with many bindings to C."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def sample_tasks(self, count):
        return [None] * count

    def set_task(self, task):
        pass

    def reset(self, seed=None, options=None):
        SIMULATOR["prize"] = float(seed % 1000)
        return 0, {}

    def step(self, action):
        return 0, SIMULATOR["prize"], True, False, {}


def test_copies_that_share_a_simulator_are_not_played_side_by_side(random_actor):
    envs = TaskEnvs(EnvSource(Client()))
    played = envs.play([None], random_actor(envs.spaces), np.random.default_rng(0), lanes=4)
    seeds = np.random.default_rng(0).integers(2**31, size=4)
    assert played.rewards[0, 0].tolist() == (seeds % 1000).tolist()
