"""The default search against bagged trees, on TabArena's tables: python benchmarks/peers.py [PART]

No setting was chosen on these tables. A third of each is held out, and every model runs on one
thread and is timed in CPU-seconds. TabArena's own splits are not to be had, so every error is
divided by that of bagged CatBoost on the same split: ours here, and theirs for the published ones.
TABLES may name other tables of the folder, with commas between. It needs the `bench` extra.
"""

import os
import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
from common import data_folder, run, show
from rivals import BaggedCatBoost, BaggedLightGBM, Rival
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from mlprga import MLPRGAClassifier, MLPRGARegressor

TABLES = (
    "blood-transfusion-service-center",
    "diabetes",
    "QSAR_fish_toxicity",
    "credit-g",
    "concrete_compressive_strength",
    "healthcare_insurance_expenses",
    "Fitness_Club",
    "airfoil_self_noise",
    "Another-Dataset-on-used-Fiat-500",
    "churn",
    "polish_companies_bankruptcy",
    "Bank_Customer_Churn",
    "E-CommereShippingData",
    "online_shoppers_intention",
    "miami_housing",
    "HR_Analytics_Job_Change_of_Data_Scientists",
    "houses",
    "credit_card_clients_default",
)
PUBLISHED = ["catboost-tuned", "realmlp-tuned", "tabm-tuned", "tabpfn-3"]
ERRORS = {
    "1-auc": lambda y, answers: 1 - roc_auc_score(y, answers[:, 1]),
    "log_loss": log_loss,
    "rmse": root_mean_squared_error,
}


class Ours(Rival):
    def __init__(self, has_classes, n_threads, **settings):
        super().__init__(has_classes, n_threads)
        kind = MLPRGAClassifier if has_classes else MLPRGARegressor
        self._search = kind(n_jobs=n_threads, random_state=0, verbose=0, **settings)

    def _typed(self, X):
        return X

    def _fit(self, X, y):
        return [self._search.fit(X, y)]


def tables():
    return os.environ["TABLES"].split(",") if "TABLES" in os.environ else TABLES


def read_tsv(name):
    return pd.read_csv(data_folder("tabarena") / f"{name}.tsv", sep="\t", keep_default_na=False)


@cache
def load_the_engine():
    """Run a search with every kernel, so that compiling or loading them is not timed."""
    X = np.random.default_rng(0).normal(size=(40, 2)).cumsum(axis=1).cumsum(axis=1)
    for kind, y in [(MLPRGARegressor, X[:, 0]), (MLPRGAClassifier, X[:, 0] > 0)]:
        kind(n_generations=0, cv=2, verbose=0).fit(X, y)


@cache
def measure(kind, table, **settings):
    """Return the table's own kind of error on the test rows, and the CPU-seconds of the fit."""
    facts = read_tsv("index").set_index("name").loc[table]
    path = data_folder("tabarena") / f"{table}.csv.gz"
    X = pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
    y = X.pop(facts["target"])
    for name in filter(None, facts["numbers_that_are_categories"].split(",")):
        X[name] = X[name].astype(str).astype("category")
    # TabArena gives its texts as categories too. One column of them has "<1", "2" and so on.
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    has_classes = facts["task"] == "classification"
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=1 / 3, random_state=0, stratify=y if has_classes else None
    )
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        load_the_engine()
        started = time.process_time()
        model = kind(has_classes, 1, **settings).fit(X, y)
        took = time.process_time() - started
        error = ERRORS[facts["metric"]](y_test, model.answers(X_test))
    print(f"{table}, {kind.__name__} {settings or ''}: {error:.6g} in {took:.1f} s", flush=True)
    return error, took


def compare(results):
    """Show each model's errors and times over CatBoost's. `results` are by model and table."""
    errors, seconds = (pd.DataFrame(results).map(lambda pair, i=i: pair[i]) for i in range(2))
    published = read_tsv("published").pivot(index="table", columns="model", values="error")
    published = published.loc[errors.index].apply(pd.to_numeric)
    ratios = errors.div(errors["CatBoost"], axis=0).join(
        published[PUBLISHED].div(published["catboost"], axis=0)
    )
    show(ratios.join(seconds.add_suffix(" (s)")))
    summary = {
        "geometric mean": np.exp(np.log(ratios).mean()),
        "median": ratios.median(),
        "lower on": (ratios < 1).sum(),
        "median time over CatBoost's": seconds.div(seconds["CatBoost"], axis=0).median(),
        "CPU-seconds in all": seconds.sum(),
    }
    show(summary)


def by_default():
    """every model at its defaults"""
    kinds = {"ours": Ours, "CatBoost": BaggedCatBoost, "LightGBM": BaggedLightGBM}
    compare(
        {name: {each: measure(kind, each) for each in tables()} for name, kind in kinds.items()}
    )


def more_time():
    """five times the default's time, through time_limit"""
    default = {each: measure(Ours, each) for each in tables()}
    longer = {each: measure(Ours, each, time_limit=5 * took) for each, (_, took) in default.items()}
    catboost = {each: measure(BaggedCatBoost, each) for each in tables()}
    compare({"ours": default, "ours, five times": longer, "CatBoost": catboost})


if __name__ == "__main__":
    run(by_default, more_time)
