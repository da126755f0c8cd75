"""Playing trials: what a policy is told at each step, and the state that it carries between."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.interface import Step
from metarl_agents.memory.networks import Policy
from metarl_agents.rl.distributions import distribution_for, sample
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.tape import Tape, as_arrays, as_tensors

Floats = NDArray[np.float32]
Masks = NDArray[np.bool_] | None


class Clock:
    """Where each of a batch of trials stands, counted from the ends of its episodes."""

    def __init__(self, trials: int, episodes: int, horizon: int) -> None:
        self.trials, self.episodes, self.horizon = trials, episodes, max(horizon, 1)
        self.episode = np.zeros(trials, np.intp)
        self.step = np.zeros(trials, np.intp)

    def tick(self, done: NDArray[np.bool_]) -> None:
        self.episode += done
        self.step = (self.step + 1) * ~done

    def steps_after(self) -> NDArray[np.intp]:
        """The most steps that this episode can have after the coming one."""
        return np.maximum(self.horizon - 1 - self.step, 0)

    def share_left(self) -> NDArray[np.float64]:
        """Of the trial, the coming step included. Episodes past its end count as its last."""
        later = np.maximum(self.episodes - 1 - self.episode, 0)
        return (later + (self.steps_after() + 1) / self.horizon) / self.episodes


class Experience(Protocol):
    """What an algorithm makes of a batch of trials so far. Arrays are (trials, …), encoded."""

    def inputs(self, observations: Floats, masks: Masks) -> tuple[Floats, ...]:
        """What its policy reads before the coming step."""

    def add(self, step: Step) -> None: ...

    def forget(self, trials: NDArray[np.bool_]) -> None:
        """Drop all that these trials have shown."""


class Decisions(NamedTuple):
    """What the policy read and gave while it played, (steps, trials, …)."""

    inputs: tuple[Tensor, ...]
    outputs: Tensor
    states: Tensor
    share_left: Tensor


class TrialActor:
    """An `rl.Actor` that plays one trial on each task. With `record`, it keeps its decisions."""

    def __init__(
        self,
        policy: Policy,
        spaces: Spaces,
        begin: Callable[[slice], tuple[Clock, Experience]],
        rng: np.random.Generator,
        clear_memory: bool,
        record: bool,
    ) -> None:
        self._policy, self._spaces, self._begin, self._rng = policy, spaces, begin, rng
        self._clear_memory, self._record = clear_memory, record
        self._batches: list[list[tuple[Tensor, ...]]] = []

    def start(self, tasks: slice, lanes: int) -> None:
        self._clock, self._experience = self._begin(tasks)
        self._memory: Any = None
        self._cleared: Tensor | None = None
        self._batches.append([])

    @property
    def states(self) -> Floats:
        return np.asarray(torch.as_tensor(self._states)[0, :, None].cpu())

    @torch.no_grad()
    def act(self, observations: Floats, masks: Masks) -> NDArray[Any]:
        legal = None if masks is None else masks[:, 0]
        inputs = tuple(map(self._tensor, self._experience.inputs(observations[:, 0], legal)))
        outputs, self._states, self._memory = self._policy(inputs, self._memory, self._cleared)
        if self._record:
            left = self._tensor(self._clock.share_left().astype(np.float32))
            self._batches[-1].append((*inputs, outputs, self._states, left))
        return self._sample(outputs, legal)

    def observe(self, step: Step) -> None:
        parts = step.observation, step.action, step.reward, step.next_observation, step.done
        self._experience.add(step := Step(*[part[:, 0] for part in parts]))
        done = step.done
        self._clock.tick(done)
        if self._clear_memory:
            self._cleared = self._tensor(done.copy())
            self._experience.forget(done)

    def decisions(self) -> Decisions:
        """Those of all the batches in which the trials were played, padded with zeros."""
        batches = [map(torch.cat, zip(*steps, strict=True)) for steps in self._batches]
        *inputs, outputs, states, share_left = map(_side_by_side, zip(*batches, strict=True))
        return Decisions(tuple(inputs), outputs, states, share_left)

    def _sample(self, outputs: Tensor, legal: Masks) -> NDArray[Any]:
        allowed = None if legal is None else self._tensor(legal)
        distribution = distribution_for(self._spaces, outputs, self._policy.log_std, allowed)
        return sample(distribution, self._rng).swapaxes(0, 1)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array[None]).to(self._policy.inverse_temperature.device)


class SoloActor(TrialActor):
    """The same for a single trial: from its third step on, a `Tape` stands in for the policy."""

    def start(self, tasks: slice, lanes: int) -> None:
        super().start(tasks, lanes)
        self._tape: Tape | None = None
        self._steps = 0

    def act(self, observations: Floats, masks: Masks) -> NDArray[Any]:
        self._steps += 1
        on_cpu = self._steps == 2 and self._states.is_cpu
        if self._tape is None and (not on_cpu or self._clear_memory):
            return super().act(observations, masks)
        legal = None if masks is None else masks[:, 0]
        inputs = tuple([part[None] for part in self._experience.inputs(observations[:, 0], legal)])
        if self._tape is None:
            return self._sample(self._recorded(inputs), legal)
        outputs, self._states, self._memory = self._tape(inputs, self._memory)
        if legal is not None or not self._spaces.discrete:
            with torch.no_grad():
                return self._sample(torch.from_numpy(outputs), legal)
        logits = outputs[0, 0]  # the draw of `sample`, in a third of its calls
        sums = np.exp(logits - logits[logits.argmax()], dtype=np.float64).cumsum()
        return np.array([[sums[:-1].searchsorted(self._rng.random() * sums[-1], "right")]])

    @torch.no_grad()
    def _recorded(self, inputs: tuple[Floats, ...]) -> Tensor:
        tensors = tuple(map(torch.from_numpy, inputs))
        given, self._tape = Tape.record(self._policy, tensors, self._memory)
        outputs, self._states, self._memory = given
        if self._tape is not None:
            self._states, self._memory = as_arrays(given[1:])
        return outputs  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
        """A copy records a tape of its own."""
        if self._tape is None:
            return vars(self)
        states, memory = as_tensors((self._states, self._memory))
        return vars(self) | {"_tape": None, "_steps": 1, "_states": states, "_memory": memory}


def _side_by_side(parts: Sequence[Tensor]) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    trials = [trial for part in parts for trial in part.unbind(1)]
    return torch.nn.utils.rnn.pad_sequence(trials)
