"""Ways to watch a run. Each is a callback that takes one iteration's metrics."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from metarl_agents.runs.metrics import Metrics

Callback = Callable[[dict[str, Any]], object]

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def progress_bar(
    name: str, curves: Callable[[], Sequence[str]], share: Callable[[], float]
) -> Iterator[Callback]:
    """A bar of the `share` that is done, on stderr; a plain line now and then if piped."""
    console = Console(stderr=True)
    animated = console.is_terminal or console.is_jupyter
    bar = Progress(
        TextColumn(name, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    bar.update(task := bar.add_task("", total=1), completed=share())
    printed = time.monotonic()

    def update(row: dict[str, Any]) -> None:
        nonlocal printed
        latest = f"{row['env_steps']:,} env steps"
        for score in curves()[:1]:
            if row.get(score) is not None:
                latest += f", {score} {row[score]:.3f}"
        if animated:
            bar.update(task, completed=share(), description=latest)
        elif time.monotonic() - printed >= _SECONDS_BETWEEN_LINES:
            console.out(f"{name} {share():.0%}, {latest}")
            printed = time.monotonic()

    if animated:
        with bar:
            yield update
    else:
        yield update


@contextmanager
def tensorboard_log(folder: Path, metrics: Metrics) -> Iterator[Callback]:
    """Copy `metrics`, as they grow, to `folder`/tensorboard, against env steps.

    It starts from the first row and supersedes any events there, since a killed run may have
    written more or fewer than its checkpoint holds. Nothing is written before the first call.
    """
    from torch.utils.tensorboard import SummaryWriter

    writer: Any = None
    copied = 0

    def catch_up(latest: object = None) -> None:
        nonlocal writer, copied
        if writer is None:
            make: Any = SummaryWriter
            writer = stack.enter_context(make(str(folder / "tensorboard"), purge_step=0))
        for row in metrics[copied:]:
            for key, value in row.items():
                if key != "env_steps" and value is not None:
                    writer.add_scalar(key, value, row.get("env_steps") or row["iteration"])
        copied = len(metrics)

    with ExitStack() as stack:
        yield catch_up
        catch_up()  # a finished run has no iteration left to do it
