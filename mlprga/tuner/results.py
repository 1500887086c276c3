"""What a finished trial came to, and the order of trials: by one objective, or by NSGA-II."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import keras_tuner as kt
import numpy as np
from deap import tools
from keras_tuner.src.engine import tuner_utils
from keras_tuner.src.engine.objective import MultiObjective

from mlprga.evolution.individual import Individual

# The tuner's own notes travel among a trial's metrics, which is all that a worker can send to its chief.
NOTE = "tuner/"
STOPPED, EXPECTED, N_EPOCHS, COMPILED, FOLD = (
    NOTE + each for each in ("stopped", "expected", "epochs", "compiled", "fold_")
)

REPEAT = NOTE + "epochs_to_repeat_"  # for each call of `fit`


class Result(NamedTuple):
    trial_id: str
    losses: tuple[float, ...]  # one for each objective, lower being better; NaN if the trial failed
    is_stopped: bool  # early; its first loss is then what it was expected to reach

    @property
    def has_score(self) -> bool:
        return bool(np.isfinite(self.losses).all())


def sign_of(objective: kt.Objective) -> int:
    """What makes a loss of its value, and a value of its loss."""
    return 1 if objective.direction == "min" else -1


def as_number(value: Any) -> float:
    """As KerasTuner takes a metric that is an array, such as `F1Score`."""
    return float(np.mean(value))


def summed(objectives: Sequence[kt.Objective]) -> kt.Objective | None:
    """KerasTuner's sum of several objectives, or None where the first alone counts.

    `n_weights` is in no unit that could be added, and only places a trial on the front.
    """
    measured = [each for each in objectives if each.name != "n_weights"]
    return MultiObjective(measured) if len(measured) > 1 and measured[0] is objectives[0] else None


def metrics_of(results: Any, objective: kt.Objective, source: str) -> dict[str, float]:
    """From what `source` returned: a number, a dict, a `History` at its best epoch, or the mean of a list of those."""
    if isinstance(results, list):
        return tuner_utils.average_metrics_dicts(
            [metrics_of(each, objective, source) for each in results]
        )
    if isinstance(results, keras.callbacks.History) and not objective.has_value(results.history):
        wanted = " and ".join(
            repr(each.name) for each in getattr(objective, "objectives", [objective])
        )
        raise kt.errors.FatalValueError(
            f"The trial did not report {wanted}; it reported {list(results.history)}."
        )
    if isinstance(results, dict) and objective.has_value(results):
        results = {objective.name: objective.get_value(results)} | results
    tuner_utils.validate_trial_results(results, objective, source)
    return {
        name: as_number(value)
        for name, value in tuner_utils.convert_to_metrics_dict(results, objective).items()
    }


def metric_of(trial: Any, name: str, otherwise: float = np.nan) -> float:
    return (
        as_number(trial.metrics.get_last_value(name)) if trial.metrics.exists(name) else otherwise
    )


def result_of(trial: Any, objectives: Sequence[kt.Objective]) -> Result:
    if trial.status != "COMPLETED":
        return Result(trial.trial_id, (np.nan,) * len(objectives), False)
    values = [metric_of(trial, each.name) for each in objectives]
    if not summed(objectives):
        values[0] = metric_of(trial, EXPECTED, trial.score)
    losses = tuple(
        float(value) * sign_of(objective)
        for value, objective in zip(values, objectives, strict=True)
    )
    return Result(trial.trial_id, losses, bool(metric_of(trial, STOPPED, 0)))


def _individuals(results: Sequence[Result]) -> list[Individual]:
    """An individual's one gene is its place in `results`."""
    return [Individual([place], result.losses) for place, result in enumerate(results)]


def fronts(results: Sequence[Result]) -> list[list[Result]]:
    """The results that none dominates, then those that only they do, and so on; each by the first objective."""
    scored = sorted(
        (result for result in results if result.has_score), key=lambda result: result.losses
    )
    if not scored or len(scored[0].losses) == 1:
        return [[result] for result in scored]
    layers = tools.sortLogNondominated(_individuals(scored), len(scored))
    return [[scored[int(each[0])] for each in sorted(layer)] for layer in layers]


def survivors(results: Sequence[Result], count: int) -> list[Result]:
    """The best `count`, best first. With several objectives: by front, and then the least crowded."""
    scored = [result for result in results if result.has_score]
    if not scored or len(scored[0].losses) == 1:
        return sorted(scored, key=lambda result: result.losses)[:count]
    chosen = tools.selNSGA2(_individuals(scored), count, nd="log")
    room = {scored[int(each[0])]: each.fitness.crowding_dist for each in chosen}
    return [
        result
        for layer in fronts(list(room))
        for result in sorted(layer, key=lambda result: -room[result])
    ]
