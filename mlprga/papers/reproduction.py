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

_PLANS = {"mlprga": mlprga_runs.plan, "ensemble": ensemble_runs.plan}
_ITEMS = {"mlprga": mlprga_tables.items, "ensemble": ensemble_tables.items}
PAPERS = tuple(_PLANS)
_MOST_ROWS_SHOWN = 20  # beside a picture; more are the points of a curve


@dataclass(frozen=True, eq=False)
class Reproduction:
    """A paper's tables by name, as in `result["table-8-winners"]`, and the folder they are in."""

    folder: Path
    items: dict[str, Item]
    protocol: str

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.items[name].table

    def show(self, *prefixes: str) -> None:
        """Display, in a notebook, the tables and pictures whose names have one of the prefixes."""
        from IPython.display import HTML, Image, Markdown, display

        for name, item in self.items.items():
            if name.startswith(prefixes):
                display(Markdown(f"**{item.title}**"))
                if item.draw:
                    display(Image(self.folder / f"{name}.png", width=int(90 * item.size[0])))
                if name.startswith(("table", "algorithms")) or not item.draw:
                    html = item.table.to_html(index=False, na_rep="", float_format="{:.2f}".format)
                    display(HTML(html))


def reproduce(
    paper: str,
    folder: str | os.PathLike[str] = "figures",
    *,
    quick: bool = False,
    n_jobs: int | None = -1,
    verbose: int = 1,
) -> Reproduction:
    """Write every table and figure of "mlprga" or "ensemble" under `folder`.

    Finished runs are kept in its `runs` folder, so a stopped call goes on where it was. `quick`
    takes one seed and fewer folds, and writes under `folder`/quick.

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
    if paper not in PAPERS:
        raise ValueError(f"paper must be one of {', '.join(map(repr, PAPERS))}; got {paper!r}.")
    runs = _PLANS[paper](quick)
    protocol = _protocol(runs)
    if quick:
        protocol += f" Shortened: the full run has {_protocol(_PLANS[paper](quick=False))}"
    if verbose:
        print(f"{paper}: {protocol}", file=sys.stderr)  # unlike stdout, it can show any character
    target = Path(folder, "quick" if quick else "", paper)
    target.mkdir(parents=True, exist_ok=True)
    results = Results(collect(runs, Path(folder, "runs"), n_jobs, verbose))
    items = list(_ITEMS[paper](results))
    for item in items:
        _write(item, target)
    (target / "README.md").write_text(_index(items, protocol), "utf-8")
    provenance = json.dumps(_provenance(runs, protocol), indent=1)
    (target / "run.json").write_text(provenance + "\n", "utf-8")
    return Reproduction(target, {item.name: item for item in items}, protocol)


def _protocol(runs: list[Experiment]) -> str:
    n_seeds = len({run.seed for run in runs})
    return f"{n_seeds} {'seed' if n_seeds == 1 else 'seeds'} × {runs[0].n_folds} outer folds."


def _write(item: Item, folder: Path) -> None:
    """Save an item's table as a CSV file, and its picture, if it has one, as a PNG file."""
    item.table.round(4).to_csv(folder / f"{item.name}.csv", index=False)
    if item.draw:
        figure = Figure(item.size, layout="constrained")
        item.draw(item.table, figure.subplots())
        figure.suptitle(textwrap.fill(item.title, int(11 * item.size[0])), fontsize="medium")
        figure.savefig(folder / f"{item.name}.png", dpi=130)


def _index(items: list[Item], protocol: str) -> str:
    """Return a Markdown page with all the items."""
    lines = [
        f"Written by `mlprga reproduce`: {protocol} "
        "[run.json](run.json) has the seeds, versions and hardware."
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
    is_number = table.dtypes.map(pd.api.types.is_numeric_dtype)
    alignments = ["---:" if each else "---" for each in is_number]
    rows = [table.columns, alignments, *table.astype(object).to_numpy()]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in rows)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def _provenance(runs: list[Experiment], protocol: str) -> dict[str, Any]:
    """Return what it takes to repeat the runs: their seeds, the versions and the hardware."""
    seeds: dict[str, list[int]] = {}
    for run in runs:
        seeds.setdefault(run.variant, []).append(run.seed)
    return {
        "protocol": protocol,
        "seeds": {variant: f"{min(each)} to {max(each)}" for variant, each in seeds.items()},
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
