"""What a fitted estimator predicts with, to and from the plain data of docs/reference/formats.md.

Each key of the file is spelt out here beside the field that it holds, so that classes and fields
can be renamed freely. Every `_write_` function has a `_read_` function that undoes it.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from mlprga.inspection.count_intervals import CountIntervals
from mlprga.inspection.intervals import ErrorModel, Intervals
from mlprga.networks.layers import LAYERS
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.stack import Stack, SubsetNetwork
from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.columns.dates import DateSpelling
from mlprga.tables.columns.exposure import ExposureSource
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
_COUNT_INTERVALS = ("linear", "quadratic")
_TRAINING_RANGE = ("lowest", "highest", "n_gaps", "n_rows")
_PIECES = ("source", "slope", "start", "gain", "shift")


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that an estimator needs to answer for new rows. They pass the first four in turn."""

    schema: Schema  # from cells to a matrix
    training_range: TrainingRange  # that the matrix is compared with, and held within
    encoder: Scaler  # on to `encode(X)`
    ensemble: Ensemble  # on to probabilities, or standardised values
    class_factors: np.ndarray | None = None  # that multiply probabilities, to choose a class
    target_units: Units | None = None
    front: list[Model] | None = None  # the models of `pareto_front_`
    background: np.ndarray | None = None  # made-up rows of `encode(X)`, for `explain`
    intervals: Intervals | CountIntervals | None = None
    exposure: ExposureSource | None = None  # if the ensemble gives rates, to be multiplied by one
    label_classes: np.ndarray | None = None  # the two values that each of several labels has
    # How the training file was laid out, if `mlprga fit` made the model. Only the commands read it.
    file_layout: Data = field(default_factory=dict)

    def with_spellings_of(self, other: Schema) -> "Fitted":
        """Return the same model, reading numbers and dates as they are written for `other`."""
        schema = self.schema.spelt_as(other)
        if not isinstance(self.intervals, Intervals):
            return replace(self, schema=schema)
        own = self.intervals.schema
        of_intervals = schema if own is self.schema else own.spelt_as(other)
        return replace(self, schema=schema, intervals=replace(self.intervals, schema=of_intervals))


def write_fitted(fitted: Fitted) -> Data:
    """Return the file's section "fitted". Models may have one scaler, so each is listed once."""
    models = [*fitted.ensemble.members, *(fitted.front or ())]
    scalers = dict.fromkeys([fitted.encoder, *(model.scaler for model in models if model.scaler)])
    positions = {scaler: position for position, scaler in enumerate(scalers)}

    def write_model(model: Model) -> Data:
        scaler = model.scaler and positions[model.scaler]
        return {"scaler": scaler, "network": _write_network_or_stack(model.network)}

    members = zip(fitted.ensemble.members, fitted.ensemble.shares, strict=True)
    return {
        **_write_schema(fitted.schema),
        "training_range": _write_record(fitted.training_range, _TRAINING_RANGE),
        "answer_limits": fitted.ensemble.limits,
        "scalers": list(map(_write_scaler, scalers)),
        "ensemble": [write_model(model) | {"share": weight} for model, weight in members],
        "front": fitted.front and list(map(write_model, fitted.front)),
        "class_factors": fitted.class_factors,
        "target_units": fitted.target_units,
        "background": fitted.background,
        "intervals": fitted.intervals and _write_intervals(fitted.intervals, fitted.schema),
        "label_classes": fitted.label_classes,
        "exposure": fitted.exposure and _write_exposure(fitted.exposure),
    }


def read_fitted(data: Data) -> Fitted:
    """Undo `write_fitted`."""
    schema = _read_schema(data)
    scalers = list(map(_read_scaler, data["scalers"]))

    def read_model(entry: Data) -> Model:
        scaler = None if entry["scaler"] is None else scalers[entry["scaler"]]
        return Model(scaler, _read_network_or_stack(entry["network"]))

    members = tuple(map(read_model, data["ensemble"]))
    weights = tuple(entry["share"] for entry in data["ensemble"])
    return Fitted(
        schema=schema,
        training_range=_read_record(data["training_range"], TrainingRange, _TRAINING_RANGE),
        encoder=scalers[0],
        ensemble=Ensemble(members, weights, data["answer_limits"]),
        class_factors=data["class_factors"],
        target_units=data["target_units"],
        front=data["front"] and list(map(read_model, data["front"])),
        background=data["background"],
        intervals=data["intervals"] and _read_intervals(data["intervals"], schema),
        label_classes=data["label_classes"],
        exposure=_read_exposure(data["exposure"]) if data.get("exposure") else None,
    )


def _write_record(record: Any, keys: tuple[str, ...]) -> Data:
    """Return the fields of a dataclass or a named tuple, in their order, under these keys."""
    return dict(zip(keys, (getattr(record, name) for name in record.__match_args__), strict=True))


def _read_record(entry: Data, kind: Any, keys: tuple[str, ...]) -> Any:
    return kind(*(entry[key] for key in keys))


def _write_schema(schema: Schema) -> Data:
    columns = [
        _write_column(column) | {"flags_gaps": column.name in schema.flagged}
        for column in schema.columns
    ]
    return {"names": list(schema.names), "columns": columns, "left_out": schema.left_out}


def _read_schema(data: Data) -> Schema:
    columns = tuple(map(_read_column, data["columns"]))
    flagged = tuple(entry["name"] for entry in data["columns"] if entry["flags_gaps"])
    return Schema(tuple(data["names"]), columns, flagged, data["left_out"])


def _write_column(column: Column) -> Data:
    kind = next(kind for kind, (known, _) in _COLUMNS.items() if known is type(column))
    entry: Data = {"kind": kind} | _write_record(column, _COLUMNS[kind][1])
    entry |= {key: _write_column(entry[key]) for key in _INNER_COLUMNS if key in entry}
    if kind in _SPELLINGS:
        entry["spelling"] = _write_record(entry["spelling"], _SPELLINGS[kind][1])
    if "vocabulary" in entry:
        vocabulary = entry.pop("vocabulary")
        entry |= {
            "hashes": vocabulary.hashes,
            "texts": vocabulary.texts_for_a_file,
            "is_private": vocabulary.is_private,
        }
    return entry


def _read_column(entry: Data) -> Column:
    entry = entry | {key: _read_column(entry[key]) for key in _INNER_COLUMNS if key in entry}
    if entry["kind"] in _SPELLINGS:
        entry["spelling"] = _read_record(entry["spelling"], *_SPELLINGS[entry["kind"]])
    if "hashes" in entry:
        entry["vocabulary"] = Vocabulary(entry["hashes"], entry["texts"], entry["is_private"])
    return _read_record(entry, *_COLUMNS[entry["kind"]])


def _write_exposure(source: ExposureSource) -> Data:
    spelling = _write_record(source.spelling, _SPELLINGS["number"][1])
    return {"column": source.column, "spelling": spelling, "factor": source.factor}


def _read_exposure(entry: Data) -> ExposureSource:
    spelling = _read_record(entry["spelling"], *_SPELLINGS["number"])
    return ExposureSource(entry["column"], spelling, entry["factor"])


def _write_intervals(intervals: Intervals | CountIntervals, models_schema: Schema) -> Data:
    if isinstance(intervals, CountIntervals):
        return {"dispersion": _write_record(intervals, _COUNT_INTERVALS)}
    return {
        "schema": None if intervals.schema is models_schema else _write_schema(intervals.schema),
        "units": intervals.units,
        "targets": list(map(_write_error_model, intervals.of_targets)),
    }


def _read_intervals(data: Data, models_schema: Schema) -> Intervals | CountIntervals:
    if "dispersion" in data:
        return _read_record(data["dispersion"], CountIntervals, _COUNT_INTERVALS)
    schema = _read_schema(data["schema"]) if data["schema"] else models_schema
    return Intervals(schema, data["units"], tuple(map(_read_error_model, data["targets"])))


def _write_error_model(errors: ErrorModel) -> Data:
    assert errors.log_size.scaler
    log_size = {
        "scaler": _write_scaler(errors.log_size.scaler),
        "network": _write_network_or_stack(errors.log_size.network),
    }
    return _write_record(errors, _ERROR_MODEL) | {"log_size": log_size}


def _read_error_model(entry: Data) -> ErrorModel:
    saved = entry["log_size"]
    log_size = Model(_read_scaler(saved["scaler"]), _read_network(saved["network"]))
    return _read_record(entry | {"log_size": log_size}, ErrorModel, _ERROR_MODEL)


def _write_scaler(scaler: Scaler) -> Data:
    pieces = scaler.pieces and _write_record(scaler.pieces, _PIECES)
    entry = {"fill": scaler.fill, "centre": scaler.centre, "scale": scaler.scale, "pieces": pieces}
    return entry | {"mixing": scaler.mixing} if scaler.n_mixed else entry


def _read_scaler(entry: Data) -> Scaler:
    pieces = entry["pieces"] and _read_record(entry["pieces"], PiecewiseLinear, _PIECES)
    return Scaler(entry["fill"], entry["centre"], entry["scale"], pieces, entry.get("mixing"))


def _write_network_or_stack(network: Network | Stack) -> Data:
    if not isinstance(network, Stack):
        return _write_network(network)
    *bases, meta = (
        {"reads": part.inputs, "network": _write_network(part.network)}
        for part in (*network.bases, network.meta)
    )
    return {
        "n_inputs": network.n_inputs,
        "bases": bases,
        "meta": meta,
        "averages_logits": network.averaged,
    }


def _read_network_or_stack(entry: Data) -> Network | Stack:
    if "bases" not in entry:
        return _read_network(entry)
    *bases, meta = (
        SubsetNetwork(part["reads"], _read_network(part["network"]))
        for part in (*entry["bases"], entry["meta"])
    )
    return Stack(entry["n_inputs"], tuple(bases), meta, entry["averages_logits"])


def _write_network(network: Network) -> Data:
    """A layer's settings go under the names of its fields, which are Keras's."""
    return {
        "n_inputs": network.n_inputs,
        "layers": [{"kind": layer.kind} | asdict(layer) for layer in network.layers],
        "output": network.output,
        "weights": network.weights,
    }


def _read_network(entry: Data) -> Network:
    layers = tuple(
        LAYERS[layer["kind"]](**{key: value for key, value in layer.items() if key != "kind"})
        for layer in entry["layers"]
    )
    return Network(entry["n_inputs"], layers, entry["output"], entry["weights"])
