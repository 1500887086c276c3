"""Plain models to compare a search with. They read a table exactly as our estimators do."""

import time
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from mlprga.evaluation.routing import fit_with
from mlprga.tables.encodings.schema import infer_schema
from mlprga.tables.encodings.statistics import standard_scaler

_TIMED_ROWS = 2000
_TIMED_ITERATIONS = 3
_USUAL_ITERATIONS = 100  # that a baseline takes to fit


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a table into numbers: categories one-hot, gaps filled with means, all standardised."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.schema_ = infer_schema(X)
        self.scaler_ = standard_scaler(self.schema_.encode(X), np.arange(len(X)))
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return self.scaler_.transform(self.schema_.encode(X)).astype(float)


class ForEachTarget(BaseEstimator):
    """Fits a copy of `estimator` to each column of `y`.

    Unlike scikit-learn's `MultiOutputClassifier`, it accepts a label that has only one value in
    the training rows, as a rare label may in one fold.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: pd.DataFrame, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.estimators_ = []
        for target in y.T:
            can_learn = is_regressor(self.estimator) or len(pd.unique(target)) > 1
            estimator = clone(self.estimator) if can_learn else DummyClassifier()
            fit_with(estimator, X, target, sample_weight=sample_weight)
            self.estimators_.append(estimator)
        self.classes_ = [getattr(each, "classes_", None) for each in self.estimators_]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.column_stack([each.predict(X) for each in self.estimators_])

    def predict_proba(self, X: pd.DataFrame) -> list[np.ndarray]:
        return [each.predict_proba(X) for each in self.estimators_]


def classifiers() -> dict[str, Any]:
    # Early stopping makes a stratified split of its own, which a class of one row would fail.
    boosting = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    return {
        "majority class": DummyClassifier(),
        "logistic regression": make_pipeline(TableEncoder(), LogisticRegression(max_iter=1000)),
        "gradient boosting": make_pipeline(TableEncoder(), boosting),
    }


def regressors() -> dict[str, Any]:
    boosting = HistGradientBoostingRegressor(random_state=0)
    return {
        "the mean": DummyRegressor(),
        "ridge regression": make_pipeline(TableEncoder(), Ridge()),
        "gradient boosting": make_pipeline(TableEncoder(), boosting),
    }


def like(estimator: Any, has_several_targets: bool = False) -> dict[str, Any]:
    """Return unfitted baselines for the same task as `estimator`, by name.

    The first is the constant model, which predicts the same for every row.
    """
    models = regressors() if is_regressor(estimator) else classifiers()
    if has_several_targets:
        return {name: ForEachTarget(model) for name, model in models.items()}
    return models


def would_fit_in(seconds: float, model: Any, X: pd.DataFrame, y: np.ndarray) -> bool:
    """Estimate whether fitting a baseline to `X` and `y` would take less than `seconds`.

    A baseline cannot be stopped once it has begun. So two short fits on a sample of the rows are
    timed, and scaled up to all rows and iterations. Their own time counts against `seconds`.
    """
    probe = clone(model)
    rows = np.random.default_rng(0).permutation(len(y))[:_TIMED_ROWS]
    limits = [name for name in probe.get_params() if name.endswith("max_iter")]
    timings = []
    for iterations in (1, _TIMED_ITERATIONS):
        started = time.monotonic()
        try:
            with warnings.catch_warnings(action="ignore"):  # that it has not converged
                probe.set_params(**dict.fromkeys(limits, iterations)).fit(X.iloc[rows], y[rows])
        except ValueError:  # the sample has only one class
            return False
        timings.append(time.monotonic() - started)
        if sum(timings) > seconds:
            return False
    shorter, longer = timings
    # Noise may make the longer fit seem no slower, so the difference has a floor.
    per_iteration = max(longer - shorter, longer / 30) / (_TIMED_ITERATIONS - 1)
    whole_fit = (shorter + _USUAL_ITERATIONS * per_iteration) * len(y) / len(rows)
    return whole_fit + sum(timings) < seconds
