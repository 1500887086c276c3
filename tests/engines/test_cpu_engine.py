"""The compiled engine against Keras, finite differences and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from engines.cases import CASES, POISSON_CASES, STOPPING, examples
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlprga import MLPRGAClassifier
from mlprga.engines.cpu import cpu_engine as cpu
from mlprga.engines.cpu.binned_dense import BinnedDense, looking_bins_up
from mlprga.engines.dataset import ALL_ROWS, EncodedDataset
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.layers import ACTIVATIONS
from mlprga.networks.network import from_logits, initial_network
from mlprga.networks.spec import LOSSES, NetworkSpec

pytestmark = pytest.mark.slow


def trained(engine, spec, rows, n_classes):
    network = initial_network(spec, rows.inputs.shape[1], n_classes, seed=3)
    iterations = engine.train(network, spec.canonical(), TrainingSet.of(rows), 3, Halt())
    return network.weights, iterations


@pytest.mark.parametrize(
    ("spec", "n_classes"), (CASES | POISSON_CASES).values(), ids=CASES | POISSON_CASES
)
def test_takes_the_same_steps_as_keras(spec, n_classes):
    from mlprga.engines import keras_engine

    rows = examples(300 if spec.solver == "lbfgs" else 47, 9, n_classes)
    for steps in (1, 2, 7):
        ours, theirs = (
            trained(e, replace(spec, max_iter=steps), rows, n_classes) for e in (cpu, keras_engine)
        )
        assert ours[1] == theirs[1] == steps
        # A line search divides differences of float32 losses, so its rounding grows.
        drifts = spec.solver == "lbfgs" and steps > 2
        np.testing.assert_allclose(ours[0], theirs[0], atol=5e-3 if drifts else 5e-5)


@pytest.mark.parametrize(("schedule", "epochs"), [("constant", 4), ("adaptive", 19)])
def test_stops_where_scikit_learn_and_keras_do(schedule, epochs):
    from mlprga.engines import keras_engine

    rows, settings = (examples(30, 3, 2), {"learning_rate": schedule, **STOPPING})
    spec = NetworkSpec((4,), **settings)
    peer = MLPClassifier((4,), random_state=0, **settings).fit(rows.inputs, rows.targets)
    assert (
        trained(cpu, spec, rows, 2)[1]
        == trained(keras_engine, spec, rows, 2)[1]
        == peer.n_iter_
        == epochs
    )


IN_FLOAT64 = {name: each.apply for name, each in ACTIVATIONS.items()} | {
    "tanh": np.tanh,
    "logistic": expit,
    "silu": lambda values: values * expit(values),
}


def objective(network, spec, rows):
    """The loss, from a forward pass in float64."""
    *hidden, last = network.dense_weights()
    values = rows.inputs.astype(float)
    for kernel, biases in hidden:
        values = IN_FLOAT64[spec.activation](values @ kernel + biases)
    probabilities = from_logits(values @ last[0] + last[1], network.output)
    truth = np.eye(probabilities.shape[1])[rows.targets.astype(int)]
    if spec.loss == "log_loss":
        losses = -np.log((probabilities * truth).sum(axis=1))
    elif spec.loss == "absolute_error":
        losses = 1 - (probabilities * truth).sum(axis=1)
    else:
        losses = 0.5 * np.square(probabilities - truth)[:, -network.widths[-1] :].sum(axis=1)
    penalty = spec.alpha / 2 * sum(np.square(kernel).sum() for kernel, _ in network.dense_weights())
    lengths = np.linalg.norm(network.dense_weights()[0][0], axis=1)
    group_lasso = spec.sparsity / len(losses) ** 0.5 * np.sqrt(lengths**2 + 1e-8).sum()
    return (rows.weights @ losses + penalty) / len(losses) + group_lasso


@given(
    st.lists(st.integers(1, 19), min_size=1, max_size=3),
    st.sampled_from(list(ACTIVATIONS)),
    st.sampled_from(LOSSES),
    st.integers(1, 70),
    st.integers(1, 20),
    st.integers(2, 8),
)
def test_gradient_matches_finite_differences_at_any_shape(
    sizes, activation, loss, n_rows, n_inputs, n_classes
):
    one_plain_step = {"solver": "sgd", "momentum": 0.0, "learning_rate_init": 1.0, "max_iter": 1}
    spec = NetworkSpec(
        tuple(sizes), activation, alpha=0.7, sparsity=0.1, loss=loss, **one_plain_step
    )
    rows, start = (
        examples(n_rows, n_inputs, n_classes),
        initial_network(spec, n_inputs, n_classes, seed=3),
    )
    gradient = start.weights - trained(cpu, spec, rows, n_classes)[0]

    def moved(step):
        return objective(replace(start, weights=start.weights + step), spec, rows)

    differences = [(moved(step) - moved(-step)) / 2e-7 for step in 1e-7 * np.eye(len(gradient))]
    np.testing.assert_allclose(gradient, differences, atol=5e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
def test_cross_validated_scores_match_scikit_learn(solver, load):
    X, y = load(return_X_y=True)
    params = {"hidden_layer_sizes": (12,), "activation": "tanh", "solver": solver, "alpha": 0.5}
    folds, ours, theirs = StratifiedKFold(3, shuffle=True, random_state=0), [], []
    for seed in range(10):
        search = MLPRGAClassifier(
            params,
            cv=folds,
            scoring="neg_log_loss",
            ensemble_size=1,
            n_generations=0,
            random_state=seed,
            verbose=0,
        )
        ours.append(-search.fit(X, y).best_score_)
        peer = make_pipeline(StandardScaler(), MLPClassifier(**params, random_state=seed))
        probabilities = cross_val_predict(peer, X, y, cv=folds, method="predict_proba")
        theirs.append(-np.log(probabilities[np.arange(len(y)), y]).mean())
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.2)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_halt_stops_training_before_its_next_step(solver):
    spec, halt = NetworkSpec((4,), solver=solver), Halt()
    network = initial_network(spec, 3, 2, seed=0)
    halt.set()
    cpu.train(network, spec, TrainingSet.of(examples(30, 3, 2)), 0, halt)
    np.testing.assert_array_equal(network.weights, initial_network(spec, 3, 2, seed=0).weights)


@pytest.mark.parametrize(("n_units", "batch_size"), [(16, 64), (37, 50), (64, 7)])
def test_looking_bins_up_takes_the_same_steps_as_keras(n_units, batch_size):
    from mlprga.engines import keras_engine

    inputs, targets, weights = examples(150, 6, 3)
    inputs[:, 1], inputs[:, 2] = (
        inputs[:, 1] > 0,
        np.exp(3 * inputs[:, 2]),
    )  # no bins, and narrow ones
    inputs[::9, 3], targets[inputs[:, 4] > 0.5] = np.nan, 0  # gaps, and a cut
    spec = NetworkSpec(
        (n_units, 5), "tanh", "sgd", batch_size=batch_size, max_iter=2, n_bins=24, cuts=True
    )
    spec = replace(spec, learning_rate_init=0.05, scaling="robust", sparsity=0.1)
    training_set = EncodedDataset(inputs, targets.astype(int), weights, 3, []).training_set(
        ALL_ROWS, spec
    )
    ours, theirs = (
        initial_network(spec, training_set.scaler.n_outputs, 3, seed=3) for _ in range(2)
    )
    assert isinstance(looking_bins_up(ours, training_set.scaler).layers[0], BinnedDense)
    cpu.train(ours, spec, training_set, 3, Halt())
    keras_engine.train(theirs, spec, training_set, 3, Halt())
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=5e-5)
