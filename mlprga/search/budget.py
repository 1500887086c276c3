"""Work, counted from shapes and never timed, so that a search repeats on any machine."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mlprga.networks.problem import ALL_ROWS, Problem
from mlprga.networks.spec import NetworkSpec, count_weights, output_for

_FEWEST_CANDIDATES = 10  # that a budget must pay for, on every fold
_NEVER_CUT_BELOW = 15e9  # for each pass; on a small table, a tenth of a second
_MODEST_SPEED = 60e9  # work in a second, to size candidates for a time limit


def default_work(problem: Problem) -> float:
    """In floating-point operations. It grows more slowly than the table, whose scores grow steadier."""
    return 1.75e9 * _passes(problem) * min(problem.n_rows_in_folds, 200_000) ** 0.7


def share_of_one(problem: Problem, time_limit: float | None) -> float:
    share = max(default_work(problem) / _FEWEST_CANDIDATES, _NEVER_CUT_BELOW * _passes(problem))
    # After a subsample, a network on all rows can take longer than those on its folds together.
    against_all_rows = min(sum(len(fold.train) for fold in problem.folds) / len(problem.targets), 1)
    return min(share, (time_limit or float("inf")) * _MODEST_SPEED / 4 * against_all_rows)


def _passes(problem: Problem) -> float:
    """How often an epoch on every fold reads each row, counted as for five to ten folds."""
    return min(max(sum(len(fold.train) for fold in problem.folds) / problem.n_rows_in_folds, 4), 9)


@dataclass(frozen=True)
class Budget:
    """`total` ends the search; `per_candidate` cuts a candidate's epochs; `max_weights` narrows its layers."""

    problem: Problem
    total: float = float("inf")
    per_candidate: float = float("inf")
    max_weights: int | None = None

    def widths(self, spec: NetworkSpec, fold: int = ALL_ROWS) -> tuple[int, ...]:
        return spec.widths(self.problem.scaler(fold, spec).n_outputs, output_for(self.problem.n_classes)[1])

    def work(self, spec: NetworkSpec, folds: range) -> float:
        """An upper bound, for solvers that may stop early."""
        widths, rows = self.widths(spec), sum(len(self.problem.folds[fold].train) for fold in folds)
        # Three products a layer but two in the first; activations; the solver's step, once a batch.
        products = 6 * sum(a * b for a, b in pairwise(widths)) - 2 * widths[0] * widths[1]
        step = 40 * count_weights(widths) / spec.rows_per_batch(rows // len(folds))
        return spec.max_iter * rows * (products + 10 * widths[0] + 60 * sum(widths[1:]) + step)

    def fit_in(self, params: dict[str, Any]) -> dict[str, Any]:
        """The nearest hyperparameters that the budget allows."""
        while self.max_weights and self._most_weights(NetworkSpec(**params)) > self.max_weights:
            params = params | self._smaller(NetworkSpec(**params))
        spec = NetworkSpec(**params)
        if self.per_candidate < (work := self.work(spec, range(len(self.problem.folds)))):
            params = params | {"max_iter": max(1, int(spec.max_iter * self.per_candidate / work))}
        return params

    def _most_weights(self, spec: NetworkSpec) -> int:
        """Folds may differ by a few bins."""
        return max(count_weights(self.widths(spec, fold)) for fold in range(ALL_ROWS, len(self.problem.folds)))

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
