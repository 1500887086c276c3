"""Rows that are unlike training's get a sane answer and a word, or a refusal."""

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlprga
from mlprga import EvolvedMLPClassifier, MLPRGAClassifier, MLPRGARegressor
from mlprga.search.hyperparameters import NothingLearntWarning
from mlprga.tables.columns.labels import LabelWarning
from mlprga.tables.encodings.schema import NewValuesWarning

FEW = {"population_size": 4, "n_generations": 0, "cv": 3, "random_state": 0, "verbose": 0}
pytestmark = pytest.mark.filterwarnings("ignore::mlprga.tables.encodings.schema.NewValuesWarning")


def houses(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": random.normal(100, 20, n_rows),
            "lot": random.lognormal(0, 0.5, n_rows),
            "town": random.choice(["Ayr", "Zug", "Oslo"], n_rows),
            "sold": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
        }
    )
    return X, 10 * X["area"] + 50 * X["lot"] + 300 * (X["town"] == "Zug") + random.normal(
        0, 20, n_rows
    )


X, PRICES = houses(600)


@pytest.fixture(scope="module")
def regressor():
    return MLPRGARegressor(**FEW).fit(X, PRICES)


@given(st.sampled_from(["area", "lot"]), st.floats(allow_nan=False, allow_infinity=False))
def test_no_value_carries_an_answer_far(regressor, column, value):
    answers = regressor.predict(X[:20].assign(**{column: value}))
    assert answers.min() > PRICES.min() - np.ptp(PRICES) / 2
    assert answers.max() < PRICES.max() + np.ptp(PRICES) / 2


def test_nor_do_many_together_in_any_keras_model(tmp_path):
    many = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 30))).add_prefix("x")
    y = many.sum(axis=1)
    model = MLPRGARegressor({"hidden_layer_sizes": (8,), "solver": "lbfgs", "alpha": 1}, **FEW).fit(
        many, y
    )
    far = pd.concat([many[:1] * 0 + 9999, many[:1] * 0 - 9999, many[:1].assign(x0=9999)])
    answers = model.predict(far)
    np.testing.assert_allclose(answers[:2], [y.max() + np.ptp(y), y.min() - np.ptp(y)])
    np.testing.assert_allclose(np.ravel(model.model_(model.encode(far))), answers, rtol=1e-4)
    np.testing.assert_allclose(
        np.ravel(model.best_model_(model.encode(far)))[:2], answers[:2], rtol=1e-4
    )
    for portable in (False, True):
        model.export_keras(tmp_path / "model.keras", portable)
        exported = keras.models.load_model(tmp_path / "model.keras")(
            {name: far[name].to_numpy() for name in far}
        )
        np.testing.assert_allclose(exported["value"], answers, rtol=1e-4)


@pytest.mark.parametrize("n_days", [250, 365, 1095])
def test_a_steady_trend_goes_on_for_a_year(n_days):
    days = pd.DataFrame({"day": pd.date_range("2019-01-01", periods=n_days + 365)})
    y = 100 + 0.1 * days.index.to_numpy() + np.random.default_rng(0).normal(0, 2, len(days))
    model = MLPRGARegressor(random_state=0, verbose=0).fit(days[:n_days], y[:n_days])
    assert model.predict(days[-1:])[0] - (100 + 0.1 * n_days) == pytest.approx(36.5, rel=0.25)
    assert not any(model.row_notes(days))


def test_far_values_that_training_had_are_learnt():
    rows = X.assign(lot=X["lot"].mask(X.index % 20 == 0, 9999))
    model = MLPRGARegressor(**FEW).fit(rows, PRICES + 5000 * (rows["lot"] == 9999))
    assert (model.predict(rows[::20]) - PRICES[::20]).mean() == pytest.approx(5000, rel=0.1)
    assert not any(model.row_notes(rows))


@pytest.mark.slow
def test_peaks_before_christmas_and_on_each_first_are_forecast():
    days = pd.date_range("2019-01-01", "2022-12-31")
    is_christmas = (days.month == 12) & days.day.isin(range(20, 25))
    is_first = days.day == 1
    is_old = days.year < 2022
    y = 100 + 100 * (is_christmas | is_first) + np.random.default_rng(0).normal(0, 5, len(days))
    table = pd.DataFrame({"day": days})
    answers = (
        MLPRGARegressor(random_state=0, verbose=0).fit(table[is_old], y[is_old]).predict(table)
    )
    assert min(answers[is_christmas & ~is_old].mean(), answers[is_first & ~is_old].mean()) > 180


@pytest.mark.parametrize("column", X.columns)
def test_a_column_that_is_blank_in_every_row_is_missing_but_one_gap_is_not(regressor, column):
    for model in (
        regressor,
        EvolvedMLPClassifier(select_features=False, n_generations=0, verbose=0).fit(
            X, PRICES > 1e3
        ),
    ):
        with pytest.raises(ValueError, match=f"blank in all 5 rows.*'{column}'"):
            model.predict(X[:5].assign(**{column: None}))
        with pytest.warns(NewValuesWarning, match=f"are blank.*'{column}' in 100%"):
            assert len(model.predict(X[:1].assign(**{column: None}))) == 1


def test_gaps_that_training_had_are_remarked_on_only_if_there_are_far_more():
    rows = X.assign(area=X["area"].mask(X.index % 50 == 0))
    model = MLPRGARegressor(**FEW).fit(rows, PRICES)
    assert not any(model.row_notes(rows)) and not any(model.row_notes(rows[:1]))
    assert set(model.row_notes(rows.assign(area=np.nan))) == {"area is blank"}


@pytest.mark.parametrize(
    "cells",
    [
        {"area": np.nan},
        {"area": np.nan, "town": None},
        {"town": "Rome"},
        {"area": 9999},
        {"sold": None},
    ],
)
def test_intervals_widen_by_what_an_unknown_cell_was_worth(regressor, cells):
    rows, prices = houses(1000, seed=1)
    low, high = regressor.predict_interval(pd.concat([rows.assign(**cells), rows]))[:1000].T
    assert ((low <= prices) & (prices <= high)).mean() > 0.85
    if "sold" in cells:  # which says nothing of the price
        assert np.mean(high - low) < 1.3 * np.diff(regressor.predict_interval(rows)).mean()


def test_one_warning_names_each_column_with_its_share(regressor):
    rows = X[:10].assign(
        lot=[9999] * 2 + [1] * 8, town=["Rome"] * 3 + ["Ayr"] * 7, area=[np.nan] + [90] * 9
    )
    with pytest.warns(NewValuesWarning) as caught:
        regressor.predict_interval(rows)
    (message,) = (str(each.message) for each in caught)
    assert all(
        part in message
        for part in ("'lot' in 20%", "'town' in 30%", "'area' in 10%", "'9999'", "'Rome'")
    )
    assert regressor.row_notes(rows)[[0, 2, 3]].tolist() == [
        "area is blank; lot is far out; town is new",
        "town is new",
        "",
    ]


def test_new_codes_among_hundreds_are_told_of_and_numbered_columns_by_their_number():
    rows = pd.DataFrame({7: [f"S{row % 150}" for row in range(600)], 8: X["area"]})
    model = MLPRGARegressor(**FEW).fit(rows, PRICES)
    assert not any(model.row_notes(rows))
    with pytest.warns(NewValuesWarning, match=r": 7 in 50% of the rows, such as 'S-1'"):
        model.predict(pd.DataFrame({7: ["S-1", "s1"], 8: 100.0}))


def patients(count, random):
    who = np.repeat(np.arange(count), 20)
    columns = random.normal(size=(count, 6))[who] + random.normal(0, 0.3, (len(who), 6))
    return columns, random.normal(30, 10, count)[who], who


def test_where_networks_lose_to_the_mean_it_joins_the_ensemble_and_stays(tmp_path):
    random = np.random.default_rng(0)
    rows, y, who = patients(100, random)
    new, truth, _ = patients(200, random)
    with pytest.warns(NothingLearntWarning, match="always answering the mean"):
        model = MLPRGARegressor({"solver": "lbfgs", "alpha": 0}, ensemble_size=4, **FEW).fit(
            rows, y, groups=who
        )
    constant = model.ensemble_.iloc[-1]
    assert constant["hidden_layer_sizes"] == ()
    assert model.ensemble_["share"].sum() == pytest.approx(1)
    assert np.std(model.predict(new) - truth) < 1.05 * np.sqrt(np.mean((truth - y.mean()) ** 2))
    mlprga.save(model, tmp_path / "model")
    again = mlprga.load(tmp_path / "model").refit(rows, y + 100, groups=who)
    assert again.ensemble_["hidden_layer_sizes"].iloc[-1] == ()
    assert again.predict(new).mean() == pytest.approx(y.mean() + 100, abs=3)
    np.testing.assert_allclose(
        np.ravel(again.model_(again.encode(new))), again.predict(new), rtol=1e-4
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_networks_that_learn_only_noise_give_way_to_the_priors(n_classes):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 10))
    y = random.choice([0, 0, 0, 1, n_classes - 1], 300)
    with pytest.warns(NothingLearntWarning):
        model = MLPRGAClassifier({"solver": "lbfgs", "alpha": 0}, ensemble_size=4, **FEW).fit(
            rows, y
        )
    assert np.abs(model.predict_proba(rows) - np.bincount(y) / 300).max() < 0.15


@pytest.mark.parametrize("time", [None, np.arange(600)], ids=["shuffled", "by time"])
def test_the_priors_lose_their_share_in_a_refit_on_rows_that_teach_more(time):
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 10))
    model = MLPRGAClassifier({"solver": "lbfgs", "alpha": 0}, ensemble_size=4, **FEW)
    with pytest.warns(NothingLearntWarning):
        model.fit(rows, random.random(600) < 0.2, time=time)
    assert model.refit(rows, rows[:, 0] > 0, time=time).score(-rows, rows[:, 0] < 0) > 0.95


def test_labels_that_may_be_one_are_named_and_kept_apart(recwarn):
    def fitted(*labels):
        return MLPRGAClassifier("paper", **FEW).fit(X, np.array(labels)[(PRICES > 1150) * 1])

    with pytest.warns(LabelWarning, match=r"'High risk' and 'high  risk\.'"):
        assert len(fitted("High risk", "high  risk.").classes_) == 2
    model = fitted("C", "C++")
    assert not [each for each in recwarn if each.category is LabelWarning]
    with pytest.warns(LabelWarning, match=r"'c\.' in 100.0% of the rows \(training had 'C'\)"):
        assert model.score(X, ["c."] * len(X)) == 0
