"""`metarl report`."""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Literal

import tyro

from metarl_agents.benchmark import Record, html_report, load_results, render
from metarl_agents.cli.flags import Maybe
from metarl_agents.cli.outputs import prepare_output
from metarl_agents.registry import ALGORITHMS, shipped_agents
from metarl_agents.report.curves import TrainingRun
from metarl_agents.report.formats import Format
from metarl_agents.runs.curve import binned
from metarl_agents.runs.folder import CONFIG, read_run, runs_under
from metarl_agents.runs.sweep import MANIFEST
from metarl_envs.checks import one_of
from metarl_envs.files import atomic_write, expanded


def report(
    paths: Annotated[
        tuple[Path, ...], tyro.conf.arg(metavar="PATH [PATH ...]", help_behavior_hint="")
    ],
    /,
    *,
    out: Maybe[Path] = None,
    title: str = "Benchmark report",
    against: Maybe[str] = None,
    format: Literal["html"] | Format = "html",
) -> None:
    """Make one self-contained HTML page from results and training runs.

    Args:
        paths: Each a results file from `metarl bench`, a run folder,
            a shipped agent, or a folder of results and runs.
        out: The page to write. By default report.html.
        title: Its heading.
        against: The agent that the others are compared with. By default the best.
        format: Any but html prints the results' tables, and writes no page.
    """
    if not paths:
        raise ValueError("give at least one results file or run folder; see `metarl report --help`")
    sources = {found.resolve(): found for path in paths for found in _sources(path)}.values()
    results = _results([source for source in sources if not source.is_dir()])
    if format != "html":
        if out is not None:
            raise ValueError(f"--format {format} prints its tables; use > in place of --out")
        if not results:
            raise ValueError(
                f"--format {format} needs a results file; `metarl bench --out` makes one"
            )
        print(render(results, format, against), end="")
        return
    runs = [_training_run(source) for source in sources if source.is_dir()]
    if not results and not runs:
        raise ValueError(f"there are no results in {', '.join(map(str, paths))}")
    out = out or Path("report.html")
    page = html_report(results, runs, title=title, against=against)
    atomic_write(prepare_output(out, ".html", ".htm"), page.encode())
    print(f"wrote {out}")


def _sources(given: Path) -> Iterator[Path]:
    """Results files and run folders."""
    path = expanded(given)
    if not path.exists():
        shipped = shipped_agents()
        beside = sorted(str(file) for file in path.parent.glob("*.json"))[:20]
        beside += sorted(str(file.parent) for file in path.parent.glob(f"*/{CONFIG}"))[:20]
        path = shipped[one_of("file, folder or shipped agent", str(given), [*beside, *shipped])]
    if not path.is_dir() or (path / CONFIG).exists():
        yield path
        return
    runs = runs_under(path)
    files = sorted(file for file in path.glob("*.json") if file.name != MANIFEST)
    if not runs and not files:
        raise FileNotFoundError(f"{path} holds no results file (.json) and no run folder")
    yield from files + runs


def _results(files: list[Path]) -> list[Record]:
    """A result that an earlier file holds too, such as a baseline's, is not another run."""
    records: list[Record] = []
    seen: set[object] = set()
    for file in files:
        found = [(record, _identity(record)) for record in load_results(file)]
        records += [record for record, identity in found if identity not in seen]
        seen.update(identity for _, identity in found)
    return records


def _identity(record: Record) -> object:
    return record.agent, record.task_set, record.training_seed, record.totals.tobytes()


def _training_run(folder: Path) -> TrainingRun:
    run = read_run(folder)
    record = run.record
    arguments = ", ".join(f"{key}={value}" for key, value in record.env.arguments.items())
    keys = resolve_name(ALGORITHMS[record.algorithm].trainer_name).curves
    return TrainingRun(
        name=folder.name if folder in shipped_agents().values() else str(folder),
        algorithm=record.algorithm,
        env=str(record.env),
        env_arguments=arguments,
        settings=record.settings,
        iterations=run.iteration,
        curves=binned(run.metrics, keys),
        summary=run.summary or {},
    )
