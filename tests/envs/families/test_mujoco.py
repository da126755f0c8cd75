"""The MuJoCo families, held to Gymnasium's own envs."""

import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import metarl_envs  # noqa: F401
from metarl_envs.families.mujoco.simulator import Simulator

pytest.importorskip("mujoco")

ANT = {"include_cfrc_ext_in_observation": False, "terminate_when_unhealthy": False}
# For each id: Gymnasium's env, and the reward from the task, two poses (x, y) and Σa².
FAMILIES = {
    "HalfCheetahDir": (
        ("HalfCheetah-v5", {}),
        lambda task, old, new, effort: task.direction * (new[0] - old[0]) / 0.05 - 0.05 * effort,
    ),
    "HalfCheetahVel": (
        ("HalfCheetah-v5", {}),
        lambda task, old, new, effort: (
            -abs((new[0] - old[0]) / 0.05 - task.velocity) - 0.05 * effort
        ),
    ),
    "AntDir": (
        ("Ant-v5", ANT),
        lambda task, old, new, effort: task.direction * (new[0] - old[0]) / 0.05 + 1 - 0.5 * effort,
    ),
    "AntGoal": (
        ("Ant-v5", {**ANT, "exclude_current_positions_from_observation": False}),
        lambda task, old, new, effort: -np.abs(new[:2] - task.place).sum() - 0.1 * effort,
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_seed_gives_the_episode_of_gymnasiums_env(name):
    (their_id, arguments), reward_of = FAMILIES[name]
    ours, theirs = gym.make(f"metarl/{name}-v0", task_seed=3), gym.make(their_id, **arguments)
    assert ours.reset(seed=1)[0] == pytest.approx(theirs.reset(seed=1)[0], abs=1e-6)
    ours.action_space.seed(0)
    for _ in range(30):
        action, old = 0.5 * ours.action_space.sample(), theirs.unwrapped.data.qpos.copy()
        seen, reward, *_ = ours.step(action)
        assert seen == pytest.approx(theirs.step(action)[0], abs=1e-4)
        wanted = reward_of(ours.task, old, theirs.unwrapped.data.qpos, np.square(action).sum())
        assert reward == pytest.approx(wanted, abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", FAMILIES)
def test_the_env_passes_gymnasiums_checks_and_pickles(name):
    env = gym.make(f"metarl/{name}-v0", render_mode="rgb_array")
    check_env(env)
    env.reset(seed=0)
    batch, action = pickle.loads(pickle.dumps(env)), env.action_space.sample()
    assert np.array_equal(batch.step(action)[0], env.step(action)[0])


def test_each_lane_is_paid_for_its_own_task_until_the_horizon():
    envs = gym.make_vec("metarl/HalfCheetahVel-v0", 2, horizon=3)
    envs.set_tasks({"velocity": [0.0, 100.0]})
    envs.reset(seed=0)
    steps = [envs.step(np.zeros((2, 6))) for _ in range(3)]
    assert steps[0][1] == pytest.approx([0, -100], abs=1)
    assert [step[2].all() for step in steps] == [False, False, True]


def test_an_ant_that_jumps_too_high_ends_its_episode():
    envs = gym.make_vec("metarl/AntDir-v0", 16)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    ended = 0
    for _ in range(40):
        seen, _, terminated, *_ = envs.step(envs.action_space.sample())
        assert np.array_equal(terminated, seen[:, 0] > 1)
        ended += terminated.sum()
    assert ended


def test_threads_change_no_bit(monkeypatch):
    rng, results = np.random.default_rng(0), []
    states, controls = rng.normal(0, 0.1, (16, 19)), rng.uniform(-1, 1, (16, 6))
    for threads in ("1", "2", "2,1", "0"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(Simulator("half_cheetah").step(states, controls))
    assert all(np.array_equal(results[0], other) for other in results[1:])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process its cores")
@pytest.mark.parametrize(
    ("cores", "limit", "lanes", "threads"),
    [(4, "", 8, 4), (4, "", 3, 3), (4, "2", 8, 2), (1, "4", 8, 1)],
)
def test_threads_are_as_many_as_lanes_and_cores_allow(monkeypatch, cores, limit, lanes, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: set(range(cores)))
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    physics = Simulator("half_cheetah")
    for count in (1, lanes, 1):
        physics.step(np.zeros((count, 19)), np.zeros((count, 6)))
    assert max(physics._pool.nthread, 1) == threads


def test_tasks_follow_their_priors():
    def tasks(name):
        return gym.make(f"metarl/{name}-v0").sample_tasks(4000, seed=0)

    assert np.unique(tasks("AntDir").direction).tolist() == [-1, 1]
    assert tasks("HalfCheetahDir").direction.mean() == pytest.approx(0, abs=0.05)
    quartiles = np.quantile(tasks("HalfCheetahVel").velocity, [0, 0.5, 1])
    assert quartiles == pytest.approx([0, 1.5, 3], abs=0.08)
    squares = np.square(tasks("AntGoal").place).sum(axis=1)  # uniform on [0, 9] in a disc
    assert np.quantile(squares, [0, 0.5, 1]) == pytest.approx([0, 4.5, 9], abs=0.25)


def test_without_the_extra_the_error_gives_the_install_command():
    program = (
        "import sys; sys.modules['mujoco'] = None; import gymnasium;"
        "gymnasium.make('metarl_envs:metarl/AntGoal-v0')"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[mujoco]"' in result.stderr
