"""`mlprga evaluate`: nested cross-validation of a search, beside plain models."""

from argparse import Namespace

from mlprga import evaluate
from mlprga.cli.inputs import read_inputs


def run(options: Namespace) -> None:
    data = read_inputs(options)
    data.describe()
    folds = {"cv": options.folds, "n_repeats": options.repeats, "groups": data.groups, "random_state": options.seed}
    running = {"n_jobs": options.n_jobs, "verbose": options.verbose}
    print(evaluate(data.estimator, data.X, data.y, positive=data.task.positive, **folds, **running))
