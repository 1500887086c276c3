"""exports.py write|check FOLDER: one environment exports models, and another must open them and get their answers."""

import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from mlprga import MLPRGAClassifier, MLPRGARegressor

action, folder = sys.argv[1], Path(sys.argv[2])
rows = np.arange(450)
X = pd.DataFrame(
    {
        "size": rows * 37 % 101 / 7,
        "town": np.array(["Ayr", "Zug", "Oslo"])[rows % 3],
        "shop": [f"s{row % 150}" for row in rows],
        "remark": [f"came with {row % 7} friends at {row}" for row in rows],
    }
)
tasks = {
    "probabilities": (MLPRGAClassifier, X["size"] > 7),
    "value": (MLPRGARegressor, X["size"] + rows % 3),
}
for output, (kind, y) in tasks.items():
    path = folder / f"{output}.keras"
    if action == "write":
        model = kind(population_size=2, n_generations=0, cv=2, random_state=0, verbose=0).fit(X, y)
        model.export_keras(path)
        np.save(path.with_suffix(".npy"), getattr(model, "predict_proba", model.predict)(X))
    else:
        exported = keras.models.load_model(path)
        answers = exported(
            {name: tf.constant(X[name].tolist(), exported.input[name].dtype) for name in X}
        )
        np.testing.assert_allclose(answers[output], np.load(path.with_suffix(".npy")), atol=1e-3)
