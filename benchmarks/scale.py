"""Long tables and clusters: python benchmarks/scale.py [PART ...]. Needs the `bench` extra."""

import os
import time
from pathlib import Path

import numpy as np
from common import bench_table, in_new_process, run, show
from joblib import parallel_config

from mlprga import MLPRGAClassifier

FIT = """
import resource, time
from common import long_table
from sklearn.metrics import log_loss
from mlprga import MLPRGAClassifier

X, y = long_table({n_rows} + 50_000)
start = time.perf_counter()
search = MLPRGAClassifier(random_state=0, verbose=0).fit(X[50_000:], y[50_000:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
print(len(search.history_), log_loss(y[:50_000], search.predict_proba(X[:50_000])))
"""


def rows():
    """a default fit on ROWS x 50, in a new process; memory is its peak, with the caller's table"""
    for n_rows in map(int, os.environ.get("ROWS", "10000 100000 1000000").split()):
        measured = in_new_process(FIT.format(n_rows=n_rows), PYTHONPATH=str(Path(__file__).parent))
        facts = dict(
            zip(("seconds", "MB", "candidates", "held-out log loss"), measured, strict=True)
        )
        show(
            [{"rows": n_rows, **facts, "6x the table + 1 GB": 6 * n_rows * 50 * 4 / 1e6 + 1000}], 4
        )


def dask():
    """a default fit on adult: two local threads, and two warmed-up workers of one thread"""
    from distributed import Client

    X, y = bench_table("adult")
    took = {}
    predictions = []
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        for backend in ("threading", "dask"):
            with parallel_config(backend=backend):
                warm_up = MLPRGAClassifier(n_generations=0, population_size=2, verbose=0)
                warm_up.fit(X[:200], y[:200])
                start = time.perf_counter()
                own_start = time.process_time()
                search = MLPRGAClassifier(n_jobs=2, random_state=0, verbose=0).fit(X, y)
                took[backend] = time.perf_counter() - start
                own = time.process_time() - own_start
            predictions.append(search.predict_proba(X))
    ratio = took["dask"] / took["threading"]
    print(f"threads {took['threading']:.1f} s, Dask {took['dask']:.1f} s: {ratio:.2f}x")
    are_equal = np.array_equal(*predictions)
    print(f"equal predictions: {are_equal}; the client and scheduler worked for {own:.1f} s")
    print(search.history_.groupby("generation")[["n_folds", "work"]].sum())


if __name__ == "__main__":
    run(rows, dask)
