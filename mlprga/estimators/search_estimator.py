"""What `MLPRGAClassifier` and `MLPRGARegressor` share: from their parameters to a search, and on to a model."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from deap.base import Toolbox
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.choice import ENGINES, engine_named
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.threads import one_blas_thread
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evolution import Algorithm, RealCodedGA, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.inspection.held_out import HeldOut, measure_held_out
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.spec import check_size
from mlprga.search.ensemble import by_fold
from mlprga.search.held_out import HeldOutRows
from mlprga.search.hyperparameters import Search, tune
from mlprga.search.plan import Plan, Seeds
from mlprga.search.progress import Progress
from mlprga.search.retraining import retrain, settings_of
from mlprga.search.score_names import ScoreName
from mlprga.search.scoring import Scorer, Scoring, check_scoring, may_read_rows, wants_median
from mlprga.search.space import Space, TargetKind
from mlprga.search.training import Training
from mlprga.storage.fitted import Fitted
from mlprga.tables.dependence import Dependence
from mlprga.tables.folds import is_shuffled, make_folds, subsampled
from mlprga.tables.frames import as_frame
from mlprga.tables.labels import is_skewed
from mlprga.tables.table import Table, read_table
from mlprga.tables.target_encoding import N_PARTS, TargetEncoder, learners_for, with_learnt_inputs

if TYPE_CHECKING:
    import keras

_SMALL_TABLE = 10_000  # rows
_LEAST = {"population_size": 2, "n_generations": 0, "subsample": 100, "ensemble_size": 1, "max_weights": 1}


class _Task(NamedTuple):
    """The arguments of `fit`, read and checked."""

    plan: Plan
    frame: pd.DataFrame
    y: Any
    has_names: bool  # X was no plain array
    table: Table
    found: Dependence  # among the rows
    dependence: Dependence  # as much of that as the folds go by
    plain: Table  # without the inputs that are learnt from the target, whose last digits may differ between machines
    target_encoder: TargetEncoder | None


class SearchEstimator(TableEstimator):
    """docs/reference/search.md says what each parameter left at None comes to, for each space."""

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
        X : DataFrame, array or sparse matrix of shape (rows, columns)
            Numbers, categories, free text, dates and gaps, as they come.
        y : a label or a number for each row
            Or several columns of numbers, or of labels with the same two values, such as 0 and 1.
        sample_weight : a number for each row, or None
        groups : a value for each row, or None
            Rows of one group never score each other. Nor do copies of a row, which are found without it.
        time : "auto", a column's name, a time for each row, or None
            Folds keep neighbours in time together. "auto" does so if the rows are in order of a date.
            None shuffles them, and a splitter in `cv` overrules this.

        Returns
        -------
        self
        """
        task = self._task(X, y, sample_weight, groups, time)
        plan, table = task.plan, task.table
        check_scoring(self._scoring(plan, table))
        if not self.max_weights:
            check_size(
                (
                    table.matrix.shape[1],
                    *plan.space.largest_layers(),
                    len(table.target_names or ()) or table.n_classes or 1,
                )
            )
        leaks = self._leaks(table, task.frame, task.found)  # now, so that the time limit counts it
        with self._training(task, self.checkpoint) as (training, seeds), training.engine:
            scorer = self._scorer(task, training.dataset)
            n_steps = 1 if plan.n_generations is None else plan.n_generations + 1
            with Progress(
                n_steps, self.verbose, f"Evolving ({training.engine})", ScoreName.of(scorer.scoring)
            ) as progress:
                self._say_how_rows_depend(task.dependence, time, progress)
                result = tune(plan, training, scorer, seeds, progress)
        held_out = HeldOut()
        if not result.interrupted:
            held_out = measure_held_out(table, training.dataset, result.of_folds, result.ensemble)
        self._adopt_models(
            table, training.dataset, result.ensemble, result.front_models, result.class_factors, held_out
        )
        self._adopt_choice(result.front, result.members)
        self.best_score_ = float(result.front["score"].iloc[-1])
        self.scoring_, self.engine_ = scorer.scoring, training.engine.name
        self.history_, self.logbook_ = result.history, result.logbook
        if result.interrupted:
            raise KeyboardInterrupt
        self._warn_of(leaks)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto") -> Self:
        """Train what the search chose on other rows, such as those held back to test it, without searching.

        `time_limit` and `max_weights` hold as in `fit`: where new categories add inputs, layers are narrowed.
        Intervals and importances are measured again if the model is of fold networks, and else stay the search's.

        Parameters
        ----------
        X, y, sample_weight, groups, time
            As in `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> search.fit(X_train, y_train).score(X_test, y_test)
        >>> search.refit(X, y)
        """
        check_is_fitted(self)
        task = self._task(X, y, sample_weight, groups, time)
        # Only an ensemble of fold networks needs folds, so a splitter need not suit the new rows.
        with (
            self._training(task, self.checkpoint, with_folds=task.plan.keeps_fold_networks) as (training, seeds),
            training.engine,
            Progress(1, self.verbose, f"Training ({training.engine})") as progress,
        ):
            front, members, final = retrain(
                task.plan, self.pareto_front_, self.ensemble_, training, seeds.weights, progress
            )
        table, before = task.table, self._fitted.class_factors
        class_factors = None
        if table.classes is not None and before is not None:  # a class that is new gets the factor 1
            class_factors = pd.Series(before, self._classes()).reindex(table.classes, fill_value=1.0).to_numpy()
        if task.plan.keeps_fold_networks and (shares := final.trained_shares()):
            held_out = measure_held_out(table, training.dataset, by_fold(shares, final.of_members), final.ensemble())
        else:  # no row was held out
            importances = zip(self._fitted.schema.names, getattr(self, "feature_importances_", ()), strict=False)
            intervals = self._fitted.intervals if table.target_names == getattr(self, "target_names_", None) else None
            held_out = HeldOut(dict(importances) or None, intervals)
        self._adopt_models(table, training.dataset, final.ensemble(), final.front_models(), class_factors, held_out)
        self._adopt_choice(front, members)
        return self

    def toolbox(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto") -> Toolbox:
        """The DEAP toolbox that `fit` would search with, for a loop of your own. The estimator is not changed.

        Parameters
        ----------
        X, y, sample_weight, groups, time
            As in `fit`. The space, folds, scoring, `max_weights` and engine are the estimator's.

        Returns
        -------
        deap.base.Toolbox
            `individual()` and `population(n)` give chromosomes: lists of genes in [0, 1], with a `fitness` to maximise.
            `describe(chromosome)` gives its hyperparameters, and `evaluate(chromosome)` its `(score,)` on the folds.
            `decode(chromosome, trained=False)` gives a `keras.Sequential` over `encode(X)`.
            `map(toolbox.evaluate, chromosomes)` trains a whole generation at once.
            `select`, `mate` and `mutate` are DEAP's tournament, bounded SBX and polynomial mutation.

        Examples
        --------
        >>> toolbox = MLPRGAClassifier("paper").toolbox(X, y)
        >>> population, logbook = deap.algorithms.eaSimple(toolbox.population(20), toolbox, 0.9, 0.3, ngen=5)
        >>> model = toolbox.decode(deap.tools.selBest(population, 1)[0], trained=True)
        >>> model(toolbox.encode(X))
        """
        task = self._task(X, y, sample_weight, groups, time)
        check_scoring(self._scoring(task.plan, task.table))
        # Every chromosome gets its score on all folds, however many are asked for.
        plan = replace(task.plan, prune=False, n_generations=0, ensemble_size=1, time_limit=None)
        with self._training(task, checkpoint=None) as (training, seeds):
            toolbox = Search(plan, training, self._scorer(task, training.dataset), seeds, Progress(1, 0), None).toolbox
        options = (getattr(each, "algorithm", each) for each in (plan.algorithm, plan.space.preset.rga))  # unscreened
        algorithm = next(each for each in options if isinstance(each, RealCodedGA))
        algorithm.start(plan.space.bounds, plan.population_size, seeds.genes, toolbox=toolbox)  # for its operators
        encoder = training.dataset.encoder(has_pieces=True)
        toolbox.register("encode", lambda rows: encoder.transform(self._unscaled(task.table.schema, rows)))
        return toolbox

    @cached_property
    def best_model_(self) -> "keras.Sequential":
        """The winner, trained on all rows. First use imports Keras."""
        check_is_fitted(self)
        return self.model_ if self.ensemble_ is None else self.pareto_model(-1)

    def pareto_model(self, row: int) -> "keras.Sequential":
        """The network in this row of `pareto_front_`, trained on all rows, over `encode(X)`.

        Parameters
        ----------
        row : int
            0 is the smallest network, and −1 the winner.

        Returns
        -------
        keras.Sequential

        Examples
        --------
        >>> search.pareto_model(0)(search.encode(X))
        """
        check_is_fitted(self)
        from mlprga.networks.keras_models import from_model

        return from_model(self._front()[row], self._fitted.target_units)

    def _winner(self) -> Model:
        return self._front()[-1]

    def _front(self) -> list[Model]:
        return self._fitted.front or []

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
        preset = space.preset
        return Plan(
            space=space,
            algorithm=as_algorithm(self.algorithm, rga=preset.rga),
            population_size=self.population_size or preset.population_size,
            n_generations=preset.n_generations if self.n_generations is None else self.n_generations,
            ensemble_size=self.ensemble_size or (1 if self.max_weights else preset.ensemble_size),
            max_weights=self.max_weights,
            prune=preset.prunes if self.prune is None else self.prune,
            time_limit=self.time_limit,
            started=started,
        )

    def _scoring(self, plan: Plan, table: Table) -> Scoring:
        for_values = "r2" if table.target_names else "neg_root_mean_squared_error"  # several may be in different units
        usual = plan.space.preset.classifier_scoring if is_classifier(self) else for_values
        return usual if self.scoring is None else self.scoring

    def _task(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> _Task:
        plan, frame = self._plan(), as_frame(X)
        options = {"has_classes": is_classifier(self), "flag_gaps": plan.space.preset.flags_gaps}
        table = read_table(frame, y, sample_weight, getattr(self, "class_weight", None), **options)
        self._check_target(table)
        found = Dependence.of(frame, table.given_targets, table.schema, groups, time)
        dependence = self._for_folds(found, self.cv, time, follows_paper=plan.space.preset.has_plain_folds)
        is_long = self.subsample is not None and len(table.targets) > self.subsample
        values = table.given_targets[table.sources]
        target = TargetKind(
            has_classes=is_classifier(self),
            has_negatives=values.min() < 0,
            is_skewed=is_skewed(table.targets),
            wants_median=wants_median(self._scoring(plan, table)),
            is_several=bool(table.target_names),
        )
        plan = replace(
            plan,
            space=Space(self.space, target),
            sampled_share=(self.subsample or 0) / len(table.targets) if is_long else 1.0,
            has_shuffled_folds=is_shuffled(self.cv, dependence),
        )
        plain, encoder = table, None
        if plan.space.preset.encodes_by_target and (learners := learners_for(table.schema, frame, table.sources)):
            parts = np.empty(len(table.targets), int)  # cut as folds are, so that no row learns from its copy or group
            for part, (_, rows) in enumerate(make_folds(N_PARTS, table, frame, y, found, seed=0)):
                parts[rows] = part
            with one_blas_thread:
                table, encoder = with_learnt_inputs(table, frame, learners, parts)
        return _Task(plan, frame, y, hasattr(X, "columns"), table, found, dependence, plain, encoder)

    @contextmanager
    def _training(self, task: _Task, checkpoint: Any, with_folds: bool = True) -> Iterator[tuple[Training, Seeds]]:
        table = task.table
        with self._begin(table, checkpoint, n_seeds=3) as (opened, (fold_seed, *seeds)):
            folds = self._folds(task, fold_seed) if with_folds else []
            units = None if table.n_classes else table.units
            dataset = EncodedDataset(
                table.matrix, table.targets, table.weights, table.n_classes, folds, units, task.target_encoder
            )
            self._tie_to_rows(opened, task.plain, dataset)
            yield Training(engine_named(self.engine, dataset, self.n_jobs), opened), Seeds(*seeds)

    def _folds(self, task: _Task, seed: int) -> list[Fold]:
        preset, table = task.plan.space.preset, task.table
        usual = preset.n_folds_if_small if len(table.targets) <= _SMALL_TABLE else preset.n_folds
        folds = make_folds(usual if self.cv is None else self.cv, table, task.frame, task.y, task.dependence, seed)
        if self.subsample and task.plan.ranks_on_sample:
            folds = subsampled(folds, table, self.subsample, seed)
        return [Fold(*fold) for fold in folds]

    def _scorer(self, task: _Task, dataset: EncodedDataset) -> Scorer:
        table, scoring = task.table, self._scoring(task.plan, task.table)
        scored = np.concatenate([fold.test for fold in dataset.folds])
        sources, rows = table.sources[scored], None
        if may_read_rows(scoring):
            X = task.frame.iloc[sources]
            folds = np.repeat(np.arange(len(dataset.folds)), [len(fold.test) for fold in dataset.folds])
            rows = HeldOutRows(X if task.has_names else X.to_numpy(), folds, partial(self._unscaled, table.schema))
        values = None if table.n_classes else table.given_targets[sources]
        targets, weights = table.targets[scored], table.weights[scored]
        positive = None if getattr(self, "pos_label", None) is None else self._positive(table.classes)
        return Scorer(scoring, table.classes, targets, weights, table.units, values, rows, positive).checked()

    def _adopt_choice(self, front: pd.DataFrame, members: pd.DataFrame | None) -> None:
        self.pareto_front_, self.ensemble_, self.best_params_ = front, members, settings_of(front)[-1]

    def _adopt_models(
        self,
        table: Table,
        dataset: EncodedDataset,
        ensemble: Ensemble,
        front: list[Model],
        class_factors: np.ndarray | None,
        held_out: HeldOut,
    ) -> None:
        """Restate every model's scaling on top of one encoder, so that all take the same `encode(X)`."""
        scalers = {model.scaler for model in (*ensemble.members, *front) if model.scaler}
        encoder = dataset.encoder(has_pieces=any(scaler.pieces for scaler in scalers))
        after = {scaler: scaler.after(encoder) for scaler in scalers if scaler is not encoder}  # still shared

        def restated(model: Model) -> Model:
            return Model(model.scaler and after.get(model.scaler), model.network)

        ensemble = Ensemble(tuple(map(restated, ensemble.members)), ensemble.shares)
        fitted = Fitted(table.schema, encoder, ensemble, class_factors, dataset.target_units, [*map(restated, front)])
        inputs = np.arange(table.matrix.shape[1])
        self._adopt(table, replace(fitted, intervals=held_out.intervals), inputs, held_out.importances)
        self.n_weights_ = front[-1].network.n_weights
