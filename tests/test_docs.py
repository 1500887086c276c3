"""The examples in the README and the manual run as they stand, a page at a time, and the links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def outputs_of(text):
    return re.findall(r"```text\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.stem,
)
def test_examples_run_and_print_as_many_lines_as_are_shown(page, tmp_path, monkeypatch):
    """Their figures may differ on another processor."""
    monkeypatch.chdir(tmp_path)
    printed = outputs_of(runpy.run_path(str(ROOT / "docs/update_outputs.py"))["with_outputs"](page))
    assert [each.count("\n") for each in printed] == [
        each.count("\n") for each in outputs_of(page.read_text("utf-8"))
    ]


def test_links_out_of_the_manual_lead_to_files():
    """MkDocs checks those within it."""
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("figures/*/README.md")]:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / link).exists(), (page, link)
