"""A run at one moment, and whether it may take the place of a stored one."""

from dataclasses import dataclass
from typing import Any

from metarl_agents.identity import first_few
from metarl_agents.registry import Algorithm
from metarl_agents.runs import checkpoint
from metarl_agents.runs.metrics import Metrics
from metarl_agents.runs.record import FORMAT_VERSION, RunRecord
from metarl_envs.files import StrPath, blaming

OF_THE_RUN = "metarl.run"
"""The entry of a stored state that is not the trainer's."""


class OtherRunError(FileExistsError, ValueError):
    """A folder holds work that may not be that of the run which was asked for."""


@dataclass(frozen=True)
class Snapshot:
    """Everything in a run folder. It needs no torch, and can be sent to another machine."""

    record: RunRecord
    iteration: int
    env_steps: int
    spaces: dict[str, Any]
    arrays: checkpoint.Arrays
    values: dict[str, Any]
    """The state, with references in the place of its arrays."""
    metrics: Metrics
    curves: tuple[str, ...]
    """The metrics to plot."""
    summary: dict[str, float | None] | None = None
    """The final scores, once the run has ended."""
    picture: bytes | None = None


def check_reusable(
    stored: RunRecord, now: RunRecord, algorithm: Algorithm, where: StrPath, resume: bool
) -> None:
    """Refuse stored work that may not be that of `now`, unless the user says to `resume` it."""
    if stored.algorithm != now.algorithm:
        raise FileExistsError(f"{where} holds a run of {stored.algorithm}; choose another folder")
    with blaming(where):
        doubts = [] if resume else stored.doubts(now, algorithm)
    if doubts:
        older = ""
        if stored.format_version < FORMAT_VERSION:
            older = "; with the settings that it began with, load(path).learn(out=path) does so"
        raise OtherRunError(
            f"{where} holds another run ({first_few(doubts)}); choose another folder, or give "
            f"resume=True (--resume) to go on with it all the same{older}"
        )


def check_continues(new: Snapshot, stored: Snapshot, where: StrPath) -> None:
    """Refuse to put `new` in the place of `stored` unless it is that, or a later stage of it."""
    same = [
        key in new.arrays and new.arrays[key].tobytes() == array.tobytes()
        for key, array in stored.arrays.items()
        if not key.startswith(OF_THE_RUN)
        # A state of an earlier format is laid out anew on the way in.
        and stored.record.format_version == FORMAT_VERSION
    ]
    keeps_state = new.iteration > stored.iteration or all(same)
    if not (keeps_state and new.metrics.starts_with(stored.metrics)):
        raise FileExistsError(
            f"{where} holds a run at iteration {stored.iteration} that this agent, at iteration "
            f"{new.iteration}, does not continue; choose another folder"
        )
