"""Counts over an exposure, against scikit-learn's Poisson regression and its metrics."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import d2_tweedie_score, mean_absolute_error, mean_poisson_deviance
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlprga
from mlprga import MLPRGARegressor

LINEAR = {
    "hidden_layer_sizes": (4,),
    "activation": "linear",
    "solver": "lbfgs",
    "alpha": 0.0,
    "tol": 1e-6,
}
ONE_NETWORK = {"population_size": 2, "n_generations": 0, "ensemble_size": 1, "cv": 2}


def linear(**settings):
    return MLPRGARegressor(LINEAR, **ONE_NETWORK | settings, random_state=0, n_jobs=1, verbose=0)


def policies(n_rows, seed=0, mean_rate=1.5):
    """Old cars are insured for longer, so a model that ignored the exposure would blame them."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["power", "age"])
    years = np.exp(0.5 * X["age"] + random.normal(0, 0.5, n_rows)).to_numpy()
    return X, random.poisson(years * mean_rate * np.exp(0.6 * X["power"])), years


def glm(X, counts, years, weights=1.0):
    return PoissonRegressor(alpha=0, tol=1e-8).fit(X, counts / years, years * weights)


@pytest.fixture(scope="module")
def fitted():
    X, counts, years = policies(1500)
    return linear().fit(X.assign(years=years), counts, exposure="years")


def test_a_linear_network_is_the_poisson_regression(fitted):
    X, counts, years = policies(200, seed=1)
    expected = glm(*policies(1500)).predict(X)
    np.testing.assert_allclose(fitted.predict(X, exposure=1), expected, rtol=5e-3)
    np.testing.assert_allclose(fitted.predict(X.assign(years=years)), expected * years, rtol=5e-3)
    half = fitted.predict(X.assign(years=years), exposure=years / 2)
    np.testing.assert_allclose(half, fitted.predict(X, exposure=years) / 2)
    rates = fitted.predict(X, exposure=1)
    assert fitted.score(X, counts, exposure=years) == pytest.approx(
        d2_tweedie_score(counts / years, rates, sample_weight=years, power=1)
    )
    assert fitted.left_out_ == {"years": "the exposure"}
    assert fitted.feature_importances_[0] > 0.95


def test_weights_several_targets_and_rows_without_exposure():
    X, counts, years = policies(400)
    y = pd.DataFrame({"claims": counts, "calls": np.random.default_rng(1).poisson(20 * years)})
    weights = np.random.default_rng(2).uniform(0, 2, len(X))
    with_idle_row = [pd.concat([X, X[:1]]), pd.concat([y, 0 * y[:1]]), np.append(weights, 1)]
    model = linear().fit(*with_idle_row, exposure=np.append(years, 0))
    expected = np.column_stack([glm(X, y[name], years, weights).predict(X) for name in y])
    np.testing.assert_allclose(model.predict(X, exposure=2), 2 * expected, rtol=2e-2)
    assert model.predict_interval(X, exposure=years).shape == (400, 2, 2)
    assert not model.predict(X, exposure=0).any()
    assert not model.predict_interval(X, exposure=0).any()


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [(None, mean_poisson_deviance), ("neg_mean_absolute_error", mean_absolute_error)],
)
def test_the_search_scores_counts(scoring, metric):
    X, counts, years = policies(400)
    expected = np.empty(len(X))
    for train, test in KFold(2).split(X):
        rates = glm(X.iloc[train], counts[train], years[train]).predict(X.iloc[test])
        expected[test] = rates * years[test]
    model = linear(scoring=scoring, cv=KFold(2)).fit(X, counts, exposure=years)
    assert -model.best_score_ == pytest.approx(metric(counts, expected), rel=2e-3)


def test_the_default_search_is_the_same_in_days_as_in_years():
    X, counts, years = policies(300)
    search = MLPRGARegressor(population_size=3, n_generations=0, cv=2, random_state=0, verbose=0)
    in_years = search.fit(X, counts, exposure=years).predict(X, exposure=years)
    in_days = clone(search).fit(X, counts, exposure=years * 365).predict(X, exposure=years * 365)
    np.testing.assert_allclose(in_days, in_years, rtol=1e-3)
    new, new_counts, new_years = policies(1000, seed=1)
    best = d2_tweedie_score(
        new_counts / new_years, 1.5 * np.exp(0.6 * new["power"]), sample_weight=new_years, power=1
    )
    assert search.score(new, new_counts, exposure=new_years) > 0.8 * best


def test_a_column_that_equals_the_exposure_is_no_input(fitted):
    X, counts, years = policies(1500)
    as_array = X.assign(years=years).to_numpy()
    model = linear().fit(as_array, counts, exposure=years)
    np.testing.assert_allclose(model.predict(as_array), fitted.predict(as_array), rtol=1e-6)
    np.testing.assert_allclose(model.predict(as_array * [1, 1, 2]), 2 * model.predict(as_array))


def test_a_column_in_another_unit_is_the_exposure_too(fitted, tmp_path):
    X, counts, years = policies(1500)
    table = X.assign(days=365 * years, months=12 * years)
    mlprga.save(linear().fit(table, counts, exposure=years), tmp_path / "claims.mlprga")
    model = mlprga.load(tmp_path / "claims.mlprga")
    assert list(model.left_out_) == ["days", "months"]
    expected = fitted.predict(X, exposure=years)
    np.testing.assert_allclose(model.predict(X.assign(days=365 * years / 2)), expected / 2, 1e-6)
    np.testing.assert_allclose(model.refit(table, counts).predict(table), expected, rtol=5e-3)


@pytest.mark.parametrize("decimals", [2, 4, 15])
def test_that_column_keeps_its_unit_when_it_is_named_or_was_rounded(decimals):
    X, counts, years = policies(1500)
    X["days"] = np.ceil(365 * years)
    X["nearly"] = X["days"] + 10 * (X.index % 2)
    years = (X["days"] / 365).round(decimals)
    model = linear().fit(X, counts, exposure=years)
    assert list(model.left_out_) == ["days"]
    expected = model.predict(X, exposure=X["days"] / 365)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-3)
    np.testing.assert_allclose(model.predict(X, exposure="days"), expected, rtol=1e-3)


def test_one_exposure_for_all_rows_is_that_of_new_rows_too(tmp_path):
    X, counts, _ = policies(300)
    expected = PoissonRegressor(alpha=0, tol=1e-8).fit(X, counts).predict(X)
    mlprga.save(linear().fit(X, counts, exposure=30), tmp_path / "claims.mlprga")
    model = mlprga.load(tmp_path / "claims.mlprga")
    np.testing.assert_allclose(model.predict(X), expected, rtol=5e-3)
    np.testing.assert_allclose(model.refit(X, counts).predict(X, exposure=15), expected / 2, 5e-3)


def test_durations_are_not_mixed_up_with_numbers(fitted):
    X, counts, years = policies(1500)
    durations = pd.to_timedelta(365 * years, "D")
    with pytest.raises(ValueError, match="holds durations, but training's was plain numbers"):
        fitted.predict(X, exposure=durations)
    model = linear().fit(X, counts, exposure=durations)
    in_a_year = model.predict(X, exposure=pd.Timedelta(days=365))
    np.testing.assert_allclose(in_a_year, fitted.predict(X, exposure=1), rtol=1e-3)


def test_the_poisson_baseline_beats_the_mean_rate_despite_many_categories():
    X, counts, years = policies(900)
    X["town"] = pd.Categorical(np.random.default_rng(1).integers(90, size=len(X)))
    counts = np.random.default_rng(2).binomial(counts, 0.2)
    scores = mlprga.evaluate(linear(), X, counts, exposure=years, cv=2, n_jobs=1, verbose=0).summary
    assert scores.loc["Poisson regression", "d2"] > 0


def test_intervals_widen_for_counts_that_vary_more_than_poisson():
    X, _, years = policies(4000)
    random = np.random.default_rng(1)
    counts = random.poisson(40 * years * np.exp(0.6 * X["power"]) * random.gamma(5, 0.2, len(X)))
    model = linear().fit(X[:2000], counts[:2000], exposure=years[:2000])
    low, high = model.predict_interval(X[2000:], 0.8, exposure=years[2000:]).T
    assert 0.78 < np.mean((low <= counts[2000:]) & (counts[2000:] <= high)) < 0.86


def test_saved_refitted_and_explained(fitted, tmp_path):
    mlprga.save(fitted, tmp_path / "claims.mlprga")
    loaded = mlprga.load(tmp_path / "claims.mlprga")
    X, counts, years = policies(300, seed=2)
    table = X.assign(years=years)
    np.testing.assert_array_equal(loaded.predict(table), fitted.predict(table))
    np.testing.assert_array_equal(loaded.predict_interval(table), fitted.predict_interval(table))
    reasons = loaded.explain(table[:3])
    rates = reasons.sum(axis=1) + reasons.attrs["base_value"]
    np.testing.assert_allclose(rates, loaded.predict(X[:3], exposure=1), rtol=1e-4)
    expected = glm(X, counts, years).predict(X) * years
    np.testing.assert_allclose(loaded.refit(table, counts).predict(table), expected, rtol=5e-3)


@pytest.mark.slow
def test_the_exported_model_gives_the_rate(fitted, tmp_path):
    import keras

    X, _, _ = policies(20, seed=1)
    names = fitted.export_keras(tmp_path / "model.keras")
    inputs = {name: X[column].to_numpy() for column, name in names.items()}
    outputs = keras.models.load_model(tmp_path / "model.keras")(inputs)
    assert list(outputs) == ["rate"]
    np.testing.assert_allclose(outputs["rate"], fitted.predict(X, exposure=1), rtol=1e-4)


@pytest.mark.parametrize(
    ("count", "exposure", "message"),
    [
        (1, -1.0, "cannot be negative; row 3 has -1"),
        (1, np.nan, "missing .* first in row 3"),
        (1, np.inf, "infinity in row 3"),
        (2, 0.0, "exposure is 0 where the count is not, in 1 of the rows, first in row 3"),
        (-1, 1.0, "is a count, and cannot be negative; row 3"),
    ],
)
def test_impossible_rows_are_named(count, exposure, message):
    X, counts, years = policies(50)
    years = years.copy()
    counts[3] = count
    years[3] = exposure
    with pytest.raises(ValueError, match=message):
        linear().fit(X, counts, exposure=years)


def test_a_rate_is_never_passed_off_as_a_count(fitted):
    X, counts, years = policies(50)
    with pytest.raises(ValueError, match="count over an exposure, and the table has no 'years'"):
        fitted.predict(X)
    without = linear().fit(X, counts)
    with pytest.raises(ValueError, match="trained without an exposure"):
        without.predict(X, exposure=years)
    with pytest.raises(ValueError, match="had no exposure"):
        without.refit(X, counts, exposure=years)
    with pytest.raises(ValueError, match="'poisson' needs an exposure"):
        MLPRGARegressor(fitted.best_params_).fit(X, counts)


def test_evaluate_scores_counts_beside_a_poisson_regression():
    X, counts, years = policies(400)
    expected = np.empty(len(X))
    for train, test in KFold(2).split(X):
        rates = glm(X.iloc[train], counts[train], years[train]).predict(X.iloc[test])
        expected[test] = rates * years[test]
    result = mlprga.evaluate(
        make_pipeline(StandardScaler(), linear()),
        X.assign(years=years),
        counts,
        exposure="years",
        cv=KFold(2),
        n_jobs=1,
        verbose=0,
    )
    deviance = mean_poisson_deviance(counts, expected)
    deviances = result.summary["poisson_deviance"]
    assert deviances["mlprga"] == pytest.approx(deviance, rel=2e-3)
    assert deviances["Poisson regression"] == pytest.approx(deviance, rel=1e-2)  # it is penalised
    assert -result.folds["search_score_held_out"].mean() == pytest.approx(deviance, rel=2e-3)
