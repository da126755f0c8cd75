"""MAML and its family on the adaptation suites."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.distributions import Categorical

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Problem, Row, Table
from benchmarks.runner.running import by_update
from metarl_agents.benchmark import evaluate

SEEDS = range(3)
FAMILY = ("maml", "meta-sgd", "anil", "cavia", "promp")


class Layers(nn.Sequential):
    def forward(self, observations):
        return Categorical(logits=super().forward(observations))


class Waves(nn.Module):
    """Plain parameters at a large scale, and a sine."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Parameter(3 * torch.randn(10, 30))
        self.read = nn.Parameter(2 * torch.randn(30, 5))

    def forward(self, states):
        return Categorical(logits=(states @ self.embedding).sin() @ self.read)


def convolution():
    first = nn.Unflatten(1, (1, 10)), nn.Conv1d(1, 4, 3, padding=1), nn.LeakyReLU(), nn.Flatten()
    return Layers(*first, nn.Linear(40, 5))


def batch_norm():
    first = nn.Linear(10, 48), nn.BatchNorm1d(48), nn.Mish(), nn.Dropout(0.2)
    return Layers(*first, nn.Linear(48, 24), nn.SiLU(), nn.Linear(24, 5))


def later_steps(agent: Any, suite: Any) -> dict[str, Any]:
    """The second and third updates, on fewer tasks, where the suite has only one."""
    longer = replace(suite, name="later", updates=3)
    return by_update(evaluate(agent, longer, num_tasks=500), "later")


def with_untrained(problem: Any, agent: str, seeds: Any = SEEDS, **settings: Any) -> Row:
    control = Row(problem, "untrained", seeds=seeds)
    return Row(problem, agent, settings, seeds=seeds, beside={"untrained": control})


def columns(**more: Any) -> dict[str, Any]:
    return {
        "suite": c.problem,
        "agent": c.agent,
        "before": c.mean("after_0"),
        "after one step, seeds from 0": c.each(),
        **more,
        "untrained": c.of("untrained", c.mean()),
        "gain": c.gain("untrained", "+.2f"),
        "env steps": c.env_steps,
        "most CPU s": c.cpu_seconds,
    }


MDP, NAVIGATION = Problem("mdp-adapt-v0", extra=later_steps), "navigation-adapt-v0"
OTHERS = ("garnet-adapt-v0", "grid-adapt-v0", "bandit-adapt-v0", "gaussian-bandit-adapt-v0")

mdp = Table(
    [
        *(with_untrained(MDP, agent) for agent in FAMILY),
        *(with_untrained(MDP, "maml", policy=each) for each in (Waves, convolution, batch_norm)),
        with_untrained(MDP, "maml", preset="reference"),
    ],
    columns(two=c.mean("later_2"), three=c.mean("later_3")),
)
navigation = Table(
    [
        *(with_untrained(NAVIGATION, agent) for agent in FAMILY),
        with_untrained(NAVIGATION, "maml", inner_steps=2, step_decay=0.02),
    ],
    columns(two=c.mean("after_2"), three=c.mean("after_3")),
)
others = Table(
    [
        *(with_untrained(suite, "maml") for suite in OTHERS),
        with_untrained("half-cheetah-dir-adapt-v0", "maml", [0]),
    ],
    columns(),
)

# Each of MAML's departures from its paper, undone, on seed 100 and so on validation tasks.
UNDONE = [{}, {"immediate_share": None}, {"uniform_bonus": None}, {"kl_decay": 1.0}]
UNDONE += [{"first_order": True}]
ablation = Table(
    [
        Row(suite, "maml", {"iterations": iterations, **settings}, seeds=[100])
        for suite, iterations, alone in (
            ("mdp-adapt-v0", 100, {"average_visits": False}),
            ("grid-adapt-v0", 100, {"average_visits": False}),
            (NAVIGATION, 40, {"baseline": "robust"}),
        )
        for settings in (*UNDONE, alone)
    ],
    {"suite": c.problem, "agent": c.agent, "after one step": c.each()},
)
