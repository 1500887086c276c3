"""`tuner.ensemble()`, held to the mean of its members' own predictions."""

import shutil
import warnings
from pathlib import Path

import keras
import keras_tuner as kt
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from sklearn.metrics import log_loss

from mlprga.search.greedy import pick_greedily
from mlprga.tuner import EvolutionTuner
from mlprga.tuner.held_out import read_fits

pytestmark = [
    pytest.mark.filterwarnings("ignore:Training with Keras"),
    pytest.mark.filterwarnings("ignore:Skipping variable loading"),
]
RANDOM = np.random.default_rng(0)
x = RANDOM.normal(size=(200, 4)).astype("f4")
value = x[:, 0] * x[:, 1] + x[:, 2]
label = np.digitize(value + RANDOM.normal(size=200), [-0.5, 0.5])
FIT = {"epochs": 5, "verbose": 0}


def hidden(hp):
    return layers.Dense(hp.Int("units", 8, 32), "tanh", kernel_regularizer="l2")


def adam(hp):
    return keras.optimizers.Adam(hp.Float("rate", 0.02, 0.1, sampling="log"))


def classifier(hp, from_logits=False):
    output = layers.Dense(3, None if from_logits else "softmax")
    model = keras.Sequential([keras.Input((4,)), hidden(hp), output])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=from_logits)
    model.compile(adam(hp), loss, metrics=["accuracy"])
    return model


def regressor(hp):
    scaler = layers.Normalization()
    scaler.adapt(3 * x + 1)
    model = keras.Sequential([keras.Input((4,)), scaler, hidden(hp), layers.Dense(1)])
    model.compile(adam(hp), "mse")
    return model


def searched(folder, build=classifier, data=(x, label), fit=None, **settings):
    settings = {"max_trials": 7, "seed": 0, "prune": False} | settings
    tuner = EvolutionTuner(build, "val_loss", directory=folder, **settings)
    usual = {} if tuner.cv else {"validation_split": 0.3}
    tuner.search(*data, **FIT, **usual if fit is None else fit)
    return tuner


def by_hand(tuner, inputs=x):
    """The mean of what `get_best_models` gives for the members, by their shares."""
    members = [tuner.load_model(tuner.oracle.get_trial(each)) for each in tuner.ensemble_.trial_id]
    shares = tuner.ensemble_["share"].to_numpy("f4")
    return keras.tree.map_structure(
        lambda *outputs: np.average(outputs, axis=0, weights=shares),
        *(model(inputs) for model in members),
    )


def assert_close(first, second):
    keras.tree.map_structure(
        lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), first, second
    )


@pytest.fixture(scope="module")
def tuner(tmp_path_factory):
    return searched(tmp_path_factory.mktemp("tuner"))


def test_greedy_picks_by_hand():
    options = {"high": np.array([4.0]), "low": np.array([-2.0]), "far": np.array([9.0])}
    assert pick_greedily(options, lambda mean: abs(mean[0]), 3) == (["low", "high", "low"], 0)
    assert pick_greedily(options, lambda mean: abs(mean[0]), 2, ["far"]) == (["far", "low"], 3.5)


def test_it_is_the_mean_of_its_members_and_evaluates_without_their_penalties(tuner):
    model = tuner.ensemble()
    members = tuner.ensemble_
    assert len(members) > 1 and members["share"].sum() == pytest.approx(1)
    assert members["trial_id"][0] == tuner.oracle.get_best_trials()[0].trial_id
    assert_close(model(x), by_hand(tuner))
    loss, accuracy = model.evaluate(x, label, verbose=0)
    assert loss == pytest.approx(log_loss(label, by_hand(tuner)), rel=1e-4)
    assert accuracy == pytest.approx(np.mean(by_hand(tuner).argmax(axis=1) == label))


def test_members_are_chosen_by_their_loss_on_the_validation_rows(tuner):
    tuner.ensemble(size=4)
    ids = [trial.trial_id for trial in tuner.oracle.get_best_trials(7)]
    predicted = [np.array(model(x[140:])) for model in tuner.get_best_models(7)]
    picks = [0, 1]  # a sixth of the trials, rounded up
    while len(picks) < 4:
        means = [np.mean([predicted[i] for i in [*picks, new]], axis=0) for new in range(7)]
        picks.append(np.argmin([log_loss(label[140:], mean) for mean in means]))
    expected = {ids[pick]: picks.count(pick) / 4 for pick in picks}
    assert dict(zip(tuner.ensemble_["trial_id"], tuner.ensemble_["share"], strict=True)) == expected


def test_it_is_of_stock_layers_and_saves_loads_and_trains_on(tuner, tmp_path):
    model = tuner.ensemble(size=3)
    assert all(type(each).__module__.startswith("keras.") for each in model._flatten_layers())
    model.save(tmp_path / "ensemble.keras")
    with warnings.catch_warnings(action="error", category=UserWarning):
        loaded = keras.saving.load_model(tmp_path / "ensemble.keras")
    assert_close(loaded(x), model(x))
    assert np.isfinite(loaded.train_on_batch(x, label)).all()


def test_a_size_of_one_is_the_winner(tuner):
    assert_close(tuner.ensemble(size=1)(x), tuner.get_best_models()[0](x))
    with pytest.raises(ValueError, match="size"):
        tuner.ensemble(size=0)
    with pytest.raises(TypeError, match="refit=True"):
        tuner.ensemble(epochs=3)


def test_a_reopened_directory_gives_the_same_without_the_data(tuner):
    again = EvolutionTuner(classifier, "val_loss", 7, 0, directory=tuner.directory)
    assert_close(again.ensemble()(x), tuner.ensemble()(x))


def test_trials_that_kept_no_predictions_give_the_plain_mean_of_the_best(tuner, tmp_path):
    shutil.copytree(tuner.directory, tmp_path / "copy")
    for path in Path(tmp_path).rglob("fit_*.npz"):
        path.unlink()
    again = EvolutionTuner(classifier, "val_loss", 7, 0, directory=tmp_path / "copy")
    assert_close(again.ensemble()(x), np.mean([each(x) for each in tuner.get_best_models(2)], 0))


def test_refitted_members_are_what_refit_gives(tuner):
    assert_close(tuner.ensemble(size=1, refit=True)(x), tuner.refit()(x))
    assert not np.allclose(tuner.ensemble(size=2, refit=True)(x), by_hand(tuner), atol=1e-3)


def test_a_useless_trial_is_no_member_for_being_small(tmp_path):
    def build(hp):
        units = hp.Choice("units", [1, 24, 25, 26, 27, 28, 29])
        model = keras.Sequential([keras.Input((4,)), layers.Dense(units, "tanh"), layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.05 if units > 1 else 0.0), "mse")
        return model

    tuner = EvolutionTuner(build, ["val_loss", "n_weights"], 7, 0, directory=tmp_path)
    tuner.search(x, value, validation_split=0.3, **FIT)
    tuner.ensemble(size=4)
    assert 1 in set(tuner.pareto_front_["units"])
    best_two = tuner.history_.nsmallest(2, "val_loss")
    assert list(tuner.ensemble_["trial_id"][:2]) == list(best_two["trial_id"])


def test_before_a_search_it_says_so(tmp_path):
    with pytest.raises(ValueError, match="Call search first"):
        EvolutionTuner(classifier, "val_loss", directory=tmp_path).ensemble()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "y"), [(lambda hp: classifier(hp, from_logits=True), label), (regressor, value)]
)
def test_logits_and_values(tmp_path, build, y):
    tuner = searched(tmp_path, build, (x, y))
    assert_close(tuner.ensemble()(x), by_hand(tuner))


@pytest.mark.slow
def test_sigmoids_under_a_categorical_loss_are_scored_as_keras_scored_the_trial(tmp_path):
    def build(hp):
        model = keras.Sequential([keras.Input((4,)), layers.Dense(3, "sigmoid")])
        model.compile(adam(hp), "sparse_categorical_crossentropy")
        return model

    tuner = searched(tmp_path, build)
    assert_close(tuner.ensemble()(x), by_hand(tuner))
    tuner.ensemble(size=1).save(tmp_path / "winner.keras")
    loss = keras.saving.load_model(tmp_path / "winner.keras").evaluate(x[140:], label[140:], 60, 0)
    assert loss == pytest.approx(tuner.oracle.get_best_trials()[0].score, rel=1e-4)


@pytest.mark.slow
def test_with_cv_each_member_brings_its_folds_and_predicted_only_held_out_rows(tmp_path):
    folds = [(np.arange(100), np.arange(100, 200)), (np.arange(100, 200), np.arange(100))]
    tuner = searched(tmp_path, cv=folds, max_trials=4)
    model = tuner.ensemble(size=3)
    total = 0
    for member in tuner.ensemble_.itertuples():
        fits = read_fits(tuner.get_trial_dir(member.trial_id))
        for number, (_, held_out) in enumerate(folds):
            network = model.get_layer(f"trial_{member.trial_id}_fit_{number}")
            assert_close(network(x[held_out]), fits[number].predicted.outputs[0])
            accuracy = np.mean(np.argmax(network(x[held_out]), axis=1) == label[held_out])
            assert accuracy > 0.4
            total += member.share / 2 * network(x)
    assert_close(model(x), total)


def two_ways(hp):
    inputs = {name: keras.Input((2,), name=name) for name in ("left", "right")}
    shared = hidden(hp)(layers.Concatenate()(list(inputs.values())))
    outputs = [
        layers.Dense(1, name="value")(shared),
        layers.Dense(3, "softmax", name="kind")(shared),
    ]
    model = keras.Model(inputs, outputs)
    losses = {"value": "mse", "kind": "sparse_categorical_crossentropy"}
    model.compile(adam(hp), losses, loss_weights={"value": 0.3, "kind": 1.0})
    return model


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cpu", "keras"])
def test_several_inputs_and_outputs(tmp_path, engine):
    inputs = {"left": x[:, :2], "right": x[:, 2:]}
    targets = {"value": value, "kind": label}
    tuner = searched(tmp_path, two_ways, (inputs, targets), engine=engine, max_trials=3)
    model = tuner.ensemble()
    values, kinds = by_hand(tuner, inputs)
    assert_close(model(inputs), [values, kinds])
    expected = 0.3 * np.mean((values[:, 0] - value) ** 2) + log_loss(label, kinds)
    assert model.evaluate(inputs, targets, verbose=0)[0] == pytest.approx(expected, rel=1e-4)
    (fit,) = read_fits(tuner.get_trial_dir(tuner.ensemble_["trial_id"][0]))
    assert_close(fit.predicted.outputs, [each[140:] for each in tuner.get_best_models()[0](inputs)])


class Subclassed(keras.Model):
    def __init__(self, hp):
        super().__init__()
        self.hidden = hidden(hp)
        self.last = layers.Dense(1)

    def call(self, inputs):
        return self.last(self.hidden(inputs))


class CompilesInFit(kt.HyperModel):
    def build(self, hp):
        return Subclassed(hp)

    def fit(self, hp, model, *args, **options):
        model.compile(adam(hp), "mse")
        return model.fit(*args, **options)


@pytest.mark.slow
def test_a_subclassed_model_on_datasets_that_is_compiled_in_fit(tmp_path):
    train, held_out = (
        tf.data.Dataset.from_tensor_slices((x[rows], value[rows])).batch(32)
        for rows in (slice(140), slice(140, None))
    )
    fit = {"validation_data": held_out}
    tuner = searched(tmp_path, CompilesInFit(), (train,), fit, max_trials=3)
    model = tuner.ensemble()
    assert_close(model(x), by_hand(tuner))
    expected = np.mean((by_hand(tuner)[140:, 0] - value[140:]) ** 2)
    assert model.evaluate(held_out, verbose=0) == pytest.approx(expected, rel=1e-4)


class ScalesInFit(kt.HyperModel):
    def build(self, hp):
        return classifier(hp)

    def fit(self, hp, model, x, y, **options):
        return model.fit(x * hp.Float("scale", 0.5, 2), y, **options)


@pytest.mark.slow
def test_trials_that_were_given_other_rows_are_not_averaged(tmp_path):
    tuner = searched(tmp_path, ScalesInFit(), max_trials=3)
    with pytest.warns(UserWarning, match="the winner alone"):
        assert_close(tuner.ensemble()(x), tuner.get_best_models()[0](x))
