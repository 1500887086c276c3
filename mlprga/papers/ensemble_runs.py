"""What is measured for the ensemble paper."""

from mlprga import EvolvedMLPClassifier, EvolvedStackingClassifier
from mlprga.papers import readings
from mlprga.papers.runs import Experiment, cross_validate_evolved, with_baselines
from mlprga.papers.settings import ENSEMBLE_NETWORK, ENSEMBLE_STACK

DATA = ("wbcd", "wdbc", "wpbc", "bccd")
LEAKY = "wpbc with time"
OTHER_STACK_SIZES = (2, 3, 6)
N_FOLDS, N_RUNS, N_SIDE_RUNS, N_QUICK_FOLDS = 10, 20, 3, 3


def _stack(**changes: object) -> EvolvedStackingClassifier:
    return EvolvedStackingClassifier(**ENSEMBLE_STACK).set_params(**changes)


def plan(quick: bool) -> list[Experiment]:
    """The paper's own results get its 20 runs; the stack sizes, of which it gives no figure, get fewer."""
    n_folds, n_runs, n_side_runs = (
        (N_QUICK_FOLDS, 1, 1) if quick else (N_FOLDS, N_RUNS, N_SIDE_RUNS)
    )
    main = {"ODMA": _stack(), "GA": _stack(algorithm="ga"), "PSO": _stack(algorithm="pso")}
    main |= {
        "all features": _stack(select_features=False),
        "one network": EvolvedMLPClassifier(**ENSEMBLE_NETWORK),
    }
    sizes = {f"{count} networks": _stack(n_networks=count) for count in OTHER_STACK_SIZES}
    runs = readings.plan(quick, n_folds)
    runs += [
        Experiment(LEAKY, "ODMA", seed, cross_validate_evolved, _stack(), n_folds)
        for seed in range(n_runs)
    ]
    for data in DATA:
        for variants, seeds in ((main, n_runs), (sizes, n_side_runs)):
            runs += [
                Experiment(data, name, seed, cross_validate_evolved, estimator, n_folds)
                for name, estimator in variants.items()
                for seed in range(seeds)
            ]
        runs += [
            Experiment(data, "defaults", seed, with_baselines, EvolvedStackingClassifier(), n_folds)
            for seed in range(n_side_runs)
        ]
    return runs
