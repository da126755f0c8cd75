"""The suites that a command line names: built-in ones, the user's own, or one made for an env."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from metarl_agents.benchmark import SUITES, AdaptationSuite, GameSuite, Suite, TrialSuite
from metarl_agents.benchmark.env_suite import maker, name_of_env
from metarl_agents.benchmark.suites import find_suite
from metarl_agents.importing import cause_of, import_object, imported_id
from metarl_agents.rl.envs import EnvSource
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.checks import one_of

_TASKS, _GAMES = 100, 1000


@dataclass(frozen=True)
class EnvFlags:
    """The flags that make a suite of an env."""

    episodes: int | None = None
    adapt: bool = False
    metric: str | None = None
    env_args: Mapping[str, Any] = field(default_factory=dict)

    def suite_of(self, env: Any, num_tasks: int | None) -> Suite:
        name = name_of_env(env).rpartition("/")[2]
        options: dict[str, Any] = {"env_args": self.env_args, "metric": self.metric or "return"}
        if _is_game(env, self.env_args):
            if self.episodes is not None or self.adapt:
                raise ValueError(f"{name} is a game, which takes no --episodes and no --adapt")
            return GameSuite(name, env, num_tasks=num_tasks or _GAMES, **options)
        if self.episodes is None:
            raise ValueError(f"{name} is an env; say how many --episodes to play on each task")
        kind = AdaptationSuite if self.adapt else TrialSuite
        name = f"{name}-{'adapt-' * self.adapt}{self.episodes}"
        return kind(name, env, episodes=self.episodes, num_tasks=num_tasks or _TASKS, **options)


def _is_game(env: Any, arguments: Mapping[str, Any]) -> bool:
    if isinstance(env, str):
        return one_of("env id", env, [*GAMES, *gym.registry]) in GAMES
    try:
        return hasattr(EnvSource(maker(env, arguments)).env, "possible_agents")
    except Exception as error:
        raise ValueError(
            "a suite must be a name, an env id, a suite of your own or a function that makes an"
            f" env, but calling {name_of_env(env)} gave {cause_of(error)}"
        ) from error


def resolve_suites(text: str, flags: EnvFlags, num_tasks: int | None) -> list[Suite]:
    """Names, patterns, env ids and `MODULE:NAME`, separated by commas."""
    suites: list[Suite] = []
    for item in map(str.strip, text.split(",")):
        for name in fnmatch.filter(SUITES, item) or [item]:
            suite = _suite(name, flags, num_tasks)
            if any(other.name == suite.name and other != suite for other in suites):
                raise ValueError(f"two of the suites are called {suite.name}; rename one")
            suites += [] if suite in suites else [suite]
    return suites


def _suite(text: str, flags: EnvFlags, num_tasks: int | None) -> Suite:
    module, name = ":" in text, imported_id(text)
    is_id = name in gym.registry or name in GAMES or "/" in name or (module and "-" in name)
    target = import_object(text) if module and not is_id else name
    if is_id or callable(target) or hasattr(target, "step"):
        suite = flags.suite_of(target, num_tasks)
    else:
        suite = find_suite(target)
        if flags != EnvFlags():
            raise ValueError(
                f"{suite.name} is a suite, with settings of its own; --episodes, --adapt, --metric"
                " and --env-args are for an env's id or function"
            )
    if suite.name not in SUITES:
        try:
            suite.make_env()  # the first call of the user's own code
        except Exception as error:
            raise ValueError(f"{text}: cannot make {suite.env_id}: {cause_of(error)}") from error
    return suite
