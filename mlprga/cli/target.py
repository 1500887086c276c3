"""The columns that `--target` names, as classes or as quantities."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import are_codes, are_yes_or_no
from mlprga.tables.columns.cells import GAPS, Texts, distinct_texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.numbers import WrittenNumbers, has_numbers, learn_numbers
from mlprga.tables.limits import MOST_CLASSES, check_limit

_MOST_NUMBERED_CLASSES = 20
_SHARE_OF_A_CLASS = 0.05  # of the rows; a rarer "NA" is more likely a label that is missing


def read_targets(
    frame: pd.DataFrame, task: str | None, coded: list[Any], context: Context
) -> tuple[Any, bool]:
    """A Series, or for several a DataFrame; and whether they are quantities. `coded` are named by --categories."""
    found = [_read_target(values, task, name in coded, context) for name, values in frame.items()]
    if len(found) == 1:
        return found[0]
    # Labels have two values each. Beside a quantity, or with more, whole numbers are quantities too.
    if (
        task is None
        and not set(frame) & set(coded)
        and any(is_quantity or y.nunique() > 2 for y, is_quantity in found)
    ):
        if not all(has_numbers(y) for y, _ in found):
            raise ValueError(
                "Several targets must be all quantities, or all labels with the same two values. Fit each alone."
            )
        found = [_read_target(values, "regression", False, context) for _, values in frame.items()]
    return pd.concat([y for y, _ in found], axis=1), found[0][1]


def _read_target(
    values: pd.Series, task: str | None, is_coded: bool, context: Context
) -> tuple[pd.Series, bool]:
    if task == "regression" or (
        task is None and not is_coded and _looks_like_quantity(values, context)
    ):
        return pd.Series(learn_numbers(values, context)[0], values.index, name=values.name), True
    return _labels(values, is_coded), False


def _looks_like_quantity(values: pd.Series, context: Context) -> bool:
    if isinstance(values.dtype, pd.CategoricalDtype) or len(texts := Texts.of(values)) <= 2:
        return False
    if not has_numbers(values) and not (is_number := WrittenNumbers(texts).is_number).all():
        return bool(is_number.sum() > _MOST_NUMBERED_CLASSES)  # reading it will name the stray cell
    return len(texts) > _MOST_NUMBERED_CLASSES or bool(
        (learn_numbers(values, context)[0] % 1 > 0).any()
    )


def _labels(values: pd.Series, is_coded: bool) -> pd.Series:
    """As they were written. They become whole numbers only if that is how Python writes them too."""
    if has_numbers(values) and not (values.astype(float) % 1 > 0).any():
        return values
    codes, texts = distinct_texts(values)
    check_limit(len(set(texts) - set(GAPS)), MOST_CLASSES, "classes")
    named = [text for text in texts if text not in GAPS]
    if "NA" in texts and (
        is_coded or _is_a_class(named, float(np.mean(codes == texts.index("NA"))))
    ):
        named.append("NA")
        if not is_coded:
            warnings.warn(
                "'NA' is taken for a class. If it means no label, remove those rows.", stacklevel=1
            )
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in named):
        labels: dict[str, int | str] = {text: int(text) for text in named}
    else:  # such as 1.10, 007, 1E5, or more digits than a 64-bit number is sure to hold
        as_written = values.astype(object).groupby(codes).first().astype(str).str.strip()
        places = {text: place for place, text in enumerate(texts)}
        labels = {text: as_written[places[text]] for text in named}
    by_code = np.array([*map(labels.get, texts), None], object)
    return pd.Series(by_code[codes], values.index, name=values.name).infer_objects()


def _is_a_class(others: list[str], share: float) -> bool:
    if are_yes_or_no(others) or all(text.isdigit() for text in others):
        return False
    return are_codes(others) or share >= _SHARE_OF_A_CLASS
