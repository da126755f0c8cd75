"""The control for gradient-based agents: what their steps give without meta-training."""

import json
from importlib.resources import files
from typing import Any

from metarl_agents.registry import find_algorithm

NAME = "untrained"
DESCRIPTION = "MAML's network before any training, with its best inner step size"


def step_sizes() -> dict[str, float]:
    """For each suite, what benchmarks/tune_control.py chose on the validation tasks."""
    text = files("metarl_agents.benchmark").joinpath("control.json").read_text(encoding="utf-8")
    sizes: dict[str, float] = json.loads(text)
    return sizes


def untrained(env: Any, seed: int, step_size: float | None = None) -> Any:
    """MAML with its defaults for `env`, so that only the meta-training differs.

    Without a tuned `step_size`, it measures one on the episodes that it adapts on, as training does.
    """
    algorithm = find_algorithm("maml")
    tuned = {} if step_size is None else {"inner_step_size": step_size}
    return algorithm.trainer(env, algorithm.config.for_env(env, seed=seed, **tuned))
