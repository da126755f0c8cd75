import pickle
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st

from metarl_envs import DISTRIBUTIONS, native_vector

MDP = "metarl/TabularMDP-v0"
each_mode = pytest.mark.parametrize("mode", list(AutoresetMode))


def assert_same_run(envs, reference, steps, policy=None):
    """Step two vector envs alike, and compare all that they return."""
    np.testing.assert_array_equal(envs.reset(seed=5)[0], (seen := reference.reset(seed=5)[0]))
    envs.action_space.seed(0)
    endings = []
    for _ in range(steps):
        actions = policy(seen) if policy else envs.action_space.sample()
        *ours, info = envs.step(actions)
        *theirs, their_info = reference.step(actions)
        for mine, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(mine, expected, rtol=1e-12)
            assert mine.dtype == expected.dtype
        assert info.keys() == their_info.keys()
        seen, ended = theirs[0], ours[2] | ours[3]
        for lane in np.flatnonzero(info.get("_final_obs", [])):
            np.testing.assert_array_equal(info["final_obs"][lane], their_info["final_obs"][lane])
        if envs.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            seen = reference.reset(options={"reset_mask": ended})[0]
            np.testing.assert_array_equal(envs.reset(options={"reset_mask": ended})[0], seen)
        endings.append(ended)
    return np.array(endings)


def sync(env_id, lanes, mode, **arguments):
    return gym.vector.SyncVectorEnv(
        [lambda: gym.make(env_id, **arguments)] * lanes, autoreset_mode=mode
    )


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
def test_one_lane_equals_the_single_env_on_the_same_noise(env_id, mode):
    envs = gym.make_vec(env_id, 1, autoreset_mode=mode, time_feature=True)
    assert assert_same_run(envs, sync(env_id, 1, mode, time_feature=True), 150).any()


def test_each_lane_equals_the_scalar_step_on_its_noise(env_id):
    env = gym.make(env_id)
    envs = gym.make_vec(env_id, 6, autoreset_mode=AutoresetMode.DISABLED)
    tasks = env.sample_tasks(3)
    envs.set_tasks(tasks)
    envs.reset(seed=0)
    noise = pickle.loads(pickle.dumps(envs._noise))
    states = [env.dynamics.start(env._tables, 0, None)] * 6
    for _ in range(min(env.horizon, 10)):
        actions, drawn = (
            envs.action_space.sample(),
            noise.take() if hasattr(env.dynamics, "draw") else (),
        )
        observations, rewards, terminated, _, _ = envs.step(actions)
        for lane, action in enumerate(actions.tolist()):
            env.set_task(tasks[lane // 2])
            states[lane], reward, _ = env.dynamics.step(
                env._tables, 0, states[lane], action, [part.item(lane) for part in drawn]
            )
            assert reward == pytest.approx(rewards[lane], rel=1e-12)
            np.testing.assert_array_equal(env.dynamics.observe(states[lane]), observations[lane])
        if terminated.any():
            break


@each_mode
@pytest.mark.parametrize("limit", [None, 4])
def test_autoreset_matches_gymnasiums_on_episodes_of_mixed_length(mode, limit):
    name, arguments = "metarl/Navigation2D-v0", {"horizon": 5, "max_episode_steps": limit}
    goals = np.array([[0.05, 0], [0.25, 0.1], [-0.35, 0.4], [0.9, 0]])
    envs = gym.make_vec(name, 4, autoreset_mode=mode, **arguments)
    reference = sync(name, 4, mode, **arguments)
    envs.set_tasks({"goal": goals})
    reference.set_attr("task", envs.get_tasks())
    endings = assert_same_run(envs, reference, 30, policy=lambda seen: goals - seen)
    assert len(set(endings.sum(axis=0))) > 2
    assert envs.metadata["autoreset_mode"] is envs.autoreset_mode is mode


@each_mode
def test_ten_episodes_pay_a_hundred_rewards_on_one_task(mode):
    envs = gym.make_vec(MDP, 2, autoreset_mode=mode, reward_std=0)
    transitions = envs.get_tasks()[0].transitions
    envs.set_tasks(
        [{"transitions": transitions, "rewards_mean": np.full((10, 5), r)} for r in (1, 2)]
    )
    envs.reset(seed=0)
    total, episodes = 0, 0
    while episodes < 10:
        _, rewards, terminated, _, _ = envs.step([0, 1])
        total, episodes = total + rewards, episodes + terminated[0]
        if mode is AutoresetMode.DISABLED and terminated.any():
            envs.reset(options={"reset_mask": terminated})
    assert total.tolist() == [100, 200]


@each_mode
def test_one_lanes_reset_leaves_the_others_alone(mode):
    envs, batch = (gym.make_vec(MDP, 3, autoreset_mode=mode) for _ in range(2))
    for each in (envs, batch):
        each.reset(seed=[1, 2, 3])
        each.step([0, 0, 0])
    envs.reset(options={"reset_mask": np.array([True, False, False]), "task": envs.sample_tasks(1)})
    for _ in range(9):
        ours, theirs = envs.step([1, 1, 1]), batch.step([1, 1, 1])
        np.testing.assert_array_equal(ours[1][1:], theirs[1][1:])
    assert ours[2].tolist() == [False, True, True]


def test_changing_some_lanes_equals_setting_all(env_id):
    envs, batch = gym.make_vec(env_id, 6), gym.make_vec(env_id, 6)
    tasks = envs.sample_tasks(5)
    envs.set_tasks(tasks[:2])
    before = envs.get_tasks()
    envs.set_tasks(tasks[2:4], np.array([0, 1, 0, 0, 1, 0], bool))
    envs.set_tasks(tasks[4], np.array([1, 1, 0, 0, 0, 0], bool))
    batch.set_tasks(tasks[[4, 4, 0, 1, 3, 1]])
    assert envs.get_tasks() == batch.get_tasks()
    assert before == tasks[[0, 0, 0, 1, 1, 1]]
    assert_same_run(pickle.loads(pickle.dumps(envs)), batch, 30)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, -1], r"actions\[1\] .* got -1"),
        (np.array([5, 0], np.uint8), r"actions\[0\] .* got 5"),
        ([0, 1.5], "must be integers"),
        ([0, np.nan], "must be integers"),
        ([[0], [1]], r"shape \(2,\), got shape \(2, 1\)"),
        (0, "shape"),
        ([0, [1]], "mixed length"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(actions, message):
    envs, batch = gym.make_vec(MDP, 2), gym.make_vec(MDP, 2)
    envs.reset(seed=0)
    batch.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        envs.step(actions)
    np.testing.assert_array_equal(envs.step([1, 2])[1], batch.step([1, 2])[1])


def test_calls_out_of_order_and_uneven_deals_are_errors():
    envs = gym.make_vec(MDP, 4, horizon=1, autoreset_mode="Disabled")
    with pytest.raises(ResetNeeded):
        envs.step([0] * 4)
    with pytest.raises(ValueError, match="3 tasks cannot be dealt equally to 4 lanes"):
        envs.set_tasks(envs.sample_tasks(3))
    with pytest.raises(ValueError, match="one for each of 4 lanes"):
        envs.reset(seed=[1, 2])
    envs.reset()
    envs.step([0] * 4)
    with pytest.raises(ResetNeeded, match="reset_mask"):
        envs.step([0] * 4)


@each_mode
def test_writing_into_returned_arrays_has_no_effect(mode):
    envs, batch = (gym.make_vec(MDP, 2, horizon=2, autoreset_mode=mode) for _ in range(2))
    envs.reset(seed=0)[0].fill(9)
    batch.reset(seed=0)
    for _ in range(2 if mode is AutoresetMode.DISABLED else 7):
        for ours, theirs in zip(envs.step([0, 1])[:4], batch.step([0, 1])[:4], strict=True):
            np.testing.assert_array_equal(ours, theirs)
            ours[...] = ours == 0


def test_only_an_untouched_env_has_a_native_twin():
    env = gym.make(MDP, num_states=4, time_feature=True)
    env.set_task(env.sample_tasks(1)[0])
    batch = native_vector(env, 3)
    assert batch.single_observation_space == env.observation_space
    assert batch.get_tasks()[2] == env.task
    assert native_vector(gym.wrappers.TransformReward(env, abs), 3) is None
    assert native_vector(gym.make(MDP, max_episode_steps=3), 3) is None
    assert native_vector(gym.make("CartPole-v1").unwrapped, 3) is None
    env.step = lambda action: None
    assert native_vector(env, 3) is None


def test_an_env_whose_id_now_means_something_else_has_no_native_twin(monkeypatch):
    @dataclass(frozen=True)
    class Other(DISTRIBUTIONS[MDP]):
        horizon: int = 3

    env = gym.make(MDP)
    monkeypatch.setitem(DISTRIBUTIONS, MDP, Other)
    assert native_vector(env, 3) is None


@given(st.tuples(*[st.integers(1, 4)] * 4), st.sampled_from(AutoresetMode), st.integers(0, 999))
def test_lanes_of_any_sizes_walk_their_own_deterministic_mdps(sizes, mode, seed):
    (lanes, states, actions, horizon), rng = sizes, np.random.default_rng(seed)
    successors = rng.integers(states, size=(lanes, states, actions))
    means = rng.normal(size=successors.shape)
    arguments = {"num_states": states, "num_actions": actions, "horizon": horizon, "reward_std": 0}
    envs = gym.make_vec(MDP, lanes, autoreset_mode=mode, **arguments)
    given = {"transitions": np.eye(states)[successors], "rewards_mean": means.copy()}
    envs.set_tasks(given)
    for array in given.values():  # the env must have made its own copy
        array[...] = 0
    seen, _ = envs.reset(seed=seed)
    for _ in range(3):
        assert (seen == np.eye(states)[0]).all()
        state = np.zeros(lanes, int)
        for step, chosen in enumerate(rng.integers(actions, size=(horizon, lanes)), 1):
            seen, rewards, terminated, _, info = envs.step(chosen)
            assert (rewards == means[range(lanes), state, chosen]).all()
            state = successors[range(lanes), state, chosen]
            assert (info.get("final_obs", seen) == np.eye(states)[state]).all()
            assert (terminated == (step == horizon)).all()
        if mode is AutoresetMode.NEXT_STEP:
            seen, rewards, *_ = envs.step(chosen)
            assert not rewards.any()
        elif mode is AutoresetMode.DISABLED:
            seen, _ = envs.reset(options={"reset_mask": terminated})


def test_reseeding_leaves_no_buffered_noise_and_no_pending_reset(env_id):
    used, fresh = gym.make_vec(env_id, 3), gym.make_vec(env_id, 3)
    used.reset(seed=5)
    for _ in range(used.horizon):
        used.step(np.zeros_like(used.action_space.sample()))
    assert_same_run(used, fresh, 25)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_velocity_is_named_and_moves_no_lane(bad):
    envs = gym.make_vec("metarl/Navigation2D-v0", 2)
    envs.reset()
    with pytest.raises(ValueError, match=rf"actions\[1, 0\] is {bad}"):
        envs.step([[0.1, 0.1], [bad, 0]])
    assert not envs.step(np.zeros((2, 2)))[0].any()
