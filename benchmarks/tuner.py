"""The KerasTuner oracle and tuner: python benchmarks/tuner.py [PART ...]"""

import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import bench_table, in_new_process, run, seconds
from joblib import Parallel, delayed

from mlprga import MLPRGAClassifier


def settings(hp):
    return {
        "hidden_layer_sizes": tuple(hp.Int(f"units_{i}", 4, 48, sampling="log") for i in range(hp.Int("layers", 1, 3))),
        "activation": hp.Choice("activation", ["relu", "tanh", "logistic"]),
        "learning_rate_init": hp.Float("rate", 1e-4, 0.3, sampling="log"),
        "alpha": hp.Float("alpha", 1e-4, 3, sampling="log"),
        "dropout": hp.Float("dropout", 0, 0.5, step=0.1),
        "batch_size": hp.Choice("batch_size", [32, 64, 128, 256]),
        "max_iter": 20,
    }


def plain_search(oracle, objective):
    import keras_tuner as kt

    class Plain(kt.Tuner):
        def run_trial(self, trial, **options):
            return objective(trial.hyperparameters)

    with tempfile.TemporaryDirectory() as folder:
        Plain(oracle, directory=folder).search(verbose=0)
    return oracle.get_best_trials()[0].score


def best_loss(table, name, seed):
    import keras_tuner as kt

    from mlprga.tuner import EvolutionOracle

    warnings.simplefilter("ignore")
    X, y = bench_table(table)
    one = {
        "population_size": 2,
        "n_generations": 0,
        "cv": 3,
        "ensemble_size": 1,
        "random_state": 0,
        "n_jobs": 1,
        "verbose": 0,
    }
    kinds = {
        "ours": EvolutionOracle,
        "random": kt.oracles.RandomSearchOracle,
        "bayesian": kt.oracles.BayesianOptimizationOracle,
    }
    return plain_search(
        kinds[name](max_trials=60, seed=seed), lambda hp: -MLPRGAClassifier(settings(hp), **one).fit(X, y).best_score_
    )


def against_keras_tuner():
    """the median best 3-fold log loss of a small MLP, 60 trials, 10 seeds"""
    for name in ("ours", "random", "bayesian"):
        for table in ("vehicle", "car"):
            losses = Parallel(-1)(delayed(best_loss)(table, name, seed) for seed in range(1, 11))
            print(f"{table}, {name}: {np.median(losses):.4f}, from {min(losses):.4f} to {max(losses):.4f}", flush=True)


def proposing():
    """the time to propose a trial, against the smallest Keras fit"""
    import keras

    from mlprga.tuner import EvolutionOracle

    timings = []

    class Timed(EvolutionOracle):
        def create_trial(self, tuner_id):
            start = time.perf_counter()
            trial = super().create_trial(tuner_id)
            timings.append(time.perf_counter() - start)
            return trial

    plain_search(Timed(max_trials=510, seed=0), lambda hp: abs(np.log(settings(hp)["alpha"])))
    model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    fit = seconds(lambda: model.fit(np.ones((500, 10)), np.ones(500), epochs=20, validation_split=0.2, verbose=0))
    for first in (0, 480):
        took = np.mean(timings[first : first + 30])
        print(f"trials {first} to {first + 30}: {took * 1e3:.1f} ms, {took / fit:.2%} of a {fit:.1f} s fit")


LEAK = """
import tempfile, keras, keras_tuner as kt, numpy as np, psutil
from mlprga.tuner import EvolutionTuner

def build(hp):
    hidden = keras.layers.Dense(hp.Int("units", 1, 500), "relu")
    model = keras.Sequential([keras.Input((10,)), hidden, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(hp.Float("rate", 1e-4, 0.1)), "mse")
    return model

class Watched({kind}):
    def pre_create_trial(self):
        sizes.append(psutil.Process().memory_info().rss / 1e6)

sizes, x = [], np.random.default_rng(0).random((64, 10))
with tempfile.TemporaryDirectory() as folder:
    tuner = Watched(build, "val_loss", max_trials=203, seed=1, directory=folder)
    tuner.search(x, x[:, 0], validation_split=0.5, verbose=0)
print(sizes[-1] - sizes[3])
"""


def memory():
    """growth in MB over 200 Keras trials, after three to warm up"""
    kinds = ("EvolutionTuner", "kt.RandomSearch")
    with ThreadPoolExecutor() as pool:
        print(dict(zip(kinds, pool.map(lambda kind: in_new_process(LEAK.format(kind=kind)), kinds), strict=True)))


if __name__ == "__main__":
    run(proposing, memory, against_keras_tuner)
