"""Importances for evolved weights, whose search holds no rows out.

In both functions, `inputs` has just the columns that the model reads.
"""

import numpy as np

from mlprga.engines.cpu.cpu_engine import train
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.inspection.importances import permutation_importances
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network, initial_network
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.stack import Stack
from mlprga.search.evolved_weights import ScaledColumns

_FEWEST_UNITS = 8  # from a random start, a layer of one or two ReLU units often learns nothing
_LEAST_ALPHA = 1.0
_N_ITERATIONS = 50


def importances_of_twins(
    inputs: ScaledColumns, network: Network, folds: list[Fold], alpha: float
) -> np.ndarray:
    """Measure networks of this one's columns and depth, each trained by L-BFGS on one fold."""
    hidden = network.widths[1:-1]
    sizes = (max(*hidden, _FEWEST_UNITS),) * len(hidden)
    spec = NetworkSpec(
        sizes, solver="lbfgs", alpha=max(alpha, _LEAST_ALPHA), max_iter=_N_ITERATIONS
    )
    twins = []
    for seed, fold in enumerate(folds):
        twins.append(initial_network(spec, network.n_inputs, inputs.n_classes, seed))
        examples = inputs.only(np.ones_like(inputs.always_on), fold.train).examples
        train(twins[-1], spec, TrainingSet.of(examples), seed, Halt())
    return _measured(inputs, folds, twins)


def importances_of_bases(inputs: ScaledColumns, stack: Stack, folds: list[Fold]) -> np.ndarray:
    """Measure a stack's base networks. Each fold holds out the rows that its own did not see."""
    return _measured(inputs, folds, [base.over_all(stack.n_inputs) for base in stack.bases])


def _measured(inputs: ScaledColumns, folds: list[Fold], networks: list[Network]) -> np.ndarray:
    matrix, targets, weights = inputs.examples
    dataset = EncodedDataset(matrix, targets.astype(int), weights, inputs.n_classes, folds)
    ensembles = [Ensemble((Model(None, network),), (1.0,)) for network in networks]
    with one_blas_thread:
        return permutation_importances(dataset, ensembles, inputs.owners)
