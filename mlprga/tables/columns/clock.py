"""Times of day and durations, such as 3:56 PM, 1:02:13 and 50:09, as seconds."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlprga.tables.columns.cells import as_numbers, named_groups

TIME = (
    r"(?P<hours>\d{1,9})(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>[.,]\d+)?)?"
    r"\s?(?:(?P<half>[AaPp])\.?[Mm]\.?)?"
)
_DURATION = rf"(?:(?P<days>-?\d+) days?,? \+?)?{TIME}"


class Durations(NamedTuple):
    """Each field has a value for each text."""

    seconds: np.ndarray  # NaN for a text that is no duration
    is_short: (
        np.ndarray
    )  # like 50:09, which may be minutes and seconds, and is read here as hours and minutes


def seconds_of(parts: dict[str, np.ndarray]) -> np.ndarray:
    """From the groups of `TIME`. NaN unless they are a time, which a number alone is not."""
    hours = as_numbers(parts["hours"])
    has_half = parts["half"] != ""
    is_time = np.where(has_half, hours <= 12, parts["minutes"] != "")
    hours = np.where(has_half, hours % 12 + 12 * np.isin(parts["half"], ["p", "P"]), hours)
    whole = 3600 * hours + 60 * as_numbers(parts["minutes"]) + as_numbers(parts["seconds"])
    whole[(parts["fraction"] != "") & (parts["seconds"] == "")] /= (
        60  # only seconds have one, as in 3:45.2
    )
    return np.where(is_time, whole + as_numbers(parts["fraction"]), np.nan)


def parse_durations(texts: pa.Array) -> Durations:
    parts = named_groups(texts, _DURATION)
    seconds = seconds_of(parts) + 86_400 * as_numbers(parts["days"])
    has_more = [parts[name] != "" for name in ("days", "seconds", "fraction", "half")]
    return Durations(seconds, ~np.isnan(seconds) & ~np.any(has_more, axis=0))
