"""The table of trials."""

from collections.abc import Iterable, Sequence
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
    """Where names clash, our own columns keep theirs, and then the hyperparameters: others get `hp_` or `metric_`."""
    metrics = _frame(
        {name: metric_of(trial, name) for name in trial.metrics.metrics} for trial in trials
    )
    notes = metrics[[name for name in metrics if name.startswith(NOTE)]]
    higher_is_better = -sign_of(objective)
    scores = np.array(
        [trial.score if trial.status == "COMPLETED" else np.nan for trial in trials], float
    )
    first = pd.DataFrame({"generation": generations, "score": higher_is_better * scores})
    first["n_weights"] = metrics.get("n_weights", np.nan)
    last = pd.DataFrame({"stopped": [bool(metric_of(trial, STOPPED, 0)) for trial in trials]})
    if N_EPOCHS in notes:
        last["n_epochs"] = notes[N_EPOCHS]
    for number in range(sum(name.startswith(FOLD) for name in notes)):
        last[f"fold_{number}_score"] = higher_is_better * notes[f"{FOLD}{number}"]
    if COMPILED in notes:
        last["engine"] = notes[COMPILED].map({1: "cpu", 0: "keras"})
    last["trial_id"] = [trial.trial_id for trial in trials]
    hyperparameters = _apart(_frame(values), {*first, *last}, "hp_")
    metrics = _apart(
        metrics.drop(columns=[*notes, "n_weights"], errors="ignore"),
        {*first, *last, *hyperparameters},
        "metric_",
    )
    return pd.concat([first, metrics, hyperparameters, last], axis=1)


def _frame(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows))


def _apart(table: pd.DataFrame, taken: set[Any], prefix: str) -> pd.DataFrame:
    def free(name: str) -> str:
        return free(prefix + name) if name in taken or name in table else name

    return table.rename(columns={name: free(name) for name in table if name in taken})
