"""The learning algorithms: ours, those of installed packages, and any class of the user's."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from metarl_agents.identity import differences, first_few
from metarl_agents.importing import import_object
from metarl_envs.checks import one_of

ENTRY_POINTS = "metarl.algorithms"


def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


@dataclass(frozen=True)
class Algorithm:
    """An algorithm's classes. Ours are imported on demand, since only the trainer needs torch."""

    name: str
    description: str
    config_name: str | type
    trainer_name: str | type
    default_env: str | None = None
    parent: str | None = None
    """The name of the algorithm of ours that it is, or that it extends."""

    @property
    def built_in(self) -> bool:
        return isinstance(self.trainer_name, str)

    @property
    def config(self) -> Any:
        """The dataclass of settings."""
        name = self.config_name
        return resolve_name(name) if isinstance(name, str) else name

    @property
    def trainer(self) -> Any:
        """A subclass of `Agent`, or a plain class with `step` and a state."""
        name = self.trainer_name
        return resolve_name(name) if isinstance(name, str) else name

    @property
    def title(self) -> str:
        """The name in running text."""
        return str(self.trainer_name).rpartition(":")[2] if self.built_in else self.name

    @property
    def modules(self) -> tuple[str, ...]:
        """The keywords that are objects, not settings."""
        names = getattr(self.trainer, "modules", ())  # an nn.Module has a method so called
        return tuple(names) if isinstance(names, tuple | list) else ()

    def make(self, source: Any, config: Any, keywords: Mapping[str, Any]) -> Any:
        """A new agent on an `EnvSource`. `keywords` are modules, and a subclass's own arguments."""
        if not _is_agent(self.trainer):
            with source.lent():
                adapted = resolve_name("metarl_agents.adapted:Adapted")
                return adapted(source.env, self, config=config, **keywords)
        # A subclass's constructor may name settings, with defaults of its own.
        named = inspect.signature(self.trainer.__init__).parameters
        given = {name: value for name, value in vars(config).items() if name in named}
        if "config" in named or any(each.kind is each.VAR_KEYWORD for each in named.values()):
            given["config"] = config
        with source.lent():
            agent = self.trainer(source.env, **given, **keywords)
        if changes := differences(vars(agent.config), vars(config)):
            raise ValueError(
                f"the constructor of {self.title} sets its own settings ({first_few(changes)}); "
                "have it pass **settings on, and declare other defaults in its Config"
            )
        return agent


def _is_agent(cls: type) -> bool:
    return "metarl_agents.agent:Agent" in map(_path, cls.__mro__)


_MDP, _BANDIT = "metarl/TabularMDP-v0", "metarl/BernoulliBandit-v0"
_RIDDLE, _JUNCTION = "metarl/SwitchRiddle-v0", "metarl/TrafficJunction-v0"
_GRID = "metarl/VariBADGrid-v0"
_OURS = {
    "maml": ("maml.trainer:MAML", _MDP, "a policy that a few gradient steps adapt to a new task"),
    "meta-sgd": ("maml.meta_sgd:MetaSGD", _MDP, "MAML that learns a step size for each weight"),
    "anil": ("maml.anil:ANIL", _MDP, "MAML in which only the last layer adapts"),
    "cavia": ("maml.cavia:CAVIA", _MDP, "MAML in which only a vector of context inputs adapts"),
    "promp": ("maml.promp:ProMP", _MDP, "MAML with a low-variance meta-gradient and clipped steps"),
    "rl2": ("memory.rl2:RL2", _BANDIT, "a recurrent policy that adapts in its memory"),
    "rl3": ("memory.rl3:RL3", _MDP, "RL2 that also sees Q-values estimated from the trial so far"),
    "varibad": ("memory.varibad:VariBAD", _GRID, "a policy that acts on a learned belief"),
    "multi-task-ppo": ("memory.multi_task:MultiTaskPPO", _GRID, "no memory, and maybe the task"),
    "rial": ("comm.rial:RIAL", _RIDDLE, "a team learns what to say by Q-learning"),
    "dial": ("comm.dial:DIAL", _RIDDLE, "a team learns to talk by gradients through the channel"),
    "ippo": ("teams.ippo:IPPO", _RIDDLE, "a team learns by PPO, each agent with its own critic"),
    "mappo": ("teams.mappo:MAPPO", _RIDDLE, "IPPO with a critic that sees the whole game"),
    "dial-ppo": ("teams.dial_ppo:DialPPO", "metarl/Attributes-v0", "PPO with DIAL's gradients"),
    "commnet": ("teams.commnet:CommNet", _JUNCTION, "PPO agents hear the mean of others' vectors"),
    "ic3net": ("teams.ic3net:IC3Net", _JUNCTION, "CommNet with gates, and each agent's own reward"),
    "tarmac": ("teams.tarmac:TarMAC", _JUNCTION, "PPO agents attend to each other's vectors"),
}
"""Each one's class, default env and description. Its config is in its package's `config`."""


def _ours(name: str, place: str, default_env: str, description: str) -> Algorithm:
    config = f"metarl_agents.{place.partition('.')[0]}.config:{place.partition(':')[2]}Config"
    return Algorithm(name, description, config, f"metarl_agents.{place}", default_env, name)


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
    ours = {algorithm.trainer_name: algorithm for algorithm in ALGORITHMS.values()}
    if _path(cls) in ours:
        return ours[_path(cls)]
    _check_form(cls)
    names = [name for name, point in installed_algorithms().items() if point.value == _path(cls)]
    name = names[0] if names else cls.__name__
    if name in ALGORITHMS:
        raise ValueError(f"{name} is the name of one of our algorithms; call the class otherwise")
    parent = next((ours[_path(base)] for base in cls.__mro__ if _path(base) in ours), None)
    return Algorithm(
        name,
        inspect.cleandoc(cls.__doc__ or "").partition("\n")[0],
        cls.Config,  # type: ignore[attr-defined]
        cls,
        getattr(cls, "default_env", None) or getattr(parent, "default_env", None),
        getattr(parent, "name", None),
    )


def _check_form(cls: type) -> None:
    methods = ("step", "state_dict", "load_state_dict")
    lacking = [f"a method {name}" for name in methods if not callable(getattr(cls, name, None))]
    config = getattr(cls, "Config", None)
    if isinstance(config, type) and dataclasses.is_dataclass(config):
        names = {field.name for field in dataclasses.fields(config)}
        lacking += [f"a field Config.{n}" for n in ("seed", "iterations") if n not in names]
        if (
            not_fields := vars(config).get("__annotations__", {}).keys()
            - config.__dataclass_fields__
        ):
            lacking.append(f"@dataclass(frozen=True) above the Config that adds {min(not_fields)}")
    else:
        lacking.append("a dataclass Config")
    if lacking:
        raise TypeError(f"{cls.__name__} is not an algorithm: it needs {', '.join(lacking)}")


def shipped_agents() -> dict[str, Path]:
    """The trained agents that come with the package: name -> run folder."""
    configs = sorted(Path(__file__).parent.glob("shipped/*/config.json"))
    return {config.parent.name: config.parent for config in configs}
