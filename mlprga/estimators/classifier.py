"""From probabilities to a class: by which is likeliest, by a threshold, or by which costs least."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.metrics import accuracy_score

from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.labels import warn_of_unknown_labels
from mlprga.tables.columns.targets import several_targets, with_both_classes


class ClassWeightWarning(UserWarning):
    """With `class_weight`, `predict_proba` no longer says how often a class occurs."""


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """How a classifier chooses a class.

    It reads the estimator's `threshold`, `costs`, `pos_label` and `class_weight` whenever it needs
    them, so a change to them takes effect without another `fit`.
    """

    estimator: Any
    classes: np.ndarray  # of the target, or the two that each of several labels has
    n_labels: int  # 0 for one target
    tuned_factors: np.ndarray | None = None  # by which a search found it best to weigh the classes

    @classmethod
    def of(cls, estimator: Any, fitted: Fitted) -> "DecisionRule":
        """Return the rule of a fitted classifier."""
        if fitted.label_classes is None:
            return cls(estimator, estimator.classes_, 0, fitted.class_factors)
        return cls(estimator, fitted.label_classes, len(estimator.classes_), fitted.class_factors)

    def classes_for(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the class of each row, or of each row and label."""
        threshold = self.given_threshold()
        if self.n_labels:
            probabilities = with_both_classes(probabilities)
        if threshold is not None:
            positive = self.positive()
            is_positive = probabilities[..., positive] >= threshold
            return self.classes[np.where(is_positive, positive, 1 - positive)]
        factors = 1 if self.tuned_factors is None else self.tuned_factors
        return self.classes[(probabilities * factors).argmax(axis=-1)]

    def accuracy(self, predictions: np.ndarray, y: Any, sample_weight: Any) -> float:
        """Return the share of rows that are right. With several labels, all of a row's must be."""
        warn_of_unknown_labels(y.toarray() if issparse(y) else y, self.classes)
        labels = several_targets(y)
        if labels is None:
            return float(accuracy_score(y, predictions, sample_weight=sample_weight))
        # scikit-learn's accuracy takes several labels only as 0 and 1.
        is_right = (predictions == labels.to_numpy()).all(axis=1)
        return float(np.average(is_right, weights=sample_weight))

    def threshold(self) -> Any:
        """Return the threshold in force: given, tuned, or 0.5. None for over two classes."""
        given = self.given_threshold()
        if given is not None or len(self.classes) > 2:
            return given
        factors = self.tuned_factors
        return 0.5 if factors is None else float(factors[1 - self.positive()] / factors.sum())

    def class_factors(self) -> np.ndarray | None:
        """Return the rule as factors: the class is that with the highest factor × probability."""
        threshold = self.given_threshold()
        if threshold is None:
            return self.tuned_factors
        factors = with_both_classes(np.asarray(threshold))
        return factors[..., ::-1] if self.positive() else factors

    def positive(self) -> int:
        """Return the position of the positive class: that of `pos_label`, or else 1."""
        label = self.estimator.pos_label
        if label is not None and label not in self._labels:
            raise ValueError(f"pos_label must be one of the classes {self._labels}; got {label!r}.")
        return 1 if label is None else self._labels.index(label)

    def positive_class(self) -> Any:
        return self._labels[self.positive()] if len(self.classes) == 2 else None

    def classes_to_explain(self, label: Any, probabilities: Callable[[], np.ndarray]) -> Any:
        """Return the position of this class, or for None the positive one or each row's own."""
        if label is None and len(self.classes) > 2:
            return pd.Index(self.classes).get_indexer(self.classes_for(probabilities()))
        if label is not None and label not in self._labels:
            raise ValueError(f"output must be one of the classes {self._labels}; got {label!r}.")
        return self.positive() if label is None else self._labels.index(label)

    def given_threshold(self) -> Any:
        """Return the threshold that `threshold` or `costs` sets, once checked, or else None."""
        threshold = self.estimator.threshold
        if threshold is None and self.estimator.costs is None:
            return None
        if len(self.classes) > 2:
            raise ValueError(
                f"A threshold and costs are for two classes, and there are {len(self.classes)}."
            )
        if self.estimator.costs is not None:
            return self._cheapest_threshold(self.estimator.costs)
        values = np.asarray(threshold)
        has_shape = values.ndim == 0 or (self.n_labels and values.shape == (self.n_labels,))
        are_probabilities = values.dtype.kind in "iuf" and ((values >= 0) & (values <= 1)).all()
        if not (has_shape and are_probabilities):
            each = f", or {self.n_labels} of them" if self.n_labels else ""
            raise ValueError(
                f"threshold must be a probability from 0 to 1{each}; got {threshold!r}."
            )
        return values.astype(float) if values.ndim else float(values)

    def _cheapest_threshold(self, costs: Any) -> float:
        """Return the probability from which "positive" costs less on average (Elkan, 2001)."""
        if self.estimator.threshold is not None:
            raise ValueError("Give threshold or costs, not both: the costs decide the threshold.")
        if self.estimator.class_weight is not None:
            raise ValueError(
                "costs need true probabilities, which class_weight would shift. "
                "Leave class_weight out."
            )
        has_keys = isinstance(costs, Mapping) and set(costs) == {"false_positive", "false_negative"}
        if not (has_keys and all(map(_is_a_cost, costs.values()))):
            raise ValueError(
                "costs must be like {'false_positive': 1, 'false_negative': 5}, both above 0; "
                f"got {costs!r}."
            )
        return float(costs["false_positive"] / sum(costs.values()))

    @property
    def _labels(self) -> list[Any]:
        """The classes as Python's or pandas's own values, such as a user would write."""
        return list(pd.Series(self.classes))


def _is_a_cost(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf
