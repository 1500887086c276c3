"""Pictures that only the reproductions need. Each is drawn from the table saved beside it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from deap.base import Toolbox
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from mlprga import plots
from mlprga.evolution import Bounds, RealCodedGA
from mlprga.papers.results import SPREAD, UNSEEN
from mlprga.plots.style import DARK, LIGHT, MID, SERIES, axes

_DRAWS = 100_000
# Of an algorithm's folds, for a point to be drawn: 3 of the full run's 200.
_SMALLEST_SHARE = 0.015


def chromosome(table: pd.DataFrame, ax: Axes) -> None:
    """Draw a box for each gene, with its hyperparameter and its values."""
    for place, gene in enumerate(table.itertuples()):
        colour = LIGHT if gene.hyperparameter.startswith("layer") else "white"
        ax.add_patch(Rectangle((place, 0), 1, 1, facecolor=colour, edgecolor=DARK))
        ax.text(place + 0.5, 0.85, gene.hyperparameter, ha="center", va="center", weight="bold")
        ax.text(place + 0.5, 0.38, gene.values.replace(", ", "\n"), ha="center", va="center")
    ax.set(xlim=(-0.02, len(table) + 0.02), ylim=(-0.02, 1.02))
    ax.set_axis_off()


def _densities(children: Callable[[Toolbox], list[float]]) -> pd.DataFrame:
    """Return the density of the genes that `children` breeds with a real run's toolbox, by η."""
    edges = np.linspace(0, 1, 101)
    table = {"gene": (edges[1:] + edges[:-1]) / 2}
    for eta in (2, 10, 20):
        run = RealCodedGA(eta=eta, gene_probability=1.0).start(Bounds([0], [1]), 2, seed=0)
        table[f"η = {eta}"] = np.histogram(children(run.toolbox), edges, density=True)[0]
    return pd.DataFrame(table)


def crossover_densities() -> pd.DataFrame:
    """Return the density of the children of parents at 0.3 and 0.7, for three values of η.

    The half of the genes that DEAP leaves uncrossed are left out.
    """

    def crossed_genes(toolbox: Toolbox) -> list[float]:
        first, second = toolbox.mate([0.3] * _DRAWS, [0.7] * _DRAWS)
        return [gene for gene in first + second if gene not in (0.3, 0.7)]

    return _densities(crossed_genes)


def mutation_densities() -> pd.DataFrame:
    """Return the density of the mutants of a parent at 0.3, for three values of η."""
    return _densities(lambda toolbox: toolbox.mutate([0.3] * _DRAWS)[0])


def operator(table: pd.DataFrame, ax: Axes) -> None:
    """Draw the densities of an operator's children, a line for each η."""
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


def generations(table: pd.DataFrame, ax: Axes, published: float) -> None:
    """Draw the population's accuracy in each generation, and that of the `published` winner."""
    ax.fill_between(
        x=table["generation"],
        y1=table["mean"] - table["std"],
        y2=np.minimum(table["mean"] + table["std"], table["max"]),
        color=LIGHT,
        alpha=0.6,
        lw=0,
        label="mean ± std",
    )
    ax.plot(table["generation"], table["max"], color=DARK, marker="o", label="max")
    ax.plot(table["generation"], table["mean"], "--", color=MID, marker="s", label="mean")
    ax.plot(table["generation"], table["min"], ":", color="0.3", label="min")
    ax.axhline(
        published, color="0.1", linestyle="-.", lw=1, label=f"published winner, {published:.2f}"
    )
    axes(ax).set(xlabel="generation", ylabel="search accuracy (%)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower right")


def _lines(
    table: pd.DataFrame,
    ax: Axes,
    *,
    by: str,
    x: str,
    y: str,
    error: str,
    published: dict[str, tuple[float, float]],
) -> None:
    """Draw a line with error bars for each group, a little apart so that no bar hides another.

    A group's `published` x and y are a hollow marker of its own shape.
    """
    for place, (name, rows) in enumerate(table.groupby(by, sort=False)):
        shift = 0.05 * (place - 1)
        ax.errorbar(rows[x] + shift, rows[y], rows[error], label=name, capsize=2, **SERIES[place])
        if name in published:
            its_x, its_y = published[name]
            style: dict[str, Any] = SERIES[place] | {"linestyle": "none", "markerfacecolor": "none"}
            ax.plot(its_x + 3 * shift, its_y, markersize=9, label=f"{name}, published", **style)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes(ax).legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def by_feature_count(table: pd.DataFrame, ax: Axes, published: dict[str, Any]) -> None:
    """Draw each algorithm's accuracy against the number of features that its networks read.

    `published` has the paper's figures for this data set. It gives no number of features for some.
    """
    counts = published.get("best_feature_count", {})
    points = {name: (count, published["accuracy"][name]) for name, count in counts.items()}
    if not points:
        ax.axhline(published["accuracy"]["ODMA"], color="0.1", lw=1, label="ODMA, published")
    shares = table["folds"] / table.groupby("algorithm")["folds"].transform("sum")
    common = table[shares >= _SMALLEST_SHARE]
    _lines(
        common,
        ax,
        by="algorithm",
        x="features",
        y="accuracy",
        error="standard error",
        published=points,
    )
    ax.set(xlabel="features per base network", ylabel="accuracy (%), ± standard error")


def beside_published(table: pd.DataFrame, ax: Axes) -> None:
    """Draw our accuracy and the published one, for each data set and any algorithm."""
    names = table.filter(["data", "algorithm"]).agg(", ".join, axis=1)
    plots.published_against_measured(table.set_index(names), ax)


def selection_frequencies(table: pd.DataFrame, ax: Axes) -> None:
    """Draw how often each algorithm's individuals read each feature."""
    plots.feature_importance(table.set_index("feature"), ax)
    ax.set(xlabel="share of the individuals that read it")


def stack_sizes(table: pd.DataFrame, ax: Axes) -> None:
    """Draw the accuracy on each data set against the number of base networks."""
    known = table.dropna(subset="published")
    points = {row.data: (row.networks, row.published) for row in known.itertuples()}
    _lines(table, ax, by="data", x="networks", y=UNSEEN, error=SPREAD, published=points)
    ax.set(xlabel="base networks", ylabel="accuracy (%), with 95% interval")
    ax.set_ylim(top=min(ax.get_ylim()[1], 101))  # the interval of a few folds may reach past 100
