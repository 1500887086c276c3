"""The parts that the report's HTML is made of. Every text that came from the user passes through `escape`.

No such text goes into a picture: the browser has fonts for every script, and Matplotlib may not.
"""

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlprga.evaluation.metrics import shown

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1, h2, h3, p, li, .bars { overflow-wrap: anywhere; } h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dde5; }
.table { overflow: auto; max-height: 44rem; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #e6ebf0; }
tr > :first-child, .words th, .words td { text-align: left; } th { max-width: 14rem; overflow-wrap: break-word; }
td { white-space: nowrap; } .words td { white-space: normal; } th { word-break: keep-all; }
tr.chosen { background: #fdf7ea; font-weight: 600; } pre { background: #f3f6f9; padding: 1rem; overflow-x: auto; }
.lead { font-size: 1.25rem; font-weight: 600; } .result ul { padding-left: 1.2rem; }
.note { border-left: 4px solid #e0a030; background: #fdf7ea; padding: .5rem 1rem; }
.pictures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(18rem, 100%), 1fr)); gap: 1rem; }
figure { margin: 0; max-width: 30rem; } img { width: 100%; } figcaption { font-size: .9rem; color: #4a5866; }
.bars { display: grid; grid-template-columns: fit-content(45%) 1fr auto; gap: .3rem .7rem; max-width: 42rem; }
bdi { text-align: left; } .bars div { height: 1rem; background: #12355b; align-self: center; }
@media (max-width: 30rem) { th, td { padding: .25rem .35rem; font-size: .85rem; } }
"""
_SIZE = (4.0, 3.5)  # in inches: small, so that its text can still be read on a phone


def picture(draw: Callable[[Axes], Any], size: tuple[float, float] = (6.4, 4.0)) -> bytes:
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(file, format="png", dpi=130)
    return file.getvalue()


def pictures(by_caption: dict[str, Callable[[Axes], Any]]) -> str:
    figures = (
        f'<figure><img src="data:image/png;base64,{base64.b64encode(picture(draw, _SIZE)).decode()}" '
        f'alt="{escape(caption.split(".")[0])}"><figcaption>{escape(caption)}</figcaption></figure>'
        for caption, draw in by_caption.items()
    )
    return f'<div class="pictures">{"".join(figures)}</div>'


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if kind else f"<p>{escape(text)}</p>"


def table(
    frame: pd.DataFrame,
    kind: str = "",
    chosen: int | None = None,
    shading: np.ndarray | None = None,
) -> str:
    """The first column names the rows. `chosen` is a row to mark, and `shading` has a share for each other cell."""
    rows = ["<tr>" + "".join(f"<th>{escape(str(name))}</th>" for name in frame.columns) + "</tr>"]
    for place, (name, *values) in enumerate(frame.itertuples(index=False)):
        shades = [""] * len(values) if shading is None else list(map(_shade, shading[place]))
        cells = "".join(
            f"<td{shade}>{_cell(value)}</td>" for value, shade in zip(values, shades, strict=True)
        )
        opening = '<tr class="chosen">' if place == chosen else "<tr>"
        rows.append(f"{opening}<th>{_cell(name)}</th>{cells}</tr>")
    return f'<div class="table {kind}"><table>{"".join(rows)}</table></div>'


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else shown(value)
    return f"{value:,}" if isinstance(value, int) else escape(str(value))


def _shade(share: float) -> str:
    return f' style="background: rgba(66, 133, 200, {0.6 * share:.2f})"'


def bars(shares: pd.Series) -> str:
    longest = shares.max() or 1
    rows = (
        f'<bdi>{escape(str(name))}</bdi><div style="width: {share / longest:.1%}"></div><span>{share:.1%}</span>'
        for name, share in shares.items()
    )
    return f'<div class="bars">{"".join(rows)}</div>'
