"""The default space: its budget, ensemble, front and regressor."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.metrics import get_scorer

import mlprga
from mlprga import (
    DEFAULT_SPACE,
    PAPER_SPACE,
    Choice,
    Integer,
    MLPRGAClassifier,
    MLPRGARegressor,
    Real,
)
from mlprga.evaluation import baselines
from mlprga.evolution import PSO, Screened
from mlprga.search import ensemble, training
from mlprga.search.presets import STARTS, preset_of

pytestmark = pytest.mark.slow
X, y = load_iris(return_X_y=True)
QUIET = {"random_state": 0, "verbose": 0}
FEW = {"population_size": 3, "n_generations": 0, "cv": 3, **QUIET}
CHEAP = {
    "hidden_layer_sizes": (8,),
    "learning_rate_init": Real(1e-4, 0.1, log=True),
    "max_iter": 30,
    "batch_size": 32,
}
# Work is counted as if every epoch were run. Under this `tol` a network stops after eleven, so a
# search spends its real budget in a second or two.
STOPPING_EARLY = {**DEFAULT_SPACE, "learning_rate": "constant", "tol": 100.0}


def default_work(n_folds):
    """The budget of docs/reference/search.md, for a table of up to 2,000 rows."""
    return 0.5e9 * (n_folds - 1) * 2000**0.7


def assert_stopped_at(budget, history):
    """The last candidate started within the budget, and used it up."""
    work = history.query("not reused")["work"]
    assert work[:-1].sum() < budget <= work.sum()


def count_networks(search):
    return sum(layer.name.endswith("_share") for layer in search.model_.layers)


@pytest.fixture(scope="module")
def fitted():
    return MLPRGAClassifier(cv=5, prune=False, n_generations=1, **QUIET).fit(X, y)


def test_starts_from_the_strong_configurations(fitted):
    history = fitted.history_
    for start, (_, row) in zip(STARTS, history.iterrows(), strict=False):
        assert all(
            row[name] == pytest.approx(value)
            for name, value in start.items()
            if name not in ("log_target", "rotations")
        )
    assert not {"log_target", "rotations"} & set(history)
    assert fitted.scoring_ == "neg_log_loss"


def test_stops_on_counted_work_of_which_it_has_twice_as_much_without_racing():
    space = STOPPING_EARLY | {"max_iter": 2000}
    history = MLPRGAClassifier(space, cv=5, prune=False, **QUIET).fit(X, y).history_
    assert_stopped_at(2 * default_work(n_folds=5), history)


def test_epochs_are_cut_to_two_fifths_of_the_budget():
    space = STOPPING_EARLY | {"max_iter": 10**9}
    history = MLPRGAClassifier(space, prune=False, **FEW | {"cv": 5}).fit(X, y).history_
    most = 0.4 * default_work(n_folds=5)
    per_epoch = history["work"] / history["max_iter"]
    assert (history["work"] <= most).all()
    assert (history["work"] + per_epoch > most).all()


def test_the_front_is_the_best_at_each_size_and_each_is_a_keras_model(fitted):
    front = fitted.pareto_front_
    scored = fitted.history_.query("n_folds == 5")
    assert front["score"].tolist() == [
        scored.query(f"n_weights <= {size}")["score"].max() for size in front["n_weights"]
    ]
    assert front["score"].is_monotonic_increasing and front["score"].iloc[-1] == fitted.best_score_
    for row, size in enumerate(front["n_weights"]):
        model = fitted.pareto_model(row)
        assert isinstance(model, keras.Sequential)
        assert sum(np.prod(weights.shape) for weights in model.trainable_weights) == size
        assert (np.argmax(model(fitted.encode(X)), axis=1) == y).mean() > 0.8


def test_the_ensemble_is_one_keras_model_that_saves_and_loads(fitted, tmp_path):
    assert fitted.ensemble_["share"].sum() == pytest.approx(1)
    fitted.model_.save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    np.testing.assert_allclose(model(fitted.encode(X)), fitted.predict_proba(X), atol=1e-5)


def test_an_ensemble_of_one_is_the_winner_as_a_sequential():
    single = MLPRGAClassifier(ensemble_size=1, **FEW).fit(X, y)
    assert isinstance(single.model_, keras.Sequential) and single.model_ is single.best_model_
    np.testing.assert_allclose(single.model_(single.encode(X)), single.predict_proba(X), atol=1e-5)


def test_hopeless_candidates_are_dropped_after_their_first_folds():
    pruned = (
        MLPRGAClassifier(CHEAP, algorithm="random", population_size=10, n_generations=3, **QUIET)
        .fit(X, y)
        .history_
    )
    whole = (
        MLPRGAClassifier(
            CHEAP, algorithm="random", population_size=10, n_generations=3, prune=False, **QUIET
        )
        .fit(X, y)
        .history_
    )
    dropped = pruned["n_folds"] < 5
    assert dropped.sum() > 10 and pruned["work"].sum() < 0.8 * whole["work"].sum()
    assert pruned["score"][~dropped].equals(whole["score"][~dropped])
    assert pruned["score"][dropped].max() < pruned["score"].max() == whole["score"].max()


def test_only_candidates_that_the_ensemble_needs_get_all_their_folds():
    table, values = make_friedman1(5000, noise=1.0, random_state=0)
    raced, whole = (
        MLPRGARegressor(n_generations=0, cv=5, prune=prune, **QUIET).fit(
            table[:2000], values[:2000]
        )
        for prune in (True, False)
    )
    dropped = raced.history_["n_folds"] < 5
    assert dropped.sum() >= 2
    # Two folds hold out the 500 rows that a race is decided on.
    expected_work = whole.history_["work"] * np.where(dropped, 2 / 5, 1)
    np.testing.assert_allclose(raced.history_["work"], expected_work)
    assert raced.history_["score"][~dropped].equals(whole.history_["score"][~dropped])
    assert raced.history_["score"][dropped].max() < raced.best_score_
    assert (
        raced.score(table[2000:], values[2000:]) > whole.score(table[2000:], values[2000:]) - 0.003
    )


def test_where_no_network_can_add_much_racing_drops_the_costly_ones():
    """Dropping all but the first candidate would leave 45% of the work."""
    random = np.random.default_rng(0)
    table = random.uniform(-1, 1, (2000, 10))
    values = table[:, 0] + random.normal(size=2000)
    history = MLPRGARegressor(n_generations=0, cv=5, **QUIET).fit(table, values).history_
    on_all_folds = history["work"] * 5 / history["n_folds"]
    assert (history["n_folds"][on_all_folds.nlargest(4).index] == 2).all()
    assert history["work"].sum() < 0.55 * on_all_folds.sum()


def test_it_stops_on_a_noisy_table_and_grows_its_best_on_a_clean_one():
    table = np.random.default_rng(0).uniform(-1, 1, (800, 3))
    noisy = MLPRGARegressor(**QUIET).fit(
        table, table[:, 0] + np.random.default_rng(1).normal(size=800)
    )
    assert noisy.history_["generation"].max() == 0
    clean = MLPRGARegressor(**QUIET).fit(table, np.sin(6 * table[:, 0] * table[:, 1]) * table[:, 2])
    first, later = (clean.history_.query(f"generation {sign} 0") for sign in ("==", ">"))
    best = first.loc[first["score"].idxmax()]
    assert later["max_iter"].iloc[0] > best["max_iter"]
    assert later["n_weights"].iloc[0] > best["n_weights"]
    assert clean.best_score_ > 0.9 * best["score"]  # both are negative


def test_a_time_limit_takes_the_place_of_the_budget_for_up_to_150_generations():
    space = STOPPING_EARLY | {"hidden_layer_sizes": (4,), "max_iter": 10**6}
    settings = {"algorithm": "random", "population_size": 2, "cv": 2, "ensemble_size": 1}
    history = MLPRGAClassifier(space, time_limit=1e6, **settings, **QUIET).fit(X, y).history_
    assert history["generation"].max() == 150
    assert history["work"].sum() > 2 * default_work(n_folds=5)


def test_members_also_get_networks_on_all_rows_by_their_weights(fitted):
    settings = fitted.ensemble_.drop(columns=["sharpness", "share"]).astype(str)
    shares = fitted.ensemble_["share"].groupby(settings.agg(" ".join, axis=1)).transform("sum")
    assert count_networks(fitted) == (5 + (8 * shares).round()).sum()


def test_a_time_limit_goes_on_from_the_default_search_and_ends_with_more_networks():
    random = np.random.default_rng(0)
    table = random.uniform(-1, 1, (200, 3))
    values = 2 * table[:, 0] + random.normal(size=200)
    space = {**DEFAULT_SPACE, "hidden_layer_sizes": (8,), "max_iter": 40}
    usual = MLPRGARegressor(space, cv=3, **QUIET).fit(table, values)
    longer = clone(usual).set_params(time_limit=4).fit(table, values)
    assert len(longer.history_) > len(usual.history_)
    pd.testing.assert_frame_equal(longer.history_[: len(usual.history_)], usual.history_)
    assert count_networks(longer) > 3 * len(longer.ensemble_) + 16


def test_a_screened_algorithm_is_saved(tmp_path):
    search = MLPRGAClassifier(
        CHEAP, algorithm=Screened(PSO(inertia=0.3), 20), **FEW | {"n_generations": 2}
    ).fit(X, y)
    mlprga.save(search, tmp_path / "m")
    assert mlprga.load(tmp_path / "m").algorithm == search.algorithm and len(search.history_) == 5


def test_the_networks_kept_do_not_grow_with_the_search(monkeypatch):
    sizes = []
    trim = ensemble.Pool.trim
    monkeypatch.setattr(
        ensemble.Pool,
        "trim",
        lambda pool, *kept: (trim(pool, *kept), sizes.append(len(pool.models))),
    )
    MLPRGAClassifier(
        CHEAP, algorithm="random", n_generations=5, prune=False, ensemble_size=4, **QUIET
    ).fit(X, y)
    assert max(sizes) <= 12 + 4


def test_max_weights_bounds_every_network():
    small = MLPRGAClassifier(max_weights=60, population_size=12, n_generations=1, **QUIET).fit(X, y)
    assert small.history_["n_weights"].max() <= 60 and small.ensemble_ is None
    with pytest.raises(ValueError, match="max_weights=5 is too few"):
        small.set_params(max_weights=5).fit(X, y)
    with pytest.raises(ValueError, match="more than the limit of 50,000,000"):
        MLPRGAClassifier({"hidden_layer_sizes": Choice([(8,), (9000, 9000)])}).fit(X, y)


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "f1"])
def test_predict_serves_the_score(scoring):
    table, labels = make_classification(6000, 5, weights=[0.93], class_sep=0.5, random_state=0)
    plain, serving = (
        MLPRGAClassifier(CHEAP, scoring=name, **FEW).fit(table[:2000], labels[:2000])
        for name in (None, scoring)
    )
    held_out = table[2000:], labels[2000:]
    assert get_scorer(scoring)(serving, *held_out) > get_scorer(scoring)(plain, *held_out) + 0.03


def test_running_out_of_time_leaves_a_usable_model(monkeypatch):
    """The clock is replaced by a count of finished jobs; benchmarks/ times the real thing."""
    run = training.Training.run
    done = []

    def counted(self, jobs):
        for result in run(self, jobs):
            done.append(result)
            if len(done) == 8:
                self.engine.halt.set()
            yield result

    monkeypatch.setattr(training.Training, "run", counted)
    cut = MLPRGAClassifier(time_limit=1000, n_generations=50, n_jobs=1, **QUIET).fit(X, y)
    assert len(cut.history_) == 1 and cut.score(X, y) > 0.9
    np.testing.assert_allclose(cut.model_(cut.encode(X)), cut.predict_proba(X), atol=1e-5)


def test_a_time_limit_ends_training_that_would_never_end():
    endless = {
        "max_iter": 10**9,
        "n_iter_no_change": 10**9,
        "hidden_layer_sizes": (8,),
        "learning_rate_init": 0.03,
    }
    assert MLPRGAClassifier(endless, time_limit=1, **QUIET).fit(X, y).score(X, y) > 0.9


def test_a_gap_can_be_the_signal():
    random = np.random.default_rng(0)
    labels = random.random(300) < 0.5
    table = pd.DataFrame({"income": np.where(labels, np.nan, random.normal(size=300))})
    assert MLPRGAClassifier(CHEAP, **FEW).fit(table, labels).score(table, labels) == 1
    ticked = pd.DataFrame({"box": np.where(labels, "x", None)})
    assert (
        MLPRGAClassifier("paper", **FEW | {"population_size": 10})
        .fit(ticked, labels)
        .score(ticked, labels)
        == 1
    )


def test_one_wild_value_does_not_blur_the_rest():
    table = X[:, 2:3].copy()
    table[0] = 1e15
    assert MLPRGAClassifier(ensemble_size=1, **FEW).fit(table, y).score(table, y) > 0.9


def test_the_regressor_does_not_care_for_the_targets_units():
    table, values = make_friedman1(900, noise=0.5, random_state=0)
    plain, shifted = (
        MLPRGARegressor(**FEW).fit(table[:600], target[:600])
        for target in (values, values * 1e6 + 1e12)
    )
    assert plain.score(table[600:], values[600:]) > 0.9
    np.testing.assert_allclose(
        (shifted.predict(table) - 1e12) / 1e6, plain.predict(table), atol=0.2
    )
    assert shifted.best_score_ == pytest.approx(plain.best_score_ * 1e6, rel=0.02)
    for model in (plain.model_, plain.best_model_):
        assert np.abs(model(plain.encode(table))[:, 0] - values).mean() < 1.5
    np.testing.assert_allclose(
        plain.model_(plain.encode(table))[:, 0], plain.predict(table), rtol=1e-5, atol=1e-5
    )


def test_the_regressor_names_a_bad_target():
    with pytest.raises(ValueError, match="row 2 has 'tall'"):
        MLPRGARegressor().fit(X[:3], [1, 2, "tall"])


def test_a_changed_copy_of_the_default_space_keeps_its_starts_folds_and_budget(tmp_path):
    changes = {
        "dropout": 0,
        "activation": Choice("relu", "gelu"),
        "max_iter": Integer(1500, 3000),
        "tol": Real(100, 200),
    }
    search = clone(MLPRGAClassifier(STOPPING_EARLY | changes, prune=False, **QUIET)).fit(X, y)
    mlprga.save(search, tmp_path / "m")
    restored = pickle.loads(pickle.dumps(mlprga.load(tmp_path / "m")))
    for history in (search.history_, restored.fit(X, y).history_):
        first = history.iloc[0][["hidden_layer_sizes", "activation", "max_iter", "n_folds"]]
        assert first.tolist() == [(64, 64), "relu", 1500, 8]
        assert (history["dropout"] == 0).all()
        assert history["tol"].nunique() > 1
        assert_stopped_at(2 * default_work(n_folds=8), history)


@pytest.mark.parametrize(
    ("space", "name"),
    [
        (dict(PAPER_SPACE), "paper"),
        ({**PAPER_SPACE, "solver": "adam"}, None),
        ({name: entry for name, entry in DEFAULT_SPACE.items() if name != "cuts"}, "default"),
        ({"activation": DEFAULT_SPACE["activation"]}, None),
    ],
)
def test_which_preset_a_dict_comes_from(space, name):
    assert preset_of(space).name == name


@pytest.mark.parametrize("is_regression", [False, True])
def test_the_default_search_beats_boosted_trees_and_a_linear_model_on_new_rows(is_regression):
    """With every default. The margins are about half of what was measured."""
    table, values = make_friedman1(2300, noise=1.0, random_state=0)
    target, kind = (
        (values, MLPRGARegressor)
        if is_regression
        else (values > np.median(values), MLPRGAClassifier)
    )
    table = pd.DataFrame(table)
    ours = kind(**QUIET)
    loss = get_scorer("neg_root_mean_squared_error" if is_regression else "neg_log_loss")
    own, *plain = (
        -loss(model.fit(table[:300], target[:300]), table[300:], target[300:])
        for model in (ours, *baselines.like(ours).values())
    )
    assert own < 0.88 * min(plain)
