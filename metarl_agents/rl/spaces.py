"""Between an env's spaces and the flat arrays that a network takes and gives."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple, flatdim, flatten
from numpy.typing import NDArray

from metarl_envs.adapters.spaces import bits_as_choices, picture_scales

Inputs = NDArray[np.float32]
Mask = NDArray[np.bool_]

MASK_KEY = "action_mask"
NO_BOUND = 1e10
"""From this size a bound stands for none, as in MuJoCo. So does a dtype's largest number."""


@dataclass(frozen=True)
class Spaces:
    """Observations as Gymnasium flattens them; `Discrete`, `MultiDiscrete` or `Box` actions."""

    observations: Space[Any]
    actions: Space[Any]
    scale_actions: bool = True
    """Map [-1, 1] onto the range of each part of a `Box` of actions, instead of only clipping."""
    scale_pictures: bool = True
    """Divide each `uint8` observation by its upper bound."""

    def __post_init__(self) -> None:
        flat_size(self.observations)
        if not (self.choices or (isinstance(self.actions, Box) and self._dtype.kind == "f")):
            raise TypeError(
                "actions must be Discrete, MultiDiscrete, MultiBinary or a floating-point Box, "
                f"got {self.actions}"
            )

    @classmethod
    def of(cls, env: Any, scale_actions: bool = True, scale_pictures: bool = True) -> "Spaces":
        return cls(env.observation_space, env.action_space, scale_actions, scale_pictures)

    @classmethod
    def of_actions(cls, actions: Space[Any]) -> "Spaces | None":
        """For masks and actions alone; None for actions that only a user's own agent can take."""
        with suppress(TypeError):
            return cls(Discrete(1), actions)
        return None

    @property
    def discrete(self) -> bool:
        return isinstance(self.actions, Discrete)

    @cached_property
    def action_values(self) -> Any:
        """`actions`, with a `MultiBinary` as a `MultiDiscrete`."""
        return bits_as_choices(self.actions)

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """How many values each part of a discrete action has; empty for a `Box`."""
        if isinstance(self.action_values, MultiDiscrete):
            return tuple(self.action_values.nvec.ravel().tolist())
        return (int(self.actions.n),) if isinstance(self.actions, Discrete) else ()

    @cached_property
    def input_size(self) -> int:
        return flat_size(self.observations)

    @cached_property
    def output_size(self) -> int:
        return sum(self.choices) or flatdim(self.actions)

    def check_same(self, observations: Space[Any], actions: Space[Any]) -> None:
        """Refuse spaces that the network cannot serve. Bounds on observations do not matter."""
        if _layout(observations) != _layout(self.observations):
            raise ValueError(
                f"this agent takes observations in {self.observations}, "
                f"got an env with {observations}"
            )
        if self.actions != actions:
            raise ValueError(
                f"this agent gives actions in {self.actions}, got an env with {actions}"
            )

    def encode(self, observations: Any) -> Inputs:
        """A new array (…, input_size), from a batch laid out as a vector env's is."""
        return self._scaled(_flatten_batch(self.observations, observations))

    def encode_one(self, observation: Any) -> Inputs:
        """A new array (input_size,)."""
        space = self.observations
        if isinstance(space, Box | Discrete):
            row = _flatten_batch(space, observation)
        else:
            try:
                row = np.array(flatten(space, observation), np.float32)
            except (LookupError, TypeError, ValueError) as error:
                raise ValueError(f"an observation must be in {space}: {error!r}") from error
        if row.shape != (self.input_size,):
            raise ValueError(f"an observation must be in {space}, got {observation!r:.80}")
        return self._scaled(row)

    def mask(
        self, observation: Any, info: Any = None, method: Callable[[], Any] | None = None
    ) -> Mask | None:
        """The legal actions (…, output_size), if the env says. `method` is its `action_masks`."""
        for holder in (info, observation):
            if isinstance(holder, Mapping) and (given := holder.get(MASK_KEY)) is not None:
                break
        else:
            if method is None or (given := method()) is None:
                return None
        if not self.choices:
            raise ValueError(f"an {MASK_KEY} needs discrete actions, got {self.actions}")
        if isinstance(given, tuple | list) and len(self.choices) > 1 and np.ndim(given[0]):
            given = np.concatenate(given, axis=-1)  # one for each part, as `sample` takes them
        legal: Mask = np.asarray(given) != 0
        if legal.shape[-1:] != (self.output_size,):
            raise ValueError(
                f"an {MASK_KEY} for {self.actions} must have {self.output_size} entries, "
                f"got shape {legal.shape}"
            )
        return legal

    def check_playable(self, masks: Mask) -> None:
        """Refuse masks that leave an agent who must act nothing to choose."""
        starts = np.cumsum((0, *self.choices[:-1]))
        if not np.logical_or.reduceat(masks, starts, axis=-1).all():
            raise ValueError(f"the env's {MASK_KEY} allows no action, but the episode goes on")

    def decode(self, actions: NDArray[Any]) -> NDArray[Any]:
        """A policy's samples as members of the action space, with the same leading axes."""
        space = self.action_values
        if not self.discrete:
            actions = actions.reshape(actions.shape[:-1] + space.shape)
        if self.choices:
            return np.asarray(actions + space.start, self._dtype)
        if self._range is not None:
            low, width = self._range
            actions = low + (actions + 1) * width / 2
        return np.asarray(np.minimum(np.maximum(actions, space.low), space.high), self._dtype)

    def encode_actions(self, actions: Any) -> NDArray[Any]:
        """The inverse of `decode`, for members of the action space with any leading axes."""
        space = self.action_values
        given = np.asarray(actions)
        flat = (*given.shape[: given.ndim - len(space.shape)], *(() if self.discrete else (-1,)))
        if self.choices:
            indices: NDArray[Any] = (given.astype(np.int64) - space.start).reshape(flat)
            if (indices < 0).any() or (indices >= np.squeeze(self.choices)).any():
                raise ValueError(f"actions must be in {space}, got {actions!r:.80}")
            return indices
        if self._range is not None:
            low, width = self._range
            given = 2 * (given - low) / np.where(width > 0, width, 1) - 1
        return given.astype(np.float32).reshape(flat)

    def decode_one(self, action: Any) -> Any:
        return self.decode(np.asarray(action))[()]

    @cached_property
    def joint_size(self) -> int:
        """The number of whole discrete actions. They are numbered with the last part fastest."""
        return math.prod(self.choices)

    def decode_joint(self, number: int) -> Any:
        return self.decode_one(number if self.discrete else np.unravel_index(number, self.choices))

    def joint_mask(self, mask: Mask) -> Mask:
        """One mask (output_size,) as (joint_size,)."""
        parts = np.split(mask, np.cumsum(self.choices[:-1], dtype=np.intp))
        return np.ravel(reduce(np.logical_and.outer, parts))

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(self.actions.dtype)

    @cached_property
    def _range(self) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """The start and width of what [-1, 1] becomes. A lone bound only shifts it inside."""
        low, high = self.action_values.low, self.action_values.high
        largest = min(NO_BOUND, float(np.finfo(self._dtype).max))
        bounded = (low > -largest) & (high < largest)
        start = np.where(bounded, low, np.maximum(low, np.minimum(high, 1) - 2))
        width = np.where(bounded, high, start + 2) - start
        return (start, width) if self.scale_actions and (bounded | (start != -1)).any() else None

    @cached_property
    def _divisors(self) -> Inputs | None:
        divisors = picture_scales(self.observations)
        return divisors if self.scale_pictures and (divisors != 1).any() else None

    def _scaled(self, rows: Inputs) -> Inputs:
        return rows if self._divisors is None else rows / self._divisors


def flat_size(space: Space[Any], name: str = "observation") -> int:
    """The numbers in a flattened member of the space; an error names the part that has none."""
    if parts := space_parts(space):
        return sum(flat_size(part, f"{name}[{key!r}]") for key, part in parts.items())
    with suppress(NotImplementedError):  # a space of the env's own, such as MiniGrid's mission
        if space.is_np_flattenable and (size := flatdim(space)):
            return size
    raise TypeError(
        f"observations must flatten to a fixed number of values, but {name} is in {space}; leave it"
        " out with gymnasium.wrappers.FilterObservation (in MiniGrid, ImgObsWrapper), or turn it"
        " into numbers with TransformObservation"
    )


def space_parts(space: Space[Any]) -> Mapping[Any, Space[Any]]:
    """The members of a `Dict` or `Tuple`, in the order in which they are flattened."""
    if isinstance(space, Tuple):
        return dict(enumerate(space.spaces))
    return space.spaces if isinstance(space, Dict) else {}


def _layout(space: Space[Any]) -> object:
    if isinstance(space, Box):
        return space.shape, space.dtype == np.uint8
    return [(key, _layout(part)) for key, part in space_parts(space).items()] or space


def _flatten_batch(space: Space[Any], batch: Any) -> Inputs:
    """`flatten` of each member of `batch`; for a `Box` or `Discrete`, in one array operation."""
    if isinstance(space, Box):
        array = np.array(batch, np.float32)
        leading = array.shape[: array.ndim - len(space.shape)]
        if array.shape != leading + space.shape:
            raise ValueError(f"an observation must have shape {space.shape}, got {array.shape}")
        return array.reshape(*leading, math.prod(space.shape))
    if isinstance(space, Discrete):
        one_hot: Mask = np.asarray(batch)[..., None] == int(space.start) + np.arange(space.n)
        if not one_hot.any(-1).all():
            raise ValueError(f"observations must be in {space}, got {batch!r:.80}")
        return one_hot.astype(np.float32)
    if parts := space_parts(space):
        return np.concatenate([_flatten_batch(parts[key], batch[key]) for key in parts], axis=-1)
    if space.shape is None:  # a vector env gives a tuple of them
        return np.array([flatten(space, each) for each in batch], np.float32)
    leading = np.shape(batch)[: np.ndim(batch) - len(space.shape)]
    rows = [flatten(space, each) for each in np.reshape(batch, (-1, *space.shape))]
    return np.array(rows, np.float32).reshape(*leading, -1)
