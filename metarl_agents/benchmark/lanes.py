"""Lanes under a suite's rules: seeded by the harness, checked, and recorded on request."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from metarl_agents.benchmark.checked_env import CheckedEnv, legal
from metarl_agents.benchmark.failures import BrokenRule, EnvError, env_at_fault
from metarl_agents.benchmark.plans import Batch
from metarl_agents.benchmark.recording import Tape
from metarl_agents.results.statistics import Floats
from metarl_agents.rl.lanes import EnvLanes, Frame, Lanes, Trial, unstacked
from metarl_agents.rl.vector import VectorLanes
from metarl_envs.adapters.spaces import bits_as_choices
from metarl_envs.streams import generator


class SuiteLanes:
    """An equal run of lanes for each task of a batch: a list of checked envs, or a vector env.

    With `recorded`, the number of tasks in the whole history, each reset begins a tape.
    """

    def __init__(self, envs: Any, batch: Batch, recorded: int = 0) -> None:
        self._batch, self._recorded, self.tapes = batch, recorded, list[Tape]()
        self._checked: list[CheckedEnv] = envs if isinstance(envs, list) else []
        self._lanes: Lanes = EnvLanes(envs) if self._checked else VectorLanes(envs)
        self.count: int = len(self._checked) or envs.num_envs
        one, prefix = (envs[0], "") if self._checked else (envs, "single_")
        self.observation_space: Space[Any] = getattr(one, f"{prefix}observation_space")
        self.action_space: Space[Any] = getattr(one, f"{prefix}action_space")

    def start(self, seed: int, episodes: int) -> Frame:
        """Reset all lanes, with noise that `seed` names."""
        seeds = generator(seed, "lanes").integers(2**31, size=len(self._checked)).tolist()
        return self.reset([Trial(each, (), episodes) for each in seeds or [seed]])

    def reset(self, trials: Sequence[Trial]) -> Frame:
        if self._recorded:
            rows = self._recorded * self.count // len(self._batch.tasks)
            self.tapes.append(Tape(self.observation_space, self.action_space, self.count, rows))
        with env_at_fault():
            return self._shown(self._lanes.reset(trials))

    def step(self, actions: Any) -> Frame:
        try:
            frame = self._lanes.step(actions)
        except EnvError:
            raise
        except Exception:
            self._name_illegal(actions)
            with env_at_fault():
                raise
        if self._recorded:
            self.tapes[-1].add(actions, frame.rewards, frame.ends, frame.final_observations)
        return self._shown(frame)

    def gains(self, frame: Frame) -> Floats:
        """What the last step adds to the score: its reward, unless the suite has another metric."""
        return np.array([env.gain for env in self._checked]) if self._checked else frame.rewards

    def _shown(self, frame: Frame) -> Frame:
        self._playing, self._masks = frame.playing, frame.masks
        if self._recorded:
            self.tapes[-1].look(frame.observations, frame.masks)
        return frame

    def _name_illegal(self, actions: Any) -> None:
        """Raise for the first lane whose action is illegal, if there is one."""
        try:
            each = unstacked(self.action_space, actions, self.count)
        except (LookupError, TypeError, ValueError):
            given = f"{actions!r:.60} is not one for each of {self.count} lanes"
            raise BrokenRule(f"chose an illegal action: {given}") from None
        for lane, action in enumerate(each):
            try:
                if self._playing[lane] or not self._checked:
                    mask = None if self._masks is None else self._masks[lane]
                    legal(action, bits_as_choices(self.action_space), mask)
            except BrokenRule as error:
                task = self._batch.first + lane * len(self._batch.tasks) // self.count
                raise BrokenRule(f"{error}, on task {task}") from None
