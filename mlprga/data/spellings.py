"""Numbers and dates as people write them in files. What could mean two things is never guessed."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mlprga.data.frames import row_name

_GROUPING = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}
_MONEY, _HARD_SPACE = "$€£¥", "\u00a0"
_DATE_LIKE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|.*\d.*[A-Za-z]{3}.*\d\d.*|[A-Za-z]{3}.*\d.*\d{4}.*"


class Ambiguous(ValueError):
    """The cells can be read in two ways."""


def _number_pattern(decimal: str) -> str:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{_GROUPING[decimal]}]\d{{3}})+|\d+)"
    point = re.escape(decimal)
    digits = rf"(?:{whole}(?:{point}\d*)?|{point}\d+)"
    return rf"[-+−]?(?:[{_MONEY}] ?)?-?{digits}(?:[eE][-+]?\d+|[ {_HARD_SPACE}]?[{_MONEY}%])?"


def is_number(texts: pd.Series, decimal: str) -> pd.Series:
    return texts.str.fullmatch(_number_pattern(decimal)).fillna(False).astype(bool)


def could_be_number(texts: pd.Series) -> pd.Series:
    return is_number(texts, ".") | is_number(texts, ",")


def without_unit(texts: pd.Series) -> pd.Series:
    """Cells such as "39 mm" as "39", where all have the same unit."""
    known = texts.dropna()
    unit = len(known) and re.fullmatch(r"[^A-Za-z]*\d(\s?[A-Za-z°µ][A-Za-z/²³]{0,7})", known.iloc[0])
    return texts.str.removesuffix(unit[1]) if unit and known.str.endswith(unit[1]).all() else texts


def decimal_mark(columns: list[pd.Series], usual: str | None) -> str | None:
    """The mark that only one reading allows somewhere in the file's number columns; None if none has any.

    Where every cell allows both, as 1.234 does, `usual` settles it if that is the mark they have.
    """
    proof: dict[str, str] = {}
    doubts = []
    for texts in columns:
        marked = texts[texts.str.contains("[.,]").fillna(False).astype(bool)]
        point, comma = is_number(marked, "."), is_number(marked, ",")
        for mark, only in ((".", point & ~comma), (",", comma & ~point)):
            if only.any():
                proof.setdefault(mark, _cell(marked[only]))
        doubts.append(marked[point & comma])
        # Beside 950, a padded 1.200 is likelier to be a thousand and two hundred.
        if (point & comma).all() and marked.str.endswith("0").any() and texts.count() > len(marked):
            usual = None
    if len(proof) == 2:
        raise ValueError(f"it mixes decimal points ({proof['.']}) and decimal commas ({proof[',']}).")
    if proof:
        return next(iter(proof))
    for doubt in doubts:
        unsettled = doubt[~doubt.str.contains(usual, regex=False).astype(bool)] if usual else doubt
        if len(unsettled):
            raise Ambiguous(
                f"{_cell(unsettled)} may have a decimal mark or a thousands mark. Say which with --decimal."
            )
    return usual if any(map(len, doubts)) else None


def _cell(texts: pd.Series) -> str:
    return f"{texts.iloc[0]!r} in column {texts.name!r}, {row_name(texts, 0)}"


def plain_numbers(texts: pd.Series, decimal: str) -> pd.Series:
    """Numbers respelt as Python writes them; other cells as they are."""
    plain = texts.str.replace(f"[{_GROUPING[decimal]}{_MONEY}]", "", regex=True).str.replace("%", "e-2", regex=False)
    plain = plain.str.replace(decimal, ".", regex=False).str.replace("−", "-", regex=False)
    return plain.where(is_number(texts, decimal), texts)


def as_dates(texts: pd.Series, day_first: bool | None) -> tuple[pd.Series | None, bool | None]:
    """None unless nearly every cell is a date; and whether they are day-first, if only one order reads."""
    known = texts.dropna()
    if known.empty or known.str.fullmatch(_DATE_LIKE).mean() < 0.8:
        return None, None
    readings = {order: _read_dates(known, order) for order in ((False, True) if day_first is None else (day_first,))}
    order, best = max(readings.items(), key=lambda reading: reading[1].count())
    if best.count() < 0.8 * len(known):
        return None, None
    if best.hasnans:
        raise ValueError(f"{_cell(known[best.isna()])} is not a date like the others in its column.")
    if day_first is None and _spans_less_year_first(known, best):
        raise Ambiguous(f"{_cell(known)} may begin with its year. If so, write years in full; if not, give --dates.")
    whole = [dates for dates in readings.values() if not dates.hasnans]
    if (differ := whole[0] != whole[-1]).any():
        raise Ambiguous(f"{_cell(known[differ])} may be day-first or month-first. Say which with --dates.")
    return best.reindex(texts.index), order if len(whole) == 1 else None


def _spans_less_year_first(texts: pd.Series, dates: pd.Series) -> bool:
    """24/01/31 is a date either way, but days that are taken for years scatter over three decades."""
    if not texts.str.match(r"\d\d[-/.]\d\d?[-/.]\d\d(?!\d)").all():
        return False
    other = pd.to_datetime(texts.str.replace("[-.]", "/", regex=True), format="%y/%m/%d", exact=False, errors="coerce")
    return not other.hasnans and other.max() - other.min() < (dates.max() - dates.min()) / 2


def _read_dates(texts: pd.Series, day_first: bool) -> pd.Series:
    """Cells are tried against the layouts of the first few that do not fit one yet."""
    dates = pd.Series(pd.NaT, texts.index, "datetime64[us]")
    tried: set[str] = set()
    while len(tried) < 8 and len(left := texts[dates.isna() & ~texts.isin(tried)]):
        tried.add(left.iloc[0])
        if layout := _layout(left.iloc[0], day_first):
            dates = dates.fillna(pd.to_datetime(left, format=layout, errors="coerce", utc=True).dt.tz_localize(None))
    return dates


def _layout(text: str, day_first: bool) -> str | None:
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return "ISO8601"
    if timed := re.fullmatch(r"(.+?)([ T,]+)\d{1,2}:\d\d(:\d\d)?(\.\d+)?( ?)([AaPp][Mm])?", text):
        day, between, seconds, fraction, space, half = timed.groups()
        clock = (
            ("%I" if half else "%H")
            + ":%M"
            + ":%S" * bool(seconds)
            + ".%f" * bool(fraction)
            + space
            + "%p" * bool(half)
        )
        return (layout := _layout(day, day_first)) and layout + between + clock
    if short := re.fullmatch(r"\d{1,2}([-/.])\d{1,2}\1\d\d", text):  # pandas does not guess two-digit years
        return short[1].join(("%d", "%m", "%y") if day_first else ("%m", "%d", "%y"))
    if named := re.fullmatch(r"\d{1,2}([- ])[A-Za-z]{3}\1\d\d", text):
        return named[1].join(("%d", "%b", "%y"))
    year_first = text[:4].isdigit()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it guessed the other order
        layout = guess_datetime_format(text, dayfirst=day_first and not year_first)
    other_order = layout and not year_first and "%m" in layout and layout.startswith("%d") != day_first
    return None if other_order else layout
