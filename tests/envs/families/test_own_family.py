"""A family written from the manual alone: array states, its own spaces, and the plain generator."""

import json
import pickle
from dataclasses import dataclass, make_dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from metarl_envs import DISTRIBUTIONS, load_tasks, native_vector, register_distribution, save_tasks

ID = "mine/Drift-v0"


class Drift:
    """Three coordinates drift at the task's speed. It reuses memory, as a simulator would."""

    horizon, gain, closed = 6, 1.0, 0
    observation_space, action_space = Box(-99, 99, (3,), np.float64), Box(-1, 1, (3,))
    task_shapes = {"speed": ()}  # noqa: RUF012

    def start(self, tasks, task, rng):
        return np.zeros((len(task), 3)) + tasks.speed[task, None]

    def step(self, tasks, task, state, action, rng):
        state += tasks.speed[task, None] + 0.01 * np.reshape(action, (len(task), -1))
        return state, self.gain * state[:, 0], state[:, 0] > 4

    def observe(self, state):
        return state

    def close(self):
        self.closed += 1


@pytest.fixture
def register():
    def family(**members):
        @dataclass(frozen=True)
        class Speeds:
            def dynamics(self):
                return type("Drift", (Drift,), members)() if members else Drift()

            def sample(self, rng, count):
                return {"speed": rng.uniform(0.1, 2, count)}

        register_distribution(ID, Speeds)

    yield family
    gym.registry.pop(ID, None), DISTRIBUTIONS.pop(ID, None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(
    "actions", [Box(-1, 1, (3,)), Discrete(3, start=-1), MultiDiscrete([2, 3, 4]), MultiBinary(3)]
)
def test_it_has_its_own_spaces_and_its_lanes_equal_its_single_envs(register, mode, actions):
    register(action_space=actions)
    env = gym.make(ID, render_mode="rgb_array")
    assert (env.observation_space, env.action_space) == (Drift.observation_space, actions)
    check_env(env)
    envs = gym.make_vec(ID, 3, autoreset_mode=mode)
    plain = gym.vector.SyncVectorEnv([lambda: gym.make(ID)] * 3, autoreset_mode=mode)
    envs.set_tasks({"speed": [0.2, 0.9, 1.7]})
    plain.set_attr("task", envs.get_tasks())
    np.testing.assert_equal(envs.reset(seed=0), plain.reset(seed=0))
    envs.action_space.seed(0)
    for _ in range(15):
        given = envs.action_space.sample()
        (*ours, info), (*theirs, their_info) = envs.step(given), plain.step(given)
        np.testing.assert_equal(ours, theirs)
        for lane in np.flatnonzero(their_info.get("_final_obs", [])):
            np.testing.assert_array_equal(info["final_obs"][lane], their_info["final_obs"][lane])
        if mode is AutoresetMode.DISABLED and ours[2].any():
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": ours[2]}) for e in (envs, plain))
            )
    with pytest.raises(ValueError, match="action"):
        envs.step(np.full(envs.action_space.shape, np.nan if isinstance(actions, Box) else 4))


def test_its_generator_follows_the_seed_and_it_has_no_yardsticks(register):
    register(start=lambda self, tasks, task, rng: rng.random((len(task), 3)))
    for env in (gym.make(ID), gym.make_vec(ID, 2), gym.make(ID, trial_episodes=2)):
        first, again, other = (env.reset(seed=seed)[0].tolist() for seed in (1, 1, 2))
        assert first == again != other
    env = gym.make(ID, render_mode="ansi")
    assert env.optimal_values(env.task) is env.optimal_policy(env.task) is None
    assert env.uniform_values(env.task) is env.bayes_optimal_value(2) is None
    env.reset(options={"task": {"speed": 1.5}})
    assert env.render().endswith("speed 1.5")


def test_a_twin_plays_the_env_as_it_was_changed_and_leaves_it_open(register):
    register()
    env = gym.make(ID)
    env.dynamics.gain, env.horizon = 10.0, 1
    env.set_task({"speed": 1})
    batch = native_vector(env, 2)
    batch.reset()
    _, rewards, ended, _, _ = batch.step(np.zeros((2, 3)))
    assert (rewards.tolist(), ended.all()) == ([20, 20], True)
    batch.close()
    assert env.dynamics.closed == 0
    env.close()
    assert env.dynamics.closed == 1


def test_its_tasks_are_checked_and_stored(register, tmp_path):
    register()
    env = gym.make(ID)
    tasks = env.sample_tasks(3)
    save_tasks(tmp_path / "t.npz", tasks)
    (tmp_path / "t.json").write_text(json.dumps([{"speed": x} for x in tasks.speed]))
    assert load_tasks(tmp_path / "t.npz") == load_tasks(tmp_path / "t.json", env) == tasks
    assert pickle.loads(pickle.dumps(tasks[1])) == tasks[1]
    for task, message in [({"sped": 1}, "mean 'speed'"), ({"speed": np.nan}, "speed is nan")]:
        with pytest.raises(ValueError, match=message):
            env.set_task(task)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"action_space": property()}, "Drift lacks action_space"),
        ({"observation_space": gym.spaces.Dict()}, "observation_space must be one of Box"),
        ({"start": 0}, "start must be a method"),
        ({"horizon": 0}, "Drift.horizon must be"),
        ({"task_shapes": {"wind": ()}}, "unknown task array 'speed'"),
        ({"start": lambda *_: np.zeros(3)}, r"start must give states of shape \(7,\), got \(3,\)"),
        ({"observe": lambda _, state: state.T}, r"observations of shape \(7, 3\), got \(3, 7\)"),
        ({"observe": lambda _, state: state + 500}, "outside Box"),
        ({"step": lambda *given: (given[3], 0.0)}, r"must give \(states, rewards, ended\)"),
        ({"step": lambda *given: (given[3], given[3], False)}, "rewards of shape"),
        ({"step": lambda *given: (given[3], np.nan, False)}, "finite rewards"),
    ],
)
def test_a_slip_is_named_when_it_is_registered(register, slip, message):
    with pytest.raises((TypeError, ValueError), match=message):
        register(**slip)
    assert ID not in gym.registry
    assert ID not in DISTRIBUTIONS


def test_a_field_may_not_hide_behind_an_argument_of_every_env():
    kind = make_dataclass("Mine", [("task_seed", int, 0)], namespace={"dynamics": 0, "sample": 0})
    with pytest.raises(ValueError, match="already has an argument 'task_seed'"):
        register_distribution(ID, kind)
