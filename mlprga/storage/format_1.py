"""Reading a model file of format 1, a graph of objects under their class names, as the plain data of format 2."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlprga.search.presets import PRESETS
from mlprga.storage.parameters import restored_entry
from mlprga.storage.values import builders

Data = dict[str, Any]

_ESTIMATORS = {
    "MLPRGAClassifier": "tuned_classifier",
    "MLPRGARegressor": "tuned_regressor",
    "EvolvedMLPClassifier": "evolved_network",
    "EvolvedStackingClassifier": "evolved_stack",
}
_ALGORITHMS = {
    "RealCodedGA": "rga",
    "GA": "ga",
    "PSO": "pso",
    "ODMA": "odma",
    "RandomSearch": "random",
}
# Its columns remember no spelling, and go on reading as they did.
_ANY_NUMBER = {
    "symbol": None,
    "smallest": 0.0,
    "largest": np.inf,
    "has_three_decimals": True,
    "is_assumed": False,
}
_ANY_DATE = {"separator": None, "has_zone": None, "years": None}
_EXACT_CATEGORIES = {"rare": None, "had_gaps": True, "is_exact": True}


def converted(document: Data, read_array: Callable[[int], np.ndarray]) -> Data:
    reader = _GraphReader(read_array)
    params, attributes, parts = (
        {name: reader.read(value) for name, value in document[section].items()}
        for section in ("params", "attributes", "parts")
    )
    if isinstance(params.get("space"), dict):
        params["space"] = {"preset": _preset_equal_to(params["space"]), "entries": params["space"]}
    if (
        "feature_importances_" in attributes
    ):  # which only evolved weights had, and measured in the paper's way
        attributes["selection_frequencies_"] = attributes["feature_importances_"]
    result: Data = {"estimator": _ESTIMATORS[document["estimator"]], "not_saved": {}}
    for section, values in (("parameters", params), ("attributes", attributes)):
        result[section] = {
            name: value for name, value in values.items() if not isinstance(value, _Description)
        }
        result["not_saved"] |= {
            name: str(value) for name, value in values.items() if isinstance(value, _Description)
        }
    return result | {"fitted": _fitted(parts, attributes.get("file_reading_", {}))}


def _preset_equal_to(entries: Data) -> str | None:
    """That is how the release knew a preset."""
    space = [(name, restored_entry(entry)) for name, entry in entries.items()]
    return next(
        (name for name, preset in PRESETS.items() if list(preset.space.items()) == space), None
    )


def _fitted(parts: Data, reading: Data) -> Data:
    schema, ensemble, front = parts["schema"], parts["ensemble"], parts.get("front")
    scalers = {id(parts["encoder"]): parts["encoder"]}
    scalers |= {
        id(model["scaler"]): model["scaler"]
        for model in (*ensemble["members"], *(front or ()))
        if model["scaler"]
    }
    places = {key: place for place, key in enumerate(scalers)}
    additions = {
        "number": {"spelling": _ANY_NUMBER | {"decimal": reading.get("decimal")}},
        "date": {"spelling": _ANY_DATE | {"day_first": reading.get("day_first")}},
        "category": _EXACT_CATEGORIES,
    }

    def of_model(model: Data) -> Data:
        return {"scaler": places.get(id(model["scaler"])), "network": model["network"]}

    members = zip(ensemble["members"], ensemble["shares"], strict=True)
    return {
        "names": schema["names"],
        "columns": [
            each | additions[each["kind"]] | {"flags_gaps": each["name"] in schema["flagged"]}
            for each in schema["columns"]
        ],
        "left_out": schema["left_out"],
        "scalers": list(scalers.values()),
        "ensemble": [of_model(model) | {"share": share} for model, share in members],
        "front": front and list(map(of_model, front)),
        "class_factors": parts["leanings"],
        "target_units": parts["units"],
    }


class _Description(str):
    """Of a parameter that was code."""


def _network(fields: Data) -> Data:
    """It was a list of widths, with one activation."""
    n_inputs, *hidden, n_outputs = fields["widths"]
    activation = {"kind": "activation", "name": fields["activation"]}
    layers = [
        layer for units in hidden for layer in ({"kind": "dense", "units": units}, activation)
    ]
    layers.append({"kind": "dense", "units": n_outputs})
    return {
        "n_inputs": n_inputs,
        "layers": layers,
        "output": fields["output"],
        "weights": fields["weights"],
    }


def _as_kind(kind: str) -> Callable[[Data], Data]:
    return lambda fields: {"kind": kind} | fields


def _as_algorithm(name: str) -> Callable[[Data], Data]:
    return lambda fields: {"name": name, "settings": fields}


_RECORDS: dict[str, Callable[[Data], Any]] = {
    **dict.fromkeys(["Schema", "Ramps", "Model", "Ensemble"], dict),
    **{f"{kind.title()}Column": _as_kind(kind) for kind in ("number", "date", "category")},
    **{kind.title(): _as_kind(kind) for kind in ("real", "integer", "choice")},
    **{old: _as_algorithm(name) for old, name in _ALGORITHMS.items()},
    "Scaler": lambda fields: fields | {"pieces": fields["ramps"]},
    "Network": _network,
    "Stack": lambda fields: fields | {"averages_logits": fields["averaged"]},
    "Reader": lambda fields: {"reads": fields["inputs"], "network": fields["network"]},
    "NotSaved": lambda fields: _Description(fields["was"]),
}


class _GraphReader:
    """Every object has one key. Records are numbered as they end, and {"again": 7} refers back to one."""

    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._records: list[Any] = []
        self._builders = builders(read_array) | {
            "again": self._records.__getitem__,
            "logbook": lambda parts: {"header": parts[0], "rows": parts[1]},
        }

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.read, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag not in _RECORDS:
            return self._builders[tag](self.read(content))
        record = _RECORDS[tag]({name: self.read(part) for name, part in content.items()})
        self._records.append(record)
        return record
