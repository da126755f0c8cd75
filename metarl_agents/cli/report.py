"""`metarl report`."""

import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import tyro

from metarl_agents.cli.flags import Maybe
from metarl_agents.cli.outputs import prepare_output
from metarl_agents.figures import save_figures, training_runs
from metarl_agents.importing import imported_id
from metarl_agents.registry import shipped_agents
from metarl_agents.report.formats import Format, render
from metarl_agents.report.labels import printable
from metarl_agents.report.page import html_report
from metarl_agents.report.stored import load_stored
from metarl_agents.report.style import FigureFormat
from metarl_agents.results.pooling import distinct
from metarl_agents.results.storage import load_results
from metarl_agents.results.stored import stored_problems
from metarl_agents.results.trajectories import load_trajectories
from metarl_agents.runs.folder import CONFIG, runs_under
from metarl_agents.runs.sweep import MANIFEST
from metarl_envs import DISTRIBUTIONS
from metarl_envs.checks import one_of
from metarl_envs.files import atomic_write, expanded

_RECORDING = ".npz"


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
    figures: Annotated[Maybe[Path], tyro.conf.arg(metavar="DIR")] = None,
    figure_format: FigureFormat = "pdf",
    env: Maybe[str] = None,
) -> None:
    """Make one self-contained HTML page, or a paper's figures, from results and training runs.

    Args:
        paths: Each a results file or trajectories from `metarl bench`, a run folder,
            a shipped agent, a folder of these, or a suite's name for our stored results on it.
        out: The page to write. By default report.html.
        title: Its heading.
        against: The agent that the others are compared with. By default the best.
        format: Any but html prints the results' tables, and writes no page.
        figures: Write each figure to a file in this folder, and a page only with --out.
        figure_format: Of those files.
        env: Your own family, as FILE.py:ID, so that its recorded paths can be drawn.
    """
    if not paths:
        raise ValueError("give at least one results file or run folder; see `metarl report --help`")
    if figures is None and figure_format != "pdf":
        raise ValueError(f"--figure-format {figure_format} needs --figures DIR")
    if format != "html" and out is not None:
        raise ValueError(f"--format {format} prints its tables; use > in place of --out")
    if env is not None:
        one_of("family", imported_id(env), DISTRIBUTIONS)
    suites = [path for path in paths if str(path) in stored_problems() and not path.exists()]
    stored = [load_stored(str(suite)) for suite in dict.fromkeys(suites)]
    found = (source for path in paths if path not in suites for source in _sources(path))
    sources = {source.resolve(): source for source in found}.values()
    files = [source for source in sources if not source.is_dir()]
    results = [result for each in stored for result in each.results]
    results += [r for f in files if f.suffix != _RECORDING for r in load_results(f)]
    results = distinct(results)
    if format != "html":
        if not results:
            raise ValueError(
                f"--format {format} needs a results file; `metarl bench --out` makes one"
            )
        print(render(results, format, against), end="")
        if figures is None:
            return
    runs = training_runs(source for source in sources if source.is_dir())
    runs += [run for each in stored for run in each.runs]
    recorded = [load_trajectories(file) for file in files if file.suffix == _RECORDING]
    if not (results or runs or recorded):
        raise ValueError(f"there are no results in {', '.join(map(str, paths))}")
    families = {str(steps.metadata.get("env_id")) for steps in recorded if steps.tasks}
    for family in map(printable, sorted(families - DISTRIBUTIONS.keys())):
        print(f"note: to draw paths in {family}, add --env FILE.py:{family}", file=sys.stderr)
    written = []
    if figures is None or out is not None:
        out = out or Path("report.html")
        page = html_report(results, runs, title=title, against=against, trajectories=recorded)
        atomic_write(prepare_output(out, ".html", ".htm"), page.encode())
        written.append(out)
    if figures is not None:
        written += save_figures(figures, results, runs, trajectories=recorded, format=figure_format)
    for path in written:  # beside printed tables, which may be piped to a file
        print(f"wrote {path}", file=sys.stdout if format == "html" else sys.stderr)


def _sources(name: Path) -> Iterator[Path]:
    """Results files, trajectories and run folders."""
    path = expanded(name)
    if not path.exists():
        shipped = shipped_agents()
        beside = sorted(str(file) for file in path.parent.glob("*.json"))[:20]
        beside += sorted(str(file.parent) for file in path.parent.glob(f"*/{CONFIG}"))[:20]
        names = [*beside, *shipped, *stored_problems()]
        path = shipped[one_of("file, folder, shipped agent or suite", str(name), names)]
    if not path.is_dir() or (path / CONFIG).exists():
        yield path
        return
    runs = runs_under(path)
    files = sorted(file for file in path.glob("*.json") if file.name != MANIFEST)
    files += sorted(file for file in path.glob(f"*{_RECORDING}") if _holds_trajectories(file))
    if not runs and not files:
        raise FileNotFoundError(f"{path} holds no results file (.json) and no run folder")
    yield from files + runs


def _holds_trajectories(file: Path) -> bool:
    """A folder may hold other arrays, such as tasks. A damaged file is read, so as to be named."""
    try:
        with zipfile.ZipFile(file) as archive:
            return "final_observations.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return True
