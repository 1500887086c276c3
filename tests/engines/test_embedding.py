"""The embedding of columns and the mixed columns, in every engine and in a finished model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engines.cases import SMALL, examples

import mlprga
from mlprga import MLPRGARegressor
from mlprga.engines.choice import engine_named
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.embedding import factored, multiply_out
from mlprga.engines.jobs import Job, untrained
from mlprga.inspection.by_column import SplitModel
from mlprga.networks.model import Model
from mlprga.tables.encodings.mixing import find_coordinates, whitening
from mlprga.tables.encodings.schema import infer_schema

EMBEDDED = replace(SMALL, activation="tanh", n_bins=5, cuts=True, embedding_size=3, max_iter=3)
MIXED = replace(EMBEDDED, whitening=True, rotations=True, sparsity=0.1, weight_decay=0.5)


@pytest.fixture(scope="module")
def dataset():
    """It has gaps, a flag, two columns that are nearly equal, and a pair of coordinates."""
    inputs, targets, weights = examples(60, 6, 0)
    inputs[::7, 0] = np.nan
    inputs[:, 1] = inputs[:, 1] > 0
    inputs[:, 3] = inputs[:, 2] + inputs[:, 3] / 4
    rows = np.arange(60)
    folds = [Fold(rows[13:], rows[:13])]
    return EncodedDataset(inputs, 3 * targets + 1, weights, 0, folds, coordinates=((4, 5),))


@pytest.mark.slow
def test_every_engine_takes_the_same_steps(dataset):
    specs = [MIXED, replace(MIXED, embedding_size=0), replace(SMALL, embedding_size=1, max_iter=3)]
    jobs = [Job(spec, 0, 3) for spec in specs]
    results = {}
    for name in ("keras", "cpu", "batched"):
        with engine_named(name, dataset, 1) as engine:
            results[name] = dict(engine.run(jobs))
    for job, theirs in results.pop("keras").items():
        for ours in (each[job] for each in results.values()):
            np.testing.assert_allclose(ours.weights, theirs.weights, atol=2e-4)
            np.testing.assert_allclose(ours.predictions, theirs.predictions, atol=1e-3)


def test_multiplying_out_keeps_the_function_and_gives_a_column_no_more_shapes_than_asked(dataset):
    network = untrained(dataset, Job(EMBEDDED, 0, 0))
    scaler = dataset.scaler(0, EMBEDDED)
    learner = factored(network, EMBEDDED, scaler, seed=0)
    learner.weights[:] = np.random.default_rng(0).normal(0, 0.3, learner.n_weights)
    multiply_out(learner, network)
    inputs = scaler.transform(dataset.matrix)
    np.testing.assert_allclose(network.logits(inputs), learner.logits(inputs), atol=1e-5)
    kernel = network.dense_weights()[0][0]
    ranks = [np.linalg.matrix_rank(kernel[scaler.sources == column]) for column in range(6)]
    assert ranks == [3, 1, 3, 3, 3, 3]


def test_rows_put_together_from_columns_get_the_models_own_answers(dataset):
    model = Model(dataset.scaler(0, MIXED), untrained(dataset, Job(MIXED, 0, 0)))
    assert model.scaler.n_mixed == 12 + 2
    owners = np.array([0, 0, 1, 2, 3, 4])
    is_replaced = np.array([False, True, False, True, False])
    rows, donors = np.split(dataset.matrix, 2)
    split = SplitModel(model, owners)
    sums = np.where(is_replaced[:, None], split.terms(donors), split.terms(rows)).sum(axis=1)
    expected = model.predict(np.where(is_replaced[owners], donors, rows))
    np.testing.assert_allclose(split.predict(sums), expected, atol=1e-4)


def test_whitening_parts_the_columns_that_go_together_and_leaves_the_others():
    rows = np.random.default_rng(0).normal(size=(2000, 5))
    rows[:, 1] = 30 * (rows[:, 0] + rows[:, 1] / 2)
    rows[:, 4] = 7
    whitened = rows @ whitening(rows, range(5))
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(2), atol=0.03)
    assert whitening(rows, [0, 2, 3]).shape == (5, 0)


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (["Longitude", "size", "Latitude"], ((2, 0),)),
        (["pickup_lat", "dropLat", "dropLng", "pickup_lon"], ((0, 3), (1, 2))),
        (["lat", "how_long", "latency", "plate"], ()),
    ],
)
def test_coordinates_are_paired_by_their_names(names, pairs):
    frame = pd.DataFrame(np.random.default_rng(0).random((20, len(names))), columns=names)
    assert find_coordinates(infer_schema(frame, False)) == pairs


@pytest.mark.slow
def test_rotations_find_slanted_streets_and_hold_in_every_form_of_the_model(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((1600, 2)), columns=["lat", "lon"])
    y = np.sin(30 * (X["lat"] + 0.8 * X["lon"]))
    space = {**mlprga.DEFAULT_SPACE, "hidden_layer_sizes": (16,), "n_bins": 48, "max_iter": 30}
    settings = {"population_size": 2, "n_generations": 0, "cv": 2, "random_state": 0, "verbose": 0}
    plain, rotated = (
        MLPRGARegressor(space | {"rotations": each}, **settings).fit(X[:1200], y[:1200])
        for each in (False, True)
    )
    assert rotated.score(X[1200:], y[1200:]) > plain.score(X[1200:], y[1200:]) + 0.3
    answers = rotated.predict(X)
    np.testing.assert_allclose(rotated.model_(rotated.encode(X))[:, 0], answers, atol=1e-3)
    mlprga.save(rotated, tmp_path / "model")
    np.testing.assert_array_equal(mlprga.load(tmp_path / "model").predict(X), answers)
    names, kernels = rotated.wiring()
    assert len(names) == len(kernels[0])
