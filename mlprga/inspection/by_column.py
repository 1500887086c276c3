"""Predicting for rows whose columns come from different rows, for importances and Shapley values.

A network's first layer is a sum with a term for each column. So the terms are worked out once for
each row, and a mixed row costs only the layers above. A scaler's mixed columns are such sums too,
so they travel as further units, and get their bins only once a row is put together.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlprga.networks.layers import Dense
from mlprga.networks.lookup import above_first_layer
from mlprga.networks.model import Model
from mlprga.networks.network import Network, from_logits
from mlprga.networks.stack import Stack
from mlprga.tables.encodings.scaling import PiecewiseLinear


class _MixedColumns(NamedTuple):
    """How a scaler's mixed columns reach the first layer."""

    weights: np.ndarray  # inputs × mixed columns
    pieces: PiecewiseLinear  # from the mixed columns alone
    kernel: np.ndarray  # those pieces × units


class SplitModel:
    """A model, cut in two after its first layer's sums. It works in float32, for speed.

    `owners` has the number of the table's column that each of the model's inputs comes from.
    """

    def __init__(self, model: Model, owners: np.ndarray) -> None:
        self._scaler = model.scaler
        n_columns = int(owners[-1]) + 1
        n_inputs = len(owners)
        self._input_spans = _spans(owners, n_columns)
        sources = model.scaler.sources if model.scaler else np.arange(n_inputs)
        is_mixed = sources >= n_inputs
        plain = np.flatnonzero(~is_mixed)
        self._order = plain[np.argsort(owners[sources[plain]], kind="stable")]
        self._spans = _spans(owners[sources[self._order]], n_columns)
        network = model.network
        self._above: Network | Stack = network
        if isinstance(network, Network) and isinstance(network.layers[0], Dense):
            kernel, self._biases = network.dense_weights()[0]
            self._above = above_first_layer(network)
        else:  # a stack, whose networks each read the inputs themselves
            kernel = np.eye(len(sources), dtype="f4")
            self._biases = np.zeros(len(sources), "f4")
        self._kernel = kernel[self._order]
        self._mixed = None
        if model.scaler and model.scaler.pieces and model.scaler.mixing is not None:
            pieces = PiecewiseLinear(*(each[is_mixed] for each in model.scaler.pieces))
            pieces = pieces._replace(source=pieces.source - n_inputs)
            self._mixed = _MixedColumns(model.scaler.mixing, pieces, kernel[is_mixed])

    def terms(self, matrix: np.ndarray) -> np.ndarray:
        """Turn (rows, inputs) into (rows, columns, units). The first column has the biases too."""
        scaled = self._scaler.transform(matrix) if self._scaler else matrix
        terms = _by_column(scaled[:, self._order], self._kernel, self._spans)
        terms[:, 0] += self._biases
        if not (self._scaler and self._mixed):
            return terms
        unbinned = self._scaler.before_pieces(matrix)
        return np.dstack([terms, _by_column(unbinned, self._mixed.weights, self._input_spans)])

    def predict(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums of terms (..., units) into (..., outputs). It overwrites `sums`."""
        values = sums.reshape(-1, sums.shape[-1])
        if self._mixed:
            values, mixed = np.hsplit(values, [len(self._biases)])
            values = values + self._mixed.pieces.apply(mixed) @ self._mixed.kernel
        above = self._above
        if isinstance(above, Network):
            (logits,) = above.graph.predict([values], above.weights, may_overwrite_inputs=True)
            outputs = from_logits(logits, above.output)
        else:
            outputs = above.predict(values)
        return outputs.reshape(*sums.shape[:-1], -1)


def _spans(owners: np.ndarray, n_columns: int) -> list[tuple[int, int]]:
    """Return where each column's part of these sorted owners starts and ends."""
    return list(pairwise(owners.searchsorted(np.arange(n_columns + 1))))


def _by_column(values: np.ndarray, kernel: np.ndarray, spans: list[tuple[int, int]]) -> np.ndarray:
    """Return each column's part of values @ kernel, as (rows, columns, units)."""
    terms = np.empty((len(values), len(spans), kernel.shape[1]), "f4")
    for column, (start, end) in enumerate(spans):
        np.matmul(values[:, start:end], kernel[start:end], out=terms[:, column])
    return terms
