"""What a fitted model looks like, and how it does."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from mlprga.plots.style import DARK, LEGEND_ABOVE, LIGHT, MID, as_label, axes, fonts

_MOST_UNITS_DRAWN = 14
_MOST_CLASSES_WITH_COUNTS = 12  # in the cells of a confusion matrix
_MOST_CLASSES_NAMED = 30  # along its axes


def feature_importance(source: Any, ax: Axes | None = None, top: int = 10) -> Axes:
    """Plot a bar for each of the columns that matter most.

    Parameters
    ----------
    source : fitted estimator, Series or DataFrame
        A Series or DataFrame has importances, indexed by the columns' names.
    ax : Axes or None
        To draw on. None makes a new figure.
    top : int
        How many columns to show.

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
                "This estimator has no feature_importances_. It is not fitted, or was stopped, or "
                "learnt from a wide sparse matrix, or its file has none."
            )
        label = "share of the rise in loss on held-out rows when it is shuffled"
        source = pd.Series(source.feature_importances_, getattr(source, "feature_names_in_", None))
    table = pd.DataFrame(source)
    table = table.loc[table.mean(axis=1).nlargest(top).index]
    ax = axes(ax, (6.4, 1.2 + 0.36 * len(table)))
    height = 0.8 / table.shape[1]
    for i, (name, values) in enumerate(table.items()):
        y = np.arange(len(table)) - 0.4 + (i + 0.5) * height
        ax.barh(y, values, height, color=(DARK, MID, LIGHT)[i % 3], label=as_label(name))
    ax.set_yticks(range(len(table)), [as_label(name) for name in table.index], fontfamily=fonts())
    ax.set(xlabel=label, ylim=(len(table) - 0.5, -0.5))
    if table.shape[1] > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def network(estimator: Any, ax: Axes | None = None) -> Axes:
    """Draw a network's units and weights. Thick lines are large weights.

    It is a search's winner, the evolved network, or a stack's meta-learner. Of a wide layer, the
    14 units with the most weight going out are shown.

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
    sizes = [len(kernels[0]), *(kernel.shape[1] for kernel in kernels)]
    # For each layer, from the inputs on: the units that are shown, and how high each is drawn.
    shown = [*map(_strongest_units, kernels), np.arange(min(sizes[-1], _MOST_UNITS_DRAWN))]
    heights = [(len(units) - 1) / 2 - np.arange(len(units)) for units in shown]

    ax = axes(ax, (7.5, 4.6))
    for depth, kernel in enumerate(kernels):
        weights = kernel[np.ix_(shown[depth], shown[depth + 1])]
        ax.add_collection(_connections(weights, depth, heights[depth], heights[depth + 1]))
    for depth, y in enumerate(heights):
        ax.scatter([depth] * len(y), y, s=110, facecolor="white", edgecolor=DARK, zorder=3)

    counts = [
        f"{len(units)} of {size}" if len(units) < size else str(size)
        for units, size in zip(shown, sizes, strict=True)
    ]
    ax.set_xticks(range(len(sizes)), counts)
    input_names = [as_label(inputs[unit], 34) for unit in shown[0]]
    ax.set_yticks(heights[0], input_names, fontsize="small", fontfamily=fonts())
    outputs = list(getattr(estimator, "target_names_", getattr(estimator, "classes_", ["value"])))
    # Two classes have one output unit, which is the last class's.
    for name, height in zip(outputs[-sizes[-1] :], heights[-1], strict=False):
        ax.annotate(
            as_label(name, 16),
            xy=(len(kernels), height),
            xytext=(10, 0),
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
    ax.legend(handles=keys, ncols=2, **LEGEND_ABOVE)
    return ax


def _strongest_units(kernel: np.ndarray) -> np.ndarray:
    """Return, in order, the rows of `kernel` that have the most weight going out."""
    return np.sort(np.argsort(-np.abs(kernel).sum(axis=1))[:_MOST_UNITS_DRAWN])


def _connections(
    kernel: np.ndarray, depth: int, left: np.ndarray, right: np.ndarray
) -> LineCollection:
    """Return a line for each weight between two layers, whose units are at these heights."""
    weights = kernel.ravel() / (np.abs(kernel).max() or 1)
    return LineCollection(
        [[(depth, start), (depth + 1, end)] for start in left for end in right],
        linewidths=0.05 + 2 * weights**2,
        # These must be lists: Matplotlib takes a tuple of two for one style.
        colors=[DARK if weight >= 0 else MID for weight in weights],
        linestyles=["-" if weight >= 0 else "--" for weight in weights],
        alpha=0.8,
    )


def confusion_matrix(result: Any, ax: Axes | None = None) -> Axes:
    """Plot how many rows of each true class were predicted as each class.

    Parameters
    ----------
    result : Evaluation or DataFrame
        A DataFrame has counts, with the true classes down and the predicted across.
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
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    ax = axes(ax, (5.6, 4.8))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(counts) <= _MOST_CLASSES_WITH_COUNTS:
        for (row, column), count in np.ndenumerate(counts.to_numpy()):
            text = f"{count:,.0f}" if count % 1 == 0 or count >= 100 else f"{count:.3g}"
            colour = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour)
    ticks = range(0, len(counts), len(counts) // _MOST_CLASSES_NAMED + 1)
    names = [as_label(counts.index[tick], 16) for tick in ticks]
    ax.set_xticks(ticks, names, rotation=40, ha="right", rotation_mode="anchor", fontfamily=fonts())
    ax.set_yticks(ticks, names, fontfamily=fonts())
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def residuals(truth: Any, predictions: Any, ax: Axes | None = None) -> Axes:
    """Plot a regressor's errors against its predictions.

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
    errors = np.asarray(truth, float) - np.asarray(predictions, float)
    ax = axes(ax)
    ax.scatter(np.asarray(predictions, float), errors, s=10, color=DARK, alpha=0.5, linewidths=0)
    ax.axhline(0, color=MID, linestyle="--")
    ax.set(xlabel="predicted", ylabel="true − predicted")
    return ax


def published_against_measured(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a paper's published accuracies beside those that `reproduce` measured.

    Parameters
    ----------
    table : DataFrame
        A row per method or data set, with the columns of the reproductions' result tables.
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.published_against_measured(reproduce("ensemble")["algorithms"])
    """
    ax = axes(ax, (6.4, 1.4 + 0.34 * len(table)))
    y = np.arange(len(table))
    ax.plot(table["published"], y, "D", color=MID, label="published")
    ax.plot(
        table["paper's protocol"],
        y,
        "o",
        color=DARK,
        markerfacecolor="none",
        markersize=10,
        label="ours, paper's protocol",
    )
    ax.errorbar(
        table["unseen rows"],
        y,
        xerr=table["± 95%"],
        fmt="o",
        color=DARK,
        markersize=4,
        capsize=3,
        label="ours, unseen rows (95%)",
    )
    ax.set_yticks(y, [as_label(name) for name in table.index])
    ax.set(xlabel="accuracy (%)", ylim=(len(table) - 0.5, -0.5), axisbelow=True)
    ax.set_xlim(right=min(ax.get_xlim()[1], 100.5))
    ax.grid(axis="y", color="0.92")
    ax.legend(ncols=3, fontsize="small", columnspacing=0.8, handletextpad=0.2, **LEGEND_ABOVE)
    return ax
