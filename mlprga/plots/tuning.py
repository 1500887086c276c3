"""What a tuner has learnt of its hyperparameters."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from mlprga.plots.search import scale_x_for
from mlprga.plots.style import DARK, as_label, axes, fonts

_IN_A_ROW = 3
_MOST_TICKS = 6  # a hyperparameter with no more values than this has a tick at each


def hyperparameter_effects(tuner: Any, top: int = 6) -> list[Axes]:
    """Plot how each of a tuner's hyperparameters acts on the score, the most important first.

    This draws `tuner.effects()`: the score that is typical at each value, with the other
    hyperparameters drawn at random. Each panel's title has its share in `tuner.importances()`.

    Parameters
    ----------
    tuner : EvolutionTuner
    top : int
        How many hyperparameters to draw, at most.

    Returns
    -------
    list of Axes
        The panels of a new figure.

    Examples
    --------
    >>> plots.hyperparameter_effects(tuner)
    """
    from matplotlib import pyplot

    effects = tuner.effects()
    importances = tuner.importances()[:top]
    if importances.empty:
        raise ValueError("There is no hyperparameter to draw.")
    n_columns = min(len(importances), _IN_A_ROW)
    n_rows = ceil(len(importances) / n_columns)
    figure = pyplot.figure(figsize=(1 + 2.6 * n_columns, 0.8 + 2.3 * n_rows), layout="constrained")
    panels: list[Axes] = []
    for name, importance in importances.items():
        first = panels[0] if panels else None
        ax = axes(figure.add_subplot(n_rows, n_columns, len(panels) + 1, sharey=first))
        curve = effects[effects["hyperparameter"] == name]
        _draw_curve(curve.groupby("value", sort=False)["score"].mean(), ax)
        ax.set_title(f"{as_label(name, 22)}: {importance:.0%}", fontfamily=fonts())
        ax.ticklabel_format(axis="y", useOffset=False)
        ax.tick_params(labelleft=len(panels) % n_columns == 0)
        panels.append(ax)
    objective = tuner.oracle.objective
    direction = "lower" if objective.direction == "min" else "higher"
    title = f"Typical {as_label(objective.name, 40)} in the search\n({direction} is better)"
    figure.suptitle(title, fontsize="medium")
    return panels


def _draw_curve(scores: pd.Series, ax: Axes) -> None:
    """Draw the scores against their index: as a line for numbers, and as dots for names."""
    is_numeric = not any(isinstance(value, str | bool) for value in scores.index)
    if is_numeric:
        scores = scores.set_axis(scores.index.astype(float)).sort_index()
    if is_numeric and len(scores) > _MOST_TICKS:
        ax.plot(scores, color=DARK)
        scale_x_for(scores.index.to_series(), ax)
        if ax.get_xscale() == "log":
            ax.xaxis.set_major_locator(LogLocator(numticks=5))
        return
    positions = np.arange(len(scores))
    ax.plot(positions, scores, "o-" if is_numeric else "o", color=DARK)
    names = [f"{value:.3g}" if is_numeric and value % 1 else value for value in scores.index]
    labels = [as_label(int(name) if isinstance(name, float) else name, 14) for name in names]
    is_crowded = sum(map(len, labels)) > 24
    slant: dict[str, Any] = {"rotation": 45, "horizontalalignment": "right"} if is_crowded else {}
    ax.set_xticks(positions, labels, fontfamily=fonts(), **slant)
    ax.set_xlim(-0.5, len(scores) - 0.5)
