"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

TARGETS = {
    "credit-g": "class", "vehicle": "Class", "spambase": "class", "sonar": "Class", "ecoli": "class",
    "car": "class", "bank": "y", "penguins": "species", "winequality-white": "quality", "segment": "class",
    "adult": "income", "letter": "class", "concrete": "strength", "auto-mpg": "mpg",
}  # fmt: skip


def seconds(action, repeats=1):
    """The least of some timings."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        timings.append(time.perf_counter() - start)
    return min(timings)


def in_new_process(program, **environment):
    """What a Python program prints, as numbers. For peak memory and for cold starts."""
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, check=True, capture_output=True, text=True
    )
    return [float(word) for word in done.stdout.split()]


def bench_file(name):
    """The benchmark tables lie in `bench`, beside the folder in MLPRGA_DATA."""
    return Path(os.environ["MLPRGA_DATA"]).parent / "bench" / f"{name}.csv"


def bench_table(name):
    separator = ";" if name in ("bank", "winequality-white") else ","
    X = pd.read_csv(
        bench_file(name), sep=separator, skipinitialspace=True, na_values=["?", "NA", ""], keep_default_na=False
    )
    return X, X.pop(TARGETS[name])


def long_table(n_rows, n_columns=50):
    """Two classes that follow a noisy function of twelve columns. A fifth of the columns have heavy tails."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_columns), "f4")
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) - (X[:, 4] > 0.5) + X[:, 5:12].mean(axis=1)
    np.exp(X[:, ::5], out=X[:, ::5])
    return X, (signal + random.logistic(0, 0.4, n_rows) > 0.5).astype(int)


def show(rows, digits=3):
    print(pd.DataFrame(rows).round(digits).to_string(), end="\n\n", flush=True)


def run(*parts):
    """Run the parts named on the command line, or all of them."""
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"## {part.__name__}: {part.__doc__}", flush=True)
            part()
