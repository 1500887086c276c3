"""What the plots share. Series differ in shade, dash and marker, so that they survive greyscale."""

import textwrap
from typing import Any

from matplotlib.axes import Axes

DARK, MID, LIGHT = "#12355b", "#d1722b", "#b9c7d4"
SERIES: list[dict[str, Any]] = [
    {"color": DARK, "linestyle": "-", "marker": "o"},
    {"color": MID, "linestyle": "--", "marker": "s"},
    {"color": "#6f9bc4", "linestyle": "-.", "marker": "^"},
    {"color": "0.35", "linestyle": ":", "marker": "D"},
]


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any, width: int = 28) -> str:
    """A user's text as a label: on two lines at most, and never read as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > 2 * width - 8:  # long names tend to differ at their ends
        text = f"{text[: width - 5]}…{text[-(width - 4) :]}"
    return textwrap.fill(text, width).replace("$", r"\$")
