"""How long a search and each of its trials are, by the arguments of any of KerasTuner's tuners."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, takewhile
from math import ceil, inf, log, prod
from numbers import Real
from typing import Any, Literal, Self

import keras_tuner as kt

from mlprga.tuner.calls import FitCall
from mlprga.tuner.configurations import Values, is_active, n_options, parents_first
from mlprga.tuner.results import EPOCHS_PER_FIT, metric_of

HYPERBAND_EPOCHS = "tuner/epochs"
HYPERBAND_INITIAL_EPOCH = "tuner/initial_epoch"
# KerasTuner's defaults.
_USUAL_TRIALS = 10
_USUAL_MAX_EPOCHS = 100
_USUAL_FACTOR = 3
_GRID_POINTS = 10  # of a range without a step
# A space counts as a small grid up to this size, and this number of values of each hyperparameter.
_SMALL_GRID = 100
_SMALL_GRID_SIDE = 20
_LONGEST_SIDE_COUNTED = 1000


@dataclass(frozen=True)
class TrialBudget:
    """What a search may spend, besides its time. The default leaves all to `max_trials`."""

    max_trials: int | None = None
    max_epochs: int | None = None  # of each fit, in place of the `epochs` given to `search`
    total_epochs: float = inf  # of all trials, counted for one fit of each
    # Whether the size of the space settles the number of trials: if it is small, or at any size.
    follows_grid: Literal["small", "any"] | None = None

    @classmethod
    def of(
        cls,
        max_trials: int | Literal["auto"] | None,
        max_epochs: int | None,
        factor: float | None,
        iterations: int | Literal["auto"] | None,
        has_time_limit: bool,
    ) -> Self:
        """The budget that the tuner's arguments ask for."""
        given_trials = None if max_trials == "auto" else max_trials
        if max_epochs is not None or factor is not None or iterations != "auto":
            epochs = _at_least(1, "max_epochs", max_epochs, _USUAL_MAX_EPOCHS)
            factor = _at_least(2, "factor", factor, _USUAL_FACTOR)
            # To Hyperband, None and 0 are iterations without end.
            repeats = 1 if iterations == "auto" else iterations or inf
            repeats = _at_least(1, "hyperband_iterations", repeats, inf)
            total = inf if given_trials else repeats * hyperband_epochs(epochs, factor)
            return cls(given_trials, ceil(epochs), total)
        if given_trials or has_time_limit:
            return cls(given_trials)
        if max_trials == "auto":  # RandomSearch would run ten trials, and GridSearch all
            return cls(_USUAL_TRIALS, follows_grid="small")
        return cls(follows_grid="any")

    @property
    def expected_trials(self) -> float | None:
        """About how many trials the epochs allow, if a trial runs half of its own on average."""
        if self.max_epochs and self.total_epochs < inf:
            return 2 * self.total_epochs / self.max_epochs
        return None

    @property
    def hyperband_values(self) -> Values:
        """The values that Hyperband adds to a trial that runs all its epochs in one go."""
        if self.max_epochs is None:
            return {}
        return {
            HYPERBAND_EPOCHS: self.max_epochs,
            HYPERBAND_INITIAL_EPOCH: 0,
            "tuner/bracket": 0,
            "tuner/round": 0,
        }

    def with_epochs(self, call: FitCall) -> FitCall:
        """The call with `max_epochs`, which replaces any `epochs`, as it does in Hyperband."""
        if self.max_epochs is None:
            return call
        return call.with_options(epochs=self.max_epochs, initial_epoch=0)

    def most_trials(self, max_trials: int | None, space: kt.HyperParameters) -> float:
        """The limit on trials, given the oracle's `max_trials` and the space as now known."""
        if max_trials and self.follows_grid == "small":
            return max(max_trials, _size_if_small(space))
        if not max_trials and self.follows_grid == "any":
            return prod(map(_grid_side, space.space))
        return max_trials or inf

    def share_of_epochs(self, trials: Iterable[Any]) -> float:
        """The share of `total_epochs` that these trials take up.

        A trial counts as a whole one until it reports its epochs, and never as more.
        """
        most = self.max_epochs
        if most is None or self.total_epochs == inf:
            return 0.0
        spent = sum(min(metric_of(trial, EPOCHS_PER_FIT, most), most) for trial in trials)
        return spent / self.total_epochs


def hyperband_epochs(max_epochs: float, factor: float) -> int:
    """The epochs that one iteration of KerasTuner's Hyperband trains for, over all its trials.

    Bracket b has b + 1 rounds. From one to the next, a `factor`-th of the models go on, until
    they have had `factor` times the epochs. The last round reaches `max_epochs`.
    """
    n_whole_trials = ceil(1 + log(max_epochs, factor))  # in bracket 0
    total = 0
    for bracket in takewhile(lambda bracket: factor**bracket <= max_epochs, count()):
        epochs_so_far = 0
        for rounds_left in range(bracket, -1, -1):
            n_models = ceil(n_whole_trials / (bracket + 1) * factor**rounds_left)
            epochs = ceil(max_epochs / factor**rounds_left)
            total += n_models * (epochs - epochs_so_far)
            epochs_so_far = epochs
    return total


def _at_least(least: int, name: str, value: Any, default: float) -> float:
    if value is None:
        return default
    if not isinstance(value, Real) or not float(value) >= least:
        raise ValueError(f"{name} must be a number of at least {least}; got {value!r}.")
    return float(value)


def _size_if_small(space: kt.HyperParameters) -> int:
    """The number of configurations in a small grid, or 0 for any other space."""
    configurations: list[Values] = [{}]
    for entry in parents_first(space):
        if n_options(entry, _SMALL_GRID_SIDE) is None:
            return 0
        longer = []
        for values in configurations:
            if is_active(entry, values):
                longer += [values | {entry.name: value} for value in entry.values]
            else:
                longer.append(values)
        if len(longer) > _SMALL_GRID:
            return 0
        configurations = longer
    return len(configurations)


def _grid_side(entry: Any) -> float:
    """How many values GridSearch would give a hyperparameter. It is infinite if they are many."""
    if getattr(entry, "step", 1) is None:
        return _GRID_POINTS
    return n_options(entry, _LONGEST_SIDE_COUNTED) or inf
