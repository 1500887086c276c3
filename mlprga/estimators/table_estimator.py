"""The one base of all estimators: it holds a fitted model, and encodes, explains and exports."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlprga.engines.threads import one_blas_thread
from mlprga.engines.workers import n_cores
from mlprga.estimators import effects
from mlprga.estimators.classifier import DecisionRule
from mlprga.estimators.fitting import FitResult
from mlprga.estimators.new_rows import ParsedRows, parse_rows, typed_columns
from mlprga.estimators.reasons import shapley_table
from mlprga.networks.stack import Stack
from mlprga.storage.fitted import Fitted
from mlprga.storage.portable import OutputMeaning, inputs_of, with_codes_from
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.columns.labels import read_sample_weight
from mlprga.tables.folds.leakage import TargetLeakWarning

if TYPE_CHECKING:
    import keras

# Only some fits give these, so one that does not must not leave the last one's behind.
_OPTIONAL_ATTRIBUTES = ("feature_names_in_", "target_names_", "feature_importances_")


class TableEstimator(BaseEstimator):
    """What every estimator of this package can do once it is fitted.

    A subclass has the parameters and `predict`, and a `fit` that hands its result to `_adopt`.
    A classifier also overrides `_decision_rule`.
    """

    verbose: int
    _keras_attributes: tuple[str, ...] = ("model_",)  # built on first use, and never pickled

    def encode(self, X: Any) -> np.ndarray:
        """Turn X into the filled and scaled float32 matrix that the Keras models take.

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
        return self._fitted.encoder.transform(self._parse(X).rows.matrix)

    def row_notes(self, X: Any) -> np.ndarray:
        """Say what in each row is unlike training: a new category, a far value, or a new gap.

        Parameters
        ----------
        X : DataFrame or array

        Returns
        -------
        ndarray of texts
            Such as "lot is far out; town is new", and "" for an ordinary row.
        """
        return self._parse(X, warns=False).rows.notes()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each column of `encode(X)`, such as "age", "town=Ayr" or "age (is missing)".

        `input_features` is for scikit-learn, and is not used: the names are those of training.
        """
        return np.array(self._fitted.schema.features(), dtype=object)

    def explain(self, X: Any, output: Any = None, background: Any = None) -> pd.DataFrame:
        """Return Shapley values: how far each column moves each row's prediction from a base value.

        The values are exact for up to 8 columns, and estimated from a sample for more.

        Parameters
        ----------
        X : DataFrame or array
        output : a class, the name of one of several targets, or None
            What to explain. None is a regressor's prediction, the probability of the positive one
            of two classes, or with more classes that of each row's predicted class. Of a count over
            an exposure, it is the rate.
        background : DataFrame, array or None
            The rows to compare with; the time grows with their number. None is up to 32 made-up
            rows like training's.

        Returns
        -------
        DataFrame of shape (rows, columns of training)
            A row's sum is its prediction less `attrs["base_value"]`, the mean prediction for the
            background. Where the class goes by the row, that is a dict by class.

        Examples
        --------
        >>> reasons = regressor.explain(X[:5])
        >>> reasons.sum(axis=1) + reasons.attrs["base_value"]  # regressor.predict(X[:5])
        """
        fitted = self._fitted
        parsed = self._parse(X)
        encoded = self.encode(parsed)
        if fitted.schema.sparse_width:
            raise ValueError(
                "explain is for tables and narrow matrices; "
                "this model learnt from a wide sparse one."
            )
        others = fitted.background if background is None else self.encode(background)
        rule = self._decision_rule()
        if rule is None or self._target_names:
            outputs = self._position_of_target(output)
        else:
            outputs = rule.classes_to_explain(output, lambda: fitted.ensemble.predict(encoded))
        reasons, bases = shapley_table(
            fitted, encoded, others, outputs, self.verbose, n_cores(self.n_jobs)
        )
        reasons.index = parsed.rows.frame.index
        if rule and np.ndim(outputs):
            reasons.attrs["base_value"] = dict(zip(rule.classes.tolist(), bases, strict=True))
        else:
            reasons.attrs["base_value"] = bases[outputs]
        return reasons

    def partial_dependence(
        self, X: Any, columns: Any = None, top: int = 6, sample_weight: Any = None
    ) -> dict[Any, pd.DataFrame]:
        """Return how columns act: the mean prediction if every row had each of their values.

        `plots.effects` draws it. The mean is over up to 200 rows of X.

        Parameters
        ----------
        X : DataFrame or array
            The values that are tried are its own: 17 quantiles of a number, the 12 commonest
            categories, or 24 spans of a date; and a gap, if it has many.
        columns : a column's name, a list of names, or None
            None is the `top` columns by `feature_importances_`, apart from free text.
        top : int
        sample_weight : a number for each row, or None

        Returns
        -------
        dict
            For each column a DataFrame, indexed by its values. It has a column for the prediction,
            the rate of a count, each class's probability, or each of several targets.

        Examples
        --------
        >>> regressor.partial_dependence(X, "age")["age"]
        """
        fitted = self._fitted
        parsed = self._parse(X)
        encoded = self.encode(parsed)
        weights = read_sample_weight(sample_weight, len(encoded))
        typed = typed_columns(parsed, fitted)
        shares = getattr(self, "feature_importances_", ())
        importances = dict(zip(fitted.schema.names, shares, strict=False))
        spans = dict(zip(self.column_kinds(), fitted.schema.spans, strict=True))
        predict = partial(fitted.ensemble.predict, n_threads=n_cores(self.n_jobs))
        mean, spread = fitted.target_units or (0.0, 1.0)
        one_value = ["rate" if fitted.exposure else "prediction"]
        outputs = self._target_names or getattr(self, "classes_", one_value)
        tables = {}
        with one_blas_thread:
            rows = effects.typical_rows(predict, encoded, weights)
            for name in effects.columns_to_show(typed, columns, importances, top):
                table = effects.mean_predictions(
                    predict, encoded, weights, rows, typed[name], spans[name]
                )
                tables[name] = (table * spread + mean).set_axis(outputs, axis=1)
        return tables

    @cached_property
    def model_(self) -> "keras.Model":
        """What `predict` uses, as a Keras model of stock layers over `encode(X)`.

        The first use imports Keras.
        """
        fitted = self._fitted
        from mlprga.networks.keras_models import from_ensemble

        return from_ensemble(fitted.ensemble, fitted.target_units)

    def export_keras(
        self, path: str | os.PathLike[str], portable: bool = False, X: Any = None
    ) -> dict[Any, str]:
        """Write one `.keras` file that takes the raw columns and needs only TensorFlow.

        Parameters
        ----------
        path : str or path
            It must end in `.keras`.
        portable : bool
            True gives a model that converts to TFLite and ONNX. It takes float32 numbers, and int32
            codes in place of text. A `.json` file beside it says what the codes mean, and
            `portable_inputs` applies that to a table.
        X : DataFrame or None
            For a portable export of a loaded model: the training table. A model file knows the
            values of a column of over 100 only by their hashes, and the `.json` file can list just
            those that X has.

        Returns
        -------
        dict
            Each column's name in that model: its own, with `_` for all but ASCII letters and
            digits.

        Examples
        --------
        >>> names = search.export_keras("model.keras")
        >>> inputs = {name: X[column].to_numpy() for column, name in names.items()}
        >>> keras.models.load_model("model.keras")(inputs)
        """
        fitted = self._fitted
        import keras

        if keras.backend.backend() != "tensorflow" and not portable:
            raise NotImplementedError(
                "A model that reads text needs TensorFlow: set KERAS_BACKEND=tensorflow."
            )
        from mlprga.storage.export import export_keras

        if X is not None:
            frame = fitted.schema.named(as_frame(X), type(self).__name__)
            fitted = replace(fitted, schema=with_codes_from(fitted.schema, frame))
        answers = OutputMeaning(target_names=self._target_names)
        if rule := self._decision_rule():
            answers = OutputMeaning(rule.classes, rule.class_factors(), self._target_names)
        return export_keras(fitted, self.model_, answers, path, portable)

    def portable_inputs(self, X: Any) -> dict[str, np.ndarray]:
        """Return the rows of X as the model of `export_keras(path, portable=True)` takes them.

        It warns of rows that are unlike training's, or refuses them, which that model cannot do.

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
        parsed = self._parse(X)
        return inputs_of(self._fitted.schema, parsed.rows.frame, parsed.conventions)

    def column_kinds(self) -> dict[Any, str]:
        """Return the columns that `predict` needs, each with how it is read, such as "number"."""
        return {column.name: column.kind for column in self._fitted.schema.columns}

    def wiring(self) -> tuple[list[str], list[np.ndarray]]:
        """Return the names of one network's inputs, and the kernel of each of its layers.

        The network is a search's winner, the evolved network, or a stack's meta-learner.
        """
        fitted = self._fitted
        model = fitted.front[-1] if fitted.front else fitted.ensemble.members[0]
        network = model.network
        names = fitted.schema.features()
        if isinstance(network, Stack):
            n_predictions = network.meta.inputs[-1] + 1 - len(names)
            names += [f"prediction {number + 1}" for number in range(n_predictions)]
            names = [names[position] for position in network.meta.inputs]
            network = network.meta.network
        elif model.scaler and model.scaler.pieces:
            names += [f"mixed column {number + 1}" for number in range(model.scaler.n_mixed)]
            sources = model.scaler.pieces.source[len(names) :]
            names += [f"{names[source]} (a bin)" for source in sources]
        return names, [kernel.copy() for kernel, _ in network.dense_weights()]

    def _adopt(self, result: FitResult) -> Self:
        """End a `fit`. Nothing is set before this, so a failed one leaves the last model whole."""
        self._hold(result.fitted, result.attributes)
        if result.is_interrupted:
            raise KeyboardInterrupt
        for leak in result.leaks:  # last, so that it stands beside the score
            warnings.warn(leak.message(), TargetLeakWarning, stacklevel=3)
        return self

    def _hold(self, fitted: Fitted, attributes: Mapping[str, Any]) -> None:
        """Take on a model, and the attributes that describe it."""
        for stale in (*self._keras_attributes, *_OPTIONAL_ATTRIBUTES):
            self.__dict__.pop(stale, None)
        self.__dict__.update(attributes)
        self._held = fitted

    @property
    def _fitted(self) -> Fitted:
        """What the estimator predicts with. Before `fit`, this raises `NotFittedError`."""
        check_is_fitted(self)
        return self._held

    @property
    def _target_names(self) -> list[Any] | None:
        return vars(self).get("target_names_")

    def _decision_rule(self) -> DecisionRule | None:
        """Return how a class is chosen from the probabilities, or None for a regressor."""
        return None

    def _parse(self, X: Any, warns: bool = True) -> ParsedRows:
        return X if isinstance(X, ParsedRows) else parse_rows(self._fitted, X, self, warns=warns)

    def _outputs(self, X: Any) -> np.ndarray:
        """Return the model's probabilities, or its standardised values."""
        encoded = self.encode(X)
        with one_blas_thread:
            return self._fitted.ensemble.predict(encoded, n_cores(self.n_jobs))

    def _in_training_order(self, y: Any) -> Any:
        """Put several targets in training's order. They are found by name, as X's columns are."""
        names = self._target_names
        has_the_names = names and isinstance(y, pd.DataFrame) and set(y.columns) == set(names)
        return y[names] if has_the_names else y

    def _position_of_target(self, name: Any) -> int:
        """Return which of the model's targets an `output` argument names."""
        names = self._target_names
        if names and name not in names:
            raise ValueError(
                f"Name one of the targets: output must be one of {names}; got {name!r}."
            )
        if not names and name is not None:
            raise ValueError(f"This model has one target, so output must be None; got {name!r}.")
        return names.index(name) if names else 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __dir__(self) -> list[str]:
        """Leave out unbuilt Keras models: scikit-learn's notebook view reads all that is here."""
        unbuilt = set(self._keras_attributes) - vars(self).keys()
        return [
            name for name in object.__dir__(self) if name not in unbuilt and hasattr(self, name)
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the Keras models, so that unpickling needs no TensorFlow."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in self._keras_attributes}
