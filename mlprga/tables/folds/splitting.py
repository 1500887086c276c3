"""Cutting rows into folds for cross-validation, by a number or by any scikit-learn splitter."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.model_selection import StratifiedGroupKFold

from mlprga.tables.columns.labels import per_row
from mlprga.tables.columns.targets import strata_of_targets
from mlprga.tables.encodings.table import Table
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.time_order import TimeOrder

Split = tuple[np.ndarray, np.ndarray]  # the positions of a fold's training rows and test rows


def make_folds(
    cv: Any, table: Table, frame: pd.DataFrame, y: Any, dependence: Dependence, seed: int
) -> list[Split]:
    """Return the folds of a search, as rows of `table`.

    `cv` is a number of folds, a splitter, or a list of splits. Like `dependence`, it is about the
    rows of the user's own `frame` and `y`.
    """
    if isinstance(cv, Integral):
        positions, first = np.unique(table.sources, return_index=True)
        strata = strata_of_targets(table.targets[first], table.n_classes > 0)
        splits = k_folds(strata, int(cv), seed, dependence.take(positions))
        splits = [(positions[train], positions[test]) for train, test in splits]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        y = table.given_targets if table.target_names else per_row(y, "y", len(frame)).to_numpy()
        splits = checked_splits(cv.split(frame, y, dependence.groups), len(frame), dependence)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        # Rows that were chosen one by one stay where they are, even if they are copies.
        splits = checked_splits(cv, len(frame), replace(dependence, copies=None))
    else:
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test); got {cv!r}."
        )
    return _usable((table.rows_from(train), table.rows_from(test)) for train, test in splits)


def is_shuffled(cv: Any, dependence: Dependence) -> bool:
    """Return whether every fold of `cv` holds out a like share of the rows, at random."""
    if isinstance(cv, Integral | None):
        return dependence.order is None
    return getattr(cv, "shuffle", False) is True


def k_folds(strata: np.ndarray, n_folds: int, seed: int, dependence: Dependence) -> list[Split]:
    """Return folds that hold out every row once, and part no group and no copies.

    In order of time, a row is held out with its neighbours. Otherwise the folds are shuffled, and
    each gets its share of every stratum. With too few rows or groups, there are fewer folds.
    """
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2; got {n_folds}.")
    clusters = dependence.clusters()
    if dependence.order:
        # The latest rows come first: that fold judges best whether to prune, and the last fold's
        # network has then learnt from them.
        folds = -(_share_before(dependence.order.times, dependence) * n_folds).astype(int)
    elif clusters is None:
        folds = _deal(strata, n_folds, seed)
    elif dependence.groups is None:  # copies have the same class, so they are dealt as one row
        _, first_rows = np.unique(clusters, return_index=True)
        folds = _deal(strata[first_rows], n_folds, seed)[clusters]
    else:
        folds = _deal_groups(strata, n_folds, seed, clusters)
    return _holding_out_each(folds)


def latest_rows(
    n_folds: int, share: float, targets: np.ndarray, order: TimeOrder, dependence: Dependence
) -> list[Split]:
    """Return folds that test on the latest `share` of the rows, and train only on earlier ones.

    Those rows are cut into `n_folds` periods. A period is skipped if it has no rows, or if the rows
    before it all have the same target.
    """
    places = _share_before(order.times, dependence)
    splits = []
    for start, end in pairwise(np.linspace(min(1 - share, places.max()), 1, n_folds + 1)):
        is_train = places < start
        is_test = (start <= places) & (places < end)
        if not is_test.any():  # many rows are of one time
            continue
        # A group's rows may lie on both sides of the start. Those on the wrong side are left out.
        is_early = order.times < np.sort(order.times)[is_train.sum()]
        if (~is_test & is_early).any() and (is_test & ~is_early).any():
            is_train = ~is_test & is_early
            is_test &= ~is_early
        if len(np.unique(targets[is_train], axis=0)) > 1:
            splits.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    if not splits:
        raise ValueError(
            f"The rows are taken in order of time, by {order.source}, and the earlier ones all "
            "have the same target. If that order means nothing, give time=None "
            "(on the command line, --shuffle)."
        )
    return splits


def _share_before(times: np.ndarray, dependence: Dependence) -> np.ndarray:
    """Return the share of the rows that come before each one.

    It is the same for rows of one time, and for those of one cluster, which go by their mean time.
    """
    clusters = dependence.clusters()
    if clusters is not None:
        times = np.bincount(clusters, times) / np.bincount(clusters)
        if dependence.groups is not None:  # they may all span the same time, so ties are broken
            _check_several_groups(len(times))
            times = rankdata(times, "ordinal")
        times = times[clusters]
    if np.ptp(times) == 0:
        raise ValueError(
            "All the rows to learn from are of one time, so none can be held out as another time."
        )
    return (rankdata(times) - 0.5) / len(times)


def as_blocks(folds: list[Split], n_rows: int) -> list[Split]:
    """Turn any folds into ones that hold out every row exactly once.

    A row goes to the first fold that tests it. The rows that none tests make one more fold.
    """
    blocks = np.full(n_rows, len(folds))
    for number, (_, test) in reversed(list(enumerate(folds))):
        blocks[test] = number
    return _holding_out_each(blocks)


def _holding_out_each(folds: np.ndarray) -> list[Split]:
    """Turn each row's fold number into splits, in the order of the numbers."""
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)
    ]


def subsampled(folds: list[Split], table: Table, most_rows: int, seed: int) -> list[Split]:
    """Return the same folds over a stratified sample of about `most_rows` of the table.

    Where the folds hold out only some rows, more of those are kept: up to `most_rows` in all.
    """
    strata = table.strata
    counts = np.bincount(strata)
    ranks = np.empty(len(strata), int)  # of each row, at random, within its stratum
    ranks[_shuffled_by_stratum(strata, [seed, 1])] = np.concatenate([*map(np.arange, counts)])
    n_held_out = sum(len(test) for _, test in folds)
    may_train = ranks < (most_rows / len(strata) * counts)[strata]
    may_test = may_train | (ranks < (most_rows / n_held_out * counts)[strata])
    return _usable((train[may_train[train]], test[may_test[test]]) for train, test in folds)


def checked_splits(given: Iterable[Split], n_rows: int, dependence: Dependence) -> list[Split]:
    """Check a user's folds, and move every copy to the side that its first row is on.

    A side may be given as positions or as a mask, and comes back as positions.
    """
    rows = np.arange(n_rows)
    groups = dependence.groups
    clusters = None if dependence.copies is None else dependence.clusters()
    splits = []
    for given_train, given_test in given:
        train = rows[np.asarray(given_train)]
        test = rows[np.asarray(given_test)]
        if np.isin(test, train).any():
            raise ValueError("cv gave a fold that scores rows it trains on.")
        if groups is not None and pd.Index(groups[test]).isin(groups[train]).any():
            raise ValueError(
                "cv puts rows of one group on both sides of a fold. "
                "Use a number, or a splitter such as GroupKFold."
            )
        splits.append((train, test) if clusters is None else _reunited(train, test, clusters))
    return _usable(splits)


def _reunited(train: np.ndarray, test: np.ndarray, clusters: np.ndarray) -> Split:
    """Return the split with each cluster wholly on the side of its first row."""
    rows = np.sort(np.concatenate([train, test]))
    _, first, inverse = np.unique(clusters[rows], return_index=True, return_inverse=True)
    is_test = np.isin(rows[first], test)[inverse]
    return rows[~is_test], rows[is_test]


def _usable(folds: Iterable[Split]) -> list[Split]:
    """Return the folds that have rows on both sides, and raise if there are none."""
    usable = [(train, test) for train, test in folds if len(train) and len(test)]
    if not usable:
        raise ValueError(
            "cv gave no fold with both training and test rows. A generator can be used only once."
        )
    return usable


def _shuffled_by_stratum(strata: np.ndarray, seed: int | list[int]) -> np.ndarray:
    """Return the rows sorted by stratum, and in random order within each."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _deal(strata: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Dealing them like cards spreads even the rarest stratum evenly."""
    folds = np.empty(len(strata), int)
    folds[_shuffled_by_stratum(strata, seed)] = np.arange(len(strata)) % n_folds
    return folds


def _deal_groups(strata: np.ndarray, n_folds: int, seed: int, groups: np.ndarray) -> np.ndarray:
    """Return each row's fold, with every group in one. `groups` are numbered from 0."""
    n_groups = int(groups.max()) + 1
    _check_several_groups(n_groups)
    n_folds = min(n_folds, n_groups)
    if np.bincount(strata).max() < n_folds:  # too few rows to stratify
        strata = np.zeros_like(strata)
    # Shuffled here, because before scikit-learn 1.8 the splitter's own shuffle loses the strata.
    groups = np.random.default_rng(seed).permutation(n_groups)[groups]
    folds = np.empty(len(strata), int)
    # The splitter warns of classes that have fewer rows than there are folds.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        splits = StratifiedGroupKFold(n_folds).split(strata, strata, groups)
        for fold, (_, test) in enumerate(splits):
            folds[test] = fold
    return folds


def _check_several_groups(n_groups: int) -> None:
    if n_groups < 2:
        raise ValueError("groups has only one value, so no group can be held out.")
