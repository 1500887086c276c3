"""What a KerasTuner user would write for a table: its encoding, and a function to build an MLP."""

import keras
import numpy as np
from common import practice_table
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def encoded(name, most_rows=3000):
    """Return training rows, test rows, and the number of classes, which is 0 for regression."""
    X, y, X_test, y_test, has_classes = practice_table(name, most_rows)
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", max_categories=20, sparse_output=False),
    ).fit(X)
    classes = np.unique(y) if has_classes else ()
    y, y_test = (
        np.searchsorted(classes, each) if has_classes else ((each - y.mean()) / y.std()).to_numpy()
        for each in (y, y_test)
    )
    return (
        (encoder.transform(X).astype("f4"), y),
        (encoder.transform(X_test).astype("f4"), y_test),
        len(classes),
    )


def builder(n_inputs, n_classes):
    def build(hp):
        activation = hp.Choice("activation", ["relu", "tanh", "elu"])
        dropout = hp.Float("dropout", 0, 0.5, step=0.1)
        penalty = keras.regularizers.L2(hp.Float("l2", 1e-7, 1e-2, sampling="log"))
        model = keras.Sequential([keras.Input((n_inputs,))])
        for i in range(hp.Int("layers", 1, 3)):
            units = hp.Int(f"units_{i}", 32, 128, step=32)
            model.add(keras.layers.Dense(units, activation, kernel_regularizer=penalty))
            model.add(keras.layers.Dropout(dropout))
        model.add(keras.layers.Dense(n_classes or 1, "softmax" if n_classes else None))
        optimizer = keras.optimizers.Adam(hp.Float("rate", 1e-4, 1e-1, sampling="log"))
        if n_classes:
            model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
        else:
            model.compile(optimizer, "mse", metrics=["mae"])
        return model

    return build
