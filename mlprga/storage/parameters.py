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
_MAY_BE_CODE = "scoring_"  # among the attributes; any parameter may be


@dataclass(frozen=True)
class NotSaved:
    """Stands where a parameter was code, such as a splitter or a scorer. `fit` refuses it."""

    was: str


def to_data(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Those that are data, and a description of each of the others."""
    data, descriptions = {}, {}
    for name, value in values.items():
        plain = _plain(name, value)
        try:
            if name == _MAY_BE_CODE or not name.endswith("_"):
                to_json(plain, [])
            data[name] = plain
        except TypeError:
            descriptions[name] = value.was if isinstance(value, NotSaved) else repr(value)
    return data, descriptions


def from_data(data: Mapping[str, Any], descriptions: Mapping[str, str]) -> dict[str, Any]:
    values = {name: _restored(name, value) for name, value in data.items()}
    return values | {name: NotSaved(description) for name, description in descriptions.items()}


def _plain(name: str, value: Any) -> Any:
    if name == "space" and isinstance(value, Mapping):
        return {
            "preset": preset_of(value).name,
            "entries": {str(key): _of_entry(each) for key, each in value.items()},
        }
    if name == "logbook_":
        return {"header": value.header, "rows": list(value)}
    if name == "algorithm" and isinstance(value, Screened):
        return {
            "name": "screened",
            "settings": vars(value) | {"algorithm": _plain(name, value.algorithm)},
        }
    for known, algorithm in ALGORITHMS.items() if name == "algorithm" else ():
        if type(value) is type(algorithm):
            return {"name": known, "settings": asdict(value)}
    return value


def _restored(name: str, value: Any) -> Any:
    if name == "space" and isinstance(value, dict):
        entries = {key: restored_entry(each) for key, each in value["entries"].items()}
        return PRESETS[value["preset"]].marked(entries) if value["preset"] in PRESETS else entries
    if name == "logbook_":
        logbook = Logbook()
        logbook.header = value["header"]
        logbook.extend(value["rows"])
        return logbook
    if name == "algorithm" and isinstance(value, dict) and value["name"] == "screened":
        return Screened(
            **value["settings"] | {"algorithm": _restored(name, value["settings"]["algorithm"])}
        )
    if name == "algorithm" and isinstance(value, dict):
        return replace(ALGORITHMS[value["name"]], **value["settings"])
    return value


def _of_entry(entry: Any) -> Any:
    if isinstance(entry, list | tuple):
        return type(entry)(map(_of_entry, entry))
    if isinstance(entry, Choice):
        return {"kind": "choice", "options": [_of_entry(option) for option in entry.options]}
    for name, kind in _RANGES.items():
        if isinstance(entry, kind):
            return {"kind": name, "low": entry.low, "high": entry.high, "log": entry.log}
    return entry


def restored_entry(entry: Any) -> Any:
    """One value of a space."""
    if isinstance(entry, list | tuple):
        return type(entry)(map(restored_entry, entry))
    if not isinstance(entry, dict):
        return entry
    if entry["kind"] == "choice":
        return Choice([restored_entry(option) for option in entry["options"]])
    return _RANGES[entry["kind"]](entry["low"], entry["high"], entry["log"])
