"""What the wrappers need beyond Gymnasium's base classes."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from metarl_envs.adapters.autoreset import lane_mask

Mask = NDArray[np.bool_]
Info = dict[str, Any]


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
