"""What `train` and `sweep` share: the algorithm, the env and the settings, from flags or a file."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import gymnasium as gym

from metarl_agents.cli.flags import Maybe, Pairs, parse_with_settings, read_pairs, read_value
from metarl_agents.identity import first_few
from metarl_agents.importing import import_object, imported_id
from metarl_agents.registry import ALGORITHMS, Algorithm, find_algorithm, registered
from metarl_agents.runs.description import describe_env
from metarl_agents.runs.environments import (
    can_rebuild,
    default_env,
    make_env,
    own_ids,
    parameters_of,
    source_of,
)
from metarl_agents.runs.folder import CONFIG
from metarl_agents.runs.modules import split_modules
from metarl_agents.runs.record import RunRecord, read_record
from metarl_agents.runs.settings import LENGTHS, as_keywords
from metarl_envs import DISTRIBUTIONS
from metarl_envs.adapters.game_registry import RULES, Forms
from metarl_envs.checks import one_of
from metarl_envs.files import blaming, expanded


@dataclass(frozen=True)
class Options:
    out: Maybe[Path] = None
    """The folder to write; by default one under runs/."""
    env: Maybe[str] = None
    """An id from `metarl list`, MODULE:ID, or MODULE:NAME of an env or a function that makes it."""
    env_args: Pairs = field(default_factory=list)
    """The env's arguments, such as num_states=20 horizon=5."""
    preset: str = "default"
    """default: the settings that learn best on the env; reference: those of the paper."""
    modules: Pairs = field(default_factory=list)
    """Networks of your own, such as policy=mine.py:Net."""
    config: Maybe[Path] = None
    """A run's config.json to take the env and settings from; flags override it."""
    env_steps: Maybe[int] = None
    """The length of the run."""
    lanes: Maybe[int] = None
    """The most envs that a run plays at once, unless they are a batch of our own."""
    resume: bool = False
    """Go on with what --out holds although its settings, env or code may differ."""


@dataclass(frozen=True)
class Request:
    algorithm: Algorithm
    options: Any
    env: Any
    env_args: dict[str, Any]
    settings: dict[str, Any]
    modules: dict[str, Any]
    lanes: int | None
    command: str
    limits: tuple[int | None, int | None] = None, None
    """Where the run of a --config was stopped."""

    def recorded(self, record: RunRecord) -> RunRecord:
        """`record` as this command asks for it."""
        stop_at, env_steps = record.limits if self.limits == (None, None) else self.limits
        return replace(record, command=self.command, stop_at=stop_at, stop_at_env_steps=env_steps)


def _config_file(path: Path) -> Path:
    path = expanded(path)
    return path / CONFIG if path.is_dir() else path


def env_source(text: str) -> Any:
    """An id, once the MODULE of MODULE:ID is imported; or the function or env of MODULE:NAME."""
    if text.endswith(".py"):
        raise ValueError(f"name the env too, as in {text}:mine/Name-v0 or {text}:make_env")
    if (name := imported_id(text)) == text:
        return text
    if name in gym.registry or not all(part.isidentifier() for part in name.split(".")):
        return name
    found = import_object(text)
    rules = found.rules if isinstance(found, Forms) else found
    # A registered class, or what `register_game` returned, stands for its id.
    return next((key for key, each in (DISTRIBUTIONS | RULES).items() if each is rules), found)


def _peek(arguments: list[str]) -> tuple[str | None, str | None]:
    """--env and --config, on which the other flags depend."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--env", "--config"):
        parser.add_argument(flag, nargs="?")
    known, _ = parser.parse_known_args(arguments)
    return known.env, known.config


def _unnamed_algorithm(name: str, arguments: list[str], stored: RunRecord | None) -> Algorithm:
    if stored is not None:
        if (algorithm := registered(stored.algorithm)) is None:
            raise ValueError(
                f"the config's algorithm, {stored.algorithm!r}, is not installed; name its class "
                f"first, as in `metarl {name} FILE.py:Mine --config ...`"
            )
        return algorithm
    if {"-h", "--help"} & set(arguments):
        print(f"usage: metarl {name} ALGORITHM [FLAGS]")
        print(f"       metarl {name} --config FILE [FLAGS]\n")
        rows = {key: algorithm.description for key, algorithm in ALGORITHMS.items()}
        for key, description in (rows | {"FILE.py:Class": "an algorithm of your own"}).items():
            print(f"  {key:<15}{description}")
        print(f"\n`metarl {name} ALGORITHM --help` lists the flags.")
        raise SystemExit(0)
    raise ValueError(
        f"`metarl {name}` needs an algorithm first ({', '.join(ALGORITHMS)} or FILE.py:Class) "
        "or --config"
    )


def _check_stored(record: RunRecord, request: Request) -> None:
    """Refuse a --config that cannot give the run that it describes."""
    if record.algorithm != request.algorithm.name:
        raise ValueError(f"its algorithm is {record.algorithm}, not {request.algorithm.name}")
    record.config(request.algorithm)
    if request.options.preset != "default":
        raise ValueError("it holds the settings, so --preset would have no effect")
    for name in record.modules.keys() - request.modules:
        raise ValueError(f"its {name} is your own; give it with --modules {name}=FILE.py:NAME")
    if can_rebuild(record.env):
        make_env(record.env.id, as_keywords(record.env.arguments)).close()
    elif request.options.env is None:
        nearest = get_close_matches(record.env.id, own_ids(), 1, 0.8)
        if nearest and nearest != [record.env.id]:
            one_of("env", record.env.id, nearest)
        raise ValueError(
            f"its env, {record.env}, cannot be rebuilt from a file; "
            "give it with --env MODULE:ID or --env MODULE:FUNCTION"
        )


def _over_stored(request: Request, record: RunRecord, hidden: Sequence[str]) -> Request:
    """What the flags leave open, from a --config."""
    env, env_args, notes = request.env, request.env_args, []
    if env == record.env.id:
        env_args = {**as_keywords(record.env.arguments), **env_args}
    if record.resumed:
        notes.append(
            "the file's run was changed on the way; a rerun has its final length, settings and "
            "code throughout, so its result may differ"
        )
    if not record.env.rebuildable:
        with closing(source_of(env, env_args)) as source:
            changes = record.env.changes(describe_env(source.env, env_args))
        if changes:
            notes.append(f"this is not the file's env: {first_few(changes)}")
    limits, left_out = request.limits, [*hidden, *LENGTHS]
    if not request.settings.keys() & LENGTHS:
        limits, left_out = record.limits, [*hidden]
        for key, limit in zip(("stop_at", "stop_at_env_steps"), limits, strict=True):
            notes += [] if limit is None else [f"the file's {key}, {limit}, decides the length"]
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    stored = record.todays_settings(request.algorithm)
    kept = {key: value for key, value in stored.items() if key not in left_out}
    return replace(
        request,
        env_args=env_args,
        settings=kept | request.settings,
        lanes=request.lanes or record.lanes,
        limits=limits,
    )


def read_request(
    name: str, options: type[Options], arguments: list[str], hidden: Sequence[str] = ()
) -> Request:
    """Parse the arguments of the command `name`. Flags win over --config, and it over defaults."""
    named = bool(arguments) and not arguments[0].startswith("-")
    env_text, config = _peek(arguments)
    path = None if config is None else _config_file(Path(config))
    stored = None if path is None else read_record(path)  # once: it may be a pipe
    algorithm = (
        find_algorithm(arguments[0]) if named else _unnamed_algorithm(name, arguments, stored)
    )
    usual = algorithm.default_env if stored is None else stored.env.id
    env = usual if env_text is None else env_source(env_text)
    parameters = parameters_of(env)
    if callable(env) and not parameters:  # it may hand any keyword on to the usual env
        parameters = parameters_of(usual)
    command = f"{name} {arguments[0] if named else algorithm.name}"
    given, settings, of_env = parse_with_settings(
        options, algorithm.config, parameters, command, arguments[named:], hidden
    )
    env_args = read_pairs("--env-args", given.env_args, read_value)
    for key in env_args.keys() & of_env:
        raise ValueError(f"--env-args and a flag name {key} twice")
    modules, others = split_modules(algorithm, read_pairs("--modules", given.modules, _module))
    if others:
        raise ValueError(f"{algorithm.title} takes no module called {min(others)}")
    if given.env_steps is not None:  # the flag of an algorithm without that setting
        settings["env_steps"] = given.env_steps
    request = Request(
        algorithm,
        given,
        default_env(algorithm) if env is None else env,
        env_args | of_env,
        settings,
        modules,
        lanes=given.lanes,
        command=shlex.join(["metarl", name, *arguments]),
    )
    if path is None or stored is None:
        return request
    with blaming(path):
        _check_stored(stored, request)
    return _over_stored(request, stored, hidden)


def _module(text: str) -> Any:
    if ":" not in text:
        raise ValueError(f"--modules takes NAME=FILE.py:NAME or NAME=MODULE:NAME, got {text!r}")
    return import_object(text)
