"""A fitted estimator to and from one file."""

import os
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from mlprga.atomic import replacing
from mlprga.estimators.evolved import EvolvedMLPClassifier
from mlprga.estimators.evolved_stack import EvolvedStackingClassifier
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.estimators.tuned import MLPRGAClassifier, MLPRGARegressor
from mlprga.storage import parameters
from mlprga.storage.fitted import Fitted, read_fitted, write_fitted
from mlprga.storage.model_file import reading_model, write_model
from mlprga.tables.columns.exposure import ExposureSource
from mlprga.tables.encodings.schema import Schema

_ESTIMATORS: dict[str, Any] = {  # by their names in the file
    "tuned_classifier": MLPRGAClassifier,
    "tuned_regressor": MLPRGARegressor,
    "evolved_network": EvolvedMLPClassifier,
    "evolved_stack": EvolvedStackingClassifier,
}
_FILE_LAYOUT = "file_reading_"  # the key under which the file has it, among the attributes


def save(estimator: TableEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, which `load` opens in this and every later release.

    Parameters
    ----------
    estimator
        Any of this package's four. A parameter that is code, such as a splitter, is kept only as a
        description.
    path
        An earlier file there stays whole unless this succeeds, and the new one has been opened as a
        check.

    Examples
    --------
    >>> mlprga.save(MLPRGAClassifier().fit(X, y), "wine.mlprga")
    """
    names = {kind: name for name, kind in _ESTIMATORS.items()}
    if type(estimator) not in names:
        known = ", ".join(kind.__name__ for kind in names)
        raise TypeError(f"save() takes one of {known}; got {type(estimator).__name__}.")
    fitted = estimator._fitted
    plain_parameters, parameters_of_code = parameters.to_data(estimator.get_params(deep=False))
    attributes, attributes_of_code = parameters.to_data(_attributes_in(estimator.__getstate__()))
    document = {
        "estimator": names[type(estimator)],
        "parameters": plain_parameters,
        "attributes": attributes
        | ({_FILE_LAYOUT: fitted.file_layout} if fitted.file_layout else {}),
        "not_saved": parameters_of_code | attributes_of_code,
        "fitted": write_fitted(fitted),
    }
    with replacing(path) as draft:
        write_model(document, draft)
        try:
            load(draft)
        except ValueError as error:
            cause = str(error).replace(str(draft), "It")
            message = f"{path} is not written, because load would refuse it. {cause}"
            raise ValueError(message) from error


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` or `mlprga fit` wrote.

    Nothing in the file is run, and TensorFlow is not imported.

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
    return load_with_parts(path)[0]


def load_with_parts(path: str | os.PathLike[str]) -> tuple[Any, Fitted]:
    """Return what `load` does, and the parts of its model, by which a data file is read for it."""
    with reading_model(path) as document:
        saved = document["parameters"] | document["attributes"]
        values = parameters.from_data(saved, document["not_saved"])
        fitted = replace(read_fitted(document["fitted"]), file_layout=values.pop(_FILE_LAYOUT, {}))
        settings = {name: value for name, value in values.items() if not name.endswith("_")}
        estimator = _ESTIMATORS[document["estimator"]](**settings)
        estimator._hold(fitted, _attributes_in(values))
        # Parts that do not fit together should fail now, as damage, and not in some later call.
        any_row = np.zeros((1, sum(fitted.schema.widths)), "f4")
        fitted.ensemble.predict(fitted.encoder.transform(any_row))
    return estimator, fitted


def as_trained_on_file(
    estimator: Any, schema: Schema, layout: dict[str, Any], exposure: ExposureSource | None = None
) -> Any:
    """Return a copy of a fitted estimator that knows the data file which its rows came from.

    The command line trains on columns that it has already parsed. `schema` is of the file's own
    cells, and so knows how they were written; `layout` says how to find them in another file,
    and `exposure` how to find that.
    """
    fitted = replace(
        estimator._fitted.with_spellings_of(schema), file_layout=layout, exposure=exposure
    )
    result = copy(estimator)
    result._hold(fitted, _attributes_in(vars(result)))
    return result


def _attributes_in(values: dict[str, Any]) -> dict[str, Any]:
    """Pick those that scikit-learn's convention marks as results of `fit`."""
    return {
        name: value
        for name, value in values.items()
        if name.endswith("_") and not name.startswith("_")
    }
