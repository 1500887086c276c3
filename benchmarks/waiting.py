"""Compiling and predicting: python benchmarks/waiting.py [PART ...]. Needs the `bench` extra."""

import tempfile
import warnings
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from common import in_new_process, practice_index, practice_table, run, seconds, show
from joblib import cpu_count

from mlprga import MLPRGAClassifier, MLPRGARegressor

N_ROWS = 50_000

TIMED = """
import tempfile, time
import mlprga, numpy as np
from sklearn.datasets import load_breast_cancer
X, y = load_breast_cancer(return_X_y=True)
{setting_up}
start = time.process_time()
{program}
print(time.process_time() - start)
"""
TUNER = """
import keras
from mlprga.tuner import EvolutionTuner
def build(hp):
    hidden = keras.layers.Dense(hp.Int("units", 8, 64), hp.Choice("activation", ["relu", "tanh"]))
    model = keras.Sequential([hidden, keras.layers.Dropout(0.1), keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    return model
tuner = EvolutionTuner(build, "val_loss", 4, seed=0, directory=tempfile.mkdtemp())
"""
PROGRAMS = {
    "default search": ("", "mlprga.MLPRGAClassifier(random_state=0, verbose=0).fit(X, y)"),
    "paper's search": (
        "",
        "mlprga.MLPRGAClassifier('paper', n_generations=1, random_state=0, verbose=0).fit(X, y)",
    ),
    "evolved stack": ("", "mlprga.EvolvedStackingClassifier(random_state=0, verbose=0).fit(X, y)"),
    "tuner": (TUNER, "tuner.search(X, y, epochs=5, validation_split=0.2, verbose=0)"),
}


def first_and_second_run(setting_up, program):
    """CPU seconds of a program in a new process: with an empty cache, and then with that one."""
    source = TIMED.format(setting_up=setting_up, program=program)
    with tempfile.TemporaryDirectory() as cache:
        return [in_new_process(source, NUMBA_CACHE_DIR=cache)[-1] for _ in range(2)]


def compiling():
    """CPU seconds of a first run on wdbc, less those of a second"""
    rows = []
    for name, program in PROGRAMS.items():
        first, second = first_and_second_run(*program)
        rows.append({"program": name, "compiling": first - second, "whole first run": first})
    show(rows, 2)


def bagged_lightgbm(X, y, has_classes):
    """Eight models of 150 trees, each on seven eighths of the rows."""
    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    folds = np.arange(len(X)) % 8
    models = [kind(n_estimators=150, verbose=-1) for _ in range(8)]
    return [model.fit(X[folds != k], y[folds != k]).booster_ for k, model in enumerate(models)]


def predict_with_all(boosters, X):
    return np.mean([each.predict(X, num_threads=cpu_count()) for each in boosters], axis=0)


def predicting():
    """50,000 rows by the default ensemble and by bagged LightGBM, each on all cores"""
    warnings.simplefilter("ignore")
    rows = []
    for name in practice_index().query("not for_tuning and rows > 4000").index:
        X, y, X_test, _, has_classes = practice_table(name, 6000)
        kind = MLPRGAClassifier if has_classes else MLPRGARegressor
        ours = kind(random_state=0, verbose=0).fit(X, y)
        many = X_test.sample(N_ROWS, replace=True, random_state=0)
        texts = X.select_dtypes(exclude="number")
        categories = {column: pd.CategoricalDtype(X[column].dropna().unique()) for column in texts}
        boosters = bagged_lightgbm(X.astype(categories), y, has_classes)
        row = {"table": name, "ours": seconds(partial(ours.predict, many), 2)}
        row["LightGBM"] = seconds(partial(predict_with_all, boosters, many.astype(categories)))
        row["ratio"] = row["ours"] / row["LightGBM"]
        row["explain, a row"] = seconds(partial(ours.explain, many[:20])) / 20
        if not has_classes:
            row["intervals"] = seconds(partial(ours.predict_interval, many))
        rows.append(row)
    show(rows)


if __name__ == "__main__":
    run(compiling, predicting)
