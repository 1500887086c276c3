"""Importances and Shapley values."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance

import mlprga
from mlprga import (
    EvolvedMLPClassifier,
    EvolvedStackingClassifier,
    MLPRGAClassifier,
    MLPRGARegressor,
)

pytestmark = pytest.mark.slow
SHORT = {"population_size": 4, "n_generations": 1, "random_state": 0, "verbose": 0}
KINDS = [MLPRGAClassifier, MLPRGARegressor, EvolvedMLPClassifier, EvolvedStackingClassifier]


def table(n_rows, n_noise, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3 + n_noise))).add_prefix("x")
    X["x2"] = random.choice(["red", "green", "blue"], n_rows)
    return X, 2 * X["x0"] + X["x1"] * (1 + X["x0"] / 2) + 2 * (X["x2"] == "red") + random.normal(
        0, 0.3, n_rows
    )


def fitted(kind, X, y):
    return kind(**SHORT).fit(X, y if kind is MLPRGARegressor else y > 0.5)


def answers(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def by_shap(model, rows, background):
    """It takes only numbers, so the colours go through their codes."""
    import shap

    colours = np.array(["blue", "green", "red"])

    def predict(matrix):
        return answers(
            model,
            pd.DataFrame(matrix, columns=rows.columns).assign(x2=colours[matrix[:, 2].astype(int)]),
        )

    coded, others = (
        each.assign(x2=colours.searchsorted(each["x2"])).to_numpy(float)
        for each in (rows, background)
    )
    return shap.ExactExplainer(predict, shap.maskers.Independent(others))(coded, silent=True)


@pytest.mark.parametrize("kind", KINDS)
def test_on_a_small_table_the_values_are_shaps_exact_ones(kind):
    X, y = table(300, 2)
    model = fitted(kind, X, y)
    ours = model.explain(X[:3], background=X[50:70])
    theirs = by_shap(model, X[:3], X[50:70])
    np.testing.assert_allclose(ours, theirs.values, atol=1e-5)
    assert ours.attrs["base_value"] == pytest.approx(theirs.base_values[0])


def test_on_a_wider_table_they_are_close():
    X, y = table(300, 7)
    model = fitted(MLPRGAClassifier, X, y)
    ours = model.explain(X[:2], background=X[50:60])
    theirs = by_shap(model, X[:2], X[50:60]).values
    assert np.abs(ours.to_numpy() - theirs).max() < 0.03 * np.abs(theirs).max()


@pytest.mark.parametrize("kind", KINDS)
def test_reasons_add_up_to_the_prediction_also_after_loading(kind, people, tmp_path):
    X, y = people
    X = X.assign(
        **{f"noise {i}": np.random.default_rng(i).normal(size=150) for i in range(4)}
    ).set_axis(X.index + 7)
    model = kind(**SHORT).fit(X, X["height"] * 1000 if kind is MLPRGARegressor else y)
    mlprga.save(model, tmp_path / "model")
    reasons = mlprga.load(tmp_path / "model").explain(X[::30])
    assert list(reasons) == list(X)
    assert reasons.index.equals(X.index[::30])
    assert not reasons["planet"].any()
    np.testing.assert_allclose(
        reasons.sum(axis=1) + reasons.attrs["base_value"], answers(model, X[::30]), rtol=1e-9
    )
    np.testing.assert_allclose(
        model.explain(X[30:31]), reasons[1:2], rtol=1e-3, atol=1e-4 * reasons.abs().max(axis=None)
    )
    assert reasons.attrs["base_value"] == pytest.approx(
        answers(model, X).mean(), abs=0.25 * answers(model, X).std()
    )
    assert len(model.get_feature_names_out()) == model.encode(X).shape[1]


def test_with_more_classes_each_row_is_explained_for_its_own(people):
    X = people[0]
    model = MLPRGAClassifier(**SHORT).fit(X, X["town"])
    reasons = model.explain(X[:6])
    probabilities = model.predict_proba(X[:6])
    bases = pd.Series(model.predict(X[:6])).map(reasons.attrs["base_value"])
    np.testing.assert_allclose(reasons.sum(axis=1) + bases, probabilities.max(axis=1))
    for_ayr = model.explain(X[:6], "Ayr")
    np.testing.assert_allclose(
        for_ayr.sum(axis=1) + for_ayr.attrs["base_value"], probabilities[:, 0], atol=1e-15
    )


def test_a_model_file_holds_none_of_its_training_rows(tmp_path):
    X, y = table(200, 2)
    model = fitted(MLPRGARegressor, X, y)
    mlprga.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as file:
        number = json.loads(file.read("model.json"))["fitted"]["background"]["$array"]
        background = np.load(file.open(f"{number}.npy"))
    assert not (background[:, None] == model.encode(X)).all(axis=2).any()


def test_the_background_has_nearly_the_mean_of_each_column():
    X, y = table(1000, 3)
    model = fitted(MLPRGARegressor, X, y)
    gaps = model._fitted.background.mean(axis=0) - model.encode(X).mean(axis=0)
    # The mean of 32 random rows would be off by 0.18 standard deviations.
    assert np.sqrt(np.mean(np.square(gaps / model.encode(X).std(axis=0)))) < 0.08


def test_a_model_of_the_first_release_gives_reasons_too(people):
    model = mlprga.load(Path(__file__).parent / "saved" / "default-1.mlprga")
    X = people[0][:3]
    reasons = model.explain(X)
    np.testing.assert_allclose(reasons.sum(axis=1) + reasons.attrs["base_value"], answers(model, X))


def test_importances_are_scikit_learns_on_new_rows():
    model = fitted(MLPRGARegressor, *table(1500, 3))
    rises = permutation_importance(
        model, *table(1500, 3, seed=1), scoring="neg_mean_squared_error", random_state=0
    )
    np.testing.assert_allclose(
        model.feature_importances_, rises.importances_mean / rises.importances_mean.sum(), atol=0.04
    )


@pytest.mark.parametrize("kind", KINDS)
def test_columns_that_were_only_learnt_by_heart_do_not_matter(kind):
    X, y = table(300, 10)
    importances = fitted(kind, X.assign(same=1), y).feature_importances_
    assert len(importances) == 14 and importances.sum() == pytest.approx(1) and importances[-1] == 0
    assert importances.argmax() == 0 and importances[3:].sum() < 0.15
