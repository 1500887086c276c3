"""The Python in the README and the manual runs as it stands, a page at a time."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAMS = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PROGRAMS)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile(PROGRAMS[page], page, "exec"), names)
    assert {"search", "network", "run", "result", "tuner"} & set(names)
