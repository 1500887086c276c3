"""Thousands of categories, free text, sparse matrices and skewed targets."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error, roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline

import mlprga
from mlprga import DEFAULT_SPACE, EvolvedMLPClassifier, MLPRGAClassifier, MLPRGARegressor
from mlprga.tables.columns.texts import terms_of
from mlprga.tables.encodings.schema import infer_schema
from mlprga.tables.encodings.target_encoding import ridge_slopes

pytestmark = pytest.mark.slow
FEW = {"population_size": 4, "n_generations": 0, "cv": 3, "random_state": 0, "verbose": 0}


def shops(n_rows, n_shops, strength=1.5):
    """The rows, their labels, and the true logits."""
    random = np.random.default_rng(0)
    codes = random.integers(n_shops, size=n_rows)
    other = random.normal(size=n_rows)
    logits = strength * random.normal(size=n_shops)[codes] + 0.5 * other
    X = pd.DataFrame({"shop": [f"S{code}" for code in codes], "other": other})
    return (
        X.mask(np.arange(n_rows)[:, None] % 50 == [0, 99]),
        random.logistic(size=n_rows) < logits,
        logits,
    )


def messages(n_rows, n_classes=2):
    """Each class favours some of the rarer among 3,000 words."""
    random = np.random.default_rng(0)
    labels = random.integers(n_classes, size=n_rows)
    usual = 1 / np.arange(1, 3001)
    favoured = usual * np.exp(1.2 * random.normal(size=(n_classes, 3000)) * (np.arange(3000) > 100))
    words = [
        random.choice(3000, random.integers(5, 30), p=favoured[label] / favoured[label].sum())
        for label in labels
    ]
    return pd.DataFrame(
        {"message": [" ".join(f"w{word}" for word in each).capitalize() + "!" for each in words]}
    ), labels


def test_thousands_of_codes_are_learnt_and_the_search_score_holds():
    X, y, _ = shops(12_000, 1000)
    search = MLPRGAClassifier(scoring="roc_auc", **FEW).fit(X[:8000], y[:8000])
    means = (
        pd.Series(y[:8000] - 0.5)
        .groupby(X["shop"][:8000])
        .agg(lambda each: each.sum() / (len(each) + 2))
    )
    by_hand = roc_auc_score(y[8000:], X["shop"][8000:].map(means).fillna(0))
    held_out = roc_auc_score(y[8000:], search.predict_proba(X[8000:])[:, 1])
    assert held_out > by_hand > 0.7 and search.best_score_ < held_out + 0.01


@pytest.mark.parametrize("rows", ["plain", "doubled", "text", "sparse"])
def test_where_there_is_nothing_to_learn_no_target_leaks(rows):
    X = {
        "text": messages(1500)[0],
        "sparse": sparse.random(1500, 5000, 0.004, "csr", random_state=0),
    }.get(rows, shops(1500, 500)[0][["shop"]])
    y = np.random.default_rng(1).integers(2, size=1500)
    if rows == "doubled":
        X = pd.concat([X.assign(tag=np.arange(1500) / 7)] * 2)
        y = np.tile(y, 2)
    search = MLPRGAClassifier(**FEW).fit(X, y)
    assert search.best_score_ == pytest.approx(np.log(0.5), abs=0.02)
    assert (
        search.predict_proba(X)[:, 1].std() < 0.15
    )  # nor does it trust the inputs that its own rows taught


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("form", ["text", "sparse"])
def test_text_comes_within_three_points_of_logistic_regression(n_classes, form):
    X, y = messages(4000, n_classes)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(X["message"][:2500], y[:2500])
    given = X if form == "text" else peer[0].transform(X["message"])
    search = MLPRGAClassifier(**FEW).fit(given[:2500], y[:2500])
    assert search.score(given[2500:], y[2500:]) > peer.score(X["message"][2500:], y[2500:]) - 0.03


def test_ridge_is_scikit_learns():
    random = np.random.default_rng(0)
    inputs = sparse.random(80, 30, 0.2, "csr", random_state=0)
    targets = random.normal(size=(80, 3))
    weights = random.random(80)
    theirs = Ridge(0.7, fit_intercept=False).fit(inputs.toarray(), targets, weights).coef_.T
    np.testing.assert_allclose(
        ridge_slopes(sparse.csr_array(inputs), targets, weights), theirs, atol=5e-3
    )


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda i: f"the parcel {i} came late again", "text"),
        (lambda i: f"包裹{'一二三四五六七'[i % 7]}又来晚了，很不满意{i}", "text"),  # noqa: RUF001
        (lambda i: f"Braund{i}, Mr. Owen Harris", None),
        (lambda i: f"{i} Old Mill Road", None),
        (lambda i: f"user{i}@example.org", None),
        (lambda i: f"one of five long answers {i % 5}", "category"),
    ],
)
def test_prose_is_told_from_names_and_categories(make, kind):
    schema = infer_schema(pd.DataFrame({"a": [make(i) for i in range(60)], "b": np.arange(60) % 7}))
    assert {column.name: column.kind for column in schema.columns}.get("a") == kind


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text("aB É\t\n,'-é中\x0b", max_size=12), st.booleans())
def test_terms_are_those_of_keras(text, by_character):
    layer = keras.layers.TextVectorization(
        split="character" if by_character else "whitespace", ngrams=2
    )
    assert [
        term.decode() for term in layer._preprocess(tf.constant([text])).numpy()[0]
    ] == terms_of(text, by_character)


def test_forms_of_a_text_that_look_the_same_are_the_same():
    assert terms_of("Cafe\u0301\u00a0noir", by_character=False) == ["café", "noir", "café noir"]


@pytest.mark.parametrize("estimator", [MLPRGAClassifier, MLPRGARegressor, EvolvedMLPClassifier])
def test_all_of_it_is_saved_and_exported(estimator, tmp_path):
    X, y = messages(500, 3)
    X = X.join(shops(500, 150)[0]).assign(
        chinese=[f"包裹{'一二三'[label]}又来晚了 很不满意{i}" for i, label in enumerate(y)]
    )
    X.loc[::9, "message"] = None
    settings = (
        {"population_size": 4, "n_generations": 1, "verbose": 0}
        if estimator is EvolvedMLPClassifier
        else FEW
    )
    search = estimator(**settings).fit(
        X[:400], np.exp(2 * y[:400] + X["other"][:400]) if estimator is MLPRGARegressor else y[:400]
    )
    answer, output = (
        ("predict", "value") if estimator is MLPRGARegressor else ("predict_proba", "probabilities")
    )
    new = X[400:].assign(shop=["never seen", *X["shop"][401:]])
    mlprga.save(search, tmp_path / "model")
    expected = getattr(search, answer)(new)
    np.testing.assert_array_equal(getattr(mlprga.load(tmp_path / "model"), answer)(new), expected)
    names = search.export_keras(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    rows = {
        name: tf.constant(
            new[column] if column == "other" else new[column].fillna("").tolist(),
            model.input[name].dtype,
        )
        for column, name in names.items()
    }
    np.testing.assert_allclose(model(rows)[output], expected, rtol=2e-3, atol=2e-4)


def test_a_sparse_matrix_and_its_dense_form_are_read_alike(tmp_path):
    X = sparse.random(300, 1200, 0.01, "csr", random_state=0)
    y = np.arange(300) / 9
    for given in (X.tocoo(), X.toarray()):  # noqa: F402
        search = MLPRGARegressor({"hidden_layer_sizes": (4,), "max_iter": 2}, **FEW).fit(given, y)
        np.testing.assert_allclose(search.predict(X), search.predict(X.toarray()), rtol=1e-5)
        assert search.n_features_in_ == 1200
        with pytest.raises(ValueError, match="1100 features"):
            search.predict(X[:, :1100])
    mlprga.save(search.fit(X, y), tmp_path / "model")
    names = mlprga.load(tmp_path / "model").export_keras(tmp_path / "model.keras")
    answer = keras.models.load_model(tmp_path / "model.keras")({names[0]: X.toarray()})
    np.testing.assert_allclose(answer["value"], search.predict(X), rtol=1e-4)


def claims(n_rows, zeros):
    """The rows, their sizes, and the median and mean size of such a row."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    median = np.exp(1.2 * X[:, 0] + 0.5 * X[:, 1] + 7)
    return (
        X,
        median * random.lognormal(0, 0.8, n_rows) * (X[:, 2] > -1 if zeros else 1),
        median,
        median * np.exp(0.32),
    )


@pytest.mark.parametrize("zeros", [False, True])
def test_a_skewed_target_gets_no_negative_prediction_and_keeps_its_mean(zeros):
    X, y, _, _ = claims(6000, zeros)
    search = MLPRGARegressor(**FEW).fit(X[:2000], y[:2000])
    assert set(search.history_["log_target"]) == {False, True}
    for predicted in (search.predict(5 * X), search.model_(search.encode(5 * X)).numpy()):
        assert predicted.min() > 0 and predicted.max() < 20 * y.max()
    assert search.predict(X[2000:]).mean() == pytest.approx(y[2000:].mean(), rel=0.12)


def test_the_logarithm_helps_and_is_judged_in_the_targets_own_units():
    X, y, _, mean = claims(3000, zeros=False)
    plain, logged = (
        MLPRGARegressor({**DEFAULT_SPACE, "log_target": flag}, **FEW).fit(X, y)
        for flag in (False, True)
    )
    assert root_mean_squared_error(mean, logged.predict(X)) < root_mean_squared_error(
        mean, plain.predict(X)
    )
    assert -logged.best_score_ == pytest.approx(root_mean_squared_error(y, mean), rel=0.1)
    with pytest.raises(ValueError, match="log_target"):
        logged.fit(X, y - 1000)


def test_scoring_by_absolute_error_trains_by_it():
    X, y, median, mean = claims(3000, zeros=False)
    search = MLPRGARegressor(scoring="neg_mean_absolute_error", **FEW).fit(X, y)
    assert search.best_params_["loss"] == "absolute_error"
    assert mean_absolute_error(median, search.predict(X)) < 0.5 * mean_absolute_error(
        mean, search.predict(X)
    )
