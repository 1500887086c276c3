"""Choosing the final ensemble from the search's own fold networks, by their out-of-fold predictions.

After Caruana et al. (2004), "Ensemble selection from libraries of models".
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.search.scoring import Scorer, wants_median
from mlprga.tables.columns.targets import on_the_truth

_BEST_KEPT = 12
_QUICK_SIZE = 8  # of an ensemble that is chosen only to judge candidates by
_LOWEST_PROBABILITY = 1e-6  # so that one hopeless row cannot decide the choice
_SHARES_TO_TRY, _LEAST_GAIN = 16, 0.002  # for the constant
_INVERSE_TEMPERATURES = (0.25, 0.35, 0.5, 0.65, 0.8, 1.25, 1.6)


class Member(NamedTuple):
    """A candidate whose logits are multiplied by `inverse_temperature`.

    Each is on offer as it is and calibrated: overconfident networks can suit an average either way.
    """

    candidate: Any
    inverse_temperature: float


class Pool:
    """The fold networks of a bounded number of candidates."""

    def __init__(self, scorer: Scorer, ensemble_size: int, calibrates: bool) -> None:
        self._scorer, self._size = scorer, ensemble_size
        self._calibrates = calibrates and ensemble_size > 1 and scorer.classes is not None
        self._is_absolute = wants_median(scorer.scoring)
        self.models: dict[Any, list[Model]] = {}
        self._predictions: dict[Any, np.ndarray] = {}
        self._offers: dict[Any, dict[float, np.ndarray]] = {}

    def add(self, candidate: Hashable, models: list[Model], predictions: np.ndarray) -> None:
        self.models[candidate], self._predictions[candidate] = (
            models,
            predictions.astype(np.float32),
        )
        self._offers[candidate] = self._offers_of(predictions)

    def loss_of(self, candidate: Hashable) -> float:
        return self._loss(self._offers[candidate][1.0])

    def trim(self, ranked: Sequence[Hashable], front: Sequence[Hashable]) -> None:
        """Keep the best, the front, and the ensemble so far: a poor network can be a good member."""
        useful = (
            [*ranked[:_BEST_KEPT], *(member.candidate for member in self.choose(ranked))]
            if self._size > 1
            else []
        )
        for candidate in set(self.models).difference(useful, front):
            del self.models[candidate], self._predictions[candidate], self._offers[candidate]

    def choose(self, ranked: Sequence[Hashable]) -> dict[Member, float]:
        """Each member's share. From the winner on, add whichever most lowers the log loss or the error.

        Those judge every row, where a score such as accuracy would pick by a few lucky ones.
        """
        options = [
            Member(candidate, inverse_temperature)
            for candidate in ranked
            for inverse_temperature in self._offers.get(candidate, ())
        ]
        if self._size == 1 or len(options) < 2:
            return dict.fromkeys(options[:1], 1.0)
        predictions = [
            self._offers[candidate][inverse_temperature]
            for candidate, inverse_temperature in options
        ]
        picks = self._picks(predictions, self._size, given=[0])[0]
        return {options[pick]: times / self._size for pick, times in Counter(picks).most_common()}

    def share_for(self, constant: np.ndarray, shares: dict[Member, float]) -> float:
        """The share of the ensemble that is best given to one answer for all rows, whose predictions these are.

        It gets none for a slight gain, which averaging the folds' networks will bring by itself.
        """
        ours, theirs = self._averaged(shares), self._on_the_truth(constant)
        options = np.linspace(0, 1, _SHARES_TO_TRY + 1)
        losses = [self._loss((1 - share) * ours + share * theirs) for share in options]
        is_needed = losses[-1] < losses[0] or min(losses) < (1 - _LEAST_GAIN) * losses[0]
        return float(options[np.argmin(losses)]) if is_needed else 0.0

    def is_beaten_by(self, constant: np.ndarray, shares: dict[Member, float]) -> bool:
        return self._loss(self._on_the_truth(constant)) < self._loss(self._averaged(shares))

    def _averaged(self, shares: dict[Member, float]) -> np.ndarray:
        offers = [self._offers[member.candidate][member.inverse_temperature] for member in shares]
        return np.average(offers, axis=0, weights=list(shares.values()))

    def loss_with(self, candidates: Sequence[Hashable]) -> float:
        """That an ensemble of these reaches."""
        offers = [
            offer for candidate in candidates for offer in self._offers.get(candidate, {}).values()
        ]
        return self._picks(offers, _QUICK_SIZE)[1] if offers else np.inf

    def worth_finishing(
        self,
        ranked: Sequence[Hashable],
        newcomers: Mapping[Any, np.ndarray],
        prices: Mapping[Any, float],
    ) -> list[Any]:
        """Of candidates that have predictions for the first folds alone, those that the ensemble needs on those rows.

        Each must lower the ensemble's loss by the share that is its price.
        """
        n_rows = len(next(iter(newcomers.values())))
        finished = [each for each in ranked if each in self._offers]
        offers = {
            each: [offer[:n_rows] for offer in self._offers[each].values()] for each in finished
        }
        offers |= {
            each: list(self._offers_of(predictions).values())
            for each, predictions in newcomers.items()
        }

        def chosen_among(candidates: list[Any]) -> tuple[list[Any], float]:
            owners = [each for each in (*finished, *candidates) for _ in offers[each]]
            picks, loss = self._picks(
                [offer for each in (*finished, *candidates) for offer in offers[each]], _QUICK_SIZE
            )
            return [
                each for each in candidates if any(owners[pick] is each for pick in picks)
            ], loss

        kept, loss = chosen_among(list(newcomers))
        for candidate in sorted(kept, key=prices.__getitem__, reverse=True):
            if (others := [each for each in kept if each is not candidate]) or finished:
                without = chosen_among(others)[1]
                if without < loss * (1 + prices[candidate]):
                    kept, loss = others, without
        return kept

    def _picks(
        self, offers: Sequence[np.ndarray], count: int, given: Sequence[int] = ()
    ) -> tuple[list[int], float]:
        """Greedily and with replacement, after those that are given; and the loss of their mean."""
        picks, total = list(given), sum((offers[pick] for pick in given), np.zeros(offers[0].shape))
        for size in range(len(picks) + 1, count + 1):
            picks.append(int(np.argmin([self._loss((total + each) / size) for each in offers])))
            total += offers[picks[-1]]
        return picks, self._loss(total / count)

    def _offers_of(self, predictions: np.ndarray) -> dict[float, np.ndarray]:
        """By inverse temperature."""
        offers = {1.0: self._on_the_truth(predictions)}
        if self._calibrates:
            narrow = predictions.astype(np.float32)
            tried = {
                each: self._on_the_truth(self._calibrated(narrow, each))
                for each in _INVERSE_TEMPERATURES
            } | offers
            calibrated = min(tried, key=lambda each: self._loss(tried[each]))
            offers[calibrated] = tried[calibrated]
        return offers

    def probabilities(self, shares: dict[Member, float]) -> np.ndarray:
        parts = [
            share
            * self._calibrated(self._predictions[member.candidate], member.inverse_temperature)
            for member, share in shares.items()
        ]
        return np.sum(parts, axis=0, dtype=float)

    def _on_the_truth(self, predictions: np.ndarray) -> np.ndarray:
        return on_the_truth(
            predictions, self._scorer.targets[: len(predictions)], self._scorer.classes is not None
        )

    def _loss(self, predictions: np.ndarray) -> float:
        """Log loss, or the absolute or root squared error, of the first so many rows."""
        weights = self._scorer.weights[: len(predictions)]
        if self._scorer.classes is not None:
            return float(-(np.log(np.maximum(predictions, _LOWEST_PROBABILITY)).T * weights).sum())
        if self._is_absolute:
            return float((np.abs(predictions).T * weights).sum())
        return float((np.square(predictions).T * weights).sum() ** 0.5)

    def _calibrated(self, probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
        odds = probabilities**inverse_temperature
        if self._scorer.has_several_targets:
            return odds / (odds + (1 - probabilities) ** inverse_temperature)
        return odds / odds.sum(axis=1, keepdims=True)


def as_ensemble(shares: dict[Member, float], models: dict[Any, list[Model]]) -> Ensemble:
    """Each member's share is split among its candidate's networks."""
    pairs = [
        (_with_logits_scaled(model, inverse_temperature), share / len(models[candidate]))
        for (candidate, inverse_temperature), share in shares.items()
        for model in models[candidate]
    ]
    return Ensemble(*zip(*pairs, strict=True))


def by_fold(shares: dict[Member, float], models: dict[Any, list[Model]]) -> list[Ensemble]:
    """For each fold, the ensemble of its own networks. `models` are in the folds' order."""
    chosen = {member.candidate: models[member.candidate] for member in shares}
    return [
        as_ensemble(
            shares, {candidate: [model] for candidate, model in zip(chosen, of_fold, strict=True)}
        )
        for of_fold in zip(*chosen.values(), strict=True)
    ]


def _with_logits_scaled(model: Model, inverse_temperature: float) -> Model:
    network = cast(Network, model.network)
    weights = network.weights.copy()
    weights[-(network.widths[-2] + 1) * network.widths[-1] :] *= inverse_temperature
    return Model(model.scaler, replace(network, weights=weights))
