"""The schema, which turns a table's cells into a network's inputs.

It is the one path for DataFrames and files alike, in training and at every prediction after.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import CategoricalColumn, all_categories
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.frames import columns_named, is_unnamed
from mlprga.tables.columns.inference import Inferred, LeftOut, infer_column, is_id
from mlprga.tables.columns.kinds import Column
from mlprga.tables.columns.sparse import SparseColumn, has_sparse_rows, packed, unpacked
from mlprga.tables.columns.vocabulary import NOT_FOUND
from mlprga.tables.limits import MOST_COLUMNS, MOST_ENCODED_CELLS, check_limit

_NO_CONVENTIONS = Conventions()
_N_THREADS = 2  # Arrow parses numbers without holding Python's lock
_ROWS_WORTH_THREADS = 50_000


class NewValuesWarning(UserWarning):
    """Some rows have new categories, far values, or gaps where training had none."""


class Encoded(NamedTuple):
    """A table as `Schema.read` returns it."""

    matrix: np.ndarray  # float32, with NaN for gaps
    # For each column of categories, whether each row has a value that it does not know.
    new_categories: dict[Hashable, np.ndarray]


@dataclass(frozen=True)
class Schema:
    """Which of a table's columns are used, and how each becomes inputs. See `infer_schema`.

    The encoded matrix has the inputs of each of `columns` side by side.
    """

    names: tuple[Hashable, ...]  # of all columns, in training order
    columns: tuple[Column, ...]  # those that are used
    flagged: tuple[Hashable, ...]  # those whose inputs are followed by a flag for their gaps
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
        """The width of the wide sparse matrix that training had, or 0 if it had none."""
        return len(self.columns[0].weights) if isinstance(self.columns[0], SparseColumn) else 0

    def features(self) -> list[str]:
        """Return a name for each input."""
        flags = {name: [f"{name} (is missing)"] for name in self.flagged}
        return [
            name
            for column in self.columns
            for name in column.features() + flags.get(column.name, [])
        ]

    def owners(self) -> np.ndarray:
        """Return, for each input, the position in `columns` of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), self.widths)

    def only(self, wanted: np.ndarray) -> "Schema":
        """Return the schema of those of `columns` for which `wanted` is true."""
        return replace(self, columns=tuple(compress(self.columns, wanted)))

    def spelt_as(self, other: "Schema") -> "Schema":
        """Return this schema with the other's spellings of numbers and dates.

        A model that was fitted to the result of `typed_table` never saw how the cells were written.
        With the spellings of the schema that came with it, the model can read the next such file.
        """
        spellings = {
            each.name: each.spelling for each in other.columns if hasattr(each, "spelling")
        }
        columns: list[Any] = list(self.columns)
        for place, column in enumerate(columns):
            if column.name in spellings and hasattr(column, "spelling"):
                columns[place] = replace(column, spelling=spellings[column.name])
        return replace(self, columns=tuple(columns))

    def named(self, frame: pd.DataFrame, estimator_name: str) -> pd.DataFrame:
        """Return new rows under training's column names: 2019 for "2019", or "age" for "Age".

        Where either table has no names, columns go by position. A missing column raises a
        ValueError, which may name the estimator as scikit-learn's does.
        """
        if self.sparse_width or (frame.shape[1] and has_sparse_rows(frame.iloc[:, 0])):
            return self._as_sparse_as_training(frame, estimator_name)
        if set(frame.columns) == set(self.names):
            return frame
        if not is_unnamed(tuple(frame.columns)):
            # A file of an array has the names "0", "1", and so on. If training had an array, any
            # other names say nothing of which column is which.
            had_names = not is_unnamed(self.names)
            wanted = [column.name for column in self.columns] if had_names else self.names
            found = columns_named(frame, wanted, taken=self.names)
            if len(found) == len(wanted):
                names = pd.Index(list(found), dtype=object, tupleize_cols=False)
                return frame.iloc[:, list(found.values())].set_axis(names, axis=1)
            if had_names:
                missing = ", ".join(repr(name) for name in wanted if name not in found)
                raise ValueError(
                    f"The table lacks columns that the model was trained on: {missing}."
                )
        self._check_width(frame.shape[1], estimator_name)
        return frame.set_axis(pd.Index(self.names, tupleize_cols=False), axis=1)

    def _as_sparse_as_training(self, frame: pd.DataFrame, estimator_name: str) -> pd.DataFrame:
        """Pack the rows if training's were packed, and otherwise unpack them."""
        is_packed = has_sparse_rows(frame.iloc[:, 0])
        matrix = unpacked(frame.iloc[:, 0]) if is_packed else frame.to_numpy("f4")
        self._check_width(matrix.shape[1], estimator_name)
        if not self.sparse_width:
            return self.named(pd.DataFrame(matrix.toarray()), estimator_name)
        return frame if is_packed else packed(matrix)

    def _check_width(self, width: int, estimator_name: str) -> None:
        expected = self.sparse_width or len(self.names)
        if width != expected:
            raise ValueError(
                f"X has {width} features, but {estimator_name} is expecting {expected} features "
                "as input."
            )

    def encode(self, frame: pd.DataFrame, conventions: Conventions = _NO_CONVENTIONS) -> np.ndarray:
        """Return the inputs of a table with training's column names: float32, with NaN for gaps."""
        return self.read(frame, conventions).matrix

    def read(
        self, frame: pd.DataFrame, conventions: Conventions, order: Literal["C", "F"] = "C"
    ) -> Encoded:
        """Do as `encode` does, and also say which rows have new categories.

        `order` is the matrix's layout in memory, as in NumPy.
        """
        check_limit(len(frame) * sum(self.widths), MOST_ENCODED_CELLS, "encoded cells")
        matrix = np.empty((len(frame), sum(self.widths)), np.float32, order)
        context = Context(frame, conventions)
        new_categories = {}

        def fill(column: Column, span: slice, values: pd.Series) -> None:
            if isinstance(column, CategoricalColumn):
                positions = all_categories(column).positions(values)
                new_categories[column.name] = positions == NOT_FOUND
                inputs = column.inputs_at(positions)
            else:
                inputs = column.encode(values, context)
            matrix[:, span.start : span.start + inputs.shape[1]] = inputs
            if column.name in self.flagged:
                matrix[:, span.stop - 1] = np.isnan(inputs[:, 0])

        cells = [frame[column.name] for column in self.columns]
        with ThreadPoolExecutor(_N_THREADS) as threads:
            for_each = threads.map if len(frame) >= _ROWS_WORTH_THREADS else map
            list(for_each(fill, self.columns, self.spans, cells))
        return Encoded(matrix, new_categories)


def infer_schema(frame: pd.DataFrame, flag_gaps: bool = False) -> Schema:
    """Decide what each column of a training table holds, and which to leave out.

    This looks at no label, and fixes no mean or scale: those belong to each fold. With `flag_gaps`,
    a column that has gaps gets one more input, which marks them. A column of one value and gaps,
    such as a tick box, gets that in any case.
    """
    return _schema_of(frame, _infer_columns(frame, _NO_CONVENTIONS, kept=()), flag_gaps)


def typed_table(
    frame: pd.DataFrame, conventions: Conventions = _NO_CONVENTIONS, kept: Collection[Hashable] = ()
) -> tuple[pd.DataFrame, Schema]:
    """Return the table with each column parsed and its numeric ids dropped, and its schema.

    This is for a table that is about to be split. In only some of its rows, a rare "3+" could look
    like a stray cell among numbers, or no date might show whether the day comes first. Columns in
    `kept` are never taken for ids.
    """
    found = dict(_infer_columns(frame, conventions, kept))
    arrays = {
        place: (each.values if isinstance(each, Inferred) else frame[name]).array
        for place, (name, each) in enumerate(found.items())
        if each is not LeftOut.ID
    }
    typed = pd.DataFrame(arrays, frame.index, copy=False)
    typed = typed.set_axis(frame.columns[list(arrays)], axis=1)
    return typed, _schema_of(frame, found.items(), flag_gaps=False)


def _infer_columns(
    frame: pd.DataFrame, conventions: Conventions, kept: Collection[Hashable]
) -> Iterator[tuple[Hashable, Inferred | LeftOut]]:
    """Yield each column's name and what it holds; one at a time, so as not to copy a long table."""
    check_limit(frame.shape[1], MOST_COLUMNS, "columns")
    context = Context(frame, conventions)
    # An array's columns were put there by hand, and a single column is all there is to learn from.
    may_have_ids = frame.shape[1] > 1 and not is_unnamed(tuple(frame.columns))
    n_inputs = 0
    for name, values in frame.items():
        found = infer_column(values, context, is_kept=name in kept)
        if isinstance(found, Inferred):
            if not found.varies and not found.has_gaps:
                found = LeftOut.CONSTANT
            elif may_have_ids and name not in kept and is_id(values, found):
                found = LeftOut.ID
            else:
                n_inputs += len(found.column.features())
                check_limit(len(frame) * n_inputs, MOST_ENCODED_CELLS, "encoded cells")
        yield name, found


def _schema_of(
    frame: pd.DataFrame, inferred: Iterable[tuple[Hashable, Inferred | LeftOut]], flag_gaps: bool
) -> Schema:
    columns = []
    flagged = []
    left_out = {}
    for name, found in inferred:
        if isinstance(found, LeftOut):
            left_out[name] = found.value
        else:
            columns.append(found.column)
            if found.has_gaps and (flag_gaps or not found.varies):
                flagged.append(name)
    if not columns:
        reasons = "; ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:5])
        raise ValueError(f"X has no column to learn from: {reasons or 'it has no columns'}.")
    return Schema(tuple(frame.columns), tuple(columns), tuple(flagged), left_out)
