"""Inputs that are learnt from the target: for thousands of categories, for free text, and for a wide sparse matrix.

No row's inputs may depend on its own target, or a network would trust them too much. So the training rows are cut into
parts, and each part is encoded by what the others taught. Held-out and new rows are encoded by all the training rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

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
_PARTS_FOR_RIDGE = 4  # each of which takes a fit
_MOST_CLASSES, _MOST_CLASSES_FOR_CATEGORIES = 64, 16  # the commonest, that get an input each
_COMMON_SHARE = 0.01  # of the rows: such a category keeps its one-hot input as well
_FEWEST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 1, 1000
_MOST_TERMS = 100_000
_RIDGE_PENALTY, _RIDGE_TOLERANCE, _RIDGE_STEPS = 0.7, 1e-3, 100


class _Learner(ABC):
    """Of one column. `targets` are centred, and the weights of their rows average one."""

    n_parts = _PARTS_FOR_RIDGE
    most_classes = _MOST_CLASSES

    @abstractmethod
    def learn(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, labels: tuple[str, ...]
    ) -> Column: ...

    @abstractmethod
    def apply(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """The last of the column's inputs: those that are learnt, and any after them."""


class _MeansByCategory(_Learner):
    """Each category's mean target, drawn towards zero by its few rows (Micci-Barreca, 2001); and how common it is."""

    n_parts, most_classes = N_PARTS, _MOST_CLASSES_FOR_CATEGORIES

    def __init__(self, column: CategoryColumn, values: pd.Series) -> None:
        positions, n_known = column.positions(values), len(column.vocabulary)
        counts = np.bincount(positions[positions >= 0], minlength=n_known)
        self._common = column.with_only(
            np.flatnonzero(counts[: column.n_categories] >= _COMMON_SHARE * len(values))
        )
        self._every = replace(column, n_categories=n_known)
        self._codes = np.where(
            positions >= 0, positions, n_known
        )  # a gap or a rare value is the last

    def learn(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, labels: tuple[str, ...]
    ) -> Column:
        n_values, is_known = (
            self._every.n_categories + 1,
            self._codes[rows] < self._every.n_categories,
        )
        codes, targets, weights = self._codes[rows][is_known], targets[is_known], weights[is_known]
        sizes = np.bincount(codes, weights, n_values)
        sums = np.column_stack(
            [np.bincount(codes, weights * column, n_values) for column in targets.T]
        )
        # By the analysis of variance: the prior counts for as many rows as the noise is greater than the signal.
        n_seen, total = np.count_nonzero(sizes), max(sizes.sum(), 1e-9)
        between = (np.square(sums) / np.maximum(sizes, 1e-9)[:, None]).sum(axis=0)
        noise = (weights @ np.square(targets) - between) / max(len(codes) - n_seen, 1)
        signal = (between - (n_seen - 1) * noise) / max(total - sizes @ sizes / total, 1e-9)
        prior_rows = np.clip(
            noise / np.maximum(signal, 1e-12), _FEWEST_PRIOR_ROWS, _MOST_PRIOR_ROWS
        )
        frequency = np.log1p(
            np.bincount(codes, minlength=n_values) * len(self._codes) / max(len(rows), 1)
        )
        table = np.column_stack([sums / (sizes[:, None] + prior_rows), frequency]).astype("f4")
        return ManyCategoriesColumn(
            self._common.name, self._common, self._every, table, (*labels, "frequency")
        )

    def apply(self, column: Column, rows: np.ndarray) -> np.ndarray:
        assert isinstance(column, ManyCategoriesColumn)
        return column.table[self._codes[rows]]


class _RidgeOnTerms(_Learner):
    def __init__(self, column: TextColumn, values: pd.Series) -> None:
        terms = commonest_terms(
            Texts.of(values).distinct.to_pylist(), column.by_character, _MOST_TERMS
        )
        self._column = replace(column, terms=terms)
        self._counts, self._lengths = self._column.counts(values)

    def learn(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, labels: tuple[str, ...]
    ) -> Column:
        counts = self._counts[rows]
        n_texts = np.bincount(counts.indices, minlength=counts.shape[1])
        # The terms were listed from all rows. One counts only if these rows have it more than once.
        rarity = ((1 + np.log((1 + len(rows)) / (1 + n_texts))) * (n_texts > 1)).astype("f4")
        slopes = _ridge(csr_array(normalised(counts, rarity).multiply(rarity)), targets, weights)
        return replace(self._column, rarity=rarity, weights=slopes * rarity[:, None], labels=labels)

    def apply(self, column: Column, rows: np.ndarray) -> np.ndarray:
        assert isinstance(column, TextColumn)
        scores = normalised(self._counts[rows], column.rarity) @ column.weights
        return np.column_stack([scores, np.log1p(self._lengths[rows])])


class _RidgeOnMatrix(_Learner):
    def __init__(self, column: SparseColumn, values: pd.Series) -> None:
        self._column, self._matrix = column, unpacked(values)

    def learn(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, labels: tuple[str, ...]
    ) -> Column:
        """The penalty suits rows of length one, as TF-IDF gives them. No one column may make up all of that."""
        matrix = self._matrix[rows]
        largest = np.zeros(matrix.shape[1], "f4")
        np.maximum.at(largest, matrix.indices, np.abs(matrix.data))
        usual = np.quantile(largest[largest > 0], 0.9) if largest.any() else 1
        scales = 1 / np.maximum(largest, usual)
        scales /= np.sqrt(np.square(matrix.data * scales[matrix.indices]).sum() / len(rows)) or 1
        slopes = _ridge(csr_array(matrix.multiply(scales)), targets, weights)
        return replace(self._column, weights=(slopes * scales[:, None]).astype("f4"), labels=labels)

    def apply(self, column: Column, rows: np.ndarray) -> np.ndarray:
        assert isinstance(column, SparseColumn)
        return self._matrix[rows] @ column.weights


def _ridge(inputs: csr_array, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By conjugate gradients, on all targets at once: scikit-learn's solvers take them one by one."""
    shape, turned = (inputs.shape[1], targets.shape[1]), csr_array(inputs.T)

    def product(slopes: np.ndarray) -> np.ndarray:
        return (
            turned @ (weights[:, None] * (inputs @ slopes.reshape(shape)))
        ).ravel() + _RIDGE_PENALTY * slopes

    right = (turned @ (weights[:, None] * targets)).ravel()
    operator = LinearOperator((len(right), len(right)), product, dtype=float)
    return (
        cg(operator, right, rtol=_RIDGE_TOLERANCE, maxiter=_RIDGE_STEPS)[0]
        .reshape(shape)
        .astype("f4")
    )


@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """`ends` has, for each learner, where its inputs end in the matrix. `parts` has each row's part."""

    learners: list[_Learner]
    ends: list[int]
    targets: np.ndarray  # a column for each class, from the commonest, or one of values
    labels: tuple[str, ...]
    weights: np.ndarray
    parts: np.ndarray

    def fill(self, matrix: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
        """Write the learnt inputs of these rows into `matrix`, from the targets of `train` alone."""
        for learner, end in zip(self.learners, self.ends, strict=True):
            parts = self.parts[train] % learner.n_parts
            inner = [(train[parts != part], train[parts == part]) for part in np.unique(parts)]
            for known, asked in [(train, test), *inner]:
                if len(asked):
                    # Where all rows are of one group, no others can teach them.
                    block = learner.apply(
                        self.learn(learner, known if len(known) else asked), asked
                    ) * bool(len(known))
                    matrix[asked, end - block.shape[1] : end] = block

    def learn(self, learner: _Learner, rows: np.ndarray) -> Column:
        targets, weights = (
            self.targets[rows, : learner.most_classes],
            self.weights[rows] / self.weights[rows].mean(),
        )
        centred = targets - weights @ targets / len(rows)
        return learner.learn(rows, centred, weights, self.labels[: learner.most_classes])


def learners_for(schema: Schema, frame: pd.DataFrame, sources: np.ndarray) -> dict[int, _Learner]:
    """By their columns' places in the schema. `sources` are the frame's rows that the table has."""
    learners: dict[int, _Learner] = {}
    for place, column in enumerate(schema.columns):
        if isinstance(column, TextColumn):
            learners[place] = _RidgeOnTerms(column, frame[column.name].iloc[sources])
        elif isinstance(column, SparseColumn):
            learners[place] = _RidgeOnMatrix(column, frame[column.name].iloc[sources])
        elif (
            isinstance(column, CategoryColumn) and column.vocabulary.is_private
        ):  # it has over 100 values
            learners[place] = _MeansByCategory(column, frame[column.name].iloc[sources])
    return learners


def with_learnt_inputs(
    table: Table, frame: pd.DataFrame, learners: dict[int, _Learner], parts: np.ndarray
) -> tuple[Table, TargetEncoder]:
    """The table's schema has then learnt from all its rows, and each row of its matrix from the other parts."""
    labels: tuple[str, ...]
    if table.target_names:
        targets, labels = (
            table.targets[:, :_MOST_CLASSES],
            tuple(f"for {name}" for name in table.target_names),
        )
    elif table.classes is None:
        targets, labels = table.targets[:, None], ("target",)
    else:
        commonest = np.argsort(-np.bincount(table.targets), kind="stable")[:_MOST_CLASSES]
        classes = commonest if table.n_classes > 2 else np.array([1])
        targets, labels = (
            (table.targets[:, None] == classes).astype("f4"),
            tuple(f"for {each}" for each in table.classes[classes]),
        )
    encoder = TargetEncoder(list(learners.values()), [], targets, labels, table.weights, parts)
    rows, columns = np.arange(len(targets)), list(table.schema.columns)
    for place, learner in learners.items():
        columns[place] = encoder.learn(learner, rows)
    schema = replace(table.schema, columns=tuple(columns))
    spans = schema.spans
    encoder = replace(
        encoder, ends=[spans[place].start + len(columns[place].features()) for place in learners]
    )
    matrix = schema.encode(frame.iloc[table.sources])
    encoder.fill(matrix, rows, rows[:0])
    return replace(table, schema=schema, matrix=matrix), encoder
