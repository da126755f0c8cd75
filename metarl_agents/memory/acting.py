"""Playing trials: what a policy is told at each step, and the state that it carries between."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.interface import Step
from metarl_agents.memory.networks import Policy
from metarl_agents.rl.distributions import distribution_for, sample
from metarl_agents.rl.spaces import Spaces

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
        self.step = np.where(done, 0, self.step + 1)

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


class Decision(NamedTuple):
    """What training needs of one step, or of many with the steps as a first axis."""

    inputs: tuple[Tensor, ...]
    outputs: Tensor
    hidden: Tensor
    share_left: Tensor
    cleared: Tensor
    """Where the memory was emptied before the step."""


class Trials:
    """A policy partway through a batch of trials."""

    def __init__(
        self,
        policy: Policy,
        spaces: Spaces,
        experience: Experience,
        clock: Clock,
        rng: np.random.Generator,
        clear_memory: bool,
    ) -> None:
        self._policy, self.spaces, self._experience, self._clock = policy, spaces, experience, clock
        self._rng, self._clear_memory = rng, clear_memory
        self._device = next(policy.parameters()).device
        self._cleared = np.zeros(clock.trials, bool)
        self._state: Any = None

    @torch.no_grad()
    def act(self, observations: Floats, masks: Masks) -> tuple[NDArray[Any], Decision]:
        _check_finite("an observation", observations)
        inputs = tuple(map(self._tensor, self._experience.inputs(observations, masks)))
        cleared = self._tensor(self._cleared)
        outputs, hidden, self._state = self._policy(
            inputs, self._state, cleared if self._clear_memory else None
        )
        legal = None if masks is None else self._tensor(masks)
        distribution = distribution_for(self.spaces, outputs, self._policy.log_std, legal)
        left = self._tensor(self._clock.share_left())
        return sample(distribution, self._rng)[0], Decision(inputs, outputs, hidden, left, cleared)

    def observe(self, step: Step) -> None:
        _check_finite("a reward", step.reward)
        self._experience.add(step)
        self._clock.tick(step.done)
        if self._clear_memory:
            self._cleared = step.done.copy()
            self._experience.forget(step.done)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array[None]).to(self._device)


def _check_finite(what: str, values: NDArray[Any]) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError(f"the env gave {what} that is NaN or infinite")


class Recorder:
    """The actor for `TaskEnvs.play`, with one trial a task. It keeps every decision."""

    def __init__(self, begin: Callable[[int], Trials]) -> None:
        self._begin = begin
        self._waves: list[tuple[slice, list[Decision]]] = []

    def start(self, tasks: slice, lanes: int) -> None:
        self._trials = self._begin(tasks.stop - tasks.start)
        self._waves.append((tasks, []))

    def act(self, observations: Floats, masks: Masks) -> NDArray[Any]:
        legal = None if masks is None else masks[:, 0]
        actions, decision = self._trials.act(observations[:, 0], legal)
        self._waves[-1][1].append(decision)
        return actions[:, None]

    def observe(self, step: Step) -> None:
        parts = (step.observation, step.action, step.reward, step.next_observation, step.done)
        self._trials.observe(Step(*(part[:, 0] for part in parts)))

    def decisions(self) -> Decision:
        """All of them, (steps, trials, …), with zeros after the end of a wave."""
        steps = max(len(wave) for _, wave in self._waves)
        trials = max(tasks.stop for tasks, _ in self._waves)
        whole: list[Tensor] = []
        for tasks, wave in self._waves:
            columns = zip(*((*each.inputs, *each[1:]) for each in wave), strict=True)
            parts = [torch.cat(column) for column in columns]
            if len(self._waves) == 1:
                whole = parts
                break
            whole = whole or [part.new_zeros(steps, trials, *part.shape[2:]) for part in parts]
            for target, part in zip(whole, parts, strict=True):
                target[: len(wave), tasks] = part
        *inputs, outputs, hidden, share_left, cleared = whole
        return Decision(tuple(inputs), outputs, hidden, share_left, cleared)
