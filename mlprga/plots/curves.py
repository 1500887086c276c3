"""How each column acts on the predictions, and how they follow the truth over time."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mlprga.plots.style import DARK, LEGEND_ABOVE, MID, SERIES, as_label, axes, fonts

_PANELS_IN_A_ROW = 3
_MOST_MARKERS = 30


def effects(
    estimator: Any,
    X: Any,
    ax: Any = None,
    columns: Any = None,
    top: int = 6,
    output: Any = None,
    sample_weight: Any = None,
) -> np.ndarray:
    """Plot the partial dependence of the columns that matter most, a panel for each.

    A curve is the mean prediction if every row had that value. All panels have the same scale.

    Parameters
    ----------
    estimator : any fitted estimator of this package
    X, columns, top, sample_weight
        As in the estimator's `partial_dependence`.
    ax : Axes, several Axes, or None
        To draw on, one for each column. None makes a new figure.
    output : a class, the name of one of several targets, or None
        None is the prediction, the positive one of two classes, the four commonest of more, or the
        first of several targets.

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> plots.effects(search, X)
    >>> plots.effects(regressor, X, columns=["age", "town"])
    """
    if not hasattr(estimator, "partial_dependence"):
        raise TypeError(
            "effects takes one of this package's estimators. "
            "For a Pipeline, use scikit-learn's PartialDependenceDisplay."
        )
    panels = None if ax is None else np.ravel(ax)
    top = top if panels is None else len(panels)
    tables = estimator.partial_dependence(X, columns, top, sample_weight)
    if not tables:
        raise ValueError("The model reads no column of numbers, dates or categories.")
    outputs = _outputs_to_draw(estimator, next(iter(tables.values())), output)
    if panels is None:
        panels = _new_panels(len(tables))
    elif len(panels) < len(tables):
        raise ValueError(f"{len(tables)} columns need as many axes; got {len(panels)}.")
    what = "" if len(outputs) > 1 else str(outputs[0])
    if hasattr(estimator, "classes_"):
        what = f"probability of {what}" if what else "probability"
    for place, (panel, (name, table)) in enumerate(zip(panels, tables.items(), strict=False)):
        draw_effect(table.reindex(columns=outputs), panel)  # [] would take [True] for a mask
        panel.set_xlabel(as_label(name), fontfamily=fonts())
        if place % _PANELS_IN_A_ROW == 0:
            panel.set_ylabel(as_label(what), fontfamily=fonts())
    panels = panels[: len(tables)]
    limits = np.ravel([panel.get_ylim() for panel in panels])
    for panel in panels:  # the caller's axes may not share their scale
        panel.set_ylim(limits.min(), limits.max())
    if len(outputs) > 1:
        lines = panels[0].lines[: len(outputs)]
        panels[0].legend(lines, map(as_label, outputs), prop={"family": fonts(), "size": "small"})
    return panels


def _outputs_to_draw(estimator: Any, table: pd.DataFrame, output: Any) -> list[Any]:
    names = table.columns.tolist()
    if output is not None:
        if output not in names:
            raise ValueError(f"output must be one of {names}; got {output!r}.")
        return [output]
    if hasattr(estimator, "target_names_") or len(names) == 1:
        return names[:1]
    if estimator.positive_class_ is not None:
        return [estimator.positive_class_]
    return table.mean().nlargest(len(SERIES)).index.tolist()


def _new_panels(count: int) -> np.ndarray:
    from matplotlib import pyplot

    across = min(count, _PANELS_IN_A_ROW)
    down = ceil(count / across)
    size = (0.6 + 3.3 * across, 3.1 * down)
    _, grid = pyplot.subplots(
        down, across, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for spare in grid.flat[count:]:
        spare.remove()
    return grid.ravel()[:count]


def draw_effect(table: pd.DataFrame, ax: Axes) -> None:
    """Draw one table of `partial_dependence`, with a series for each of its columns."""
    axes(ax).grid(axis="y", color="0.92")
    ax.yaxis.set_major_formatter(FuncFormatter(_plain_number))
    if table.index.dtype.kind not in "fM":
        table = table.iloc[np.argsort(table.iloc[:, 0].to_numpy())]
        for (_, means), style in zip(table.items(), SERIES, strict=False):
            ax.plot(
                means.to_numpy(), linestyle="none", color=style["color"], marker=style["marker"]
            )
        names = [as_label(_shortened(name)) for name in table.index]
        ax.set_xticks(range(len(table)), names, fontfamily=fonts(), fontsize="small")
        if len(table) * max(map(len, names)) > 36:  # they would not fit side by side
            for label in ax.get_xticklabels():
                label.set(rotation=50, ha="right", rotation_mode="anchor")
        ax.set_xlim(-0.5, len(table) - 0.5)
        return
    is_gap = table.index.isna()
    for (_, means), style in zip(table[~is_gap].items(), SERIES, strict=False):
        ax.plot(means.index, means.to_numpy(), markersize=3, **style)
    if is_gap.any() and table.shape[1] == 1:
        ax.axhline(table[is_gap].iloc[0, 0], color=MID, linestyle=":", label="if missing")
        ax.legend(fontsize="small")
    _format_x(ax, table.index[~is_gap])


def _shortened(name: Any) -> str:
    """Cut a category's name to one short line, since a panel has a dozen side by side."""
    text = str(name)
    return text if len(text) <= 20 else f"{text[:13]}…{text[-6:]}"


def over_time(errors: Any, ax: Axes | None = None) -> Axes:
    """Plot the actual and the predicted mean of each period.

    Parameters
    ----------
    errors : ErrorAnalysis
        Of dated rows.
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.over_time(mlprga.error_analysis(regressor, X_test, y_test))
    """
    table = errors.over_time
    if table is None:
        raise ValueError("These rows have no dates. Give error_analysis a time.")
    ax = axes(ax)
    size = 4 if len(table) <= _MOST_MARKERS else 0
    ax.plot(table.index, table["actual"], "o-", color=DARK, markersize=size, label="actual")
    ax.plot(table.index, table["predicted"], "s--", color=MID, markersize=size, label="predicted")
    ax.set_xlabel(table.index.name)
    ax.set_ylabel(as_label(errors.quantity), fontfamily=fonts())
    ax.yaxis.set_major_formatter(FuncFormatter(_plain_number))
    _format_x(ax, table.index)
    ax.legend(ncols=2, **LEGEND_ABOVE)
    return ax


def _format_x(ax: Axes, values: pd.Index) -> None:
    """Give the axis few enough ticks for a small panel."""
    if values.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=not (values % 1).any()))
        ax.xaxis.set_major_formatter(FuncFormatter(_plain_number))


def _plain_number(value: float, position: Any) -> str:
    """Write a tick in its own units, without an offset or a factor. A year has no comma."""
    return f"{value + 0.0:,.10g}" if abs(value) >= 10_000 else f"{round(value, 14) + 0.0:.10g}"
