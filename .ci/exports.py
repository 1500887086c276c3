"""Check that a model exported under one version of Keras gives the same answers under another.

One environment runs `exports.py write FOLDER`, and then the other runs `exports.py check FOLDER`.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from mlprga import MLPRGAClassifier, MLPRGARegressor

action, folder = sys.argv[1:]
rows = np.arange(450)
X = pd.DataFrame(
    {
        "size": rows * 37 % 101 / 7,
        "town": np.array(["Ayr", "Zug", "Oslo"])[rows % 3],
        "shop": [f"s{row % 150}" for row in rows],
        "remark": [f"came with {row % 7} friends at {row}" for row in rows],
    }
)
tasks = {  # by the exported model's output
    "probabilities": (MLPRGAClassifier, X["size"] > 7),
    "value": (MLPRGARegressor, X["size"] + rows % 3),
}
for output, (kind, y) in tasks.items():
    path = Path(folder, f"{output}.keras")
    if action == "write":
        model = kind(population_size=2, n_generations=0, cv=2, random_state=0, verbose=0).fit(X, y)
        model.export_keras(path)
        np.save(path.with_suffix(".npy"), getattr(model, "predict_proba", model.predict)(X))
    else:
        exported = keras.models.load_model(path)
        inputs = {name: tf.constant(X[name].tolist(), exported.input[name].dtype) for name in X}
        expected = np.load(path.with_suffix(".npy"))
        np.testing.assert_allclose(exported(inputs)[output], expected, atol=1e-3)
