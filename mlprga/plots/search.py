"""How a search went, from its `history_`."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlprga.plots.style import DARK, LIGHT, MID, axes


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
        ax.set_title(f"{hidden} lower scores not shown", loc="right", fontsize="small", color="0.4")


def convergence(search: Any, ax: Axes | None = None) -> Axes:
    """The best score so far, by generation. `search` is a fitted estimator or tuner, or its `history_`."""
    history, ax = _history(search), axes(ax)
    scores = history.groupby("generation")["score"]
    if scores.size().max() > 1:
        ax.scatter(history["generation"], history["score"], s=12, color=LIGHT, label="candidates")
        ax.plot(scores.median(), "--", color=MID, label="median")
        _show_contenders(ax, history["score"])
    ax.plot(
        scores.max().cummax(), color=DARK, marker="o" if scores.ngroups <= 40 else "", label="best so far"
    )
    ax.set(xlabel="generation", ylabel="search score (higher is better)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(loc="lower right")
    return ax
