"""Rows that are copies of each other, as after a double export or oversampling.

Equal rows need not be copies: where columns have few values, new rows will equal training rows just as often, and
a fair test lets them. Chance repeats the common rows, and leaves others that differ from them in one column.
Copying repeats the rare rows too.
"""

import numpy as np
import pandas as pd

from mlprga.tables.columns.frames import row_hashes

_EXACT_IN_FLOAT32 = 2**24  # whole numbers up to this
_MOST_EXPORTS, _ROWS_TO_SCAN = 5, 1000
_MOST_CLASSES = 20  # with more values, the target is not judged class by class
# A class has copies if its rarer rows repeat this many times as often as chance would have it, and by a margin.
_BEYOND_CHANCE, _MARGIN, _FEWEST_COPIES = 1.5, 3, 4  # the margin is in standard deviations
_RARE_SHARE = 0.5  # of the distinct rows
_AS_OFTEN, _LEAST_SHARE = (
    0.6,
    0.02,
)  # they must also repeat nearly as often as all rows do, and not just a few
_FEWEST_KINDS = 15  # of distinct rows, to say that a whole table was repeated


def find_copies(
    X: pd.DataFrame, y: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray | None:
    """A number for each row, which it shares with its copies alone; or None. Rows of two groups are never copies."""
    inputs = [_as_a_network_sees_it(values) for _, values in X.items()]
    if len(pd.unique(_hashed(inputs[:3]))) == len(X):  # as in most long tables
        return None
    labels = [pd.Series(each) for each in (y, groups) if each is not None]
    if (copies := _copies(inputs + labels, y, may_have_few_values=True)) is not None:
        return copies
    # Each export may have a stamp of its own, such as its file's name. In a designed experiment, a factor looks so too.
    unstamped = [values for values in inputs if not _is_in_few_runs(values)]
    return (
        _copies(unstamped + labels, y, may_have_few_values=False)
        if 0 < len(unstamped) < len(inputs)
        else None
    )


def _copies(
    columns: list[pd.Series], y: np.ndarray, may_have_few_values: bool
) -> np.ndarray | None:
    # Equal rows are of one kind. `first` is each kind's first row.
    hashes, first, kinds, counts = np.unique(_hashed(columns), True, True, True)
    if len(y) - len(first) < _FEWEST_COPIES:
        return None
    by_chance, rarity = _expected_repeats(
        [values.iloc[first] for values in columns], hashes, counts
    )
    is_copied = _are_copied(counts - 1, by_chance, rarity)
    labels, classes = pd.factorize(y[first])
    for label in range(
        len(classes) if len(classes) <= _MOST_CLASSES else 0
    ):  # oversampling copies one class
        in_class = labels == label
        is_copied[in_class] |= _are_copied(
            (counts - 1)[in_class], by_chance[in_class], rarity[in_class]
        )
    # After a double export all counts are even, however few values the columns have.
    n_exports = np.gcd.reduce(counts) if may_have_few_values and len(counts) >= _FEWEST_KINDS else 1
    n_sets = np.where(is_copied, 1, counts // n_exports)
    if (n_sets == counts).all():
        return None
    # The rows of a kind are dealt to its sets in turn, since a second export follows the whole of the first.
    places = pd.Series(kinds).groupby(kinds).cumcount().to_numpy()
    return pd.factorize(kinds * len(y) + places % n_sets[kinds])[0]


def _expected_repeats(
    columns: list[pd.Series], hashes: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each of these distinct rows, how many equal ones chance would give; and how rare its values are."""
    by_near_misses, rarity = np.zeros(len(counts)), np.zeros(len(counts))
    seen = set()
    for place, values in enumerate(columns):
        codes, distinct = pd.factorize(
            values, sort=values.dtype.kind in "iuf", use_na_sentinel=False
        )
        if codes.tobytes() in seen:  # a height in inches says nothing beside the height in metres
            continue
        seen.add(codes.tobytes())
        share = np.maximum(
            (np.bincount(codes, counts)[codes] - counts) / np.maximum(counts.sum() - counts, 1),
            1 / _n_possible(pd.Series(distinct).dropna()),
        )
        rarity -= np.log(share)
        elsewhere = pd.factorize(hashes - _hashed([values], place))[0]
        near_misses = np.bincount(elsewhere, counts)[elsewhere] - counts
        by_near_misses = np.maximum(
            by_near_misses, near_misses * share / np.maximum(1 - share, 0.1)
        )
    return np.maximum(by_near_misses, counts.sum() * np.exp(-rarity)), rarity


def _are_copied(repeats: np.ndarray, by_chance: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    """For each kind of row, whether copying explains its repeats better than chance does."""
    is_rare = (rarity >= np.quantile(rarity, 1 - _RARE_SHARE)) & (by_chance < 1)
    expected = by_chance[is_rare].sum()
    if (
        repeats[is_rare].sum()
        < _BEYOND_CHANCE * expected + _MARGIN * expected**0.5 + _FEWEST_COPIES
    ):
        return np.zeros(len(repeats), bool)
    is_repeated = repeats > 0
    is_even = is_repeated[is_rare].mean() >= max(_AS_OFTEN * is_repeated.mean(), _LEAST_SHARE)
    return is_even & is_repeated & (by_chance < max(1, repeats[is_rare].mean()))


def _n_possible(values: pd.Series) -> float:
    """Text could have only the values that it has; numbers, any on a grid as fine as their closest pair."""
    if len(values) < 2 or values.dtype.kind not in "iufmM":
        return max(len(values), 1)
    steps = np.diff(np.sort(pd.to_numeric(values).to_numpy(float)))
    return (
        steps.sum() / steps.min() + 1
        if 0 < steps.min() <= steps.max() < 1e30 * steps.min()
        else 1e30
    )


def _is_in_few_runs(values: pd.Series) -> bool:
    codes = pd.factorize(values.iloc[:: len(values) // _ROWS_TO_SCAN + 1])[0]
    return 0 < int(np.count_nonzero(np.diff(codes))) == len(np.unique(codes)) - 1 < _MOST_EXPORTS


def _as_a_network_sees_it(values: pd.Series) -> pd.Series:
    """Fractions count to float32's digits: one of the exports may have been through that."""
    is_in_range = (
        values.dtype.kind == "f" and 1e-30 < values.astype(float).abs().max() < _EXACT_IN_FLOAT32
    )
    return values.astype("float32") if is_in_range else values


def _hashed(columns: list[pd.Series], first_place: int = 0) -> np.ndarray:
    """A sum with a term for each column, so that one can be taken out again."""
    terms = (
        row_hashes(values) + np.uint64(place) for place, values in enumerate(columns, first_place)
    )
    return sum(map(pd.util.hash_array, terms), np.zeros(len(columns[0]), np.uint64))
