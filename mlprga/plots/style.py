"""The colours, axes and labels that all plots have in common.

Series differ in shade, dash and marker, so that they can be told apart in greyscale.
"""

import re
import textwrap
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager

DARK = "#12355b"
MID = "#d1722b"
LIGHT = "#b9c7d4"
SERIES: list[dict[str, Any]] = [
    {"color": DARK, "linestyle": "-", "marker": "o"},
    {"color": MID, "linestyle": "--", "marker": "s"},
    {"color": "#6f9bc4", "linestyle": "-.", "marker": "^"},
    {"color": "0.35", "linestyle": ":", "marker": "D"},
]
# For a legend that lies in one line above the axes, at the right.
LEGEND_ABOVE: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False}
_FONTS_OF_OTHER_SCRIPTS = (  # that come with Linux, Windows and macOS
    r"Noto Sans (CJK \w+|JP|KR|SC|TC|Thai|Devanagari|Bengali|Tamil|Telugu|Ethiopic)"
    r"|WenQuanYi Zen Hei|Droid Sans Fallback"
    r"|Microsoft YaHei|Malgun Gothic|Yu Gothic|Nirmala UI|Leelawadee UI|Arial Unicode MS"
)


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `ax` in the plots' style; or, for None, the axes of a new figure of `size` inches."""
    if ax is None:
        from matplotlib import pyplot  # only now: the report draws without a window system

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def fonts() -> list[str]:
    """List the fonts for a user's text, which may be in any script.

    Matplotlib's own come first, and then those installed here that have the scripts which it lacks.
    """
    installed = sorted({font.name for font in fontManager.ttflist})
    fallbacks = [name for name in installed if re.fullmatch(_FONTS_OF_OTHER_SCRIPTS, name)]
    return [*rcParams["font.family"], *fallbacks]


def as_label(text: Any, width: int = 28) -> str:
    """Make a label of a user's text: on two lines at most, and never read as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > 2 * width - 8:  # cut the middle, since long names tend to differ at their ends
        text = f"{text[: width - 5]}…{text[-(width - 4) :]}"
    return textwrap.fill(text, width).replace("$", r"\$")
