"""Turning a model file's plain data from format 2 into format 3. Usual rows keep their answers."""

from typing import Any

import numpy as np

from mlprga.tables.columns.categories import MOST_CATEGORIES
from mlprga.tables.columns.vocabulary import Vocabulary

Data = dict[str, Any]

# This stands in for counts of rows and gaps, which the file lacks. If a column was blank in all of
# training's rows, its gaps are never remarked on.
_MANY_ROWS = 1000


def to_format_3(document: Data) -> Data:
    """Return the document with what format 3 has added, as far as the file tells it."""
    fitted = _without_penalties(document["fitted"])
    # Only in the default space does the lack of a flag show that a column had no gaps.
    seen = _training_range(fitted, flags_all_gaps=document["parameters"].get("space") == "default")
    intervals = fitted.get("intervals")
    if intervals and intervals["schema"]:
        intervals = intervals | {"schema": _schema(intervals["schema"])}
    may_be_absent = dict.fromkeys(["background", "label_classes", "answer_limits"])
    fitted = may_be_absent | _schema(fitted) | {"intervals": intervals, "training_range": seen}
    return document | {"fitted": fitted}


def _without_penalties(part: Any) -> Any:
    """Drop the `l1` and `l2` of every dense layer. They were always zero."""
    if isinstance(part, list):
        return list(map(_without_penalties, part))
    if not isinstance(part, dict):
        return part
    if part.get("kind") == "dense":
        return {"kind": "dense", "units": part["units"]}
    return {key: _without_penalties(value) for key, value in part.items()}


def _schema(schema: Data) -> Data:
    return schema | {"columns": list(map(_column, schema["columns"]))}


def _column(column: Data, is_private: bool = False) -> Data:
    if column["kind"] == "number":
        spelling = column["spelling"] | {"is_abbreviated": False, "short_times": "h:mm"}
        return column | {"spelling": spelling}
    if column["kind"] == "many_categories":
        parts = {name: _column(column[name], is_private=True) for name in ("common", "every")}
        return column | parts
    if column["kind"] != "category":
        return column
    texts = (*column["categories"], *(column["rare"] or ()))
    return column | {
        "hashes": Vocabulary.of(texts).hashes,
        "texts": texts,
        "is_private": is_private or len(texts) + column["has_rare"] > MOST_CATEGORIES,
        "n_categories": len(column["categories"]),
        "expects_new": column["has_rare"] and column["rare"] is None,
    }


def _training_range(fitted: Data, flags_all_gaps: bool) -> Data:
    """Guess training's range. The file has a plain number's mean and largest size, not its sign."""
    means = fitted["scalers"][0]["fill"]
    lowest = np.full_like(means, -np.inf)
    highest = np.full_like(means, np.inf)
    n_gaps = []
    first = 0  # of the column's inputs
    for column in fitted["columns"]:
        if column["kind"] == "number" and column["spelling"]["symbol"] == "":
            extremes = np.array([-1, 1]) * column["spelling"]["largest"]
            ends = (extremes - column["origin"]) / column["unit"]
            # Three times as far from the mean, which leaves room for a trend in any column.
            lowest[first], highest[first] = 3 * ends - 2 * means[first]
        may_have_had_gaps = column["flags_gaps"] or not flags_all_gaps or column["kind"] == "text"
        n_gaps.append(_MANY_ROWS if column.get("had_gaps", may_have_had_gaps) else 0)
        first += _n_inputs(column) + column["flags_gaps"]
    return {"lowest": lowest, "highest": highest, "n_gaps": np.array(n_gaps), "n_rows": _MANY_ROWS}


def _n_inputs(column: Data) -> int:
    if column["kind"] == "category":
        width = len(column["categories"]) + column["has_rare"]
        return 1 if width == 2 else width
    if column["kind"] == "many_categories":
        return _n_inputs(column["common"]) + len(column["labels"])
    if column["kind"] == "sparse":
        return len(column["kept"]) + len(column["labels"])
    return 1 + len(column.get("parts", ())) + len(column.get("labels", ()))
