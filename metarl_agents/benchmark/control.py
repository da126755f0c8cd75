"""The control for gradient-based agents: what their steps give without meta-training."""

import json
import math
from importlib.resources import files
from typing import Any

from metarl_agents.benchmark.plans import UNTRAINED
from metarl_agents.rl import running
from metarl_envs.streams import generator

NAME = UNTRAINED
DESCRIPTION = "MAML's network before any training, with its best single inner step size"

_TASKS = 8
_FACTORS = (1, 3, 10, 30)


def step_sizes() -> dict[str, float]:
    """For each suite, what benchmarks/tune_control.py chose on the validation tasks."""
    text = files("metarl_agents.benchmark").joinpath("control.json").read_text(encoding="utf-8")
    sizes: dict[str, float] = json.loads(text)
    return sizes


def tuned(trainer: Any) -> Any:
    """The trainer, with the best of a few multiples of its step size on a few validation tasks."""
    rng = generator(trainer.config.seed, "control")
    with trainer.working(commit=True), running.kept(trainer.envs.source.env):
        tasks = trainer.envs.sample_tasks(_TASKS, rng, "validation")
        start = trainer.initial_policies(_TASKS)
        batch = trainer.weigh(start, trainer.play(tasks, start, rng))
        scales = trainer.meta.extras["log_step_scales"].detach()

        def value(factor: float) -> float:
            scales.fill_(math.log(factor))
            same_noise = generator(trainer.config.seed, "control", "after")
            return float(
                trainer.play(tasks, trainer.adapted(batch, 0), same_noise).returns().mean()
            )

        scales.fill_(math.log(max(_FACTORS, key=value)))
    return trainer
