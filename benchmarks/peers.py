"""The default search against CatBoost and a linear model: python benchmarks/peers.py [PART ...]

Five shuffled folds with seed 0, stratified for classes, with copied rows kept together. Peers run at their defaults
on one-hot, mean-filled, standardised columns, in the same run. Needs the `bench` extra.
"""

import os
import time
import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from common import TARGETS, bench_table, run, show
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

from mlprga import MLPRGAClassifier, MLPRGARegressor
from mlprga.evaluation.baselines import TableEncoder
from mlprga.tables.copies import find_copies
from mlprga.tables.dependence import Dependence
from mlprga.tables.folds import checked_splits

warnings.simplefilter("ignore", UserWarning)  # of classes rarer than the folds
QUIET = {"verbose": 0, "allow_writing_files": False}
CLASSIFIERS = {
    "ours": lambda: MLPRGAClassifier(random_state=0, verbose=0),
    "catboost": lambda: make_pipeline(TableEncoder(), CatBoostClassifier(**QUIET)),
    "logistic": lambda: make_pipeline(TableEncoder(), LogisticRegression(max_iter=1000)),
}
REGRESSORS = {
    "ours": lambda: MLPRGARegressor(random_state=0, verbose=0),
    "catboost": lambda: make_pipeline(TableEncoder(), CatBoostRegressor(**QUIET)),
}


def class_scores(model, X, y):
    probabilities = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    given = [probabilities.iloc[row].get(label, 0) for row, label in enumerate(y)]
    right = probabilities.idxmax(axis=1).to_numpy() == y.to_numpy()
    return {"accuracy": 100 * right.mean(), "log_loss": -np.log(np.clip(given, 1e-6, 1)).mean()}


def value_scores(model, X, y):
    return {"rmse": np.sqrt(np.square(model.predict(X) - y).mean())}


def compare(tables, models, splitter, scores, n_folds=5):
    rows = []
    for name in tables:
        X, y = bench_table(name)
        plain = splitter(5, shuffle=True, random_state=0).split(X, y)
        for train, test in checked_splits(plain, len(y), Dependence(copies=find_copies(X, y.to_numpy())))[:n_folds]:
            for label, make in models.items():
                start = time.perf_counter()
                model = make().fit(X.iloc[train], y.iloc[train])
                took = time.perf_counter() - start
                rows.append(
                    {"table": name, "model": label, **scores(model, X.iloc[test], y.iloc[test]), "seconds": took}
                )
        show(pd.DataFrame(rows).groupby(["table", "model"]).mean().loc[[name]], 4)
    return pd.DataFrame(rows).groupby(["table", "model"], sort=False).mean().unstack()


def ten_tables():
    """log loss, accuracy and time"""
    result = compare(list(TARGETS)[:10], CLASSIFIERS, StratifiedKFold, class_scores)
    loss, means = result["log_loss"], result.mean()
    ratio = loss["ours"] / loss["catboost"]
    print(f"lower log loss than CatBoost on {(ratio < 1).sum()} of 10; median ratio {ratio.median():.3f}")
    print(f"mean accuracy {means['accuracy', 'ours']:.2f} against {means['accuracy', 'catboost']:.2f}")
    print(f"worst log loss against logistic regression: {(loss['ours'] / loss['logistic']).max():.3f}")
    took = means["seconds"]
    print(f"time: {took['ours']:.1f} s, {took['ours'] / took['catboost']:.1f}x CatBoost's")


def regression():
    """RMSE on concrete and auto-mpg"""
    rmse = compare(["concrete", "auto-mpg"], REGRESSORS, KFold, value_scores)["rmse"]
    show((rmse["ours"] / rmse["catboost"]).to_frame("ratio"))


def large_tables():
    """adult and letter; FOLDS=1 runs only the first fold"""
    compare(["adult", "letter"], CLASSIFIERS, StratifiedKFold, class_scores, int(os.environ.get("FOLDS", 5)))


if __name__ == "__main__":
    run(ten_tables, regression, large_tables)
