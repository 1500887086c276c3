"""Rows of totals or averages at the foot or the head of a table. They are known by their arithmetic."""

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

_MOST_ROWS, _FEWEST_OTHERS = 6, 3
_SUMS_AND_MEANS = "(sub)?totals?|totale|sum|summe|somme|gesamt|average|avg|mean|median|overall"
_LABEL_OF_A_SUM = rf"(?i)(.*\W)?({_SUMS_AND_MEANS})(\W.*)?"
# A lone "N" or "max" is a common cell, so these count only beside a row that adds up.
_LABEL = rf"(?i)(.*\W)?({_SUMS_AND_MEANS}|count|n(?![/.]a\b)|m(ax|in)(imum)?|std|stdev|sd)(\W.*)?"
_CERTAIN_LABEL = r"(?i)(grand )?totals?:?|sum:?"
_ORDINARY = 0.05  # the share of rows that may have a mean's value for it still to stand out
_SURE, _CHANCE_OF_A_TOTAL = 1e-4, 1e-5  # chances that an ordinary row would look so
_TRIES = 4  # columns without any match, after which a row is an ordinary one


def summary_rows(frame: pd.DataFrame, context: Context, needs_label: bool = False) -> list[int]:
    """The positions of the first row, or of the last few, if they sum up the others.

    A foot needs one row of sums or means. Its other rows may have just a label, such as "Max".
    """
    if not (blocks := _possible_blocks(len(frame))):
        return []
    chances: dict[tuple[range, int], list[float | None]] = {(block, row): [] for block in blocks for row in block}
    for tried, numbers in enumerate(_number_columns(frame, context), 1):
        for block in blocks:
            others = _others(numbers, block)
            for row in block:
                if not np.isnan(numbers[row]):
                    chances[block, row].append(others.chance_of_matching(numbers[row]))
        if tried >= _TRIES and not any(chance for found in chances.values() for chance in found):
            return []

    def adds_up(block: range, row: int) -> bool:
        matched = [chance for chance in chances[block, row] if chance]
        if not matched or len(matched) < len(chances[block, row]) / 2:
            return False
        return _has_label(frame, row, _LABEL_OF_A_SUM) or (not needs_label and math.prod(matched) < _SURE)

    for block in blocks:
        if any(adding_up := [adds_up(block, row) for row in block]) and all(
            is_sum or _has_label(frame, row, _LABEL) for row, is_sum in zip(block, adding_up, strict=True)
        ):
            return list(block)
    return []


def refuse_totals(X: pd.DataFrame, values: np.ndarray) -> None:
    """In Python, where rows are matched by position and none can be left out. Such a row has no class."""
    blocks = _possible_blocks(len(X))
    rows = [len(X) - 1] if is_labelled_total(X) and len(X) > _FEWEST_OTHERS else []
    if any(any(map(_others(values, block).chance_of_matching, values[block])) for block in blocks):
        table = X.set_axis(range(X.shape[1]), axis=1).assign(y=values)
        rows = summary_rows(table, Context(table)) or rows
    if rows:
        names = ", ".join(row_name(X.iloc[:, 0], row) for row in rows)
        raise ValueError(f"X and y hold totals or averages of the other rows, in {names}. Leave that out.")


def _possible_blocks(n_rows: int) -> list[range]:
    """The longest foot first, and last the head."""
    counts = range(min(_MOST_ROWS, n_rows - _FEWEST_OTHERS), 0, -1)
    return [*(range(n_rows - count, n_rows) for count in counts), *[range(1)] * bool(counts)]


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
    """Those that hold numbers at both ends, and cannot be read in two ways."""
    for _, values in frame.items():
        with suppress(ValueError, TypeError):  # what is wrong with a column is said when it is read for training
            if has_numbers(values) or (
                len(ends := Texts.of(values.iloc[[0, 1, -2, -1]])) and WrittenNumbers(ends).is_number.all()
            ):
                yield learn_numbers(values, context)[0]


class _Column:
    """The numbers that a row might sum up."""

    def __init__(self, numbers: np.ndarray) -> None:
        self._numbers = numbers = numbers[~np.isnan(numbers)]
        self._spread = numbers.std() if np.count_nonzero(numbers) >= _FEWEST_OTHERS else 0.0
        self._sum = numbers.sum()

    def chance_of_matching(self, value: float) -> float | None:
        """None unless the value is the sum or the mean, to the digits that it shows."""
        if not self._spread:
            return None
        digits = next((digits for digits in range(7) if value == round(value, digits)), 7)
        margin = min(0.51 * 10.0**-digits, self._spread) + 1e-9 * abs(value)
        from_sum, from_mean = abs(value - self._sum), abs(value - self._sum / len(self._numbers))
        # The rows' own rounding adds up too, where the spreadsheet summed more digits than it wrote.
        if from_sum <= margin + 1e-4 * abs(value) and not self._numbers.min() <= value <= self._numbers.max():
            return _CHANCE_OF_A_TOTAL
        if min(from_sum, from_mean) > margin + 1e-5 * abs(value):
            return None
        alike = max(np.mean(np.abs(self._numbers - value) <= margin), margin / self._spread)
        return 1.0 if alike > _ORDINARY else float(alike)


def _others(numbers: np.ndarray, block: range) -> _Column:
    return _Column(numbers[: block.start] if block.start else numbers[block.stop :])
