"""The batched engine against the `keras` engine, on whichever backend Keras has.

The last test runs the others again on JAX.
"""

import os
import subprocess
import sys
from dataclasses import dataclass, replace

import keras
import numpy as np
import pytest
from engines.cases import CASES, SMALL, STOPPING, examples
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_wine

from mlprga import MLPRGAClassifier, Real
from mlprga.engines.batched import batched_engine, group
from mlprga.engines.batched.shapes import MOST_BYTES, LaneSize, ProgramShape, Workload, arrange
from mlprga.engines.choice import engine_named
from mlprga.engines.dataset import ALL_ROWS, EncodedDataset, Fold
from mlprga.engines.jobs import Job, untrained
from mlprga.networks.layers import (
    ACTIVATIONS,
    Activation,
    BatchNormalization,
    Dense,
    Dropout,
    Layer,
)
from mlprga.networks.spec import NetworkSpec
from mlprga.search.space import Space

pytestmark = pytest.mark.slow
BINNED = replace(
    SMALL,
    hidden_layer_sizes=(20,),
    scaling="robust",
    n_bins=3,
    cuts=True,
    sparsity=0.1,
    batch_size=13,
)
DEEP = replace(
    SMALL, hidden_layer_sizes=(3, 18, 4), activation="silu", learning_rate="cosine", batch_size=47
)


def dataset_of(n_classes, n_rows=60, n_inputs=9):
    inputs, targets, weights = examples(n_rows, n_inputs, n_classes)
    inputs[::7, 0] = np.nan
    targets = targets.astype(int) if n_classes else 3 * targets.astype(float) + 1
    rows = np.arange(n_rows)
    return EncodedDataset(
        inputs, targets, weights.astype(float), n_classes, [Fold(rows[13:], rows[:13])]
    )


def run(name, dataset, jobs):
    with engine_named(name, dataset, 1) as engine:
        return dict(engine.run(jobs))


@pytest.mark.parametrize("n_classes", [0, 2, 3, 4])
def test_takes_the_same_steps_as_keras_in_any_company(n_classes):
    specs = [
        spec for spec, count in CASES.values() if count == n_classes and spec.solver != "rmsprop"
    ]
    specs += [BINNED] * (n_classes == 0) + [DEEP] * (n_classes == 2)
    jobs = [
        Job(replace(spec, max_iter=steps).canonical(), 0, 3)
        for spec in specs
        for steps in (1, 2, 7)
    ]
    jobs = [job for job in jobs if job.spec.solver != "lbfgs" or job.spec.max_iter == 1]
    ours, theirs = (run(name, dataset_of(n_classes), jobs) for name in ("batched", "keras"))
    for job in jobs:
        np.testing.assert_allclose(
            ours[job].weights, theirs[job].weights, atol=5e-5, err_msg=str(job)
        )
        np.testing.assert_allclose(ours[job].predictions, theirs[job].predictions, atol=2e-4)


def test_it_refuses_a_solver_that_it_does_not_know():
    with pytest.raises(ValueError, match="does not know the solver 'rmsprop'"):
        run("batched", dataset_of(2), [Job(CASES["rmsprop"][0], 0, 3)])


def test_it_refuses_an_activation_that_it_does_not_know(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "new", ACTIVATIONS["tanh"])
    with pytest.raises(ValueError, match="does not know the activation 'new'"):
        run("batched", dataset_of(2), [Job(replace(SMALL, activation="new"), 0, 3)])


def test_it_refuses_a_loss_that_it_does_not_know():
    with pytest.raises(ValueError, match="does not know the loss 'hinge'"):
        run("batched", dataset_of(2), [Job(replace(SMALL, loss="hinge"), 0, 3)])


@dataclass(frozen=True)
class Doubling(Layer):
    kind = "doubling"


class NoisyDense(Dense):
    pass


RELU = Activation("relu")
UNKNOWN_LAYERS = {
    "layer 3 is Doubling": (Dense(7), RELU, Doubling(), Dense(1)),
    "layer 4 is Doubling": (Dense(7), RELU, Dense(1), Doubling()),
    "layer 1 is NoisyDense": (NoisyDense(7), RELU, Dense(1)),
    "layer 1 is Dense.*use_bias=False": (Dense(7, use_bias=False), RELU, Dense(1)),
    "layer 2 is BatchNormalization": (Dense(7), BatchNormalization(), RELU, Dense(1)),
    "layer 2 is Activation.*tanh": (Dense(7), Activation("tanh"), Dense(1)),
    "layer 2 is Dense": (Dense(7), Dense(1)),
    "layer 3 is Dropout": (Dense(7), RELU, Dropout(0.5), Dense(1)),
}


@pytest.mark.parametrize("message", UNKNOWN_LAYERS)
def test_it_refuses_layers_that_it_does_not_implement(message, monkeypatch):
    def with_other_layers(dataset, job):
        """As if a developer had let a hyperparameter add them."""
        return replace(untrained(dataset, job), layers=UNKNOWN_LAYERS[message])

    monkeypatch.setattr(group, "untrained", with_other_layers)
    with pytest.raises(ValueError, match=message):
        run("batched", dataset_of(2), [Job(NetworkSpec((7,), max_iter=1), 0, 3)])


def test_each_network_stops_when_its_own_loss_stalls():
    specs = [
        NetworkSpec((4,), learning_rate=schedule, **STOPPING)
        for schedule in ("constant", "adaptive")
    ]
    specs += [replace(BINNED, tol=tol, n_iter_no_change=2) for tol in (0.03, 0.01)]
    jobs = [Job(spec, fold, 3) for spec in specs for fold in (0, ALL_ROWS)]
    # The cpu engine is itself held to Keras.
    ours, theirs = (run(name, dataset_of(2), jobs) for name in ("batched", "cpu"))
    for job in jobs:
        np.testing.assert_allclose(ours[job].weights, theirs[job].weights, atol=5e-4)


def test_dropout_gives_the_same_expected_step_as_keras():
    plain = NetworkSpec((7, 5), solver="sgd", learning_rate_init=1.0, batch_size=16_000, max_iter=1)
    dataset = dataset_of(3, 16_000, 4)
    job = Job(replace(plain, dropout=0.4), 0, 3)
    ours, theirs = (run(name, dataset, [job])[job].weights for name in ("batched", "keras"))
    (without,) = run("cpu", dataset, [Job(plain, 0, 3)]).values()
    assert np.linalg.norm(ours - theirs) < 0.15 * np.linalg.norm(without.weights - theirs)


def test_padding_lanes_and_a_diverging_neighbour_change_nothing(monkeypatch):
    specs = [replace(spec, dropout=0.3, max_iter=5) for spec in (SMALL, BINNED, DEEP)]
    jobs = [Job(spec, 0, seed) for seed, spec in enumerate(specs)]
    wild = Job(replace(SMALL, solver="sgd", learning_rate_init=1e9, max_iter=30), 0, 0)
    usual = run("batched", dataset_of(3), jobs)
    roomy = ProgramShape(LaneSize(True, 3, 50, (70, 33, 40, 9, 5), 3), n_lanes=2)
    monkeypatch.setattr(
        batched_engine, "arrange", lambda workloads, compiled: {roomy: list(range(len(workloads)))}
    )
    padded = run("batched", dataset_of(3), [wild, *jobs])
    assert padded[wild].predictions is None and not np.isfinite(padded[wild].weights).all()
    for job in jobs:
        np.testing.assert_allclose(padded[job].weights, usual[job].weights, atol=1e-5)


def test_a_search_repeats_resumes_and_agrees_with_the_cpu_engine(tmp_path):
    X, y = load_wine(return_X_y=True)
    space = {
        "hidden_layer_sizes": (8,),
        "max_iter": 6,
        "learning_rate": "cosine",
        "alpha": Real(0, 9),
    }
    search = MLPRGAClassifier(
        space, population_size=6, n_generations=2, cv=3, random_state=0, verbose=0
    )
    on_cpu, whole = (clone(search).set_params(engine=name).fit(X, y) for name in ("cpu", "batched"))
    search.set_params(engine="batched", checkpoint=tmp_path / "search", n_generations=1).fit(X, y)
    resumed = search.set_params(n_generations=2).fit(X, y)
    assert whole.engine_ == "batched" and resumed.history_.equals(whole.history_)
    np.testing.assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_allclose(whole.history_["score"][:6], on_cpu.history_["score"][:6], atol=1e-5)


def test_a_time_limit_ends_training_that_would_never_end():
    X, y = load_wine(return_X_y=True)
    endless = {"max_iter": 10**9, "n_iter_no_change": 10**9, "hidden_layer_sizes": (8,)}
    slow = endless | {"learning_rate_init": 1e-12}  # so that no epochs are cut
    with pytest.raises(RuntimeError, match="time ran out"):
        MLPRGAClassifier(slow, engine="batched", time_limit=1, population_size=2, verbose=0).fit(
            X, y
        )


widths = st.lists(st.integers(1, 3000), min_size=2, max_size=4).map(tuple)
sizes = st.builds(
    LaneSize, st.booleans(), st.integers(1, 64), st.integers(1, 512), widths, st.just(3)
)


@given(st.lists(st.tuples(sizes, st.integers(1, 10**5)), max_size=12), st.integers(1, 40))
def test_every_network_gets_one_shape_that_holds_it_and_fits_in_memory(kinds, copies):
    workloads = [Workload(size.rounded(), steps, steps) for size, steps in kinds] * copies
    arranged = arrange(workloads, ())
    assert sorted(place for places in arranged.values() for place in places) == list(
        range(len(workloads))
    )
    for (size, n_lanes), places in arranged.items():
        assert all(size.joined(workloads[place].size) == size for place in places)
        assert n_lanes == 1 or n_lanes * size.n_bytes() <= MOST_BYTES


def test_a_long_search_compiles_a_handful_of_times():
    random = np.random.default_rng(0)
    space = Space("default")
    compiled = set()
    for _ in range(30):
        workloads = []
        for genes in random.random((12, len(space.bounds))):
            spec = NetworkSpec(**space.decode(genes))
            n_inputs = 50 + 50 * min(spec.n_bins, 20) + 200 * spec.cuts
            widths = (n_inputs, *spec.hidden_layer_sizes)
            size = LaneSize(watches_loss=False, steps=64, batch=512, widths=widths, n_outputs=1)
            workloads += [Workload(size.rounded(), 40 * spec.max_iter, 40 * spec.max_iter)] * 5
        compiled |= set(arrange(workloads, compiled))
    assert len(compiled) <= 6


@pytest.mark.skipif(keras.backend.backend() == "jax", reason="this is that run")
def test_the_same_on_jax():
    pytest.importorskip("jax")
    # These cover all that differs between backends. JAX compiles too slowly for more.
    chosen = "(company and 2) or stalls or dropout or repeats"
    command = [sys.executable, "-m", "pytest", __file__, "-p", "no:cacheprovider", "-k", chosen]
    done = subprocess.run(
        command, env=os.environ | {"KERAS_BACKEND": "jax"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
