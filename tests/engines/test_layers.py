"""Any chain of layers: the cpu engine against Keras step by step, and the tiles against NumPy."""

from dataclasses import dataclass, replace

import keras
import numpy as np
import pytest
from engines.cases import SMALL, examples
from hypothesis import given, settings
from hypothesis import strategies as st

from mlprga.engines import keras_engine
from mlprga.engines.cpu import cpu_engine
from mlprga.engines.schedule import WARM_UP, before_first_epoch, rate_at, schedule_for
from mlprga.engines.training_set import Examples, Halt, TrainingSet
from mlprga.kernels import products
from mlprga.kernels.calls import Memory
from mlprga.kernels.declarations import BLOCK, Floats, Kernel
from mlprga.kernels.elementwise import copy
from mlprga.kernels.products import matrix_of, transposed
from mlprga.kernels.tensors import Tensor, Weights, new_tensor
from mlprga.networks.keras_layers import layers_to_logits
from mlprga.networks.layers import (
    Activation,
    BatchNormalization,
    Dense,
    Dropout,
    Layer,
    LayerNormalization,
)
from mlprga.networks.network import initialised

SGD = replace(SMALL, solver="sgd")
LAYERS = {
    "normalised before the activation": (
        Dense(7),
        BatchNormalization(),
        Activation("relu"),
        Dense(3),
    ),
    "normalised after it": (
        Dense(19),
        Activation("elu"),
        BatchNormalization(0.8, 0.01),
        Dense(5),
        Dense(3),
    ),
    "normalised inputs": (
        BatchNormalization(0.5),
        Dense(4),
        Activation("tanh"),
        BatchNormalization(),
        Dense(3),
    ),
    "normalised rows": (
        Dense(7, use_bias=False),
        LayerNormalization(),
        Activation("gelu"),
        Dense(3),
    ),
    "two activations in a row": (
        Activation("tanh"),
        Dense(6),
        Activation("silu"),
        Activation("logistic"),
        Dense(3),
    ),
    "no hidden layer": (Dense(3),),
}


def trained(engine, layers, spec, n_rows=47):
    network = initialised(9, layers, "softmax", spec, seed=3)
    engine.train(network, spec.canonical(), TrainingSet.of(examples(n_rows, 9, 3)), 3, Halt())
    return network


@pytest.mark.parametrize("layers", LAYERS.values(), ids=LAYERS)
def test_takes_the_same_steps_as_keras_and_predicts_as_it_does(layers):
    for epochs in (1, 6):
        spec = replace(SGD, max_iter=epochs, weight_decay=0.3, sparsity=0.1)
        ours, theirs = (trained(engine, layers, spec) for engine in (cpu_engine, keras_engine))
        np.testing.assert_allclose(ours.weights, theirs.weights, atol=5e-5)
    inputs = examples(20, 9, 3).inputs
    np.testing.assert_allclose(
        keras.Sequential(layers_to_logits(ours))(inputs), ours.logits(inputs), atol=1e-5
    )


@pytest.mark.parametrize("solver", ["adam", "rmsprop", "lbfgs"])
def test_and_under_the_other_solvers(solver):
    layers = (
        LAYERS["two activations in a row"][1:] if solver == "lbfgs" else LAYERS["normalised inputs"]
    )
    spec = replace(SMALL, solver=solver, max_iter=2, learning_rate_init=0.003)
    ours, theirs = (trained(engine, layers, spec) for engine in (cpu_engine, keras_engine))
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_takes_the_step_that_is_worked_out_by_hand(rate):
    """With one row, the units whose outgoing weights stay as they were are the dropped ones."""
    spec = replace(SGD, max_iter=1, momentum=0.0, alpha=0.0, loss="squared_error")
    network = initialised(3, (Dense(20_000), Dropout(rate), Dense(1)), "identity", spec, seed=0)
    row = Examples(np.array([[1, -2, 3]], "f4"), np.array([50], "f4"), np.ones(1, "f4"))
    (first, biases), (second, bias) = ([*map(np.float64, each)] for each in network.dense_weights())
    cpu_engine.train(network, spec, TrainingSet.of(row), 0, Halt())
    (new_first, _), (new_second, _) = network.dense_weights()
    is_kept = new_second != second
    assert 1 - is_kept.mean() == pytest.approx(rate, abs=0.01)
    mask = is_kept.T / (1 - rate)
    hidden = (row.inputs @ first + biases) * mask
    step = spec.learning_rate_init * (hidden @ second + bias - 50)
    np.testing.assert_allclose(new_second, second - step * hidden.T, atol=1e-6)
    np.testing.assert_allclose(new_first, first - step * row.inputs.T * second.T * mask, atol=1e-6)


def test_the_cosine_schedule_is_keras_s():
    schedule = schedule_for(replace(SMALL, learning_rate="cosine", max_iter=20), n_rows=100)
    theirs = keras.optimizers.schedules.CosineDecay(
        0.0, 90, warmup_target=0.02, warmup_steps=WARM_UP * 100
    )
    for step in range(1, 101):
        ours = rate_at(schedule, before_first_epoch(schedule), step)
        assert ours == pytest.approx(float(theirs(step - 0.5)), abs=1e-8)


def test_an_engine_refuses_what_it_does_not_know():
    @dataclass(frozen=True)
    class Noise(Layer):
        kind = "noise"

    spec = replace(SMALL, max_iter=1)
    with pytest.raises(ValueError, match="does not know 'noise'"):
        trained(cpu_engine, (Dense(4), Noise(), Dense(3)), spec)
    with pytest.raises(ValueError, match=r"no layer here for .*Noise"):
        trained(keras_engine, (Dense(4), Noise(), Dense(3)), spec)
    for engine in (cpu_engine, keras_engine):
        with pytest.raises(ValueError, match="L-BFGS trains only"):
            trained(engine, LAYERS["normalised after it"], replace(spec, solver="lbfgs"))
        with pytest.raises(ValueError, match="does not know the loss 'hinge'"):
            trained(engine, (Dense(3),), replace(spec, loss="hinge"))


@pytest.fixture(scope="module", params=[products.AVX2_TILES, products.AVX512_TILES])
def all_products(request):
    matmul = products.matmul_with(request.param)
    outer_product = products.outer_product_with(request.param)

    def multiply(
        x: Tensor, y: Tensor, weights: Weights, biases: Floats, n_blocks: int, adds: bool
    ) -> None:
        matrix = matrix_of(weights.values, x.n_units, y.n_units)
        matmul(y.values, x.values, matrix, n_blocks, biases, adds)
        matmul(x.gradient, y.gradient, transposed(matrix), n_blocks, biases, adds)
        gradient = matrix_of(weights.gradient, x.n_units, y.n_units)
        outer_product(gradient, x.values, y.gradient, n_blocks, adds)

    return Kernel(multiply, variant=str(request.param.lanes))


@settings(max_examples=150)
@given(st.integers(1, 20), st.integers(1, 40), st.integers(1, 70), st.booleans())
def test_tiles_of_every_size_multiply_as_numpy_does(all_products, n_in, n_out, n_blocks, adds):
    def by_row(vectors):
        return vectors.reshape(n_blocks, -1, BLOCK).transpose(0, 2, 1).reshape(n_blocks * BLOCK, -1)

    random = np.random.default_rng(0)
    x, y = new_tensor(n_blocks, n_in), new_tensor(n_blocks, n_out)
    for vectors in (x.values, x.gradient, y.values, y.gradient):
        vectors[:] = random.random(vectors.shape)
    weights = Weights(*random.random((2, n_in, n_out), "f4"), n_in * n_out)
    biases = random.random(40, "f4")
    outputs = by_row(x.values) @ weights.values + (by_row(y.values) if adds else biases[:n_out])
    errors = by_row(y.gradient) @ weights.values.T + (by_row(x.gradient) if adds else biases[:n_in])
    gradient = by_row(x.values).T @ by_row(y.gradient) + adds * weights.gradient
    Memory().run(all_products(x, y, weights, biases, n_blocks, adds))
    np.testing.assert_allclose(by_row(y.values), outputs, rtol=1e-5)
    np.testing.assert_allclose(by_row(x.gradient), errors, rtol=1e-5)
    np.testing.assert_allclose(weights.gradient, gradient, rtol=1e-5)


@pytest.mark.parametrize("array", [np.zeros((2, 16)), np.zeros((2, 32), "f4")[:, ::2]])
def test_a_kernel_is_never_given_an_array_that_it_would_misread(array):
    with pytest.raises(TypeError, match="contiguous array of float32"):
        Memory().table([copy(array, array, 1)])
