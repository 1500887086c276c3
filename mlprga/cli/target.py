"""Reading the columns that `--target` names, as classes or as quantities."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import are_codes, are_yes_or_no
from mlprga.tables.columns.cells import GAPS, Texts, as_text, distinct_texts
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.numbers import WrittenNumbers, has_numbers, learn_numbers
from mlprga.tables.files.reading import find_column
from mlprga.tables.limits import MOST_CLASSES, check_limit

_MOST_NUMBERED_CLASSES = 20  # more different numbers than this are a quantity
_SHARE_OF_A_CLASS = 0.05  # of the rows; a rarer "NA" is more likely a label that is missing
_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,17}"  # as Python writes it, and sure to fit in 64 bits


class TargetColumns(NamedTuple):
    y: Any  # a Series, or a DataFrame of several targets
    is_regression: bool


def read_target_columns(
    frame: pd.DataFrame, task: str | None, coded: list[Any], context: Context
) -> TargetColumns:
    """Read each column of `frame` as a target.

    `task` is the value of --task; for None, the cells decide. `coded` are the columns that
    --categories names, whose numbers are classes.
    """
    targets = [_read_one(values, task, name in coded, context) for name, values in frame.items()]
    if len(targets) == 1:
        return targets[0]
    # Several labels have two values each. Beside a quantity, or with more values than two, whole
    # numbers are quantities too.
    is_undecided = task is None and not set(frame) & set(coded)
    if is_undecided and any(each.is_regression or each.y.nunique() > 2 for each in targets):
        if not all(has_numbers(each.y) for each in targets):
            raise ValueError(
                "Several targets must be all quantities, or all labels with the same two values. "
                "Fit each alone."
            )
        return read_target_columns(frame, "regression", coded, context)
    return TargetColumns(pd.concat([each.y for each in targets], axis=1), targets[0].is_regression)


def _read_one(
    values: pd.Series, task: str | None, is_coded: bool, context: Context
) -> TargetColumns:
    is_undecided = task is None and not is_coded
    if task == "regression" or (is_undecided and _looks_like_quantity(values, context)):
        numbers = pd.Series(learn_numbers(values, context)[0], values.index, name=values.name)
        return TargetColumns(numbers, is_regression=True)
    return TargetColumns(_labels(values, is_coded), is_regression=False)


def _looks_like_quantity(values: pd.Series, context: Context) -> bool:
    """Tell whether a column has many different numbers, or fractions among more than two."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    texts = Texts.of(values)  # the distinct ones
    if len(texts) <= 2:
        return False
    if not has_numbers(values):
        is_number = WrittenNumbers(texts).is_number
        if not is_number.all():
            # Among many numbers, a word is a stray cell. Reading them as numbers will name it.
            return bool(is_number.sum() > _MOST_NUMBERED_CLASSES)
    if len(texts) > _MOST_NUMBERED_CLASSES:
        return True
    return bool((learn_numbers(values, context)[0] % 1 > 0).any())


def _labels(values: pd.Series, is_coded: bool) -> pd.Series:
    """Return a column's cells as class labels, with None for a gap.

    Labels stay as they were written, such as 1.10, 007 or 1E5. They become whole numbers only if
    Python would write every one of them the same way.
    """
    if has_numbers(values) and not (values.astype(float) % 1 > 0).any():
        return values
    codes, texts = distinct_texts(values)
    classes = [text for text in texts if text not in GAPS]
    check_limit(len(set(classes)), MOST_CLASSES, "classes")
    if "NA" in texts and (is_coded or _is_na_a_class(classes, codes == texts.index("NA"))):
        classes.append("NA")
        if not is_coded:
            warnings.warn(
                "'NA' is taken for a class. If it means no label, remove those rows.", stacklevel=1
            )
    if all(re.fullmatch(_PLAIN_INTEGER, text) for text in classes):
        labels: dict[str, int | str] = {text: int(text) for text in classes}
    else:
        as_written = values.astype(object).groupby(codes).first().astype(str).str.strip()
        code_of = {text: code for code, text in enumerate(texts)}
        labels = {text: as_written[code_of[text]] for text in classes}
    by_code = np.array([*map(labels.get, texts), None], object)  # a gap's code is -1
    return pd.Series(by_code[codes], values.index, name=values.name).infer_objects()


def _is_na_a_class(other_classes: list[str], is_na: np.ndarray) -> bool:
    """Tell whether "NA" is a class, as for North America, and not a label that is missing."""
    if are_yes_or_no(other_classes) or all(text.isdigit() for text in other_classes):
        return False
    return are_codes(other_classes) or is_na.mean() >= _SHARE_OF_A_CLASS


def positive_class(name: str | None, target: TargetColumns) -> Any:
    """Return the label that is written as `name`, or else the default for `target`.

    Several labels in words other than yes and no have the rarer word for their default. Otherwise
    it is None, which leaves the choice to the task.
    """
    if not name and (target.is_regression or target.y.ndim == 1):
        return None
    counts = pd.Series(np.ravel(target.y.astype(object)), dtype=object).value_counts()
    if name:  # one that is no label is refused later, with a list of the labels
        return next((label for label in counts.index if as_text(label) == name), name)
    if are_yes_or_no(map(as_text, counts.index)) or not isinstance(counts.index[0], str):
        return None
    return counts.idxmin()


def exposure_named(text: str, frame: pd.DataFrame) -> Any:
    """Return the column that --exposure names; or, if there is none, the number that it is."""
    try:
        return find_column(frame, text)
    except ValueError:
        if re.fullmatch(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", text):
            return float(text)
        raise


def describe_target(target: TargetColumns, is_assumed: bool, has_exposure: bool) -> str:
    """Say how many rows there are, what is predicted, and whether the task `is_assumed`."""
    y = target.y
    names = ", ".join(map(repr, y.columns if y.ndim > 1 else [y.name]))
    if has_exposure:
        task = "a count over an exposure"
    elif target.is_regression:
        task = "regression"
    elif y.ndim > 1:
        task = "multi-label classification"
    else:
        task = f"classification into {y.nunique()} classes"
    remark = " (assumed; --task changes it)" if is_assumed else ""
    return f"{len(y):,} rows. Predicting {names}: {task}{remark}."
