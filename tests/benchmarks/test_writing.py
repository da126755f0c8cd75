"""The manual's tables and figures are those of the stored runs."""

import json

import pytest

from benchmarks.runner import writing
from benchmarks.runner.rows import find_tables
from metarl_agents.results.stored import FOLDER

LAST_DAY = "<!--=switch-3-v0/last-day:.4f-->"


@pytest.mark.parametrize("page", writing.pages(), ids=lambda page: page.name)
def test_a_page_says_what_the_data_says(page):
    assert writing.rewritten(page) == page.read_text("utf-8"), "run: python -m benchmarks write"


def test_every_stored_run_is_one_that_a_table_declares():
    rows = [row for table in find_tables().values() for row in table.all_rows()]
    declared = {row.path(seed): (row.name, seed) for row in rows for seed in row.seeds}
    for path in FOLDER.glob("*/*.json"):
        run = json.loads(path.read_text("utf-8"))
        assert declared.get(path) == (f"{run['problem']}/{run['agent']}", run["seed"]), path
        assert run["scores"]["mean"] == run["result"]["mean"], path  # which has a checksum


def test_only_what_stands_between_markers_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"It gets {LAST_DAY}0.9<!--/-->, not 0.9.\n\n<!--=comm.riddle-->old<!--/-->\n")
    text = writing.rewritten(page)
    assert text.startswith(f"It gets {LAST_DAY}{351 / 729:.4f}<!--/-->, not 0.9.\n")
    assert "<!--=comm.riddle-->\n\n| game |" in text and text.endswith("|\n\n<!--/-->\n")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f"a {LAST_DAY}1 and {LAST_DAY}2<!--/-->", "needs its own"),
        (f"a\n{LAST_DAY}1<!--/-->", "starts a line"),
        ("a <!--=switch-3-v0/lastday-->1<!--/-->", "last-day"),
        ("a <!--=comm.riddles_3-->1<!--/-->", "riddles_3"),
    ],
)
def test_a_faulty_marker_is_refused(tmp_path, text, error):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(ValueError, match=error):
        writing.rewritten(page)
