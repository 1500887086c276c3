"""How far predictions can be trusted, and what one of them rests on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn import metrics

from mlprga.plots.style import DARK, LEGEND_ABOVE, LIGHT, MID, as_label, axes, fonts
from mlprga.spacing import evenly_spaced
from mlprga.tables.columns.frames import as_frame, columns_named

_SQUARE = (4.6, 4.2)
_MOST_BINS = 10
_FEWEST_IN_A_BIN = 15
_MOST_INTERVALS = 80


def roc_curve(
    truth: Any, probabilities: Any, ax: Axes | None = None, sample_weight: Any = None
) -> Axes:
    """Plot the true positive rate against the false positive rate, over all thresholds.

    Parameters
    ----------
    truth : for each row, whether it is of the positive class
    probabilities : for each row, the predicted probability of that class
    ax : Axes or None
        To draw on. None makes a new figure.
    sample_weight : a number for each row, or None

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.roc_curve(y_test == "yes", search.predict_proba(X_test)[:, 1])
    """
    false_alarms, found, _ = metrics.roc_curve(truth, probabilities, sample_weight=sample_weight)
    auc = metrics.auc(false_alarms, found)
    ax = axes(ax, _SQUARE)
    ax.plot(false_alarms, found, color=DARK, label=f"model, AUC {auc:.3f}")
    ax.plot([0, 1], [0, 1], "--", color=MID, label="chance")
    ax.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
    ax.legend(loc="lower right")
    return ax


def precision_recall_curve(
    truth: Any, probabilities: Any, ax: Axes | None = None, sample_weight: Any = None
) -> Axes:
    """Plot precision against recall, over all thresholds.

    Precision is the share of the rows called positive that are so. Recall is the share of the
    positive rows that are found.

    Parameters
    ----------
    truth, probabilities, ax, sample_weight
        As in `roc_curve`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.precision_recall_curve(y_test == "yes", search.predict_proba(X_test)[:, 1])
    """
    precision, recall, _ = metrics.precision_recall_curve(
        truth, probabilities, sample_weight=sample_weight
    )
    average = metrics.average_precision_score(truth, probabilities, sample_weight=sample_weight)
    ax = axes(ax, _SQUARE)
    ax.plot(
        recall, precision, color=DARK, drawstyle="steps-post", label=f"model, average {average:.3f}"
    )
    ax.axhline(np.average(truth, weights=sample_weight), linestyle="--", color=MID, label="chance")
    ax.set(xlabel="recall", ylabel="precision", ylim=(0, 1.04))
    ax.legend(loc="best")
    return ax


def calibration_curve(
    truth: Any, probabilities: Any, ax: Axes | None = None, sample_weight: Any = None
) -> Axes:
    """Plot how often the positive class occurs against its predicted probability.

    The rows are put in up to ten bins. A pale bar shows how far chance alone would move a bin.

    Parameters
    ----------
    truth, probabilities, ax, sample_weight
        As in `roc_curve`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.calibration_curve(y_test == "yes", search.predict_proba(X_test)[:, 1])
    """
    weights = np.ones(len(truth)) if sample_weight is None else sample_weight
    rows = np.array([truth, probabilities, weights], float)
    truth, probabilities, weights = rows[:, rows[2] > 0]
    bins = _calibration_bins(probabilities)
    totals = np.bincount(bins, weights)
    predicted = np.bincount(bins, weights * probabilities) / totals
    observed = np.bincount(bins, weights * truth) / totals
    # Two standard errors of a bin's observed share, if the probabilities were right.
    chance = 2 * np.sqrt(predicted * (1 - predicted) * np.bincount(bins, weights**2)) / totals
    low, high = np.clip([predicted - chance, predicted + chance], 0, 1)
    ax = axes(ax, _SQUARE)
    ax.vlines(predicted, low, high, LIGHT, lw=5, label="within chance")
    ax.plot([0, 1], [0, 1], "--", color=MID, label="perfect")
    ax.plot(predicted, observed, color=DARK, marker="o", label="model")
    ax.set(xlabel="predicted probability", ylabel="share that is positive")
    ax.legend(loc="best")
    return ax


def _calibration_bins(probabilities: np.ndarray) -> np.ndarray:
    """Return the number of each row's bin. No bin is empty.

    The edges are halfway between those for equal counts and those for equal widths, since a good
    model has most rows near 0 and 1.
    """
    n_bins = np.clip(len(probabilities) // _FEWEST_IN_A_BIN, 2, _MOST_BINS)
    shares = np.linspace(0, 1, n_bins + 1)[1:-1]
    edges = (np.quantile(probabilities, shares) + shares * probabilities.max()) / 2
    return np.unique(edges.searchsorted(probabilities), return_inverse=True)[1]


def intervals(truth: Any, predictions: Any, ends: Any, ax: Axes | None = None) -> Axes:
    """Plot true values and their intervals, for up to 80 rows in order of their predictions.

    Parameters
    ----------
    truth, predictions : a number for each row
    ends : array of shape (rows, 2)
        From `predict_interval`.
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.intervals(y_test, regressor.predict(X_test), regressor.predict_interval(X_test))
    """
    order = np.argsort(np.asarray(predictions))
    x = np.arange(min(len(order), _MOST_INTERVALS))
    rows = order[evenly_spaced(len(order), len(x))]
    truth = np.asarray(truth, float)[rows]
    low, high = np.asarray(ends)[rows].T
    inside = (low <= truth) & (truth <= high)
    ax = axes(ax)
    ax.vlines(x, low, high, LIGHT, linewidth=2, label="interval")
    ax.scatter(x[inside], truth[inside], s=8, color=DARK, zorder=3, label="true value")
    ax.scatter(x[~inside], truth[~inside], s=22, color=MID, marker="x", zorder=3, label="outside")
    ax.set(xlabel="rows, from the lowest prediction", ylabel="value", xticks=[])
    ax.legend(loc="upper left")
    return ax


def explanation(
    estimator: Any, row: Any, ax: Axes | None = None, output: Any = None, top: int = 10
) -> Axes:
    """Plot the steps from the base value to one row's prediction, by `estimator.explain`.

    Parameters
    ----------
    estimator : any fitted estimator of this package
    row : a Series, or a table of one row
    ax : Axes or None
        To draw on. None makes a new figure.
    output
        As in `explain`.
    top : int
        The columns to show. The others make one step together.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.explanation(search, X.iloc[0])
    """
    X = _as_one_row(row)
    what = "rate" if estimator._fitted.exposure else "prediction"
    what += "" if output is None else f" of {output}"
    if hasattr(estimator, "classes_"):
        if output is None and not hasattr(estimator, "target_names_"):
            positive = estimator.positive_class_
            output = estimator.predict(X)[0] if positive is None else positive
        what = f"probability of {output}"
    reasons = estimator.explain(X, output)
    base = reasons.attrs["base_value"]
    prediction = base + reasons.iloc[0].sum()
    steps = _steps(reasons.iloc[0], X, top)
    sizes = np.array(list(steps.values()))
    y = range(len(steps))

    ax = axes(ax, (7.0, 1.6 + 0.36 * len(steps)))
    colours = np.where(sizes > 0, MID, DARK)
    bars = ax.barh(y, sizes, 0.7, left=prediction - sizes.cumsum(), color=colours)
    signed = [("+" if size > 0 else "−") + _value(abs(size), 2) for size in sizes]
    ax.bar_label(bars, signed, padding=3, fontsize="small")
    ax.axvline(base, color="0.5", ls=":", zorder=0, label=f"base value {_value(base, 3)}")
    ax.axvline(
        prediction, color="0.3", ls="--", zorder=0, label=f"this row {_value(prediction, 3)}"
    )
    ax.set_yticks(y, [as_label(name) for name in steps], fontfamily=fonts())
    ax.set_xlabel(as_label(what, 60), fontfamily=fonts())
    ax.use_sticky_edges = False  # or a bar's end would leave no room for its label
    ax.margins(x=0.2)
    ax.set_ylim(max(len(steps), 1) - 0.5, -0.5)
    ax.legend(ncols=2, **LEGEND_ABOVE)
    return ax


def _as_one_row(row: Any) -> pd.DataFrame:
    if isinstance(row, pd.Series):
        return pd.DataFrame([row]).infer_objects()
    X = as_frame(row if np.ndim(row) > 1 else [row])
    if len(X) != 1:
        raise ValueError(f"explanation draws one row, such as X.iloc[0]; got {len(X):,}.")
    return X


def _steps(effects: pd.Series, X: pd.DataFrame, top: int) -> dict[str, float]:
    """Label the `top` effects with their column and its cell in `X`, and add up the others."""
    in_order = dict(zip(effects.index, range(X.shape[1]), strict=False))  # if X has no names
    positions = columns_named(X, list(effects.index)) or in_order
    ranked = effects[effects != 0].sort_values(key=np.abs, ascending=False)
    steps = {
        f"{name} = {_value(X.iloc[0, positions[name]])}": effect
        for name, effect in ranked.iloc[:top].items()
    }
    others = ranked.iloc[top:]
    if len(others):
        steps[f"{len(others)} other columns" if len(others) > 1 else "1 other column"] = (
            others.sum()
        )
    return steps


def _value(value: Any, digits: int = 4) -> str:
    """Write a cell or an effect briefly: a number to so many `digits`, a date without midnight."""
    if pd.isna(value):
        return "(missing)"
    if not isinstance(value, float | np.floating):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:,.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"
