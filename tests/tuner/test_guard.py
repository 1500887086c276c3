"""With a reader broken on purpose, the check against Keras keeps the model off the engine."""

import keras
import numpy as np
import pandas as pd
import pytest
from tuner.both_engines import all_arguments

from mlprga.networks.layers import Dropout
from mlprga.tuner import EvolutionTuner
from mlprga.tuner.compiled import fit, guard, losses

x = np.random.default_rng(0).normal(size=(120, 4)).astype("f4")
y = 20 * x[:, 0]


def build(hp):
    layers = [keras.layers.Dense(hp.Int("units", 4, 32), hp.Choice("activation", ["relu", "tanh"]))]
    layers += [
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(hp.Float("dropout", 0.1, 0.5)),
    ]
    model = keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(1)])
    model.compile(
        keras.optimizers.SGD(0.01, momentum=0.9), keras.losses.Huber(10.0), metrics=["mae"]
    )
    return model


def searched(folder, max_trials=1, **settings):
    tuner = EvolutionTuner(build, "val_loss", max_trials, seed=0, directory=folder, **settings)
    tuner.search(x, y, validation_split=0.25, epochs=2, shuffle=False, verbose=0)
    return tuner.history_


def without_momentum(optimizer, read=fit.read_optimizer):
    settings = read(optimizer)
    return settings._replace(of_rule=settings.of_rule._replace(momentum=0.0))


def with_squared_errors(*arguments, read=fit.read_metrics):
    def squared_error(y, predicted, weights):
        return np.square(y - predicted).mean()

    return [each._replace(formula=squared_error) for each in read(*arguments)]


BREAKS = {
    "loss": (losses, "settings_of", lambda *arguments: {}),
    "mae": (fit, "read_metrics", with_squared_errors),
    "the new": (fit, "read_optimizer", without_momentum),
    "dropout": (Dropout, "from_keras", lambda layer: None),
}


@pytest.mark.parametrize("what", BREAKS)
def test_what_the_reader_gets_wrong_trains_with_keras(tmp_path, monkeypatch, what):
    monkeypatch.setattr(*BREAKS[what])
    with pytest.warns(UserWarning, match=f"the engine and Keras differed in (val_loss|{what})"):
        ours = searched(tmp_path / "auto")
    pd.testing.assert_frame_equal(
        ours.drop(columns="n_epochs"), searched(tmp_path, engine="keras").drop(columns="n_epochs")
    )


def test_each_kind_is_checked_once_and_the_check_changes_no_trial(tmp_path, monkeypatch):
    checked, keras_fit = [], keras.Model.fit
    monkeypatch.setattr(keras.Model, "fit", lambda *a, **k: checked.append(1) or keras_fit(*a, **k))
    guarded = searched(tmp_path / "guarded", 8, engine="cpu")
    assert len(checked) == guarded["activation"].nunique() == 2
    monkeypatch.setattr(guard.Guard, "check", lambda *arguments: None)
    pd.testing.assert_frame_equal(guarded, searched(tmp_path, 8, engine="cpu"), check_exact=True)


def test_dropout_is_switched_off_inside_wrappers_and_cells_and_then_on_again():
    recurrent = keras.layers.GRU(2, dropout=0.3, recurrent_dropout=0.2, return_sequences=True)
    both_ways = keras.layers.Bidirectional(recurrent)
    dropout = keras.layers.Dropout(0.4)
    layers = [both_ways, keras.layers.TimeDistributed(dropout), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((2, 2)), *layers])
    model.compile("sgd", "mse")
    arguments = all_arguments(model, x=x.reshape(-1, 2, 2), y=x[:, :2, None])
    guard.Guard().check(model, arguments, fit.CompiledFit(model, arguments))
    cell = both_ways.backward_layer.cell
    assert (cell.dropout, cell.recurrent_dropout, dropout.rate) == (0.3, 0.2, 0.4)
