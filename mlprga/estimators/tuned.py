"""MLPRGA+5 and its successor: evolve a network's hyperparameters, and train each candidate by gradient."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from mlprga.estimators.classifier import TableClassifier
from mlprga.estimators.search_estimator import SearchEstimator
from mlprga.evolution import Algorithm
from mlprga.inspection.intervals import Doubt, spread_over
from mlprga.search.scoring import Scoring


class MLPRGAClassifier(TableClassifier, SearchEstimator):
    """Evolves multilayer perceptrons' hyperparameters by cross-validation, and averages the best.

    Parameters
    ----------
    space : "default", "paper" or dict
        A dict has hyperparameter names, each with a `Real`, `Integer`, `Choice` or fixed value.
    algorithm : "rga", "ga", "pso", "odma", "random" or an algorithm instance
    population_size, n_generations : int or None
        The generations come after the initial population. In the default space, None searches while the ensemble
        gains, up to an amount of work that follows from the table's size; elsewhere it is 30 and 10.
    time_limit : float or None
        The most seconds that `fit` or `refit` may take. The default search uses them up, unless it has
        `n_generations`. A search that it cuts short does not repeat exactly.
        If no network can learn in that time, a `RuntimeError` says how long one needs.
    cv : int, splitter, list of (train, test) or None
        A number gives shuffled, stratified folds, or spans of time: see `fit`. None is 5, or 8 in the
        default space on up to 10,000 rows. With any folds, the model learns from every row.
    subsample : int or None
        On a longer table, candidates are ranked on about this many rows, and those chosen are then
        trained on all. None ranks them on all.
    scoring : str, scorer or None
        Any scikit-learn scorer, or a function (estimator, X, y). None is log loss, or the paper's accuracy.
    prune : bool or None
        Drop candidates that are not needed after their first folds. None does, except in the paper's space.
    ensemble_size : int or None
        The most candidates to average, each with several networks; 1 is the winner alone, trained on
        all rows. None is 16, or 1 in the paper's space and with `max_weights`.
    max_weights : int or None
        The most weights and biases of any one network.
    threshold : float or None
        With two classes, `predict` says the positive one from this probability on; several labels may have one each.
        None is 0.5, or what does best out of fold for a `scoring` such as "f1". It has no part in the search.
    costs : dict or None
        Such as {"false_positive": 1, "false_negative": 5}. The threshold is then the one that costs least.
    pos_label : a class or None
        The positive class, for those two, for `explain` and for named scores. None is the later one in sort order.
    class_weight : None, "balanced" or dict
        Multiplies `sample_weight`, in training and in scoring. That shifts `predict_proba`, so to favour a class,
        `threshold`, `costs` or scoring="balanced_accuracy" is the better tool.
    engine : "auto", "cpu", "batched" or "keras"
        "auto" is "cpu". "batched" is for a GPU, where its speed is not measured.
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
        A row per candidate: generation, score, n_weights, its hyperparameters, the `n_folds` and `work`
        that it took, and whether it `reused` the score of an equal network.
    logbook_ : deap.tools.Logbook
        The population's scores by generation.
    pareto_front_ : DataFrame
        The best candidate at each size, smallest first; see `pareto_model`.
    ensemble_ : DataFrame or None
        The members, each with its `share` and its `sharpness`, the inverse temperature of its logits.
        A last row without hidden layers is the mean, or the class priors, where that has joined them.
    best_model_, model_ : keras.Model
        The winner trained on all rows, and what `predict` uses. Both take `encode(X)`.
    engine_ : str
        The engine that ran.
    left_out_ : dict
        The columns that are not used, each with the reason.
    threshold_ : float
        The threshold in force, for `positive_class_`. It can be set.
    feature_importances_ : ndarray
        For each column of X, its share of the rise in loss on held-out rows when one column at a time is shuffled.
    target_names_ : list
        Only if y had several columns: their names.

    Examples
    --------
    >>> search = MLPRGAClassifier(random_state=0).fit(X_train, y_train)
    >>> search.score(X_test, y_test), search.best_params_
    """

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
        super().__init__(
            space, algorithm=algorithm, population_size=population_size, n_generations=n_generations,
            time_limit=time_limit, cv=cv, subsample=subsample, scoring=scoring, prune=prune,
            ensemble_size=ensemble_size, max_weights=max_weights, engine=engine, checkpoint=checkpoint, n_jobs=n_jobs,
            random_state=random_state, verbose=verbose,
        )  # fmt: skip
        self.threshold = threshold
        self.costs = costs
        self.pos_label = pos_label
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRGARegressor(MultiOutputMixin, RegressorMixin, SearchEstimator):
    """`MLPRGAClassifier` for a numeric target, with its parameters and attributes but for those about classes.

    The target is scaled inside: `predict`, the Keras models and all scores are in its own units.
    `scoring=None` is the root mean squared error, negated; for several targets, their mean R².

    Examples
    --------
    >>> MLPRGARegressor(random_state=0).fit(X_train, prices).predict(X_test)
    """

    def predict(self, X: Any) -> np.ndarray:
        """Returns a value for each row of X, in the target's own units; for several targets, a column each."""
        return self._as_y_was(self._in_own_units(self._outputs(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the R² of `predict`; with several targets, their mean."""
        return float(super().score(X, self._in_training_order(y), sample_weight))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """A range for each row that holds its true value with this probability, on rows like those of training.

        It is built from the search's out-of-fold errors, and is wider where the model is less sure. Where a cell is
        unlike training's, such as a gap in a column that had none, it is wider by what that column was worth.

        Parameters
        ----------
        X : DataFrame or array
        coverage : float
            Between 0 and 1. As many true values fall below the intervals as above them.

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
        rows, fitted = self._new_rows(X), self._fitted
        if fitted.intervals is None or fitted.target_units is None:
            raise ValueError(
                "This model has kept no out-of-fold errors to build intervals from: it is of the first release, "
                "or its search was stopped. Run fit again."
            )
        encoded, spread = fitted.encoder.transform(rows.matrix), fitted.target_units[1]
        values, disagreement = fitted.ensemble.mean_and_spread(encoded)
        doubt = Doubt(disagreement * spread, np.zeros_like(values))
        if rows.unknown and fitted.background is not None:
            unknown = [
                (fitted.schema.spans[place], is_unknown)
                for place, is_unknown in rows.unknown.items()
            ]
            doubt = doubt._replace(
                of_cells=spread_over(fitted.ensemble, encoded, unknown, fitted.background) * spread
            )
        has_own_schema = fitted.intervals.schema is not fitted.schema
        matrix = (
            self._unscaled(fitted.intervals.schema, rows.frame) if has_own_schema else rows.matrix
        )
        ends = fitted.intervals.predict(matrix, self._in_own_units(values), doubt, coverage)
        return self._as_y_was(ends)

    def _in_own_units(self, values: np.ndarray) -> np.ndarray:
        mean, spread = self._fitted.target_units or (0.0, 1.0)
        return values * spread + mean

    def _as_y_was(self, by_target: np.ndarray) -> np.ndarray:
        return by_target if hasattr(self, "target_names_") else by_target[:, 0]
