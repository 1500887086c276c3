"""Numbers as people write them, and what a column must remember of that to read them again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.cells import Texts, is_true, is_typed, matches
from mlprga.tables.conventions import Ambiguous, Context
from mlprga.tables.frames import row_name

_MONEY, _SPACE = "$€£¥₹₩₽", " \u00a0\u202f"
_GROUPING = {".": f",'\u2019{_SPACE}", ",": f".'\u2019{_SPACE}"}  # by the decimal mark
_PLAIN = r"-?\d+(?:\.\d+)?"
_PARTS = (
    rf"^(?P<front>[-+−(]?[{_SPACE}]?[{_MONEY}]?[{_SPACE}]?[-(]?)(?P<digits>[\d.,](?:[\d.{_GROUPING['.']}]*\d)?[.,]?)"
    rf"(?P<power>[eE][-+]?\d+)?(?P<back>[-)]?[{_SPACE}]?(?:[{_MONEY}%]|[A-Za-z°µ][A-Za-z/²³]{{0,7}})?[-)]?)$"
)
_DURATION = r"(?:-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
_SECONDS = "duration"  # as the symbol of durations, which are read as seconds
_SAY_THE_MARK = "Say which with --decimal; in Python, convert the column to numbers."
_FEWEST_MEASUREMENTS, _ENOUGH_NUMBERS = 10, 20_000
_SLACK = 10  # how many times smaller or larger than any in training a number can plausibly be


@dataclass(frozen=True)
class NumberSpelling:
    """How training's numbers were written. The defaults know nothing of that, and so refuse nothing."""

    symbol: str | None = None  # the unit, currency or "%" that they had, or ""
    decimal: str | None = None  # the mark, if any number had a point or a comma
    smallest: float = 0.0  # in size, and above zero
    largest: float = np.inf
    has_three_decimals: bool = True
    is_assumed: bool = False  # all were like 1.234, which nothing showed to be a fraction


def has_numbers(values: pd.Series) -> bool:
    """By its dtype. Durations count."""
    return is_typed(values, "biufm") or pd.api.types.is_numeric_dtype(values)


def learn_numbers(values: pd.Series, context: Context) -> tuple[np.ndarray, NumberSpelling]:
    """Float64 with NaN for gaps, and how they were written."""
    if has_numbers(values):
        numbers = _as_floats(values)
        return numbers, _with_sizes(NumberSpelling(_SECONDS if is_typed(values, "m") else ""), numbers)
    return WrittenNumbers(Texts.of(values)).learn(context)


def read_numbers(values: pd.Series, spelling: NumberSpelling, context: Context) -> np.ndarray:
    """Float64 with NaN for gaps, meaning what they did in training."""
    is_same_kind = spelling.symbol is None or is_typed(values, "m") == (spelling.symbol == _SECONDS)
    if has_numbers(values) and is_same_kind and spelling.symbol != "%" and not spelling.is_assumed:
        return _as_floats(values)
    if has_numbers(values):
        context = Context(conventions=replace(context.conventions, decimal="."))
    return WrittenNumbers(Texts.of(values)).read(spelling, context)


def _as_floats(values: pd.Series) -> np.ndarray:
    numbers = (values.dt.total_seconds() if is_typed(values, "m") else values).to_numpy(float, na_value=np.nan)
    for position in np.flatnonzero(np.isinf(numbers)):
        raise ValueError(f"Column {values.name!r} holds infinity in {row_name(values, position)}. Use NaN for a gap.")
    return numbers


def _with_sizes(spelling: NumberSpelling, numbers: np.ndarray) -> NumberSpelling:
    sizes = np.abs(numbers)
    if not len(sizes := sizes[sizes > 0]):
        return spelling
    fractions = sizes[:: len(sizes) // _ENOUGH_NUMBERS + 1] % 1
    has_three = bool((np.abs(fractions - fractions.round(2)) > 1e-4).any())  # more than float32 would blur 0.25 by
    return replace(spelling, smallest=float(sizes.min()), largest=float(sizes.max()), has_three_decimals=has_three)


def _digits_pattern(decimal: str) -> str:
    group, point = f"[{_GROUPING[decimal]}]", f"[{decimal}]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d+)"  # the second as in India
    return rf"{whole}(?:{point}\d*)?|{point}\d+"


class WrittenNumbers:
    """A column's distinct texts, each taken apart into its sign, its digits and its symbol."""

    def __init__(self, texts: Texts) -> None:
        self.texts, cells = texts, texts.distinct
        self._powers: pa.Array | str = ""
        self._is_negative, self._symbols = np.zeros(len(texts), bool), np.full(len(texts), "", object)
        if matches(cells, _PLAIN).all():  # most columns, and many times faster
            self._is_negative, self._digits = is_true(pc.starts_with(cells, "-")), pc.utf8_ltrim(cells, "-")
            return
        parts = pc.extract_regex(_with_words_as_numbers(cells), _PARTS)
        front, self._digits, self._powers, back = (pc.fill_null(part, "") for part in parts.flatten())
        around = pc.binary_join_element_wise(front, back, "")
        signs = pc.replace_substring_regex(around, r"[^-+−()]", "")
        self._is_negative = matches(signs, r"[-−]|\(\)")
        self._digits = pc.if_else(matches(signs, r"[-+−]?|\(\)"), self._digits, "")
        symbols = pc.replace_substring_regex(around, rf"[-+−(){_SPACE}]", "")
        symbols = pc.replace_substring_regex(symbols, r"^([a-z]{2,})s$", r"\1")  # 1 year, 2 years
        self._symbols = np.array(symbols.to_pylist(), object)

    @cached_property
    def _fits(self) -> dict[str, np.ndarray]:
        """For each decimal mark, the texts that are numbers with it."""
        return {mark: matches(self._digits, _digits_pattern(mark)) for mark in ".,"}

    @cached_property
    def _is_doubtful(self) -> np.ndarray:
        """As 1.234 is: a number under both marks, and not the same one."""
        return self._fits["."] & self._fits[","] & matches(self._digits, ".*[.,].*")

    @cached_property
    def _usual_symbol(self) -> str:
        """A word counts as a unit only if most cells have it: "12A" among "12" and "13" is a code."""
        rows = pd.Series(self.texts.counts * (self._fits["."] | self._fits[","])).groupby(self._symbols).sum()
        symbol = rows.drop("", errors="ignore").idxmax() if (self._symbols != "").any() else ""
        if symbol in (*_MONEY, "%", "", _SECONDS):
            return symbol
        could_be_codes = len(self.texts) < _FEWEST_MEASUREMENTS and not self.have_spaced_units  # 3G, 4G and 5G
        could_be_codes |= bool(matches(self.texts.distinct, r"0\d+[A-Za-z]+").any())  # 0012A: no measurement is padded
        return symbol if rows[symbol] > rows.sum() / 2 and not could_be_codes else ""

    @property
    def have_spaced_units(self) -> bool:
        """Whether all are like "850 g" and "1.2 kg", in one unit or not."""
        is_spaced = matches(self.texts.distinct, rf".*\d[{_SPACE}]\D+")
        return bool((is_spaced & (self._fits["."] | self._fits[","])).all())

    def refuse_other_units(self) -> None:
        units = pd.Series(self._symbols[self._symbols != ""], dtype=object)
        for usual in units.mode()[:1]:
            why = f", but other cells are in {usual!r}. Write the whole column in one unit."
            self.texts.refuse(~np.isin(self._symbols, ["", usual]), why)

    @property
    def is_number(self) -> np.ndarray:
        has_fitting_symbol = np.isin(self._symbols, ["", self._usual_symbol, *_MONEY, "%"])
        return (self._fits["."] | self._fits[","]) & has_fitting_symbol

    def learn(self, context: Context) -> tuple[np.ndarray, NumberSpelling]:
        self.texts.refuse_strays(~self.is_number, "numbers")
        symbol = self._usual_symbol
        self.refuse_other_units()
        mark = context.conventions.decimal or self._shown_mark()
        if mark is None and self._is_doubtful.any():
            mark = context.shown_elsewhere(decimal_mark_of)
        is_assumed = mark is None and bool(self._is_doubtful.any())
        mark = self._usual_mark(context.conventions.separator) if is_assumed else mark
        numbers = self._numbers(mark or ".")
        spelling = _with_sizes(NumberSpelling(symbol, mark), numbers[self._symbols == symbol])
        numbers = self._as_fractions(numbers, spelling)
        if is_true(pc.match_substring(self._digits, mark or "."))[self._is_doubtful].any():
            spelling = replace(spelling, has_three_decimals=True, is_assumed=is_assumed)
        return self.texts.for_each_row(numbers), spelling

    def read(self, spelling: NumberSpelling, context: Context) -> np.ndarray:
        self.texts.refuse_strays(~(self._fits["."] | self._fits[","]), "numbers")
        self._check_symbols(spelling)
        mark = context.conventions.decimal or self._shown_mark()
        if mark is None and self._is_doubtful.any():
            mark = self._remembered_mark(spelling, context)
        numbers = self._numbers(mark or ".")
        if spelling.is_assumed and len(numbers) and np.median(np.abs(numbers)) > _SLACK**2 * spelling.largest:
            why = ", but training had only numbers like 1.234, read as fractions. If those were thousands, "
            self.texts.refuse(np.abs(numbers) > spelling.largest, why + "train again with --decimal ,")
        return self.texts.for_each_row(self._as_fractions(numbers, spelling))

    def _numbers(self, mark: str) -> np.ndarray:
        self.texts.refuse(~self._fits[mark], f", which is no number with the decimal mark {mark!r}. Correct that cell.")
        return self._parsed(mark)

    def _parsed(self, mark: str) -> np.ndarray:
        digits = pc.replace_substring(pc.replace_substring_regex(self._digits, f"[{_GROUPING[mark]}]", ""), mark, ".")
        digits = pc.binary_join_element_wise(digits, self._powers, "")
        numbers = pc.cast(digits, pa.float64()).to_numpy()
        self.texts.refuse(np.isinf(numbers), ", which is too large for a number. Correct or empty that cell.")
        return np.where(self._is_negative, -numbers, numbers) / np.where(self._symbols == "%", 100, 1)

    def _shown_mark(self) -> str | None:
        """The mark that some cell allows alone, as 1,25 does."""
        point, comma = self._fits["."] & ~self._fits[","], self._fits[","] & ~self._fits["."]
        if point.any() and comma.any():
            why = ", but the column mixes decimal points and decimal commas. Write all its cells with one."
            self.texts.refuse(min(point, comma, key=np.sum), why)
        return "." if point.any() else "," if comma.any() else None

    def _usual_mark(self, separator: str | None) -> str:
        """In training, where every mark could be either. Semicolons are what go with decimal commas."""
        has_comma, sizes = is_true(pc.match_substring(self._digits, ",")), np.abs(self._parsed("."))
        marked, bare = sizes[self._is_doubtful], sizes[~self._is_doubtful & (sizes > 0)]
        # Beside 950, a padded 1.200 is likely in the thousands; so are many like 1.234 beside larger whole numbers.
        is_padded = matches(self._digits, r".*[.,]\d\d0").any()
        if separator != ";" and has_comma[self._is_doubtful].all():
            is_sure = self._usual_symbol in ("$", "£") or (is_padded and len(marked) >= 10 and len(bare) > 0)
        else:
            like_thousands = len(bare) and (is_padded or (len(marked) >= 5 and np.median(bare) > 3 * np.median(marked)))
            is_sure = separator != ";" and not has_comma.any() and not like_thousands
        if not is_sure:
            self._ask_for_the_mark()
        return "."

    def _remembered_mark(self, spelling: NumberSpelling, context: Context) -> str:
        """Where every mark could be either: what the table and training suggest, unless the sizes say otherwise."""
        shown = context.shown_elsewhere(decimal_mark_of)
        has_comma = is_true(pc.match_substring(self._digits, ",")).any()
        by_separator = {",": ".", ";": None}
        usual = by_separator.get(context.conventions.separator or "", spelling.decimal or (None if has_comma else "."))
        expected = shown or usual
        sizes = {mark: np.abs(self._parsed(mark))[self._is_doubtful] for mark in ".,"}
        plausible = [
            mark
            for mark, each in sizes.items()
            if each.min() >= spelling.smallest / _SLACK and each.max() <= spelling.largest * _SLACK
        ]
        if len(plausible) == 1 and plausible[0] != expected:
            # A point is never taken for a thousands mark by the size alone: the number may just be unusual.
            expected = None if shown or (plausible == [","] and not has_comma) else plausible[0]
        elif len(plausible) == 2 and expected == ("," if has_comma else ".") and not shown:
            expected = expected if spelling.has_three_decimals else None
        if expected is None:
            self._ask_for_the_mark()
        return expected or "."

    def _ask_for_the_mark(self) -> None:
        self.texts.refuse(self._is_doubtful, f", with a decimal mark or a thousands mark. {_SAY_THE_MARK}", Ambiguous)

    def _check_symbols(self, spelling: NumberSpelling) -> None:
        """A number without its symbol is taken to be in training's, as a spreadsheet's formatted cell is."""
        if spelling.symbol is None:
            self.texts.refuse_strays(~self.is_number, "numbers")
            return
        allowed = [spelling.symbol] if spelling.symbol == _SECONDS else ["", spelling.symbol]
        if not spelling.symbol:  # plain numbers may have been any one currency, or else shares
            allowed += [self._usual_symbol] * (self._usual_symbol in _MONEY) + ["%"] * (spelling.largest <= 1.5)
        then = {"": "had no unit", _SECONDS: "were durations"}.get(spelling.symbol, f"were in {spelling.symbol!r}")
        why = f", but in training the numbers {then}. Convert the column, and write it as it was then."
        self.texts.refuse(~np.isin(self._symbols, allowed), why)

    def _as_fractions(self, numbers: np.ndarray, spelling: NumberSpelling) -> np.ndarray:
        """In a column of percentages, 45% may come without its sign as 45 or as 0.45."""
        is_bare = (self._symbols == "") & (numbers != 0)
        if spelling.symbol != "%" or not is_bare.any():
            return numbers
        bare, most = np.abs(numbers[is_bare]), 2 * spelling.largest
        if bare.max() <= most and (bare % 1).any():
            return numbers
        if not most < np.median(bare) <= bare.max() <= 100 * most:
            why = ", but the column is of percentages, and this may be one or a fraction. Write it with the % sign."
            self.texts.refuse(is_bare, why, Ambiguous)
        return np.where(is_bare, numbers / 100, numbers)


def _with_words_as_numbers(cells: pa.Array) -> pa.Array:
    """True and false as 1 and 0, and durations as seconds, which is what their dtypes come to."""
    for word, number in (("true", "1"), ("false", "0")):
        cells = pc.replace_substring_regex(cells, f"(?i)^{word}$", number)
    cells = pc.replace_substring_regex(cells, r"^(\d\d?:[0-5]\d)$", r"\1:00")  # as a spreadsheet reads 12:30
    if (is_duration := matches(cells, _DURATION)).any():
        seconds = pd.to_timedelta(cells.filter(is_duration).to_pylist(), errors="coerce").total_seconds()
        cells = pc.replace_with_mask(cells, is_duration, pa.array([f"{each:.6f} {_SECONDS}" for each in seconds]))
    return cells


def decimal_mark_of(texts: Texts) -> str | None:
    """The mark that a column of numbers shows beyond doubt."""
    written = WrittenNumbers(texts)
    try:
        return written._shown_mark() if len(texts) and written.is_number.all() else None
    except ValueError:
        return None
