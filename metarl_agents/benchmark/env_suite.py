"""What every suite has: an env, the env to train on, and a metric."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym

from metarl_agents.benchmark.checksums import CHECKSUMS
from metarl_agents.benchmark.meters import RETURN, check_metric
from metarl_agents.benchmark.plans import Entrant, Plan, Request
from metarl_agents.importing import imported_id
from metarl_agents.results.records import Kind, Split
from metarl_agents.rl.envs import MAX_ENVS, EnvSource
from metarl_envs import DISTRIBUTIONS
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.checks import known_keys, one_of, whole


@dataclass(frozen=True)
class Suite(ABC):
    """The base of the suites of tasks and of games."""

    name: str
    env: Any
    """An id, a function that makes the env, or the env itself."""
    _: KW_ONLY
    num_tasks: int = 1000
    env_args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    train_env: Any = None
    """The env to train on, if it is another."""
    train_args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Its arguments. Without `train_env`, those that take the place of some of `env_args`."""
    metric: str = RETURN
    """Or a key of `info`."""
    reduce: str = "max"
    """How that key's values in an episode become one: max, min, last, sum or mean."""
    optimal: Any = None
    """The best value of an episode: a number, or a function of the task."""
    lanes: int = 32
    """The most envs that are alive at once in a process, unless the env is one of ours."""

    kind: ClassVar[Kind]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"a suite's name must be some text, got {self.name!r}")
        whole("num_tasks", self.num_tasks, 1)
        whole("lanes", self.lanes, 1, MAX_ENVS)
        check_metric(self.metric, self.reduce)
        vars(self).update(env_args=dict(self.env_args), train_args=dict(self.train_args))
        self._maker(training=False), self._maker(training=True)  # each checks what it is given

    @property
    @abstractmethod
    def description(self) -> str:
        """What is scored, in words."""

    @abstractmethod
    def untrained(self, seed: int) -> Any:
        """The control: the usual agent for such a suite, before any training."""

    @abstractmethod
    def plan(self, entrant: Entrant, request: Request, source: EnvSource) -> Plan:
        """The work of scoring an agent, or an error if the agent cannot play this suite."""

    @property
    def env_id(self) -> str:
        return name_of_env(self.env)

    @property
    def shifted(self) -> bool:
        """Whether agents are to train on another env than the one that they are tested on."""
        return self._given(training=True) != self._given(training=False)

    def make_env(self) -> Any:
        return EnvSource(self._maker(training=False)).env

    def make_training_env(self) -> Any:
        return EnvSource(self._maker(training=True)).env

    def source(self, split: Split) -> EnvSource:
        return EnvSource(self._maker(training=split == "train"), self.lanes)

    def _given(self, *, training: bool) -> tuple[Any, Mapping[str, Any]]:
        if training and self.train_env is not None:
            return self.train_env, self.train_args
        return self.env, {**self.env_args, **(self.train_args if training else {})}

    def _maker(self, *, training: bool) -> Any:
        return maker(*self._given(training=training), game=self.kind in ("game", "riddle"))

    def _metric_in_words(self, of_return: str) -> str:
        return of_return if self.metric == RETURN else f"{self.metric} (an episode's {self.reduce})"

    def _env_in_words(self) -> str:
        shift = f", with training on {in_words(*self._given(training=True))}"
        return in_words(self.env, self.env_args) + (shift if self.shifted else "")

    def _check_pinned(self, split: Split, drawn: str) -> None:
        """Names of built-in suites are reserved, so a pin under this name is this suite's."""
        pinned = CHECKSUMS.get(self.name, {}).get(split, "")
        if not drawn.startswith(pinned):
            raise ValueError(
                f"this installation draws other {split} tasks for {self.name} (checksum"
                f" {drawn[:16]}, pinned {pinned}), so its scores would not be comparable"
            )


def _made(env_id: str, /, **arguments: Any) -> Any:
    env = gym.make(env_id, **arguments)
    return env.unwrapped if env_id in DISTRIBUTIONS else env


def maker(env: Any, arguments: Mapping[str, Any], *, game: bool = False) -> Any:
    """What an `EnvSource` takes: a function of no arguments, or the object itself."""
    if isinstance(env, str) and not game:
        env_id = one_of("env id", imported_id(env), gym.registry)
        if is_dataclass(distribution := DISTRIBUTIONS.get(env_id)):
            names = [each.name for each in fields(distribution)]
            known_keys("key of env_args", arguments, [*names, "time_feature"])
        return partial(_made, env_id, **arguments)
    if isinstance(env, str):
        return partial(GAMES[one_of("game id", imported_id(env), GAMES)], **arguments)
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        return partial(env, **arguments)
    if not hasattr(env, "step"):
        raise TypeError(
            f"a suite takes an id, a function that makes an env, or an env; got {env!r}"
        )
    if arguments:
        raise ValueError("env_args need an id or a function; an env object is played as it stands")
    return env


def name_of_env(env: Any) -> str:
    """Its id, or else the name of its function or class."""
    while isinstance(env, partial):
        env = env.func
    if isinstance(env, str):
        return env.rpartition(":")[2]
    name = getattr(env, "__name__", None) or type(getattr(env, "unwrapped", env)).__name__
    return "your env" if name == "<lambda>" else name


def in_words(env: Any, arguments: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"{name_of_env(env)} ({settings})" if settings else name_of_env(env)
