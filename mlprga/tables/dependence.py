"""What ties a table's rows to each other: groups, copies and time. Every fold and hold-out is cut by it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mlprga.tables.copies import find_copies
from mlprga.tables.frames import row_hashes
from mlprga.tables.labels import per_row
from mlprga.tables.schema import Schema
from mlprga.tables.time_order import TimeOrder, time_order

FOLDS_ON_TIME = "the folds keep neighbours in time together. time=None shuffles them."


@dataclass(frozen=True, eq=False)
class Dependence:
    """Each field has a value per row. With none of them, the rows are independent."""

    groups: np.ndarray | None = None  # as the user gave them
    copies: np.ndarray | None = None  # a number that a row shares with its copies
    order: TimeOrder | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, y: np.ndarray, schema: Schema | None, groups: Any, time: Any) -> "Dependence":
        """Copies are sought in the columns that the schema uses, since a copy may have an id of its own."""
        used = frame if schema is None else frame[[column.name for column in schema.columns]]
        return cls(
            read_groups(groups, len(frame)),
            find_copies(used, y if y.ndim == 1 else row_hashes(y)),
            time_order(frame, schema, time),
        )

    def clusters(self) -> np.ndarray | None:
        """A number for each row. Rows that share one are of one group, or copies, and are never parted."""
        if self.groups is None or self.copies is None:
            labels = self.copies if self.groups is None else self.groups
            return None if labels is None else pd.factorize(labels)[0]
        groups, size = pd.factorize(self.groups)[0], len(self.groups)
        links = coo_array((np.ones(size), (groups, size + pd.factorize(self.copies)[0])), (2 * size, 2 * size))
        clusters = pd.factorize(connected_components(links, directed=False)[1][groups])[0]
        if groups.any() and not clusters.any():
            raise ValueError("Copied rows join all the groups, so no group can be held out. Remove the copies.")
        return clusters

    def take(self, rows: np.ndarray) -> "Dependence":
        groups, copies = (None if labels is None else labels[rows] for labels in (self.groups, self.copies))
        order = self.order and self.order._replace(times=self.order.times[rows])
        return replace(self, groups=groups, copies=copies, order=order)

    def notes(self, on_time: str) -> list[str]:
        """What the user is told. `on_time` says what is done about an order of time."""
        notes = [f"The rows are taken in order of time, by {self.order.source}: {on_time}"] if self.order else []
        if self.copies is not None:
            count = len(self.copies) - len(np.unique(self.copies))
            notes.append(f"{count:,} rows are copies of others. A row and its copies never score each other.")
        return notes


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    return None if groups is None else per_row(groups, "groups", n_rows).to_numpy()
