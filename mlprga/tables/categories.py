"""Categories, and how a text finds the one that it means."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mlprga.tables.cells import GAPS, distinct_texts

MOST_CATEGORIES = 100
_MOST_REMEMBERED = 10_000  # rare values; with more, new ones are to be expected
_GAP = -1  # in place of a category's position
_YES_OR_NO = {"yes", "no", "y", "n", "true", "false", "t", "f"}


@dataclass(frozen=True)
class CategoryColumn:
    """One-hot; two categories take one column. A new value is a gap, or joins the rare ones.

    `rare` has training's other values, or is None if they were too many to keep.
    """

    kind: ClassVar[str] = "category"
    name: Hashable
    categories: tuple[str, ...]
    has_rare: bool
    rare: tuple[str, ...] | None = None
    had_gaps: bool = True
    is_exact: bool = False  # as in a model of format 1: no other spelling counts, and only a blank is a gap

    @classmethod
    def fit(cls, name: Hashable, counts: pd.Series, had_gaps: bool) -> "CategoryColumn":
        ordered = counts.sort_index().sort_values(ascending=False, kind="stable").index
        common, rare = ordered[:MOST_CATEGORIES], ordered[MOST_CATEGORIES:]
        remembered = tuple(rare) if len(rare) <= _MOST_REMEMBERED else None
        return cls(name, tuple(sorted(common)), len(rare) > 0, remembered, had_gaps)

    def features(self) -> list[str]:
        names = [f"{self.name}={category}" for category in (*self.categories, *["(other)"] * self.has_rare)]
        return names[int(len(names) == 2) :]

    def slots(self, values: pd.Series) -> tuple[np.ndarray, dict[str, int]]:
        """Each row's place in `rows_by_slot`; and how many rows have each value that training lacked."""
        codes, texts = distinct_texts(values)
        found = [self._slot(text) for text in texts]
        unknown = len(self.categories) if self.has_rare else _GAP
        slots = np.array([*(unknown if slot is None else slot for slot in found), _GAP])
        can_tell = not self.has_rare or self.rare is not None
        # pandas.read_csv turns "NA" into a gap, which would otherwise pass unnoticed.
        is_new = [*(slot is None and can_tell for slot in found), "NA" in self.categories and not self.had_gaps]
        counts = np.bincount(codes % len(slots), minlength=len(slots))
        new = np.flatnonzero(counts * is_new)
        texts.append("")
        return slots[codes], {texts[place]: int(counts[place]) for place in new}

    def rows_by_slot(self) -> np.ndarray:
        """What each category is encoded as; then the rare ones, if any; and last a gap."""
        width = len(self.categories) + self.has_rare
        rows = np.vstack([np.eye(width, dtype=np.float32), np.full(width, np.nan, np.float32)])
        return rows[:, int(width == 2) :]

    def gap_words(self) -> list[str]:
        return [] if self.is_exact else [word for word in GAPS if word and word not in self._lookups[0]]

    def _slot(self, text: str) -> int | None:
        exact, *others = self._lookups
        if text in exact or self.is_exact:
            return exact.get(text)
        if text in GAPS:
            return _GAP
        for simplified, slots in zip(_SIMPLIFICATIONS, others, strict=True):
            if (key := simplified(text)) in slots:
                return slots[key]
        return None

    @cached_property
    def _lookups(self) -> list[dict[Any, int | None]]:
        """By the text itself, and by each simplification. None is for one that training's values would share."""
        exact = dict.fromkeys(self.rare or (), len(self.categories)) | {
            text: i for i, text in enumerate(self.categories)
        }
        lookups: list[dict[Any, int | None]] = [dict(exact)]
        for simplified in _SIMPLIFICATIONS:
            lookups.append({})
            for text, slot in exact.items():
                key = simplified(text)
                lookups[-1][key] = slot if lookups[-1].get(key, slot) == slot else None
        return lookups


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

    def encode(self, values: pd.Series, context: object = None) -> np.ndarray:
        slots = self.every.slots(values)[0]
        return np.hstack([self.common.rows_by_slot()[self.common.slots(values)[0]], self.table[slots]])


def _in_one_form(text: str) -> str:
    """Without what cannot be seen or comes from the keyboard: full-width letters, or é as one character or two."""
    return " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text)).split())


def _in_one_case(text: str) -> str:
    return _in_one_form(text).casefold()


def _as_a_spreadsheet_has_it(text: str) -> Decimal | str:
    """It takes a code such as 01234 or 1.50 for a number, and writes that its own way."""
    is_number = re.fullmatch(r"[-+]?\d+(\.\d+)?([eE][-+]?\d{1,3})?", text := _in_one_form(text), re.ASCII)
    return Decimal(text) if is_number else text


_SIMPLIFICATIONS: tuple[Callable[[str], Any], ...] = (_in_one_form, _in_one_case, _as_a_spreadsheet_has_it)


def count_categories(values: pd.Series) -> pd.Series:
    """How many rows have each text, without the gaps.

    "NA" may be North America or Namibia. It is taken so among other such codes, or beside gaps that are blank.
    Elsewhere it is a gap, which a network tells from the other categories just as well.
    """
    codes, texts = distinct_texts(values)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts)), pd.Index(texts, dtype=object))
    is_gap = counts.index.isin(GAPS)
    if "NA" in texts and not is_gap.all() and ((codes < 0).any() or are_codes(counts.index[~is_gap])):
        is_gap[texts.index("NA")] = False
    return counts[~is_gap]


def are_codes(texts: Iterable[str]) -> bool:
    """Short and in capitals, as EU and APAC are."""
    words = list(texts)
    are_short = all(re.fullmatch("[A-Z]{2,5}", word) for word in words) and any(len(word) == 2 for word in words)
    return are_short and not are_yes_or_no(words)


def are_yes_or_no(texts: Iterable[str]) -> bool:
    return {text.casefold() for text in texts} <= _YES_OR_NO
