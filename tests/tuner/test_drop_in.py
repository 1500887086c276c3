"""What works under KerasTuner, or under Keras's own `fit`, works here with the same meaning."""

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers

from mlprga.tuner import EvolutionTuner

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Training with Keras")]
x = np.random.default_rng(0).normal(2, 3, size=(64, 4)).astype("f4")
y = (x[:, :1] > 2).astype("f4")


def build(hp, metrics=()):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(1, "sigmoid")])
    model.compile(
        keras.optimizers.SGD(hp.Float("rate", 1e-3, 1, sampling="log")),
        "binary_crossentropy",
        metrics=list(metrics),
    )
    return model


def searched(folder, hypermodel, objective="loss", fit=(), max_trials=1, seed=0, **settings):
    tuner = EvolutionTuner(hypermodel, objective, max_trials, seed, directory=folder, **settings)
    tuner.search(x, y, **{"epochs": 3, "shuffle": False, "verbose": 0} | dict(fit))
    return tuner


def assert_as_with_keras(folder, make_hypermodel, **settings):
    ours = searched(folder / "auto", make_hypermodel(), **settings)
    theirs = searched(folder / "keras", make_hypermodel(), engine="keras", **settings)
    columns = ["score", "n_epochs"]
    pd.testing.assert_frame_equal(ours.history_[columns], theirs.history_[columns], rtol=1e-3)
    return ours


def test_a_block_that_is_called_with_training_false(tmp_path):
    def with_block(hp):
        block = keras.Sequential(
            [keras.Input((4,)), layers.Dense(8, use_bias=False), layers.BatchNormalization()]
        )
        inputs = keras.Input((4,))
        model = keras.Model(inputs, layers.Dense(1)(block(inputs, training=False)))
        model.compile(keras.optimizers.Adam(hp.Fixed("rate", 0.02)), "mse")
        return model

    assert_as_with_keras(tmp_path, lambda: with_block)


def test_trials_that_share_a_layer_carry_its_training_on(tmp_path):
    def sharing():
        trunk = layers.Dense(1, kernel_initializer="zeros")

        def with_trunk(hp):
            hp.Int("attempt", 1, 3)
            model = keras.Sequential([keras.Input((4,)), keras.Sequential([trunk])])
            model.compile(keras.optimizers.SGD(0.01), "mse")
            return model

        return with_trunk

    assert_as_with_keras(tmp_path, sharing, max_trials=3, prune=False)


def test_keras_global_limit_on_epochs(tmp_path):
    before = keras.config.max_epochs()
    keras.config.set_max_epochs(2)
    try:
        tuner = assert_as_with_keras(tmp_path, lambda: build)
    finally:
        keras.config.set_max_epochs(before)
    assert tuner.history_["n_epochs"].tolist() == [2]


class OwnFit(kt.HyperModel):
    """It refills one array for each trial, and goes back to the best weights itself."""

    weights = np.ones(len(y), "f4")

    def build(self, hp):
        return build(hp)

    def fit(self, hp, model, x, y, callbacks, **options):
        self.weights[y[:, 0] == 1] = hp.Choice("weight", [0.1, 1.0, 3.0, 10.0])
        stopping = keras.callbacks.EarlyStopping("loss", restore_best_weights=True)
        history = model.fit(
            x, y, sample_weight=self.weights, callbacks=[*callbacks, stopping], **options
        )
        assert all(map(np.array_equal, stopping.best_weights, model.get_weights()))
        model.set_weights(stopping.best_weights)
        return history


def test_a_fit_of_the_users_gets_its_own_arrays_and_keras_list_of_weights(tmp_path):
    ours = assert_as_with_keras(tmp_path, OwnFit, max_trials=4, prune=False).history_
    assert set(ours["engine"]) == {"cpu"} and ours["score"].notna().all()


@pytest.mark.parametrize("seed", range(3))
def test_each_choice_that_fit_defines_is_tried_once(tmp_path, seed):
    class Batched(kt.HyperModel):
        def build(self, hp):
            return build(kt.HyperParameters())

        def fit(self, hp, model, *args, **options):
            return model.fit(*args, batch_size=hp.Choice("size", [4, 8, 16, 32]), **options)

    tuner = searched(tmp_path, Batched(), max_trials=4, seed=seed)
    assert sorted(tuner.history_["size"]) == [4, 8, 16, 32]


def test_a_seeded_search_is_the_same_at_any_verbose_and_n_jobs(tmp_path):
    def history(verbose, n_jobs):
        folder = tmp_path / str(verbose)
        tuner = searched(folder, build, max_trials=12, n_jobs=n_jobs, fit={"verbose": verbose})
        return tuner.history_

    silent = history(verbose=0, n_jobs=1)
    pd.testing.assert_frame_equal(silent, history(verbose=1, n_jobs=2), check_exact=True)
    pd.testing.assert_frame_equal(silent, history(verbose=2, n_jobs=3), check_exact=True)


def test_keras_own_seed_settles_a_search(tmp_path):
    def scores(number, seed):
        keras.utils.set_random_seed(seed)
        tuner = searched(tmp_path / str(number), build, max_trials=2, seed=None)
        return tuner.history_["score"].tolist()

    assert scores(0, 7) == scores(1, 7) != scores(2, 8)


def test_the_winner_of_a_list_of_objectives_and_its_epoch_are_keras_tuners(tmp_path):
    curves = {
        "timid": ([1.0], [0.02]),
        "balanced": ([0.95, 0.9], [0.1, 0.9]),
        "eager": ([0.3], [1.0]),
    }

    def best_two(kind):
        class Scored(kind):
            def run_trial(self, trial, **options):
                history = keras.callbacks.History()
                chosen = curves[trial.hyperparameters.Choice("model", list(curves))]
                history.history = dict(zip(("precision", "recall"), chosen, strict=True))
                return history

        objectives = [kt.Objective("precision", "max"), kt.Objective("recall", "max")]
        tuner = Scored(
            objective=objectives, max_trials=3, seed=1, directory=tmp_path / kind.__name__
        )
        tuner.search(verbose=0)
        return [
            (each.hyperparameters["model"], each.score, each.best_step)
            for each in tuner.oracle.get_best_trials(2)
        ]

    expected = [("balanced", -1.8, 1), ("eager", -1.3, 0)]
    assert best_two(EvolutionTuner) == best_two(kt.RandomSearch) == expected


@pytest.mark.parametrize("engine", ["cpu", "keras"])
def test_the_model_of_summed_objectives_has_its_score_and_n_weights_is_not_added(tmp_path, engine):
    objectives = ["val_loss", "val_accuracy", "n_weights"]
    fit = {"validation_data": (x, y)}
    tuner = searched(
        tmp_path, lambda hp: build(hp, ["accuracy"]), objectives, fit, max_trials=2, engine=engine
    )
    loss, accuracy = tuner.get_best_models()[0].evaluate(x, y, verbose=0)
    assert tuner.oracle.get_best_trials()[0].score == pytest.approx(loss - accuracy, abs=1e-5)


def test_a_metric_that_is_an_array_can_be_the_objective(tmp_path):
    def with_f1(hp):
        return build(hp, [keras.metrics.F1Score(threshold=0.5)])

    tuner = searched(
        tmp_path, with_f1, kt.Objective("val_f1_score", "max"), {"validation_data": (x, y)}
    )
    _, f1 = tuner.get_best_models()[0].evaluate(x, y, verbose=0)
    assert tuner.history_["score"][0] == pytest.approx(np.mean(f1))


def test_a_tensor_of_strings_is_cut_into_folds_and_refitted(tmp_path):
    def of_words(hp):
        given = keras.Input((), dtype="string")
        bag = layers.TextVectorization(vocabulary=["good", "bad"], output_mode="multi_hot")(given)
        model = keras.Model(given, layers.Dense(1, "sigmoid", kernel_initializer="zeros")(bag))
        model.compile(
            keras.optimizers.SGD(hp.Fixed("rate", 1.0)), "binary_crossentropy", metrics=["accuracy"]
        )
        return model

    words = tf.constant(["good fine", "bad poor"] * 16)
    labels = np.array([1.0, 0.0] * 16)
    tuner = EvolutionTuner(of_words, "val_accuracy", 1, cv=2, directory=tmp_path)
    tuner.search(words, labels, verbose=0)
    assert tuner.history_["score"].tolist() == [1]
    assert tuner.refit().evaluate(words, labels, verbose=0)[1:] == [1]


def test_refit_on_a_repeated_dataset_learns_from_the_validation_rows(tmp_path):
    def rows(column):
        one_hot = np.eye(4, dtype="f4")[[column] * 16]
        return tf.data.Dataset.from_tensor_slices((one_hot, np.ones(16, "f4"))).batch(8)

    def from_zero(hp):
        model = keras.Sequential(
            [keras.Input((4,)), layers.Dense(1, use_bias=False, kernel_initializer="zeros")]
        )
        model.compile(keras.optimizers.SGD(hp.Fixed("rate", 0.05)), "mse")
        return model

    tuner = EvolutionTuner(from_zero, "val_loss", 1, directory=tmp_path)
    tuner.search(rows(0).repeat(), steps_per_epoch=2, validation_data=rows(1), epochs=1, verbose=0)
    weights = tuner.refit().get_weights()[0][:, 0]
    after_two_steps = 1 - 0.9**2
    np.testing.assert_allclose(weights, [after_two_steps, after_two_steps, 0, 0], rtol=1e-5)
