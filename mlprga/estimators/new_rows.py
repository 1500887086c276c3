"""Reading the rows that a fitted model is asked about."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.categories import GAP, CategoricalColumn, all_categories
from mlprga.tables.columns.cells import distinct_texts
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.dates import read_dates
from mlprga.tables.columns.exposure import read_exposure
from mlprga.tables.columns.frames import as_frame, is_unnamed
from mlprga.tables.columns.kinds import DateColumn, NumberColumn
from mlprga.tables.columns.numbers import read_numbers
from mlprga.tables.encodings.novelty import NewRows, compare_with_training

_OF_A_DATAFRAME = Conventions()


class ParsedRows(NamedTuple):
    """Rows that have been read for one model. Its methods that predict take this in place of X.

    The command line thus reads a file once, and warns once, for several kinds of answer.
    """

    rows: NewRows
    conventions: Conventions  # by which their cells were read
    whole: pd.DataFrame  # with the columns that are no inputs, such as an exposure


def parse_rows(
    fitted: Fitted,
    X: Any,
    estimator: Any,
    conventions: Conventions = _OF_A_DATAFRAME,
    warns: bool = True,
) -> ParsedRows:
    """Read X as the model's training table was read, and compare it with that.

    With `warns`, one warning names the columns that are unlike training's. An error about X's shape
    names the `estimator`, as scikit-learn's do.
    """
    given = as_frame(X)
    frame = fitted.schema.named(given, type(estimator).__name__)
    # Fortran order, since all that follows goes column by column.
    encoded = fitted.schema.read(frame, conventions, order="F")
    rows = compare_with_training(frame, encoded, fitted.schema, fitted.training_range)
    if warns:
        rows.warn()
    goes_by_position = is_unnamed(tuple(given.columns)) or is_unnamed(fitted.schema.names)
    return ParsedRows(rows, conventions, whole=frame if goes_by_position else given)


def typed_columns(parsed: ParsedRows, fitted: Fitted) -> pd.DataFrame:
    """Return the numbers, dates and categories that the model reads, as it has read them."""
    frame = parsed.rows.frame
    context = Context(frame, parsed.conventions)
    columns: dict[Any, Any] = {}
    for column in fitted.schema.columns:
        cells = frame[column.name]
        if isinstance(column, NumberColumn):
            columns[column.name] = read_numbers(cells, column.spelling, context)
        elif isinstance(column, DateColumn):
            columns[column.name] = read_dates(cells, column.spelling, context).to_numpy()
        elif isinstance(column, CategoricalColumn):
            codes, texts = distinct_texts(cells)
            values = np.array([*texts, None], object)[codes]
            values[all_categories(column).positions(cells) == GAP] = None
            columns[column.name] = pd.Categorical(values)
    return pd.DataFrame(columns, frame.index)


def exposure_of(parsed: ParsedRows, exposure: Any, fitted: Fitted) -> np.ndarray:
    """Return what each row's answer is to be multiplied by: its exposure, or 1 if there is none."""
    if fitted.exposure:
        context = Context(parsed.whole, parsed.conventions)
        return read_exposure(exposure, parsed.whole, fitted.exposure, context)
    if exposure is not None:
        raise ValueError("This model was trained without an exposure, so it cannot take one.")
    return np.ones(len(parsed.whole))
