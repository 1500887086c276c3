"""What a hyperparameter search is to do."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

from mlprga.evolution import Algorithm
from mlprga.networks.spec import NetworkSpec
from mlprga.search.space import Space

# Networks trained on all rows, beside those of the folds. More would only make predicting slower.
_BESIDE_FOLDS = 8
_MOST_BESIDE_FOLDS = 32


class Pruning(Enum):
    """Which candidates are trained on the remaining folds, after their first few."""

    NONE = auto()  # all of them
    BY_SCORE = auto()  # all but those that each of the best beats
    BY_ENSEMBLE = auto()  # those that add enough to the ensemble for their work; called racing


@dataclass(frozen=True)
class Plan:
    """An estimator's search parameters, with the preset's value in place of each None."""

    space: Space
    algorithm: Algorithm
    population_size: int
    n_generations: int | None  # None goes on while it gains, up to a budget of work or time
    ensemble_size: int
    max_weights: int | None
    prune: bool
    sampled_share: float = 1.0  # of the rows, on which candidates are ranked
    has_shuffled_folds: bool = True

    @property
    def pruning(self) -> Pruning:
        if not self.prune:
            return Pruning.NONE
        races = self.space.preset.races and self.ensemble_size > 1
        return Pruning.BY_ENSEMBLE if races else Pruning.BY_SCORE

    @property
    def ranks_on_sample(self) -> bool:
        return self.sampled_share < 1

    @property
    def keeps_fold_networks(self) -> bool:
        """Whether the networks that were trained on the folds can serve in the final ensemble.

        Those of shuffled folds have together learnt from every row alike. Those of any other folds
        miss some rows, or a whole period.
        """
        return self.has_shuffled_folds and not self.ranks_on_sample

    def n_on_all_rows(self, has_time_limit: bool) -> int:
        """Return how many networks the ensemble's members get between them on all rows."""
        if not self.keeps_fold_networks:
            return 1 if self.ranks_on_sample else self.ensemble_size
        if not self.space.preset.adds_all_rows:
            return 0
        has_spare_time = has_time_limit and self.n_generations is None
        return _MOST_BESIDE_FOLDS if has_spare_time else _BESIDE_FOLDS

    def on_all_rows(self, spec: NetworkSpec) -> NetworkSpec:
        """Return the settings for training on all rows a candidate that was ranked on a sample.

        It gets fewer epochs: ten times the rows need more steps, but not ten times as many.
        """
        if not self.space.preset.limits_candidates:
            return spec
        return replace(spec, max_iter=math.ceil(spec.max_iter * self.sampled_share**0.25))
