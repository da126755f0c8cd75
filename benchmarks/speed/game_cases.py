"""The games of the communication papers under uniform play. Resets are timed but never counted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from benchmarks.speed.env_cases import Case, _batched, case
from benchmarks.speed.timing import Work
from metarl_envs import native_vector
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.wrappers import AddChannel

_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "junction easy": ("metarl/TrafficJunction-v0", {}),
    "junction medium": ("metarl/TrafficJunction-v0", {"level": "medium"}),
    "junction hard": ("metarl/TrafficJunction-v0", {"level": "hard"}),
    "predator-prey easy": ("metarl/PredatorPrey-v0", {}),
    "predator-prey medium": ("metarl/PredatorPrey-v0", {"level": "medium"}),
    "levers": ("metarl/Levers-v0", {}),
    "attributes": ("metarl/Attributes-v0", {}),
    "tiny Hanabi": ("metarl/TinyHanabi-v0", {}),
}


def _make(name: str) -> Any:
    env_id, arguments = _SETTINGS[name]
    return GAMES[env_id](**arguments)


def vector(name: str, num_messages: int | None = None) -> Work:
    env = _make(name) if num_messages is None else AddChannel(_make(name), num_messages)
    return _batched(native_vector(env, 1024), AutoresetMode.NEXT_STEP)


def parallel(name: str) -> Work:
    env = _make(name)
    env.reset(seed=0)
    counts = env.rules.action_counts
    rows = np.random.default_rng(0).integers(counts, size=(400, len(counts))).tolist()
    steps = [dict(zip(env.agents, row, strict=True)) for row in rows]

    def work() -> int:
        for actions in steps:
            env.step(actions)
            if not env.agents:
                env.reset()
        return len(steps)

    return work


def cases() -> Iterator[Case]:
    for name in _SETTINGS:
        yield case(f"{name} vector 1024", "steps", vector, name)
        yield case(f"{name} Parallel", "steps", parallel, name)
    yield case("junction easy vector 1024, 4 messages", "steps", vector, "junction easy", 4)
