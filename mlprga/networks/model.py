"""Trained networks together with the scaling of their inputs."""

from dataclasses import dataclass

import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.stack import Stack
from mlprga.tables.scaling import Scaler

_ROWS_AT_ONCE = 4096  # so that the layers of a long table take little memory


@dataclass(frozen=True, eq=False)
class Model:
    """Without a scaler, the network takes its inputs as they come."""

    scaler: Scaler | None
    network: Network | Stack

    def after(self, encoder: Scaler) -> "Model":
        """The same function, of a matrix that `encoder` has filled and scaled."""
        return Model(None if self.scaler in (None, encoder) else self.scaler.after(encoder), self.network)  # type: ignore[union-attr]

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return Ensemble((self,), (1.0,)).predict(matrix)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A weighted mean of models' predictions. Members that hold the same scaler share its work."""

    members: tuple[Model, ...]
    shares: tuple[float, ...]

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        starts = range(0, max(len(matrix), 1), _ROWS_AT_ONCE)
        return np.concatenate([self._predict(matrix[start : start + _ROWS_AT_ONCE]) for start in starts])

    def _predict(self, matrix: np.ndarray) -> np.ndarray:
        scalers = {member.scaler for member in self.members}
        scaled = {scaler: scaler.transform(matrix) if scaler else matrix for scaler in scalers}
        predictions = [member.network.predict(scaled[member.scaler]) for member in self.members]
        return np.einsum("m,mrc->rc", self.shares, predictions)
