"""What `train` and `sweep` share: the algorithm, the env and the settings, from flags or a file."""

import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, make_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym

from metarl_agents.cli.entries import import_object
from metarl_agents.cli.flags import Maybe, Pairs, parse_with_settings, read_pairs, read_value
from metarl_agents.registry import ALGORITHMS
from metarl_agents.runs.environments import can_rebuild, describe_env, make_env
from metarl_agents.runs.folder import CONFIG
from metarl_agents.runs.record import RunRecord, as_keywords, differences, read_record
from metarl_envs import DISTRIBUTIONS
from metarl_envs.checks import one_of
from metarl_envs.files import blaming, expanded
from metarl_envs.registry import RIDDLE_ID


@dataclass(frozen=True)
class Options:
    out: Maybe[Path] = None
    """The folder to write; by default one under runs/."""
    env: Maybe[str] = None
    """An id from `metarl list`, MODULE:ID or MODULE:FUNCTION."""
    env_args: Pairs = field(default_factory=list)
    """The env's arguments, such as num_states=20 horizon=5."""
    preset: Literal["default", "reference"] = "default"
    """The settings that learn best on the env, or those of the algorithm's paper."""
    config: Maybe[Path] = None
    """A run's config.json to take the env and settings from; flags override it."""


@dataclass(frozen=True)
class _RiddleOptions:
    num_agents: Maybe[int] = None
    """The riddle's prisoners; 3 unless given."""
    message_bits: Maybe[int] = None
    """The riddle's switch; 1 unless given, and 0 is no channel."""


@dataclass(frozen=True)
class Request:
    algorithm: str
    options: Any
    env: str | Callable[..., Any]
    env_args: dict[str, Any]
    settings: dict[str, Any]
    stop_at: int | None
    command: str


def _config_file(path: Path) -> Path:
    path = expanded(path)
    return path / CONFIG if path.is_dir() else path


def _env_source(text: str) -> str | Callable[..., Any]:
    """An id, once the MODULE of MODULE:ID is imported; or the function of MODULE:FUNCTION."""
    module, colon, name = text.rpartition(":")
    if not colon:
        return text
    import_object(f"{module}:__name__")
    if name in gym.registry or not all(part.isidentifier() for part in name.split(".")):
        return name
    function: Callable[..., Any] = import_object(text)
    return function


def _split_algorithm(name: str, arguments: list[str]) -> tuple[str, list[str]]:
    """The algorithm is the first argument, or is named by the --config file."""
    if arguments and not arguments[0].startswith("-"):
        return one_of("algorithm", arguments[0], ALGORITHMS), arguments[1:]
    words = [part for argument in arguments for part in argument.split("=", argument[:2] == "--")]
    if "--config" in words[:-1]:
        path = Path(words[words.index("--config") + 1])
        return read_record(_config_file(path)).algorithm, arguments
    if {"-h", "--help"} & set(arguments):
        print(
            f"usage: metarl {name} ALGORITHM [FLAGS]\n       metarl {name} --config FILE [FLAGS]\n"
        )
        for algorithm, entry in ALGORITHMS.items():
            print(f"  {algorithm:<6}{entry.description}")
        print(f"\n`metarl {name} ALGORITHM --help` lists the flags.")
        raise SystemExit(0)
    raise ValueError(
        f"`metarl {name}` needs an algorithm first ({', '.join(ALGORITHMS)}) or --config"
    )


def _stored(path: Path, algorithm: str, options: Options) -> RunRecord:
    record = read_record(path)
    with blaming(path):
        record.config()
        if record.algorithm != algorithm:
            raise ValueError(f"its algorithm is {record.algorithm}, not {algorithm}")
        if options.preset != "default":
            raise ValueError("it holds the settings, so --preset would have no effect")
        if can_rebuild(record.env):
            make_env(record.env.id, as_keywords(record.env.arguments)).close()
        elif options.env is None:
            nearest = get_close_matches(record.env.id, [*DISTRIBUTIONS, RIDDLE_ID], 1, 0.8)
            if nearest and nearest != [record.env.id]:
                one_of("env", record.env.id, nearest)
            raise ValueError(
                f"its env, {record.env}, cannot be rebuilt from a file; "
                "give it with --env MODULE:ID or --env MODULE:FUNCTION"
            )
    if record.earlier_plans:
        print(
            f"note: the length of the run in {path} was changed on the way; a rerun follows "
            "schedules for the final length, so its result may differ",
            file=sys.stderr,
        )
    return record


def read_request(
    name: str, options: type[Options], arguments: list[str], hidden: Sequence[str] = ()
) -> Request:
    """Parse the arguments of the command `name`. Flags win over --config, and it over defaults."""
    algorithm, flags = _split_algorithm(name, arguments)
    entry = ALGORITHMS[algorithm]
    if entry.default_env == RIDDLE_ID:
        namespace = {"__doc__": options.__doc__}
        bases = (_RiddleOptions, options)
        options = make_dataclass("Options", [], bases=bases, namespace=namespace, frozen=True)
    given, settings = parse_with_settings(
        options, entry.config, f"{name} {algorithm}", flags, hidden
    )

    items = [item for group in given.env_args for item in group]
    for key in ("num_agents", "message_bits"):
        if getattr(given, key, None) is not None:
            items.append(f"{key}={getattr(given, key)}")
    env_args = read_pairs("--env-args", items, read_value)
    env, stop_at = entry.default_env if given.env is None else _env_source(given.env), None
    if given.config is not None:
        record = _stored(_config_file(given.config), algorithm, given)
        if given.env is None or env == record.env.id:
            env = record.env.id
            env_args = {**as_keywords(record.env.arguments), **env_args}
        if not record.env.rebuildable:
            with closing(make_env(env, env_args)) as made:
                now = describe_env(made, env_args).identity()
            if changes := differences(record.env.identity(), now):
                print(f"note: this is not the file's env, whose {changes}", file=sys.stderr)
        stop_at = None if "iterations" in settings else record.stop_at
        if stop_at is not None:
            print(f"note: the file's stop_at, {stop_at}, decides the length", file=sys.stderr)
        kept = {key: value for key, value in record.settings.items() if key not in hidden}
        settings = {**kept, **settings}
    command = shlex.join(["metarl", name, *arguments])
    return Request(algorithm, given, env, env_args, settings, stop_at, command)


@contextmanager
def resumable() -> Iterator[None]:
    """Unwind on SIGTERM as on Ctrl-C, so that workers end and the terminal gets its cursor back."""
    advice = "the same command resumes"

    def terminate(number: int, frame: object) -> None:
        print(f"metarl: terminated; {advice}", file=sys.stderr)
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(advice) from None
    finally:
        signal.signal(signal.SIGTERM, before)
