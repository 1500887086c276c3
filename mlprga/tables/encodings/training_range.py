"""How far training's values went, and how often each column was blank: what new rows are compared with."""

import re
from dataclasses import dataclass

import numpy as np

from mlprga.tables.columns.frames import words_of
from mlprga.tables.columns.kinds import Column
from mlprga.tables.encodings.schema import Schema

_DAYS_AHEAD = 366  # for which a trend goes on
_MOST_SPANS_AHEAD = 2  # or a week of training would be stretched over a year
_NAME_OF_A_TIME = (
    r"\b(year|yr|quarter|month|week|day|date|datetime|time|timestamp|period|trend)s?\b|^ts?$| at$"
)


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """A network's answer grows without end as an input does. So inputs are held between `lowest` and `highest`."""

    lowest: np.ndarray  # for each input of the schema
    highest: np.ndarray
    n_gaps: np.ndarray  # for each column of the schema, the training rows that lacked it
    n_rows: int

    @classmethod
    def of(cls, schema: Schema, matrix: np.ndarray) -> "TrainingRange":
        """An input may lie twice as far from its mean as any in `matrix` did on that side. A time may go on further."""
        least, most = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
        is_known = ~np.isnan(matrix)
        mean = matrix.sum(axis=0, dtype=float, where=is_known) / np.maximum(is_known.sum(axis=0), 1)
        lowest, highest = 2 * least - mean, 2 * most - mean
        for column, span in zip(schema.columns, schema.spans, strict=True):
            first = span.start
            highest[first] = max(
                highest[first], most[first] + _time_ahead(column, most[first] - least[first])
            )
            if column.kind == "category":  # whose inputs come from a table of its own
                lowest[span], highest[span] = -np.inf, np.inf
        n_gaps = np.array([is_blank.sum() for is_blank in blank_cells(schema, matrix)])
        return cls(lowest.astype("f4"), highest.astype("f4"), n_gaps, len(matrix))

    def clip(self, matrix: np.ndarray) -> np.ndarray:
        """In place. A gap stays one."""
        return matrix.clip(self.lowest, self.highest, out=matrix)


def _time_ahead(column: Column, span: float) -> float:
    if column.kind == "date":
        return min(_DAYS_AHEAD, _MOST_SPANS_AHEAD * span)
    return (
        span
        if column.kind == "number" and re.search(_NAME_OF_A_TIME, words_of(column.name))
        else 0.0
    )


def answer_limits(schema: Schema, matrix: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """The least and the most that a regressor may answer: the targets' range again on each side.

    After less than a year of training, a trend needs up to twice that for the next year.
    """
    dates = (
        matrix[:, span.start]
        for column, span in zip(schema.columns, schema.spans, strict=True)
        if column.kind == "date"
    )
    spans = [max(np.nanmax(days) - np.nanmin(days), 1) for days in dates]
    room = np.ptp(targets) * np.clip(_DAYS_AHEAD / min(spans, default=np.inf), 1, _MOST_SPANS_AHEAD)
    return float(targets.min() - room), float(targets.max() + room)


def blank_cells(schema: Schema, matrix: np.ndarray) -> list[np.ndarray]:
    """For each column, the rows in which it says nothing. A text then has no length, which is its last input."""
    return [
        matrix[:, span.stop - 1] == 0 if column.kind == "text" else np.isnan(matrix[:, span.start])
        for column, span in zip(schema.columns, schema.spans, strict=True)
    ]
