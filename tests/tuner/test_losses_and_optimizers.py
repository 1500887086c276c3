"""Each loss, optimizer and output function on the compiled engine, against Keras's own `fit`."""

import keras
import numpy as np
import pytest
from keras import layers, losses, optimizers
from tuner.both_engines import assert_trains_as_under_keras, compiled_fit

from mlprga.networks.layers.base import Unsupported

N_ROWS = 60
# The batches are whole, since Keras 3.13 counts a short one as whole in each output's loss.
FIT = {"epochs": 3, "batch_size": 20, "validation_split": 1 / 3, "shuffle": False, "verbose": 0}


def head(activation=None, units=3):
    return [layers.Dense(units, activation)]


def regressions(random):
    """Each is the last layers, the loss and y."""
    values = random.normal(size=(N_ROWS, 3))
    counts = random.poisson(2, size=(N_ROWS, 3)).astype(float)
    return [
        (head("mish"), "log_cosh", 3 * values),
        (head("softsign"), "mape", 50 + 9 * values),
        (head(), losses.MeanSquaredLogarithmicError(), values),
        (head("exponential"), "poisson", counts),
        (head("softplus"), losses.Poisson(), counts),
        (head("relu6"), "cosine_similarity", values),
    ]


def margins(random):
    flags = (random.random((N_ROWS, 3)) < 0.4) * 1.0
    one_hot = np.eye(3)[random.integers(3, size=N_ROWS)]
    focal = losses.BinaryFocalCrossentropy
    return [
        (head(), "hinge", flags),
        (head("tanh", 1), losses.SquaredHinge(), 2 * flags[:, 0] - 1),
        (head("relu"), "categorical_hinge", one_hot),
        (head("softmax"), "kl_divergence", random.dirichlet([0.3, 1, 1], N_ROWS)),
        (head("sigmoid"), "binary_focal_crossentropy", flags),
        (head(), focal(True, 0.3, 1.5, from_logits=True, label_smoothing=0.1), flags),
        (head("sigmoid"), focal(gamma=0.0, from_logits=True), flags),
    ]


def mismatched_crossentropies(random):
    labels = random.integers(3, size=N_ROWS)
    one_hot = np.eye(3)[labels]
    lifted = layers.Rescaling(0.8, 0.3)  # beyond 1, where Keras clips
    return [
        (head("sigmoid"), "sparse_categorical_crossentropy", labels),
        (head("sigmoid"), "categorical_crossentropy", one_hot),
        (head("softmax"), "binary_crossentropy", one_hot),
        (head("softmax", 1), "binary_crossentropy", one_hot[:, 0]),
        (head("hard_sigmoid"), losses.BinaryCrossentropy(label_smoothing=0.2), one_hot),
        (head("softplus"), "categorical_crossentropy", 2 * one_hot),
        ([*head("sigmoid"), lifted], "sparse_categorical_crossentropy", labels),
    ]


def model_with(heads, optimizer, seed=0):
    """One model with an output for each of the heads, and the arguments of its `fit`."""
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    chains, each_loss, y = zip(*heads(random), strict=True)
    inputs = keras.Input((4,))
    hidden = layers.Dense(6, "tanh")(inputs)
    outputs = []
    for place, chain in enumerate(chains):
        chain[-1].name = f"output_{place}"
        tensor = hidden
        for layer in chain:
            tensor = layer(tensor)
        outputs.append(tensor)
    model = keras.Model(inputs, outputs)
    model.compile(optimizer, list(each_loss))
    return model, FIT | {"x": random.normal(size=(N_ROWS, 4)), "y": list(y)}


@pytest.mark.slow
@pytest.mark.parametrize("heads", [regressions, margins, mismatched_crossentropies])
def test_losses_take_the_same_steps_as_under_keras(heads):
    assert_trains_as_under_keras(lambda: model_with(heads, optimizers.SGD(0.05)))


OPTIMIZERS = {
    "Nadam": lambda: optimizers.Nadam(0.01, beta_1=0.8, weight_decay=0.3),
    "Adamax": lambda: optimizers.Adamax(0.01, beta_2=0.9, weight_decay=0.3),
    "Adagrad": lambda: optimizers.Adagrad(0.05, 0.01, clipnorm=0.1),
    "Adadelta": lambda: optimizers.Adadelta(1.0, rho=0.8, epsilon=1e-4, weight_decay=0.01),
    "Lion": lambda: optimizers.Lion(0.01, weight_decay=0.3),
}


def embedding_case(optimizer, regulariser=None, seed=0):
    keras.utils.set_random_seed(seed)
    x = np.random.default_rng(seed).integers(6, size=(N_ROWS, 2))
    embedding = layers.Embedding(7, 3, embeddings_regularizer=regulariser)
    model = keras.Sequential([keras.Input((2,)), embedding, layers.Flatten(), layers.Dense(1)])
    model.compile(optimizer, "mse")
    return model, FIT | {"x": x, "y": np.sin(x[:, 0] + 2 * x[:, 1])}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_takes_the_same_steps_as_in_keras(name):
    def case():
        if name == "Adamax":
            return model_with(lambda random: regressions(random)[:2], OPTIMIZERS[name]())
        return embedding_case(OPTIMIZERS[name]())

    assert_trains_as_under_keras(case)


def test_adamax_with_an_embedding_is_refused():
    model, arguments = embedding_case(optimizers.Adamax())
    with pytest.raises(Unsupported, match="Adamax with an Embedding"):
        compiled_fit(model, **arguments)


REFUSED = {
    "hinge loss with labels": lambda: (head(), "hinge", np.arange(3 * N_ROWS).reshape(-1, 3) % 3),
    "focal": lambda: (head("softmax"), "binary_focal_crossentropy", np.ones((N_ROWS, 3))),
    "after Dropout": lambda: (
        [*head("sigmoid"), layers.Dropout(0.1)],
        "binary_crossentropy",
        np.ones((N_ROWS, 3)),
    ),
    "output of shape": lambda: (head(units=1), "cosine_similarity", np.ones(N_ROWS)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_loss_that_keras_would_treat_otherwise_is_refused(cause):
    chain, loss, y = REFUSED[cause]()
    model = keras.Sequential([keras.Input((4,)), *chain])
    model.compile("sgd", loss)
    with pytest.raises(Unsupported, match=cause):
        compiled_fit(model, x=np.ones((N_ROWS, 4)), y=y)


def sequences(random):
    """Outputs at each of 2 steps. `TimeDistributed` hides its logits from the loss."""
    labels = random.integers(3, size=(N_ROWS, 2))
    one_hot = np.eye(3)[labels]
    heads = [
        (head(), "mse", random.normal(size=one_hot.shape)),
        (head(units=1), "mae", labels * 1.0),
        (head("softmax"), "sparse_categorical_crossentropy", labels),
        (head("sigmoid"), losses.CategoricalCrossentropy(label_smoothing=0.1), one_hot),
        ([layers.TimeDistributed(*head("sigmoid"))], "categorical_crossentropy", one_hot),
        ([*head(), layers.Softmax()], "kl_divergence", one_hot),
        (head("sigmoid", 1), losses.BinaryCrossentropy(from_logits=True), one_hot[..., 0]),
        (head("sigmoid", 1), "binary_crossentropy", one_hot[..., :1]),
    ]
    return [([layers.Reshape((2, 3)), *chain], loss, y) for chain, loss, y in heads]


@pytest.mark.slow
def test_outputs_at_each_step_train_and_are_measured_as_under_keras():
    def case():
        model, arguments = model_with(sequences, "sgd")
        names = ["mae", "mse", "acc", "categorical_crossentropy", "acc", "msle", "acc", "Recall"]
        each_metrics = [[name] for name in names]
        model.compile(optimizers.SGD(0.1), model.loss, metrics=each_metrics)
        return model, arguments

    assert_trains_as_under_keras(case)
