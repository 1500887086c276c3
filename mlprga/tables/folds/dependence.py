"""What ties a table's rows to each other: groups, copies and time. Every fold and hold-out is cut by it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import Texts, matches
from mlprga.tables.columns.frames import row_hashes
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.labels import per_row
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.folds.copies import find_copies
from mlprga.tables.folds.time_order import TimeOrder, time_order

FOLDS_ON_TIME = "the folds keep neighbours in time together. time=None shuffles them."


@dataclass(frozen=True, eq=False)
class Dependence:
    """Each field has a value per row. With none of them, the rows are independent."""

    groups: np.ndarray | None = None  # as the user gave them
    copies: np.ndarray | None = None  # a number that a row shares with its copies
    order: TimeOrder | None = None

    @classmethod
    def of(
        cls, frame: pd.DataFrame, y: np.ndarray, schema: Schema | None, groups: Any, time: Any
    ) -> "Dependence":
        """`schema` says which columns to seek copies in: not the ids, since a copy may have one of its own."""
        used = (
            frame
            if schema is None
            else frame[[*(each.name for each in schema.columns), *_names(frame, schema)]]
        )
        groups = read_groups(groups, len(frame))
        copies = find_copies(used, y if y.ndim == 1 else row_hashes(y), groups)
        return cls(groups, copies, time_order(frame, schema, time))

    def clusters(self) -> np.ndarray | None:
        """A number for each row. Rows that share one are of one group, or copies, and are never parted."""
        labels = (
            self.copies if self.groups is None else self.groups
        )  # a row's copies are in its own group
        return None if labels is None else pd.factorize(labels)[0]

    def take(self, rows: np.ndarray) -> "Dependence":
        groups, copies = (
            None if labels is None else labels[rows] for labels in (self.groups, self.copies)
        )
        order = self.order and self.order._replace(times=self.order.times[rows])
        return replace(self, groups=groups, copies=copies, order=order)

    def for_a_search_on(self, rows: np.ndarray) -> "Dependence":
        """As `take`. Where one of two groups is held out for a test, the search can only cut the other one."""
        taken = self.take(rows)
        return (
            replace(taken, groups=None)
            if taken.groups is not None and len(pd.unique(taken.groups)) < 2
            else taken
        )

    def notes(self, on_time: str) -> list[str]:
        """What the user is told. `on_time` says what is done about an order of time."""
        notes = (
            [f"The rows are taken in order of time, by {self.order.source}: {on_time}"]
            if self.order
            else []
        )
        if self.copies is not None:
            count = len(self.copies) - len(np.unique(self.copies))
            notes.append(
                f"{count:,} rows are copies of others. A row and its copies never score each other."
            )
        return notes


def _names(frame: pd.DataFrame, schema: Schema) -> list[Hashable]:
    """The columns that are left out, but tell people or things apart. Unlike ids, most names have no digit."""
    left_out = (
        name for name, reason in schema.left_out.items() if reason in (LeftOut.NAME, LeftOut.RARE)
    )
    return [
        name for name in left_out if matches(Texts.of(frame[name]).distinct, r"\D*").mean() > 0.5
    ]


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    return None if groups is None else per_row(groups, "groups", n_rows).to_numpy()
