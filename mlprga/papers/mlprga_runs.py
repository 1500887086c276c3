"""What is measured for MLPRGA+5."""

from dataclasses import replace
from itertools import product
from typing import Any

from sklearn.base import clone

from mlprga import MLPRGAClassifier
from mlprga.datasets import Dataset
from mlprga.papers.runs import Experiment, Record, search_and_nest, with_baselines
from mlprga.papers.settings import MLPRGA, PUBLISHED

DATA = tuple(MLPRGA)
N_SEEDS = 5
N_OUTER_FOLDS = 5
N_QUICK_FOLDS = 3
# The loss and initial weights that the paper may mean. The first is the reading that we use.
READINGS: dict[str, dict[str, str]] = {
    "cross-entropy, Glorot": {},
    "squared error, Glorot": {"loss": "squared_error"},
    "cross-entropy, uniform [0, 1]": {"init": "uniform01"},
    "squared error, uniform [0, 1]": {"loss": "squared_error", "init": "uniform01"},
}
PUBLISHED_WINNER = next(iter(READINGS))


def search_beside_random(run: Experiment, table: Dataset) -> Record:
    """Measure the GA, and then a random search over as many networks as the GA trained."""
    record = search_and_nest(run, table)
    random = clone(run.estimator).set_params(
        algorithm="random", population_size=record["n_trained"], n_generations=0
    )
    return record | {"random": search_and_nest(replace(run, estimator=random), table)}


def _published_winner(data: str, reading: dict[str, str]) -> MLPRGAClassifier:
    """Return a "search" whose only candidate is the paper's winner."""
    space: dict[str, Any] = PUBLISHED["mlprga"][data]["winner"] | reading
    return MLPRGAClassifier(**MLPRGA[data]).set_params(
        space=space, population_size=2, n_generations=0
    )


def plan(quick: bool) -> list[Experiment]:
    """Return every experiment of the reproduction. A quick one has one seed and fewer folds."""
    n_folds = N_QUICK_FOLDS if quick else N_OUTER_FOLDS
    runs = []
    for seed, data in product(range(1 if quick else N_SEEDS), DATA):
        search = MLPRGAClassifier(**MLPRGA[data])
        winner = _published_winner(data, {})
        runs += [
            Experiment(data, "search", seed, search_beside_random, search, n_folds),
            Experiment(data, "baselines", seed, with_baselines, winner, n_folds),
        ]
        runs += [
            Experiment(data, name, seed, search_and_nest, _published_winner(data, reading), n_folds)
            for name, reading in READINGS.items()
        ]
    return runs
