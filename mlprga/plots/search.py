"""How a search went, from its `history_`."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlprga.plots.style import DARK, LIGHT, MID, SERIES, axes, literal

_SCORE = "search score (higher is better)"


def _history(search: Any) -> pd.DataFrame:
    history = search if isinstance(search, pd.DataFrame) else search.history_
    return history.dropna(subset="score")


def _show_contenders(ax: Axes, scores: pd.Series) -> None:
    """Hopeless candidates would squeeze all others into one line; count those that are cut off."""
    floor = scores.quantile(0.25) - 3 * (scores.max() - scores.quantile(0.25))
    if floor < scores.max() and (hidden := int((scores < floor).sum())):
        low = scores[scores >= floor].min()
        margin = 0.06 * (scores.max() - low)
        ax.set_ylim(low - margin, scores.max() + margin)
        ax.set_title(f"lower scores not shown: {hidden}", loc="right", fontsize="small", color="0.4")


def convergence(search: Any, ax: Axes | None = None) -> Axes:
    """The best score so far, by generation.

    Parameters
    ----------
    search : fitted estimator, tuner, or its `history_`
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.convergence(search)
    """
    history, ax = _history(search), axes(ax)
    if "network" in history:  # a stack
        for (name, rows), style in zip(history.groupby("network", sort=False), cycle(SERIES)):
            look: dict[str, Any] = (
                {"color": "black", "linewidth": 2.5} if name == "meta" else style | {"marker": "", "linewidth": 1.2}
            )
            ax.plot(rows["generation"], rows["score"], label=name, **look)
    else:
        _one_search(history, ax)
    ax.set(xlabel="generation", ylabel=_SCORE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(loc="lower right")
    return ax


def _one_search(history: pd.DataFrame, ax: Axes) -> None:
    scores = history.groupby("generation")["score"]
    if scores.size().max() > 1:
        ax.scatter(history["generation"], history["score"], s=12, color=LIGHT, label="candidates")
        ax.plot(scores.median(), "--", color=MID, label="median")
        _show_contenders(ax, history["score"])
    ax.plot(scores.max().cummax(), color=DARK, marker="o" if scores.ngroups <= 40 else "", label="best so far")


def accuracy_against_size(search: Any, ax: Axes | None = None) -> Axes:
    """Every candidate's score against its number of weights, and the best at each size.

    Parameters
    ----------
    search : fitted estimator, tuner, or its `history_`
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.accuracy_against_size(search)
    """
    history, ax = _history(search), axes(ax)
    # A dropped candidate's score is only an estimate.
    complete = history[history["n_folds"] == history["n_folds"].max()] if "n_folds" in history else history
    by_size = complete.groupby("n_weights")["score"].max()
    front = by_size[by_size > by_size.cummax().shift(fill_value=-np.inf)]
    ax.scatter(history["n_weights"], history["score"], s=12, color=LIGHT, label="candidates")
    ax.plot(front, color=DARK, marker="o", drawstyle="steps-post", label="best at each size")
    _show_contenders(ax, history["score"])
    ax.set(xlabel="weights", ylabel=_SCORE, xscale="log" if _spans_decades(history["n_weights"]) else "linear")
    ax.legend(loc="lower right")
    return ax


def hyperparameter_effect(search: Any, name: str, ax: Axes | None = None) -> Axes:
    """Scores against one hyperparameter. Others vary too, so this shows association and not cause.

    Parameters
    ----------
    search : fitted estimator, tuner, or its `history_`
    name : str
        A column of `history_`.
    ax : Axes or None
        To draw on. None makes a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plots.hyperparameter_effect(search, "dropout")
    """
    history = _history(search)
    if name not in history:
        raise ValueError(f"The history has no column {name!r}. It has: {', '.join(map(str, history.columns))}.")
    history, ax = history.dropna(subset=name), axes(ax)
    values, scores = history[name], history["score"]
    if name == "hidden_layer_sizes":
        name, values = "hidden units in all", values.map(sum)
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 6:
        ax.scatter(values, scores, s=12, color=LIGHT, label="candidates")
        medians = (
            pd.DataFrame({"x": values, "y": scores})
            .groupby(pd.qcut(values, 6, duplicates="drop"), observed=True)
            .median()
        )
        ax.plot(medians["x"], medians["y"], color=DARK, marker="o", label="median")
        ax.set_xscale("log" if _spans_decades(values) else "linear")
    else:
        places, levels = pd.factorize(values, sort=True)
        ax.scatter(
            places + np.resize(np.linspace(-0.2, 0.2, 17), len(places)), scores, s=12, color=LIGHT, label="candidates"
        )
        ax.plot(scores.groupby(places).median(), "D", color=DARK, label="median")
        ax.set_xticks(range(len(levels)), [literal(level, 14) for level in levels])
    _show_contenders(ax, scores)
    ax.set(xlabel=literal(name, 60), ylabel=_SCORE)
    ax.legend(loc="lower right")
    return ax


def _spans_decades(values: pd.Series) -> bool:
    """Whether the values are spread more evenly by their logarithms."""
    low, middle, high = values.min(), values.median(), values.max()
    return bool(low > 0 and high > 10 * low and middle < 0.3 * high)
