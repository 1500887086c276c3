"""Finding rows of totals or averages at the foot or the head of a table, by their arithmetic."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.frames import row_name
from mlprga.tables.columns.numbers import WrittenNumbers, learn_numbers

_MOST_FOOT_ROWS = 6
_FEWEST_OTHER_ROWS = 2
_MOST_COLUMNS = 12  # that are checked
_TOTAL_LABEL = r"(?i)(grand )?totals?:?|sum:?"
_SUMMARY_LABEL = (
    r"(?i)(\w+ )?(totals?|sum|average|avg|mean|median|overall|count|n|m(ax|in)(imum)?|std|stdev|sd)"
    r"( \w+)?[.:]?"
)
# A row sums up the others if an ordinary row would match as well with less than this chance.
_CHANCE = 1e-4
_CHANCE_WITH_A_LABEL = 1e-2


def summary_rows(frame: pd.DataFrame, context: Context) -> list[int]:
    """Return the positions of the last few rows, or of the first, if they sum up the others.

    A foot needs one row of sums or means. Its other rows need only a label, such as "Max".
    """
    n_rows = len(frame)
    if n_rows <= _FEWEST_OTHER_ROWS:
        return []
    columns = _number_columns(frame, context)
    for start in range(max(n_rows - _MOST_FOOT_ROWS, _FEWEST_OTHER_ROWS), n_rows):
        has_sums = False
        for row in range(start, n_rows):
            if _sums_up(frame, columns, row, slice(start)):
                has_sums = True
            elif not _has_label(frame, row, _SUMMARY_LABEL):
                break
        else:
            if has_sums:
                return list(range(start, n_rows))
    return [0] if _sums_up(frame, columns, 0, slice(1, None)) else []


def refuse_totals(X: pd.DataFrame, values: np.ndarray) -> None:
    """Raise a ValueError if X and a numeric target have rows of totals or averages.

    In Python, rows are matched by position, so none can be left out. Only a regressor needs this
    check, since such a row has no class.
    """
    columns = [pd.Series(values, X.index), X.iloc[:, :_MOST_COLUMNS]]
    table = pd.concat(columns, axis=1, ignore_index=True)
    if rows := summary_rows(table, Context(table)):
        names = ", ".join(row_name(X, row) for row in rows)
        raise ValueError(
            f"X and y hold totals or averages of the other rows, in {names}. Leave that out."
        )


def _sums_up(frame: pd.DataFrame, columns: list[np.ndarray], row: int, other_rows: slice) -> bool:
    """Return whether, in at least half of the columns, the row holds the others' sum or mean."""
    is_called_total = _has_label(frame, row, _TOTAL_LABEL)
    chances = []
    for column in columns:
        others = column[other_rows][~np.isnan(column[other_rows])]
        if np.isfinite(column[row]) and len(others) and np.ptp(others):
            if is_called_total and column[row] >= others.sum() > others.max():
                return True  # it may be the total of more rows than are here, as after a filter
            chances.append(_chance_of_matching(column[row], others))
    matching = [chance for chance in chances if chance]
    limit = _CHANCE_WITH_A_LABEL if _has_label(frame, row, _SUMMARY_LABEL) else _CHANCE
    return bool(len(matching) >= len(chances) / 2 and np.prod(matching) < limit)


def _chance_of_matching(value: float, others: np.ndarray) -> float | None:
    """Return the chance that an ordinary value is as near to the others' sum or mean as this is.

    Return None if it is neither of the two, to the digits that it shows.
    """
    n_decimals = next((n for n in range(7) if value == round(value, n)), 7)
    # The rows' own rounding adds up too, where the spreadsheet summed more digits than it wrote.
    margin = 0.51 * 10.0**-n_decimals + 1e-5 * abs(value)
    total = others.sum()
    is_near_the_sum = abs(value - total) <= margin + 1e-4 * abs(value)
    if is_near_the_sum and not others.min() <= value <= others.max():
        return min(margin / max(abs(value), margin), 1) / len(others)
    if abs(value - total / len(others)) > margin:
        return None
    chance = max(np.mean(np.abs(others - value) <= margin), margin / others.std())
    # A typical value is no evidence: columns go together, so a typical row is typical in many.
    return 1.0 if chance > 0.05 else float(chance)


def _has_label(frame: pd.DataFrame, row: int, pattern: str) -> bool:
    """Return whether a cell of the row matches the pattern, and is the only such in its column.

    That is needed because a rating can be "average" too.
    """
    return any(
        re.fullmatch(pattern, cell.strip()) and (frame.iloc[:, place] == cell).sum() == 1
        for place, cell in enumerate(frame.iloc[row])
        if isinstance(cell, str)
    )


def _number_columns(frame: pd.DataFrame, context: Context) -> list[np.ndarray]:
    """Return the first few columns that hold numbers, as floats."""
    columns: list[np.ndarray] = []
    for _, values in frame.items():
        if len(columns) == _MOST_COLUMNS:
            break
        # What is wrong with a column is said when it is read for training.
        with suppress(ValueError, TypeError):
            if WrittenNumbers(Texts.of(values.iloc[-1:])).is_number.all():
                columns.append(learn_numbers(values, context)[0])
    return columns
