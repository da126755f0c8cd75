"""Gymnasium's vector API, with its three autoreset modes, over any batch of episodes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from metarl_envs import rendering
from metarl_envs.adapters.noise import Draw, Noise
from metarl_envs.checks import fits, one_of, whole
from metarl_envs.heap import keep_freed_memory
from metarl_envs.limits import MAX_LANES

_SAME_STEP = AutoresetMode.SAME_STEP  # looking a member up takes as long as copying an array
_MANY_LANES = 1024
"""From here, a step's arrays are so large that faulting them in again can halve its speed."""

Mask = NDArray[np.bool_]
Observations = NDArray[np.float32]
Outcome = tuple[NDArray[np.float64], Any, Any]
"""Rewards, terminated and truncated: new arrays, which the caller may keep or change.

While all the lanes are in step, the last two may both be a `bool`, which spares the work by lane.
"""


def lane_mask(name: str, mask: Any, count: int) -> Mask:
    """One boolean for each of `count` lanes."""
    lanes = np.asarray(mask)
    if lanes.dtype != np.bool_ or lanes.shape != (count,):
        raise ValueError(
            f"{name} must be {count} booleans, got {lanes.dtype} of shape {lanes.shape}"
        )
    return lanes


class AutoresetVectorEnv(VectorEnv[Any, Any, Any], ABC):
    """Owns seeding, the order of calls and autoreset; a subclass owns the lanes' state."""

    def __init__(
        self,
        num_envs: int,
        spaces: tuple[Space[Any], Space[Any]],
        draw: Draw | None,
        autoreset_mode: AutoresetMode | str,
        render_mode: str | None,
    ) -> None:
        self.num_envs = whole("num_envs", num_envs, 1, MAX_LANES)
        self.single_observation_space, self.single_action_space = spaces
        size = math.prod(self.single_observation_space.shape or ())
        fits(f"the observations of {self.num_envs:,} lanes", self.num_envs * size)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        if not isinstance(autoreset_mode, AutoresetMode):
            names = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(one_of("autoreset_mode", autoreset_mode, names))
        self.autoreset_mode = autoreset_mode
        self.metadata = {**rendering.METADATA, "autoreset_mode": autoreset_mode}
        self.render_mode = rendering.checked_mode(render_mode)
        if self.num_envs >= _MANY_LANES:
            keep_freed_memory()
        self._no_lanes, self._all_lanes = (
            np.zeros(self.num_envs, bool),
            np.ones(self.num_envs, bool),
        )
        self._draw = draw
        self._noise: Any = None
        self._ended: Mask | None = None  # lanes that await their reset, if there are any

    @abstractmethod
    def _advance(self, actions: Any) -> Outcome:
        """Check the actions, then step every lane, ended or not."""

    @abstractmethod
    def _restart(self, kept: Mask) -> None:
        """Begin new episodes in all lanes but `kept`, straight after a step."""

    @abstractmethod
    def _observe(self) -> Observations: ...

    @abstractmethod
    def _frame(self, lane: int) -> Any: ...

    def _prepare(self, options: dict[str, Any], kept: Mask) -> None:
        """Apply a reset's options, which may still refuse it."""

    def _pass(self, actions: Any) -> None:
        """Spend a step on which every lane only resets."""
        self._advance(actions)

    def _begin(self, kept: Mask) -> None:
        """Begin new episodes in all lanes but `kept`, at the caller's request."""
        self._restart(kept)

    def _observe_ended(self) -> Observations:
        """Observations that need be right only in the lanes that have just ended."""
        return self._observe()

    def _entropy(self, seed: int | Sequence[int | None] | None) -> list[int]:
        if seed is None:
            return []
        seeds: Any = seed if np.ndim(seed) else [seed]  # type: ignore[arg-type]
        if np.ndim(seed) and len(seeds) != self.num_envs:  # type: ignore[arg-type]
            raise ValueError(f"give one seed, or one for each of {self.num_envs} lanes; got {seed}")
        return [whole("seed", number, 0) for number in seeds if number is not None]

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observations, dict[str, Any]]:
        """Reset all lanes, or those in `options["reset_mask"]`. A list of seeds is one seed."""
        options, entropy = options or {}, self._entropy(seed)
        mask = options.get("reset_mask", np.ones(self.num_envs, bool))
        kept = ~lane_mask("reset_mask", mask, self.num_envs)
        if self._noise is None and kept.any():
            raise ResetNeeded("the first reset must be of every lane; leave out reset_mask")
        self._prepare(options, kept)
        if entropy:
            self._np_random, self._np_random_seed = np.random.default_rng(entropy), entropy[0]
        if self._noise is None or self._noise.rng is not self._np_random:
            self._noise = Noise(self._draw, self.np_random, self.num_envs)
        self._begin(kept)
        if self._ended is not None:
            self._ended = self._ended & kept if (self._ended & kept).any() else None
        return self._shown(), {}

    def step(self, actions: Any) -> tuple[Observations, Any, Mask, Mask, dict[str, Any]]:
        waiting = self._ended
        if self._noise is None:
            raise ResetNeeded("no episode is running; call reset() before step()")
        if waiting is not None and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(
                f"lane {waiting.argmax()} has ended and autoreset is disabled; "
                "call reset(options={'reset_mask': terminated | truncated})"
            )
        if waiting is self._all_lanes:
            self._pass(actions)
            self._restart(self._no_lanes)
            self._ended = None
            going_on = self._no_lanes.copy()
            return self._shown(), np.zeros(self.num_envs), going_on, going_on.copy(), {}
        rewards, terminated, truncated = self._advance(actions)
        if type(terminated) is bool:
            ended = self._all_lanes if terminated or truncated else None
            terminated = (self._all_lanes if terminated else self._no_lanes).copy()
            truncated = (self._all_lanes if truncated else self._no_lanes).copy()
        else:
            if waiting is not None:  # these lanes spend this step on their reset
                running = ~waiting
                rewards *= running
                terminated &= running
                truncated &= running
                self._restart(running)
            ended = terminated | truncated
            if not np.count_nonzero(ended):
                ended = None
        if ended is None or self.autoreset_mode is not _SAME_STEP:
            self._ended = ended
            return self._shown(), rewards, terminated, truncated, {}
        info = {
            "final_obs": self._observe_ended(),
            "_final_obs": ended.copy(),
            "final_info": {},
            "_final_info": ended.copy(),
        }
        self._restart(self._no_lanes if ended is self._all_lanes else ~ended)
        return self._shown(), rewards, terminated, truncated, info

    def _shown(self) -> Observations:
        if self.render_mode == "human":
            self.render()
        return self._observe()

    def render(self) -> Any:
        """A frame for each lane."""
        frames = tuple(self._frame(lane) for lane in range(self.num_envs))
        return None if frames[0] is None else frames
