"""The steps that every estimator's `fit` shares, from its arguments to its result."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from mlprga.engines.dataset import EncodedDataset, digest
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.workers import check_n_jobs
from mlprga.estimators.classifier import ClassWeightWarning, DecisionRule
from mlprga.evolution.base import check_count
from mlprga.inspection.background import made_up_background, rows_for_background
from mlprga.search.checkpoint import SearchCheckpoint, open_checkpoint
from mlprga.search.progress import Progress
from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.labels import LabelWarning, similar_labels
from mlprga.tables.encodings.table import Table, read_counts, read_table
from mlprga.tables.folds.dependence import FOLDS_ON_TIME, Dependence
from mlprga.tables.folds.leakage import Leak, find_leaks
from mlprga.tables.folds.time_order import is_auto

_STACK_LEVEL = 5  # so that a warning of `read_training_table` points at the user's call of `fit`
_WHY_LEFT_OUT: dict[str, str] = {
    LeftOut.NAME: "its text is different in nearly every row, like a name or an id.",
    LeftOut.RARE: "none of its values is in three rows, and a model keeps nothing of a rarer one.",
    LeftOut.ID: (
        "it looks like a row counter or an id. To learn from it, give it the dtype 'Float64'."
    ),
}


class ColumnLeftOutWarning(UserWarning):
    """A column looks like a name or an id, and is not used."""


class FitResult(NamedTuple):
    """All that a `fit` gives its estimator."""

    fitted: Fitted
    attributes: dict[str, Any]  # the public ones, whose names end in "_"
    is_interrupted: bool = False  # by Ctrl-C, which the estimator raises once it holds the model
    leaks: Sequence[Leak] = ()


def check_common_parameters(estimator: Any) -> None:
    """Raise a ValueError that names a bad `n_jobs`, `random_state` or `checkpoint`."""
    check_n_jobs(estimator.n_jobs)
    if not isinstance(estimator.random_state, np.random.RandomState | np.random.Generator | None):
        check_count("random_state", estimator.random_state, 0)
    if not isinstance(estimator.checkpoint, str | os.PathLike | None):
        raise ValueError(f"checkpoint must be None or a file's path; got {estimator.checkpoint!r}.")


def read_training_table(
    estimator: Any,
    frame: pd.DataFrame,
    y: Any,
    sample_weight: Any,
    flag_gaps: bool = False,
    exposure: Any = None,
) -> Table:
    """Encode the rows, check a classifier's parameters against its classes, and give any warnings.

    With `flag_gaps`, each column that has gaps gets one more input, which marks them.
    """
    has_classes = is_classifier(estimator)
    if exposure is None:
        table = read_table(
            frame,
            y,
            sample_weight,
            estimator.class_weight if has_classes else None,
            has_classes=has_classes,
            flag_gaps=flag_gaps,
            pos_label=estimator.pos_label if has_classes else None,
        )
    else:
        table = read_counts(frame, y, sample_weight, exposure, flag_gaps)
    if table.classes is not None:
        rule = DecisionRule(estimator, table.classes, len(table.target_names or ()))
        rule.given_threshold()  # each of these raises if its parameters do not suit the classes
        rule.positive()
    for note in similar_labels(table.classes):
        warnings.warn(note, LabelWarning, _STACK_LEVEL)
    if has_classes and estimator.class_weight is not None:
        for_two = "threshold, costs or " if table.n_classes == 2 else ""
        warnings.warn(
            "class_weight shifts predict_proba towards the favoured class, so that it no longer "
            "says how often a class occurs. To favour a class in predict and keep true "
            f"probabilities, use {for_two}MLPRGAClassifier(scoring='balanced_accuracy') instead.",
            ClassWeightWarning,
            _STACK_LEVEL,
        )
    for name, reason in table.schema.left_out.items():
        if reason in _WHY_LEFT_OUT:
            message = f"Column {name!r} is left out: {_WHY_LEFT_OUT[reason]}"
            warnings.warn(message, ColumnLeftOutWarning, _STACK_LEVEL)
    return table


def dependence_for_folds(found: Dependence, cv: Any, time: Any, follows_paper: bool) -> Dependence:
    """Return as much of the dependence among the rows as the folds must respect.

    A splitter overrules the order of time. The papers' folds ignore copies, and time unless given.
    """
    if not isinstance(cv, Integral | None) or (follows_paper and is_auto(time)):
        found = replace(found, order=None)
    return replace(found, copies=None) if follows_paper else found


def say_how_rows_depend(dependence: Dependence, time: Any, progress: Progress) -> None:
    """Tell the user of copies and of an order of time, unless the caller has handed over times.

    Such a caller, as the command line is, has looked for itself and says what it found.
    """
    if isinstance(time, str):
        for note in dependence.notes(FOLDS_ON_TIME):
            progress.say(note)


def leaks_in(table: Table, frame: pd.DataFrame, dependence: Dependence) -> list[Leak]:
    """Return the columns that give the target away, in the rows whose weight is above zero."""
    rows = np.flatnonzero(np.bincount(table.sources))
    used = frame if len(rows) == len(frame) else frame.iloc[rows]
    targets = table.given_targets[rows]
    return find_leaks(used, targets, table.n_classes > 0, table.schema, dependence.take(rows))


@contextmanager
def checkpoint_and_seeds(
    estimator: Any, path: Any, n_seeds: int
) -> Iterator[tuple[SearchCheckpoint, list[int]]]:
    """Open the checkpoint at `path`, if any, and draw seeds from the estimator's `random_state`.

    A checkpoint that is resumed has its own seeds, and one of another search is refused.
    """
    state = estimator.random_state
    if isinstance(state, np.random.RandomState):
        state = state.randint(2**31 - 1)
    seeds = np.random.default_rng(state).integers(2**62, size=n_seeds).tolist()
    with open_checkpoint(path) as checkpoint:
        yield checkpoint, checkpoint.require_estimator(estimator, seeds)


def require_same_rows(
    checkpoint: SearchCheckpoint, table: Table, dataset: EncodedDataset | None = None
) -> None:
    """Refuse a checkpoint of another table, or of other folds than the dataset's."""
    if checkpoint:
        data = digest(table.matrix, table.targets, table.weights)
        folds = {"folds (cv or groups)": dataset.folds_digest} if dataset else {}
        checkpoint.require_rows({"data": data, **folds})


def with_background(fitted: Fitted, table: Table, inputs: Any = slice(None)) -> Fitted:
    """Add the made-up rows that `explain` compares with. The model reads these of the inputs."""
    if table.schema.sparse_width:  # such a matrix is one column, so made-up rows would be real ones
        return fitted
    rows = rows_for_background(len(table.targets))
    encoded = fitted.encoder.transform(table.matrix[rows][:, inputs])
    owners = fitted.schema.owners()
    with one_blas_thread:
        background = made_up_background(fitted.ensemble, encoded, table.weights[rows], owners)
    return replace(fitted, background=background)


def table_attributes(table: Table, importances: Mapping[Any, float] | None) -> dict[str, Any]:
    """Return the attributes that describe the training table. `importances` are by column name."""
    names = table.schema.names
    attributes: dict[str, Any] = {
        "n_features_in_": table.schema.sparse_width or len(names),
        "left_out_": dict(table.schema.left_out),
    }
    if table.target_names:
        attributes["target_names_"] = table.target_names
    if table.classes is not None:  # several labels are numbered, as by `MLPClassifier`
        labels = table.target_names
        attributes["classes_"] = np.arange(len(labels)) if labels else table.classes
    if all(isinstance(name, str) for name in names):
        attributes["feature_names_in_"] = np.array(names, dtype=object)
    if importances is not None and not table.schema.sparse_width:
        attributes["feature_importances_"] = np.array([importances.get(n, 0.0) for n in names])
    return attributes
