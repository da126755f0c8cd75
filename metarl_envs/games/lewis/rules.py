"""The Lewis signalling game: a sender sees an object, and a receiver must name it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from metarl_envs.arrays import concatenate, one_hot
from metarl_envs.checks import real, whole
from metarl_envs.games.channel import Channel
from metarl_envs.games.protocol import Observations, PerGame

MAX_OBJECTS = MAX_MESSAGES = 4_096
MAX_LENGTH = 64

State = tuple[PerGame, PerGame, PerGame]
"""Steps gone by, the object, and the last message (−1 before the first)."""


@dataclass(frozen=True)
class LewisRules:
    """The sender sends `length` messages, one a step. At the step after, the receiver guesses."""

    num_objects: int = 8
    num_messages: int = 8
    length: int = 1
    """Messages in a game."""
    noise: float = 0.0
    """The chance that a message is replaced by one drawn uniformly."""
    cost: float = 0.0
    """Taken from the reward for each message other than 0."""

    name: ClassVar[str] = "lewis_v0"
    agents: ClassVar[tuple[str, str]] = ("sender_0", "receiver_0")
    observation_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    def __post_init__(self) -> None:
        vars(self).update(
            num_objects=whole("num_objects", self.num_objects, 2, MAX_OBJECTS),
            num_messages=whole("num_messages", self.num_messages, 1, MAX_MESSAGES),
            length=whole("length", self.length, 1, MAX_LENGTH),
            noise=real("noise", self.noise, 0, 1),
            cost=real("cost", self.cost, 0),
        )

    @property
    def max_steps(self) -> int:
        return self.length + 1

    @cached_property
    def observation_sizes(self) -> tuple[int, int]:
        return self.num_objects + self.max_steps, self.num_messages + self.max_steps

    @property
    def action_counts(self) -> tuple[int, int]:
        return self.num_messages, self.num_objects

    @cached_property
    def channel(self) -> Channel:
        sender, receiver = self.agents
        sizes, hears = {sender: self.num_messages}, {receiver: {sender: 0}}
        return Channel(sizes, hears, noise=self.noise, cost=self.cost)

    @property
    def silent_value(self) -> Fraction:
        return Fraction(1, self.num_objects)

    @property
    def optimal_value(self) -> Fraction | float | None:
        """Each object with a word of its own is named, so the best team gives out the cheapest.

        With noise and several messages the best code has no formula, unless every word is used.
        """
        objects, size, length = self.num_objects, self.num_messages, self.length
        if not (self.noise or self.cost):
            return Fraction(min(objects, size**length), objects)
        if self.noise and length > 1:
            intact = (1 - self.noise + self.noise / size) ** length
            all_used = objects >= size**length and not self.cost
            return size**length * intact / objects if all_used else None
        total, left = 1.0, objects - 1  # the word of zeros is free
        for paid in range(1, length + 1):
            words = min(left, math.comb(length, paid) * (size - 1) ** paid)
            total, left = total + words * max(0, 1 - self.noise - paid * self.cost), left - words
        return total / objects

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any]]:
        return (rng.integers(self.num_objects, size=shape),)

    def outcomes(self) -> tuple[NDArray[Any]]:
        return (np.arange(self.num_objects),)

    def start(self, target: PerGame) -> State:
        return 0, target, -1

    def step(self, state: State, actions: tuple[PerGame, PerGame]) -> tuple[State, Any, Any]:
        (step, target, _), (message, guess) = state, actions
        over = step == self.length
        return (step + 1, target, message), over * (guess == target), over

    def observe(self, state: State, agent: int) -> PerGame:
        """The object for the sender, the last message for the receiver; then the step. One-hot."""
        step, target, message = state
        seen = one_hot(message, self.num_messages) if agent else one_hot(target, self.num_objects)
        return concatenate([seen, one_hot(step, self.max_steps)])

    def meanings(self, agent: int, observations: Observations) -> dict[str, NDArray[Any]]:
        return {} if agent else {"object": observations[:, : self.num_objects].argmax(axis=1)}

    def scene(self, state: State, actions: tuple[int, int] | None) -> Any:
        from metarl_envs.games.lewis.frames import LewisScene  # Pillow loads only when needed

        guess = None if actions is None else actions[1]
        return LewisScene(self.num_objects, self.length, *state, guess)
