"""The default search against boosted trees and RealMLP: python benchmarks/peers.py [PART ...]

It takes the half of the practice tables that no setting was chosen on. Every model runs at its
defaults, on one thread, and is timed in CPU-seconds; JOBS tables run at a time. If RELEASE names a
folder with an earlier `mlprga` in it, that is compared too. It needs the `bench` extra.
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, practice_index, practice_table, run, show
from joblib import Parallel, delayed
from rivals import BaggedLightGBM, CatBoost, RealMLP, Rival
from threadpoolctl import threadpool_limits

from mlprga import MLPRGAClassifier, MLPRGARegressor

MOST_ROWS = 6000
LONG = 12_000
IN_RELEASE = "from peers import Ours, measure; print(*measure(Ours, {table!r}, {most_rows}))"


class Ours(Rival):
    def __init__(self, has_classes, n_threads, **settings):
        super().__init__(has_classes, n_threads)
        kind = MLPRGAClassifier if has_classes else MLPRGARegressor
        self._search = kind(n_jobs=n_threads, random_state=0, verbose=0, **settings)

    def _typed(self, X):
        return X

    def _fit(self, X, y):
        return [self._search.fit(X, y)]


def measure(kind, table, most_rows, **settings):
    """Return the log loss or RMSE on the test rows, and the CPU-seconds of the fit."""
    X, y, X_test, y_test, has_classes = practice_table(table, most_rows)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if kind is Ours:  # so that compiling or loading the engine is not timed
            MLPRGAClassifier(population_size=2, n_generations=0, verbose=0).fit(
                np.eye(20), np.arange(20) % 2
            )
        started = time.process_time()
        model = kind(has_classes, 1, **settings).fit(X, y)
        took = time.process_time() - started
        answers = model.answers(X_test)
    if not has_classes:
        return np.sqrt(np.mean(np.square(answers - y_test))), took
    given = answers[np.arange(len(y_test)), np.searchsorted(np.unique(y), y_test)]
    return -np.log(np.maximum(given, 1e-6)).mean(), took


def on_one_table(table, most_rows, models, with_release):
    results = {name: measure(kind, table, most_rows) for name, kind in models.items()}
    if with_release and "RELEASE" in os.environ:
        folders = os.pathsep.join([os.environ["RELEASE"], str(Path(__file__).parent)])
        program = IN_RELEASE.format(table=table, most_rows=most_rows)
        # Without the safe path, the `mlprga` in the current folder would come first.
        results["release"] = in_new_process(program, PYTHONPATH=folders, PYTHONSAFEPATH="1")
    rows = [
        {"table": table, "model": name, "loss": loss, "seconds": took}
        for name, (loss, took) in results.items()
    ]
    for name, (loss, took) in results.items():
        print(f"{table}, {name}: {loss:.5g} in {took:.1f} s", flush=True)
    return rows


def in_parallel(jobs):
    return Parallel(int(os.environ.get("JOBS", 1)))(jobs)


def compare(tables, most_rows, peers, with_release=False):
    models = {"ours": Ours} | {kind.__name__: kind for kind in peers}
    rows = in_parallel(
        delayed(on_one_table)(table, most_rows, models, with_release) for table in tables
    )
    results = pd.DataFrame([row for each in rows for row in each])
    results = results.pivot(index="table", columns="model")
    ratios = results["loss"].div(results["loss"]["CatBoost"], axis=0)
    show(ratios)
    summary = {
        "loss over CatBoost's": np.exp(np.log(ratios).mean()),
        "CPU-seconds": results["seconds"].mean(),
        "median": ratios.median(),
        "ours is lower on": ratios.gt(ratios["ours"], axis=0).sum(),
    }
    show(summary)
    n_best = (ratios["ours"] < ratios[list(models)[1:]].min(axis=1)).sum()
    print(f"Ours is lower than the best peer on {n_best} of {len(ratios)}.\n")


def small_tables():
    """up to 6,000 training rows"""
    tables = practice_index().query("not for_tuning").index
    compare(tables, MOST_ROWS, (CatBoost, BaggedLightGBM, RealMLP), with_release=True)


def long_tables():
    """tables of 12,000 to 30,000 rows, whole"""
    tables = practice_index().query(f"not for_tuning and rows >= {LONG}").index
    compare(tables, most_rows=None, peers=(CatBoost, BaggedLightGBM))


def with_more_time(table):
    loss, took = measure(Ours, table, MOST_ROWS)
    longer_loss, longer_took = measure(Ours, table, MOST_ROWS, time_limit=10 * took)
    return {
        "table": table,
        "loss ratio": longer_loss / loss,
        "share of the limit used": longer_took / (10 * took),
    }


def more_time():
    """ten times the default's time, through time_limit"""
    tables = practice_index().query("not for_tuning").index
    results = pd.DataFrame(in_parallel(map(delayed(with_more_time), tables))).set_index("table")
    show(pd.concat([results, np.exp(np.log(results).mean()).to_frame("geometric mean").T]))


if __name__ == "__main__":
    run(small_tables, long_tables, more_time)
