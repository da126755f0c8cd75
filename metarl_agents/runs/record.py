"""`config.json`: what a run trains, on which env, and the command that started it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from metarl_agents.registry import ALGORITHMS, Algorithm
from metarl_agents.runs.settings import config_from, settings_of
from metarl_envs.checks import known_keys, whole
from metarl_envs.files import StrPath, blaming, check_format, read_json

FORMAT = "metarl-run"
FORMAT_VERSION = 2

MAY_CHANGE = ("iterations", "device")
"""The settings that may differ when a run is resumed."""

_SETTINGS_IN_FORMAT_1 = {"maml": 29, "rial": 35, "dial": 36}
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

    def __post_init__(self) -> None:
        _expect("env.id", self.id, str)
        _expect("env.arguments", self.arguments, dict)
        _expect("env.wrappers", self.wrappers, list)
        _expect("env.rebuildable", self.rebuildable, bool)

    def __str__(self) -> str:
        return " in ".join([self.id, *map(str, reversed(self.wrappers))])

    def identity(self) -> dict[str, Any]:
        arguments = {f"env argument {key}": value for key, value in self.arguments.items()}
        return {"env": str(self), "env.rebuildable": self.rebuildable, **arguments}


@dataclass(frozen=True)
class RunRecord:
    """The contents of `config.json`. The keys are described in docs/file-formats.md."""

    algorithm: str
    """A name, never a path to import."""
    env: EnvRecord
    settings: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    code: str | None = None
    lanes: int | None = None
    stop_at: int | None = None
    stop_at_env_steps: int | None = None
    earlier_plans: list[dict[str, int]] = field(default_factory=list)
    began_in_format: int = FORMAT_VERSION
    command: str | None = None
    versions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _expect("algorithm", self.algorithm, str)
        _expect("settings", self.settings, dict)
        _expect("modules", self.modules, dict)
        _expect("earlier_plans", self.earlier_plans, list)
        for name, least in (("lanes", 1), ("stop_at", 0), ("stop_at_env_steps", 0)):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), least)

    @classmethod
    def from_json(cls, data: Any) -> "RunRecord":
        check_format(data, FORMAT, FORMAT_VERSION)
        body = {key: data[key] for key in data if key not in ("format", "format_version")}
        body = _checked_keys("the file", body, cls)
        record = cls(**{**body, "env": EnvRecord(**_checked_keys("env", body["env"], EnvRecord))})
        return record._from_format_1() if data["format_version"] == 1 else record

    def _from_format_1(self) -> "RunRecord":
        """A setting that was added since takes its field's default, which changes nothing.

        Where some were deleted from the file, all that are missing are left to today's presets.
        """
        settings = dict(self.settings)
        if self.algorithm in _SETTINGS_IN_FORMAT_1:
            config = ALGORITHMS[self.algorithm].config
            settings = getattr(config, "from_format_1", dict)(settings)
            if len(self.settings) == _SETTINGS_IN_FORMAT_1[self.algorithm]:
                settings = settings_of(config()) | settings
        return replace(self, settings=settings, began_in_format=1)

    @property
    def limits(self) -> tuple[int | None, int | None]:
        """The iteration and the total of env steps to stop at, where either was asked for."""
        return self.stop_at, self.stop_at_env_steps

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}

    def config(self, algorithm: Algorithm | None = None) -> Any:
        """The config dataclass. `algorithm` is needed unless it is one of ours."""
        return config_from((algorithm or ALGORITHMS[self.algorithm]).config, self.settings)

    def identity(self, algorithm: Algorithm | None = None) -> dict[str, Any]:
        """What two records must share to be the same run."""
        known = algorithm is not None or self.algorithm in ALGORITHMS
        settings = settings_of(self.config(algorithm)) if known else self.settings
        fixed = {key: value for key, value in settings.items() if key not in MAY_CHANGE}
        return {"algorithm": self.algorithm, **self.env.identity(), **self.modules, **fixed}


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> str:
    """The first few ways in which two identities differ, in words; empty if they do not."""
    found = [
        f"{key} is {there.get(key)!r}, not {here.get(key)!r}"
        for key in {**there, **here}
        if there.get(key) != here.get(key)
    ]
    return "; ".join(found[:3]) + (f"; and {len(found) - 3} more" if len(found) > 3 else "")


def first_of_format_1(files: Iterable[Path]) -> RunRecord | None:
    """The first of these config files whose run began in format 1."""
    records = (read_record(file) for file in files if file.is_file())
    return next((record for record in records if record.began_in_format == 1), None)


def read_record(path: StrPath) -> RunRecord:
    data = read_json(path)
    with blaming(path):
        return RunRecord.from_json(data)
