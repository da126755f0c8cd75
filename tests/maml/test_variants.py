"""A subclass of `MAML` that overrides a documented method, through every way of using it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

from metarl_agents import MAML, Agent, evaluate, load, sweep
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.trainer import MAMLTrainer

make_env = partial(gym.make, "metarl_envs:metarl/TabularMDP-v0")
SMALL = {"tasks": 10, "iterations": 3, "inner_step_size": 10.0}


class Contrary:
    """Each of these turns the inner step around."""

    def weigh(self, policies, episodes):
        return MAML.weigh(self, policies, replace(episodes, rewards=-episodes.rewards))

    def inner_objective(self, played):
        return -(played.batch.inner_weights * played.log_probs).sum()

    def step_sizes(self, played, index):
        return {name: -size for name, size in MAML.step_sizes(self, played, index).items()}

    def inner_step(self, played, index):
        return {name: step.neg() for name, step in MAML.inner_step(self, played, index).items()}


@pytest.mark.parametrize("method", ["weigh", "inner_objective", "step_sizes", "inner_step"])
def test_an_override_decides_training_the_summary_and_both_kinds_of_suite(method):
    agent = type("Variant", (MAML,), {method: vars(Contrary)[method]})(make_env(), **SMALL)
    assert agent.learn(1).metrics[0]["return_after_adaptation"] < 9  # Uniform play earns 10.
    assert agent.summary()["return_after_adaptation"] < 9
    assert evaluate(agent, "mdp-adapt-v0", num_tasks=20).mean < 9
    assert evaluate(agent, "mdp-25-v0", num_tasks=20).curve[20:].mean() < 9


class Gated(MAML):
    """Only the last layer adapts, by a learned multiple of its step. The outer step is SGD."""

    @dataclass(frozen=True)
    class Config(MAMLConfig):
        rate: float = 0.1

    def adapting(self):
        return ["layer2.weight"]

    def prepare(self):
        self.meta.extras["gate"] = torch.ones((), requires_grad=True)

    def inner_step(self, played, index):
        return {
            k: v * self.meta.extras["gate"] for k, v in super().inner_step(played, index).items()
        }

    def outer_step(self, batches, rng):
        after, learned = self.replay(batches)[-1], list(self.meta.learned().values())
        gain = (after.batch.outer_weights * after.log_probs).sum()
        for tensor, gradient in zip(learned, torch.autograd.grad(gain, learned), strict=True):
            tensor.data += self.config.rate * gradient
        return {"gate": self.meta.extras["gate"].item()}


def test_a_variant_with_its_own_setting_and_state_resumes_sweeps_and_loads(tmp_path):
    whole = Gated(make_env(), rate=0.05, **SMALL).learn()
    assert len({row["gate"] for row in whole.metrics}) == 3
    assert whole.adapt(make_env())._batch.actor.policies.adapted.keys() == {"layer2.weight"}
    Gated(make_env(), rate=0.05, **SMALL).learn(1, out=tmp_path / "run")
    with ThreadPoolExecutor(1) as executor:
        keywords = {"env": make_env, "executor": executor, "rate": 0.05, **SMALL}
        (run,) = sweep(Gated, tmp_path / "sweep", seeds=[0], **keywords).runs
    for folder in (tmp_path / "run", run.folder):
        assert list(load(folder, algorithm=Gated).learn().metrics) == list(whole.metrics)


def test_the_low_rank_step_equals_the_one_that_a_variant_writes_out():
    class Written(MAMLTrainer):
        def inner_step(self, played, index):
            gradients, sizes = (
                played.gradient(self.inner_objective(played)),
                self.step_sizes(played, index),
            )
            return {name: (sizes[name] * each).clamp(-1e9, 1e9) for name, each in gradients.items()}

    stock, written = (
        Agent(make_env(), algorithm=kind, **SMALL).learn(1) for kind in (MAML, Written)
    )
    for name, value in stock.state_dict().items():
        np.testing.assert_allclose(written.state_dict()[name], value, atol=2e-3)
