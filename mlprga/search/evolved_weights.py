"""Evolving the features, layers and weights of one network."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif

from mlprga.engines.dataset import digest
from mlprga.engines.training_set import Examples, Halt
from mlprga.engines.workers import n_cores
from mlprga.evolution import Algorithm, evolve
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec, output_for
from mlprga.networks.supernet import SubNetworks, Supernet
from mlprga.search.checkpoint import Checkpoint
from mlprga.search.genome import Genome
from mlprga.search.progress import Progress

ZERO_ONE = "zero_one"  # as a loss: the share of wrong decisions
_POLISHED_WEIGHT_LIMIT = 2.0  # gradient descent takes the weights of a small network past 1
_WORTH_THREADS = 100_000  # cells × passes; below it, handing work over takes longer than doing it


@dataclass(frozen=True)
class Recipe:
    """The estimators' parameters, checked. Their docstrings give the meanings."""

    algorithm: Algorithm
    population_size: int
    n_generations: int
    loss: str
    complexity_weight: float
    polish: int
    alpha: float
    max_features: int | None
    max_layers: int
    max_units: int
    n_jobs: int | None


class ScaledColumns(NamedTuple):
    """Scaled rows; for each input, the column it belongs to; and for each column, whether it must be read."""

    examples: Examples
    owners: np.ndarray
    always_on: np.ndarray
    n_classes: int

    def only(self, columns: np.ndarray, rows: np.ndarray | slice) -> "ScaledColumns":
        inputs, targets, weights = (part[rows] for part in self.examples)
        kept = columns[self.owners]
        examples = Examples(inputs[:, kept], targets, weights / weights.mean())
        return ScaledColumns(
            examples,
            (columns.cumsum() - 1)[self.owners[kept]],
            self.always_on[columns],
            self.n_classes,
        )


@dataclass(frozen=True, eq=False)
class Evolved:
    network: Network
    live_inputs: np.ndarray
    columns: np.ndarray  # whether each is read
    selection_frequencies: np.ndarray  # for each column, the share of all individuals that read it
    history: pd.DataFrame
    interrupted: bool


def evolve_network(
    recipe: Recipe, inputs: ScaledColumns, seed: int, checkpoint: Checkpoint, progress: Progress
) -> Evolved:
    """After Ctrl-C this gives the best so far, marked as interrupted."""
    output, n_outputs = output_for(inputs.n_classes)
    supernet = Supernet(
        (len(inputs.owners), *[recipe.max_units] * recipe.max_layers, n_outputs), output
    )
    limit = _POLISHED_WEIGHT_LIMIT if recipe.polish else 1.0
    genome = Genome(supernet, inputs.owners, inputs.always_on, recipe.max_features, limit)
    first = (
        genome.sparse(recipe.population_size, np.random.default_rng([seed, 1]))
        if recipe.polish
        else None
    )
    if first is not None and recipe.max_features and recipe.max_features < len(inputs.always_on):
        # Under a cap, random individuals try so few columns that the whole search may never meet the telling one.
        genome.start_from(first[::3], _columns_by_relevance(inputs)[: recipe.max_features])
    run = recipe.algorithm.start(genome.bounds(), recipe.population_size, seed, first)
    with Fitness(genome, inputs.examples, recipe, checkpoint) as fitness:
        records = []

        def record() -> None:
            records.append((-run.best_loss, *fitness.best_shape))
            progress.advance(1, -run.best_loss)

        try:
            evolve(run, fitness, recipe.n_generations, record, improves=recipe.polish > 0)
        except KeyboardInterrupt:
            if not records:
                raise
    history = pd.DataFrame(records, columns=["score", "n_weights", "n_features"]).rename_axis(
        "generation"
    )
    history["mean_score"] = -np.array(run.logbook.select("mean")[: len(records)])
    live, sizes, weights = (
        part[0] for part in genome.decode(fitness.best[None], fitness.best_columns[None])
    )
    network = supernet.network(live, sizes, weights)
    return Evolved(
        network,
        np.flatnonzero(live),
        fitness.best_columns,
        fitness.selection_frequencies(),
        history.reset_index(),
        len(records) <= recipe.n_generations,
    )


def _columns_by_relevance(inputs: ScaledColumns) -> np.ndarray:
    """Column numbers, first those whose value, or distance from the mean, differs most between the classes."""
    values, classes, _ = inputs.examples
    with warnings.catch_warnings(action="ignore"):  # of inputs that are constant in these rows
        f_values = np.fmax(f_classif(values, classes)[0], f_classif(np.abs(values), classes)[0])
    relevance = np.zeros(len(inputs.always_on))
    np.fmax.at(
        relevance, inputs.owners, np.abs(f_values)
    )  # rounding can make a perfect input's negative
    return np.argsort(-relevance, kind="stable")


class Fitness:
    """Eq. 1 for a whole generation: the loss, plus `complexity_weight` for each live weight and bias."""

    def __init__(
        self, genome: Genome, examples: Examples, recipe: Recipe, checkpoint: Checkpoint
    ) -> None:
        from mlprga.engines.cpu.subnetworks import PopulationScorer  # predicting needs no Numba

        self._genome, self._recipe, self._halt = genome, recipe, Halt()
        counts_errors = (
            recipe.loss == ZERO_ONE
        )  # which has no gradient, so a polish goes by the log loss
        loss = "log_loss" if counts_errors else recipe.loss
        spec = NetworkSpec(solver="lbfgs", loss=loss, alpha=recipe.alpha, max_iter=recipe.polish)
        is_large = examples.inputs.size * (1 + recipe.polish) > _WORTH_THREADS
        threads = range(n_cores(recipe.n_jobs) if is_large else 1)
        self._scorers = [
            PopulationScorer(genome.supernet, examples, spec, genome.weight_limit, counts_errors)
            for _ in threads
        ]
        self._pool, self._is_large = ThreadPoolExecutor(len(threads)), is_large
        self._checkpoint, self._rows_digest = checkpoint, digest(*examples) if checkpoint else ""
        self._rows_digest += (
            ZERO_ONE * counts_errors
        )  # a checkpoint of format 1 may hold another loss's scores
        self._times_read, self._n_scored, self._lowest = np.zeros(len(genome.always_on)), 0, np.inf

    def __enter__(self) -> "Fitness":
        return self

    def __exit__(self, *error: object) -> None:
        self._halt.set()
        self._pool.shutdown()

    def __call__(self, genes: np.ndarray) -> np.ndarray:
        """A polish improves the weight genes in place.

        It takes in everyone: a new feature or unit comes with random weights, and would never rank
        among the best before it had been polished.
        """
        columns = self._genome.columns(genes)
        networks = self._genome.decode(genes, columns)
        losses, n_weights = (
            self._recall_or_score(networks) if self._checkpoint else self._score(networks)
        )
        if self._recipe.polish:
            self._genome.set_weights(genes, networks.weights)
        fitness = losses + self._recipe.complexity_weight * n_weights
        self._times_read += columns.sum(axis=0)
        self._n_scored += len(genes)
        if fitness[best := np.fmin(fitness, np.inf).argmin()] < self._lowest:
            self._lowest, self.best = fitness[best], genes[best].copy()
            # Kept, not decoded again: weights break ties between columns, and the polish has just changed them.
            self.best_columns = columns[best]
            self.best_shape = int(n_weights[best]), int(columns[best].sum())
        return fitness

    def selection_frequencies(self) -> np.ndarray:
        return self._times_read / self._n_scored

    def _recall_or_score(self, networks: SubNetworks) -> np.ndarray:
        key, count = self._rows_digest + digest(*networks), 2 * len(networks.sizes)
        if (known := self._checkpoint.get(key, "<f8")) is not None:
            if self._recipe.polish:
                networks.weights[:] = known[count:].reshape(networks.weights.shape)
            return known[:count].reshape(2, -1)
        results = self._score(networks)
        self._checkpoint.put(
            key, np.append(results, networks.weights if self._recipe.polish else []), "<f8"
        )
        self._checkpoint.flush()
        return results

    def _score(self, networks: SubNetworks) -> np.ndarray:
        results, n_threads = np.empty((2, len(networks.sizes))), len(self._scorers)

        def share(thread: int) -> None:
            rows = np.arange(thread, results.shape[1], n_threads)
            self._scorers[thread].score(networks, rows, self._halt, results)

        list((self._pool.map if self._is_large else map)(share, range(n_threads)))
        return results
