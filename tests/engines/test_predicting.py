"""Predicting many rows, which looks bins up, against the plain products worked out here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from mlprga.networks.lookup import LookupNetwork
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import initial_network
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.statistics import ColumnStatistics


def binned_model(seed, n_rows, units, n_bins, activation="relu"):
    """Its columns are dense, mostly zero, a flag and a constant, with gaps and far values."""
    random = np.random.default_rng(seed)
    matrix = random.standard_cauchy((n_rows, 6)).astype("f4")
    matrix[:, 2] *= random.random(n_rows) < 0.2
    matrix[:, 3] = matrix[:, 3] > 1
    matrix[:, 4] = 7
    labels = (matrix[:, 0] > 0.3) + (matrix[:, 1] > 1).astype(int)
    matrix[random.random(matrix.shape) < 0.05] = np.nan
    statistics = ColumnStatistics(matrix, np.arange(min(n_rows // 2, 500)), labels, True)
    scaler = statistics.scaler("robust", n_bins, True)
    spec = NetworkSpec((units, 5), activation)
    return matrix, Model(scaler, initial_network(spec, scaler.n_outputs, 3, seed))


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0, 4, 48]))
def test_lookups_give_the_plain_products(seed, units, n_bins):
    matrix, model = binned_model(seed, 200, units, n_bins)
    scaled = model.scaler.before_pieces(matrix).astype(float)
    source, slope, start, gain, shift = model.scaler.pieces
    values = np.clip(scaled[:, source] * slope + start, 0, 1) * gain + shift
    for depth, (kernel, biases) in enumerate(model.network.dense_weights()):
        values = (np.maximum(values, 0) if depth else values) @ kernel + biases
    ours = LookupNetwork(model.network, model.scaler, scaled[seed % 200]).predict(scaled)
    np.testing.assert_allclose(ours, softmax(values, axis=1), atol=1e-11)


@pytest.mark.parametrize(("activation", "tolerance"), [("relu", 1e-11), ("silu", 1e-8)])
def test_a_row_gets_the_same_answer_alone_and_among_very_many(activation, tolerance):
    matrix, model = binned_model(0, 30_000, 300, 96, activation)
    ensemble = Ensemble((model, binned_model(1, 900, 40, 0)[1]), (0.25, 0.75))
    together, spread = ensemble.mean_and_spread(matrix, n_threads=2)
    np.testing.assert_array_equal(ensemble.predict(matrix), together)
    for rows in (slice(5, 6), slice(1000, 1100), slice(-7, None)):
        alone = ensemble.mean_and_spread(matrix[rows])
        np.testing.assert_allclose(alone, (together[rows], spread[rows]), 0, tolerance)
