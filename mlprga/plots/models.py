"""What a fitted model looks like, and how it does."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from mlprga.plots.style import DARK, LIGHT, MID, axes, fonts, literal

_MOST_UNITS_DRAWN = 14
_MOST_CELLS_LABELLED = 12


def feature_importance(source: Any, ax: Axes | None = None, top: int = 10) -> Axes:
    """The `top` columns of a fitted estimator, or of a Series or DataFrame that is indexed by column.

    Parameters
    ----------
    source : fitted estimator, Series or DataFrame
    ax : Axes or None
        To draw on. None makes a new figure.
    top : int

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.feature_importance(search)
    """
    label = "importance"
    if not isinstance(source, pd.Series | pd.DataFrame):
        if not hasattr(source, "feature_importances_"):
            raise ValueError(
                "This estimator has no feature_importances_. It is not fitted, or was stopped, or learnt from a wide "
                "sparse matrix, or was saved by the first release."
            )
        label = "share of the rise in loss on held-out rows when it is shuffled"
        source = pd.Series(source.feature_importances_, getattr(source, "feature_names_in_", None))
    table = pd.DataFrame(source)
    table = table.loc[table.mean(axis=1).nlargest(top).index]
    ax, height = axes(ax, (6.4, 1.2 + 0.36 * len(table))), 0.8 / table.shape[1]
    for i, (name, values) in enumerate(table.items()):
        places = np.arange(len(table)) - 0.4 + (i + 0.5) * height
        ax.barh(places, values, height, color=(DARK, MID, LIGHT)[i % 3], label=literal(name))
    ax.set_yticks(range(len(table)), [literal(name) for name in table.index], fontfamily=fonts())
    ax.set(xlabel=label, ylim=(len(table) - 0.5, -0.5))
    if table.shape[1] > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def network(estimator: Any, ax: Axes | None = None) -> Axes:
    """The winner, the evolved network, or a stack's meta-learner. Thick lines are large weights.

    Parameters
    ----------
    estimator : any fitted estimator of this package
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.network(EvolvedMLPClassifier().fit(X, y))
    """
    inputs, kernels = estimator.wiring()
    ax, classes = (
        axes(ax, (7.5, 4.6)),
        list(getattr(estimator, "target_names_", getattr(estimator, "classes_", ["value"]))),
    )
    # Of a wide layer, the units with the most weight going out.
    shown = [
        np.sort(np.argsort(-np.abs(kernel).sum(axis=1))[:_MOST_UNITS_DRAWN]) for kernel in kernels
    ]
    shown.append(np.arange(min(kernels[-1].shape[1], _MOST_UNITS_DRAWN)))
    heights = [(len(units) - 1) / 2 - np.arange(len(units)) for units in shown]
    for depth, (kernel, (left, right)) in enumerate(zip(kernels, pairwise(shown), strict=True)):
        _connect(ax, depth, heights[depth], heights[depth + 1], kernel[np.ix_(left, right)])
    for depth, places in enumerate(heights):
        ax.scatter(
            [depth] * len(places), places, s=110, facecolor="white", edgecolor=DARK, zorder=3
        )
    sizes = [len(kernels[0]), *(kernel.shape[1] for kernel in kernels)]
    counts = [
        f"{len(units)} of {size}" if len(units) < size else str(size)
        for units, size in zip(shown, sizes, strict=True)
    ]
    ax.set_xticks(range(len(sizes)), counts)
    ax.set_yticks(
        heights[0],
        [literal(inputs[unit], 34) for unit in shown[0]],
        fontsize="small",
        fontfamily=fonts(),
    )
    for name, height in zip(classes[-sizes[-1] :], heights[-1], strict=False):
        ax.annotate(
            literal(name, 16),
            (len(kernels), height),
            (10, 0),
            textcoords="offset points",
            va="center",
            fontfamily=fonts(),
        )
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.set_xlabel("units")
    keys = [
        Line2D([], [], color=DARK, label="positive"),
        Line2D([], [], color=MID, linestyle="--", label="negative"),
    ]
    ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    return ax


def _connect(ax: Axes, depth: int, left: np.ndarray, right: np.ndarray, kernel: np.ndarray) -> None:
    lines = [[(depth, a), (depth + 1, b)] for a in left for b in right]
    weights = kernel.ravel() / (np.abs(kernel).max() or 1)
    colours, dashes = zip(
        *((DARK, "-") if weight >= 0 else (MID, "--") for weight in weights), strict=True
    )
    ax.add_collection(  # as lists: Matplotlib takes a tuple of two for one style
        LineCollection(
            lines,
            linewidths=0.05 + 2 * weights**2,
            colors=list(colours),
            linestyles=list(dashes),
            alpha=0.8,
        )
    )


def confusion_matrix(result: Any, ax: Axes | None = None) -> Axes:
    """Of an `Evaluation`, or of a DataFrame of counts with the true classes down and the predicted across.

    Parameters
    ----------
    result : Evaluation or DataFrame
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.confusion_matrix(evaluate(search, X, y))
    """
    counts = result if isinstance(result, pd.DataFrame) else result.confusion
    ax, shares = (
        axes(ax, (5.6, 4.8)),
        counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy(),
    )
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(counts) <= _MOST_CELLS_LABELLED:
        for (row, column), count in np.ndenumerate(counts.to_numpy()):
            ax.text(
                column,
                row,
                f"{count:,.0f}" if count % 1 == 0 or count >= 100 else f"{count:.3g}",
                ha="center",
                va="center",
                color="white" if shares[row, column] > 0.55 else "black",
            )
    step = len(counts) // 30 + 1
    places, names = (
        range(0, len(counts), step),
        [literal(name, 16) for name in counts.index[::step]],
    )
    ax.set_xticks(
        places, names, rotation=40, ha="right", rotation_mode="anchor", fontfamily=fonts()
    )
    ax.set_yticks(places, names, fontfamily=fonts())
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def residuals(truth: Any, predictions: Any, ax: Axes | None = None) -> Axes:
    """A regressor's errors against its predictions.

    Parameters
    ----------
    truth, predictions : a number for each row
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.residuals(y_test, regressor.predict(X_test))
    """
    ax, predictions = axes(ax), np.asarray(predictions, float)
    ax.scatter(
        predictions,
        np.asarray(truth, float) - predictions,
        s=10,
        color=DARK,
        alpha=0.5,
        linewidths=0,
    )
    ax.axhline(0, color=MID, linestyle="--")
    ax.set(xlabel="predicted", ylabel="true − predicted")
    return ax


def published_against_measured(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A row per method or data set, with the columns of the reproductions' result tables.

    Parameters
    ----------
    table : DataFrame
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.published_against_measured(reproduce("ensemble")["algorithms"])
    """
    ax, places = axes(ax, (6.4, 1.4 + 0.34 * len(table))), np.arange(len(table))
    ax.plot(table["published"], places, "D", color=MID, label="published")
    ax.plot(
        table["paper's protocol"],
        places,
        "o",
        color=DARK,
        markerfacecolor="none",
        markersize=10,
        label="ours, paper's protocol",
    )
    ax.errorbar(
        table["unseen rows"],
        places,
        xerr=table["± 95%"],
        fmt="o",
        color=DARK,
        markersize=4,
        capsize=3,
        label="ours, unseen rows (95%)",
    )
    ax.set_yticks(places, [literal(name) for name in table.index])
    ax.set(xlabel="accuracy (%)", ylim=(len(table) - 0.5, -0.5), axisbelow=True)
    ax.set_xlim(right=min(ax.get_xlim()[1], 100.5))
    ax.grid(axis="y", color="0.92")
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        columnspacing=0.8,
        handletextpad=0.2,
    )
    return ax
