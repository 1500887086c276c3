"""The compiled engine against Keras's own `fit`, epoch by epoch."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, losses, metrics, optimizers, regularizers
from tuner.both_engines import assert_trains_as_under_keras, compiled_fit

from mlprga.networks.layers.base import Unsupported

N_ROWS, N_RANDOM_MODELS = 90, 22


def tasks(random):
    """Each is the last layers, the loss, the metrics and y."""
    labels, flags, values = (
        random.integers(3, size=N_ROWS),
        random.random((N_ROWS, 2)) < 0.4,
        random.normal(size=(N_ROWS, 2)),
    )
    one_hot = np.eye(3)[labels]
    return [
        (
            [layers.Dense(1, "sigmoid")],
            "binary_crossentropy",
            ["accuracy", "AUC", metrics.Recall()],
            flags[:, 0] * 1,
        ),
        (
            [layers.Dense(1)],
            losses.BinaryCrossentropy(from_logits=True, label_smoothing=0.1),
            ["acc", metrics.AUC(50, "PR", from_logits=True), metrics.BinaryAccuracy(threshold=0.1)],
            flags[:, :1] * 1.0,
        ),
        (
            [layers.Dense(2), layers.Activation("sigmoid")],
            losses.binary_crossentropy,
            ["binary_accuracy", metrics.Precision(0.4), metrics.AUC()],
            flags * 1.0,
        ),
        ([layers.Dense(3, "softmax")], "sparse_categorical_crossentropy", ["accuracy"], labels),
        (
            [layers.Dense(3)],
            losses.SparseCategoricalCrossentropy(from_logits=True),
            ["accuracy"],
            labels[:, None],
        ),
        (
            [layers.Dense(3), layers.Softmax()],
            "categorical_crossentropy",
            ["accuracy", "mse"],
            one_hot,
        ),
        (
            [layers.Dense(3)],
            losses.CategoricalCrossentropy(True, 0.2),
            [metrics.categorical_accuracy],
            one_hot,
        ),
        ([layers.Dense(1)], "mse", ["mae", metrics.RootMeanSquaredError()], values[:, 0]),
        ([layers.Dense(2)], "mean_absolute_error", [metrics.RootMeanSquaredError()], values),
        ([layers.Dense(2, "elu")], losses.Huber(0.5), [metrics.MeanAbsoluteError()], values),
        ([layers.Dense(1, "sigmoid")], losses.MeanSquaredError(), [], flags[:, 0] * 1.0),
    ]


def random_case(seed):
    """A model, and the arguments of its `fit`. The task and the optimizer go round in turn."""
    keras.utils.set_random_seed(seed)
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    x = random.normal(3, 2, size=(N_ROWS, *pick((5,), (11,), (2, 3))))
    normalisation = layers.Normalization()
    normalisation.adapt(x.astype("f4"))
    chain = [pick(normalisation, layers.Rescaling(0.5, -1.5)), layers.Flatten()]
    for _ in range(random.integers(3)):
        penalty = pick(None, "l2", regularizers.L1(0.003), regularizers.L1L2(0.002, 0.02))
        activation = pick(
            "relu", "tanh", "sigmoid", "swish", "gelu", "elu", "selu", "leaky_relu", None
        )
        is_normalised = pick(False, False, True)
        # Before batch normalisation a bias's gradient is all rounding, which Adam would magnify.
        own = (
            {"use_bias": False}
            if is_normalised
            else pick({}, {"bias_regularizer": "l2"}, {"use_bias": False})
        )
        chain.append(
            layers.Dense(int(random.integers(3, 20)), activation, kernel_regularizer=penalty, **own)
        )
        chain += [
            layers.BatchNormalization(momentum=0.7),
            layers.Activation("tanh"),
        ] * is_normalised
        chain += pick(
            [], [], [layers.LeakyReLU(0.1)], [layers.ReLU()], [layers.ELU()], [layers.Dropout(0.0)]
        )
    last, loss, measures, y = (options := tasks(random))[seed % len(options)]
    if pick(True, False):
        model = keras.Sequential([*pick([keras.Input(x.shape[1:])], []), *chain, *last])
    else:
        values = inputs = keras.Input(x.shape[1:])
        for layer in (*chain, *last):
            values = layer(values)
        model = keras.Model(inputs, values)
    shared = pick(
        {},
        {},
        {"clipnorm": 0.1},
        {"global_clipnorm": 0.2},
        {"clipvalue": 0.02},
        {"weight_decay": 0.5},
    )
    optimizer = [
        lambda: optimizers.SGD(0.05, **shared),
        lambda: optimizers.SGD(0.02, momentum=0.8, nesterov=pick(True, False), **shared),
        lambda: optimizers.Adam(0.01, **shared),
        lambda: optimizers.Adam(0.01, beta_1=0.7, beta_2=0.8, epsilon=1e-3, amsgrad=True, **shared),
        lambda: optimizers.AdamW(0.01, **shared),
        lambda: optimizers.RMSprop(0.003, **shared),
        lambda: optimizers.RMSprop(
            0.002, rho=0.8, momentum=0.5, epsilon=1e-4, centered=True, **shared
        ),
    ][seed % 7]()
    model.compile(optimizer, loss, **{pick("metrics", "weighted_metrics"): measures})
    weights = random.random(N_ROWS) * 2
    arguments = pick(
        {"validation_split": 0.3},
        {"validation_split": 0.25, "sample_weight": weights},
        {"validation_data": (x[:40], y[:40], weights[:40]), "class_weight": {0: 0.5, 1: 3.0}},
        {"validation_data": (x[:33], y[:33])},
    )
    callbacks = pick(
        [],
        [keras.callbacks.EarlyStopping(min_delta=0.02, patience=1, restore_best_weights=True)],
        [keras.callbacks.ReduceLROnPlateau(factor=0.3, patience=1, min_delta=0.05, cooldown=1)],
        [
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.7),
            keras.callbacks.TerminateOnNaN(),
        ],
    )
    x = pd.DataFrame(x) if x.ndim == 2 and pick(True, False) else x
    fixed = {"x": x, "y": y, "epochs": 4, "shuffle": False, "verbose": 0}
    return model, fixed | arguments | {"batch_size": pick(None, 25, 1000), "callbacks": callbacks}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(N_RANDOM_MODELS))
def test_a_random_model_trains_as_under_keras(seed):
    assert_trains_as_under_keras(lambda: random_case(seed))


def plain(*hidden, last=None, optimizer="adam", loss="mse", **settings):
    model = keras.Sequential([keras.Input((3,)), *hidden, last or layers.Dense(1)])
    model.compile(optimizer, loss, **settings)
    return model


def functional(connect):
    model = keras.Model(inputs := keras.Input((3,)), layers.Dense(1)(connect(inputs)))
    model.compile("adam", "mse")
    return model


def patched(model):
    model.train_step = lambda data: {}
    return model


def without_decay():
    optimizer = optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer


class OwnDense(layers.Dense):
    pass


class OnBatches(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        pass


X, Y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
REFUSED = {
    "OwnDense": lambda: (plain(OwnDense(2)), {}),
    "AlphaDropout": lambda: (plain(layers.AlphaDropout(0.1)), {}),
    "rms_scaling": lambda: (plain(layers.LayerNormalization(rms_scaling=True)), {}),
    "mask_zero": lambda: (plain(layers.Embedding(2, 2, mask_zero=True), layers.Flatten()), {}),
    "from 0 to 1": lambda: (plain(layers.Embedding(2, 2), layers.Flatten()), {}),
    "anything but an input": lambda: (
        plain(layers.ReLU(), layers.Embedding(9, 2), layers.Flatten()),
        {},
    ),
    "clipvalue with": lambda: (
        plain(layers.Embedding(2, 2), layers.Flatten(), optimizer=optimizers.SGD(clipvalue=1)),
        {"x": X > 0},
    ),
    "several shapes": lambda: (functional(lambda x: layers.Add()([x, layers.Dense(1)(x)])), {}),
    "constraint": lambda: (plain(layers.Dense(2, kernel_constraint="non_neg")), {}),
    "activity_regularizer": lambda: (plain(layers.Dense(2, activity_regularizer="l2")), {}),
    "Orthogonal": lambda: (
        plain(layers.Dense(2, kernel_regularizer=regularizers.OrthogonalRegularizer())),
        {},
    ),
    "frozen": lambda: (plain(layers.Dense(2, trainable=False)), {}),
    "lora_rank": lambda: (plain(layers.Dense(2, lora_rank=1)), {}),
    "lambda": lambda: (plain(layers.Dense(2, lambda values: values)), {}),
    "max_value": lambda: (plain(layers.ReLU(6)), {}),
    "alpha": lambda: (plain(layers.ELU(0.5)), {}),
    "noise_shape": lambda: (plain(layers.Dropout(0.1, noise_shape=(1, 3))), {}),
    "scale": lambda: (plain(layers.BatchNormalization(scale=False)), {}),
    "invert": lambda: (plain(layers.Normalization(mean=1, variance=2, invert=True)), {}),
    "float64": lambda: (plain(layers.Dense(2, dtype="float64")), {}),
    "mixed_bfloat16": lambda: (plain(layers.Dense(2, dtype="mixed_bfloat16")), {}),
    "operation Multiply": lambda: (functional(lambda inputs: inputs * 2), {}),
    "called with": lambda: (
        functional(lambda inputs: layers.Dropout(0.5)(inputs, training=True)),
        {},
    ),
    "twice": lambda: (functional(lambda inputs: (dense := layers.Dense(3))(dense(inputs))), {}),
    "train_step": lambda: (patched(plain()), {}),
    "sparse_plus": lambda: (plain(layers.Dense(2, "sparse_plus")), {}),
    "Ftrl": lambda: (plain(optimizer="ftrl"), {}),
    "dice": lambda: (plain(loss="dice"), {}),
    "OnBatches": lambda: (plain(), {"callbacks": [OnBatches()]}),
    "use_ema": lambda: (plain(optimizer=optimizers.Adam(use_ema=True)), {}),
    "gradient_accumulation": lambda: (
        plain(optimizer=optimizers.Adam(gradient_accumulation_steps=2)),
        {},
    ),
    "exclude_from": lambda: (plain(optimizer=without_decay()), {}),
    "reduction": lambda: (plain(loss=losses.MeanSquaredError(reduction="sum")), {}),
    "loss_weights": lambda: (plain(loss_weights=[0.0]), {}),
    "columns of y": lambda: (plain(last=layers.Dense(2)), {}),
    "labels": lambda: (
        plain(last=layers.Dense(2, "softmax"), loss="sparse_categorical_crossentropy"),
        {"y": Y + 1},
    ),
    "NaN": lambda: (plain(), {"x": np.where(X > 1, np.nan, X)}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_anything_else_is_refused_by_name(cause):
    model, arguments = REFUSED[cause]()
    with pytest.raises(Unsupported, match=cause):
        compiled_fit(model, **{"x": X, "y": Y} | arguments)


def test_huge_inputs_are_not_clipped():
    model, x = plain(optimizer=optimizers.SGD(0.0)), X * 1e9
    assert compiled_fit(model, x=x, y=Y).history["loss"] == [
        pytest.approx(model.evaluate(x, Y, verbose=0), rel=1e-5)
    ]


@pytest.mark.parametrize(
    "make", [lambda: plain(layers.Dropout(0.4)), lambda: functional(layers.Dropout(0.4))]
)
def test_dropout_is_as_strong_as_in_keras_and_only_in_training(make):
    model, x = make(), np.ones((20_000, 3))
    model.compile(optimizers.SGD(0.0), "mse")
    model.set_weights([np.ones((3, 1)), np.zeros(1)])
    arguments = {
        "x": x,
        "y": x.sum(axis=1),
        "validation_split": 0.1,
        "batch_size": 200,
        "verbose": 0,
    }
    for history in (compiled_fit(model, **arguments).history, model.fit(**arguments).history):
        assert history["loss"] == [pytest.approx(3 * 0.4 / 0.6, rel=0.05)] and history[
            "val_loss"
        ] == [0]


def test_every_cause_is_named_in_the_users_words():
    model = plain(
        layers.AlphaDropout(0.1),
        layers.Dense(2, lambda values: values),
        layers.ReLU(6),
        optimizer=optimizers.Adam(use_ema=True),
        loss="dice",
    )
    with pytest.raises(Unsupported) as refusal:
        compiled_fit(model, x=X.tolist(), y=Y, callbacks=[OnBatches()])
    assert sorted(refusal.value.args) == [
        "Adam's use_ema",
        "ReLU's max_value",
        "the activation given as a lambda",
        "the callback OnBatches, which acts on batches",
        "the layer AlphaDropout",
        "the loss dice",
        "x given as a list",
    ]


def test_hubers_delta_is_read_on_any_keras():
    model = plain(optimizer=optimizers.SGD(0.0), loss=losses.Huber(10.0))
    expected = model.evaluate(X, 30 * Y, batch_size=40, verbose=0)
    assert compiled_fit(model, x=X, y=30 * Y).history["loss"] == [pytest.approx(expected, rel=1e-5)]
