"""A run's record over time: what it began as, and each change that it has gone on under."""

import inspect
from dataclasses import replace

from metarl_agents import identity
from metarl_agents.registry import Algorithm
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.settings import LENGTHS, setting_names

_OF_THE_WHOLE_RUN = ("stop_at", "stop_at_env_steps", "resumed", "began_in_format", "command")


def own_arguments(call: inspect.BoundArguments, algorithm: Algorithm) -> identity.Checksums:
    """Checksums of the arguments that a subclass's constructor takes for itself."""
    ours = {"config", "preset", "lanes", "workers", "algorithm", *algorithm.modules}
    _, *parameters = call.signature.parameters.values()
    given = {p.name: call.arguments[p.name] for p in parameters if p.kind != p.VAR_KEYWORD}
    return {
        f"the argument {name}": identity.checksum(value, call)
        for name, value in (given | call.kwargs).items()
        if name not in ours and name not in setting_names(algorithm.config)
    }


def noted(
    old: RunRecord, now: RunRecord, algorithm: Algorithm, iteration: int, doubts: bool = False
) -> RunRecord:
    """`old` with a note of how `now` differs from it; with `doubts`, of what is unknown too."""
    changes = old.changes(now, algorithm, doubts)
    if old.checksums.get("code") != now.checksums.get("code"):
        changes.append("its classes were edited")
    if not doubts:  # it is about to train, under the schedules of the new length
        lengths = {key: old.settings.get(key) for key in LENGTHS}
        changes += [f"{k} was {v}" for k, v in lengths.items() if v != now.settings.get(k)]
    sources = {name: value for name, value in old.sources.items() if value or doubts}
    edits = identity.edits(sources, {k: v for k, v in now.sources.items() if k in sources})
    notes = [note for note in old.resumed if note["iteration"] != iteration]
    for note in old.resumed[len(notes) :]:
        changes, edits = [*note["changes"], *changes], [*note.get("edits", ()), *edits]
    if not (iteration and (changes or edits)):
        return old
    words = {"changes": [*dict.fromkeys(changes)], "edits": [*dict.fromkeys(edits)]}
    return replace(old, resumed=[*notes, {"iteration": iteration, **words}])


def adopted(old: RunRecord, now: RunRecord, algorithm: Algorithm, iteration: int) -> RunRecord:
    """The record of a run that has the env, the settings and the code of `now` from here on."""
    old, env = noted(old, now, algorithm, iteration), now.env
    if str(env) == str(old.env) and not env.rebuildable:  # those of a function that made it
        env = replace(env, arguments=old.env.arguments | env.arguments)
    sources = identity.rehashed(old.sources, now.sources) if now.sources else {}
    return replace(
        now,
        env=env,
        sources={k: v for k, v in sorted(sources.items()) if v or k in now.sources},
        versions=old.versions,
        **{key: getattr(old, key) for key in _OF_THE_WHOLE_RUN},
    )


def with_later_imports(record: RunRecord) -> RunRecord:
    """A method of the user's may have imported more files since the run began."""
    if not record.sources:
        return record
    sources = identity.loaded_sources() | record.sources
    return replace(record, sources=dict(sorted(sources.items())))
