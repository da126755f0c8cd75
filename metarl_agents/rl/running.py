"""The running statistics that wrappers such as `NormalizeObservation` keep in an env."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeReward
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

State = dict[str, NDArray[Any]]


def layers(env: Any) -> Iterator[Any]:
    """A Gymnasium or PettingZoo env and all that it wraps, from the outside in."""
    while hasattr(env, "step"):
        yield env
        env = vars(env).get("env", vars(env).get("aec_env"))


def _places(env: Any) -> dict[str, tuple[Any, str]]:
    """Each statistic's owner and attribute. Names count like wrappers only, from the inside."""
    places: dict[str, tuple[Any, str]] = {}

    def add(name: str, owner: Any, fields: Sequence[str]) -> None:
        number = sum(key.startswith(f"{name}.") for key in places) // len(fields)
        places.update({f"{name}.{number}.{field}": (owner, field) for field in fields})

    for layer in reversed(list(layers(env))):
        for name, value in vars(layer).items():
            if isinstance(value, RunningMeanStd):
                add(name, value, ("mean", "var", "count"))
        if isinstance(layer, NormalizeReward):
            add("reward", layer, ("discounted_reward",))
    return places


def read(env: Any) -> State:
    """A copy of the env's statistics; empty if it keeps none."""
    return {key: np.array(getattr(*place)) for key, place in _places(env).items()}


def write(env: Any, state: Mapping[str, Any]) -> None:
    """Give the env the statistics that `read` took from one with the same wrappers."""
    places = _places(env)
    if places.keys() != state.keys():
        raise ValueError(
            f"the agent has the running statistics {sorted(state)}, but this env keeps "
            f"{sorted(places)}; wrap it as it was wrapped in training"
        )
    for key, (owner, field) in places.items():
        setattr(owner, field, float(state[key]) if field == "count" else np.array(state[key]))


@contextmanager
def kept(env: Any) -> Iterator[None]:
    """Whatever is played inside leaves the env's statistics as they were."""
    before = read(env)
    try:
        yield
    finally:
        write(env, before)


def merged(start: State, ends: Sequence[State]) -> State:
    """The statistics of all that several envs saw, each having gone on from `start`."""
    if len(ends) == 1:
        return ends[0]
    state = dict(ends[0])
    for name in (key.removesuffix("count") for key in start if key.endswith(".count")):
        first, *last = (_sums(each, name, start[name + "mean"]) for each in (start, *ends))
        count, offset, square = first + np.sum(np.subtract(last, first), axis=0)
        offset /= count
        state[name + "count"] = np.array(count.flat[0])
        state[name + "mean"] = np.asarray(start[name + "mean"] + offset)
        state[name + "var"] = np.asarray(np.maximum(square / count - offset**2, 0))
    return state


def _sums(state: State, name: str, centre: NDArray[Any]) -> NDArray[np.float64]:
    """Σ1, Σ(x − centre) and Σ(x − centre)², which add up across envs."""
    offset = state[name + "mean"].astype(np.float64) - centre
    terms = np.ones_like(offset), offset, state[name + "var"] + offset**2
    sums: NDArray[np.float64] = state[name + "count"] * np.stack(terms)
    return sums
