"""Teams for the switch riddle.

The search for four prisoners takes minutes, so its result is stored. This command writes it:

    python -m metarl_agents.riddle.baselines metarl_agents/riddle/switch-4.npz
"""

from __future__ import annotations

import io
import json
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metarl_envs import SwitchRules
from metarl_envs.exact.protocol_search import TableProtocol, search_protocol
from metarl_envs.files import atomic_write, library_versions

FORMAT_VERSION = 1
STORED = Path(__file__).with_name("switch-4.npz")
STORED_RULES = SwitchRules(num_agents=4, max_cycles=10)


class LastDay:
    """Never uses the switch; whoever is in the room on the last day tells."""

    def __init__(self, rules: SwitchRules) -> None:
        self.rules = rules

    def start(self, prisoner: int) -> NDArray[np.int64]:
        """A row of memory is the number of days gone by."""
        return np.zeros(1, np.int64)

    def respond(
        self, prisoner: int, memory: NDArray[np.int64], observations: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return (memory + 1 == self.rules.days).astype(np.int64), memory + 1


def best_known(rules: SwitchRules) -> TableProtocol:
    """The stored protocol for four prisoners; for any other game, a search from seed 0."""
    if replace(rules, max_cycles=rules.days, self_knowledge=False) != STORED_RULES:
        return search_protocol(rules)[0]
    with np.load(STORED, allow_pickle=False) as stored:
        return TableProtocol(rules, stored["actions"])


def search(out: Path, /, num_agents: int = 4, seed: int = 0, restarts: int = 32) -> None:
    """Search for a protocol and write its table of actions.

    Args:
        out: The `.npz` file to write.
        num_agents: The number of prisoners.
        seed: Seeds the search.
        restarts: Independent attempts, of which the best is kept.
    """
    rules = SwitchRules(num_agents)
    sequences = rules.num_agents**rules.days

    def show(value: Fraction) -> None:
        print(f"{value * sequences}/{sequences}", flush=True)

    protocol, value = search_protocol(rules, seed, restarts, progress=show)
    metadata = {
        "format_version": FORMAT_VERSION,
        "env_id": "metarl/SwitchRiddle-v0",
        "rules": asdict(rules),
        "search": {"seed": seed, "restarts": restarts},
        "versions": library_versions(),
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, actions=protocol.actions, metadata=json.dumps(metadata))
    atomic_write(out, buffer.getvalue())
    print(f"wrote the best, {value * sequences}/{sequences}, to {out}")


if __name__ == "__main__":
    import tyro

    tyro.cli(search)
