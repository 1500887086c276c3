"""SciPy's sparse matrices. A wide one becomes a table of one column, with a whole row in each cell."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

MOST_DENSE_COLUMNS = 1000  # a matrix of up to so many is simply made dense
_KEPT_COLUMNS = 128
_ENTRY = np.dtype([("place", "<i4"), ("value", "<f4")])


class SparseRow(bytes):
    """The matrix's width, and then the row's entries. As bytes, equal rows are found like any others."""


def has_sparse_rows(values: pd.Series) -> bool:
    return values.dtype == object and isinstance(values.iloc[0], SparseRow)


def packed(matrix: Any) -> pd.DataFrame:
    matrix = csr_array(matrix, dtype="f4", copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError(
            f"A sparse X of over {MOST_DENSE_COLUMNS:,} columns cannot have NaN or infinite values."
        )
    entries, width = (
        np.empty(matrix.nnz, _ENTRY),
        np.array([(matrix.shape[1], 0)], _ENTRY).tobytes(),
    )
    entries["place"], entries["value"] = matrix.indices, matrix.data
    rows = np.empty(matrix.shape[0], object)
    rows[:] = [
        SparseRow(width + entries[start:end].tobytes()) for start, end in pairwise(matrix.indptr)
    ]
    return pd.DataFrame({0: pd.Series(rows, dtype=object)})


def unpacked(values: pd.Series) -> csr_array:
    entries = np.frombuffer(b"".join(row[_ENTRY.itemsize :] for row in values), _ENTRY)
    ends = np.cumsum([0, *(len(row) // _ENTRY.itemsize - 1 for row in values)])
    width = int(np.frombuffer(values.iloc[0], _ENTRY, count=1)["place"][0])
    return csr_array((entries["value"].copy(), entries["place"].copy(), ends), (len(values), width))


@dataclass(frozen=True, eq=False)
class SparseColumn:
    """The matrix's columns that are `kept`, as they are, and then its product with `weights`."""

    kind: ClassVar[str] = "sparse"
    name: Hashable
    kept: np.ndarray
    weights: np.ndarray  # the matrix's columns × inputs
    labels: tuple[str, ...]  # of those inputs

    @classmethod
    def fit(cls, name: Hashable, values: pd.Series) -> "SparseColumn":
        """With the fullest columns alone, which needs no target."""
        matrix = unpacked(values)
        fullest = np.argsort(-np.bincount(matrix.indices, minlength=matrix.shape[1]), kind="stable")
        return cls(name, np.sort(fullest[:_KEPT_COLUMNS]), np.zeros((matrix.shape[1], 0), "f4"), ())

    def features(self) -> list[str]:
        return [*map(str, self.kept), *(f"all columns ({label})" for label in self.labels)]

    def encode(self, values: pd.Series, context: object = None) -> np.ndarray:
        matrix = unpacked(values)
        return np.hstack([matrix[:, self.kept].toarray(), matrix @ self.weights])
