"""Which results share a row, and what the rows are called."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from metarl_agents.baselines import baseline
from metarl_agents.benchmark import compare, evaluate, html_report, render
from metarl_agents.report.labels import methods
from metarl_agents.report.tables import tables


def labels(*variants, name="m"):
    return [each.label for each in methods(variants, lambda settings: (name, settings))]


def rows(results, **options):
    (table,) = tables(results, **options)
    return {row.name: row.runs for row in table.rows}


def test_two_settings_of_a_baseline_get_a_row_each_in_every_format():
    found = [
        evaluate(baseline("ucb1", scale=scale), "bandit-k10-n100-v0", num_tasks=20, seed=seed)
        for scale, seed in ((0.2, 0), (5.0, 0), (0.2, 1))
    ]
    assert rows(found) == {"ucb1 (scale=0.2)": 1, "ucb1 (scale=5)": 1}
    for text in (*(render(found, f) for f in ("table", "markdown", "latex")), html_report(found)):
        assert "ucb1 (scale=0.2)" in text and "ucb1 (scale=5)" in text
    best, worst = csv.DictReader(render(found, "csv").splitlines())
    assert float(best["mean"]) == pytest.approx((found[0].mean + found[2].mean) / 2)
    assert float(worst["difference"]) == pytest.approx(compare(found[1], found[::2]).mean)
    assert json.loads(worst["settings"])["scale"] == 5
    for against, reference in (("ucb1", "ucb1 (scale=0.2)"), ("ucb1 (scale=5)",) * 2):
        assert tables(found, against)[0].reference == reference


def test_a_label_holds_only_what_differs():
    assert labels({"a": 1, "b": [2]}, {"b": (2,), "a": 1.0}) == ["m"]
    assert labels({"a": 1, "b": 2}, {"a": 1, "b": 3}) == ["m (b=2)", "m (b=3)"]
    assert labels({"a": {"x": 1}}, {"a": {"x": 1, "y": 2}}) == ["m (a.y=unset)", "m (a.y=2)"]
    assert labels({}, {"a": 1}) == ["m (settings not recorded)", "m"]


def test_a_checksum_labels_only_what_nothing_readable_does():
    first, second = "ab12" * 8, "cd34" * 8
    assert labels({"code": first, "a": 1}, {"code": second, "a": 2}) == ["m (a=1)", "m (a=2)"]
    assert labels({"code": first}, {"code": second}) == ["m (code=ab12ab12)", "m (code=cd34cd34)"]


def test_many_differences_give_a_short_label_and_a_note_of_the_rest(results):
    found = [replace(results[1], settings=dict.fromkeys("abcde", value)) for value in (1, 2)]
    assert set(rows(found)) == {"greedy (a=1, ...)", "greedy (a=2, ...)"}
    assert "greedy (a=2, ...) also has b=2, c=2, d=2, e=2." in render(found, "markdown")
    found.append(replace(found[0], settings={**found[0].settings, "a": 3}))
    assert set(rows(found)) == {"greedy (a=1)", "greedy (a=2, ...)", "greedy (a=3)"}


def test_runs_share_a_label_exactly_when_their_settings_are_equal():
    rng = np.random.default_rng(0)
    for _ in range(200):
        keys = "abcdef"[: rng.integers(1, 7)]
        variants = [{k: int(rng.integers(2)) for k in keys if rng.random() < 0.9} for _ in range(6)]
        found = methods(variants, lambda settings: ("m", settings))
        assert len({each.label for each in found}) == len({json.dumps(v) for v in variants})
        assert sum(len(each.runs) for each in found) == len(variants)
        assert all(run == each.runs[0] for each in found for run in each.runs)


def test_a_name_that_looks_like_a_label_keeps_its_own_row():
    runs = [("m", {"a": 1}), ("m", {"a": 2}), ("m (a=1)", {})]
    assert [each.label for each in methods(runs, tuple)] == ["m (a=1)'", "m (a=2)", "m (a=1)"]


def test_a_repeated_result_is_not_a_second_run(results):
    assert rows([results[1], replace(results[1])]) == {"greedy": 1}


@pytest.mark.parametrize("settings", [{}, {"algorithm": "mine"}])
def test_results_of_the_same_seeds_that_disagree_are_not_pooled(results, settings):
    same = {"agent": "mine", "settings": settings, "training_seed": 0}
    before, after = (replace(each, **same) for each in results[:2])
    assert rows([before, after]) == {"mine (result=2)": 1, "mine (result=1)": 1}
    assert rows([before, replace(after, training_seed=1)]) == {"mine": 2}


def test_one_training_seed_with_two_sets_of_weights_is_not_two_runs(results):
    runs = [replace(results[1], training_seed=0, weights=weights * 8) for weights in ("ab", "cd")]
    assert rows(runs) == {"greedy (weights=abababab)": 1, "greedy (weights=cdcdcdcd)": 1}
