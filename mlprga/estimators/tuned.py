"""MLPRGA+5 and its successor: evolve a network's hyperparameters, and train each candidate by gradient."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mlprga.data.folds import make_folds
from mlprga.data.frames import as_frame
from mlprga.data.table import Table, read_table
from mlprga.estimators.base import TableClassifier, TableEstimator
from mlprga.evolution import Algorithm, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.networks.engines import ENGINES, Engine
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.problem import ALL_ROWS, Fold, Problem
from mlprga.networks.spec import DEFAULTS, NetworkSpec, check_size
from mlprga.search.ensemble import Member
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer, Scoring
from mlprga.search.space import Space
from mlprga.search.training import Training
from mlprga.search.tuning import Plan, retrain, tune

if TYPE_CHECKING:
    import keras

_ENSEMBLE_SIZE = 16


class _Tuned(TableEstimator):
    """docs/search.md says what each parameter left at None comes to, for each space."""

    _SCORINGS: ClassVar[tuple[str, str]]  # in the paper's space, and in any other

    def __init__(
        self,
        space: str | Mapping[str, Any] = "default",
        *,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        n_generations: int | None = None,
        time_limit: float | None = None,
        cv: Any = 5,
        scoring: Scoring | None = None,
        prune: bool | None = None,
        ensemble_size: int | None = None,
        max_weights: int | None = None,
        engine: str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        self.space = space
        self.algorithm = algorithm
        self.population_size = population_size
        self.n_generations = n_generations
        self.time_limit = time_limit
        self.cv = cv
        self.scoring = scoring
        self.prune = prune
        self.ensemble_size = ensemble_size
        self.max_weights = max_weights
        self.engine = engine
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and keep the best. Rows of one group never score each other.

        After Ctrl-C, the estimator holds a model of what had been found.
        """
        plan, frame = self._plan(), as_frame(X)
        scoring = self._SCORINGS[plan.space.name != "paper"] if self.scoring is None else self.scoring
        table = self._read(frame, y, sample_weight, plan)
        if not self.max_weights:
            check_size((table.matrix.shape[1], *plan.space.largest_layers(), table.n_classes or 1))
        with self._training(table, frame, y, groups) as (training, seeds):
            scored = np.concatenate([fold.test for fold in training.problem.folds])
            scorer = Scorer(scoring, table.classes, table.targets[scored], table.weights[scored], table.units).checked()
            with Progress(1 if plan.n_generations is None else plan.n_generations + 1, self.verbose) as progress:
                found = tune(plan, training, scorer, seeds, progress)
        self._adopt_models(table, training.problem, found.ensemble, found.front_models, found.leanings)
        self.pareto_front_, self.ensemble_ = found.front, found.members
        self.best_params_ = _settings(found.front)[-1]
        self.best_score_, self.scoring_, self.engine_ = (
            float(found.front["score"].iloc[-1]),
            scoring,
            training.engine.name,
        )
        self.history_, self.logbook_ = found.history, found.logbook
        if found.interrupted:
            raise KeyboardInterrupt
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train what the search chose on other rows, such as those held back to test it, without searching."""
        check_is_fitted(self)
        frame = as_frame(X)
        table = self._read(frame, y, sample_weight, self._plan())
        front = [NetworkSpec(**params).canonical() for params in _settings(self.pareto_front_)]
        members = {}
        if self.ensemble_ is not None:
            for params, row in zip(_settings(self.ensemble_), self.ensemble_.itertuples(), strict=True):
                members[Member(NetworkSpec(**params).canonical(), row.sharpness)] = row.share
        with (
            self._training(table, frame, y, groups) as (training, seeds),
            Progress(1, self.verbose, "Training") as progress,
        ):
            ensemble, models = retrain(front, members, training, seeds[1], progress)
        leanings = None
        if table.classes is not None and self._leanings is not None:  # a class that is new gets no leaning
            leanings = pd.Series(self._leanings, self.classes_).reindex(table.classes, fill_value=1.0).to_numpy()
        self._adopt_models(table, training.problem, ensemble, models, leanings)
        return self

    @cached_property
    def best_model_(self) -> "keras.Sequential":
        """The winner, trained on all rows. First use imports Keras."""
        check_is_fitted(self)
        return self.model_ if self.ensemble_ is None else self.pareto_model(-1)

    def pareto_model(self, row: int) -> "keras.Sequential":
        """The network in this row of `pareto_front_`, trained on all rows, over `encode(X)`."""
        check_is_fitted(self)
        from mlprga.networks.keras_models import from_model

        return from_model(self._front[row], self._units)

    def _winner(self) -> Model:
        return self._front[-1]

    def _plan(self) -> Plan:
        started, space = time.monotonic(), Space(self.space)
        self._check_shared_parameters()
        for name, least in (("population_size", 2), ("n_generations", 0), ("ensemble_size", 1), ("max_weights", 1)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and 0 < self.time_limit < 1e9):
            raise ValueError(f"time_limit must be None or a number of seconds above 0; got {self.time_limit!r}.")
        if self.engine not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(map(repr, ENGINES))}; got {self.engine!r}.")
        is_default, is_paper = space.name == "default", space.name == "paper"
        return Plan(
            space,
            as_algorithm(self.algorithm),
            self.population_size or (len(space.starts or ()) if is_default else 30),
            10 if self.n_generations is None and not is_default else self.n_generations,
            self.ensemble_size or (1 if is_paper or self.max_weights else _ENSEMBLE_SIZE),
            self.max_weights,
            not is_paper if self.prune is None else self.prune,
            self.time_limit,
            started,
        )

    def _read(self, frame: pd.DataFrame, y: Any, sample_weight: Any, plan: Plan) -> Table:
        options = {"has_classes": isinstance(self, TableClassifier), "flag_gaps": plan.space.name != "paper"}
        return read_table(frame, y, sample_weight, getattr(self, "class_weight", None), **options)

    @contextmanager
    def _training(
        self, table: Table, frame: pd.DataFrame, y: Any, groups: Any
    ) -> Iterator[tuple[Training, tuple[int, int]]]:
        with self._begin(table, 3) as (journal, (fold_seed, gene_seed, weight_seed)):
            folds = [Fold(*fold) for fold in make_folds(self.cv, table, frame, y, groups, fold_seed)]
            problem = Problem(table.matrix, table.targets, table.weights, table.n_classes, folds)
            if journal:
                journal.insist({"folds (cv or groups)": problem.folds_digest})
            with Engine(self.engine, self.n_jobs) as engine:
                yield Training(problem, engine, journal), (gene_seed, weight_seed)

    def _adopt_models(
        self, table: Table, problem: Problem, ensemble: Ensemble, front: list[Model], leanings: np.ndarray | None
    ) -> None:
        """Restate every model's scaling on top of one encoder, so that all take the same `encode(X)`."""
        encoder = problem.scaler(ALL_ROWS, NetworkSpec())
        scalers = {model.scaler for model in (*ensemble.members, *front) if model.scaler}
        if any(scaler.ramps for scaler in scalers):
            # Around a mean that an outlier has dragged away, float32 could not tell ordinary values apart.
            encoder = replace(encoder, centre=problem.scaler(ALL_ROWS, NetworkSpec(scaling="robust")).centre)
        after = {scaler: scaler.after(encoder) for scaler in scalers if scaler is not encoder}

        def restated(model: Model) -> Model:
            return Model(model.scaler and after.get(model.scaler), model.network)

        self._adopt(table, encoder, Ensemble(tuple(map(restated, ensemble.members)), ensemble.shares), leanings)
        self._front, self.n_weights_ = list(map(restated, front)), front[-1].network.n_weights


def _settings(described: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row's hyperparameters. A budget can set one in some rows only."""
    rows = described[[name for name in described if name in DEFAULTS]].astype(object)
    return [{name: value for name, value in row.items() if value == value} for _, row in rows.iterrows()]


class MLPRGAClassifier(TableClassifier, _Tuned):
    """Evolves multilayer perceptrons' hyperparameters by cross-validation, and averages the best.

    Parameters
    ----------
    space : "default", "paper" or dict
        A dict has hyperparameter names, each with a `Real`, `Integer`, `Choice` or fixed value.
    algorithm : "rga", "ga", "pso", "odma", "random" or an algorithm instance
    population_size, n_generations : int or None
        The generations come after the initial population. In the default space, None searches until
        an amount of work that follows from the table's size is spent; elsewhere it is 30 and 10.
    time_limit : float or None
        The most seconds that `fit` may take. A search that it cuts short does not repeat exactly.
    cv : int, splitter or list of (train, test)
        A number gives shuffled, stratified folds, which keep `groups` whole.
    scoring : str, scorer or None
        Any scikit-learn scorer of predictions or probabilities. None is log loss, or the paper's accuracy.
    prune : bool or None
        Drop hopeless candidates after their first folds. None does, except in the paper's space.
    ensemble_size : int or None
        The most candidates to average, each with its fold networks; 1 is the winner alone, trained on
        all rows. None is 16, or 1 in the paper's space and with `max_weights`.
    max_weights : int or None
        The most weights and biases of any one network.
    class_weight : None, "balanced" or dict
        Multiplies `sample_weight`, in training and in scoring.
    engine : "auto", "cpu" or "keras"
    checkpoint : path or None
        A file that records finished work, from which the same call resumes.
    n_jobs : int or None
        Threads; -1 is every core. It never changes a result.
    random_state : int or None
    verbose : int
        0 is silent.

    Attributes
    ----------
    best_params_, n_weights_
        The winner's hyperparameters, and its number of weights and biases.
    best_score_ : float
        The winner's score in the search. Being the best of many, it is no estimate for new rows.
    history_ : DataFrame
        A row per candidate: generation, score, n_weights, its hyperparameters, the `n_folds` and `work`
        that it took, and whether it `reused` the score of an equal network.
    logbook_ : deap.tools.Logbook
        The population's scores by generation.
    pareto_front_ : DataFrame
        The best candidate at each size, smallest first; see `pareto_model`.
    ensemble_ : DataFrame or None
        The members, each with its `share` and the `sharpness` that its logits are multiplied by.
    best_model_, model_ : keras.Model
        The winner trained on all rows, and what `predict` uses. Both take `encode(X)`.
    left_out_ : dict
        The columns that are not used, each with the reason.
    """

    _SCORINGS = ("accuracy", "neg_log_loss")

    def __init__(
        self,
        space: str | Mapping[str, Any] = "default",
        *,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        n_generations: int | None = None,
        time_limit: float | None = None,
        cv: Any = 5,
        scoring: Scoring | None = None,
        prune: bool | None = None,
        ensemble_size: int | None = None,
        max_weights: int | None = None,
        class_weight: Any = None,
        engine: str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        super().__init__(
            space, algorithm=algorithm, population_size=population_size, n_generations=n_generations,
            time_limit=time_limit, cv=cv, scoring=scoring, prune=prune, ensemble_size=ensemble_size,
            max_weights=max_weights, engine=engine, checkpoint=checkpoint, n_jobs=n_jobs,
            random_state=random_state, verbose=verbose,
        )  # fmt: skip
        self.class_weight = class_weight


class MLPRGARegressor(RegressorMixin, _Tuned):
    """`MLPRGAClassifier` for a numeric target, with the same parameters and attributes.

    The target is scaled inside: `predict`, the Keras models and all scores are in its own units.
    `scoring=None` is the root mean squared error, negated.
    """

    _SCORINGS = ("neg_root_mean_squared_error", "neg_root_mean_squared_error")

    def predict(self, X: Any) -> np.ndarray:
        values = self._outputs(X)[:, 0]
        mean, spread = self._units or (0.0, 1.0)
        return values * spread + mean
