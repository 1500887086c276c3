"""The portable export, converted and run in each runtime."""

import json

import numpy as np
import pandas as pd
import pytest

from mlprga import EvolvedStackingClassifier, MLPRGAClassifier, MLPRGARegressor

pytestmark = pytest.mark.slow
SHORT = {"population_size": 2, "n_generations": 0, "cv": 2, "random_state": 0, "verbose": 0}


def every_kind_of_column(n_rows=600):
    random = np.random.default_rng(0)
    words = np.array(["late", "cold", "fine", "rude", "good", "slow", "cheap", "far"])
    return pd.DataFrame(
        {
            "size (m²)": np.where(
                random.random(n_rows) < 0.1, np.nan, random.normal(2000, 5, n_rows).round(1)
            ),
            "town": random.choice(["Ayr", "東京", "Zug", None], n_rows),
            "shop": [f"s{i}" for i in random.integers(0, 150, n_rows)],
            "when": pd.Timestamp("1965-01-01")
            + pd.to_timedelta(random.integers(0, 600_000, n_rows), "h"),
            "note": [" ".join(random.choice(words, random.integers(3, 7))) for _ in range(n_rows)],
        }
    )


def in_each_runtime(path, rows):
    import keras
    import onnxruntime
    import tensorflow as tf

    Interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter

    model = keras.models.load_model(path)
    yield model(rows)
    lite = Interpreter(model_content=tf.lite.TFLiteConverter.from_keras_model(model).convert())
    yield lite.get_signature_runner()(**rows)
    model.export(path.with_suffix(".onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"))
    yield dict(
        zip((each.name for each in session.get_outputs()), session.run(None, rows), strict=True)
    )


@pytest.mark.filterwarnings("ignore:These columns")
@pytest.mark.parametrize("task", ["classes", "value", "labels", "stack"])
def test_each_runtime_answers_as_predict_does(task, tmp_path):
    X = every_kind_of_column()
    X = X if task == "classes" else X[["size (m²)", "town"]]
    signal = X["size (m²)"].fillna(2000) - 2000 + 5 * (X["town"] == "Zug")
    X = (
        X[["size (m²)"]] if task == "labels" else X
    )  # a single input is a case of its own to the converters
    model, y = {
        "classes": (
            MLPRGAClassifier(threshold=0.2, pos_label="high", **SHORT),
            np.where(signal > 3, "high", "low"),
        ),
        "value": (MLPRGARegressor(**SHORT), np.exp(signal / 5)),
        "labels": (
            MLPRGAClassifier(threshold=[0.3, 0.6], **SHORT),
            np.column_stack([signal > 0, signal > 5]),
        ),
        "stack": (EvolvedStackingClassifier(**SHORT | {"cv": None}), np.digitize(signal, [0, 4])),
    }[task]
    model.fit(X, y).export_keras(tmp_path / "model.keras", portable=True)
    X.loc[0] = np.nan
    X.loc[2, "size (m²)"] = 9999
    X.loc[1, [name for name in ("town", "shop", "note") if name in X]] = "never seen"
    classes = np.array(json.loads((tmp_path / "model.json").read_text("utf-8"))["classes"])
    for answer in in_each_runtime(tmp_path / "model.keras", model.portable_inputs(X)):
        if task == "value":
            np.testing.assert_allclose(answer["value"], model.predict(X), rtol=2e-3, atol=1e-3)
        else:
            np.testing.assert_allclose(answer["probabilities"], model.predict_proba(X), atol=1e-3)
            assert (classes[answer["label"]] == model.predict(X).astype(str)).mean() > 0.995


def test_the_json_file_has_the_codes_that_portable_inputs_gives(people, tmp_path):
    X, y = people
    model = MLPRGAClassifier("paper", **SHORT).fit(X, y)
    names = model.export_keras(tmp_path / "model.keras", portable=True)
    inputs = json.loads((tmp_path / "model.json").read_text("utf-8"))["inputs"]
    rows = model.portable_inputs(X)
    assert list(inputs) == list(rows) == list(names.values())
    np.testing.assert_array_equal(rows["town"], X["town"].map(inputs["town"]["codes"]))
    assert all(
        rows[name].dtype == each["dtype"] and list(rows[name].shape[1:]) == each["shape"]
        for name, each in inputs.items()
    )


def test_a_column_that_float32_would_blur_is_refused(people, tmp_path):
    X, y = people
    model = MLPRGAClassifier("paper", **SHORT).fit(X.assign(height=X["height"] + 1e9), y)
    with pytest.raises(ValueError, match="cannot tell the values of 'height' apart"):
        model.export_keras(tmp_path / "model.keras", portable=True)
