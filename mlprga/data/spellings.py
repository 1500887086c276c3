"""Numbers and dates as people write them in files. What could mean two things is never guessed."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mlprga.data.frames import row_name

_GROUPING = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}
_DATE_LIKE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|.*\d.*[A-Za-z]{3}.*\d\d.*|[A-Za-z]{3}.*\d.*\d{4}.*"


def _number_pattern(decimal: str) -> str:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{_GROUPING[decimal]}]\d{{3}})+|\d+)"
    point = re.escape(decimal)
    return rf"[-+−]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def is_number(texts: pd.Series, decimal: str) -> pd.Series:
    return texts.str.fullmatch(_number_pattern(decimal)).fillna(False).astype(bool)


def could_be_number(texts: pd.Series) -> pd.Series:
    return is_number(texts, ".") | is_number(texts, ",")


def decimal_mark(columns: list[pd.Series], likely: str | None) -> str:
    """The mark that only one reading allows somewhere in the file's number columns.

    Where every cell allows both, as 1,234 does, `likely` settles it if the file's kind implies one.
    """
    proof: dict[str, str] = {}
    doubt = None
    for texts in columns:
        marked = texts[texts.str.contains("[.,]").fillna(False).astype(bool)]
        point, comma = is_number(marked, "."), is_number(marked, ",")
        for mark, only in ((".", point & ~comma), (",", comma & ~point)):
            if only.any():
                proof.setdefault(mark, _cell(marked[only]))
        if doubt is None and (point & comma).any():
            doubt = marked[point & comma]
    if len(proof) == 2:
        raise ValueError(f"it mixes decimal points ({proof['.']}) and decimal commas ({proof[',']}).")
    if not proof and doubt is not None and not (likely and likely in doubt.iloc[0]):
        raise ValueError(
            f"{_cell(doubt)} may have a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,"
        )
    return next(iter(proof), likely or ".")


def _cell(texts: pd.Series) -> str:
    return f"{texts.iloc[0]!r} in column {texts.name!r}, {row_name(texts, 0)}"


def plain_numbers(texts: pd.Series, decimal: str) -> pd.Series:
    """Numbers respelt as Python writes them; other cells as they are."""
    plain = texts.str.replace(f"[{_GROUPING[decimal]}]", "", regex=True)
    plain = plain.str.replace(decimal, ".", regex=False).str.replace("−", "-", regex=False)
    return plain.where(is_number(texts, decimal), texts)


def as_dates(texts: pd.Series, day_first: bool | None) -> pd.Series | None:
    """None unless nearly every cell is a date. A date that reads both ways needs `day_first`."""
    known = texts.dropna()
    if known.empty or known.str.fullmatch(_DATE_LIKE).mean() < 0.9:
        return None
    orders = (False, True) if day_first is None else (day_first,)
    readings = [_read_dates(known, order) for order in orders]
    best = max(readings, key=pd.Series.count)
    if best.count() < 0.9 * len(known):
        return None
    if best.hasnans:
        raise ValueError(f"{_cell(known[best.isna()])} is not a date like the others in its column.")
    for other in readings:
        if not other.hasnans and (other != best).any():
            raise ValueError(
                f"{_cell(known[other != best])} may be day-first or month-first. Say which with --dates."
            )
    return best.reindex(texts.index)


def _read_dates(texts: pd.Series, day_first: bool) -> pd.Series:
    """Cells are tried against the layouts of the first few that do not fit one yet."""
    dates = pd.Series(pd.NaT, texts.index, "datetime64[us]")
    tried: set[str] = set()
    while len(tried) < 8 and len(left := texts[dates.isna() & ~texts.isin(tried)]):
        tried.add(left.iloc[0])
        if layout := _layout(left.iloc[0], day_first):
            dates = dates.fillna(
                pd.to_datetime(left, format=layout, errors="coerce", utc=True).dt.tz_localize(None)
            )
    return dates


def _layout(text: str, day_first: bool) -> str | None:
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return "ISO8601"
    if short := re.fullmatch(r"\d{1,2}([-/.])\d{1,2}\1\d\d", text):  # pandas does not guess two-digit years
        return short[1].join(("%d", "%m", "%y") if day_first else ("%m", "%d", "%y"))
    if named := re.fullmatch(r"\d{1,2}([- ])[A-Za-z]{3}\1\d\d", text):
        return named[1].join(("%d", "%b", "%y"))
    year_first = text[:4].isdigit()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it guessed the other order
        layout = guess_datetime_format(text, dayfirst=day_first and not year_first)
    other_order = layout and not year_first and "%m" in layout and layout.startswith("%d") != day_first
    return None if other_order else layout
