"""Tuners on LCBench's surrogate, for equal epochs: python benchmarks/lcbench.py [TUNER ...]

It needs YAHPO Gym's `model.onnx`, `encoding.json` and `config_space.json` in `lcbench`, beside
MLPRGA_DATA. SEEDS sets how many runs each task gets. Our settings were chosen on the other half of
the tasks.
"""

import gc
import json
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import numpy as np
import onnxruntime
from common import data_folder, show
from joblib import Parallel, delayed
from scipy.optimize import differential_evolution

N_EPOCHS = 52
BUDGETS = (15, 30, 60)  # in whole trials
FOLDER = data_folder("lcbench")
# In the order of the surrogate's inputs: low, high, and whether on a log scale. Whole bounds mean
# whole values.
SPACE = {
    "batch_size": (16, 512, True),
    "learning_rate": (1e-4, 0.1, True),
    "momentum": (0.1, 0.99, False),
    "weight_decay": (1e-5, 0.1, False),
    "num_layers": (1, 5, False),
    "max_units": (64, 1024, True),
    "max_dropout": (0.0, 1.0, False),
}


@cache
def surrogate():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    codes = json.loads((FOLDER / "encoding.json").read_text())["OpenML_task_id"]
    return onnxruntime.InferenceSession(FOLDER / "model.onnx", options), codes


def curves(task, configurations):
    """Return each configuration's validation accuracy after each epoch."""
    session, codes = surrogate()
    inputs = np.array(
        [[epoch + 1, *each] for each in configurations for epoch in range(N_EPOCHS)], "f4"
    )
    outputs = session.run(
        None, {"x_cat": np.full((len(inputs), 1), codes[task], "i4"), "x_cont": inputs}
    )[0]
    return outputs[:, 1].reshape(-1, N_EPOCHS).astype(float)


def median_and_best(task):
    """Return the median accuracy of random configurations, and the best of a long search."""

    def accuracies(genes):
        columns = []
        for column, (low, high, is_log) in zip(genes, SPACE.values(), strict=True):
            values = low * (high / low) ** column if is_log else low + (high - low) * column
            columns.append(np.rint(values) if isinstance(low, int) else values)
        return curves(task, np.transpose(columns)).max(axis=1)

    settings = {
        "popsize": 10,
        "maxiter": 30,
        "tol": 0,
        "polish": False,
        "vectorized": True,
        "updating": "deferred",
    }
    best = differential_evolution(
        lambda genes: -accuracies(genes), [(0, 1)] * len(SPACE), seed=0, **settings
    )
    return np.median(accuracies(np.random.default_rng(0).random((len(SPACE), 400)))), -best.fun


class Spent(BaseException):
    """Ends a search at its budget. It is no Exception, so no tuner takes it for a failed trial."""


class Training:
    """Notes the accuracy of every epoch that a tuner pays for."""

    def __init__(self, task):
        self.task = task
        self.seen = []

    def epochs(self, configuration, first=0, last=N_EPOCHS):
        for accuracy in curves(self.task, [configuration])[0, first:last]:
            if len(self.seen) == max(BUDGETS) * N_EPOCHS:
                raise Spent
            self.seen.append(accuracy)
            yield accuracy


def from_keras_tuner(hp):
    return [
        (hp.Int if isinstance(low, int) else hp.Float)(
            name, low, high, sampling="log" if is_log else "linear"
        )
        for name, (low, high, is_log) in SPACE.items()
    ]


def ours(training, seed, **settings):
    import keras

    from mlprga.tuner import EvolutionTuner

    def build(hp):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
        model.compile("sgd", "mse", jit_compile=False)
        model.configuration = tuple(from_keras_tuner(hp))
        model.save_weights = lambda path: None
        return model

    def fit(model, initial_epoch, callbacks, **_):
        """Keras's own, but with the surrogate's accuracies in place of training."""
        model.stop_training = False
        callbacks = keras.callbacks.CallbackList(callbacks, add_history=True, model=model)
        callbacks.on_train_begin()
        accuracies = training.epochs(model.configuration, initial_epoch)
        for epoch, accuracy in enumerate(accuracies, initial_epoch):
            callbacks.on_epoch_end(epoch, {"val_accuracy": accuracy})
            if model.stop_training:
                break
        callbacks.on_train_end()
        return model.history

    gc.freeze()  # or collecting garbage after each of Keras's fits would take most of the time
    with tempfile.TemporaryDirectory() as folder, patch.object(keras.Model, "fit", fit):
        tuner = EvolutionTuner(
            build, "val_accuracy", None, seed, directory=folder, engine="keras", **settings
        )
        tuner.search(epochs=N_EPOCHS, verbose=0)


def keras_tuner(training, seed, kind, **settings):
    import keras_tuner as kt

    class Plain(getattr(kt, kind)):
        def run_trial(self, trial, verbose):
            values = trial.hyperparameters.values
            first = values.get("tuner/initial_epoch", 0)
            last = values.get("tuner/epochs", N_EPOCHS)
            return -max(training.epochs(from_keras_tuner(trial.hyperparameters), first, last))

    hp = kt.HyperParameters()
    from_keras_tuner(hp)
    with tempfile.TemporaryDirectory() as folder:
        Plain(hyperparameters=hp, seed=seed + 1, directory=folder, **settings).search(verbose=0)


def optuna_search(training, seed, sampler, prunes=False):
    import optuna

    def objective(trial):
        configuration = [
            (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(
                name, low, high, log=is_log
            )
            for name, (low, high, is_log) in SPACE.items()
        ]
        best = 0
        for epoch, accuracy in enumerate(training.epochs(configuration)):
            best = max(best, accuracy)
            if prunes:
                trial.report(accuracy, epoch)
                if trial.should_prune():
                    raise optuna.TrialPruned
        return best

    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    study = optuna.create_study(
        direction="maximize", sampler=getattr(optuna.samplers, sampler)(seed=seed)
    )
    study.optimize(objective)


TUNERS = {
    "ours": ours,
    "ours-unpruned": lambda *run: ours(*run, prune=False),
    "random": lambda *run: optuna_search(*run, "RandomSampler"),
    "tpe": lambda *run: optuna_search(*run, "TPESampler"),
    "tpe-median-pruner": lambda *run: optuna_search(*run, "TPESampler", prunes=True),
    "optuna-gp": lambda *run: optuna_search(*run, "GPSampler"),
    "hyperband": lambda *run: keras_tuner(
        *run, "Hyperband", max_epochs=N_EPOCHS, hyperband_iterations=99
    ),
    "bayesian": lambda *run: keras_tuner(*run, "BayesianOptimization", max_trials=max(BUDGETS)),
}


def bests(name, task, seed):
    training = Training(task)
    with warnings.catch_warnings(action="ignore"), suppress(Spent):
        TUNERS[name](training, seed)
    return [max(training.seen[: budget * N_EPOCHS]) for budget in BUDGETS]


if __name__ == "__main__":
    config_space = json.loads((FOLDER / "config_space.json").read_text())
    tasks = config_space["hyperparameters"][0]["choices"][1::2]
    seeds = range(int(os.environ.get("SEEDS", 3)))
    parallel = Parallel(int(os.environ.get("JOBS", -1)))
    median, best = np.transpose(parallel(map(delayed(median_and_best), tasks)))[:, :, None, None]
    print(
        "The share of the way from a median configuration to the best that is still to go, "
        "with its standard error"
    )
    for name in sys.argv[1:] or TUNERS:
        found = np.reshape(
            parallel(delayed(bests)(name, task, seed) for task in tasks for seed in seeds),
            (len(tasks), len(seeds), -1),
        )
        regrets = (np.maximum(best - found, 0) / (best - median)).reshape(-1, len(BUDGETS))
        show(
            {
                name: dict(zip(BUDGETS, regrets.mean(axis=0), strict=True)),
                "±": dict(zip(BUDGETS, regrets.std(axis=0) / len(regrets) ** 0.5, strict=True)),
            }
        )
