"""Reading, predicting, and stopping on time: python benchmarks/files.py [PART ...]"""

import os
import signal
import tempfile
import threading
import warnings
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from common import bench_file, bench_table, run, seconds, show
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mlprga import MLPRGAClassifier, save
from mlprga.cli import main
from mlprga.tables.files.reading import FileOptions, read_cells

X, y = bench_table("adult")


def predicting():
    """a default model of 1,000 rows of adult: one row against a Pipeline, then 1 and 10 x adult"""
    ours = MLPRGAClassifier(random_state=0, verbose=0).fit(X[:1000], y[:1000])
    numbers = (
        make_pipeline(SimpleImputer(), StandardScaler()),
        make_column_selector(dtype_include="number"),
    )
    texts = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    plain = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object)).fillna("?")
    theirs = make_pipeline(make_column_transformer(numbers, texts), MLPClassifier(tol=1))
    theirs.fit(plain[:1000], y[:1000])
    one = seconds(lambda: ours.predict(X[:1]), 50)
    peer = seconds(lambda: theirs.predict(plain[:1]), 50)
    print(f"one row: {one * 1e3:.1f} ms, Pipeline {peer * 1e3:.1f} ms: {one / peer:.2f}x")
    header, body = bench_file("adult").read_text().split("\n", 1)
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            path = Path(folder, "adult.csv")
            path.write_text(header + "\n" + body * times)
            tables = []
            reading = seconds(
                lambda path=path, tables=tables: tables.append(
                    read_cells(path, FileOptions()).frame
                )
            )
            answering = seconds(lambda tables=tables: ours.predict(tables[0]))
            print(f"{times} x adult: read {reading:.2f} s, predict {answering:.2f} s")


def reading():
    """mlprga predict on numbers, with one small network, against pandas.read_csv; no imports"""
    random = np.random.default_rng(0)
    command = ["predict", "model.mlprga", "table.csv", "--out", "out.csv", "--overwrite"]
    rows = []
    for n_rows, n_columns, digits in (
        (500_000, 20, 4),
        (100_000, 100, 2),
        (1_000_000, 5, 2),
        (200_000, 20, 15),
    ):
        table = pd.DataFrame(random.normal(size=(n_rows, n_columns)).round(digits)).add_prefix("x")
        small = MLPRGAClassifier(
            "paper", population_size=2, n_generations=0, random_state=0, verbose=0
        )
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            warnings.catch_warnings(action="ignore"),
        ):
            save(small.fit(table[:500], table["x0"][:500] > table["x1"][:500]), "model.mlprga")
            table.to_csv("table.csv", index=False)
            ours = seconds(lambda: main(command), 3)
            peer = seconds(lambda: pd.read_csv("table.csv"), 3)
        rows.append(
            {
                "rows": n_rows,
                "columns": n_columns,
                "predict": ours,
                "read_csv": peer,
                "ratio": ours / peer,
            }
        )
    print("pandas", pd.__version__)
    show(rows, 2)


def stopping():
    """time_limit, and Ctrl-C, on adult"""
    MLPRGAClassifier(n_generations=0, population_size=2, verbose=0).fit(X[:200], y[:200])
    for limit in (2, 8):
        search = MLPRGAClassifier(time_limit=limit, n_generations=1000, random_state=0, verbose=0)
        took = seconds(lambda search=search: search.fit(X[:26000], y[:26000]))
        accuracy = search.score(X[26000:], y[26000:])
        print(f"time_limit={limit}: {took:.2f} s, held-out accuracy {accuracy:.3f}")

    def interrupted():
        threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with suppress(KeyboardInterrupt):
            MLPRGAClassifier(verbose=0).fit(X, y)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(f"Ctrl-C answered after {seconds(interrupted) - 3:.2f} s")


if __name__ == "__main__":
    run(predicting, reading, stopping)
