"""What is measured for MLPRGA+5."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from mlprga import MLPRGAClassifier
from mlprga.datasets import Dataset
from mlprga.papers.runs import Experiment, Record, search_and_nest, with_baselines
from mlprga.papers.settings import MLPRGA, PUBLISHED

DATA = tuple(MLPRGA)
N_SEEDS, N_OUTER_FOLDS, N_QUICK_FOLDS = 5, 5, 3
READINGS: dict[str, dict[str, str]] = {
    "cross-entropy, Glorot": {},
    "squared error, Glorot": {"loss": "squared_error"},
    "cross-entropy, uniform [0, 1]": {"init": "uniform01"},
    "squared error, uniform [0, 1]": {"loss": "squared_error", "init": "uniform01"},
}
PUBLISHED_WINNER = next(iter(READINGS))


def search_beside_random(run: Experiment, table: Dataset) -> Record:
    """Random search gets as many networks as the GA trained."""
    record = search_and_nest(run, table)
    random = clone(run.estimator).set_params(
        algorithm="random", population_size=record["n_trained"], n_generations=0
    )
    return record | {"random": search_and_nest(replace(run, estimator=random), table)}


def _published_winner(data: str, reading: dict[str, str]) -> MLPRGAClassifier:
    space: dict[str, Any] = PUBLISHED["mlprga"][data]["winner"] | reading
    return MLPRGAClassifier(**MLPRGA[data]).set_params(
        space=space, population_size=2, n_generations=0
    )


def plan(quick: bool) -> list[Experiment]:
    n_seeds, n_folds = (1, N_QUICK_FOLDS) if quick else (N_SEEDS, N_OUTER_FOLDS)
    runs = []
    for seed in range(n_seeds):
        for data in DATA:
            runs.append(
                Experiment(
                    data,
                    "search",
                    seed,
                    search_beside_random,
                    MLPRGAClassifier(**MLPRGA[data]),
                    n_folds,
                )
            )
            runs.append(
                Experiment(
                    data, "baselines", seed, with_baselines, _published_winner(data, {}), n_folds
                )
            )
            runs += [
                Experiment(
                    data, name, seed, search_and_nest, _published_winner(data, reading), n_folds
                )
                for name, reading in READINGS.items()
            ]
    return runs
