"""Every command takes the user's ids and networks from the user's own files."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest

from metarl_agents import sweep
from metarl_envs import DISTRIBUTIONS
from metarl_envs.adapters.game_registry import GAMES, RULES

SOURCE = """
from dataclasses import make_dataclass

import gymnasium as gym
from torch import nn

from metarl_envs import DISTRIBUTIONS, lewis_v0, register_distribution, register_game

rules = type(lewis_v0.parallel_env().rules)
Talk = make_dataclass("Talk", [], bases=(rules,), frozen=True)
talk = register_game("mine/Talk-v0", Talk)
register_distribution("mine/Arms-v0", DISTRIBUTIONS["metarl/BernoulliBandit-v0"])
register_distribution("mine/Room-v0", DISTRIBUTIONS["metarl/VariBADGrid-v0"])

def new():
    return nn.Linear(10, 8)

one = new()

class Doors(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def sample_tasks(self, count):
        return self.np_random.integers(2, size=count).tolist()

    def set_task(self, task):
        self.prize = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.prize), True, False, {}
"""
GAME, FAMILY = "own_code.py:mine/Talk-v0", "own_code.py:mine/Arms-v0"
TINY = "--iterations 1 --batch-size 4 --width 8 --score-games 4"

pytestmark = pytest.mark.filterwarnings("ignore:Overriding environment")


@pytest.fixture(autouse=True)
def own_code(metarl):
    Path("own_code.py").write_text(SOURCE)
    yield
    forget()


def forget():
    """As in a new process."""
    sys.modules.pop("own_code", None)
    for table in (RULES, GAMES, DISTRIBUTIONS, gym.registry):
        for name in ("Talk", "Arms", "Room"):
            table.pop(f"mine/{name}-v0", None)


@pytest.mark.parametrize(
    ("suite", "kind"), [(GAME, "game"), (f"--episodes 2 {FAMILY}", "trial")], ids=["game", "family"]
)
def test_bench_takes_an_id_that_a_file_registers(metarl, suite, kind):
    done = metarl(f"bench --num-tasks 4 --workers 1 --json {suite} random")
    assert done.status == 0, done.err
    assert {result["protocol"] for result in json.loads(done.out)} == {kind}


def test_bench_names_the_id_that_was_meant(metarl):
    assert "did you mean 'mine/Talk-v0'" in metarl("bench own_code.py:mine/Tlak-v0").err


def test_a_sweep_in_python_takes_such_an_id():
    with ThreadPoolExecutor(1) as executor:
        done = sweep("rl3", "runs", seeds=[0], env=FAMILY, iterations=1, tasks=4, executor=executor)
    assert not done.failed


@pytest.mark.filterwarnings("error:.*played as one env")
def test_an_env_that_has_no_task_until_it_is_given_one_trains_on_lanes(metarl):
    done = metarl("train maml --env own_code.py:Doors --iterations 1 --tasks 2 --episodes 2")
    assert done.status == 0, done.err
    assert "played as one env" not in done.err


def test_protocol_plays_a_registered_game_as_it_was_trained(metarl):
    assert metarl(f"train rial --env {GAME} --num-objects 3 {TINY} --out run").status == 0
    done = metarl(f"protocol run --env {GAME} --games 20")
    assert done.status == 0, done.err
    assert "num_objects=3" in done.out
    del GAMES["mine/Talk-v0"]
    assert "--env FILE.py:mine/Talk-v0" in metarl("protocol run").err


def test_runs_that_are_given_one_network_object_keep_their_own_weights(metarl):
    for seed in (0, 1):
        train = f"train rial --env metarl/Lewis-v0 {TINY} --seed {seed} --out runs/{seed}"
        assert metarl(f"{train} --modules encoder=own_code.py:new").status == 0
    bench = "bench lewis-8-v0 runs --workers 1 --json --modules encoder=own_code.py:"
    apart, shared = (json.loads(metarl(bench + name).out) for name in ("new", "one"))
    assert len(apart) == 2
    assert shared == apart
    assert "--modules encoder=" in metarl("protocol runs/0").err
    assert metarl("protocol runs/0 runs/1 --modules encoder=own_code.py:one").status == 0


def test_report_draws_the_paths_of_a_family_once_it_is_named(metarl):
    room = "own_code.py:mine/Room-v0"
    bench = f"bench {room} random --episodes 1 --num-tasks 2 --workers 1 --record steps"
    assert metarl(bench).status == 0
    forget()
    assert "add --env FILE.py:mine/Room-v0" in metarl("report steps --figures figures").err
    assert "random-paths" in metarl(f"report steps --figures figures --env {room}").out


def test_a_registered_game_may_be_named_by_its_class_or_its_forms(metarl):
    for name in ("Talk", "talk"):
        assert "on mine/Talk-v0" in metarl(f"train rial --env own_code.py:{name} {TINY}").out
    assert "as in own_code.py:mine/Name-v0" in metarl("train rial --env own_code.py").err
