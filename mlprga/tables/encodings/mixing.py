"""Further columns that are weighted sums of the scaled ones.

Bins let a network follow fine detail, but only along a column. Mixed columns give it other
directions to have bins along. Each function here returns their weights, as inputs × mixed columns.
"""

import re
from collections.abc import Sequence

import numpy as np

from mlprga.tables.columns.kinds import NumberColumn
from mlprga.tables.columns.names import LATITUDE, LONGITUDE, words_of
from mlprga.tables.encodings.schema import Schema

Coordinates = tuple[tuple[int, int], ...]  # the inputs of each latitude and its longitude

_MOST_PLACES = 3
_N_ROTATIONS = 12
_MOST_WHITENED = 100
_LEAST_EXPLAINED = 0.5  # of a column's variance, by the other columns
_RIDGE = 0.003  # so that a column that is nearly a sum of others does not turn into its rounding


def find_coordinates(schema: Schema) -> Coordinates:
    """Pair the columns of numbers whose names differ only as "pickup_lat" and "pickup_lon" do."""

    def by_rest_of_name(pattern: str) -> dict[str, int]:
        return {
            re.sub(pattern, "", words_of(column.name)): span.start
            for column, span in zip(schema.columns, schema.spans, strict=True)
            if isinstance(column, NumberColumn) and re.search(pattern, words_of(column.name))
        }

    latitudes = by_rest_of_name(LATITUDE)
    longitudes = by_rest_of_name(LONGITUDE)
    pairs = [(latitudes[name], longitudes[name]) for name in latitudes if name in longitudes]
    return tuple(pairs[:_MOST_PLACES])


def rotations(n_inputs: int, coordinates: Coordinates) -> np.ndarray:
    """Measure each place along evenly spaced directions: coasts and streets do not run north."""
    angles = np.pi * (np.arange(_N_ROTATIONS) + 0.5) / _N_ROTATIONS
    weights = np.zeros((n_inputs, len(coordinates), _N_ROTATIONS))
    for place, (latitude, longitude) in enumerate(coordinates):
        weights[latitude, place] = np.cos(angles)
        weights[longitude, place] = np.sin(angles)
    return weights.reshape(n_inputs, -1)


def whitening(rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """Give each of these columns that the others largely explain a copy without what they share.

    That is ZCA whitening. What tells rows apart is often a small difference between large columns,
    such as rooms and households, which gradient descent is slow to find.
    """
    columns = [column for column in columns if rows[:, column].std() > 0]
    if not 2 <= len(columns) <= _MOST_WHITENED:
        return np.zeros((rows.shape[1], 0))
    variances, axes = np.linalg.eigh(np.corrcoef(rows[:, columns], rowvar=False))
    variances += _RIDGE
    unexplained = 1 / (np.square(axes) / variances).sum(axis=1)
    weights = np.zeros((rows.shape[1], len(columns)))
    weights[columns] = axes / np.sqrt(variances) @ axes.T / rows[:, columns].std(axis=0)[:, None]
    return weights[:, unexplained < 1 - _LEAST_EXPLAINED]
