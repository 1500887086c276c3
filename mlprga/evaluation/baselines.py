"""Plain models to compare a search with. They read a table exactly as our estimators do."""

import time
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline

from mlprga.evaluation.routing import fit_with
from mlprga.tables.columns.exposure import poisson_deviances, times_exposure
from mlprga.tables.encodings.schema import infer_schema
from mlprga.tables.encodings.statistics import standard_scaler

MAJORITY = "majority class"
_PENALTIES = (1e-3, 1e-2, 0.1, 1.0, 10.0)  # that a Poisson regression tries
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


class OverExposure(BaseEstimator):
    """Fits `estimator` to the rates, count / exposure, and multiplies its answers by that."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(
        self, X: pd.DataFrame, y: np.ndarray, sample_weight: Any = 1.0, exposure: Any = 1.0
    ) -> Self:
        exposure = np.broadcast_to(exposure, len(X))
        weights = sample_weight * exposure
        rows = np.flatnonzero(weights)
        rates = times_exposure(y[rows], 1 / exposure[rows])
        # Both are scaled to a mean of one, so that a penalty is the same in days as in years.
        self.mean_rate_ = np.maximum(np.average(rates, axis=0, weights=weights[rows]), 1e-300)
        weights = weights[rows] / weights[rows].mean()
        self.estimator_ = clone(self.estimator)
        fit_with(self.estimator_, X.iloc[rows], rates / self.mean_rate_, sample_weight=weights)
        return self

    def predict(self, X: pd.DataFrame, exposure: np.ndarray) -> np.ndarray:
        return times_exposure(self.estimator_.predict(X) * self.mean_rate_, exposure)


class PenalisedPoisson(RegressorMixin, BaseEstimator):
    """A Poisson regression whose penalty is raised for as long as that helps on held-out rows.

    Counts are noisy. With a fixed, weak penalty, a column of many categories would make this
    baseline worse than the mean rate, and so too easy to beat.
    """

    def __init__(self, max_iter: int = 1000) -> None:
        self.max_iter = max_iter

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = 1.0) -> Self:
        weights = np.broadcast_to(sample_weight, len(y))
        train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 3 // 4])
        model = PoissonRegressor(max_iter=self.max_iter, warm_start=True)
        best_alpha = _PENALTIES[0]
        best_losses = None
        for alpha in _PENALTIES if y[train].any() else ():
            model.set_params(alpha=alpha).fit(X[train], y[train], weights[train])
            losses = weights[test] * poisson_deviances(y[test], model.predict(X[test]))
            if best_losses is not None:
                gains = best_losses - losses
                if gains.mean() <= gains.std() / np.sqrt(len(gains)):  # within a standard error
                    break
            best_alpha = alpha
            best_losses = losses
        self.model_ = model.set_params(alpha=best_alpha).fit(X, y, weights)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(X)


def classifiers() -> dict[str, Any]:
    # Early stopping makes a stratified split of its own, which a class of one row would fail.
    boosting = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    return {
        MAJORITY: DummyClassifier(),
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


def of_rates() -> dict[str, Any]:
    boosting = HistGradientBoostingRegressor(loss="poisson", early_stopping=True, random_state=0)
    return {
        "the mean rate": DummyRegressor(),
        "Poisson regression": make_pipeline(TableEncoder(), PenalisedPoisson()),
        "gradient boosting": make_pipeline(TableEncoder(), boosting),
    }


def like(
    estimator: Any, has_several_targets: bool = False, has_exposure: bool = False
) -> dict[str, Any]:
    """Return unfitted baselines for the same task as `estimator`, by name.

    The first is the constant model, which predicts the same for every row.
    """
    models = regressors() if is_regressor(estimator) else classifiers()
    if has_exposure:
        models = of_rates()
    if has_several_targets:
        models = {name: ForEachTarget(model) for name, model in models.items()}
    if has_exposure:
        models = {name: OverExposure(model) for name, model in models.items()}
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
