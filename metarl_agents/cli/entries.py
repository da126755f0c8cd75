"""The agents that a command line names."""

import glob
import sys
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from metarl_agents.benchmark import Scrambled, Suite, TrialSuite, built_in_agents
from metarl_agents.benchmark.agents import BUILT_IN
from metarl_agents.importing import import_object
from metarl_agents.registry import registered, shipped_agents
from metarl_agents.runs.folder import CONFIG, runs_under
from metarl_agents.runs.record import read_record
from metarl_envs.checks import one_of
from metarl_envs.files import expanded

SCRAMBLED = "scrambled"
"""Stands for each of the other teams with its messages scrambled."""


class Entry(NamedTuple):
    name: str
    agent: Any


@dataclass(frozen=True)
class OwnCode:
    """What a run folder names but never holds: the user's algorithm, and its modules."""

    algorithm: str | None = None
    modules: Mapping[str, Any] = field(default_factory=dict)

    def keywords_for(self, folder: Path) -> dict[str, Any]:
        if not (folder / CONFIG).is_file():
            return {}
        record = read_record(folder / CONFIG)
        # Each run loads its weights into what it is given, so an object must not be shared.
        wanted = {
            name: deepcopy(self.modules[name]) for name in record.modules.keys() & self.modules
        }
        return {"algorithm": None if registered(record.algorithm) else self.algorithm, **wanted}


def resolve_agent(text: str, code: OwnCode | None = None) -> Any:
    """A built-in's name as it is, a loaded run folder or shipped agent, or an imported object."""
    if text in (*BUILT_IN, SCRAMBLED):
        return text
    path = expanded(text)
    if ":" in text and not path.exists():
        return import_object(text)
    if text.endswith(".py"):
        raise ValueError(f"name the class or function too, as in {text}:MyAgent")
    if len(path.parts) < 2 and not (text and path.exists()):
        folders = sorted(config.parent.name for config in Path().glob(f"*/{CONFIG}"))
        one_of("agent", text, [*BUILT_IN, SCRAMBLED, *shipped_agents(), *folders[:20]])
    from metarl_agents.loading import load

    agent = load(text, **({} if code is None or _is_name(text) else code.keywords_for(path)))
    if not agent.finished:
        print(f"note: {text} is unfinished, at iteration {agent.iteration}", file=sys.stderr)
    return agent


def resolve_entries(texts: Iterable[str], code: OwnCode) -> tuple[list[Entry], list[str]]:
    """`AGENT` or `LABEL=AGENT`, where a run folder may be a pattern. Repeats count once.

    Also gives what is wrong with each run of a folder of runs that has lost one of its files.
    """
    sources: dict[object, tuple[str, str, bool]] = {}
    for text in texts:
        # A label may hold = too, and so do the names of a sweep's folders.
        cuts = [("", text), *((text[:i], text[i + 1 :]) for i, c in enumerate(text) if c == "=")]
        label, source = next((cut for cut in cuts if _paths(cut[1])), cuts[-1])
        members = [member for path in _paths(source) or [source] for member in _members(path)]
        for name, agent in members:
            identity = agent if _is_name(agent) else expanded(agent).resolve()
            sources.setdefault((label, identity), (label or name, agent, len(members) > 1))
    entries, lost = [], []
    for name, source, one_of_several in sources.values():
        try:
            entries.append(Entry(name, resolve_agent(source, code)))
        except FileNotFoundError as error:
            if not one_of_several:
                raise
            lost.append(str(error))
    return entries, lost


def _is_name(text: str) -> bool:
    """A built-in or shipped name wins over a folder that is called the same."""
    return text in (*BUILT_IN, SCRAMBLED, *shipped_agents())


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
    entries = [entry for entry in named if not _stands_for(entry, SCRAMBLED)]
    scrambling = len(entries) < len(named)
    if baselines or not entries:
        taken, names = {entry.name for entry in entries}, built_in_agents(suite)
        names += _shipped_for(suite)
        entries += [Entry(name, resolve_agent(name)) for name in names if name not in taken]
    teams = [entry for entry in entries if scrambling and not _stands_for(entry, "random")]
    return entries + [Entry(f"{name}, {SCRAMBLED}", Scrambled(agent)) for name, agent in teams]


def _stands_for(entry: Entry, name: str) -> bool:
    return isinstance(entry.agent, str) and entry.agent == name


def _shipped_for(suite: Suite) -> list[str]:
    """Those that were trained on the suite's own env, for trials of its length or for none."""
    episodes = suite.episodes if isinstance(suite, TrialSuite) else 0
    records = {name: read_record(path / CONFIG) for name, path in shipped_agents().items()}
    return [
        name
        for name, record in records.items()
        if record.env.id == suite.env_id
        and record.settings.get("trial_episodes", 0) == episodes
        and _has_arguments(suite.make_training_env(), record.env.arguments)
    ]


def _has_arguments(env: Any, arguments: Mapping[str, Any]) -> bool:
    """An env of ours keeps each argument on its distribution, on its rules, or on itself."""
    holders = [vars(env).get("distribution"), getattr(env, "rules", None), env]
    return all(
        next((getattr(holder, key) for holder in holders if hasattr(holder, key)), value) == value
        for key, value in arguments.items()
        if key not in ("task_seed", "render_mode")
    )
