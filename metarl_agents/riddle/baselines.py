"""Teams for the switch riddle.

The search for four prisoners takes minutes, so its result is stored. This command writes it:

    python -m metarl_agents.riddle.baselines metarl_agents/riddle/switch-4.npz
"""

from __future__ import annotations

import io
import json
import math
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


class Parity:
    """Each flips the switch on a first visit, so it shows whether the visitors are odd in number.

    Whoever is in the room on the last day tells if their number has the parity of the team's.
    """

    def __init__(self, rules: SwitchRules) -> None:
        if not rules.message_bits:
            raise ValueError("parity counts on the switch, so it needs message_bits of 1 or more")
        self.rules = rules

    def start(self, prisoner: int) -> NDArray[np.int64]:
        """A row of memory is the number of days gone by, and whether one has been in the room."""
        return np.zeros((1, 2), np.int64)

    def respond(
        self, prisoner: int, memory: NDArray[np.int64], observations: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        day, visited = memory.T
        in_room, _, on = observations[:, :3].T.astype(np.int64)
        odd = on ^ (in_room & ~visited)
        tells = (day + 1 == self.rules.days) & (odd == self.rules.num_agents % 2)
        return 2 * odd + tells, np.column_stack([day + 1, visited | in_room])

    @property
    def value(self) -> Fraction:
        """On a clear channel: P(n have visited) − P(n − 2) − P(n − 4) − …"""
        n, days = self.rules.num_agents, self.rules.days

        def sequences(k: int) -> int:
            """Those with exactly k visitors, by inclusion and exclusion."""
            onto = sum((-1) ** j * math.comb(k, j) * (k - j) ** days for j in range(k))
            return int(math.comb(n, k) * onto)

        return Fraction(sequences(n) - sum(map(sequences, range(n - 2, 0, -2))), n**days)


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
