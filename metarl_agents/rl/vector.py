"""A Gymnasium vector env, in any autoreset mode, as lanes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from metarl_agents.rl.lanes import Frame, Trial
from metarl_agents.rl.spaces import MASK_KEY, Mask, Spaces
from metarl_envs.wrappers.bases import autoreset_mode


class VectorLanes:
    """All lanes take the first trial's seed and length. One that is done plays on, unscored."""

    def __init__(self, envs: VectorEnv[Any, Any, Any], spaces: Spaces, arrivals: bool) -> None:
        self._envs, self._spaces, self._arrivals = envs, spaces, arrivals
        self.mode = autoreset_mode(envs)

    def reset(self, trials: Sequence[Trial]) -> Frame:
        seen, info = self._envs.reset(seed=trials[0].seed)
        count = self._envs.num_envs
        self._left, self._playing = np.full(count, trials[0].episodes), np.ones(count, np.bool_)
        masks = self._checked(self._masks(seen, info))
        return Frame(
            self._spaces.encode(seen), self._playing, masks, np.zeros(count), ~self._playing
        )

    def step(self, actions: NDArray[Any]) -> Frame:
        spaces = self._spaces
        seen, rewards, terminated, truncated, info = self._envs.step(spaces.decode(actions))
        rows, masks, arrivals = spaces.encode(seen), self._masks(seen, info), None
        rewards = np.where(self._playing, np.asarray(rewards, np.float64), 0.0)
        over = terminated | truncated
        ends = over & self._playing
        if np.count_nonzero(over):
            self._left -= ends
            self._playing = self._left > 0
            if self.mode is AutoresetMode.DISABLED and self._playing.any():
                seen, info = self._envs.reset(options={"reset_mask": over})
                arrivals, rows = rows, np.where(over[:, None], spaces.encode(seen), rows)
                if (fresh := self._masks(seen, info)) is not None:
                    masks = np.where(over[:, None], fresh, True if masks is None else masks)
            elif self.mode is AutoresetMode.SAME_STEP and self._arrivals:
                final, arrivals = info["final_obs"][over], rows.copy()
                listed = final.dtype == object  # as in Sync and Async envs
                arrivals[over] = (
                    [*map(spaces.encode_one, final)] if listed else spaces.encode(final)
                )
        return Frame(rows, self._playing, self._checked(masks), rewards, ends, arrivals)

    def _masks(self, seen: Any, info: dict[str, Any]) -> Mask | None:
        given = info.get(MASK_KEY)
        if isinstance(given, np.ndarray) and given.dtype == object:  # lists or tuples, or None
            own = [self._spaces.mask(None, {MASK_KEY: each}) for each in given]
            return np.stack(
                [np.ones(self._spaces.output_size, bool) if m is None else m for m in own]
            )
        masks = self._spaces.mask(seen, info)
        if masks is not None and f"_{MASK_KEY}" in info:
            masks |= ~info[f"_{MASK_KEY}"][:, None]
        return masks

    def _checked(self, masks: Mask | None) -> Mask | None:
        """A lane that is done may show a mask that allows nothing; its action is then ignored."""
        if masks is not None:
            masks |= ~(self._playing | masks.any(-1))[:, None]
            self._spaces.check_playable(masks[self._playing])
        return masks
