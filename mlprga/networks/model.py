"""Trained networks with the scaling of their inputs, and predicting with them in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlprga.networks.lookup import LookupNetwork, is_worth_looking_up
from mlprga.networks.network import Network
from mlprga.networks.stack import Stack
from mlprga.parallel import map_on_threads
from mlprga.tables.encodings.scaling import Scaler

_ROWS_AT_ONCE = 1024  # so that a layer's values stay in the processor's caches
_SAMPLE_ROWS = 100  # enough to see which value is the usual one
# Work is counted as weights × rows. Less than this takes no time worth starting threads for, or
# worth loading the compiler for.
_LEAST_WORK_FOR_THREADS = 10**8
_LEAST_WORK_FOR_LOOKUPS = 2 * 10**9


@dataclass(frozen=True, eq=False)
class Model:
    """A network and its scaler. Without a scaler, the network takes its inputs as they come."""

    scaler: Scaler | None
    network: Network | Stack

    def after(self, encoder: Scaler) -> "Model":
        """The same function, of a matrix that `encoder` has already filled and scaled."""
        if self.scaler is None or self.scaler is encoder:
            return Model(None, self.network)
        return Model(self.scaler.after(encoder), self.network)

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        """Give each row's probability of each class, or its value of each target."""
        return Ensemble((self,), (1.0,)).predict(matrix)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A weighted mean of models' predictions. A row's does not depend on the rows around it.

    Members that hold the same scaler object scale the rows once between them.
    """

    members: tuple[Model, ...]
    shares: tuple[float, ...]  # of the members in the mean; they sum to one
    limits: tuple[float, float] | None = None  # the least and the most that it answers

    @cached_property
    def n_weights(self) -> int:
        return sum(member.network.n_weights for member in self.members)

    def predict(self, matrix: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """Give each row's probability of each class, or its value of each target."""
        return self._limited(self._for_all_rows(self._mean, matrix, n_threads))

    def mean_and_spread(
        self, matrix: np.ndarray, n_threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the prediction, and the standard deviation of the members' own."""

        def both(of_members: np.ndarray) -> np.ndarray:
            mean = self._mean(of_members)
            return np.hstack([mean, np.sqrt(self._mean(np.square(of_members - mean)))])

        mean, spread = np.hsplit(self._for_all_rows(both, matrix, n_threads), 2)
        return self._limited(mean), spread

    def _limited(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.clip(*self.limits) if self.limits else predictions

    def _mean(self, of_members: np.ndarray) -> np.ndarray:
        return np.einsum("m,mrc->rc", self.shares, of_members)

    def _for_all_rows(
        self, summarise: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray, n_threads: int
    ) -> np.ndarray:
        """Summarise the members' predictions (members, rows, outputs), some rows at a time."""

        work = self.n_weights * len(matrix)
        lookups = self._lookups(matrix) if work >= _LEAST_WORK_FOR_LOOKUPS else {}

        def of_some_rows(start: int) -> np.ndarray:
            rows = np.ascontiguousarray(matrix[start : start + _ROWS_AT_ONCE])
            return summarise(self._of_members(rows, lookups))

        starts = range(0, max(len(matrix), 1), _ROWS_AT_ONCE)
        n_threads = n_threads if work >= _LEAST_WORK_FOR_THREADS else 1
        return np.concatenate([*map_on_threads(of_some_rows, starts, n_threads)])

    def _lookups(self, matrix: np.ndarray) -> dict[Model, LookupNetwork]:
        """Make lookup tables for those members that they would speed up on these rows."""
        rows = matrix[:: len(matrix) // _SAMPLE_ROWS + 1]
        lookups = {}
        for member in self.members:
            scaler = member.scaler
            if scaler and scaler.pieces and isinstance(member.network, Network):
                sample = scaler.before_pieces(rows).astype(np.float64)
                usual_row = np.quantile(sample, 0.5, axis=0, method="lower")
                if is_worth_looking_up(member.network, sample, usual_row):
                    lookups[member] = LookupNetwork(member.network, scaler, usual_row)
        return lookups

    def _of_members(self, rows: np.ndarray, lookups: dict[Model, LookupNetwork]) -> np.ndarray:
        predictions = {}
        for scaler in {member.scaler for member in self.members}:
            scaled = (scaler.before_pieces(rows) if scaler else rows).astype(np.float64)
            members = [member for member in self.members if member.scaler is scaler]
            if not lookups.keys() >= set(members):
                inputs = scaler.pieces.apply(scaled) if scaler and scaler.pieces else scaled
            for member in members:
                if member in lookups:
                    predictions[member] = lookups[member].predict(scaled)
                else:
                    predictions[member] = member.network.predict(inputs)
        return np.array([predictions[member] for member in self.members])
