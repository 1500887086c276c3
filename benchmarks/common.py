"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

TARGETS = {
    "credit-g": "class",
    "vehicle": "Class",
    "spambase": "class",
    "sonar": "Class",
    "ecoli": "class",
    "car": "class",
    "bank": "y",
    "penguins": "species",
    "winequality-white": "quality",
    "segment": "class",
    "adult": "income",
    "letter": "class",
    "concrete": "strength",
    "auto-mpg": "mpg",
}


def seconds(action, repeats=1):
    """Time `action` some times, and return the shortest time."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        timings.append(time.perf_counter() - start)
    return min(timings)


def in_new_process(program, **environment):
    """Run a Python program, and return the numbers it prints. For peak memory and cold starts."""
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        check=True,
        capture_output=True,
        text=True,
    )
    return [float(word) for word in done.stdout.split()]


def data_folder(name):
    """Return one of the folders that lie beside the one in MLPRGA_DATA."""
    return Path(os.environ["MLPRGA_DATA"]).parent / name


def bench_file(name):
    return data_folder("bench") / f"{name}.csv"


def bench_table(name):
    separator = ";" if name in ("bank", "winequality-white") else ","
    X = pd.read_csv(
        bench_file(name),
        sep=separator,
        skipinitialspace=True,
        na_values=["?", "NA", ""],
        keep_default_na=False,
    )
    return X, X.pop(TARGETS[name])


def practice_index():
    """List the practice tables. Settings are chosen only on those marked `for_tuning`."""
    index = pd.read_csv(data_folder("practice") / "index.tsv", sep="\t", index_col="name")
    index = index.sort_values(["task", "rows"])
    return index.assign(for_tuning=np.arange(len(index)) % 2 == 0)


def practice_table(name, most_rows=None):
    """Return X and y of up to `most_rows` training rows, those of test rows, and `has_classes`."""
    facts = practice_index().loc[name]
    path = data_folder("practice") / f"{name}.csv.gz"
    X = pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
    y = X.pop(facts["target"])
    has_classes = facts["task"] == "classification"
    n_test = (
        max(len(X) // 4, min(len(X) - most_rows, 4000)) if most_rows else min(len(X) // 4, 5000)
    )
    strata = y if has_classes else None
    train, test = train_test_split(
        np.arange(len(X)), test_size=n_test, random_state=0, stratify=strata
    )
    train = train[:most_rows]
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test], has_classes


def long_table(n_rows, n_columns=50):
    """Make a table of two classes that follow a noisy function of twelve columns.

    A fifth of the columns have heavy tails.
    """
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_columns), "f4")
    signal = (
        X[:, 0] * X[:, 1]
        + np.sin(2 * X[:, 2])
        + np.abs(X[:, 3])
        - (X[:, 4] > 0.5)
        + X[:, 5:12].mean(axis=1)
    )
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
