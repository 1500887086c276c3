"""Whatever the user passed as X, as a DataFrame."""

import re
import unicodedata
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from mlprga.tables.columns.sparse import MOST_DENSE_COLUMNS, packed


def as_frame(table: Any) -> pd.DataFrame:
    """An array's columns are named 0, 1, 2, ..."""
    if hasattr(table, "to_pandas"):  # Polars and Arrow
        table = table.to_pandas()
    if issparse(table):
        table = (
            packed(table)
            if table.ndim == 2 and table.shape[1] > MOST_DENSE_COLUMNS
            else table.toarray()
        )
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(_as_matrix(table), copy=False)
    if len(table) == 0:
        raise ValueError(f"X has no rows (shape={table.shape}).")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()].tolist()[0]
        raise ValueError(f"X has more than one column named {name!r}.")
    if any(
        isinstance(name, np.generic) for name in table.columns.to_numpy()
    ):  # a message would say np.int64(1)
        names = [name.item() if isinstance(name, np.generic) else name for name in table.columns]
        table = table.copy(deep=False)
        table.columns = pd.Index(names, dtype=object, tupleize_cols=False)
    return table


def _as_matrix(table: Any) -> np.ndarray:
    matrix = check_array(
        table, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X"
    )
    # NumPy turns every cell of a list into text if one of them is text.
    return (
        np.array(table, dtype=object)
        if isinstance(table, list) and matrix.dtype.kind == "U"
        else matrix
    )


def row_hashes(table: pd.DataFrame | pd.Series | np.ndarray) -> np.ndarray:
    """A number for each row, the same for equal rows."""
    return pd.util.hash_pandas_object(pd.DataFrame(table), index=False).to_numpy()


def is_unnamed(columns: tuple[Hashable, ...]) -> bool:
    return columns == tuple(range(len(columns)))


def columns_named(
    frame: pd.DataFrame, names: Collection[Hashable], taken: Collection[Hashable] = ()
) -> dict[Hashable, int]:
    """The position of each of `names` that the table has: as it is, or else as the only column that reads the same.

    Other letter case, other spaces, and 2019 for "2019" read the same. A column whose own name is `taken` does not.
    """
    exact = {name: place for place, name in enumerate(frame.columns)}
    found = {name: exact[name] for name in names if name in exact}
    missing, others = [name for name in names if name not in exact], exact.keys() - set(taken)
    for simplified in (_as_text, lambda name: _as_text(name).casefold()) if missing else ():
        alike: dict[str, list[int]] = {}
        for name in others:
            alike.setdefault(simplified(name), []).append(exact[name])
        found = {
            name: places[0]
            for name in missing
            if len(places := alike.get(simplified(name), [])) == 1
        } | found
    return found


def _as_text(name: Hashable) -> str:
    """As a file's header has it: there a whole float has no ".0", and a date no midnight."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).split())
    return re.sub(r"(?<=\d)(\.0| 00:00:00)$", "", text)


def words_of(name: Hashable) -> str:
    """Both "createdAt" and "Created_at" come out as "created at"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(name))).lower() or str(name)


def row_name(values: pd.Series, position: int | np.integer) -> str:
    """A row by its index label, called "line" where the index is named so."""
    return f"{'line' if values.index.name == 'line' else 'row'} {values.index[position]}"
