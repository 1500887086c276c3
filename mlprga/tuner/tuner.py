"""A drop-in KerasTuner tuner: evolution, cross-validation, early stopping, and training on the compiled engine."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
from keras_tuner.src import backend
from keras_tuner.src.distribute.utils import has_chief_oracle, is_chief_oracle
from keras_tuner.src.engine.tuner import maybe_compute_model_size

from mlprga.engines.workers import check_n_jobs
from mlprga.evolution import Algorithm
from mlprga.tuner.calls import Call
from mlprga.tuner.code_checks import (
    has_own_fit,
    hold_model_to_directory,
    may_call_run_trial,
    overridden,
)
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.directory import THE_CUT, describe_cv, locked, write_whole
from mlprga.tuner.execution import Execution
from mlprga.tuner.loop import NO_CV_IN_OWN_RUN_TRIAL, TrialLoop
from mlprga.tuner.oracle import EvolutionOracle
from mlprga.tuner.refitting import NO_REFIT_IN_OWN_RUN_TRIAL, Refit
from mlprga.tuner.reopening import describe_search, digest
from mlprga.tuner.runner import Runner

_ENGINES = ("auto", "cpu", "keras")
_USUAL_TRIALS = 10
_KERAS_TUNERS_OWN_OUTPUT = 2  # the `verbose` that asks for it
# A subclass with any of these may count on one trial ending before the next begins.
_AROUND_TRIALS = ("pre_create_trial", "on_trial_begin", "run_trial", "on_trial_end")


class EvolutionTuner(kt.Tuner):
    """`keras_tuner.RandomSearch`, with evolution in place of random draws, and far faster on plain networks.

    The other parameters are those of `EvolutionOracle` and `keras_tuner.Tuner`.

    Parameters
    ----------
    max_trials : int, None or "auto"
        "auto" is 10, or no limit if there is a `time_limit`.
    cv : None, int or splitter
        A trial's score is then the mean over these folds of the data given to `search`, which also
        takes `groups` and `time`, as `MLPRGAClassifier.fit` does. `get_best_models` gives the network of each
        trial's last fold, and `refit` one that has learnt from all rows.
    prune : bool
        With one objective, stop trials that are clearly losing after their first epochs or folds.
    time_limit : float or None
        The most seconds for each call of `search`. The first trial to get a score is always let finish.
    engine : "auto", "cpu" or "keras"
        "auto" trains on the compiled engine wherever that does just what Keras would, and otherwise says once why
        not. "cpu" raises in place of that.
    n_jobs : int or None
        Threads for the compiled engine; -1 is every core. It never changes a result.

    Examples
    --------
    >>> tuner = EvolutionTuner(build_model, "val_accuracy", max_trials=60, cv=5)
    >>> tuner.search(x, y, epochs=30)
    >>> model = tuner.refit()
    """

    def __init__(
        self,
        hypermodel: Any = None,
        objective: Any = None,
        max_trials: int | Literal["auto"] | None = "auto",
        seed: int | None = None,
        hyperparameters: kt.HyperParameters | None = None,
        tune_new_entries: bool = True,
        allow_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int | None = None,
        *,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        screen: bool | None = None,
        cv: Any = None,
        prune: bool = True,
        time_limit: float | None = None,
        engine: str = "auto",
        n_jobs: int | None = -1,
        **kwargs: Any,
    ) -> None:
        if hypermodel is None and not overridden(self, EvolutionTuner, "run_trial"):
            raise ValueError(
                "Give a hypermodel, or subclass the tuner with a run_trial that defines the search space."
            )
        if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
            raise ValueError(
                f"time_limit must be None or a number of seconds above 0; got {time_limit!r}."
            )
        if engine not in _ENGINES:
            raise ValueError(
                f"engine must be one of {', '.join(map(repr, _ENGINES))}; got {engine!r}."
            )
        check_n_jobs(n_jobs)
        if max_trials == "auto":
            max_trials = None if time_limit else _USUAL_TRIALS
        oracle = EvolutionOracle(
            objective, max_trials, algorithm, population_size, seed, hyperparameters, allow_new_entries,
            tune_new_entries, max_retries_per_trial, max_consecutive_failed_trials, screen=screen,
        )  # fmt: skip
        self.cv, self.time_limit, self.engine, self.n_jobs = cv, time_limit, engine, n_jobs
        # Not the oracle's seed: workers, and a resumed search, must all cut the same folds.
        self._fold_seed, self._prunes = seed or 0, prune and len(oracle.objectives) == 1
        self._n_rivals: dict[str, int] = {}
        self._searched: Call | None = None
        self._run_trial: Callable[[Any, Call], Any] | None = None  # during `search` and `refit`
        self._starting: Execution | None = None  # whose model is being built
        oracle.objective = (
            oracle.sum_of_objectives or oracle.objective
        )  # which then also picks a trial's best epoch
        self._may_overwrite = bool(kwargs.get("overwrite"))
        if self._may_overwrite:
            _refuse_if_in_use(kwargs.get("directory"), kwargs.get("project_name"))
        super().__init__(oracle, hypermodel, **kwargs)
        self.seed = oracle.seed
        if self.hypermodel is not None and not self._is_worker():
            hold_model_to_directory(self, oracle)

    @property
    def history_(self) -> pd.DataFrame:
        """A row per trial, in the form that `mlprga.plots` takes."""
        return self.oracle.history_

    @property
    def pareto_front_(self) -> pd.DataFrame:
        """The rows of `history_` that no other beats in every objective, in the order of `get_best_models`."""
        front = [trial.trial_id for trial in self.oracle.pareto_front()]
        return self.history_.set_index("trial_id").loc[front].reset_index()

    def search(self, *args: Any, **kwargs: Any) -> None:
        """Takes the arguments of `Model.fit`. `verbose` is 0 for silence, 1 for a bar, or 2 for every epoch."""
        with nullcontext() if self._is_worker() else self._holding_directory():
            self._search(*args, **kwargs)

    def _search(self, *args: Any, **kwargs: Any) -> None:
        started, call = time.monotonic(), Call(args, kwargs)
        folds = self._folds_for(call)
        if not self._is_worker():
            self.oracle.hold_to(describe_search(args, kwargs) | self._settings(folds))
            self.oracle.deadline = started + (self.time_limit or np.inf)
        self._searched = call
        if is_chief_oracle():
            super().search(*args, **kwargs)
            self.oracle.raise_if_hopeless()
            return
        verbose = kwargs.get("verbose", getattr(self.oracle, "verbose", 1))
        for note in folds.notes if folds and verbose else ():
            print(note, file=sys.stderr)
        shows_bar = verbose not in (0, _KERAS_TUNERS_OWN_OUTPUT) and not self._is_worker()
        overlaps = not (
            self._is_worker()
            or has_own_fit(self)
            or overridden(self, EvolutionTuner, *_AROUND_TRIALS)
        )
        self.on_search_begin()
        with Runner(
            self.engine, self.n_jobs, shows_bar, None if self._is_worker() else self.oracle
        ) as runner:
            if not may_call_run_trial(self, EvolutionTuner) and (
                self.hypermodel or self.engine == "cpu"
            ):
                runner.fall_back("a run_trial that does not call super().run_trial")
            loop = TrialLoop(self, runner, folds, self._n_rivals, self._prunes, overlaps)
            with self._running_trials(loop.run_trial, verbose):
                loop.run(call)
        if (
            self._is_worker()
            and loop.last_error
            and self.oracle.get_best_trials()[0].status != "COMPLETED"
        ):
            raise RuntimeError(
                f"No trial has succeeded. This worker's last error:\n{loop.last_error}"
            )
        self.on_search_end()

    def refit(self, *args: Any, **kwargs: Any) -> keras.Model:
        """Train the winner afresh on all rows, held-out ones too, for as many epochs as were best in its trial.

        Parameters
        ----------
        *args, **kwargs
            By default those of the latest `search`. Give other data, or any other of them, to replace it.

        Returns
        -------
        keras.Model
            No rows are left to score it on. Keep some out of `search` for that.

        Examples
        --------
        >>> tuner.search(x_train, y_train, validation_split=0.2, epochs=100)
        >>> tuner.refit().evaluate(x_test, y_test)
        """
        if not may_call_run_trial(self, EvolutionTuner):
            raise ValueError(NO_REFIT_IN_OWN_RUN_TRIAL)
        verbose = kwargs.get(
            "verbose", self._searched.options.get("verbose", 1) if self._searched else 1
        )
        shows_bar = verbose not in (0, _KERAS_TUNERS_OWN_OUTPUT)
        with Runner(
            self.engine, self.n_jobs, shows_bar, explains=self._searched is None, title="Training"
        ) as runner:
            refit = Refit(self, runner, self._searched, Call(args, kwargs))
            with self._running_trials(refit.run_trial, verbose=0):
                return refit.run()

    def run_trial(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        """What each fit returned, as in KerasTuner; with `cv`, for every fold that was run."""
        if self._run_trial is None:
            return super().run_trial(trial, *args, **kwargs)
        return self._run_trial(trial, Call(args, kwargs))

    def load_model(self, trial: Any) -> keras.Model:
        if not self._is_worker() and self.oracle.is_directory_replaced():
            raise ValueError(
                f"Another search has replaced this one's trials in {self.project_dir}, so their weights are gone. "
                "Give each tuner a project_name of its own."
            )
        return super().load_model(trial)

    def get_state(self) -> dict[str, Any]:
        return {"n_rivals": self._n_rivals}

    def set_state(self, state: dict[str, Any]) -> None:
        self._n_rivals = state.get("n_rivals", {})

    def save(self) -> None:
        if not self._is_worker() and not self.oracle.is_read_only:
            write_whole(self.get_state(), self._get_tuner_fname())
            self.oracle.save()

    def _folds_for(self, call: Call) -> Folds | None:
        is_plain_fit = self.hypermodel is not None and not overridden(
            self.hypermodel, kt.HyperModel, "fit"
        )
        is_plain = is_plain_fit and not overridden(self, EvolutionTuner, "run_trial")
        if self.cv is None:
            if name := next(
                (name for name in ("groups", "time") if is_plain and name in call.options), None
            ):
                raise ValueError(f"{name} needs cv.")
            return None
        if not may_call_run_trial(self, EvolutionTuner):
            raise ValueError(NO_CV_IN_OWN_RUN_TRIAL)
        scored = getattr(self.oracle.objective, "objectives", [self.oracle.objective])
        if is_plain and (
            name := next((each.name for each in scored if not each.name.startswith("val_")), None)
        ):
            raise ValueError(
                f"With cv, the objective must be measured on the held-out fold, such as 'val_loss'; got {name!r}."
            )
        brings_own_data = call.x is None and overridden(self, EvolutionTuner, "run_trial")
        return Folds(self.cv, self._fold_seed, None if brings_own_data else call)

    def _settings(self, folds: Folds | None) -> dict[str, str]:
        settings = {"executions_per_trial": str(self.executions_per_trial)}
        if folds is None:
            return settings | {"cv": describe_cv(None)}
        if folds.splits:
            settings["cv"] = describe_cv(len(folds.splits))
            rows = np.concatenate([np.append(side, -1) for split in folds.splits for side in split])
            settings[THE_CUT] = digest(rows)
        return settings

    @contextmanager
    def _holding_directory(self) -> Iterator[None]:
        with locked(self.project_dir):
            if self.oracle.has_directory_changed():
                if self.oracle.trials or not self._may_overwrite:
                    raise ValueError(
                        f"Another search has written to {self.project_dir} since this tuner was made. Give each tuner "
                        "a project_name of its own; or, to go on from those trials, make this one again."
                    )
                for folder in backend.io.glob(f"{self.project_dir}/trial_*"):
                    backend.io.rmtree(folder)
            yield

    @contextmanager
    def _running_trials(
        self, run_trial: Callable[[Any, Call], Any], verbose: Any
    ) -> Iterator[None]:
        before, self._run_trial = getattr(self.oracle, "verbose", 1), run_trial
        self.oracle.verbose = int(verbose == _KERAS_TUNERS_OWN_OUTPUT)
        try:
            yield
        finally:
            self._run_trial, self.oracle.verbose = None, before

    def _run_and_update_trial(self, trial: Any, report: Callable[[], None]) -> None:
        """KerasTuner calls this inside its handling of a trial's errors."""
        report()

    def _build_and_fit_model(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        if self._starting is None:
            return super()._build_and_fit_model(trial, *args, **kwargs)
        return self.hypermodel.fit(
            trial.hyperparameters, self._try_build(trial.hyperparameters), *args, **kwargs
        )

    def _try_build(self, hp: kt.HyperParameters) -> keras.Model:
        """KerasTuner's, without its two collections of garbage, which take ten times as long as a compiled trial."""
        if self._starting is None:
            return super()._try_build(hp)
        keras.backend.clear_session(
            free_memory=False
        )  # so that a metric is "auc" in every trial, and not "auc_1"
        model = self._build_hypermodel(hp)
        if not isinstance(model, keras.Model):
            raise kt.errors.FatalTypeError(
                f"The hypermodel must build a Keras model; got {model!r}."
            )
        if self.max_model_size and (size := maybe_compute_model_size(model)) > self.max_model_size:
            raise kt.errors.FailedTrialError(
                f"The model has {size} weights, which is more than max_model_size."
            )
        self._starting.adopt(model)
        return model


def _refuse_if_in_use(directory: Any, project_name: str | None) -> None:
    """Before KerasTuner deletes it. The defaults are KerasTuner's; and its workers share their chief's directory."""
    project_dir = Path(directory or ".", project_name or "untitled_project")
    if project_dir.is_dir() and not has_chief_oracle():
        with locked(project_dir):
            pass
