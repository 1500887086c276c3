"""Where a model fails, the plain forecasts, and a rare class: against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline

from mlprga import MLPRGAClassifier, MLPRGARegressor, error_analysis, evaluate, plots
from mlprga.evaluation import rare_class
from mlprga.evaluation.baselines import TableEncoder
from mlprga.evaluation.dated import YEAR_BEFORE, PlainForecasts, dates_of, series_columns
from mlprga.evaluation.metrics import Classification, Counts, ModelAnswers, Regression
from mlprga.tables.folds.time_order import time_order

SPACE = {"hidden_layer_sizes": (4,), "activation": "tanh", "solver": "lbfgs", "max_iter": 30}
QUICK = {"population_size": 2, "n_generations": 0, "cv": 2, "random_state": 0, "verbose": 0}


def sales(frequency="W", n_times=130):
    """Store 3 is noisy. The promotion and the number of staff change from week to week."""
    random = np.random.default_rng(0)
    dates = pd.date_range("2021-01-01", periods=n_times, freq=frequency)
    X = pd.MultiIndex.from_product([dates, [1, 2, 3]], names=["date", "store"]).to_frame(False)
    X["promo"] = pd.Categorical(random.choice(["no", "yes"], len(X)))
    X["staff"] = random.integers(5, 40, len(X))
    noise = random.normal(0, np.where(X["store"] == 3, 30, 3))
    return X, 100 * X["store"] + 20 * (X["promo"] == "yes") + noise


def test_segments_periods_and_worst_rows_are_those_of_pandas():
    X, y = sales()
    model = MLPRGARegressor(SPACE, **QUICK).fit(X[:270], y[:270])
    weights = np.linspace(1, 2, 120)
    found = error_analysis(model, X[270:], y[270:], sample_weight=weights)
    rows = X[270:].assign(actual=y[270:], predicted=model.predict(X[270:]), weight=weights)
    rows["error"] = (rows["actual"] - rows["predicted"]).abs()
    assert found.segments.index[0] == ("store", "3")
    third = rows[rows["store"] == 3]
    means = np.average(third[["actual", "predicted", "error"]], axis=0, weights=third["weight"])
    np.testing.assert_allclose(found.segments.iloc[0], [40, *means])
    assert list(found.worst_rows.index) == list(rows["error"].nlargest(10).index)
    by_date = [
        np.average(each["actual"], weights=each["weight"]) for _, each in rows.groupby("date")
    ]
    actual, _ = plots.over_time(found, Figure().subplots()).lines
    np.testing.assert_allclose(actual.get_ydata(), by_date)
    assert "The absolute error by segment" in repr(found)


def test_rows_that_lack_a_class_are_analysed():
    X, y = sales()
    labels = pd.cut(y, [-np.inf, 150, 250, np.inf], labels=["low", "middle", "high"]).astype(str)
    model = MLPRGAClassifier(SPACE, **QUICK).fit(X, labels)
    is_kept = labels != "high"
    found = error_analysis(model, X[is_kept], labels[is_kept], time=None)
    loss = metrics.log_loss(labels[is_kept], model.predict_proba(X[is_kept]), labels=model.classes_)
    segments = found.segments.loc["promo"]
    assert np.average(segments["error"], weights=segments["rows"]) == pytest.approx(loss)
    assert found.over_time is None


@pytest.mark.parametrize(("frequency", "in_a_year"), [("D", 364), ("W", 52), ("MS", 12)])
def test_the_plain_forecasts_know_only_the_training_rows(frequency, in_a_year):
    X, y = sales(frequency, 4 * in_a_year)
    order = time_order(X, None, "auto")
    task = Regression(y.to_numpy(), np.ones(len(y)))
    train, test = np.split(np.arange(len(y)), [len(y) // 2])
    answers = PlainForecasts(X, task, order, dates_of(order, X)).answers(train, test)
    means = y[train].groupby(X["store"]).mean()
    np.testing.assert_allclose(answers["the mean by store"].predictions, means[X["store"][test]])
    last_year = y[train].to_numpy()[-3 * in_a_year :]
    np.testing.assert_allclose(answers[YEAR_BEFORE].predictions, np.tile(last_year, 2))


def test_forecasts_of_counts_are_rates_and_need_a_year_of_history():
    X, y = sales(n_times=40)
    hours = X["staff"].to_numpy(float)
    order = time_order(X, None, "auto")
    forecasts = PlainForecasts(X, Counts(y.to_numpy(), np.ones(120), hours), order, X["date"])
    answers = forecasts.answers(np.arange(90), np.arange(90, 120))
    assert list(answers) == ["the mean by store"]
    rate = y[:90:3].sum() / hours[:90:3].sum()
    np.testing.assert_allclose(answers["the mean by store"].predictions[::3], rate * hours[90::3])


def test_dates_and_series_are_found_however_they_are_given():
    X, _ = sales("MS", 30)
    dates = X.pop("date")
    tables = {
        "calendar": X.assign(year=dates.dt.year, month=dates.dt.month),
        "packed": X.assign(date=dates.dt.strftime("%Y%m%d").astype(int)),
        "index": X.set_index(dates.dt.strftime("%Y-%m-%d")),
    }
    for table in tables.values():
        assert list(dates_of(time_order(table, None, "auto"), table)) == list(dates)
    weeks = X.assign(week=np.arange(90) // 3)
    assert dates_of(time_order(weeks, None, "week"), weeks) is None
    items = pd.concat([X.assign(item=item) for item in range(5)])
    assert series_columns(items, np.tile(dates, 5)) == ["item", "store"]
    assert series_columns(X[::3], dates[::3]) == []


def test_evaluate_scores_the_plain_forecasts():
    X, y = sales()
    result = evaluate(make_pipeline(TableEncoder(), Ridge()), X, y, cv=2, n_jobs=1, verbose=0)
    errors = (y - y.shift(3 * 52))[195:].abs()
    assert result.summary.loc[YEAR_BEFORE, "mae"] == pytest.approx(errors.mean(), rel=0.02)
    assert result.summary.loc["the mean by store", "rmse"] < 25


def test_with_groups_a_promotion_is_not_taken_for_a_series():
    X, y = sales()
    stores = X.pop("store")
    model = make_pipeline(TableEncoder(), Ridge())
    result = evaluate(model, X, y, groups=stores, cv=2, n_jobs=1, verbose=0)
    assert list(result.summary.index[4:]) == [YEAR_BEFORE]


def rare_rows(n_rows, seed=0):
    """Return scores, their true probabilities, and classes of which about 6% are positive."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=n_rows)
    probabilities = 1 / (1 + np.exp(3.6 - 1.5 * scores))
    return scores, probabilities, (random.random(n_rows) < probabilities).astype(int)


def test_the_useful_threshold_has_nearly_the_best_f1_without_seeing_the_classes():
    _, probabilities, truth = rare_rows(50_000)
    answers = ModelAnswers(0 * truth, np.column_stack([1 - probabilities, probabilities]))
    thresholds = {
        rare_class.useful_threshold(
            Classification(np.arange(2), classes, np.ones(len(truth))),
            np.arange(len(truth)),
            answers,
        )
        for classes in (truth, truth[::-1])
    }
    (threshold,) = thresholds
    precision, recall, _ = metrics.precision_recall_curve(truth, probabilities)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert metrics.f1_score(truth, probabilities >= threshold) > best - 0.01


def test_the_variance_of_the_auc_is_that_of_new_samples():
    weights = np.linspace(0.5, 2, 1000)
    aucs = []
    variances = []
    for seed in range(200):
        scores, _, truth = rare_rows(1000, seed)
        aucs.append(metrics.roc_auc_score(truth, scores.round(), sample_weight=weights))
        influences = rare_class.auc_influences(truth == 1, scores.round(), weights)
        variances.append(influences @ influences)
    assert np.mean(variances) ** 0.5 == pytest.approx(np.std(aucs), rel=0.15)


def test_evaluate_leads_with_the_auc_only_for_a_rare_class():
    scores, _, truth = rare_rows(1000)
    settings = {"cv": 2, "with_baselines": False, "n_jobs": 1, "verbose": 0}
    lines = repr(evaluate(LogisticRegression(), scores[:, None], truth, **settings)).splitlines()
    assert lines[2].startswith("auc")
    assert f"where always answering 0 gets {1 - truth.mean():.1%}" in lines[-3]
    assert f"of {truth.sum()}); " in lines[-2]
    even = evaluate(LogisticRegression(), scores[:, None], np.arange(1000) % 2, **settings)
    assert repr(even).splitlines()[2].startswith("accuracy")


def test_no_threshold_is_worked_out_from_shifted_or_absent_probabilities():
    scores, _, truth = rare_rows(1000)
    settings = {"cv": 2, "with_baselines": False, "n_jobs": 1, "verbose": 0}
    shifted = make_pipeline(LogisticRegression(class_weight="balanced"))
    (only_line,) = evaluate(shifted, scores[:, None], truth, **settings).on_rare_class
    assert only_line.startswith("Accuracy says little")
    with pytest.raises(ValueError, match="need probabilities, which RidgeClassifier does not give"):
        evaluate(RidgeClassifier(), scores[:, None], truth, **settings)


def test_a_threshold_for_the_earlier_class_comes_with_its_pos_label():
    scores, _, truth = rare_rows(1000)
    settings = {"cv": 2, "with_baselines": False, "n_jobs": 1, "verbose": 0}
    labels = np.where(truth, "fraud", "ok")
    lines = evaluate(LogisticRegression(), scores[:, None], labels, **settings).on_rare_class
    assert lines[-1].startswith("Give pos_label='fraud' with it")


def test_held_out_rows_of_one_class_are_said_to_test_no_ranking():
    scores, _, truth = rare_rows(1000)
    truth[400:] = 0
    settings = {"cv": 2, "with_baselines": False, "n_jobs": 1, "verbose": 0}
    result = evaluate(LogisticRegression(), scores[:, None], truth, time=range(1000), **settings)
    assert "all of one class" in result.on_rare_class[-1]


@pytest.mark.parametrize(("rare", "label"), [("c" * 9, "c"), ("ccddddeee", "(others)")])
def test_every_row_is_in_a_segment(rare, label):
    X = pd.DataFrame({"x": np.linspace(0, 1, 99), "shop": list("ab" * 45 + rare)})
    model = MLPRGARegressor(SPACE, **QUICK).fit(X, X["x"], time=None)
    segments = error_analysis(model, X, X["x"] + 100 * (X.index >= 90)).segments
    assert segments.index[0] == ("shop", label)
    assert segments.loc["shop", "rows"].sum() == 99


@pytest.mark.parametrize("order", [1, -1])
def test_periods_are_in_the_zone_of_the_dates(order):
    dates = pd.date_range("2005-01-01", periods=204, freq="MS", tz="Europe/Berlin")[::order]
    X = pd.DataFrame({"date": dates})
    model = MLPRGARegressor(SPACE, **QUICK).fit(X, dates.month)
    quarters = error_analysis(model, X, dates.month).over_time
    assert quarters.index[0] == pd.Timestamp("2005-01-01")
    assert list(quarters["actual"][:4]) == [2, 5, 8, 11]
