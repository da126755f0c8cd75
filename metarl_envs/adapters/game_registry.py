"""A game's three forms under the names that PettingZoo users expect, and its registration."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pettingzoo
from gymnasium.vector import AutoresetMode

from metarl_envs.adapters.game_aec import AECGame
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.adapters.game_table import batched
from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.checks import known_keys
from metarl_envs.games.protocol import checked_game
from metarl_envs.games.table import RULES as RULES

_GAMES_TRIED, _STEPS_TRIED = 16, 64


@dataclass(frozen=True)
class Forms:
    """A game's envs. Each takes the fields of the rules, and `render_mode`."""

    rules: type[Any]

    def read(self, arguments: dict[str, Any]) -> Any:
        """The rules that `arguments` describe."""
        fields = [field.name for field in dataclasses.fields(self.rules)]
        name = getattr(self.rules, "name", self.rules.__name__)
        known_keys(f"argument of {name}", arguments, [*fields, "render_mode"])
        return self.rules(**arguments)

    def parallel_env(self, *, render_mode: str | None = None, **arguments: Any) -> ParallelGame:
        return ParallelGame(self.read(arguments), render_mode)

    def env(self, **arguments: Any) -> AECGame:
        """The AEC form, which checks actions and the order of calls itself."""
        return AECGame(self.parallel_env(**arguments))

    def vector_env(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> VectorGame:
        return batched(checked_game(self.read(arguments)), num_envs, autoreset_mode, render_mode)


GAMES: dict[str, Callable[..., ParallelGame]] = {
    env_id: Forms(rules).parallel_env for env_id, rules in RULES.items()
}
"""Each id's function that makes the Parallel env."""


def register_game(env_id: str, rules: type[Any]) -> Forms:
    """Serve a game by id, to `pettingzoo.make` and the `metarl` command, and give its forms.

    It is first tried out for a few games, unless it has an argument without a default.
    """
    if not (isinstance(rules, type) and dataclasses.is_dataclass(rules)):
        raise TypeError(f"a game's rules are a dataclass (the class itself), got {rules!r}")
    if not isinstance(env_id, str):
        raise TypeError(f"env_id must be a name such as 'mine/Name-v0', got {env_id!r}")
    if env_id.startswith("metarl/") and RULES.get(env_id) is not rules:
        raise ValueError(f"ids under 'metarl/' are reserved, got {env_id!r}; try 'mine/Name-v0'")
    forms, fields = Forms(rules), dataclasses.fields(rules)
    missing = dataclasses.MISSING
    if not any(field.default is missing and field.default_factory is missing for field in fields):
        _try_out(forms)
    return _register(env_id, forms)


def _try_out(forms: Forms) -> None:
    """Agents train on arrays and are played on scalars, so the rules must agree on the two."""
    single, batch, rng = forms.parallel_env(), forms.vector_env(1), np.random.default_rng(0)
    for seed in range(_GAMES_TRIED):
        single.reset(seed=seed)
        batch.reset(seed=seed)
        for step in range(1, min(single.max_cycles, _STEPS_TRIED) + 1):
            actions = rng.integers(single.rules.action_counts).tolist()
            seen, rewards, over, *_ = single.step(dict(zip(single.agents, actions, strict=True)))
            rows, *outcome = batch.step([actions])[:3]
            name = single.possible_agents[0]
            pairs: list[Any] = [
                (own, row[: len(own)]) for own, row in zip(seen.values(), rows[0], strict=True)
            ]
            pairs += zip((np.mean([*rewards.values()]), over[name]), outcome, strict=True)
            if not all(np.allclose(*pair) for pair in pairs):
                raise ValueError(
                    f"{forms.rules.__name__} plays step {step} differently on Python numbers and "
                    "on arrays; mind that ~True is -2, and that True + True is 2 only in Python"
                )
            if over[name]:
                break
            if step == single.max_cycles:
                raise ValueError(f"{forms.rules.__name__} is not over after max_steps={step} steps")


def _register(env_id: str, forms: Forms) -> Forms:
    if hasattr(pettingzoo, "register"):  # from PettingZoo 1.27
        pettingzoo.register("parallel", env_id, forms.parallel_env)
        pettingzoo.register("aec", env_id, forms.env)
    RULES[env_id], GAMES[env_id] = forms.rules, forms.parallel_env
    return forms


def register_games() -> None:
    for env_id, rules in RULES.items():
        _register(env_id, Forms(rules))
