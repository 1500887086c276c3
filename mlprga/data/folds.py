"""Cross-validation folds, from a number or from any scikit-learn splitter."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from mlprga.data.labels import per_row, strata_of
from mlprga.data.table import Table

Split = tuple[np.ndarray, np.ndarray]


def make_folds(cv: Any, table: Table, frame: pd.DataFrame, y: Any, groups: Any, seed: int) -> list[Split]:
    """(train, test) rows of `table`. Copies of one row always stay on the same side."""
    if groups is not None:
        groups = per_row(groups, "groups", len(frame)).to_numpy()
    if isinstance(cv, Integral):
        positions, first = np.unique(table.sources, return_index=True)
        kept_groups = None if groups is None else groups[positions]
        strata = table.targets[first] if table.n_classes else strata_of(table.targets[first])
        splits = stratified_splits(strata, int(cv), seed, kept_groups)
        given: Iterable[Split] = ((positions[train], positions[test]) for train, test in splits)
    elif hasattr(cv, "split") and not isinstance(cv, str):
        given = cv.split(frame, per_row(y, "y", len(frame)).to_numpy(), groups)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        given = cv
    else:
        raise ValueError(f"cv must be a number of folds, a splitter or a list of (train, test); got {cv!r}.")
    checked = (checked_split(split, len(frame), groups) for split in given)
    return _usable([(table.rows_from(train), table.rows_from(test)) for train, test in checked])


def subsampled(folds: list[Split], table: Table, most_rows: int, seed: int) -> list[Split]:
    """The same folds over a stratified sample of about `most_rows`. Few held-out rows in all are all kept."""
    strata = table.targets if table.n_classes else strata_of(table.targets)
    shuffled, counts = np.random.default_rng([seed, 1]).permutation(len(strata)), np.bincount(strata)
    places = np.empty(len(strata), int)  # of each row, within its stratum
    places[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.concatenate([*map(np.arange, counts)])
    shares = most_rows / len(strata), most_rows / sum(len(test) for _, test in folds)
    trains, scores = (places < (share * counts)[strata] for share in shares)
    scores |= trains
    return _usable([(train[trains[train]], test[scores[test]]) for train, test in folds])


def checked_split(split: Split, n_rows: int, groups: np.ndarray | None) -> Split:
    train, test = (np.arange(n_rows)[side] for side in map(np.asarray, split))
    if np.isin(test, train).any():
        raise ValueError("cv gave a fold that scores rows it trains on.")
    if groups is not None and pd.Index(groups[test]).isin(groups[train]).any():
        raise ValueError(
            "cv puts rows of one group on both sides of a fold. Use a number, or a splitter such as GroupKFold."
        )
    return train, test


def _usable(folds: list[Split]) -> list[Split]:
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds:
        raise ValueError("cv gave no fold with both training and test rows. A generator can be used only once.")
    return folds


def stratified_splits(targets: np.ndarray, n_folds: int, seed: int, groups: np.ndarray | None = None) -> list[Split]:
    """Shuffled folds with even classes, however rare a class; fewer if there are too few rows or groups."""
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2; got {n_folds}.")
    folds = _dealt(targets, n_folds, seed) if groups is None else _by_group(targets, n_folds, seed, groups)
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def _dealt(targets: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    folds = np.empty(len(targets), int)
    folds[shuffled[np.argsort(targets[shuffled], kind="stable")]] = np.arange(len(targets)) % n_folds
    return folds


def _by_group(targets: np.ndarray, n_folds: int, seed: int, groups: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(groups)
    if len(distinct) < 2:
        raise ValueError("groups has only one value, so no group can be held out.")
    n_folds = min(n_folds, len(distinct))
    if np.bincount(targets).max() < n_folds:  # too few rows to stratify
        targets = np.zeros_like(targets)
    # Renumbered here, because the splitter's own shuffle loses the stratification before version 1.8.
    codes = np.random.default_rng(seed).permutation(len(distinct))[codes]
    folds = np.empty(len(targets), int)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes rarer than the folds
        for fold, (_, test) in enumerate(StratifiedGroupKFold(n_folds).split(targets, targets, codes)):
            folds[test] = fold
    return folds
