"""Building `history_`, the table of trials."""

from collections.abc import Sequence
from typing import Any

import keras_tuner as kt
import numpy as np
import pandas as pd

from mlprga.tuner.configurations import Values
from mlprga.tuner.results import COMPILED, FOLD, N_EPOCHS, NOTE, STOPPED, metric_of, sign_of


def history_table(
    trials: Sequence[Any],
    values: Sequence[Values],
    generations: Sequence[int],
    objective: kt.Objective,
) -> pd.DataFrame:
    """A table with a row for each trial, from its metrics, hyperparameter `values` and generation.

    Where names clash, our own columns keep theirs, and then the hyperparameters. The others get
    `hp_` or `metric_` in front.
    """
    metrics = pd.DataFrame(
        [{name: metric_of(trial, name) for name in trial.metrics.metrics} for trial in trials]
    )
    notes = metrics[[name for name in metrics if name.startswith(NOTE)]]
    sign = -sign_of(objective)  # so that higher is better
    scores = [trial.score if trial.status == "COMPLETED" else np.nan for trial in trials]

    left = pd.DataFrame({"generation": generations, "score": sign * np.array(scores, float)})
    left["n_weights"] = metrics.get("n_weights", np.nan)

    right = pd.DataFrame({"stopped": [bool(metric_of(trial, STOPPED, 0)) for trial in trials]})
    if N_EPOCHS in notes:
        right["n_epochs"] = notes[N_EPOCHS]
    for fold in range(sum(name.startswith(FOLD) for name in notes)):
        right[f"fold_{fold}_score"] = sign * notes[f"{FOLD}{fold}"]
    if COMPILED in notes:
        right["engine"] = notes[COMPILED].map({1: "cpu", 0: "keras"})
    right["trial_id"] = [trial.trial_id for trial in trials]

    hyperparameters = _without_clashes(pd.DataFrame(values), {*left, *right}, "hp_")
    metrics = metrics.drop(columns=[*notes, "n_weights"], errors="ignore")
    metrics = _without_clashes(metrics, {*left, *right, *hyperparameters}, "metric_")
    return pd.concat([left, metrics, hyperparameters, right], axis=1)


def _without_clashes(table: pd.DataFrame, taken: set[Any], prefix: str) -> pd.DataFrame:
    """The table, with `prefix` before each name that is `taken`, as often as makes it unique."""

    def unique(name: str) -> str:
        return unique(prefix + name) if name in taken or name in table else name

    return table.rename(columns={name: unique(name) for name in table if name in taken})
