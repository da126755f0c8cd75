"""The gymnax envs, held to the Gymnasium envs and to exact values."""

import copy
import pickle
from dataclasses import dataclass

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnax.experimental import RolloutWrapper
from gymnax.wrappers import FlattenObservationWrapper, GymnaxToGymWrapper, LogWrapper
from hypothesis import given, settings
from hypothesis import strategies as st

from metarl_envs import DISTRIBUTIONS, arrays, register_distribution
from metarl_envs.jax import make

pytestmark = pytest.mark.libraries

MDP = "metarl/TabularMDP-v0"
FAMILIES = [name for name, kind in DISTRIBUTIONS.items() if "mujoco" not in kind.__module__]
KEY = jax.random.key(0)


class Drift:
    """A user's rules with a random start, noise from `rng`, early ends and several switches."""

    horizon = 6
    observation_space = gym.spaces.Box(-50, 50, (2,))
    action_space = gym.spaces.MultiDiscrete([2, 3])
    task_shapes = {"wind": (2,)}  # noqa: RUF012

    def start(self, tasks, task, rng):
        return rng.integers(2, size=(len(task), 2))  # whole numbers, which a step makes real

    def step(self, tasks, task, state, action, rng):
        state = state + action - 1 + tasks.wind[task] + rng.normal(0, 0.1, state.shape)
        distance = arrays.namespace(state).linalg.norm(state, axis=1)
        return state, arrays.where(distance < 1, 1.0, -distance), distance > 3

    def observe(self, state):
        return state


class Branching(Drift):
    def step(self, tasks, task, state, action, rng):
        return state, 1.0 if (action > 0).any() else 0.0, False


@dataclass(frozen=True)
class Winds:
    branching: bool = False

    def dynamics(self):
        return Branching() if self.branching else Drift()

    def sample(self, rng, count):
        return {"wind": rng.uniform(-0.3, 0.3, (count, 2))}


@pytest.fixture(autouse=True)
def drift(registries_restored):
    register_distribution("test/Drift-v0", Winds)


def play_both(env, task, draws, seed):
    ours, params = env.numpy_env, env.read_tasks(task)[0]
    ours.np_random = draws
    ours.action_space.seed(seed)
    keys = iter(jax.random.split(jax.random.key(seed), ours.horizon + 1))
    seen, state = env.reset(draws.use(next(keys)), params)
    np.testing.assert_allclose(seen, ours.reset(options={"task": task})[0], atol=1e-5)
    over = False
    while not over:
        action = ours.action_space.sample()
        seen, state, reward, over, _ = step_env(env, draws.use(next(keys)), state, action, params)
        expected = ours.step(action)
        assert (over, env.is_truncated(state, params)) == expected[2:4]
        np.testing.assert_allclose([*seen, reward], [*expected[0], expected[1]], atol=1e-5)


step_env = jax.jit(lambda env, *arguments: env.step_env(*arguments), static_argnums=0)


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        *((name, {}) for name in FAMILIES),
        (MDP, {"num_states": 300, "num_actions": 2, "time_feature": True}),
        ("metarl/KeyToDoor-v0", {"size": 2, "random_start": True}),
        ("test/Drift-v0", {}),
    ],
)
def test_the_same_draws_give_the_same_episode(env_id, arguments, same_draws):
    env, _ = make(env_id, **arguments)

    @settings(max_examples=6)
    @given(st.integers(0, 2**30))
    def check(seed):
        play_both(env, env.numpy_env.sample_tasks(1, seed)[0], same_draws, seed)

    check()


def test_a_users_mdp_starts_ends_and_pays_as_in_numpy(same_draws):
    env, _ = make(MDP, num_states=16, num_actions=4, horizon=30, reward_std=0)
    table = gym.make("FrozenLake-v1").unwrapped.P
    lake = env.numpy_env.read_tasks({"transitions": table, "start": np.full(16, 1 / 16)})[0]
    for seed in range(12):
        play_both(env, lake, same_draws, seed)


def test_navigation_ends_at_its_goal():
    env, _ = make("metarl/Navigation2D-v0")
    params = env.read_tasks({"goal": [0.1, -0.1]})[0]
    *_, terminated, _, info = env.step(KEY, env.reset(KEY, params)[1], np.array([5, -5]), params)
    assert terminated and info["final_observation"].tolist() == pytest.approx([0.1, -0.1])


@pytest.mark.parametrize("env_id", FAMILIES)
def test_tasks_are_the_gymnasium_envs(env_id):
    env, params = make(env_id, task_seed=5)
    source = gym.make(env_id, task_seed=5).unwrapped
    tasks = env.sample_tasks(4, seed=1, split="test")
    for name, array in source.sample_tasks(4, seed=1, split="test").arrays.items():
        assert np.array_equal(getattr(tasks, name), array.astype(np.float32))
        assert np.array_equal(getattr(params, name), source.task.arrays[name].astype(np.float32))


@pytest.mark.parametrize("env_id", FAMILIES)
def test_mean_returns_match_the_exact_values(env_id):
    """Of uniform play where that is known, and else of heading straight for the goal."""
    env, _ = make(env_id, **({"size": 3} if "Door" in env_id else {}))
    source, task = env.numpy_env, env.numpy_env.sample_tasks(1, seed=0)
    exact, policy, goal, games = source.uniform_values(task), None, None, 4000
    if exact is None:
        exact, policy = source.optimal_values(task), lambda goal, seen, _: goal - seen
        goal, games = source.dynamics.goals(task)[0], 2
    rollouts = RolloutWrapper(policy, env=env, env_params=env.read_tasks(task)[0])
    returns = rollouts.batch_rollout(jax.random.split(KEY, games), goal)[-1]
    assert abs(returns.mean() - exact[0]) < 4 * returns.std() / games**0.5 + 1e-4


def test_the_largest_mdp_reaches_its_last_cells_at_their_chances():
    states = 4096
    env, _ = make(MDP, num_states=states, num_actions=1, reward_std=0)
    transitions = np.zeros((states, 1, states))
    transitions[:, 0, -2:] = 0.25, 0.75
    task = {"transitions": transitions, "rewards_mean": np.zeros(states), "start": states - 1}
    params = env.read_tasks(task)[0]
    _, state = env.reset(KEY, params)
    step = jax.vmap(lambda key, params: env.step(key, state, 0, params)[1].lane, (0, None))
    reached = np.array(jax.jit(step)(jax.random.split(KEY, 20_000), params))
    assert set(reached.ravel()) == {states - 2, states - 1}
    assert np.mean(reached == states - 1) == pytest.approx(0.75, abs=0.012)


def test_gymnaxs_wrappers_take_the_mdp_with_a_task_in_each_lane():
    env, _ = make(MDP, horizon=3)
    env, tasks, keys = (
        LogWrapper(FlattenObservationWrapper(env)),
        env.sample_tasks(8),
        jax.random.split(KEY, 8),
    )
    (_, state), total = jax.vmap(env.reset)(keys, tasks), 0
    for _ in range(3):
        seen, state, reward, *flags, info = jax.vmap(env.step)(keys, state, np.ones(8, int), tasks)
        total += reward
    assert flags[0].all() and not flags[1].any() and seen[:, 0].all()
    np.testing.assert_allclose(info["returned_episode_returns"], total, rtol=1e-6)


def test_a_limit_below_the_horizon_truncates_also_behind_gymnaxs_gym_wrapper():
    env, params = make(MDP)
    env = GymnaxToGymWrapper(env, params.replace(max_steps_in_episode=2))
    assert [tuple(map(bool, env.step(0)[2:4])) for _ in range(2)] == [(False, False), (False, True)]


def test_params_are_copied_and_pickled():
    params = make(MDP)[1]
    for other in (copy.deepcopy(params), pickle.loads(pickle.dumps(params))):
        assert np.array_equal(other.transitions, params.transitions)


def test_rules_that_cannot_be_traced_are_named_with_their_line():
    with pytest.raises(TypeError, match=r"test_tasks.py, line \d+, in step: `return state, 1.0 if"):
        make("test/Drift-v0", branching=True)


def test_bad_input_is_named():
    env, params = make(MDP)
    _, state = env.reset(KEY, params)
    assert all(np.isnan(env.step(KEY, state, action, params)[2]) for action in (-1, 5))
    for action in (0.5, np.zeros(3, int)):
        with pytest.raises(ValueError, match=r"integers of shape \(\)"):
            env.step(KEY, state, action, params)
    with pytest.raises(ValueError, match="params must be one task"):
        env.reset(KEY, env.sample_tasks(2))
    with pytest.raises(ValueError, match="too large for JAX's floats"):
        env.read_tasks({**env.numpy_env.task.arrays, "rewards_mean": np.full(10, 1e300)})
    with pytest.raises(ValueError, match="MuJoCo"):
        make("metarl/AntDir-v0")
