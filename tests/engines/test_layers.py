"""Any list of layers: the cpu engine against Keras step by step, and the tiles against NumPy."""

from dataclasses import dataclass, replace

import keras
import numba
import numpy as np
import pytest
from engines.cases import SMALL, examples
from hypothesis import given, settings
from hypothesis import strategies as st

from mlprga.engines import keras_engine
from mlprga.engines.cpu import cpu_engine, dropout
from mlprga.engines.cpu.products import TILES, Matrix, products_with
from mlprga.engines.cpu.simd import BLOCK, Blocks
from mlprga.engines.schedule import WARM_UP, rate_at, schedule_for
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.activations import ACTIVATIONS, ActivationFunction
from mlprga.networks.keras_layers import layers_to_logits
from mlprga.networks.layers import Activation, BatchNormalization, Dense, Dropout, Layer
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
    "own penalties": (
        Dense(7, l1=0.01),
        Activation("gelu"),
        Dense(5, 0.02, 0.1),
        Activation("selu"),
        Dense(3, l2=0.3),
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
    layers = LAYERS["own penalties"] if solver == "lbfgs" else LAYERS["normalised inputs"]
    spec = replace(SMALL, solver=solver, max_iter=2, learning_rate_init=0.003)
    ours, theirs = (trained(engine, layers, spec) for engine in (cpu_engine, keras_engine))
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-4)


def test_dropout_takes_the_same_step_as_keras_given_the_same_masks(monkeypatch):
    """Keras is handed the very cells that the cpu engine dropped."""
    layers = (
        Dropout(0.25),
        Dense(7),
        Activation("tanh"),
        Dropout(0.5),
        Dense(5),
        Dropout(0.125),
        Dense(3),
    )
    spec, made, make = (
        replace(SGD, max_iter=1, batch_size=47, learning_rate_init=1.0),
        [],
        cpu_engine.workspace,
    )
    monkeypatch.setattr(
        cpu_engine, "workspace", lambda *given: made.append(make(*given)) or made[0]
    )
    ours, masks = trained(cpu_engine, layers, spec), {}
    # A block of the 9 inputs has room for 16 units, and one of any other layer for one more than its own.
    for place, n_units, room in ((0, 9, 16), (3, 7, 8), (5, 5, 6)):
        cells = made[0].masks[made[0].layers[place]["row"], made[0].layers[place]["mask_place"] :]
        by_row = (
            cells[: 3 * room * BLOCK].reshape(3, room, BLOCK).transpose(0, 2, 1).reshape(-1, room)
        )
        masks[layers[place].rate] = by_row[:47, :n_units]
    monkeypatch.setattr(
        keras.layers.Dropout, "call", lambda self, inputs, training=False: inputs * masks[self.rate]
    )
    np.testing.assert_allclose(ours.weights, trained(keras_engine, layers, spec).weights, atol=1e-5)


def test_a_mask_drops_its_share_and_keeps_the_mean():
    for rate, mask in zip((0.1, 0.5), dropout.masks_for([0.1, 0.5], 100_000, seed=0), strict=True):
        assert (mask == 0).mean() == pytest.approx(rate, abs=0.005) and mask.max() == pytest.approx(
            1 / (1 - rate)
        )


def test_the_cosine_schedule_is_keras_s():
    schedule, standing = schedule_for(
        replace(SMALL, learning_rate="cosine", max_iter=20), n_rows=100
    )
    theirs = keras.optimizers.schedules.CosineDecay(
        0.0, 90, warmup_target=0.02, warmup_steps=WARM_UP * 100
    )
    for step in range(1, 101):
        assert rate_at(schedule, standing, step) == pytest.approx(
            float(theirs(step - 0.5)), abs=1e-8
        )


@dataclass(frozen=True)
class Noise(Layer):
    kind = "noise"


def test_an_engine_refuses_what_it_does_not_know(monkeypatch):
    monkeypatch.setitem(
        ACTIVATIONS, "softplus", ActivationFunction("softplus", lambda sums: np.logaddexp(0, sums))
    )
    spec = replace(SMALL, max_iter=1)
    for engine, layer, message in (
        (cpu_engine, Activation("softplus"), "does not know 'softplus'"),
        (cpu_engine, Noise(), "does not know 'noise'"),
        (keras_engine, Noise(), "no layer here for Noise"),
    ):
        with pytest.raises(ValueError, match=message):
            trained(engine, (Dense(4), layer, Dense(3)), spec)
    for engine in (cpu_engine, keras_engine):
        with pytest.raises(ValueError, match="L-BFGS trains only"):
            trained(engine, LAYERS["normalised after it"], replace(spec, solver="lbfgs"))


@pytest.fixture(scope="module", params=TILES)
def both_products(request):
    combine, correlate = products_with(TILES[request.param])

    @numba.njit(_nrt=False)
    def both(below, n_in, above, n_out, matrix, gradient, n_blocks):
        combine(above, n_out, below, n_in, matrix, n_blocks)
        correlate(gradient, below, n_in, above, n_out, n_blocks)

    return both


@settings(max_examples=150)
@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 9))
def test_tiles_of_every_size_multiply_as_numpy_does(both_products, n_in, n_out, n_blocks):
    random = np.random.default_rng(0)
    inputs, kernel = (
        random.random((n_blocks, n_in, BLOCK), "f4"),
        random.random((n_in, n_out), "f4"),
    )
    outputs, gradient = np.empty((n_blocks, n_out, BLOCK), "f4"), np.empty_like(kernel)
    below, above = (
        Blocks(inputs.ravel(), BLOCK, n_in * BLOCK),
        Blocks(outputs.ravel(), BLOCK, n_out * BLOCK),
    )
    both_products(
        below, n_in, above, n_out, Matrix(kernel.ravel(), 1, n_out), gradient.ravel(), n_blocks
    )
    np.testing.assert_allclose(outputs, np.einsum("bir,io->bor", inputs, kernel), rtol=1e-5)
    np.testing.assert_allclose(gradient, np.einsum("bir,bor->io", inputs, outputs), rtol=1e-5)
