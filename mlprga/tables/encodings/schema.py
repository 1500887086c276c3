"""The one path from a table's cells to a network's inputs: for DataFrames and files, in training and ever after."""

from collections.abc import Collection, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn, all_categories
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.frames import columns_named, is_unnamed
from mlprga.tables.columns.inference import Inferred, LeftOut, infer_column, is_id
from mlprga.tables.columns.kinds import Column, DateColumn, NumberColumn
from mlprga.tables.columns.sparse import SparseColumn, has_sparse_rows, packed, unpacked
from mlprga.tables.columns.vocabulary import NOT_FOUND
from mlprga.tables.limits import MOST_COLUMNS, MOST_ENCODED_CELLS, check_limit

_NO_CONVENTIONS = Conventions()
_THREADS, _ROWS_WORTH_THREADS = 2, 50_000  # Arrow parses numbers without holding Python's lock


class NewValuesWarning(UserWarning):
    """Some rows have new categories, far values, or gaps where training had none."""


class Encoded(NamedTuple):
    matrix: np.ndarray  # float32, with NaN for gaps
    new_categories: dict[
        Hashable, np.ndarray
    ]  # for each column of categories, the rows whose value it does not know


@dataclass(frozen=True)
class Schema:
    names: tuple[Hashable, ...]  # of all columns, in training order
    columns: tuple[Column, ...]  # those that are used
    flagged: tuple[Hashable, ...]  # those that are followed by a flag for their gaps
    left_out: dict[Hashable, str]  # those that are not used, each with the reason

    @cached_property
    def widths(self) -> list[int]:
        """How many inputs each of `columns` becomes."""
        return [len(column.features()) + (column.name in self.flagged) for column in self.columns]

    @cached_property
    def spans(self) -> list[slice]:
        """Where the inputs of each of `columns` lie in the encoded matrix."""
        return [slice(start, stop) for start, stop in pairwise([0, *accumulate(self.widths)])]

    @property
    def sparse_width(self) -> int:
        """Of the wide sparse matrix that training had; 0 if it had none."""
        return len(self.columns[0].weights) if isinstance(self.columns[0], SparseColumn) else 0

    def features(self) -> list[str]:
        """A name for each column of the encoded matrix."""
        flags = {name: [f"{name} (is missing)"] for name in self.flagged}
        return [
            name
            for column in self.columns
            for name in column.features() + flags.get(column.name, [])
        ]

    def owners(self) -> np.ndarray:
        """For each column of the encoded matrix, its place in `columns`."""
        return np.repeat(np.arange(len(self.columns)), self.widths)

    def only(self, wanted: np.ndarray) -> "Schema":
        return replace(self, columns=tuple(compress(self.columns, wanted)))

    def spelt_as(self, other: "Schema") -> "Schema":
        """With the spellings of the table that this one's `typed_table` came from."""
        spellings = {
            each.name: each.spelling
            for each in other.columns
            if isinstance(each, NumberColumn | DateColumn)
        }
        columns = (
            replace(each, spelling=spellings.get(each.name, each.spelling))  # type: ignore[arg-type]
            if isinstance(each, NumberColumn | DateColumn)
            else each
            for each in self.columns
        )
        return replace(self, columns=tuple(columns))

    def named(self, frame: pd.DataFrame, reader: str) -> pd.DataFrame:
        """Under training's column names: 2019 for "2019", or "age" for "Age". `reader` is for the error.

        Where either table has no names, columns go by position.
        """
        if self.sparse_width or (frame.shape[1] and has_sparse_rows(frame.iloc[:, 0])):
            return self._as_sparse_as_training(frame, reader)
        given, needed = tuple(frame.columns), [column.name for column in self.columns]
        if set(given) == set(self.names):
            return frame
        if not is_unnamed(given):
            # A file of an array has the names "0", "1", ...; any others say nothing of which column is which.
            wanted = self.names if is_unnamed(self.names) else needed
            if len(found := columns_named(frame, wanted, taken=self.names)) == len(wanted):
                names = pd.Index(list(found), dtype=object, tupleize_cols=False)
                return frame.iloc[:, list(found.values())].set_axis(names, axis=1)
            if not is_unnamed(self.names):
                missing = ", ".join(repr(name) for name in needed if name not in found)
                raise ValueError(
                    f"The table lacks columns that the model was trained on: {missing}."
                )
        if len(given) != len(self.names):
            raise _wrong_width(len(given), reader, len(self.names))
        return frame.set_axis(pd.Index(self.names, tupleize_cols=False), axis=1)

    def _as_sparse_as_training(self, frame: pd.DataFrame, reader: str) -> pd.DataFrame:
        is_sparse = has_sparse_rows(frame.iloc[:, 0])
        matrix = unpacked(frame.iloc[:, 0]) if is_sparse else frame.to_numpy("f4")
        if matrix.shape[1] != (width := self.sparse_width or len(self.names)):
            raise _wrong_width(matrix.shape[1], reader, width)
        if not self.sparse_width:
            return self.named(pd.DataFrame(matrix.toarray()), reader)
        return frame if is_sparse else packed(matrix)

    def encode(self, frame: pd.DataFrame, conventions: Conventions = _NO_CONVENTIONS) -> np.ndarray:
        """Float32, with NaN for gaps. Columns are found by name."""
        return self.read(frame, conventions).matrix

    def read(
        self, frame: pd.DataFrame, conventions: Conventions, order: Literal["C", "F"] = "C"
    ) -> Encoded:
        """As `encode`, and says which rows had new categories. `order` is the matrix's, as in NumPy."""
        check_limit(len(frame) * sum(self.widths), MOST_ENCODED_CELLS, "encoded cells")
        matrix = np.empty((len(frame), sum(self.widths)), np.float32, order)
        context, new_categories = Context(frame, conventions), {}

        def fill(column: Column, span: slice, values: pd.Series) -> None:
            if isinstance(column, CategoryColumn | ManyCategoriesColumn):
                positions = all_categories(column).positions(values)
                new_categories[column.name] = positions == NOT_FOUND
                block = column.inputs_at(positions)
            else:
                block = column.encode(values, context)
            matrix[:, span.start : span.start + block.shape[1]] = block
            if column.name in self.flagged:
                matrix[:, span.stop - 1] = np.isnan(block[:, 0])

        with ThreadPoolExecutor(_THREADS) as threads:
            each = threads.map if len(frame) >= _ROWS_WORTH_THREADS else map
            list(
                each(
                    fill, self.columns, self.spans, [frame[column.name] for column in self.columns]
                )
            )
        return Encoded(matrix, new_categories)


def _wrong_width(given: int, reader: str, expected: int) -> ValueError:
    return ValueError(
        f"X has {given} features, but {reader} is expecting {expected} features as input."
    )


def infer_schema(frame: pd.DataFrame, flag_gaps: bool = False) -> Schema:
    """Looks at no label, and fixes no mean or scale: those belong to each fold.

    A column of one value and gaps, such as a tick box, is flagged even without `flag_gaps`.
    """
    return _schema_of(frame, _inferred(frame, _NO_CONVENTIONS, ()), flag_gaps)


def typed_table(
    frame: pd.DataFrame, conventions: Conventions = _NO_CONVENTIONS, kept: Collection[Hashable] = ()
) -> tuple[pd.DataFrame, Schema]:
    """The table with each column in the dtype of its kind and without its numeric ids, and the schema of all of it.

    For a table that is about to be split: in only some of its rows, a rare "3+" could look like a stray cell
    among numbers, or no date show which order they have. Columns in `kept` are never taken for ids.
    """
    found = dict(_inferred(frame, conventions, kept))
    columns = {
        name: each.values if isinstance(each, Inferred) else frame[name]
        for name, each in found.items()
        if each is not LeftOut.ID
    }
    typed = pd.DataFrame(
        {place: values.array for place, values in enumerate(columns.values())},
        frame.index,
        copy=False,
    )
    schema = _schema_of(frame, iter(found.items()), flag_gaps=False)
    return typed.set_axis(
        frame.columns[[name in columns for name in frame.columns]], axis=1
    ), schema


def _inferred(
    frame: pd.DataFrame, conventions: Conventions, kept: Collection[Hashable]
) -> Iterator[tuple[Hashable, Inferred | LeftOut]]:
    """One at a time, so that a long table is not held twice."""
    check_limit(frame.shape[1], MOST_COLUMNS, "columns")
    context, n_inputs = Context(frame, conventions), 0
    # An array's columns were put there by hand, and a single column is all that there is to learn from.
    may_have_ids = frame.shape[1] > 1 and not is_unnamed(tuple(frame.columns))
    for name, values in frame.items():
        found = infer_column(values, context, is_kept=name in kept)
        if isinstance(found, Inferred) and not (found.varies or found.has_gaps):
            found = LeftOut.CONSTANT
        if (
            isinstance(found, Inferred)
            and may_have_ids
            and name not in kept
            and is_id(values, found)
        ):
            found = LeftOut.ID
        if isinstance(found, Inferred):
            n_inputs += len(found.column.features())
            check_limit(len(frame) * n_inputs, MOST_ENCODED_CELLS, "encoded cells")
        yield name, found


def _schema_of(
    frame: pd.DataFrame, inferred: Iterator[tuple[Any, Inferred | LeftOut]], flag_gaps: bool
) -> Schema:
    columns, flagged, left_out = [], [], {}
    for name, found in inferred:
        if isinstance(found, LeftOut):
            left_out[name] = found.value
        else:
            columns.append(found.column)
            flagged += [name] * (found.has_gaps and (flag_gaps or not found.varies))
    if not columns:
        reasons = "; ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:5])
        raise ValueError(f"X has no column to learn from: {reasons or 'it has no columns'}.")
    return Schema(tuple(frame.columns), tuple(columns), tuple(flagged), left_out)
