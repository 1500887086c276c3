"""How a search went, from its `history_`."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mlprga.plots.style import DARK, LIGHT, MID, SERIES, axes, fonts, literal
from mlprga.search.score_names import FITNESS, ScoreName


def _history(search: Any) -> tuple[pd.DataFrame, ScoreName]:
    """Its scores are still to be multiplied by the name's sign."""
    if isinstance(search, pd.DataFrame):
        return search.dropna(subset="score"), ScoreName()
    if hasattr(search, "oracle"):  # a tuner
        objective = search.oracle.objective
        name = ScoreName(objective.name, -1 if objective.direction == "min" else 1)
    else:
        name = ScoreName.of(search.scoring_) if hasattr(search, "scoring_") else FITNESS
    return search.history_.dropna(subset="score"), name


def _finish(ax: Axes, name: ScoreName, xlabel: str) -> Axes:
    direction = "higher" if name.sign > 0 else "lower"
    ax.set(xlabel=xlabel, ylabel=f"{literal(name.name, 40)} in the search\n({direction} is better)")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(loc="best")
    return ax


def _show_contenders(ax: Axes, scores: pd.Series, sign: int) -> None:
    """Hopeless candidates would squeeze all others into one line; count those that are cut off."""
    floor = scores.quantile(0.25) - 3 * (scores.max() - scores.quantile(0.25))
    if floor < scores.max() and (hidden := int((scores < floor).sum())):
        low = scores[scores >= floor].min()
        margin = 0.06 * (scores.max() - low)
        ax.set_ylim(*sorted([sign * (low - margin), sign * (scores.max() + margin)]))
        ax.set_title(
            f"worse scores not shown: {hidden}", loc="right", fontsize="small", color="0.4"
        )


def convergence(search: Any, ax: Axes | None = None) -> Axes:
    """The best score so far, by generation; if there was only one, by candidate.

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
    (history, score), ax = _history(search), axes(ax)
    step = "generation"
    if "network" in history:  # a stack
        for (name, rows), style in zip(history.groupby("network", sort=False), cycle(SERIES)):
            look: dict[str, Any] = (
                {"color": "black", "linewidth": 2.5}
                if name == "meta"
                else style | {"marker": "", "linewidth": 1.2}
            )
            ax.plot(rows["generation"], score.sign * rows["score"], label=name, **look)
    elif (
        history["generation"].nunique() == 1 and len(history) > 1
    ):  # a search that needed no second one
        step, scores = "candidate", history["score"].set_axis(range(1, len(history) + 1))
        ax.scatter(scores.index, score.sign * scores, s=12, color=LIGHT, label="candidates")
        ax.plot(
            score.sign * scores.cummax(), color=DARK, drawstyle="steps-post", label="best so far"
        )
        _show_contenders(ax, scores, score.sign)
    else:
        _one_search(history, score.sign, ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _finish(ax, score, step)


def _one_search(history: pd.DataFrame, sign: int, ax: Axes) -> None:
    scores = history.groupby("generation")["score"]
    if scores.size().max() > 1:
        ax.scatter(
            history["generation"], sign * history["score"], s=12, color=LIGHT, label="candidates"
        )
        ax.plot(sign * scores.median(), "--", color=MID, label="median")
        _show_contenders(ax, history["score"], sign)
    ax.plot(
        sign * scores.max().cummax(),
        color=DARK,
        marker="o" if scores.ngroups <= 40 else "",
        label="best so far",
    )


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
    (history, score), ax = _history(search), axes(ax)
    # A dropped candidate's score is only an estimate.
    complete = (
        history[history["n_folds"] == history["n_folds"].max()] if "n_folds" in history else history
    )
    by_size = complete.groupby("n_weights")["score"].max()
    front = by_size[by_size > by_size.cummax().shift(fill_value=-np.inf)]
    ax.scatter(
        history["n_weights"], score.sign * history["score"], s=12, color=LIGHT, label="candidates"
    )
    ax.plot(
        score.sign * front,
        color=DARK,
        marker="o",
        drawstyle="steps-post",
        label="best at each size",
    )
    _show_contenders(ax, history["score"], score.sign)
    _scale_x_for(history["n_weights"], ax)
    return _finish(ax, score, "weights")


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
    history, score = _history(search)
    if name not in history:
        raise ValueError(
            f"The history has no column {name!r}. It has: {', '.join(map(str, history.columns))}."
        )
    history, ax = history.dropna(subset=name), axes(ax)
    values, scores = history[name], score.sign * history["score"]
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
        _scale_x_for(values, ax)
    else:
        places, levels = pd.factorize(values, sort=True)
        ax.scatter(
            places + np.resize(np.linspace(-0.2, 0.2, 17), len(places)),
            scores,
            s=12,
            color=LIGHT,
            label="candidates",
        )
        ax.plot(scores.groupby(places).median(), "D", color=DARK, label="median")
        ax.set_xticks(
            range(len(levels)), [literal(level, 14) for level in levels], fontfamily=fonts()
        )
    _show_contenders(ax, history["score"], score.sign)
    return _finish(ax, score, literal(name, 60))


def _scale_x_for(values: pd.Series, ax: Axes) -> None:
    """Logarithmic if that spreads them more evenly, and with few enough labels for a small figure."""
    low, middle, high = values.min(), values.median(), values.max()
    if low > 0 and high > 10 * low and middle < 0.3 * high:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter("{x:,.10g}")
