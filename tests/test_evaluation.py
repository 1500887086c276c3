import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn import metrics as sk
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlprga import EvolvedMLPClassifier, MLPRGAClassifier, datasets, evaluate
from mlprga.evaluation import baselines
from mlprga.evaluation.summary import half_interval

SMALL = MLPRGAClassifier("paper", population_size=6, n_generations=1, cv=3)
QUIET = {"n_jobs": 1, "verbose": 0}
ALONE = QUIET | {"with_baselines": False}


@pytest.mark.parametrize(
    ("name", "positive"), [("wdbc", "malignant"), ("wdbc", "benign"), ("iris", None)]
)
def test_metrics_equal_scikit_learns(name, positive):
    X, y = datasets.load(name)[:2]
    X = X.iloc[:, :2]
    model = baselines.classifiers()["logistic regression"]
    folds = StratifiedKFold(4)
    result = evaluate(model, X, y, cv=folds, positive=positive, **ALONE)
    classes = np.unique(y)
    probabilities = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    predictions = classes[probabilities.argmax(axis=1)]
    judged = [positive] if positive else list(classes)
    assert result.summary.iloc[0].to_dict() == pytest.approx(
        {
            "accuracy": sk.accuracy_score(y, predictions),
            "balanced_accuracy": sk.balanced_accuracy_score(y, predictions),
            "sensitivity": sk.recall_score(y, predictions, labels=judged, average="macro"),
            "specificity": np.mean(
                [sk.recall_score(y != label, predictions != label) for label in judged]
            ),
            "f1": sk.f1_score(y, predictions, labels=judged, average="macro"),
            "auc": np.mean(
                [sk.roc_auc_score(y == c, probabilities[:, list(classes).index(c)]) for c in judged]
            ),
            "log_loss": sk.log_loss(y, probabilities),
        }
    )
    np.testing.assert_array_equal(result.confusion, sk.confusion_matrix(y, predictions))


def test_the_interval_worked_by_hand():
    # Variance 0.01 × (1/3 + 1/2), and t = 4.303 for two degrees of freedom.
    expected = 4.303 * (0.01 * 5 / 6) ** 0.5
    assert half_interval(np.array([0.7, 0.8, 0.9]), 0.5) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "estimator",
    [MLPRGAClassifier("paper", n_generations=1, cv=3), EvolvedMLPClassifier(n_generations=8)],
)
def test_shuffled_labels_land_at_chance_while_the_search_flatters_itself(estimator):
    X = datasets.load("wdbc").X[:160]
    shuffles = [np.random.default_rng(seed).permutation(160) % 2 for seed in range(5)]
    folds = pd.concat(evaluate(estimator, X, y, cv=3, **ALONE).folds for y in shuffles)
    assert folds["accuracy"].mean() == pytest.approx(0.5, abs=0.05)
    assert folds["search_score"].mean() > folds["search_score_held_out"].mean() + 0.03


def test_groups_reach_the_outer_folds_and_the_search():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 20)).repeat(3, axis=0)
    y = random.integers(2, size=60).repeat(3)
    X += random.normal(0, 0.01, X.shape)  # exact copies would be found without groups
    leaky = evaluate(SMALL, X, y, cv=3, **ALONE)
    assert leaky.summary.loc["mlprga", "accuracy"] > 0.8
    grouped = evaluate(SMALL, X, y, cv=3, groups=np.arange(180) // 3, **ALONE)
    assert grouped.summary.loc["mlprga", "accuracy"] < 0.7
    assert grouped.folds["search_score"].mean() < 0.7


def test_baselines_repeats_a_rare_class_and_any_n_jobs(people):
    X, y = people
    y = ["rare", *y[1:]]
    one, two = (evaluate(SMALL, X, y, cv=3, n_repeats=2, n_jobs=n, verbose=0) for n in (1, 2))
    assert list(one.summary.index) == [
        "mlprga",
        "majority class",
        "logistic regression",
        "gradient boosting",
    ]
    assert one.folds.query("model == 'mlprga'").equals(two.folds.query("model == 'mlprga'"))
    assert one.confusion.to_numpy().sum() == 300
    assert "means over the classes" in repr(one)


def test_the_positive_class_is_stated_or_refused(people):
    assert "for the class 'short'" in repr(evaluate(SMALL, *people, cv=2, **ALONE))
    with pytest.raises(ValueError, match=r"positive must be one of.*'short', 'tall'"):
        evaluate(SMALL, *people, positive="Tall")


def test_regression():
    X, y = load_diabetes(return_X_y=True)
    model = baselines.regressors()["ridge regression"]
    folds = KFold(3)
    predictions = cross_val_predict(model, pd.DataFrame(X), y, cv=folds)
    expected = {
        "rmse": sk.root_mean_squared_error(y, predictions),
        "mae": sk.mean_absolute_error(y, predictions),
        "r2": sk.r2_score(y, predictions),
    }
    result = evaluate(model, X, y, cv=folds, **QUIET)
    assert result.summary.loc["mlprga"].to_dict() == pytest.approx(expected)


def test_a_rare_category_among_numbers_is_a_category_in_every_fold():
    X = pd.DataFrame({"children": ["3+"] * 11 + ["0", "1", "2"] * 163})
    result = evaluate(
        baselines.classifiers()["logistic regression"], X, X["children"] == "0", **QUIET
    )
    assert result.summary.loc["mlprga", "accuracy"] == 1


def test_copies_do_not_score_each_other_unless_a_protocol_wants_plain_folds():
    random = np.random.default_rng(0)
    X = np.tile(random.normal(size=(150, 8)), (2, 1))
    y = np.tile(random.integers(2, size=150), 2)
    for cv in (5, KFold(5, shuffle=True, random_state=0)):
        result = evaluate(KNeighborsClassifier(1), X, y, cv=cv, **ALONE)
        assert result.summary.loc["mlprga", "accuracy"] < 0.62
        assert "150 rows are copies" in repr(result)
    plain = evaluate(KNeighborsClassifier(1), X, y, keep_copies_together=False, **ALONE)
    assert plain.summary.loc["mlprga", "accuracy"] > 0.8


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_times_reach_a_search_inside_other_estimators(routing, tmp_path):
    seen = []

    class Spy(MLPRGAClassifier):
        def fit(self, X, y, **options):
            seen.append({name: len(values) == len(y) for name, values in options.items()})
            return super().fit(X, y, **options)

    X, y = datasets.load("wdbc")[:2]
    search = Spy(**SMALL.get_params() | {"n_generations": 0, "checkpoint": tmp_path / "c"})
    nested = make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), search))
    rows = {"groups": np.arange(len(y)) // 9, "time": np.arange(len(y))}
    with config_context(enable_metadata_routing=routing):
        result = evaluate(nested, X, y, cv=2, **rows, **ALONE)
    assert seen == [{"groups": True, "time": True}] * 2
    assert not list(tmp_path.iterdir())
    assert result.folds["search_score_held_out"].tolist() == result.folds["accuracy"].tolist()


def test_a_search_of_scikit_learns():
    X, y = datasets.load("wine")[:2]
    search = GridSearchCV(
        KNeighborsClassifier(), {"n_neighbors": [1, 9]}, scoring="f1_macro", cv=GroupKFold(2)
    )
    result = evaluate(search, X, y, groups=np.arange(len(y)) % 20, cv=2, **ALONE)
    assert result.folds["search_score_held_out"].tolist() == pytest.approx(
        result.folds["f1"].tolist()
    )


def test_repeats_of_the_same_spans_of_time_do_not_narrow_the_interval():
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    X = pd.DataFrame({"day": pd.date_range("2020", periods=300)})
    model = baselines.regressors()["gradient boosting"]
    once, thrice = (evaluate(model, X, walk, n_repeats=n, **ALONE) for n in (1, 3))
    pd.testing.assert_frame_equal(once.intervals, thrice.intervals)
    assert once.summary.loc["mlprga", "r2"] < 0


def test_time_order_with_few_groups_or_a_class_that_comes_late():
    X = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(size=210), "day": pd.date_range("2020", periods=210)}
    )
    rows = np.arange(210)
    assert len(evaluate(SMALL, X, X["x"] > 0, cv=3, groups=rows % 3, **ALONE).folds) == 2
    assert len(evaluate(SMALL, X, rows > 120, cv=3, **ALONE).folds) == 2
    with pytest.raises(ValueError, match=r"earlier ones all have the same target.*time=None"):
        evaluate(SMALL, X, rows > 200, cv=3, **QUIET)


def test_weights_count_in_training_and_in_every_score():
    X, y = make_classification(300, 5, random_state=0)
    weights = np.random.default_rng(0).uniform(0, 3, 300) * (1 + 3 * y)
    folds = KFold(3)
    result = evaluate(LogisticRegression(), X, y, cv=folds, sample_weight=weights, **QUIET)
    options = {"cv": folds, "params": {"sample_weight": weights}, "method": "predict_proba"}
    probabilities = cross_val_predict(LogisticRegression(), X, y, **options)[:, 1]
    ours = result.summary.loc["mlprga"]
    assert ours["log_loss"] == pytest.approx(sk.log_loss(y, probabilities, sample_weight=weights))
    assert ours["accuracy"] == pytest.approx(
        sk.accuracy_score(y, probabilities > 0.5, sample_weight=weights)
    )
    assert result.summary.loc["majority class", "accuracy"] == pytest.approx(
        np.average(y, weights=weights)
    )


def test_the_majority_class_has_an_auc_of_one_half_though_its_folds_have_other_priors():
    X, y = make_classification(200, 5, random_state=0)
    order = np.argsort(y + np.random.default_rng(0).normal(0, 1, 200))  # a share that drifts
    result = evaluate(LogisticRegression(), X[order], y[order], cv=KFold(4), **QUIET)
    of_folds = result.folds.query("model == 'majority class'")["auc"]
    assert result.summary.loc["majority class", "auc"] == of_folds.mean() == 0.5
