import base64
import csv
import dataclasses
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from metarl_agents import figures
from metarl_agents.benchmark import SUITES, TrialSuite, compare, evaluate, html_report, render
from metarl_agents.report.cells import count
from metarl_agents.report.published import PUBLISHED, Figure
from metarl_agents.report.tables import tables

NAMES = ["<b>x</b>", "=1+1", "a_b & c", "[red]x[/red] | *y* `z` \\", '"><script>{{ 7*7 }}', "@A1"]


class Page(HTMLParser):
    """The tags of some HTML, and the text of each table row's cells."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self._in_cell = [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        if tag in ("th", "td"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("th", "td")

    def handle_data(self, data):
        if self._in_cell:
            self.rows[-1][-1] += data


@pytest.fixture
def odd(results):
    """Oddly named results, best first."""
    return [dataclasses.replace(results[1], agent=name) for name in NAMES]


def test_the_table_shows_ours_beside_the_published(results):
    random, greedy, _ = results
    lines = render(results).splitlines()
    assert render(results).isascii()
    assert [line.split()[0] for line in lines[4:7]] == ["oracle", "greedy", "random"]
    half, difference = random.ci95[1] - random.mean, compare(random, greedy)
    assert lines[6].split() == [
        *("random", f"{random.mean:.1f}", "+/-", f"{half:.1f}", f"{random.score:.3f}"),
        *(f"{random.regret:.1f}", f"{difference.mean:.1f}", "+/-", f"{difference.half_width:.1f}"),
        "100.1",
    ]
    assert any(line.split() == ["RL2", "(published)", "156.2"] for line in lines)
    assert "Only the first 40 of 7,000 test tasks" in render(results)
    assert "vs random" in render(results, against="random")


def test_different_tasks_and_kinds_of_score_never_share_a_column(results):
    adapted = evaluate("random", "mdp-adapt-v0", num_tasks=40)
    mixed = [*results, adapted, evaluate("random", "mdp-10-v0", num_tasks=5)]
    assert [len(table.rows) for table in tables(mixed)] == [3, 1, 1]
    headers = [line for line in render(mixed).splitlines() if line.startswith("agent")]
    assert ["total reward" in line for line in headers] == [True, False, True]
    with pytest.raises(ValueError, match="adaptation and trial scores cannot share"):
        render(mixed, "csv")


def test_runs_of_one_name_share_a_row():
    runs = [evaluate("psrl", "mdp-10-v0", num_tasks=30, seed=n, training_seed=n) for n in range(4)]
    (row,) = csv.DictReader(io.StringIO(render(runs, "csv")))
    means = sorted(run.mean for run in runs)
    assert row["runs"] == "4"
    assert float(row["mean"]) == pytest.approx(np.mean(means))
    assert float(row["interquartile_mean"]) == pytest.approx(np.mean(means[1:3]))
    assert float(row["score"]) == pytest.approx(np.mean([run.score for run in runs]))
    assert float(row["regret"]) == pytest.approx(runs[0].optimal - float(row["mean"]))
    assert "IQM" in render(runs)


def test_names_stay_text_in_the_terminal_and_in_json(odd):
    assert all(f"\n{name} " in render(odd) for name in NAMES)
    assert [entry["agent"] for entry in json.loads(render(odd, "json"))] == NAMES
    escape = dataclasses.replace(odd[0], agent="\x1b[2Ja\nb")
    assert "\n\\x1b[2Ja\\nb " in render(escape)


def test_names_stay_text_in_a_spreadsheet(odd):
    rows = list(csv.DictReader(io.StringIO(render(odd, "csv", against="=1+1"))))
    assert [row["agent"] for row in rows] == ["'" * (name[0] in "=@") + name for name in NAMES]
    assert {row["against"] for row in rows} == {"'=1+1"}
    assert float(rows[0]["mean"]) == odd[0].mean


def test_names_stay_text_in_markdown(odd):
    page = Page(MarkdownIt().enable("table").render(render(odd, "markdown")))
    assert [row[0] for row in page.rows[1:7]] == NAMES
    assert "vs <b>x</b>" in page.rows[0]
    assert not {"b", "em", "code", "script"} & {tag for tag, _ in page.tags}


def test_names_stay_text_in_latex(odd):
    lines = render(odd, "latex").splitlines()
    rows = [re.split(r"(?<!\\)&", line) for line in lines if line.endswith(r"\\")]
    assert len({len(row) for row in rows}) == 1
    assert [row[0].strip() for row in rows[1:5]] == [
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{}",
        "=1+1",
        r"a\_b \& c",
        r"{[}red{]}x{[}/red{]} \textbar{} {*}y{*} `z` \textbackslash{}",
    ]
    assert render(odd, "latex").isascii()


def test_the_page_is_self_contained_and_names_stay_text(odd):
    text = html_report(odd, title="<i>mine</i>")
    page = Page(text)
    assert [row[0] for row in page.rows[1:7]] == NAMES
    assert ["RL² (published)", "156.2"] in [row[:2] for row in page.rows]
    assert not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    assert "<i>mine" not in text
    links = [value for _, tag in page.tags for key, value in tag.items() if key in ("src", "href")]
    assert len(links) == 3
    for link in links:
        picture = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(picture).tag.endswith("svg")


def test_every_kind_of_result_can_be_shown():
    flat = TrialSuite("flat", "metarl/BernoulliBandit-v0", episodes=2, env_args={"num_arms": 1})
    everything = [
        evaluate("oracle", "bandit-k5-n10-v0", num_tasks=1),
        evaluate("random", flat, num_tasks=3),  # the optimum is no better than chance
        evaluate("random", "mdp-adapt-v0", num_tasks=3),
        evaluate("last-day", "switch-3-v0"),
        evaluate("best-known", "switch-3-v0"),
    ]
    for text in (*(render(everything, f) for f in ("table", "latex")), html_report(everything)):
        assert all(figure in text for figure in ("351/729", "6.6600", "n/a"))
        assert not re.search(r"\bnan\b", re.sub(r"base64,[^\"]*", "", text))


def test_without_an_optimum_there_is_no_score_and_the_table_says_why(results):
    unknown = dict.fromkeys(("optimal", "score", "score_ci95", "regret", "regret_ci95"))
    runs = [dataclasses.replace(each, **unknown) for each in results[:2]]
    runs.append(dataclasses.replace(runs[1], seed=1))
    for text in (*(render(runs, f) for f in ("table", "markdown", "latex")), html_report(runs)):
        assert "No optimum is known" in text
        assert not re.search(r"\b(nan|None)\b|regret ", re.sub(r"base64,[^\"]*", "", text))
    for row in csv.DictReader(io.StringIO(render(runs, "csv"))):
        assert row["optimal"] == row["score"] == row["regret_high"] == ""
        assert float(row["mean_low"]) < float(row["mean"])


def test_a_score_that_is_undefined_for_one_run_is_undefined_for_several(results):
    flat = {"optimal": results[0].random + 1e-13, "score": np.nan, "score_ci95": (np.nan, np.nan)}
    runs = [dataclasses.replace(results[0], training_seed=seed, **flat) for seed in range(2)]
    assert Page(html_report(runs)).rows[1][4] == "n/a"
    assert "The score is undefined" in render(runs)
    assert next(csv.DictReader(io.StringIO(render(runs, "csv"))))["score"] == ""


def test_training_steps_and_a_shifted_prior_are_shown(results):
    trained = {"agent": "mine", "trained_on": "Other-v0", "shift": "trained with 3 arms"}
    runs = [
        dataclasses.replace(results[1], **trained, training_seed=seed, env_steps=steps)
        for seed, steps in enumerate((1_200_000, 1_300_000))
    ]
    header, mine, random = Page(html_report([*runs, results[0]])).rows[:3]
    assert [row[2:4] for row in (header, mine, random)] == [
        ["env steps", "prior"],
        ["1.25M", "shifted"],
        ["", ""],
    ]
    for format in ("table", "markdown", "latex"):
        assert "Shifted prior of mine: trained with 3 arms." in render(runs, format)
    (row,) = csv.DictReader(io.StringIO(render(runs, "csv")))
    assert (row["env_steps"], row["trained_on"]) == ("1250000", "Other-v0")
    assert row["shift"] == "trained with 3 arms"


def test_every_format_says_when_tasks_are_not_held_out(results, ax):
    met = dataclasses.replace(results[1], held_out=False)
    for format in ("table", "markdown", "latex", "csv"):
        assert "not held out" in render([results[0], met], format)
        assert "not held out" not in render(results, format)
    assert json.loads(render(met, "json"))[0]["held_out"] is False
    assert "not held out" in html_report(met)
    figures.plot_scores(ax, met)
    assert "not held out" in ax.get_xlabel()


def test_a_sampled_reference_is_shown_with_its_error(results):
    sampled = dataclasses.replace(results[1], random=100.0, random_ci95=(97.0, 103.0))
    assert "uniform play (100.0 ± 3.0)" in render(sampled, "markdown")
    assert render(sampled).isascii()
    assert next(csv.DictReader(io.StringIO(render(sampled, "csv"))))["random_low"] == "97.0"


def test_where_lower_is_better_the_lowest_leads(results):
    (table,) = tables([dataclasses.replace(r, lower_is_better=True) for r in results[:2]])
    assert ([row.name for row in table.rows], table.reference) == (["random", "greedy"], "random")


def test_further_measures_get_a_column_with_an_interval_over_seeds(results):
    runs = [
        dataclasses.replace(results[1], training_seed=seed, measures={"topsim": value})
        for seed, value in enumerate((0.5, 0.6, 0.7))
    ]
    header, ours, random = Page(html_report([*runs, results[0]])).rows[:3]
    column = header.index("topsim")
    assert (ours[column], random[column]) == ("0.60 ± 0.25", "")
    (row,) = csv.DictReader(io.StringIO(render(runs, "csv")))
    assert float(row["topsim_high"]) == pytest.approx(0.6 + 4.30265 * 0.1 / 3**0.5)


def test_an_agent_that_sees_the_task_is_marked_and_is_no_rival(results):
    told = dataclasses.replace(results[2], agent="told", settings={"sees_task": True})
    assert "sees the task" in render([told, *results[:2]])
    assert tables([told, *results[:2]])[0].reference == "greedy"


def test_counts_keep_three_digits():
    numbers = (0, 950, 12_480, 999_600, 3_000_000, 2 * 10**12)
    assert [count(each) for each in numbers] == ["0", "950", "12.5k", "1M", "3M", "2000G"]


def test_published_figures_are_credited_and_say_whether_they_are_like_for_like(
    results, monkeypatch
):
    rows = [row[:2] for row in Page(html_report(results)).rows]
    assert ["SNAIL, replicated (published)", "160.1"] in rows
    assert ["RL², replicated (published)", "157.3"] in rows
    assert "Published, like for like" in render(results)
    other = Figure("Other", "a paper", mean=1.0, unlike="other rules")
    monkeypatch.setitem(PUBLISHED, "mdp-10-v0", (other,))
    text = render(results, "markdown")
    assert "| Other (published, not like for like) |" in text
    assert "Published, not like for like (other rules): a paper." in text
    assert "Published, like for like" not in text


def test_every_published_figure_is_of_a_suite():
    assert PUBLISHED.keys() <= SUITES.keys()


@pytest.mark.parametrize("second", ["report.html", ["runs/maml"], Path("runs")])
def test_a_path_in_place_of_the_pages_runs_is_told_what_would_work(results, second):
    with pytest.raises(TypeError, match=r"second argument is training runs.*training_runs\("):
        html_report(results, second)
