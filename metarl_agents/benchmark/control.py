"""The control for gradient-based agents: what their steps give without meta-training."""

import json
from importlib.resources import files

from metarl_agents.benchmark.plans import UNTRAINED

NAME = UNTRAINED
DESCRIPTION = "MAML's network before any training, with its best single inner step size"


def step_sizes() -> dict[str, float]:
    """For each suite, what benchmarks/tune_control.py chose on the validation tasks."""
    text = files("metarl_agents.benchmark").joinpath("control.json").read_text(encoding="utf-8")
    sizes: dict[str, float] = json.loads(text)
    return sizes
