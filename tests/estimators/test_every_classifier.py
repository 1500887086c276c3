"""What holds for every classifier in the package."""

import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlprga import (
    EvolvedMLPClassifier,
    EvolvedStackingClassifier,
    MLPRGAClassifier,
    MLPRGARegressor,
)

pytestmark = pytest.mark.slow
QUIET = {"random_state": 0, "verbose": 0}
CLASSIFIERS = {
    "paper": MLPRGAClassifier("paper", population_size=8, n_generations=1, cv=3, **QUIET),
    "default": MLPRGAClassifier(population_size=3, n_generations=1, cv=3, **QUIET),
    "network": EvolvedMLPClassifier(population_size=10, n_generations=4, **QUIET),
    "stack": EvolvedStackingClassifier(2, population_size=6, n_generations=2, **QUIET),
}


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return clone(CLASSIFIERS[request.param])


@parametrize_with_checks(
    [*CLASSIFIERS.values(), MLPRGARegressor(population_size=3, n_generations=0, cv=3, **QUIET)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "kind", [MLPRGAClassifier, MLPRGARegressor, EvolvedMLPClassifier, EvolvedStackingClassifier]
)
def test_an_estimator_is_itself_and_one_base_of_ours(kind):
    ours = [each.__name__ for each in kind.__mro__ if each.__module__.startswith("mlprga.")]
    assert ours == [kind.__name__, "TableEstimator"]


class Narrower(MLPRGAClassifier):
    def __init__(self, units=8):
        space = {"hidden_layer_sizes": (units,), "solver": "lbfgs", "max_iter": 30}
        super().__init__(space, population_size=2, n_generations=0, **QUIET)
        self.units = units


def test_a_subclass_with_parameters_of_its_own_clones_fits_and_pickles(people):
    model = pickle.loads(pickle.dumps(clone(Narrower(units=5)).fit(*people)))
    assert model.best_params_["hidden_layer_sizes"] == (5,)
    assert model.refit(*people).score(*people) > 0.9
    model.threshold_ = 0.0
    assert set(model.predict(people[0])) == {"tall"}


def test_learns_from_a_table_as_it_comes(classifier, people):
    pipeline = make_pipeline(FunctionTransformer(), classifier)
    assert cross_val_score(pipeline, *people, cv=3, error_score="raise").mean() > 0.8


@pytest.mark.parametrize("n_classes", [2, 3])
def test_keras_gives_the_same_probabilities_and_pickles_stay_free_of_it(
    classifier, people, n_classes
):
    X, y = people
    classifier.fit(X, y if n_classes == 2 else X["town"])
    expected = classifier.predict_proba(X)
    np.testing.assert_allclose(classifier.model_(classifier.encode(X)), expected, atol=1e-5)
    assert b"keras" not in pickle.dumps(classifier)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict_proba(X), expected)


def test_fitting_again_gives_a_new_keras_model(classifier, people):
    X, y = people
    assert classifier.fit(X, y).model_.output_shape == (None, 2)
    assert classifier.fit(X, X["town"]).model_.output_shape == (None, 3)


def test_columns_are_found_by_name(classifier, people):
    X, y = people
    expected = classifier.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(
        classifier.predict_proba(X[X.columns[::-1]].assign(extra=1)), expected
    )
    np.testing.assert_array_equal(classifier.predict_proba(X.to_numpy()), expected)
    np.testing.assert_allclose(classifier.predict_proba(X[:1]), expected[:1])
    assert np.isfinite(classifier.predict_proba(X.assign(town="Oslo", height=1e300))).all()
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        classifier.predict(X.drop(columns="town"))


@pytest.mark.parametrize(
    "labels",
    [(False, True), (7, -3), (1.0, 2.0), ("a", 1), tuple(pd.date_range("2020", periods=2))],
)
def test_labels_of_any_type_come_back_as_they_went_in(classifier, people, labels):
    X, y = people
    y = [labels[label == "tall"] for label in y]
    assert (pd.Series(classifier.fit(X, y).predict(X)) == pd.Series(y)).mean() > 0.8


def test_a_class_of_one_row(classifier, people):
    X, y = people
    assert classifier.fit(X, ["rare", *y[1:]]).predict_proba(X).shape == (150, 3)


def test_a_name_column_is_left_out_and_the_user_told(classifier, people):
    X, y = people
    with pytest.warns(UserWarning, match="'name' is left out"):
        classifier.fit(X.assign(name=[f"person {i}" for i in range(150)]), y)
    np.testing.assert_array_equal(
        classifier.predict_proba(X), clone(classifier).fit(X, y).predict_proba(X)
    )


def test_weights_move_the_answer(classifier):
    X = np.tile([[0.0], [0.0], [1.0], [1.0]], (30, 1))
    y = np.tile([0, 1], 60)
    if "scoring" in classifier.get_params():
        classifier.set_params(
            scoring="neg_log_loss"
        )  # accuracy would tie a trained network with a lucky one
    assert classifier.fit(X, y, sample_weight=np.where(y, 0.5, 4.5)).predict(X).sum() == 0
    assert classifier.set_params(class_weight={1: 9}).fit(X, y).predict(X).all()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, ["a"] * 150), "only one class, 'a'"),
        (lambda X, y: (X, y.mask(y.index == 7)), "y is missing.*row 7"),
        (lambda X, y: (X, X["height"]), "continuous"),
        (lambda X, y: (X, np.arange(150) * 100), "continuous"),
        (
            lambda X, y: (X.assign(height=X["height"].mask(X.index == 9, np.inf)), y),
            "'height' holds infinity in row 9",
        ),
        (lambda X, y: (X, y[1:]), "X has 150 rows but y has 149"),
        (lambda X, y: (X, y, -np.ones(150)), "sample_weight.*row 0"),
        (lambda X, y: (X[["planet", "notes"]], y), "no column to learn from"),
        (lambda X, y: (X[["town", "town"]], y), "more than one column named 'town'"),
    ],
)
def test_bad_input_is_named_before_any_progress(classifier, people, capsys, spoil, message):
    with pytest.raises(ValueError, match=message):
        classifier.set_params(verbose=1).fit(*spoil(*people))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("population_size", 1),
        ("n_generations", -1),
        ("algorithm", "sa"),
        ("n_jobs", 0),
        ("random_state", "x"),
        ("class_weight", {"medium": 2}),
    ],
)
def test_a_bad_parameter_is_named(classifier, people, name, value):
    with pytest.raises(ValueError, match=name):
        classifier.set_params(**{name: value}).fit(*people)


def test_verbose(classifier, people, capfd):
    classifier.fit(*people)
    assert capfd.readouterr() == ("", "")
    classifier.set_params(verbose=1).fit(*people)
    assert "100%" in capfd.readouterr().err


def test_repeats_at_any_n_jobs_and_beside_other_searches(classifier, people):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(
            lambda n: clone(classifier).set_params(n_jobs=n).fit(*people), (1, 2, 3)
        )
    for other in others:
        pd.testing.assert_frame_equal(other.history_, first.history_, check_exact=True)
        np.testing.assert_array_equal(
            other.predict_proba(people[0]), first.predict_proba(people[0])
        )


def test_repeats_in_another_process_without_tensorflow(classifier, people):
    program = (
        "import pickle, sys; estimator, X, y = pickle.load(sys.stdin.buffer);"
        "answer = estimator.fit(X, y).predict_proba(X), estimator.history_, set(sys.modules);"
        "pickle.dump(answer, sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps((classifier, *people)),
        capture_output=True,
        check=True,
    )
    probabilities, history, modules = pickle.loads(done.stdout)
    np.testing.assert_array_equal(probabilities, classifier.fit(*people).predict_proba(people[0]))
    pd.testing.assert_frame_equal(history, classifier.history_, check_exact=True)
    assert not modules & {"tensorflow", "keras"}


@pytest.mark.parametrize("seed", [0, None])
def test_global_random_state_is_untouched(classifier, people, seed):
    import keras  # noqa: F401  (importing it is not ours to answer for)

    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    assert classifier.set_params(random_state=seed).fit(*people).model_.built
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before  # noqa: NPY002
