import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example():
    """`example(name)` is the `main` of that program in examples/libraries."""
    return lambda name: runpy.run_path(str(ROOT / "examples" / "libraries" / f"{name}.py"))["main"]


@pytest.fixture
def snippets(tmp_path, monkeypatch):
    """Heading -> the Python blocks under it in docs/libraries.md, to run in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    sections = re.split(r"^## ", (ROOT / "docs" / "libraries.md").read_text("utf-8"), flags=re.M)
    blocks = {
        text.partition("\n")[0]: "".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
        for text in sections
    }
    return {heading: code for heading, code in blocks.items() if code}
