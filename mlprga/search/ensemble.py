"""Choosing the final ensemble from the search's own networks, by their out-of-fold predictions.

The method is that of Caruana et al. (2004), "Ensemble selection from libraries of models".
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.search.greedy import pick_greedily
from mlprga.search.scoring import Scorer, wants_median
from mlprga.tables.columns.exposure import poisson_deviances
from mlprga.tables.columns.targets import true_probability_or_error

_BEST_KEPT = 12
_QUICK_SIZE = 8  # of an ensemble that is chosen only to judge candidates by
_LOWEST_PROBABILITY = 1e-6  # so that one hopeless row cannot decide the choice
_INVERSE_TEMPERATURES = (0.25, 0.35, 0.5, 0.65, 0.8, 1.25, 1.6)
_CONSTANT_WEIGHTS = np.linspace(0, 1, 17)
_LEAST_GAIN_OF_CONSTANT = 0.002


class Member(NamedTuple):
    """A candidate in an ensemble, with the factor by which its logits are multiplied."""

    candidate: Any
    inverse_temperature: float


MemberWeights = dict[Member, float]  # they sum to one


class Pool:
    """The candidates that an ensemble may be chosen from, with their folds' networks.

    A classifier's candidate has up to two variants: as it is, and calibrated. Both are kept, since
    overconfident networks can suit an average either way. A variant is held as one number for each
    held-out row and target: the probability of the true class, or else the error. Those can be
    averaged as the predictions would be, and they are all that a loss needs.
    """

    def __init__(self, scorer: Scorer, ensemble_size: int, calibrates: bool) -> None:
        self._scorer = scorer
        self._size = ensemble_size
        self._calibrates = calibrates and ensemble_size > 1 and scorer.classes is not None
        self._is_absolute = wants_median(scorer.scoring)
        self.models: dict[Any, list[Model]] = {}
        self._predictions: dict[Any, np.ndarray] = {}
        self._variants: dict[Any, dict[float, np.ndarray]] = {}

    def add(self, candidate: Hashable, models: list[Model], predictions: np.ndarray) -> None:
        """Keep a candidate's network of each fold, and its predictions for all held-out rows."""
        self.models[candidate] = models
        self._predictions[candidate] = predictions.astype(np.float32)
        self._variants[candidate] = self._variants_of(predictions)

    def trim(self, ranked: Sequence[Hashable], needed: Sequence[Hashable]) -> None:
        """Forget all but those `needed`, the best and the ensemble so far, to bound the memory.

        The ensemble is kept apart from the best because a poor network can be a good member.
        """
        kept = set(needed)
        if self._size > 1:
            kept.update(ranked[:_BEST_KEPT], (member.candidate for member in self.choose(ranked)))
        for candidate in self.models.keys() - kept:
            del self.models[candidate], self._predictions[candidate], self._variants[candidate]

    def choose(self, ranked: Sequence[Hashable]) -> MemberWeights:
        """Return the ensemble: the winner, and then each time whichever most lowers the loss.

        It goes by the log loss or the error, whatever the search's score is. Those judge every row,
        where a score such as accuracy would pick by a few lucky ones.
        """
        options = self._options(ranked)
        if self._size == 1 or len(options) < 2:
            return dict.fromkeys(list(options)[:1], 1.0)
        picks, _ = pick_greedily(options, self._loss, self._size, given=list(options)[:1])
        return {member: times / self._size for member, times in Counter(picks).most_common()}

    def loss_of(self, candidate: Hashable) -> float:
        return self._loss(self._variants[candidate][1.0])

    def loss_with(self, candidates: Sequence[Hashable]) -> float:
        """Return the loss that a small ensemble of these candidates reaches."""
        options = self._options(candidates)
        return pick_greedily(options, self._loss, _QUICK_SIZE)[1] if options else np.inf

    def z_score(self, rival: MemberWeights, members: MemberWeights) -> float:
        """Return by how many standard errors the rival's loss is lower, row for row."""
        gains = self._row_losses(self._averaged(members)) - self._row_losses(self._averaged(rival))
        weights = self._scorer.weights
        gains = weights * gains.reshape(len(weights), -1).sum(axis=1)
        error = gains.std() / len(gains) ** 0.5
        return float(gains.mean() / error) if error else 0.0

    def worth_finishing(
        self,
        ranked: Sequence[Hashable],
        early_predictions: Mapping[Any, np.ndarray],
        required_gains: Mapping[Any, float],
    ) -> list[Any]:
        """Return the new candidates that the ensemble needs, judged on the early folds' rows.

        Each must lower the ensemble's loss by the share that `required_gains` has for it.
        """
        n_rows = len(next(iter(early_predictions.values())))
        finished = {member: rows[:n_rows] for member, rows in self._options(ranked).items()}
        new = {
            Member(candidate, inverse_temperature): variant
            for candidate, predictions in early_predictions.items()
            for inverse_temperature, variant in self._variants_of(predictions).items()
        }
        picks, loss = pick_greedily(finished | new, self._loss, _QUICK_SIZE)
        picked = {member.candidate for member in picks}
        kept = [candidate for candidate in early_predictions if candidate in picked]
        for candidate in sorted(kept, key=required_gains.__getitem__, reverse=True):
            others = [each for each in kept if each is not candidate]
            options = finished | {each: new[each] for each in new if each.candidate in others}
            without = pick_greedily(options, self._loss, _QUICK_SIZE)[1] if options else np.inf
            if without < loss * (1 + required_gains[candidate]):
                kept = others
                loss = without
        return kept

    def weigh_constant(self, constant: np.ndarray, members: MemberWeights) -> tuple[float, bool]:
        """Return the best weight for a constant answer beside these members, and if it beats them.

        `constant` has its out-of-fold predictions. It gets no weight for a slight gain, which
        averaging the folds' networks will bring by itself.
        """
        ours = self._averaged(members)
        theirs = self._on_the_truth(constant)
        losses = [self._loss((1 - weight) * ours + weight * theirs) for weight in _CONSTANT_WEIGHTS]
        is_better_alone = losses[-1] < losses[0]
        is_needed = is_better_alone or min(losses) < (1 - _LEAST_GAIN_OF_CONSTANT) * losses[0]
        return float(_CONSTANT_WEIGHTS[np.argmin(losses)]) if is_needed else 0.0, is_better_alone

    def probabilities(self, members: MemberWeights) -> np.ndarray:
        """Return the out-of-fold probabilities of an ensemble of these members."""
        parts = [
            weight * self._calibrated(self._predictions[candidate], inverse_temperature)
            for (candidate, inverse_temperature), weight in members.items()
        ]
        return np.sum(parts, axis=0, dtype=float)

    def _options(self, candidates: Sequence[Hashable]) -> dict[Member, np.ndarray]:
        """Return the variants of those of these candidates that are still in the pool."""
        return {
            Member(candidate, inverse_temperature): variant
            for candidate in candidates
            for inverse_temperature, variant in self._variants.get(candidate, {}).items()
        }

    def _variants_of(self, predictions: np.ndarray) -> dict[float, np.ndarray]:
        """Return them by inverse temperature: 1, and the best of the others if that is better."""
        variants = {1.0: self._on_the_truth(predictions)}
        if not self._calibrates:
            return variants
        narrow = predictions.astype(np.float32)
        tried = {
            each: self._on_the_truth(self._calibrated(narrow, each))
            for each in _INVERSE_TEMPERATURES
        }
        tried |= variants
        best = min(tried, key=lambda each: self._loss(tried[each]))
        return variants | {best: tried[best]}

    def _on_the_truth(self, predictions: np.ndarray) -> np.ndarray:
        targets = self._scorer.targets[: len(predictions)]
        return true_probability_or_error(predictions, targets, self._scorer.classes is not None)

    def _loss(self, variant: np.ndarray) -> float:
        """Return the log loss, deviance, or absolute or root squared error, of the rows it has."""
        total = float((self._row_losses(variant).T * self._scorer.weights[: len(variant)]).sum())
        scorer = self._scorer
        is_squared = scorer.classes is None and scorer.exposure is None and not self._is_absolute
        return total**0.5 if is_squared else total

    def _row_losses(self, variant: np.ndarray) -> np.ndarray:
        if self._scorer.classes is not None:
            return -np.log(np.maximum(variant, _LOWEST_PROBABILITY))
        if self._scorer.exposure is not None:
            rates = self._scorer.targets[: len(variant)]
            return poisson_deviances(rates, rates + variant)
        return np.abs(variant) if self._is_absolute else np.square(variant)

    def _averaged(self, members: MemberWeights) -> np.ndarray:
        variants = [self._variants[each.candidate][each.inverse_temperature] for each in members]
        return np.average(variants, axis=0, weights=list(members.values()))

    def _calibrated(self, probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
        odds = probabilities**inverse_temperature
        if self._scorer.has_several_targets:
            return odds / (odds + (1 - probabilities) ** inverse_temperature)
        return odds / odds.sum(axis=1, keepdims=True)


def as_ensemble(members: MemberWeights, models: Mapping[Any, list[Model]]) -> Ensemble:
    """Return the model of these members. Each one's weight is split among its `models`."""
    pairs = [
        (_with_logits_scaled(model, inverse_temperature), weight / len(models[candidate]))
        for (candidate, inverse_temperature), weight in members.items()
        for model in models[candidate]
    ]
    return Ensemble(*zip(*pairs, strict=True))


def by_fold(
    members: MemberWeights, models: Mapping[Any, list[Model]], n_folds: int
) -> list[Ensemble]:
    """Return for each fold the ensemble of its own networks. `models` are in the folds' order."""
    return [
        as_ensemble(members, {each.candidate: [models[each.candidate][fold]] for each in members})
        for fold in range(n_folds)
    ]


def _with_logits_scaled(model: Model, inverse_temperature: float) -> Model:
    network = cast(Network, model.network)
    scaled = replace(network, weights=network.weights.copy())
    for kernel_or_biases in scaled.dense_weights()[-1]:
        kernel_or_biases *= inverse_temperature
    return Model(model.scaler, scaled)
