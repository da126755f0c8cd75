"""Recorded steps as places in the plane, by what the env's family declares or the caller gives."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metarl_agents.results.records import Record
from metarl_agents.results.statistics import Floats
from metarl_agents.results.trajectories import Trajectories, load_trajectories
from metarl_envs import DISTRIBUTIONS
from metarl_envs.checks import whole
from metarl_envs.families.protocol import ask
from metarl_envs.files import StrPath
from metarl_envs.tasks.records import Task

Recorded = Record | Trajectories | StrPath
Positions = Callable[[NDArray[Any]], ArrayLike]
"""From observations (steps, ...) to their (x, y), (steps, 2)."""
Landmarks = Mapping[str, tuple[float, float]]

BEFORE = "before adapting"


def trajectories_of(source: Recorded) -> Trajectories:
    if isinstance(source, str | os.PathLike):
        return load_trajectories(source)
    steps = getattr(source, "trajectories", source)
    if isinstance(source, Record) and not isinstance(steps, Trajectories):
        raise ValueError(f"{source.agent}'s steps were not kept; give `evaluate` record=True")
    if not isinstance(steps, Trajectories):
        raise TypeError(f"expected one recorded result, or its trajectories; got {source!r:.80}")
    return steps


def dynamics_of(recorded: Trajectories) -> Any:
    """None unless the steps are those of a registered distribution. Nothing is imported."""
    family: Any = DISTRIBUTIONS.get(str(recorded.metadata.get("env_id")))
    if family is None:
        return None
    stored = recorded.metadata.get("env_args") or {}
    arguments = {field.name: stored[field.name] for field in fields(family) if field.name in stored}
    return family(**arguments).dynamics()


@dataclass(frozen=True)
class Places:
    recorded: Trajectories
    dynamics: Any
    positions: Positions

    @classmethod
    def of(cls, source: Recorded, positions: Positions | None = None) -> "Places":
        recorded = trajectories_of(source)
        dynamics = None if positions else dynamics_of(recorded)
        positions = positions or getattr(dynamics, "positions", None)
        if positions is None:
            raise ValueError(
                f"{recorded.metadata.get('env_id') or 'the env'} does not say where its agent is;"
                " give positions=, a function from observations (steps, ...) to (steps, 2)"
            )
        return cls(recorded, dynamics, positions)

    @property
    def grid(self) -> int | None:
        """The cells along a side, in a room."""
        return getattr(self.dynamics, "cells_per_side", None)

    def stages(self, episodes: Iterable[int] | None = None) -> dict[str, list[int]]:
        """The episodes, by default those that are scored, by round; in a trial, each alone."""
        updates, scored = self.recorded.updates, self.recorded.scored
        if episodes is None:
            every = range(self.recorded.final_observations.shape[1])
            episodes = every if scored is None else np.flatnonzero(scored).tolist()
        stages: dict[str, list[int]] = {}
        for episode in episodes:
            name = f"episode {episode + 1}" if updates is None else _round(int(updates[episode]))
            stages.setdefault(name, []).append(episode)
        return stages

    def path(self, task: int, episode: int) -> Floats:
        """(steps + 1, 2), from the first observation to the last."""
        recorded = self.recorded
        task = whole("task", task, 0, len(recorded.rewards) - 1)
        episode = whole("episode", episode, 0, recorded.final_observations.shape[1] - 1)
        seen = recorded.observations[task, recorded.episodes[task] == episode]
        seen = np.concatenate([seen, recorded.final_observations[task, episode, None]])
        path = np.asarray(self.positions(seen), np.float64)
        if path.shape != (len(seen), 2):
            raise ValueError(f"positions must give shape {(len(seen), 2)}, got {path.shape}")
        return path

    def landmarks(self, task: int) -> Landmarks:
        arrays = {name: np.array(array[task]) for name, array in self.recorded.tasks.items()}
        return (ask(self.dynamics, "landmarks", Task(arrays)) if arrays else None) or {}


def _round(updates: int) -> str:
    return f"after {updates} update{'s' * (updates > 1)}" if updates else BEFORE
