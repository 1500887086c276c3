"""Thresholds and intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor
from sklearn.model_selection import FixedThresholdClassifier, TimeSeriesSplit

import mlprga
from mlprga import (
    EvolvedMLPClassifier,
    EvolvedStackingClassifier,
    MLPRGAClassifier,
    MLPRGARegressor,
)
from mlprga.inspection.intervals import _gamma_ridge

SHORT = {"population_size": 3, "n_generations": 0, "random_state": 0, "verbose": 0}


def churn(n_rows=600):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))
    return X, np.where(X["a"] + random.logistic(size=n_rows) > 1.2, "leaves", "stays")


def reloaded(model, folder):
    mlprga.save(model, folder / "model")
    return mlprga.load(folder / "model")


@pytest.mark.parametrize(
    "kind", [MLPRGAClassifier, EvolvedMLPClassifier, EvolvedStackingClassifier]
)
@pytest.mark.parametrize("pos_label", [None, "leaves"])
def test_a_threshold_decides_as_scikit_learns_does_and_leaves_the_probabilities(
    kind, pos_label, tmp_path
):
    X, y = churn()
    plain = kind(**SHORT).fit(X, y)
    model = reloaded(kind(threshold=0.3, pos_label=pos_label, **SHORT).fit(X, y), tmp_path)
    peer = FixedThresholdClassifier(FrozenEstimator(plain), threshold=0.3, pos_label=pos_label).fit(
        X, y
    )
    assert (plain.threshold_, model.threshold_, model.positive_class_) == (
        0.5,
        0.3,
        pos_label or "stays",
    )
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))
    np.testing.assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    model.threshold_ = 0.5
    np.testing.assert_array_equal(model.predict(X), plain.predict(X))


def test_costs_give_the_decision_of_least_expected_cost():
    X, y = churn()
    model = MLPRGAClassifier(
        costs={"false_positive": 1, "false_negative": 4}, pos_label="leaves", **SHORT
    ).fit(X, y)
    leaves, stays = model.predict_proba(X).T
    assert model.threshold_ == 0.2
    np.testing.assert_array_equal(model.predict(X) == "leaves", 1 * stays <= 4 * leaves)


def test_a_tuned_threshold_is_the_one_that_predict_uses_and_is_about_the_positive_class():
    X, y = churn()
    model = MLPRGAClassifier(scoring="f1", pos_label="leaves", **SHORT).fit(X, y)
    assert 0.1 < model.threshold_ < 0.45  # F1 of a rare class wants a low one
    np.testing.assert_array_equal(
        model.predict(X) == "leaves", model.predict_proba(X)[:, 0] > model.threshold_
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"threshold": 30}, "from 0 to 1"),
        ({"threshold": "0.3"}, "from 0 to 1"),
        ({"costs": (1, 5)}, "costs must be like"),
        ({"threshold": 0.2, "costs": {"false_positive": 1, "false_negative": 4}}, "not both"),
        (
            {"class_weight": "balanced", "costs": {"false_positive": 1, "false_negative": 4}},
            "true probabilities",
        ),
        ({"pos_label": "left"}, "one of the classes"),
    ],
)
def test_a_doubtful_decision_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        MLPRGAClassifier(**settings).fit(*churn())


def test_three_classes_have_no_threshold(people):
    X = people[0]
    assert MLPRGAClassifier(**SHORT).fit(X, X["town"]).threshold_ is None
    with pytest.raises(ValueError, match="for two classes"):
        MLPRGAClassifier(threshold=0.3).fit(X, X["town"])


def test_class_weights_say_what_they_do_to_the_probabilities():
    with pytest.warns(UserWarning, match="shifts predict_proba.*threshold"):
        MLPRGAClassifier(class_weight="balanced", **SHORT).fit(*churn())


def noisy(n_rows, seed):
    """The noise grows with a column that says nothing of the mean."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.normal(size=n_rows), "b": random.uniform(0, 1, n_rows)})
    spread = 0.2 + 1.5 * X["b"]
    return X, 100 * (2 * X["a"] + spread * random.normal(size=n_rows)), 100 * spread


@pytest.fixture(scope="module")
def regressor():
    return MLPRGARegressor(**SHORT).fit(*noisy(2000, 0)[:2])


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_are_near_the_true_ones(regressor, coverage, tmp_path):
    X, y, spread = noisy(4000, 1)
    low, high = reloaded(regressor, tmp_path).predict_interval(X, coverage).T
    np.testing.assert_array_equal(
        np.column_stack([low, high]), regressor.predict_interval(X, coverage)
    )
    for rows in (X["b"] < 0.3, X["b"] > 0.7):
        assert ((low <= y) & (y <= high))[rows].mean() == pytest.approx(coverage, abs=0.06)
    assert np.median(np.abs((high - low) / (2 * norm.ppf((1 + coverage) / 2) * spread) - 1)) < 0.12


def test_an_interval_is_wider_far_from_the_training_rows(regressor):
    usual, far = np.diff(regressor.predict_interval(pd.DataFrame({"a": [0, 60], "b": 0.5}))).ravel()
    assert far > 2 * usual


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)])
def test_intervals_survive_a_refit_and_stay_above_zero_with_the_target(cv, tmp_path):
    X, y, _ = noisy(900, 2)
    model = MLPRGARegressor(cv=cv, **SHORT).fit(X[:500], y[:500].abs())
    low, high = reloaded(model.refit(X[:700], y[:700].abs()), tmp_path).predict_interval(X[700:]).T
    assert low.min() >= 0 and 0.8 < ((low <= y[700:].abs()) & (y[700:].abs() <= high)).mean() < 0.98
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize(
    "settings",
    [{}, {"ensemble_size": 1}, {"cv": TimeSeriesSplit(3)}, {"cv": [([0, 1, 2], [3, 4])]}],
)
def test_a_refit_on_noisier_rows_widens_the_intervals(settings):
    X, y, _ = noisy(1200, 3)
    model = (
        MLPRGARegressor(**settings, **SHORT)
        .fit(X[:300], 200 * X["a"][:300] + X["b"][:300])
        .refit(X[:700], y[:700])
    )
    low, high = model.predict_interval(X[700:]).T
    assert ((low <= y[700:]) & (y[700:] <= high)).mean() == pytest.approx(0.9, abs=0.06)


def test_evaluate_applies_costs_to_the_class_that_it_reports_on():
    model = MLPRGAClassifier(costs={"false_positive": 1, "false_negative": 9}, **SHORT)
    options = {"with_baselines": False}
    for positive, reported in (("leaves", "leaves"), (None, "stays")):
        result = mlprga.evaluate(
            model, *churn(), cv=2, positive=positive, n_jobs=1, verbose=0, **options
        )
        assert result.positive == reported and result.summary.loc["mlprga", "sensitivity"] > 0.85


def test_a_coverage_that_the_errors_cannot_vouch_for_is_refused(regressor):
    X, y, _ = noisy(50, 0)
    with pytest.raises(ValueError, match="needs the errors of 199 held-out rows"):
        clone(regressor).fit(X, y).predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="between 0 and 1"):
        regressor.predict_interval(X, 90)


def test_the_model_of_error_sizes_is_a_gamma_regression():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(3000, 2))
    sizes = np.exp(inputs @ [0.5, -0.2] + 1) * random.gamma(4, 1 / 4, 3000)
    slopes, intercept, _ = _gamma_ridge(inputs, sizes)
    peer = GammaRegressor(alpha=0).fit(inputs, sizes)
    np.testing.assert_allclose([*slopes, intercept], [*peer.coef_, peer.intercept_], atol=0.005)
