"""What all estimators share in `fit`: how they read tables, keep checkpoints, and take on a model."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from mlprga.engines.dataset import EncodedDataset, digest
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.workers import check_n_jobs
from mlprga.estimators.fitted_estimator import KERAS_MODELS, FittedEstimator
from mlprga.evolution.base import check_count
from mlprga.inspection.shapley import made_up_background, rows_for_background
from mlprga.search.checkpoint import Checkpoint, open_checkpoint
from mlprga.search.evolved_weights import ZERO_ONE
from mlprga.search.presets import preset_of
from mlprga.search.progress import Progress
from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.encodings.table import Table
from mlprga.tables.folds.dependence import FOLDS_ON_TIME, Dependence
from mlprga.tables.folds.leakage import Leak, TargetLeakWarning, find_leaks
from mlprga.tables.folds.time_order import is_auto

# A checkpoint may be resumed with other values of these. `cv` is checked by the folds that it gives.
_FREE_TO_CHANGE = (
    "n_generations", "time_limit", "checkpoint", "n_jobs", "verbose", "ensemble_size", "cv", "threshold", "costs",
    "pos_label",
)  # fmt: skip
_WHY_LEFT_OUT: dict[str, str] = {
    LeftOut.NAME: "its text is different in nearly every row, like a name or an id.",
    LeftOut.RARE: "none of its values is in three rows, and a model keeps nothing of a rarer one.",
    LeftOut.ID: "it looks like a row counter or an id. To learn from it, give it the dtype 'Float64'.",
}


class ColumnLeftOutWarning(UserWarning):
    """A column looks like a name or an id, and is not used."""


class TableEstimator(FittedEstimator):
    checkpoint: str | os.PathLike[str] | None
    random_state: Any
    n_jobs: int | None

    def _check_target(self, table: Table) -> None:
        """That the parameters suit it."""

    def _check_shared_parameters(self) -> None:
        check_n_jobs(self.n_jobs)
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            check_count("random_state", self.random_state, 0)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise ValueError(f"checkpoint must be None or a file's path; got {self.checkpoint!r}.")

    @contextmanager
    def _begin(
        self, table: Table, path: Any, n_seeds: int
    ) -> Iterator[tuple[Checkpoint, list[int]]]:
        """The checkpoint and the seeds. Without a `random_state` they are fresh, or those that the checkpoint has."""
        for name, reason in table.schema.left_out.items():
            if reason in _WHY_LEFT_OUT:
                warnings.warn(
                    f"Column {name!r} is left out: {_WHY_LEFT_OUT[reason]}", ColumnLeftOutWarning, 4
                )
        state = self.random_state
        state = state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state
        with open_checkpoint(path) as checkpoint:
            seeds = checkpoint.recall(
                "seeds", np.random.default_rng(state).integers(2**62, size=n_seeds).tolist()
            )
            if checkpoint:
                checkpoint.insist({"estimator": type(self).__name__})
                # The ranges of DEFAULT_SPACE have changed. A record names its whole network, so none can be misused.
                space = getattr(self, "space", None)
                is_of_default = isinstance(space, dict) and preset_of(space).name == "default"
                # So has the reading of the ensemble paper, whose records now have keys of their own.
                is_of_paper = getattr(self, "loss", None) == ZERO_ONE
                changed = ["space"] * is_of_default + ["loss", "algorithm"] * is_of_paper
                checkpoint.insist({**self._fixed_settings(), "seeds": seeds}, changed)
            yield checkpoint, seeds

    def _tie_to_rows(
        self, checkpoint: Checkpoint, table: Table, dataset: EncodedDataset | None = None
    ) -> None:
        if checkpoint:
            folds = {"folds (cv or groups)": dataset.folds_digest} if dataset else {}
            checkpoint.insist_on_rows(
                {"data": digest(table.matrix, table.targets, table.weights), **folds}
            )

    def _for_folds(
        self, dependence: Dependence, cv: Any, time: Any, follows_paper: bool
    ) -> Dependence:
        """What the folds go by. A splitter overrules the order of time, and the papers' folds are plain."""
        if not isinstance(cv, Integral | None) or (follows_paper and is_auto(time)):
            dependence = replace(dependence, order=None)
        return replace(dependence, copies=None) if follows_paper else dependence

    def _say_how_rows_depend(self, dependence: Dependence, time: Any, progress: Progress) -> None:
        """Not to a caller that hands over the times, as the command line does: it has looked, and tells the user."""
        if isinstance(time, str):
            for note in dependence.notes(FOLDS_ON_TIME):
                progress.say(note)

    def _leaks(self, table: Table, frame: pd.DataFrame, dependence: Dependence) -> list[Leak]:
        rows = np.flatnonzero(np.bincount(table.sources))  # without those of weight zero
        used = frame if len(rows) == len(frame) else frame.iloc[rows]
        return find_leaks(
            used,
            table.given_targets[rows],
            table.n_classes > 0,
            table.schema,
            dependence.take(rows),
        )

    def _warn_of(self, leaks: list[Leak]) -> None:
        """At the end of `fit`, beside the score."""
        for leak in leaks:
            warnings.warn(leak.message(), TargetLeakWarning, stacklevel=3)

    def _fixed_settings(self) -> dict[str, str]:
        settings = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in _FREE_TO_CHANGE
        }
        # Without addresses, nor a default that the checkpoints of format 1 lack.
        return {
            name: re.sub(r" at 0x\w+|, fixed_noise=False", "", repr(value))
            for name, value in settings.items()
        }

    def _adopt(
        self,
        table: Table,
        fitted: Fitted,
        inputs: np.ndarray,
        importances: Mapping[Any, float] | None,
    ) -> None:
        """Called only once training has succeeded, so that a failed `fit` leaves the last model whole.

        `inputs` are those of the table's matrix that the model reads, and `importances` are by column name.
        """
        rows = rows_for_background(len(table.targets))
        encoded = fitted.encoder.transform(table.matrix[rows][:, inputs])
        with one_blas_thread:
            background = made_up_background(
                fitted.ensemble, encoded, table.weights[rows], fitted.schema.owners()
            )
        for stale in (*KERAS_MODELS, "feature_names_in_", "target_names_", "feature_importances_"):
            self.__dict__.pop(stale, None)
        label_classes = table.classes if table.target_names else None
        # A wide sparse matrix is one column, so its made-up rows would be real ones.
        self._fitted = replace(
            fitted,
            background=None if table.schema.sparse_width else background,
            label_classes=label_classes,
        )
        if table.target_names:
            self.target_names_ = table.target_names
        if table.classes is not None:  # several labels are numbered, as by `MLPClassifier`
            self.classes_ = (
                np.arange(len(table.target_names)) if table.target_names else table.classes
            )
        self.n_features_in_ = table.schema.sparse_width or len(table.schema.names)
        self.left_out_ = dict(table.schema.left_out)
        if all(isinstance(name, str) for name in table.schema.names):
            self.feature_names_in_ = np.array(table.schema.names, dtype=object)
        if importances is not None and not table.schema.sparse_width:
            self.feature_importances_ = np.array(
                [importances.get(name, 0.0) for name in table.schema.names]
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
