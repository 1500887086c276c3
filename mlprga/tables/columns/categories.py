"""Columns of categories, and the inputs that they become.

A column is encoded in two steps: `positions` looks each row up in the vocabulary, and `inputs_at`
gives the inputs for those positions. In between, a caller can see which rows were not found.
"""

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import GAPS, distinct_texts
from mlprga.tables.columns.vocabulary import NOT_FOUND, Vocabulary

MOST_CATEGORIES = 100  # that get an input each, and that a file may list in the clear
FEWEST_ROWS = 3  # nothing is kept of a rarer value, since it may be one person's
GAP = -2  # the position of a missing value; that of a new one is `NOT_FOUND`


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """A column that is encoded one-hot, or as a single input if that would make just two.

    The first `n_categories` values of the vocabulary have an input each. If the column `has_rare`
    values, they have one more input between them, which new values get too. Otherwise a new value
    counts as a gap.
    """

    kind: ClassVar[str] = "category"
    name: Hashable
    vocabulary: Vocabulary
    n_categories: int
    has_rare: bool
    expects_new: bool = False  # as in a column of names, where it only counts whether there is one
    # As in a model of format 1: no other spelling counts, and only a blank is a gap.
    is_exact: bool = False

    @classmethod
    def fit(cls, name: Hashable, counts: pd.Series) -> "CategoryColumn":
        """Make the column from the result of `count_categories`."""
        alphabetical = counts[counts >= FEWEST_ROWS].sort_index()
        by_count = alphabetical.sort_values(ascending=False, kind="stable").index
        common = sorted(by_count[:MOST_CATEGORIES])
        texts = [*common, *by_count[MOST_CATEGORIES:]]
        vocabulary = Vocabulary.of(texts, is_private=len(counts) > MOST_CATEGORIES)
        return cls(name, vocabulary, len(common), has_rare=len(counts) > len(common))

    def features(self) -> list[str]:
        """Return a name for each input. Private categories go by a number."""
        numbers = [f"#{number}" for number in range(1, self.n_categories + 1)]
        texts = [*(self.vocabulary.texts_for_a_file or numbers)[: self.n_categories], "(other)"]
        names = [f"{self.name}={text}" for text in texts[: self.n_categories + self.has_rare]]
        return names[1:] if len(names) == 2 else names

    def positions(self, values: pd.Series) -> np.ndarray:
        """Return each row's position in the vocabulary, or `GAP`, or `NOT_FOUND`."""
        codes, texts = distinct_texts(values)
        return np.array([*map(self._position, texts), GAP])[codes]

    def has_own_input(self, positions: np.ndarray) -> np.ndarray:
        """Return whether each position is a category's that is neither rare, new nor a gap."""
        return (positions >= 0) & (positions < self.n_categories)

    def inputs_at(self, positions: np.ndarray) -> np.ndarray:
        """Return a row of inputs for each of these `positions`. A gap's are NaN."""
        width = self.n_categories + self.has_rare
        # A row for each category; then one for the rare values, if any; then one for a gap.
        table = np.vstack([np.eye(width, dtype="f4"), np.full(width, np.nan, "f4")])
        rows = np.where(self.has_own_input(positions), positions, self.n_categories)
        rows[positions == GAP] = width
        return (table[:, 1:] if width == 2 else table)[rows]

    def gap_words(self) -> list[str]:
        """Return the words, such as "null", that mean a gap in this column."""
        return [word for word in GAPS if word and self._position(word) == GAP]

    def _position(self, text: str) -> int:
        position = self.vocabulary.find(text)
        if position != NOT_FOUND or self.is_exact:
            return position
        return GAP if text in GAPS else self.vocabulary.find_other_spelling(text)


@dataclass(frozen=True, eq=False)
class ManyCategoriesColumn:
    """A column of so many categories that most are encoded by what was learnt from the target.

    Its inputs are the `common` categories one-hot, followed by a row of `table`. That has a row for
    each category of `every`, and a last one for a gap or a new value.
    """

    kind: ClassVar[str] = "category"
    name: Hashable
    common: CategoryColumn
    every: CategoryColumn
    table: np.ndarray
    labels: tuple[str, ...]  # of the table's columns

    def features(self) -> list[str]:
        return [*self.common.features(), *(f"{self.name} ({label})" for label in self.labels)]

    def inputs_at(self, positions: np.ndarray) -> np.ndarray:
        """Return a row of inputs for each of these positions in the vocabulary of `every`."""
        one_hot = self.common.inputs_at(self._positions_in_common[positions])
        return np.hstack([one_hot, self.table[positions.clip(min=-1)]])

    @cached_property
    def _positions_in_common(self) -> np.ndarray:
        """By the position in `every`. As negative indices, GAP and NOT_FOUND find themselves."""
        return np.append(self.common.vocabulary.find_all(self.every.vocabulary), [GAP, NOT_FOUND])


CategoricalColumn = CategoryColumn | ManyCategoriesColumn


def all_categories(column: CategoricalColumn) -> CategoryColumn:
    """Return the column with the whole vocabulary, whose `positions` suit `column.inputs_at`."""
    return column.every if isinstance(column, ManyCategoriesColumn) else column


def count_categories(values: pd.Series) -> pd.Series:
    """Return the number of rows that have each text, leaving out the gaps.

    "NA" may be North America or Namibia. It is taken so among other such codes, or where the gaps
    are blank. Elsewhere it is a gap, which a network tells from the other categories just as well.
    """
    codes, texts = distinct_texts(values)
    index = pd.Index(texts, dtype=object)
    is_gap = index.isin(GAPS)
    if "NA" in texts and not is_gap.all() and ((codes < 0).any() or are_codes(index[~is_gap])):
        is_gap[texts.index("NA")] = False
    return pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts)), index)[~is_gap]


def are_codes(texts: Collection[str]) -> bool:
    """Return whether the texts are short codes in capitals, as EU and APAC are."""
    return (
        all(re.fullmatch("[A-Z]{2,5}", text) for text in texts)
        and any(len(text) == 2 for text in texts)
        and not are_yes_or_no(texts)
    )


def are_yes_or_no(texts: Iterable[str]) -> bool:
    """Return whether every text is a word for yes or for no."""
    return {text.casefold() for text in texts} <= {"yes", "no", "y", "n", "true", "false", "t", "f"}
