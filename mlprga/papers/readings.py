"""The other readings that the ensemble paper's text allows, and the rule that chooses among them.

No row is held out here: a reading is judged by its error on its own training rows, and by how near
its networks come to the published sizes.
"""

from itertools import product
from operator import ne
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlprga import EvolvedStackingClassifier
from mlprga.datasets import Dataset
from mlprga.engines.dataset import Fold
from mlprga.engines.training_set import Examples
from mlprga.evolution import ODMA
from mlprga.papers.results import Results
from mlprga.papers.runs import Experiment, Record
from mlprga.papers.settings import ENSEMBLE_STACK, PUBLISHED
from mlprga.search.checkpoint import SearchCheckpoint
from mlprga.search.evolved_weights import EvolutionSettings, ScaledColumns
from mlprga.search.progress import Progress
from mlprga.search.stacking import evolve_stack
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import k_folds

_DATA = ("wbcd", "wdbc", "wpbc with time", "bccd")
_N_SEEDS = 5
_LEAST_GAIN = 1.0  # points of training accuracy above the majority class's, to count as learning

# What Eq. 1's "MAE" is the error of.
_ERRORS = {
    "0/1 decisions": "zero_one",
    "probabilities": "absolute_error",
    "a linear output": "absolute_error",
}
_SCALINGS = {
    "standardised": lambda X: (X - X.mean()) / X.std(ddof=0),
    "0 to 1": lambda X: (X - X.min()) / (X.max() - X.min()),
    "as they are": lambda X: X,
}
_NOISES = {"as printed": ODMA(noise=0.5, fixed_noise=True), "scaled down": ODMA()}


class Reading(NamedTuple):
    """One answer to each of the three questions that the paper's text leaves open."""

    error: str
    inputs: str
    noise: str

    @property
    def name(self) -> str:
        return ", ".join(self).replace("/", "-")  # which is part of a file's name


READINGS = {each.name: each for each in map(Reading._make, product(_ERRORS, _SCALINGS, _NOISES))}
IN_USE = next(iter(READINGS.values()))  # that of ENSEMBLE_STACK


def plan(quick: bool, n_folds: int) -> list[Experiment]:
    """Return the experiments. If `quick`, only of readings within one change of that in use."""
    readings = [each for each in READINGS.values() if not quick or sum(map(ne, each, IN_USE)) <= 1]
    seeds = range(1 if quick else _N_SEEDS)
    return [
        Experiment(data, reading.name, seed, on_training_rows, _stack(reading), n_folds)
        for reading, data, seed in product(readings, _DATA, seeds)
    ]


def _stack(reading: Reading) -> EvolvedStackingClassifier:
    changes = {"loss": _ERRORS[reading.error], "algorithm": _NOISES[reading.noise], "n_jobs": 1}
    return EvolvedStackingClassifier(**ENSEMBLE_STACK).set_params(**changes)


def on_training_rows(run: Experiment, table: Dataset) -> Record:
    """Evolve a stack by the run's reading, and return its training accuracy and its size.

    It bypasses the estimator, which always standardises its inputs and ends in a sigmoid.
    """
    reading = READINGS[run.variant]
    is_positive = (table.y == table.positive).to_numpy()
    matrix = _SCALINGS[reading.inputs](table.X.fillna(table.X.mean())).to_numpy("f4")
    inputs = ScaledColumns(
        examples=Examples(matrix, is_positive.astype("f4"), np.ones(len(matrix), "f4")),
        owners=np.arange(matrix.shape[1]),
        always_on=np.zeros(matrix.shape[1], bool),
        n_classes=0 if reading.error == "a linear output" else 2,
    )
    settings = EvolutionSettings.of(run.estimator, run.estimator.complexity_weight)
    blocks = k_folds(is_positive.astype(int), run.estimator.n_networks, run.seed, Dependence())
    evolved = evolve_stack(
        settings,
        settings,
        inputs,
        [Fold(*block) for block in blocks],
        out_of_fold=False,
        seed=run.seed * (len(blocks) + 1),
        checkpoint=SearchCheckpoint(),
        progress=Progress(1, verbose=0),
    )
    says_positive = evolved.stack.predict(matrix[:, evolved.columns])[:, -1] > 0.5
    bases = [part.network for part in evolved.parts[:-1]]
    return {
        "accuracy": 100 * np.mean(says_positive == is_positive),
        "majority": 100 * max(is_positive.mean(), 1 - is_positive.mean()),
        "features": np.mean([base.n_inputs for base in bases]),
        "connections": np.mean([base.n_weights for base in bases]),
        "layers": np.mean([len(base.widths) - 2 for base in bases]),
    }


def table(results: Results) -> pd.DataFrame:
    """Return a row for each reading that was run, with its accuracies, its sizes and a verdict.

    Of those that learn something on every data set, the one with the least `size off by` is chosen.
    """
    published = _published_sizes()
    rows = []
    for name, reading in READINGS.items():
        records = [record for data in _DATA for record in results.records(data, name)]
        if records:
            means = pd.DataFrame(records).groupby("data", sort=False).mean(numeric_only=True)
            sizes = means.loc[published.index, published.columns]
            row = {
                **reading._asdict(),
                **means["accuracy"],
                **sizes.mean(),
                "size off by": np.exp(np.abs(np.log(sizes / published)).mean(axis=None)),
                "learns": bool((means["accuracy"] - means["majority"]).min() >= _LEAST_GAIN),
            }
            rows.append(row)
    found = pd.DataFrame(rows)
    chosen = found.sort_values(["learns", "size off by"], ascending=[False, True]).index[0]
    verdicts = {"chosen": found.index == chosen, "learns nothing on a set": ~found.pop("learns")}
    found["verdict"] = np.select(list(verdicts.values()), list(verdicts), "")
    references = [
        {"error": "(published)", **published.mean()},
        {"error": "(the majority class)", **means["majority"]},
    ]
    return pd.concat([found, pd.DataFrame(references)], ignore_index=True)


def _published_sizes() -> pd.DataFrame:
    """Return the paper's features, connections and layers by data set. It gives none for bccd."""
    published = {data: PUBLISHED["ensemble"][data.split()[0]]["with_selection"] for data in _DATA}
    sizes = pd.DataFrame({data: each for data, each in published.items() if "layers" in each}).T
    return sizes[["features", "connections"]].assign(layers=sizes["layers"].map(len)).astype(float)
