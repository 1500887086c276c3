"""Reading a model file of format 1 as the plain data of format 2.

Format 1 is a graph of objects, each under the name that its class had then.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import CategoryColumn
from mlprga.tables.columns.cells import GAPS
from mlprga.tables.encodings.schema import Schema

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
# Its columns remember no spelling. With these, they go on reading as they did.
_ANY_NUMBER = {
    "symbol": None,
    "smallest": 0.0,
    "largest": np.inf,
    "has_three_decimals": True,
    "is_assumed": False,
}
_ANY_DATE = {"separator": None, "has_zone": None, "years": None}
_EXACT_CATEGORIES = {"rare": None, "had_gaps": True, "is_exact": True}


class _Description(str):
    """What the file has in place of a parameter that was code."""


def to_format_2(
    document: Data,
    builders: Mapping[str, Callable[[Any], Any]],
    preset_equal_to: Callable[[Data], str | None],
) -> Data:
    """Convert the file's JSON.

    `builders` make the values that JSON lacks, by their tags. `preset_equal_to` names the preset
    whose space has exactly some entries, which is how that release knew a preset.
    """
    reader = _GraphReader(builders)
    parameters, attributes, parts = (
        {name: reader.read(value) for name, value in document[section].items()}
        for section in ("params", "attributes", "parts")
    )
    space = parameters.get("space")
    if isinstance(space, dict):
        parameters["space"] = {"preset": preset_equal_to(space), "entries": space}
    # Only evolved weights had importances, and those were measured in the paper's way.
    if "feature_importances_" in attributes:
        attributes["selection_frequencies_"] = attributes["feature_importances_"]
    not_saved = {
        name: str(value)
        for name, value in (parameters | attributes).items()
        if isinstance(value, _Description)
    }
    return {
        "estimator": _ESTIMATORS[document["estimator"]],
        "parameters": {name: value for name, value in parameters.items() if name not in not_saved},
        "attributes": {name: value for name, value in attributes.items() if name not in not_saved},
        "not_saved": not_saved,
        "fitted": _fitted(parts, layout=attributes.get("file_reading_", {})),
    }


def training_separator(layout: Data, of_new_file: str | None) -> str | None:
    """Return the separator of the text file that a model was trained on.

    Format 1 did not note it. Such a model reads every file by its decimal mark, if it has one, as
    it would a file with its own separator.
    """
    return layout.get("separator", of_new_file if layout.get("decimal") else None)


def with_its_gaps(cells: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Blank such cells of a text file as "NA" for a model of format 1, to which they were gaps."""
    is_format_1 = any(isinstance(each, CategoryColumn) and each.is_exact for each in schema.columns)
    is_text_file = cells.index.name == "line"
    return cells.mask(cells.isin(GAPS)) if is_format_1 and is_text_file else cells


def _fitted(parts: Data, layout: Data) -> Data:
    schema = parts["schema"]
    ensemble = parts["ensemble"]
    front = parts.get("front")
    # Models held the same scaler as one object. Now they give its position in a list.
    models = (*ensemble["members"], *(front or ()))
    used = [parts["encoder"], *(model["scaler"] for model in models if model["scaler"])]
    scalers = {id(scaler): scaler for scaler in used}
    positions = {key: position for position, key in enumerate(scalers)}
    additions = {
        "number": {"spelling": _ANY_NUMBER | {"decimal": layout.get("decimal")}},
        "date": {"spelling": _ANY_DATE | {"day_first": layout.get("day_first")}},
        "category": _EXACT_CATEGORIES,
    }

    def converted(model: Data) -> Data:
        return {"scaler": positions.get(id(model["scaler"])), "network": model["network"]}

    members = zip(ensemble["members"], ensemble["shares"], strict=True)
    return {
        "names": schema["names"],
        "columns": [
            column | additions[column["kind"]] | {"flags_gaps": column["name"] in schema["flagged"]}
            for column in schema["columns"]
        ],
        "left_out": schema["left_out"],
        "scalers": list(scalers.values()),
        "ensemble": [converted(model) | {"share": weight} for model, weight in members],
        "front": front and list(map(converted, front)),
        "class_factors": parts["leanings"],
        "target_units": parts["units"],
    }


def _network(fields: Data) -> Data:
    """Spell out the layers of a network that was a list of widths, with one activation."""
    n_inputs, *units = fields["widths"]
    layers = []
    for count in units:
        layers.append({"kind": "dense", "units": count})
        layers.append({"kind": "activation", "name": fields["activation"]})
    return {
        "n_inputs": n_inputs,
        "layers": layers[:-1],  # the logits have no activation
        "output": fields["output"],
        "weights": fields["weights"],
    }


def _as_kind(kind: str) -> Callable[[Data], Data]:
    return lambda fields: {"kind": kind} | fields


def _as_algorithm(name: str) -> Callable[[Data], Data]:
    return lambda fields: {"name": name, "settings": fields}


# For each class of that release, what turns its fields into format 2's.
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
    """Reads the graph, in which every JSON object has one key: a class's name, or a tag.

    Records are numbered as they end, and {"again": 7} refers back to one.
    """

    def __init__(self, builders: Mapping[str, Callable[[Any], Any]]) -> None:
        self._records: list[Any] = []
        self._builders: dict[str, Callable[[Any], Any]] = {
            **builders,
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
