"""With the reader broken on purpose, the check against Keras still keeps a wrong model off the engine."""

import keras
import numpy as np
import pandas as pd
import pytest

from mlprga.tuner import EvolutionTuner
from mlprga.tuner.compiled import chain, fit, guard, losses, metrics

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
    settings, *rest = read(optimizer)
    return settings._replace(momentum=0.0), *rest


def without_dropout(layer, read=chain._read_layer):
    return ([], []) if isinstance(layer, keras.layers.Dropout) else read(layer)


BREAKS = {
    "loss": (losses, "settings_of", lambda *arguments: {}),
    "mae": (metrics, "_formula", lambda metric: metrics._squared_error),
    "the new": (fit, "read_optimizer", without_momentum),
    "dropout": (chain, "_read_layer", without_dropout),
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
    checked, difference = [], guard._difference
    monkeypatch.setattr(
        guard, "_difference", lambda model, *rest: checked.append(1) or difference(model, *rest)
    )
    guarded = searched(tmp_path / "guarded", 8, engine="cpu")
    assert len(checked) == guarded["activation"].nunique() == 2
    monkeypatch.setattr(guard.Guard, "check", lambda *arguments: None)
    pd.testing.assert_frame_equal(guarded, searched(tmp_path, 8, engine="cpu"), check_exact=True)
