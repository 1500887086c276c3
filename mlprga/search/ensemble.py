"""Choosing the final ensemble from the search's own fold networks, by their out-of-fold predictions.

After Caruana et al. (2004), "Ensemble selection from libraries of models".
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mlprga.networks.model import Model
from mlprga.search.scoring import Scorer

_BEST_KEPT = 12
_LOWEST_PROBABILITY = 1e-6  # so that one hopeless row cannot decide the choice


class Pool:
    """The fold networks of a bounded number of candidates."""

    def __init__(self, scorer: Scorer, ensemble_size: int) -> None:
        self._scorer, self._size = scorer, ensemble_size
        self.models: dict[Any, list[Model]] = {}
        self._predictions: dict[Any, np.ndarray] = {}

    def add(self, candidate: Hashable, models: list[Model], predictions: np.ndarray) -> None:
        self.models[candidate], self._predictions[candidate] = models, predictions.astype(np.float32)

    def trim(self, ranked: Sequence[Hashable], front: Sequence[Hashable]) -> None:
        """Keep the best, the front, and the ensemble so far: a poor network can be a good member."""
        useful = [*ranked[:_BEST_KEPT], *self.choose(ranked)] if self._size > 1 else []
        for candidate in set(self.models).difference(useful, front):
            del self.models[candidate], self._predictions[candidate]

    def choose(self, ranked: Sequence[Hashable]) -> dict[Any, float]:
        """Each member's share. From the winner on, add whichever most lowers the log loss or squared error.

        Those judge every row, where a score such as accuracy would pick by a few lucky ones.
        """
        options = [candidate for candidate in ranked if candidate in self.models]
        if self._size == 1 or len(options) < 2:
            return dict.fromkeys(options[:1], 1.0)
        said = np.array([self._on_the_truth(self._predictions[candidate]) for candidate in options])
        picks, total = [0], said[0].astype(float)
        for count in range(2, self._size + 1):
            picks.append(int(np.argmin([self._loss((total + each) / count) for each in said])))
            total += said[picks[-1]]
        return {options[pick]: times / self._size for pick, times in Counter(picks).most_common()}

    def predictions(self, shares: dict[Any, float]) -> np.ndarray:
        return np.sum(
            [share * self._predictions[member].astype(float) for member, share in shares.items()], axis=0
        )

    def _on_the_truth(self, predictions: np.ndarray) -> np.ndarray:
        """The probability of each row's class, or the error in its value."""
        targets = self._scorer.targets
        return (
            predictions[:, 0] - targets
            if self._scorer.classes is None
            else predictions[np.arange(len(targets)), targets]
        )

    def _loss(self, said: np.ndarray) -> float:
        losses = (
            np.square(said)
            if self._scorer.classes is None
            else -np.log(np.maximum(said, _LOWEST_PROBABILITY))
        )
        return float((losses * self._scorer.weights).sum())
