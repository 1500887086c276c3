"""Datasets and generators on the compiled engine: it gets the batches that Keras would have."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tuner.both_engines import X, Y, all_arguments, assert_same_fits, classifier

from mlprga.engines.training_set import Halt
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner import EvolutionTuner
from mlprga.tuner.compiled.fit import CompiledFit

pytestmark = pytest.mark.filterwarnings("ignore:.*(ran out|will be ignored)")
WEIGHTS = np.linspace(0.2, 2, len(X))
ENDS = (0, 7, 50, 51, 90)  # the second batch is larger than the engine first plans for


class Augmented(keras.utils.PyDataset):
    """Batches of unequal size, with new noise each time, and new rows after each epoch."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.random = np.random.default_rng(0)
        self.order = np.arange(len(X))

    def __len__(self):
        return len(ENDS) - 1

    def __getitem__(self, index):
        rows = self.order[ENDS[index] : ENDS[index + 1]]
        return X[rows] + self.random.normal(0, 0.3, (len(rows), 3)), Y[rows]

    def on_epoch_end(self):
        self.order = np.roll(self.order, 11)


def endless():
    random = np.random.default_rng(0)
    while True:
        rows = random.choice(len(X), random.integers(5, 40))
        yield X[rows], Y[rows], WEIGHTS[rows]


def shuffled(*parts):
    tf.random.set_seed(0)  # on which the shuffle depends too
    return tf.data.Dataset.from_tensor_slices(parts or (X, Y)).shuffle(90, seed=1).batch(40)


def two_inputs():
    keras.utils.set_random_seed(0)
    inputs = {
        "word": keras.Input((1,), dtype="int32", name="word"),
        "numbers": keras.Input((3,), name="numbers"),
    }
    embedded = layers.Flatten()(layers.Embedding(4, 2)(inputs["word"]))
    joined = layers.Concatenate()([embedded, inputs["numbers"]])
    model = keras.Model(inputs, layers.Dense(2, "softmax")(joined))
    model.compile("adam", "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
    return model


def with_dict_inputs():
    data = shuffled({"word": np.arange(90) % 4, "numbers": X}, Y, WEIGHTS)
    return two_inputs(), {"x": data, "validation_data": data}


def running_out():
    model = classifier()
    model.run_eagerly = True  # in a graph, Keras 3.13 counts the step that finds no batch
    return model, {"x": shuffled().filter(lambda x, y: True), "steps_per_epoch": 3}


def with_sequences():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3, 1)), layers.Dense(4, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model, {"x": shuffled(X[..., None], np.digitize(X, [-1, 0, 1]))}


CASES = {
    "a dataset of dicts": with_dict_inputs,
    "a repeated dataset": lambda: (
        classifier(),
        {
            "x": shuffled().repeat(),
            "steps_per_epoch": 4,
            "class_weight": {0: 0.5, 1: 2.0},
            "validation_data": shuffled(),
            "validation_steps": 2,
            "validation_freq": 2,
        },
    ),
    "a dataset of unknown length that runs out": running_out,
    "labels for each step": with_sequences,
    "a PyDataset": lambda: (
        classifier(keras.optimizers.Nadam(0.02)),
        {"x": Augmented(), "class_weight": {1: 3.0}, "validation_data": Augmented()},
    ),
    "a generator": lambda: (
        classifier(),
        {"x": endless(), "steps_per_epoch": 5, "validation_data": (X, Y), "validation_steps": 4},
    ),
    "arrays in steps": lambda: (
        classifier(),
        {
            "x": X,
            "y": Y,
            "batch_size": 20,
            "shuffle": False,
            "steps_per_epoch": 3,
            "validation_data": (batch for batch in itertools.islice(endless(), 4)),
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_stream_trains_as_under_keras(name):
    def case():
        model, arguments = CASES[name]()
        return model, arguments | {"epochs": 4}

    assert not assert_same_fits(case, is_guarded="dict" in name or "generator" in name)


@pytest.mark.slow
def test_keras_repeats_an_epoch_that_has_a_batch_of_another_shape():
    def case():
        keras.utils.set_random_seed(0)
        pooled = [layers.Dense(4, "tanh"), layers.GlobalAveragePooling1D(), layers.Dense(1)]
        model = keras.Sequential([keras.Input((None, 1)), *pooled])
        model.compile("adam", "mse")
        given = {"x": X[..., None], "y": Y, "shuffle": False, "epochs": 3, "validation_freq": 2}
        return model, given | {"validation_data": shuffled(X[:, :2, None], Y)}

    assert assert_same_fits(case) == [
        "validation_data or batches of another shape than the first rows"
    ]


def batches_for_keras(data):
    """The first x's that Keras's look at some data, and then its training, would get."""
    if isinstance(data, keras.utils.PyDataset):
        return [data[index][0] for index in (0, 1, 0, 1)]
    return [np.asarray(batch[0]) for batch in itertools.islice(data, 3)]


@pytest.mark.parametrize("make", [Augmented, endless, shuffled])
def test_a_refused_model_leaves_keras_the_same_batches(make):
    model = keras.Sequential([keras.Input((3,)), layers.Lambda(abs), layers.Dense(1)])
    model.compile("adam", "mse")
    arguments = all_arguments(model, x=make())
    with pytest.raises(Unsupported, match="Lambda"):
        CompiledFit(model, arguments)
    for left, fresh in zip(
        batches_for_keras(arguments["x"]), batches_for_keras(make()), strict=True
    ):
        np.testing.assert_array_equal(left, fresh)


def test_a_long_stream_is_read_a_few_megabytes_ahead_and_may_reuse_its_arrays():
    n_read = 0
    rows = np.zeros((100_000, 3), "f4")
    labels = np.zeros(len(rows))
    read_at_each_run = []

    def large():
        nonlocal n_read
        while True:
            n_read += 1
            labels[:] = n_read > 3
            yield rows, labels

    def dispatch(task):
        read_at_each_run.append(n_read)
        return task()

    model = classifier(keras.optimizers.SGD(0.0))  # whose output is 0.5, which counts as class 0
    fit = CompiledFit(model, all_arguments(model, x=large(), steps_per_epoch=12))
    assert fit.run(0, Halt(), dispatch).history["accuracy"] == [0.25]
    assert np.diff([0, *read_at_each_run]).max() <= 3


@pytest.mark.parametrize(
    ("cause", "given"),
    [
        ("not in batches", lambda: {"x": shuffled().unbatch()}),
        ("tensors of numbers", lambda: {"x": shuffled(X.astype(str), Y)}),
        ("class_weight with a generator", lambda: {"x": endless(), "class_weight": {0: 2.0}}),
        ("validation_split beside", lambda: {"x": Augmented(), "validation_split": 0.2}),
        ("NaN", lambda: {"x": shuffled(np.where(X > 2, np.nan, X), Y)}),
        ("differ in length", lambda: {"x": ((X, Y[:9]) for _ in range(3))}),
    ],
)
def test_other_streams_are_refused_by_name(cause, given):
    model = classifier()
    with pytest.raises(Unsupported, match=cause):
        CompiledFit(model, all_arguments(model, **given())).run(0, Halt())


@pytest.mark.parametrize(
    ("cause", "given"),
    [
        ("several axes", {"y": np.zeros((90, 3)), "sample_weight": WEIGHTS}),
        ("y of shape", {"y": np.zeros((90, 1, 3))}),
    ],
)
def test_what_keras_would_broadcast_over_a_sequence_is_refused(cause, given):
    model, _ = with_sequences()
    with pytest.raises(Unsupported, match=cause):
        CompiledFit(model, all_arguments(model, x=X[..., None], **given))


@pytest.mark.slow
def test_a_search_says_when_keras_takes_over_from_a_stream(tmp_path):
    tuner = EvolutionTuner(lambda hp: classifier(), "val_loss", 1, directory=tmp_path)
    gaps = shuffled(np.where(X > 2, [np.inf, 0, 0], X), Y)
    with pytest.warns(UserWarning, match="NaN or infinite values in x"):
        tuner.search(Augmented(workers=2), validation_data=gaps, epochs=2, verbose=0)
    assert tuner.history_[["engine", "n_epochs"]].to_numpy().tolist() == [["keras", 2]]
