"""Finding rows that are copies of each other, as after a double export or oversampling.

Equal rows need not be copies: where columns have few values, new rows will equal training rows just
as often, and a fair test lets them. Chance repeats the common rows, and leaves near misses, which
differ from them in one column. Copying repeats the rare rows too.
"""

import numpy as np
import pandas as pd

from mlprga.tables.columns.frames import row_hashes

_EXACT_IN_FLOAT32 = 2**24  # whole numbers up to this
_MOST_EXPORTS = 5
_ROWS_TO_SCAN = 1000
_MOST_CLASSES = 20  # with more values, the target is not judged class by class
_FEWEST_COPIES = 4
_FEWEST_DISTINCT_ROWS = 15  # to say that a whole table was repeated


def find_copies(
    X: pd.DataFrame, y: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray | None:
    """Return a number for each row, which only its copies have too; or None if there are none.

    Rows with different targets, or of different groups, are never copies.
    """
    inputs = [_as_a_network_sees_it(values) for _, values in X.items()]
    if len(pd.unique(_summed_hashes(inputs[:3]))) == len(X):  # a quick end for most long tables
        return None
    labels = [pd.Series(each) for each in (y, groups) if each is not None]
    copies = _copies_in(inputs + labels, y, trusts_multiples=True)
    if copies is not None:
        return copies
    # Each export may have a stamp of its own, such as its file's name. A factor of a designed
    # experiment looks so too, and without it every row repeats equally often: that proves nothing.
    unstamped = [values for values in inputs if not _is_in_few_runs(values)]
    if 0 < len(unstamped) < len(inputs):
        return _copies_in(unstamped + labels, y, trusts_multiples=False)
    return None


def _copies_in(
    columns: list[pd.Series], y: np.ndarray, trusts_multiples: bool
) -> np.ndarray | None:
    """Do as `find_copies` does, by these columns.

    With `trusts_multiples`, a table in which every distinct row comes a multiple of n times counts
    as exported n times, however few values its columns have.
    """
    hashes, first_rows, distinct_row, counts = np.unique(
        _summed_hashes(columns), return_index=True, return_inverse=True, return_counts=True
    )
    if len(y) - len(counts) < _FEWEST_COPIES:
        return None
    distinct_columns = [values.iloc[first_rows] for values in columns]
    by_chance, rarity = _expected_repeats(distinct_columns, hashes, counts)
    repeats = counts - 1
    is_copied = _are_copied(repeats, by_chance, rarity)
    labels, classes = pd.factorize(y[first_rows])
    if len(classes) <= _MOST_CLASSES:  # oversampling copies only one class
        for label in range(len(classes)):
            own = labels == label
            is_copied[own] |= _are_copied(repeats[own], by_chance[own], rarity[own])

    may_be_exports = trusts_multiples and len(counts) >= _FEWEST_DISTINCT_ROWS
    n_exports = np.gcd.reduce(counts) if may_be_exports else 1
    n_originals = np.where(is_copied, 1, counts // n_exports)  # among each distinct row's equals
    if (n_originals == counts).all():
        return None
    # Equal rows are dealt to their originals in turn: a second export follows all of the first.
    n_earlier = pd.Series(distinct_row).groupby(distinct_row).cumcount().to_numpy()
    return pd.factorize(distinct_row * len(y) + n_earlier % n_originals[distinct_row])[0]


def _expected_repeats(
    columns: list[pd.Series], hashes: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each distinct row, how many equal rows chance would give, and how rare it is.

    Rarity is the negative logarithm of the row's probability if the columns were independent. They
    seldom are, so the row's near misses give a second estimate, and the greater one counts.
    """
    by_near_misses = np.zeros(len(counts))
    rarity = np.zeros(len(counts))
    seen = set()
    for place, values in enumerate(columns):
        is_numeric = values.dtype.kind in "iuf"
        codes, distinct = pd.factorize(values, sort=is_numeric, use_na_sentinel=False)
        if codes.tobytes() in seen:  # a height in inches says nothing beside the height in metres
            continue
        seen.add(codes.tobytes())
        # The share of the other rows that have the same value in this column.
        share = (np.bincount(codes, counts)[codes] - counts) / np.maximum(counts.sum() - counts, 1)
        share = np.maximum(share, 1 / _n_possible_values(pd.Series(distinct).dropna()))
        rarity -= np.log(share)
        rest_of_row = pd.factorize(hashes - _summed_hashes([values], place))[0]
        n_near_misses = np.bincount(rest_of_row, counts)[rest_of_row] - counts
        expected = n_near_misses * share / np.maximum(1 - share, 0.1)
        by_near_misses = np.maximum(by_near_misses, expected)
    return np.maximum(by_near_misses, counts.sum() * np.exp(-rarity)), rarity


def _are_copied(repeats: np.ndarray, by_chance: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    """Return, for each distinct row, whether copying explains its repeats better than chance."""
    is_rare = (rarity >= np.quantile(rarity, 0.5)) & (by_chance < 1)
    # The rarer half must repeat 1.5 times as often as by chance, plus three standard deviations.
    expected = by_chance[is_rare].sum()
    if repeats[is_rare].sum() < 1.5 * expected + 3 * expected**0.5 + _FEWEST_COPIES:
        return np.zeros(len(repeats), bool)
    # Nearly as many of them must repeat as of all rows, and not just a few.
    is_repeated = repeats > 0
    is_widespread = is_repeated[is_rare].mean() >= max(0.6 * is_repeated.mean(), 0.02)
    return is_widespread & is_repeated & (by_chance < max(1, repeats[is_rare].mean()))


def _n_possible_values(distinct: pd.Series) -> float:
    """Estimate how many values a column could have, from the distinct ones that it has.

    Text could have only those. Numbers could have any on a grid as fine as their closest pair.
    """
    if len(distinct) < 2 or distinct.dtype.kind not in "iufmM":
        return max(len(distinct), 1)
    steps = np.diff(np.sort(pd.to_numeric(distinct).to_numpy(float)))
    is_countable = 0 < steps.min() <= steps.max() < 1e30 * steps.min()
    return steps.sum() / steps.min() + 1 if is_countable else 1e30


def _is_in_few_runs(values: pd.Series) -> bool:
    """Return whether the column has a few values, each in one unbroken run of rows."""
    codes = pd.factorize(values.iloc[:: len(values) // _ROWS_TO_SCAN + 1])[0]
    n_runs = int(np.count_nonzero(np.diff(codes))) + 1
    return 1 < n_runs <= _MOST_EXPORTS and n_runs == len(np.unique(codes))


def _as_a_network_sees_it(values: pd.Series) -> pd.Series:
    """Round floats to float32, where it can hold them: one export may have been through that."""
    if values.dtype.kind == "f" and 1e-30 < values.astype(float).abs().max() < _EXACT_IN_FLOAT32:
        return values.astype("float32")
    return values


def _summed_hashes(columns: list[pd.Series], first_place: int = 0) -> np.ndarray:
    """Hash each row as a sum with a term for each column, so that one can be taken out again."""
    terms = (
        pd.util.hash_array(row_hashes(values) + np.uint64(place))
        for place, values in enumerate(columns, first_place)
    )
    return sum(terms, np.zeros(len(columns[0]), np.uint64))
