"""Plain models to compare with, reading tables exactly as our estimators do."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from mlprga.data.schema import infer_schema
from mlprga.networks.survey import standard_scaler


class Encoder(TransformerMixin, BaseEstimator):
    """One-hot, mean-filled, standardised columns."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.schema_ = infer_schema(X)
        self.scaler_ = standard_scaler(self.schema_.encode(X), np.arange(len(X)))
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return self.scaler_.transform(self.schema_.encode(X)).astype(float)


def classifiers() -> dict[str, Any]:
    # Early stopping makes a stratified split of its own, which a class of one row would fail.
    boosting = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    return {
        "majority class": DummyClassifier(),
        "logistic regression": make_pipeline(Encoder(), LogisticRegression(max_iter=1000)),
        "gradient boosting": make_pipeline(Encoder(), boosting),
    }


def regressors() -> dict[str, Any]:
    return {
        "the mean": DummyRegressor(),
        "ridge regression": make_pipeline(Encoder(), Ridge()),
        "gradient boosting": make_pipeline(Encoder(), HistGradientBoostingRegressor(random_state=0)),
    }


def like(estimator: Any) -> dict[str, Any]:
    return regressors() if is_regressor(estimator) else classifiers()
