"""Trained networks together with the scaling of their inputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.stack import Stack
from mlprga.tables.encodings.scaling import Scaler

_ROWS_AT_ONCE = 4096  # so that the layers of a long table take little memory


@dataclass(frozen=True, eq=False)
class Model:
    """Without a scaler, the network takes its inputs as they come."""

    scaler: Scaler | None
    network: Network | Stack

    def after(self, encoder: Scaler) -> "Model":
        """The same function, of a matrix that `encoder` has filled and scaled."""
        return Model(
            None if self.scaler in (None, encoder) else self.scaler.after(encoder), self.network
        )  # type: ignore[union-attr]

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return Ensemble((self,), (1.0,)).predict(matrix)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A weighted mean of models' predictions. Members that hold the same scaler share its work."""

    members: tuple[Model, ...]
    shares: tuple[float, ...]
    limits: tuple[float, float] | None = (
        None  # the least and the most that it answers, for standardised values
    )

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return self._limited(
            np.concatenate([self._mean(each) for each in self._of_members(matrix)])
        )

    def mean_and_spread(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The prediction, and the standard deviation of the members' own."""
        parts = [
            (mean := self._mean(each), self._mean(np.square(each - mean)))
            for each in self._of_members(matrix)
        ]
        means, variances = map(np.concatenate, zip(*parts, strict=True))
        return self._limited(means), np.sqrt(variances)

    def _limited(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.clip(*self.limits) if self.limits else predictions

    def _mean(self, of_members: np.ndarray) -> np.ndarray:
        return np.einsum("m,mrc->rc", self.shares, of_members)

    def _of_members(self, matrix: np.ndarray) -> Iterator[np.ndarray]:
        """(members, rows, outputs), for some rows at a time."""
        scalers = {member.scaler for member in self.members}
        for start in range(0, max(len(matrix), 1), _ROWS_AT_ONCE):
            rows = matrix[start : start + _ROWS_AT_ONCE]
            scaled = {scaler: scaler.transform(rows) if scaler else rows for scaler in scalers}
            yield np.array(
                [member.network.predict(scaled[member.scaler]) for member in self.members]
            )
