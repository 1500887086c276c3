"""Parsing times of day and durations, such as 3:56 PM, 1:02:13 and 50:09, into seconds."""

import numpy as np
import pyarrow as pa

from mlprga.tables.columns.cells import as_numbers, named_groups

TIME = (
    r"(?P<hours>\d{1,9})(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>[.,]\d+)?)?"
    r"\s?(?:(?P<am_pm>[AaPp])\.?[Mm]\.?)?"
)


def seconds_of(parts: dict[str, np.ndarray]) -> np.ndarray:
    """Return the seconds that the groups of `TIME` stand for. A lone number is no time: NaN."""
    hours = as_numbers(parts["hours"])
    has_am_pm = parts["am_pm"] != ""
    is_time = np.where(has_am_pm, hours <= 12, parts["minutes"] != "")
    hours = np.where(has_am_pm, hours % 12 + 12 * np.isin(parts["am_pm"], ["p", "P"]), hours)
    whole = 3600 * hours + 60 * as_numbers(parts["minutes"]) + as_numbers(parts["seconds"])
    # Only seconds have a fraction, so 3:45.2 is minutes and seconds.
    whole[(parts["fraction"] != "") & (parts["seconds"] == "")] /= 60
    return np.where(is_time, whole + as_numbers(parts["fraction"]), np.nan)


def parse_durations(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's seconds, or NaN if it is no duration; and whether it is a short time.

    A short time is one like 50:09. It is read here as hours and minutes, but it may be minutes and
    seconds.
    """
    parts = named_groups(texts, rf"(?:(?P<days>-?\d+) days?,? \+?)?{TIME}")
    seconds = seconds_of(parts) + 86_400 * as_numbers(parts["days"])
    has_more = [parts[name] != "" for name in ("days", "seconds", "fraction", "am_pm")]
    return seconds, ~np.isnan(seconds) & ~np.any(has_more, axis=0)
