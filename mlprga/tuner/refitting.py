"""Training the winner on every row, through the same code of the user's as in its trial."""

from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile
from math import floor
from typing import Any

import keras
import numpy as np
from keras.callbacks import (
    CSVLogger,
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
)
from keras_tuner.src.engine.trial import Trial

from mlprga.tuner.arrays import as_arrays, join, n_rows, take
from mlprga.tuner.callbacks import LearningCurve
from mlprga.tuner.calls import FitCall
from mlprga.tuner.compiled.rates import schedule_of
from mlprga.tuner.descriptions import describe_search
from mlprga.tuner.execution import Arguments, Execution, OwnCallbacks
from mlprga.tuner.records import read_record
from mlprga.tuner.results import EPOCHS_TO_REPEAT, metric_of
from mlprga.tuner.runner import Runner
from mlprga.tuner.stopping import StoppingRule
from mlprga.tuner.trial_run import start_fit

NO_REFIT_IN_OWN_RUN_TRIAL = (
    "refit cannot apply, because this tuner's run_trial does not call super().run_trial."
)
_DUMMY_VALIDATION_ROWS = 64


class Refit:
    """Trains the `best` trial anew, with the arguments `given`, or else those that were `searched`.

    The validation rows are added to the training rows. They also stay as `validation_data`, since
    the user's code may expect that, but nothing is chosen by them.
    """

    def __init__(
        self, tuner: Any, runner: Runner, best: Trial, searched: FitCall | None, given: FitCall
    ) -> None:
        self._tuner = tuner
        self._runner = runner
        self._trial = Trial(best.hyperparameters.copy(), f"{best.trial_id}_refit")
        self._execution: Execution | None = None
        record = read_record(tuner.project_dir, best.trial_id)
        self._rates = record.rates if record else None  # KerasTuner's own trials have no record
        self._epochs = _epochs_to_repeat(best)
        if "epochs" in given.options:
            self._epochs[-1:] = [given.options["epochs"]]
        settings = getattr(tuner.oracle, "settings", {})
        if searched is None:
            _check_complete(given, settings)
        _check_rows(given, settings)
        self._call = self._with_own_epochs(_combined(searched, given) if searched else given)
        had_validation = searched is not None and "validation_data" in searched.options
        self._expects_validation = had_validation or tuner.cv is not None

    def run(self) -> keras.Model:
        """Train and return the model, by way of the tuner's `run_trial`, which calls `run_fits`."""
        self._tuner.run_trial(self._trial, *self._call.args, **self._call.options)
        if self._execution is None:
            raise ValueError(NO_REFIT_IN_OWN_RUN_TRIAL)
        model = self._execution.model
        if history := getattr(model, "history", None):
            # Validation scores would mislead, as the model has learnt from those rows.
            logs = history.history.items()
            history.history = {name: each for name, each in logs if not name.startswith("val_")}
        return model

    def run_fits(self, call: FitCall) -> list[Any]:
        """Do the work of `EvolutionTuner.run_trial`: one fit on all rows."""
        if self._tuner._budget.max_epochs is not None:
            call = self._with_own_epochs(self._tuner._budget.with_epochs(call))
        if self._tuner.cv is not None:
            call = call.without("groups", "time")
        if call.options.get("validation_data") is not None:
            call = _with_validation_rows(call)
        elif self._expects_validation and call.y is not None:
            data = [as_arrays(call.x), as_arrays(call.y)]
            rows = np.arange(min(n_rows(data), _DUMMY_VALIDATION_ROWS))
            call = call.with_options(validation_data=take(data, rows))
        adjust = partial(
            self._adjust,
            has_all_rows=call.options.get("validation_data") is not None,
            epochs=iter(self._epochs),
        )
        objective = self._tuner.oracle.objective
        curve = LearningCurve(objective, StoppingRule([]), None, self._runner.tick)
        self._execution = start_fit(
            self._tuner,
            self._runner,
            self._trial,
            call,
            OwnCallbacks(curve),
            name="0",
            seed=f"{self._tuner.seed} {self._trial.trial_id}",
            adjust=adjust,
        )
        return [self._execution.result(is_used_further=True)]

    def _with_own_epochs(self, call: FitCall) -> FitCall:
        """The call with the refit's `epochs`, for a loop of the user's, which `_adjust` misses."""
        if len(self._epochs) == 1 and "epochs" in call.options:
            return call.with_options(epochs=self._epochs[0])
        return call

    def _adjust(self, arguments: Arguments, has_all_rows: bool, epochs: Iterator[int]) -> Arguments:
        """Change the arguments of one call of `model.fit`, after the user's code has set them.

        Unless it `has_all_rows` already, that code may have held some out. `epochs` gives the
        number for each call in turn.
        """
        call = FitCall((), arguments)
        if arguments["validation_data"] is not None:
            if not has_all_rows:
                call = _with_validation_rows(call)
        elif arguments["validation_split"]:
            data = [as_arrays(call.x), as_arrays(call.y)]
            first = floor(n_rows(data) * (1 - arguments["validation_split"]))
            call = call.with_options(validation_data=take(data, np.arange(first, n_rows(data))))
            call = _with_more_steps(call, first, n_rows(data))
        callbacks = keras.tree.flatten(arguments["callbacks"] or [])
        # These would write over the files of the search.
        callbacks = [
            each for each in callbacks if not isinstance(each, ModelCheckpoint | CSVLogger)
        ]
        # The trial's epochs are known only for the calls that had our callbacks.
        is_known = any(isinstance(each, LearningCurve) for each in callbacks)
        n_epochs = next(epochs, None) if is_known else None
        if n_epochs:
            call = call.with_options(epochs=n_epochs)
            # On a schedule, `ReduceLROnPlateau` cannot have acted: Keras would have raised.
            has_schedule = schedule_of(self._tuner._execution.model.optimizer) is not None
            callbacks = _without_validation(callbacks, [] if has_schedule else self._rates)
        return arguments | call.options | {"validation_split": 0.0, "callbacks": callbacks}


def _epochs_to_repeat(trial: Trial) -> list[int]:
    """How many epochs each call of `model.fit` is to run, as far as the trial tells."""
    names = takewhile(trial.metrics.exists, (f"{EPOCHS_TO_REPEAT}{call}" for call in count()))
    if epochs := [round(metric_of(trial, name)) for name in names]:
        return epochs
    # `fit` was not given our callbacks. A best step of 0 may only mean that none was reported.
    best_epoch = metric_of(trial, "best_epoch", trial.best_step + 1 if trial.best_step else 0)
    return [round(best_epoch)] if best_epoch else []


def _check_complete(given: FitCall, settings: dict[str, str]) -> None:
    """Raise if `refit` on a reopened directory lacks arguments that the stored search had."""
    if given.x is None:
        raise ValueError(
            "search has not been called since the directory was reopened, so give refit the data."
        )
    now = describe_search(given)
    for name in ("batch_size", "class_weight", "callbacks"):
        key = f"search's {name}"
        if name not in given.options and key in settings and settings[key] != now[key]:
            raise ValueError(f"The search had {name}={settings[key]}. Give refit its {name} too.")


def _check_rows(given: FitCall, settings: dict[str, str]) -> None:
    """Raise if arrays are given without the targets or the weights that the search's rows had."""
    if not any(hasattr(part, "__array__") for part in keras.tree.flatten(given.x)):
        return  # there are no new rows, or they are in a dataset, which has its own

    def search_had(name: str) -> bool:
        return settings.get(f"search's {name}", "None") != "None"

    if search_had("y") and given.y is None:
        raise ValueError("refit was given x without y. Give both, or neither.")
    if search_had("sample_weight") and "sample_weight" not in given.options:
        raise ValueError(
            "The search had a sample_weight. Give refit the sample_weight of these rows too, or "
            "sample_weight=None to count them all alike."
        )


def _combined(searched: FitCall, given: FitCall) -> FitCall:
    """The arguments of the search, with those given to `refit` in their place."""
    if given.x is None:
        return searched.with_options(**given.options)
    args = given.args
    if len(args) >= 2:
        args += searched.args[len(args) :]
    kept = searched.without("x", "y", "sample_weight", "validation_data")
    # The search's steps were for its own rows. For arrays they may also have set the batch size.
    if _has_length(given.x) and (given.y is None or kept.options.get("batch_size")):
        kept = kept.without("steps_per_epoch")
    return FitCall(args, kept.options | given.options)


def _has_length(data: Any) -> bool:
    """False for a generator, and for a dataset that repeats or does not know its length."""
    try:
        return len(data) > 0
    except TypeError:
        return False


def _without_validation(callbacks: list[Any], rates: list[float] | None) -> list[Any]:
    """Drop the callbacks that watch validation scores.

    `ReduceLROnPlateau` gives way to a schedule of the `rates` that it chose in the trial. If
    those are not known, it stays.
    """
    dropped = EarlyStopping if rates is None else (EarlyStopping, ReduceLROnPlateau)
    kept = [each for each in callbacks if not isinstance(each, dropped)]
    if rates and any(isinstance(each, ReduceLROnPlateau) for each in callbacks):
        kept.append(LearningRateScheduler(lambda epoch, rate: rates[min(epoch, len(rates) - 1)]))
    return kept


def _with_validation_rows(call: FitCall) -> FitCall:
    """The call, with its `validation_data` added to the rows that it trains on."""
    validation = call.options["validation_data"]
    if call.y is None and hasattr(call.x, "concatenate") and hasattr(validation, "concatenate"):
        return _with_validation_batches(call, validation)
    if call.y is None or not isinstance(validation, tuple | list):
        raise ValueError(
            "refit cannot join this validation_data to the training data. Give it all the rows: "
            "refit(x, y)."
        )
    training = [as_arrays(call.x), as_arrays(call.y)]
    held_out = [as_arrays(part) for part in validation[:2]]
    weights = call.options.get("sample_weight")
    held_out_weights = validation[2] if len(validation) > 2 else None
    has_weights = weights is not None or held_out_weights is not None
    if has_weights and not call.options.get("class_weight"):
        for data, given in ((training, weights), (held_out, held_out_weights)):
            data.append(np.ones(n_rows(data)) if given is None else as_arrays(given))
    call = _with_more_steps(call, n_rows(training), n_rows(training) + n_rows(held_out))
    return call.with_data(*keras.tree.map_structure(join, training, held_out))


def _with_more_steps(call: FitCall, n_before: int, n_after: int) -> FitCall:
    """The call, with any `steps_per_epoch` grown as its training rows have."""
    n_steps = call.options.get("steps_per_epoch")
    return call.with_options(steps_per_epoch=n_steps * n_after // n_before) if n_steps else call


def _with_validation_batches(call: FitCall, validation: Any) -> FitCall:
    """The call, with the batches of a `tf.data.Dataset` added to those that it trains on.

    Where an epoch is a number of steps, the validation batches follow in each epoch.
    """
    import tensorflow as tf

    def in_trainings_dtypes(*batch: Any) -> Any:
        return tf.nest.map_structure(cast, batch, call.x.element_spec)

    def cast(part: Any, spec: Any) -> Any:
        return tf.cast(part, spec.dtype)

    if validation.element_spec != call.x.element_spec:  # as where only training is augmented
        validation = validation.map(in_trainings_dtypes)
    n_steps = call.options.get("steps_per_epoch")
    lengths = (call.x.cardinality(), validation.cardinality())
    if not n_steps and tf.data.INFINITE_CARDINALITY not in lengths:
        return call.with_data(call.x.concatenate(validation))
    n_validation_steps = call.options.get("validation_steps") or int(validation.cardinality())
    if not n_steps or n_validation_steps < 1:
        raise ValueError(
            "refit cannot tell how many batches these datasets have in an epoch. Give it one of "
            "all the rows: refit(dataset), with its steps_per_epoch if it repeats."
        )
    sources = np.repeat([0, 1], [n_steps, n_validation_steps]).astype("i8")
    joined = tf.data.Dataset.choose_from_datasets(
        [call.x.repeat(), validation.repeat()], tf.data.Dataset.from_tensor_slices(sources).repeat()
    )
    return call.with_data(joined).with_options(steps_per_epoch=n_steps + n_validation_steps)
