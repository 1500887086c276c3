"""Inputs that are learnt from the target: for many categories, free text and sparse matrices.

No row's inputs may depend on its own target, or a network would trust them too much. So they are
cross-fitted: the training rows are cut into parts, and each part is encoded by what the others
taught. Held-out and new rows are encoded by what all the training rows taught.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.kinds import Column
from mlprga.tables.columns.sparse import SparseColumn, unpacked
from mlprga.tables.columns.texts import TextColumn, commonest_terms, normalised
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.encodings.table import Table

N_PARTS = 12
_MOST_TARGETS = 64  # classes or targets that get an input each
_COMMON_SHARE = 0.01  # of the rows: such a category keeps its one-hot input as well
_PRIOR_ROWS = (1, 1000)  # the fewest and the most rows that the overall mean counts for
_MOST_TERMS = 100_000
_RIDGE_PENALTY = 0.7


class _TargetsToLearn(NamedTuple):
    """What the learnt inputs try to predict, for some rows."""

    values: np.ndarray  # a column for each target, or for each of the commonest classes
    weights: np.ndarray  # of the rows
    labels: tuple[str, ...]  # of the columns, for the names of the inputs


class _Learner(ABC):
    """Learns one column's inputs. It parses the column once, and then learns from any rows."""

    n_parts = 4  # fewer than `N_PARTS`, since each part takes a ridge regression
    most_targets = _MOST_TARGETS

    def learn(self, rows: np.ndarray, targets: _TargetsToLearn) -> Column:
        """Return the column as fitted to these rows. `targets` has all rows of the table."""
        values = targets.values[rows, : self.most_targets]
        weights = targets.weights[rows] / targets.weights[rows].mean()
        labels = targets.labels[: self.most_targets]
        centred = values - weights @ values / len(rows)
        return self._fit(rows, _TargetsToLearn(centred, weights, labels))

    @abstractmethod
    def _fit(self, rows: np.ndarray, targets: _TargetsToLearn) -> Column:
        """Fit the column. `targets` has only these rows, centred, with weights that average 1."""

    @abstractmethod
    def apply(self, column: Any, rows: np.ndarray) -> np.ndarray:
        """Return these rows' learnt inputs, and any after them, by a column from `learn`."""


class _MeansByCategory(_Learner):
    """Learns how common each category is, and its mean target (Micci-Barreca, 2001).

    The fewer rows a category has, the more its mean is drawn towards the overall mean of zero.
    """

    n_parts = N_PARTS
    most_targets = 16

    def __init__(self, column: CategoryColumn, values: pd.Series) -> None:
        positions = column.positions(values)
        n_known = len(column.vocabulary)
        counts = np.bincount(positions[positions >= 0], minlength=n_known)
        common = np.flatnonzero(counts[: column.n_categories] >= _COMMON_SHARE * len(values))
        self._common = replace(
            column, vocabulary=column.vocabulary.take(common), n_categories=len(common)
        )
        self._every = replace(column, n_categories=n_known)
        # A gap or a rare value has the last code.
        self._codes = np.where(positions >= 0, positions, n_known)

    def _fit(self, rows: np.ndarray, targets: _TargetsToLearn) -> Column:
        n_codes = self._every.n_categories + 1
        is_known = self._codes[rows] < self._every.n_categories
        codes = self._codes[rows][is_known]
        values = targets.values[is_known]
        weights = targets.weights[is_known]
        sizes = np.bincount(codes, weights, n_codes)
        sums = np.column_stack([np.bincount(codes, weights * each, n_codes) for each in values.T])

        # By the analysis of variance, the overall mean counts for as many rows as the variance
        # within categories (the noise) is greater than that between them (the signal).
        n_seen = np.count_nonzero(sizes)
        total = max(sizes.sum(), 1e-9)
        between = (np.square(sums) / np.maximum(sizes, 1e-9)[:, None]).sum(axis=0)
        noise = (weights @ np.square(values) - between) / max(len(codes) - n_seen, 1)
        signal = (between - (n_seen - 1) * noise) / max(total - sizes @ sizes / total, 1e-9)
        prior_rows = np.clip(noise / np.maximum(signal, 1e-12), *_PRIOR_ROWS)

        # Scaled up to the whole table, so that every part gets the same frequencies.
        counts = np.bincount(codes, minlength=n_codes) * len(self._codes) / max(len(rows), 1)
        table = np.column_stack([sums / (sizes[:, None] + prior_rows), np.log1p(counts)])
        return ManyCategoriesColumn(
            name=self._common.name,
            common=self._common,
            every=self._every,
            table=table.astype("f4"),
            labels=(*targets.labels, "frequency"),
        )

    def apply(self, column: ManyCategoriesColumn, rows: np.ndarray) -> np.ndarray:
        return column.table[self._codes[rows]]


class _RidgeOnTerms(_Learner):
    """Learns a ridge regression on the TF-IDF of a text's terms."""

    def __init__(self, column: TextColumn, values: pd.Series) -> None:
        texts = Texts.of(values).distinct.to_pylist()
        terms = commonest_terms(texts, column.by_character, _MOST_TERMS)
        self._column = replace(column, terms=terms)
        self._counts, self._lengths = self._column.counts(values)

    def _fit(self, rows: np.ndarray, targets: _TargetsToLearn) -> Column:
        counts = self._counts[rows]
        n_texts = np.bincount(counts.indices, minlength=counts.shape[1])
        # The terms were listed from all rows. One counts only if these rows have it more than once.
        rarity = ((1 + np.log((1 + len(rows)) / (1 + n_texts))) * (n_texts > 1)).astype("f4")
        tf_idf = csr_array(normalised(counts, rarity).multiply(rarity))
        weights = ridge_slopes(tf_idf, targets.values, targets.weights) * rarity[:, None]
        return replace(self._column, rarity=rarity, weights=weights, labels=targets.labels)

    def apply(self, column: TextColumn, rows: np.ndarray) -> np.ndarray:
        return column.inputs_from(self._counts[rows], self._lengths[rows])


class _RidgeOnMatrix(_Learner):
    """Learns a ridge regression on all columns of a sparse matrix."""

    def __init__(self, column: SparseColumn, values: pd.Series) -> None:
        self._column = column
        self._matrix = unpacked(values)

    def _fit(self, rows: np.ndarray, targets: _TargetsToLearn) -> Column:
        # The penalty suits rows of length one, as TF-IDF gives them, so these are scaled to that on
        # average. First the largest columns are scaled down, so that none makes up all of it.
        matrix = self._matrix[rows]
        largest = np.zeros(matrix.shape[1], "f4")
        np.maximum.at(largest, matrix.indices, np.abs(matrix.data))
        usual = np.quantile(largest[largest > 0], 0.9) if largest.any() else 1
        scales = 1 / np.maximum(largest, usual)
        scales /= np.sqrt(np.square(matrix.data * scales[matrix.indices]).sum() / len(rows)) or 1
        slopes = ridge_slopes(csr_array(matrix.multiply(scales)), targets.values, targets.weights)
        weights = (slopes * scales[:, None]).astype("f4")
        return replace(self._column, weights=weights, labels=targets.labels)

    def apply(self, column: SparseColumn, rows: np.ndarray) -> np.ndarray:
        return self._matrix[rows] @ column.weights


def ridge_slopes(inputs: csr_array, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the slopes, inputs × targets, of a weighted ridge regression without an intercept.

    Conjugate gradients solve for all targets at once; scikit-learn's solvers take them one by one.
    """
    shape = (inputs.shape[1], targets.shape[1])
    transposed = csr_array(inputs.T)

    def left_side(slopes: np.ndarray) -> np.ndarray:
        weighted = weights[:, None] * (inputs @ slopes.reshape(shape))
        return (transposed @ weighted).ravel() + _RIDGE_PENALTY * slopes

    right_side = (transposed @ (weights[:, None] * targets)).ravel()
    operator = LinearOperator((len(right_side), len(right_side)), left_side, dtype=float)
    slopes, _ = cg(operator, right_side, rtol=1e-3, maxiter=100)
    return slopes.reshape(shape).astype("f4")


@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """Learns a table's learnt inputs again for each fold, from that fold's training rows."""

    learners: dict[int, _Learner]  # by where their columns' inputs end in the matrix
    targets: _TargetsToLearn
    parts: np.ndarray  # each row's part for cross-fitting, below `N_PARTS`

    def fill(self, matrix: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
        """Write the learnt inputs of these rows into `matrix`, by the targets of `train` alone."""
        for end, learner in self.learners.items():
            parts = self.parts[train] % learner.n_parts
            inner = [(train[parts != part], train[parts == part]) for part in np.unique(parts)]
            for known, asked in [(train, test), *inner]:
                if len(asked):
                    # Where all rows are of one group, no others can teach them, and they get
                    # zeros. Learning from themselves then only gives the inputs' shape.
                    column = learner.learn(known if len(known) else asked, self.targets)
                    inputs = learner.apply(column, asked)
                    matrix[asked, end - inputs.shape[1] : end] = inputs if len(known) else 0


def learners_for(schema: Schema, frame: pd.DataFrame, sources: np.ndarray) -> dict[int, _Learner]:
    """Return a learner for each column that needs one, by its position in the schema.

    `sources` are the frame's rows that the table has, as in `Table.sources`.
    """
    learners: dict[int, _Learner] = {}
    for place, column in enumerate(schema.columns):
        if isinstance(column, TextColumn):
            learners[place] = _RidgeOnTerms(column, frame[column.name].iloc[sources])
        elif isinstance(column, SparseColumn):
            learners[place] = _RidgeOnMatrix(column, frame[column.name].iloc[sources])
        elif isinstance(column, CategoryColumn) and column.vocabulary.is_private:  # over 100 values
            learners[place] = _MeansByCategory(column, frame[column.name].iloc[sources])
    return learners


def with_learnt_inputs(
    table: Table, frame: pd.DataFrame, learners: dict[int, _Learner], parts: np.ndarray
) -> tuple[Table, TargetEncoder]:
    """Return the table with the learners' inputs, and the encoder that learns them for a fold.

    The new schema has learnt from all rows, since it encodes new ones. Each row of the new matrix
    has learnt from the other `parts` only.
    """
    targets = _target_columns(table)
    rows = np.arange(len(table.targets))
    columns = list(table.schema.columns)
    for place, learner in learners.items():
        columns[place] = learner.learn(rows, targets)
    schema = replace(table.schema, columns=tuple(columns))
    by_end = {
        schema.spans[place].start + len(columns[place].features()): learner
        for place, learner in learners.items()
    }
    encoder = TargetEncoder(by_end, targets, parts)
    matrix = schema.encode(frame.iloc[table.sources])
    encoder.fill(matrix, train=rows, test=rows[:0])
    return replace(table, schema=schema, matrix=matrix), encoder


def _target_columns(table: Table) -> _TargetsToLearn:
    if table.target_names:
        labels = tuple(f"for {name}" for name in table.target_names)
        return _TargetsToLearn(table.targets[:, :_MOST_TARGETS], table.weights, labels)
    if table.classes is None:
        return _TargetsToLearn(table.targets[:, None], table.weights, ("target",))
    commonest = np.argsort(-np.bincount(table.targets), kind="stable")[:_MOST_TARGETS]
    classes = commonest if table.n_classes > 2 else np.array([1])
    one_hot = (table.targets[:, None] == classes).astype("f4")
    labels = tuple(f"for {label}" for label in table.classes[classes])
    return _TargetsToLearn(one_hot, table.weights, labels)
