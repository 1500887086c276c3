"""What `MLPRGAClassifier` and `MLPRGARegressor` share: from their parameters to a search, and on to a model."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.choice import ENGINES, engine_named
from mlprga.engines.dataset import ALL_ROWS, EncodedDataset, Fold
from mlprga.estimators.table_estimator import TableClassifier, TableEstimator
from mlprga.evolution import Algorithm, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.spec import NetworkSpec, check_size
from mlprga.search.held_out import HeldOutRows
from mlprga.search.hyperparameters import tune
from mlprga.search.plan import Plan
from mlprga.search.presets import DEFAULT_GA
from mlprga.search.progress import Progress
from mlprga.search.retraining import retrain, settings_of
from mlprga.search.scoring import Scorer, Scoring, check_scoring, may_read_rows
from mlprga.search.space import Space
from mlprga.search.training import Training
from mlprga.tables.dependence import Dependence
from mlprga.tables.folds import is_shuffled, make_folds, subsampled
from mlprga.tables.frames import as_frame
from mlprga.tables.table import Table, read_table

if TYPE_CHECKING:
    import keras

_ENSEMBLE_SIZE = 16
_SMALL_TABLE = 10_000  # rows; below it, an ensemble gains from networks that have each seen more of them
_LEAST = {"population_size": 2, "n_generations": 0, "subsample": 100, "ensemble_size": 1, "max_weights": 1}


class TuningEstimator(TableEstimator):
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
        cv: Any = None,
        subsample: int | None = 100_000,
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
        self.subsample = subsample
        self.scoring = scoring
        self.prune = prune
        self.ensemble_size = ensemble_size
        self.max_weights = max_weights
        self.engine = engine
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto") -> Self:
        """Search, and keep the best. After Ctrl-C, the estimator holds a model of what had been found.

        Parameters
        ----------
        groups : a value for each row, or None
            Rows of one group never score each other. Nor do copies of a row, which are found without it.
        time : "auto", a column's name, a time for each row, or None
            Folds keep neighbours in time together. "auto" does so if the rows are in order of a date.
            None shuffles them, and a splitter in `cv` overrules this.
        """
        plan, frame = self._plan(), as_frame(X)
        scoring = self._SCORINGS[plan.space.name != "paper"] if self.scoring is None else self.scoring
        check_scoring(scoring)
        table = self._read(frame, y, sample_weight, plan)
        if not self.max_weights:
            check_size(_largest(plan, table))
        found = Dependence.of(frame, table.given_targets, table.schema, groups, time)
        plan, dependence = self._plan_for(plan, table, found, time)
        folds = partial(self._folds, plan, table, frame, y, dependence)
        with self._training(table, folds) as (training, seeds):
            scorer = self._scorer(
                scoring, table, training.dataset, frame if hasattr(X, "columns") else frame.to_numpy()
            )
            n_steps = 1 if plan.n_generations is None else plan.n_generations + 1
            with Progress(n_steps, self.verbose, f"Evolving ({training.engine})") as progress:
                self._say_how_rows_depend(dependence, time, progress)
                result = tune(plan, training, scorer, seeds, progress)
        self._adopt_models(table, training.dataset, result.ensemble, result.front_models, result.leanings)
        self._adopt_choice(result.front, result.members)
        self.best_score_ = float(result.front["score"].iloc[-1])
        self.scoring_, self.engine_ = scoring, training.engine.name
        self.history_, self.logbook_ = result.history, result.logbook
        if result.interrupted:
            raise KeyboardInterrupt
        self._warn_of_leaks(table, frame, found)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto") -> Self:
        """Train what the search chose on other rows, such as those held back to test it, without searching.

        `time_limit` and `max_weights` hold as in `fit`: where new categories add inputs, layers are narrowed.
        """
        check_is_fitted(self)
        plan, frame = self._plan(), as_frame(X)
        table = self._read(frame, y, sample_weight, plan)
        found = Dependence.of(frame, table.given_targets, table.schema, groups, time)
        plan, dependence = self._plan_for(plan, table, found, time)

        def folds(seed: int) -> list[Fold]:
            """Only an ensemble of fold networks needs any, so a splitter need not suit the new rows."""
            return self._folds(plan, table, frame, y, dependence, seed) if plan.keeps_fold_networks else []

        with (
            self._training(table, folds) as (training, seeds),
            Progress(1, self.verbose, f"Training ({training.engine})") as progress,
        ):
            front, members, final = retrain(plan, self.pareto_front_, self.ensemble_, training, seeds[1], progress)
        leanings = None
        if table.classes is not None and self._leanings is not None:  # a class that is new gets no leaning
            leanings = pd.Series(self._leanings, self.classes_).reindex(table.classes, fill_value=1.0).to_numpy()
        self._adopt_models(table, training.dataset, final.ensemble(), final.front_models(), leanings)
        self._adopt_choice(front, members)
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
        started, space = monotonic(), Space(self.space)
        self._check_shared_parameters()
        for name, least in _LEAST.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and 0 < self.time_limit < 1e9):
            raise ValueError(f"time_limit must be None or a number of seconds above 0; got {self.time_limit!r}.")
        if self.engine not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(map(repr, ENGINES))}; got {self.engine!r}.")
        is_default, is_paper = space.name == "default", space.name == "paper"
        return Plan(
            space,
            DEFAULT_GA if is_default and self.algorithm == "rga" else as_algorithm(self.algorithm),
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

    def _plan_for(self, plan: Plan, table: Table, found: Dependence, time: Any) -> tuple[Plan, Dependence]:
        dependence = self._for_folds(found, self.cv, time, follows_paper=plan.space.name == "paper")
        is_long = self.subsample is not None and len(table.targets) > self.subsample
        return replace(plan, ranks_on_sample=is_long, has_shuffled_folds=is_shuffled(self.cv, dependence)), dependence

    @contextmanager
    def _training(self, table: Table, folds: Callable[[int], list[Fold]]) -> Iterator[tuple[Training, tuple[int, int]]]:
        """`folds` takes their seed, which a checkpoint may have."""
        with self._begin(table, 3) as (checkpoint, (fold_seed, gene_seed, weight_seed)):
            dataset = EncodedDataset(table.matrix, table.targets, table.weights, table.n_classes, folds(fold_seed))
            self._tie_to_rows(checkpoint, table, dataset)
            with engine_named(self.engine, dataset, self.n_jobs) as engine:
                yield Training(engine, checkpoint), (gene_seed, weight_seed)

    def _folds(
        self, plan: Plan, table: Table, frame: pd.DataFrame, y: Any, dependence: Dependence, seed: int
    ) -> list[Fold]:
        usual = 8 if plan.space.name == "default" and len(table.targets) <= _SMALL_TABLE else 5
        folds = make_folds(usual if self.cv is None else self.cv, table, frame, y, dependence, seed)
        if self.subsample and plan.ranks_on_sample:
            folds = subsampled(folds, table, self.subsample, seed)
        return [Fold(*fold) for fold in folds]

    def _scorer(self, scoring: Scoring, table: Table, dataset: EncodedDataset, X: pd.DataFrame | np.ndarray) -> Scorer:
        scored = np.concatenate([fold.test for fold in dataset.folds])
        sources, rows = table.sources[scored], None
        if may_read_rows(scoring):
            folds = np.repeat(np.arange(len(dataset.folds)), [len(fold.test) for fold in dataset.folds])
            rows = HeldOutRows(X.take(sources, axis=0), folds, partial(self._unscaled, table.schema))
        values = None if table.n_classes else table.given_targets[sources]
        targets, weights = table.targets[scored], table.weights[scored]
        return Scorer(scoring, table.classes, targets, weights, table.units, values, rows).checked()

    def _adopt_choice(self, front: pd.DataFrame, members: pd.DataFrame | None) -> None:
        self.pareto_front_, self.ensemble_, self.best_params_ = front, members, settings_of(front)[-1]

    def _adopt_models(
        self, table: Table, dataset: EncodedDataset, ensemble: Ensemble, front: list[Model], leanings: np.ndarray | None
    ) -> None:
        """Restate every model's scaling on top of one encoder, so that all take the same `encode(X)`."""
        encoder = dataset.scaler(ALL_ROWS, NetworkSpec())
        scalers = {model.scaler for model in (*ensemble.members, *front) if model.scaler}
        if any(scaler.ramps for scaler in scalers):
            # Around a mean that an outlier has dragged away, float32 could not tell ordinary values apart.
            encoder = replace(encoder, centre=dataset.scaler(ALL_ROWS, NetworkSpec(scaling="robust")).centre)
        after = {scaler: scaler.after(encoder) for scaler in scalers if scaler is not encoder}

        def restated(model: Model) -> Model:
            return Model(model.scaler and after.get(model.scaler), model.network)

        self._adopt(table, encoder, Ensemble(tuple(map(restated, ensemble.members)), ensemble.shares), leanings)
        self._front, self.n_weights_ = list(map(restated, front)), front[-1].network.n_weights


def _largest(plan: Plan, table: Table) -> tuple[int, ...]:
    return table.matrix.shape[1], *plan.space.largest_layers(), table.n_classes or 1
