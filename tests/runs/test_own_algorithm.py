"""A user's class, and a user's network, are trained, kept and opened like ours."""

import copy
import dataclasses
import enum
import importlib
import json
import math
import pickle
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from metarl_agents import RL2, Agent, evaluate, load, sweep
from metarl_agents.benchmark import TrialSuite
from metarl_agents.registry import find_algorithm
from metarl_agents.rl.rollouts import TaskEnvs

SOURCE = Path(__file__).parent / "fixtures/mine.py"


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("metarl_agents.runs.run.curves_png", lambda *_: b"picture")


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The module mine.py, in a working directory of its own."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    shutil.copy(SOURCE, home)
    yield importlib.import_module("mine")
    sys.modules.pop("mine", None)
    del gym.registry["mine/Coin-v0"]


class Bare:
    """The least that an algorithm has."""

    @dataclasses.dataclass
    class Config:
        seed: int = 0
        iterations: int = 2

    def __init__(self, env, config):
        self.env = env

    def step(self):
        return {"score": 1.0}

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def generators():
    return random.getstate(), torch.get_rng_state().tolist(), np.random.get_state()[2]  # noqa: NPY002


def test_it_trains_as_in_a_script_of_its_own_and_leaves_the_generators_alone(mine, mdp):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(3)
    plain = mine.Mine(mdp, mine.Mine.Config(seed=3))
    expected = [plain.step()["return"] for _ in range(4)]
    before = generators()
    agent = Agent(mdp, algorithm=mine.Mine, seed=3).learn()
    assert [row["return"] for row in agent.metrics] == expected
    assert generators() == before
    assert agent.trainer.env is mdp
    assert (agent.curves, agent.summary()["return"]) == (("return", "loss"), expected[-1])
    assert agent.best_action() == plain.best_action()
    assert not hasattr(agent, "adapt_batch")


def test_it_resumes_loads_and_pickles_exactly(mine, files, state):
    def agent():
        return Agent(mine.Coin(), algorithm=mine.Mine)

    whole = agent().learn(4, out="whole")
    twin = pickle.loads(pickle.dumps(agent().learn(2, out="parts")))
    loaded = load("parts", mine.Coin(), algorithm="mine.py:Mine")
    agent().learn(4, out="parts")
    assert files(Path("parts")) == files(Path("whole"))
    assert state(loaded.learn(2)) == state(twin.learn(2)) == state(whole)


def test_a_folder_never_imports_its_algorithm(mine, mdp):
    Agent(mdp, algorithm=mine.Mine).save("run")
    del sys.modules["mine"]
    with pytest.raises(ValueError, match=r"'Mine', whose code .* algorithm=Mine"):
        load("run")
    agent = Agent(mdp, algorithm=Bare)
    vars(agent.record)["algorithm"] = "mine.py:Mine"
    agent.save("planted")
    with pytest.raises(ValueError, match="whose code a folder does not hold"):
        load("planted")
    assert "mine" not in sys.modules
    with pytest.raises(ValueError, match="by Mine, not by Bare"):
        load("run", algorithm=Bare)


def test_an_installed_package_adds_a_name(mine, mdp):
    (info := Path("mine-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[metarl.algorithms]\npulls = mine:Mine\nmaml = os:nope")
    Agent(mdp, algorithm="pulls").learn(1).save("run")
    assert type(load("run").trainer) is type(load("run", algorithm=mine.Mine).trainer) is mine.Mine
    assert find_algorithm("maml").built_in
    with pytest.raises(ValueError, match="did you mean 'pulls'"):
        find_algorithm("puls")


def test_a_run_is_not_handed_back_for_edited_code(mine, mdp):
    def edited(old, new):
        Path("mine.py").write_text(SOURCE.read_text().replace(old, new))
        return Agent(mdp, algorithm=importlib.reload(mine).Mine)

    first = Agent(mdp, algorithm=mine.Mine)
    first.learn(2).save("unfinished")
    first.learn(out="finished")
    edited("REINFORCE on one pull", "Other words").learn(out="finished")
    for folder in ("finished", "unfinished"):
        with pytest.raises(FileExistsError, match="mine has changed"):
            edited("momentum=0.9", "momentum=0.25").learn(out=folder)
    mended = edited("momentum=0.9", "momentum=0.25").learn(out="unfinished", resume=True)
    assert mended.iteration == 4
    pure = edited("momentum=0.9", "momentum=0.25").learn()
    assert first.method() != mended.method() != pure.method()
    edited("momentum=0.9", "momentum=0.25").learn(out="unfinished")


def test_steps_are_counted_however_the_env_is_played(mdp):
    class Zeros:
        def start(self, tasks, lanes):
            pass

        def act(self, observations, masks):
            return np.zeros(observations.shape[:2], int)

    def once(env, action=0):
        env.reset(seed=0)
        env.step(action)

    def playing(play, env):
        play(env)
        return {}

    ways = {
        1: [once, lambda env: once(env.unwrapped), lambda env: once(copy.deepcopy(env))],
        4: [
            lambda env: once(gym.vector.SyncVectorEnv([lambda: copy.deepcopy(env)] * 4), [0] * 4),
            lambda env: once(gym.make_vec("metarl/TabularMDP-v0", 4), np.zeros(4, int)),
        ],
        5 * 3: [lambda env: TaskEnvs(env).play(None, Zeros(), np.random.default_rng(0), lanes=5)],
    }
    step = type(mdp).step
    for env in (mdp, gym.wrappers.ClipReward(gym.wrappers.ClipReward(mdp, -2), -1)):
        for count, plays in ways.items():
            for play in plays:
                agent = Agent(env, algorithm=Bare)
                agent.trainer.step = partial(playing, play, env)
                assert [row["env_steps"] for row in agent.learn().metrics] == [count, 2 * count]
    assert type(mdp).step is step


def test_a_budget_that_cannot_be_met_is_an_error(mdp):
    with pytest.raises(ValueError, match="played no step of its env in 1,000 iterations"):
        Agent(mdp, algorithm=Bare).learn(env_steps=1)
    assert Agent(mdp, algorithm=Bare, env_steps=0).learn().iteration == 0
    agent, totals = Agent(mdp, algorithm=Bare), iter([7, 14, 21])
    agent.trainer.step = lambda: {"env_steps": next(totals)}
    assert agent.learn(env_steps=10).env_steps == 14


def test_settings_keep_their_types_through_a_folder(mdp, tmp_path):
    class Colour(enum.Enum):
        RED = "red"

    class Typed(Bare):
        @dataclasses.dataclass(frozen=True)
        class Config:
            seed: int = 0
            iterations: int = 1
            sizes: list[int] = dataclasses.field(default_factory=lambda: [1, 2])
            pairs: tuple[tuple[int, int], ...] = ((1, 2),)
            colour: Colour = Colour.RED
            data: Path | None = Path("a/b")
            limit: float = math.inf
            name: str = "Infinity"

    Agent(mdp, algorithm=Typed).save(tmp_path)
    assert load(tmp_path, algorithm=Typed).config == Typed.Config()
    with pytest.raises(TypeError, match="setting name cannot be stored"):
        Agent(mdp, algorithm=Typed, name=print)


def test_a_class_that_breaks_the_contract_is_told_how(mdp):
    with pytest.raises(TypeError, match=r"needs a method step, .* a dataclass Config"):
        Agent(mdp, algorithm=dict)
    with pytest.raises(ValueError, match="no default_env"):
        sweep(Bare, "nowhere")
    for row, words in [(None, "a dict of numbers, got None"), ({"a": [1]}, r"got 'a': \[1\]")]:
        agent = Agent(mdp, algorithm=Bare)
        agent.trainer.step = lambda row=row: row
        with pytest.raises(TypeError, match=f"Bare.step must return .*{words}"):
            agent.learn()


class Net(nn.Module):
    def __init__(self, between=nn.Tanh):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 4), between(), nn.Linear(4, 2))

    def forward(self, observations):
        return torch.distributions.Categorical(logits=self.layers(observations))


def test_a_run_with_your_network_opens_only_with_one_like_it(maml, state, tmp_path):
    agent = maml(policy=Net()).learn(2, out=tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["modules"]["policy"].startswith("Net")
    assert state(load(tmp_path, policy=Net()).learn(1)) == state(agent.learn(1))
    for keywords, words in [({}, "policy=..."), ({"policy": Net(nn.ReLU)}, "other layers")]:
        with pytest.raises(ValueError, match=words):
            load(tmp_path, **keywords)
        with pytest.raises(FileExistsError, match="policy is 'Net"):
            maml(**keywords).learn(out=tmp_path)


def test_a_sweep_gives_each_run_a_network_of_its_own(maml, tiny_sweep, state, tmp_path):
    given = Net(nn.ReLU)
    before = copy.deepcopy(given)
    with ThreadPoolExecutor(1) as executor:
        keywords = tiny_sweep | {"iterations": 1, "grid": {"policy": [Net, given]}}
        runs = sweep("maml", tmp_path, seeds=[0, 1], executor=executor, **keywords).runs
    for run, policy in zip(runs, [Net, Net, copy.deepcopy(before), before], strict=True):
        alone = maml(seed=run.seed, iterations=1, policy=policy).learn()
        assert state(load(run.folder, policy=copy.deepcopy(policy))) == state(alone)
    first = [maml(seed=seed, policy=Net).policy.layers[0].weight for seed in (0, 1)]
    assert not torch.equal(*first)


def test_an_agent_whose_network_another_has_overwritten_says_so(mdp, tmp_path):
    def trained(seed, memory):
        return RL2(mdp, seed=seed, memory=memory, tasks=4, trial_episodes=2).learn(1)

    shared = nn.GRU(4, 4)
    first, second = trained(0, shared), trained(1, shared)
    second.save(tmp_path / "second")
    trained(2, nn.GRU(4, 4)).save(tmp_path / "third")
    alike = load(tmp_path / "second", memory=shared)
    assert second.agent()  # the same weights were put back
    last = load(tmp_path / "third", memory=shared)
    assert last.learn(1).memory is shared
    for agent in (first, second, alike):
        save, learn = partial(agent.save, tmp_path / "wrong"), partial(agent.learn, 1)
        for use in (agent.agent, agent.summary, save, learn):
            with pytest.raises(ValueError, match="the same memory object"):
                use()
        with pytest.raises(ValueError, match="the same memory object"):
            evaluate(agent, TrialSuite("own-v0", mdp, episodes=2, num_tasks=2))
    assert not (tmp_path / "wrong" / "config.json").exists()

    frozen = nn.GRU(4, 4).requires_grad_(False)
    assert all(agent.agent() for agent in [trained(0, frozen), trained(1, frozen)])


@pytest.mark.parametrize(
    "other", [nn.RNN(4, 4, nonlinearity="relu"), nn.RNN(4, 4).requires_grad_(False)]
)
def test_a_module_that_is_set_up_otherwise_is_another_method(mdp, tmp_path, other):
    def agent(memory):
        return RL2(mdp, memory=memory, tasks=4, trial_episodes=2, iterations=1)

    agent(nn.RNN(4, 4)).learn(out=tmp_path)
    assert agent(nn.RNN(4, 4)).learn(out=tmp_path).method() != agent(other).learn().method()
    with pytest.raises(FileExistsError, match="the set-up of the memory has changed"):
        agent(other).learn(out=tmp_path)


def test_an_assignment_takes_effect_or_is_refused(rial, mdp):
    team = rial()
    for name in ("encoder", "learning_rate", "env"):
        with pytest.raises(AttributeError, match=f"when making the agent, as {name}="):
            setattr(team, name, None)
    team.name = "mine"
    assert team.name == "mine"

    class Scored(Bare):
        score = 1.0

        def step(self):
            return {"score": self.score}

    agent = Agent(mdp, algorithm=Scored)
    agent.score = 2.0
    assert agent.learn(1).metrics[-1]["score"] == 2
