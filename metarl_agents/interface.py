"""What the benchmark tells an agent, and what it expects back.

An agent needs no base class. It is any object that `Factory(spec, rng)` returns and that has `act`
and `observe`. A factory with `batched = True` is built once for `spec.num_tasks` tasks, and every
observation, action and reward then has a leading axis of tasks.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import gymnasium as gym
    import numpy as np

    from metarl_envs import SwitchRules


@dataclass(frozen=True)
class Spec:
    """Everything that an agent may know before a trial. It never holds the task."""

    observation_space: gym.Space[Any]
    """Of one task, for a batched agent too."""
    action_space: gym.Space[Any]
    """Of one task, for a batched agent too."""
    horizon: int
    """The most steps in an episode."""
    episodes: int
    """Episodes that the agent plays on each task."""
    num_tasks: int | None = None
    """Tasks that a batched agent plays at once; None for a one-task agent."""
    suite: str = ""
    """The suite's name."""
    distribution: Any = None
    """The public prior: the env's frozen distribution, with `dynamics()` and `sample(rng, n)`."""


@dataclass(slots=True)
class Step:
    """One transition. For a batched agent each field is an array with a leading axis of tasks."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    """Where the action led: on the last step of an episode, its final observation."""
    done: Any
    """Whether the episode ended; the next `act` then gets the first observation of a new one."""


class Agent(Protocol):
    """Plays all the episodes of one task or, if batched, of `spec.num_tasks` tasks in lockstep."""

    def act(self, observation: Any) -> Any:
        """Return an action of `spec.action_space`, or one for each task."""

    def observe(self, step: Step) -> None:
        """Learn from the action just taken."""


class AgentFactory(Protocol):
    """Usually the agent's class. `rng` is the agent's own stream, apart from the env's."""

    def __call__(self, spec: Spec, rng: np.random.Generator, /) -> Agent: ...


@dataclass(frozen=True)
class RiddleSpec:
    """Everything that one prisoner may know before a game of the switch riddle."""

    prisoner: int
    """Its own number, from 0."""
    rules: SwitchRules
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]


class Prisoner(Protocol):
    """One member of a riddle team, for one game. Only the switch passes between prisoners."""

    def act(self, observation: Any) -> Any:
        """Return `2 * message + tell`. Called every day, in the room or not."""


class PrisonerFactory(Protocol):
    """Usually the prisoner's class."""

    def __call__(self, spec: RiddleSpec, rng: np.random.Generator, /) -> Prisoner: ...
