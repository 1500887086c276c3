"""Run the examples of some pages, and write what each prints into the text block after it.

Usage: python docs/update_outputs.py PAGE ...
"""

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
    """Run a page's examples in the current folder, and return its text with their new outputs.

    All its Python runs, in one namespace. A shell block is one `mlprga` command, and runs only if
    an output is shown for it.
    """
    namespace = {"__name__": "__main__"}

    def run(example):
        language, code, old_output = example.groups()
        with redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(compile(code, str(page), "exec"), namespace)
            elif old_output and main(shlex.split(code)[1:]) != 0:
                raise RuntimeError(f"{code} failed.")
        new_output = f"```text\n{printed.getvalue()}```\n" if old_output else ""
        return f"```{language}\n{code}```\n{new_output}"

    return EXAMPLE.sub(run, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            page.write_text(with_outputs(page), "utf-8")
