"""Finding columns that alone give the target away.

They are named and not removed, since only the user knows which of them are fair. The test is a
lookup table from a column's values to the target: half of the rows fill it to predict the other
half, and then the other way round.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.dates import has_dates
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.kinds import DateColumn, NumberColumn
from mlprga.tables.columns.numbers import has_numbers
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.folds.dependence import Dependence

_FEWEST_ROWS = 30
_SAMPLE_ROWS = 20_000
_MOST_GAPS = 0.7  # of the rows; with more, the few others could fit by chance
_N_PERIODS = 40  # into which a table in order of time is cut
_FEWEST_IDS = 10
# The share of a blind guess's error that a leak removes. Iris's petal width, a fair column, removes
# 0.93 of the wrong classes.
_SHARE_OF_WRONG_CLASSES = 0.95
_SHARE_OF_SQUARED_ERROR = 0.99
_SHARE_FOR_AN_ID = 0.9


class TargetLeakWarning(UserWarning):
    """One column alone gives the target away, so scores may not hold on new rows."""


class Leak(NamedTuple):
    """A column that gives the target away."""

    column: Hashable
    is_id: bool  # the target goes with its values but not their order, as with a patient's number
    is_exact: bool = True  # for an id: its rows have the same target, and not merely similar ones

    def message(self, on_command_line: bool = False) -> str:
        """Return the warning's text, with a remedy for Python or for the command line."""
        argument = str(self.column) if str(self.column).isidentifier() else f'"{self.column}"'
        if not self.is_id:
            remedy = f"add --drop {argument}" if on_command_line else "drop it from X"
            return (
                f"The column {self.column!r} alone gives the target away. If it is not known "
                "before the target is, or only follows the order of the rows, the score is too "
                f"good: {remedy}."
            )
        remedy = f"add --groups {argument}" if on_command_line else "pass it as groups, and drop it"
        same = "the same target, which gives it away"
        finding = same if self.is_exact else "targets that lie close together"
        return (
            f"Rows with the same {self.column!r} have {finding}. If new rows will have these "
            "values too, that is fair. If they will have others, as new patients do, the score is "
            f"too good: {remedy}."
        )


class _CodedColumn(NamedTuple):
    """A column with a whole number for each of its values, and one more for a gap."""

    name: Hashable
    codes: np.ndarray
    is_ordered: bool  # the codes are in the order of the values, as those of numbers and dates are
    is_gap: np.ndarray


def find_leaks(
    frame: pd.DataFrame, y: np.ndarray, has_classes: bool, schema: Schema, dependence: Dependence
) -> list[Leak]:
    """Return the leaks among the schema's columns, of any of the targets in `y`."""
    if y.ndim > 1:
        found = (find_leaks(frame, target, has_classes, schema, dependence) for target in y.T)
        return list(dict.fromkeys(leak for leaks in found for leak in leaks))
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLE_ROWS]
    is_first = _is_in_first_half(dependence, len(y))[rows]
    # Values become ranks, so that no few rows hold all the error.
    y = pd.factorize(y[rows])[0] if has_classes else rankdata(y[rows])
    leaks = []
    for column in _coded_columns(frame, rows, schema, with_dates=not dependence.order):
        leak = _leak_in(column, slice(None), y, has_classes, is_first)
        # Its gaps may be the only rows in which it does not give the target away.
        if not leak and 0 < column.is_gap.mean() <= _MOST_GAPS:
            leak = _leak_in(column, ~column.is_gap, y, has_classes, is_first)
        # A forecast is tested on later rows of the same shops, and their sizes are fair to know.
        if leak and (leak.is_exact or not dependence.order):
            leaks.append(leak)
    return leaks


def _coded_columns(
    frame: pd.DataFrame, rows: np.ndarray, schema: Schema, with_dates: bool
) -> Iterator[_CodedColumn]:
    """Yield these rows of each column that could leak.

    Free text and sparse rows cannot: equal cells are copies, and no others can be compared. Nor can
    dates, once the folds are in order of time.
    """
    sample = frame.iloc[rows]
    context = Context(frame)
    for column in schema.columns:
        values = sample[column.name]
        if column.kind == "category":
            yield _coded_categories(column.name, values)
        elif isinstance(column, NumberColumn) or (with_dates and isinstance(column, DateColumn)):
            is_parsed = has_numbers(values) or has_dates(values)
            numbers = values if is_parsed else column.encode(values, context)[:, 0]
            codes = pd.factorize(numbers, sort=True, use_na_sentinel=False)[0]
            is_gap = np.asarray(pd.isna(numbers))
            yield _CodedColumn(column.name, codes, is_ordered=True, is_gap=is_gap)
    # A person's other columns may give them away too, though their rare address is left out.
    for name, reason in schema.left_out.items():
        if reason == LeftOut.RARE:
            yield _coded_categories(name, sample[name])


def _coded_categories(name: Hashable, values: pd.Series) -> _CodedColumn:
    codes = Texts.of(values).codes + 1
    return _CodedColumn(name, codes, is_ordered=False, is_gap=codes == 0)


def _is_in_first_half(dependence: Dependence, n_rows: int) -> np.ndarray:
    """Halve the rows at random. What the folds keep together is no leak, so it stays together."""
    blocks = dependence.clusters()
    if dependence.order and dependence.groups is None:
        blocks = (rankdata(dependence.order.times, "min") * _N_PERIODS // (n_rows + 1)).astype(int)
    elif blocks is None:
        blocks = np.arange(n_rows)
    return np.random.default_rng(1).permutation(blocks.max() + 1)[blocks] % 2 == 0


def _leak_in(
    column: _CodedColumn,
    rows: np.ndarray | slice,
    y: np.ndarray,
    has_classes: bool,
    is_first: np.ndarray,
) -> Leak | None:
    """Return the leak, if within these rows each half's values predict the other half's targets."""
    codes = column.codes[rows]
    y = y[rows]
    is_first = is_first[rows]
    if len(y) < _FEWEST_ROWS or is_first.all() or not is_first.any() or np.ptp(y) == 0:
        return None
    guesses = np.empty(len(y))
    is_seen = np.empty(len(y), bool)  # whether the other half has the row's value
    for known in (is_first, ~is_first):
        seen, targets = _target_by_code(codes[known], y[known], has_classes)
        nearest = np.rint(np.interp(codes[~known], seen, np.arange(len(seen)))).astype(int)
        is_seen[~known] = seen[nearest] == codes[~known]
        # An unseen number goes by its nearest neighbour, and an unseen category by most others.
        usual = _blind_guess(targets, has_classes)
        guesses[~known] = np.where(is_seen[~known] | column.is_ordered, targets[nearest], usual)
    errors = _errors(guesses, y, has_classes)
    blind_errors = _errors(_blind_guess(y, has_classes), y, has_classes)

    # A column with about one value for each class is a copy of the target, and no id.
    fewest_ids = max(_FEWEST_IDS, 2 * (y.max() + 1)) if has_classes else _FEWEST_IDS
    if (
        is_seen.mean() > 1 / 3
        and len(np.unique(codes[is_seen])) >= fewest_ids
        and errors[is_seen].sum() < (1 - _SHARE_FOR_AN_ID) * blind_errors[is_seen].sum()
        and not (column.is_ordered and _follows_the_order(codes, y, has_classes))
    ):
        exact_share = np.isclose(guesses, y, rtol=0)[is_seen].mean()
        return Leak(column.name, is_id=True, is_exact=bool(exact_share > _SHARE_FOR_AN_ID))
    share = _SHARE_OF_WRONG_CLASSES if has_classes else _SHARE_OF_SQUARED_ERROR
    is_leak = errors.sum() <= (1 - share) * blind_errors.sum()
    return Leak(column.name, is_id=False) if is_leak else None


def _blind_guess(y: np.ndarray, has_classes: bool) -> float:
    """Return the best guess without any column: the commonest class, or the mean."""
    return float(np.bincount(y).argmax() if has_classes else y.mean())


def _errors(guesses: np.ndarray | float, y: np.ndarray, has_classes: bool) -> np.ndarray:
    return np.not_equal(guesses, y) if has_classes else np.square(guesses - y)


def _target_by_code(
    codes: np.ndarray, y: np.ndarray, has_classes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes that occur, in order, and the commonest class or the mean target of each."""
    if not has_classes:
        seen, places = np.unique(codes, return_inverse=True)
        return seen, np.bincount(places, y) / np.bincount(places)
    n_classes = y.max() + 1
    pairs, counts = np.unique(codes * n_classes + y, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    seen, commonest = np.unique(pairs // n_classes, return_index=True)
    return seen, pairs[commonest] % n_classes


def _follows_the_order(codes: np.ndarray, y: np.ndarray, has_classes: bool) -> bool:
    """Return whether the targets of neighbouring codes differ under half as much as any two do."""
    _, targets = _target_by_code(codes, y, has_classes)
    if not has_classes:
        return bool(np.square(np.diff(targets)).mean() < targets.var())
    shares = np.bincount(targets) / len(targets)
    return bool(np.mean(np.diff(targets) != 0) < (1 - np.square(shares).sum()) / 2)
