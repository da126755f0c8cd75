"""A run at one moment, and whether it may take the place of a stored one."""

from dataclasses import dataclass
from typing import Any

from metarl_agents.runs import checkpoint
from metarl_agents.runs.behaviour import Behaviour, changes_between, fingerprint
from metarl_agents.runs.metrics import Metrics
from metarl_agents.runs.record import FORMAT_VERSION, RunRecord
from metarl_envs.files import StrPath

OF_THE_RUN = "metarl.run"
"""The entry of a stored state that is not the trainer's."""


@dataclass(frozen=True)
class Snapshot:
    """Everything in a run folder. It needs no torch, and can be sent to another machine."""

    record: RunRecord
    iteration: int
    env_steps: int
    spaces: dict[str, Any]
    behaviours: list[Behaviour]
    """The env's, as it first was and as it last became. Our own envs need none."""
    arrays: checkpoint.Arrays
    values: dict[str, Any]
    """The state, with references in the place of its arrays."""
    metrics: Metrics
    curves: tuple[str, ...]
    """The metrics to plot; format 1 did not say."""
    summary: dict[str, float | None] | None = None
    """The final scores, once the run has ended."""
    picture: bytes | None = None
    version: int = FORMAT_VERSION

    def env_identity(self) -> dict[str, Any]:
        """Equal for runs on the same env."""
        return self.record.env.identity() | fingerprint(self.behaviours)


def check_same_behaviour(stored: Snapshot, behaviours: list[Behaviour], where: StrPath) -> None:
    """Refuse to take an env for that of `stored` if it only has the same names."""
    if changes := changes_between(stored.behaviours, behaviours):
        raise FileExistsError(
            f"{where} holds a run on another env ({changes}); "
            "give it the env as it was to resume it, or choose another folder"
        )


def check_same_code(stored: Snapshot, code: str | None, where: StrPath) -> None:
    """A fault may be mended in mid-run, but a result must not pass for that of other code."""
    before = stored.record.code
    if stored.summary is not None and code and before and code.split()[-1] != before.split()[-1]:
        raise FileExistsError(
            f"{where} holds a finished run of your class or module as it was before you edited it "
            "(its code, its arguments or what is frozen); choose another folder, or load() that "
            "run to train it further"
        )


def check_continues(new: Snapshot, stored: Snapshot, where: StrPath) -> None:
    """Refuse to put `new` in the place of `stored` unless it is that, or a later stage of it."""
    check_same_behaviour(stored, new.behaviours, where)
    same = [
        key in new.arrays and new.arrays[key].tobytes() == array.tobytes()
        for key, array in stored.arrays.items()
        if not key.startswith(OF_THE_RUN)
        # A state of an earlier format is laid out anew on the way in.
        and (stored.version == new.version or key in new.arrays)
    ]
    keeps_state = new.iteration > stored.iteration or all(same)
    if not (keeps_state and new.metrics.starts_with(stored.metrics)):
        raise FileExistsError(
            f"{where} holds a run at iteration {stored.iteration} that this agent, at iteration "
            f"{new.iteration}, does not continue; choose another folder"
        )
