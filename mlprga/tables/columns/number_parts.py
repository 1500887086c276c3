"""Taking a written number apart: its sign, its digits, its unit or currency, and a suffix such as the K of 1.2K."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.columns.cells import is_true, matches
from mlprga.tables.columns.clock import parse_durations

SECONDS = "duration"  # as the symbol of durations and times of day, which are read as seconds
CURRENCIES = (
    *"$€£¥₹₩₽", "US$", "R$", "A$", "C$", "Rs", "USD", "EUR", "GBP", "JPY", "CNY", "INR", "CHF", "CAD", "AUD", "NZD",
    "SEK", "NOK", "DKK", "PLN", "CZK", "HUF", "RUB", "TRY", "BRL", "MXN", "ZAR", "NGN", "KES", "AED", "SAR", "KRW",
    "SGD", "HKD", "IDR", "MYR", "THB", "PKR",
)  # fmt: skip
SPACES = " \u00a0\u202f"
_GROUPING = {".": f",'\u2019{SPACES}", ",": f".'\u2019{SPACES}"}  # by the decimal mark
_CURRENCY = "|".join(CURRENCIES).replace("$", r"\$")
_PARTS = (
    rf"^(?P<front>[-+−(]?[{SPACES}]?(?:{_CURRENCY})?[{SPACES}]?[-(]?)"
    rf"(?P<digits>[\d.,](?:[\d.{_GROUPING['.']}]*\d)?[.,]?)(?P<power>[eE][-+]?\d+)?"
    rf"(?P<back>[-)]?[{SPACES}]?(?:{_CURRENCY}|%|[A-Za-z°µ][A-Za-z/²³]{{0,7}})?[-)]?)$"
)
_MULTIPLES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}
_ABBREVIATED = rf"^(.*\d)[{SPACES}]?({'|'.join(_MULTIPLES)})([{SPACES}]?(?:{_CURRENCY}))?$"
# A lone m or B is as likely metres or a seat, and a K after a space is kelvins.
SURELY_ABBREVIATED = (
    rf".*\d[kKM]|.*(?:{_CURRENCY}).*\d[{SPACES}]?(?:[kKmMB]|bn)|.*\d[kKM][{SPACES}]?(?:{_CURRENCY})"
)


class NumberParts(NamedTuple):
    """Each field has a value for each text."""

    digits: pa.Array  # with their marks; "" for a text that is no number
    powers: pa.Array  # such as "e-5"
    factors: (
        np.ndarray
    )  # by its sign and its suffix. A duration has the digits "1", and its seconds here
    symbols: np.ndarray  # a unit, a currency, "%" or ""
    is_short_time: np.ndarray  # like 50:09, whose factor is that of hours and minutes

    def fits(self, mark: str) -> np.ndarray:
        """Whether each is a number with this decimal mark."""
        whole = rf"(?:[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d+)"  # or as in India
        return matches(self.digits, rf"{whole}(?:[{mark}]\d*)?|[{mark}]\d+")

    def numbers(self, mark: str) -> np.ndarray:
        """All must fit the mark."""
        digits = pc.replace_substring(
            pc.replace_substring_regex(self.digits, f"[{_GROUPING[mark]}]", ""), mark, "."
        )
        numbers = pc.cast(
            pc.binary_join_element_wise(digits, self.powers, ""), pa.float64()
        ).to_numpy()
        return numbers * self.factors / np.where(self.symbols == "%", 100, 1)


def take_apart(texts: pa.Array, are_abbreviated: bool) -> NumberParts:
    """If they `are_abbreviated`, a K, M or B is a multiple, and otherwise a unit. True and false are 1 and 0."""
    factors, is_short_time = np.ones(len(texts)), np.zeros(len(texts), bool)
    if are_abbreviated:
        suffixes = pc.replace_substring_regex(texts, _ABBREVIATED, r"\2").to_pylist()
        factors = np.array([_MULTIPLES.get(suffix, 1.0) for suffix in suffixes])
        texts = pc.replace_substring_regex(texts, _ABBREVIATED, r"\1\3")
    if matches(texts, r"(?i).*\d(?::\d\d.*| ?[ap]\.?m\.?)").any():
        seconds, is_short_time = parse_durations(texts)
        factors = np.where(np.isnan(seconds), factors, seconds)
        texts = pc.if_else(np.isnan(seconds), texts, f"1 {SECONDS}")
    for word, number in (("true", "1"), ("false", "0")):
        texts = pc.if_else(is_true(pc.equal(pc.ascii_lower(texts), word)), number, texts)
    front, digits, powers, back = (
        pc.fill_null(part, "") for part in pc.extract_regex(texts, _PARTS).flatten()
    )
    codes = pc.binary_join_element_wise(front, back, "").dictionary_encode()
    signs = pc.replace_substring_regex(codes.dictionary, r"[^-+−()]", "").take(codes.indices)
    symbols = pc.replace_substring_regex(codes.dictionary, rf"[-+−(){SPACES}]", "")
    symbols = pc.replace_substring_regex(symbols, r"^([a-z]{2,})s$", r"\1")  # 1 year, 2 years
    return NumberParts(
        digits=pc.if_else(matches(signs, r"[-+−]?|\(\)"), digits, ""),
        powers=powers,
        factors=np.where(matches(signs, r"[-−]|\(\)"), -factors, factors),
        symbols=symbols.to_numpy(zero_copy_only=False)[codes.indices],
        is_short_time=is_short_time,
    )
