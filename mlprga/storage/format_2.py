"""Turning the plain data of a model file of format 2 into that of format 3. Ordinary rows keep their answers."""

from typing import Any

import numpy as np

from mlprga.tables.columns.categories import MOST_CATEGORIES
from mlprga.tables.columns.vocabulary import Vocabulary

Data = dict[str, Any]

_MANY_ROWS = 1000  # in place of counts that the file lacks: a column that was blank in all of them is never remarked on


def converted(document: Data) -> Data:
    fitted = document["fitted"]
    # Only in the default space does the lack of a flag show that a column had no gaps.
    seen = _training_range(fitted, flags_all_gaps=document["parameters"].get("space") == "default")
    intervals = fitted.get("intervals")
    if intervals and intervals["schema"]:
        intervals = intervals | {"schema": _schema(intervals["schema"])}
    absent = dict.fromkeys(["background", "label_classes", "answer_limits"])
    return document | {
        "fitted": absent | _schema(fitted) | {"intervals": intervals, "training_range": seen}
    }


def _schema(schema: Data) -> Data:
    return schema | {"columns": list(map(_column, schema["columns"]))}


def _column(column: Data, is_private: bool = False) -> Data:
    if column["kind"] == "number":
        return column | {
            "spelling": column["spelling"] | {"is_abbreviated": False, "short_times": "h:mm"}
        }
    if column["kind"] == "many_categories":
        return column | {
            part: _column(column[part], is_private=True) for part in ("common", "every")
        }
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
    """As far as the file tells it: it has a plain number's mean and its largest size, but not its sign."""
    means = fitted["scalers"][0]["fill"]
    lowest, highest, n_gaps, first = (
        np.full_like(means, -np.inf),
        np.full_like(means, np.inf),
        [],
        0,
    )
    for column in fitted["columns"]:
        if column["kind"] == "number" and column["spelling"]["symbol"] == "":
            ends = (np.array([-1, 1]) * column["spelling"]["largest"] - column["origin"]) / column[
                "unit"
            ]
            lowest[first], highest[first] = (
                3 * ends - 2 * means[first]
            )  # with room for a trend in any column
        may_have_had_gaps = column["flags_gaps"] or not flags_all_gaps or column["kind"] == "text"
        n_gaps.append(_MANY_ROWS * column.get("had_gaps", may_have_had_gaps))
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
