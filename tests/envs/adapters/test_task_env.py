import copy
import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import metarl_envs
from metarl_envs import exact

MDP = "metarl/TabularMDP-v0"
SMALLEST = {"num_states": 1, "num_actions": 1, "horizon": 1, "num_arms": 1, "size": 1}
SMALLEST_ROOMS = {"metarl/VariBADGrid-v0": 3, "metarl/DarkRoom-v0": 2, "metarl/KeyToDoor-v0": 2}
PINNED = json.loads((Path(__file__).parents[1] / "fixtures/trajectories.json").read_text())


def walk(env, steps=40):
    """Observations, rewards and endings under a fixed sequence of actions."""
    rows = []
    for step in range(steps):
        discrete = isinstance(env.action_space, gym.spaces.Discrete)
        action = step % env.action_space.n if discrete else [0.03 * (step % 7) - 0.05, -0.02]
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append([float(observation @ np.arange(1, len(observation) + 1)), reward, terminated])
        if terminated or truncated:
            env.reset()
    return rows


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("time_feature", [False, True])
@pytest.mark.parametrize("smallest", [False, True])
def test_passes_the_official_checker(env_id, smallest, time_feature):
    known = vars(metarl_envs.DISTRIBUTIONS[env_id]())
    sizes = {name: size for name, size in SMALLEST.items() if smallest and name in known}
    if "size" in sizes:
        sizes["size"] = SMALLEST_ROOMS.get(env_id, 1)
    check_env(gym.make(env_id, time_feature=time_feature, **sizes))


def test_each_version_keeps_its_pinned_trajectory(env_id):
    env = gym.make(env_id, task_seed=3)
    env.reset(seed=4)
    np.testing.assert_allclose(walk(env), PINNED[env_id], rtol=1e-6, atol=1e-6)


def test_import_loads_neither_torch_nor_a_plotting_library():
    program = (
        f"import sys, gymnasium; gymnasium.make('metarl_envs:{MDP}').reset();"
        "assert not {'torch', 'matplotlib', 'scipy', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_reset_seeds_never_change_the_task(env_id):
    env = gym.make(env_id)
    task = env.sample_tasks(3, seed=5)[2]
    env.set_task(task)
    for seed in range(10):
        env.reset(seed=seed)
        assert env.get_task() == task


def test_every_way_to_set_a_task_agrees():
    env = gym.make(MDP, task_seed=7)
    assert env.task == env.sample_tasks(1, seed=7)[0] != gym.make(MDP).task
    first, second, third = env.sample_tasks(3)
    env.task = first
    assert env.get_task() == first
    env.reset(options={"task": second})
    assert env.task == second
    env.set_task({name: array.tolist() for name, array in third.arrays.items()})
    assert env.task == third


def test_reseeding_leaves_no_buffered_noise(env_id):
    env = gym.make(env_id)
    env.reset(seed=1)
    first = walk(env, 23)
    env.reset(seed=1)
    assert walk(env, 23) == first


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_carry_task_and_random_state(env_id, clone):
    env = gym.make(env_id)
    env.reset(seed=2, options={"task": env.sample_tasks(2, seed=9)[1]})
    walk(env, 7)
    batch = clone(env)
    assert batch.task == env.task
    assert not any(array.flags.writeable for array in batch.task.arrays.values())
    assert walk(batch, 100) == walk(env, 100)
    assert batch.sample_tasks(2) == env.sample_tasks(2)


def test_spawned_workers_match_this_process():
    tasks = gym.make(MDP).sample_tasks(2, seed=1)
    results = []
    for mode, options in [("sync", {}), ("async", {"context": "spawn"})]:
        envs = gym.make_vec(MDP, 2, vectorization_mode=mode, vector_kwargs=options)
        envs.set_attr("task", tasks)
        assert list(envs.get_attr("task")) == list(tasks)
        envs.reset(seed=3)
        results.append([envs.step(np.array([0, 1]))[1] for _ in range(15)])
        envs.close()
    np.testing.assert_array_equal(*results)


def test_writing_into_what_was_given_or_returned_has_no_effect():
    env, batch = gym.make(MDP), gym.make(MDP)
    given = {name: array.copy() for name, array in batch.task.arrays.items()}
    env.set_task(given)
    for array in given.values():
        array[...] = 0
    observation, info = env.reset(seed=0)
    observation[...] = 7
    info["note"] = 1
    observation, info = env.reset(seed=0)
    assert (observation.sum(), info) == (1, {})
    batch.reset(seed=0)
    assert walk(env) == walk(batch)
    with pytest.raises(ValueError, match="read-only"):
        env.task.transitions[0] = 0


@pytest.mark.parametrize(
    ("name", "action"),
    [(MDP, bad) for bad in (-1, 5, 1.5, 1.0, float("nan"), np.array([1, 2]), None, "1")]
    + [("metarl/Navigation2D-v0", bad) for bad in (0.1, [0, np.nan], [np.inf, 0], ["a", "b"])],
)
def test_a_bad_action_is_named_and_changes_nothing(name, action):
    env, batch = gym.make(name), gym.make(name)
    env.reset(seed=0)
    batch.reset(seed=0)
    with pytest.raises(ValueError, match=r"action must .* got"):
        env.step(action)
    assert walk(env) == walk(batch)


@pytest.mark.parametrize("action", [np.int8(4), np.int32(4), np.uint64(4), np.array(4)])
def test_any_integer_type_is_an_action(action):
    env = gym.make(MDP, num_states=np.int8(100))
    env.reset(seed=0)
    rewards = [env.step(action)[1] for _ in range(5)]
    env.reset(seed=0)
    assert [env.step(4)[1] for _ in range(5)] == rewards


def test_stepping_outside_an_episode_is_an_error():
    env = gym.make(MDP, horizon=3)
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset()
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(True, False)]
    with pytest.raises(ResetNeeded):
        env.step(0)


def test_time_feature_is_the_elapsed_share():
    env = gym.make(MDP, horizon=4, time_feature=True)
    shares = [env.reset()[0][-1]] + [env.step(0)[0][-1] for _ in range(4)]
    assert shares == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_state": 3}, "did you mean 'num_states'"),
        ({"num_states": 0}, "num_states"),
        ({"num_states": 2.5}, "num_states"),
        ({"num_actions": True}, "num_actions"),
        ({"horizon": -1}, "horizon"),
        ({"reward_std": float("nan")}, "reward_std"),
        ({"concentration": 0}, "concentration"),
        ({"task_seed": -1}, "task_seed"),
        ({"time_feature": "false"}, "time_feature"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gym.make(MDP, **arguments)


def test_navigation_clips_each_axis_and_ends_at_the_goal():
    env = gym.make("metarl/Navigation2D-v0")
    env.reset(options={"task": {"goal": [0.13, -0.06]}})
    observation, reward, terminated, _, _ = env.step([1e30, -0.02])
    assert observation == pytest.approx([0.1, -0.02])
    assert (reward, terminated) == (pytest.approx(-0.05), False)
    assert env.step([0.03, -0.031])[1:3] == (pytest.approx(-0.009), True)


def test_a_users_distribution_gets_both_envs_and_exact_values():
    @dataclass(frozen=True)
    class Sure:
        prize: float = 2.0

        def dynamics(self):
            return metarl_envs.TabularDynamics(1, 2, horizon=3)

        def sample(self, rng, count):
            return {
                "transitions": np.ones((count, 1, 2, 1)),
                "rewards_mean": [[[0, self.prize]]] * count,
            }

    metarl_envs.register_distribution("mine/Sure-v0", Sure)
    try:
        envs = gym.make_vec("mine/Sure-v0", 2, prize=3)
        envs.reset()
        assert envs.step([0, 1])[1].tolist() == [0, 3]
        assert exact.optimal_values(gym.make("mine/Sure-v0").task, 3) == [6]
    finally:
        del gym.registry["mine/Sure-v0"], metarl_envs.DISTRIBUTIONS["mine/Sure-v0"]
    with pytest.raises(ValueError, match="reserved"):
        metarl_envs.register_distribution(MDP, Sure)
    with pytest.raises(TypeError, match="the class itself"):
        metarl_envs.register_distribution("mine/Sure-v0", Sure())


def test_each_task_plays_as_set_task_does(env_id):
    quick, plain = gym.make(env_id), gym.make(env_id)
    tasks, seen = quick.sample_tasks(5, seed=1), 0
    for task in quick.each_task(tasks):
        assert quick.task == task == tasks[seen]
        seen += 1
        quick.reset(seed=seen), plain.reset(seed=seen, options={"task": task})
        plain.action_space.seed(seen)
        ended = False
        while not ended:
            action = plain.action_space.sample()
            expected = plain.step(action)
            np.testing.assert_equal(quick.step(action), expected)
            ended = expected[2]
    assert seen == 5


def test_seeking_the_noise_equals_playing_up_to_it():
    played, sought = gym.make(MDP), gym.make(MDP)
    played.reset(seed=3)
    episodes = [walk(played, 10) for _ in range(30)]
    for episode in (0, 1, 2, 24, 25, 29, 5):
        sought.seek_noise(3, 10 * episode)
        sought.reset()
        assert walk(sought, 10) == episodes[episode]


def test_mean_rewards_are_the_rewards_without_their_noise():
    env = gym.make(MDP, reward_std=0, time_feature=True)
    seen, steps = [env.reset(seed=0)[0]], [env.step(step % 5) for step in range(10)]
    seen += [step[0] for step in steps[:-1]]
    means = env.mean_rewards(env.task, [seen], [np.arange(10) % 5])
    assert means.tolist() == [[step[1] for step in steps]]
