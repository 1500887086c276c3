"""Deciding what one column holds: numbers, dates, categories, text, or nothing to learn from."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns import names
from mlprga.tables.columns.categories import MOST_CATEGORIES, CategoryColumn, count_categories
from mlprga.tables.columns.cells import CELLS_TO_TRY, Texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.dates import DateSpelling, has_dates, learn_dates, written_dates
from mlprga.tables.columns.kinds import Column, DateColumn, NumberColumn
from mlprga.tables.columns.numbers import (
    NumberSpelling,
    WrittenNumbers,
    has_numbers,
    learn_plain_numbers,
)
from mlprga.tables.columns.sparse import SparseColumn, has_sparse_rows
from mlprga.tables.columns.texts import TextColumn
from mlprga.tables.columns.vocabulary import Vocabulary

_FEWEST_NAMES = 10
_FEWEST_IDS = 20
_MOSTLY_DIFFERENT = 0.7  # distinct values for each row, above which they are names or ids
_OFTEN = 0.1  # the share of the rows from which blanks, one text or zeros in front are no accident


class LeftOut(StrEnum):
    """Why a column is not used. The value ends the sentence "The column is"."""

    EMPTY = "empty"
    CONSTANT = "constant"
    NAME = "different in nearly every row"
    RARE = "never the same in three rows"
    ID = "a row counter or id"


IDENTIFYING = (LeftOut.NAME, LeftOut.RARE, LeftOut.ID)  # columns that say who a row is about


class Inferred(NamedTuple):
    """A column's kind, fitted to its cells, and what was found in those."""

    column: Column
    values: pd.Series  # parsed, in a dtype that leaves no doubt of what they are
    has_gaps: bool
    varies: bool  # apart from its gaps


def infer_column(values: pd.Series, context: Context, is_kept: bool = False) -> Inferred | LeftOut:
    """Decide from its cells and its name what a column holds, or why it is of no use.

    The target is never looked at. If the user has said that the column `is_kept`, its digits are a
    quantity even with zeros in front. Stray or ambiguous cells raise a ValueError.
    """
    if has_sparse_rows(values):
        return Inferred(SparseColumn.fit(values.name, values), values, has_gaps=False, varies=True)
    if has_dates(values):
        return _as_dates(values, *learn_dates(values))
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _as_categories(values)
    if not is_kept and _are_padded_codes(values):
        codes = _as_categories(values)
        return LeftOut.ID if codes is LeftOut.NAME else codes
    if plain := learn_plain_numbers(values, context):
        return _as_numbers(values, *plain)

    texts = Texts.of(values)
    if not len(texts):
        return LeftOut.EMPTY
    numbers = WrittenNumbers(texts)
    if texts.nearly_all(numbers.is_number):
        return _as_numbers(values, *numbers.learn(context))
    if dates := written_dates(texts):
        return _as_dates(values, *dates.learn(context))
    are_different = len(texts) > max(_FEWEST_NAMES, _MOSTLY_DIFFERENT * texts.counts.sum())
    if are_different and numbers.have_spaced_units:
        numbers.refuse_mixed_units()  # or "3 kg" and "80 g" would be left out as names
    may_be_text = are_different or len(texts) > MOST_CATEGORIES
    column = TextColumn.fit(values.name, texts) if may_be_text else None
    if column:
        return Inferred(column, values, has_gaps=False, varies=True)  # a gap shows in its length
    return _as_categories(values)


def _are_padded_codes(values: pd.Series) -> bool:
    """Return whether the cells are digits with zeros in front, as the postcode 02139 is.

    Quantities are not written so, except for those that the column's name gives away.
    """
    if has_numbers(values) or names.suggests(values.name, names.MEASURE, names.AMOUNT):
        return False
    if not Texts.of(values.iloc[:CELLS_TO_TRY]).match(r"\d+").all():
        return False
    texts = Texts.of(values)
    is_padded = texts.match(r"0\d+")
    if not is_padded.any() or not texts.match(r"\d+").all():
        return False
    has_one_width = len(set(map(len, texts.distinct.to_pylist()))) == 1
    # One 007 among 7 and 12 is a mistake.
    is_often = is_padded.sum() > 1 and texts.counts[is_padded].sum() >= _OFTEN * texts.counts.sum()
    return has_one_width or is_often


def _as_numbers(
    values: pd.Series, numbers: np.ndarray, spelling: NumberSpelling
) -> Inferred | LeftOut:
    is_gap = np.isnan(numbers)
    known = numbers[~is_gap]
    if not len(known):
        return LeftOut.EMPTY
    return Inferred(
        column=NumberColumn.fit(values.name, known, spelling),
        values=pd.Series(pd.arrays.FloatingArray(numbers, is_gap), values.index),
        has_gaps=bool(is_gap.any()),
        varies=bool(known.min() < known.max()),
    )


def _as_dates(
    values: pd.Series, dates: pd.DatetimeIndex, spelling: DateSpelling
) -> Inferred | LeftOut:
    known = dates.dropna()
    if not len(known):
        return LeftOut.EMPTY
    return Inferred(
        column=DateColumn.fit(values.name, known, spelling),
        values=pd.Series(dates, values.index),
        has_gaps=dates.hasnans,
        varies=known.min() < known.max(),
    )


def _as_categories(values: pd.Series) -> Inferred | LeftOut:
    counts = count_categories(values)
    if counts.empty:
        return LeftOut.EMPTY
    n_gaps = len(values) - int(counts.sum())
    if len(counts) >= _FEWEST_NAMES and len(counts) > _MOSTLY_DIFFERENT * counts.sum():
        # Names tell nothing, but having one may, as with the number of a cabin.
        common = sorted(counts.index[counts >= max(_OFTEN * len(values), _FEWEST_NAMES)])
        if n_gaps < _OFTEN * len(values) and not common:
            return LeftOut.NAME
        column = CategoryColumn(
            values.name, Vocabulary.of(common), len(common), has_rare=True, expects_new=True
        )
    else:
        column = CategoryColumn.fit(values.name, counts)
    if not column.n_categories and len(counts) > 1 and not n_gaps:
        return LeftOut.RARE
    return Inferred(
        column=column,
        values=values.astype("category"),
        has_gaps=n_gaps > 0,
        varies=column.n_categories + column.has_rare > 1,
    )


def is_id(given: pd.Series, inferred: Inferred) -> bool:
    """Return whether a column, as `given` and as `inferred`, is a row counter or a numeric id.

    In a table that is sorted by class, such a column would give the class away. A measurement can
    be whole, sorted and different in every row, but it does not take every number in its range.
    """
    if not isinstance(inferred.column, NumberColumn) or inferred.column.spelling.symbol:
        return False
    # This dtype is the user's way to keep a column: pandas never gives it to whole numbers.
    if isinstance(given.dtype, pd.Float64Dtype):
        return False
    known = inferred.values.dropna().to_numpy(float)
    # The first few show most fractions, and much sooner.
    if len(known) < _FEWEST_IDS or (known[:_FEWEST_IDS] % 1).any() or (known % 1).any():
        return False
    n_different = len(pd.unique(known))
    if names.suggests(given.name, names.ID):
        are_too_long_to_differ = bool(known.min() > 2**53)  # as floats
        return n_different > _MOSTLY_DIFFERENT * len(known) or are_too_long_to_differ
    if n_different < len(known) or names.suggests(given.name, names.MEASURE):
        return False
    steps = np.diff(known)
    if names.suggests(given.name, names.SERIAL_NUMBER) and ((steps > 0).all() or (steps < 0).all()):
        return True
    # A counter from 0 or 1 is still one after a share of its rows has been held back.
    is_from_the_start = 0 <= known.min() < _FEWEST_IDS and known.max() < 2 * len(known)
    return bool(is_from_the_start or np.ptp(known) < 1.02 * len(known))
