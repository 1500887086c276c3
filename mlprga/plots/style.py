"""What the plots share. Series differ in shade, dash and marker, so that they survive greyscale."""

import re
import textwrap
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager

DARK, MID, LIGHT = "#12355b", "#d1722b", "#b9c7d4"
SERIES: list[dict[str, Any]] = [
    {"color": DARK, "linestyle": "-", "marker": "o"},
    {"color": MID, "linestyle": "--", "marker": "s"},
    {"color": "#6f9bc4", "linestyle": "-.", "marker": "^"},
    {"color": "0.35", "linestyle": ":", "marker": "D"},
]
_OTHER_SCRIPTS = (  # fonts that come with Linux, Windows and macOS
    r"Noto Sans (CJK \w+|JP|KR|SC|TC|Thai|Devanagari|Bengali|Tamil|Telugu|Ethiopic)"
    r"|WenQuanYi Zen Hei|Droid Sans Fallback"
    r"|Microsoft YaHei|Malgun Gothic|Yu Gothic|Nirmala UI|Leelawadee UI|Arial Unicode MS"
)


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def fonts() -> list[str]:
    """For a user's text: Matplotlib's own, and after it any installed here that have the scripts which that lacks."""
    installed = sorted({font.name for font in fontManager.ttflist})
    return [
        *rcParams["font.family"],
        *(name for name in installed if re.fullmatch(_OTHER_SCRIPTS, name)),
    ]


def literal(text: Any, width: int = 28) -> str:
    """A user's text as a label: on two lines at most, and never read as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > 2 * width - 8:  # long names tend to differ at their ends
        text = f"{text[: width - 5]}…{text[-(width - 4) :]}"
    return textwrap.fill(text, width).replace("$", r"\$")
