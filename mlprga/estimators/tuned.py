"""MLPRGA+5 and its successor: hyperparameters are evolved, and each candidate is trained."""

import os
from collections.abc import Mapping
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from deap.base import Toolbox
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.threads import one_blas_thread
from mlprga.engines.workers import n_cores
from mlprga.estimators import searching
from mlprga.estimators.classifier import DecisionRule
from mlprga.estimators.new_rows import exposure_of
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evolution import Algorithm
from mlprga.inspection.count_intervals import CountIntervals
from mlprga.inspection.intervals import Uncertainty, spread_from_unknown_cells
from mlprga.search.scoring import Scoring
from mlprga.tables.columns.exposure import (
    check_counts,
    deviance_explained,
    exposure_argument,
    times_exposure,
)
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.columns.labels import read_sample_weight
from mlprga.tables.columns.targets import each_target, read_targets
from mlprga.tables.encodings.novelty import NewRows

if TYPE_CHECKING:
    import keras


class MLPRGAClassifier(ClassifierMixin, TableEstimator):
    """Evolves multilayer perceptrons' hyperparameters by cross-validation, and averages the best.

    Parameters
    ----------
    space : "default", "paper" or dict
        A dict has hyperparameter names, each with a `Real`, `Integer`, `Choice` or fixed value.
    algorithm : "rga", "ga", "pso", "odma", "random" or an algorithm instance
    population_size, n_generations : int or None
        The generations come after the initial population. In the default space, None searches while
        the ensemble gains, up to an amount of work that follows from the table's size. In any other
        space it is 30 and 10.
    time_limit : float or None
        The most seconds that `fit` or `refit` may take. The default search goes on for half of them
        or more, unless it has `n_generations`. A search that it cuts short does not repeat exactly.
        If no network can learn in that time, a `RuntimeError` says how long one needs.
    cv : int, splitter, list of (train, test) or None
        A number gives shuffled, stratified folds, or spans of time: see `fit`. None is 5, or 8 in
        the default space on up to 10,000 rows. With any folds, the model learns from every row.
    subsample : int or None
        On a longer table, candidates are ranked on about this many rows, and those chosen are then
        trained on all. None ranks them on all.
    scoring : str, scorer or None
        Any scikit-learn scorer, or a function (estimator, X, y). None is log loss, or in the
        paper's space accuracy.
    prune : bool or None
        Drop candidates that are not needed after their first folds. None does, except in the
        paper's space.
    ensemble_size : int or None
        The most candidates to average, each with several networks; 1 is the winner alone, trained
        on all rows. None is 16, or 1 in the paper's space and with `max_weights`.
    max_weights : int or None
        The most weights and biases of any one network.
    threshold : float or None
        With two classes, `predict` says the positive one from this probability on; several labels
        may have one each. None is 0.5, or what does best out of fold for a `scoring` such as "f1".
        It has no part in the search.
    costs : dict or None
        Such as {"false_positive": 1, "false_negative": 5}. The threshold is then the one that costs
        least.
    pos_label : a class or None
        The positive class, for `threshold`, `costs`, `explain` and named scores. None is the later
        one in sort order.
    class_weight : None, "balanced" or dict
        Multiplies `sample_weight`, in training and in scoring. That shifts `predict_proba`, so to
        favour a class, `threshold`, `costs` or scoring="balanced_accuracy" is the better tool.
    engine : "auto", "cpu", "batched" or "keras"
        "auto" is "cpu". "batched" is for a GPU: read the manual's page on engines first.
    checkpoint : path or None
        A file that records finished work, from which the same call resumes.
    n_jobs : int or None
        Threads; -1 is every core. It never changes a result, and nor does joblib's Dask backend.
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
        A row per candidate: generation, score, n_weights, its hyperparameters, the `n_folds` and
        `work` that it took, and whether it `reused` the score of an equal network.
    logbook_ : deap.tools.Logbook
        The population's scores by generation.
    pareto_front_ : DataFrame
        The best candidate at each size, smallest first; see `pareto_model`.
    ensemble_ : DataFrame or None
        The members. `share` is each one's weight in the average, and `sharpness` the inverse
        temperature of its logits. A last row without hidden layers is the mean, or the class
        priors, where that has joined them.
    best_model_, model_ : keras.Model
        The winner trained on all rows, and what `predict` uses. Both take `encode(X)`.
    engine_ : str
        The engine that ran.
    left_out_ : dict
        The columns that are not used, each with the reason.
    threshold_ : float
        The threshold in force, for `positive_class_`. It can be set.
    feature_importances_ : ndarray
        For each column of X, its share of the rise in loss on held-out rows when one column at a
        time is shuffled.
    target_names_ : list
        Only if y had several columns: their names. `predict_proba` then has a column for each.

    Examples
    --------
    >>> search = MLPRGAClassifier(random_state=0).fit(X_train, y_train)
    >>> search.score(X_test, y_test), search.best_params_
    """

    _keras_attributes = ("model_", "best_model_")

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
        threshold: Any = None,
        costs: Mapping[str, float] | None = None,
        pos_label: Any = None,
        class_weight: Any = None,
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
        self.threshold = threshold
        self.costs = costs
        self.pos_label = pos_label
        self.class_weight = class_weight
        self.engine = engine
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Self:
        """Search, and keep the best. After Ctrl-C, the estimator holds a model of what was found.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (rows, columns)
            Numbers, categories, free text, dates and gaps, as they come.
        y : a label for each row
            Or several columns of labels with the same two values, such as 0 and 1.
        sample_weight : a number for each row, or None
        groups : a value for each row, or None
            Rows of one group never score each other. Nor do copies of a row, which are found
            without it.
        time : "auto", a column's name, a time for each row, or None
            Folds keep neighbours in time together. "auto" does so if the rows are in order of a
            date. None shuffles them, and a splitter in `cv` overrules this.

        Returns
        -------
        self
        """
        return self._adopt(searching.fit(self, X, y, sample_weight, groups, time))

    def refit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Self:
        """Train what the search chose on other rows, such as all of them, without searching again.

        `time_limit` and `max_weights` hold as in `fit`: where new categories add inputs, layers are
        narrowed. If the class priors have joined the ensemble, their weight is measured again.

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
        y = self._in_training_order(y)
        return self._adopt(searching.refit(self, self._fitted, X, y, sample_weight, groups, time))

    def toolbox(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Toolbox:
        """Return the DEAP toolbox that `fit` would search with, for a loop of your own.

        The estimator is not changed.

        Parameters
        ----------
        X, y, sample_weight, groups, time
            As in `fit`. The space, folds, scoring, `max_weights` and engine are the estimator's.

        Returns
        -------
        deap.base.Toolbox
            `individual()` and `population(n)` give chromosomes: lists of genes in [0, 1], with a
            `fitness` to maximise.
            `describe(chromosome)` gives its hyperparameters.
            `evaluate(chromosome)` gives its `(score,)` on the folds.
            `decode(chromosome, trained=False)` gives a `keras.Sequential` over `encode(X)`.
            `map(toolbox.evaluate, chromosomes)` trains a whole generation at once.
            `select`, `mate` and `mutate` are DEAP's tournament, bounded SBX and polynomial
            mutation.

        Examples
        --------
        >>> toolbox = MLPRGAClassifier("paper").toolbox(X, y)
        >>> population = toolbox.population(20)
        >>> population, logbook = deap.algorithms.eaSimple(population, toolbox, 0.9, 0.3, ngen=5)
        >>> model = toolbox.decode(deap.tools.selBest(population, 1)[0], trained=True)
        >>> model(toolbox.encode(X))
        """
        return searching.toolbox(self, X, y, sample_weight, groups, time)

    @cached_property
    def best_model_(self) -> "keras.Sequential":
        """The winner, trained on all rows, over `encode(X)`. The first use imports Keras."""
        check_is_fitted(self)
        return self.model_ if self.ensemble_ is None else self.pareto_model(-1)

    def pareto_model(self, row: int) -> "keras.Sequential":
        """Return the network in this row of `pareto_front_`, trained on all rows.

        Parameters
        ----------
        row : int
            0 is the smallest network, and −1 the winner.

        Returns
        -------
        keras.Sequential
            It takes `encode(X)`.

        Examples
        --------
        >>> search.pareto_model(0)(search.encode(X))
        """
        return searching.pareto_model(self._fitted, row)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities: a row per row of X, and a column per class of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class: of two, by `threshold_`; of more, the likeliest.

        After a search by a score such as balanced accuracy, it is the class that serves that best.
        """
        return self.classes_for(self.predict_proba(X))

    def classes_for(self, probabilities: np.ndarray) -> np.ndarray:
        """Return what `predict` says, given what `predict_proba` said, so both take one pass."""
        return self._decision_rule().classes_for(probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. With several labels, all of a row's must be right."""
        y = self._in_training_order(y)
        return self._decision_rule().accuracy(self.predict(X), y, sample_weight)

    @property
    def threshold_(self) -> Any:
        """The probability from which `predict` says the positive class; None for over two classes.

        It is `threshold`, or what `costs` imply, or what was tuned for `scoring`, or else 0.5.
        Setting it, or either of those parameters, takes effect at once, without another `fit`.
        """
        return self._decision_rule().threshold()

    @threshold_.setter
    def threshold_(self, value: Any) -> None:
        self.threshold = value
        self.costs = None

    @property
    def positive_class_(self) -> Any:
        """The class that `threshold_` is about: `pos_label`, the later of two, or None of more."""
        return self._decision_rule().positive_class()

    def _decision_rule(self) -> DecisionRule:
        return DecisionRule.of(self, self._fitted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRGARegressor(MultiOutputMixin, RegressorMixin, TableEstimator):
    """Evolves and averages multilayer perceptrons for a numeric target, or for several.

    It has the parameters and attributes of `MLPRGAClassifier`, except for those about classes.
    The target is scaled inside: `predict`, the Keras models and all scores are in its own units.
    `scoring=None` is the root mean squared error, negated; for several targets, their mean R²;
    and for counts over an exposure, the mean Poisson deviance, negated.

    Examples
    --------
    >>> MLPRGARegressor(random_state=0).fit(X_train, prices).predict(X_test)
    """

    _keras_attributes = ("model_", "best_model_")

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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = "auto",
        *,
        exposure: Any = None,
    ) -> Self:
        """Search, and keep the best. After Ctrl-C, the estimator holds a model of what was found.

        Parameters
        ----------
        X, sample_weight, groups, time
            As in `MLPRGAClassifier.fit`.
        y : a number for each row, or several columns of numbers
        exposure : a number for each row, one for all, the name of a column of X, or None
            What y was counted over, such as the years that a policy ran. The networks then learn a
            rate by the Poisson deviance, so that half the exposure predicts half the count. A
            column of X that holds the exposure, in whatever unit, is no input. A duration counts
            in seconds.

        Returns
        -------
        self

        Examples
        --------
        >>> MLPRGARegressor().fit(policies, claims, exposure="years").predict(new_policies)
        """
        return self._adopt(searching.fit(self, X, y, sample_weight, groups, time, exposure))

    def refit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = "auto",
        *,
        exposure: Any = None,
    ) -> Self:
        """Train what the search chose on other rows, such as all of them, without searching again.

        It works as `MLPRGAClassifier.refit` does. The intervals are measured again on these rows,
        and so is the weight of the mean, if that has joined the ensemble. It takes an `exposure` if
        and only if `fit` did; None is then as in `predict`.
        """
        source = self._fitted.exposure
        if source and source.factor is not None and exposure is None:
            exposure = exposure_argument(source, as_frame(X))
        if bool(source) != (exposure is not None):
            needs = "needs one too" if source else "cannot take one"
            had = "an" if source else "no"
            raise ValueError(f"The search had {had} exposure, so refit {needs}.")
        y = self._in_training_order(y)
        return self._adopt(
            searching.refit(self, self._fitted, X, y, sample_weight, groups, time, exposure)
        )

    def toolbox(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = "auto",
        *,
        exposure: Any = None,
    ) -> Toolbox:
        """Return the DEAP toolbox that `fit` would search with: see `MLPRGAClassifier.toolbox`."""
        return searching.toolbox(self, X, y, sample_weight, groups, time, exposure)

    @cached_property
    def best_model_(self) -> "keras.Sequential":
        """The winner, trained on all rows, over `encode(X)`. The first use imports Keras."""
        check_is_fitted(self)
        return self.model_ if self.ensemble_ is None else self.pareto_model(-1)

    def pareto_model(self, row: int) -> "keras.Sequential":
        """Return the network in this row of `pareto_front_`: 0 is the smallest, −1 the winner."""
        return searching.pareto_model(self._fitted, row)

    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """Return each row's value, in the target's units; for several targets, a column each.

        After a `fit` with an exposure, it is the expected count over this `exposure`, and 1 gives
        the rate. None is the column of X that training's came from, or the one number that it was.
        """
        parsed = self._parse(X)
        of_rows = exposure_of(parsed, exposure, self._fitted)
        values = self._in_own_units(self._outputs(parsed))
        return self._shaped_like_y(times_exposure(values, of_rows))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """Return the R² of `predict`; with several targets, their mean.

        For counts over an exposure it is D²: the share of the Poisson deviance that the model
        removes, against one rate for all rows.
        """
        y = self._in_training_order(y)
        if not self._fitted.exposure and exposure is None:
            return float(super().score(X, y, sample_weight))
        parsed = self._parse(X)
        of_rows = exposure_of(parsed, exposure, self._fitted)
        counts = read_targets(y, len(of_rows), has_classes=False).values
        check_counts(counts, of_rows, parsed.whole)
        weights = read_sample_weight(sample_weight, len(of_rows))
        predictions = self.predict(parsed, exposure=of_rows)
        pairs = zip(each_target(counts), each_target(predictions), strict=True)
        return float(np.mean([deviance_explained(*pair, of_rows, weights) for pair in pairs]))

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, exposure: Any = None
    ) -> np.ndarray:
        """Return for each row a range that holds its true value with this probability.

        That holds for rows like those of training. The range is built from the search's out-of-fold
        errors, and is wider where the model is less sure. Where a cell is unlike training's, such
        as a gap in a column that had none, it is wider by what that column was worth.

        Parameters
        ----------
        X : DataFrame or array
        coverage : float
            Between 0 and 1. As many true values fall below the intervals as above them.
        exposure
            As in `predict`. The ends for a count are whole numbers, so they often hold more rows
            than was asked for.

        Returns
        -------
        ndarray of shape (rows, 2)
            Each row's low and high end; for several targets, (rows, targets, 2).

        Examples
        --------
        >>> low, high = regressor.predict_interval(X_test, coverage=0.9).T
        """
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
        parsed = self._parse(X)
        fitted = self._fitted
        of_rows = exposure_of(parsed, exposure, fitted)
        intervals = fitted.intervals
        if intervals is None:
            hint = ", with counts that are whole numbers" if fitted.exposure else ""
            raise ValueError(
                "This model has kept no out-of-fold errors to build intervals from: "
                f"its file has none, or its search was stopped. Run fit again{hint}."
            )
        values, doubt = self._with_uncertainty(parsed.rows)
        if isinstance(intervals, CountIntervals):
            counts = times_exposure(values, of_rows)
            ends = intervals.predict(counts, times_exposure(doubt.of_cells, of_rows), coverage)
            return self._shaped_like_y(ends)
        matrix = parsed.rows.matrix
        schema = intervals.schema
        if schema is not fitted.schema:  # a refit had no time to measure the intervals again
            frame = schema.named(parsed.rows.frame, type(self).__name__)
            matrix = schema.encode(frame, parsed.conventions)
        return self._shaped_like_y(intervals.predict(matrix, values, doubt, coverage))

    def _with_uncertainty(self, rows: NewRows) -> tuple[np.ndarray, Uncertainty]:
        """Return the rows' values, and how unsure of them the model is, in the target's units."""
        fitted = self._fitted
        encoded = fitted.encoder.transform(rows.matrix)
        n_threads = n_cores(self.n_jobs)
        with one_blas_thread:
            values, disagreement = fitted.ensemble.mean_and_spread(encoded, n_threads)
            of_cells = np.zeros_like(values)
            if rows.unknown and fitted.background is not None:
                spans = fitted.schema.spans
                unknown = [(spans[column], in_rows) for column, in_rows in rows.unknown.items()]
                predict = partial(fitted.ensemble.predict, n_threads=n_threads)
                of_cells = spread_from_unknown_cells(predict, encoded, unknown, fitted.background)
        _, spread = fitted.target_units or (0.0, 1.0)
        return self._in_own_units(values), Uncertainty(disagreement * spread, of_cells * spread)

    def _in_own_units(self, standardised: np.ndarray) -> np.ndarray:
        mean, spread = self._fitted.target_units or (0.0, 1.0)
        return standardised * spread + mean

    def _shaped_like_y(self, by_target: np.ndarray) -> np.ndarray:
        return by_target if self._target_names else by_target[:, 0]
