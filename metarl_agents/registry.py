"""The learning algorithms: ours, those of installed packages, and any class of the user's."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from metarl_agents.importing import import_object
from metarl_envs.checks import one_of

ENTRY_POINTS = "metarl.algorithms"


class Trainer(Protocol):
    """An algorithm. It is built as `Trainer(env, config, **modules)`, and does no I/O.

    `Trainer.Config` is a dataclass with at least `seed` and `iterations`. These are optional:

    - `finished`: whether to stop; by default, once `config.iterations` are done.
    - `summary()`: final scores; by default the last row of metrics.
    - `curves`: the metrics to plot, of which the first is shown on the progress bar.
    - `training_only`: prefixes of the state's keys that a slim copy leaves out.
    - `modules`: names of keyword arguments that are objects, not settings, such as "policy".
    - `uses_lanes = True`: `env` is then an `rl.EnvSource`, not the env itself.
    - `reads_rewards = True`: rewards are inputs of the policy, so their scale has a meaning.
    - `any_size = True`: a trained agent also plays envs of other sizes.
    - `default_env`: the id to train on where none is given.
    - `Config.for_env(env, preset, **settings)`: the config with defaults that suit `env`.
    """

    def step(self) -> dict[str, float]:
        """Train one iteration, and give its metrics."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors, arrays and JSON values, nested in any way: enough to resume bit for bit."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


def _found(part: str | type) -> Any:
    return resolve_name(part) if isinstance(part, str) else part


def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


@dataclass(frozen=True)
class Algorithm:
    """An algorithm's classes. Ours are imported on demand, since only the trainer needs torch."""

    name: str
    description: str
    config_name: str | type
    trainer_name: str | type
    agent_name: str | type = "metarl_agents.agents.base:Agent"
    default_env: str | None = None

    @property
    def built_in(self) -> bool:
        return isinstance(self.trainer_name, str)

    @property
    def config(self) -> Any:
        """The dataclass of settings."""
        return _found(self.config_name)

    @property
    def trainer(self) -> Any:
        """The class that follows `Trainer`."""
        return _found(self.trainer_name)

    @property
    def agent(self) -> Any:
        """The class that `load` gives."""
        return _found(self.agent_name)

    @property
    def title(self) -> str:
        """The name in running text."""
        return str(self.agent_name).rpartition(":")[2] if self.built_in else self.name


_MDP, _RIDDLE = "metarl/TabularMDP-v0", "metarl/SwitchRiddle-v0"
_FAMILIES = {"maml": ("maml", _MDP), "memory": ("memory", _MDP), "comm": ("teams", _RIDDLE)}
"""For each package of algorithms: the module of its agents, and its default env."""
_OTHER_DEFAULT_ENVS = {"rl2": "metarl/BernoulliBandit-v0"}
_OURS = {
    "maml": ("maml.trainer:MAML", "learns a policy that a few gradient steps adapt to a new task"),
    "meta-sgd": ("maml.meta_sgd:MetaSGD", "MAML that also learns a step size for each weight"),
    "anil": ("maml.anil:ANIL", "MAML in which only the last layer adapts"),
    "cavia": ("maml.cavia:CAVIA", "MAML in which only a vector of context inputs adapts"),
    "promp": ("maml.promp:ProMP", "MAML with a low-variance meta-gradient and clipped steps"),
    "rl2": ("memory.rl2:RL2", "a recurrent policy that adapts in its memory, over a trial"),
    "rl3": ("memory.rl3:RL3", "RL2 that also sees Q-values estimated from the trial so far"),
    "rial": ("comm.rial:RIAL", "a team learns what to say by Q-learning"),
    "dial": ("comm.dial:DIAL", "a team learns what to say by gradients through the channel"),
}


def _ours(name: str, place: str, description: str) -> Algorithm:
    package, title = place.partition(".")[0], place.partition(":")[2]
    agents, default_env = _FAMILIES[package]
    default_env = _OTHER_DEFAULT_ENVS.get(name, default_env)
    return Algorithm(
        name,
        description,
        f"metarl_agents.{package}.config:{title}Config",
        f"metarl_agents.{place}Trainer",
        f"metarl_agents.agents.{agents}:{title}",
        default_env,
    )


ALGORITHMS = {name: _ours(name, *row) for name, row in _OURS.items()}


def installed_algorithms() -> dict[str, Any]:
    """The entry points that installed packages have added, by name. None is imported."""
    from importlib.metadata import entry_points

    return {p.name: p for p in entry_points(group=ENTRY_POINTS) if p.name not in ALGORITHMS}


def registered(name: str) -> Algorithm | None:
    """The algorithm of that name, if it is ours or installed. Safe for a name from a file."""
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if (point := installed_algorithms().get(name)) is None:
        return None
    return dataclasses.replace(_of_class(point.load()), name=name)


def find_algorithm(given: "str | type | Algorithm") -> Algorithm:
    """The algorithm that a user gave: a name, `FILE.py:Class`, `MODULE:Class`, or the class."""
    if isinstance(given, Algorithm):
        return given
    if not isinstance(given, str):
        return _of_class(given)
    if ":" in given:
        return _of_class(import_object(given))
    if given.endswith(".py"):
        raise ValueError(f"name the algorithm's class too, as in {given}:Mine")
    if (algorithm := registered(given)) is None:
        return ALGORITHMS[one_of("algorithm", given, [*ALGORITHMS, *installed_algorithms()])]
    return algorithm


def _of_class(cls: Any) -> Algorithm:
    if not isinstance(cls, type):
        raise TypeError(f"an algorithm is a name or a class, got {cls!r:.80}")
    if hasattr(cls, "learn") and (inner := getattr(cls, "algorithm", None)):  # such as MAML
        algorithm = find_algorithm(inner)
        return algorithm if algorithm.built_in else dataclasses.replace(algorithm, agent_name=cls)
    ours = {algorithm.trainer_name: algorithm for algorithm in ALGORITHMS.values()}
    if _path(cls) in ours:
        return ours[_path(cls)]
    _check_form(cls)
    names = [name for name, point in installed_algorithms().items() if point.value == _path(cls)]
    name = names[0] if names else cls.__name__
    if name in ALGORITHMS:
        raise ValueError(f"{name} is the name of one of our algorithms; call the class otherwise")
    description = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    parent = next((ours[_path(base)] for base in cls.__mro__ if _path(base) in ours), None)
    return Algorithm(
        name,
        description,
        cls.Config,  # type: ignore[attr-defined]
        cls,
        Algorithm.agent_name if parent is None else parent.agent_name,
        getattr(cls, "default_env", None) or getattr(parent, "default_env", None),
    )


def _check_form(cls: type) -> None:
    methods = ("step", "state_dict", "load_state_dict")
    lacking = [f"a method {name}" for name in methods if not callable(getattr(cls, name, None))]
    config = getattr(cls, "Config", None)
    if isinstance(config, type) and dataclasses.is_dataclass(config):
        names = {field.name for field in dataclasses.fields(config)}
        lacking += [f"a field Config.{n}" for n in ("seed", "iterations") if n not in names]
    else:
        lacking.append("a dataclass Config")
    if lacking:
        raise TypeError(f"{cls.__name__} is not an algorithm: it needs {', '.join(lacking)}")


def shipped_agents() -> dict[str, Path]:
    """The trained agents that come with the package: name -> run folder."""
    configs = sorted(Path(__file__).parent.glob("shipped/*/config.json"))
    return {config.parent.name: config.parent for config in configs}
