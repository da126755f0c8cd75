"""What the wrappers need beyond Gymnasium's base classes."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import (
    AsyncVectorEnv,
    AutoresetMode,
    SyncVectorEnv,
    VectorEnv,
    VectorObservationWrapper,
    VectorWrapper,
)
from gymnasium.wrappers.vector import NormalizeReward, RecordEpisodeStatistics
from numpy.typing import NDArray

from metarl_envs.adapters.autoreset import AutoresetVectorEnv, lane_mask

Mask = NDArray[np.bool_]
Info = dict[str, Any]

_FORWARDING_RESETS = (VectorWrapper.reset, VectorObservationWrapper.reset)
_STATISTICS: dict[type, set[str]] = {
    RecordEpisodeStatistics: {
        "episode_returns",
        "episode_lengths",
        "episode_start_times",
        "prev_dones",
    },
    NormalizeReward: {"accumulated_reward", "_prev_dones"},
}
"""What these wrappers keep for each lane, and wipe even when only some lanes are reset."""


def layers(env: Any) -> Iterator[Any]:
    """A single or vector env and all that it wraps, from the outside in."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers(env.env)


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    """Gymnasium's Sync and Async envs share one metadata dict, so their attribute comes first."""
    stated = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", stated))


def final_observations(info: Info, lanes: Mask) -> NDArray[Any]:
    """The rows of SAME_STEP's `final_obs`, which is an array of objects in Sync and Async envs."""
    rows: NDArray[Any] = info["final_obs"][lanes]
    return np.stack(list(rows)) if rows.dtype == object else rows


def reset_lanes(
    envs: VectorEnv, lanes: Mask, seed: Any = None, options: Info | None = None
) -> tuple[Any, Info]:
    """`envs.reset` with options that concern `lanes`, leaving the other lanes' statistics alone."""
    kept = []
    for layer in [] if lanes.all() else list(layers(envs))[:-1]:
        if names := _STATISTICS.get(type(layer)):
            kept += [(layer, name, vars(layer)[name][~lanes]) for name in names & set(vars(layer))]
        elif not isinstance(layer, LaneWrapper) and type(layer).reset not in _FORWARDING_RESETS:
            raise ValueError(
                f"{type(layer).__name__} has a reset of its own, which may disturb running lanes, "
                "and these episodes do not end together; put it outside (for SB3, use SB3's own)"
            )
    result = envs.reset(seed=seed, options=options and dict(options))  # Gymnasium pops from them
    for layer, name, values in kept:
        getattr(layer, name)[~lanes] = values
    return result


def restarted(envs: VectorEnv, observations: Any, lanes: Mask) -> NDArray[Any]:
    """Reset some lanes now, and return `observations` with their rows replaced."""
    rows = np.array(observations)  # the env may reuse their memory
    fresh, _ = reset_lanes(envs, lanes, options={"reset_mask": lanes})
    rows[lanes] = fresh[lanes]
    heeds_masks = isinstance(envs.unwrapped, AutoresetVectorEnv | SyncVectorEnv | AsyncVectorEnv)
    if not heeds_masks and not np.array_equal(rows, fresh, equal_nan=True):
        raise ValueError(
            f"{type(envs.unwrapped).__name__} restarts running lanes in spite of reset_mask; "
            "make it with gym.make_vec(..., vectorization_mode='sync')"
        )
    return rows


class SingleWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Listed in the spec once: as a wrapper, or by the keyword of `gym.make` that asked for it."""

    from_keyword = False

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        if not isinstance(env, gym.Env):
            name = type(self).__name__
            raise TypeError(
                f"{name} wraps one Gymnasium env, got {type(env).__name__}; "
                f"for a vector env use Vector{name}"
            )
        gym.utils.RecordConstructorArgs.__init__(self, **arguments)
        gym.Wrapper.__init__(self, env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        # make_vec refuses a spec that lists wrappers, so a keyword must not become one.
        return self.env.spec if self.from_keyword else super().spec


class LaneWrapper(VectorWrapper):
    """Keeps the autoreset mode of the env inside, and states it where TorchRL looks."""

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            name = type(self).__name__
            raise TypeError(
                f"{name} wraps a vector env, got {type(env).__name__}; "
                f"for one env use {name.removeprefix('Vector')}"
            )
        super().__init__(env)
        self.autoreset_mode = autoreset_mode(env)

    def lanes_to_reset(self, options: Info | None) -> Mask:
        """The lanes that `reset(options=options)` concerns."""
        mask = (options or {}).get("reset_mask")
        if mask is None:
            return np.ones(self.num_envs, np.bool_)
        return lane_mask("reset_mask", mask, self.num_envs).copy()
