"""`EvolutionTuner`: what users call, and the methods of KerasTuner's that it overrides."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from numbers import Real
from typing import Any, Literal

import keras
import keras_tuner as kt
import pandas as pd
from keras_tuner.src import backend, utils
from keras_tuner.src.distribute.utils import is_chief_oracle
from keras_tuner.src.engine.tuner import maybe_compute_model_size, maybe_distribute

from mlprga.engines.workers import check_n_jobs
from mlprga.evolution import Algorithm, Screened
from mlprga.evolution.base import check_count
from mlprga.tuner import directory
from mlprga.tuner.averaging import AveragedModel, averaged
from mlprga.tuner.budget import TrialBudget
from mlprga.tuner.calls import FitCall
from mlprga.tuner.cross_validation import Folds, folds_for
from mlprga.tuner.descriptions import describe_fits, describe_search
from mlprga.tuner.ensembling import choose_members
from mlprga.tuner.execution import Execution
from mlprga.tuner.inheritance import OUR_FOLDER, EarlierSearch
from mlprga.tuner.loop import TrialLoop
from mlprga.tuner.oracle import EvolutionOracle
from mlprga.tuner.refitting import NO_REFIT_IN_OWN_RUN_TRIAL, Refit
from mlprga.tuner.reopening import check_hypermodel
from mlprga.tuner.results import INHERITED, sign_of
from mlprga.tuner.runner import Runner
from mlprga.tuner.scheduling import Scheduler
from mlprga.tuner.session import clear_session
from mlprga.tuner.signatures import in_any_tuners_order
from mlprga.tuner.user_code import UserCode

_ENGINES = ("auto", "cpu", "keras")
_EVERY_EPOCH = 2  # the `verbose` that asks for KerasTuner's own output in place of a bar


class EvolutionTuner(kt.Tuner):
    """A replacement for KerasTuner's tuners that chooses trials by evolution.

    It takes the arguments of `RandomSearch`, `Hyperband`, `BayesianOptimization` and `GridSearch`.
    It trains most networks on a compiled engine, far faster than Keras does. The parameters that
    are not listed here are those of `EvolutionOracle` and `keras_tuner.Tuner`.

    Parameters
    ----------
    max_trials : int, None or "auto"
        "auto" is 10, or all of a small grid. None is as many as `GridSearch` would run. Neither
        sets a limit if there is a `time_limit` or an argument of `Hyperband`'s.
    max_epochs : int or None
        The most epochs of a trial. As in `Hyperband`, it replaces the `epochs` given to `search`.
    factor, hyperband_iterations : int
        Without `max_trials`, the search trains for about as many epochs as `Hyperband` would with
        these and `max_epochs`. If any of the three is given, the others have its defaults.
    num_initial_points, alpha, beta
        `BayesianOptimization`'s. They have no effect.
    try_first : list of dict, or None
        Configurations for the first trials, such as `[{"units": 64, "rate": 0.003}]`. What one
        leaves out has its default. The model's defaults are always tried too. None of these trials
        is stopped early, so the winner scores at least as well as each.
    cv : None, int or splitter
        A trial's score is then the mean over these folds of the data given to `search`, which also
        takes `groups` and `time`, as `MLPRGAClassifier.fit` does. `get_best_models` gives the
        network of each trial's last fold, and `refit` one that has learnt from all rows.
    prune : bool
        With one objective, stop a trial when it has next to no chance of winning, and take it up
        again if that changes.
    time_limit : float or None
        The most seconds for each call of `search`. The first trial to get a score always finishes.
    engine : "auto", "cpu" or "keras"
        "auto" trains on the compiled engine wherever that does just what Keras would. Otherwise it
        trains with Keras, and says once why. It also leaves Keras a model so large that Keras is
        faster. "cpu" takes the compiled engine, or raises an error.
    n_jobs : int or None
        Threads for the compiled engine; -1 is every core. It never changes a result.

    Attributes
    ----------
    ensemble_ : DataFrame
        After `ensemble`: its members' rows of `history_`, with each one's weight under `share`.

    Examples
    --------
    >>> tuner = EvolutionTuner(build_model, "val_accuracy", max_trials=60, cv=5)
    >>> tuner.search(x, y, epochs=30)
    >>> model = tuner.ensemble()
    """

    _last_search: FitCall | None = None  # the arguments of the latest `search`, for `refit`
    _run_fits: Callable[[FitCall], list[Any]] | None = None  # set during `search` and `refit`
    _execution: Execution | None = None  # set while the model of a fit is being built
    _named_by_position: set[str]

    @in_any_tuners_order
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
        max_epochs: int | None = None,
        factor: float | None = None,
        hyperband_iterations: int | Literal["auto"] | None = "auto",
        num_initial_points: int | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        screen: bool | None = None,
        try_first: Any = None,
        cv: Any = None,
        prune: bool = True,
        time_limit: float | None = None,
        engine: str = "auto",
        n_jobs: int | None = -1,
        **kwargs: Any,
    ) -> None:
        if hypermodel is None and not self._user_code.overrides("run_trial"):
            raise ValueError(
                "Give a hypermodel, or subclass the tuner with a run_trial that defines the "
                "search space."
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
        self._budget = TrialBudget.of(
            max_trials, max_epochs, factor, hyperband_iterations, time_limit is not None
        )
        oracle = EvolutionOracle(
            objective=objective,
            max_trials=self._budget.max_trials,
            algorithm=algorithm,
            population_size=population_size,
            seed=seed,
            hyperparameters=hyperparameters,
            allow_new_entries=allow_new_entries,
            tune_new_entries=tune_new_entries,
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
            screen=screen,
            try_first=try_first,
            budget=self._budget,
        )
        oracle.pick_epochs_by_sum()
        self._starts = oracle.starts  # a worker's `oracle` is only a line to its chief
        self.cv = cv
        self.time_limit = time_limit
        self.engine = engine
        self.n_jobs = n_jobs
        # Not the oracle's seed: workers, and a resumed search, must all cut the same folds.
        self._fold_seed = seed or 0
        self._scheduler = Scheduler(prunes=prune and len(oracle.objectives) == 1)
        if self._scheduler.prunes and not oracle.max_trials and not isinstance(algorithm, Screened):
            oracle.explore_more()
        self._may_overwrite = bool(kwargs.get("overwrite"))
        project_name = kwargs.get("project_name") or "untitled_project"  # KerasTuner's defaults
        project_dir = directory.join(kwargs.get("directory") or ".", project_name)
        if self._may_overwrite:  # KerasTuner is about to delete the directory
            directory.refuse_if_in_use(project_dir)
            directory.refuse_if_in_use(directory.join(project_dir, OUR_FOLDER))
        self._earlier = None if self._may_overwrite else EarlierSearch.find(project_dir)
        if self._earlier:
            kwargs["project_name"] = directory.join(project_name, OUR_FOLDER)
        super().__init__(oracle, hypermodel, **kwargs)
        self.seed = oracle.seed
        if self.hypermodel is not None and not self._is_worker():
            check_hypermodel(self)
        self._starts.check(oracle.hyperparameters)
        if self._earlier and not self._is_worker() and not oracle.trials:
            self._earlier.hand_over(self)

    @property
    def history_(self) -> pd.DataFrame:
        """A table with a row for each finished trial, in the form that `mlprga.plots` takes."""
        return self.oracle.history_

    @property
    def pareto_front_(self) -> pd.DataFrame:
        """The rows of `history_` that no other row beats in every objective.

        They are in the order of `get_best_models`.
        """
        front = [trial.trial_id for trial in self.oracle.pareto_front()]
        return self.history_.set_index("trial_id").loc[front].reset_index()

    def importances(self) -> pd.Series:
        """How much each hyperparameter matters to the score, as shares that sum to one.

        They are read off the Gaussian process that screens the trials, and hold for the ranges
        that were searched. Each is the variance of its curve in `effects`.
        """
        return self.oracle.effects().importances

    def effects(self) -> pd.DataFrame:
        """A table of the `score` that is typical at each `value` of each `hyperparameter`.

        The other hyperparameters are drawn at random. The score is the objective on the validation
        rows. `mlprga.plots.hyperparameter_effects` draws this table.
        """
        curves = self.oracle.effects().curves
        return curves.assign(score=sign_of(self.oracle.objective) * curves.pop("loss"))

    def search(self, *args: Any, **kwargs: Any) -> None:
        """Run trials until `max_trials` or `time_limit` is reached, or the space is used up.

        Parameters
        ----------
        *args, **kwargs
            Those of `Model.fit`. `verbose` is 0 for silence, 1 for a bar, or 2 for every epoch.
        """
        call = FitCall(args, kwargs)
        # A worker of a distributed search leaves the directory and the clock to its chief.
        is_worker = self._is_worker()
        with nullcontext() if is_worker else self._holding_directory():
            if not is_worker:
                self.oracle.start_clock(self.time_limit)
            folds = folds_for(
                call, self.cv, self._fold_seed, self.oracle.objective, self._user_code
            )
            if not is_worker:
                whole_call = self._budget.with_epochs(call)
                self._check_epochs(whole_call)
                fits = describe_fits(self.executions_per_trial, folds.splits if folds else None)
                self.oracle.require_settings(describe_search(whole_call) | fits)
            self._last_search = call
            if is_chief_oracle():
                super().search(*args, **kwargs)  # serves the oracle to the workers
                self.oracle.raise_if_all_failed()
            else:
                self._run_trials(call, folds)
        if names := self._starts.unknown_names(self.oracle.get_space()):
            warnings.warn(
                f"try_first names {names}, which are not in the search space.", stacklevel=2
            )

    def _check_epochs(self, call: FitCall) -> None:
        """Hold what the constructor had to assume against the `epochs` of a search."""
        if self._user_code.may_change_data or len(call.args) > 2:
            return  # the epochs may be set elsewhere
        if self._earlier and self.oracle.unsaved_trials:
            self._earlier.check_epochs(self, call.options.get("epochs", 1))
        is_number_unnamed = "max_trials" in self._named_by_position
        if is_number_unnamed and "epochs" not in call.options and self.cv is None:
            warnings.warn(
                "Each trial has one epoch, since search has no epochs, and the tuner's third "
                "argument is taken for max_trials. If it is Hyperband's max_epochs, give it by "
                "name.",
                stacklevel=3,
            )

    def _run_trials(self, call: FitCall, folds: Folds | None) -> None:
        """Run the trial loop in this process, with the threads and the bar that it needs."""
        is_worker = self._is_worker()
        verbose = call.options.get("verbose", getattr(self.oracle, "verbose", 1))
        if folds and verbose:
            for note in folds.notes:
                print(note, file=sys.stderr)
        self.on_search_begin()
        with Runner(
            self.engine,
            self.n_jobs,
            shows_bar=verbose not in (0, _EVERY_EPOCH) and not is_worker,
            oracle=None if is_worker else self.oracle,
            trials_overlap=self._user_code.lets_trials_overlap and not is_worker,
        ) as runner:
            if self._user_code.skips_our_run_trial and (self.hypermodel or self.engine == "cpu"):
                runner.fall_back("a run_trial that does not call super().run_trial")
            loop = TrialLoop(self, runner, call, folds, self._scheduler)
            with self._routing_run_trial(loop.run_fits, verbose):
                loop.run()
        self.on_search_end()

    def refit(self, *args: Any, **kwargs: Any) -> keras.Model:
        """Train the winner afresh on all rows, for as many epochs as were best in its trial.

        The rows that the search held out for validation are trained on too.

        Parameters
        ----------
        *args, **kwargs
            By default those of the latest `search`. Give other data, or any other of its
            arguments, to replace it.

        Returns
        -------
        keras.Model
            No rows are left to score it on. Keep some out of `search` for that.

        Examples
        --------
        >>> tuner.search(x_train, y_train, validation_split=0.2, epochs=100)
        >>> tuner.refit().evaluate(x_test, y_test)
        """
        best = next(iter(self.oracle.get_best_trials()), None)
        if best is None or best.status != "COMPLETED":
            raise ValueError("refit needs a trial that has a score. Call search first.")
        (model,) = self._refitted([best], FitCall(args, kwargs))
        return model

    def ensemble(self, size: int = 10, *, refit: bool = False, **arguments: Any) -> keras.Model:
        """Average the best trials in one model, which does better on new rows than the winner.

        The members are chosen by their predictions for the validation rows, and are listed in
        `ensemble_`. With `cv` or `executions_per_trial`, a member brings the networks of all its
        fits.

        Parameters
        ----------
        size : int
            The most members.
        refit : bool
            Train each member afresh on all rows, as one network, just as `refit` does the winner.
        **arguments
            With `refit`: arguments of `search` to replace, by name, such as `x` and `y`.

        Returns
        -------
        keras.Model
            A functional model with the inputs, outputs, loss and metrics of yours. The validation
            rows chose its members, so score it on rows that `search` never had.

        Examples
        --------
        >>> tuner.search(x_train, y_train, validation_split=0.2, epochs=100)
        >>> tuner.ensemble().evaluate(x_test, y_test)
        """
        check_count("size", size, 1)
        if arguments and not refit:
            raise TypeError(f"ensemble takes {', '.join(arguments)} only with refit=True.")
        members, shares = zip(*choose_members(self, size), strict=True)
        trials = [member.trial for member in members]
        if refit:
            models = zip(trials, self._refitted(trials, FitCall((), arguments)), strict=True)
            networks = [[AveragedModel.of(trial, model)] for trial, model in models]
        else:
            networks = [member.networks(self) for member in members]
        model = averaged(networks, shares)
        rows = self.history_.set_index("trial_id").loc[[trial.trial_id for trial in trials]]
        self.ensemble_ = rows.rename(columns={"share": "hp_share"}).reset_index()
        self.ensemble_.insert(1, "share", shares)
        return model

    def _refitted(self, trials: list[Any], given: FitCall) -> Iterator[keras.Model]:
        """Train each of these trials on all rows, in turn."""
        if self._user_code.skips_our_run_trial:
            raise ValueError(NO_REFIT_IN_OWN_RUN_TRIAL)
        options = self._last_search.options | given.options if self._last_search else given.options
        with Runner(
            self.engine,
            self.n_jobs,
            shows_bar=options.get("verbose", 1) not in (0, _EVERY_EPOCH),
            warns=self._last_search is None,  # or else the search has said why Keras trains
            title="Training",
        ) as runner:
            for number, trial in enumerate(trials, 1):
                refit = Refit(self, runner, trial, self._last_search, given)
                with self._routing_run_trial(refit.run_fits, verbose=0):
                    model = refit.run()
                runner.show_progress(number / len(trials), "")
                yield model

    def run_trial(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        """Train a trial's models, and return a list of what each fit returned, as in KerasTuner.

        With `cv`, the list covers every fold that was run.
        """
        if self._run_fits is None:
            return super().run_trial(trial, *args, **kwargs)
        return self._run_fits(FitCall(args, kwargs))

    def load_model(self, trial: Any) -> keras.Model:
        """Build a trial's model, with the weights of its best epoch."""
        if not self._is_worker() and self.oracle.is_directory_replaced():
            raise ValueError(
                f"Another search has replaced this one's trials in {self.project_dir}, so their "
                "weights are gone. Give each tuner a project_name of its own."
            )
        model = self._try_build(trial.hyperparameters)
        if not model.built:
            model.build_from_config(utils.load_json(self._get_build_config_fname(trial.trial_id)))
            # Keras 3.13 builds a subclass's layers, and then refuses it weights as not yet built.
            model.built = model.built or bool(model.weights)
        with maybe_distribute(self.distribution_strategy):
            model.load_weights(self._get_checkpoint_fname(trial.trial_id))
        return model

    def get_trial_dir(self, trial_id: str) -> str:
        """The folder with a trial's weights. An inherited trial's is where KerasTuner left it."""
        if self._earlier and str(trial_id).isdigit():
            with suppress(KeyError):
                if self.oracle.get_trial(trial_id).metrics.exists(INHERITED):
                    return self._earlier.folder_of(trial_id)
        return super().get_trial_dir(trial_id)

    def reload(self) -> None:
        """Read the directory again, unless all that it has is KerasTuner's, and has been read."""
        if not self._earlier or backend.io.exists(self._get_tuner_fname()):
            super().reload()

    def get_state(self) -> dict[str, Any]:
        return {"running": self._scheduler.running}

    def set_state(self, state: dict[str, Any]) -> None:
        self._scheduler = Scheduler(self._scheduler.prunes, state.get("running"))

    def save(self) -> None:
        if not self._is_worker() and not self.oracle.is_read_only:
            directory.write_json(self.get_state(), self._get_tuner_fname())
            self.oracle.save()

    @property
    def _user_code(self) -> UserCode:
        return UserCode(self, EvolutionTuner)

    @contextmanager
    def _holding_directory(self) -> Iterator[None]:
        """Lock the directory, and make sure that the oracle knows every trial in it."""
        with directory.locked(self.project_dir):
            if self.oracle.has_directory_changed():
                if self.oracle.trials or not self._may_overwrite:
                    raise ValueError(
                        f"Another search has written to {self.project_dir} since this tuner was "
                        "made. Give each tuner a project_name of its own; or, to go on from those "
                        "trials, make this one again."
                    )
                directory.delete_trials(self.project_dir)
            yield

    @contextmanager
    def _routing_run_trial(
        self, run_fits: Callable[[FitCall], list[Any]], verbose: Any
    ) -> Iterator[None]:
        """Send calls of `run_trial` to `run_fits`, and let KerasTuner print only if `verbose` asks.

        A subclass's `run_trial` calls ours with nothing but the arguments of `fit`, so the loop
        that is running cannot be passed along with them.
        """
        was_verbose = getattr(self.oracle, "verbose", 1)
        self.oracle.verbose = int(verbose == _EVERY_EPOCH)
        self._run_fits = run_fits
        try:
            yield
        finally:
            self._run_fits = None
            self.oracle.verbose = was_verbose

    def _build_and_start(self, execution: Execution, trial: Any, call: FitCall) -> Any:
        """Build a trial's model, and start its fit through `execution`.

        Where none of the user's code takes part, the fit may go on in the background, and this
        returns None. Otherwise it returns what the user's code did.
        """
        self._execution = execution  # `_try_build` hands the model to it
        try:
            if self._user_code.has_own_fit:
                return self._build_and_fit_model(trial, *call.args, **call.options)
            self._try_build(trial.hyperparameters)
            return execution.begin_fit(call)
        finally:
            self._execution = None

    # The rest override private methods of KerasTuner's.

    def _populate_initial_space(self) -> None:
        """Also read the oracle's file, which is there alone after a kill in the first trial."""
        if not self._is_worker() and backend.io.exists(self.oracle._get_oracle_fname()):
            self.oracle.reload()
        if not self.oracle.trials:
            super()._populate_initial_space()

    def _run_and_update_trial(self, trial: Any, run_and_report: Callable[[], None]) -> None:
        """Run the loop's own step here, where KerasTuner turns an error into a trial's status."""
        run_and_report()

    def _build_and_fit_model(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        """Call `HyperModel.fit`. `TrialRun` checks its result, and saves the build config."""
        if self._execution is None:
            return super()._build_and_fit_model(trial, *args, **kwargs)
        model = self._try_build(trial.hyperparameters)
        return self.hypermodel.fit(trial.hyperparameters, model, *args, **kwargs)

    def _try_build(self, hp: kt.HyperParameters) -> keras.Model:
        """Build a model as KerasTuner does, but without collecting garbage.

        Its two collections take ten times as long as a compiled trial. They are left to a
        subclass's `run_trial`, whose models are not known here.
        """
        if self._execution is None and self._run_fits is not None:
            return super()._try_build(hp)
        clear_session()
        model = self._build_hypermodel(hp)
        if not isinstance(model, keras.Model):
            raise kt.errors.FatalTypeError(
                f"The hypermodel must build a Keras model; got {model!r}."
            )
        size = maybe_compute_model_size(model)
        if self.max_model_size and size > self.max_model_size:
            raise kt.errors.FailedTrialError(
                f"The model has {size} weights, which is more than max_model_size."
            )
        if self._execution:
            self._execution.adopt(model)
        return model
