"""A minute for each tuner: python benchmarks/same_minute.py

Held-out log loss on the first of five stratified folds. The peers search a like space (1 to 3 layers of 32
to 256 units, rate, dropout or L2) and choose by log loss. They are stopped after 60 s of search, and
may finish the trial or generation in hand. Needs the `bench` extra.
"""

import tempfile
import time
import warnings

import keras
import keras_tuner as kt
import numpy as np
import optuna
from common import bench_table, show
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn_genetic import GASearchCV
from sklearn_genetic.callbacks import TimerStopping
from sklearn_genetic.space import Categorical, Continuous

from mlprga import MLPRGAClassifier
from mlprga.evaluation.baselines import TableEncoder

SECONDS, TABLES = 60, ("credit-g", "vehicle", "segment")


def keras_mlp(n_classes, depth, width, dropout, rate):
    blocks = [(keras.layers.Dense(width, "relu"), keras.layers.Dropout(dropout)) for _ in range(depth)]
    model = keras.Sequential(
        [*(layer for block in blocks for layer in block), keras.layers.Dense(n_classes, "softmax")]
    )
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    return model


def fit_options(X, y):
    x, x_val, y, y_val = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    return {"x": x, "y": y, "validation_data": (x_val, y_val), "batch_size": 64, "verbose": 0}


def hyperband(X, y):
    def build(hp):
        shape = hp.Int("depth", 1, 3), hp.Int("width", 32, 256, sampling="log")
        return keras_mlp(y.max() + 1, *shape, hp.Float("dropout", 0, 0.5), hp.Float("rate", 1e-3, 3e-2, sampling="log"))

    class Timed(kt.Hyperband):
        def pre_create_trial(self):
            if time.perf_counter() > deadline:
                self.oracle.max_trials = len(self.oracle.trials)

    deadline = time.perf_counter() + SECONDS
    with tempfile.TemporaryDirectory() as folder:
        tuner = Timed(build, "val_loss", max_epochs=27, seed=1, directory=folder)
        tuner.search(**fit_options(X, y))
        return tuner.get_best_models()[0]


def optuna_over_keras(X, y):
    models = {}

    def objective(trial):
        shape = trial.suggest_int("depth", 1, 3), trial.suggest_int("width", 32, 256, log=True)
        rest = trial.suggest_float("dropout", 0, 0.5), trial.suggest_float("rate", 1e-3, 3e-2, log=True)
        models[trial.number] = model = keras_mlp(y.max() + 1, *shape, *rest)
        stop = keras.callbacks.EarlyStopping(patience=8, restore_best_weights=True)
        return min(model.fit(**fit_options(X, y), epochs=100, callbacks=[stop]).history["val_loss"])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, timeout=SECONDS)
    return models[study.best_trial.number]


def genetic_opt(X, y):
    space = {
        "hidden_layer_sizes": Categorical([(width,) * depth for width in (32, 64, 128, 256) for depth in (1, 2, 3)]),
        "alpha": Continuous(1e-4, 10, "log-uniform"),
        "learning_rate_init": Continuous(1e-3, 3e-2, "log-uniform"),
    }
    model = MLPClassifier(random_state=0)
    search = GASearchCV(
        model, cv=3, param_grid=space, scoring="neg_log_loss", population_size=8, n_jobs=-1, verbose=False
    )
    return search.fit(X, y, callbacks=TimerStopping(SECONDS)).predict_proba


def main():
    warnings.simplefilter("ignore")
    for name in TABLES:
        X, y = bench_table(name)
        y = np.unique(y, return_inverse=True)[1]
        train, test = next(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
        encoded = TableEncoder().fit(X.iloc[train]).transform(X)

        def ours(X, y):
            return MLPRGAClassifier(time_limit=SECONDS, random_state=0, verbose=0).fit(X, y).predict_proba

        rows = []
        for tune in (ours, hyperband, optuna_over_keras, genetic_opt):
            table, start = X.iloc if tune is ours else encoded, time.perf_counter()
            predict = tune(table[train], y[train])
            took, loss = time.perf_counter() - start, log_loss(y[test], np.asarray(predict(table[test])))
            rows.append({"table": name, "tuner": tune.__name__, "log_loss": loss, "seconds": took})
        show(rows, 4)


if __name__ == "__main__":
    main()
