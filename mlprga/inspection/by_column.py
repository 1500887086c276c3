"""Predicting for rows whose columns come from different rows, for importances and Shapley values.

A network's first layer is a sum with a term for each column. So the terms are worked out once for
each row, and a mixed row costs only the layers above.
"""

from itertools import pairwise

import numpy as np

from mlprga.networks.layers import Dense
from mlprga.networks.lookup import above_first_layer
from mlprga.networks.model import Model
from mlprga.networks.network import Network, from_logits
from mlprga.networks.stack import Stack


class SplitModel:
    """A model, cut in two after its first layer's sums. It works in float32, for speed.

    `owners` has the number of the table's column that each of the model's inputs comes from.
    """

    def __init__(self, model: Model, owners: np.ndarray) -> None:
        self._scaler = model.scaler
        n_columns = int(owners[-1]) + 1
        if model.scaler and model.scaler.pieces:
            owners = owners[model.scaler.pieces.source]
        self._order = np.argsort(owners, kind="stable")
        self._spans = list(pairwise(owners[self._order].searchsorted(np.arange(n_columns + 1))))
        network = model.network
        self._above: Network | Stack = network
        if isinstance(network, Network) and isinstance(network.layers[0], Dense):
            kernel, self._biases = network.dense_weights()[0]
            self._above = above_first_layer(network)
        else:  # a stack, whose networks each read the inputs themselves
            kernel = np.eye(len(owners), dtype="f4")
            self._biases = np.zeros(len(owners), "f4")
        self._kernel = kernel[self._order]

    def terms(self, matrix: np.ndarray) -> np.ndarray:
        """Turn (rows, inputs) into (rows, columns, units). The first column has the biases too."""
        scaled = self._scaler.transform(matrix) if self._scaler else matrix
        scaled = scaled[:, self._order]
        terms = np.empty((len(matrix), len(self._spans), len(self._biases)), "f4")
        for column, (start, end) in enumerate(self._spans):
            np.matmul(scaled[:, start:end], self._kernel[start:end], out=terms[:, column])
        terms[:, 0] += self._biases
        return terms

    def predict(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums of terms (..., units) into (..., outputs). It overwrites `sums`."""
        values = sums.reshape(-1, sums.shape[-1])
        above = self._above
        if isinstance(above, Network):
            (logits,) = above.graph.predict([values], above.weights, may_overwrite_inputs=True)
            outputs = from_logits(logits, above.output)
        else:
            outputs = above.predict(values)
        return outputs.reshape(*sums.shape[:-1], -1)
