"""What all estimators share: how they read tables, keep checkpoints, and predict."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.dataset import EncodedDataset, digest
from mlprga.engines.workers import check_n_jobs
from mlprga.evolution.base import check_count
from mlprga.networks.model import Model
from mlprga.networks.stack import Stack
from mlprga.search.checkpoint import Checkpoint, open_checkpoint
from mlprga.search.presets import preset_of
from mlprga.search.progress import Progress
from mlprga.storage.fitted import Fitted
from mlprga.tables.cells import GAPS
from mlprga.tables.conventions import Conventions
from mlprga.tables.dependence import FOLDS_ON_TIME, Dependence
from mlprga.tables.frames import as_frame
from mlprga.tables.inference import LeftOut
from mlprga.tables.leakage import Leak, TargetLeakWarning, find_leaks
from mlprga.tables.schema import Schema
from mlprga.tables.table import Table
from mlprga.tables.time_order import is_auto

if TYPE_CHECKING:
    import keras

_KERAS_MODELS = ("model_", "best_model_")
# A checkpoint may be resumed with other values of these. `cv` is checked by the folds that it gives.
_FREE_TO_CHANGE = ("n_generations", "time_limit", "checkpoint", "n_jobs", "verbose", "ensemble_size", "cv")
_WHY_LEFT_OUT: dict[str, str] = {
    LeftOut.NAME: "its text is different in nearly every row, like a name or an id.",
    LeftOut.ID: "it looks like a row counter or an id. To learn from it, give it the dtype 'Float64'.",
}


class ColumnLeftOutWarning(UserWarning):
    """A column looks like a name or an id, and is not used."""


class TableEstimator(BaseEstimator):
    """What it predicts with is in `_fitted`."""

    checkpoint: str | os.PathLike[str] | None
    random_state: Any
    n_jobs: int | None
    verbose: int
    _fitted: Fitted
    _conventions = Conventions()

    def encode(self, X: Any) -> np.ndarray:
        """The filled and scaled float32 matrix that the Keras models take.

        Parameters
        ----------
        X : DataFrame or array
            With the columns that the estimator was trained on.

        Returns
        -------
        ndarray of shape (rows, inputs)

        Examples
        --------
        >>> search.model_(search.encode(X))
        """
        check_is_fitted(self)
        return self._fitted.encoder.transform(self._unscaled(self._fitted.schema, X, tells=True))

    @cached_property
    def model_(self) -> "keras.Model":
        """What `predict` uses, as a Keras model of stock layers over `encode(X)`. First use imports Keras."""
        check_is_fitted(self)
        from mlprga.networks.keras_models import from_ensemble

        return from_ensemble(self._fitted.ensemble, self._fitted.target_units)

    def export_keras(self, path: str | os.PathLike[str]) -> dict[Any, str]:
        """Write one `.keras` file that takes the raw columns and needs only TensorFlow.

        Parameters
        ----------
        path : str or path
            It must end in `.keras`.

        Returns
        -------
        dict
            Each column's name in that model: its own, with `_` for all but ASCII letters and digits.

        Examples
        --------
        >>> names = search.export_keras("model.keras")
        >>> keras.models.load_model("model.keras")({name: X[column].to_numpy() for column, name in names.items()})
        """
        check_is_fitted(self)
        import keras

        if keras.backend.backend() != "tensorflow":
            raise NotImplementedError("A model that reads text needs TensorFlow: set KERAS_BACKEND=tensorflow.")
        from mlprga.storage.export import export_keras

        return export_keras(self._fitted, self.model_, getattr(self, "classes_", None), path)

    def column_kinds(self) -> dict[Any, str]:
        """Returns the columns that `predict` needs, each with how it is read, such as "number" or "text"."""
        check_is_fitted(self)
        return {column.name: column.kind for column in self._fitted.schema.columns}

    def wiring(self) -> tuple[list[str], list[np.ndarray]]:
        """Returns the input names and layer kernels of the winner, the evolved network, or a stack's meta-learner."""
        check_is_fitted(self)
        model, names = self._winner(), self._fitted.schema.features()
        network = model.network
        if isinstance(network, Stack):
            names += [f"prediction {i}" for i in range(1, network.meta.inputs[-1] + 2 - len(names))]
            names, network = [names[i] for i in network.meta.inputs], network.meta.network
        elif model.scaler and model.scaler.pieces:
            names += [f"{names[i]} (a bin)" for i in model.scaler.pieces.source[len(names) :]]
        return names, [kernel.copy() for kernel, _ in network.dense_weights()]

    def remember_file(self, schema: Schema, reading: dict[str, Any]) -> None:
        """For the command line, which trains on typed columns: how the file wrote them, and how it was laid out."""
        self._fitted, self.file_reading_ = replace(self._fitted, schema=self._fitted.schema.spelt_as(schema)), reading

    def expect_file(self, cells: pd.DataFrame, conventions: Conventions) -> pd.DataFrame:
        """For the command line: read by a file's conventions from now on. Returns its cells, to predict from."""
        self._conventions = conventions
        is_format_1 = any(getattr(column, "is_exact", False) for column in self._fitted.schema.columns)
        is_text = cells.index.name == "line"
        return cells.mask(cells.isin(GAPS)) if is_format_1 and is_text else cells  # to which a file's "NA" is a gap

    def _unscaled(self, schema: Schema, X: Any, tells: bool = False) -> np.ndarray:
        return schema.encode(schema.named(as_frame(X), type(self).__name__), self._conventions, tells)

    def _winner(self) -> Model:
        return self._fitted.ensemble.members[0]

    def _outputs(self, X: Any) -> np.ndarray:
        encoded = self.encode(X)
        return self._fitted.ensemble.predict(encoded)

    def _check_shared_parameters(self) -> None:
        check_n_jobs(self.n_jobs)
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            check_count("random_state", self.random_state, 0)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise ValueError(f"checkpoint must be None or a file's path; got {self.checkpoint!r}.")

    @contextmanager
    def _begin(self, table: Table, path: Any, n_seeds: int) -> Iterator[tuple[Checkpoint, list[int]]]:
        """The checkpoint and the seeds. Without a `random_state` they are fresh, or those that the checkpoint has."""
        for name, reason in table.schema.left_out.items():
            if reason in _WHY_LEFT_OUT:
                warnings.warn(f"Column {name!r} is left out: {_WHY_LEFT_OUT[reason]}", ColumnLeftOutWarning, 4)
        state = self.random_state
        state = state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state
        with open_checkpoint(path) as checkpoint:
            seeds = checkpoint.recall("seeds", np.random.default_rng(state).integers(2**62, size=n_seeds).tolist())
            if checkpoint:
                checkpoint.insist({"estimator": type(self).__name__})
                # The ranges of DEFAULT_SPACE have changed. A record names its whole network, so none can be misused.
                space = getattr(self, "space", None)
                is_of_default = isinstance(space, dict) and preset_of(space).name == "default"
                checkpoint.insist({**self._fixed_settings(), "seeds": seeds}, ["space"] * is_of_default)
            yield checkpoint, seeds

    def _tie_to_rows(self, checkpoint: Checkpoint, table: Table, dataset: EncodedDataset | None = None) -> None:
        if checkpoint:
            folds = {"folds (cv or groups)": dataset.folds_digest} if dataset else {}
            checkpoint.insist_on_rows({"data": digest(table.matrix, table.targets, table.weights), **folds})

    def _for_folds(self, dependence: Dependence, cv: Any, time: Any, follows_paper: bool) -> Dependence:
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
        return find_leaks(used, table.given_targets[rows], table.n_classes > 0, table.schema, dependence.take(rows))

    def _warn_of(self, leaks: list[Leak]) -> None:
        """At the end of `fit`, beside the score."""
        for leak in leaks:
            warnings.warn(leak.message(), TargetLeakWarning, stacklevel=3)

    def _fixed_settings(self) -> dict[str, str]:
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in _FREE_TO_CHANGE}
        return {name: re.sub(r" at 0x\w+", "", repr(value)) for name, value in settings.items()}

    def _adopt(self, table: Table, fitted: Fitted) -> None:
        """Called only once training has succeeded, so that a failed `fit` leaves the last model whole."""
        for stale in (*_KERAS_MODELS, "feature_names_in_"):
            self.__dict__.pop(stale, None)
        self._fitted = fitted
        if table.classes is not None:
            self.classes_ = table.classes
        self.n_features_in_, self.left_out_ = (
            table.schema.sparse_width or len(table.schema.names),
            dict(table.schema.left_out),
        )
        if all(isinstance(name, str) for name in table.schema.names):
            self.feature_names_in_ = np.array(table.schema.names, dtype=object)

    def __dir__(self) -> list[str]:
        """Without Keras models that are not built yet: scikit-learn's notebook view reads all that is listed."""
        names = (name for name in object.__dir__(self) if name not in _KERAS_MODELS or name in vars(self))
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        """Without the Keras models: they are made again on demand, so unpickling needs no TensorFlow."""
        return {name: value for name, value in super().__getstate__().items() if name not in _KERAS_MODELS}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class TableClassifier(ClassifierMixin, TableEstimator):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the probabilities: a row per row of X, and a column per class of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's likeliest class; with a score such as balanced accuracy, the class that serves it best."""
        return self.classes_for(self.predict_proba(X))

    def classes_for(self, probabilities: np.ndarray) -> np.ndarray:
        """What `predict` says, given what `predict_proba` said, so that having both takes one pass."""
        factors = self._fitted.class_factors
        return self.classes_[(probabilities * (1 if factors is None else factors)).argmax(axis=1)]
