"""Recurrent layers, and the others that act on sequences, against Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from tuner.both_engines import assert_trains_as_under_keras, compiled_fit

from mlprga.engines.cpu import batches, losses
from mlprga.engines.cpu.driver import ListedLoop
from mlprga.engines.cpu.planner import GraphPlan
from mlprga.engines.training_set import Halt, widened
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.layers import LayerReader
from mlprga.tuner.compiled.model import EngineModel

SHAPE = (4, 3)  # steps and inputs
SEQUENCES = {"return_sequences": True}

# Each gives the layers of a model, but for its first and its last.
STACKS = {
    "LSTM": lambda: [
        layers.LSTM(7, "relu", go_backwards=True, **SEQUENCES),
        layers.BatchNormalization(momentum=0.6),
        layers.LSTM(4, use_bias=False, unroll=True),
    ],
    "GRU": lambda: [
        layers.GRU(5, **SEQUENCES),
        layers.GRU(6, reset_after=False, **SEQUENCES),
        layers.GRU(3, "relu", "tanh", use_bias=False, go_backwards=True),
    ],
    "an encoder and a decoder": lambda: [
        layers.SimpleRNN(17),
        layers.RepeatVector(3),
        layers.SimpleRNN(2, "relu", use_bias=False, **SEQUENCES),
        layers.TimeDistributed(layers.Dense(5, "tanh")),
        layers.TimeDistributed(layers.LayerNormalization()),
    ],
    "Bidirectional": lambda: [
        layers.Bidirectional(
            layers.LSTM(3, **SEQUENCES),
            backward_layer=layers.GRU(3, go_backwards=True, use_bias=False, **SEQUENCES),
        ),
        layers.Bidirectional(layers.SimpleRNN(4, **SEQUENCES), "ave"),
        layers.Bidirectional(layers.SimpleRNN(3, **SEQUENCES), "mul"),
        layers.Bidirectional(layers.SimpleRNN(2), "sum"),
    ],
    "BatchNormalization of an image": lambda: [
        layers.Reshape((2, 2, 3)),
        layers.BatchNormalization(axis=3),
    ],
}


def model_with(*middle, shape=SHAPE):
    """A dense layer comes first, so that the gradient of the others' inputs is checked too."""
    first = [keras.Input(shape), layers.Dense(3)]
    model = keras.Sequential([*first, *middle, layers.Flatten(), layers.Dense(1)])
    random = np.random.default_rng(0)
    for variable in model.trainable_weights:
        variable.assign(random.normal(0, 0.5, variable.shape))
    return model


def series(n_rows, shape=SHAPE):
    x = np.random.default_rng(1).normal(size=(n_rows, *shape)).astype("f4")
    return x, x[:, 0, :1] - x[:, -1, -1:]


def after_one_batch(model, x, y):
    """The engine's plan, after it has worked out the gradient of the mean squared error."""
    ours = EngineModel(model, [x.shape[1:]])
    loss = losses.ScaledLoss(losses.squared_error)
    plan = GraphPlan(ours.graph, ours.weights, [loss], batch_size=80)
    table = widened(x.reshape(len(x), -1))
    calls = [
        batches.read_row_weights(plan.row_weights, np.ones(len(x), "f4")),
        batches.read_inputs(plan.inputs[0], table, table.shape[1]),
        batches.read_targets(plan.targets[0], y),
        *plan.forward,
        *plan.loss,
        *plan.backward,
    ]
    loop = ListedLoop(calls, is_training=True)
    for _ in range(2):  # the second finds whatever the first has left in the buffers
        loop.run(np.arange(len(x)), np.array([len(x)]), np.zeros(1), 0, Halt())
    return plan


def assert_has_the_gradient_of_keras(plan, model, x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
    gradients = tape.gradient(loss, model.trainable_weights)
    theirs = np.concatenate([np.ravel(each) for each in gradients])
    ours = plan.trainable.gradient[: len(theirs)]
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def masks_of(plan, n_rows):
    """The masks that were last drawn, in their order, each as rows × units."""
    drawn = [call.arguments for call in plan.forward if call.kernel.name.startswith("_draw_mask")]
    blocks = [(mask.reshape(plan.n_blocks, width, -1), width) for mask, width, *_ in drawn]
    return [mask.swapaxes(1, 2).reshape(-1, width)[:n_rows] for mask, width in blocks]


@pytest.mark.parametrize("stack", STACKS)
def test_a_stack_has_the_gradient_that_keras_finds(stack):
    model = model_with(*STACKS[stack]())
    x, y = series(37)
    assert_has_the_gradient_of_keras(after_one_batch(model, x, y), model, x, y)


@pytest.mark.parametrize("stack", STACKS)
def test_a_stack_predicts_as_keras_does_and_goes_back_to_keras(stack):
    model = model_with(*STACKS[stack]())
    x, _ = series(5)
    expected = model(x)
    ours = EngineModel(model, [SHAPE])
    np.testing.assert_allclose(ours.graph.predict([x], ours.weights)[0], expected, atol=2e-5)

    by_node = ours.graph.weights_by_node(ours.weights)
    for node, weights in zip(ours.graph.nodes, by_node, strict=True):
        (layer,) = node.layer.to_keras("layer", 0)
        layer(x)
        layer.set_weights(weights)
        x = layer(x)
    np.testing.assert_allclose(x, expected, atol=2e-5)


def random_recurrent(random, name, return_sequences):
    settings = {
        "activation": str(random.choice(["tanh", "relu"])),
        "use_bias": bool(random.random() < 0.8),
        "return_sequences": return_sequences,
    }
    for weights in ("kernel", "recurrent", "bias"):
        settings[f"{weights}_regularizer"] = random.choice([None, "l2"])
    if name == "GRU":
        settings["reset_after"] = bool(random.integers(2))
    units = int(random.integers(1, 9))
    if random.random() < 0.3:
        merge_mode = str(random.choice(["concat", "sum", "ave", "mul"]))
        return layers.Bidirectional(getattr(layers, name)(units, **settings), merge_mode)
    return getattr(layers, name)(units, go_backwards=bool(random.integers(2)), **settings)


def random_case(seed):
    """Two recurrent layers read one sequence. Batches have several sizes, and the last is short."""
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 6, 2).tolist())
    names = random.permutation(["LSTM", "GRU", "SimpleRNN"])
    inputs = keras.Input(shape)
    sequence = random_recurrent(random, names[0], True)(inputs)
    sequence = layers.BatchNormalization(momentum=0.5, epsilon=0.1)(sequence)
    ends = [random_recurrent(random, name, False)(sequence) for name in names[1:]]
    model = keras.Model(inputs, layers.Dense(1)(layers.Concatenate()(ends)))
    model.compile(optimizers.SGD(0.02, momentum=0.5), "mse", run_eagerly=True)
    x, y = series(90, shape)
    sizes = {"batch_size": int(random.integers(33, 41)), "validation_batch_size": 45}
    return model, sizes | {
        "x": x,
        "y": y,
        "epochs": 2,
        "validation_split": 0.5,
        "shuffle": False,
        "verbose": 0,
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_random_recurrent_model_takes_the_same_steps_as_keras(seed):
    assert_trains_as_under_keras(lambda: random_case(seed))


BOTH_RATES = {"dropout": 0.25, "recurrent_dropout": 0.4}
WITH_DROPOUT = {
    "LSTM": lambda: layers.LSTM(6, **BOTH_RATES),
    "LSTM, of its inputs alone": lambda: layers.LSTM(6, dropout=0.25),
    "GRU": lambda: layers.GRU(6, **BOTH_RATES),
    "GRU, of its inputs alone": lambda: layers.GRU(6, dropout=0.25),
    "GRU that resets first": lambda: layers.GRU(6, reset_after=False, recurrent_dropout=0.4),
    "SimpleRNN": lambda: layers.SimpleRNN(6, **BOTH_RATES),
}


@pytest.mark.parametrize("name", WITH_DROPOUT)
def test_with_the_same_masks_dropout_gives_the_gradient_of_keras(name):
    layer = WITH_DROPOUT[name]()
    model = model_with(layer)
    x, y = series(70)
    plan = after_one_batch(model, x, y)
    masks = masks_of(plan, len(x))
    count = getattr(layer.cell, "dropout_mask_count", 1)
    for rate, width, attribute in [
        (layer.dropout, 3, "_dropout_mask"),
        (layer.recurrent_dropout, 6, "_recurrent_dropout_mask"),
    ]:
        ours = [mask for mask in masks if mask.shape[1] == width]
        assert len({mask.tobytes() for mask in ours}) == (count if rate else 0)
        if rate:
            assert np.unique(ours) == pytest.approx([0, 1 / (1 - rate)])
            assert np.mean(np.equal(ours, 0)) == pytest.approx(rate, abs=0.08)
            # A cell draws no mask if it has one.
            setattr(layer.cell, attribute, ours if count > 1 else ours[0])
    assert_has_the_gradient_of_keras(plan, model, x, y)


def test_spatial_dropout_gives_all_the_steps_of_a_row_one_mask():
    x, y = series(70)
    plan = after_one_batch(model_with(layers.SpatialDropout1D(0.5)), x, y)
    (mask,) = masks_of(plan, len(x))
    assert mask.mean() == pytest.approx(1, abs=0.2)
    twin = model_with(layers.Lambda(lambda values: values * mask[:, None], SHAPE))
    assert_has_the_gradient_of_keras(plan, twin, x, y)


def test_nothing_is_dropped_in_validation():
    model = model_with(layers.SpatialDropout1D(0.5), layers.LSTM(6, **BOTH_RATES))
    model.compile("adam", "mse")
    x, y = series(40)
    logs = compiled_fit(model, x=x, y=y, validation_data=(x, y)).history
    assert logs["val_loss"][0] == pytest.approx(np.mean((model(x) - y) ** 2), rel=1e-4)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "SimpleRNN"])
def test_a_gradient_that_fades_over_many_steps_becomes_zero_and_not_a_denormal(name):
    shape = (400, 3)
    model = model_with(getattr(layers, name)(2), shape=shape)
    plan = after_one_batch(model, *series(16, shape))
    sizes = np.abs(plan.tensors[1].gradient[: 400 * 3])
    assert not sizes[0].any()
    assert sizes[sizes > 0].min() >= np.finfo("f4").tiny


def with_initial_state():
    inputs = keras.Input(SHAPE)
    state = layers.GRU(2)(inputs)
    return keras.Model(inputs, layers.GRU(2)(inputs, initial_state=state))


def with_states_returned():
    inputs = keras.Input(SHAPE)
    return keras.Model(inputs, layers.LSTM(2, return_state=True)(inputs)[2])


def with_one_layer_in_two_wrappers():
    dense = layers.Dense(3)
    return model_with(layers.TimeDistributed(dense), layers.TimeDistributed(dense))


def unbuilt(*middle):
    return lambda: keras.Sequential([make() for make in middle])


REFUSED = {
    "the layer Masking": unbuilt(layers.Masking, lambda: layers.LSTM(2)),
    "mask_zero": unbuilt(lambda: layers.Embedding(5, 2, mask_zero=True), lambda: layers.GRU(2)),
    "LSTM's stateful": unbuilt(lambda: layers.Bidirectional(layers.LSTM(2, stateful=True))),
    "return_state": with_states_returned,
    "called with initial_state": with_initial_state,
    "given as a lambda": unbuilt(lambda: layers.GRU(2, recurrent_activation=lambda x: x)),
    "the activation softmax": unbuilt(lambda: layers.LSTM(2, "softmax")),
    "recurrent_constraint": unbuilt(lambda: layers.LSTM(2, recurrent_constraint="max_norm")),
    "dropout rate of 1": unbuilt(lambda: layers.LSTM(2, recurrent_dropout=1.0)),
    "implementation": unbuilt(lambda: layers.LSTM(2, dropout=0.1, implementation=1)),
    "merge_mode None": unbuilt(lambda: layers.Bidirectional(layers.GRU(2), None)),
    "Bidirectional layer RNN": unbuilt(lambda: layers.Bidirectional(layers.RNN(layers.GRUCell(2)))),
    "TimeDistributed layer BatchNormalization": unbuilt(
        lambda: layers.TimeDistributed(layers.BatchNormalization())
    ),
    "used twice": with_one_layer_in_two_wrappers,
    "BatchNormalization's axis": lambda: model_with(layers.BatchNormalization(axis=1)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_the_engine_would_get_wrong_is_refused_by_name(cause):
    with pytest.raises(Unsupported, match=cause):
        LayerReader(REFUSED[cause]())


@pytest.mark.slow
def test_the_guard_passes_every_kind_of_dropout_on_sequences():
    model = model_with(
        layers.SpatialDropout1D(0.2),
        layers.TimeDistributed(layers.Dropout(0.2)),
        layers.Bidirectional(layers.LSTM(2, **BOTH_RATES)),
    )
    model.compile("adam", "mse")
    x, y = series(40)
    assert np.isfinite(compiled_fit(model, is_guarded=True, x=x, y=y).history["loss"]).all()
