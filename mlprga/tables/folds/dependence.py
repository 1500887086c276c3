"""What ties a table's rows to each other: groups, copies and time.

Every fold and hold-out respects these ties, or its score would be too good.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.frames import row_hashes
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.labels import per_row
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.folds.copies import find_copies
from mlprga.tables.folds.time_order import TimeOrder, time_order

# For `Dependence.notes`: what a search's folds do about an order of time.
FOLDS_ON_TIME = "the folds keep neighbours in time together. time=None shuffles them."


@dataclass(frozen=True, eq=False)
class Dependence:
    """The ties between a table's rows. Each field has a value per row, or is None for no ties."""

    groups: np.ndarray | None = None  # as the user gave them
    copies: np.ndarray | None = None  # a number that only a row and its copies have
    order: TimeOrder | None = None

    @classmethod
    def of(
        cls, frame: pd.DataFrame, y: np.ndarray, schema: Schema | None, groups: Any, time: Any
    ) -> "Dependence":
        """Find the ties in a table, given the user's arguments `groups` and `time`.

        Copies are sought in the columns that `schema` uses, and in names, but not in ids: a copy
        may have an id of its own. Without a schema, all columns count.
        """
        compared = frame if schema is None else frame[_columns_to_compare(frame, schema)]
        if groups is not None:
            groups = per_row(groups, "groups", len(frame)).to_numpy()
        copies = find_copies(compared, y if y.ndim == 1 else row_hashes(y), groups)
        return cls(groups, copies, time_order(frame, schema, time))

    def clusters(self) -> np.ndarray | None:
        """Return each row's cluster, numbered from 0, or None if every row stands alone.

        A cluster is a group or, without groups, a row and its copies. No fold parts a cluster.
        """
        # A row's copies are always in its own group.
        labels = self.copies if self.groups is None else self.groups
        return None if labels is None else pd.factorize(labels)[0]

    def take(self, rows: np.ndarray) -> "Dependence":
        """Return the ties among these rows."""
        return Dependence(
            groups=None if self.groups is None else self.groups[rows],
            copies=None if self.copies is None else self.copies[rows],
            order=self.order and self.order._replace(times=self.order.times[rows]),
        )

    def for_a_search_on(self, rows: np.ndarray) -> "Dependence":
        """Do as `take` does, but forget the groups if only one is left.

        Where one of two groups is held out for a test, the search can only cut the other one.
        """
        taken = self.take(rows)
        has_one_group = taken.groups is not None and len(pd.unique(taken.groups)) < 2
        return replace(taken, groups=None) if has_one_group else taken

    def notes(self, on_time: str) -> list[str]:
        """Return sentences that tell the user of the ties. `on_time` says what an order changes."""
        notes = []
        if self.order:
            notes.append(f"The rows are taken in order of time, by {self.order.source}: {on_time}")
        if self.copies is not None:
            count = len(self.copies) - len(np.unique(self.copies))
            notes.append(
                f"{count:,} rows are copies of others. A row and its copies never score each other."
            )
        return notes


def _columns_to_compare(frame: pd.DataFrame, schema: Schema) -> list[Hashable]:
    """List the columns that are used, and the left-out names that tell people or things apart."""
    columns = [column.name for column in schema.columns]
    for name, reason in schema.left_out.items():
        may_be_names = reason in (LeftOut.NAME, LeftOut.RARE)
        # Unlike ids, most names have no digit.
        if may_be_names and Texts.of(frame[name]).match(r"\D*").mean() > 0.5:
            columns.append(name)
    return columns
