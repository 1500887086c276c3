"""The tuner on each family of model: python benchmarks/models.py [PART ...]

Keras runs in a process of its own for each of its settings, since a backend is chosen at import.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import keras
import keras_tuner as kt
import numpy as np
from common import in_new_process, run, seconds, show
from joblib import cpu_count
from keras import layers

N_KERAS_TRIALS = 2
N_OUR_TRIALS = 20


def dense(*widths):
    return [layers.Dense(width, "relu") for width in widths]


def convolutions(*filters):
    pairs = [(layers.Conv2D(each, 3, activation="relu"), layers.MaxPooling2D()) for each in filters]
    return [*keras.tree.flatten(pairs), layers.Flatten()]


def convolution_1d():
    convolution = layers.Conv1D(64, 3, activation="relu")
    return [convolution, layers.MaxPooling1D(), layers.Flatten(), *dense(32)]


# The shape of the data, the epochs, and the layers before the output.
FAMILIES = {
    "dense": ((3000, 30), 30, lambda: dense(96, 64)),
    "LSTM(64)": ((2560, 30, 8), 10, lambda: [layers.LSTM(64)]),
    "GRU(32)": ((2560, 30, 8), 10, lambda: [layers.GRU(32)]),
    "Conv1D": ((2560, 30, 8), 10, convolution_1d),
    "Conv2D": ((2560, 28, 28, 1), 4, lambda: convolutions(32, 64)),
}
KERAS_SETTINGS = {
    "Keras": ("tensorflow", 1),
    "steps_per_execution=32": ("tensorflow", 32),
    "JAX": ("jax", 1),
}


def model_of(row_shape, hidden, rate=1e-3, **compile_options):
    model = keras.Sequential([keras.Input(row_shape), *hidden(), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(rate), "mse", **compile_options)
    return model


def seconds_for_a_trial(family, kind, n_trials, steps_per_execution=1, **settings):
    """A search's wall time over its trials, with batches of 32 and a fifth of the rows held out."""
    shape, epochs, hidden = FAMILIES[family]
    x = np.random.default_rng(0).random(shape, "f4")
    y = x.reshape(len(x), -1)[:, -1]

    def build(hp):
        rate = hp.Float("rate", 1e-4, 1e-2, sampling="log")
        return model_of(shape[1:], hidden, rate, steps_per_execution=steps_per_execution)

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        tuner = kind(build, "val_loss", n_trials, seed=1, directory=folder, **settings)
        tuner.search(x, y, epochs=epochs, validation_split=0.2, verbose=0)
        return (time.perf_counter() - start) / n_trials


def print_random_search_times(steps_per_execution):
    for family in FAMILIES:
        print(seconds_for_a_trial(family, kt.RandomSearch, N_KERAS_TRIALS, steps_per_execution))


def random_search_times(backend, steps_per_execution):
    program = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        f"import models; models.print_random_search_times({steps_per_execution})"
    )
    return dict(zip(FAMILIES, in_new_process(program, KERAS_BACKEND=backend), strict=True))


def graph_of(model):
    from mlprga.tuner.compiled.model import EngineModel

    return EngineModel(model, [model.input_shape[1:]]).graph


def trials():
    """seconds for a trial with nothing stopped, against RandomSearch on the same cores"""
    from mlprga.tuner import EvolutionTuner

    theirs = {name: random_search_times(*each) for name, each in KERAS_SETTINGS.items()}
    square = np.random.default_rng(0).random((3000, 3000), "f4")
    sgemm = 2 * 3000**3 / seconds(lambda: square @ square, 4)
    rows = []
    for family, (shape, epochs, hidden) in FAMILIES.items():
        ours = partial(seconds_for_a_trial, family, EvolutionTuner, algorithm="random", prune=False)
        ours(1)  # which compiles the engine, once for a machine
        took = ours(N_OUR_TRIALS)
        row = {"model": family, "ours": took} | {name: theirs[name][family] for name in theirs}
        row["over Keras"] = row["Keras"] / took
        row["over its best"] = min(row[name] for name in theirs) / took
        # A training row takes three products for each layer, and a held-out row one.
        products = (3 * 0.8 + 0.2) * shape[0] * epochs
        operations = 2 * products * graph_of(model_of(shape[1:], hidden)).n_multiplications
        rows.append(row | {"share of sgemm": operations / took / sgemm})
    print(f"sgemm: {sgemm / 1e9:.0f} GFLOP/s on {cpu_count()} cores")
    show(rows, 2)


# The shape of a batch, and the layers before the output.
LARGE = {
    "512-512": ((32, 784), lambda: dense(512, 512)),
    "2048-2048": ((32, 784), lambda: dense(2048, 2048)),
    "1024-1024": ((512, 784), lambda: dense(1024, 1024)),
    "Conv2D(32, 64)": ((32, 28, 28, 1), lambda: convolutions(32, 64)),
    "Conv2D(128, 256)": ((32, 32, 32, 3), lambda: convolutions(128, 256)),
    "LSTM(256)": ((64, 50, 16), lambda: [layers.LSTM(256)]),
}


def seconds_for_a_step(batch_shape, hidden, engine, n_steps=6):
    """The time of a third epoch over its steps, for one model alone."""
    from mlprga.tuner import EvolutionTuner

    starts = []

    def note_time(epoch, rate):
        starts.append(time.perf_counter())
        return rate

    x = np.random.default_rng(0).random((n_steps * batch_shape[0], *batch_shape[1:]), "f4")
    clock = keras.callbacks.LearningRateScheduler(note_time)
    with tempfile.TemporaryDirectory() as folder:
        tuner = EvolutionTuner(
            lambda hp: model_of(batch_shape[1:], hidden), "loss", 1, engine=engine, directory=folder
        )
        y = x.reshape(len(x), -1)[:, 0]
        tuner.search(x, y, batch_size=batch_shape[0], epochs=3, callbacks=[clock], verbose=0)
    return (starts[-1] - starts[-2]) / n_steps


def large():
    """milliseconds for a step of one large model, and which engine "auto" gives it when alone"""
    from mlprga.tuner.compiled.speed import is_keras_sooner

    rows = []
    for name, (batch_shape, hidden) in LARGE.items():
        row = {"model": name, "batch": batch_shape[0]}
        for engine in ("cpu", "keras"):
            row[engine] = 1e3 * seconds_for_a_step(batch_shape, hidden, engine)
        graph = graph_of(model_of(batch_shape[1:], hidden))
        is_keras = is_keras_sooner(graph, batch_shape[0], 1000, os.cpu_count(), n_side_by_side=1)
        rows.append(row | {"auto": "keras" if is_keras else "cpu"})
    show(rows, 1)


if __name__ == "__main__":
    run(trials, large)
