"""A drop-in KerasTuner tuner, with evolution and cross-validation."""

import sys
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd

# Private, and used only here: it turns whatever a trial returns into metrics, exactly as KerasTuner will after us.
from keras_tuner.src.engine import tuner_utils

from mlprga.evolution import Algorithm
from mlprga.evolution.pruning import N_RIVALS, Rival, estimate_if_losing, most_early_folds
from mlprga.tables.dependence import FOLDS_ON_TIME
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.leaks import forgetting_graphs
from mlprga.tuner.oracle import EvolutionOracle, save_whole

_EARLY = "first_folds_score"


class EvolutionTuner(kt.Tuner):
    """`keras_tuner.RandomSearch`, with evolution in place of random draws.

    Parameters
    ----------
    cv : None, int or splitter
        A trial's score is then the mean over these folds of the data given to `search`, which also
        takes `groups` and `time`, as `MLPRGAClassifier.fit` does. `get_best_models` gives the network of each
        trial's last fold.
    prune : bool
        With `cv` and one objective, drop trials that are clearly losing after their first folds.

    The other parameters are those of `EvolutionOracle` and `keras_tuner.Tuner`.

    Examples
    --------
    >>> tuner = EvolutionTuner(build_model, "val_accuracy", max_trials=60, cv=5)
    >>> tuner.search(x, y, epochs=30)
    >>> tuner.get_best_hyperparameters()[0]
    """

    def __init__(
        self,
        hypermodel: Any = None,
        objective: Any = None,
        max_trials: int | None = 10,
        seed: int | None = None,
        hyperparameters: kt.HyperParameters | None = None,
        tune_new_entries: bool = True,
        allow_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int | None = None,
        *,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        cv: Any = None,
        prune: bool = True,
        **kwargs: Any,
    ) -> None:
        oracle = EvolutionOracle(
            objective, max_trials, algorithm, population_size, seed, hyperparameters, allow_new_entries,
            tune_new_entries, max_retries_per_trial, max_consecutive_failed_trials,
        )  # fmt: skip
        # Not the oracle's seed: workers, and a resumed search, must all cut the same folds.
        self.cv, self._fold_seed, self._prunes = cv, seed or 0, prune and len(oracle.objectives) == 1
        self._folds: Folds | None = None
        super().__init__(oracle, hypermodel, **kwargs)

    @property
    def history_(self) -> pd.DataFrame:
        """A row per trial, in the form that `mlprga.plots` takes."""
        return self.oracle.history_

    @property
    def pareto_front_(self) -> pd.DataFrame:
        """The rows of `history_` that no other beats in every objective, in the order of `get_best_models`."""
        return (
            self.history_.set_index("trial_id")
            .loc[[trial.trial_id for trial in self.oracle.pareto_front()]]
            .reset_index()
        )

    def search(self, *args: Any, **kwargs: Any) -> None:
        for name in ("groups", "time"):
            if self.cv is None and name in kwargs and self._uses_keras_fit():
                raise ValueError(f"{name} needs cv.")
        if self.cv is not None:
            name = self.oracle.objective.name
            if self._uses_keras_fit() and not name.startswith("val_"):
                raise ValueError(
                    f"With cv, the objective must be measured on the held-out fold, such as 'val_loss'; got {name!r}."
                )
            self._folds = Folds(self.cv, self._fold_seed, args, kwargs)
            if kwargs.get("verbose") != 0:
                for note in self._folds.dependence.notes(FOLDS_ON_TIME):
                    print(note, file=sys.stderr)
        try:
            super().search(*args, **kwargs)
        finally:
            self._folds = None

    def run_trial(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        if self._folds is None:
            return super().run_trial(trial, *args, **kwargs)
        objective, n_early, results = self.oracle.objective, max(1, most_early_folds(len(self._folds))), []
        for fold_args, fold_kwargs in self._folds:
            runs = super().run_trial(trial, *fold_args, **fold_kwargs)
            best_epoch = tuner_utils.get_best_step(runs, objective) + 1
            results.append(tuner_utils.convert_to_metrics_dict(runs, objective) | {"best_epoch": best_epoch})
            scores = [result[objective.name] for result in results]
            mean = tuner_utils.average_metrics_dicts(results) | {
                "n_folds": len(results),
                _EARLY: np.mean(scores[:n_early]),
            }
            if not np.isfinite(scores[-1]):
                return mean | {objective.name: np.nan}
            if (
                len(results) == n_early < len(self._folds)
                and (estimate := self._estimate_if_losing(mean[_EARLY])) is not None
            ):
                return mean | {objective.name: estimate}
        return mean

    def _estimate_if_losing(self, early: float) -> float | None:
        best = self.oracle.get_best_trials(3 * N_RIVALS) if self._prunes else []
        finished = [trial for trial in best if trial.status == "COMPLETED" and trial.metrics.exists(_EARLY)]
        whole = [trial for trial in finished if trial.metrics.get_last_value("n_folds") == len(self._folds or ())]
        sign = 1 if self.oracle.objective.direction == "max" else -1
        rivals = [Rival(sign * trial.metrics.get_last_value(_EARLY), sign * trial.score) for trial in whole[:N_RIVALS]]
        estimate = estimate_if_losing(sign * early, rivals)
        return None if estimate is None else float(sign * estimate)

    def _uses_keras_fit(self) -> bool:
        return type(self.hypermodel).fit is kt.HyperModel.fit if self.hypermodel else False

    def _try_build(self, hp: kt.HyperParameters) -> keras.Model:
        self._built = super()._try_build(hp)
        return self._built

    def _build_and_fit_model(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        """KerasTuner's result, with the model's size as one more metric."""
        with forgetting_graphs():
            result = super()._build_and_fit_model(trial, *args, **kwargs)
        model = self.__dict__.pop("_built")
        size = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
        if isinstance(result, keras.callbacks.History):
            result.history["n_weights"] = [size] * len(result.epoch)
            return result
        if isinstance(result, list):
            return result
        return {"n_weights": size} | tuner_utils.convert_to_metrics_dict(result, self.oracle.objective)

    def save(self) -> None:
        if not self._is_worker():
            self.oracle.save()
            save_whole(self, self._get_tuner_fname())
