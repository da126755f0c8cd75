"""An `Actor` in the env's own terms: observations as they come, actions of its space."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from metarl_agents.interface import Step
from metarl_agents.rl.spaces import MASK_KEY, Inputs, Mask, Spaces
from metarl_agents.rl.tasks import mask_method

Context = Callable[[], AbstractContextManager[Any]]


class Actor(Protocol):
    """A policy for each task, on encoded arrays.

    One with memory also has `observe(step)`, called after each step with arrays (tasks, lanes, …).
    It may have `states`, (tasks, lanes, size): its memory as of the last `act`, for histories.
    """

    def start(self, tasks: slice, lanes: int) -> None:
        """New trials begin: `lanes` of each of these tasks."""

    def act(self, observations: Inputs, masks: Mask | None) -> NDArray[Any]:
        """Actions (tasks, lanes, …) for observations (tasks, lanes, size), legal under `masks`."""


class Player:
    """The batched agent of an actor, which it starts on `tasks`: their number, or a slice.

    Arrays have one leading axis, with `lanes` rows for each task. The actor acts inside `context`.
    """

    def __init__(
        self,
        actor: Actor,
        spaces: Spaces,
        tasks: int | slice,
        lanes: int = 1,
        context: Context = nullcontext,
    ) -> None:
        tasks = tasks if isinstance(tasks, slice) else slice(0, tasks)
        self.actor, self.spaces, self._context = actor, spaces, context
        self._shape = tasks.stop - tasks.start, lanes
        self._remembers, self._acted = hasattr(actor, "observe"), False
        with context():
            actor.start(tasks, lanes)

    @property
    def states(self) -> NDArray[Any]:
        """The actor's memory, with a row for each lane."""
        states = np.asarray(self.actor.states)  # type: ignore[attr-defined]
        return states.reshape(-1, *states.shape[2:])

    def act(self, observations: Any, masks: Any = None) -> NDArray[Any]:
        legal = self.spaces.mask(observations, {MASK_KEY: masks})
        return self.act_encoded(self.spaces.encode(observations), legal)

    def act_encoded(self, inputs: Inputs, masks: Mask | None) -> NDArray[Any]:
        """Afterwards `inputs`, `masks` and `sampled` are what the actor took and gave."""
        if self._acted:
            raise RuntimeError(
                "after each act, call observe(Step(observation, action, reward, next_observation,"
                " done)): it is how this agent learns about its task"
            )
        self.inputs = finite("an observation", inputs).reshape(*self._shape, inputs.shape[-1])
        self.masks = None if masks is None else masks.reshape(*self._shape, masks.shape[-1])
        with self._context():
            self.sampled = np.asarray(self.actor.act(self.inputs, self.masks))
        self._acted = self._remembers
        self._proposed = self.spaces.decode(self.sampled.reshape(-1, *self.sampled.shape[2:]))
        return self._proposed.copy() if self._remembers else self._proposed

    def observe(self, step: Step) -> None:
        """Pass on what followed the last `act`. An action of None is the one proposed."""
        if self._remembers:
            self.observe_encoded(step, self.spaces.encode(step.next_observation))

    def observe_encoded(self, step: Step, following: Inputs) -> None:
        if not self._acted:
            raise RuntimeError("observe takes the step that followed act, and there was none")
        # Decoding clips, so the sample itself is passed on where it was played.
        taken = self.sampled
        if step.action is not None and np.count_nonzero(
            np.ravel(step.action) != self._proposed.ravel()
        ):
            taken = self.spaces.encode_actions(step.action).reshape(taken.shape)
        rewards = finite("a reward", np.array(step.reward, float)).reshape(self._shape)
        done = np.array(step.done, bool).reshape(self._shape)
        following = following.reshape(self.inputs.shape)
        self.actor.observe(Step(self.inputs, taken, rewards, following, done))  # type: ignore[attr-defined]
        self._acted = False


class SinglePlayer:
    """The agent of an actor for one env. `needs_masks` says that training had masks.

    If `env` is given and has `action_masks()`, that is asked for the mask.
    """

    def __init__(
        self,
        actor: Actor,
        spaces: Spaces,
        needs_masks: bool = False,
        env: Any = None,
        context: Context = nullcontext,
    ) -> None:
        self._player, self._spaces = Player(actor, spaces, 1, context=context), spaces
        self._needs_masks, self._mask_method = needs_masks, mask_method(env)

    @property
    def states(self) -> NDArray[Any]:
        """The actor's memory."""
        return np.asarray(self._player.states[0])

    def act(self, observation: Any, info: Any = None, mask: Any = None) -> Any:
        """An action for the env. Where its `info` holds the legal actions, pass that or `mask`."""
        spaces, holder = self._spaces, info if mask is None else {MASK_KEY: mask}
        legal = spaces.mask(observation, holder, self._mask_method)
        if legal is not None:
            spaces.check_playable(legal)
        elif self._needs_masks and info is None:
            raise ValueError(
                f"this agent's env has an {MASK_KEY}; call act(observation, info=info), or pass"
                " mask=env.action_masks()"
            )
        action = self._player.act_encoded(spaces.encode_one(observation), legal)[0]
        return int(action) if spaces.discrete and action.dtype == np.int64 else action

    def observe(self, step: Step) -> None:
        """Remember what followed the last `act`. Its action may differ from the one proposed."""
        if hasattr(self._player.actor, "observe"):
            self._player.observe_encoded(step, self._spaces.encode_one(step.next_observation))


def finite(what: str, values: NDArray[Any]) -> NDArray[Any]:
    if np.count_nonzero(np.isfinite(values)) < values.size:  # quicker than `all` on a few numbers
        raise FloatingPointError(f"the env gave {what} that is NaN or infinite")
    return values
