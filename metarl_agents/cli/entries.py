"""The suites and agents that a command line names."""

import fnmatch
import glob
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from metarl_agents.benchmark import SUITES, Suite, built_in_agents
from metarl_agents.benchmark.contenders import BUILT_IN
from metarl_agents.benchmark.failures import cause_of
from metarl_agents.benchmark.suites import RiddleSuite, find_suite
from metarl_agents.registry import shipped_agents
from metarl_agents.runs.folder import CONFIG, runs_under
from metarl_agents.runs.record import read_record
from metarl_envs.checks import one_of
from metarl_envs.files import expanded


class Entry(NamedTuple):
    name: str
    agent: Any


def import_object(text: str) -> Any:
    """`MODULE:NAME`, from the current directory or an installed package, or `FILE.py:NAME`."""
    source, _, path = text.rpartition(":")
    folder, module = Path.cwd(), source
    if source.endswith(".py"):
        file = expanded(source).resolve()
        if not file.is_file():
            raise FileNotFoundError(f"there is no file {source}")
        if "." in file.stem:
            raise ImportError(f"Python cannot import {file.name}, with two dots; rename it")
        folder, module = file.parent, file.stem
    if str(folder) not in sys.path:  # last, so that it hides no installed package
        sys.path.append(str(folder))
    try:
        found = import_module(module)
    except (Exception, SystemExit) as error:
        raise ImportError(f"cannot import {source!r}: {cause_of(error)}") from error
    own, loaded = folder / f"{module}.py", getattr(found, "__file__", None)
    if own.is_file() and not (loaded and own.samefile(loaded)):
        raise ImportError(f"{own.name} has the name of another module, {found!r}; rename it")
    for name in path.split("."):
        public = [each for each in dir(found) if each == name or not each.startswith("_")]
        found = getattr(found, one_of(f"name in {source}", name, public))
    return found


def resolve_suites(text: str) -> list[Suite]:
    """Names, patterns and `MODULE:NAME`, separated by commas."""
    suites: list[Suite] = []
    for item in map(str.strip, text.split(",")):
        names = fnmatch.filter(SUITES, item) or [item]
        found = [_own_suite(item)] if ":" in item else [find_suite(name) for name in names]
        suites += [suite for suite in found if suite not in suites]
    return suites


def _own_suite(text: str) -> Suite:
    suite = find_suite(import_object(text))
    try:
        if not isinstance(suite, RiddleSuite):
            suite.make_env()  # the first call of the user's `dynamics` and `sample`
    except Exception as error:
        raise ValueError(f"{text}: cannot make {suite.env_id}: {cause_of(error)}") from error
    return suite


def resolve_agent(text: str) -> Any:
    """A built-in's name as it is, a loaded run folder or shipped agent, or an imported object."""
    if text in BUILT_IN:
        return text
    path = expanded(text)
    if ":" in text and not path.exists():
        return import_object(text)
    if text.endswith(".py"):
        raise ValueError(f"name the class or function too, as in {text}:MyAgent")
    if len(path.parts) < 2 and not (text and path.exists()):
        folders = sorted(config.parent.name for config in Path().glob(f"*/{CONFIG}"))
        one_of("agent", text, [*BUILT_IN, *shipped_agents(), *folders[:20]])
    from metarl_agents.agents.loading import load

    agent = load(text)
    stop_at = agent.record.stop_at
    if not (agent.trainer.finished if stop_at is None else agent.iteration >= stop_at):
        print(f"note: {text} is unfinished, at iteration {agent.iteration}", file=sys.stderr)
    return agent


def resolve_entries(texts: Iterable[str]) -> list[Entry]:
    """`AGENT` or `LABEL=AGENT`, where a run folder may be a pattern. Repeats count once."""
    entries: dict[object, tuple[str, str]] = {}
    for text in texts:
        # A label may hold = too, and so do the names of a sweep's folders.
        cuts = [("", text), *((text[:i], text[i + 1 :]) for i, c in enumerate(text) if c == "=")]
        label, source = next((cut for cut in cuts if _paths(cut[1])), cuts[-1])
        for each in _paths(source) or [source]:
            for name, agent in _members(each):
                identity = agent if _is_name(agent) else expanded(agent).resolve()
                entries.setdefault((label, identity), (label or name, agent))
    return [Entry(name, resolve_agent(source)) for name, source in entries.values()]


def _is_name(text: str) -> bool:
    """A built-in or shipped name wins over a folder that is called the same."""
    return text in (*BUILT_IN, *shipped_agents())


def _members(text: str) -> list[tuple[str, str]]:
    """The name and source of each run under a folder. A sweep's seeds take their folder's name."""
    folder = expanded(text)
    if not text or _is_name(text) or (folder / CONFIG).exists():
        return [(text, text)]
    return [
        (str(run.parent if run.name.startswith("seed-") else run), str(run))
        for run in runs_under(folder)
    ] or [(text, text)]


def _paths(text: str) -> list[str]:
    if expanded(text).exists():
        return [text]
    matches = glob.glob(str(expanded(text)))  # noqa: PTH207  (it takes absolute patterns)
    return sorted(match for match in matches if Path(match).is_dir())


def entries_for(suite: Suite, named: list[Entry], baselines: bool) -> list[Entry]:
    """The named agents and, if there are none or `baselines` is set, the built-ins that fit."""
    if named and not baselines:
        return named
    taken = {entry.name for entry in named}
    names = [name for name in (*built_in_agents(suite), *_shipped_for(suite)) if name not in taken]
    return named + [Entry(name, resolve_agent(name)) for name in names]


def _shipped_for(suite: Suite) -> list[str]:
    """Those that were trained on the suite's own env."""
    if suite.protocol == "trial":
        return []
    envs = {name: read_record(path / CONFIG).env for name, path in shipped_agents().items()}
    return [
        name
        for name, env in envs.items()
        if env.id == suite.env_id and _same_settings(suite, env.arguments)
    ]


def _same_settings(suite: Suite, arguments: dict[str, Any]) -> bool:
    if isinstance(suite, RiddleSuite):
        return all(getattr(suite.rules, key, value) == value for key, value in arguments.items())
    env = suite.make_env()
    settings = {**vars(env.distribution), "time_feature": env.time_feature}
    return all(settings.get(key, value) == value for key, value in arguments.items())
