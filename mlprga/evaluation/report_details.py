"""The report's sections on how each column acts, and on where the model fails."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlprga import plots
from mlprga.estimators.effects import MISSING
from mlprga.evaluation import errors, markup
from mlprga.evaluation.holdout import Holdout
from mlprga.evaluation.markup import paragraph, table
from mlprga.evaluation.metrics import Classification
from mlprga.evaluation.summary import OURS
from mlprga.plots.curves import draw_effect
from mlprga.spacing import evenly_spaced

_PANEL_SIZE = (3.4, 2.5)  # in inches
_WIDE_SIZE = (7.4, 3.2)
_MOST_CLASSES = 6  # in a table of effects
_MOST_VALUES = 6  # of a number or a date, in such a table
_MOST_SEGMENTS = 8  # of one column
_N_RATE_BANDS = 5
_N_COLUMNS_SHOWN = 3  # of the worst rows, beside their ids


class ReportedTable(NamedTuple):
    """What the report shows of the table itself. The first three have all its rows."""

    X: pd.DataFrame  # parsed
    times: pd.Series | None
    ids: pd.DataFrame  # the columns that say which row is meant, under the file's line numbers
    effects: dict[Any, pd.DataFrame]  # from `partial_dependence`


def effects(held_out: Holdout, tables: dict[Any, pd.DataFrame]) -> str:
    """Show each column's partial dependence. A table takes a picture's place if it needs names."""
    task = held_out.task
    outputs = list(next(iter(tables.values())).mean().nlargest(_MOST_CLASSES).index)
    if held_out.target is not None:
        outputs = [held_out.target]
    elif isinstance(task, Classification) and len(task.classes) == 2:
        outputs = [task.positive]
    what = "mean prediction" if task.exposure is None else "mean rate"
    if task.classes is not None:
        of_class = "each class" if len(outputs) > 1 else repr(task.positive)
        what = f"mean probability of {of_class}"
    shown = {name: each.reindex(columns=outputs) for name, each in tables.items()}
    every = np.concatenate([each.to_numpy().ravel() for each in shown.values()])

    def draw(means: pd.DataFrame, ax: Axes) -> None:
        draw_effect(means, ax)
        margin = 0.05 * (np.ptp(every) or 1)
        ax.set_ylim(every.min() - margin, every.max() + margin)

    def as_table(means: pd.DataFrame) -> str:
        shading = (means.to_numpy() - every.min()) / (np.ptp(every) or 1)
        cells = means if task.classes is None else means.map("{:.1%}".format)
        cells = cells if len(outputs) > 1 else cells.set_axis([""], axis=1)
        return table(cells.reset_index(names="", allow_duplicates=True), "words", shading=shading)

    panels = []
    for name, means in shown.items():
        if means.index.dtype.kind not in "fM":
            content = as_table(means.sort_values(outputs[0], ascending=False))
        elif len(outputs) > 1:
            content = as_table(_thinned(means))
        else:
            content = markup.image(partial(draw, means), f"The effect of {name}", _PANEL_SIZE)
        panels.append(markup.titled(str(name), content))
    html = markup.side_by_side(panels) if len(outputs) == 1 else "".join(panels)
    return html + paragraph(
        f"The {what} if every row had this value, and kept its other columns; all on one scale. "
        "It shows what the model goes by, and not what would change the outcome."
    )


def _thinned(means: pd.DataFrame) -> pd.DataFrame:
    """Keep a few of a curve's points, evenly, with the first and the last."""
    places = np.unique(evenly_spaced(len(means), _MOST_VALUES))
    return means.iloc[places].rename(lambda value: _as_written(value) or MISSING)


def _as_written(cell: Any) -> str:
    """Write a cell without a separator for thousands, which an id or a year must not have."""
    if pd.isna(cell):
        return ""
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 1e5 else f"{cell:.6g}"
    return str(cell).removesuffix(" 00:00:00")


def failures(held_out: Holdout, data: ReportedTable) -> dict[str, str]:
    """Return the sections on the errors over time, by segment and in the worst rows."""
    main = [name for name in data.effects if data.X[name].dtype.kind != "M"][:_N_COLUMNS_SHOWN]
    shown = pd.concat([data.ids, data.X[main]], axis=1)
    if data.times is not None and data.times.dtype.kind == "M":
        shown.insert(0, "date", data.times.to_numpy(), allow_duplicates=True)
    if held_out.task.exposure is not None:
        shown.insert(shown.shape[1], "exposure", held_out.task.exposure, allow_duplicates=True)
    found = errors.analyse(
        held_out.task, held_out.rows, held_out.answers[OURS], data.X, data.times, shown
    )
    sections = {}
    if found.over_time is not None:
        caption = "Actual and predicted, in the held-back rows of each period"
        picture = markup.image(partial(plots.over_time, found), caption, _WIDE_SIZE)
        sections["Over time"] = picture + paragraph(f"{caption}. A gap that lasts is a drift.")
    if len(found.segments):
        sections["By segment"] = _segments(found)
    sections["The worst rows"] = _worst_rows(found)
    return sections


def _worst_rows(found: errors.ErrorAnalysis) -> str:
    outcome = found.worst_rows.iloc[:, :3].rename(columns={"error": found.measure})
    cells = found.worst_rows.iloc[:, 3:].astype(object).map(_as_written)
    worst = pd.concat([cells, outcome], axis=1).rename(str)
    worst = worst.reset_index(names=worst.index.name or "row", allow_duplicates=True)
    return table(worst) + paragraph(
        "Of the held-back rows. Look for a wrong entry, or for a cause that the table lacks."
    )


def _segments(found: errors.ErrorAnalysis) -> str:
    html = ""
    for column, segments in found.segments.groupby(level=0, sort=False):
        segments = segments.droplevel(0).rename(columns={"error": found.measure})
        worst = segments.head(_MOST_SEGMENTS).reset_index(names=column, allow_duplicates=True)
        if len(segments) > _MOST_SEGMENTS:
            name = f"{column} (the worst {_MOST_SEGMENTS} of {len(segments):,})"
            worst = worst.set_axis([name, *segments.columns], axis=1)
        html += table(worst) + "<br>"
    return html + paragraph(
        f"The columns by which the {found.measure} of the held-back rows differs most, with the "
        f"actual and the predicted {found.quantity}. A small segment may stand out by chance."
    )


def rate_bands(held_out: Holdout) -> str:
    """Compare actual and predicted rates, from the rows of the lowest predicted rate upwards."""
    each_row, _, _ = errors.row_errors(held_out.task, held_out.rows, held_out.answers[OURS])
    ranks = (each_row["predicted"] / each_row["exposure"]).rank(method="first") - 1
    bands = (ranks * _N_RATE_BANDS // len(ranks)).astype(int) + 1
    rates = errors.means_by(bands, each_row).drop(columns="error")
    return table(rates.reset_index(names="fifth")) + paragraph(
        "The rate per unit of exposure in each fifth of the held-back rows, from the lowest "
        "predicted rate to the highest. A good model spreads the actual rates, and matches them."
    )
