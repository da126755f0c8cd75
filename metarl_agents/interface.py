"""What the benchmark tells an agent, and what it expects back.

An agent needs no base class. It is any object that `Factory(spec, rng)` returns and that has `act`
and `observe`; `rng` is its own stream, apart from the env's. A factory with `batched = True` is
built once for `spec.num_tasks` tasks, and every observation, action and reward then has a leading
axis of tasks.

A trained agent says what it can play by meeting `Learner`, `MakesPlayers` or `MakesTeam`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from collections.abc import Mapping

    import gymnasium as gym
    import numpy as np

    from metarl_envs import SwitchRules
    from metarl_envs.exact import Strategy


@dataclass(frozen=True)
class Spec:
    """Everything that an agent may know before a trial. It never holds the task."""

    observation_space: gym.Space[Any]
    """Of one task, for a batched agent too."""
    action_space: gym.Space[Any]
    """Of one task, for a batched agent too."""
    horizon: Any
    """The most steps in an episode; None for an env of your own that states no limit."""
    episodes: int
    """Episodes that the agent plays on each task."""
    num_tasks: Any = None
    """Tasks that a batched agent plays at once; None for a one-task agent."""
    suite: str = ""
    """The suite's name."""
    distribution: Any = None
    """The prior of training, with `dynamics()` and `sample(rng, n)`; None for a user's env."""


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
        """Return an action of `spec.action_space`, or one for each task.

        If the env has action masks, an `act` that takes `mask` (batched: `masks`) is given them.
        """

    def observe(self, step: Step) -> None:
        """Learn from the action just taken."""


class Learner(Protocol):
    """Adapts a policy to many tasks at once, within the budget that `envs` keeps."""

    def adapt_batch(self, envs: Any, num_tasks: int, steps: int, seed: int) -> Any:
        """Return a policy whose `act` maps (tasks, lanes, ...) to (tasks, lanes, ...)."""


class MakesPlayers(Protocol):
    """A trained agent that plays whole trials."""

    def player(self, spec: Spec, rng: np.random.Generator) -> Agent:
        """Return a batched agent that knows nothing yet of its `spec.num_tasks` tasks."""


class MakesTeam(Protocol):
    """A trained agent that plays games."""

    def team(self) -> Strategy: ...


class ScriptsTeam(Protocol):
    """Makes a team for one of our games from its rules."""

    def strategy(self, rules: Any) -> Strategy: ...


class Trained(Protocol):
    """An agent that knows how it was trained, as every `metarl_agents.Agent` does."""

    config: Any
    env_steps: int | None
    record: Any
    trainer: Any

    def method(self) -> dict[str, Any]:
        """All that defines it but its seed."""

    def check_inputs(self, env: Any) -> str:
        """Refuse an env whose inputs mean something else to it; say how its prior is shifted."""

    def statistics(self) -> Mapping[str, Any]:
        """The running statistics of the wrappers that it was trained behind."""


def meets(agent: object, protocol: type) -> bool:
    """Whether an object, not a class, has the protocol's methods.

    From Python 3.12 `isinstance` would overlook those that `__getattr__` forwards.
    """
    methods = [name for name, each in vars(protocol).items() if callable(each) and name[0] != "_"]
    return not isinstance(agent, type) and all(callable(getattr(agent, m, None)) for m in methods)


@dataclass(frozen=True)
class MemberSpec:
    """Everything that one member of a team may know before a game."""

    agent: Any
    """Its name among the env's `possible_agents`."""
    index: int
    """Its place among them, from 0."""
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]


@dataclass(frozen=True)
class RiddleSpec(MemberSpec):
    """A prisoner's. Its action is `2 * message + tell`, and it is asked in the room or not."""

    rules: SwitchRules

    @property
    def prisoner(self) -> int:
        return self.index


class Member(Protocol):
    """One member of a team, built from `(spec, rng)` for one game. It shares only the game."""

    def act(self, observation: Any) -> Any:
        """Return an action of `spec.action_space`. An `act` that takes `mask` is given it."""
