"""What a model remembers of its training rows, to hold new rows and its answers within bounds."""

from dataclasses import dataclass

import numpy as np

from mlprga.tables.columns import names
from mlprga.tables.encodings.schema import Schema

_DAYS_AHEAD = 366  # for which a trend goes on
_MOST_SPANS_AHEAD = 2  # or a week of training would be stretched over a year


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """How far each input may go, and how often each column was blank in training.

    A network's answer grows without end as an input does, so new rows are clipped to this range.
    """

    lowest: np.ndarray  # for each input of the schema
    highest: np.ndarray
    n_gaps: np.ndarray  # for each column of the schema, the number of training rows that lacked it
    n_rows: int

    @classmethod
    def of(cls, schema: Schema, matrix: np.ndarray) -> "TrainingRange":
        """Measure the encoded training rows.

        An input may lie twice as far from its mean as any in `matrix` did on that side. A date, or
        a number that is named as a time, may go on further into the future.
        """
        least = np.fmin.reduce(matrix)
        most = np.fmax.reduce(matrix)
        is_known = ~np.isnan(matrix)
        mean = matrix.sum(axis=0, dtype=float, where=is_known) / np.maximum(is_known.sum(axis=0), 1)
        lowest = 2 * least - mean
        highest = 2 * most - mean
        for column, span in zip(schema.columns, schema.spans, strict=True):
            first = span.start
            if column.kind == "category":  # whose inputs come from a table of its own
                lowest[span] = -np.inf
                highest[span] = np.inf
                continue
            ahead = 0.0
            if column.kind == "date":
                ahead = min(_DAYS_AHEAD, _MOST_SPANS_AHEAD * (most[first] - least[first]))
            elif column.kind == "number" and names.suggests(column.name, names.TREND):
                ahead = most[first] - least[first]
            highest[first] = max(highest[first], most[first] + ahead)
        n_gaps = np.array([is_blank.sum() for is_blank in blank_cells(schema, matrix)])
        return cls(lowest.astype("f4"), highest.astype("f4"), n_gaps, len(matrix))

    def clip(self, matrix: np.ndarray) -> np.ndarray:
        """Clip encoded rows to the range, in place, and return them. A gap stays a gap."""
        return matrix.clip(self.lowest, self.highest, out=matrix)


def answer_limits(schema: Schema, matrix: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Return the least and the most that a regressor may answer.

    The targets' range is widened by itself on each side. After less than a year of training, a
    trend needs up to twice that for the next year.
    """
    dates = [
        matrix[:, span.start]
        for column, span in zip(schema.columns, schema.spans, strict=True)
        if column.kind == "date"
    ]
    n_days = min((max(np.nanmax(days) - np.nanmin(days), 1) for days in dates), default=np.inf)
    room = np.ptp(targets) * np.clip(_DAYS_AHEAD / n_days, 1, _MOST_SPANS_AHEAD)
    return float(targets.min() - room), float(targets.max() + room)


def blank_cells(schema: Schema, matrix: np.ndarray) -> list[np.ndarray]:
    """Return, for each column of the schema, whether it is blank in each encoded row."""
    # A blank text has no NaN, but a length of 0, which is its last input.
    return [
        matrix[:, span.stop - 1] == 0 if column.kind == "text" else np.isnan(matrix[:, span.start])
        for column, span in zip(schema.columns, schema.spans, strict=True)
    ]
