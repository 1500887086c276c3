"""From probabilities to a decision: the likeliest class, a threshold, or the one that costs least."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mlprga.estimators.table_estimator import TableEstimator
from mlprga.storage.portable import Answers
from mlprga.tables.columns.labels import LabelWarning, similar_labels, warn_of_unknown_labels
from mlprga.tables.columns.targets import several_targets, with_both_classes
from mlprga.tables.encodings.table import Table

_ERRORS = ("false_positive", "false_negative")


class ClassWeightWarning(UserWarning):
    """With `class_weight`, `predict_proba` no longer says how often a class occurs."""


class TableClassifier(ClassifierMixin, TableEstimator):
    threshold: Any
    costs: Mapping[str, float] | None
    pos_label: Any
    class_weight: Any

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the probabilities: a row per row of X, and a column per class of `classes_`, or per label."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's class: the positive one from `threshold_` on, or with more than two the likeliest.

        After a search by a score such as balanced accuracy, it is the class that serves that score best.
        """
        return self.classes_for(self.predict_proba(X))

    def classes_for(self, probabilities: np.ndarray) -> np.ndarray:
        """What `predict` says, given what `predict_proba` said, so that having both takes one pass."""
        classes, given = self._classes(), self._given_threshold(self._classes(), self._n_labels())
        if self._n_labels():
            probabilities = with_both_classes(probabilities)
        if given is not None:
            positive = self._positive(classes)
            return classes[np.where(probabilities[..., positive] >= given, positive, 1 - positive)]
        factors = self._fitted.class_factors
        return classes[(probabilities * (1 if factors is None else factors)).argmax(axis=-1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy of `predict`. With several labels, a row is right only if all of them are."""
        check_is_fitted(self)
        warn_of_unknown_labels(y.toarray() if issparse(y) else y, self._classes())
        if (labels := several_targets(self._in_training_order(y))) is None:
            return float(super().score(X, y, sample_weight))
        # scikit-learn's takes only 0 and 1.
        return float(
            np.average((self.predict(X) == labels.to_numpy()).all(axis=1), weights=sample_weight)
        )

    @property
    def threshold_(self) -> Any:
        """The probability of the positive class from which `predict` says it. None with more than two classes.

        It is `threshold`, or what `costs` imply, or what was tuned for `scoring`, or else 0.5. Setting it, or either
        of those parameters, takes effect at once, without another `fit`.
        """
        check_is_fitted(self)
        classes, factors = self._classes(), self._fitted.class_factors
        if (given := self._given_threshold(classes, self._n_labels())) is not None or len(
            classes
        ) > 2:
            return given
        return (
            0.5 if factors is None else float(factors[1 - self._positive(classes)] / factors.sum())
        )

    @threshold_.setter
    def threshold_(self, value: Any) -> None:
        self.threshold, self.costs = value, None

    @property
    def positive_class_(self) -> Any:
        """The class that `threshold_` is about: `pos_label`, or else the later of two. None with more than two."""
        check_is_fitted(self)
        classes = self._classes()
        return list(pd.Series(classes))[self._positive(classes)] if len(classes) == 2 else None

    def _classes(self) -> np.ndarray:
        """Of the target, or of each of several labels."""
        return self.classes_ if self._fitted.label_classes is None else self._fitted.label_classes

    def _n_labels(self) -> int:
        return len(getattr(self, "target_names_", ()))

    def _positive(self, classes: np.ndarray) -> int:
        labels = list(pd.Series(classes))
        if self.pos_label is not None and self.pos_label not in labels:
            raise ValueError(
                f"pos_label must be one of the classes {labels}; got {self.pos_label!r}."
            )
        return 1 if self.pos_label is None else labels.index(self.pos_label)

    def _given_threshold(self, classes: np.ndarray, n_labels: int) -> Any:
        if self.threshold is None and self.costs is None:
            return None
        if len(classes) > 2:
            raise ValueError(
                f"A threshold and costs are for two classes, and there are {len(classes)}."
            )
        if self.costs is not None:
            return self._threshold_by_costs(self.costs)
        values = np.asarray(self.threshold)
        if (
            values.dtype.kind not in "iuf"
            or values.shape not in ((), (n_labels or -1,))
            or not ((values >= 0) & (values <= 1)).all()
        ):
            each = f", or {n_labels} of them" if n_labels else ""
            raise ValueError(
                f"threshold must be a probability from 0 to 1{each}; got {self.threshold!r}."
            )
        return values.astype(float) if values.ndim else float(values)

    def _threshold_by_costs(self, costs: Any) -> float:
        """Saying "positive" costs less on average from this probability on (Elkan, 2001)."""
        if self.threshold is not None:
            raise ValueError("Give threshold or costs, not both: the costs decide the threshold.")
        if self.class_weight is not None:
            raise ValueError(
                "costs need true probabilities, which class_weight would shift. Leave class_weight out."
            )
        is_valid = isinstance(costs, Mapping) and set(costs) == set(_ERRORS)
        if not is_valid or not all(
            isinstance(cost, Real) and 0 < float(cost) < np.inf for cost in costs.values()
        ):
            raise ValueError(
                f"costs must be like {{'false_positive': 1, 'false_negative': 5}}, both above 0; got {costs!r}."
            )
        return float(costs["false_positive"] / (costs["false_positive"] + costs["false_negative"]))

    def _check_target(self, table: Table) -> None:
        """Before any training."""
        assert table.classes is not None
        self._given_threshold(table.classes, len(table.target_names or ()))
        self._positive(table.classes)
        for note in similar_labels(table.classes):
            warnings.warn(note, LabelWarning, stacklevel=4)
        if self.class_weight is not None:
            better = (
                "threshold, costs or " * (table.n_classes == 2)
                + "MLPRGAClassifier(scoring='balanced_accuracy')"
            )
            warnings.warn(
                "class_weight shifts predict_proba towards the favoured class, so that it no longer says how often a "
                f"class occurs. To favour a class in predict and keep true probabilities, use {better} instead.",
                ClassWeightWarning,
                stacklevel=4,
            )

    def _answers(self) -> Answers:
        classes, factors = self._classes(), self._fitted.class_factors
        if (given := self._given_threshold(classes, self._n_labels())) is not None:
            factors = with_both_classes(np.asarray(given))[
                ..., :: -1 if self._positive(classes) else 1
            ]
        return super()._answers()._replace(classes=classes, class_factors=factors)

    def _outputs_to_explain(self, output: Any, encoded: np.ndarray) -> Any:
        if self._n_labels():
            return super()._outputs_to_explain(output, encoded)
        labels = list(pd.Series(self.classes_))
        if output is None and len(labels) > 2:
            return pd.Index(self.classes_).get_indexer(
                self.classes_for(self._fitted.ensemble.predict(encoded))
            )
        if output is not None and output not in labels:
            raise ValueError(f"output must be one of the classes {labels}; got {output!r}.")
        return self._positive(self.classes_) if output is None else labels.index(output)
