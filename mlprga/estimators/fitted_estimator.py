"""What every estimator offers once it is fitted: its inputs, its Keras models and its reasons."""

import os
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.threads import one_blas_thread
from mlprga.inspection.shapley import Explainer
from mlprga.networks.model import Model
from mlprga.networks.stack import Stack
from mlprga.search.progress import Progress
from mlprga.storage import portable
from mlprga.storage.fitted import Fitted
from mlprga.storage.portable import with_codes_from
from mlprga.tables.columns.cells import GAPS
from mlprga.tables.columns.conventions import Conventions
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.encodings.novelty import NewRows, compare_with_training
from mlprga.tables.encodings.schema import Schema

if TYPE_CHECKING:
    import keras

KERAS_MODELS = ("model_", "best_model_")
_ROWS_WORTH_A_BAR = 20


class FittedEstimator(BaseEstimator):
    """What it predicts with is in `_fitted`."""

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
        encoded = self._new_rows(X).matrix
        return self._fitted.encoder.transform(encoded)

    def row_notes(self, X: Any) -> np.ndarray:
        """What is unlike training's in each row of X: a new category, a far value, or a gap where there were none.

        Parameters
        ----------
        X : DataFrame or array

        Returns
        -------
        ndarray of texts
            Such as "lot is far out; town is new", and "" for an ordinary row.
        """
        return self._new_rows(X, warns=False).notes()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Returns a name for each column of `encode(X)`, such as "age", "town=Ayr" or "age (is missing)".

        `input_features` is for scikit-learn, and is not used: the names are those of training.
        """
        check_is_fitted(self)
        return np.array(self._fitted.schema.features(), dtype=object)

    def explain(self, X: Any, output: Any = None, background: Any = None) -> pd.DataFrame:
        """How far each column moves each row's prediction from a base value: its Shapley value.

        The values are exact for up to 8 columns, and estimated from a sample for more.

        Parameters
        ----------
        X : DataFrame or array
        output : a class, the name of one of several targets, or None
            What to explain. None is a regressor's prediction, the probability of the positive one of two classes,
            or with more classes that of each row's predicted class.
        background : DataFrame, array or None
            The rows to compare with; the time grows with their number. None is up to 32 made-up rows like training's.

        Returns
        -------
        DataFrame of shape (rows, columns of training)
            A row's sum is its prediction less `attrs["base_value"]`, the mean prediction for the background.
            Where the class goes by the row, that is a dict by class.

        Examples
        --------
        >>> reasons = search.explain(X[:5])
        >>> reasons.sum(axis=1) + reasons.attrs["base_value"]  # search.predict(X[:5]), for a regressor
        """
        rows = self._new_rows(X)
        encoded, fitted = self.encode(rows), self._fitted
        if fitted.schema.sparse_width:
            raise ValueError(
                "explain is for tables and narrow matrices; this model learnt from a wide sparse one."
            )
        others = fitted.background if background is None else self.encode(background)
        if others is None:  # a file of format 1: the row of training's means
            others = fitted.encoder.transform(fitted.encoder.fill[None])
        outputs = self._outputs_to_explain(output, encoded)
        explainer, values = Explainer(fitted.ensemble, others, fitted.schema.owners()), []
        progress = Progress(
            len(encoded), self.verbose and len(encoded) > _ROWS_WORTH_A_BAR, "Explaining"
        )
        with one_blas_thread, closing(progress):
            for row, place in zip(
                explainer.each_row(encoded), np.broadcast_to(outputs, len(encoded)), strict=True
            ):
                values.append(row[:, place])
                progress.advance(1)
        mean, spread = (
            np.broadcast_to(each, len(explainer.base_values))
            for each in fitted.target_units or (0.0, 1.0)
        )
        used, names = (
            pd.Index(each, tupleize_cols=False)
            for each in ([c.name for c in fitted.schema.columns], fitted.schema.names)
        )
        reasons = pd.DataFrame(values * spread[outputs, None], rows.frame.index, used).reindex(
            columns=names, fill_value=0.0
        )
        bases = explainer.base_values * spread + mean
        by_row = np.ndim(outputs) > 0
        reasons.attrs["base_value"] = (
            dict(zip(self.classes_.tolist(), bases.tolist(), strict=True))
            if by_row
            else float(bases[outputs])
        )
        return reasons

    @cached_property
    def model_(self) -> "keras.Model":
        """What `predict` uses, as a Keras model of stock layers over `encode(X)`. First use imports Keras."""
        check_is_fitted(self)
        from mlprga.networks.keras_models import from_ensemble

        return from_ensemble(self._fitted.ensemble, self._fitted.target_units)

    def export_keras(
        self, path: str | os.PathLike[str], portable: bool = False, X: Any = None
    ) -> dict[Any, str]:
        """Write one `.keras` file that takes the raw columns and needs only TensorFlow.

        Parameters
        ----------
        path : str or path
            It must end in `.keras`.
        portable : bool
            True gives a model that converts to TFLite and ONNX. It takes float32 numbers and int32 codes in place of
            text. A `.json` file beside it says what the codes mean, and `portable_inputs` applies that to a table.
        X : DataFrame or None
            For a portable export of a loaded model: the training table. A model file knows the values of a column of
            over 100 only by their hashes, and the `.json` file can list just those that X has.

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

        if keras.backend.backend() != "tensorflow" and not portable:
            raise NotImplementedError(
                "A model that reads text needs TensorFlow: set KERAS_BACKEND=tensorflow."
            )
        from mlprga.storage.export import export_keras

        fitted = self._fitted
        if X is not None:
            fitted = replace(
                fitted, schema=with_codes_from(fitted.schema, self._named(fitted.schema, X))
            )
        return export_keras(fitted, self.model_, self._answers(), path, portable)

    def portable_inputs(self, X: Any) -> dict[str, np.ndarray]:
        """The rows of X as the model of `export_keras(path, portable=True)` takes them.

        Parameters
        ----------
        X : DataFrame or array

        Returns
        -------
        dict
            A float32 or int32 array for each of that model's inputs, by name.

        Examples
        --------
        >>> onnxruntime.InferenceSession("model.onnx").run(None, search.portable_inputs(X))
        """
        rows = self._new_rows(X)  # with the warning or refusal that the portable model cannot give
        return portable.inputs_of(self._fitted.schema, rows.frame, self._conventions)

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
        self._fitted, self.file_reading_ = self._fitted.with_spellings_of(schema), reading

    def expect_file(self, cells: pd.DataFrame, conventions: Conventions) -> pd.DataFrame:
        """For the command line: read by a file's conventions from now on. Returns its cells, to predict from."""
        self._conventions = conventions
        is_format_1 = any(
            getattr(column, "is_exact", False) for column in self._fitted.schema.columns
        )
        is_text = cells.index.name == "line"
        return (
            cells.mask(cells.isin(GAPS)) if is_format_1 and is_text else cells
        )  # to which a file's "NA" is a gap

    def read_rows(self, X: Any) -> NewRows:
        """For the command line: X, read and warned of once. The methods that predict take this in place of X."""
        return self._new_rows(X)

    def _unscaled(self, schema: Schema, X: Any) -> np.ndarray:
        return schema.encode(self._named(schema, X), self._conventions)

    def _named(self, schema: Schema, X: Any) -> pd.DataFrame:
        return schema.named(as_frame(X), type(self).__name__)

    def _new_rows(self, X: Any, warns: bool = True) -> NewRows:
        check_is_fitted(self)
        if isinstance(X, NewRows):  # from `read_rows`
            return X
        schema = self._fitted.schema
        frame = self._named(schema, X)
        encoded = schema.read(
            frame, self._conventions, order="F"
        )  # all that follows goes column by column
        rows = compare_with_training(frame, encoded, schema, self._fitted.training_range)
        if warns:
            rows.warn()
        return rows

    def _winner(self) -> Model:
        return self._fitted.ensemble.members[0]

    def _outputs(self, X: Any) -> np.ndarray:
        encoded = self.encode(X)
        return self._fitted.ensemble.predict(encoded)

    def _in_training_order(self, y: Any) -> Any:
        """Several targets are found by name, as X's columns are."""
        names = getattr(self, "target_names_", None)
        return (
            y[names]
            if names and isinstance(y, pd.DataFrame) and set(y.columns) == set(names)
            else y
        )

    def _answers(self) -> portable.Answers:
        return portable.Answers(target_names=getattr(self, "target_names_", None))

    def _outputs_to_explain(self, output: Any, encoded: np.ndarray) -> Any:
        """The place among the model's outputs: one, or one for each row."""
        if (names := getattr(self, "target_names_", None)) is None:
            if output is not None:
                raise ValueError(
                    f"This model has one target, so output must be None; got {output!r}."
                )
            return 0
        if output not in names:
            raise ValueError(
                f"Name the target to explain: output must be one of {names}; got {output!r}."
            )
        return names.index(output)

    def __dir__(self) -> list[str]:
        """Without Keras models that are not built yet: scikit-learn's notebook view reads all that is listed."""
        names = (
            name for name in object.__dir__(self) if name not in KERAS_MODELS or name in vars(self)
        )
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        """Without the Keras models: they are made again on demand, so unpickling needs no TensorFlow."""
        return {
            name: value
            for name, value in super().__getstate__().items()
            if name not in KERAS_MODELS
        }
