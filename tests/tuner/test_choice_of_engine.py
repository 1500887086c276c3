"""engine="auto" leaves a model to Keras where Keras would train it sooner."""

import warnings

import keras
import numpy as np
import pytest

from mlprga.networks.graph import chain
from mlprga.networks.network import perceptron
from mlprga.tuner import EvolutionTuner
from mlprga.tuner.compiled import fit, speed

SMALL = chain(30, perceptron((64, 64, 1), "relu"))
LARGE = chain(784, perceptron((1024, 1024, 1), "relu"))


@pytest.mark.parametrize(
    ("graph", "batch_size", "n_cores", "n_side_by_side", "has_gpu", "is_keras"),
    [
        (SMALL, 32, 64, 1, False, False),
        (SMALL, 32, 2, 2, True, False),
        (LARGE, 32, 2, 1, False, False),  # measured: Keras's optimizer is the slower
        (LARGE, 512, 2, 2, False, False),
        (LARGE, 512, 2, 1, False, True),  # measured: Keras has both cores
        (LARGE, 512, 2, 2, True, True),
    ],
)
def test_only_a_large_model_goes_to_keras(
    monkeypatch, graph, batch_size, n_cores, n_side_by_side, has_gpu, is_keras
):
    monkeypatch.setattr(speed, "keras_sees_a_gpu", lambda: has_gpu)
    assert speed.is_keras_sooner(graph, batch_size, 1000, n_cores, n_side_by_side) == is_keras


@pytest.mark.parametrize(("engine", "expected"), [("auto", "keras"), ("cpu", "cpu")])
def test_auto_then_takes_keras_without_a_warning(tmp_path, monkeypatch, engine, expected):
    def build(hp):
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    monkeypatch.setattr(fit, "is_keras_sooner", lambda *arguments: True)
    tuner = EvolutionTuner(build, "loss", 1, engine=engine, directory=tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training with Keras")
        tuner.search(np.ones((8, 2)), np.ones(8), verbose=0)
    assert tuner.history_["engine"].tolist() == [expected]
