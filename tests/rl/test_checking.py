"""Every agent plays the env and the tasks that it was given, however the env keeps them."""

import importlib
import random
import sys
import warnings
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from metarl_agents import MAML, RL2, RL3
from metarl_agents.benchmark import AdaptationSuite, TrialSuite, evaluate
from metarl_agents.rl import EnvSource, TaskEnvs

CONFIG = {"code": 0}


class Safe(gym.Env):
    """Shows nothing of its task, and pays it for one action of many, which random play misses."""

    observation_space, action_space, code = spaces.Discrete(1), spaces.Discrete(999), 0

    def sample_tasks(self, count):
        return self.np_random.random(count)

    def set_task(self, task):
        self.code = task

    def pay(self, action):
        return self.code * (action == 0)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.pay(action)), True, False, {}

    def worth(self, tasks):
        return list(tasks)


class KeepsItsTasks(Safe):
    def __init__(self):
        self.codes = np.zeros(99)

    def sample_tasks(self, count):
        self.codes = self.np_random.random(99)
        return range(count)

    def pay(self, action):
        return self.codes[self.code] * (action == 0)

    def worth(self, tasks):
        return self.codes[list(tasks)].tolist()


class DrawsAPool(KeepsItsTasks):
    def __init__(self):
        self.codes = np.random.default_rng().random(99)

    def sample_tasks(self, count):
        return self.np_random.integers(99, size=count)


class HasNoTasksYet(Safe):
    def sample_tasks(self, count):
        self.codes = dict(enumerate(self.np_random.random(count)))
        return range(count)

    def set_task(self, task):
        self.code = self.codes[task]

    def worth(self, tasks):
        return [self.codes[task] for task in tasks]


class SharesAConfig(Safe):
    def __init__(self):
        self.config = CONFIG

    def set_task(self, task):
        self.config["code"] = task

    def pay(self, action):
        return CONFIG["code"] * (action == 0)


class SetsAGlobal(SharesAConfig):
    def __init__(self):
        pass

    def set_task(self, task):
        CONFIG["code"] = task


class SetsItsClass(Safe):
    def set_task(self, task):
        type(self).code = task


class Zero:
    """Both an actor and a batched agent."""

    batched = True

    def __init__(self, *_):
        self.widths = []

    def start(self, tasks, lanes):
        self.widths.append((tasks.stop - tasks.start) * lanes)

    def act(self, observations, masks=None):
        return np.zeros(observations.shape[:2], int)

    def observe(self, step):
        pass


def played(source, count=6):
    envs, rng, actor = TaskEnvs(source), np.random.default_rng(0), Zero()
    tasks = envs.sample_tasks(count, rng)
    return tasks, envs.play(tasks, actor, rng).returns().tolist(), actor.widths


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (KeepsItsTasks, "`codes`"),
        (DrawsAPool, "`codes`"),
        (HasNoTasksYet, "no attribute 'codes'"),
        (SharesAConfig, "`config`"),
        (SetsAGlobal, "`CONFIG`"),
        (SetsItsClass, "`code`"),
    ],
)
def test_the_envs_of_a_function_that_would_play_other_tasks_are_not_used(make, cause):
    source = EnvSource(make)
    with pytest.warns(UserWarning, match=f"played as one env.*{cause}"):
        tasks, returns, _ = played(source)
    assert returns == source.env.worth(tasks)


@pytest.mark.filterwarnings("ignore:.*played as one env")
@pytest.mark.parametrize("make", [KeepsItsTasks, SharesAConfig])
def test_a_suite_plays_each_task_of_such_a_function(make):
    suite = TrialSuite("safe", make, num_tasks=70)
    alone = evaluate(Zero, TrialSuite("safe", make, num_tasks=70, lanes=1)).totals
    assert evaluate(Zero, suite).totals.tolist() == alone.tolist()
    assert len(set(alone)) == 70
    with pytest.raises(ValueError, match=r"side by side.*given its task differs"):
        evaluate("untrained", AdaptationSuite("safe", make, episodes=2, num_tasks=4))


@pytest.mark.parametrize(
    "noise",
    [
        lambda env: random.random() < 0.5,
        lambda env: torch.rand(1).item(),
        lambda env: env.own.integers(2),
        lambda env: np.random.default_rng().random(),
    ],
)
def test_noise_a_log_and_a_name_of_its_own_do_not_keep_an_env_from_its_lanes(noise):
    class Noisy(Safe):
        def __init__(self):
            self.own, self.log, self.port = np.random.default_rng(), [], id(self)

        def pay(self, action):
            self.log.append(action)
            return noise(self)

    assert played(Noisy)[2] == [6]


def test_tasks_may_differ_in_a_part_that_the_env_ignores():
    class Labelled(Safe):
        def sample_tasks(self, count):
            return [{"code": label // 5, "label": label} for label in range(count)]

        def set_task(self, task):
            self.code = task["code"]

    assert played(Labelled())[1:] == ([0] * 5 + [1], [6])


def test_tasks_that_are_tensors_are_seeded_and_played_side_by_side():
    class Drawn(Safe):
        def sample_tasks(self, count):
            return torch.rand(count) + random.random() + np.random.random()  # noqa: NPY002

    before = torch.get_rng_state()
    (tasks, returns, widths), again = played(Drawn()), played(Drawn)
    assert (torch.stack(tasks).tolist(), [6]) == (returns, widths) == again[1:]
    assert torch.equal(before, torch.get_rng_state())


PAYING = """
import gymnasium as gym
class Paying(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    bonus = 0
    def reset(self, seed=None, options=None): return 0, {}
    def step(self, action):
        from shop import prices
        return 0, prices.PAY["step"] + self.bonus, True, False, {}
"""


def test_workers_play_the_env_as_the_script_has_set_it_up(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "envs.py").write_text(PAYING)
    (tmp_path / "shop" / "prices.py").write_text("PAY = {'step': 1.0}")
    monkeypatch.syspath_prepend(tmp_path)
    make = importlib.import_module("shop.envs").Paying
    importlib.import_module("shop.prices").PAY["step"] = 50.0
    try:
        with closing(EnvSource(make, workers=2)) as source, warnings.catch_warnings(action="error"):
            assert played(source)[1:] == ([50] * 6, [6])
            (worker,) = source._pool.workers
            assert played(source)[1] == [50] * 6
            assert source._pool.workers == [worker]
            sys.modules["shop.prices"].PAY["step"] = 20.0
            assert played(source)[1] == [20] * 6
        make.bonus = 7  # which no worker is told
        with pytest.warns(UserWarning, match="no workers are used.*differs in its episodes"):
            assert played(EnvSource(make, workers=2))[1:] == ([27] * 6, [6])
    finally:
        for name in ("shop", "shop.envs", "shop.prices"):
            del sys.modules[name]


class OneDoor(Safe):
    action_space = spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        returned = super().reset(seed=seed)
        self.door = self.np_random.integers(4)
        return returned

    def action_masks(self):
        return np.arange(4) == self.door

    def pay(self, action):
        assert action == self.door
        return 1


@pytest.mark.parametrize(
    "learner", [partial(MAML, episodes=2), *(partial(a, trial_episodes=2) for a in (RL2, RL3))]
)
def test_masks_from_a_method_are_heeded_in_training_and_in_suites(learner):
    agent = learner(lambda: gym.Wrapper(OneDoor()), tasks=8).learn(1)
    assert evaluate(agent, TrialSuite("door", OneDoor, episodes=2, num_tasks=8)).mean == 2


@pytest.mark.parametrize("mode", ["Disabled", "NextStep"])
def test_maml_adapts_on_a_vector_env_with_masks_from_a_method_and_uneven_episodes(mode):
    class Long(OneDoor):
        def step(self, action):
            return 0, self.pay(action), self.np_random.random() < 0.3, False, {}

    envs = gym.vector.SyncVectorEnv([Long] * 6, autoreset_mode=mode)
    policy = MAML(Long).adapt_batch(envs, 2, steps=2)
    assert policy.act(np.zeros((2, 1), int), masks=np.eye(4)[[[3], [1]]]).tolist() == [[3], [1]]


@pytest.mark.parametrize("learner", [partial(MAML, episodes=2), RL2])
def test_actions_cover_a_bounded_part_and_stay_small_in_one_that_has_no_real_bounds(learner):
    most, actions = np.finfo(np.float32).max, []

    class Reach(Safe):
        action_space = spaces.Box(np.float32([100, -most, 0]), np.float32([200, most, np.inf]))

        def pay(self, action):
            actions.append(action)
            return -abs(action[0] - 150)

    learner(Reach, tasks=32).learn(1)
    bounded, unbounded, positive = np.median(actions, axis=0)
    assert 125 < bounded < 175
    assert abs(unbounded) < 2 and 0 < positive < 3
