"""Intervals, reasons and deployed models: python benchmarks/decisions.py [PART ...]

It needs the `test` extra.
TABLES=tuning takes the practice tables that settings were chosen on, in place of the others.
"""

import os
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import practice_index, practice_table, run, seconds, show

from mlprga import MLPRGAClassifier, MLPRGARegressor
from mlprga.estimators import fitting, searching
from mlprga.inspection import intervals as interval_module

MOST_ROWS = 6000
COVERAGE = 0.9
TIMES = {"ames": ["Year_Sold", "Mo_Sold"], "computers": ["trend"], "flight-delay": ["month", "day"]}


def fitted(table):
    X, y, X_test, y_test, has_classes = practice_table(table, MOST_ROWS)
    kind = MLPRGAClassifier if has_classes else MLPRGARegressor
    with warnings.catch_warnings(action="ignore"):
        model = kind(random_state=0, verbose=0).fit(X, y)
    return model, y, X_test, y_test


def tables():
    is_tuning = os.environ.get("TABLES") == "tuning"
    return practice_index().query("for_tuning" if is_tuning else "not for_tuning")


def intervals():
    """90% intervals on new rows, beside conformal ones of constant width from the same errors"""
    rows = {}
    for table in tables().query("task == 'regression'").index:
        with mock.patch.object(
            interval_module, "_learn_sizes", wraps=interval_module._learn_sizes
        ) as spy:
            model, y, X_test, y_test = fitted(table)
        errors = np.sort(np.abs(spy.call_args.args[2])) * y.std(ddof=0)
        reach = errors[int(np.ceil(COVERAGE * (len(errors) + 1))) - 1]
        predictions = model.predict(X_test)
        low, high = model.predict_interval(X_test, COVERAGE).T
        is_top = predictions >= np.quantile(predictions, 0.75)
        inside = (low <= y_test) & (y_test <= high)
        inside_constant = np.abs(y_test - predictions) <= reach
        rows[table] = {
            "test rows": len(y_test),
            "covered": inside.mean(),
            "in the top quarter": inside[is_top].mean(),
            "constant: covered": inside_constant.mean(),
            "constant: top quarter": inside_constant[is_top].mean(),
            "mean width over constant's": (high - low).mean() / (2 * reach),
        }
    results = pd.DataFrame(rows).T
    show(pd.concat([results, results.agg(["min", "median", "max"])]))


def drifting():
    """90% intervals on the latest fifth of three tables, from a model of the earlier rows"""
    rows = {}
    for table, columns in TIMES.items():
        X, y, *_ = practice_table(table, MOST_ROWS)
        times = X.groupby(columns).ngroup()
        is_late = times > times.quantile(0.8)
        model = MLPRGARegressor(random_state=0, verbose=0)
        with warnings.catch_warnings(action="ignore"):
            model.fit(X[~is_late], y[~is_late], time=times[~is_late])
            low, high = model.predict_interval(X[is_late], COVERAGE).T
        rows[table] = {"test rows": is_late.sum(), "covered": y[is_late].between(low, high).mean()}
    show(rows)


def timed(module, name, spent):
    """Return a patch under which each call of this function adds its seconds to `spent`."""
    function = getattr(module, name)

    def wrapper(*arguments):
        started = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - started)
        return result

    return mock.patch.object(module, name, wrapper)


def largest_gap(ours, truth):
    return np.abs(ours - truth).max() / np.abs(truth).max()


def reasons():
    """what importances, intervals and the background add to a fit; explain's time and error"""
    rows = {}
    fitted("carseats")  # so that no compiling is timed
    for table in tables().index[::2]:
        spent = []
        started = time.perf_counter()
        with (
            timed(searching, "measure_held_out", spent),
            timed(fitting, "made_up_background", spent),
        ):
            model, _, X_test, _ = fitted(table)
        whole = time.perf_counter() - started
        some = X_test[:10]
        with mock.patch("mlprga.inspection.shapley.MIXED_ROWS", 60_000):
            closer = model.explain(some[:2]).to_numpy()
        ours = model.explain(some[:2]).to_numpy()
        of_real_rows = model.explain(some[:2], background=X_test[:1000]).to_numpy()
        rows[table] = {
            "columns": X_test.shape[1],
            "added to fit": sum(spent) / (whole - sum(spent)),
            "seconds for one row": seconds(lambda model=model, some=some: model.explain(some[:1])),
            "for each of ten": seconds(lambda model=model, some=some: model.explain(some)) / 10,
            "error over the largest value": largest_gap(ours, closer),
            "against real rows as background": largest_gap(ours, of_real_rows),
        }
    results = pd.DataFrame(rows).T
    show(pd.concat([results, results.agg(["median", "max"])]))


def deployed():
    """milliseconds to answer one row of sacramento, by the default ensemble"""
    import keras
    import onnxruntime
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, _, X, _ = fitted("sacramento")
    folder = Path(tempfile.mkdtemp())
    model.export_keras(folder / "portable.keras", portable=True)
    portable = keras.models.load_model(folder / "portable.keras")
    row = model.portable_inputs(X[:1])
    portable(row)
    portable.export(folder / "served", verbose=False)
    portable.export(folder / "model.onnx", format="onnx", verbose=False)
    served = tf.saved_model.load(folder / "served")
    onnx = onnxruntime.InferenceSession(folder / "model.onnx")
    converted = tf.lite.TFLiteConverter.from_keras_model(portable).convert()
    lite = Interpreter(model_content=converted).get_signature_runner()
    ways = {
        "predict": lambda: model.predict(X[:1]),
        "Keras, called eagerly": lambda: portable(row),
        "SavedModel": lambda: served.serve(row),
        "TFLite": lambda: lite(**row),
        "ONNX Runtime": lambda: onnx.run(None, row),
    }
    show({"ms": {name: 1000 * seconds(way, repeats=20) for name, way in ways.items()}})


if __name__ == "__main__":
    run(intervals, drifting, reasons, deployed)
