"""The evolved network and stack: python benchmarks/evolved.py [PART ...]

Accuracy is held out: 10 folds, mean of 3 seeds.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from common import run, seconds, show
from sklearn.datasets import make_classification

from mlprga import EvolvedMLPClassifier, EvolvedStackingClassifier, datasets, evaluate
from mlprga.papers import ENSEMBLE_NETWORK, ENSEMBLE_STACK, runs


def held_out(estimator, X, y, describe):
    result = evaluate(
        estimator, X, y, cv=10, n_repeats=3, with_baselines=False, describe=describe, verbose=0
    )
    extra = result.folds.iloc[:, result.folds.columns.get_loc("search_score_held_out") + 1 :].mean()
    return {**result.summary.iloc[0][["accuracy", "balanced_accuracy", "log_loss"]], **extra}


def three_seeds(names, variant, measure, estimator):
    """Shares its records with `mlprga reproduce`; delete figures/runs to measure afresh."""
    planned = [
        runs.Experiment(name, variant, seed, measure, estimator, 10)
        for name in names
        for seed in range(3)
    ]
    records = runs.collect(planned, Path(__file__).parent.parent / "figures" / "runs", -1, 0)
    folds = pd.DataFrame(
        {"data": record["data"], "variant": variant, **fold}
        for record in records
        for fold in record["folds"]
    )
    return folds.groupby(["data", "variant", "model"])[
        ["accuracy", "balanced_accuracy", "log_loss"]
    ].mean()


def paper_setting():
    """the paper's stack, by each algorithm at the same budget"""
    stacks = {"ODMA": EvolvedStackingClassifier(**ENSEMBLE_STACK)}
    for name in ("GA", "PSO", "random"):
        stacks[name] = EvolvedStackingClassifier(**ENSEMBLE_STACK | {"algorithm": name.lower()})
    scores = [
        three_seeds(["wbcd", "wdbc"], name, runs.cross_validate_evolved, stack)
        for name, stack in stacks.items()
    ]
    show(pd.concat(scores), 4)
    show(three_seeds(["bccd", "wine"], "ODMA", runs.cross_validate_evolved, stacks["ODMA"]), 4)


def defaults():
    """the default stack, beside plain models"""
    names = ["wbcd", "wdbc", "bccd", "wine", "hypothyroid"]
    show(three_seeds(names, "defaults", runs.with_baselines, EvolvedStackingClassifier()), 4)


def selection():
    """what one default network keeps, also on wine with 50 columns of noise"""

    def kept(fitted):
        noise = sum(name.startswith("noise") for name in fitted.selected_features_)
        return {
            "features": len(fitted.selected_features_),
            "noise": noise,
            "connections": fitted.n_connections_,
        }

    wine = datasets.load("wine")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(wine.y), 50)))
    tables = {name: datasets.load(name)[:2] for name in ("wbcd", "wdbc", "bccd", "wine")}
    tables |= {"noisy wine": (wine.X.join(noise.add_prefix("noise ")), wine.y)}
    rows = [
        {"data": name, **held_out(EvolvedMLPClassifier(), *table, kept)}
        for name, table in tables.items()
    ]
    show(rows, 4)


def against_keras():
    """the paper's setting on wdbc, against set_weights + predict and against one 100-epoch fit"""
    import keras

    X, y = datasets.load("wdbc")[:2]
    network = EvolvedMLPClassifier(
        **ENSEMBLE_NETWORK, select_features=False, random_state=0, verbose=0
    )
    per_candidate = seconds(lambda: network.fit(X, y), 3) / (30 * 501)
    model = network.model_
    inputs = network.encode(X)
    in_keras = seconds(
        lambda: (model.set_weights(model.get_weights()), model.predict(inputs, verbose=0)), 10
    )
    print(
        f"a candidate: {per_candidate * 1e3:.3f} ms, "
        f"Keras {in_keras * 1e3:.0f} ms: {in_keras / per_candidate:.0f}x"
    )
    stack = seconds(
        lambda: EvolvedStackingClassifier(**ENSEMBLE_STACK, random_state=0, verbose=0).fit(X, y), 3
    )
    model = keras.models.clone_model(model)
    model.compile("adam", "sparse_categorical_crossentropy")
    fit = seconds(
        lambda: model.fit(inputs, (y == "malignant").to_numpy(int), epochs=100, verbose=0)
    )
    print(f"the stack: {stack:.2f} s, Keras fit {fit:.1f} s: {stack / fit:.2f} of it")


def growth():
    """seconds for one network at wdbc's shape, and at ten times its rows or its features"""
    rows = []
    for n_rows, n_features in ((569, 30), (5690, 30), (569, 300)):
        X, y = make_classification(n_rows, n_features, n_informative=10, random_state=0)
        networks = {
            name: EvolvedMLPClassifier(**settings, random_state=0, verbose=0)
            for name, settings in (("paper", ENSEMBLE_NETWORK), ("default", {}))
        }
        timings = {
            name: seconds(lambda n=network, X=X, y=y: n.fit(X, y), 2)
            for name, network in networks.items()
        }
        rows.append({"rows": n_rows, "features": n_features, **timings})
    show(rows, 2)


if __name__ == "__main__":
    run(against_keras, growth, selection, defaults, paper_setting)
