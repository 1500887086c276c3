"""`mlprga evaluate`: nested cross-validation of a search, beside plain models."""

from argparse import Namespace
from dataclasses import replace

from mlprga.cli.inputs import read_problem
from mlprga.evaluation.nested import ON_TIME, evaluate
from mlprga.search.deadlines import TimeLimitError


def run(options: Namespace) -> None:
    """Print the scores, with notes that name the command's options rather than Python's."""
    data = read_problem(options)
    data.describe()
    times = data.dependence.order and data.dependence.order.times
    try:
        result = evaluate(
            data.estimator,
            data.X,
            data.y,
            cv=options.folds,
            n_repeats=options.repeats,
            sample_weight=data.weights,
            exposure=data.task.exposure,
            groups=data.dependence.groups,
            time=times if data.dates is None else data.dates,
            positive=data.task.positive,
            time_limit=options.time_limit,
            n_jobs=options.n_jobs,
            random_state=options.seed,
            verbose=options.verbose,
        )
    except TimeLimitError as error:
        raise error.restated(options.time_limit, "--time-limit") from error
    notes = data.notes(ON_TIME)
    if data.y.ndim > 1:
        notes.append("Each score is the mean over the targets.")
    print(replace(result, notes=notes))
