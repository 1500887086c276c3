"""The tuner's speed on real Keras models: python benchmarks/tuner.py [PART ...]"""

import tempfile
import time
from functools import partial

import keras_tuner as kt
import numpy as np
from common import run, seconds, show
from keras_tables import builder, encoded

from mlprga.tuner import EvolutionOracle, EvolutionTuner


def search(kind, build, data, fit, **settings):
    """Returns the tuner, whose directory is gone by then."""
    with tempfile.TemporaryDirectory() as folder:
        tuner = kind(build, "val_loss", directory=folder, **{"seed": 1} | settings)
        tuner.search(*data, verbose=0, **fit)
    return tuner


def speed():
    """wall time for each trial of 30 epochs on 3,000 rows; all three draw their trials at random"""
    data, _, n_classes = encoded("benefits")
    build, fit = builder(data[0].shape[1], n_classes), {"epochs": 30, "validation_split": 0.2}
    search(
        EvolutionTuner, build, data, fit, max_trials=1
    )  # which compiles the engine, once for a machine
    keras_time = seconds(lambda: search(kt.RandomSearch, build, data, fit, max_trials=8)) / 8
    rows = [{"tuner": "RandomSearch", "seconds": keras_time}]
    for name, settings in {
        "ours, one thread, nothing stopped": {"algorithm": "random", "prune": False, "n_jobs": 1},
        "ours, nothing stopped": {"algorithm": "random", "prune": False},
        "ours at its defaults, which evolve": {},
    }.items():
        took = (
            seconds(partial(search, EvolutionTuner, build, data, fit, max_trials=40, **settings))
            / 40
        )
        rows.append({"tuner": name, "seconds": took, "times sooner": keras_time / took})
    show(rows)


def folds():
    """60 trials of 5 folds and 30 epochs, on 891 rows as Titanic has"""
    data, _, n_classes = encoded("benefits", 891)
    build = builder(data[0].shape[1], n_classes)
    one = (
        seconds(
            lambda: search(
                kt.RandomSearch, build, data, {"epochs": 30, "validation_split": 0.2}, max_trials=5
            )
        )
        / 5
    )
    for prune in (True, False):
        took = seconds(
            partial(
                search,
                EvolutionTuner,
                build,
                data,
                {"epochs": 30},
                max_trials=60,
                cv=5,
                prune=prune,
            )
        )
        ratio = 300 * one / took
        print(f"prune={prune}: {took:.1f} s; RandomSearch's fits take {ratio:.0f} times as long")


def cores():
    """40 trials of 10 epochs on 22,500 rows, by the number of threads"""
    data, _, n_classes = encoded("diamonds", None)
    build, fit = builder(data[0].shape[1], n_classes), {"epochs": 10, "validation_split": 0.2}
    for n_jobs in (1, -1):
        took = seconds(
            partial(search, EvolutionTuner, build, data, fit, max_trials=40, n_jobs=n_jobs)
        )
        print(f"n_jobs={n_jobs}: {took:.1f} s")


def proposing():
    """the time to propose a trial, with the writing of its files, over a search of 1,000"""
    timings = []

    class Timed(EvolutionOracle):
        def create_trial(self, tuner_id):
            start = time.perf_counter()
            trial = super().create_trial(tuner_id)
            timings.append(time.perf_counter() - start)
            return trial

    class Plain(kt.Tuner):
        def run_trial(self, trial, verbose):
            hp = trial.hyperparameters
            units = [hp.Int(f"units_{i}", 32, 128, step=32) for i in range(hp.Int("layers", 1, 3))]
            rate, dropout = hp.Float("rate", 1e-4, 0.1, sampling="log"), hp.Float("dropout", 0, 0.5)
            is_relu = hp.Choice("activation", ["relu", "tanh", "elu"]) == "relu"
            return (
                abs(sum(units) - 200) / 100
                + (np.log10(rate) + 2.5) ** 2
                + abs(dropout - 0.2)
                - is_relu
            )

    with tempfile.TemporaryDirectory() as folder:
        Plain(Timed(max_trials=1000, seed=0), directory=folder).search(verbose=0)
    show(
        [
            {
                f"ms, trials {a} to {b}": 1e3 * np.mean(timings[a:b])
                for a, b in ((10, 60), (100, 200), (900, 1000))
            }
        ]
    )


if __name__ == "__main__":
    run(speed, folds, cores, proposing)
