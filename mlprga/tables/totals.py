"""Rows of totals or averages at the foot of a table. They are known by their arithmetic, whatever their label."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from mlprga.tables.cells import Texts
from mlprga.tables.conventions import Context
from mlprga.tables.frames import row_name
from mlprga.tables.numbers import WrittenNumbers, has_numbers, learn_numbers

_MOST_ROWS, _FEWEST_ABOVE = 3, 3
_LABEL = r"(?i)(.*\W)?((sub)?totals?|totale|sum|summe|somme|gesamt|average|avg|mean|overall)(\W.*)?"
_CERTAIN_LABEL = r"(?i)(grand )?totals?:?|sum:?"
_ORDINARY = 0.05  # the share of rows that may have a mean's value for it still to stand out
_SURE, _CHANCE_OF_A_TOTAL = 1e-4, 1e-5  # chances that an ordinary row would look so
_TRIES = 4  # columns without any match, after which a row is an ordinary one


def n_summary_rows(frame: pd.DataFrame, context: Context, needs_label: bool = False) -> int:
    """How many of the last rows sum up those above them."""
    counts = range(min(_MOST_ROWS, len(frame) - _FEWEST_ABOVE), 0, -1)
    chances: dict[tuple[int, int], list[float | None]] = {(n, row): [] for n in counts for row in range(-n, 0)}
    for tried, numbers in enumerate(_number_columns(frame, context), 1):
        for (count, row), found in chances.items():
            if not np.isnan(numbers[row]):
                found.append(_chance_of_matching(numbers[row], numbers[:-count]))
        if tried >= _TRIES and not any(chance for found in chances.values() for chance in found):
            return 0

    def is_summary(count: int, row: int) -> bool:
        matched = [chance for chance in chances[count, row] if chance]
        if not matched or len(matched) < len(chances[count, row]) / 2:
            return False
        return _has_label(frame, row, _LABEL) or (not needs_label and math.prod(matched) < _SURE)

    return next((count for count in counts if all(is_summary(count, row) for row in range(-count, 0))), 0)


def refuse_totals(X: pd.DataFrame, values: np.ndarray) -> None:
    """In Python, where rows are matched by position and none can be left out. Such a row has no class."""
    ends = range(1, min(_MOST_ROWS, len(X) - _FEWEST_ABOVE) + 1)
    if any(_chance_of_matching(values[-count], values[:-count]) for count in ends):
        table = X.set_axis(range(X.shape[1]), axis=1).assign(y=values)
        if count := n_summary_rows(table, Context(table)):
            row = row_name(table["y"], -count)
            raise ValueError(f"From {row} on, X and y hold totals or averages of the rows above. Leave those out.")


def is_labelled_total(frame: pd.DataFrame) -> bool:
    """Whether the last row says that it is one, though its numbers may not add up."""
    return _has_label(frame.iloc[:, :1], -1, _CERTAIN_LABEL)


def _has_label(frame: pd.DataFrame, row: int, pattern: str) -> bool:
    """One that no other row has in that column: a rating can be "average" too."""
    labels = ((place, cell) for place, cell in enumerate(frame.iloc[row]) if isinstance(cell, str))
    return any(
        re.fullmatch(pattern, cell.strip()) and (frame.iloc[:, place] == cell).sum() == 1 for place, cell in labels
    )


def _number_columns(frame: pd.DataFrame, context: Context) -> Iterator[np.ndarray]:
    """Those that have a number in the last row, and cannot be read in two ways."""
    for _, values in frame.items():
        with suppress(ValueError, TypeError):  # what is wrong with a column is said when it is read for training
            if has_numbers(values) or (
                len(last := Texts.of(values.iloc[-1:])) and WrittenNumbers(last).is_number.all()
            ):
                yield learn_numbers(values, context)[0]


def _chance_of_matching(value: float, above: np.ndarray) -> float | None:
    """None unless the value is the sum or the mean, to the digits that it shows."""
    above = above[~np.isnan(above)]
    if np.count_nonzero(above) < _FEWEST_ABOVE or np.ptp(above) == 0:
        return None
    digits = next((digits for digits in range(7) if value == round(value, digits)), 7)
    margin = min(0.51 * 10.0**-digits, above.std()) + 1e-9 * abs(value)
    # The rows' own rounding adds up too, where the spreadsheet summed more digits than it wrote.
    if abs(value - above.sum()) <= margin + 1e-4 * abs(value) and not above.min() <= value <= above.max():
        return _CHANCE_OF_A_TOTAL
    if min(abs(value - above.sum()), abs(value - above.mean())) > margin + 1e-5 * abs(value):
        return None
    alike = max(np.mean(np.abs(above - value) <= margin), margin / above.std())
    return 1.0 if alike > _ORDINARY else float(alike)
