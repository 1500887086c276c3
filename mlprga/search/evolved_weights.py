"""Evolving one network: which columns it reads, its layers and its weights."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif

from mlprga.engines.cpu.subnetworks import PopulationScorer
from mlprga.engines.dataset import digest
from mlprga.engines.training_set import Examples, Halt
from mlprga.engines.workers import n_cores
from mlprga.evolution import Algorithm, as_algorithm, evolve
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec, output_for
from mlprga.networks.supernet import SubNetworks, Supernet
from mlprga.search.checkpoint import SearchCheckpoint
from mlprga.search.genome import Genome
from mlprga.search.progress import Progress

ZERO_ONE = "zero_one"  # the loss that is the share of wrong decisions
_POLISHED_WEIGHT_LIMIT = 2.0  # gradient descent takes the weights of a small network past 1
_WORTH_THREADS = 100_000  # cells × passes; below it, handing work over takes longer than doing it


@dataclass(frozen=True)
class EvolutionSettings:
    """How one network is evolved. `EvolvedMLPClassifier` says what each of these means."""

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

    @classmethod
    def of(cls, estimator: Any, complexity_weight: float) -> "EvolutionSettings":
        """Take them from an estimator's parameters, whose `complexity_weight` may be "auto"."""
        given = {field.name: getattr(estimator, field.name) for field in fields(cls)}
        algorithm = as_algorithm(estimator.algorithm)
        return replace(cls(**given), algorithm=algorithm, complexity_weight=complexity_weight)


class ScaledColumns(NamedTuple):
    """The rows that a network is evolved on, with their inputs grouped by the table's columns."""

    examples: Examples
    owners: np.ndarray  # for each input, the number of the column that it comes from
    always_on: np.ndarray  # for each column, whether every network must read it
    n_classes: int

    def only(self, columns: np.ndarray, rows: np.ndarray | slice = slice(None)) -> "ScaledColumns":
        """Return these rows of the columns that the mask `columns` selects, numbered afresh."""
        inputs, targets, weights = (part[rows] for part in self.examples)
        kept = columns[self.owners]
        new_numbers = columns.cumsum() - 1
        return self._replace(
            examples=Examples(inputs[:, kept], targets, weights / weights.mean()),
            owners=new_numbers[self.owners[kept]],
            always_on=self.always_on[columns],
        )


@dataclass(frozen=True, eq=False)
class Evolved:
    """The best network of one evolution, and how it came about."""

    network: Network
    live_inputs: np.ndarray  # the positions of the inputs that it reads
    columns: np.ndarray  # for each column, whether it is read
    selection_frequencies: np.ndarray  # for each column, the share of all individuals that read it
    history: pd.DataFrame
    is_interrupted: bool


def evolve_network(
    settings: EvolutionSettings,
    inputs: ScaledColumns,
    seed: int,
    checkpoint: SearchCheckpoint,
    progress: Progress,
) -> Evolved:
    """Evolve a network on these rows. After Ctrl-C, return the best so far, marked as such."""
    output, n_outputs = output_for(inputs.n_classes)
    widths = (len(inputs.owners), *[settings.max_units] * settings.max_layers, n_outputs)
    supernet = Supernet(widths, output)
    limit = _POLISHED_WEIGHT_LIMIT if settings.polish else 1.0
    genome = Genome(supernet, inputs.owners, inputs.always_on, settings.max_features, limit)
    first = _first_population(settings, genome, inputs, seed) if settings.polish else None
    run = settings.algorithm.start(genome.bounds(), settings.population_size, seed, first)
    records = []

    def record() -> None:
        records.append((-run.best_loss, fitness.best_n_weights, int(fitness.best_columns.sum())))
        progress.advance(1, -run.best_loss)

    with closing(Fitness(genome, inputs.examples, settings, checkpoint)) as fitness:
        try:
            evolve(run, fitness, settings.n_generations, record, improves=settings.polish > 0)
        except KeyboardInterrupt:
            if not records:
                raise
    history = pd.DataFrame(records, columns=["score", "n_weights", "n_features"])
    history["mean_score"] = -np.array(run.logbook.select("mean")[: len(records)])
    decoded = genome.decode(fitness.best[None], fitness.best_columns[None])
    live, sizes, weights = (part[0] for part in decoded)
    return Evolved(
        network=supernet.network(live, sizes, weights),
        live_inputs=np.flatnonzero(live),
        columns=fitness.best_columns,
        selection_frequencies=fitness.times_read / fitness.n_scored,
        history=history.reset_index(names="generation"),
        is_interrupted=len(records) <= settings.n_generations,
    )


def _first_population(
    settings: EvolutionSettings, genome: Genome, inputs: ScaledColumns, seed: int
) -> np.ndarray:
    """Return the genes to start a polished search from.

    Under `max_features`, random individuals try so few columns that the search may never meet the
    one that matters. So a third of them start from the most relevant columns.
    """
    genes = genome.sparse(settings.population_size, np.random.default_rng([seed, 1]))
    if settings.max_features and settings.max_features < len(inputs.always_on):
        genome.start_from(genes[::3], _columns_by_relevance(inputs)[: settings.max_features])
    return genes


def _columns_by_relevance(inputs: ScaledColumns) -> np.ndarray:
    """Order the columns by how far their value, or distance from the mean, differs by class."""
    values, classes, _ = inputs.examples
    with warnings.catch_warnings(action="ignore"):  # of inputs that are constant in these rows
        f_values = np.fmax(f_classif(values, classes)[0], f_classif(np.abs(values), classes)[0])
    relevance = np.zeros(len(inputs.always_on))
    # Rounding can make the F value of a perfect input negative.
    np.fmax.at(relevance, inputs.owners, np.abs(f_values))
    return np.argsort(-relevance, kind="stable")


class Fitness:
    """The paper's Eq. 1: a network's loss, plus `complexity_weight` for each live weight and bias.

    It is called with a whole generation, and keeps the best individual so far. Close it afterwards.
    """

    def __init__(
        self,
        genome: Genome,
        examples: Examples,
        settings: EvolutionSettings,
        checkpoint: SearchCheckpoint,
    ) -> None:
        self._genome = genome
        self._settings = settings
        self._checkpoint = checkpoint
        # A count of errors has no gradient, so the polish then goes by the log loss.
        counts_errors = settings.loss == ZERO_ONE
        loss = "log_loss" if counts_errors else settings.loss
        spec = NetworkSpec(
            solver="lbfgs", loss=loss, alpha=settings.alpha, max_iter=settings.polish
        )
        self._is_large = examples.inputs.size * (1 + settings.polish) > _WORTH_THREADS
        self._halt = Halt()
        self._scorers = [
            PopulationScorer(
                genome.supernet, examples, spec, genome.weight_limit, self._halt, counts_errors
            )
            for _ in range(n_cores(settings.n_jobs) if self._is_large else 1)
        ]
        self._threads = ThreadPoolExecutor(len(self._scorers))
        self._key_prefix = digest(*examples) if checkpoint else ""
        if counts_errors:  # the same checkpoint may hold scores by another loss
            self._key_prefix += ZERO_ONE
        self._lowest = np.inf
        self.times_read = np.zeros(len(genome.always_on))  # for each column
        self.n_scored = 0

    def close(self) -> None:
        self._halt.set()
        self._threads.shutdown()

    def __call__(self, genes: np.ndarray) -> np.ndarray:
        """Return the fitness of each row of genes. A polish improves their weights in place.

        Every individual is polished: a new column or unit comes with random weights, and would
        never rank among the best without it.
        """
        columns = self._genome.columns(genes)
        networks = self._genome.decode(genes, columns)
        score = self._recall_or_score if self._checkpoint else self._score
        losses, n_weights = score(networks)
        if self._settings.polish:
            self._genome.set_weights(genes, networks.weights)
        fitness = losses + self._settings.complexity_weight * n_weights
        self.times_read += columns.sum(axis=0)
        self.n_scored += len(genes)
        best = np.fmin(fitness, np.inf).argmin()
        if fitness[best] < self._lowest:
            self._lowest = fitness[best]
            self.best = genes[best].copy()
            self.best_n_weights = int(n_weights[best])
            # They cannot be decoded again: weights break ties, and the polish has changed those.
            self.best_columns = columns[best]
        return fitness

    def _recall_or_score(self, networks: SubNetworks) -> np.ndarray:
        """Work as `_score`, by the checkpoint. A record has the results, then polished weights."""
        key = self._key_prefix + digest(*networks)
        record = self._checkpoint.get(key, "<f8")
        if record is None:
            results = self._score(networks)
            polished = networks.weights if self._settings.polish else np.empty(0)
            self._checkpoint.put(key, np.append(results, polished), "<f8")
            self._checkpoint.flush()
            return results
        results, weights = np.split(record, [2 * len(networks.sizes)])
        if self._settings.polish:
            networks.weights[:] = weights.reshape(networks.weights.shape)
        return results.reshape(2, -1)

    def _score(self, networks: SubNetworks) -> np.ndarray:
        """Return two rows: the networks' losses, and their numbers of weights."""
        results = np.empty((2, len(networks.sizes)))
        n_threads = len(self._scorers)

        def score_part(thread: int) -> None:
            rows = np.arange(thread, len(networks.sizes), n_threads)
            self._scorers[thread].score(networks, rows, results)

        run_each = self._threads.map if self._is_large else map
        list(run_each(score_part, range(n_threads)))
        return results
