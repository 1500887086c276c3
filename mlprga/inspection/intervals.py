"""Prediction intervals from a search's out-of-fold errors.

The method is locally weighted conformal prediction (Lei et al., 2018). A small model says how
large a row's error is likely to be. Each out-of-fold error is divided by that size. The quantiles
of those ratios, times a new row's size, are the distances from its prediction to its two ends.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mlprga.engines.dataset import EncodedDataset
from mlprga.networks.layers import Dense
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.tables.columns.targets import Units, each_target
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.encodings.statistics import ColumnStatistics
from mlprga.tables.encodings.table import Table

_MOST_ROWS = 6000  # whose out-of-fold errors are used
_MOST_INPUTS = 48  # that the model of an error's size reads
_N_BINS = 5  # of each of its piecewise-linear functions
_PENALTIES = np.geomspace(3, 30_000, 9)
_PREDICTION_SCALE = 4.0  # the prediction's slopes are penalised less than others, by this squared
_LARGEST_RATIO = 5.0  # of an error to its expected size, in fitting; an outlier counts as no more
_N_STEPS = 6  # of the gamma regression
_ROWS_FOR_DISAGREEMENT = 200
_USUAL_DISAGREEMENT_QUANTILE = 0.95


class Uncertainty(NamedTuple):
    """Uncertainty about new rows that the out-of-fold errors do not show.

    Both parts are standard deviations, for each row and target.
    """

    disagreement: np.ndarray  # among the ensemble's networks
    of_cells: np.ndarray  # from cells that the model had to guess: see `spread_from_unknown_cells`


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How large one target's errors are. All its values are in that target's standardised units."""

    inputs: np.ndarray  # the columns of the schema's matrix that `log_size` reads
    log_size: Model  # from the prediction and those inputs, to the logarithm of an error's size
    ratios: np.ndarray  # of each held-out error to its expected size, in rising order
    weights: np.ndarray  # of those errors' rows, averaging one
    usual_disagreement: float  # among the ensemble's networks, which those errors already include
    lowest: float  # that the target can be

    def interval(
        self, matrix: np.ndarray, predictions: np.ndarray, doubt: Uncertainty, coverage: float
    ) -> np.ndarray:
        """Return the low and the high end for each row of the schema's `matrix`, as (rows, 2)."""
        n_needed = ceil(round(2 / (1 - coverage), 6)) - 1
        if len(self.ratios) < n_needed:
            raise ValueError(
                f"A coverage of {coverage:g} needs the errors of {n_needed:,} held-out rows, "
                f"and this model has {len(self.ratios):,}. Ask for less."
            )
        tails = [(1 - coverage) / 2, (1 + coverage) / 2]
        ranks = self.weights.cumsum() - (self.weights - 1) / 2
        # A new row is one more among the held-out ones.
        quantiles = np.interp(tails, ranks / (len(ranks) + 1), self.ratios)
        sizes = np.exp(self.log_size.predict(_with_prediction(predictions, matrix[:, self.inputs])))
        # The distance down and the distance up. An interval always holds its prediction.
        distances = (sizes * quantiles).clip([-np.inf, 0], [0, np.inf])
        # On a row unlike any in training, the networks disagree more than usual.
        unusual = np.sqrt(np.maximum(np.square(doubt.disagreement) - self.usual_disagreement**2, 0))
        widening = ndtri(tails[1]) * np.hypot(unusual, doubt.of_cells)
        ends = predictions[:, None] + np.hypot(distances, widening[:, None]) * (-1, 1)
        return np.maximum(ends, self.lowest)


@dataclass(frozen=True, eq=False)
class Intervals:
    """What a regressor needs for `predict_interval`: an `ErrorModel` for each target.

    It has its own schema and units, since it outlives a `refit` that has no time to hold rows out.
    """

    schema: Schema
    units: Units
    of_targets: tuple[ErrorModel, ...]

    def predict(
        self, matrix: np.ndarray, predictions: np.ndarray, doubt: Uncertainty, coverage: float
    ) -> np.ndarray:
        """Return the intervals' ends, as (rows, targets, 2).

        `matrix` has the rows as `schema` encodes them. `predictions` and both parts of `doubt` are
        (rows, targets). They, and the result, are in the targets' own units.
        """
        mean, spread = np.atleast_1d(*self.units)
        standardised = ((predictions - mean) / spread).T
        doubts = map(Uncertainty, (doubt.disagreement / spread).T, (doubt.of_cells / spread).T)
        by_target = [
            model.interval(matrix, values, its_doubt, coverage)
            for model, values, its_doubt in zip(self.of_targets, standardised, doubts, strict=True)
        ]
        ends = np.stack(by_target, axis=1) * spread[:, None] + mean[:, None]
        # Back in the target's units, a floor of zero may have been rounded to just below it.
        has_floor = np.isfinite([[model.lowest] for model in self.of_targets])
        return np.where(has_floor, ends.clip(min=0), ends)


def spread_from_unknown_cells(
    predict: Callable[[np.ndarray], np.ndarray],
    encoded: np.ndarray,
    unknown: list[tuple[slice, np.ndarray]],
    background: np.ndarray,
) -> np.ndarray:
    """Measure how much each row's predictions depend on its unknown cells.

    Those cells take each `background` row's values in turn. The result is the root mean square of
    the changes, as (rows, targets). For each column with such cells, `unknown` has the slice of
    its inputs in `encoded`, and whether each row lacks it.
    """
    rows = np.flatnonzero(np.any([is_unknown for _, is_unknown in unknown], axis=0))
    own = encoded[rows]
    is_replaced = np.zeros(own.shape, bool)
    for inputs, is_unknown in unknown:
        is_replaced[is_unknown[rows], inputs] = True
    predictions = predict(own)
    squares = sum(
        np.square(predict(np.where(is_replaced, other, own)) - predictions) for other in background
    )
    spread = np.zeros((len(encoded), predictions.shape[1]))
    spread[rows] = np.sqrt(squares / len(background))
    return spread


def fit_intervals(
    table: Table, dataset: EncodedDataset, of_folds: Sequence[Ensemble], final: Ensemble
) -> Intervals:
    """Learn the intervals of a regression from its out-of-fold errors.

    `of_folds` has an ensemble for each of the dataset's folds, which never saw that fold's test
    rows. `final` was trained on all rows. All of them read the dataset's matrix.
    """
    rows, matrix, predictions = predict_out_of_fold(dataset, of_folds)
    errors = each_target(dataset.targets[rows]) - predictions.T
    weights = dataset.weights[rows]
    _, disagreement = final.mean_and_spread(matrix[:: len(matrix) // _ROWS_FOR_DISAGREEMENT + 1])
    usual_disagreement = np.quantile(disagreement, _USUAL_DISAGREEMENT_QUANTILE, axis=0)
    is_never_negative = each_target(table.given_targets[table.sources]).min(axis=1) >= 0
    mean, spread = table.units
    lowest = np.where(is_never_negative, -mean / spread, -np.inf)

    def of_target(index: int) -> ErrorModel:
        inputs, log_size, ratios = _learn_sizes(matrix, predictions[:, index], errors[index])
        order = np.argsort(ratios, kind="stable")
        return ErrorModel(
            inputs=inputs,
            log_size=log_size,
            ratios=ratios[order].astype("f4"),
            weights=(weights[order] / weights.mean()).astype("f4"),
            usual_disagreement=float(usual_disagreement[index]),
            lowest=float(lowest[index]),
        )

    return Intervals(table.schema, table.units, tuple(map(of_target, range(len(errors)))))


def predict_out_of_fold(
    dataset: EncodedDataset, of_folds: Sequence[Ensemble]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a sample of the held-out rows, their inputs, and their own fold's predictions."""
    random = np.random.default_rng(0)
    share = _MOST_ROWS / sum(len(fold.test) for fold in dataset.folds)
    rows = [random.permutation(fold.test)[: ceil(share * len(fold.test))] for fold in dataset.folds]
    matrices = [dataset.inputs(number)[its_rows] for number, its_rows in enumerate(rows)]
    predictions = [each.predict(matrix) for each, matrix in zip(of_folds, matrices, strict=True)]
    return np.concatenate(rows), np.vstack(matrices), np.vstack(predictions)


def _with_prediction(predictions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Put the predictions before the inputs, as a first column that float32 can hold."""
    return np.column_stack([predictions.clip(-1e30, 1e30), inputs]).astype("f4")


def _learn_sizes(
    matrix: np.ndarray, predictions: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, Model, np.ndarray]:
    """Model the logarithm of an error's size, from the prediction and from some of the inputs.

    The model is a sum of piecewise-linear functions. Returns the inputs that it reads, the model,
    and the ratio of each error to the size that all the other rows predict for it.
    """
    sizes = np.abs(errors) + 1e-3 * (np.abs(errors).mean() or 1e-9)  # zero has no logarithm
    inputs = _inputs_related_to(sizes, matrix)
    features = _with_prediction(predictions, matrix[:, inputs])
    statistics = ColumnStatistics(features, np.arange(len(features)), sizes, has_classes=False)
    scaler = statistics.scaler("robust", _N_BINS)
    assert scaler.pieces
    scales = np.where(scaler.pieces.source == 0, _PREDICTION_SCALE, 1.0)
    slopes, intercept, left_out = _gamma_ridge(scaler.transform(features) * scales, sizes)
    weights = np.append(slopes * scales, intercept).astype("f4")
    network = Network(len(slopes), (Dense(1),), "identity", weights)
    return inputs, Model(scaler, network), errors / np.exp(left_out)


def _inputs_related_to(sizes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Choose the inputs whose value, or distance from the mean, goes most with the `sizes`."""
    if matrix.shape[1] <= _MOST_INPUTS:
        return np.arange(matrix.shape[1])
    rows = np.arange(len(matrix))
    scaler = ColumnStatistics(matrix, rows, sizes, has_classes=False).scaler()
    values = scaler.transform(matrix).clip(-3, 3)
    ranks = (np.argsort(np.argsort(sizes)) - rows.mean()).astype("f4")
    strength = np.maximum(np.abs(ranks @ values), np.abs(ranks @ np.abs(values)))
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _gamma_ridge(inputs: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Fit a gamma regression with a log link, and the best of several ridge penalties.

    Returns its slopes, its intercept, and each row's leave-one-out prediction, as a logarithm.

    Every step of the fit is a ridge regression on the same inputs. So one decomposition serves all
    steps and penalties, and gives the leave-one-out predictions that choose the penalty (Allen,
    1974). scikit-learn's `GammaRegressor` has neither.
    """
    centre = inputs.mean(axis=0)
    variances, directions = np.linalg.eigh((inputs - centre).T @ (inputs - centre))
    components = (inputs - centre) @ directions
    # From here on, each array has a column for each penalty.
    shrinkage = 1 / (variances.clip(min=0)[:, None] + _PENALTIES)
    leverages = np.square(components) @ shrinkage + 1 / (len(sizes) + 1)
    fitted = np.full(leverages.shape, np.log(sizes.mean()))
    for _ in range(_N_STEPS):  # of iteratively reweighted least squares
        response = fitted + np.minimum(sizes[:, None] / np.exp(fitted), _LARGEST_RATIO) - 1
        slopes = shrinkage * (components.T @ response)
        fitted = components @ slopes + response.mean(axis=0)
    left_out = response - (response - fitted) / (1 - leverages).clip(min=0.05)
    ratios = sizes[:, None] / np.exp(left_out)
    capped = np.minimum(ratios, _LARGEST_RATIO)
    losses = left_out + capped * (1 + np.log(ratios / capped))  # the loss that the steps descend
    best = losses.mean(axis=0).argmin()
    slopes = directions @ slopes[:, best]
    return slopes, float(response.mean(axis=0)[best] - centre @ slopes), left_out[:, best]
