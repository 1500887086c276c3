"""Speed and memory of the `cpu` engine: python benchmarks/engine.py [PART ...]"""

import warnings
from itertools import pairwise

import numpy as np
from common import in_new_process, run, seconds
from deap import base
from joblib import Parallel, cpu_count, delayed
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlprga import PAPER_SPACE, MLPRGAClassifier, datasets
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.engine import Engine
from mlprga.engines.jobs import Job
from mlprga.networks.spec import NetworkSpec

X, y = datasets.load("wdbc")[:2]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def search(**settings):
    return MLPRGAClassifier(
        "paper", n_generations=6, cv=FOLDS, random_state=0, verbose=0, **settings
    ).fit(X, y)


def candidates():
    history = search().history_
    return history.loc[~history["reused"], list(PAPER_SPACE)].to_dict("records")


def peer_fitness(params):
    warnings.simplefilter("ignore")
    model = make_pipeline(StandardScaler(), MLPClassifier(**params, random_state=0))
    return cross_val_score(model, X.to_numpy(), y == "benign", cv=FOLDS).mean()


def against_scikit_learn():
    """a whole search on wdbc, and DEAP over MLPClassifier on the same candidates and folds"""
    trained = candidates()
    with Parallel(-1) as parallel:
        toolbox = base.Toolbox()
        toolbox.register("evaluate", peer_fitness)
        toolbox.register("map", lambda function, items: parallel(map(delayed(function), items)))
        toolbox.map(toolbox.evaluate, trained[: cpu_count()])  # start its workers off the clock
        theirs = seconds(lambda: toolbox.map(toolbox.evaluate, trained))
    ours = seconds(search, 3)
    solvers = [params["solver"] for params in trained]
    print({solver: solvers.count(solver) for solver in set(solvers)})
    print(f"ours {ours:.2f} s, theirs {theirs:.1f} s: {theirs / ours:.0f}x")


def keras_fit(params):
    import keras

    activation = params["activation"].replace("logistic", "sigmoid")
    hidden = [keras.layers.Dense(units, activation) for units in params["hidden_layer_sizes"]]
    model = keras.Sequential([*hidden, keras.layers.Dense(1, "sigmoid")])
    model.compile(params["solver"], "binary_crossentropy")
    stop = keras.callbacks.EarlyStopping("loss", min_delta=1e-4, patience=10)
    inputs, targets = StandardScaler().fit_transform(X[:455]), (y[:455] == "benign").to_numpy(float)
    model.fit(inputs, targets, batch_size=200, epochs=200, callbacks=[stop], verbose=0)


def against_keras():
    """per network, against Keras `fit` on a sample of the candidates; one thread each"""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    trained = candidates()
    ours = seconds(lambda: search(n_jobs=1), 3) / (len(trained) * FOLDS.n_splits)
    sample = [params for params in trained if params["solver"] != "lbfgs"][:3]
    theirs = np.mean([seconds(lambda params=params: keras_fit(params)) for params in sample])
    print(f"ours {ours * 1e3:.2f} ms, Keras {theirs:.1f} s: {theirs / ours:.0f}x")


def against_sgemm():
    """Adam on 8,192 x 32, batches of 256, 20 epochs, every core"""
    random, rows = np.random.default_rng(0), np.arange(8192)
    square = random.random((3000, 3000), "f4")
    peak = 2 * 3000**3 / seconds(lambda: square @ square, 8) / 1e9
    matrix = random.normal(size=(8192, 32)).astype("f4")
    dataset = EncodedDataset(
        matrix, random.integers(2, size=8192), np.ones(8192), 2, [Fold(rows, rows[:1])]
    )
    for width, n_jobs in ((64, 8 * cpu_count()), (256, cpu_count())):
        spec = NetworkSpec((width, width), batch_size=256, max_iter=20, n_iter_no_change=20)
        # Three products a layer, but no gradient for the inputs.
        work = (
            8192 * 20 * (6 * sum(a * b for a, b in pairwise(spec.widths(32, 1))) - 2 * 32 * width)
        )
        jobs = [Job(spec, 0, seed) for seed in range(n_jobs)]
        with Engine("cpu", dataset, -1) as engine:
            rate = n_jobs * work / seconds(lambda jobs=jobs: list(engine.run(jobs)), 6) / 1e9
        print(f"{width}-{width}: {rate:.0f} GFLOP/s, {rate / peak:.0%} of sgemm's {peak:.0f}")


def two_cores():
    """the wdbc search on one thread and on two"""
    search()
    one, two = (seconds(lambda n=n: search(n_jobs=n), 4) for n in (1, 2))
    print(f"{one:.2f} s and {two:.2f} s: {one / two:.2f}x")


FIT = """
import time, tracemalloc, mlprga
from sklearn.datasets import make_classification
X, y = make_classification({rows}, 30, random_state=0)
settings = dict(algorithm="random", n_generations={generations}, random_state=0, verbose=0)
search = mlprga.MLPRGAClassifier("paper", **settings)
search.fit(X[:30], y[:30])
tracemalloc.start()
start = time.perf_counter()
search.fit(X, y)
print(time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e6)
"""


def growth():
    """time and peak allocation, at ten times the candidates and ten times the rows"""
    for rows, generations in ((1000, 0), (1000, 9), (10_000, 0)):
        took, peak = in_new_process(FIT.format(rows=rows, generations=generations))
        print(f"{rows} rows, {30 * (generations + 1)} candidates: {took:.1f} s, {peak:.1f} MB")


if __name__ == "__main__":
    run(against_sgemm, two_cores, against_scikit_learn, against_keras, growth)
