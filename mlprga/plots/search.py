"""How a search went, from its `history_`."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mlprga.plots.style import DARK, LIGHT, MID, SERIES, as_label, axes, fonts
from mlprga.search.score_names import FITNESS, ScoreName

_MOST_MEDIANS = 6  # along a numeric hyperparameter


def convergence(search: Any, ax: Axes | None = None) -> Axes:
    """Plot the best score so far by generation; or, if there was only one, by candidate.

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
    history, score_name = _history(search)
    ax = axes(ax)
    xlabel = "generation"
    if "network" in history:
        _by_network_of_stack(history, score_name.sign, ax)
    elif history["generation"].nunique() == 1 and len(history) > 1:
        xlabel = "candidate"
        _by_candidate(history, score_name.sign, ax)
    else:
        _by_generation(history, score_name.sign, ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _label(ax, score_name, xlabel)


def _by_network_of_stack(history: pd.DataFrame, sign: int, ax: Axes) -> None:
    for (name, rows), series in zip(history.groupby("network", sort=False), cycle(SERIES)):
        of_base = series | {"marker": "", "linewidth": 1.2}
        style: dict[str, Any] = {"color": "black", "linewidth": 2.5} if name == "meta" else of_base
        ax.plot(rows["generation"], sign * rows["score"], label=name, **style)


def _by_candidate(history: pd.DataFrame, sign: int, ax: Axes) -> None:
    scores = history["score"].set_axis(range(1, len(history) + 1))
    _scatter_candidates(scores.index, scores, sign, ax)
    ax.plot(sign * scores.cummax(), color=DARK, drawstyle="steps-post", label="best so far")


def _by_generation(history: pd.DataFrame, sign: int, ax: Axes) -> None:
    scores = history.groupby("generation")["score"]
    if scores.size().max() > 1:
        _scatter_candidates(history["generation"], history["score"], sign, ax)
        ax.plot(sign * scores.median(), "--", color=MID, label="median")
    marker = "o" if scores.ngroups <= 40 else ""
    ax.plot(sign * scores.max().cummax(), color=DARK, marker=marker, label="best so far")


def accuracy_against_size(search: Any, ax: Axes | None = None) -> Axes:
    """Plot every candidate's score against its number of weights, and the best at each size.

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
    history, score_name = _history(search)
    complete = history
    if "n_folds" in history:  # the score of a candidate that was dropped early is only an estimate
        complete = history[history["n_folds"] == history["n_folds"].max()]
    if "stopped" in history:
        complete = complete[~complete["stopped"]]
    by_size = complete.groupby("n_weights")["score"].max()
    # The Pareto front: those that beat every smaller network.
    front = score_name.sign * by_size[by_size > by_size.cummax().shift(fill_value=-np.inf)]
    label = "best at each size" + (", of those run in full" if len(complete) < len(history) else "")
    ax = axes(ax)
    _scatter_candidates(history["n_weights"], history["score"], score_name.sign, ax)
    ax.plot(front, color=DARK, marker="o", drawstyle="steps-post", label=label)
    scale_x_for(history["n_weights"], ax)
    return _label(ax, score_name, "weights")


def hyperparameter_effect(search: Any, name: str, ax: Axes | None = None) -> Axes:
    """Plot the candidates' scores against one hyperparameter.

    The others vary too, so this shows association and not cause.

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
    history, score_name = _history(search)
    if name not in history:
        columns = ", ".join(map(str, history.columns))
        raise ValueError(f"The history has no column {name!r}. It has: {columns}.")
    history = history.dropna(subset=name)
    values = history[name]
    if name == "hidden_layer_sizes":
        name = "hidden units in all"
        values = values.map(sum)
    scores = score_name.sign * history["score"]
    ax = axes(ax)
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_MEDIANS:
        _scatter_candidates(values, history["score"], score_name.sign, ax)
        bins = pd.qcut(values, _MOST_MEDIANS, duplicates="drop")
        medians = pd.DataFrame({"x": values, "y": scores}).groupby(bins, observed=True).median()
        ax.plot(medians["x"], medians["y"], color=DARK, marker="o", label="median")
        scale_x_for(values, ax)
    else:
        x, levels = pd.factorize(values, sort=True)
        jitter = np.resize(np.linspace(-0.2, 0.2, 17), len(x))
        _scatter_candidates(x + jitter, history["score"], score_name.sign, ax)
        ax.plot(scores.groupby(x).median(), "D", color=DARK, label="median")
        names = [as_label(level, 14) for level in levels]
        ax.set_xticks(range(len(levels)), names, fontfamily=fonts())
    return _label(ax, score_name, as_label(name, 60))


def _history(search: Any) -> tuple[pd.DataFrame, ScoreName]:
    """Return the scored rows of a search's history, and the name of the score.

    In a history, a higher score is always better. Times the name's `sign`, it is as users know it.
    """
    if isinstance(search, pd.DataFrame):
        return search.dropna(subset="score"), ScoreName()
    if hasattr(search, "oracle"):  # a tuner
        objective = search.oracle.objective
        name = ScoreName(objective.name, -1 if objective.direction == "min" else 1)
    else:
        name = ScoreName.of(search.scoring_) if hasattr(search, "scoring_") else FITNESS
    return search.history_.dropna(subset="score"), name


def _scatter_candidates(x: Any, scores: pd.Series, sign: int, ax: Axes) -> None:
    """Draw a dot for each of a history's `scores`.

    Hopeless candidates would squeeze all the others into one line. So they are cut off, and the
    title counts them.
    """
    ax.scatter(x, sign * scores, s=12, color=LIGHT, label="candidates")
    best = scores.max()
    floor = scores.quantile(0.25) - 3 * (best - scores.quantile(0.25))
    n_hidden = (scores < floor).sum()
    if floor < best and n_hidden:
        worst = scores[scores >= floor].min()
        margin = 0.06 * (best - worst)
        ax.set_ylim(*sorted([sign * (worst - margin), sign * (best + margin)]))
        title = f"worse scores not shown: {n_hidden}"
        ax.set_title(title, loc="right", fontsize="small", color="0.4")


def _label(ax: Axes, score_name: ScoreName, xlabel: str) -> Axes:
    direction = "higher" if score_name.sign > 0 else "lower"
    ylabel = f"{as_label(score_name.name, 40)} in the search\n({direction} is better)"
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(loc="best")
    return ax


def scale_x_for(values: pd.Series, ax: Axes) -> None:
    """Make the x axis logarithmic if that spreads `values` more evenly, and keep its labels few."""
    low, middle, high = values.quantile([0, 0.5, 1])
    if low > 0 and high > 10 * low and middle < 0.3 * high:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter("{x:,.10g}")
