"""What a hyperparameter search is to do, and by when."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlprga.evolution import Algorithm
from mlprga.networks.spec import NetworkSpec
from mlprga.search.space import Space

# For the first candidate, and for the winner on all rows, even when the time is up: there is no model without them.
_LEAST_SECONDS = 1.0


class TimeLimitError(RuntimeError):
    """No network could learn within `time_limit`. A limit of `needed` seconds should do."""

    def __init__(self, time_limit: float, needed: float, option: str = "time_limit") -> None:
        super().__init__(time_limit, needed, option)
        self.time_limit, self.needed, self._option = (
            time_limit,
            math.ceil(max(needed, 2 * time_limit)),
            option,
        )

    def __str__(self) -> str:
        return (
            f"The time ran out before a network had learnt from this table. One needs about {self.needed} seconds "
            f"here: raise {self._option} from {self.time_limit:g} to that."
        )


class Seeds(NamedTuple):
    genes: int
    weights: int


@dataclass(frozen=True)
class Plan:
    """The estimators' parameters, with nothing left to decide. No `n_generations` means a budget of work."""

    space: Space
    algorithm: Algorithm
    population_size: int
    n_generations: int | None
    ensemble_size: int
    max_weights: int | None
    prune: bool
    time_limit: float | None
    started: float
    sampled_share: float = 1.0  # of the rows, that candidates are ranked on
    has_shuffled_folds: bool = True

    @property
    def ranks_on_sample(self) -> bool:
        return self.sampled_share < 1

    def on_all_rows(self, spec: NetworkSpec) -> NetworkSpec:
        """Ten times the rows need more steps than the sample did, but not ten times as many."""
        if not self.space.preset.limits_candidates:
            return spec
        return replace(spec, max_iter=math.ceil(spec.max_iter * self.sampled_share**0.25))

    @property
    def keeps_fold_networks(self) -> bool:
        """Shuffled folds' networks have together learnt from every row alike. Any others' miss some, or a period."""
        return self.has_shuffled_folds and not self.ranks_on_sample

    def deadline(self, share: float) -> float | None:
        """The `time.monotonic()` at which this share of the time limit is spent."""
        return self.time_limit and self.started + share * self.time_limit

    def deadline_with_grace(self, share: float) -> float | None:
        deadline = self.deadline(share)
        return deadline and max(deadline, time.monotonic() + _LEAST_SECONDS)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started
