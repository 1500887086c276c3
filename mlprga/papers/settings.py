"""The papers' procedures, as plain parameters of the estimators.

docs/reference/methods.md says which of the values are ours.
"""

import tomllib
from importlib.resources import files
from typing import Any

from mlprga.evolution import ODMA, RealCodedGA


def _mlprga(cv: int, crossover: float, mutation: float, n_generations: int) -> dict[str, Any]:
    return {
        "space": "paper",
        "algorithm": RealCodedGA(crossover, mutation),
        "population_size": 30,
        "n_generations": n_generations,
        "cv": cv,
        "scoring": "accuracy",
    }


# For MLPRGAClassifier(**MLPRGA["wine"]).
# The paper gives no number of generations for hypothyroid or iris.
MLPRGA = {
    "wine": _mlprga(cv=5, crossover=0.9, mutation=0.3, n_generations=6),
    "hypothyroid": _mlprga(cv=5, crossover=0.8, mutation=0.4, n_generations=10),
    "iris": _mlprga(cv=3, crossover=0.9, mutation=0.5, n_generations=10),
    "wbcd": _mlprga(cv=3, crossover=0.9, mutation=0.5, n_generations=16),
}

# For EvolvedMLPClassifier(**ENSEMBLE_NETWORK).
# `readings.py` compares its loss and noise with others that the text allows.
ENSEMBLE_NETWORK: dict[str, Any] = {
    "algorithm": ODMA(noise=0.5, fixed_noise=True),
    "population_size": 30,
    "n_generations": 500,
    "loss": "zero_one",
    "complexity_weight": 0.0002,
    "polish": 0,
    "alpha": 0.0,
    "max_layers": 5,
    "max_units": 10,
}

# For EvolvedStackingClassifier(**ENSEMBLE_STACK).
ENSEMBLE_STACK: dict[str, Any] = {**ENSEMBLE_NETWORK, "n_networks": 4, "stacking": "blocks"}

# What the papers print: PUBLISHED["mlprga"]["wine"]["accuracy"]. Never mixed with what we measure.
PUBLISHED: dict[str, Any] = tomllib.loads(
    files("mlprga.papers").joinpath("published.toml").read_text("utf-8")
)
