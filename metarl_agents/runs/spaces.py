"""An env's spaces as JSON, and stand-ins with those spaces for an env that cannot be rebuilt."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_agents.runs.record import EnvRecord
from metarl_agents.runs.settings import as_tuples
from metarl_envs.checks import fits


def _bound(array: NDArray[Any]) -> Any:
    return array.flat[0].item() if array.size and np.all(array == array.flat[0]) else array.tolist()


def _dtype(space: Any) -> dict[str, str]:
    return {} if space.dtype == np.int64 else {"dtype": space.dtype.name}


def _box(low: Any, high: Any, shape: list[int], dtype: str) -> spaces.Box:
    fits("the stored space", int(np.prod(shape, dtype=object)))
    low, high = (np.full(shape, side, dtype) for side in (low, high))
    return spaces.Box(low, high, dtype=np.dtype(dtype).type)


def _each(members: Any) -> list[Any]:
    return [None if member is None else to_json(member) for member in members]


def _all(members: list[Any]) -> list[Any]:
    return [None if member is None else from_json(member) for member in members]


# The key that marks a kind of space: its class, its JSON, and the space from that JSON.
_KINDS: dict[str, tuple[type, Callable[[Any], dict[str, Any]], Callable[..., Any]]] = {
    "n": (
        spaces.Discrete,
        lambda s: {"n": int(s.n), "start": int(s.start), **_dtype(s)},
        spaces.Discrete,
    ),
    "low": (
        spaces.Box,
        lambda s: {
            "low": _bound(s.low),
            "high": _bound(s.high),
            "shape": s.shape,
            "dtype": s.dtype.name,
        },
        _box,
    ),
    "nvec": (
        spaces.MultiDiscrete,
        lambda s: {"nvec": s.nvec.tolist(), "start": s.start.tolist(), **_dtype(s)},
        spaces.MultiDiscrete,
    ),
    "bits": (
        spaces.MultiBinary,
        lambda s: {"bits": np.asarray(s.n).tolist()},
        lambda bits: spaces.MultiBinary(bits),
    ),
    "charset": (
        spaces.Text,
        lambda s: {
            "charset": "".join(s.character_list),
            "min_length": s.min_length,
            "max_length": s.max_length,
        },
        spaces.Text,
    ),
    "keys": (
        spaces.Dict,
        lambda s: {"keys": list(s.spaces), "members": _each(s.spaces.values())},
        lambda keys, members: spaces.Dict([*zip(as_tuples(keys), _all(members), strict=True)]),
    ),
    "tuple": (
        spaces.Tuple,
        lambda s: {"tuple": _each(s.spaces)},
        lambda tuple: spaces.Tuple(_all(tuple)),
    ),
    "one_of": (
        spaces.OneOf,
        lambda s: {"one_of": _each(s.spaces)},
        lambda one_of: spaces.OneOf(_all(one_of)),
    ),
    "sequence": (
        spaces.Sequence,
        lambda s: {"sequence": to_json(s.feature_space), "stack": s.stack},
        lambda sequence, stack: spaces.Sequence(from_json(sequence), stack=stack),
    ),
    "graph": (
        spaces.Graph,
        lambda s: {"graph": _each([s.node_space, s.edge_space])},
        lambda graph: spaces.Graph(*_all(graph)),
    ),
    "other": (object, lambda s: {"other": type(s).__name__}, lambda other: spaces.Space()),
}


def to_json(space: Any) -> dict[str, Any]:
    """A space of a class that is not Gymnasium's leaves only the name of that class."""
    return next(write(space) for cls, write, _ in _KINDS.values() if isinstance(space, cls))


def from_json(data: Mapping[str, Any]) -> Any:
    for key in data.keys() & _KINDS:
        return _KINDS[key][2](**data)
    raise ValueError(f"unknown kind of space {data!r:.60}")


def describe_spaces(env: Any) -> dict[str, Any]:
    """Observation and action space; for a PettingZoo env, a pair for each agent."""
    found: dict[str, Any]
    if hasattr(env, "possible_agents"):
        agents = list(env.possible_agents)
        pairs = [_each([env.observation_space(a), env.action_space(a)]) for a in agents]
        found = {"agents": agents, "pairs": pairs}
    else:
        found = {
            "pair": _each(getattr(env, f"{of}_space", None) for of in ("observation", "action"))
        }
    text = json.dumps(found, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return dict(json.loads(text))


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
        self.observation_space, self.action_space = _all(pair)


class _TeamSpaces(SpacesOnly, ParallelEnv[Any, Any, Any]):
    def __init__(self, record: EnvRecord, agents: list[Any], pairs: list[Any]) -> None:
        self.record = record
        self.possible_agents = list(as_tuples(agents))
        self._spaces = dict(zip(self.possible_agents, map(_all, pairs), strict=True))

    def observation_space(self, agent: Any) -> Any:
        return self._spaces[agent][0]

    def action_space(self, agent: Any) -> Any:
        return self._spaces[agent][1]


def stand_in(record: EnvRecord, described: Mapping[str, Any]) -> SpacesOnly:
    """An env with the spaces that `describe_spaces` gave, and nothing else."""
    return (_TeamSpaces if "agents" in described else _SingleSpaces)(record, **described)
