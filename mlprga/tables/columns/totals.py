"""Rows of totals or averages at the foot or the head of a table. They are known by their arithmetic."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.frames import row_name
from mlprga.tables.columns.numbers import WrittenNumbers, learn_numbers

_MOST_ROWS, _FEWEST_OTHERS, _MOST_COLUMNS = 6, 2, 12
_TOTAL = r"(?i)(grand )?totals?:?|sum:?"
_LABEL = r"(?i)(\w+ )?(totals?|sum|average|avg|mean|median|overall|count|n|m(ax|in)(imum)?|std|stdev|sd)( \w+)?[.:]?"
_SURE, _SURE_WITH_A_LABEL = 1e-4, 1e-2  # chances that an ordinary row would add up so


def summary_rows(frame: pd.DataFrame, context: Context) -> list[int]:
    """The positions of the last few rows, or of the first, if they sum up the others.

    A foot needs one row of sums or means. Its other rows may have just a label, such as "Max".
    """
    sizes = range(min(_MOST_ROWS, len(frame) - _FEWEST_OTHERS), 0, -1)
    blocks = [range(len(frame) - size, len(frame)) for size in sizes] + [range(1)] * bool(sizes)
    columns = _number_columns(frame, context)
    for block in blocks:
        others = [column[: block.start] if block.start else column[1:] for column in columns]
        adding_up = []
        for row in block:
            adding_up.append(_adds_up(frame, row, [column[row] for column in columns], others))
            if not adding_up[-1] and not _has_label(frame, row, _LABEL):
                break
        else:
            if any(adding_up):
                return list(block)
    return []


def refuse_totals(X: pd.DataFrame, values: np.ndarray) -> None:
    """In Python, where rows are matched by position and none can be left out. Such a row has no class."""
    table = pd.concat(
        [pd.Series(values, X.index), X.iloc[:, :_MOST_COLUMNS]], axis=1, ignore_index=True
    )
    if rows := summary_rows(table, Context(table)):
        names = ", ".join(row_name(X.iloc[:, 0], row) for row in rows)
        raise ValueError(
            f"X and y hold totals or averages of the other rows, in {names}. Leave that out."
        )


def _adds_up(frame: pd.DataFrame, row: int, values: list[float], others: list[np.ndarray]) -> bool:
    pairs = [
        (value, column[~np.isnan(column)]) for value, column in zip(values, others, strict=True)
    ]
    pairs = [
        (value, column)
        for value, column in pairs
        if np.isfinite(value) and len(column) and np.ptp(column)
    ]
    if _has_label(frame, row, _TOTAL) and any(
        value >= column.sum() > column.max() for value, column in pairs
    ):
        return True  # of more rows than are here, as after a filter
    chances = [chance for value, column in pairs if (chance := _chance_of_matching(value, column))]
    needed = _SURE_WITH_A_LABEL if _has_label(frame, row, _LABEL) else _SURE
    return bool(len(chances) >= len(pairs) / 2 and np.prod(chances) < needed)


def _chance_of_matching(value: float, others: np.ndarray) -> float | None:
    """None unless the value is the sum or the mean of the others, to the digits that it shows."""
    digits = next((digits for digits in range(7) if value == round(value, digits)), 7)
    # The rows' own rounding adds up too, where the spreadsheet summed more digits than it wrote.
    margin, total = 0.51 * 10.0**-digits + 1e-5 * abs(value), others.sum()
    if (
        abs(value - total) <= margin + 1e-4 * abs(value)
        and not others.min() <= value <= others.max()
    ):
        return min(margin / max(abs(value), margin), 1) / len(others)
    if abs(value - total / len(others)) > margin:
        return None
    alike = max(np.mean(np.abs(others - value) <= margin), margin / others.std())
    return (
        1.0 if alike > 0.05 else float(alike)
    )  # columns go together, so a typical row is typical in many


def _has_label(frame: pd.DataFrame, row: int, pattern: str) -> bool:
    """One that no other row has in that column: a rating can be "average" too."""
    labels = ((place, cell) for place, cell in enumerate(frame.iloc[row]) if isinstance(cell, str))
    return any(
        re.fullmatch(pattern, cell.strip()) and (frame.iloc[:, place] == cell).sum() == 1
        for place, cell in labels
    )


def _number_columns(frame: pd.DataFrame, context: Context) -> list[np.ndarray]:
    columns: list[np.ndarray] = []
    for _, values in frame.items():
        with suppress(
            ValueError, TypeError
        ):  # what is wrong with a column is said when it is read for training
            if (
                len(columns) < _MOST_COLUMNS
                and WrittenNumbers(Texts.of(values.iloc[-1:])).is_number.all()
            ):
                columns.append(learn_numbers(values, context)[0])
    return columns
