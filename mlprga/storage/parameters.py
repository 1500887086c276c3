"""An estimator's parameters and attributes, to and from plain data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from deap.tools import Logbook

from mlprga.evolution import ALGORITHMS, Screened
from mlprga.search.dimensions import Choice, Integer, Real
from mlprga.search.presets import PRESETS, preset_of
from mlprga.storage.values import to_json

_RANGES: dict[str, type[Real | Integer]] = {"real": Real, "integer": Integer}


@dataclass(frozen=True)
class NotSaved:
    """Stands where a parameter was code, such as a splitter or a scorer. `fit` refuses it."""

    was: str


def to_data(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return by name the values that are data, and a description of each that is code."""
    data = {}
    descriptions = {}
    for name, value in values.items():
        plain = _write_value(name, value)
        try:
            # Any parameter may be code. Of the attributes, only the one that repeats a parameter.
            if name == "scoring_" or not name.endswith("_"):
                to_json(plain, [])
            data[name] = plain
        except TypeError:
            descriptions[name] = value.was if isinstance(value, NotSaved) else repr(value)
    return data, descriptions


def from_data(data: Mapping[str, Any], descriptions: Mapping[str, str]) -> dict[str, Any]:
    """Undo `to_data`. What was code comes back as `NotSaved`."""
    values = {name: _read_value(name, value) for name, value in data.items()}
    return values | {name: NotSaved(description) for name, description in descriptions.items()}


def preset_equal_to(entries: Mapping[str, Any]) -> str | None:
    """Return the name of the preset whose space has just these saved entries, in this order."""
    space = [(name, _read_entry(entry)) for name, entry in entries.items()]
    equal = (name for name, preset in PRESETS.items() if list(preset.space.items()) == space)
    return next(equal, None)


def _write_value(name: str, value: Any) -> Any:
    if name == "space" and isinstance(value, Mapping):
        entries = {str(key): _write_entry(entry) for key, entry in value.items()}
        return {"preset": preset_of(value).name, "entries": entries}
    if name == "logbook_":
        return {"header": value.header, "rows": list(value)}
    return _write_algorithm(value) if name == "algorithm" else value


def _read_value(name: str, value: Any) -> Any:
    if name == "space" and isinstance(value, dict):
        entries = {key: _read_entry(entry) for key, entry in value["entries"].items()}
        return PRESETS[value["preset"]].marked(entries) if value["preset"] in PRESETS else entries
    if name == "logbook_":
        logbook = Logbook()
        logbook.header = value["header"]
        logbook.extend(value["rows"])
        return logbook
    return _read_algorithm(value) if name == "algorithm" else value


def _write_algorithm(algorithm: Any) -> Any:
    """Return a name, or an algorithm of the user's own class, as it is."""
    if isinstance(algorithm, Screened):
        settings = vars(algorithm) | {"algorithm": _write_algorithm(algorithm.algorithm)}
        return {"name": "screened", "settings": settings}
    for name, known in ALGORITHMS.items():
        if type(algorithm) is type(known):
            return {"name": name, "settings": asdict(algorithm)}
    return algorithm


def _read_algorithm(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    settings = saved["settings"]
    if saved["name"] == "screened":
        return Screened(**settings | {"algorithm": _read_algorithm(settings["algorithm"])})
    return replace(ALGORITHMS[saved["name"]], **settings)


def _write_entry(entry: Any) -> Any:
    """Return one value of a space as plain data: a range, a choice, a fixed value, or a list."""
    if isinstance(entry, list | tuple):
        return type(entry)(map(_write_entry, entry))
    if isinstance(entry, Choice):
        return {"kind": "choice", "options": [_write_entry(option) for option in entry.options]}
    for name, kind in _RANGES.items():
        if isinstance(entry, kind):
            return {"kind": name, "low": entry.low, "high": entry.high, "log": entry.log}
    return entry


def _read_entry(entry: Any) -> Any:
    if isinstance(entry, list | tuple):
        return type(entry)(map(_read_entry, entry))
    if not isinstance(entry, dict):
        return entry
    if entry["kind"] == "choice":
        return Choice([_read_entry(option) for option in entry["options"]])
    return _RANGES[entry["kind"]](entry["low"], entry["high"], entry["log"])
