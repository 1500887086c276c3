"""Long tables: ranking on a subsample, memory, and the choice of engine."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import KFold

from mlprga import MLPRGAClassifier, MLPRGARegressor, Real
from mlprga.engines.dataset import ALL_ROWS, EncodedDataset, Fold
from mlprga.engines.engine import Engine
from mlprga.engines.jobs import Job
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.table import read_table
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import k_folds, subsampled

CHEAP = {
    "hidden_layer_sizes": (16,),
    "learning_rate_init": Real(0.003, 0.03),
    "max_iter": 20,
    "batch_size": 32,
}
FEW = {"population_size": 4, "n_generations": 0, "subsample": 300, "random_state": 0, "verbose": 0}


@pytest.mark.parametrize("kind", [MLPRGAClassifier, MLPRGARegressor])
def test_candidates_are_ranked_on_a_subsample_and_the_chosen_learn_from_every_row(
    kind, monkeypatch
):
    make = make_friedman1 if kind is MLPRGARegressor else make_classification
    X, y = make(4000, 10, random_state=0)
    learnt = {}
    training_set = EncodedDataset.training_set

    def spy(dataset, fold, spec):
        learnt[fold, spec.learning_rate_init] = len(dataset.fold(fold).train)
        return training_set(dataset, fold, spec)

    monkeypatch.setattr(EncodedDataset, "training_set", spy)
    search = kind(CHEAP, **FEW)
    for learn in (search.fit, search.refit):
        learnt.clear()
        learn(X[:3000], y[:3000])
        assert all(200 < count < 280 for (fold, _), count in learnt.items() if fold != ALL_ROWS)
        assert {
            learnt[ALL_ROWS, rate] for rate in search.ensemble_["learning_rate_init"].dropna()
        } == {3000}
        assert sum(layer.name.endswith("logits") for layer in search.model_.layers) == len(
            search.ensemble_
        )
    on_as_few = kind(CHEAP, **FEW).fit(X[:300], y[:300])
    assert search.score(X[3000:], y[3000:]) > on_as_few.score(X[3000:], y[3000:])


class SlowFolds(KFold):
    def split(self, *rows):
        time.sleep(2)
        return super().split(*rows)


def test_a_time_limit_that_reading_has_half_used_still_gets_a_candidate_onto_all_rows():
    """A search on a sample ends at 40% of the limit, which has passed before it begins."""
    X, y = make_classification(3000, 10, random_state=0)
    search = MLPRGAClassifier(CHEAP, cv=SlowFolds(), time_limit=4, n_jobs=1, **FEW)
    search.set_params(n_generations=3).fit(X, y)
    assert search.history_["generation"].max() == 0
    assert search.score(X, y) > 0.8
    n_networks = sum(layer.name.endswith("logits") for layer in search.model_.layers)
    assert n_networks == len(search.ensemble_)


@given(st.integers(0, 1000), st.integers(1, 200))
def test_a_subsample_thins_each_fold_and_keeps_a_rare_class(seed, n_rare):
    labels = np.random.default_rng(seed).permutation(5000) < n_rare
    table = read_table(pd.DataFrame({"x": np.arange(5000)}), labels, None, None)
    whole = k_folds(table.targets, 5, seed, Dependence())
    thin = subsampled(whole, table, 1000, seed)
    assert all(
        set(part) <= set(side)
        for pair in zip(thin, whole, strict=True)
        for part, side in zip(*pair, strict=True)
    )
    scored = table.targets[np.concatenate([test for _, test in thin])]
    assert 1000 <= len(scored) <= 1002 and n_rare / 5 <= scored.sum() <= n_rare / 5 + 1
    assert (
        len(subsampled([(np.arange(4900), np.arange(4900, 5000))], table, 1000, seed)[0][1]) == 100
    )


def test_a_job_copies_neither_its_fold_nor_its_bins():
    random = np.random.default_rng(0)
    rows = np.arange(100_000)
    matrix = random.normal(size=(len(rows), 40)).astype("f4")
    spec = NetworkSpec((4,), max_iter=1, n_bins=12)
    dataset = EncodedDataset(
        matrix, rows % 2, np.ones(len(rows)), 2, [Fold(rows[100:], rows[:100])]
    )
    with Engine("cpu", dataset, 1) as engine:
        list(engine.run([Job(spec, 0, 0)]))
        tracemalloc.start()
        list(engine.run([Job(spec, 0, 1)]))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < matrix.nbytes / 5


def test_auto_is_the_cpu_engine_even_on_a_long_table():
    search = MLPRGAClassifier({"hidden_layer_sizes": (4,), "max_iter": 1}, **FEW)
    search.set_params(subsample=None).fit(*make_classification(30_000, random_state=0))
    assert search.engine_ == "cpu"
