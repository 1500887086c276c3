"""Plain models to compare with, reading tables exactly as our estimators do."""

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

_TRIAL_ROWS, _TRIAL_ITERATIONS, _USUAL_ITERATIONS = 2000, 3, 100


class TableEncoder(TransformerMixin, BaseEstimator):
    """One-hot, mean-filled, standardised columns."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.schema_ = infer_schema(X)
        self.scaler_ = standard_scaler(self.schema_.encode(X), np.arange(len(X)))
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return self.scaler_.transform(self.schema_.encode(X)).astype(float)


class ForEachTarget(BaseEstimator):
    """As scikit-learn's `MultiOutputClassifier` and `MultiOutputRegressor`, but a label may have just one value."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: pd.DataFrame, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        is_usable = [is_regressor(self.estimator) or len(pd.unique(column)) > 1 for column in y.T]
        self.estimators_ = [
            clone(self.estimator) if each else DummyClassifier() for each in is_usable
        ]
        for estimator, column in zip(self.estimators_, y.T, strict=True):
            fit_with(estimator, X, column, sample_weight=sample_weight)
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
    return {
        "the mean": DummyRegressor(),
        "ridge regression": make_pipeline(TableEncoder(), Ridge()),
        "gradient boosting": make_pipeline(
            TableEncoder(), HistGradientBoostingRegressor(random_state=0)
        ),
    }


def like(estimator: Any, has_several_targets: bool = False) -> dict[str, Any]:
    """The first gives one answer for all rows."""
    models = regressors() if is_regressor(estimator) else classifiers()
    return (
        {name: ForEachTarget(model) for name, model in models.items()}
        if has_several_targets
        else models
    )


def would_fit_in(seconds: float, model: Any, X: pd.DataFrame, y: np.ndarray) -> bool:
    """They cannot be stopped once begun, so a short trial on a few rows says how long one would take."""
    trial, rows = clone(model), np.random.default_rng(0).permutation(len(y))[:_TRIAL_ROWS]
    limits = [name for name in trial.get_params() if name.endswith("max_iter")]
    timings = []
    for iterations in (1, _TRIAL_ITERATIONS):
        started = time.monotonic()
        try:
            with warnings.catch_warnings(action="ignore"):  # that it has not converged
                trial.set_params(**dict.fromkeys(limits, iterations)).fit(X.iloc[rows], y[rows])
        except ValueError:  # so few rows have one class
            return False
        timings.append(time.monotonic() - started)
        if sum(timings) > seconds:
            return False
    per_iteration = max(timings[1] - timings[0], timings[1] / 30) / (_TRIAL_ITERATIONS - 1)
    return (timings[0] + _USUAL_ITERATIONS * per_iteration) * len(y) / len(rows) + sum(
        timings
    ) < seconds
