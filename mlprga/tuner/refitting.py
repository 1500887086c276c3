"""Training the winner on every row, through the same code of the user's that trained it in its trial."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, takewhile
from math import floor
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd

from mlprga.tuner.callbacks import LearningCurve
from mlprga.tuner.calls import Call
from mlprga.tuner.cross_validation import as_arrays, as_keras_takes_it, take
from mlprga.tuner.execution import Arguments, Execution
from mlprga.tuner.fits import Fits
from mlprga.tuner.records import Records
from mlprga.tuner.reopening import describe_search
from mlprga.tuner.results import REPEAT, metric_of
from mlprga.tuner.runner import Runner

_WATCHING_VALIDATION = (keras.callbacks.EarlyStopping, keras.callbacks.ReduceLROnPlateau)
_WRITING_FILES = (
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.CSVLogger,
)  # over those of the search
_ROWS_TO_SHOW = 64
_OF_THE_ROWS = ("x", "y", "sample_weight", "validation_data")
NO_REFIT_IN_OWN_RUN_TRIAL = (
    "refit cannot apply, because this tuner's run_trial does not call super().run_trial."
)


class Refit:
    """`searched` is the latest call of `search`, and `given` that of `refit`."""

    def __init__(self, tuner: Any, runner: Runner, searched: Call | None, given: Call) -> None:
        best = next(iter(tuner.oracle.get_best_trials()), None)
        if best is None or best.status != "COMPLETED":
            raise ValueError("refit needs a trial that has a score. Call search first.")
        self._tuner, self._trial = (
            tuner,
            kt.engine.trial.Trial(best.hyperparameters.copy(), f"{best.trial_id}_refit"),
        )
        self._fits = Fits(tuner, runner, self._trial, str(tuner.seed))
        self._execution: Execution | None = None
        records = Records(tuner.project_dir)
        records.load([best.trial_id])
        self._rates = records.by_trial[best.trial_id].rates if records.by_trial else []
        names = (f"{REPEAT}{call}" for call in count())
        self._epochs = [
            round(metric_of(best, name)) for name in takewhile(best.metrics.exists, names)
        ]
        if not self._epochs and (
            best_epoch := metric_of(best, "best_epoch", best.best_step and best.best_step + 1)
        ):
            self._epochs = [
                round(best_epoch)
            ]  # as much as is known where `fit` was not given our callbacks
        self._epochs[-1:] = (
            [given.options["epochs"]] if "epochs" in given.options else self._epochs[-1:]
        )
        self._call = _combined(searched, given, getattr(tuner.oracle, "settings", {}))
        self._expects_validation = tuner.cv is not None or bool(
            searched and "validation_data" in searched.options
        )
        if len(self._epochs) == 1 and "epochs" in self._call.options:  # for a loop of the user's
            self._call = self._call.with_options(epochs=self._epochs[0])

    def run(self) -> keras.Model:
        self._tuner.run_trial(self._trial, *self._call.args, **self._call.options)
        if self._execution is None:
            raise ValueError(NO_REFIT_IN_OWN_RUN_TRIAL)
        model = self._execution.model
        if history := getattr(model, "history", None):  # it has learnt from those rows
            history.history = {
                name: values
                for name, values in history.history.items()
                if not name.startswith("val_")
            }
        return model

    def run_trial(self, trial: Any, call: Call) -> list[Any]:
        call = _with_validation_rows(
            call.without("groups", "time") if self._tuner.cv is not None else call
        )
        if (
            call.options.get("validation_data") is None
            and self._expects_validation
            and call.y is not None
        ):
            call = _with_stand_in_validation(call)
        has_joined = call.options.get("validation_data") is not None
        adjust = partial(
            _for_all_rows, has_joined=has_joined, epochs=iter(self._epochs), rates=self._rates
        )
        self._execution = self._fits.start(call, "0", adjust=adjust)
        return [self._execution.result(is_used_further=True)]


def _combined(searched: Call | None, given: Call, settings: dict[str, str]) -> Call:
    if searched is None:
        if given.x is None:
            raise ValueError(
                "search has not been called since the directory was reopened, so give refit the data."
            )
        now = describe_search(*given)
        for name in ("batch_size", "class_weight", "callbacks"):
            if (
                name not in given.options
                and settings.get(key := f"search's {name}", now[key]) != now[key]
            ):
                raise ValueError(
                    f"The search had {name}={settings[key]}. Give refit its {name} too."
                )
        return given
    if given.x is None:
        return searched.with_options(**given.options)
    args = (*given.args, *searched.args[len(given.args) :]) if len(given.args) >= 2 else given.args
    return Call(args, searched.without(*_OF_THE_ROWS).options | given.options)


def _with_validation_rows(call: Call) -> Call:
    """Its `validation_data` is added to the rows that it trains on."""
    if (validation := call.options.get("validation_data")) is None:
        return call
    if (
        call.y is None and hasattr(call.x, "concatenate") and hasattr(validation, "concatenate")
    ):  # tf.data
        return _with_validation_batches(call, validation)
    if call.y is None or not isinstance(validation, tuple | list):
        raise ValueError(
            "refit cannot join this validation_data to the training data. Give it all the rows: refit(x, y)."
        )
    sides = [
        [*map(as_arrays, data[:2]), data[2]]
        for data in ([call.x, call.y, call.options.get("sample_weight")], [*validation, None])
    ]
    if any(side[2] is not None for side in sides) and not call.options.get("class_weight"):
        for side in sides:
            side[2] = (
                np.ones(len(keras.tree.flatten(side[0])[0]))
                if side[2] is None
                else as_arrays(side[2])
            )
    else:
        sides = [side[:2] for side in sides]
    return call.on(*keras.tree.map_structure(_joined, *sides))


def _with_validation_batches(call: Call, validation: Any) -> Call:
    """For a `tf.data.Dataset`. Where an epoch is so many steps, the validation's batches follow in each epoch."""
    import tensorflow as tf

    n_steps, n_validation_steps = (
        call.options.get("steps_per_epoch"),
        call.options.get("validation_steps"),
    )
    if not n_steps and tf.data.INFINITE_CARDINALITY not in (
        call.x.cardinality(),
        validation.cardinality(),
    ):
        return call.on(call.x.concatenate(validation), None)
    n_validation_steps = n_validation_steps or int(validation.cardinality())
    if not n_steps or n_validation_steps < 1:
        raise ValueError(
            "refit cannot tell how many batches these datasets have in an epoch. Give it one of all the rows: "
            "refit(dataset), with its steps_per_epoch if it repeats."
        )
    turns = tf.data.Dataset.from_tensor_slices(
        np.repeat([0, 1], [n_steps, n_validation_steps]).astype("i8")
    ).repeat()
    joined = tf.data.Dataset.choose_from_datasets([call.x.repeat(), validation.repeat()], turns)
    return call.on(joined, None).with_options(steps_per_epoch=n_steps + n_validation_steps)


def _with_stand_in_validation(call: Call) -> Call:
    """For code that expects `validation_data`. Nothing is chosen by it."""
    data = [as_arrays(call.x), as_arrays(call.y)]
    rows = np.arange(min(len(keras.tree.flatten(data)[0]), _ROWS_TO_SHOW))
    return call.with_options(validation_data=tuple(take(data, rows)))


def _for_all_rows(
    arguments: Arguments, has_joined: bool, epochs: Iterator[int], rates: Sequence[float]
) -> Arguments:
    """Of `model.fit`, after the user's code has had its say. With `has_joined`, `validation_data` has no new rows."""
    call = Call((), arguments)
    if arguments["validation_data"] is None and arguments["validation_split"]:
        data = [as_arrays(call.x), as_arrays(call.y)]
        n_rows = len(keras.tree.flatten(data)[0])
        rows = np.arange(floor(n_rows * (1 - arguments["validation_split"])), n_rows)
        call = call.with_options(validation_data=tuple(take(data, rows)))
    elif not has_joined:
        call = _with_validation_rows(call)
    callbacks = keras.tree.flatten(arguments["callbacks"] or [])
    # In the trial, only calls that had our callbacks were followed. Any other is left as it is.
    n_epochs = (
        next(epochs, None) if any(isinstance(each, LearningCurve) for each in callbacks) else None
    )
    kept = [
        each
        for each in callbacks
        if not isinstance(each, _WRITING_FILES + (_WATCHING_VALIDATION if n_epochs else ()))
    ]
    if (
        rates
        and n_epochs
        and any(isinstance(each, keras.callbacks.ReduceLROnPlateau) for each in callbacks)
    ):
        kept.append(
            keras.callbacks.LearningRateScheduler(
                lambda epoch, rate: rates[min(epoch, len(rates) - 1)]
            )
        )
    return (
        arguments
        | call.options
        | {"validation_split": 0.0, "callbacks": kept, "epochs": n_epochs or arguments["epochs"]}
    )


def _joined(first: Any, second: Any) -> Any:
    is_pandas = all(isinstance(each, pd.DataFrame | pd.Series) for each in (first, second))
    if (
        is_pandas
        and type(first) is type(second)
        and list(getattr(first, "columns", ())) == list(getattr(second, "columns", ()))
    ):
        return pd.concat([first, second])
    return as_keras_takes_it(np.concatenate([first, np.reshape(second, (-1, *first.shape[1:]))]))
