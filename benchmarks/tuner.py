"""The tuner on real Keras models: python benchmarks/tuner.py [PART ...]

It needs the `bench` extra.
"""

import os
import tempfile
import time
from functools import partial

import keras_tuner as kt
import numpy as np
import optuna
import pandas as pd
from common import practice_index, run, seconds, show
from joblib import Parallel, delayed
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


N_TRIALS, N_EPOCHS = 30, 40


class Trials:
    """The other tuners only propose. Our engine trains for them too, or this would take a day."""

    def __init__(self, table):
        self.data, self.test, n_classes = encoded(table, 2000)
        self.build = builder(self.data[0].shape[1], n_classes)
        self.fit = {"epochs": N_EPOCHS, "validation_split": 0.25, "batch_size": 64, "verbose": 0}
        self.space = kt.HyperParameters()
        self.space.values["layers"] = 3
        self.build(self.space)
        self._best, self._folder = None, tempfile.TemporaryDirectory()

    def tuner(self, seed, **settings):
        folder = tempfile.mkdtemp(dir=self._folder.name)
        tuner = EvolutionTuner(
            self.build, "val_loss", seed=seed, n_jobs=1, directory=folder, **settings
        )
        tuner.search(*self.data, **self.fit)
        score = tuner.oracle.get_best_trials()[0].score
        self._best = min(self._best or (np.inf, None), (score, tuner), key=lambda pair: pair[0])
        return score

    def loss_of(self, values, seed):
        hp = kt.HyperParameters()
        for name, value in values.items():
            hp.Fixed(name, value)
        return self.tuner(seed, max_trials=1, hyperparameters=hp)

    def result(self):
        """Of the winner. On the test rows it is without the L2 penalty that Keras adds."""
        score, tuner = self._best
        model, (x, y) = tuner.get_best_models()[0], self.test
        test_loss = model.evaluate(x, y, batch_size=len(x), verbose=0)[0] - float(sum(model.losses))
        return {"search loss": score, "test loss": test_loss}


def by_optuna(trials, seed):
    def objective(trial):
        values = {
            "layers": trial.suggest_int("layers", 1, 3),
            "dropout": trial.suggest_float("dropout", 0, 0.5, step=0.1),
        }
        values |= {
            f"units_{i}": trial.suggest_int(f"units_{i}", 32, 128, step=32)
            for i in range(values["layers"])
        }
        values["activation"] = trial.suggest_categorical("activation", ["relu", "tanh", "elu"])
        values["l2"], values["rate"] = (
            trial.suggest_float(*each, log=True)
            for each in (("l2", 1e-7, 1e-2), ("rate", 1e-4, 0.1))
        )
        return trials.loss_of(values, 100 * seed + trial.number)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, N_TRIALS)


def by_bayesian_optimization(trials, seed):
    class Proposing(kt.BayesianOptimization):
        def run_trial(self, trial, verbose):
            return trials.loss_of(trial.hyperparameters.values, 100 * seed + int(trial.trial_id))

    with tempfile.TemporaryDirectory() as folder:
        Proposing(
            max_trials=N_TRIALS, hyperparameters=trials.space, seed=seed + 1, directory=folder
        ).search(verbose=0)


METHODS = {
    "random": lambda trials, seed: trials.tuner(
        seed, max_trials=N_TRIALS, algorithm="random", prune=False
    ),
    "ours": lambda trials, seed: trials.tuner(seed, max_trials=N_TRIALS),
    "ours, nothing stopped": lambda trials, seed: trials.tuner(
        seed, max_trials=N_TRIALS, prune=False
    ),
    "TPE": by_optuna,
    "BayesianOptimization": by_bayesian_optimization,
}


def one_search(table, method, seed):
    METHODS[method](trials := Trials(table), seed)
    return {"table": table, "method": method, "seed": seed, **trials.result()}


def quality():
    """30 trials on tables that no setting was chosen on: the winner's loss over random search's"""
    index = practice_index().query("not for_tuning and rows > 1500")
    runs = [
        (table, method, seed)
        for table in index.index[::2]
        for method in METHODS
        for seed in range(int(os.environ.get("SEEDS", 2)))
    ]
    results = pd.DataFrame(Parallel(-1)(delayed(one_search)(*each) for each in runs))
    for name in ("search loss", "test loss"):
        logs = np.log(results.pivot_table(name, "table", "method", sort=False))
        ratios = logs.sub(logs["random"], axis=0)
        print(name)
        show(pd.concat([np.exp(ratios), np.exp(ratios.mean()).to_frame("geometric mean").T]))


if __name__ == "__main__":
    run(speed, folds, cores, proposing, quality)
