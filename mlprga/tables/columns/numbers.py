"""Numbers as people write them, and what a column must remember of that to read them again."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import Texts, is_typed, matches, parse_plain_numbers
from mlprga.tables.columns.conventions import Ambiguous, Context
from mlprga.tables.columns.frames import row_name
from mlprga.tables.columns.number_parts import (
    CURRENCIES,
    SECONDS,
    SPACES,
    SURELY_ABBREVIATED,
    take_apart,
)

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
    is_abbreviated: bool = False  # some were like 1.2K
    short_times: str | None = (
        "h:mm"  # what 50:09 was, or "m:ss"; None if all were so short, and read as "h:mm"
    )


def has_numbers(values: pd.Series) -> bool:
    """By its dtype. Durations count."""
    return is_typed(values, "biufm") or pd.api.types.is_numeric_dtype(values)


def learn_numbers(values: pd.Series, context: Context) -> tuple[np.ndarray, NumberSpelling]:
    """Float64 with NaN for gaps, and how they were written."""
    return learn_plain_numbers(values, context) or WrittenNumbers(Texts.of(values)).learn(context)


def learn_plain_numbers(
    values: pd.Series, context: Context
) -> tuple[np.ndarray, NumberSpelling] | None:
    """As `learn_numbers`, for a column that needs no closer look; otherwise None."""
    if (numbers := _as_floats(values, context.conventions.decimal)) is None:
        return None
    has_point = not has_numbers(values) and (numbers % 1 > 0).any()
    spelling = NumberSpelling(SECONDS if is_typed(values, "m") else "", "." if has_point else None)
    return numbers, _with_sizes(spelling, numbers)


def read_numbers(values: pd.Series, spelling: NumberSpelling, context: Context) -> np.ndarray:
    """Float64 with NaN for gaps, meaning what they did in training."""
    is_same_kind = spelling.symbol is None or is_typed(values, "m") == (spelling.symbol == SECONDS)
    may_be_plain = is_same_kind and spelling.symbol != "%" and not spelling.is_assumed
    # Where training had numbers like 1.234, one more is no cause for doubt.
    has_such_fractions = (
        spelling.symbol == "" and spelling.has_three_decimals and spelling.smallest < 1000
    )
    expects_point = (
        has_such_fractions and spelling.decimal != "," and context.conventions.separator != ";"
    )
    mark = context.conventions.decimal or ("." if expects_point else None)
    if may_be_plain and (numbers := _as_floats(values, mark)) is not None:
        return numbers
    if has_numbers(values):
        context = Context(conventions=replace(context.conventions, decimal="."))
    return WrittenNumbers(Texts.of(values), spelling).read(spelling, context)


def _as_floats(values: pd.Series, decimal: str | None) -> np.ndarray | None:
    if not has_numbers(values):
        return parse_plain_numbers(values, decimal)
    numbers = (values.dt.total_seconds() if is_typed(values, "m") else values).to_numpy(
        float, na_value=np.nan
    )
    for position in np.flatnonzero(np.isinf(numbers)):
        raise ValueError(
            f"Column {values.name!r} holds infinity in {row_name(values, position)}. Use NaN for a gap."
        )
    return numbers


def _with_sizes(spelling: NumberSpelling, numbers: np.ndarray) -> NumberSpelling:
    sizes = np.abs(numbers)
    if not len(sizes := sizes[sizes > 0]):
        return spelling
    fractions = sizes[:: len(sizes) // _ENOUGH_NUMBERS + 1] % 1
    has_three = bool(
        (np.abs(fractions - fractions.round(2)) > 1e-4).any()
    )  # more than float32 would blur 0.25 by
    return replace(
        spelling,
        smallest=float(sizes.min()),
        largest=float(sizes.max()),
        has_three_decimals=has_three,
    )


class WrittenNumbers:
    """A column's distinct texts, and what they show of how the column is written."""

    def __init__(self, texts: Texts, trained: NumberSpelling | None = None) -> None:
        self.texts = texts
        are_many = (
            len(texts) >= _FEWEST_MEASUREMENTS
        )  # 3G, 4G and 5G are codes, and so are 4K and 8K
        seem_abbreviated = are_many and bool(matches(texts.distinct, SURELY_ABBREVIATED).any())
        self._is_abbreviated = trained.is_abbreviated if trained else seem_abbreviated
        self._parts = take_apart(texts.distinct, self._is_abbreviated)
        self._symbols = self._parts.symbols
        self._fits = {mark: self._parts.fits(mark) for mark in ".,"}
        self._has_digits = self._fits["."] | self._fits[","]
        self._has_comma = matches(self._parts.digits, ".*,.*")
        # As 1.234 is: a number under both marks, and not the same one.
        self._is_doubtful = (
            self._fits["."] & self._fits[","] & matches(self._parts.digits, ".*[.,].*")
        )
        self.have_spaced_units = bool(
            (matches(texts.distinct, rf".*\d[{SPACES}]\D+") & self._has_digits).all()
        )
        is_padded = matches(
            texts.distinct, r"0\d+[A-Za-z]+"
        ).any()  # as the code 0012A is, and no measurement
        self._symbol = self._usual_symbol(
            may_have_unit=(are_many or self.have_spaced_units) and not is_padded
        )
        self.is_number = self._has_digits & pd.Index(self._symbols).isin(
            ["", self._symbol, *CURRENCIES, "%"]
        )

    def _usual_symbol(self, may_have_unit: bool) -> str:
        """A word counts as a unit only if most cells have it: "12A" among "12" and "13" is a code."""
        rows = pd.Series(self.texts.counts * self._has_digits).groupby(self._symbols).sum()
        symbol = rows.drop("", errors="ignore").idxmax() if (self._symbols != "").any() else ""
        is_sure = symbol in (*CURRENCIES, "%", "", SECONDS)
        return symbol if is_sure or (may_have_unit and rows[symbol] > rows.sum() / 2) else ""

    def refuse_other_units(self) -> None:
        for usual in pd.Series(self._symbols[self._symbols != ""], dtype=object).mode()[:1]:
            why = f", but other cells are in {usual!r}. Write the whole column in one unit."
            self.texts.refuse((self._symbols != "") & (self._symbols != usual), why)

    def learn(self, context: Context) -> tuple[np.ndarray, NumberSpelling]:
        self.texts.refuse_strays(~self.is_number, "numbers")
        self.refuse_other_units()
        mark = context.conventions.decimal or self.shown_mark()
        if mark is None and self._is_doubtful.any():
            mark = context.shown_elsewhere(decimal_mark_of)
        is_assumed = mark is None and bool(self._is_doubtful.any())
        mark = self._usual_mark(context.conventions.separator) if is_assumed else mark
        short_times = context.conventions.short_times or self._shown_short_times()
        numbers = self._numbers(mark or ".", short_times)
        spelling = NumberSpelling(
            self._symbol, mark, is_abbreviated=self._is_abbreviated, short_times=short_times
        )
        spelling = _with_sizes(spelling, numbers[self._symbols == self._symbol])
        if (self._is_doubtful & (self._has_comma == (mark == ","))).any():
            spelling = replace(spelling, has_three_decimals=True, is_assumed=is_assumed)
        if self._symbol not in (*CURRENCIES, "%"):  # 950 beside 1.2 kg
            why = f", far more than any cell with the unit {self._symbol!r}. Write the whole column in one unit."
            self.texts.refuse(np.abs(numbers) > _SLACK * spelling.largest, why, Ambiguous)
        return self.texts.for_each_row(self._as_fractions(numbers, spelling)), spelling

    def read(self, spelling: NumberSpelling, context: Context) -> np.ndarray:
        self.texts.refuse_strays(
            ~(self.is_number if spelling.symbol is None else self._has_digits), "numbers"
        )
        self._check_symbols(spelling)
        mark = context.conventions.decimal or self.shown_mark()
        if mark is None and self._is_doubtful.any():
            mark = self._remembered_mark(spelling, context)
        numbers = self._numbers(
            mark or ".",
            spelling.short_times and (context.conventions.short_times or spelling.short_times),
        )
        if spelling.short_times is None:
            why = ", but training had only times like 50:09. Train again with --times, or on times written as h:mm:ss."
            self.texts.refuse(numbers % 60 > 0, why, Ambiguous)
        if (
            spelling.is_assumed
            and len(numbers)
            and np.median(np.abs(numbers)) > _SLACK**2 * spelling.largest
        ):
            why = ", but training had only numbers like 1.234, read as fractions. If those were thousands, "
            self.texts.refuse(
                np.abs(numbers) > spelling.largest, why + "train again with --decimal ,"
            )
        return self.texts.for_each_row(self._as_fractions(numbers, spelling))

    def _numbers(self, mark: str, short_times: str | None) -> np.ndarray:
        self.texts.refuse(
            ~self._fits[mark],
            f", which is no number with the decimal mark {mark!r}. Correct that cell.",
        )
        numbers = self._parts.numbers(mark)
        self.texts.refuse(
            np.isinf(numbers), ", which is too large for a number. Correct or empty that cell."
        )
        return np.where(self._parts.is_short_time & (short_times == "m:ss"), numbers / 60, numbers)

    def _shown_short_times(self) -> str | None:
        """What times like 50:09 are, by those like 1:02:13 beside them."""
        is_short, seconds = self._parts.is_short_time, self._parts.factors
        short, long = seconds[is_short], seconds[~is_short & (self._symbols == SECONDS)]
        if not len(short) or not len(long):
            return None if len(short) else "h:mm"
        if (
            not (long % 60).any() and long.max() > short.min() / 2
        ):  # a spreadsheet writes 12:30 as 12:30:00
            return "h:mm"
        if (
            short.max() <= 24 * 3600 or long.max() > 24 * 3600
        ):  # they may be times of day, or long durations
            why = ", which may be hours and minutes, or minutes and seconds. Say which with --times; in Python, "
            self.texts.refuse(is_short, why + "write every cell as h:mm:ss.", Ambiguous)
        return "m:ss"

    def shown_mark(self) -> str | None:
        """The mark that some cell allows alone, as 1,25 does."""
        point, comma = self._fits["."] & ~self._fits[","], self._fits[","] & ~self._fits["."]
        why = ", but the column mixes decimal points and decimal commas. Write all its cells with one."
        self.texts.refuse(min(point, comma, key=np.sum), why)
        return "." if point.any() else "," if comma.any() else None

    def _usual_mark(self, separator: str | None) -> str:
        """In training, where every mark could be either. Semicolons are what go with decimal commas."""
        sizes = np.abs(self._parts.numbers("."))
        marked, bare = sizes[self._is_doubtful], sizes[~self._is_doubtful & (sizes > 0)]
        # Beside 950, a padded 1.200 is likely in the thousands; so are many like 1.234 beside larger whole numbers.
        is_padded = len(bare) and matches(self._parts.digits, r".*[.,]\d\d0").any()
        if self._has_comma[self._is_doubtful].all():
            is_sure = self._symbol in ("$", "£", "USD", "GBP") or (is_padded and len(marked) >= 10)
        else:
            are_smaller = len(bare) and len(marked) >= 5 and np.median(bare) > 3 * np.median(marked)
            is_sure = not (self._has_comma.any() or is_padded or are_smaller)
        return self._settled("." if is_sure and separator != ";" else None)

    def _remembered_mark(self, spelling: NumberSpelling, context: Context) -> str:
        """Where every mark could be either: what the table and training suggest, unless the sizes say otherwise."""
        shown, has_comma = context.shown_elsewhere(decimal_mark_of), self._has_comma.any()
        by_separator = {",": ".", ";": None}
        usual = by_separator.get(
            context.conventions.separator or "", spelling.decimal or (None if has_comma else ".")
        )
        expected = shown or usual
        sizes = {mark: np.abs(self._parts.numbers(mark))[self._is_doubtful] for mark in ".,"}
        least, most = spelling.smallest / _SLACK, spelling.largest * _SLACK
        plausible = [
            mark for mark, each in sizes.items() if least <= each.min() and each.max() <= most
        ]
        if len(plausible) == 1 and plausible[0] != expected:
            # A point is never taken for a thousands mark by the size alone: the number may just be unusual.
            expected = None if shown or (plausible == [","] and not has_comma) else plausible[0]
        elif len(plausible) == 2 and expected == ("," if has_comma else ".") and not shown:
            expected = expected if spelling.has_three_decimals else None
        return self._settled(expected)

    def _settled(self, mark: str | None) -> str:
        why = ", with a decimal mark or a thousands mark. Say which with --decimal; in Python, convert the column."
        self.texts.refuse(self._is_doubtful & (mark is None), why, Ambiguous)
        return mark or "."

    def _check_symbols(self, spelling: NumberSpelling) -> None:
        """A number without its symbol is taken to be in training's, as a spreadsheet's formatted cell is."""
        if spelling.symbol is None:
            return
        allowed = [spelling.symbol] if spelling.symbol == SECONDS else ["", spelling.symbol]
        if not spelling.symbol:  # plain numbers may have been any one currency, or else shares
            allowed += [self._symbol] * (self._symbol in CURRENCIES) + ["%"] * (
                spelling.largest <= 1.5
            )
        then = {"": "had no unit", SECONDS: "were durations"}.get(
            spelling.symbol, f"were in {spelling.symbol!r}"
        )
        why = f", but in training the numbers {then}. Convert the column, and write it as it was then."
        self.texts.refuse(~pd.Index(self._symbols).isin(allowed), why)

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


def decimal_mark_of(texts: Texts) -> str | None:
    """The mark that a column of numbers shows beyond doubt."""
    written = WrittenNumbers(texts)
    try:
        return written.shown_mark() if written.is_number.all() else None
    except ValueError:
        return None
