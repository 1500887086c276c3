"""Convolutions and pooling against Keras, in random models of one, two and three axes."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from tuner.both_engines import assert_trains_as_under_keras

from mlprga.tuner.compiled.model import EngineModel

SHAPES = [(30, 2), (14, 11, 3), (7, 6, 8, 1)]


def random_case(seed):
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    shape = SHAPES[seed % 3]
    n_axes = len(shape) - 1

    def pick(*options):
        return options[random.integers(len(options))]

    def sizes(most):
        return tuple(random.integers(1, most + 1, n_axes).tolist())

    def layer(stem, *arguments, **options):
        return getattr(layers, f"{stem}{n_axes}D")(*arguments, **options)

    def convolution(*paddings):
        # TensorFlow has no gradient for a dilated convolution of three axes on a CPU.
        spacing = pick({"strides": sizes(2)}, {"dilation_rate": sizes(2 if n_axes < 3 else 1)})
        options = {"padding": pick(*paddings), "use_bias": pick(True, False)} | spacing
        return layer(
            "Conv", int(random.integers(1, 9)), sizes(3), activation=pick("relu", "tanh"), **options
        )

    pool = ("MaxPooling", "AveragePooling")[seed // 3 % 2]
    last = [
        layers.Flatten(),
        layer("GlobalMaxPooling"),
        layer("GlobalAveragePooling", keepdims=True),
    ]
    model = keras.Sequential(
        [
            keras.Input(shape),
            convolution("valid", "same"),
            layer(pool, sizes(2), pick(None, sizes(2)), pick("valid", "same")),
            convolution("same", "causal" if n_axes == 1 else "same"),
            layer(pool, sizes(3), sizes(2), "same"),
            last[seed // 2 % 3],
            layers.Flatten(),
            layers.Dense(1),
        ]
    )
    model.compile(keras.optimizers.SGD(0.03, momentum=0.5), "mse")
    x = random.normal(size=(50, *shape))
    x[:, : shape[0] // 2] = 1  # so that cells tie for the greatest
    fit = {"epochs": 2, "batch_size": 18, "validation_split": 0.2, "shuffle": False, "verbose": 0}
    return model, fit | {"x": x, "y": random.normal(size=50)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_random_model_trains_as_under_keras(seed):
    # In a graph on oneDNN, TensorFlow's gradient for seed 2 differs from its own eager one.
    assert_trains_as_under_keras(lambda: random_case(seed), run_eagerly=True)


@settings(max_examples=25)
@given(st.integers(0, 999))
def test_a_random_model_predicts_as_keras_does(seed):
    model, arguments = random_case(seed)
    x = arguments["x"][:3].astype("f4")
    ours = EngineModel(model, [x.shape[1:]])
    np.testing.assert_allclose(ours.graph.predict([x], ours.weights)[0], model(x), atol=1e-5)
