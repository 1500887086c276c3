"""What a fitted estimator predicts with, to and from the plain data of docs/reference/formats.md.

Each key of the file is spelt out here beside the field that it holds, so that classes and fields can be renamed freely.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mlprga.inspection.intervals import ErrorModel, Intervals
from mlprga.networks.layers import LAYERS
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.stack import Reader, Stack
from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.columns.dates import DateSpelling
from mlprga.tables.columns.kinds import Column, DateColumn, NumberColumn
from mlprga.tables.columns.numbers import NumberSpelling
from mlprga.tables.columns.sparse import SparseColumn
from mlprga.tables.columns.targets import Units
from mlprga.tables.columns.texts import TextColumn
from mlprga.tables.columns.vocabulary import Vocabulary
from mlprga.tables.encodings.scaling import PiecewiseLinear, Scaler
from mlprga.tables.encodings.schema import Schema
from mlprga.tables.encodings.training_range import TrainingRange

Data = dict[str, Any]

# The keys of each kind of record, in the order of its class's fields.
_COLUMNS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "number": (NumberColumn, ("name", "origin", "unit", "spelling")),
    "date": (DateColumn, ("name", "origin", "parts", "spelling")),
    "category": (
        CategoryColumn,
        ("name", "vocabulary", "n_categories", "has_rare", "expects_new", "is_exact"),
    ),
    "many_categories": (ManyCategoriesColumn, ("name", "common", "every", "table", "labels")),
    "text": (TextColumn, ("name", "by_character", "terms", "rarity", "weights", "labels")),
    "sparse": (SparseColumn, ("name", "kept", "weights", "labels")),
}
_SPELLINGS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "number": (
        NumberSpelling,
        (
            "symbol",
            "decimal",
            "smallest",
            "largest",
            "has_three_decimals",
            "is_assumed",
            "is_abbreviated",
            "short_times",
        ),
    ),
    "date": (DateSpelling, ("day_first", "separator", "has_zone", "years")),
}
_INNER_COLUMNS = ("common", "every")
_ERROR_MODEL = ("inputs", "log_size", "ratios", "weights", "usual_disagreement", "lowest")
_TRAINING_RANGE = ("lowest", "highest", "n_gaps", "n_rows")
_PIECES = ("source", "slope", "start", "gain", "shift")


@dataclass(frozen=True, eq=False)
class Fitted:
    schema: Schema  # from cells to a matrix
    training_range: TrainingRange  # that the matrix is compared with, and held within
    encoder: Scaler  # on to `encode(X)`
    ensemble: Ensemble  # on to probabilities, or standardised values
    class_factors: np.ndarray | None = (
        None  # that probabilities are multiplied by, to choose a class
    )
    target_units: Units | None = None
    front: list[Model] | None = None  # the models of `pareto_front_`
    background: np.ndarray | None = (
        None  # made-up rows of `encode(X)`, that `explain` compares a row with
    )
    intervals: Intervals | None = None
    label_classes: np.ndarray | None = None  # the two values that each of several labels has

    def with_spellings_of(self, other: Schema) -> "Fitted":
        schema, intervals = self.schema.spelt_as(other), self.intervals
        if intervals:
            intervals = replace(
                intervals,
                schema=schema
                if intervals.schema is self.schema
                else intervals.schema.spelt_as(other),
            )
        return replace(self, schema=schema, intervals=intervals)


def to_data(fitted: Fitted) -> Data:
    """Models share scalers, so those are listed once and go by their position."""
    models = [*fitted.ensemble.members, *(fitted.front or ())]
    scalers = list(
        dict.fromkeys([fitted.encoder, *(model.scaler for model in models if model.scaler)])
    )
    places = {scaler: place for place, scaler in enumerate(scalers)}

    def of_model(model: Model) -> Data:
        return {
            "scaler": model.scaler and places[model.scaler],
            "network": _of_network(model.network),
        }

    members = zip(fitted.ensemble.members, fitted.ensemble.shares, strict=True)
    return {
        **_of_schema(fitted.schema),
        "training_range": _of_record(fitted.training_range, _TRAINING_RANGE),
        "answer_limits": fitted.ensemble.limits,
        "scalers": list(map(_of_scaler, scalers)),
        "ensemble": [of_model(model) | {"share": share} for model, share in members],
        "front": fitted.front and list(map(of_model, fitted.front)),
        "class_factors": fitted.class_factors,
        "target_units": fitted.target_units,
        "background": fitted.background,
        "intervals": fitted.intervals and _of_intervals(fitted.intervals, fitted.schema),
        "label_classes": fitted.label_classes,
    }


def from_data(data: Data) -> Fitted:
    scalers = list(map(_scaler, data["scalers"]))

    def model(entry: Data) -> Model:
        return Model(
            None if entry["scaler"] is None else scalers[entry["scaler"]],
            _network(entry["network"]),
        )

    members = tuple(map(model, data["ensemble"]))
    return Fitted(
        schema := _schema(data),
        training_range=TrainingRange(*(data["training_range"][key] for key in _TRAINING_RANGE)),
        encoder=scalers[0],
        ensemble=Ensemble(
            members, tuple(entry["share"] for entry in data["ensemble"]), data["answer_limits"]
        ),
        class_factors=data["class_factors"],
        target_units=data["target_units"],
        front=data["front"] and list(map(model, data["front"])),
        background=data["background"],
        intervals=data["intervals"] and _intervals(data["intervals"], schema),
        label_classes=data["label_classes"],
    )


def _of_schema(schema: Schema) -> Data:
    columns = [
        _of_column(column) | {"flags_gaps": column.name in schema.flagged}
        for column in schema.columns
    ]
    return {"names": list(schema.names), "columns": columns, "left_out": schema.left_out}


def _schema(data: Data) -> Schema:
    flagged = tuple(entry["name"] for entry in data["columns"] if entry["flags_gaps"])
    return Schema(
        tuple(data["names"]), tuple(map(_column, data["columns"])), flagged, data["left_out"]
    )


def _of_intervals(intervals: Intervals, models_schema: Schema) -> Data:
    def of_target(errors: ErrorModel) -> Data:
        assert errors.log_size.scaler
        log_size = {
            "scaler": _of_scaler(errors.log_size.scaler),
            "network": _of_network(errors.log_size.network),
        }
        return _of_record(errors, _ERROR_MODEL) | {"log_size": log_size}

    schema = None if intervals.schema is models_schema else _of_schema(intervals.schema)
    return {
        "schema": schema,
        "units": intervals.units,
        "targets": list(map(of_target, intervals.of_targets)),
    }


def _intervals(data: Data, models_schema: Schema) -> Intervals:
    def of_target(entry: Data) -> ErrorModel:
        entry = entry | {
            "log_size": Model(
                _scaler(entry["log_size"]["scaler"]), _network(entry["log_size"]["network"])
            )
        }
        return ErrorModel(*(entry[key] for key in _ERROR_MODEL))

    schema = _schema(data["schema"]) if data["schema"] else models_schema
    return Intervals(schema, data["units"], tuple(map(of_target, data["targets"])))


def _of_record(record: Any, keys: tuple[str, ...]) -> Data:
    return dict(zip(keys, (getattr(record, field) for field in record.__match_args__), strict=True))


def _of_column(column: Column) -> Data:
    kind, keys = next(
        (kind, keys) for kind, (known, keys) in _COLUMNS.items() if known is type(column)
    )
    entry: Data = {"kind": kind} | _of_record(column, keys)
    entry |= {key: _of_column(entry[key]) for key in _INNER_COLUMNS if key in entry}
    if column.kind in _SPELLINGS:
        entry["spelling"] = _of_record(entry["spelling"], _SPELLINGS[column.kind][1])
    if (known := entry.pop("vocabulary", None)) is not None:
        entry |= {
            "hashes": known.hashes,
            "texts": known.texts_for_a_file,
            "is_private": known.is_private,
        }
    return entry


def _column(entry: Data) -> Column:
    if entry["kind"] in _SPELLINGS:
        kind, keys = _SPELLINGS[entry["kind"]]
        entry = entry | {"spelling": kind(*(entry["spelling"][key] for key in keys))}
    entry = entry | {key: _column(entry[key]) for key in _INNER_COLUMNS if key in entry}
    if "hashes" in entry:
        entry = entry | {
            "vocabulary": Vocabulary(entry["hashes"], entry["texts"], entry["is_private"])
        }
    kind, keys = _COLUMNS[entry["kind"]]
    return kind(*(entry[key] for key in keys))


def _of_scaler(scaler: Scaler) -> Data:
    pieces = scaler.pieces and _of_record(scaler.pieces, _PIECES)
    return {"fill": scaler.fill, "centre": scaler.centre, "scale": scaler.scale, "pieces": pieces}


def _scaler(entry: Data) -> Scaler:
    pieces = entry["pieces"] and PiecewiseLinear(*(entry["pieces"][key] for key in _PIECES))
    return Scaler(entry["fill"], entry["centre"], entry["scale"], pieces)


def _of_network(network: Network | Stack) -> Data:
    if isinstance(network, Stack):
        bases, meta = [_of_reader(base) for base in network.bases], _of_reader(network.meta)
        return {
            "n_inputs": network.n_inputs,
            "bases": bases,
            "meta": meta,
            "averages_logits": network.averaged,
        }
    layers = [
        {"kind": layer.kind} | asdict(layer) for layer in network.layers
    ]  # whose settings have Keras's names
    return {
        "n_inputs": network.n_inputs,
        "layers": layers,
        "output": network.output,
        "weights": network.weights,
    }


def _of_reader(reader: Reader) -> Data:
    return {"reads": reader.inputs, "network": _of_network(reader.network)}


def _network(entry: Data) -> Any:
    if "bases" in entry:
        *bases, meta = (
            Reader(each["reads"], _network(each["network"]))
            for each in (*entry["bases"], entry["meta"])
        )
        return Stack(entry["n_inputs"], tuple(bases), meta, entry["averages_logits"])
    layers = (
        LAYERS[each["kind"]](**{key: each[key] for key in each.keys() - {"kind"}})
        for each in entry["layers"]
    )
    return Network(entry["n_inputs"], tuple(layers), entry["output"], entry["weights"])
