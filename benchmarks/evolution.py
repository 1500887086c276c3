"""Does evolution earn its place? python benchmarks/evolution.py [PART ...]

It is compared with random search of the same work, on 1,000 training rows of practice tables that
no setting was chosen on.
"""

import os
import warnings
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import practice_index, practice_table, run, show
from joblib import Parallel, delayed
from sklearn.metrics import get_scorer

from mlprga import Choice, Integer, MLPRGAClassifier, MLPRGARegressor, Real
from mlprga.search.budget import budget_for

WIDE = {
    "hidden_layer_sizes": [Integer(2, 128, log=True), Integer(-64, 64), Integer(-128, 64)],
    "activation": Choice("relu", "tanh", "logistic"),
    "solver": Choice("adam", "sgd"),
    "learning_rate_init": Real(1e-5, 1, log=True),
    "alpha": Real(1e-6, 10, log=True),
    "dropout": Real(0, 0.7),
    "batch_size": Choice(32, 64, 128, 256),
    "max_iter": Integer(5, 60, log=True),
}


def both_searches(table, settings):
    """Return the losses of evolution on one table, over those of random search with its work."""
    X, y, X_test, y_test, has_classes = practice_table(table, 1000)
    kind = MLPRGAClassifier if has_classes else MLPRGARegressor
    scorer = get_scorer("neg_log_loss" if has_classes else "neg_root_mean_squared_error")
    settings = {"n_jobs": 1, "random_state": 0, "verbose": 0} | settings

    def with_the_same_work(*arguments):
        return replace(budget_for(*arguments), total=evolved.history_["work"].sum())

    with warnings.catch_warnings(action="ignore"):
        evolved = kind(**settings).fit(X, y)
        with patch("mlprga.search.hyperparameters.budget_for", with_the_same_work):
            drawn = kind(**settings, algorithm="random", n_generations=1000).fit(X, y)
        return {
            "table": table,
            "search loss": evolved.best_score_ / drawn.best_score_,
            "held-out loss": scorer(evolved, X_test, y_test) / scorer(drawn, X_test, y_test),
        }


def compare(**settings):
    index = practice_index()
    is_wanted = (index["for_tuning"] == ("TUNING" in os.environ)) & (index["rows"] >= 2500)
    searches = (delayed(both_searches)(table, settings) for table in index.index[is_wanted])
    rows = Parallel(int(os.environ.get("JOBS", -1)))(searches)
    ratios = pd.DataFrame(rows).set_index("table")
    show(pd.concat([ratios, np.exp(np.log(ratios).mean()).to_frame("geometric mean").T]))
    print(f"Lower held-out loss on {(ratios['held-out loss'] < 1).sum()} of {len(ratios)}.\n")


def wide_space():
    """a space of one's own, at the defaults: the loss over that of random search"""
    compare(space=WIDE)


def small_networks():
    """the default space under max_weights=2000: the loss over that of random search"""
    compare(max_weights=2000)


if __name__ == "__main__":
    run(wide_space, small_networks)
