"""The wrappers as keywords of `gym.make` and `gym.make_vec`."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from metarl_envs import DISTRIBUTIONS, native_vector
from metarl_envs.wrappers import ResampleTask, Trials

# The families that need a simulator have tests of their own.
IDS = [
    env_id
    for env_id, kind in DISTRIBUTIONS.items()
    if env_id.startswith("metarl/") and ".mujoco" not in kind.__module__
]
MDP = "metarl/TabularMDP-v0"
KEYWORDS = pytest.mark.parametrize(
    "keywords",
    [{"resample_task": True}, {"trial_episodes": 3}, {"trial_episodes": 3, "resample_task": False}],
    ids=str,
)


def play(env, seed=None, steps=70):
    """Observations and rewards over several resets."""
    if seed is not None:
        env.reset(seed=seed)
    env.action_space.seed(0)
    seen = []
    for _ in range(steps):
        observation, reward, terminated, _, _ = env.step(env.action_space.sample())
        seen += [observation, reward]
        if terminated is True:
            env.reset()
    return seen


@KEYWORDS
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_checker_has_no_complaint(env_id, keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", message=".*different from the unwrapped version")
        check_env(gym.make(env_id, **keywords), skip_render_check=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make(MDP, trial_episodes=3, max_episode_steps=50),
        lambda: ResampleTask(Trials(gym.make(MDP), 3)),
    ],
    ids=["keywords", "classes"],
)
def test_the_spec_rebuilds_the_env_from_json(make):
    env = make()
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert str(rebuilt) == str(env)
    np.testing.assert_equal(play(rebuilt, seed=0), play(env, seed=0))


def test_the_spec_of_a_single_env_makes_its_batched_twin():
    env = gym.make(MDP, trial_episodes=3)
    envs = gym.make_vec(env.spec, num_envs=4)
    assert envs.single_observation_space == env.observation_space
    assert hasattr(envs.unwrapped, "set_tasks")


@KEYWORDS
@pytest.mark.parametrize("make", [gym.make, lambda *a, **k: gym.make_vec(*a, num_envs=3, **k)])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_mid_trial_goes_on_as_the_original(make, clone, keywords):
    env = make(MDP, **keywords)
    play(env, seed=0, steps=35)
    twin = clone(env)
    np.testing.assert_equal(play(twin), play(env))


@pytest.mark.parametrize(("keywords", "tasks"), [({}, 5), ({"resample_task": False}, 1)])
def test_trials_draw_new_tasks_unless_told_not_to(keywords, tasks):
    env, seen = gym.make(MDP, trial_episodes=2, **keywords), set()
    for seed in range(5):
        env.reset(seed=seed)
        seen.add(env.unwrapped.task.rewards_mean.tobytes())
    assert len(seen) == tasks


@pytest.mark.parametrize("vectorization_mode", ["sync", "async"])
def test_parallel_copies_see_different_and_repeatable_tasks(vectorization_mode):
    envs = gym.make_vec(MDP, 2, vectorization_mode=vectorization_mode, trial_episodes=2)
    draws = []
    for _ in range(2):
        envs.reset(seed=0)
        draws.append(envs.get_attr("task"))
    envs.close()
    assert draws[0] == draws[1]
    assert draws[0][0] != draws[0][1]


@KEYWORDS
def test_a_wrapped_env_is_never_swapped_for_the_bare_batched_one(keywords):
    assert native_vector(gym.make(MDP, **keywords), 4) is None


@KEYWORDS
def test_the_autoreset_mode_is_stated_in_both_places(keywords, mode):
    envs = gym.make_vec(MDP, 2, autoreset_mode=mode, **keywords)
    assert envs.autoreset_mode is envs.metadata["autoreset_mode"] is mode
