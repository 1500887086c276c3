"""Partial dependence, against scikit-learn's and against steps worked by hand."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline

import mlprga
from mlprga import MLPRGAClassifier, MLPRGARegressor, plots

SPACE = {"hidden_layer_sizes": (8,), "activation": "tanh", "solver": "lbfgs", "max_iter": 60}
QUICK = {"population_size": 2, "n_generations": 0, "cv": 2, "random_state": 0, "verbose": 0}


@pytest.fixture(scope="module")
def shops():
    """Few enough rows for the mean to be over all of them."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "noise": random.normal(size=150),
            "price": random.uniform(1000, 2000, 150).round(),
            "town": random.choice(["Ayr", "$5 $hop", "Zug"], 150),
        }
    )
    return X, 5000 - 2 * X["price"] + 600 * (X["town"] == "Zug") + random.normal(0, 50, 150)


def test_a_saved_regressor_agrees_with_scikit_learn(shops, tmp_path):
    X, y = shops
    mlprga.save(MLPRGARegressor(SPACE, **QUICK).fit(X, y), tmp_path / "model.mlprga")
    model = mlprga.load(tmp_path / "model.mlprga")
    weights = np.linspace(0.1, 2, len(X))
    tables = model.partial_dependence(X, top=2, sample_weight=weights)
    assert list(tables) == ["price", "town"]
    for name, table in tables.items():
        means = [
            np.average(model.predict(X.assign(**{name: value})), weights=weights)
            for value in table.index
        ]
        np.testing.assert_allclose(table["prediction"], means, rtol=1e-5)
    theirs = partial_dependence(model, X, ["town"], categorical_features=["town"])
    ours = model.partial_dependence(X, "town")["town"].loc[theirs["grid_values"][0]]
    np.testing.assert_allclose(ours["prediction"], theirs["average"][0], rtol=1e-5)


def test_written_amounts_gaps_and_classes_are_drawn_in_their_own_units(shops):
    X, y = shops
    written = X.assign(price=X["price"].map("${:,.0f}".format).mask(X.index < 15, ""))
    model = MLPRGAClassifier(SPACE, **QUICK, pos_label="high")
    model.fit(written, np.where(y > y.median(), "high", "low"))
    price, town = plots.effects(model, written, columns=["price", "town"])
    curve, if_missing = price.lines
    prices, shares = curve.get_data()
    assert set(prices) < set(X["price"])
    at_first = model.predict_proba(written.assign(price=f"${prices[0]:,.0f}"))[:, 0].mean()
    assert shares[0] == pytest.approx(at_first, abs=1e-5)
    blank = model.predict_proba(pd.concat([written.assign(price=""), *[written] * 20]))[:150, 0]
    assert if_missing.get_ydata()[0] == pytest.approx(blank.mean(), abs=1e-5)
    assert price.get_ylabel() == "probability of high"
    assert town.get_xticklabels()[-1].get_text() == "Zug"
    town.figure.canvas.draw()  # which a $ that was taken for mathematics would fail
    pyplot.close(town.figure)
    with pytest.raises(ValueError, match="'size' is none of the numbers"):
        model.partial_dependence(written, "size")


def test_the_callers_axes_get_one_scale(shops):
    X, y = shops
    model = MLPRGARegressor(SPACE, **QUICK).fit(X, y)
    price, noise = plots.effects(model, X, Figure().subplots(1, 2), ["price", "noise"])
    assert noise.get_ylim() == price.get_ylim()
    assert np.ptp(noise.get_ylim()) > np.ptp(price.lines[0].get_ydata())
    with pytest.raises(ValueError, match="top"):
        plots.effects(model, X, top=0)


def test_classes_that_are_booleans_are_drawn(shops):
    X, y = shops
    model = MLPRGAClassifier(SPACE, **QUICK).fit(X, y > y.median())
    (price,) = plots.effects(model, X, Figure().subplots(), "price")
    prices, shares = price.lines[0].get_data()
    expected = model.predict_proba(X.assign(price=prices[0]))[:, 1].mean()
    assert shares[0] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(TypeError, match="For a Pipeline"):
        plots.effects(make_pipeline(model), X)


def test_a_date_shows_its_trend_and_not_the_weekday():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=336)})
    y = np.arange(336) / 336 + 2 * (X["day"].dt.day_of_week == 6)
    model = MLPRGARegressor(SPACE, **QUICK).fit(X, pd.DataFrame({"up": y, "down": -y}), time=None)
    table = model.partial_dependence(X)["day"]
    fortnights = model.predict(X).reshape(24, 14, 2).mean(axis=1)
    np.testing.assert_allclose(table[["up", "down"]], fortnights, atol=0.02)
    assert table.index[0] == pd.Timestamp("2024-01-07 12:00")
