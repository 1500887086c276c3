"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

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
    from mlprga.data.files import FileOptions, read_file

    X = read_file(bench_file(name), FileOptions(decimal=".")).reset_index(drop=True)
    return X, X.pop(TARGETS[name])


def show(rows, digits=3):
    print(pd.DataFrame(rows).round(digits).to_string(), end="\n\n", flush=True)


def run(*parts):
    """Run the parts named on the command line, or all of them."""
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"## {part.__name__}: {part.__doc__}", flush=True)
            part()
