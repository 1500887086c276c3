"""Print the lower bounds of pyproject.toml as exact versions, for pip's --constraint."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
print(*(each.replace(">=", "==") for each in project["dependencies"]), sep="\n")
