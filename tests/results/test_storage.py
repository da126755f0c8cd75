import dataclasses
import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metarl_agents.benchmark import Record, evaluate, load_results, save_results

FIXTURE = Path(__file__).parents[1] / "legacy/results/results-v1.json"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def test_results_survive_a_round_trip(results, tmp_path):
    save_results(path := tmp_path / "mes résultats.json", results)
    for saved, loaded in zip(results, load_results(path), strict=True):
        for field in dataclasses.fields(Record):
            ours, theirs = getattr(saved, field.name), getattr(loaded, field.name)
            if isinstance(ours, np.ndarray):
                np.testing.assert_allclose(theirs, ours, rtol=1e-6)
            else:
                assert theirs == ours


def test_an_undefined_interval_is_null(tmp_path):
    save_results(path := tmp_path / "one.json", evaluate("random", "grid-10-v0", num_tasks=1))
    assert json.loads(path.read_text())[0]["ci95"] == [None, None]
    assert all(map(math.isnan, load_results(path)[0].ci95))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reformatting_and_renaming_are_harmless(tmp_path, encoding):
    whole_if_it_can_be = lambda text: int(x) if (x := float(text)) % 1 == 0 else x  # noqa: E731
    data = json.loads(FIXTURE.read_text(), parse_float=whole_if_it_can_be)
    data[0]["agent"] = "Órakel"
    text = json.dumps(data[::-1], indent=2, sort_keys=True, ensure_ascii=False)
    (path := tmp_path / "r.json").write_text(text, encoding=encoding, newline="\r\n")
    assert [record.agent for record in load_results(path)] == ["last-day", "random", "Órakel"]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text[:-40], "is not valid JSON"),
        (lambda text: "", "is not valid JSON"),
        (lambda text: "{}", "is not a results file"),
        (lambda text: "[1]", "result 1: not a metarl-result file"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 4'), "upgrade"),
        (lambda text: text.replace('"mean": 0.48', '"mean": 0.58'), "result 3: .* checksum"),
        (lambda text: text.replace('"num_tasks": 4', '"num_tasks": 40'), "result 1: .* checksum"),
        (lambda text: text.replace('"score": 1.0', '"score": NaN'), "score must be a finite"),
        (lambda text: text.replace('"score": 1.0', '"score": "1.0"'), "score must be a finite"),
        (lambda text: text.replace('"optimal"', '"optimum"'), "did you mean 'optimal'"),
        (lambda text: text.replace('"seed": 0, ', ""), "lacks the key 'seed'"),
        (lambda text: text.replace('"seed": 0', '"seed": 0, "seed": 1'), "more than once"),
        (lambda text: text.replace("13/27", "1e999999999"), "exact must be a fraction"),
        (lambda text: text.replace("13/27", "13/0"), "exact must be a fraction"),
        (lambda text: text.replace('"oracle"', '"\\ud800"'), "surrogates"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, edit, complaint):
    (path := tmp_path / "damaged.json").write_text(edit(FIXTURE.read_text()))
    with pytest.raises(ValueError, match=f"damaged.json.*{complaint}"):
        load_results(path)


@given(key=st.sampled_from(sorted(json.loads(FIXTURE.read_text())[0].keys() - {"agent"})), new=JSON)
def test_any_change_of_a_value_is_noticed(tmp_path_factory, key, new):
    (entry,) = data = json.loads(FIXTURE.read_text())[:1]
    if entry[key] != new:
        entry[key] = new
        (path := tmp_path_factory.getbasetemp() / "changed.json").write_text(json.dumps(data))
        with pytest.raises(ValueError, match=r"changed\.json, result 1"):
            load_results(path)


def test_saving_adds_to_results_and_to_no_other_file(tmp_path):
    results, path = load_results(FIXTURE), tmp_path / "config.json"
    path.write_text("{}")
    with pytest.raises(FileExistsError, match="adds only to a results file"):
        save_results(path, results)
    assert path.read_text() == "{}"
    path.write_bytes(FIXTURE.read_bytes())
    save_results(path, results[0])
    assert len(load_results(path)) == 3


def test_a_result_replaces_only_one_with_the_same_numbers(loading_agent, tmp_path):
    path = tmp_path / "r.json"
    for arm in (0, 1, 1):
        (tmp_path / "best.txt").write_text(str(arm))
        save_results(path, evaluate(loading_agent, "bandit-k5-n10-v0", num_tasks=9))
    first, second = load_results(path)
    assert first.mean != second.mean
    shuffled = dataclasses.replace(second, totals=second.totals[::-1])
    save_results(path, shuffled)
    assert len(load_results(path)) == 3


@pytest.fixture
def loading_agent(tmp_path):
    class Loading:
        def __init__(self, spec, rng):
            self.arm = int((tmp_path / "best.txt").read_text())

        def act(self, observation):
            return self.arm

        def observe(self, step):
            pass

    return Loading


def test_a_read_only_file_is_refused(results, tmp_path):
    history = evaluate("random", "grid-10-v0", num_tasks=1, record=True).trajectories
    for save in (history.save, partial(save_results, results=results)):
        save(path := tmp_path / str(id(save)))
        path.chmod(0o444)
        before = path.stat().st_ino
        with pytest.raises(PermissionError, match="read-only"):
            save(path)
        assert path.stat().st_ino == before
        path.unlink()


def test_a_name_from_a_path_in_another_encoding_reads_back(tmp_path):
    result = dataclasses.replace(load_results(FIXTURE)[0], agent="caf\udce9")
    save_results(tmp_path / "r.json", result)
    assert load_results(tmp_path / "r.json")[0].agent == r"caf\udce9"
