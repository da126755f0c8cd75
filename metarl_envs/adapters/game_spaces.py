"""What a game's three forms share: its spaces, its frames, and what it says about itself."""

import dataclasses
from fractions import Fraction
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl_envs import rendering
from metarl_envs.games.channel import Channel
from metarl_envs.games.protocol import State, full_state
from metarl_envs.games.table import RULES
from metarl_envs.games.values import Strategy, exact_value


def box(rules: Any, *shape: int) -> spaces.Box:
    low, high = getattr(rules, "observation_range", (-np.inf, np.inf))
    return spaces.Box(low, high, shape, np.float32)


def first_state(rules: Any) -> State:
    """The start of some single game, which shows the shapes of all."""
    draws = rules.draw(np.random.default_rng(0), (1,))
    return rules.start(*(part.tolist()[0] for part in draws))  # type: ignore[no-any-return]


def state_space(rules: Any) -> spaces.Box:
    return box(rules, full_state(rules, first_state(rules)).size)


def result_names(rules: Any) -> list[str]:
    return list(rules.results(first_state(rules))) if hasattr(rules, "results") else []


def game_frame(mode: str | None, rules: Any, state: State, actions: Any) -> Any:
    """`actions` are those that ended the game in `state`, or None while it runs."""
    if hasattr(rules, "scene"):
        return rendering.frame(mode, rules.scene(state, actions))
    from metarl_envs.games.frames import PlainScene  # Pillow loads only when it is needed

    return rendering.frame(mode, PlainScene(rules, state, actions is not None))


ZERO_UNLESS_STATED = ("noise", "cost")


class Described:
    """The facts that an env passes on from its rules."""

    rules: Any

    @property
    def channel(self) -> Channel | None:
        return getattr(self.rules, "channel", None)

    @property
    def anonymous(self) -> bool:
        """Whether a team must keep its members from knowing their places among the agents."""
        return getattr(self.rules, "anonymous", False)

    @property
    def optimal_value(self) -> Fraction | float | None:
        """The expected return that no team exceeds, or None if it is not known."""
        return getattr(self.rules, "optimal_value", None)

    @property
    def silent_value(self) -> Fraction | float | None:
        """The best expected return without messages, or None if it is not known."""
        return getattr(self.rules, "silent_value", None)

    def exact_value(self, strategy: Strategy) -> Fraction | float | None:
        """A deterministic team's expected return; None if there are too many games to play."""
        return exact_value(strategy, self.rules)

    @property
    def env_id(self) -> str | None:
        """The id under which the rules are registered, if they are."""
        return next((name for name, rules in RULES.items() if rules is type(self.rules)), None)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that make this game again, without a `noise` or `cost` at a default of 0."""
        return {
            field.name: value
            for field in dataclasses.fields(self.rules)
            for value in [getattr(self.rules, field.name)]
            if field.name not in ZERO_UNLESS_STATED or value != 0 or field.default != 0
        }
