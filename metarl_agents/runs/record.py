"""`config.json`: what a run trains, on which env, and the command that started it."""

import json
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from typing import Any

from metarl_agents.identity import Checksums, changed_values, checksum, differences, edits
from metarl_agents.legacy.runs import upgrade_record, upgrade_settings
from metarl_agents.registry import ALGORITHMS, Algorithm
from metarl_agents.runs.settings import LENGTHS, config_from, settings_of
from metarl_envs.checks import known_keys, whole
from metarl_envs.files import StrPath, blaming, check_format, read_json

FORMAT = "metarl-run"
FORMAT_VERSION = 3

MAY_CHANGE = (*LENGTHS, "device")
"""The settings that may differ when a run is resumed."""

MAKER = "the function that makes the env"

_JSON_TYPES = {str: "text", dict: "an object", list: "a list", bool: "true or false"}


def _expect(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {_JSON_TYPES[kind]}, got {value!r:.60}")


def _checked_keys(name: str, data: Any, cls: type) -> dict[str, Any]:
    _expect(name, data, dict)
    known_keys("key", data, (entry.name for entry in fields(cls)))
    for entry in fields(cls):
        required = entry.default is MISSING and entry.default_factory is MISSING
        if required and entry.name not in data:
            raise ValueError(f"{name} lacks the key {entry.name!r}")
    return dict(data)


def json_bytes(data: Any) -> bytes:
    return (json.dumps(data, indent=2, allow_nan=False) + "\n").encode()


@dataclass(frozen=True)
class EnvRecord:
    """The env of a run. These are labels: nothing that they name is ever imported."""

    id: str
    arguments: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str] = field(default_factory=list)
    """Outermost first."""
    rebuildable: bool = True
    """Whether `id` and `arguments` alone give the very env that was trained on."""
    data: Checksums = field(default_factory=dict)
    """For each argument that names a file or folder: its contents."""
    checksums: Checksums = field(default_factory=dict)
    """Of its spaces, and of each value that it and its wrappers held when first given."""
    kinds: list[str] = field(default_factory=list)
    """Envs that share one of these give their observations the same meaning."""
    transforms: list[list[str]] = field(default_factory=list)
    """For each wrapper that may change something: what, its name, and a checksum of its values."""

    def __post_init__(self) -> None:
        _expect("env.id", self.id, str)
        _expect("env.rebuildable", self.rebuildable, bool)
        for name in ("arguments", "data", "checksums"):
            _expect(f"env.{name}", getattr(self, name), dict)
        for name in ("wrappers", "kinds", "transforms"):
            _expect(f"env.{name}", getattr(self, name), list)

    def __str__(self) -> str:
        return " in ".join([self.id, *map(str, reversed(self.wrappers))])

    def names(self) -> dict[str, Any]:
        """What it declares. Where its data lies is no part of that."""
        arguments = {k: "a path" if k in self.data else v for k, v in self.arguments.items()}
        return {"env": str(self), **{f"env argument {k}": v for k, v in arguments.items()}}

    def changes(self, now: "EnvRecord", doubts: bool = True) -> list[str]:
        """How `now` is another env, in words; with `doubts`, also what cannot be known."""
        ours, theirs = (
            each.checksums | {f"the data of {name}": value for name, value in each.data.items()}
            for each in (self, now)
        )
        if not doubts:
            ours = {name: value for name, value in ours.items() if value and theirs.get(name)}
        elif self.kinds:  # an attribute that only one of them has; an older format kept none
            missing = {name: "absent" for name in ours | theirs if "." in name}
            ours, theirs = missing | ours, missing | theirs
        names = self.names(), now.names()
        if not doubts:  # an env cannot tell the arguments of a function that made it
            names = {name: names[0].get(name) for name in names[1]}, names[1]
        return differences(*names) or changed_values(ours, theirs)


@dataclass(frozen=True)
class RunRecord:
    """The contents of `config.json`. The keys are described in docs/file-formats.md."""

    algorithm: str
    """A name, never a path to import."""
    env: EnvRecord
    settings: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    checksums: Checksums = field(default_factory=dict)
    sources: Checksums = field(default_factory=dict)
    lanes: int | None = None
    stop_at: int | None = None
    stop_at_env_steps: int | None = None
    resumed: list[dict[str, Any]] = field(default_factory=list)
    began_in_format: int = FORMAT_VERSION
    command: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    """That of `settings`, which are upgraded only once the algorithm's class is known."""

    def __post_init__(self) -> None:
        _expect("algorithm", self.algorithm, str)
        _expect("resumed", self.resumed, list)
        for name in ("settings", "modules", "checksums", "sources"):
            _expect(name, getattr(self, name), dict)
        for name, least in (("lanes", 1), ("stop_at", 0), ("stop_at_env_steps", 0)):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), least)

    @classmethod
    def from_json(cls, data: Any) -> "RunRecord":
        check_format(data, FORMAT, FORMAT_VERSION)
        body = {key: data[key] for key in data if key != "format"}
        if body["format_version"] < FORMAT_VERSION:
            body = upgrade_record(body, body["format_version"])
        body = _checked_keys("the file", body, cls)
        return cls(**{**body, "env": EnvRecord(**_checked_keys("env", body["env"], EnvRecord))})

    @property
    def limits(self) -> tuple[int | None, int | None]:
        """The iteration and the total of env steps to stop at, where either was asked for."""
        return self.stop_at, self.stop_at_env_steps

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "format_version": self.format_version, **asdict(self)}

    def todays_settings(self, algorithm: Algorithm) -> dict[str, Any]:
        if self.format_version == FORMAT_VERSION:
            return self.settings
        return dict(upgrade_settings(algorithm, self.settings, self.format_version))

    def config(self, algorithm: Algorithm | None = None) -> Any:
        """The config dataclass. `algorithm` is needed unless it is one of ours."""
        algorithm = algorithm or ALGORITHMS[self.algorithm]
        return config_from(algorithm.config, self.todays_settings(algorithm))

    def identity(self, algorithm: Algorithm | None = None) -> dict[str, Any]:
        """All that it declares: its algorithm, its env's names, its modules and its settings."""
        known = algorithm is not None or self.algorithm in ALGORITHMS
        settings = settings_of(self.config(algorithm)) if known else self.settings
        fixed = {key: value for key, value in settings.items() if key not in MAY_CHANGE}
        return {"algorithm": self.algorithm, **self.env.names(), **self.modules, **fixed}

    def method(self, algorithm: Algorithm | None = None) -> dict[str, Any]:
        """All that defines the run but its seed. Runs that are equal in this may be pooled."""
        method = self.identity(algorithm)
        del method["seed"]
        method |= {key: self.settings[key] for key in LENGTHS if self.settings.get(key) is not None}
        if not self.env.rebuildable or self.env.data:
            values = self.env.checksums | self.env.data
            method["env values"] = checksum(
                [v for k, v in sorted(values.items()) if "seed" not in k]
            )
        changes = [change for note in self.resumed for change in note["changes"]]
        method |= {key: value for key, value in self.checksums.items() if key != MAKER}
        return method | ({"resumed": "; ".join(changes)} if changes else {})

    def changes(self, now: "RunRecord", algorithm: Algorithm, doubts: bool = True) -> list[str]:
        """How `now` has another env, other settings or other modules, in words."""
        if self.algorithm != now.algorithm:
            return [f"its algorithm is {self.algorithm}"]
        ours, theirs = (replace(each, env=now.env).identity(algorithm) for each in (self, now))
        # An edit of a class shows among the sources.
        values = [{k: v for k, v in each.checksums.items() if k != "code"} for each in (self, now)]
        found = differences(ours, theirs) + self.env.changes(now.env, doubts)
        return found or changed_values(*values)

    def doubts(self, now: "RunRecord", algorithm: Algorithm) -> list[str]:
        """Every reason not to take this run's work for that of `now`."""
        return self.changes(now, algorithm) or edits(self.sources, now.sources)


def read_record(path: StrPath) -> RunRecord:
    data = read_json(path)
    with blaming(path):
        return RunRecord.from_json(data)
