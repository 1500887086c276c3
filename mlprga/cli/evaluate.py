"""`mlprga evaluate`: nested cross-validation of a search, beside plain models."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from mlprga import evaluate
from mlprga.cli.inputs import read_inputs
from mlprga.evaluation.nested import ON_TIME
from mlprga.search.plan import TimeLimitError


def run(options: Namespace) -> None:
    data = read_inputs(options)
    data.describe()
    folds = {"cv": options.folds, "n_repeats": options.repeats, "random_state": options.seed}
    rows: dict[str, Any] = {
        "sample_weight": data.weights,
        "groups": data.dependence.groups,
        "time": data.dependence.order and data.dependence.order.times,
    }
    running = {
        "time_limit": options.time_limit,
        "n_jobs": options.n_jobs,
        "verbose": options.verbose,
    }
    try:
        result = evaluate(
            data.estimator, data.X, data.y, positive=data.task.positive, **folds, **rows, **running
        )
    except TimeLimitError as error:
        raise TimeLimitError(error.time_limit, error.needed, "--time-limit") from error
    print(
        replace(
            result,
            notes=data.notes(ON_TIME)
            + ["Each score is the mean over the targets."] * (data.y.ndim > 1),
        )
    )
