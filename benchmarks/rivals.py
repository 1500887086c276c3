"""Boosted trees, as their users would run them.

Each takes a DataFrame with its categories as they are.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold


def _texts(column):
    return column.astype(object).fillna("(gap)")


class Rival:
    """A model to compare with. `answers` gives a probability for each sorted class, or a value."""

    def __init__(self, has_classes, n_threads):
        self.has_classes = has_classes
        self.n_threads = n_threads

    def fit(self, X, y):
        self._levels = {
            name: pd.CategoricalDtype(_texts(X[name]).unique())
            for name in X.select_dtypes(exclude=["number", "bool"])
        }
        self._medians = X.select_dtypes("number").median()
        self._models = self._fit(
            self._typed(X),
            np.unique(y, return_inverse=True)[1] if self.has_classes else y.to_numpy(float),
        )
        return self

    def answers(self, X):
        X = self._typed(X)
        return np.mean(
            [
                each.predict_proba(X) if self.has_classes else each.predict(X)
                for each in self._models
            ],
            axis=0,
        )

    def _typed(self, X):
        typed = X.copy()
        for name, levels in self._levels.items():
            texts = _texts(X[name])
            typed[name] = texts.where(texts.isin(levels.categories)).astype(levels)
        return typed.astype(dict.fromkeys(X.select_dtypes("bool"), int))

    def _eight_folds(self, X, y):
        splitter = StratifiedKFold if self.has_classes else KFold
        return splitter(8, shuffle=True, random_state=0).split(X, y)


class CatBoost(Rival):
    """Its defaults, with native categories."""

    def _typed(self, X):
        return X.assign(**{name: _texts(X[name]) for name in self._levels})

    def _fit(self, X, y):
        return [self._new().fit(X, y)]

    def _new(self, **settings):
        import catboost

        kind = catboost.CatBoostClassifier if self.has_classes else catboost.CatBoostRegressor
        settings |= {"verbose": 0, "allow_writing_files": False, "thread_count": self.n_threads}
        return kind(cat_features=list(self._levels), **settings)


class BaggedCatBoost(CatBoost):
    """The mean of eight folds' models, each stopped early on its held-out rows."""

    def _fit(self, X, y):
        return [
            self._new(iterations=10_000, learning_rate=0.05, early_stopping_rounds=100).fit(
                X.iloc[train], y[train], eval_set=(X.iloc[test], y[test])
            )
            for train, test in self._eight_folds(X, y)
        ]


class BaggedLightGBM(Rival):
    """The mean of eight folds' models, each stopped early on its held-out rows."""

    def _typed(self, X):
        return super()._typed(X).set_axis([f"column_{i}" for i in range(X.shape[1])], axis=1)

    def _fit(self, X, y):
        import lightgbm

        kind = lightgbm.LGBMClassifier if self.has_classes else lightgbm.LGBMRegressor
        return [
            kind(n_estimators=2000, learning_rate=0.05, verbose=-1, n_jobs=self.n_threads).fit(
                X.iloc[train],
                y[train],
                eval_set=[(X.iloc[test], y[test])],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )
            for train, test in self._eight_folds(X, y)
        ]
