"""Keeping every step that is played, in the layout of `Trajectories`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import flatten
from numpy.typing import NDArray

from metarl_agents.benchmark.failures import EnvError
from metarl_agents.benchmark.plans import Arrays
from metarl_agents.rl.lanes import unstacked
from metarl_agents.rl.spaces import Mask, flat_size
from metarl_envs.limits import MAX_ENTRIES


def _rows(space: Space[Any], batch: Any, count: int | None) -> NDArray[Any]:
    """A new array (lanes, ...) of a batch, or with `count` None of one value."""
    if space.shape is not None:
        return np.array([batch] if count is None else batch, space.dtype)
    each = [batch] if count is None else unstacked(space, batch, count)
    return np.stack([np.asarray(flatten(space, value)) for value in each])


class Tape:
    """The steps of `count` lanes, or of one env, copied before an agent can change them.

    The whole history has `rows` such lanes, padded to the longest. So the step that would take it
    past the limit is known, and refused, on the first tape.
    """

    def __init__(
        self, observations: Space[Any], actions: Space[Any], count: int | None, rows: int = 1
    ) -> None:
        self._observations, self._actions, self._count = observations, actions, count
        self._rows, self._size = rows, row_size(observations)
        self._steps: list[tuple[Any, ...]] = []
        self._states: list[NDArray[np.float32]] = []
        self._finals: dict[int, NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self._steps)

    def look(self, observations: Any, masks: Mask | None) -> None:
        """What the next action is chosen on."""
        self._seen = _rows(self._observations, observations, self._count), masks

    def add_states(self, states: Any) -> None:
        """The agent's memory when it chose the next action."""
        self._states.append(np.array(states, np.float32).reshape(self._count or 1, -1))
        self._size = max(self._size, self._states[-1].shape[1])

    def add(self, actions: Any, rewards: Any, done: Any, final: Any) -> None:
        check_history(self._rows * (len(self._steps) + 1) * self._size)
        ended = np.array(done, bool, ndmin=1)
        if ended.any():
            self._finals[len(self._steps)] = _rows(self._observations, final, self._count)[ended]
        actions, paid = _rows(self._actions, actions, self._count), np.array(rewards, ndmin=1)
        self._steps.append((*self._seen, actions, paid.astype(np.float32), ended))

    def arrays(self, episodes: int) -> Arrays:
        """The first so many episodes of each lane, (lanes, steps, ...)."""
        seen, masks, *rest = zip(*self._steps, strict=True)
        names = "observations", "actions", "rewards", "dones"
        arrays = {k: np.stack(v, axis=1) for k, v in zip(names, (seen, *rest), strict=True)}
        if given := [np.atleast_2d(mask) for mask in masks if mask is not None]:
            full = (np.ones_like(given[0]) if m is None else np.atleast_2d(m) for m in masks)
            arrays["masks"] = np.stack(list(full), axis=1)
        if self._states:
            arrays["states"] = np.stack(self._states, axis=1)
        dones, shown = arrays["dones"], arrays["observations"]
        index = np.cumsum(dones, axis=1, dtype=np.int32) - dones
        finals = np.zeros((len(dones), episodes + 1, *shown.shape[2:]), shown.dtype)
        for step, final in self._finals.items():
            lanes = np.flatnonzero(dones[:, step])
            finals[lanes, np.minimum(index[lanes, step], episodes)] = final
        if (past := index >= episodes).any():
            index[past] = -1
            for array in arrays.values():
                array[past] = 0
        return {**arrays, "episodes": index, "final_observations": finals[:, :episodes]}


def row_size(space: Space[Any]) -> int:
    """The numbers that a history holds for one observation."""
    return flat_size(space) if space.shape is None else math.prod(space.shape)


def check_history(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise EnvError(
            f"the recorded observations would hold {entries:,} numbers or more; the limit is"
            f" {MAX_ENTRIES:,}, so record fewer tasks at a time"
        )


def task_arrays(tasks: Any, name: str = "value") -> Arrays:
    """Tasks as arrays: those of dicts and dataclasses by key, and what is no numbers as text."""
    if hasattr(tasks, "arrays"):
        return dict(tasks.arrays)
    rows: list[Any] = [getattr(t, "__dict__", t) if is_dataclass(t) else t for t in tasks]
    if all(isinstance(row, Mapping) and row.keys() == rows[0].keys() for row in rows):
        prefix = "" if name == "value" else f"{name}."
        columns = (task_arrays([row[key] for row in rows], f"{prefix}{key}") for key in rows[0])
        return {key: array for column in columns for key, array in column.items()}
    with suppress(TypeError, ValueError, RuntimeError):  # ragged, or a tensor that NumPy refuses
        if (array := np.array(rows)).dtype.kind in "biufU":
            return {name: array}
    return {name: np.array([str(row) for row in rows])}


def end_to_end(rounds: Sequence[Arrays], num_tasks: int) -> Arrays:
    """Rounds of one episode a lane, as each task's episodes one after another."""
    parts, played = [], 0
    for arrays in rounds:
        lanes = len(arrays["episodes"]) // num_tasks
        numbers = (played + np.arange(len(arrays["episodes"])) % lanes).astype(np.int32)
        episodes = np.where(arrays["episodes"] < 0, np.int32(-1), numbers[:, None])
        numbered = {**arrays, "episodes": episodes}
        parts.append({k: v.reshape(num_tasks, -1, *v.shape[2:]) for k, v in numbered.items()})
        played += lanes
    whole = {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
    finals, padding = whole.pop("final_observations"), whole["episodes"] < 0
    order = np.argsort(padding, axis=1, kind="stable")[:, : (~padding).sum(axis=1).max()]
    rows = np.arange(num_tasks)[:, None]
    return {**{k: v[rows, order] for k, v in whole.items()}, "final_observations": finals}


def with_optimal_actions(arrays: Arrays, policy: Any) -> Arrays:
    """Add what `policy`, which knows the tasks, does after each episode's steps so far."""
    if policy is None:
        return arrays
    optimal, episodes = np.zeros_like(arrays["actions"]), arrays["episodes"]
    steps, earned = np.zeros(len(optimal), int), np.zeros(len(optimal))
    for step in range(optimal.shape[1]):
        playing = episodes[:, step] >= 0
        optimal[playing, step] = policy(arrays["observations"][:, step], steps, earned)[playing]
        going_on = playing & ~arrays["dones"][:, step]
        steps, earned = (steps + 1) * going_on, (earned + arrays["rewards"][:, step]) * going_on
    return {**arrays, "optimal_actions": optimal}
