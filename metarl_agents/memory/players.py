"""A trained policy in the env's own terms: raw observations in, members of its action space out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.interface import Step
from metarl_agents.memory.acting import Floats, Masks, Trials
from metarl_agents.rl.spaces import MASK_KEY

Context = Callable[[], AbstractContextManager[Any]]


class _Turns:
    """Holds `act` and `observe` to alternate, since a memory that missed a step would mislead."""

    def __init__(self, trials: Trials, context: Context) -> None:
        self._trials, self._spaces, self._context = trials, trials.spaces, context
        self._seen: Floats | None = None

    def _act(self, observations: Floats, masks: Masks) -> NDArray[Any]:
        if self._seen is not None:
            raise RuntimeError(
                "after each act, call observe(Step(observation, action, reward, next_observation,"
                " done)): it is how this agent learns about its task"
            )
        if masks is not None:
            masks = masks.reshape(len(observations), -1)
        with self._context():
            actions, _ = self._trials.act(observations, masks)
        self._seen = observations
        return self._spaces.decode(actions)

    def _observe(self, actions: Any, rewards: Any, arrivals: Floats, done: Any) -> None:
        if self._seen is None:
            raise RuntimeError("observe takes the step that followed act, and there was none")
        count = len(self._seen)
        taken = self._spaces.encode_actions(actions)
        rewards, done = np.asarray(rewards, float).reshape(count), np.asarray(done, bool)
        self._trials.observe(Step(self._seen, taken, rewards, arrivals, done.reshape(count)))
        self._seen = None


class Player(_Turns):
    """Plays many trials in lockstep. Everything has a leading axis of tasks."""

    def act(self, observations: Any, masks: Any = None) -> NDArray[Any]:
        legal = self._spaces.mask(observations, {MASK_KEY: masks})
        return self._act(self._spaces.encode(observations), legal)

    def observe(self, step: Step) -> None:
        arrivals = self._spaces.encode(step.next_observation)
        self._observe(step.action, step.reward, arrivals, step.done)


class SinglePlayer(_Turns):
    """Plays one trial."""

    def __init__(self, trials: Trials, context: Context, needs_masks: bool) -> None:
        super().__init__(trials, context)
        self._needs_masks = needs_masks

    def act(self, observation: Any, info: Any = None, mask: Any = None) -> Any:
        """An action for the env. Where its `info` holds the legal actions, pass that or `mask`."""
        legal = self._spaces.mask(observation, info if mask is None else {MASK_KEY: mask})
        if legal is not None:
            self._spaces.check_playable(legal)
        elif self._needs_masks and info is None:
            raise ValueError(
                f"this agent's env gave an {MASK_KEY} in training; call act(observation, info)"
            )
        return self._act(self._spaces.encode_one(observation)[None], legal)[0]

    def observe(self, step: Step) -> None:
        """Remember what followed the last `act`. Its action may differ from the one proposed."""
        arrival = self._spaces.encode_one(step.next_observation)[None]
        self._observe(np.asarray(step.action)[None], step.reward, arrival, step.done)
