"""Reading a column of numbers as people write them.

In training, a column is learnt: its cells are parsed, and a `NumberSpelling` records how they were
written. New rows are read with that spelling, so that each cell means what it would have then.
Numbers come out as float64, with NaN for gaps.

A mark is the decimal mark, "." or ",". A symbol is a unit, a currency or "%".
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import Texts, has_dtype_kind, matches
from mlprga.tables.columns.conventions import Ambiguous, Context
from mlprga.tables.columns.frames import row_name
from mlprga.tables.columns.number_parts import (
    CURRENCIES,
    SECONDS,
    SPACES,
    SURELY_ABBREVIATED,
    parse_plain_numbers,
    take_apart,
)

_FEWEST_MEASUREMENTS = 10  # different texts; fewer, such as 3G, 4G and 5G or 4K and 8K, are codes
_SAMPLE_SIZE = 20_000  # enough numbers to see whether any has three decimals
_SLACK = 10  # how many times smaller or larger than any in training a number can plausibly be


@dataclass(frozen=True)
class NumberSpelling:
    """How training's numbers were written. The defaults know nothing of it, and refuse nothing."""

    symbol: str | None = None  # the unit, currency or "%" that they had, or ""
    decimal: str | None = None  # the mark, if any number had a point or a comma
    smallest: float = 0.0  # the least absolute value above zero
    largest: float = np.inf
    has_three_decimals: bool = True  # or more, in any number
    is_assumed: bool = False  # all were like 1.234, which nothing showed to be a fraction
    is_abbreviated: bool = False  # some were like 1.2K
    # What 50:09 was: "h:mm" or "m:ss". None if all times were so short, and were read as "h:mm".
    short_times: str | None = "h:mm"


def has_numbers(values: pd.Series) -> bool:
    """Return whether the column's dtype is one of numbers, booleans or durations."""
    return has_dtype_kind(values, "biufm") or pd.api.types.is_numeric_dtype(values)


def learn_numbers(values: pd.Series, context: Context) -> tuple[np.ndarray, NumberSpelling]:
    """Return a training column's numbers and how they were written. Other cells raise an error."""
    return learn_plain_numbers(values, context) or WrittenNumbers(Texts.of(values)).learn(context)


def learn_plain_numbers(
    values: pd.Series, context: Context
) -> tuple[np.ndarray, NumberSpelling] | None:
    """Do as `learn_numbers` does, quickly, or return None if the cells need a closer look."""
    numbers = _plain_floats(values, context.conventions.decimal)
    if numbers is None:
        return None
    has_point = not has_numbers(values) and (numbers % 1 > 0).any()
    symbol = SECONDS if has_dtype_kind(values, "m") else ""
    return numbers, _with_sizes(NumberSpelling(symbol, "." if has_point else None), numbers)


def read_numbers(values: pd.Series, spelling: NumberSpelling, context: Context) -> np.ndarray:
    """Return a column of new rows as numbers that mean what they did in training."""
    are_durations = has_dtype_kind(values, "m")
    is_same_kind = spelling.symbol is None or are_durations == (spelling.symbol == SECONDS)
    if is_same_kind and spelling.symbol != "%" and not spelling.is_assumed:
        # Where training had fractions like 1.234, one more is no cause for doubt.
        expects_point = (
            spelling.symbol == ""
            and spelling.has_three_decimals
            and spelling.smallest < 1000
            and spelling.decimal != ","
            and context.conventions.separator != ";"
        )
        mark = context.conventions.decimal or ("." if expects_point else None)
        if (numbers := _plain_floats(values, mark)) is not None:
            return numbers
    if has_numbers(values):  # as texts, they will have Python's point
        context = Context(conventions=replace(context.conventions, decimal="."))
    return WrittenNumbers(Texts.of(values), spelling.is_abbreviated).read(spelling, context)


def _plain_floats(values: pd.Series, decimal: str | None) -> np.ndarray | None:
    """Return the column as floats if it `has_numbers` or plain ones as text; otherwise None."""
    if not has_numbers(values):
        return parse_plain_numbers(values, decimal)
    numeric = values.dt.total_seconds() if has_dtype_kind(values, "m") else values
    numbers = numeric.to_numpy(float, na_value=np.nan)
    if np.isinf(numbers).any():
        row = row_name(values, np.isinf(numbers).argmax())
        raise ValueError(f"Column {values.name!r} holds infinity in {row}. Use NaN for a gap.")
    return numbers


def _with_sizes(spelling: NumberSpelling, numbers: np.ndarray) -> NumberSpelling:
    """Add to the spelling how large the numbers are, and whether any has three decimals."""
    sizes = np.abs(numbers)
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return spelling
    fractions = sizes[:: len(sizes) // _SAMPLE_SIZE + 1] % 1
    return replace(
        spelling,
        smallest=float(sizes.min()),
        largest=float(sizes.max()),
        # The tolerance is more than float32 would blur two decimals by.
        has_three_decimals=bool((np.abs(fractions - fractions.round(2)) > 1e-4).any()),
    )


class WrittenNumbers:
    """A column's distinct texts as numbers, and the choice of their decimal mark and symbol.

    `is_abbreviated` says whether the K of 1.2K is a multiple; by default, the texts decide. The
    attribute `is_number` says which texts are numbers in the column's usual unit, or in none.
    """

    def __init__(self, texts: Texts, is_abbreviated: bool | None = None) -> None:
        self.texts = texts
        are_many = len(texts) >= _FEWEST_MEASUREMENTS
        if is_abbreviated is None:
            is_abbreviated = are_many and bool(texts.match(SURELY_ABBREVIATED).any())
        self._is_abbreviated = is_abbreviated
        self._parts = take_apart(texts.distinct, is_abbreviated)
        self._symbols = self._parts.symbols
        self._fits = {mark: self._parts.fits(mark) for mark in ".,"}
        self._fits_either = self._fits["."] | self._fits[","]
        self._has_comma = matches(self._parts.digits, ".*,.*")
        # As 1.234 is: a number under both marks, and not the same one.
        has_mark = matches(self._parts.digits, ".*[.,].*")
        self._is_ambiguous = self._fits["."] & self._fits[","] & has_mark
        # As "39 mm" has.
        self.have_spaced_units = (texts.match(rf".*\d[{SPACES}]\D+") & self._fits_either).all()
        are_codes = texts.match(r"0\d+[A-Za-z]+").any()  # no measurement is written like 0012A
        self._symbol = self._usual_symbol((are_many or self.have_spaced_units) and not are_codes)
        allowed = ["", self._symbol, *CURRENCIES, "%"]
        self.is_number = self._fits_either & pd.Index(self._symbols).isin(allowed)

    def _usual_symbol(self, may_have_unit: bool | np.bool_) -> str:
        """Return the column's commonest symbol, or "".

        A word counts as a unit only if most rows have it: "12A" among "12" and "13" is a code.
        """
        n_rows = pd.Series(self.texts.counts * self._fits_either).groupby(self._symbols).sum()
        symbol = n_rows.drop("", errors="ignore").idxmax() if (self._symbols != "").any() else ""
        is_sure = symbol in (*CURRENCIES, "%", "", SECONDS)
        return symbol if is_sure or (may_have_unit and n_rows[symbol] > n_rows.sum() / 2) else ""

    def refuse_mixed_units(self) -> None:
        """Raise if the texts have more than one symbol."""
        has_symbol = self._symbols != ""
        if has_symbol.any():
            usual = pd.Series(self._symbols[has_symbol], dtype=object).mode()[0]
            why = f", but other cells are in {usual!r}. Write the whole column in one unit."
            self.texts.refuse(has_symbol & (self._symbols != usual), why)

    def shown_mark(self) -> str | None:
        """Return the mark that some text alone allows, as 1,25 does. Raise if both are shown."""
        needs_point = self._fits["."] & ~self._fits[","]
        needs_comma = self._fits[","] & ~self._fits["."]
        self.texts.refuse(
            min(needs_point, needs_comma, key=np.sum),
            ", but the column mixes decimal points and decimal commas. "
            "Write all its cells with one.",
        )
        if needs_point.any():
            return "."
        return "," if needs_comma.any() else None

    def learn(self, context: Context) -> tuple[np.ndarray, NumberSpelling]:
        """Return each training row's number, and how the numbers were written."""
        self.texts.refuse_strays(~self.is_number, "numbers")
        self.refuse_mixed_units()
        mark = context.conventions.decimal or self.shown_mark()
        is_assumed = False
        if mark is None and self._is_ambiguous.any():
            elsewhere = context.shown_elsewhere(_shown_mark)
            is_assumed = elsewhere is None
            mark = elsewhere or self._assumed_mark(context.conventions.separator)
        short_times = context.conventions.short_times or self._shown_short_times()
        numbers = self._numbers(mark or ".", short_times)

        spelling = NumberSpelling(
            self._symbol, mark, is_abbreviated=self._is_abbreviated, short_times=short_times
        )
        spelling = _with_sizes(spelling, numbers[self._symbols == self._symbol])
        if (self._is_ambiguous & (self._has_comma == (mark == ","))).any():  # read as fractions
            spelling = replace(spelling, has_three_decimals=True, is_assumed=is_assumed)
        if self._symbol not in (*CURRENCIES, "%"):
            self.texts.refuse(
                np.abs(numbers) > _SLACK * spelling.largest,  # as 950 is beside 1.2 kg
                f", far more than any cell with the unit {self._symbol!r}. "
                "Write the whole column in one unit.",
                Ambiguous,
            )
        return self.texts.for_each_row(self._scale_bare_percentages(numbers, spelling)), spelling

    def read(self, spelling: NumberSpelling, context: Context) -> np.ndarray:
        """Return each new row's number, given how training's were written."""
        if spelling.symbol is None:
            self.texts.refuse_strays(~self.is_number, "numbers")
        else:
            self.texts.refuse_strays(~self._fits_either, "numbers")
            self._refuse_new_symbols(spelling)
        mark = context.conventions.decimal or self.shown_mark()
        if mark is None and self._is_ambiguous.any():
            mark = self._mark_of_new_rows(spelling, context)
        short_times = context.conventions.short_times or spelling.short_times
        numbers = self._numbers(mark or ".", short_times if spelling.short_times else None)

        if spelling.short_times is None:
            self.texts.refuse(
                numbers % 60 > 0,
                ", but training had only times like 50:09. "
                "Train again with --times, or on times written as h:mm:ss.",
                Ambiguous,
            )
        sizes = np.abs(numbers)
        if spelling.is_assumed and len(sizes) and np.median(sizes) > _SLACK**2 * spelling.largest:
            self.texts.refuse(
                sizes > spelling.largest,
                ", but training had only numbers like 1.234, read as fractions. "
                "If those were thousands, train again with --decimal ,",
            )
        return self.texts.for_each_row(self._scale_bare_percentages(numbers, spelling))

    def _numbers(self, mark: str, short_times: str | None) -> np.ndarray:
        """Return each text's value with this decimal mark and this meaning of 50:09."""
        why = f", which is no number with the decimal mark {mark!r}. Correct that cell."
        self.texts.refuse(~self._fits[mark], why)
        numbers = self._parts.numbers(mark)
        why = ", which is too large for a number. Correct or empty that cell."
        self.texts.refuse(np.isinf(numbers), why)
        return np.where(self._parts.is_short_time & (short_times == "m:ss"), numbers / 60, numbers)

    def _shown_short_times(self) -> str | None:
        """Return what times like 50:09 are, judging by those like 1:02:13 beside them."""
        is_short = self._parts.is_short_time
        short = self._parts.factors[is_short]
        long = self._parts.factors[~is_short & (self._symbols == SECONDS)]
        if not len(short) or not len(long):
            return None if len(short) else "h:mm"
        # A spreadsheet writes 12:30 as 12:30:00.
        if not (long % 60).any() and long.max() > short.min() / 2:
            return "h:mm"
        # The short ones may be times of day, or all may be long durations.
        if short.max() <= 24 * 3600 or long.max() > 24 * 3600:
            self.texts.refuse(
                is_short,
                ", which may be hours and minutes, or minutes and seconds. "
                "Say which with --times; in Python, write every cell as h:mm:ss.",
                Ambiguous,
            )
        return "m:ss"

    def _assumed_mark(self, separator: str | None) -> str:
        """Return "." for training numbers that fit both marks, or raise if that is not safe."""
        sizes = np.abs(self._parts.numbers("."))
        marked = sizes[self._is_ambiguous]
        whole = sizes[~self._is_ambiguous & (sizes > 0)]
        # Beside 950, a 1.200 that ends in a zero is likely in the thousands.
        ends_in_zero = len(whole) and matches(self._parts.digits, r".*[.,]\d\d0").any()
        if self._has_comma[self._is_ambiguous].all():
            is_english_money = self._symbol in ("$", "£", "USD", "GBP")
            is_safe = is_english_money or (ends_in_zero and len(marked) >= 10)
        else:
            # So are many like 1.234 beside larger whole numbers.
            are_small = len(whole) and len(marked) >= 5 and np.median(whole) > 3 * np.median(marked)
            is_safe = not (self._has_comma.any() or ends_in_zero or are_small)
        # Semicolons between cells go with decimal commas.
        return self._require_mark("." if is_safe and separator != ";" else None)

    def _mark_of_new_rows(self, spelling: NumberSpelling, context: Context) -> str:
        """Choose the mark for new numbers that fit both, or raise if the evidence conflicts.

        It is the one that the other columns, the separator or training suggest, in that order,
        unless the numbers' sizes say otherwise.
        """
        has_comma = self._has_comma.any()
        shown = context.shown_elsewhere(_shown_mark)
        trained = spelling.decimal or (None if has_comma else ".")
        by_separator: dict[str | None, str | None] = {",": ".", ";": None}
        expected = shown or by_separator.get(context.conventions.separator, trained)

        plausible = [mark for mark in ".," if self._has_plausible_sizes(mark, spelling)]
        if len(plausible) == 1 and plausible != [expected]:
            # The size alone never makes a point a thousands mark: the number may just be unusual.
            is_unsafe = shown or (plausible == [","] and not has_comma)
            expected = None if is_unsafe else plausible[0]
        elif len(plausible) == 2 and expected == ("," if has_comma else ".") and not shown:
            # They would be fractions with three decimals.
            expected = expected if spelling.has_three_decimals else None
        return self._require_mark(expected)

    def _has_plausible_sizes(self, mark: str, spelling: NumberSpelling) -> bool:
        sizes = np.abs(self._parts.numbers(mark))[self._is_ambiguous]
        return spelling.smallest / _SLACK <= sizes.min() <= sizes.max() <= spelling.largest * _SLACK

    def _require_mark(self, mark: str | None) -> str:
        """Return `mark`; but if it is None, raise for the first ambiguous text."""
        self.texts.refuse(
            self._is_ambiguous & (mark is None),
            ", with a decimal mark or a thousands mark. "
            "Say which with --decimal; in Python, convert the column.",
            Ambiguous,
        )
        return mark or "."

    def _refuse_new_symbols(self, spelling: NumberSpelling) -> None:
        """Raise if a text has another symbol than training's numbers had.

        A number without one is taken to be in training's, as a spreadsheet's formatted cell is.
        """
        if spelling.symbol == SECONDS:
            allowed = [SECONDS]
            then = "were durations"
        elif spelling.symbol:
            allowed = ["", spelling.symbol]
            then = f"were in {spelling.symbol!r}"
        else:  # plain numbers may have been in any one currency, or fractions of a whole
            currency = self._symbol if self._symbol in CURRENCIES else ""
            allowed = ["", currency, "%"] if spelling.largest <= 1.5 else ["", currency]
            then = "had no unit"
        self.texts.refuse(
            ~pd.Index(self._symbols).isin(allowed),
            f", but in training the numbers {then}. "
            "Convert the column, and write it as it was then.",
        )

    def _scale_bare_percentages(self, numbers: np.ndarray, spelling: NumberSpelling) -> np.ndarray:
        """In a column of percentages, read 45 or 0.45 without a sign as 45%, going by its size."""
        is_bare = (self._symbols == "") & (numbers != 0)
        if spelling.symbol != "%" or not is_bare.any():
            return numbers
        bare = np.abs(numbers[is_bare])
        most = 2 * spelling.largest
        if bare.max() <= most and (bare % 1).any():  # they are fractions already
            return numbers
        if not most < np.median(bare) <= bare.max() <= 100 * most:
            self.texts.refuse(
                is_bare,
                ", but the column is of percentages, and this may be one or a fraction. "
                "Write it with the % sign.",
                Ambiguous,
            )
        return np.where(is_bare, numbers / 100, numbers)


def _shown_mark(texts: Texts) -> str | None:
    """Return the decimal mark, if these texts are numbers that show it beyond doubt."""
    written = WrittenNumbers(texts)
    with suppress(ValueError):  # they show both
        return written.shown_mark() if written.is_number.all() else None
    return None
