"""Each operation against Keras: alone, in random graphs, and with several inputs and outputs."""

from collections import OrderedDict

import keras
import numpy as np
import pytest
from keras import layers, optimizers
from tuner.both_engines import assert_trains_as_under_keras, compiled_fit

from mlprga.networks.layers import LAYERS
from mlprga.tuner import EvolutionTuner
from mlprga.tuner.compiled.model import EngineModel

N_ROWS = 70
FIT = {"epochs": 3, "batch_size": 20, "validation_split": 0.3, "shuffle": False, "verbose": 0}


def dense(x, units=6):
    return layers.Dense(units, "tanh")(x)


def in_two_rows(x):
    return layers.Reshape((2, -1))(x)


# A use of each operation. It is given 6 units that have weights before them, and 2 categories.
USES = {
    "activation": lambda x, _: layers.Activation("silu")(x),
    "add": lambda x, _: layers.Add()([x, dense(x), x]),
    "add as an operator": lambda x, _: x + dense(x),
    "batch_normalization": lambda x, _: layers.BatchNormalization(momentum=0.6)(x),
    "concatenate": lambda x, _: layers.Concatenate()([dense(x, 3), x, x]),
    "concatenate along the last of two axes": lambda x, _: layers.Concatenate()(
        [in_two_rows(x), in_two_rows(dense(x, 4))]
    ),
    "concatenate along the first of two axes": lambda x, _: layers.Concatenate(1)(
        [in_two_rows(x), in_two_rows(dense(x))]
    ),
    "convolution": lambda x, _: layers.Conv1D(4, 2, padding="causal")(in_two_rows(x)),
    "max_pooling": lambda x, _: layers.MaxPooling1D(2, 1, "same")(in_two_rows(x)),
    "average_pooling": lambda x, _: layers.AveragePooling1D(2, 1, "same")(in_two_rows(x)),
    "global_pooling": lambda x, _: layers.GlobalMaxPooling1D()(in_two_rows(x)),
    "dense": lambda x, _: layers.Dense(21, use_bias=False)(x),
    "dense on a sequence": lambda x, _: dense(dense(in_two_rows(x), 5), 4),
    "embedding": lambda _, codes: layers.Embedding(5, 3)(codes),
    "embedding with a penalty": lambda _, codes: layers.Embedding(
        7, 17, embeddings_regularizer="l2"
    )(codes),
    "layer_normalization": lambda x, _: layers.LayerNormalization(epsilon=0.01)(x),
    "layer_normalization of two axes": lambda x, _: layers.LayerNormalization()(in_two_rows(x)),
    "leaky_relu": lambda x, _: layers.LeakyReLU(0.1)(x),
    "multiply": lambda x, _: layers.Multiply()([x, dense(x), x]),
    "multiply as an operator": lambda x, _: x * dense(x),
    "rescaling": lambda x, _: layers.Normalization(mean=np.arange(6) / 9, variance=np.arange(1, 7))(
        x
    ),
    "reshape": lambda x, _: in_two_rows(x),
    "softmax": lambda x, _: layers.Softmax()(x),
}


def table():
    random = np.random.default_rng(0)
    x = {"numbers": random.normal(size=(N_ROWS, 4)), "codes": random.integers(5, size=(N_ROWS, 2))}
    return x, x["numbers"][:, 0] + (x["codes"][:, 0] == 2)


def model_with(uses, seed=0):
    """Each use reads the last 6 units. Every other one leaves them in use, by a skip connection."""
    keras.utils.set_random_seed(seed)
    numbers = keras.Input((4,), name="numbers")
    codes = keras.Input((2,), dtype="int32", name="codes")
    x = dense(layers.Concatenate()([numbers, layers.Flatten()(layers.Embedding(5, 1)(codes))]))
    for place, use in enumerate(uses):
        made = dense(layers.Flatten()(USES[use](x, codes)))
        x = layers.Add()([x, made]) if place % 2 or use.startswith("embedding") else made
    return keras.Model([numbers, codes], layers.Dense(1)(x))


def case_with(uses, optimizer, seed=0):
    model = model_with(uses, seed)
    model.compile(optimizer, "mse")
    x, y = table()
    return model, FIT | {"x": x, "y": y}


def test_every_operation_that_is_read_from_keras_has_a_use_here():
    """Dropout, which draws other numbers than Keras, and sequences have tests of their own."""
    read = {kind for kind, layer in LAYERS.items() if layer.keras_classes}
    assert read - USES.keys() == {
        "dropout",
        "spatial_dropout",
        "recurrent",
        "bidirectional",
        "repeat_vector",
    }


@pytest.mark.slow
@pytest.mark.parametrize("use", USES)
def test_an_operation_takes_the_same_steps_as_keras(use):
    assert_trains_as_under_keras(lambda: case_with([use], optimizers.SGD(0.05, momentum=0.5)))


@pytest.mark.parametrize("use", USES)
def test_an_operation_predicts_as_keras_does_and_goes_back_to_keras(use):
    model = model_with([use, use])
    random = np.random.default_rng(0)
    model.set_weights([each + random.random(each.shape) for each in model.get_weights()])
    inputs = [each.astype("f4") for each in table()[0].values()]
    expected = model(inputs)
    ours = EngineModel(model, [(4,), (2,)])
    np.testing.assert_allclose(ours.graph.predict(inputs, ours.weights)[0], expected, atol=2e-5)

    tensors = list(inputs)
    for node, weights in zip(
        ours.graph.nodes, ours.graph.weights_by_node(ours.weights), strict=True
    ):
        sources = [tensors[each] for each in node.inputs]
        tensor = sources if len(sources) > 1 else sources[0]
        made = node.layer.to_keras("layer", 0)
        made[0](tensor)
        made[0].set_weights(weights)
        for layer in made:
            tensor = layer(tensor)
        tensors.append(tensor)
    np.testing.assert_allclose(tensors[-1], expected, atol=2e-5)


OPTIMIZERS = [
    lambda: optimizers.Adam(0.01),
    lambda: optimizers.AdamW(0.01, amsgrad=True, clipnorm=0.05),
    lambda: optimizers.RMSprop(0.003, momentum=0.5, global_clipnorm=0.1),
    lambda: optimizers.SGD(0.05, clipnorm=0.05),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_takes_the_same_steps_as_keras(seed):
    uses = np.random.default_rng(seed).choice(list(USES), 4).tolist()
    assert_trains_as_under_keras(lambda: case_with(uses, OPTIMIZERS[seed % 4](), seed))


def several_outputs(model_has_dicts, data_has_dicts, settings_are_dicts):
    """The names are out of alphabetical order, and one output is read by a later layer."""

    def packed(as_dict, names, values):
        return dict(zip(names, values, strict=True)) if as_dict else list(values)

    keras.utils.set_random_seed(0)
    x, y = table()
    inputs = [keras.Input((4,), name="numbers"), keras.Input((1,), name="codes")]
    embedded = keras.Sequential([layers.Embedding(5, 2), layers.Flatten()])(inputs[1])
    hidden = dense(layers.Concatenate()([inputs[0], embedded]))
    sign = layers.Dense(1, "sigmoid", name="sign")(hidden)
    kind = layers.Dense(5, "softmax", name="kind")(hidden)
    value = layers.Dense(1, name="value")(layers.Concatenate()([hidden, sign]))
    names = ["value", "sign", "kind"]
    model = keras.Model(
        packed(model_has_dicts, x, inputs), packed(model_has_dicts, names, [value, sign, kind])
    )
    model.compile(
        optimizers.Adam(0.01),
        packed(
            settings_are_dicts,
            names,
            ["mse", "binary_crossentropy", "sparse_categorical_crossentropy"],
        ),
        loss_weights=packed(settings_are_dicts, names, [0.5, 2.0, 1.0]),
        metrics=packed(settings_are_dicts, names, [["mae"], ["accuracy", "AUC"], ["accuracy"]]),
    )
    return model, FIT | {
        "x": packed(data_has_dicts, x, [x["numbers"], x["codes"][:, 0]]),
        "y": packed(data_has_dicts, names, [y, (y > 0) * 1.0, x["codes"][:, 1]]),
        # Keras raises an error for weights with a dict of targets for a list of outputs.
        "sample_weight": None
        if data_has_dicts > model_has_dicts
        else np.linspace(0.5, 1.5, N_ROWS),
        "batch_size": 7,  # which divides the rows: Keras 3.13 would count a short batch as whole
    }


@pytest.mark.slow
@pytest.mark.parametrize("dicts", [(0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1)])
def test_several_inputs_and_outputs_train_as_under_keras(dicts):
    assert_trains_as_under_keras(lambda: several_outputs(*dicts))


def test_an_ordered_dict_keeps_its_order():
    inputs = OrderedDict(z=keras.Input((3,), name="z"), a=keras.Input((3,), name="a"))
    model = keras.Model(inputs, layers.Dense(1)(layers.Concatenate()([*inputs.values()])))
    model.compile(optimizers.SGD(0.0), "mse")
    x = OrderedDict(z=np.ones((9, 3)), a=np.zeros((9, 3)))
    expected = model.evaluate(x, np.ones(9), verbose=0)
    ours = compiled_fit(model, is_guarded=True, x=x, y=np.ones(9)).history["loss"]
    assert ours == [pytest.approx(expected, rel=1e-5)]


def test_the_outputs_losses_add_up_to_the_whole_even_with_a_short_batch():
    model, arguments = several_outputs(0, 0, 0)
    logs = compiled_fit(model, **arguments | {"batch_size": 20, "epochs": 1}).history
    parts = [logs[f"val_{name}_loss"][0] for name in ("value", "sign", "kind")]
    assert logs["val_loss"][0] == pytest.approx(np.dot([0.5, 2.0, 1.0], parts), rel=1e-5)


def test_a_residual_network_with_embedded_categories_is_tuned_on_the_engine(tmp_path):
    def build(hp):
        model = model_with(["layer_normalization", "dense"] * hp.Int("blocks", 1, 2))
        model.compile(optimizers.Adam(hp.Float("rate", 0.01, 0.03)), "mse")
        return model

    x, y = table()
    tuner = EvolutionTuner(build, "val_loss", 3, seed=0, directory=tmp_path, engine="cpu")
    tuner.search(x, y, **FIT | {"epochs": 40})
    held_out = {name: values[49:] for name, values in x.items()}
    loss = tuner.get_best_models()[0].evaluate(held_out, y[49:], verbose=0)
    assert loss == pytest.approx(tuner.oracle.get_best_trials()[0].score, rel=1e-4)
    assert loss < y[49:].var() / 2
