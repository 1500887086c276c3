"""Turning whatever the user passed as X into a DataFrame, and finding its columns and rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from mlprga.tables.columns.sparse import MOST_DENSE_COLUMNS, packed


def as_frame(table: Any) -> pd.DataFrame:
    """Return an array, a list, a sparse matrix or another library's table as a DataFrame.

    An array's columns are named 0, 1, 2, and so on. A wide sparse matrix is `packed` in one column.
    """
    if hasattr(table, "to_pandas"):  # Polars and Arrow
        table = table.to_pandas()
    if issparse(table):
        is_wide = table.ndim == 2 and table.shape[1] > MOST_DENSE_COLUMNS
        table = packed(table) if is_wide else table.toarray()
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(_as_matrix(table), copy=False)
    if len(table) == 0:
        raise ValueError(f"X has no rows (shape={table.shape}).")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()].tolist()[0]
        raise ValueError(f"X has more than one column named {name!r}.")
    if any(isinstance(name, np.generic) for name in table.columns.to_numpy()):
        names = [as_builtin(name) for name in table.columns]
        table = table.copy(deep=False)
        table.columns = pd.Index(names, dtype=object, tupleize_cols=False)
    return table


def _as_matrix(table: Any) -> np.ndarray:
    matrix = check_array(
        table, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X"
    )
    # NumPy turns every cell of a list into text if one of them is text.
    is_list_with_text = isinstance(table, list) and matrix.dtype.kind == "U"
    return np.array(table, dtype=object) if is_list_with_text else matrix


def as_builtin(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, so that a message says 1 and not np.int64(1)."""
    return value.item() if isinstance(value, np.generic) else value


def row_hashes(table: pd.DataFrame | pd.Series | np.ndarray) -> np.ndarray:
    """Return a number for each row, which is the same for equal rows."""
    return pd.util.hash_pandas_object(pd.DataFrame(table), index=False).to_numpy()


def is_unnamed(columns: tuple[Hashable, ...]) -> bool:
    """Return whether these column names are only the positions 0, 1, 2, as an array's are."""
    return columns == tuple(range(len(columns)))


def columns_named(
    frame: pd.DataFrame, names: Collection[Hashable], taken: Collection[Hashable] = ()
) -> dict[Hashable, int]:
    """Return the position in `frame` of each of `names` that it has.

    A name that it lacks matches the only column that reads the same: with other spaces, as 2019 for
    "2019", or, failing that, in other letter case. Columns in `taken` match only their own name.
    """
    exact = {name: place for place, name in enumerate(frame.columns)}
    found = {name: exact[name] for name in names if name in exact}
    missing = [name for name in names if name not in exact]
    if not missing:
        return found
    for simplified in (_as_in_a_header, lambda name: _as_in_a_header(name).casefold()):
        alike = defaultdict(list)
        for name in exact.keys() - set(taken):
            alike[simplified(name)].append(exact[name])
        matching = {name: alike[simplified(name)] for name in missing}
        found = {name: places[0] for name, places in matching.items() if len(places) == 1} | found
    return found


def _as_in_a_header(name: Hashable) -> str:
    """Spell a name as a file's header does: a whole float has no ".0", and a date no midnight."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).split())
    return re.sub(r"(?<=\d)(\.0| 00:00:00)$", "", text)


def row_name(values: pd.Series | pd.DataFrame, position: int | np.integer) -> str:
    """Name a row by its index label, for a message: "row 3", or in a file "line 3"."""
    return f"{'line' if values.index.name == 'line' else 'row'} {values.index[position]}"
