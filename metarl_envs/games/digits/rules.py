"""The colour-digit and multi-step games (Foerster et al., 2016)."""

import os
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from metarl_envs.arrays import concatenate, one_hot, take
from metarl_envs.checks import one_of, real
from metarl_envs.files import expanded
from metarl_envs.games.channel import Channel
from metarl_envs.games.digits.images import SPLITS, Digits, load_digits
from metarl_envs.games.protocol import Observations, PerGame, State


@dataclass(frozen=True)
class _DigitRules:
    """Two agents each see an image of their own, and send each other one bit a step.

    A state is the step, the bit that each agent last heard, each one's image, then any colours.
    """

    split: str = "train"
    """Which images are dealt: "train" or "test"."""
    mnist: str | None = None
    """A folder with MNIST's standard files. By default, scikit-learn's 8×8 digits."""
    noise: float = 0.0
    """The chance that a bit is replaced by one drawn uniformly."""
    cost: float = 0.0
    """Taken from the reward for each bit of 1."""

    agents: ClassVar[tuple[str, str]] = ("agent_0", "agent_1")
    observation_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    held_out: ClassVar[dict[str, str]] = {"split": "test"}
    max_steps: ClassVar[int]
    num_actions: ClassVar[int]
    colours: ClassVar[int]

    def __post_init__(self) -> None:
        if not isinstance(self.mnist, str | os.PathLike | None):
            raise TypeError(f"mnist must be the path of a folder, got {self.mnist!r}")
        vars(self).update(  # the whole path, so that a stored run finds it from anywhere
            mnist=None if self.mnist is None else str(expanded(self.mnist).resolve()),
            noise=real("noise", self.noise, 0, 1),
            cost=real("cost", self.cost, 0),
        )
        vars(self)["_digits"] = load_digits(self.mnist, one_of("split", self.split, SPLITS))

    @property
    def digits(self) -> Digits:
        return vars(self)["_digits"]  # type: ignore[no-any-return]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """(colours, height, width) of the picture with which an observation begins."""
        return self.colours, *self.digits.shape

    @property
    def _picture_size(self) -> int:
        return self.colours * int(self.digits.pixels.shape[1])

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self._picture_size + 2 + self.max_steps,) * 2

    @property
    def action_counts(self) -> tuple[int, ...]:
        return (2 * self.num_actions,) * 2

    @cached_property
    def channel(self) -> Channel:
        first, second = self.agents
        hears = {first: {second: self._picture_size}, second: {first: self._picture_size}}
        return Channel({first: 2, second: 2}, hears, noise=self.noise, cost=self.cost)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
        images = rng.integers(len(self.digits.labels), size=(2, *shape))
        return *images, *rng.integers(self.colours, size=(2, *shape))

    def start(self, *images_and_colours: PerGame) -> State:
        return 0, -1, -1, *images_and_colours

    def step(self, state: State, actions: tuple[PerGame, PerGame]) -> tuple[State, Any, Any]:
        step, _, _, *dealt = state
        (bit_0, answer_0), (bit_1, answer_1) = (divmod(a, self.num_actions) for a in actions)
        over = step == self.max_steps - 1
        reward = self.earned(state, 0, answer_0) + self.earned(state, 1, answer_1)
        return (step + 1, bit_1, bit_0, *dealt), over * reward, over

    def earned(self, state: State, agent: int, answer: PerGame) -> PerGame:
        """One agent's part of the team's reward, were this the last step."""
        raise NotImplementedError

    def dealt(self, state: State, agent: int) -> tuple[PerGame, PerGame]:
        """The digit in an agent's image, and its colour."""
        return take(self.digits.labels, state[3 + agent]), state[5 + agent]

    def observe(self, state: State, agent: int) -> PerGame:
        """The picture, then the other's last bit and the step, each one-hot."""
        image, colour = self.digits.seen(state[3 + agent]), one_hot(state[5 + agent], self.colours)
        picture = (colour[..., None] * image[..., None, :]).reshape(*image.shape[:-1], -1)
        parts = [picture, one_hot(state[1 + agent], 2), one_hot(state[0], self.max_steps)]
        return concatenate(parts)

    def meanings(self, agent: int, observations: Observations) -> dict[str, NDArray[Any]]:
        planes = observations[:, : self._picture_size].reshape(len(observations), self.colours, -1)
        digits = self.digits.labels_of(planes.sum(axis=1))
        if self.colours == 1:
            return {"digit": digits}
        return {"digit": digits, "parity": digits % 2, "colour": planes.sum(axis=2).argmax(axis=1)}

    def scene(self, state: State, actions: tuple[int, int] | None) -> Any:
        from metarl_envs.games.digits.frames import DigitScene  # Pillow loads only when needed

        return DigitScene(self, state, actions)


@dataclass(frozen=True)
class ColourDigitRules(_DigitRules):
    """Each agent sees a red or green digit and sends one bit; parity is worth twice colour."""

    name: ClassVar[str] = "colour_digit_v0"
    goal: ClassVar[str] = "Each answers 0 or 1. The other's parity is worth 2, and its colour 1."
    max_steps: ClassVar[int] = 2
    num_actions: ClassVar[int] = 2
    colours: ClassVar[int] = 2

    def earned(self, state: State, agent: int, answer: PerGame) -> PerGame:
        """2 (−1)^(answer + own colour + other's digit) + (−1)^(answer + own digit + its colour)."""
        digit, colour = self.dealt(state, agent)
        others_digit, others_colour = self.dealt(state, 1 - agent)
        return 2 * _sign(answer + colour + others_digit) + _sign(answer + digit + others_colour)

    @property
    def optimal_value(self) -> Fraction | None:
        """Each sends its parity and earns 2; the colour's term is then ±1 with mean 0."""
        return None if self.noise or self.cost else Fraction(4)

    @property
    def silent_value(self) -> Fraction:
        """Each bets on the commoner parity."""
        return Fraction(4 * abs(int(_sign(self.digits.labels).sum())), len(self.digits.labels))


@dataclass(frozen=True)
class MultiStepDigitsRules(_DigitRules):
    """Each agent sees a digit, sends a bit at each of four steps, and then names the other's."""

    name: ClassVar[str] = "multi_step_digits_v0"
    goal: ClassVar[str] = "At the last step, each earns 0.5 for naming the other's digit."
    max_steps: ClassVar[int] = 5
    num_actions: ClassVar[int] = 10
    colours: ClassVar[int] = 1

    def earned(self, state: State, agent: int, answer: PerGame) -> PerGame:
        return 0.5 * (answer == self.dealt(state, 1 - agent)[0])

    @property
    def optimal_value(self) -> Fraction | None:
        return None if self.noise or self.cost else Fraction(1)

    @property
    def silent_value(self) -> Fraction:
        """Each names the commonest digit."""
        return Fraction(int(np.bincount(self.digits.labels).max()), len(self.digits.labels))


def _sign(exponent: PerGame) -> PerGame:
    return 1 - 2 * (exponent % 2)
