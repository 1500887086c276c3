"""The formulas for metrics, against the same metrics as Keras feeds them batch by batch."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, metrics, ops

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.keras_metrics import KerasFormula
from mlprga.tuner.compiled.losses import Probabilities
from mlprga.tuner.compiled.metrics import read_metrics

BATCH_SIZES = [16, 16, 5]
N_ROWS = sum(BATCH_SIZES)
RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(0, 8, size=(N_ROWS, 4)).astype("f4")  # some beyond Keras's clipping
LABELS = RANDOM.integers(4, size=N_ROWS)
ONE_HOT = np.eye(4, dtype="f4")[LABELS]
NUMBERS = RANDOM.normal(1, 5, size=(N_ROWS, 4)).astype("f4")
WEIGHTS = RANDOM.random(N_ROWS).astype("f4")
ONES = np.ones(N_ROWS, "f4")


def read(metric, y, output_shape=(4,), **settings):
    """The model's own object for the metric, and our reading of it."""
    model = keras.Sequential([keras.Input(output_shape), layers.Identity()])
    model.compile("sgd", "mse", weighted_metrics=[metric], **settings)
    (logged,) = read_metrics(model, [""], [y.shape[1:]], [4])
    return model._compile_metrics.metrics[0], logged


def ours(logged, y, activation, weights, logits=LOGITS):
    """Rows are flat, and y is floats, as the engine holds them."""
    predictions = keras.activations.get(activation)(tf.constant(logits)).numpy().reshape(N_ROWS, -1)
    if activation in ("sigmoid", "softmax"):
        predictions = predictions.view(Probabilities)
        predictions.logits = logits.reshape(N_ROWS, -1)
    batches = {"batch_sizes": BATCH_SIZES} if logged.is_users_code else {}
    flat_y = y.reshape(N_ROWS, -1).astype("f4")
    return logged.formula(flat_y, predictions, weights[:, None], **batches)


def theirs(metric, y, activation, weights, logits=LOGITS):
    metric.reset_state()
    for rows in np.split(np.arange(N_ROWS), np.cumsum(BATCH_SIZES)[:-1]):
        predictions = keras.activations.get(activation)(tf.constant(logits[rows]))
        given = None if weights is ONES else tf.constant(weights[rows])
        metric.update_state(tf.constant(y[rows]), predictions, sample_weight=given)
    return metric.result()


def assert_same(result, expected):
    for mine, of_keras in zip(*map(keras.tree.flatten, (result, expected)), strict=True):
        np.testing.assert_allclose(mine, of_keras, rtol=1e-4, atol=1e-6)


IN_NUMPY = [
    ("mape", NUMBERS, None),
    ("msle", NUMBERS, None),
    (metrics.R2Score(), NUMBERS, None),
    (metrics.TopKCategoricalAccuracy(2), ONE_HOT, "relu"),  # with ties
    (metrics.SparseTopKCategoricalAccuracy(3), LABELS, "softmax"),
    (metrics.BinaryCrossentropy(), ONE_HOT, "sigmoid"),
    (metrics.binary_crossentropy, ONE_HOT, "hard_sigmoid"),
    (metrics.CategoricalCrossentropy(), ONE_HOT, "sigmoid"),
    (metrics.CategoricalCrossentropy(from_logits=True), ONE_HOT, None),
    (metrics.categorical_crossentropy, ONE_HOT, "softplus"),
    (metrics.SparseCategoricalCrossentropy(), LABELS, "softmax"),
    (metrics.sparse_categorical_crossentropy, LABELS, "softplus"),
]


@pytest.mark.parametrize(("given", "y", "activation"), IN_NUMPY)
def test_a_common_metric_is_worked_out_in_numpy(given, y, activation):
    metric, logged = read(given, y)
    assert not isinstance(logged.formula, KerasFormula)
    assert_same(ours(logged, y, activation, WEIGHTS), theirs(metric, y, activation, WEIGHTS))


@pytest.mark.parametrize(
    ("given", "y"),
    [
        ("accuracy", ONE_HOT[:, :2].astype(int)),
        ("accuracy", np.eye(2, dtype="f4")[ONE_HOT[:, :2].astype(int)]),
        ("mae", NUMBERS.reshape(-1, 2, 2)),
        (metrics.CosineSimilarity(), NUMBERS.reshape(-1, 2, 2)),
    ],
)
def test_a_metric_takes_an_output_at_each_step(given, y):
    metric, logged = read(given, y, (2, 2))
    arguments = (y, "softmax", WEIGHTS, LOGITS.reshape(-1, 2, 2))
    assert_same(ours(logged, *arguments), theirs(metric, *arguments))


@pytest.mark.parametrize(
    "given",
    [
        metrics.F1Score(),
        metrics.Precision([0.2, 0.7]),
        metrics.AUC(multi_label=True),
        metrics.R2Score("variance_weighted_average"),
    ],
)
def test_another_stock_metric_is_worked_out_by_keras_on_any_thread(given):
    metric, logged = read(given, ONE_HOT)
    assert not logged.is_users_code
    each_weights = [WEIGHTS, ONES] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: ours(logged, ONE_HOT, "sigmoid", each), each_weights))
    assert_same(
        results, [theirs(metric, ONE_HOT, "sigmoid", each) for each in each_weights[:2]] * 4
    )


def batch_r2(y, predicted):
    return 1 - ops.sum(ops.square(y - predicted)) / ops.sum(ops.square(y - ops.mean(y)))


def of_logits(y, predicted):
    return keras.losses.categorical_crossentropy(y, predicted)


class Extremes(keras.Metric):
    def __init__(self):
        super().__init__(name="extremes")
        self.least = self.add_variable((), "zeros")
        self.last = self.add_variable((), "zeros")

    def update_state(self, y, predicted, sample_weight=None):
        self.least.assign(ops.minimum(self.least, ops.mean(predicted - y)))
        self.last.assign(ops.mean(predicted))

    def result(self):
        return {"least": self.least, "last": self.last}


@pytest.mark.parametrize(
    ("given", "y", "weights"),
    [(batch_r2, NUMBERS, ONES), (of_logits, ONE_HOT, WEIGHTS), (Extremes(), NUMBERS, ONES)],
)
def test_a_users_metric_sees_the_batches_that_keras_would_give_it(given, y, weights):
    metric, logged = read(given, y)
    assert logged.is_users_code
    for logits in (LOGITS, -LOGITS):
        arguments = (y, "sigmoid", weights, logits)
        assert_same(ours(logged, *arguments), theirs(metric, *arguments))


def test_a_metric_that_needs_eager_tensors_works_only_with_run_eagerly():
    def median_error(y, predicted):
        return np.median(np.abs(y.numpy() - predicted.numpy()))

    metric, logged = read(median_error, NUMBERS, run_eagerly=True)
    assert_same(ours(logged, NUMBERS, None, ONES), theirs(metric, NUMBERS, None, ONES))
    _, logged = read(median_error, NUMBERS)
    with pytest.raises(Unsupported, match="the metric median_error"):
        ours(logged, NUMBERS, None, ONES)
