"""Prediction intervals for counts over an exposure, from a negative binomial distribution.

Conformal intervals do not suit a count that is mostly zero, nor an exposure unlike training's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.stats import nbinom

from mlprga.engines.dataset import EncodedDataset
from mlprga.inspection.intervals import predict_out_of_fold
from mlprga.networks.model import Ensemble
from mlprga.tables.columns.exposure import times_exposure
from mlprga.tables.columns.targets import each_target
from mlprga.tables.encodings.table import Table

_LOG_BOUNDS = (-14.0, 25.0)  # of a dispersion; the lower one is as good as a Poisson distribution
_LEAST_MEAN = 1e-12


@dataclass(frozen=True, eq=False)
class CountIntervals:
    """A count with the mean m has the variance m + `linear` × m + `quadratic` × m².

    The second term is that of events that come in clusters, and the third that of a rate that the
    columns do not wholly tell. Both fields have a number for each target.
    """

    linear: np.ndarray
    quadratic: np.ndarray

    def predict(self, means: np.ndarray, doubt: np.ndarray, coverage: float) -> np.ndarray:
        """Return whole numbers between which a count lies with at least this probability.

        `means` are the predicted counts, and `doubt` is a standard deviation of each. Both are
        (rows, targets), and the result is (rows, targets, 2).
        """
        means = np.maximum(means, _LEAST_MEAN)
        excess = self.linear + self.quadratic * means + np.square(doubt) / means
        distribution = _negative_binomial(means[..., None], excess[..., None])
        return nbinom.ppf([(1 - coverage) / 2, (1 + coverage) / 2], *distribution)


def fit_count_intervals(
    table: Table, dataset: EncodedDataset, of_folds: Sequence[Ensemble]
) -> CountIntervals | None:
    """Fit the dispersions to the out-of-fold predictions. A target with fractions has none."""
    assert table.exposure
    if (table.given_targets % 1).any():
        return None
    rows, _, predictions = predict_out_of_fold(dataset, of_folds)
    sources = table.sources[rows]
    exposure = table.exposure.values[sources]
    _, mean_rate = table.units
    means = np.maximum(times_exposure(predictions * mean_rate, exposure), _LEAST_MEAN)
    weights = table.weights[rows] / exposure
    dispersions = [
        _likeliest_dispersions(counts, its_means, weights)
        for counts, its_means in zip(
            each_target(table.given_targets[sources]), means.T, strict=True
        )
    ]
    return CountIntervals(*np.transpose(dispersions).copy())


def _likeliest_dispersions(
    counts: np.ndarray, means: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the linear and the quadratic dispersion, by maximum likelihood."""

    def loss(logarithms: np.ndarray) -> float:
        linear, quadratic = np.exp(logarithms)
        distribution = _negative_binomial(means, linear + quadratic * means)
        return -np.average(nbinom.logpmf(counts, *distribution), weights=weights)

    # Each term starts with half of the variance that a Poisson distribution leaves unexplained.
    excess = max(np.square(counts - means).sum() / means.sum() - 1, 0.1)
    start = np.log([excess / 2, excess / 2 / means.mean()]).clip(*_LOG_BOUNDS)
    return np.exp(minimize(loss, start, method="Nelder-Mead", bounds=[_LOG_BOUNDS] * 2).x)


def _negative_binomial(means: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return SciPy's n and p, for a variance of `means` × (1 + `excess`)."""
    return means / excess, 1 / (1 + excess)
