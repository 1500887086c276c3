"""What a search has learnt: how each hyperparameter acts on the score, and how much.

The Gaussian process that screens the trials is asked about random configurations. A
hyperparameter's effect is its partial dependence, and its importance is the variance of that: the
main effect of functional ANOVA (Hutter, Hoos and Leyton-Brown, 2014).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras_tuner as kt
import numpy as np
import pandas as pd

from mlprga.evolution.surrogate import Surrogate, normal_scores
from mlprga.tuner.configurations import n_options
from mlprga.tuner.features import GeneFeatures, genes_of
from mlprga.tuner.results import TrialResult

_FEWEST_TRIALS = 5
_N_CONFIGURATIONS = 200  # random ones, over which an effect is averaged
_MOST_VALUES = 12  # of a hyperparameter that has an order, at which its effect is worked out
_MOST_CHOICES = 1000


class Effects(NamedTuple):
    """The effects of the hyperparameters that a search has varied, the most important first."""

    importances: pd.Series  # by name; they sum to one
    curves: pd.DataFrame  # with the columns "hyperparameter", "value" and "loss"


def effects_of(
    space: kt.HyperParameters, results: Sequence[TrialResult], losses: np.ndarray
) -> Effects:
    """Model the trials' `losses`, of which NaN are failures, and read each effect off the model."""
    has_loss = np.isfinite(losses)
    if has_loss.sum() < _FEWEST_TRIALS or not space.space:
        raise ValueError(
            f"Effects need at least {_FEWEST_TRIALS} trials with a score; there are "
            f"{has_loss.sum()}."
        )
    model = _ScoreModel(space, results, losses)
    variances: dict[str, float] = {}
    rows = []
    for gene, entry in enumerate(space.space):
        grid = _grid(entry)
        scores, share_read = model.partial_dependence(gene, grid)
        if len(grid) < 2 or not share_read:
            continue
        # A name may stand in several conditional scopes.
        variances[entry.name] = variances.get(entry.name, 0) + share_read * np.var(scores)
        for value, loss in zip(
            map(entry.prob_to_value, grid), model.as_losses(scores), strict=True
        ):
            rows.append((entry.name, value, loss))
    importances = pd.Series(variances, dtype=float, name="importance").sort_values(ascending=False)
    rows.sort(key=lambda row: -importances[row[0]])
    curves = pd.DataFrame(rows, columns=["hyperparameter", "value", "loss"], dtype=object)
    return Effects(importances / (importances.sum() or 1), curves.astype({"loss": float}))


class _ScoreModel:
    """The screening's Gaussian process, which predicts the normal score of a loss's rank."""

    def __init__(
        self, space: kt.HyperParameters, results: Sequence[TrialResult], losses: np.ndarray
    ) -> None:
        genes, is_read = zip(*(genes_of(space, result) for result in results), strict=True)
        self._known = np.array(genes)
        self._is_read = np.array(is_read)
        self._losses = losses
        self._features = GeneFeatures(space.space)
        self._surrogate = Surrogate()
        self._others = np.random.default_rng(0).random((_N_CONFIGURATIONS, len(space.space)))

    def partial_dependence(self, gene: int, grid: np.ndarray) -> tuple[np.ndarray, float]:
        """The mean score at each of a gene's values, over random configurations that read it.

        Also returns the share of all configurations that do.
        """
        reads_it = self._would_be_read(self._others)[:, gene]
        if not reads_it.any():
            return np.zeros(len(grid)), 0.0
        asked = np.tile(self._others[reads_it], (len(grid), 1))
        asked[:, gene] = np.repeat(grid, reads_it.sum())
        known = self._features.of(self._known, self._is_read)
        if not known.size:  # all is fixed
            return np.zeros(len(grid)), 0.0
        features = self._features.of(asked, self._would_be_read(asked))
        scores = self._surrogate.upper_bounds(known, self._losses, known[:0], features, optimism=0)
        return scores.reshape(len(grid), -1).mean(axis=1), float(reads_it.mean())

    def as_losses(self, scores: np.ndarray) -> np.ndarray:
        """The losses that trials with these normal scores had."""
        n_scored = np.isfinite(self._losses).sum()
        order = np.argsort(self._losses)[:n_scored][::-1]  # NaN is sorted last
        return np.interp(scores, normal_scores(self._losses)[order], self._losses[order])

    def _would_be_read(self, genes: np.ndarray) -> np.ndarray:
        return self._features.would_be_read(genes, self._known, self._is_read)


def _grid(entry: Any) -> np.ndarray:
    """Evenly spread genes, which stand for all of a hyperparameter's values if those are few."""
    most = _MOST_VALUES if getattr(entry, "ordered", True) else _MOST_CHOICES
    count = n_options(entry, most) or _MOST_VALUES
    genes = (np.arange(count) + 0.5) / count
    one_for_each_value = {entry.prob_to_value(gene): gene for gene in genes}
    return np.array(list(one_for_each_value.values()))
