"""The batched engine on a GPU: python benchmarks/gpu.py [PART ...]

For JAX, set KERAS_BACKEND=jax. Each part should have a process of its own, so that it pays for
its compiling.
"""

import os
import subprocess
import time

import keras
import numpy as np
from common import long_table, run, show

from mlprga import MLPRGAClassifier
from mlprga.engines import keras_engine
from mlprga.engines.choice import engine_named
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.jobs import Job, untrained
from mlprga.evolution import RandomSearch
from mlprga.networks.keras_layers import layers_to_logits
from mlprga.networks.network import from_logits
from mlprga.networks.spec import NetworkSpec
from mlprga.search.budget import Budget, work_per_candidate
from mlprga.search.space import Space, TargetKind
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import k_folds

N_FOLDS = 5


def new_problem():
    X, y = long_table(100_000)
    return EncodedDataset(
        X, y, np.ones(len(y)), 2, [Fold(*split) for split in k_folds(y, N_FOLDS, 0, Dependence())]
    )


def first_generation():
    """The jobs of a default search with a population of 30."""
    space = Space("default", TargetKind())
    dataset = new_problem()
    budget = Budget(dataset, per_candidate=work_per_candidate(dataset))
    genes = RandomSearch().start(space.bounds, 30, 0, space.starts).ask()
    specs = [NetworkSpec(**budget.fit_in(space.decode(row))).canonical() for row in genes.tolist()]
    return [
        Job(spec, fold, N_FOLDS * i + fold)
        for i, spec in enumerate(specs)
        for fold in range(N_FOLDS)
    ]


def with_engine(name, n_jobs):
    def train(dataset, jobs):
        with engine_named(name, dataset, n_jobs) as engine:
            return {job: trained.predictions for job, trained in engine.run(jobs)}

    return train


def with_keras_fit(dataset, jobs):
    """The same model, loss, optimizer and batch size, at a constant rate and `fit`'s defaults."""
    predictions = {}
    for job in jobs:
        spec = job.spec
        training_set = dataset.training_set(job.fold, spec)
        network = untrained(dataset, job)
        layers = layers_to_logits(network, dropout_seed=job.seed)
        model = keras.Sequential([keras.Input((network.n_inputs,)), *layers])
        n_rows = len(training_set.rows)
        optimizer = keras_engine._optimizer(spec)
        optimizer.learning_rate = spec.learning_rate_init
        model.compile(optimizer, keras_engine._objective(model, network, spec, n_rows))
        model.fit(
            *keras_engine._batch(training_set, training_set.rows),
            spec.rows_per_batch(n_rows),
            spec.max_iter,
            verbose=0,
        )
        logits = model(training_set.examples(dataset.folds[job.fold].test).inputs)
        predictions[job] = from_logits(np.asarray(logits, float), "sigmoid")
    return predictions


def generation():
    """30 candidates x 5 folds on 100,000 x 50; peers train FOLDS (default 1), and are scaled up"""
    jobs = first_generation()
    rows = {}
    losses = {}
    fewer = [job for job in jobs if job.fold < int(os.environ.get("FOLDS", 1))]
    with engine_named("cpu", new_problem(), 1) as engine:
        engine.warm_up({"adam"})
    keras.ops.ones(1)  # the device starts, which neither side is charged for
    trainers = {
        "batched": with_engine("batched", -1),
        "cpu, 2 threads": with_engine("cpu", 2),
        "fit": with_keras_fit,
    }
    for name, train in trainers.items():
        dataset = new_problem()
        given = jobs if name == "batched" else fewer
        start = time.perf_counter()
        predictions = train(dataset, given)
        took = time.perf_counter() - start
        truth = [dataset.targets[dataset.folds[job.fold].test] for job in fewer]
        losses[name] = np.array(
            [log_loss(y, predictions[job]) for y, job in zip(truth, fewer, strict=True)]
        )
        rows[name] = {
            "networks": len(given),
            "seconds": took,
            "seconds for all": took * len(jobs) / len(given),
        }
        rows[name]["times slower"] = rows[name]["seconds for all"] / rows["batched"]["seconds"]
        gaps = losses[name] - losses["batched"]
        rows[name] |= {
            "log loss": losses[name].mean(),
            "gap": gaps.mean(),
            "its error": gaps.std() / len(gaps) ** 0.5,
        }
        show(rows, 4)


def log_loss(y, probabilities):
    return -np.log(probabilities[np.arange(len(y)), y]).mean()


def whole_search():
    """a default fit on ROWS x 50 (default 100,000), twice, scored on 50,000 more"""
    X, y = long_table(int(os.environ.get("ROWS", 100_000)) + 50_000)
    predictions = []
    for _ in range(2):
        start = time.perf_counter()
        search = MLPRGAClassifier(random_state=0, verbose=0).fit(X[50_000:], y[50_000:])
        took = time.perf_counter() - start
        predictions.append(search.predict_proba(X[:50_000]))
        loss = log_loss(y[:50_000], predictions[-1])
        print(f"{search.engine_}: {took:.1f} s, {len(search.history_)} candidates, {loss:.4f}")
    print("the same predictions both times:", np.array_equal(*predictions))


if __name__ == "__main__":
    subprocess.run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], check=True)
    print("Keras", keras.__version__, "on", keras.backend.backend())
    run(generation, whole_search)
