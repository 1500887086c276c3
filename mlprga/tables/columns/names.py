"""What a column's name suggests about its values.

Each pattern is searched for in the name's `words_of`. Several list words for time, and they differ
on purpose, since each answers another question: "age" is a MEASURE but no TREND, and "created"
MAY_BE_A_DATE but is neither.
"""

import re
from collections.abc import Hashable

# Whole numbers under these names may be ids.
ID = r"^((.* )?(id|uid)|id .*|(row )?index( \d+| level.*)?|unnamed.*)$"
SERIAL_NUMBER = r"^(.* )?(no|nr|num|number|key|code|serial|ticket|index)$"

# A measure may take every number in a range, or have zeros in front, and yet be no id or code.
MEASURE = (
    r"\b((year|quarter|month|week|day|hour|minute|second)s?|time|date|age|doy|[ym]day|rank|score)\b"
)
# An amount may have zeros in front too.
AMOUNT = r"\b(amount|amt|price|cost|total|balance|qty|quantity|count|weight)\b"

# Numbers that go on rising in new rows, so that a value above training's is not far out.
TREND = (
    r"\b(year|yr|quarter|month|week|day|date|datetime|time|timestamp|period|trend)s?\b|^ts?$| at$"
)

# Numbers that can order the rows in time: by the name alone, or if they also look like dates.
DATE = r"^(date|date ?time|time ?stamp)$"
MAY_BE_A_DATE = (
    r"\b(date|datetime|time|timestamp|ts|epoch|period|at|created|updated|month|yyyymm)\b"
)
# A birthday sorts people by their age, not rows by when they came.
BIRTHDAY = r"birth|\b(born|dob)\b"

# Short texts under these names are free text, or else say who a row is about.
PROSE = (
    r"\b(desc|description|details?|memo|narrative|title|subject|headline|text|comments?|notes?"
    r"|review)\b"
)
PERSON = (
    r"name|address|patient|customer|client|person|employee|member|student|owner|holder|contact"
    r"|player"
)

# The two halves of a place on the map.
LATITUDE = r"\blat(itude)?\b"
LONGITUDE = r"\b(lon|lng|long|longitude)\b"


def words_of(name: Hashable) -> str:
    """Split a name into words in lower case: "createdAt" and "Created_at" give "created at"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(name))).lower() or str(name)


def suggests(name: Hashable, *patterns: str) -> bool:
    """Return whether a column's name matches any of these patterns of this module."""
    return any(re.search(pattern, words_of(name)) for pattern in patterns)
