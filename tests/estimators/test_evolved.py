import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from mlprga import EvolvedMLPClassifier, EvolvedStackingClassifier, MLPRGAClassifier, datasets
from mlprga.evolution import ALGORITHMS
from mlprga.papers import ENSEMBLE_NETWORK, ENSEMBLE_STACK
from mlprga.search import stacking

X, y = datasets.load("wine")[:2]
SHORT = {"n_generations": 10, "random_state": 0, "verbose": 0}
both = pytest.mark.parametrize("kind", [EvolvedMLPClassifier, EvolvedStackingClassifier])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_serves_every_search(algorithm):
    settings = {"algorithm": algorithm, "n_generations": 40, "loss": "absolute_error"}
    evolved = EvolvedMLPClassifier(**ENSEMBLE_NETWORK | SHORT | settings).fit(X, y)
    assert evolved.history_["score"].is_monotonic_increasing
    assert evolved.history_["score"].iloc[-1] > evolved.history_["score"].iloc[0]
    tuned = MLPRGAClassifier(
        "paper", algorithm=algorithm, population_size=6, **SHORT | {"n_generations": 2}
    )
    assert tuned.fit(X, y).best_score_ > 0.9


def test_eq_1_fitness_is_the_error_plus_the_weighted_size():
    fitted = EvolvedMLPClassifier(**ENSEMBLE_NETWORK | SHORT | {"loss": "absolute_error"}).fit(X, y)
    error = 1 - fitted.predict_proba(X)[np.arange(len(y)), fitted.classes_.searchsorted(y)].mean()
    assert -fitted.history_["score"].iloc[-1] == pytest.approx(
        error + 0.0002 * fitted.n_connections_, abs=1e-5
    )
    assert (
        fitted.n_connections_
        == fitted.model_.count_params()
        == fitted.history_["n_weights"].iloc[-1]
    )
    assert max(np.abs(weights).max() for weights in fitted.model_.get_weights()) <= 1


def test_the_printed_formula_leaves_the_smallest_network():
    fitted = EvolvedMLPClassifier(
        **ENSEMBLE_NETWORK | SHORT | {"complexity_weight": 1, "n_generations": 200}
    ).fit(X, y)
    assert (len(fitted.selected_features_), fitted.hidden_layer_sizes_) == (1, (1,))


def test_finds_the_columns_that_matter_and_needs_no_others(people):
    table, labels = people
    fitted = EvolvedMLPClassifier(random_state=0, verbose=0).fit(table, labels)
    assert fitted.selected_features_[:2] == ["height", "town"]
    assert len(fitted.selected_features_) <= 3
    importances = pd.Series(fitted.selection_frequencies_, table.columns)
    assert (
        importances[["height", "town"]].min()
        > 0.8
        > importances[["size", "joined", "children"]].max()
    )
    assert importances["planet"] == 0
    assert fitted.score(table[fitted.selected_features_[::-1]], labels) > 0.9


@both
def test_selection_can_be_capped_or_switched_off(kind):
    assert len(kind(max_features=2, **SHORT).fit(X, y).selected_features_) == 2
    assert kind(select_features=False, **SHORT).fit(X, y).selected_features_ == list(X)


@both
@pytest.mark.parametrize("cap", [1, 3])
@pytest.mark.parametrize("rule", [lambda x: x > 0, lambda x: abs(x) > 0.7], ids=["sign", "size"])
def test_a_cap_finds_the_one_telling_column_among_many(kind, cap, rule):
    table, new = np.random.default_rng(cap).normal(size=(2, 300, 200))
    fitted = kind(max_features=cap, **SHORT).fit(table, rule(table[:, 7]))
    assert fitted.score(new, rule(new[:, 7])) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_under_a_cap_the_model_is_the_individual_that_was_scored(seed):
    table = np.random.default_rng(seed).normal(size=(200, 30))
    labels = table[:, 7] * table[:, 8] > 0
    fitted = EvolvedMLPClassifier(max_features=3, alpha=0, complexity_weight=0, **SHORT).fit(
        table, labels
    )
    assert -fitted.history_["score"].iloc[-1] == pytest.approx(
        log_loss(labels, fitted.predict_proba(table)), rel=1e-3
    )


def test_a_cap_does_not_favour_the_first_columns():
    noise = np.random.default_rng(0).normal(size=(200, 12))
    assert EvolvedMLPClassifier(max_features=1, **SHORT).fit(
        noise, noise[:, 11] > 0
    ).selected_features_ == [11]


@pytest.mark.parametrize(
    ("mode", "sizes", "n_predictions"),
    [("blocks", [45, 45, 44, 44], 12), ("out_of_fold", [133, 133, 134, 134], 3)],
)
def test_what_each_network_of_the_stack_learns_from(monkeypatch, mode, sizes, n_predictions):
    seen = []
    evolve = stacking.evolve_network
    monkeypatch.setattr(
        stacking, "evolve_network", lambda *job: seen.append(job[1].examples.inputs) or evolve(*job)
    )
    fitted = EvolvedStackingClassifier(stacking=mode, **SHORT).fit(X, y)
    assert [len(inputs) for inputs in seen[:-1]] == sizes
    assert set(fitted.selected_features_) == set(fitted.networks_["features"].iloc[:-1].sum())
    assert seen[-1].shape == (178, len(fitted.selected_features_) + n_predictions)


def test_out_of_fold_predictions_know_nothing_of_their_rows(monkeypatch):
    seen = []
    evolve = stacking.evolve_network
    monkeypatch.setattr(
        stacking, "evolve_network", lambda *job: seen.append(job[1].examples) or evolve(*job)
    )
    random = np.random.default_rng(0)
    EvolvedStackingClassifier(alpha=0.01, **SHORT).fit(
        random.normal(size=(200, 40)), random.integers(2, size=200)
    )
    assert np.mean((seen[-1].inputs[:, -1] > 0) == seen[-1].targets) < 0.62


def test_the_papers_stack_loads_in_plain_keras(tmp_path):
    fitted = EvolvedStackingClassifier(**ENSEMBLE_STACK | SHORT).fit(X, y == y[0])
    fitted.model_.save(tmp_path / "stack.keras")
    np.save(tmp_path / "x.npy", fitted.encode(X))
    program = (
        "import sys; sys.modules['mlprga'] = None; import keras, numpy as np;"
        "np.save('p.npy', keras.models.load_model('stack.keras')(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), fitted.predict_proba(X), atol=1e-5)
    assert (
        sum(np.prod(weights.shape) for weights in fitted.model_.trainable_weights)
        == fitted.n_connections_
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", "mae"),
        ("polish", -1),
        ("complexity_weight", "big"),
        ("max_features", 0),
        ("n_networks", 1),
        ("stacking", "oof"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        EvolvedStackingClassifier(**{name: value}).fit(X, y)


@pytest.mark.parametrize(("n_classes", "polish"), [(2, 0), (3, 0), (3, 5)])
def test_the_zero_one_loss_is_the_share_of_wrong_decisions(n_classes, polish):
    labels = y if n_classes == 3 else y == y[0]
    settings = {"loss": "zero_one", "alpha": 0.0, "complexity_weight": 0.0}
    fitted = EvolvedMLPClassifier(polish=polish, **settings, **SHORT).fit(X, labels)
    assert -fitted.history_["score"].iloc[-1] == pytest.approx(
        1 - fitted.score(X, labels), abs=1e-6
    )
