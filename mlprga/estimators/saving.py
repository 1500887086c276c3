"""A fitted estimator to and from one file."""

import os
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mlprga.atomic import replacing
from mlprga.estimators.evolved import EvolvedMLPClassifier
from mlprga.estimators.evolved_stack import EvolvedStackingClassifier
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.estimators.tuned import MLPRGAClassifier, MLPRGARegressor
from mlprga.storage import fitted
from mlprga.storage import parameters as plain
from mlprga.storage.model_file import reading_model, write_model

_ESTIMATORS: dict[str, Any] = {  # by their names in the file
    "tuned_classifier": MLPRGAClassifier,
    "tuned_regressor": MLPRGARegressor,
    "evolved_network": EvolvedMLPClassifier,
    "evolved_stack": EvolvedStackingClassifier,
}


def save(estimator: TableEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, which `load` opens in this and every later release.

    Parameters
    ----------
    estimator
        Any of this package's four. A parameter that is code, such as a splitter, is kept only as a description.
    path
        An earlier file there stays whole unless this succeeds, and the new one has been opened as a check.

    Examples
    --------
    >>> mlprga.save(MLPRGAClassifier().fit(X, y), "wine.mlprga")
    """
    names = {kind: name for name, kind in _ESTIMATORS.items()}
    if type(estimator) not in names:
        raise TypeError(
            f"save() takes one of {', '.join(kind.__name__ for kind in names)}; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    parameters, code = plain.to_data(estimator.get_params(deep=False))
    attributes, more_code = plain.to_data(
        {name: value for name, value in estimator.__getstate__().items() if _is_attribute(name)}
    )
    document = {
        "estimator": names[type(estimator)],
        "parameters": parameters,
        "attributes": attributes,
    }
    document |= {"not_saved": code | more_code, "fitted": fitted.to_data(estimator._fitted)}
    with replacing(path) as draft:
        write_model(document, draft)
        try:
            load(draft)
        except ValueError as error:
            cause = str(error).replace(str(draft), "It")
            raise ValueError(
                f"{path} is not written, because load would refuse it. {cause}"
            ) from error


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` or `mlprga fit` wrote. Nothing in it is run, and TensorFlow is not imported.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The fitted estimator.

    Examples
    --------
    >>> mlprga.load("wine.mlprga").predict(X)
    """
    with reading_model(path) as document:
        values = plain.from_data(
            document["parameters"] | document["attributes"], document["not_saved"]
        )
        estimator = _ESTIMATORS[document["estimator"]](
            **{name: values[name] for name in values if not name.endswith("_")}
        )
        vars(estimator).update(
            {name: value for name, value in values.items() if _is_attribute(name)}
        )
        estimator._fitted = parts = fitted.from_data(document["fitted"])
        parts.ensemble.predict(
            parts.encoder.transform(np.zeros((1, sum(parts.schema.widths)), "f4"))
        )  # do they fit?
    return estimator


def _is_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
