"""Results and histories as the two earlier releases wrote them."""

import csv
import json
import shutil
from fractions import Fraction
from pathlib import Path

import pytest

from metarl_agents.benchmark import (
    evaluate,
    html_report,
    load_results,
    load_trajectories,
    over_seeds,
    render,
    save_results,
)

FILES = Path(__file__).with_name("results")
FIRST, SECOND = FILES / "results-v1.json", FILES / "results-v2.json"
SECRET = "placeholder-token"


@pytest.mark.parametrize("path", [FIRST, SECOND])
def test_every_stored_value_is_loaded(path):
    for record, stored in zip(load_results(path), json.loads(path.read_text()), strict=True):
        for key in stored.keys() - {"format", "format_version", "checksum", "exact"}:
            value = getattr(record, key)
            assert (list(value) if isinstance(stored[key], list) else value) == stored[key]


def test_the_first_format_gains_its_headings():
    trial, adaptation, riddle = load_results(FIRST)
    assert (trial.measure, adaptation.measure) == ("total reward", "after 1 update")
    assert riddle.exact == Fraction(351, 729)


def test_values_that_were_read_from_an_agent_are_never_shown(tmp_path):
    results = load_results(SECOND)
    assert results[1].settings["TOKEN"] == SECRET
    save_results(tmp_path / "copy.json", results)
    with pytest.raises(ValueError, match="differ by more than a seed") as refusal:
        over_seeds(results[1:3])
    made = [render(results[:5], form) for form in ("table", "json", "csv", "markdown", "latex")]
    made += [html_report(results[1:3]), (tmp_path / "copy.json").read_text(), str(refusal.value)]
    assert not any(SECRET in text or "TOKEN" in text for text in [*made, repr(results)])


def test_a_report_shows_nothing_of_a_historys_settings():
    history = load_trajectories(FILES / "history.npz")
    assert SECRET in history.metadata["settings"]["TOKEN"]
    assert SECRET not in html_report([], trajectories=[history])


def test_stated_settings_and_training_seeds_still_make_the_rows():
    results = load_results(SECOND)
    tables = (
        csv.DictReader(render(part, "csv").splitlines()) for part in (results[:5], results[5:7])
    )
    rows = {row["agent"]: row["runs"] for table in tables for row in table}
    assert {"stated (width=32)": "1", "stated (width=64)": "1", "MAML": "2"}.items() <= rows.items()
    assert len(rows) == 6


@pytest.mark.parametrize("path", [FIRST, SECOND])
def test_older_results_stay_as_they_are_when_their_file_is_added_to(path, tmp_path):
    copy = Path(shutil.copy(path, tmp_path))
    save_results(copy, evaluate("random", "bandit-k5-n10-v0", num_tasks=3))
    assert json.loads(copy.read_text())[:-1] == json.loads(path.read_text())


def test_a_new_result_shares_a_table_with_an_older_one():
    new = evaluate("thompson", "bandit-k5-n10-v0", num_tasks=4)
    assert render([load_results(SECOND)[0], new]).count("bandit-k5-n10-v0:") == 1
