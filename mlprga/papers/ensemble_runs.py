"""What is measured for the ensemble paper."""

from typing import Any

from mlprga import EvolvedMLPClassifier, EvolvedStackingClassifier
from mlprga.papers import readings
from mlprga.papers.runs import Experiment, cross_validate_evolved, with_baselines
from mlprga.papers.settings import ENSEMBLE_NETWORK, ENSEMBLE_STACK

DATA = ("wbcd", "wdbc", "wpbc", "bccd")
LEAKY = "wpbc with time"  # with the column that gives the class away, as the paper has it
OTHER_STACK_SIZES = (2, 3, 6)
N_FOLDS = 10
N_QUICK_FOLDS = 3
N_RUNS = 20  # as in the paper
N_SIDE_RUNS = 3  # for what the paper gives no figure of


def _stack(**changes: object) -> EvolvedStackingClassifier:
    return EvolvedStackingClassifier(**ENSEMBLE_STACK).set_params(**changes)


def plan(quick: bool) -> list[Experiment]:
    """Return every experiment of the reproduction. A quick one has one seed and fewer folds."""
    n_folds = N_QUICK_FOLDS if quick else N_FOLDS
    seeds = range(1 if quick else N_RUNS)
    side_seeds = range(1 if quick else N_SIDE_RUNS)
    variants = {
        "ODMA": _stack(),
        "GA": _stack(algorithm="ga"),
        "PSO": _stack(algorithm="pso"),
        "all features": _stack(select_features=False),
        "one network": EvolvedMLPClassifier(**ENSEMBLE_NETWORK),
    }
    runs = readings.plan(quick, n_folds)

    def add(
        data: str, variant: str, estimator: Any, seeds: range, measure: Any = cross_validate_evolved
    ) -> None:
        runs.extend(Experiment(data, variant, seed, measure, estimator, n_folds) for seed in seeds)

    add(LEAKY, "ODMA", _stack(), seeds)
    for data in DATA:
        for variant, estimator in variants.items():
            add(data, variant, estimator, seeds)
        for count in OTHER_STACK_SIZES:
            add(data, f"{count} networks", _stack(n_networks=count), side_seeds)
        add(data, "defaults", EvolvedStackingClassifier(), side_seeds, measure=with_baselines)
    return runs
