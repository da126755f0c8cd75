"""A run in memory: a trainer, its record and its metrics."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from metarl_agents.registry import ALGORITHMS
from metarl_agents.runs.curve import draw_curves
from metarl_agents.runs.folder import Snapshot
from metarl_agents.runs.metrics import Metrics, json_numbers
from metarl_agents.runs.record import RunRecord, settings_of
from metarl_agents.runs.spaces import describe_spaces
from metarl_envs.checks import whole
from metarl_envs.files import library_versions
from metarl_envs.heap import keep_freed_memory

_SLIM_ROWS = 200


@contextmanager
def torch_threads(count: int = 1) -> Iterator[None]:
    """Run torch on `count` threads, then restore the caller's setting.

    These networks are so small that waking a second thread costs more than it saves, and one
    thread adds numbers in the same order whatever the number of cores.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(whole("threads", count, 1, 1024))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch's, by backend
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {device!r} cannot be used ({reason}); try 'cpu'") from error


class Run:
    """What `MAML`, `RIAL` and `DIAL` share, whichever the algorithm."""

    def __init__(self, record: RunRecord, env: Any) -> None:
        config = record.config()
        _check_device(config.device)
        keep_freed_memory()
        with torch_threads():
            self.trainer = ALGORITHMS[record.algorithm].trainer(env, config)
        self.record = replace(record, settings=settings_of(config), versions=library_versions())
        self.spaces = describe_spaces(env)
        self.metrics = Metrics()
        self.summary: dict[str, float | None] | None = None
        self.picture: bytes | None = None

    def step(self) -> dict[str, float]:
        """Train one iteration and log it."""
        values = self.trainer.step()
        row = {"iteration": self.trainer.iteration, **values}
        self.metrics.append(row)
        self.summary = self.picture = None
        return row

    def conclude(self) -> None:
        """Score the agent and draw its learning curves, unless that is done already."""
        if self.summary is None:
            self.summary = json_numbers(self.trainer.summary())
        if self.picture is None:
            title = f"{self.record.algorithm.upper()} on {self.record.env.id}"
            self.picture = draw_curves(self.metrics, self.trainer.curves, title)

    def snapshot(self, slim: bool = False) -> Snapshot:
        """The run as it stands; `slim` keeps what acting needs, and a sample of the metrics."""
        arrays, values = {}, {}
        for key, value in self.trainer.state_dict().items():
            if slim and key.startswith(self.trainer.training_only):
                continue
            if isinstance(value, torch.Tensor):
                arrays[key] = value.numpy(force=True)
            else:
                values[key] = value
        return Snapshot(
            self.record,
            self.trainer.iteration,
            self.spaces,
            arrays,
            values,
            self.metrics.thinned(_SLIM_ROWS) if slim else self.metrics,
            self.summary,
            None if slim else self.picture,
        )

    def restore(self, snapshot: Snapshot) -> None:
        """Take over a stored run's state and history, under this run's own settings."""
        tensors = {key: torch.tensor(array) for key, array in snapshot.arrays.items()}
        try:
            self.trainer.load_state_dict({**snapshot.values, **tensors})
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"the checkpoint does not fit its settings: {error}") from error
        self.record = replace(snapshot.record, settings=self.record.settings)
        self.metrics = Metrics(snapshot.metrics.lines())
        self.summary, self.picture = snapshot.summary, snapshot.picture
