"""Rows that are copies of each other, as after a double export or oversampling.

Equal rows need not be copies: where columns have few values, new rows will equal training rows just as often, and
a fair test lets them. The two are told apart by how many equal rows chance would give.
"""

import numpy as np
import pandas as pd

from mlprga.tables.frames import row_hashes

_MOST_PARTS = 8  # that the columns are cut into, so that a wide table takes no more work than a narrow one
_EXACT_IN_FLOAT32 = 2**24  # whole numbers up to this
_MOST_EXPORTS, _ROWS_TO_SCAN = 5, 1000
_MOST_CLASSES = 20  # with more values, the target is not judged class by class
# A class has copies if its rarer rows repeat this many times as often as chance would have it, and by a margin.
_BEYOND_CHANCE, _MARGIN, _FEWEST_COPIES = 1.5, 3, 4  # the margin is in standard deviations
_RARE = (0.1, 1.0)  # two meanings of "rarer", in equal rows by chance: the first is sharper, if any row meets it
_FEWEST_KINDS, _NEARLY_ALL = 15, 0.9  # of distinct rows, to say that a whole table or class was repeated


def find_copies(X: pd.DataFrame, y: np.ndarray) -> np.ndarray | None:
    """A number for each row, which it shares with its copies alone. None if the table has no copies."""
    if (copies := _copies(X, y, may_have_few_values=True)) is not None:
        return copies
    # Each export may have a stamp of its own, such as its file's name. In a designed experiment, a factor looks so too.
    is_stamp = np.array([_is_in_few_runs(column) for _, column in X.items()])
    return _copies(X.loc[:, ~is_stamp], y, may_have_few_values=False) if 0 < is_stamp.sum() < len(is_stamp) else None


def _is_in_few_runs(column: pd.Series) -> bool:
    codes = pd.factorize(column.iloc[:: len(column) // _ROWS_TO_SCAN + 1])[0]
    return 0 < int(np.count_nonzero(np.diff(codes))) == len(np.unique(codes)) - 1 < _MOST_EXPORTS


def _copies(X: pd.DataFrame, y: np.ndarray, may_have_few_values: bool) -> np.ndarray | None:
    if X.shape[1] > _MOST_PARTS and len(pd.unique(_hashed(X.iloc[:, :3]))) == len(X):  # as in most long tables
        return None
    parts = np.array_split(range(X.shape[1]), min(X.shape[1], _MOST_PARTS))
    hashes = pd.DataFrame(dict(enumerate([*(_hashed(X.iloc[:, part]) for part in parts), _hashed(pd.DataFrame(y))])))
    # Equal rows are of one kind. `first` is each kind's first row.
    _, first, kinds, counts = np.unique(_hashed(hashes), return_index=True, return_inverse=True, return_counts=True)
    if len(X) - len(first) < _FEWEST_COPIES:
        return None
    distinct = [column.iloc[first] for _, column in X.items()] + [pd.Series(y[first])]
    # No copy changes its target, so equal inputs with another target show how often rows just coincide.
    has_other_target = _n_equal(_hashed(hashes.iloc[:, :-1]))[first] > counts
    by_chance = np.max(
        [
            _chance_by_columns(distinct, len(X)),
            _chance_by_near_misses(hashes, first, counts),
            has_other_target[counts > 1].mean() * (counts - 1),
        ],
        axis=0,
    )
    labels, classes = pd.factorize(y[first])
    each_class = [labels == label for label in range(len(classes))] if len(classes) <= _MOST_CLASSES else []
    is_copied = _are_copied(counts - 1, by_chance)
    for in_class in each_class:  # oversampling copies one class
        is_copied[in_class] |= _are_copied(counts[in_class] - 1, by_chance[in_class])
        is_copied[in_class] |= may_have_few_values and _is_oversampled(counts[in_class], counts[~in_class])
    set_sizes = np.where(is_copied, counts, _times_repeated(counts) if may_have_few_values else 1)
    if set_sizes.max() == 1:
        return None
    # The rows of a kind are dealt to its sets in turn, since a second export follows the whole of the first.
    n_sets = -(-counts // set_sizes)
    places = pd.Series(kinds).groupby(kinds).cumcount().to_numpy()
    return pd.factorize(kinds * len(X) + places % n_sets[kinds])[0]


def _are_copied(repeats: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
    """For each kind of row, whether copying explains its repeats better than chance does."""
    for limit in _RARE:
        is_rare = by_chance < limit
        allowed = _BEYOND_CHANCE * by_chance[is_rare].sum() + _MARGIN * by_chance[is_rare].sum() ** 0.5
        if repeats[is_rare].sum() >= allowed + _FEWEST_COPIES:
            return (repeats > 0) & (by_chance < max(*_RARE, repeats[is_rare].mean()))
    return np.zeros(len(repeats), bool)


def _is_oversampled(counts: np.ndarray, other_counts: np.ndarray) -> bool:
    """Hardly a row of the smaller class stands alone, where most others do. Chance leaves more single rows there."""
    is_telling = _FEWEST_KINDS <= len(counts) < len(other_counts)
    return bool(is_telling and np.mean(counts > 1) >= _NEARLY_ALL and np.mean(other_counts > 1) < 0.5)


def _times_repeated(counts: np.ndarray) -> int:
    """2 after a double export, however few values the columns have: chance would not make all counts even."""
    commonest = np.bincount(counts).argmax()
    factors = [factor for factor in range(2, commonest + 1) if commonest % factor == 0]
    if len(counts) < _FEWEST_KINDS:
        return 1
    return max((factor for factor in factors if np.mean(counts % factor == 0) >= _NEARLY_ALL), default=1)


def _hashed(frame: pd.DataFrame) -> np.ndarray:
    """Fractions count to float32's digits, as a network sees them: one of the exports may have been through that."""
    largest = {name: column.astype(float).abs().max() for name, column in frame.items() if column.dtype.kind == "f"}
    frame = frame.astype({name: "float32" for name, size in largest.items() if 1e-30 < size < _EXACT_IN_FLOAT32})
    return row_hashes(frame)


def _chance_by_columns(columns: list[pd.Series], n_rows: int) -> np.ndarray:
    """How many rows would equal each of these distinct rows if the columns were independent."""
    expected = np.full(len(columns[0]), float(n_rows))
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        share_of_others = (np.bincount(codes)[codes] - 1) / max(len(codes) - 1, 1)
        expected *= np.maximum(share_of_others, 1 / _n_possible(pd.Series(values).dropna()))
    return expected


def _n_possible(values: pd.Series) -> float:
    """Text could have only the values that it has; numbers, any on a grid as fine as their closest pair."""
    if len(values) < 2 or values.dtype.kind not in "iufmM":
        return max(len(values), 1)
    steps = np.diff(np.sort(pd.to_numeric(values).to_numpy(float)))
    return steps.sum() / steps.min() + 1 if 0 < steps.min() <= steps.max() < np.inf else np.inf


def _chance_by_near_misses(hashes: pd.DataFrame, first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The same, where columns go together: from the rows that differ in just one part of the columns."""
    expected = np.zeros(len(first))
    for part in hashes:
        alike_elsewhere, alike_here = (
            _n_equal(_hashed(columns))[first] - counts for columns in (hashes.drop(columns=part), hashes[[part]])
        )
        expected = np.maximum(expected, alike_elsewhere * alike_here / np.maximum(len(hashes) - counts - alike_here, 1))
    return expected


def _n_equal(values: np.ndarray) -> np.ndarray:
    codes = pd.factorize(values)[0]
    return np.bincount(codes)[codes]
