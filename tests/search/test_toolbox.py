import random

import keras
import numpy as np
import pytest
from deap import algorithms, base, tools

from mlprga import Choice, MLPRGAClassifier, MLPRGARegressor, Real, datasets

X, y = datasets.load("wine")[:2]
QUIET = {"cv": 3, "random_state": 0, "verbose": 0}


def test_fit_runs_through_the_registered_functions(monkeypatch):
    calls = set()
    register = base.Toolbox.register

    def watched(toolbox, alias, function, /, *arguments, **options):
        register(
            toolbox,
            alias,
            lambda *a, **k: calls.add(alias) or function(*a, **k),
            *arguments,
            **options,
        )

    monkeypatch.setattr(base.Toolbox, "register", watched)
    MLPRGAClassifier("paper", population_size=6, n_generations=2, **QUIET).fit(X, y)
    assert calls >= {"individual", "population", "describe", "map", "select", "mate", "mutate"}


def test_evaluate_gives_the_scores_of_fit_one_at_a_time_or_all_at_once():
    search = MLPRGAClassifier(
        "paper", population_size=5, n_generations=0, scoring="neg_log_loss", **QUIET
    )
    one_by_one = search.toolbox(X, y)
    at_once = search.toolbox(X, y)
    expected = [(score,) for score in search.fit(X, y).history_["score"]]
    assert list(map(one_by_one.evaluate, one_by_one.population(5))) == expected
    assert at_once.map(at_once.evaluate, at_once.population(5)) == expected
    assert at_once.map(len, at_once.population(2)) == [8, 8]


def test_decode_gives_the_sequential_that_the_genes_describe():
    toolbox = MLPRGAClassifier("paper", **QUIET).toolbox(X, y)
    genes = [0.3, 0.6, 0.5, 1.0, 0.5, 1.0, 0.0, 0.34]  # 8 and 4 units of ReLU, by L-BFGS
    untrained = toolbox.decode(genes)
    trained = toolbox.decode(genes, trained=True)
    dense = [
        layer.get_config() for layer in untrained.layers if isinstance(layer, keras.layers.Dense)
    ]
    assert isinstance(untrained, keras.Sequential)
    assert [(layer["units"], layer["activation"]) for layer in dense] == [
        (8, "relu"),
        (4, "relu"),
        (3, "linear"),
    ]
    before, after = (
        np.mean(np.unique(y)[np.argmax(model(toolbox.encode(X)), 1)] == y)
        for model in (untrained, trained)
    )
    assert before < 0.7 and after > 0.97


def test_a_regressors_network_answers_in_the_targets_units():
    toolbox = MLPRGARegressor(**QUIET).toolbox(X, X["proline"])
    model = toolbox.decode(toolbox.population(1)[0], trained=True)
    assert (
        np.abs(model(toolbox.encode(X))[:, 0] - X["proline"].to_numpy()).mean()
        < X["proline"].std() / 3
    )


def test_deaps_own_loop_runs_on_it_and_a_diverging_network_never_wins(monkeypatch):
    monkeypatch.setattr(algorithms, "random", random.Random(0))
    space = {
        "hidden_layer_sizes": (4,),
        "solver": "sgd",
        "alpha": Real(0.5, 1),
        "learning_rate_init": Choice(0.1, 1e9),
    }
    toolbox = MLPRGAClassifier(space, algorithm="pso", **QUIET).toolbox(X, y)
    best = tools.HallOfFame(1)
    algorithms.eaSimple(
        toolbox.population(8), toolbox, 0.9, 0.5, ngen=2, halloffame=best, verbose=False
    )
    assert toolbox.describe(best[0])["learning_rate_init"] == 0.1
    assert toolbox.evaluate([0.5, 1.0]) == (-np.inf,)
    assert best[0].fitness.values == pytest.approx(toolbox.evaluate(best[0]))
