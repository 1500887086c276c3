import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    ShuffleSplit,
)

from mlprga import Choice, MLPRGAClassifier, Real
from mlprga.engines.cpu import cpu_engine as engine

X, y = load_iris(return_X_y=True)
FIXED = {"hidden_layer_sizes": (4,), "solver": "lbfgs", "max_iter": 30}


def search(space="paper", **settings):
    return MLPRGAClassifier(
        space,
        **{
            "scoring": "accuracy",
            "ensemble_size": 1,
            "population_size": 8,
            "n_generations": 2,
            "random_state": 0,
            "verbose": 0,
            **settings,
        },
    )


@pytest.fixture
def trainings(monkeypatch):
    """The examples of every network that gets trained."""
    seen = []
    train = engine.train
    monkeypatch.setattr(
        engine, "train", lambda *job: seen.append(job[2].examples(job[2].rows)) or train(*job)
    )
    return seen


def test_the_winner_is_the_best_and_then_the_smallest():
    fitted = search().fit(X, y)
    best = fitted.history_.sort_values(
        ["score", "n_weights"], ascending=[False, True], kind="stable"
    ).iloc[0]
    assert fitted.best_params_ == best[list(fitted.best_params_)].to_dict()
    assert fitted.best_score_ == best["score"] == fitted.logbook_[-1]["max"]
    assert fitted.n_weights_ == best["n_weights"] == fitted.best_model_.count_params()
    assert fitted.history_.groupby("generation").size().tolist() == fitted.logbook_.select(
        "evaluations"
    )


def test_equal_networks_are_trained_once_and_the_winner_on_all_rows(trainings):
    space = {
        **FIXED,
        "activation": Choice("relu", "tanh"),
        "learning_rate": Choice("constant", "adaptive"),
    }
    fitted = search(space, cv=3).fit(X, y)
    assert [len(examples.targets) for examples in trainings] == [100] * 6 + [150]
    assert (~fitted.history_["reused"]).sum() == 2


@pytest.mark.parametrize("scaling", [{}, {"scaling": "robust", "n_bins": 4}])
def test_held_out_rows_have_no_part_in_filling_or_scaling(trainings, scaling):
    train = np.arange(0, 150, 2)
    test = np.arange(1, 150, 2)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    shifted = gappy.copy()
    shifted[test] = shifted[test] * 7 + 3
    for table in (gappy, shifted):
        search(FIXED | scaling, cv=[(train, test)]).fit(table, y)
    np.testing.assert_array_equal(trainings[0].inputs, trainings[2].inputs)
    np.testing.assert_allclose(trainings[0].inputs.mean(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize(
    "cv",
    [
        LeaveOneOut(),
        ShuffleSplit(3, random_state=0),
        RepeatedStratifiedKFold(n_repeats=2, random_state=0),
    ],
)
def test_any_splitter(cv):
    assert search(FIXED, cv=cv).fit(X, y).best_score_ > 0.85


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_keep_twins_from_scoring_each_other(cv):
    random = np.random.default_rng(0)
    noise = random.normal(size=(60, 20)).repeat(4, axis=0)
    labels = random.integers(2, size=60).repeat(4)
    noise += random.normal(0, 0.01, noise.shape)  # exact copies would be found without groups
    space = {**FIXED, "hidden_layer_sizes": (20,)}
    assert search(space).fit(noise, labels).best_score_ > 0.95
    assert search(space, cv=cv).fit(noise, labels, groups=np.arange(240) // 4).best_score_ < 0.7


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_that_ignores_groups_is_refused():
    with pytest.raises(ValueError, match="one group on both sides"):
        search(cv=KFold(3)).fit(X, y, groups=np.arange(150) % 10)


@pytest.mark.parametrize(
    ("name", "value"),
    [("cv", 1), ("cv", "5"), ("scoring", "acuracy"), ("scoring", "f1"), ("engine", "gpu")],
)
def test_a_bad_setting_is_named_before_training(trainings, name, value):
    with pytest.raises(ValueError, match=name):
        search(**{name: value}).fit(X, y)
    assert not trainings


def test_a_diverging_candidate_ranks_last_and_the_search_goes_on():
    space = {
        "hidden_layer_sizes": (4,),
        "solver": "sgd",
        "alpha": 1.0,
        "learning_rate_init": Choice(0.1, 1e9),
    }
    fitted = search(space).fit(X, y)
    assert fitted.best_params_["learning_rate_init"] == 0.1
    assert fitted.history_.groupby("learning_rate_init")["score"].count().tolist()[1:] == [0]
    with pytest.raises(RuntimeError, match="Training diverged for every candidate"):
        fitted.set_params(space={**space, "learning_rate_init": Real(1e9, 1e10)}).fit(X[:, :2], y)
    assert fitted.score(X, y) > 0.9


def test_the_keras_engine_gives_the_same_search():
    space = {"hidden_layer_sizes": (4,), "solver": Choice("adam", "lbfgs"), "max_iter": 4}
    ours, theirs = (
        search(space, engine=name, cv=2, scoring="neg_log_loss").fit(X, y)
        for name in ("cpu", "keras")
    )
    pd.testing.assert_frame_equal(ours.history_, theirs.history_, atol=1e-4)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_refit_learns_from_new_rows_without_searching(trainings):
    fitted = search(FIXED).fit(X[:100], y[:100])
    trainings.clear()
    assert fitted.refit(X, y).score(X, y) > 0.9
    assert [len(examples.targets) for examples in trainings] == [150]


def test_a_network_that_dies_on_all_rows_is_started_again():
    # Each of these one-unit layers is dead from the start about one time in three.
    space = {"hidden_layer_sizes": (1, 1), "activation": "relu", "solver": "lbfgs", "max_iter": 30}
    for seed in range(12):
        fitted = search(space, population_size=2, n_generations=0, cv=2, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # that the folds' networks learnt nothing
            fitted.fit(X, y)
            assert np.ptp(fitted.predict_proba(X), axis=0).max() > 0.1
            assert np.ptp(fitted.refit(X, y).predict_proba(X), axis=0).max() > 0.1
