"""Gymnasium's toy-text tables: `P[state][action]` lists (probability, next state, reward, done)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from metarl_envs.checks import fits, real, whole
from metarl_envs.tasks.records import Floats


def is_table(given: Any) -> bool:
    """Its keys are numbers or, once it has been through JSON, digits."""
    return isinstance(given, Mapping) and bool(given) and all(str(key).isdigit() for key in given)


def _in_order(name: str, given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return list(given)
    numbered = {int(key): value for key, value in given.items()} if is_table(given) else {}
    if not numbered or sorted(numbered) != list(range(len(given))):
        raise ValueError(f"{name} must be a dict whose keys count from 0, got {given!r:.80}")
    return [numbered[key] for key in range(len(numbered))]


def read_table(table: Any) -> dict[str, Floats]:
    """Outcomes that share a next state become one, with their mean reward."""
    rows = [_in_order(f"P[{state}]", row) for state, row in enumerate(_in_order("P", table))]
    shape = (len(rows), len(rows[0]), len(rows))
    fits("this table's arrays", 3 * shape[0] * shape[1] * shape[2])
    chance, reward, terminal = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    for state, row in enumerate(rows):
        if len(row) != shape[1]:
            raise ValueError(f"P[{state}] has {len(row)} actions but P[0] has {shape[1]}")
        for action, outcomes in enumerate(row):
            try:
                for weight, after, pay, done in outcomes:
                    cell = state, action, whole("the next state", after, 0, shape[0] - 1)
                    if not real("the probability", weight, 0):
                        continue
                    if done not in (0, 1):
                        raise ValueError(f"done must be true or false, got {done!r}")
                    if chance[cell] and terminal[cell] != done:
                        raise ValueError(f"state {after} both ends the episode and does not")
                    chance[cell] += weight
                    reward[cell] += (pay - reward[cell]) * (weight / chance[cell])
                    terminal[cell] = done
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"P[{state}][{action}] must list (probability, next state, reward, done): "
                    f"{error}"
                ) from None
    return {"transitions": chance, "rewards_next": reward, "terminal": terminal}
