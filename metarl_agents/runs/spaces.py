"""An env's spaces as JSON, and stand-ins with those spaces for an env that cannot be rebuilt."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_agents.runs.record import EnvRecord
from metarl_envs.checks import fits


def _bound(array: NDArray[Any]) -> Any:
    return array.flat[0].item() if array.size and np.all(array == array.flat[0]) else array.tolist()


def _to_json(space: gym.Space[Any]) -> dict[str, Any]:
    if isinstance(space, gym.spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, gym.spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {**bounds, "shape": list(space.shape), "dtype": np.dtype(space.dtype).name}
    raise TypeError(f"a run needs Box or Discrete spaces, got {space}")


def _from_json(data: Mapping[str, Any]) -> gym.Space[Any]:
    if "n" in data:
        return gym.spaces.Discrete(data["n"], start=data["start"])
    shape, dtype = data["shape"], np.dtype(data["dtype"])
    fits("the stored space", int(np.prod(shape, dtype=object)))
    low, high = (np.full(shape, data[side], dtype) for side in ("low", "high"))
    return gym.spaces.Box(low, high, dtype=dtype.type)


def describe_spaces(env: Any) -> dict[str, Any]:
    """Observation and action space; for a PettingZoo env, a pair for each agent."""
    if not hasattr(env, "possible_agents"):
        return {"pair": [_to_json(env.observation_space), _to_json(env.action_space)]}
    pairs = [
        [_to_json(env.observation_space(agent)), _to_json(env.action_space(agent))]
        for agent in env.possible_agents
    ]
    return {"agents": json.loads(json.dumps(env.possible_agents, default=str)), "pairs": pairs}


class SpacesOnly:
    """An agent built on this can act, but any attempt to train it says what is missing."""

    record: EnvRecord

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"this agent was trained on {self.record}, which a run folder cannot rebuild; "
            "to train or score it on that env, pass the env: load(path, env=env)"
        )

    reset = step = sample_tasks = set_task = _refuse


class _SingleSpaces(SpacesOnly, gym.Env[Any, Any]):
    def __init__(self, record: EnvRecord, pair: list[Any]) -> None:
        self.record = record
        self.observation_space, self.action_space = map(_from_json, pair)


class _TeamSpaces(SpacesOnly, ParallelEnv[Any, Any, Any]):
    def __init__(self, record: EnvRecord, agents: list[Any], pairs: list[Any]) -> None:
        self.record = record
        self.possible_agents = agents
        self._spaces = {a: [*map(_from_json, pair)] for a, pair in zip(agents, pairs, strict=True)}

    def observation_space(self, agent: Any) -> gym.Space[Any]:
        return self._spaces[agent][0]

    def action_space(self, agent: Any) -> gym.Space[Any]:
        return self._spaces[agent][1]


def stand_in(record: EnvRecord, spaces: Mapping[str, Any]) -> SpacesOnly:
    """An env with the spaces that `describe_spaces` gave, and nothing else."""
    return (_TeamSpaces if "agents" in spaces else _SingleSpaces)(record, **spaces)
