"""Env objects, their copies, and the envs of a function."""

import os
import pickle
import sys
import threading
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.registration import EnvSpec

from metarl_agents.executors import WorkerError
from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.rollouts import TaskEnvs, play_vector
from metarl_agents.rl.spaces import Spaces

pytestmark = pytest.mark.filterwarnings("ignore:.*played as one env")


def arms_class():
    class Arms(gym.Env):
        """Shows its task and some noise, and pays `pay` for each of two steps."""

        observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(3)

        def __init__(self):
            self.goal, self.pay = -1.0, 1.0

        def sample_tasks(self, count):
            return self.np_random.uniform(1, 2, count)

        def set_task(self, task):
            self.goal = task

        def look(self):
            return np.float32([self.goal, self.np_random.normal()])

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return self.look(), {}

        def step(self, action):
            self.steps += 1
            return self.look(), self.pay, self.steps == 2, False, {}

    return Arms


Arms = arms_class()  # local, so that it reaches workers by value: they cannot import this file


@pytest.fixture
def play(random_actor):
    def play(envs, seed=0, count=4, **keywords):
        rng, actor = np.random.default_rng(seed), random_actor(envs.spaces, seed)
        tasks = envs.sample_tasks(count, rng)
        return tasks, envs.play(tasks, actor, rng, **{"lanes": 3, **keywords}), actor.batches

    return play


def shows_its_tasks(tasks, played):
    return np.allclose(played.observations[:, 0, :, 0], np.array(tasks)[:, None])


def test_a_plain_env_is_played_as_copies_and_keeps_its_task(play):
    env = Arms()
    tasks, played, batches = play(TaskEnvs(env))
    assert batches == [12]
    assert shows_its_tasks(tasks, played)
    assert env.goal == -1


class Locked(Arms):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class OwnNoise(Arms):
    def __init__(self):
        super().__init__()
        self.noise = np.random.default_rng()

    def look(self):
        return np.float32([self.goal, self.noise.normal()])


class SharedTask(Arms):
    def set_task(self, task):
        type(self).shared = task

    def look(self):
        return np.float32([self.shared, self.np_random.normal()])


class TaskThroughAView(Arms):
    def __init__(self):
        super().__init__()
        self.values = np.zeros(2)
        self.view = self.values[:1]

    def set_task(self, task):
        self.view[0] = task

    def look(self):
        return np.float32([self.values[0], self.np_random.normal()])


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Locked, "cannot pickle '_thread.lock'"),
        (OwnNoise, "again, it differs in its episodes and in `noise`"),
        (SharedTask, "differs in its episodes"),
        (TaskThroughAView, "`values`"),
    ],
)
def test_an_env_whose_copies_would_differ_is_played_itself(play, kind, cause):
    with pytest.warns(UserWarning, match=f"played as one env.*{cause}"):
        tasks, played, batches = play(TaskEnvs(kind()))
    assert batches == [1] * 12
    assert shows_its_tasks(tasks, played)
    assert len(np.unique(played.observations[:, 0, :, 1])) == 12


@pytest.mark.parametrize("kind", [SharedTask, TaskThroughAView])
def test_a_copy_must_hold_its_task_even_if_random_play_never_shows_it(play, kind):
    class Sparse(kind):
        def look(self):
            return np.zeros(2, np.float32)

    assert play(TaskEnvs(Sparse()))[2] == [1] * 12


def test_what_set_task_counts_goes_on_from_batch_to_batch(play):
    class Counting(Arms):
        def set_task(self, task):
            self.pay += 1

    envs = TaskEnvs(Counting())
    assert [play(envs)[1].rewards.max() for _ in range(2)] == [13, 25]


def test_a_change_between_iterations_is_played(play):
    env = Arms()
    envs = TaskEnvs(env)
    assert play(envs)[1].returns().mean() == 2
    env.pay = 50.0
    _, played, batches = play(envs)
    assert played.returns().mean() == 100
    assert batches == [12]


def test_copies_are_given_up_once_one_keeps_something_from_training(play):
    class Curriculum(Arms):
        wins = 0

        def step(self, action):
            self.wins += self.goal == 9
            return super().step(action)

    envs = TaskEnvs(Curriculum())
    assert play(envs)[2] == [12]
    for env in envs.source.envs(12):
        env.set_task(9)
        env.reset()
        env.step(0)
    assert play(envs)[2] == [1] * 12


def test_tasks_that_index_what_sample_tasks_stored_reach_the_copies(play):
    class Indexed(Arms):
        def sample_tasks(self, count):
            self.goals = self.np_random.uniform(1, 2, count)
            return range(count)

        def set_task(self, task):
            self.goal = self.goals[task]

    env = Indexed()
    envs = TaskEnvs(env)
    for seed in range(2):
        played = play(envs, seed)[1]
        assert shows_its_tasks(env.goals, played)


def test_a_log_of_episodes_is_kept_by_the_copies(play):
    env = wrappers.RecordEpisodeStatistics(Arms())
    envs = TaskEnvs(env)
    assert [play(envs, seed)[2] for seed in range(2)] == [[12], [12]]
    assert list(env.return_queue) == [2] * 24


def test_a_change_in_what_all_copies_read_does_not_end_their_use(play):
    class Paying(Arms):
        def step(self, action):
            return self.look(), prize, True, False, {}

    envs = TaskEnvs(Paying())
    for prize in (1.0, 7.0):
        _, played, batches = play(envs)
        assert (played.returns().mean(), batches) == (prize, [12])


def test_our_own_envs_are_copied_behind_a_wrapper(play):
    env = wrappers.TransformReward(gym.make("metarl_envs:metarl/TabularMDP-v0"), abs)
    envs, before = TaskEnvs(env), env.unwrapped.task
    assert [play(envs, seed)[2] for seed in range(2)] == [[12], [12]]
    assert env.unwrapped.task == before


def test_a_patch_after_training_began_ends_the_use_of_the_vector_env(play):
    env = gym.make("metarl_envs:metarl/BernoulliBandit-v0")
    envs = TaskEnvs(env)
    play(envs)
    assert envs.native
    env.step = lambda action: (np.ones(1, np.float32), 5.0, True, False, {})
    assert play(envs)[1].returns().mean() == 5


def test_a_function_makes_no_more_envs_than_lanes(play):
    made = []
    envs = TaskEnvs(EnvSource(lambda: made.append(Arms()) or made[-1], lanes=20))
    tasks, played, batches = play(envs, count=20, lanes=20)
    assert (len(made), batches) == (20, [20] * 20)
    assert shows_its_tasks(tasks, played)
    assert envs.source.steps == 800


def test_a_function_that_repeats_one_env_is_refused(play):
    env = Arms()
    with pytest.raises(ValueError, match="same one twice"):
        play(TaskEnvs(lambda: gym.Wrapper(env)))


def test_workers_need_a_function():
    with pytest.raises(ValueError, match="needs a function"):
        EnvSource(Arms(), workers=2)


def test_lanes_share_the_statistics_of_all_that_they_saw(play):
    seen = []

    def make():
        noted = wrappers.TransformObservation(Arms(), lambda x: seen.append(x) or x, None)
        return wrappers.NormalizeObservation(noted)

    envs = TaskEnvs(EnvSource(make, lanes=4))
    envs.source.envs(4, [1.0, 2.0])  # the check's episodes are left out of the statistics
    seen.clear()
    play(envs)
    state = envs.source.state_dict()
    assert state["obs_rms.0.count"] == pytest.approx(len(seen), abs=1e-3)
    assert state["obs_rms.0.mean"] == pytest.approx(np.mean(seen, 0), abs=1e-4)
    assert state["obs_rms.0.var"] == pytest.approx(np.var(seen, 0), abs=1e-4)


def test_workers_make_an_env_that_the_script_registered_by_its_name(play, monkeypatch):
    class Scripted(gym.Env):
        observation_space = action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 1.0, True, False, {}

        def sample_tasks(self, count):
            return [0] * count

        def set_task(self, task):
            pass

    monkeypatch.setattr(sys.modules["__main__"], "Scripted", Scripted, raising=False)
    monkeypatch.setitem(gym.registry, "Scripted-v0", EnvSpec("Scripted-v0", "__main__:Scripted"))
    with closing(EnvSource(partial(gym.make, "Scripted-v0"), workers=2)) as source:
        assert play(TaskEnvs(source))[1].rewards.all()


def test_statistics_fit_only_the_same_wrappers():
    with pytest.raises(ValueError, match="wrap it as it was"):
        running.write(Arms(), running.read(wrappers.NormalizeReward(Arms())))


def test_workers_change_nothing_and_know_the_ids_of_this_process(play):
    gym.register("tests/Arms-v0", arms_class(), disable_env_checker=True)

    def make():
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(gym.make("tests/Arms-v0")))

    runs = []
    for workers in (1, 2):
        envs = TaskEnvs(EnvSource(make, lanes=5, workers=workers))
        played = [vars(play(envs, seed, episodes=2)[1]) for seed in range(2)]
        runs.append([played, envs.source.state_dict()])
        envs.source.close()
    del gym.registry["tests/Arms-v0"]
    np.testing.assert_equal(*runs)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: 1 / 0, "raised ZeroDivisionError"), (lambda: os._exit(7), "exit code 7")],
)
def test_a_worker_that_raises_or_dies_is_an_error(play, fault, message):
    parent = os.getpid()

    def make():
        return wrappers.TransformReward(Arms(), lambda r: r if os.getpid() == parent else fault())

    with pytest.raises(WorkerError, match=message):
        play(TaskEnvs(EnvSource(make, workers=2)))


class Gravity(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("HalfCheetah-v5", max_episode_steps=3))
        self.model = self.unwrapped.model

    def sample_tasks(self, count):
        return self.np_random.uniform(-15, -5, count)

    def set_task(self, task):
        self.model.opt.gravity[2] = task

    def step(self, action):
        seen, _, *rest = self.env.step(action)
        return seen, self.unwrapped.model.opt.gravity[2], *rest


@pytest.mark.parametrize("as_function", [False, True])
def test_mujoco_lanes_have_their_tasks_gravity(play, as_function):
    pytest.importorskip("mujoco")
    envs = TaskEnvs(Gravity if as_function else Gravity())
    for seed in range(2):
        tasks, played, batches = play(envs, seed, count=2, lanes=2)
        assert played.returns() == pytest.approx(3 * np.array(tasks))
        assert batches == [4]


def test_a_pickled_source_keeps_what_was_changed_after_the_constructor():
    pytest.importorskip("mujoco")
    env = gym.make("HalfCheetah-v5")
    env.unwrapped.model.opt.gravity[2] = -3
    assert pickle.loads(pickle.dumps(EnvSource(env))).env.unwrapped.model.opt.gravity[2] == -3


class Uneven(Arms):
    """Ends after `goal` steps, and allows only the action that its step count names."""

    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": np.eye(3, dtype=np.int8)[0]}

    def step(self, action):
        assert action == self.steps % 3
        self.steps += 1
        over = self.steps == self.goal
        mask = np.eye(3, dtype=np.int8)[self.steps % 3] * (not over)
        return np.float32([self.steps, 0]), 1.0, over, False, {"action_mask": mask}


class UnevenByMethod(gym.Wrapper):
    """Gives its mask from a method, and writes each observation into one array."""

    def __init__(self, env):
        super().__init__(env)
        self.seen = np.zeros(2, np.float32)

    def action_masks(self):
        return self.info["action_mask"]

    def reset(self, **keywords):
        self.seen[:], self.info = self.env.reset(**keywords)
        return self.seen, {}

    def step(self, action):
        self.seen[:], *rest, self.info = self.env.step(action)
        return self.seen.copy() if rest[1] else self.seen, *rest, {}


def uneven(length, wrap):
    env = Uneven()
    env.goal = length
    return wrap(env)


@pytest.mark.parametrize("wrap", [gym.Wrapper, UnevenByMethod])
@pytest.mark.parametrize(
    ("mode", "episodes"), [("NextStep", 1), ("SameStep", 2), ("Disabled", 1), ("Disabled", 2)]
)
def test_a_vector_env_is_played_in_any_autoreset_mode(random_actor, mode, episodes, wrap):
    makers = [partial(uneven, length, wrap) for length in (1, 4)]
    envs = gym.vector.SyncVectorEnv(makers, copy=False, autoreset_mode=mode)
    flat = Spaces.of(Arms)
    actor, finals = random_actor(flat), []
    actor.observe = lambda step: finals.extend(step.next_observation[step.done][:, 0])
    for _ in range(2):
        played = play_vector(envs, flat, 2, actor, np.random.default_rng(0), episodes)
        assert played.episode_returns().tolist() == [[[1] * episodes], [[4] * episodes]]
    assert finals == 2 * ([1] * episodes + [4] * episodes)


def test_an_endless_episode_is_an_error(play):
    with pytest.raises(ValueError, match="max_steps=1"):
        play(TaskEnvs(Arms()), max_steps=1)


def test_max_steps_holds_for_each_episode_of_a_trial(play):
    class LongThenShort(Arms):
        def reset(self, seed=None, options=None):
            self.length = 1 if seed is None else 3
            return super().reset(seed=seed)

        def step(self, action):
            self.steps += 1
            return self.look(), self.pay, self.steps == self.length, False, {}

    played = play(TaskEnvs(LongThenShort), episodes=2, max_steps=3)[1]
    assert (played.episode_returns() == [3, 1]).all()
    with pytest.raises(ValueError, match="max_steps=2"):
        play(TaskEnvs(LongThenShort), episodes=2, max_steps=2)


def test_a_mask_that_allows_nothing_is_an_error(play):
    class Stuck(Arms):
        def reset(self, seed=None, options=None):
            return super().reset(seed=seed)[0], {"action_mask": [0, 0, 0]}

    with pytest.raises(ValueError, match="allows no action"):
        play(TaskEnvs(Stuck()))


def test_the_padding_after_a_short_episode_is_not_counted_as_steps(play):
    class ByTask(Arms):
        def step(self, action):
            self.steps += 1
            return self.look(), 1.0, self.steps == (1 if self.goal < 1.5 else 4), False, {}

    envs = TaskEnvs(ByTask)
    played = play(envs, count=8)[1]
    assert envs.source.steps == played.rewards.sum() < played.rewards.size
