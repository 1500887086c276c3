"""A two-dimensional y, as in scikit-learn's MLPs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import accuracy_score, f1_score, log_loss, r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPClassifier

import mlprga
from mlprga import EvolvedMLPClassifier, MLPRGAClassifier, MLPRGARegressor, evaluate
from mlprga.engines.cpu import cpu_engine
from mlprga.engines.training_set import Examples, Halt, TrainingSet
from mlprga.networks.network import initial_network
from mlprga.networks.spec import NetworkSpec

SHORT = {"population_size": 3, "n_generations": 0, "cv": 3, "random_state": 0, "verbose": 0}


def values(n_rows=600):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))
    noise = random.normal(0, 0.1, (2, n_rows))
    return X, pd.DataFrame(
        {"price": 1e5 * np.abs(X["a"] + noise[0]), "drift": 1e-3 * (X["b"] + noise[1])}
    )


def labels():
    return make_multilabel_classification(700, 10, n_classes=4, random_state=0)


@pytest.mark.parametrize(
    ("n_classes", "loss", "solver"), [(2, "log_loss", "adam"), (0, "squared_error", "lbfgs")]
)
def test_the_engine_takes_the_same_steps_as_keras(n_classes, loss, solver):
    from mlprga.engines import keras_engine

    random = np.random.default_rng(0)
    inputs = random.normal(size=(300, 5))
    targets = random.normal(size=(300, 3))
    rows = Examples(
        *(
            each.astype("f4")
            for each in (inputs, targets > 0 if n_classes else targets, np.ones(300))
        )
    )
    spec = replace(NetworkSpec((6,), "tanh", solver, max_iter=2, batch_size=70), loss=loss)
    ours, theirs = (initial_network(spec, 5, n_classes, 0, n_targets=3) for _ in range(2))
    cpu_engine.train(ours, spec, TrainingSet.of(rows), 0, Halt())
    keras_engine.train(theirs, spec, TrainingSet.of(rows), 0, Halt())
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=5e-5)


def test_values_in_very_different_units_are_learnt_alike(tmp_path):
    X, y = values(1200)
    mlprga.save(
        MLPRGARegressor(**SHORT).fit(X[:600], y[:600]).refit(X[:800], y[:800]), tmp_path / "model"
    )
    model = mlprga.load(tmp_path / "model")
    X = X[800:]
    y = y[800:].to_numpy()
    predictions = model.predict(X)
    ends = model.predict_interval(X)
    assert r2_score(y, predictions, multioutput="raw_values").min() > 0.9
    assert predictions[:, 0].min() >= 0
    np.testing.assert_allclose(
        ((ends[..., 0] <= y) & (y <= ends[..., 1])).mean(axis=0), 0.9, atol=0.07
    )
    np.testing.assert_allclose(
        (model.model_(model.encode(X)) - predictions) / y.std(axis=0), 0, atol=1e-4
    )
    reasons = model.explain(X[:4], "drift")
    np.testing.assert_allclose(
        reasons.sum(axis=1) + reasons.attrs["base_value"], predictions[:4, 1]
    )
    assert model.target_names_ == ["price", "drift"] and model.feature_importances_.argmin() == 2


def test_labels_are_answered_as_by_mlp_classifier_and_as_well():
    X, y = labels()
    ours = MLPRGAClassifier(**SHORT).fit(X[:500], y[:500])
    theirs = MLPClassifier(max_iter=500, random_state=0).fit(X[:500], y[:500])
    losses = [
        log_loss(y[500:].ravel(), each.predict_proba(X[500:]).ravel()) for each in (ours, theirs)
    ]
    assert losses[0] < 1.05 * losses[1] and ours.classes_.tolist() == theirs.classes_.tolist()
    probabilities = ours.predict_proba(X)
    thresholds = [0.1, 0.5, 0.5, 0.9]
    np.testing.assert_array_equal(ours.predict(X), probabilities > 0.5)
    np.testing.assert_array_equal(
        ours.set_params(threshold=thresholds).predict(X), probabilities >= thresholds
    )
    np.testing.assert_allclose(ours.model_(ours.encode(X)), probabilities, atol=1e-5)


@pytest.mark.parametrize("scoring", ["f1_macro", "accuracy", "roc_auc"])
def test_labels_in_words_with_scikit_learns_scores(scoring):
    X, y = labels()
    words = pd.DataFrame(np.where(y[:, :2], "yes", "no"), columns=["fever", "cough"])
    model = MLPRGAClassifier(scoring=scoring, **SHORT).fit(X, words)
    assert 0.5 < model.best_score_ < 1 and (model.predict(X) == words).mean(axis=None) > 0.75
    assert model.score(X, words) == accuracy_score(y[:, :2], model.predict(X) == "yes")


def test_the_positive_value_can_be_chosen_and_targets_are_found_by_name():
    X, y = labels()
    words = pd.DataFrame(np.where(y[:, :2], "ja", "nein"), columns=["Fieber", "Husten"])
    model = MLPRGAClassifier(pos_label="ja", **SHORT).fit(X, words)
    turned = words[["Husten", "Fieber"]]
    np.testing.assert_allclose(
        model.predict_proba(X).mean(axis=0), y[:, :2].mean(axis=0), atol=0.05
    )
    assert model.score(X, turned) == model.score(X, words)
    assert model.refit(X, turned).target_names_ == list(words)
    result = evaluate(MLPRGAClassifier(**SHORT), X, words, cv=2, positive="ja", n_jobs=1, verbose=0)
    assert result.summary["auc"].drop("majority class").min() > 0.7


def test_evaluate_gives_the_mean_over_the_labels():
    X, y = labels()
    folds = KFold(2)
    model = MLPRGAClassifier(**SHORT)
    result = evaluate(model, X, y, cv=folds, n_jobs=1, verbose=0)
    expected = f1_score(y, cross_val_predict(model, X, y, cv=folds), average="macro")
    assert result.summary.loc["mlprga", "f1"] == pytest.approx(expected, abs=0.01)
    assert len(result.summary) == 4


def test_what_does_not_take_several_says_so():
    X, y = labels()
    with pytest.raises(ValueError, match="just two values"):
        MLPRGAClassifier().fit(X, y + y[::-1])
    with pytest.raises(ValueError, match="use MLPRGAClassifier"):
        EvolvedMLPClassifier().fit(X, y)
