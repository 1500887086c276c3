"""What `MLPRGAClassifier` and `MLPRGARegressor` share: running a search, and taking on its model."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from deap.base import Toolbox
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.dataset import EncodedDataset
from mlprga.estimators.search_setup import SearchSetup
from mlprga.evolution import RealCodedGA
from mlprga.inspection.held_out import HeldOut, measure_held_out
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.spec import check_size
from mlprga.search.constant import Constant, without_constant
from mlprga.search.hyperparameters import Search, tune
from mlprga.search.progress import Progress
from mlprga.search.retraining import networks_by_fold, retrain, settings_of
from mlprga.search.scoring import check_scoring, wants_median
from mlprga.storage.fitted import Fitted
from mlprga.tables.encodings.table import Table
from mlprga.tables.encodings.training_range import TrainingRange, answer_limits

if TYPE_CHECKING:
    import keras


class SearchEstimator(SearchSetup):
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Self:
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
            n_outputs = len(table.target_names or ()) or table.n_classes or 1
            check_size((table.matrix.shape[1], *plan.space.largest_layers(), n_outputs))
        leaks = self._leaks(table, task.frame, task.found)  # now, so that the time limit counts it
        with self._training(task, self.checkpoint) as (training, seeds), training.engine:
            scorer = self._scorer(task, training.dataset)
            n_steps = 1 if plan.n_generations is None else plan.n_generations + 1
            with Progress(
                n_steps, self.verbose, f"Evolving ({training.engine})", scorer.name
            ) as progress:
                self._say_how_rows_depend(task.dependence, time, progress)
                result = tune(plan, training, scorer, seeds, progress)
        held_out = HeldOut()
        if not result.interrupted:
            held_out = measure_held_out(table, training.dataset, result.of_folds, result.ensemble)
        self._adopt_models(
            table,
            training.dataset,
            result.ensemble,
            result.front_models,
            result.class_factors,
            held_out,
        )
        self._adopt_choice(result.front, result.members)
        self.best_score_ = float(result.front["score"].iloc[-1])
        self.scoring_, self.engine_ = scorer.scoring, training.engine.name
        self.history_, self.logbook_ = result.history, result.logbook
        if result.interrupted:
            raise KeyboardInterrupt
        self._warn_of(leaks)
        return self

    def refit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Self:
        """Train what the search chose on other rows, such as those held back to test it, without searching.

        `time_limit` and `max_weights` hold as in `fit`: where new categories add inputs, layers are narrowed.
        A regressor's intervals are measured again on these rows, and so is any share that the mean had.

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
        members, share = without_constant(self.ensemble_)
        task = self._task(
            X, self._in_training_order(y), sample_weight, groups, time, searches=False
        )
        task = task._replace(holds_rows_out=task.holds_rows_out or share > 0)
        plan, table = task.plan, task.table
        with (
            self._training(task, self.checkpoint) as (training, seeds),
            training.engine,
            Progress(1, self.verbose, f"Training ({training.engine})") as progress,
        ):
            front, members, final = retrain(
                plan, self.pareto_front_, members, training, seeds.weights, progress
            )
            of_folds = networks_by_fold(
                plan, final, training, seeds.weights, is_needed=task.holds_rows_out
            )
        class_factors = self._fitted.class_factors
        if (
            table.classes is not None and class_factors is not None
        ):  # a class that is new gets the factor 1
            class_factors = (
                pd.Series(class_factors, self._classes())
                .reindex(table.classes, fill_value=1.0)
                .to_numpy()
            )
        constant = Constant(training.dataset, wants_median(self.scoring_))
        if share and of_folds:  # these rows may have more to teach
            share = constant.best_share(of_folds)
        share *= members is not None  # the time may have allowed only the winner
        ensemble = constant.joined_to(final.ensemble(), share)
        of_folds = [constant.joined_to(each, share, fold) for fold, each in enumerate(of_folds)]
        held_out = (
            measure_held_out(table, training.dataset, of_folds, ensemble)
            if of_folds
            else self._as_before(table)
        )
        self._adopt_models(
            table, training.dataset, ensemble, final.front_models(), class_factors, held_out
        )
        self._adopt_choice(front, None if members is None else constant.listed_in(members, share))
        return self

    def toolbox(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Toolbox:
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
            toolbox = Search(
                plan, training, self._scorer(task, training.dataset), seeds, Progress(1, 0), None
            ).toolbox
        options = (
            getattr(each, "algorithm", each) for each in (plan.algorithm, plan.space.preset.rga)
        )  # unscreened
        algorithm = next(each for each in options if isinstance(each, RealCodedGA))
        algorithm.start(
            plan.space.bounds, plan.population_size, seeds.genes, toolbox=toolbox
        )  # for its operators
        encoder = training.dataset.encoder(has_pieces=True)
        schema = task.table.schema
        seen = TrainingRange.of(schema, task.table.matrix)
        toolbox.register(
            "encode", lambda rows: encoder.transform(seen.clip(self._unscaled(schema, rows)))
        )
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

        return from_model(
            self._front()[row], self._fitted.target_units, self._fitted.ensemble.limits
        )

    def _winner(self) -> Model:
        return self._front()[-1]

    def _front(self) -> list[Model]:
        return self._fitted.front or []

    def _as_before(self, table: Table) -> HeldOut:
        """After a `refit` that held no rows out."""
        shares = pd.Series(
            dict(
                zip(
                    self._fitted.schema.names,
                    getattr(self, "feature_importances_", ()),
                    strict=False,
                )
            )
        )
        shares = shares[[name in table.schema.names for name in shares.index]]
        intervals = (
            self._fitted.intervals
            if table.target_names == getattr(self, "target_names_", None)
            else None
        )
        if intervals:
            warnings.warn(
                "The time left no room to measure the intervals again, so they are the search's.",
                stacklevel=3,
            )
        return HeldOut((shares / shares.sum()).to_dict() if shares.sum() else None, intervals)

    def _adopt_choice(self, front: pd.DataFrame, members: pd.DataFrame | None) -> None:
        self.pareto_front_, self.ensemble_, self.best_params_ = (
            front,
            members,
            settings_of(front)[-1],
        )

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
        after = {
            scaler: scaler.after(encoder) for scaler in scalers if scaler is not encoder
        }  # still shared

        def restated(model: Model) -> Model:
            return Model(model.scaler and after.get(model.scaler), model.network)

        limits = (
            answer_limits(table.schema, table.matrix, table.targets)
            if table.classes is None
            else None
        )
        ensemble = Ensemble(tuple(map(restated, ensemble.members)), ensemble.shares, limits)
        seen = TrainingRange.of(table.schema, table.matrix)
        fitted = Fitted(
            table.schema,
            seen,
            encoder,
            ensemble,
            class_factors,
            dataset.target_units,
            [*map(restated, front)],
        )
        inputs = np.arange(table.matrix.shape[1])
        self._adopt(
            table, replace(fitted, intervals=held_out.intervals), inputs, held_out.importances
        )
        self.n_weights_ = front[-1].network.n_weights
