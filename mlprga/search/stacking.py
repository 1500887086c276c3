"""Evolving base networks, and a meta-learner over their features and predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlprga.engines.dataset import Fold
from mlprga.engines.training_set import Examples
from mlprga.networks.stack import Reader, Stack, opinions
from mlprga.search.evolved_weights import Evolved, Recipe, ScaledColumns

# Evolves the network with this number: the bases come first, and the meta-learner last.
Evolve = Callable[[Recipe, ScaledColumns, int], Evolved]


class Stacked(NamedTuple):
    stack: Stack  # over the inputs of `columns` alone
    columns: np.ndarray
    selection_frequencies: np.ndarray
    parts: list[Evolved]
    part_columns: list[np.ndarray]  # the user's columns that each part reads


def evolve_stack(
    recipe: Recipe,
    meta_recipe: Recipe,
    inputs: ScaledColumns,
    folds: list[Fold],
    out_of_fold: bool,
    evolve: Evolve,
) -> Stacked:
    """The folds' held-out sides are the paper's blocks. Out of fold, a network learns from the other side."""
    rows = [fold.train if out_of_fold else fold.test for fold in folds]

    def evolve_bases(offered: np.ndarray) -> tuple[list[Evolved], list[np.ndarray]]:
        bases = [
            evolve(recipe, inputs.only(offered, these), number) for number, these in enumerate(rows)
        ]
        return bases, [_among(offered, base.columns) for base in bases]

    bases, read = evolve_bases(np.ones_like(inputs.always_on))
    frequencies = np.mean([base.selection_frequencies for base in bases], axis=0)
    if recipe.max_features and np.any(read, axis=0).sum() > recipe.max_features:
        # Each kept to the cap, but not all together: evolve them again on the favourite columns.
        places = np.argsort(-(np.sum(read, axis=0) + frequencies), kind="stable").argsort()
        bases, read = evolve_bases(places < recipe.max_features)
    union = np.any(read, axis=0)
    shared = inputs.only(union, slice(None))
    readers = tuple(
        Reader(np.flatnonzero(columns[union][shared.owners]), base.network)
        for base, columns in zip(bases, read, strict=True)
    )
    meta = evolve(
        replace(meta_recipe, max_features=None),
        _meta_inputs(shared, readers, folds, out_of_fold),
        len(bases),
    )
    stack = Stack(
        len(shared.owners), readers, Reader(meta.live_inputs, meta.network), averaged=out_of_fold
    )
    return Stacked(
        stack, union, frequencies, [*bases, meta], [*read, _among(union, meta.columns[:-1])]
    )


def _among(offered: np.ndarray, taken: np.ndarray) -> np.ndarray:
    columns = np.zeros_like(offered)
    columns[offered] = taken
    return columns


def _meta_inputs(
    shared: ScaledColumns, bases: tuple[Reader, ...], folds: list[Fold], out_of_fold: bool
) -> ScaledColumns:
    """The predictions join as one more column, which is always read."""
    features, targets, weights = shared.examples
    if out_of_fold:
        rows = np.concatenate([fold.test for fold in folds])
        predictions = np.vstack(
            [base.logits(features[fold.test]) for base, fold in zip(bases, folds, strict=True)]
        )
        features, targets, weights = features[rows], targets[rows], weights[rows]
    else:
        predictions = opinions(bases, features, averaged=False)
    examples = Examples(np.hstack([features, predictions], dtype=np.float32), targets, weights)
    owners = np.append(shared.owners, [len(shared.always_on)] * predictions.shape[1])
    return ScaledColumns(examples, owners, np.append(shared.always_on, True), shared.n_classes)
