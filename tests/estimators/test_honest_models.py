"""Under any folds, scorer or limit, a model learns from all rows and is scored on unseen ones."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss, make_scorer, mean_absolute_error
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit

from mlprga import Choice, EvolvedStackingClassifier, MLPRGAClassifier, MLPRGARegressor, Real
from mlprga.engines.cpu import cpu_engine as engine
from mlprga.engines.dataset import ALL_ROWS, EncodedDataset
from mlprga.search.deadlines import TimeLimitError
from mlprga.tables.folds.leakage import TargetLeakWarning

FEW = {"population_size": 3, "n_generations": 0, "random_state": 0, "verbose": 0}
CHEAP = {
    "hidden_layer_sizes": (16,),
    "learning_rate_init": Real(0.01, 0.03),
    "max_iter": 60,
    "batch_size": 32,
}
SPLITTERS = {
    "forward": TimeSeriesSplit(5),
    "predefined": PredefinedSplit([-1] * 500 + [0] * 100),
    "blocks": KFold(2),
    "list": [(np.arange(100), np.arange(100, 200))],
    "one shuffle": ShuffleSplit(1, test_size=0.9, random_state=0),
}
random = np.random.default_rng(0)
X = pd.DataFrame(
    {"a": random.normal(size=600), "new": (np.arange(600) >= 500) & (random.random(600) < 0.5)}
)
VALUES = X["a"] + 5 * X["new"] + random.normal(0, 0.3, 600)


def effect_of_the_newest_rows(fitted):
    return (fitted.predict(X.assign(new=True)) - fitted.predict(X.assign(new=False))).mean()


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize("time_limit", [None, 30])
def test_with_any_splitter_the_newest_rows_count_in_full(cv, time_limit):
    fitted = MLPRGARegressor(CHEAP, cv=cv, time_limit=time_limit, **FEW).fit(X, VALUES)
    assert effect_of_the_newest_rows(fitted) == pytest.approx(5, abs=0.4)
    assert effect_of_the_newest_rows(fitted.refit(X[50:], VALUES[50:])) == pytest.approx(5, abs=0.4)


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
def test_a_stack_learns_a_class_that_only_the_newest_rows_have(cv):
    labels = np.where(X["new"], 2, X["a"] > 0)
    scores = []
    for seed in range(3):
        stack = EvolvedStackingClassifier(cv=cv, n_generations=10, random_state=seed, verbose=0)
        stack.fit(X, labels)
        scores.append([(stack.predict(X[X["new"]]) == 2).mean(), stack.score(X, labels)])
    assert (np.median(scores, axis=0) > 0.9).all()


def test_a_table_in_date_order_is_searched_by_spans_of_time_and_says_so(capsys):
    dated = X.assign(day=pd.date_range("2020", periods=600))
    walk = random.normal(size=600).cumsum()
    search = MLPRGARegressor(**FEW | {"population_size": 2, "cv": 4, "verbose": 1})
    by_time = search.fit(dated, walk).best_score_
    assert "in order of time, by 'day'" in capsys.readouterr().err
    for shuffled in (
        clone(search).fit(dated, walk, time=None),
        search.set_params(cv=KFold(4, shuffle=True)).fit(dated, walk),
    ):
        assert shuffled.best_score_ > by_time / 2
    assert "order of time" not in capsys.readouterr().err
    mixed = random.permutation(600)
    assert search.set_params(cv=4).fit(
        dated.iloc[mixed], walk[mixed], time="day"
    ).best_score_ == pytest.approx(by_time)
    assert (
        effect_of_the_newest_rows(
            MLPRGARegressor(CHEAP, **FEW).fit(X.set_axis(dated["day"]), VALUES)
        )
        > 4.6
    )


def test_copies_neither_flatter_the_search_nor_make_it_memorise():
    table, new = random.normal(size=(2, 200, 8))
    labels, new_labels = random.integers(2, size=(2, 200))
    doubled = np.tile(table, (2, 1)), np.tile(labels, 2)
    fitted = MLPRGAClassifier(cv=4, **FEW | {"population_size": 4}).fit(*doubled)
    assert fitted.best_score_ < -0.66 and log_loss(new_labels, fitted.predict_proba(new)) < 0.8
    assert (
        MLPRGAClassifier("paper", **FEW | {"population_size": 10}).fit(*doubled).best_score_ > 0.62
    )  # plain folds


def test_a_copy_of_the_target_is_named():
    labels = random.choice(["p", "q"], 600)
    for estimator in (MLPRGAClassifier(CHEAP, **FEW), EvolvedStackingClassifier(**FEW)):
        with pytest.warns(
            TargetLeakWarning, match="'outcome' alone gives the target away.*drop it"
        ):
            estimator.fit(X.assign(outcome=labels), labels)


def test_refit_keeps_to_max_weights_when_categories_are_added():
    towns = X.assign(town=[f"t{i % (3 if i < 300 else 20)}" for i in range(600)])
    fitted = (
        MLPRGARegressor(CHEAP, max_weights=120, **FEW)
        .fit(towns[:300], VALUES[:300])
        .refit(towns, VALUES)
    )
    (width,) = fitted.best_params_["hidden_layer_sizes"]
    assert (
        fitted.n_weights_
        == fitted.pareto_front_["n_weights"].iloc[-1]
        == (22 + 2) * width + 1
        <= 120
    )


def test_a_candidate_that_the_scorer_rejects_ranks_last():
    def error_unless_wide(estimator, X, y):
        if 0.01 < mean_absolute_error(y, estimator.predict(X)) < 0.6:
            raise ValueError("too good")
        return -mean_absolute_error(y, estimator.predict(X))

    space = CHEAP | {"learning_rate_init": Choice(1e-6, 0.02)}
    fitted = MLPRGARegressor(space, scoring=error_unless_wide, **FEW | {"population_size": 8}).fit(
        X, VALUES
    )
    assert fitted.history_.groupby("learning_rate_init")["score"].count().gt(0).tolist() == [
        True,
        False,
    ]
    assert fitted.best_params_["learning_rate_init"] == 1e-6
    with pytest.warns(UserWarning, match="could score no candidate.*too good"):
        assert fitted.set_params(space=CHEAP).fit(X, VALUES).score(X, VALUES) > 0.9


@pytest.mark.parametrize(
    "scoring", ["neg_mean_poisson_deviance", "neg_root_mean_squared_log_error"]
)
def test_counts_with_zeros_can_be_scored(scoring):
    counts = random.poisson(np.exp(0.7 + 0.3 * X["a"]))
    assert np.isfinite(MLPRGARegressor(CHEAP, scoring=scoring, **FEW).fit(X, counts).best_score_)


@pytest.mark.parametrize("table", [X, X.to_numpy(float)], ids=["frame", "array"])
def test_a_function_is_handed_the_users_rows_and_an_estimator_of_them(table):
    labels = np.where(VALUES > 0.5, "yes", "no")

    def score_with(scoring):
        return MLPRGAClassifier(CHEAP, scoring=scoring, **FEW).fit(table, labels).best_score_

    def in_two_parts(estimator, X, y):
        assert type(X) is type(table)
        is_low = np.asarray(X)[:, 0] < 0
        answers = np.r_[estimator.predict(X[is_low]), estimator.predict(X[~is_low])]
        return f1_score(np.r_[y[is_low], y[~is_low]], answers, pos_label="yes")

    assert score_with(in_two_parts) == score_with(make_scorer(f1_score, pos_label="yes"))
    assert score_with(lambda estimator, X, y: np.asarray(X)[y == "yes", 0].mean()) == pytest.approx(
        X["a"][VALUES > 0.5].mean()
    )
    assert (
        score_with(
            lambda estimator, X, y: np.mean(estimator.predict(X + np.array([9, 0])) == "yes")
        )
        > 0.99
    )


@pytest.mark.parametrize(
    "space", ["default", {"hidden_layer_sizes": (32,)}], ids=["default", "own"]
)
def test_a_tight_time_limit_gives_a_network_that_has_learnt_from_all_rows(space, monkeypatch):
    table = random.normal(size=(5000, 10))
    folds = []
    training_set = EncodedDataset.training_set
    monkeypatch.setattr(
        EncodedDataset,
        "training_set",
        lambda dataset, fold, spec: folds.append(fold) or training_set(dataset, fold, spec),
    )
    fitted = MLPRGAClassifier(space, time_limit=1e-3, random_state=0, verbose=0).fit(
        table, table[:, 0] > 0
    )
    assert fitted.score(table, table[:, 0] > 0) > 0.93 and np.isfinite(fitted.best_score_)
    assert len(fitted.history_) >= 1 and ALL_ROWS in folds


def test_where_none_can_learn_in_time_the_error_says_how_long_one_needs(monkeypatch):
    def endless(network, spec, training_set, seed, halt):
        while not halt and spec.max_iter > 1:  # the warm-up has one
            time.sleep(0.01)
        return 1

    monkeypatch.setattr(engine, "train", endless)
    search = MLPRGARegressor(CHEAP, time_limit=0.1, n_jobs=1, **FEW)
    with pytest.raises(TimeLimitError, match=r"needs about \d+ seconds") as caught:
        search.fit(X, VALUES)
    assert int(re.search(r"about (\d+)", str(caught.value))[1]) >= 1
    assert not hasattr(search, "history_")


def test_a_slower_machine_than_was_reckoned_with_gets_cheaper_candidates(monkeypatch):
    """This one takes a millisecond for each epoch, far longer than is assumed."""
    epochs = []
    train = engine.train

    def slow(network, spec, training_set, seed, halt):
        epochs.append(spec.max_iter)
        started = time.monotonic()
        while not halt and time.monotonic() - started < spec.max_iter / 1000:
            time.sleep(0.005)
        if halt:
            return 1000 * (time.monotonic() - started)
        return train(network, spec, training_set, seed, halt)

    monkeypatch.setattr(engine, "train", slow)
    endless = CHEAP | {"max_iter": 10**9, "n_iter_no_change": 10**9}
    fitted = MLPRGARegressor(endless, time_limit=4, cv=2, n_jobs=1, **FEW).fit(X, VALUES)
    assert fitted.best_params_["max_iter"] < max(epochs) / 20
    assert fitted.score(X, VALUES) > 0.9


def test_a_useless_network_is_not_returned_for_lack_of_time(monkeypatch):
    monkeypatch.setattr(engine, "train", lambda network, *rest: network.weights.fill(1) or 1)
    with pytest.raises(TimeLimitError):
        MLPRGARegressor(CHEAP, time_limit=1e-3, n_jobs=1, **FEW | {"population_size": 500}).fit(
            X, VALUES
        )
