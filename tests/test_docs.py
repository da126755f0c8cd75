"""The manual's snippets run, and its links lead somewhere."""

import re
import runpy
from importlib import import_module
from pathlib import Path

import pettingzoo
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_ELSEWHERE = {"libraries.md", "jax.md"}  # by the tests that have those libraries installed


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if snippets(page) and page.name not in RUN_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_snippets_run_from_top_to_bottom(page, tmp_path, monkeypatch, registries_restored):
    if "pettingzoo.make" in "".join(snippets(page)) and not hasattr(pettingzoo, "make"):
        pytest.skip("pettingzoo.make came in PettingZoo 1.27")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), "utf-8")
    runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_reference_lists_what_each_module_exports():
    listed = {}
    rows = re.findall(r"^- `(\S+)`: (.*)", (ROOT / "docs/reference.md").read_text("utf-8"), re.M)
    for module, names in rows:
        listed.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    assert len(listed) > 10
    for name, names in listed.items():
        if name.endswith(("sb3", "supersuit", "jax")):  # these need extras
            continue
        module = import_module(name)
        assert all(hasattr(module, each) for each in names), name
        source = Path(module.__file__).read_text("utf-8") if hasattr(module, "__path__") else ""
        exported = re.findall(r"import (\w+) as \1$", source, re.M)
        assert names >= {*exported, *getattr(module, "__all__", ())} - {"MAX_PULLS"}, name
