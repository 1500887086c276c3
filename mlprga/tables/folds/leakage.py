"""Columns that alone give the target away. They are named and not removed: only the user knows which are fair."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.dates import has_dates
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.numbers import has_numbers
from mlprga.tables.columns.vocabulary import Vocabulary
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.folds.dependence import Dependence

_FEWEST_ROWS, _MOST_ROWS = 30, 20_000
_MOST_GAPS = 0.7  # with more, a few rows could fit by chance
_SPANS = 40  # of time, for a table in that order
# The share of a blind guess's error that a column must remove. Iris's petal width, a fair one, removes 0.93.
_OF_WRONG_CLASSES, _OF_SQUARED_ERROR = 0.95, 0.99
_BY_AN_ID, _FEWEST_IDS = 0.9, 10


class TargetLeakWarning(UserWarning):
    """One column alone gives the target away, so scores may not hold on new rows."""


class Leak(NamedTuple):
    column: Hashable
    is_id: (
        bool  # the target goes with its values but not with their order, as with a patient's number
    )
    is_exact: bool = True  # for an id: its rows have the same target, and not merely similar ones

    def message(self, on_command_line: bool = False) -> str:
        if self.is_id:
            remedy = (
                f"add --groups {_quoted(self.column)}"
                if on_command_line
                else "pass it as groups, and drop it"
            )
            found = (
                "the same target, which gives it away"
                if self.is_exact
                else "targets that lie close together"
            )
            return (
                f"Rows with the same {self.column!r} have {found}. If new rows will have these values too, that is "
                f"fair. If they will have others, as new patients do, the score is too good: {remedy}."
            )
        remedy = f"add --drop {_quoted(self.column)}" if on_command_line else "drop it from X"
        return (
            f"The column {self.column!r} alone gives the target away. If it is not known before the target is, "
            f"or only follows the order of the rows, the score is too good: {remedy}."
        )


def _quoted(name: Hashable) -> str:
    return str(name) if str(name).isidentifier() else f'"{name}"'


def find_leaks(
    frame: pd.DataFrame, y: np.ndarray, has_classes: bool, schema: Schema, dependence: Dependence
) -> list[Leak]:
    """Among the columns that the schema uses. Half of the rows predict the other half, and the other way round."""
    if y.ndim > 1:
        found = (find_leaks(frame, target, has_classes, schema, dependence) for target in y.T)
        return list(dict.fromkeys(leak for leaks in found for leak in leaks))
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
    is_first = _halves(dependence, len(y))[rows]
    y = (
        pd.factorize(y[rows])[0] if has_classes else rankdata(y[rows])
    )  # so that no few rows hold all the error
    leaks, context, sample = [], Context(frame), frame.iloc[rows]
    # A person's other columns may give them away too, though their rare address is left out.
    rare = (name for name, reason in schema.left_out.items() if reason == LeftOut.RARE)
    for column in (
        *schema.columns,
        *(CategoryColumn(name, Vocabulary.of(()), 0, True) for name in rare),
    ):
        if column.kind == "date" and dependence.order:  # the folds have dealt with it
            continue
        if column.kind in (
            "text",
            "sparse",
        ):  # equal cells are copies, and no others can be compared
            continue
        values, is_ordered = sample[column.name], column.kind != "category"
        if isinstance(column, CategoryColumn | ManyCategoriesColumn):
            codes = Texts.of(values).codes + 1
            is_gap = codes == 0
        else:
            is_text = not (has_numbers(values) or has_dates(values))
            numbers = column.encode(values, context)[:, 0] if is_text else values
            codes = pd.factorize(numbers, sort=True, use_na_sentinel=False)[0]
            is_gap = np.asarray(pd.isna(numbers))
        # Its gaps may be what gives the target away, or else the only rows where it does not.
        is_filled = np.ones(len(y), bool) if is_gap.mean() > _MOST_GAPS else ~is_gap
        for these in [np.ones(len(y), bool), *[is_filled] * (not is_filled.all())]:
            if leak := _leak(
                column.name, codes[these], is_ordered, y[these], has_classes, is_first[these]
            ):
                # A forecast is tested on later rows of the same shops, and the size of each is fair to know.
                leaks += [leak] * (leak.is_exact or not dependence.order)
                break
    return leaks


def _halves(dependence: Dependence, n_rows: int) -> np.ndarray:
    """Whether each row is in the first. What the folds keep together is no leak, so it stays together here."""
    if (clusters := dependence.clusters()) is None or (
        dependence.order and dependence.groups is None
    ):
        clusters = (
            rankdata(dependence.order.times, "min") * _SPANS // (n_rows + 1)
            if dependence.order
            else None
        )
    clusters = np.arange(n_rows) if clusters is None else clusters.astype(int)
    return np.random.default_rng(1).permutation(clusters.max() + 1)[clusters] % 2 == 0


def _leak(
    name: Hashable,
    codes: np.ndarray,
    is_ordered: bool,
    y: np.ndarray,
    has_classes: bool,
    is_first: np.ndarray,
) -> Leak | None:
    if len(y) < _FEWEST_ROWS or is_first.all() or not is_first.any() or np.ptp(y) == 0:
        return None
    guesses, is_seen = np.empty(len(y)), np.empty(len(y), bool)
    for known in (is_first, ~is_first):
        seen, targets = _target_by_value(codes[known], y[known], has_classes)
        guesses[~known], is_seen[~known] = _look_up(
            codes[~known], seen, targets, is_ordered, has_classes
        )
    blind_guess = np.bincount(y).argmax() if has_classes else y.mean()
    errors, blind_errors = (
        (guess != y) if has_classes else np.square(guess - y) for guess in (guesses, blind_guess)
    )
    fewest_ids = max(
        _FEWEST_IDS, 2 * (y.max() + 1) * has_classes
    )  # one value a class is a copy of the target
    if (
        is_seen.mean() > 1 / 3
        and len(np.unique(codes[is_seen])) >= fewest_ids
        and errors[is_seen].sum() < (1 - _BY_AN_ID) * blind_errors[is_seen].sum()
        and not (is_ordered and _follows_the_order(codes, y, has_classes))
    ):
        return Leak(
            name,
            is_id=True,
            is_exact=bool(np.isclose(guesses, y, rtol=0)[is_seen].mean() > _BY_AN_ID),
        )
    allowed = (1 - (_OF_WRONG_CLASSES if has_classes else _OF_SQUARED_ERROR)) * blind_errors.sum()
    return Leak(name, is_id=False) if errors.sum() <= allowed else None


def _target_by_value(
    codes: np.ndarray, y: np.ndarray, has_classes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, in order, and the commonest class or the mean at each."""
    if not has_classes:
        seen, places = np.unique(codes, return_inverse=True)
        return seen, np.bincount(places, y) / np.bincount(places)
    n_classes = y.max() + 1
    pairs, counts = np.unique(codes * n_classes + y, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    seen, commonest = np.unique(pairs // n_classes, return_index=True)
    return seen, pairs[commonest] % n_classes


def _look_up(
    codes: np.ndarray, seen: np.ndarray, targets: np.ndarray, is_ordered: bool, has_classes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A guess for each code, and whether it was seen. One that was not goes by its neighbour, or by most values."""
    nearest = np.rint(np.interp(codes, seen, np.arange(len(seen)))).astype(int)
    is_seen = seen[nearest] == codes
    usual = np.bincount(targets).argmax() if has_classes else targets.mean()
    return np.where(is_seen | is_ordered, targets[nearest], usual), is_seen


def _follows_the_order(codes: np.ndarray, y: np.ndarray, has_classes: bool) -> bool:
    """Whether neighbouring values differ in their targets less than half as much as any two values do."""
    targets = _target_by_value(codes, y, has_classes)[1]
    if not has_classes:
        return bool(np.square(np.diff(targets)).mean() < targets.var())
    shares = np.bincount(targets) / len(targets)
    return bool(np.mean(np.diff(targets) != 0) < (1 - np.square(shares).sum()) / 2)
