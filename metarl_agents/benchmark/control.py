"""The control for the adaptation suites: what one gradient step gives without meta-training."""

import json
from importlib.resources import files
from typing import Any

from metarl_agents.benchmark.suites import AdaptationSuite
from metarl_agents.registry import ALGORITHMS

NAME = "untrained"
DESCRIPTION = "MAML's network before any training, with its best inner step size"


def step_sizes() -> dict[str, float]:
    """For each suite, what benchmarks/tune_control.py chose on the validation tasks."""
    text = files("metarl_agents.benchmark").joinpath("control.json").read_text(encoding="utf-8")
    sizes: dict[str, float] = json.loads(text)
    return sizes


def untrained(suite: AdaptationSuite, seed: int, step_size: float) -> Any:
    """MAML with its defaults for the suite's env, so that only the meta-training differs."""
    algorithm, env = ALGORITHMS["maml"], suite.make_env()
    config = algorithm.config.for_env(env, seed=seed, inner_step_size=step_size)
    return algorithm.trainer(env, config)
