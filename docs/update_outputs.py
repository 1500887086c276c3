"""Run pages' examples, and write what each prints into the text block after it: update_outputs.py PAGE ..."""

import io
import re
import shlex
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from mlprga.cli import main

EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```\n(```text\n.*?```\n)?", re.DOTALL)


def with_outputs(page):
    """The page's text after running its Python, and the commands that show an output, in the current folder."""
    names = {"__name__": "__main__"}

    def run(example):
        language, code, old_output = example.groups()
        with redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(compile(code, str(page), "exec"), names)
            elif old_output and main(shlex.split(code)[1:]) != 0:
                raise RuntimeError(f"{code} failed.")
        return f"```{language}\n{code}```\n" + (
            f"```text\n{printed.getvalue()}```\n" if old_output else ""
        )

    return EXAMPLE.sub(run, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in (Path(name).resolve() for name in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            page.write_text(with_outputs(page), "utf-8")
