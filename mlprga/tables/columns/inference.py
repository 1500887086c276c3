"""Deciding what one column is: numbers, dates, categories, text, or nothing to learn from."""

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import MOST_CATEGORIES, CategoryColumn, count_categories
from mlprga.tables.columns.cells import Texts, matches
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.dates import DateSpelling, has_dates, learn_dates, written_dates
from mlprga.tables.columns.frames import words_of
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

_FEWEST_NAMES, _FEWEST_IDS, _MOSTLY_DIFFERENT = 10, 20, 0.7
_OFTEN = 0.1  # of the rows: blank, or with one same text, in a column of names
_NAME_OF_AN_ID = r"(.* )?(id|uid)|id .*|(row )?index( \d+| level.*)?|unnamed.*"
_NAME_OF_A_SERIAL_NUMBER = r"(.* )?(no|nr|num|number|key|code|serial|ticket|index)"
# These do take every number in a range, and are padded with zeros, without being ids or codes.
_NAME_OF_A_MEASURE = (
    r"\b((year|quarter|month|week|day|hour|minute|second)s?|time|date|age|doy|[ym]day|rank|score)\b"
)
_NAME_OF_A_QUANTITY = r"\b(amount|amt|price|cost|total|balance|qty|quantity|count|weight)\b"
_CELLS_TO_TRY = 200


class LeftOut(StrEnum):
    EMPTY = "empty"
    CONSTANT = "constant"
    NAME = "different in nearly every row"
    RARE = "never the same in three rows"
    ID = "a row counter or id"


IDENTIFYING = (LeftOut.NAME, LeftOut.RARE, LeftOut.ID)


class Inferred(NamedTuple):
    column: Column
    values: pd.Series  # in a dtype that leaves no doubt of what they are
    has_gaps: bool
    varies: bool  # apart from its gaps


def infer_column(values: pd.Series, context: Context, is_kept: bool = False) -> Inferred | LeftOut:
    """Looks at no label. The digits of a column that `is_kept` are a quantity, even with zeros in front."""
    if has_sparse_rows(values):
        return Inferred(SparseColumn.fit(values.name, values), values, has_gaps=False, varies=True)
    if has_dates(values):
        return _dates(values, *learn_dates(values))
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _categories(values)
    if not is_kept and _are_padded_codes(values):
        return LeftOut.ID if (codes := _categories(values)) is LeftOut.NAME else codes
    if plain := learn_plain_numbers(values, context):
        return _numbers(values, *plain)
    if not len(texts := Texts.of(values)):
        return LeftOut.EMPTY
    if texts.nearly_all((numbers := WrittenNumbers(texts)).is_number):
        return _numbers(values, *numbers.learn(context))
    if dates := written_dates(texts):
        return _dates(values, *dates.learn(context))
    are_different = len(texts) > max(_FEWEST_NAMES, _MOSTLY_DIFFERENT * texts.counts.sum())
    if are_different and numbers.have_spaced_units:
        numbers.refuse_other_units()  # they are no names
    if (are_different or len(texts) > MOST_CATEGORIES) and (
        column := TextColumn.fit(values.name, texts)
    ):
        return Inferred(column, values, has_gaps=False, varies=True)  # a gap shows in its length
    return _categories(values)


def _are_padded_codes(values: pd.Series) -> bool:
    """As the postcode 02139 is. Nobody writes a quantity with a zero in front, but for a time or a date."""
    if has_numbers(values) or re.search(
        f"{_NAME_OF_A_MEASURE}|{_NAME_OF_A_QUANTITY}", words_of(values.name)
    ):
        return False
    if not matches(Texts.of(values.iloc[:_CELLS_TO_TRY]).distinct, r"\d+").all():
        return False
    texts = Texts.of(values)
    is_padded = matches(texts.distinct, r"0\d+")
    if not is_padded.any() or not matches(texts.distinct, r"\d+").all():
        return False
    # One 007 among 7 and 12 is a slip.
    has_one_width = len(set(map(len, texts.distinct.to_pylist()))) == 1
    return has_one_width or (
        is_padded.sum() > 1 and texts.counts[is_padded].sum() >= _OFTEN * texts.counts.sum()
    )


def _numbers(
    values: pd.Series, numbers: np.ndarray, spelling: NumberSpelling
) -> Inferred | LeftOut:
    is_gap = np.isnan(numbers)
    if not len(known := numbers[~is_gap]):
        return LeftOut.EMPTY
    column, typed = (
        NumberColumn.fit(values.name, known, spelling),
        pd.arrays.FloatingArray(numbers, is_gap),
    )
    return Inferred(
        column, pd.Series(typed, values.index), bool(is_gap.any()), bool(known.min() < known.max())
    )


def _dates(
    values: pd.Series, dates: pd.DatetimeIndex, spelling: DateSpelling
) -> Inferred | LeftOut:
    if not len(known := dates.dropna()):
        return LeftOut.EMPTY
    column = DateColumn.fit(values.name, known, spelling)
    return Inferred(
        column, pd.Series(dates, values.index), dates.hasnans, known.min() < known.max()
    )


def _categories(values: pd.Series) -> Inferred | LeftOut:
    counts = count_categories(values)
    if counts.empty:
        return LeftOut.EMPTY
    n_gaps = len(values) - int(counts.sum())
    if len(counts) >= _FEWEST_NAMES and len(counts) > _MOSTLY_DIFFERENT * counts.sum():
        # Its texts tell nothing, but having one may, as with the number of a cabin.
        common = counts.index[counts >= max(_OFTEN * len(values), _FEWEST_NAMES)]
        if n_gaps < _OFTEN * len(values) and common.empty:
            return LeftOut.NAME
        vocabulary = Vocabulary.of(sorted(common))
        column = CategoryColumn(
            values.name, vocabulary, len(common), has_rare=True, expects_new=True
        )
    else:
        column = CategoryColumn.fit(values.name, counts)
    if not column.n_categories and len(counts) > 1 and not n_gaps:
        return LeftOut.RARE
    return Inferred(
        column, values.astype("category"), n_gaps > 0, column.n_categories + column.has_rare > 1
    )


def is_id(given: pd.Series, inferred: Inferred) -> bool:
    """A row counter or a numeric id. In a table sorted by class, it would give the class away.

    A measurement can be whole, sorted and different in every row, but it does not take every number in its range.
    """
    column = inferred.column
    if not isinstance(column, NumberColumn) or column.spelling.symbol:
        return False
    if isinstance(
        given.dtype, pd.Float64Dtype
    ):  # the way to keep one: pandas never gives whole numbers this dtype
        return False
    known, name = inferred.values.dropna().to_numpy(float), words_of(given.name)
    if len(known) < _FEWEST_IDS or (known[:_FEWEST_IDS] % 1).any() or (known % 1).any():
        return False
    n_different = len(pd.unique(known))
    if re.fullmatch(_NAME_OF_AN_ID, name):
        return n_different > _MOSTLY_DIFFERENT * len(known) or bool(
            known.min() > 2**53
        )  # too long to tell apart
    if n_different < len(known) or re.search(_NAME_OF_A_MEASURE, name):
        return False
    steps = np.diff(known)
    if re.fullmatch(_NAME_OF_A_SERIAL_NUMBER, name) and ((steps > 0).all() or (steps < 0).all()):
        return True
    # A counter from 0 or 1 is still one after a share of its rows has been held back.
    is_from_the_start = 0 <= known.min() < _FEWEST_IDS and known.max() < 2 * len(known)
    return bool(is_from_the_start or np.ptp(known) < 1.02 * len(known))
