"""Only results that differ by seed alone are runs of one method."""

import csv
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

from metarl_agents import MAML
from metarl_agents.baselines import baseline
from metarl_agents.benchmark import compare, evaluate, over_seeds, render

EPSILON = 0.1


class Explorer:
    rate = 0.1

    def __init__(self, spec, rng, rate=None):
        self.rng, self.given = rng, rate

    def act(self, observation):
        return int(self.rng.random() < (self.given or self.rate))

    def observe(self, step):
        pass


class Maker:
    def __init__(self, rate):
        self._options = {"rate": rate}

    def __call__(self, spec, rng):
        return Explorer(spec, rng, self._options["rate"])


def score(agent, seed=0, **options):
    return evaluate(agent, "bandit-k5-n10-v0", num_tasks=4, seed=seed, name="mine", **options)


def runs_by_row(results):
    return [int(row["runs"]) for row in csv.DictReader(render(results, "csv").splitlines())]


def network(value):
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(layer.weight, value)
    return lambda spec, rng: Explorer(spec, rng, layer.weight.item())


def by_global(value):
    globals()["EPSILON"] = value
    return lambda spec, rng: Explorer(spec, rng, EPSILON)


def installed(value):
    def factory(spec, rng):
        return Explorer(spec, rng, value)

    factory.__module__ = "numpy"
    return factory


WAYS = {
    "baseline": lambda value: baseline("ucb1", scale=value),
    "partial": lambda value: partial(Explorer, rate=value),
    "closure": lambda value: lambda spec, rng: Explorer(spec, rng, value),
    "default": lambda value: lambda spec, rng, rate=value: Explorer(spec, rng, rate),
    "global": by_global,
    "class attribute": lambda value: type("Sub", (Explorer,), {"rate": value}),
    "object": Maker,
    "installed closure": installed,
    "constant": {0.2: lambda s, r: Explorer(s, r, 0.2), 0.7: lambda s, r: Explorer(s, r, 0.7)}.get,
    "array": lambda value: partial(lambda a, s, r: Explorer(s, r, a[9]), np.full(99, value)),
    "network": network,
}


@pytest.mark.parametrize("way", WAYS)
def test_other_parameters_are_another_method_and_other_evaluation_seeds_the_same_run(way):
    results = [score(WAYS[way](value), seed) for seed, value in enumerate((0.2, 0.2, 0.7))]
    assert runs_by_row(results) == [1, 1]
    assert over_seeds(results[:2]).mean.mean == pytest.approx(
        (results[0].mean + results[1].mean) / 2
    )
    assert compare(results[:2], results[2]).half_width >= 0
    for pool in (over_seeds, partial(compare, results[0])):
        with pytest.raises(ValueError, match="differ by more than a seed"):
            pool(results[1:])


@pytest.mark.parametrize("way", sorted(WAYS.keys() - {"baseline", "partial", "constant"}))
def test_only_values_that_were_passed_are_kept(way):
    result = score(WAYS[way](0.123456), record=True)
    assert "0.123456" not in render(result, "json") + str(result.trajectories.metadata)


def test_a_row_is_labelled_by_the_parameter():
    table = render(
        [evaluate(partial(Explorer, rate=r), "grid-10-v0", num_tasks=2) for r in (0.2, 1)]
    )
    assert "Explorer (" in table
    assert "=0.2)" in table


def test_a_log_that_an_agent_keeps_is_no_setting():
    log, counts = [], {}

    class Logger(Explorer):
        calls = 0

        def observe(self, step):
            log.append(step.reward)
            counts[len(log)] = 1
            Logger.calls += 1

    assert runs_by_row([score(Logger, seed) for seed in range(3)]) == [1]


def test_an_object_that_cannot_be_read_stops_no_score():
    class Closed(torch.nn.Module):
        def state_dict(self):
            raise AttributeError

    assert score(partial(lambda held, spec, rng: Explorer(spec, rng), Closed())).num_tasks == 4


def test_networks_pool_once_their_training_seeds_are_known():
    assert runs_by_row([score(network(v), training_seed=s) for s, v in enumerate((0.2, 0.7))]) == [
        2
    ]
    stated = [score(Maker(v), settings={"size": 3}, training_seed=s) for s, v in enumerate((0, 1))]
    assert runs_by_row(stated) == [2]
    further = [score(network(value), training_seed=0) for value in (0.2, 0.7)]
    assert runs_by_row(further) == [1, 1]
    with pytest.raises(ValueError, match="weights is"):
        over_seeds(further)


def test_the_arguments_of_a_partial_are_its_settings_and_its_training_seed():
    def make(spec, rng, **given):
        return Explorer(spec, rng)

    def scored(seed, **given):
        return score(partial(make, seed=seed, table=np.full(3, seed), sizes=[8, 8], **given))

    assert (scored(4).training_seed, scored(4).settings) == (
        4,
        {"algorithm": "make", "sizes": [8, 8]},
    )
    assert runs_by_row([scored(0), scored(1)]) == [2]
    assert runs_by_row([scored(0, then=abs), scored(1, then=max)]) == [1, 1]
    assert "private" not in render(scored(0, client=SimpleNamespace(key="private")), "json")


def test_a_result_without_a_training_seed_joins_no_others():
    results = [score(Explorer, training_seed=seed) for seed in (0, 1, None)]
    assert sorted(runs_by_row(results)) == [1, 2]


def test_trained_agents_pool_by_seed_but_not_by_preset_or_length():
    def trained(**settings):
        return MAML(gym.make("metarl/TabularMDP-v0"), tasks=2, episodes=2, **settings).learn(1)

    scored = partial(evaluate, suite="mdp-adapt-v0", num_tasks=3)
    first = trained(seed=0)
    results = [scored(a) for a in (first, trained(seed=1), trained(seed=2, preset="reference"))]
    assert sorted(runs_by_row([*results, scored(first.learn(1))])) == [1, 1, 2]


ALGORITHM = """
from dataclasses import dataclass

class Fixed:
    @dataclass(frozen=True)
    class Config:
        seed: int = 0
        iterations: int = 2
        arm: int = 0

    def __init__(self, env, config): self.config = config
    def step(self): return {"loss": 0.0}
    def state_dict(self): return {}
    def load_state_dict(self, state): pass
    def player(self, spec, rng): return Player([self.config.arm] * spec.num_tasks)

@dataclass
class Player:
    arms: list
    def act(self, observations): return self.arms
    def observe(self, step): pass
"""


def test_a_users_algorithm_is_benchmarked_like_ours(command):
    Path("my_agents.py").write_text(ALGORITHM)
    train = "train", "my_agents.py:Fixed", "--env", "metarl/BernoulliBandit-v0"
    for seed, arm in ((0, 0), (1, 0), (0, 3)):
        assert command(*train, "--seed", seed, "--arm", arm, "--out", f"runs/{seed}{arm}")[0] == 0
    bench = "bench", "bandit-k5-n10-v0", "mine=runs", "--num-tasks", 5, "--format", "csv"
    assert command(*bench)[0] == 1  # a folder never makes us import code
    rows = csv.DictReader(command(*bench, "--algorithm", "my_agents.py:Fixed")[1].splitlines())
    assert {row["agent"]: row["runs"] for row in rows} == {"mine (arm=0)": "2", "mine (arm=3)": "1"}


def test_a_librarys_model_is_one_method_however_often_it_is_played():
    sb3 = pytest.importorskip("stable_baselines3")
    from metarl_agents.sb3 import SB3Agent

    def model(**settings):
        env = gym.make("metarl/BernoulliBandit-v0")
        return sb3.PPO("MlpPolicy", env, n_steps=8, batch_size=8, **settings)

    agent = SB3Agent(model(seed=0))
    results = [score(agent, 0), score(agent, 1), score(SB3Agent(model(seed=1)))]
    assert runs_by_row(results) == [2]
    assert sorted(runs_by_row([*results, score(SB3Agent(model(seed=2, gamma=0.5)))])) == [1, 2]
