"""`refit` where it meets steps, datasets, schedules and callbacks of the user's `fit`."""

import keras
import keras_tuner as kt
import numpy as np
import pytest
import tensorflow as tf

from mlprga.tuner import EvolutionTuner

X = np.random.default_rng(0).normal(size=(160, 3)).astype("f4")
Y = X.sum(axis=1)
TRAINING = (X[:120], Y[:120])
HELD_OUT = (X[120:], Y[120:])


def build(hp, rate=0.01):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(rate), "mse")
    return model


def searched(folder, hypermodel, *data, **options):
    """The loss falls in each of its 3 epochs, so that `refit` runs as many."""
    tuner = EvolutionTuner(hypermodel, "val_loss", 1, seed=0, directory=folder)
    tuner.search(*data, epochs=3, verbose=0, **options)
    return tuner


def batches(x, y):
    return tf.data.Dataset.from_tensor_slices((x, y)).batch(8)


@pytest.mark.parametrize(
    ("data", "held_out"),
    [(TRAINING, {"validation_data": HELD_OUT}), ((X, Y), {"validation_split": 0.25})],
)
def test_an_epoch_of_so_many_steps_grows_with_the_rows(tmp_path, data, held_out):
    tuner = searched(tmp_path, build, *data, batch_size=8, steps_per_epoch=15, **held_out)
    assert int(tuner.refit().optimizer.iterations) == 3 * 20
    assert int(tuner.refit(X[:80], Y[:80]).optimizer.iterations) == 3 * 10


def test_datasets_of_other_dtypes_are_joined(tmp_path):
    validation = batches(HELD_OUT[0].astype("f8"), HELD_OUT[1])
    tuner = searched(tmp_path, build, batches(*TRAINING), validation_data=validation)
    assert int(tuner.refit().optimizer.iterations) == 3 * 20


def test_the_rates_of_a_callback_that_the_users_fit_appends_are_repeated(tmp_path):
    class Appends(kt.HyperModel):
        def build(self, hp):
            return build(hp)

        def fit(self, hp, model, *args, callbacks, **options):
            halving = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=1e9)
            return model.fit(*args, callbacks=[*callbacks, halving], **options)

    model = searched(tmp_path, Appends(), *TRAINING, validation_data=HELD_OUT).refit()
    assert model.history.history["learning_rate"] == pytest.approx([0.01, 0.01, 0.005])


def test_a_schedule_goes_on_beside_a_callback_that_never_acted(tmp_path):
    schedule = keras.optimizers.schedules.ExponentialDecay(0.01, 5, 0.5)
    idle = [keras.callbacks.ReduceLROnPlateau(patience=9)]
    tuner = searched(
        tmp_path,
        lambda hp: build(hp, schedule),
        *TRAINING,
        validation_data=HELD_OUT,
        callbacks=idle,
    )
    assert float(tuner.refit().optimizer.learning_rate) == pytest.approx(0.01 * 0.5**3)


def test_other_rows_need_their_targets_and_their_weights(tmp_path):
    weights = np.linspace(0, 1, len(X))
    tuner = searched(tmp_path, build, X, Y, sample_weight=weights, validation_split=0.25)
    with pytest.raises(ValueError, match="x without y"):
        tuner.refit(X)
    with pytest.raises(ValueError, match="had a sample_weight"):
        tuner.refit(X, Y)
    as_searched = tuner.refit()(X)
    np.testing.assert_allclose(tuner.refit(X, Y, sample_weight=weights)(X), as_searched)
    assert not np.allclose(tuner.refit(X, Y, sample_weight=None)(X), as_searched)
