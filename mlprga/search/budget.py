"""The work that a search may do, and the fitting of candidates into it.

Work is a count of floating-point operations. It is worked out from shapes and never timed, so that
a search repeats on any machine.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf
from typing import Any

import numpy as np

from mlprga.engines.dataset import ALL_ROWS, EncodedDataset
from mlprga.engines.embedding import embedding_for
from mlprga.networks.spec import NetworkSpec, count_weights, output_for
from mlprga.search.deadlines import share_of_limit_per_candidate
from mlprga.search.plan import Plan, Pruning

_FEWEST_ROWS = 2000  # a smaller table gets the work of this many, as it may need many epochs
_MOST_ROWS = 200_000
_FEWEST_CANDIDATES = 2.5  # that the default work must pay for, on every fold
_WITHOUT_RACING = 2  # times the default work, since most candidates then get all their folds

_LONE_PRODUCT = 6  # what a product and its sum cost outside a matrix product, where they count 2

_GAIN_FOR_EXPECTED_WORK = 0.02  # spending that once more must lower the loss by this share
_NEGLIGIBLE = 0.015  # of the expected work

# What a network needs to learn at all. A step moves a weight by about the learning rate at most.
_FEWEST_STEPS = 100
_LEAST_DISTANCE = 0.5
_FEWEST_LBFGS_ITERATIONS = 25


def default_work(dataset: EncodedDataset) -> float:
    """Return the work that the default search may do on this table.

    It grows more slowly than the rows do, because scores on more rows are steadier.
    """
    n_rows = dataset.n_rows_in_folds
    # How often an epoch on every fold reads each row, held to what five to ten folds give.
    passes = sum(len(fold.train) for fold in dataset.folds) / n_rows
    return 0.5e9 * min(max(passes, 4), 9) * min(max(n_rows, _FEWEST_ROWS), _MOST_ROWS) ** 0.7


def work_per_candidate(dataset: EncodedDataset) -> float:
    """Return the most work that one candidate of the default search may do, on all its folds."""
    return default_work(dataset) / _FEWEST_CANDIDATES


@dataclass(frozen=True)
class Budget:
    """The limits on a search's work and on the size of its networks."""

    dataset: EncodedDataset
    total: float = inf  # no candidate starts once this is spent
    per_candidate: float = inf  # its epochs are cut to keep to this
    in_time: float = inf  # likewise, for a time limit, but to no fewer than it takes to learn
    may_drop_bins: bool = False  # if even those epochs would take more than `in_time`
    max_weights: int | None = None  # layers are narrowed to keep to this
    expected: float = inf  # the work that the whole search is expected to take

    def widths(self, spec: NetworkSpec, fold: int = ALL_ROWS) -> tuple[int, ...]:
        """Return the number of inputs of this network, and the units of each of its layers."""
        n_inputs = self.dataset.scaler(fold, spec).n_outputs
        _, n_outputs = output_for(self.dataset.n_classes, self.dataset.n_targets)
        return spec.widths(n_inputs, n_outputs)

    def work(self, spec: NetworkSpec, folds: range | None = None) -> float:
        """Return the work of training on these folds, or on all, if no epoch is skipped."""
        folds = folds or range(len(self.dataset.folds))
        n_rows = sum(len(self.dataset.folds[fold].train) for fold in folds)
        scaler = self.dataset.scaler(ALL_ROWS, spec)
        widths = self.widths(spec)
        n_mixing = 0 if scaler.mixing is None else np.count_nonzero(scaler.mixing)
        reading = 10 * widths[0] + _LONE_PRODUCT * n_mixing
        # A layer takes three matrix products, but the first only two: its inputs need no gradient.
        saved = 2 * widths[0] * widths[1]
        n_links = 0
        if spec.embedding_size:
            embedding = embedding_for(spec, scaler)
            widths = (embedding.units, *widths[1:])
            n_links = len(embedding.links.inputs)
            saved = 0
        products = 6 * sum(a * b for a, b in pairwise(widths)) - saved + 2 * _LONE_PRODUCT * n_links
        activations = 60 * sum(widths[1:])
        n_weights = count_weights(widths) + n_links
        solver_step = 40 * n_weights / spec.rows_per_batch(n_rows // len(folds))
        return spec.max_iter * n_rows * (reading + products + activations + solver_step)

    def required_gain(self, work: float) -> float:
        """Return the share by which this much more work must lower the ensemble's loss."""
        is_negligible = work <= _NEGLIGIBLE * self.expected
        return 0.0 if is_negligible else _GAIN_FOR_EXPECTED_WORK * work / self.expected

    def fit_in(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return the hyperparameters nearest to these that the budget allows."""
        params = self.narrowed(params)
        spec = NetworkSpec(**params)
        per_epoch = self.work(spec) / spec.max_iter
        fewest = min(spec.max_iter, self._epochs_to_learn(spec))
        if self.may_drop_bins and spec.n_bins and fewest * per_epoch > self.in_time:
            return self.fit_in(params | {"n_bins": spec.n_bins // 3})
        epochs = min(max(self.per_candidate / per_epoch, 1), max(self.in_time / per_epoch, fewest))
        return params | {"max_iter": int(epochs)} if epochs < spec.max_iter else params

    def narrowed(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return the hyperparameters, made smaller step by step to keep to `max_weights`."""
        while self.max_weights and self._most_weights(NetworkSpec(**params)) > self.max_weights:
            params = params | self._one_step_smaller(NetworkSpec(**params))
        return params

    def _epochs_to_learn(self, spec: NetworkSpec) -> int:
        if spec.solver == "lbfgs":
            return _FEWEST_LBFGS_ITERATIONS
        n_rows = max(len(fold.train) for fold in self.dataset.folds)
        steps = max(_FEWEST_STEPS, _LEAST_DISTANCE / spec.learning_rate_init)
        return ceil(steps / ceil(n_rows / spec.rows_per_batch(n_rows)))

    def _most_weights(self, spec: NetworkSpec) -> int:
        """Count the weights of the largest fold's network: folds may differ by a few bins."""
        folds = range(ALL_ROWS, len(self.dataset.folds))
        return max(count_weights(self.widths(spec, fold)) for fold in folds)

    def _one_step_smaller(self, spec: NetworkSpec) -> dict[str, Any]:
        sizes = spec.hidden_layer_sizes
        if spec.n_bins and sizes[0] < 16:
            return {"n_bins": spec.n_bins // 3}
        if spec.cuts and sizes[0] < 4:
            return {"cuts": False}
        if len(sizes) > 1 and min(sizes) < 4:
            return {"hidden_layer_sizes": sizes[:-1]}
        if sizes == (1,):
            raise ValueError(
                f"max_weights={self.max_weights} is too few: "
                f"the smallest here has {self._most_weights(spec)}."
            )
        return {"hidden_layer_sizes": tuple(max(1, int(size * 0.9)) for size in sizes)}


def budget_for(plan: Plan, dataset: EncodedDataset, affordable: float | None) -> Budget:
    """Return a search's budget. `affordable` is the work that its time limit allows, if any."""
    limits_candidates = plan.space.preset.limits_candidates
    default = default_work(dataset)
    if affordable is not None:
        return Budget(
            dataset,
            in_time=affordable * share_of_limit_per_candidate(dataset),
            may_drop_bins=limits_candidates,
            max_weights=plan.max_weights,
            expected=affordable or default,
        )
    total = default if plan.pruning is Pruning.BY_ENSEMBLE else default * _WITHOUT_RACING
    return Budget(
        dataset,
        total=total if plan.n_generations is None else inf,
        per_candidate=work_per_candidate(dataset) if limits_candidates else inf,
        max_weights=plan.max_weights,
        expected=default,
    )
