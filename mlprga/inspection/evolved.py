"""Importances for evolved weights, whose search holds no rows out. `inputs` has just the columns that are read."""

from collections.abc import Sequence

import numpy as np

from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.training_set import Halt
from mlprga.inspection.importances import permutation_importances
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network, initial_network
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.stack import Stack
from mlprga.networks.supernet import SubNetworks, Supernet
from mlprga.search.evolved_weights import ScaledColumns

_FEWEST_UNITS = 8  # from a random start, a layer of one or two ReLU units often learns nothing
_LEAST_ALPHA, _N_ITERATIONS = 1.0, 50


def importances_of_twins(
    inputs: ScaledColumns, network: Network, folds: list[Fold], alpha: float
) -> np.ndarray:
    """Of networks with this one's columns and depth, each trained by L-BFGS without one fold."""
    from mlprga.engines.cpu.subnetworks import (
        PopulationScorer,
    )  # which the search has compiled; predicting needs no Numba

    sizes = (max(*network.widths[1:-1], _FEWEST_UNITS),) * (len(network.widths) - 2)
    spec = NetworkSpec(
        sizes, solver="lbfgs", alpha=max(alpha, _LEAST_ALPHA), max_iter=_N_ITERATIONS
    )
    twins = [
        initial_network(spec, network.n_inputs, inputs.n_classes, seed)
        for seed in range(len(folds))
    ]
    for twin, fold in zip(twins, folds, strict=True):
        examples = inputs.only(np.ones_like(inputs.always_on), fold.train).examples
        whole = SubNetworks(
            np.ones((1, twin.n_inputs), bool), np.array([sizes], np.int64), twin.weights[None]
        )
        scorer = PopulationScorer(Supernet(twin.widths, twin.output), examples, spec, limit=np.inf)
        scorer.score(whole, np.arange(1), Halt(), np.empty((2, 1)))
    return _measured(inputs, folds, [Model(None, twin) for twin in twins])


def importances_of_bases(inputs: ScaledColumns, stack: Stack, folds: list[Fold]) -> np.ndarray:
    """Each fold holds out the rows that its base network did not learn from."""
    return _measured(
        inputs, folds, [Model(None, base.over_all(stack.n_inputs)) for base in stack.bases]
    )


def _measured(inputs: ScaledColumns, folds: list[Fold], models: Sequence[Model]) -> np.ndarray:
    matrix, targets, weights = inputs.examples
    dataset = EncodedDataset(matrix, targets.astype(int), weights, inputs.n_classes, folds)
    with one_blas_thread:
        return permutation_importances(
            dataset, [Ensemble((each,), (1.0,)) for each in models], inputs.owners
        )
