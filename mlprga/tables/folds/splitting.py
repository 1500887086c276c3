"""Cross-validation folds, from a number or from any scikit-learn splitter."""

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
from mlprga.tables.columns.targets import strata_of_any
from mlprga.tables.encodings.table import Table
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.time_order import TimeOrder

Split = tuple[np.ndarray, np.ndarray]


def make_folds(
    cv: Any, table: Table, frame: pd.DataFrame, y: Any, dependence: Dependence, seed: int
) -> list[Split]:
    """A search's (train, test) rows of `table`."""
    if isinstance(cv, Integral):
        positions, first = np.unique(table.sources, return_index=True)
        strata = strata_of_any(table.targets[first], table.n_classes > 0)
        splits = k_folds(strata, int(cv), seed, dependence.take(positions))
        splits = [(positions[train], positions[test]) for train, test in splits]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        labels = (
            table.given_targets if table.target_names else per_row(y, "y", len(frame)).to_numpy()
        )
        given = cv.split(frame, labels, dependence.groups)
        splits = checked_splits(given, len(frame), dependence)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        splits = checked_splits(
            cv, len(frame), replace(dependence, copies=None)
        )  # rows chosen one by one stay so
    else:
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test); got {cv!r}."
        )
    return _usable([(table.rows_from(train), table.rows_from(test)) for train, test in splits])


def is_shuffled(cv: Any, dependence: Dependence) -> bool:
    """Whether every fold holds out a like share of the rows, at random."""
    return (
        dependence.order is None
        if isinstance(cv, Integral | None)
        else getattr(cv, "shuffle", False) is True
    )


def k_folds(strata: np.ndarray, n_folds: int, seed: int, dependence: Dependence) -> list[Split]:
    """Every row is held out once: with its neighbours in time, or else in shuffled, stratified folds."""
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2; got {n_folds}.")
    clusters = dependence.clusters()
    if dependence.order:
        # The latest first: it judges best whether to prune, and the last fold's network has then learnt from it.
        folds = -(_place_in_time(dependence.order.times, dependence) * n_folds).astype(int)
    elif clusters is None:
        folds = _dealt(strata, n_folds, seed)
    elif (
        dependence.groups is None
    ):  # copies share their class, so each set of them is dealt like one row
        folds = _dealt(strata[np.unique(clusters, return_index=True)[1]], n_folds, seed)[clusters]
    else:
        folds = _by_group(strata, n_folds, seed, clusters)
    return _holding_out_each(folds)


def latest_rows(
    n_folds: int, share: float, targets: np.ndarray, order: TimeOrder, dependence: Dependence
) -> list[Split]:
    """The latest `share` of the rows in `n_folds` spans of time, each with the rows before it to train on."""
    times, places, splits = order.times, _place_in_time(order.times, dependence), []
    for start, end in pairwise(np.linspace(min(1 - share, places.max()), 1, n_folds + 1)):
        train, test = places < start, (start <= places) & (places < end)
        if not test.any():  # many rows are of one time
            continue
        # A group's rows may lie on both sides of the start. Those on the wrong side sit this fold out.
        is_early = times < np.sort(times)[train.sum()]
        if (~test & is_early).any() and (test & ~is_early).any():
            train, test = ~test & is_early, test & ~is_early
        if len(np.unique(targets[train], axis=0)) > 1:  # or there is nothing to learn yet
            splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    if not splits:
        raise ValueError(
            f"The rows are taken in order of time, by {order.source}, and the earlier ones all have the same target. "
            "If that order means nothing, give time=None (on the command line, --shuffle)."
        )
    return splits


def _place_in_time(times: np.ndarray, dependence: Dependence) -> np.ndarray:
    """The share of the rows that come before each. Rows of one time have one place, as do those of one cluster."""
    if (clusters := dependence.clusters()) is not None:
        times = np.bincount(clusters, times) / np.bincount(clusters)
        if dependence.groups is not None:  # they may all span the same time
            _check_several(len(times))
            times = rankdata(times, "ordinal")
        times = times[clusters]
    if np.ptp(times) == 0:
        raise ValueError(
            "All the rows to learn from are of one time, so none can be held out as another time."
        )
    return (rankdata(times) - 0.5) / len(times)


def as_blocks(folds: list[Split], n_rows: int) -> list[Split]:
    """Folds that hold every row out once: the test sides of these, and the rows that they lack as one more."""
    blocks = np.full(n_rows, len(folds))
    for number, (_, test) in reversed(list(enumerate(folds))):
        blocks[test] = number
    return _holding_out_each(blocks)


def _holding_out_each(folds: np.ndarray) -> list[Split]:
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)
    ]


def subsampled(folds: list[Split], table: Table, most_rows: int, seed: int) -> list[Split]:
    """The same folds over a stratified sample of about `most_rows`. Few held-out rows in all are all kept."""
    strata = table.strata
    shuffled, counts = (
        np.random.default_rng([seed, 1]).permutation(len(strata)),
        np.bincount(strata),
    )
    places = np.empty(len(strata), int)  # of each row, within its stratum
    places[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.concatenate(
        [*map(np.arange, counts)]
    )
    shares = most_rows / len(strata), most_rows / sum(len(test) for _, test in folds)
    trains, scores = (places < (share * counts)[strata] for share in shares)
    scores |= trains
    return _usable([(train[trains[train]], test[scores[test]]) for train, test in folds])


def checked_splits(given: Iterable[Split], n_rows: int, dependence: Dependence) -> list[Split]:
    """A user's folds, with every copy moved to the side of its first row."""
    splits = [
        (np.arange(n_rows)[np.asarray(train)], np.arange(n_rows)[np.asarray(test)])
        for train, test in given
    ]
    for train, test in splits:
        if np.isin(test, train).any():
            raise ValueError("cv gave a fold that scores rows it trains on.")
        if (groups := dependence.groups) is not None and pd.Index(groups[test]).isin(
            groups[train]
        ).any():
            raise ValueError(
                "cv puts rows of one group on both sides of a fold. Use a number, or a splitter such as GroupKFold."
            )
    if dependence.copies is not None and (clusters := dependence.clusters()) is not None:
        splits = [_with_clusters_whole(train, test, clusters) for train, test in splits]
    return _usable(splits)


def _with_clusters_whole(train: np.ndarray, test: np.ndarray, clusters: np.ndarray) -> Split:
    rows = np.sort(np.concatenate([train, test]))
    _, first, inverse = np.unique(clusters[rows], return_index=True, return_inverse=True)
    is_test = np.isin(rows[first], test)[inverse]
    return rows[~is_test], rows[is_test]


def _usable(folds: list[Split]) -> list[Split]:
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds:
        raise ValueError(
            "cv gave no fold with both training and test rows. A generator can be used only once."
        )
    return folds


def _dealt(targets: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Even classes, however rare a class; fewer folds if there are too few rows."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    folds = np.empty(len(targets), int)
    folds[shuffled[np.argsort(targets[shuffled], kind="stable")]] = (
        np.arange(len(targets)) % n_folds
    )
    return folds


def _check_several(n_groups: int) -> None:
    if n_groups < 2:
        raise ValueError("groups has only one value, so no group can be held out.")


def _by_group(targets: np.ndarray, n_folds: int, seed: int, groups: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(groups)
    _check_several(len(distinct))
    n_folds = min(n_folds, len(distinct))
    if np.bincount(targets).max() < n_folds:  # too few rows to stratify
        targets = np.zeros_like(targets)
    # Renumbered here, because the splitter's own shuffle loses the stratification before version 1.8.
    codes = np.random.default_rng(seed).permutation(len(distinct))[codes]
    folds = np.empty(len(targets), int)
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # of classes rarer than the folds
        for fold, (_, test) in enumerate(
            StratifiedGroupKFold(n_folds).split(targets, targets, codes)
        ):
            folds[test] = fold
    return folds
