"""A Gymnasium vector env, in any autoreset mode, as lanes."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from metarl_agents.rl.lanes import Frame, Trial, stacked, unstacked
from metarl_agents.rl.spaces import MASK_KEY, Mask, Spaces
from metarl_agents.rl.tasks import mask_method
from metarl_envs.wrappers.bases import autoreset_mode


class VectorLanes:
    """All lanes take the first trial's seed and length. One that is done plays on, unscored.

    Without `finals`, nobody reads the final observations, and they are not gathered.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any], finals: bool = True) -> None:
        self._envs, self._finals, self.mode = envs, finals, autoreset_mode(envs)
        self._spaces = Spaces.of_actions(envs.single_action_space)
        self._mask_method, base = mask_method(envs), envs.unwrapped
        listed = self._mask_method is None and isinstance(base, SyncVectorEnv | AsyncVectorEnv)
        if listed and all(base.call("has_wrapper_attr", "action_masks")):  # type: ignore[attr-defined]
            self._mask_method = lambda: np.fromiter(base.call("action_masks"), object)  # type: ignore[attr-defined]

    def reset(self, trials: Sequence[Trial]) -> Frame:
        seen, info = self._envs.reset(seed=trials[0].seed)
        count = self._envs.num_envs
        self._left, self._playing = np.full(count, trials[0].episodes), np.ones(count, np.bool_)
        masks = self._checked(self._masks(seen, info))
        return Frame(seen, self._playing, masks, np.zeros(count), ~self._playing, seen)

    def step(self, actions: Any) -> Frame:
        seen, rewards, terminated, truncated, info = self._envs.step(actions)
        final, masks, ends = seen, self._masks(seen, info), terminated | truncated
        if np.count_nonzero(ends):
            self._left -= ends
            self._playing = self._left > 0
            if self.mode is AutoresetMode.DISABLED and self._playing.any():
                final = copy.deepcopy(seen)  # the reset may write over it
                seen, info = self._envs.reset(options={"reset_mask": ends.copy()})
                if (fresh := self._masks(seen, info)) is not None or masks is not None:
                    either = (True if each is None else each for each in (fresh, masks))
                    masks = np.where(ends[:, None], *either)
            elif self.mode is AutoresetMode.SAME_STEP and self._finals:
                final = self._with_finals(seen, info["final_obs"], ends)
        return Frame(seen, self._playing, self._checked(masks), rewards, ends, final)

    def _with_finals(self, seen: Any, finals: Any, ends: Mask) -> Any:
        if finals.dtype != object:
            return np.where(ends.reshape(-1, *(1,) * (seen.ndim - 1)), finals, seen)
        space = self._envs.single_observation_space  # Sync and Async envs give one for each lane
        lanes = zip(ends, finals, unstacked(space, seen, len(ends)), strict=True)
        return stacked(space, [final if ended else other for ended, final, other in lanes])

    def _masks(self, seen: Any, info: dict[str, Any]) -> Mask | None:
        spaces, given = self._spaces, info.get(MASK_KEY)
        if given is None and self._mask_method is not None:
            given = self._mask_method()
        if spaces is None or (given is None and not isinstance(seen, dict)):
            return None
        if isinstance(given, np.ndarray) and given.dtype == object:  # each lane's, or None
            own = (spaces.mask(None, {MASK_KEY: each}) for each in given)
            return np.stack([np.ones(spaces.output_size, bool) if m is None else m for m in own])
        masks = spaces.mask(seen, {MASK_KEY: given})
        if masks is not None and f"_{MASK_KEY}" in info:
            masks |= ~info[f"_{MASK_KEY}"][:, None]
        return masks

    def _checked(self, masks: Mask | None) -> Mask | None:
        """A lane that is done may show a mask that allows nothing; its action is then ignored."""
        if masks is not None and self._spaces is not None:
            masks |= ~(self._playing | masks.any(-1))[:, None]
            self._spaces.check_playable(masks[self._playing])
        return masks
