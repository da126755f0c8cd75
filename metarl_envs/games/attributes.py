"""The attribute-value game of EGG (Chaabouni et al. 2020), played for a reward."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from metarl_envs.arrays import Array, concatenate, maximum, one_hot, take, where
from metarl_envs.checks import one_of, real, whole
from metarl_envs.games.channel import Channel
from metarl_envs.games.lewis.rules import MAX_LENGTH, MAX_MESSAGES
from metarl_envs.games.protocol import PerGame
from metarl_envs.streams import frozen_samplers, generator

MAX_ATTRIBUTES, MAX_VALUES, MAX_COMBINATIONS = 20, 1_024, 2**20
_HELD_OUT_ONE_IN = 5

State = tuple[PerGame, PerGame, PerGame, PerGame]
"""Steps gone by, the object's row in `objects`, the message to hear or −1, and right answers."""


@dataclass(frozen=True)
class AttributesRules:
    """The sender sends `length` messages about an object. The receiver then names its attributes.

    It names one a step, so that its actions do not grow with the number of combinations.
    """

    attributes: int = 3
    values: int = 4
    num_messages: int = 4
    length: int = 3
    split: str = "train"
    """Which combinations are dealt: "train", the fifth that is held out ("test"), or "all"."""
    noise: float = 0.0
    """The chance that a message is replaced by one drawn uniformly."""
    cost: float = 0.0
    """Taken from the reward for each message other than 0."""

    name: ClassVar[str] = "attributes_v0"
    agents: ClassVar[tuple[str, str]] = ("sender_0", "receiver_0")
    observation_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    held_out: ClassVar[dict[str, str]] = {"split": "test"}

    def __post_init__(self) -> None:
        vars(self).update(
            attributes=whole("attributes", self.attributes, 2, MAX_ATTRIBUTES),
            values=whole("values", self.values, 2, MAX_VALUES),
            num_messages=whole("num_messages", self.num_messages, 1, MAX_MESSAGES),
            length=whole("length", self.length, 1, MAX_LENGTH),
            split=one_of("split", self.split, ("train", "test", "all")),
            noise=real("noise", self.noise, 0, 1),
            cost=real("cost", self.cost, 0),
        )
        whole("values ** attributes", self.values**self.attributes, 1, MAX_COMBINATIONS)

    @cached_property
    def objects(self) -> Array:
        """(objects, attributes): the split's combinations, in order.

        Those with one value throughout are never held out, so training shows every value.
        """
        every = np.indices((self.values,) * self.attributes, np.int16)
        every = every.reshape(self.attributes, -1).T
        mixed = np.flatnonzero((every != every[:, :1]).any(axis=1))
        order = frozen_samplers(generator(0, "held-out attributes")).permutation(mixed)
        held = np.isin(np.arange(len(every)), order[: max(1, len(every) // _HELD_OUT_ONE_IN)])
        return every[(held == (self.split == "test")) | (self.split == "all")]

    @property
    def max_steps(self) -> int:
        return self.length + self.attributes

    @property
    def observation_sizes(self) -> tuple[int, int]:
        rest = 1 + self.max_steps
        return self.attributes * self.values + rest, self.num_messages + rest

    @property
    def action_counts(self) -> tuple[int, int]:
        return self.num_messages, self.values

    @cached_property
    def channel(self) -> Channel:
        sender, receiver = self.agents
        sizes, hears = {sender: self.num_messages}, {receiver: {sender: 1}}
        return Channel(sizes, hears, turn=0, noise=self.noise, cost=self.cost)

    @property
    def silent_value(self) -> Fraction:
        """The receiver names each attribute's commonest value."""
        right = sum(int(np.bincount(column).max()) for column in self.objects.T)
        return Fraction(right, self.objects.size)

    @property
    def optimal_value(self) -> Fraction | None:
        """Known if each combination, held out or not, can have a clear, free word of its own."""
        enough = self.num_messages**self.length >= self.values**self.attributes
        return Fraction(1) if enough and not (self.noise or self.cost) else None

    def draw(self, rng: Any, shape: tuple[int, ...]) -> tuple[Array]:
        return (rng.integers(len(self.objects), size=shape),)

    def outcomes(self) -> tuple[Array]:
        return (np.arange(len(self.objects)),)

    def start(self, row: PerGame) -> State:
        return 0, row, -1, 0

    def mover(self, state: State) -> PerGame:
        return where(state[0] < self.length, 0, 1)

    def step(self, state: State, action: PerGame) -> tuple[State, PerGame, PerGame]:
        steps, row, _, right = state
        asked = steps - self.length
        value = take(self.objects.ravel(), row * self.attributes + maximum(asked, 0))
        correct = (asked >= 0) & (action == value)
        after = steps + 1, row, where(asked < 0, action, -1), right + correct
        return after, correct / self.attributes, steps + 1 == self.max_steps

    def results(self, state: State) -> dict[str, PerGame]:
        return {"success": state[3] == self.attributes}

    def observe(self, state: State, agent: int) -> Array:
        """Whether it is on turn; the attributes or else the last message; the step. One-hot."""
        steps, row, message, _ = state
        if agent:
            turn, seen = steps * 0, one_hot(message, self.num_messages)
        else:
            turn, seen = self.mover(state), one_hot(take(self.objects, row), self.values)
            seen = seen.reshape(*seen.shape[:-2], -1)
        return concatenate([one_hot(turn, 1), seen, one_hot(steps, self.max_steps)])

    def meanings(self, agent: int, observations: Array) -> dict[str, Array]:
        if agent:
            return {}
        seen = observations[:, 1 : 1 + self.attributes * self.values]
        values = seen.reshape(-1, self.attributes, self.values).argmax(axis=2)
        return {f"attribute_{number}": column for number, column in enumerate(values.T)}

    def scene(self, state: State, action: int | None) -> Any:
        from metarl_envs.games import frames  # Pillow loads only when it is needed

        steps, row, message, right = state
        asked = steps - self.length
        caption = f"The sender sends message {steps + 1} of {self.length}."
        if action is not None:
            right = self.step(state, action)[0][3]
            caption = f"The receiver named {right} of {self.attributes} attributes."
        elif asked >= 0:
            caption = f"The receiver names attribute {asked + 1}, with {right} right so far."
        rows = {
            "The sender sees": [(value, frames.BLUE) for value in self.objects[row].tolist()],
            "The receiver hears": [frames.BLANK if message < 0 else (message, frames.GOLD)],
        }
        return frames.CardScene(frames.step_title(steps, self.max_steps, action), rows, caption)
