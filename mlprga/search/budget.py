"""Work, counted from shapes and never timed, so that a search repeats on any machine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any, TypeVar

from mlprga.engines.dataset import ALL_ROWS, EncodedDataset
from mlprga.networks.spec import NetworkSpec, count_weights, output_for

_FEWEST_CANDIDATES = 2.5  # that a budget must pay for, on every fold
_FEWEST_ROWS, _MOST_ROWS = 2500, 200_000  # that a budget counts; a small table may need many epochs
_PRICE = 0.02  # spending the usual work once more must lower the loss by this share
_TOO_CHEAP_TO_ASK = 0.015  # of the usual work
MODEST_SPEED = 60e9  # work in a second, to size candidates for a time limit
# What a network needs to learn at all. A step moves a weight by about the learning rate at most.
_FEWEST_STEPS, _LEAST_DISTANCE, _FEWEST_LBFGS_ITERATIONS = 100, 0.5, 25

T = TypeVar("T")


def default_work(dataset: EncodedDataset) -> float:
    """In floating-point operations. It grows more slowly than the table, whose scores grow steadier."""
    return (
        0.75e9
        * _passes(dataset)
        * min(max(dataset.n_rows_in_folds, _FEWEST_ROWS), _MOST_ROWS) ** 0.7
    )


def share_of_one(dataset: EncodedDataset) -> float:
    return default_work(dataset) / _FEWEST_CANDIDATES


def share_of_time(dataset: EncodedDataset) -> float:
    """What one candidate may take of a time limit: a quarter for its folds, and no more than that on all rows."""
    return min(sum(len(fold.train) for fold in dataset.folds) / len(dataset.targets), 1) / 4


def _passes(dataset: EncodedDataset) -> float:
    """How often an epoch on every fold reads each row, counted as for five to ten folds."""
    return min(max(sum(len(fold.train) for fold in dataset.folds) / dataset.n_rows_in_folds, 4), 9)


@dataclass(frozen=True)
class Budget:
    """`total` ends the search; `per_candidate` cuts a candidate's epochs; `max_weights` narrows its layers.

    `in_time` cuts epochs too, but to no fewer than it takes to learn. After that it `may_drop_bins`.
    """

    dataset: EncodedDataset
    total: float = float("inf")
    per_candidate: float = float("inf")
    in_time: float = float("inf")
    may_drop_bins: bool = False
    max_weights: int | None = None
    usual: float = float("inf")  # the work that the whole search is expected to take

    def widths(self, spec: NetworkSpec, fold: int = ALL_ROWS) -> tuple[int, ...]:
        return spec.widths(
            self.dataset.scaler(fold, spec).n_outputs,
            output_for(self.dataset.n_classes, self.dataset.n_targets)[1],
        )

    def work(self, spec: NetworkSpec, folds: range) -> float:
        """An upper bound, for solvers that may stop early."""
        widths, rows = self.widths(spec), sum(len(self.dataset.folds[fold].train) for fold in folds)
        # Three products a layer but two in the first; activations; the solver's step, once a batch.
        products = 6 * sum(a * b for a, b in pairwise(widths)) - 2 * widths[0] * widths[1]
        step = 40 * count_weights(widths) / spec.rows_per_batch(rows // len(folds))
        return spec.max_iter * rows * (products + 10 * widths[0] + 60 * sum(widths[1:]) + step)

    def price(self, work: float) -> float:
        """The share by which so much more work must lower the ensemble's loss. Zero for what is too cheap to ask."""
        return _PRICE * work / self.usual if work > _TOO_CHEAP_TO_ASK * self.usual else 0.0

    def heats(self, candidates: list[T], work_of: Callable[[T], float]) -> Iterator[list[T]]:
        """Under a tight time limit, they race a few at a time, so that some get to finish."""
        heat: list[T] = []
        for candidate in candidates:
            if heat and sum(map(work_of, (*heat, candidate))) > self.in_time / 2:
                yield heat
                heat = []
            heat.append(candidate)
        yield heat

    def fit_in(self, params: dict[str, Any]) -> dict[str, Any]:
        """The nearest hyperparameters that the budget allows."""
        params = self.narrowed(params)
        spec = NetworkSpec(**params)
        per_epoch = self.work(spec, range(len(self.dataset.folds))) / spec.max_iter
        fewest = min(spec.max_iter, self._epochs_to_learn(spec))
        if self.may_drop_bins and spec.n_bins and fewest * per_epoch > self.in_time:
            return self.fit_in(params | {"n_bins": spec.n_bins // 3})
        epochs = min(max(self.per_candidate / per_epoch, 1), max(self.in_time / per_epoch, fewest))
        return params | {"max_iter": int(epochs)} if epochs < spec.max_iter else params

    def narrowed(self, params: dict[str, Any]) -> dict[str, Any]:
        while self.max_weights and self._most_weights(NetworkSpec(**params)) > self.max_weights:
            params = params | self._smaller(NetworkSpec(**params))
        return params

    def _epochs_to_learn(self, spec: NetworkSpec) -> int:
        if spec.solver == "lbfgs":
            return _FEWEST_LBFGS_ITERATIONS
        n_rows = max(len(fold.train) for fold in self.dataset.folds)
        steps = max(_FEWEST_STEPS, _LEAST_DISTANCE / spec.learning_rate_init)
        return ceil(steps / ceil(n_rows / spec.rows_per_batch(n_rows)))

    def _most_weights(self, spec: NetworkSpec) -> int:
        """Folds may differ by a few bins."""
        return max(
            count_weights(self.widths(spec, fold))
            for fold in range(ALL_ROWS, len(self.dataset.folds))
        )

    def _smaller(self, spec: NetworkSpec) -> dict[str, Any]:
        sizes = spec.hidden_layer_sizes
        if spec.n_bins and sizes[0] < 16:
            return {"n_bins": spec.n_bins // 3}
        if spec.cuts and sizes[0] < 4:
            return {"cuts": False}
        if len(sizes) > 1 and min(sizes) < 4:
            return {"hidden_layer_sizes": sizes[:-1]}
        if sizes == (1,):
            raise ValueError(
                f"max_weights={self.max_weights} is too few: the smallest here has {self._most_weights(spec)}."
            )
        return {"hidden_layer_sizes": tuple(max(1, int(size * 0.9)) for size in sizes)}
