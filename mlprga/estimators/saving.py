"""A fitted estimator to and from one file: a zip archive of JSON and arrays, with no pickle."""

import json
import os
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mlprga.estimators.codec import Decoder, Encoder, NotSaved
from mlprga.estimators.evolved import EvolvedMLPClassifier
from mlprga.estimators.evolved_stack import EvolvedStackingClassifier
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.estimators.tuned import MLPRGAClassifier, MLPRGARegressor
from mlprga.tables.atomic import replacing
from mlprga.tables.dates import DateSpelling
from mlprga.tables.numbers import NumberSpelling
from mlprga.tables.schema import Schema

FORMAT_VERSION = 2
_MOST_BYTES, _MOST_JSON_BYTES = 4 * 2**30, 64 * 2**20
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind for kind in (MLPRGAClassifier, MLPRGARegressor, EvolvedMLPClassifier, EvolvedStackingClassifier)
}
_PARTS = ("schema", "encoder", "ensemble", "leanings", "units", "front")  # each is the attribute "_" + its name


def save(estimator: TableEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator. An earlier file at `path` stays whole unless this succeeds."""
    if _ESTIMATORS.get(type(estimator).__name__) is not type(estimator):
        raise TypeError(f"save() takes one of {', '.join(_ESTIMATORS)}; got {type(estimator).__name__}.")
    check_is_fitted(estimator)
    state, encoder = estimator.__getstate__(), Encoder()
    params = {name: _as_data(value) for name, value in estimator.get_params(deep=False).items()}
    attributes = {
        name: _as_data(value) if name == "scoring_" else value for name, value in state.items() if _is_attribute(name)
    }
    parts = {name: state[f"_{name}"] for name in _PARTS if f"_{name}" in state}
    document: dict[str, Any] = {"format": "mlprga", "version": FORMAT_VERSION, "estimator": type(estimator).__name__}
    for section, values in (("params", params), ("attributes", attributes), ("parts", parts)):
        document[section] = {name: encoder.encode(value) for name, value in values.items()}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("model.json", json.dumps(document), zipfile.ZIP_DEFLATED)
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w") as file:
                np.save(file, array, allow_pickle=False)


def _is_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _as_data(value: Any) -> Any:
    try:
        Encoder().encode(value)
    except TypeError:
        return NotSaved(repr(value))
    return value


class _Refused(ValueError):
    pass


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote. Nothing in the file is run."""
    with open(path, "rb") as file:  # noqa: PTH123  (so that a missing file is not called a damaged one)
        try:
            with zipfile.ZipFile(file) as archive:
                return _build(_document(archive), Decoder(lambda number: np.load(archive.open(f"{number}.npy"))))
        except _Refused as error:
            raise ValueError(f"{path} {error}.") from None
        except Exception as error:
            raise ValueError(f"{path} is cut off, damaged, or not a file that mlprga.save wrote.") from error


def _document(archive: zipfile.ZipFile) -> dict[str, Any]:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if "model.weights.h5" in sizes:
        raise _Refused("is a Keras model: open it with keras.models.load_model, or give the .mlprga file")
    if sum(sizes.values()) > _MOST_BYTES or sizes["model.json"] > _MOST_JSON_BYTES:
        raise _Refused("unpacks to more than any model does (4 GB, or 64 MB of JSON)")
    document = json.loads(archive.read("model.json"))
    if document["format"] != "mlprga":
        raise _Refused("is not a file that mlprga.save wrote")
    if document["version"] > FORMAT_VERSION:
        raise _Refused(f"has format version {document['version']}, from a newer mlprga. Upgrade to open it")
    return document


def _build(document: dict[str, Any], decoder: Decoder) -> TableEstimator:
    params, attributes, parts = (
        {name: decoder.decode(value) for name, value in document[section].items()}
        for section in ("params", "attributes", "parts")
    )
    estimator = _ESTIMATORS[document["estimator"]](**params)
    vars(estimator).update({name: value for name, value in attributes.items() if _is_attribute(name)})
    vars(estimator).update({f"_{name}": parts[name] for name in _PARTS if name in parts})
    if document["version"] == 1:
        estimator._schema = _from_format_1(estimator._schema, attributes.get("file_reading_", {}))
    estimator._ensemble.predict(estimator._encoder.transform(np.zeros((1, sum(estimator._schema.widths)), "f4")))
    return estimator


def _from_format_1(schema: Schema, reading: dict[str, Any]) -> Schema:
    """Its columns go on reading as they did: by exact categories, and by the training file's two conventions."""
    changes: dict[str, Any] = {
        "category": {"is_exact": True},
        "number": {"spelling": NumberSpelling(decimal=reading.get("decimal"))},
        "date": {"spelling": DateSpelling(day_first=reading.get("day_first"))},
    }
    return replace(schema, columns=tuple(replace(column, **changes[column.kind]) for column in schema.columns))
