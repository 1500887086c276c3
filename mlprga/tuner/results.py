"""Reading what a fit or a trial returned, as metrics and as losses to minimise."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import keras_tuner as kt
import numpy as np
from keras_tuner.src.engine import tuner_utils
from keras_tuner.src.engine.objective import MultiObjective

from mlprga.tuner.configurations import Values

# The tuner's notes on a trial are kept among its metrics, as a worker can send its chief no more.
NOTE = "tuner/"
STOPPED = NOTE + "stopped"  # whether it was stopped for losing
EXPECTED = NOTE + "expected"  # the score that a stopped trial was expected to reach
N_EPOCHS = NOTE + "epochs"  # of all its fits
EPOCHS_PER_FIT = NOTE + "epochs_per_fit"  # their mean, where a fit that was skipped has none
INHERITED = NOTE + "inherited"  # whether one of KerasTuner's own tuners ran it
COMPILED = NOTE + "compiled"  # whether the compiled engine trained it
FOLD = NOTE + "fold_"  # with a fold's number: the score on that fold
EPOCHS_TO_REPEAT = NOTE + "epochs_to_repeat_"  # with the number of a call of `fit`: for `refit`


class TrialResult(NamedTuple):
    """What the oracle learns from a trial that has ended."""

    trial_id: str
    values: Values  # of all its hyperparameters
    read_values: Values  # of the tuned ones that its code read, which alone can have mattered
    losses: tuple[float, ...]  # one for each objective, lower being better; NaN if it failed
    is_stopped: bool  # for losing; its first loss is then the one that it was expected to reach

    @property
    def has_score(self) -> bool:
        return bool(np.isfinite(self.losses).all())

    @property
    def is_whole(self) -> bool:
        """Whether it ran to its end, and has a score."""
        return self.has_score and not self.is_stopped


def sign_of(objective: kt.Objective) -> int:
    """The factor that turns the objective into a loss, where lower is better, and back again."""
    return 1 if objective.direction == "min" else -1


def as_number(value: Any) -> float:
    """A metric as one number. An array, such as `F1Score`, gives its mean, as in KerasTuner."""
    return float(np.mean(value))


def summed(objectives: Sequence[kt.Objective]) -> kt.Objective | None:
    """KerasTuner's sum of several objectives, or None where the first alone gives the score.

    `n_weights` is in no unit that could be added, and only places a trial on the Pareto front.
    """
    measured = [each for each in objectives if each.name != "n_weights"]
    return MultiObjective(measured) if len(measured) > 1 and measured[0] is objectives[0] else None


def metric_names(objective: kt.Objective) -> list[str]:
    """The names of the metrics that an objective is made of: several if it is a sum."""
    return [each.name for each in getattr(objective, "objectives", [objective])]


def metrics_of(results: Any, objective: kt.Objective, source: str) -> dict[str, float]:
    """Check and convert what a fit or a trial returned. `source` names the method, for errors.

    It may be a number, a dict, a `History`, which is read at its best epoch, or a list of those,
    which gives their mean.
    """
    if isinstance(results, list):
        parts = [metrics_of(each, objective, source) for each in results]
        return tuner_utils.average_metrics_dicts(parts)
    if isinstance(results, keras.callbacks.History):
        _check_history(results.history, objective)
    if isinstance(results, dict) and objective.has_value(results):
        results = {objective.name: objective.get_value(results)} | results
    tuner_utils.validate_trial_results(results, objective, source)
    metrics = tuner_utils.convert_to_metrics_dict(results, objective)
    return {name: as_number(value) for name, value in metrics.items()}


def _check_history(history: dict[str, list[Any]], objective: kt.Objective) -> None:
    """End the search unless the objective is there for every epoch, so that the best is known."""
    names = metric_names(objective)
    wanted = " and ".join(map(repr, names))
    if not objective.has_value(history):
        raise kt.errors.FatalValueError(
            f"The trial did not report {wanted}; it reported {list(history)}."
        )
    n_epochs = max(map(len, history.values()))
    n_reported = min(len(history[name]) for name in names)
    if n_reported < n_epochs:
        raise kt.errors.FatalValueError(
            f"The trial reported {wanted} after only {n_reported} of its {n_epochs} epochs, and "
            "the tuner needs it after each. If you gave validation_freq, leave it out."
        )


def metric_of(trial: Any, name: str, default: float = np.nan) -> float:
    """The last value that a trial reported for a metric, or `default` if it reported none."""
    return as_number(trial.metrics.get_last_value(name)) if trial.metrics.exists(name) else default


def losses_of(trial: Any, objectives: Sequence[kt.Objective]) -> tuple[float, ...]:
    """An ended trial's loss for each objective, as in `TrialResult.losses`."""
    if trial.status != "COMPLETED":
        return (np.nan,) * len(objectives)
    values = [metric_of(trial, each.name) for each in objectives]
    if not summed(objectives):
        values[0] = metric_of(trial, EXPECTED, trial.score)
    pairs = zip(values, objectives, strict=True)
    return tuple(float(value) * sign_of(objective) for value, objective in pairs)
