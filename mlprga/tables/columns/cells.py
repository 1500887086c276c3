"""A column's cells as texts, whatever dtype they arrive in. Numbers, dates and categories are read from these."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.columns.frames import row_name

GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
AS_CATEGORIES = "to train on the column as categories, give it the dtype 'category' (on the command line, --categories)"
_WHOLE = re.compile(r"^(-?\d+)\.0+$")  # how a column of codes is written once it has a gap
_SURELY_A_FRACTION = r"[-+]?(?:0?\.\d+|\d{4,}\.\d+|\d+\.(?:\d\d?|\d{4,}))(?:[eE].*)?"
_CELLS_TO_TRY = 200
_FEW_VALUES = 10
_MOST_SLIPS = (
    4  # among few numbers; a word in more rows, such as "other" among grades, is a category
)


def as_text(value: Any) -> str:
    """One spelling per value, so that 2, 2.0 and " 2" are the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def distinct_texts(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's distinct texts, or −1 for a blank; and those texts."""
    codes, distinct = _factorized(values)
    merged, texts = pd.factorize(
        np.array([_WHOLE.sub(r"\1", as_text(value)) or None for value in distinct], dtype=object)
    )
    return np.append(merged, -1)[codes], texts.tolist()


def _factorized(values: pd.Series) -> tuple[np.ndarray, Any]:
    try:
        return pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {values.name!r} holds a list, a dict or the like ({error}). "
            "Every cell of the X argument must be a string, a number or a date. "
            "Leave the column out (on the command line, --drop)."
        ) from None


@dataclass(frozen=True, eq=False)
class Texts:
    """The distinct texts of a column, without its gaps, so that each is read once however many rows have it."""

    values: pd.Series
    codes: np.ndarray  # each row's position in `distinct`, or −1 for a gap
    distinct: pa.Array

    @classmethod
    def of(cls, values: pd.Series) -> "Texts":
        codes, distinct = _factorized(values)
        if isinstance(values.dtype, pd.StringDtype):  # as a file's are, which may have a million
            texts = pc.utf8_trim_whitespace(pa.array(distinct.to_numpy(object), pa.string()))
        else:
            texts = pa.array([as_text(value) for value in distinct], pa.string())
        is_kept = ~is_true(pc.is_in(texts, pa.array(GAPS)))
        places = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1)
        return cls(values, places[codes], texts.filter(is_kept))

    def __len__(self) -> int:
        return len(self.distinct)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self))

    def for_each_row(self, parsed: np.ndarray) -> np.ndarray:
        """`parsed` has a value for each distinct text. A gap gets NaN or NaT."""
        return pd.api.extensions.take(parsed, self.codes, allow_fill=True)

    def nearly_all(self, parsed: np.ndarray) -> bool:
        """A stray cell must not turn numbers into categories; but "2", "3", "4", "5more" are categories."""
        n_strays, n_rows, n_distinct = self.counts[~parsed].sum(), self.counts.sum(), parsed.sum()
        allowed = (
            0.1 * n_rows
            if n_distinct >= _FEW_VALUES
            else max(min(0.02 * n_rows, _MOST_SLIPS), n_distinct > 3)
        )
        has_placeholder = (
            n_distinct >= 2 * _FEW_VALUES and (~parsed).sum() <= 2
        )  # such as "-", however often
        return bool(n_strays == 0 or has_placeholder or (n_distinct > 1 and n_strays <= allowed))

    def refuse(self, is_bad: np.ndarray, why: str, kind: type[ValueError] = ValueError) -> None:
        """Raise for the first of these texts, if there is one. `why` goes on from "row 3 has 'x'"."""
        for position in np.flatnonzero(is_bad):
            row = row_name(self.values, np.argmax(self.codes == position))
            raise kind(
                f"In column {self.values.name!r}, {row} has {self.distinct[position].as_py()!r}{why}"
            )

    def refuse_strays(self, is_stray: np.ndarray, kind: str) -> None:
        remedy = (
            f"Convert it to {kind}"
            if is_stray.all()
            else f"Correct or empty that cell; or, {AS_CATEGORIES}"
        )
        self.refuse(is_stray, f", but the column holds {kind}. {remedy}.")


def parse_plain_numbers(values: pd.Series, decimal: str | None) -> np.ndarray | None:
    """Text as floats, if Arrow's parser can read it and no cell could mean anything else; otherwise None."""
    if not isinstance(values.dtype, pd.StringDtype):
        return None
    cells = pa.array(values.array)
    gaps = pa.array(GAPS, cells.type)
    first = cells[:_CELLS_TO_TRY]  # since it takes long to fail on a whole column
    is_gap = is_true(pc.is_in(first, gaps))
    if not (matches(first, r"[-+]?[\d.]+(?:[eE][-+]?\d+)?") | is_gap).all():
        return None
    shows_point = decimal == "." or (decimal is None and matches(first, _SURELY_A_FRACTION).any())
    if (
        not shows_point and pc.any(pc.match_substring(cells, ".")).as_py()
    ):  # 1.234 may be in the thousands
        return None
    # Gaps take as long to find as the numbers do to read, so they are sought only once one has shown.
    for seeks_gaps in [True] if is_gap.any() else [False, True]:
        with suppress(pa.ArrowInvalid):
            numbers = pc.cast(
                pc.if_else(pc.is_in(cells, gaps), None, cells) if seeks_gaps else cells,
                pa.float64(),
            )
            return None if pc.any(pc.is_inf(numbers)).as_py() else np.asarray(numbers)
    return None


def is_true(flags: pa.Array) -> np.ndarray:
    return np.asarray(pc.fill_null(flags, False))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Whether each text is the pattern, whole."""
    return is_true(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def named_groups(texts: pa.Array, pattern: str) -> dict[str, np.ndarray]:
    """What each named group of the pattern matches in each text: "" unless the text is the pattern, whole."""
    found = pc.extract_regex(texts, f"^(?:{pattern})$")
    return {
        field.name: pc.fill_null(group, "").to_numpy(zero_copy_only=False)
        for field, group in zip(found.type, found.flatten(), strict=True)
    }


def as_numbers(digits: np.ndarray) -> np.ndarray:
    """Texts such as "12", ".5" or ",5" as floats, and "" as zero."""
    texts = pc.replace_substring(
        pa.array(np.where(digits == "", "0", digits), pa.string()), ",", "."
    )
    return pc.cast(texts, pa.float64()).to_numpy()


def is_typed(values: pd.Series, kinds: str) -> bool:
    """Whether the dtype is of one of these NumPy kinds, be it NumPy's, pandas's or Arrow's."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {values.name!r}.")
    return values.dtype.kind in kinds
