"""`run`, `show`, `write` and `check`."""

import sys
import traceback
from ast import literal_eval
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from tyro.conf import Positional

from benchmarks.runner import columns, running, writing
from benchmarks.runner.rows import TUNING_SEEDS, Row, find_tables
from metarl_agents.results.stored import FOLDER, StoredRun

_PRINTED_POINTS = 8


def _rows(tables: Iterable[str], only: Iterable[str], controls: bool = True) -> list[Row]:
    found = find_tables(tables).values()
    rows = [row for table in found for row in (table.all_rows() if controls else table.rows)]
    rows = [row for row in rows if any(fnmatchcase(row.name, pattern) for pattern in only)]
    if not rows:
        raise ValueError(f"no row matches {' '.join(only)}; `show` lists them")
    return rows


def _playable(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        if lacking := row.problem.lacks():
            print(f"{row.name}: passed over, for want of {', '.join(lacking)}")
        else:
            yield row


def _setting(pair: str) -> tuple[str, Any]:
    key, _, text = pair.partition("=")
    try:
        return key, literal_eval(text)
    except (ValueError, SyntaxError):
        return key, text


def _line(row: Row, run: StoredRun) -> str:
    facts = {key: row.value(run, key) for key in ("half_width", "share", "scrambled_return")}
    words = [f"{key} {value:.3g}" for key, value in facts.items() if value is not None]
    words += [f"{columns.number(run.env_steps, 'k')} steps"] if run.env_steps else []
    words.append(f"{run.cpu_seconds:.0f} s")
    for key in [*run.curves, *{"trial_return", "randomness"} & {*run.metrics}]:
        known = [value for value in run.metrics[key] if value is not None]
        parts = np.array_split(known, min(len(known), _PRINTED_POINTS))
        words.append(" ".join([key, *(f"{part.mean():.3g}" for part in parts)]))
    return f"{row.name} seed {run.seed}: {'; '.join([columns.number(row.value(run)), *words])}"


def run(
    tables: Positional[tuple[str, ...]] = (),
    only: tuple[str, ...] = ("*",),
    seeds: tuple[int, ...] = (),
    set: tuple[str, ...] = (),
    agent: str = "",
    out: Path = FOLDER,
    again: bool = False,
    keep: Path | None = None,
) -> None:
    """Train and score what is not yet stored: every row's first seed, then every second one.

    Args:
        tables: Each MODULE or MODULE.TABLE of benchmarks/tables. By default all.
        only: Patterns for rows' names, such as 'mdp-10-v0/*' or '*/rl2'.
        seeds: Only these of each row's. Those from 100 up are for tuning, on any row.
        set: Settings to try, each KEY=VALUE. Tuning scores on validation tasks, with seed 100
            by default, and leaves out the rows' controls.
        agent: An algorithm to try in place of each row's own.
        out: The folder of runs, such as another checkout's. Tuning needs one of its own.
        again: Also make the runs that are stored.
        keep: A folder to save the trained agents in.
    """
    changes, extra = dict(map(_setting, set)), [seed for seed in seeds if seed >= TUNING_SEEDS]
    if tuning := bool(changes or agent or extra):
        if out.resolve().name == FOLDER.name:
            raise ValueError(f"{out} is for the tables' own runs; to tune, give --out FOLDER")
        if not seeds:
            seeds = extra = (TUNING_SEEDS,)
    rows = [
        replace(
            row,
            agent=agent or row.agent,
            settings={**row.settings, **changes},
            seeds=[seed for seed in seeds or row.seeds if seed in (*row.seeds, *extra)],
            folder=out,
        )
        for row in _playable(_rows(tables, only, controls=not tuning))
    ]
    rounds = zip_longest(*([(row, seed) for seed in row.seeds] for row in rows))
    jobs: dict[Path, tuple[Row, int]] = {}
    for row, seed in (job for each in rounds for job in each if job):
        jobs.setdefault(row.path(seed), (row, seed))
    failed = []
    for path, (row, seed) in jobs.items():
        try:
            if again or not path.exists():
                running.run(row, seed, keep)
            print(_line(row, row.runs()[seed]), flush=True)
        except Exception:  # the rest of a long queue goes on
            traceback.print_exc()
            failed.append(f"{row.name} seed {seed}")
    if tuning and any(row.values("share") for row in rows):
        print(f"mean share: {columns.mean_share([*{row.name: row for row in rows}.values()])}")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


def show(tables: Positional[tuple[str, ...]] = ()) -> None:
    """Print tables, each with its rows' names and how many of their seeds are stored."""
    for name, table in find_tables(tables).items():
        rows = (f"{row.name} {len(row.runs())}/{len(row.seeds)}" for row in table.all_rows())
        print(f"{name}: {'; '.join(dict.fromkeys(rows))}\n\n{table()}\n")


def write(pages: Positional[tuple[Path, ...]] = ()) -> None:
    """Rewrite what stands between markers in these pages; by default in the README and docs/."""
    for page in pages or writing.pages():
        if (text := writing.rewritten(page)) != page.read_text(encoding="utf-8"):
            page.write_text(text, encoding="utf-8")
            print(f"wrote {page}")


def check(tables: Positional[tuple[str, ...]] = (), only: tuple[str, ...] = ("*",)) -> None:
    """Say which stored runs today's code would not begin alike. Use the machine that made them.

    Of a row's seeds, one is tried for each commit.
    """
    samples = {
        (row.name, run.commit): (row, run)
        for row in _playable(row for row in _rows(tables, only) if row.runs())
        for run in reversed(row.runs().values())
    }
    differing = 0
    for row, run in samples.values():
        now = running.short_run(row, run.seed)
        changes = [f"{k} {v}, now {now[k]}" for k, v in run.short_run.items() if v != now[k]]
        if changes:
            differing += 1
            print(f"{row.name} seed {run.seed} of {run.commit}: {'; '.join(changes)}", flush=True)
    print(f"{len(samples) - differing} of {len(samples)} short runs equal the stored ones")
    sys.exit(1 if differing else 0)
