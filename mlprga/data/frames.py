"""Whatever the user passed as X, as a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array


def as_frame(table: Any) -> pd.DataFrame:
    """An array's columns are named 0, 1, 2, ..."""
    if hasattr(table, "to_pandas"):  # Polars and Arrow
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(_as_matrix(table), copy=False)
    if len(table) == 0:
        raise ValueError(f"X has no rows (shape={table.shape}).")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"X has more than one column named {name!r}.")
    return table


def _as_matrix(table: Any) -> np.ndarray:
    matrix = check_array(table, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X")
    # NumPy turns every cell of a list into text if one of them is text.
    return np.array(table, dtype=object) if isinstance(table, list) and matrix.dtype.kind == "U" else matrix


def row_name(values: pd.Series, position: int | np.integer) -> str:
    """A row by its index label, called "line" where the index is named so."""
    return f"{'line' if values.index.name == 'line' else 'row'} {values.index[position]}"
