"""The recipes of RIAL and DIAL. This module does not import torch."""

from collections.abc import Mapping
from typing import Any

from metarl_agents.rl.games import Games
from metarl_envs.games.digits.rules import ColourDigitRules, MultiStepDigitsRules

Settings = dict[str, Any]

_LONGEST_CLOCK = 256


def default(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    """One recipe for every game, smooth in its agents, its steps and its observations' size."""
    games = Games(env, 1, given.get("max_steps"))
    steps = min(games.length(), games.max_steps)
    size = games.observation_size / 16
    agents = len(games.agents)
    epochs = 1000 * (agents * steps + size) ** 0.5
    own: Settings
    if algorithm == "RIAL":  # With no gradient to lead to a convention, it needs more games.
        brevity = min(10 / steps, 1)
        batch = _within(64 * agents * brevity**2, 32, 256)
        epochs = _within(2 * epochs, 2_000, max(125_000 / steps, 5_000))
        own = {
            "previous_action": True,
            "trace_decay": round(min((steps / 50) ** 1.5, 0.7), 4),
            "signalling": round(_within((steps / 25) ** 2, 0.15, 1), 3),
            "crowding": round(brevity, 3),
        }
    else:
        brevity = min(4 / steps, 1)
        batch, epochs = _within(128 * (10 / steps) ** 2, 32, 128), _within(epochs, 2_000, 10_000)
        own = {"signalling": float(f"{0.5 * brevity**2 / (1 + size) ** 0.5:.3g}")}
    batch_size = given.get("batch_size") or round(batch)
    return own | {
        "iterations": int(round(epochs, -1)),
        "restarts": 0 if given.get("selection") == "last" else None,
        "batch_size": batch_size,
        "score_games": min(16 * batch_size, 2_048),
        "clock": min(steps, _LONGEST_CLOCK),
        "discount": round(1 - min((steps / 80) ** 2, 2.5 / steps), 4),
        "learning_rate": round(3e-3 / (1 + size) ** 0.2, 5),
    }


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def reference(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    """The paper's network, and its authors' settings for each of their games."""
    rules = getattr(env.unwrapped, "rules", None)
    epochs, noise = (5_000 if len(env.possible_agents) <= 3 else 50_000), 2.0
    if isinstance(rules, ColourDigitRules):
        epochs = 20_000
    elif isinstance(rules, MultiStepDigitsRules):
        epochs, noise = 50_000, 0.5
    settings: Settings = {
        "iterations": epochs,
        "score_every": epochs // 50,
        "score_games": 8_192 if Games(env, 1).native else 500,
        "selection": "last",
        "batch_size": 32,
        "width": 128,
        "depth": 2,
        "previous_action": True,
        "layer_norm": False,
        "epsilon": 0.05,
        "trace_decay": 0.0,
        "target_every": 100,
        "scale_returns": False,
        "signalling": 0.0,
        "optimizer": "rmsprop",
        "learning_rate": 5e-4,
    }
    if algorithm == "RIAL":
        return settings | {"message_epsilon": 0.05, "crowding": 0.0}
    return settings | {"unit": "dru", "channel_noise": noise, "team_value": False}
