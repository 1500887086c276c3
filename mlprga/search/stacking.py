"""Evolving a stack: base networks, and a meta-learner over their columns and predictions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlprga.engines.dataset import Fold
from mlprga.engines.training_set import Examples
from mlprga.networks.stack import Stack, SubsetNetwork, base_predictions
from mlprga.search.checkpoint import SearchCheckpoint
from mlprga.search.evolved_weights import EvolutionSettings, Evolved, ScaledColumns, evolve_network
from mlprga.search.progress import Progress


class EvolvedStack(NamedTuple):
    """A stack, and how its networks came about. Columns are masks over all the table's."""

    stack: Stack  # over the inputs of `columns` alone
    columns: np.ndarray
    selection_frequencies: np.ndarray  # the mean of the base networks'
    parts: list[Evolved]  # the base networks, and last the meta-learner
    part_columns: list[np.ndarray]
    is_interrupted: bool


def evolve_stack(
    base_settings: EvolutionSettings,
    meta_settings: EvolutionSettings,
    inputs: ScaledColumns,
    folds: list[Fold],
    *,
    out_of_fold: bool,
    seed: int,
    checkpoint: SearchCheckpoint,
    progress: Progress,
) -> EvolvedStack:
    """Evolve a base network for each fold, and then the meta-learner.

    The folds' held-out sides are the paper's blocks. A base network learns from its block, or with
    `out_of_fold` from all the others. The networks take the seeds from `seed` on, in turn.
    """
    is_interrupted = False

    def evolve(settings: EvolutionSettings, inputs: ScaledColumns, number: int) -> Evolved:
        nonlocal is_interrupted
        if is_interrupted:  # a stack needs all its networks, so the rest get a token search
            settings = replace(settings, population_size=4, n_generations=0)
        evolved = evolve_network(settings, inputs, seed + number, checkpoint, progress)
        is_interrupted |= evolved.is_interrupted
        return evolved

    def evolve_bases(allowed: np.ndarray) -> tuple[list[Evolved], list[np.ndarray]]:
        """Return the base networks over the allowed columns, and the columns that each reads."""
        rows = [fold.train if out_of_fold else fold.test for fold in folds]
        bases = [
            evolve(base_settings, inputs.only(allowed, its_rows), number)
            for number, its_rows in enumerate(rows)
        ]
        return bases, [_among_all(allowed, base.columns) for base in bases]

    bases, read = evolve_bases(np.ones_like(inputs.always_on))
    frequencies = np.mean([base.selection_frequencies for base in bases], axis=0)
    most = base_settings.max_features
    if most and np.any(read, axis=0).sum() > most:
        # Each kept to the cap, but not all together, so evolve them again on the most read columns.
        ranks = np.argsort(-(np.sum(read, axis=0) + frequencies), kind="stable").argsort()
        bases, read = evolve_bases(ranks < most)
    columns = np.any(read, axis=0)
    used = inputs.only(columns)
    networks = tuple(
        SubsetNetwork(np.flatnonzero(its_columns[columns][used.owners]), base.network)
        for base, its_columns in zip(bases, read, strict=True)
    )
    meta_inputs = _with_predictions(used, networks, folds, out_of_fold)
    meta = evolve(replace(meta_settings, max_features=None), meta_inputs, len(bases))
    meta_network = SubsetNetwork(meta.live_inputs, meta.network)
    return EvolvedStack(
        stack=Stack(len(used.owners), networks, meta_network, averaged=out_of_fold),
        columns=columns,
        selection_frequencies=frequencies,
        parts=[*bases, meta],
        part_columns=[*read, _among_all(columns, meta.columns[:-1])],
        is_interrupted=is_interrupted,
    )


def _among_all(allowed: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Turn a mask over the allowed columns into one over all columns."""
    columns = np.zeros_like(allowed)
    columns[allowed] = taken
    return columns


def _with_predictions(
    used: ScaledColumns, bases: tuple[SubsetNetwork, ...], folds: list[Fold], out_of_fold: bool
) -> ScaledColumns:
    """Add the base networks' predictions as one more column, which the meta-learner must read."""
    features, targets, weights = used.examples
    if out_of_fold:
        rows = np.concatenate([fold.test for fold in folds])
        pairs = zip(bases, folds, strict=True)
        predictions = np.vstack([base.logits(features[fold.test]) for base, fold in pairs])
        features, targets, weights = (part[rows] for part in used.examples)
    else:
        predictions = base_predictions(bases, features, averaged=False)
    return used._replace(
        examples=Examples(np.hstack([features, predictions], dtype=np.float32), targets, weights),
        owners=np.append(used.owners, [len(used.always_on)] * predictions.shape[1]),
        always_on=np.append(used.always_on, True),
    )
