"""Columns of categories, and the inputs that they become."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import GAPS, distinct_texts
from mlprga.tables.columns.vocabulary import NOT_FOUND, Vocabulary

MOST_CATEGORIES = 100  # that get an input each, and that a file may list in the clear
FEWEST_ROWS = 3  # nothing is kept of a rarer value, since it may be one person's
GAP = -2  # in place of a value's position in a vocabulary
_YES_OR_NO = {"yes", "no", "y", "n", "true", "false", "t", "f"}


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """One-hot; two categories take one column. A new value is a gap, or joins the rare ones.

    The first `n_categories` values of the vocabulary have an input each, and the others are rare.
    """

    kind: ClassVar[str] = "category"
    name: Hashable
    vocabulary: Vocabulary
    n_categories: int
    has_rare: bool
    expects_new: bool = False  # as in a column of names, where it only counts whether there is one
    is_exact: bool = (
        False  # as in a model of format 1: no other spelling counts, and only a blank is a gap
    )

    @classmethod
    def fit(cls, name: Hashable, counts: pd.Series) -> "CategoryColumn":
        ordered = (
            counts[counts >= FEWEST_ROWS]
            .sort_index()
            .sort_values(ascending=False, kind="stable")
            .index
        )
        common, rare = sorted(ordered[:MOST_CATEGORIES]), ordered[MOST_CATEGORIES:]
        vocabulary = Vocabulary.of([*common, *rare], is_private=len(counts) > MOST_CATEGORIES)
        return cls(name, vocabulary, len(common), has_rare=len(counts) > len(common))

    def features(self) -> list[str]:
        shown = self.vocabulary.texts_for_a_file or [
            f"#{number}" for number in range(1, self.n_categories + 1)
        ]
        names = [
            f"{self.name}={text}"
            for text in (*shown[: self.n_categories], *["(other)"] * self.has_rare)
        ]
        return names[int(len(names) == 2) :]

    def positions(self, values: pd.Series) -> np.ndarray:
        """Each row's position in the vocabulary; or `GAP`, or `NOT_FOUND`."""
        codes, texts = distinct_texts(values)
        return np.array([*map(self._position, texts), GAP])[codes]

    def inputs_at(self, positions: np.ndarray) -> np.ndarray:
        """A row of inputs for each of these `positions`."""
        width = self.n_categories + self.has_rare
        rows = np.vstack([np.eye(width, dtype=np.float32), np.full(width, np.nan, np.float32)])
        # After the categories comes the row of the rare ones, if there are any, and then that of a gap.
        slots = np.where(
            (positions >= 0) & (positions < self.n_categories), positions, self.n_categories
        )
        return rows[:, int(width == 2) :][np.where(positions == GAP, width, slots)]

    def encode(self, values: pd.Series, context: object = None) -> np.ndarray:
        return self.inputs_at(self.positions(values))

    def gap_words(self) -> list[str]:
        return [word for word in GAPS if word and self._position(word) == GAP]

    def with_only(self, positions: np.ndarray) -> "CategoryColumn":
        """The column with a category for each of these values of its vocabulary, and no others."""
        return replace(
            self, vocabulary=self.vocabulary.take(positions), n_categories=len(positions)
        )

    def _position(self, text: str) -> int:
        position = self.vocabulary.find(text)
        if position != NOT_FOUND or self.is_exact:
            return position
        return GAP if text in GAPS else self.vocabulary.find_other_spelling(text)


@dataclass(frozen=True, eq=False)
class ManyCategoriesColumn:
    """The `common` ones one-hot; and then a row of `table` for `every` one, the last being for a gap or a new value."""

    kind: ClassVar[str] = "category"
    name: Hashable
    common: CategoryColumn
    every: CategoryColumn
    table: np.ndarray
    labels: tuple[str, ...]  # of the table's columns

    def features(self) -> list[str]:
        return [*self.common.features(), *(f"{self.name} ({label})" for label in self.labels)]

    def inputs_at(self, positions: np.ndarray) -> np.ndarray:
        """A row of inputs for each of these positions in the vocabulary of `every`."""
        return np.hstack(
            [
                self.common.inputs_at(self._among_common[positions]),
                self.table[positions.clip(min=-1)],
            ]
        )

    def encode(self, values: pd.Series, context: object = None) -> np.ndarray:
        return self.inputs_at(self.every.positions(values))

    @cached_property
    def _among_common(self) -> np.ndarray:
        """By the position in `every`. The last two are found by their own negative numbers."""
        return np.append(self.common.vocabulary.find_all(self.every.vocabulary), [GAP, NOT_FOUND])


def all_categories(column: CategoryColumn | ManyCategoriesColumn) -> CategoryColumn:
    """The column whose `positions` this one's `inputs_at` takes."""
    return column.every if isinstance(column, ManyCategoriesColumn) else column


def count_categories(values: pd.Series) -> pd.Series:
    """How many rows have each text, without the gaps.

    "NA" may be North America or Namibia. It is taken so among other such codes, or beside gaps that are blank.
    Elsewhere it is a gap, which a network tells from the other categories just as well.
    """
    codes, texts = distinct_texts(values)
    counts = pd.Series(
        np.bincount(codes[codes >= 0], minlength=len(texts)), pd.Index(texts, dtype=object)
    )
    is_gap = counts.index.isin(GAPS)
    if (
        "NA" in texts
        and not is_gap.all()
        and ((codes < 0).any() or are_codes(counts.index[~is_gap]))
    ):
        is_gap[texts.index("NA")] = False
    return counts[~is_gap]


def are_codes(texts: Iterable[str]) -> bool:
    """Short and in capitals, as EU and APAC are."""
    words = list(texts)
    are_short = all(re.fullmatch("[A-Z]{2,5}", word) for word in words) and any(
        len(word) == 2 for word in words
    )
    return are_short and not are_yes_or_no(words)


def are_yes_or_no(texts: Iterable[str]) -> bool:
    return {text.casefold() for text in texts} <= _YES_OR_NO
