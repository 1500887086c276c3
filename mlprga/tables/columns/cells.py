"""A column's cells as texts, whatever dtype they arrive in, and matching patterns against them.

Numbers, dates and categories are all parsed from these texts. A gap is a missing value.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.columns.frames import row_name

GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
CELLS_TO_TRY = 200  # at the top of a column, since it takes long to fail on the whole of it
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0+$")  # how a column of codes is written once it has a gap
_FEW_VALUES = 10
_MOST_TYPOS = 4  # among few numbers; a word in more rows, as "other" among grades, is a category


def as_text(value: Any) -> str:
    """Return one spelling for each value, so that 2, 2.0 and " 2" are the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def distinct_texts(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's position among the column's distinct texts, and those texts.

    A blank cell has the position −1. Unlike `Texts`, this keeps words such as "NA", which may be
    categories, and takes the text "2.0" for "2".
    """
    codes, distinct = _factorize(values)
    spellings = [_WHOLE_FLOAT.sub(r"\1", as_text(value)) or None for value in distinct]
    merged, texts = pd.factorize(np.array(spellings, dtype=object))
    return np.append(merged, -1)[codes], texts.tolist()


def _factorize(values: pd.Series) -> tuple[np.ndarray, Any]:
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
    """The distinct texts of a column, without its gaps.

    Each is parsed once, however many rows have it. The arrays that the methods take have a value
    for each distinct text.
    """

    values: pd.Series  # the column itself
    codes: np.ndarray  # each row's position in `distinct`, or −1 for a gap
    distinct: pa.Array

    @classmethod
    def of(cls, values: pd.Series) -> "Texts":
        codes, distinct = _factorize(values)
        if isinstance(values.dtype, pd.StringDtype):  # a file's, which may have a million texts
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
        """The number of rows that have each text."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self))

    def match(self, pattern: str) -> np.ndarray:
        """Return whether the pattern matches the whole of each text."""
        return matches(self.distinct, pattern)

    def for_each_row(self, parsed: np.ndarray) -> np.ndarray:
        """Give each row the parsed value of its text. A gap gets NaN or NaT."""
        return pd.api.extensions.take(parsed, self.codes, allow_fill=True)

    def nearly_all(self, is_parsed: np.ndarray) -> bool:
        """Return whether the texts that were not parsed are few enough to be mistakes.

        A stray cell must not turn numbers into categories; but "2", "3", "4" and "5more" are
        categories.
        """
        n_stray_rows = self.counts[~is_parsed].sum()
        n_parsed = is_parsed.sum()
        if n_parsed >= _FEW_VALUES:
            allowed = 0.1 * self.counts.sum()
        else:
            allowed = max(min(0.02 * self.counts.sum(), _MOST_TYPOS), n_parsed > 3)
        # A placeholder, such as "-", may be in any number of rows.
        has_placeholder = n_parsed >= 2 * _FEW_VALUES and (~is_parsed).sum() <= 2
        are_few = n_parsed > 1 and n_stray_rows <= allowed
        return bool(n_stray_rows == 0 or has_placeholder or are_few)

    def refuse(self, is_bad: np.ndarray, why: str, error: type[ValueError] = ValueError) -> None:
        """Raise an error that names the first bad text and its row, if any text is bad.

        `why` ends a sentence that begins "In column 'a', row 3 has 'x'".
        """
        if is_bad.any():
            first = int(is_bad.argmax())
            row = row_name(self.values, np.argmax(self.codes == first))
            text = self.distinct[first].as_py()
            raise error(f"In column {self.values.name!r}, {row} has {text!r}{why}")

    def refuse_strays(self, is_stray: np.ndarray, kind: str) -> None:
        """Raise an error if any text is a stray in a column of this kind: "numbers" or "dates"."""
        mend_the_cell = (
            "Correct or empty that cell; or, to train on the column as categories, "
            "give it the dtype 'category' (on the command line, --categories)"
        )
        remedy = f"Convert it to {kind}" if is_stray.all() else mend_the_cell
        self.refuse(is_stray, f", but the column holds {kind}. {remedy}.")


def is_true(flags: pa.Array) -> np.ndarray:
    """Return Arrow's booleans as NumPy's, with False for a null."""
    return np.asarray(pc.fill_null(flags, False))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return whether the pattern matches the whole of each text."""
    return is_true(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def named_groups(texts: pa.Array, pattern: str) -> dict[str, np.ndarray]:
    """Return, for each named group of the pattern, what it matches in each text.

    Every group is "" for a text that the pattern does not match as a whole.
    """
    found = pc.extract_regex(texts, f"^(?:{pattern})$")
    return {
        field.name: pc.fill_null(group, "").to_numpy(zero_copy_only=False)
        for field, group in zip(found.type, found.flatten(), strict=True)
    }


def as_numbers(digits: np.ndarray) -> np.ndarray:
    """Return texts such as "12", ".5" or ",5" as floats, and "" as zero."""
    texts = pa.array(np.where(digits == "", "0", digits), pa.string())
    return pc.cast(pc.replace_substring(texts, ",", "."), pa.float64()).to_numpy()


def has_dtype_kind(values: pd.Series, kinds: str) -> bool:
    """Return whether the dtype, be it NumPy's, pandas's or Arrow's, is of one of these NumPy kinds.

    Complex numbers raise a ValueError.
    """
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {values.name!r}.")
    return values.dtype.kind in kinds
