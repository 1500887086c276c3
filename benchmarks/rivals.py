"""Boosted trees and RealMLP, as their users would run them.

Each takes a DataFrame with its categories as they are.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold


class Rival:
    """A model to compare with. `answers` gives a probability for each sorted class, or a value."""

    def __init__(self, has_classes, n_threads):
        self.has_classes = has_classes
        self.n_threads = n_threads

    def fit(self, X, y):
        self._levels = {
            name: pd.CategoricalDtype(X[name].fillna("(gap)").unique())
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
            texts = X[name].fillna("(gap)")
            typed[name] = texts.where(texts.isin(levels.categories)).astype(levels)
        return typed.astype(dict.fromkeys(X.select_dtypes("bool"), int))


class CatBoost(Rival):
    """Its defaults, with native categories."""

    def _typed(self, X):
        return X.assign(**{name: X[name].fillna("(gap)").astype(object) for name in self._levels})

    def _fit(self, X, y):
        import catboost

        kind = catboost.CatBoostClassifier if self.has_classes else catboost.CatBoostRegressor
        settings = {"verbose": 0, "allow_writing_files": False, "thread_count": self.n_threads}
        return [kind(cat_features=list(self._levels), **settings).fit(X, y)]


class BaggedLightGBM(Rival):
    """The mean of eight folds' models, each stopped early on its held-out rows."""

    def _typed(self, X):
        return super()._typed(X).set_axis([f"column_{i}" for i in range(X.shape[1])], axis=1)

    def _fit(self, X, y):
        import lightgbm

        kind = lightgbm.LGBMClassifier if self.has_classes else lightgbm.LGBMRegressor
        splitter = StratifiedKFold if self.has_classes else KFold
        folds = splitter(8, shuffle=True, random_state=0).split(X, y)
        return [
            kind(n_estimators=2000, learning_rate=0.05, verbose=-1, n_jobs=self.n_threads).fit(
                X.iloc[train],
                y[train],
                eval_set=[(X.iloc[test], y[test])],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )
            for train, test in folds
        ]


class RealMLP(Rival):
    """One RealMLP-TD network (Holzmüller et al., 2024), stopped on the log loss that is scored."""

    def _typed(self, X):
        return super()._typed(X.fillna(self._medians))

    def _fit(self, X, y):
        import pytabkit

        settings = {"device": "cpu", "random_state": 0, "n_threads": self.n_threads, "verbosity": 0}
        if self.has_classes:
            return [
                pytabkit.RealMLP_TD_Classifier(
                    val_metric_name="cross_entropy", use_ls=False, **settings
                ).fit(X, y)
            ]
        return [pytabkit.RealMLP_TD_Regressor(**settings).fit(X, y)]
