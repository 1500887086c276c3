"""The other readings that the ensemble paper's text allows, and the rule that chooses among them.

No row is held out here: a reading is judged by its error on its own training rows, and by how near its networks come
to the published sizes.
"""

from itertools import product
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
from mlprga.search.checkpoint import Checkpoint
from mlprga.search.evolved_weights import Evolved, Recipe, ScaledColumns, evolve_network
from mlprga.search.progress import Progress
from mlprga.search.stacking import evolve_stack
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import k_folds

_DATA = ("wbcd", "wdbc", "wpbc with time", "bccd")
_N_SEEDS = 5
_LEAST_GAIN = (
    1.0  # points of training accuracy above the majority class's, to have learnt something
)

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
    error: str
    inputs: str
    noise: str

    @property
    def name(self) -> str:
        return ", ".join(self).replace("/", "-")  # which is part of a file's name


READINGS = {each.name: each for each in map(Reading._make, product(_ERRORS, _SCALINGS, _NOISES))}
IN_USE = next(iter(READINGS.values()))  # that of ENSEMBLE_STACK


def plan(quick: bool, n_folds: int) -> list[Experiment]:
    """A quick run takes only the readings that differ in one thing from that in use."""
    return [
        Experiment(data, name, seed, on_training_rows, _stack(reading), n_folds)
        for name, reading in READINGS.items()
        if not quick or sum(map(str.__ne__, reading, IN_USE)) <= 1
        for data in _DATA
        for seed in range(1 if quick else _N_SEEDS)
    ]


def _stack(reading: Reading) -> EvolvedStackingClassifier:
    changes = {"loss": _ERRORS[reading.error], "algorithm": _NOISES[reading.noise], "n_jobs": 1}
    return EvolvedStackingClassifier(**ENSEMBLE_STACK).set_params(**changes)


def on_training_rows(run: Experiment, table: Dataset) -> Record:
    """Below the estimator, which always standardises its inputs and ends in a sigmoid."""
    reading, is_positive = READINGS[run.variant], (table.y == table.positive).to_numpy()
    matrix = _SCALINGS[reading.inputs](table.X.fillna(table.X.mean())).to_numpy("f4")
    examples, columns = (
        Examples(matrix, is_positive.astype("f4"), np.ones(len(matrix), "f4")),
        np.arange(matrix.shape[1]),
    )
    inputs = ScaledColumns(
        examples, columns, columns < 0, n_classes=0 if reading.error == "a linear output" else 2
    )
    recipe = Recipe(**{name: getattr(run.estimator, name) for name in Recipe.__dataclass_fields__})
    blocks = [
        Fold(*each)
        for each in k_folds(
            is_positive.astype(int), run.estimator.n_networks, run.seed, Dependence()
        )
    ]

    def evolve(recipe: Recipe, inputs: ScaledColumns, number: int) -> Evolved:
        return evolve_network(
            recipe, inputs, run.seed * (len(blocks) + 1) + number, Checkpoint(), Progress(1, 0)
        )

    stacked = evolve_stack(recipe, recipe, inputs, blocks, out_of_fold=False, evolve=evolve)
    bases = [part.network for part in stacked.parts[:-1]]
    return {
        "accuracy": 100
        * np.mean((stacked.stack.predict(matrix[:, stacked.columns])[:, -1] > 0.5) == is_positive),
        "majority": 100 * max(is_positive.mean(), 1 - is_positive.mean()),
        "features": np.mean([base.n_inputs for base in bases]),
        "connections": np.mean([base.n_weights for base in bases]),
        "layers": np.mean([len(base.widths) - 2 for base in bases]),
    }


def table(results: Results) -> pd.DataFrame:
    """Of the readings that learn something on every data set, the one with the least `size off by` is chosen."""
    published = {data: PUBLISHED["ensemble"][data.split()[0]]["with_selection"] for data in _DATA}
    sizes = pd.DataFrame(
        {data: each for data, each in published.items() if "layers" in each}
    ).T  # bccd has none
    sizes = sizes[["features", "connections"]].assign(layers=sizes["layers"].map(len)).astype(float)
    rows = []
    for name, reading in READINGS.items():
        if records := [record for data in _DATA for record in results.records(data, name)]:
            means = pd.DataFrame(records).groupby("data", sort=False).mean(numeric_only=True)
            ours = means.loc[sizes.index, sizes.columns]
            rows.append(
                {**reading._asdict(), **means["accuracy"], **ours.mean()}
                | {"size off by": np.exp(np.abs(np.log(ours / sizes)).mean(axis=None))}
                | {"learns": bool((means["accuracy"] - means["majority"]).min() >= _LEAST_GAIN)}
            )
    found = pd.DataFrame(rows)
    chosen = found.sort_values(["learns", "size off by"], ascending=[False, True]).index[0]
    found["verdict"] = np.select(
        [found.index == chosen, ~found.pop("learns")], ["chosen", "learns nothing on a set"], ""
    )
    others = [
        {"error": "(published)", **sizes.mean()},
        {"error": "(the majority class)", **means["majority"]},
    ]
    return pd.concat([found, pd.DataFrame(others)], ignore_index=True)
