"""Compiled scoring of sub-networks against their NumPy forward pass."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.engines.cpu import cpu_engine as engine
from mlprga.engines.cpu.subnetworks import PopulationScorer
from mlprga.engines.training_set import Examples, Halt, TrainingSet
from mlprga.networks.spec import NetworkSpec, output_for
from mlprga.networks.supernet import SubNetworks, Supernet


def family(seed, n_rows, n_classes):
    random, (output, n_outputs) = np.random.default_rng(seed), output_for(n_classes)
    supernet = Supernet((9, 4, 4, 4, n_outputs), output)
    inputs, sizes = random.random((6, 9)) < 0.5, random.integers(0, 5, (6, 3))
    inputs[:, 3], sizes[~sizes.any(axis=1), 2] = True, 1
    networks = SubNetworks(inputs, sizes, random.uniform(-1, 1, (6, supernet.n_slots)).astype("f4"))
    rows = (
        random.normal(size=(n_rows, 9)),
        random.integers(n_classes, size=n_rows),
        random.uniform(0.5, 1.5, n_rows),
    )
    return supernet, networks, Examples(*(part.astype("f4") for part in rows))


@given(st.integers(0, 999), st.integers(1, 600), st.integers(2, 5))
def test_mean_absolute_error_and_connections(seed, n_rows, n_classes):
    supernet, networks, examples = family(seed, n_rows, n_classes)
    spec, results = NetworkSpec(loss="absolute_error", alpha=0, max_iter=0), np.empty((2, 6))
    PopulationScorer(supernet, examples, spec, 1, Halt()).score(networks, np.arange(6), results)
    for row, (loss, count) in enumerate(results.T):
        network = supernet.network(*(part[row] for part in networks))
        right = network.predict(examples.inputs[:, networks.inputs[row]])[
            np.arange(n_rows), examples.targets.astype(int)
        ]
        assert loss == pytest.approx(np.mean(examples.weights * (1 - right)), abs=1e-5)
        assert count == len(network.weights)


def test_a_polish_is_the_engines_own_lbfgs_and_touches_only_live_slots():
    supernet, networks, examples = family(0, 300, 3)
    spec, before = NetworkSpec(solver="lbfgs", alpha=1, max_iter=4), networks.weights.copy()
    expected = [supernet.network(*(part[row] for part in networks)) for row in range(6)]
    PopulationScorer(supernet, examples, spec, 99, Halt()).score(
        networks, np.arange(6), np.empty((2, 6))
    )
    for row, network in enumerate(expected):
        engine.train(
            network,
            spec,
            TrainingSet.of(examples._replace(inputs=examples.inputs[:, networks.inputs[row]])),
            0,
            Halt(),
        )
        np.testing.assert_allclose(
            supernet.network(*(part[row] for part in networks)).weights, network.weights, atol=1e-4
        )
        assert (networks.weights[row] != before[row]).sum() <= len(network.weights)


def test_slots_worked_by_hand():
    # Slots: inputs 0-5 and biases 6-7; the second layer 8-11 and 12-13; the output 14-15 and 16.
    supernet, inputs = Supernet((3, 2, 2, 1), "sigmoid"), np.array([True, False, True])
    assert supernet.network(inputs, np.array([1, 2]), np.arange(17)).weights.tolist() == [
        0,
        4,
        6,
        8,
        9,
        12,
        13,
        14,
        15,
        16,
    ]
    assert supernet.network(inputs, np.array([0, 1]), np.arange(17)).weights.tolist() == [
        0,
        4,
        6,
        14,
        16,
    ]
