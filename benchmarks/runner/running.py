"""One run: training, scoring and its file."""

import json
import math
import os
import subprocess
import time
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import metarl_agents
from benchmarks.runner.rows import TUNING_SEEDS, Row
from metarl_agents.baselines import baseline
from metarl_agents.benchmark import Estimate, Record, evaluate
from metarl_agents.registry import find_algorithm
from metarl_agents.report.training import columns_of
from metarl_agents.results.storage import to_object
from metarl_agents.results.stored import ARRAYS, FORMAT, FORMAT_VERSION, unpacked
from metarl_agents.runs.metrics import COUNTERS, json_numbers
from metarl_envs.files import atomic_write

_POINTS = 40
_KEPT_METRICS = ("return", "score", "success", "randomness")
"""Beside an agent's own curves, the metrics whose names hold one of these."""
_SHORT_ITERATIONS, _SHORT_TASKS = 2, 2
_LONGEST_PLAIN_ARRAY = 30


@cache
def commit() -> str:
    """Of the code that is running, with a plus if its Python files have been edited."""

    def git(*arguments: str) -> str:
        here = Path(__file__).parents[2]
        return subprocess.check_output(["git", *arguments], cwd=here, text=True).strip()

    return git("rev-parse", "--short", "HEAD") + "+" * bool(git("status", "-s", "--", "*.py"))


def new_agent(row: Row, seed: int) -> Any:
    if not row.trains:
        return baseline(row.agent, **row.settings) if row.settings else row.agent
    suite, settings = row.problem.suite, {**row.problem.settings, **row.settings}
    if suite.kind == "trial" and hasattr(find_algorithm(row.agent).config, "trial_episodes"):
        settings.setdefault("trial_episodes", suite.episodes)
    env = suite.make_training_env()
    return metarl_agents.Agent(env, algorithm=row.agent, seed=seed, **settings)


def _scored(agent: Any, row: Row, seed: int, num_tasks: int | None = None) -> Record:
    """Every trained agent meets the same noise. A baseline's seed is that of its play."""
    return evaluate(
        agent,
        row.problem.suite,
        name=row.label,
        num_tasks=num_tasks,
        seed=0 if row.trains else seed,
        split="test" if seed < TUNING_SEEDS else "validation",
    )


def short_run(row: Row, seed: int) -> dict[str, float | None]:
    """Sums that depend on what is computed, but not on its names or its order."""
    agent, sums = new_agent(row, seed), {}
    if row.trains:
        agent.learn(_SHORT_ITERATIONS)
        sums = {"metrics": [*agent.metrics], "state": agent.state_dict()}
        sums = {key: math.fsum(_sizes(value)) for key, value in sums.items()}
    sums["score"] = _scored(agent, row, seed, _SHORT_TASKS).mean
    return json_numbers("a short run", sums)


def _sizes(value: Any) -> Iterator[float]:
    """The absolute values of all the finite floats in it."""
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _sizes(part)
    elif (array := np.asarray(value)).dtype.kind == "f":
        yield from np.abs(array[np.isfinite(array)]).tolist()


def run(row: Row, seed: int, keep: Path | None = None) -> None:
    """The short run comes first, so that what cannot be scored fails before it has trained."""
    facts = {"commit": commit(), "short_run": short_run(row, seed)}
    agent, start, scores = new_agent(row, seed), time.process_time(), {}
    if row.trains:
        agent.learn()
        facts |= {"cpu_seconds": time.process_time() - start, **_training(agent)}
        if keep is not None:
            agent.save(keep / f"{row.name}.{seed}")
    result = _scored(agent, row, seed)
    facts.setdefault("cpu_seconds", time.process_time() - start)
    if row.trains and result.of_team:
        scores = agent.summary()
        ends = (scores.pop(end, scores["greedy_return"]) for end in ("ci95_low", "ci95_high"))
        scores["greedy_return"] = Estimate(scores["greedy_return"], tuple(ends))
    scores |= result.measures | {"mean": Estimate(result.mean, result.ci95)}
    if result.score is not None:
        scores["score"] = Estimate(result.score, result.score_ci95)
    if result.kind == "adaptation":
        scores |= by_update(result)
    if row.trains and row.problem.extra is not None:
        scores |= row.problem.extra(agent, row.problem.suite)
    store(row, seed, scores, result, **facts)


def by_update(result: Record, prefix: str = "after") -> dict[str, Estimate]:
    """The returns after 0, 1, ... updates."""
    points = enumerate(zip(result.curve, result.curve_half_widths, strict=True))
    return {f"{prefix}_{k}": Estimate(mean, (mean - w, mean + w)) for k, (mean, w) in points}


def _training(agent: Any) -> dict[str, Any]:
    columns = columns_of(agent.metrics)
    stretches = np.array_split(np.arange(agent.iteration), min(agent.iteration, _POINTS))
    metrics: dict[str, list[Any]] = {
        key: [int(columns[key][stretch[-1]]) for stretch in stretches] for key in COUNTERS
    }
    for key, column in columns.items():
        if key in agent.curves or any(word in key for word in _KEPT_METRICS):
            parts = (column[stretch][np.isfinite(column[stretch])] for stretch in stretches)
            metrics[key] = [float(f"{part.mean():.4g}") if len(part) else None for part in parts]
    counts = {"env_steps": agent.env_steps, "iterations": agent.iteration}
    return counts | {"metrics": metrics, "curves": [key for key in agent.curves if key in metrics]}


def store(row: Row, seed: int, scores: Mapping[str, Any], result: Record, **facts: Any) -> None:
    """`facts` are the other fields of a `StoredRun`."""
    estimates = {key: value for key, value in scores.items() if isinstance(value, Estimate)}
    means = {**scores, **{key: value.mean for key, value in estimates.items()}}
    widths = {key: float(f"{value.half_width:.4g}") for key, value in estimates.items()}
    data = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "problem": row.problem.suite.name,
        "agent": row.label,
        "seed": seed,
        "env_steps": None,
        "iterations": None,
        "scores": json_numbers("scoring", means),
        "half_widths": json_numbers("scoring", widths),
        "metrics": {},
        "curves": [],
        **facts,
        "cpu_seconds": round(facts["cpu_seconds"], 2),
        "result": _small(_without_paths(result, row)),
    }
    lines = (f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in data.items())
    row.path(seed).parent.mkdir(parents=True, exist_ok=True)
    atomic_write(row.path(seed), ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _without_paths(result: Record, row: Row) -> Record:
    """A data folder is stored as the name of the variable that gave it."""
    fields = {key: getattr(result, key) for key in ("description", "trained_on", "shift")}
    text = json.dumps(fields | {"settings": result.settings})
    for need in row.problem.needs:
        if need.startswith("$"):
            text = text.replace(os.environ[need[1:]], need)
    return replace(result, **json.loads(text))


def _small(result: Record) -> dict[str, Any]:
    """As a results file has it, with its long arrays packed."""
    arrays = {key: getattr(result, key) for key in ARRAYS}
    packed = {key: pack(a) for key, a in arrays.items() if len(a) > _LONGEST_PLAIN_ARRAY}
    as_read = {key: np.array(unpacked(array)) for key, array in packed.items()}
    return to_object(replace(result, **as_read)) | packed


def pack(array: Any) -> dict[str, Any]:
    """Whole numbers within 255 of each other stay exact. Others move by 1/510 of the range."""
    low, spread = float(array.min()), float(np.ptp(array))
    step = 1.0 if not spread or (spread <= 255 and not (array % 1).any()) else spread / 255
    levels = np.rint((array - low) / step).astype(np.uint8)
    low += float(np.mean(array - (low + step * levels)))
    text = b64encode(zlib.compress(levels.tobytes(), 9)).decode()
    return {"low": low, "step": step, "levels": text}
