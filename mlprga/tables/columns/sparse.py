"""SciPy's sparse matrices as tables.

A wide matrix is packed into a DataFrame of one column, with a whole row in each cell. It can then
be split, compared and encoded like any other table, and is never made dense.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

MOST_DENSE_COLUMNS = 1000  # a matrix of up to so many is simply made dense
_KEPT_COLUMNS = 128
_ENTRY = np.dtype([("column", "<i4"), ("value", "<f4")])


class SparseRow(bytes):
    """A row of a sparse matrix, as bytes, so that equal rows are found as equal cells are.

    It is an array of `_ENTRY`: the first holds the matrix's width, and the others the row's values.
    """


def has_sparse_rows(values: pd.Series) -> bool:
    """Return whether the column is one that `packed` made."""
    return values.dtype == object and isinstance(values.iloc[0], SparseRow)


def packed(matrix: Any) -> pd.DataFrame:
    """Return a sparse or dense matrix as a DataFrame with one column of `SparseRow`."""
    matrix = csr_array(matrix, dtype="f4", copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError(
            f"A sparse X of over {MOST_DENSE_COLUMNS:,} columns cannot have NaN or infinite values."
        )
    width = np.array([(matrix.shape[1], 0)], _ENTRY).tobytes()
    entries = np.empty(matrix.nnz, _ENTRY)
    entries["column"] = matrix.indices
    entries["value"] = matrix.data
    rows = [
        SparseRow(width + entries[start:end].tobytes()) for start, end in pairwise(matrix.indptr)
    ]
    return pd.Series(rows, dtype=object).to_frame()


def unpacked(values: pd.Series) -> csr_array:
    """Return the float32 matrix that a column of `SparseRow` stands for."""
    entries = np.frombuffer(b"".join(row[_ENTRY.itemsize :] for row in values), _ENTRY)
    ends = np.cumsum([0, *(len(row) // _ENTRY.itemsize - 1 for row in values)])
    shape = (len(values), int(np.frombuffer(values.iloc[0], _ENTRY, count=1)["column"][0]))
    return csr_array((entries["value"].copy(), entries["column"].copy(), ends), shape)


@dataclass(frozen=True, eq=False)
class SparseColumn:
    """A packed matrix. Its inputs are its `kept` columns, and then its product with `weights`."""

    kind: ClassVar[str] = "sparse"
    name: Hashable
    kept: np.ndarray
    weights: np.ndarray  # the matrix's columns × inputs
    labels: tuple[str, ...]  # of those inputs

    @classmethod
    def fit(cls, name: Hashable, values: pd.Series) -> "SparseColumn":
        """Make a column that only keeps the matrix's fullest columns, which needs no target."""
        matrix = unpacked(values)
        fullest = np.argsort(-np.bincount(matrix.indices, minlength=matrix.shape[1]), kind="stable")
        no_weights = np.zeros((matrix.shape[1], 0), "f4")
        return cls(name, np.sort(fullest[:_KEPT_COLUMNS]), no_weights, labels=())

    def features(self) -> list[str]:
        return [*map(str, self.kept), *(f"all columns ({label})" for label in self.labels)]

    def encode(self, values: pd.Series, context: object) -> np.ndarray:
        matrix = unpacked(values)
        return np.hstack([matrix[:, self.kept].toarray(), matrix @ self.weights])
