"""Predicting for rows whose columns come from different rows, as permutation importance and Shapley values need.

A network's first layer is a sum with a term for each column. So the terms are worked out once for each row, and a
mixed row costs only the layers above.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mlprga.networks.layers import Dense
from mlprga.networks.model import Model
from mlprga.networks.network import Network, from_logits
from mlprga.networks.stack import Stack


class SplitModel:
    """`owners` has the column of each of the model's inputs, in order."""

    def __init__(self, model: Model, owners: np.ndarray) -> None:
        self._scaler, network = model.scaler, model.network
        self._n_columns = int(owners[-1]) + 1
        owners = (
            owners[self._scaler.pieces.source] if self._scaler and self._scaler.pieces else owners
        )
        self._order = np.argsort(owners, kind="stable")
        self._spans = list(
            pairwise(owners[self._order].searchsorted(np.arange(self._n_columns + 1)))
        )
        self._above: Network | Stack
        if isinstance(network, Network) and isinstance(network.layers[0], Dense):
            kernel, self._biases = network.dense_weights()[0]
            start = kernel.size + len(self._biases)
            self._above = replace(
                network,
                n_inputs=kernel.shape[1],
                layers=network.layers[1:],
                weights=network.weights[start:],
            )
        else:  # a stack, whose networks each read the inputs themselves
            kernel, self._biases, self._above = (
                np.eye(len(owners), dtype="f4"),
                np.zeros(len(owners), "f4"),
                network,
            )
        self._kernel = kernel[self._order]

    def terms(self, matrix: np.ndarray) -> np.ndarray:
        """(rows, inputs) -> (rows, columns, units)"""
        scaled = (self._scaler.transform(matrix) if self._scaler else matrix)[:, self._order]
        terms = np.empty((len(matrix), self._n_columns, len(self._biases)), "f4")
        for column, (start, end) in enumerate(self._spans):
            np.matmul(scaled[:, start:end], self._kernel[start:end], out=terms[:, column])
        return terms

    def predict(self, sums: np.ndarray) -> np.ndarray:
        """From sums of terms, (..., units) -> (..., outputs). In float32, which takes half the time."""
        values = sums.reshape(-1, sums.shape[-1]) + self._biases
        if isinstance(above := self._above, Network):
            outputs = from_logits(above.logits(values, np.float32), above.output)
        else:
            outputs = above.predict(values)
        return outputs.reshape(*sums.shape[:-1], -1)
