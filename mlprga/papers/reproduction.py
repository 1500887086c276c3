"""Measure a paper again, and write its tables and figures."""

import json
import os
import platform
import sys
import textwrap
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from llvmlite.binding import get_host_cpu_name
from matplotlib.figure import Figure

from mlprga.papers import ensemble_runs, ensemble_tables, mlprga_runs, mlprga_tables
from mlprga.papers.results import Item, Results
from mlprga.papers.runs import PACKAGES, Experiment, collect

_PARTS: dict[str, tuple[Any, Any]] = {
    "mlprga": (mlprga_runs, mlprga_tables),
    "ensemble": (ensemble_runs, ensemble_tables),
}
PAPERS = tuple(_PARTS)
_MOST_ROWS_SHOWN = 20  # beside a picture; more are the points of a curve


@dataclass(frozen=True, eq=False)
class Reproduction:
    """A paper's tables by name, such as `result["table-8-winners"]`, and the folder that they are in."""

    folder: Path
    items: dict[str, Item]
    protocol: str

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.items[name].table

    def show(self, *prefixes: str) -> None:
        """In a notebook: the tables and pictures whose names start so."""
        from IPython.display import HTML, Image, Markdown, display

        for name, item in self.items.items():
            if name.startswith(prefixes):
                display(Markdown(f"**{item.title}**"))
                if item.draw:
                    display(Image(self.folder / f"{name}.png", width=int(90 * item.size[0])))
                if name.startswith("table") or not item.draw:
                    display(
                        HTML(
                            item.table.to_html(index=False, na_rep="", float_format="{:.2f}".format)
                        )
                    )


def reproduce(
    paper: str,
    folder: str | os.PathLike[str] = "figures",
    *,
    quick: bool = False,
    n_jobs: int | None = -1,
    verbose: int = 1,
) -> Reproduction:
    """Write every table and figure of "mlprga" or "ensemble" under `folder`.

    Finished runs are kept in its `runs` folder, so a stopped call goes on where it was. `quick` takes
    one seed and fewer folds, and writes under `folder`/quick.

    Parameters
    ----------
    paper : "mlprga" or "ensemble"
    folder : str or path
    quick : bool
    n_jobs : int or None
        Runs at a time; -1 is every core.
    verbose : int

    Returns
    -------
    Reproduction
        Its tables, by name.

    Examples
    --------
    >>> reproduce("mlprga", quick=True)["table-8-winners"]
    """
    if paper not in _PARTS:
        raise ValueError(f"paper must be one of {', '.join(map(repr, PAPERS))}; got {paper!r}.")
    planner, tables = _PARTS[paper]
    runs, target = planner.plan(quick), Path(folder, "quick" if quick else "", paper)
    protocol = _protocol(runs) + (
        f" Shortened: the full run has {_protocol(planner.plan(False))}" if quick else ""
    )
    if verbose:
        print(
            f"{paper}: {protocol}", file=sys.stderr
        )  # which, unlike stdout, can show any character
    target.mkdir(parents=True, exist_ok=True)
    items = list(tables.items(Results(collect(runs, Path(folder, "runs"), n_jobs, verbose))))
    for item in items:
        _write(item, target)
    (target / "README.md").write_text(_index(items, protocol), "utf-8")
    (target / "run.json").write_text(
        json.dumps(_provenance(runs, protocol), indent=1) + "\n", "utf-8"
    )
    return Reproduction(target, {item.name: item for item in items}, protocol)


def _protocol(runs: list[Experiment]) -> str:
    n_seeds = len({run.seed for run in runs})
    return f"{n_seeds} {'seed' if n_seeds == 1 else 'seeds'} × {runs[0].n_folds} outer folds."


def _write(item: Item, folder: Path) -> None:
    item.table.round(4).to_csv(folder / f"{item.name}.csv", index=False)
    if item.draw:
        figure = Figure(item.size, layout="constrained")
        item.draw(item.table, figure.subplots())
        figure.suptitle(textwrap.fill(item.title, int(11 * item.size[0])), fontsize="medium")
        figure.savefig(folder / f"{item.name}.png", dpi=130)


def _index(items: list[Item], protocol: str) -> str:
    lines = [
        f"Written by `mlprga reproduce`: {protocol} [run.json](run.json) has the seeds, versions and hardware."
    ]
    for item in items:
        lines += [
            f"## {item.title}",
            f"![{item.title}]({item.name}.png)" if item.draw else "",
            _markdown(item.table) if len(item.table) <= _MOST_ROWS_SHOWN or not item.draw else "",
            f"As a file: [{item.name}.csv]({item.name}.csv)",
        ]
    return "\n\n".join(filter(None, lines)) + "\n"


def _markdown(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(
        lambda value: (
            "" if pd.isna(value) else f"{value:.2f}" if isinstance(value, float) else value
        )
    )
    rules = [
        "---:" if pd.api.types.is_numeric_dtype(column) else "---" for _, column in table.items()
    ]
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in (table.columns, rules, *cells.to_numpy())
    )


def _provenance(runs: list[Experiment], protocol: str) -> dict[str, Any]:
    seeds = {
        run.variant: sorted({each.seed for each in runs if each.variant == run.variant})
        for run in runs
    }
    return {
        "protocol": protocol,
        "seeds": {variant: f"{numbers[0]} to {numbers[-1]}" for variant, numbers in seeds.items()},
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in PACKAGES},
        },
        "hardware": {
            "processor": get_host_cpu_name(),
            "machine": platform.machine(),
            "cores": os.cpu_count(),
        },
    }
