"""Prediction intervals from a search's out-of-fold errors: locally weighted conformal prediction (Lei et al., 2018).

A small model says how large a row's error is likely to be. Each out-of-fold error is divided by that size, and the
quantiles of those ratios, times a new row's size, are the ends of its interval.
"""

from collections.abc import Sequence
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

_MOST_ROWS, _MOST_INPUTS, _N_BINS = 6000, 48, 5
_PENALTIES = np.geomspace(3, 30_000, 9)
_TRUST_IN_THE_PREDICTION = 4.0  # its inputs are penalised so many times less, squared
_LARGEST_RATIO, _N_STEPS = (
    5.0,
    6,
)  # of an error to its expected size, in fitting; an outlier says no more than that
_ROWS_FOR_DISAGREEMENT, _USUAL_DISAGREEMENT = 200, 0.95  # the second is a quantile


class Doubt(NamedTuple):
    """What a row's held-out errors do not take in. Both are standard deviations, for each row and target."""

    disagreement: np.ndarray  # among the ensemble's networks
    of_cells: np.ndarray  # that the model had to guess: see `spread_over`


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Of one target, in its standard deviations."""

    inputs: np.ndarray  # of the schema's matrix, that `log_size` reads after the prediction
    log_size: Model
    ratios: np.ndarray  # of each held-out error to its expected size, in order
    weights: np.ndarray  # of their rows, averaging one
    usual_disagreement: float  # among the ensemble's networks, which those errors already take in
    lowest: float  # that the target can be

    def interval(
        self, matrix: np.ndarray, predictions: np.ndarray, doubt: Doubt, coverage: float
    ) -> np.ndarray:
        if len(self.ratios) < (needed := ceil(round(2 / (1 - coverage), 6)) - 1):
            raise ValueError(
                f"A coverage of {coverage:g} needs the errors of {needed:,} held-out rows, "
                f"and this model has {len(self.ratios):,}. Ask for less."
            )
        tails, places = (
            [(1 - coverage) / 2, (1 + coverage) / 2],
            self.weights.cumsum() - (self.weights - 1) / 2,
        )
        ends = np.interp(
            tails, places / (len(places) + 1), self.ratios
        )  # a new row is one more among them
        reach = (
            np.exp(self.log_size.predict(_with_prediction(predictions, matrix[:, self.inputs])))
            * ends
        )
        # On a row unlike any in training, the networks disagree more than usual.
        unusual = np.sqrt(np.maximum(np.square(doubt.disagreement) - self.usual_disagreement**2, 0))
        more = ndtri(tails[1]) * np.hypot(unusual, doubt.of_cells)
        reach = np.hypot(reach.clip([-np.inf, 0], [0, np.inf]), more[:, None]) * (-1, 1)
        return np.maximum(predictions[:, None] + reach, self.lowest)


@dataclass(frozen=True, eq=False)
class Intervals:
    """It has its own schema and units, since it outlives a `refit` that has no time to hold rows out."""

    schema: Schema
    units: Units
    of_targets: tuple[ErrorModel, ...]

    def predict(
        self, matrix: np.ndarray, predictions: np.ndarray, doubt: Doubt, coverage: float
    ) -> np.ndarray:
        """(rows, targets, 2). `matrix` is the schema's; the next two are (rows, targets), in the targets' own units."""
        mean, spread = np.atleast_1d(*self.units)
        doubts = map(Doubt, (doubt.disagreement / spread).T, (doubt.of_cells / spread).T)
        parts = zip(self.of_targets, ((predictions - mean) / spread).T, doubts, strict=True)
        ends = np.stack(
            [model.interval(matrix, values, own, coverage) for model, values, own in parts], axis=1
        )
        ends = ends * spread[:, None] + mean[:, None]
        # Back in the target's units, a floor of zero may have been rounded to just below it.
        return np.where(
            np.isfinite([[each.lowest] for each in self.of_targets]), ends.clip(min=0), ends
        )


def spread_over(
    ensemble: Ensemble,
    encoded: np.ndarray,
    unknown: list[tuple[slice, np.ndarray]],
    background: np.ndarray,
) -> np.ndarray:
    """How far each row's predictions move, as a root mean square, when its unknown cells take each background row's.

    `unknown` has a column's inputs, and whether each row lacks it. The result is (rows, targets).
    """
    rows = np.flatnonzero(np.any([is_unknown for _, is_unknown in unknown], axis=0))
    own, is_replaced = encoded[rows], np.zeros((len(rows), encoded.shape[1]), bool)
    for inputs, is_unknown in unknown:
        is_replaced[is_unknown[rows], inputs] = True
    predictions = ensemble.predict(own)
    squares = sum(
        np.square(ensemble.predict(np.where(is_replaced, other, own)) - predictions)
        for other in background
    )
    spread = np.zeros((len(encoded), predictions.shape[1]))
    spread[rows] = np.sqrt(squares / len(background))
    return spread


def fit_intervals(
    table: Table, dataset: EncodedDataset, of_folds: Sequence[Ensemble], final: Ensemble
) -> Intervals:
    """`of_folds` have each fold's own networks. They and `final` read the dataset's matrix."""
    random = np.random.default_rng(0)
    share = _MOST_ROWS / sum(len(fold.test) for fold in dataset.folds)
    held_out = [
        random.permutation(fold.test)[: ceil(share * len(fold.test))] for fold in dataset.folds
    ]
    matrices = [dataset.inputs(number)[rows] for number, rows in enumerate(held_out)]
    predictions = np.vstack(
        [ensemble.predict(each) for ensemble, each in zip(of_folds, matrices, strict=True)]
    )
    rows, matrix = np.concatenate(held_out), np.vstack(matrices)
    disagreement = final.mean_and_spread(matrix[:: len(matrix) // _ROWS_FOR_DISAGREEMENT + 1])[1]
    usual, weights = np.quantile(disagreement, _USUAL_DISAGREEMENT, axis=0), dataset.weights[rows]
    is_never_negative = each_target(table.given_targets[table.sources]).min(axis=1) >= 0
    lowest, models = np.where(is_never_negative, -table.units[0] / table.units[1], -np.inf), []
    for i, (truth, predicted) in enumerate(
        zip(each_target(dataset.targets[rows]), predictions.T, strict=True)
    ):
        inputs, log_size, ratios = _learn_sizes(matrix, predicted, truth - predicted)
        order = np.argsort(ratios, kind="stable")
        in_order = ratios[order].astype("f4"), (weights[order] / weights.mean()).astype("f4")
        models.append(ErrorModel(inputs, log_size, *in_order, float(usual[i]), float(lowest[i])))
    return Intervals(table.schema, table.units, tuple(models))


def _with_prediction(predictions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.column_stack([predictions.clip(-1e30, 1e30), inputs]).astype("f4")


def _learn_sizes(
    matrix: np.ndarray, predictions: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, Model, np.ndarray]:
    """The logarithm of an error's size, as a sum of piecewise-linear functions of the prediction and of some inputs."""
    sizes = np.abs(errors) + 1e-3 * (np.abs(errors).mean() or 1e-9)  # an exact hit has no logarithm
    inputs = _most_telling(matrix, sizes)
    read = _with_prediction(predictions, matrix[:, inputs])
    scaler = ColumnStatistics(read, np.arange(len(read)), sizes, has_classes=False).scaler(
        "robust", _N_BINS
    )
    assert scaler.pieces
    trust = np.where(scaler.pieces.source == 0, _TRUST_IN_THE_PREDICTION, 1.0)
    slopes, intercept, left_out = _gamma_ridge(scaler.transform(read) * trust, sizes)
    network = Network(
        len(slopes), (Dense(1),), "identity", np.append(slopes * trust, intercept).astype("f4")
    )
    return inputs, Model(scaler, network), errors / np.exp(left_out)


def _most_telling(matrix: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The inputs whose value, or distance from the mean, goes most with the size of the error."""
    rows = np.arange(len(matrix))
    if matrix.shape[1] <= _MOST_INPUTS:
        return np.arange(matrix.shape[1])
    values = (
        ColumnStatistics(matrix, rows, sizes, has_classes=False)
        .scaler()
        .transform(matrix)
        .clip(-3, 3)
    )
    ranks = (np.argsort(np.argsort(sizes)) - rows.mean()).astype("f4")
    strength = np.maximum(np.abs(ranks @ values), np.abs(ranks @ np.abs(values)))
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _gamma_ridge(inputs: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """A gamma regression with a log link: its slopes, its intercept, and each row's answer from all the other rows.

    Every step of it is a ridge regression on the same inputs. So one decomposition serves all steps and penalties,
    and gives the leave-one-out answers that choose among those (Allen, 1974). scikit-learn's has neither.
    """
    centre = inputs.mean(axis=0)
    variances, directions = np.linalg.eigh((inputs - centre).T @ (inputs - centre))
    turned = (inputs - centre) @ directions
    shrinking = 1 / (variances.clip(min=0)[:, None] + _PENALTIES)
    leverages = np.square(turned) @ shrinking + 1 / (len(sizes) + 1)
    fitted = np.full(leverages.shape, np.log(sizes.mean()))  # a column for each penalty
    for _ in range(_N_STEPS):
        working = fitted + np.minimum(sizes[:, None] / np.exp(fitted), _LARGEST_RATIO) - 1
        slopes, means = shrinking * (turned.T @ working), working.mean(axis=0)
        fitted = turned @ slopes + means
    left_out = working - (working - fitted) / (1 - leverages).clip(min=0.05)
    ratios = sizes[:, None] / np.exp(left_out)
    capped = np.minimum(ratios, _LARGEST_RATIO)
    best = (
        (left_out + capped * (1 + np.log(ratios / capped))).mean(axis=0).argmin()
    )  # the loss that the steps descend
    slopes = directions @ slopes[:, best]
    return slopes, float(means[best] - centre @ slopes), left_out[:, best]
