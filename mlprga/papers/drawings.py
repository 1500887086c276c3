"""Pictures that only the reproductions need. Each is drawn from the table that is saved beside it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from mlprga import plots
from mlprga.evolution import Bounds, RealCodedGA
from mlprga.papers.results import SPREAD, UNSEEN
from mlprga.plots.style import DARK, LIGHT, MID, SERIES, axes

_DRAWS = 100_000
_SMALLEST_SHARE = (
    0.015  # of an algorithm's folds, that a point is drawn for: 3 of the full run's 200
)


def chromosome(table: pd.DataFrame, ax: Axes) -> None:
    for place, gene in enumerate(table.itertuples()):
        is_layer = gene.hyperparameter.startswith("layer")
        ax.add_patch(
            Rectangle((place, 0), 1, 1, facecolor=LIGHT if is_layer else "white", edgecolor=DARK)
        )
        ax.text(place + 0.5, 0.85, gene.hyperparameter, ha="center", va="center", weight="bold")
        ax.text(place + 0.5, 0.38, gene.values.replace(", ", "\n"), ha="center", va="center")
    ax.set(xlim=(-0.02, len(table) + 0.02), ylim=(-0.02, 1.02))
    ax.set_axis_off()


def _densities(children: Callable[[Any], list[float]]) -> pd.DataFrame:
    """Drawn with the toolbox of a real run."""
    edges = np.linspace(0, 1, 101)
    table = {"gene": (edges[1:] + edges[:-1]) / 2}
    for eta in (2, 10, 20):
        toolbox = (
            RealCodedGA(eta=eta, gene_probability=1.0).start(Bounds([0], [1]), 2, seed=0).toolbox
        )
        table[f"η = {eta}"] = np.histogram(children(toolbox), edges, density=True)[0]
    return pd.DataFrame(table)


def crossover_densities() -> pd.DataFrame:
    """Of parents at 0.3 and 0.7, without the half of the genes that DEAP leaves uncrossed."""
    parents = (0.3, 0.7)
    return _densities(
        lambda toolbox: [
            gene
            for child in toolbox.mate(*([p] * _DRAWS for p in parents))
            for gene in child
            if gene not in parents
        ]
    )


def mutation_densities() -> pd.DataFrame:
    """Of a parent at 0.3."""
    return _densities(lambda toolbox: toolbox.mutate([0.3] * _DRAWS)[0])


def operator(table: pd.DataFrame, ax: Axes) -> None:
    for name, style in zip(table.columns[1:], SERIES, strict=False):
        ax.plot(
            table["gene"],
            table[name],
            label=name,
            color=style["color"],
            linestyle=style["linestyle"],
        )
    axes(ax).set(
        xlabel="the child's gene; the peaks are at the parents'",
        ylabel="density",
        xlim=(0, 1),
        ylim=0,
    )
    ax.legend()


def generations(table: pd.DataFrame, ax: Axes) -> None:
    lowest = table["mean"] - table["std"]
    ax.fill_between(
        table["generation"],
        lowest,
        np.minimum(table["mean"] + table["std"], table["max"]),
        color=LIGHT,
        alpha=0.6,
        lw=0,
        label="mean ± std",
    )
    ax.plot(table["generation"], table["max"], color=DARK, marker="o", label="max")
    ax.plot(table["generation"], table["mean"], "--", color=MID, marker="s", label="mean")
    ax.plot(table["generation"], table["min"], ":", color="0.3", label="min")
    axes(ax).set(xlabel="generation", ylabel="search accuracy (%)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower right")


def _lines(table: pd.DataFrame, ax: Axes, by: str, x: str, y: str, error: str) -> None:
    for offset, ((name, rows), style) in enumerate(
        zip(table.groupby(by, sort=False), SERIES, strict=False)
    ):
        ax.errorbar(
            rows[x] + 0.05 * (offset - 1), rows[y], rows[error], label=name, capsize=2, **style
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes(ax).legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def by_feature_count(table: pd.DataFrame, ax: Axes) -> None:
    shares = table["folds"] / table.groupby("algorithm")["folds"].transform("sum")
    _lines(
        table[shares >= _SMALLEST_SHARE], ax, "algorithm", "features", "accuracy", "standard error"
    )
    ax.set(xlabel="features per base network", ylabel="accuracy (%), ± standard error")


def selection_frequencies(table: pd.DataFrame, ax: Axes) -> None:
    plots.feature_importance(table.set_index("feature"), ax).set(
        xlabel="share of the individuals that read it"
    )


def stack_sizes(table: pd.DataFrame, ax: Axes) -> None:
    _lines(table, ax, "data", "networks", UNSEEN, SPREAD)
    ax.set(xlabel="base networks", ylabel="accuracy (%), with 95% interval")
    ax.set_ylim(top=min(ax.get_ylim()[1], 101))  # the interval of a few folds may reach past 100
