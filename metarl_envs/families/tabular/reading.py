"""A finite MDP in the forms that people keep one in, as the arrays of a task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from metarl_envs.checks import fits, flag, known_keys
from metarl_envs.families.tabular.toy_text import is_table, read_table
from metarl_envs.tasks.records import Floats, Tasks, is_shared
from metarl_envs.tasks.validation import mapping, numbers, refuse_where, stacked

_PAIRS = ("states", "actions")
_OUTCOMES = (*_PAIRS, "next states")
_KEYS = ("transitions", "rewards_mean", "rewards_next", "terminal", "start", "actions_first")
_SUM_TOLERANCE = 1e-5  # well above float32 rounding


def tabular_defaults(tasks: Tasks) -> dict[str, Floats]:
    """Unless a task says more, it starts in state 0, never ends early, and pays by the pair."""
    if "transitions" not in tasks.arrays:
        return {}
    shape = tasks.transitions.shape
    return {
        "rewards_next": np.broadcast_to(tasks.rewards_mean[..., None], shape),
        "terminal": np.broadcast_to(0.0, shape),
        "start": np.broadcast_to(np.eye(1, shape[1]), shape[:2]),
    }


def read_tabular(given: Any) -> dict[str, Floats]:
    """Stacked arrays, from a dict with `_KEYS`, a toy-text table, or an env that has one."""
    parts = _named(given)
    stated = parts.get("actions_first")
    swap = None if stated is None else flag("actions_first", np.asarray(stated)[()])
    dense = {key: _dense(key, parts[key], swap) for key in _KEYS[:4] if key in parts}
    transitions = stacked("transitions", dense["transitions"], _OUTCOMES)
    count, states, _, successors = transitions.shape
    if states != successors:
        order = "without" if swap else "for (actions, states, next states), add"
        raise ValueError(
            f"transitions has shape {np.shape(parts['transitions'])[-3:]}, which does not fit the "
            f"axes (states, actions, next states); {order} 'actions_first': True"
        )
    arrays = {"transitions": _distributions("transitions", transitions)}
    lead = (count,) if dense["transitions"].ndim == 4 else ()
    arrays |= _rewards(dense, arrays["transitions"], lead)
    if "terminal" in dense:
        arrays["terminal"] = _terminal(dense["terminal"], transitions.shape, lead)
    if "start" in parts:
        arrays["start"] = _start(numbers("start", parts["start"]), count, states, lead)
    fits("these tasks", sum(array.size for array in arrays.values()))
    return arrays


def _named(given: Any) -> Mapping[str, Any]:
    env = getattr(given, "unwrapped", None)
    if env is not None and hasattr(env, "P"):
        given = {"transitions": env.P, "start": getattr(env, "initial_state_distrib", 0)}
    elif is_table(given):
        given = {"transitions": given}
    known_keys("task array", mapping(given), _KEYS)
    if is_table(given.get("transitions")):
        if repeated := sorted(given.keys() - {"transitions", "start"}):
            raise ValueError(f"a toy-text table says all but the start; leave out {repeated}")
        return {**given, **read_table(given["transitions"])}
    if "transitions" not in given or not given.keys() & {"rewards_mean", "rewards_next"}:
        raise ValueError(f"a task holds 'transitions' and 'rewards_mean', got {list(given)}")
    return mapping(given)


def _dense(name: str, value: Any, swap: bool | None) -> Any:
    """From an array, a sparse matrix, or a sequence of sparse matrices; with states first."""
    listed = isinstance(value, Sequence) or getattr(value, "dtype", None) == np.object_
    if hasattr(value, "toarray"):
        fits(name, math.prod(value.shape))
        value = value.toarray()
    elif listed and np.iterable(value) and any(hasattr(item, "toarray") for item in value):
        if swap is None:
            raise ValueError(
                f"{name} is a list of matrices; add 'actions_first': True if it has one for each "
                "action, or False if one for each state"
            )
        fits(name, sum(math.prod(np.shape(item)) for item in value))
        value = [item.toarray() if hasattr(item, "toarray") else item for item in value]
    array = numbers(name, value)
    if swap and array.ndim > 3 and name == "transitions":
        raise ValueError(f"actions_first takes one task, got {name} of shape {array.shape}")
    # Toolboxes that put actions first in P still keep R as (states, actions).
    return array.swapaxes(0, 1) if swap and array.ndim == 3 else array


def _distributions(name: str, rows: Floats) -> Floats:
    """Check that each row is a distribution, and normalise away its rounding."""
    if is_shared(rows):
        return np.broadcast_to(_distributions(name, rows[:1].copy()), rows.shape)
    refuse_where(rows < 0, name, rows, "is {}; it must not be negative")
    sums = rows.sum(axis=-1)
    error = np.abs(sums - 1)
    complaint = "sums to {:.6g}; the last axis is the next state and must sum to 1"
    refuse_where(error > _SUM_TOLERANCE, name, sums, complaint)
    rounded = error > 1e-12  # rows that are right in float64 keep every bit
    rows[rounded] /= sums[rounded][:, None]
    return rows


def _rewards(
    dense: dict[str, Any], transitions: Floats, lead: tuple[int, ...]
) -> dict[str, Floats]:
    """`rewards_mean` for each pair; and `rewards_next`, if the next state matters."""
    shape = transitions.shape
    means, by_next = dense.get("rewards_mean"), dense.get("rewards_next")
    if by_next is None and means is not None and means.shape == (*lead, *shape[1:]):
        means, by_next = None, means
    arrays = {}
    if means is not None:
        if means.shape == shape[1:2]:  # by state
            means = np.repeat(means[:, None], shape[2], axis=1)
        arrays["rewards_mean"] = _matching("rewards_mean", means, _PAIRS, shape)
    if by_next is not None:
        arrays["rewards_next"] = _matching("rewards_next", by_next, _OUTCOMES, shape)
        expected = np.einsum("tsan,tsan->tsa", transitions, arrays["rewards_next"])
        stated = arrays.setdefault("rewards_mean", expected)
        complaint = "is {}, which is not the mean of rewards_next; give only one of the two"
        refuse_where(~np.isclose(stated, expected), "rewards_mean", stated, complaint)
    return arrays


def _matching(name: str, value: Any, axes: tuple[str, ...], shape: tuple[int, ...]) -> Floats:
    array = stacked(name, value, axes)
    if len(array) != shape[0]:
        raise ValueError(f"transitions holds {shape[0]} tasks but {name} {len(array)}")
    if array.shape != shape[: array.ndim]:
        raise ValueError(
            f"transitions has shape {shape[1:]} and {name} {array.shape[1:]}; "
            f"the axes must be ({', '.join(_OUTCOMES)}) and ({', '.join(axes)})"
        )
    return array


def _terminal(given: Any, shape: tuple[int, ...], lead: tuple[int, ...]) -> Floats:
    """From a flag for each state that ends an episode on arrival, or for each outcome."""
    by_state = given.ndim <= len(lead) + 1
    flags = _matching("terminal", given, _PAIRS[:1] if by_state else _OUTCOMES, shape)
    refuse_where((flags != 0) & (flags != 1), "terminal", flags, "is {}; it must be true or false")
    return np.broadcast_to(flags[:, None, None], shape) if by_state else flags


def _start(given: Any, count: int, states: int, lead: tuple[int, ...]) -> Floats:
    """From a state's number, or a probability for each state."""
    if given.shape == (*lead, states):
        return _distributions("start", stacked("start", given, _PAIRS[:1]))
    if given.shape not in ((), lead):
        raise ValueError(
            f"start must be a state's number or probabilities of shape {(*lead, states)}, "
            f"got shape {given.shape}"
        )
    first = np.broadcast_to(given, count)
    complaint = f"is {{}}; it must be a state from 0 to {states - 1}"
    refuse_where(~np.isin(first, np.arange(states)), "start", first, complaint)
    return np.asarray(first[:, None] == np.arange(states), np.float64)
