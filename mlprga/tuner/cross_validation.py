"""Cutting the arguments of `Model.fit` into folds."""

from dataclasses import replace
from hashlib import blake2b
from numbers import Integral
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
from keras_tuner.errors import FatalValueError  # ends the search, and not just a trial

from mlprga.evolution.base import check_count
from mlprga.tables.columns.frames import row_hashes
from mlprga.tables.columns.labels import strata_of
from mlprga.tables.folds.dependence import FOLDS_ON_TIME, Dependence
from mlprga.tables.folds.splitting import Split, checked_splits, k_folds
from mlprga.tuner.arrays import as_arrays, take
from mlprga.tuner.calls import FitCall
from mlprga.tuner.results import metric_names
from mlprga.tuner.user_code import UserCode

NO_CV_IN_OWN_RUN_TRIAL = (
    "cv cannot apply, because this tuner's run_trial does not call "
    "super().run_trial(trial, *args, **kwargs), which cuts the folds. Call that, or move the "
    "training into HyperModel.fit, or leave out cv."
)
_MOST_CLASSES = 100  # with more values than this, a target is taken for a quantity
_MOST_COLUMNS = 256  # a longer row is searched for copies by its hash


class Folds:
    """The rows of each fold of a call's data, cut once for a whole search.

    `splits` has each fold's training and held-out rows, and `notes` tells the user which rows were
    kept together. Both are empty without a `call`: a subclass's `run_trial` then brings the data.
    """

    def __init__(self, cv: Any, seed: int, call: FitCall | None) -> None:
        self._cv = cv
        self._seed = seed
        self._identity: list[Any] = []
        self.splits: list[Split] = []
        self.notes: list[str] = []
        if call is not None:
            self._identity = _identity_of_rows(call)
            self.splits, self.notes = _cut(cv, seed, call)

    def suited_to(self, call: FitCall) -> "Folds":
        """These folds, or new ones if a subclass's `run_trial` has changed the rows.

        It may change the inputs' columns freely.
        """
        identity = _identity_of_rows(call)
        is_same = len(identity) == len(self._identity) and all(
            now is before or np.array_equal(now, before)
            for now, before in zip(identity, self._identity, strict=True)
        )
        return self if is_same else Folds(self._cv, self._seed, call)

    def call_for(self, fold: int, call: FitCall) -> FitCall:
        """The call on a fold's training rows, with its held-out rows as `validation_data`."""
        data = _data_of(call)
        training, held_out = self.splits[fold]
        call = call.without("groups", "time").with_data(*take(data, training))
        return call.with_options(validation_data=take(data, held_out))


def folds_for(
    call: FitCall, cv: Any, seed: int, objective: kt.Objective, code: UserCode
) -> Folds | None:
    """The folds of a search with these arguments, or None without `cv`.

    Raises `ValueError` if the arguments, the objective or the user's code do not go with `cv`.
    """
    # Code of the user's may use `groups` itself, or work out a score of any name.
    is_all_ours = not code.may_change_data
    if cv is None:
        for name in ("groups", "time"):
            if is_all_ours and name in call.options:
                raise ValueError(f"{name} needs cv.")
        return None
    if code.skips_our_run_trial:
        raise ValueError(NO_CV_IN_OWN_RUN_TRIAL)
    for name in metric_names(objective):
        if is_all_ours and not name.startswith("val_"):
            raise ValueError(
                "With cv, the objective must be measured on the held-out fold, such as "
                f"'val_loss'; got {name!r}."
            )
    brings_own_data = call.x is None and code.overrides("run_trial")
    return Folds(cv, seed, None if brings_own_data else call)


def _cut(cv: Any, seed: int, call: FitCall) -> tuple[list[Split], list[str]]:
    """Cut a call's rows into folds. Returns them, and notes on the rows that were kept together."""
    x, y, *_ = _data_of(call)
    inputs = keras.tree.flatten(x)
    outputs = keras.tree.flatten(y)
    labels = _labels(np.asarray(outputs[0]))
    groups = call.options.get("groups")
    time = call.options.get("time", "auto") if isinstance(cv, Integral) else None
    targets = row_hashes(_as_table(outputs))
    dependence = Dependence.of(_as_table(inputs), targets, None, groups, time)
    if hasattr(cv, "split"):
        chosen = cv.split(inputs[0], labels, dependence.groups)
        splits = checked_splits(chosen, len(labels), dependence)
    elif isinstance(cv, list | tuple):  # rows that were chosen one by one stay so
        splits = checked_splits(cv, len(labels), replace(dependence, copies=None))
    elif isinstance(cv, Integral):
        check_count("cv", cv, 2)
        codes, classes = pd.factorize(labels)
        are_classes = len(classes) <= min(_MOST_CLASSES, len(codes) / 2)
        splits = k_folds(codes if are_classes else strata_of(labels), int(cv), seed, dependence)
    else:
        raise FatalValueError(
            "cv must be a number of folds, a splitter or a list of (train, test); "
            f"got {type(cv).__name__}."
        )
    return splits, list(dependence.notes(FOLDS_ON_TIME))


def _data_of(call: FitCall) -> list[Any]:
    """A call's x, y, and sample_weight if it has one, checked to be arrays that can be cut."""
    if call.options.get("validation_data") is not None or call.options.get("validation_split"):
        raise FatalValueError(
            "cv makes the validation data, so leave out validation_data and validation_split, "
            "or cv."
        )
    if call.x is None or call.y is None:
        raise FatalValueError(
            "cv needs x and y as arrays, to split their rows. A tf.data.Dataset or a generator "
            "cannot be split."
        )
    parts = (call.x, call.y, call.options.get("sample_weight"))
    data = [as_arrays(part) for part in parts if part is not None]
    lengths = {len(array) for array in keras.tree.flatten(data)}
    if len(lengths) > 1:
        raise FatalValueError(
            f"cv needs the same number of rows in x, y and sample_weight; got {sorted(lengths)}."
        )
    return data


def _identity_of_rows(call: FitCall) -> list[Any]:
    """What two calls on the same rows have in common: the targets, `groups` and `time`."""
    targets = keras.tree.flatten(_data_of(call)[1])
    return [*targets, call.options.get("groups"), call.options.get("time", "auto")]


def _as_table(arrays: list[Any]) -> pd.DataFrame:
    """The arrays side by side in one table, in which to look for copies and dates."""
    if len(arrays) == 1 and isinstance(arrays[0], pd.DataFrame):
        return arrays[0]
    table = pd.concat(map(_as_columns, arrays), axis=1)
    if table.columns.has_duplicates:
        table = table.set_axis(range(table.shape[1]), axis=1)
    index = next((array.index for array in arrays if hasattr(array, "iloc")), table.index)
    return table.set_axis(index)


def _as_columns(array: Any) -> pd.DataFrame:
    """One array as a table. An image or a long row becomes one number, its hash."""
    if isinstance(array, pd.DataFrame | pd.Series):
        return pd.DataFrame(array).reset_index(drop=True)
    rows = array.reshape(len(array), -1)
    if rows.shape[1] > _MOST_COLUMNS and rows.dtype != object:
        hashes = (blake2b(row.tobytes(), digest_size=6).digest() for row in rows)
        return pd.DataFrame([int.from_bytes(each) for each in hashes])
    return pd.DataFrame(rows.astype("f4") if rows.dtype == "f2" else rows)


def _labels(y: np.ndarray) -> np.ndarray:
    """A value for each row to stratify by: the class of a one-hot row, or else the first output."""
    rows = y.reshape(len(y), -1)
    is_one_hot = rows.shape[1] > 1 and np.allclose(rows.sum(axis=1), 1)
    return rows.argmax(axis=1) if is_one_hot else rows[:, 0]
