"""The parts that the report's HTML is made of.

Every text that came from the user passes through `escape`. No such text goes into a picture: the
browser has fonts for every script, and Matplotlib may not.
"""

import base64
import io
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlprga.evaluation.metrics import format_number

_STYLE = """
body {
  font: 16px/1.5 system-ui, sans-serif;
  color: #1c2530;
  max-width: 60rem;
  margin: 2rem auto;
  padding: 0 1rem;
}
h1, h2, h3, p, li, .bars { overflow-wrap: anywhere; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dde5; }
.table { overflow: auto; max-height: 44rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #e6ebf0; }
tr > :first-child, .words th, .words td { text-align: left; }
th { max-width: 14rem; overflow-wrap: break-word; }
td { white-space: nowrap; }
.words td { white-space: normal; }
th { word-break: keep-all; }
tr.chosen { background: #fdf7ea; font-weight: 600; }
pre { background: #f3f6f9; padding: 1rem; overflow-x: auto; }
.lead { font-size: 1.25rem; font-weight: 600; }
.result ul { padding-left: 1.2rem; }
.note { border-left: 4px solid #e0a030; background: #fdf7ea; padding: .5rem 1rem; }
.pictures {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(min(18rem, 100%), 1fr));
  gap: 1rem;
}
figure { margin: 0; max-width: 30rem; }
h3 { font-size: 1rem; margin: .8rem 0 .2rem; }
.pictures section { min-width: 0; max-width: 22rem; }
img { width: 100%; }
figcaption { font-size: .9rem; color: #4a5866; }
.bars {
  display: grid;
  grid-template-columns: fit-content(45%) 1fr auto;
  gap: .3rem .7rem;
  max-width: 42rem;
}
bdi { text-align: left; }
.bars div { height: 1rem; background: #12355b; align-self: center; }
@media (max-width: 30rem) { th, td { padding: .25rem .35rem; font-size: .85rem; } }
"""
_FIGURE_SIZE = (4.0, 3.5)  # in inches: small, so that its text can still be read on a phone

Drawing = Callable[[Axes], Any]


def document(title: str, parts: list[str]) -> str:
    """Return a whole page that needs no other file. `parts` are HTML already."""
    lines = [
        "<!doctype html>",
        '<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(title)}</h1>",
        *parts,
        "</html>\n",
    ]
    return "\n".join(lines)


def picture(draw: Drawing, size: tuple[float, float] = (6.4, 4.0)) -> bytes:
    """Call `draw` on the axes of a new figure, and return the figure as a PNG file's content."""
    figure = Figure(size, layout="constrained")
    draw(figure.subplots())
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return file.getvalue()


def pictures(by_caption: Mapping[str, Drawing]) -> str:
    """Return a row of embedded pictures. A caption's first sentence is also the picture's `alt`."""
    return side_by_side(
        f"<figure>{image(draw, caption.split('.')[0])}"
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, draw in by_caption.items()
    )


def image(draw: Drawing, alt: str, size: tuple[float, float] = _FIGURE_SIZE) -> str:
    png = base64.b64encode(picture(draw, size)).decode()
    return f'<img src="data:image/png;base64,{png}" alt="{escape(alt)}">'


def titled(title: str, content: str) -> str:
    """Put a small heading over an image or a table, which is HTML already."""
    return f"<section><h3>{escape(title)}</h3>{content}</section>"


def side_by_side(figures: Iterable[str]) -> str:
    return f'<div class="pictures">{"".join(figures)}</div>'


def paragraph(text: str, css_class: str = "") -> str:
    return f'<p class="{css_class}">{escape(text)}</p>' if css_class else f"<p>{escape(text)}</p>"


def table(
    frame: pd.DataFrame,
    css_class: str = "",
    marked_row: int | None = None,
    shading: np.ndarray | None = None,
) -> str:
    """Return `frame` as a table, whose first column names the rows.

    `shading` says, from 0 to 1, how dark each cell of the other columns is.
    """
    rows = ["<tr>" + "".join(f"<th>{escape(str(name))}</th>" for name in frame.columns) + "</tr>"]
    for row, (name, *values) in enumerate(frame.itertuples(index=False)):
        styles = [""] * len(values) if shading is None else list(map(_shade, shading[row]))
        cells = "".join(
            f"<td{style}>{_cell(value)}</td>" for value, style in zip(values, styles, strict=True)
        )
        opening = '<tr class="chosen">' if row == marked_row else "<tr>"
        rows.append(f"{opening}<th>{_cell(name)}</th>{cells}</tr>")
    return f'<div class="table {css_class}"><table>{"".join(rows)}</table></div>'


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else format_number(value)
    return f"{value:,}" if isinstance(value, int) else escape(str(value))


def _shade(darkness: float) -> str:
    return f' style="background: rgba(66, 133, 200, {0.6 * darkness:.2f})"'


def bars(shares: pd.Series) -> str:
    """Return a bar chart in HTML, so that the browser draws the names that index `shares`."""
    longest = shares.max() or 1
    rows = "".join(
        f'<bdi>{escape(str(name))}</bdi><div style="width: {share / longest:.1%}"></div>'
        f"<span>{share:.1%}</span>"
        for name, share in shares.items()
    )
    return f'<div class="bars">{rows}</div>'
