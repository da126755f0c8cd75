"""Resets of some lanes of a vector env, which leave the others' episodes and statistics alone.

Gymnasium's `reset_mask` is optional: an env may ignore it and restart every lane, and a wrapper
may wipe what it keeps for every lane. The first is refused, and the second is undone.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import (
    AsyncVectorEnv,
    SyncVectorEnv,
    VectorEnv,
    VectorObservationWrapper,
    VectorWrapper,
)
from gymnasium.wrappers.vector import NormalizeObservation
from numpy.typing import NDArray

from metarl_envs.adapters.autoreset import AutoresetVectorEnv
from metarl_envs.wrappers.bases import Info, LaneWrapper, Mask, layers


class _Watched(dict[str, Any]):
    """Options that note whether anyone looked at their mask."""

    seen = False

    def _look(self, key: object = "reset_mask") -> None:
        self.seen |= key == "reset_mask"

    def __contains__(self, key: object) -> bool:
        self._look(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        self._look(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._look(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self._look(key)
        return super().pop(key, *default)

    def __iter__(self) -> Iterator[str]:  # `dict(options)` and `options.copy()` then use the above
        return super().__iter__()


class LaneResets:
    """`instead` says where a wrapper that cannot serve should go."""

    def __init__(self, envs: VectorEnv, instead: str) -> None:
        self._envs, self._instead = envs, instead
        *wrappers, base = layers(envs)
        self._foreign = not isinstance(base, AutoresetVectorEnv | SyncVectorEnv | AsyncVectorEnv)
        stateless = (VectorWrapper.reset, VectorObservationWrapper.reset)
        self._keepers = [
            layer
            for layer in wrappers
            if not isinstance(layer, LaneWrapper) and type(layer).reset not in stateless
        ]

    def replace(self, observations: Any, lanes: Mask) -> NDArray[Any]:
        """Reset some lanes now, and return `observations` with their rows replaced."""
        before = None if lanes.all() else np.array(observations)  # the env may reuse their memory
        fresh, _ = self.reset(lanes, options={"reset_mask": lanes})
        if before is None:
            return np.array(fresh)
        if self._keepers and not np.array_equal(fresh[~lanes], before[~lanes], equal_nan=True):
            names = " or ".join(type(each).__name__ for each in self._keepers)
            raise self._ignored(f"{type(self._envs.unwrapped).__name__} behind {names}")
        before[lanes] = fresh[lanes]
        return before

    def reset(self, lanes: Mask, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """`envs.reset` with options that concern `lanes`; a copy, as Gymnasium pops from them."""
        if not (self._foreign or self._keepers) or lanes.all():
            return self._envs.reset(seed=seed, options=options and dict(options))
        if any(isinstance(layer, NormalizeObservation) for layer in self._keepers):
            raise ValueError(
                "NormalizeObservation cannot reset only some lanes, and these episodes do not end "
                f"together; {self._instead}"
            )
        kept = [(layer, self._by_lane(layer)) for layer in self._keepers]
        watched = _Watched(options or {})
        result: tuple[Any, Info] = self._envs.reset(seed=seed, options=watched)
        if self._foreign and not watched.seen:
            raise self._ignored(type(self._envs.unwrapped).__name__)
        for layer, values in kept:
            for name, now in self._by_lane(layer).items():
                if name in values:
                    for lane in np.flatnonzero(~lanes) if isinstance(now, list) else [~lanes]:
                        now[lane] = values[name][lane]
                    setattr(layer, name, now)
        return result

    def _by_lane(self, layer: object) -> dict[str, Any]:
        """Copies of a wrapper's arrays and lists that have an entry for each lane."""
        return {
            name: [copy.copy(each) for each in value] if isinstance(value, list) else value.copy()
            for name, value in vars(layer).items()
            if (isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim))
            and len(value) == self._envs.num_envs
        }

    def _ignored(self, name: str) -> ValueError:
        return ValueError(
            f"{name} restarts running lanes when it is asked to reset only those in "
            "options['reset_mask']; make it with gym.make_vec(..., vectorization_mode='sync'), "
            f"and if it has wrappers that keep observations, {self._instead}"
        )
