"""How far predictions can be trusted, and what one of them rests on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn import metrics

from mlprga.plots.style import DARK, LIGHT, MID, axes, fonts, literal
from mlprga.tables.columns.frames import as_frame, columns_named

_SQUARE = (4.6, 4.2)
_MOST_BINS, _FEWEST_IN_A_BIN = 10, 15
_MOST_INTERVALS = 80


def roc_curve(
    truth: Any, probabilities: Any, ax: Axes | None = None, sample_weight: Any = None
) -> Axes:
    """The share of positive rows found against the share of other rows called so, over all thresholds.

    Parameters
    ----------
    truth : for each row, whether it is of the positive class
    probabilities : for each row, that class's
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
    ax = axes(ax, _SQUARE)
    ax.plot(
        false_alarms, found, color=DARK, label=f"model, AUC {metrics.auc(false_alarms, found):.3f}"
    )
    ax.plot([0, 1], [0, 1], "--", color=MID, label="chance")
    ax.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
    ax.legend(loc="lower right")
    return ax


def precision_recall_curve(
    truth: Any, probabilities: Any, ax: Axes | None = None, sample_weight: Any = None
) -> Axes:
    """The share of calls that are right against the share of positive rows found, over all thresholds.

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
    average, ax = (
        metrics.average_precision_score(truth, probabilities, sample_weight=sample_weight),
        axes(ax, _SQUARE),
    )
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
    """How often the positive class occurs against its predicted probability, in bins of equally many rows.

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
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
    truth, probabilities = (np.asarray(each, float)[weights > 0] for each in (truth, probabilities))
    weights, n_bins = (
        weights[weights > 0],
        int(np.clip(len(truth) // _FEWEST_IN_A_BIN, 2, _MOST_BINS)),
    )
    # Halfway between equal counts and equal widths: a good model has most rows near 0 and 1.
    edges = (
        np.quantile(probabilities, np.linspace(0, 1, n_bins + 1))
        + np.linspace(0, probabilities.max(), n_bins + 1)
    ) / 2
    bins = np.unique(edges[1:-1].searchsorted(probabilities), return_inverse=True)[1]
    totals, ax = np.bincount(bins, weights), axes(ax, _SQUARE)
    predicted, observed = (
        np.bincount(bins, weights * each) / totals for each in (probabilities, truth)
    )
    chance = (
        2 * np.sqrt(predicted * (1 - predicted) * np.bincount(bins, np.square(weights))) / totals
    )
    ax.vlines(
        predicted,
        (predicted - chance).clip(0),
        (predicted + chance).clip(max=1),
        LIGHT,
        lw=5,
        label="within chance",
    )
    ax.plot([0, 1], [0, 1], "--", color=MID, label="perfect")
    ax.plot(predicted, observed, color=DARK, marker="o", label="model")
    ax.set(xlabel="predicted probability", ylabel="share that is positive")
    ax.legend(loc="best")
    return ax


def intervals(truth: Any, predictions: Any, ends: Any, ax: Axes | None = None) -> Axes:
    """True values and their intervals, for up to 80 rows in order of their predictions.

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
    rows = order[
        np.linspace(0, len(order) - 1, min(len(order), _MOST_INTERVALS)).round().astype(int)
    ]
    truth, (low, high), places, ax = (
        np.asarray(truth, float)[rows],
        np.asarray(ends)[rows].T,
        np.arange(len(rows)),
        axes(ax),
    )
    is_inside = (low <= truth) & (truth <= high)
    ax.vlines(places, low, high, LIGHT, linewidth=2, label="interval")
    ax.scatter(places[is_inside], truth[is_inside], s=8, color=DARK, zorder=3, label="true value")
    ax.scatter(
        places[~is_inside],
        truth[~is_inside],
        s=22,
        color=MID,
        marker="x",
        zorder=3,
        label="outside",
    )
    ax.set(xlabel="rows, from the lowest prediction", ylabel="value", xticks=[])
    ax.legend(loc="upper left")
    return ax


def explanation(
    estimator: Any, row: Any, ax: Axes | None = None, output: Any = None, top: int = 10
) -> Axes:
    """The steps from the base value to one row's prediction, by `estimator.explain`.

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
    X = (
        pd.DataFrame([row]).infer_objects()
        if isinstance(row, pd.Series)
        else as_frame(row if np.ndim(row) > 1 else [row])
    )
    if len(X) != 1:
        raise ValueError(f"explanation draws one row, such as X.iloc[0]; got {len(X):,}.")
    what = "prediction" if output is None else f"prediction of {output}"
    if hasattr(estimator, "classes_"):
        if output is None and not hasattr(estimator, "target_names_"):
            output = (
                estimator.predict(X)[0]
                if estimator.positive_class_ is None
                else estimator.positive_class_
            )
        what = f"probability of {output}"
    reasons = estimator.explain(X, output)
    effects, base = reasons.iloc[0], reasons.attrs["base_value"]
    places = columns_named(X, list(effects.index)) or dict(
        zip(effects.index, range(X.shape[1]), strict=False)
    )
    ranked = effects[effects != 0].sort_values(key=np.abs, ascending=False)
    steps = {
        f"{name} = {_value(X.iloc[0, places[name]])}": effect
        for name, effect in ranked.iloc[:top].items()
    }
    if len(ranked) > top:
        steps[f"{len(ranked) - top} other column{'s' * (len(ranked) > top + 1)}"] = ranked.iloc[
            top:
        ].sum()
    sizes, prediction = np.array(list(steps.values())), base + effects.sum()
    starts, ax = prediction - sizes.cumsum(), axes(ax, (7.0, 1.6 + 0.36 * len(steps)))
    bars = ax.barh(range(len(steps)), sizes, 0.7, left=starts, color=np.where(sizes > 0, MID, DARK))
    ax.bar_label(
        bars,
        [("+" if size > 0 else "−") + _value(abs(size), 2) for size in sizes],
        padding=3,
        fontsize="small",
    )
    ax.axvline(base, color="0.5", linestyle=":", zorder=0, label=f"base value {_value(base, 3)}")
    ax.axvline(
        prediction, color="0.3", linestyle="--", zorder=0, label=f"this row {_value(prediction, 3)}"
    )
    ax.set_yticks(range(len(steps)), [literal(name) for name in steps], fontfamily=fonts())
    ax.set_xlabel(literal(what, 60), fontfamily=fonts())
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set_ylim(max(len(steps), 1) - 0.5, -0.5)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    return ax


def _value(value: Any, digits: int = 4) -> str:
    if pd.isna(value):
        return "(missing)"
    if not isinstance(value, float | np.floating):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:,.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"
