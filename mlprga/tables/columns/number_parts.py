"""Parsing the text of numbers: plain ones at once, and others by taking them apart.

The parts are a sign, digits, a unit or currency, and a suffix such as the K of 1.2K. `numbers.py`
decides from them what the decimal mark and the unit of a whole column are.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.columns.cells import CELLS_TO_TRY, GAPS, is_true, matches
from mlprga.tables.columns.clock import parse_durations

SECONDS = "duration"  # the symbol of durations and times of day, which are read as seconds
CURRENCIES = (
    *"$€£¥₹₩₽", "US$", "R$", "A$", "C$", "Rs", "USD", "EUR", "GBP", "JPY", "CNY", "INR", "CHF",
    "CAD", "AUD", "NZD", "SEK", "NOK", "DKK", "PLN", "CZK", "HUF", "RUB", "TRY", "BRL", "MXN",
    "ZAR", "NGN", "KES", "AED", "SAR", "KRW", "SGD", "HKD", "IDR", "MYR", "THB", "PKR",
)  # fmt: skip
SPACES = " \u00a0\u202f"
_THOUSANDS_MARKS = {".": f",'\u2019{SPACES}", ",": f".'\u2019{SPACES}"}  # by the decimal mark
_CURRENCY = "|".join(CURRENCIES).replace("$", r"\$")
_PARTS = (
    rf"^(?P<front>[-+−(]?[{SPACES}]?(?:{_CURRENCY})?[{SPACES}]?[-(]?)"
    rf"(?P<digits>[\d.,](?:[\d.{_THOUSANDS_MARKS['.']}]*\d)?[.,]?)"
    r"(?P<power>[eE][-+]?\d+)?"
    rf"(?P<back>[-)]?[{SPACES}]?(?:{_CURRENCY}|%|[A-Za-z°µ][A-Za-z/²³]{{0,7}})?[-)]?)$"
)
_MULTIPLES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}
_ABBREVIATED = rf"^(.*\d)[{SPACES}]?({'|'.join(_MULTIPLES)})([{SPACES}]?(?:{_CURRENCY}))?$"
# A lone m or B is as likely metres or a seat, and a K after a space is kelvins.
SURELY_ABBREVIATED = (
    rf".*\d[kKM]|.*(?:{_CURRENCY}).*\d[{SPACES}]?(?:[kKmMB]|bn)|.*\d[kKM][{SPACES}]?(?:{_CURRENCY})"
)
# Any number with a point but those like 1.234, which may be in the thousands.
_SURELY_A_FRACTION = r"[-+]?(?:0?\.\d+|\d{4,}\.\d+|\d+\.(?:\d\d?|\d{4,}))(?:[eE].*)?"


def parse_plain_numbers(values: pd.Series, decimal: str | None) -> np.ndarray | None:
    """Parse a column of text by Arrow's fast parser, with NaN for gaps.

    Return None if that parser cannot read it, or if a cell could mean something else. `decimal` is
    the decimal mark, if it is known.
    """
    if not isinstance(values.dtype, pd.StringDtype):
        return None
    cells = pa.array(values.array)
    gaps = pa.array(GAPS, cells.type)
    top = cells[:CELLS_TO_TRY]
    is_gap = is_true(pc.is_in(top, gaps))
    if not (matches(top, r"[-+]?[\d.]+(?:[eE][-+]?\d+)?") | is_gap).all():
        return None
    is_point_decimal = decimal == "." if decimal else matches(top, _SURELY_A_FRACTION).any()
    if not is_point_decimal and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    # Gaps take as long to find as the numbers do to read, so they are sought only if need be.
    numbers = None if is_gap.any() else _cast_to_floats(cells)
    if numbers is None:
        numbers = _cast_to_floats(pc.if_else(pc.is_in(cells, gaps), None, cells))
    return numbers


def _cast_to_floats(cells: pa.Array) -> np.ndarray | None:
    """Return the cells as floats, or None if one is no finite number. A null gives NaN."""
    with suppress(pa.ArrowInvalid):
        numbers = np.asarray(pc.cast(cells, pa.float64()))
        return None if np.isinf(numbers).any() else numbers
    return None


class NumberParts(NamedTuple):
    """The parts of written numbers. Each field has a value for each text.

    A duration has the digits "1", and its seconds as its factor.
    """

    digits: pa.Array  # with their points and commas; "" for a text that is no number
    powers: pa.Array  # such as "e-5"
    factors: np.ndarray  # from the sign and the suffix: −1000 for -1.2K
    symbols: np.ndarray  # a unit, a currency, "%" or ""
    is_short_time: np.ndarray  # like 50:09, whose factor is that of hours and minutes

    def fits(self, mark: str) -> np.ndarray:
        """Return whether each text is a number with this decimal mark."""
        in_thousands = rf"[1-9]\d{{0,2}}(?:[{_THOUSANDS_MARKS[mark]}]\d{{3}})+"
        as_in_india = r"[1-9]\d?(?:,\d\d)+,\d{3}"
        pattern = rf"(?:{in_thousands}|{as_in_india}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
        return matches(self.digits, pattern)

    def numbers(self, mark: str) -> np.ndarray:
        """Return the texts' values, with 0.45 for 45%. All must fit this decimal mark."""
        digits = pc.replace_substring_regex(self.digits, f"[{_THOUSANDS_MARKS[mark]}]", "")
        digits = pc.replace_substring(digits, mark, ".")
        numbers = pc.cast(pc.binary_join_element_wise(digits, self.powers, ""), pa.float64())
        return numbers.to_numpy() * self.factors / np.where(self.symbols == "%", 100, 1)


def take_apart(texts: pa.Array, are_abbreviated: bool) -> NumberParts:
    """Split each text into the parts of a number. "true" and "false" count as 1 and 0.

    If they `are_abbreviated`, a K, M or B at the end is a multiple, and otherwise it is a unit.
    """
    factors = np.ones(len(texts))
    is_short_time = np.zeros(len(texts), bool)
    if are_abbreviated:
        suffixes = pc.replace_substring_regex(texts, _ABBREVIATED, r"\2").to_pylist()
        factors = np.array([_MULTIPLES.get(suffix, 1.0) for suffix in suffixes])
        texts = pc.replace_substring_regex(texts, _ABBREVIATED, r"\1\3")
    if matches(texts, r"(?i).*\d(?::\d\d.*| ?[ap]\.?m\.?)").any():  # some look like times
        seconds, is_short_time = parse_durations(texts)
        factors = np.where(np.isnan(seconds), factors, seconds)
        texts = pc.if_else(np.isnan(seconds), texts, f"1 {SECONDS}")
    for word, number in (("true", "1"), ("false", "0")):
        texts = pc.if_else(is_true(pc.equal(pc.ascii_lower(texts), word)), number, texts)

    groups = pc.extract_regex(texts, _PARTS).flatten()
    front, digits, powers, back = (pc.fill_null(group, "") for group in groups)
    # What stands around the digits seldom differs, so each distinct affix is split only once.
    affixes = pc.binary_join_element_wise(front, back, "").dictionary_encode()
    signs = pc.replace_substring_regex(affixes.dictionary, r"[^-+−()]", "").take(affixes.indices)
    symbols = pc.replace_substring_regex(affixes.dictionary, rf"[-+−(){SPACES}]", "")
    symbols = pc.replace_substring_regex(symbols, r"^([a-z]{2,})s$", r"\1")  # 1 year, 2 years
    return NumberParts(
        digits=pc.if_else(matches(signs, r"[-+−]?|\(\)"), digits, ""),
        powers=powers,
        factors=np.where(matches(signs, r"[-−]|\(\)"), -factors, factors),
        symbols=symbols.to_numpy(zero_copy_only=False)[affixes.indices],
        is_short_time=is_short_time,
    )
