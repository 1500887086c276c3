"""Reading the rows that a fitted model is asked about."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.exposure import read_exposure
from mlprga.tables.columns.frames import as_frame, is_unnamed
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


def exposure_of(parsed: ParsedRows, exposure: Any, fitted: Fitted) -> np.ndarray:
    """Return what each row's answer is to be multiplied by: its exposure, or 1 if there is none."""
    if fitted.exposure:
        context = Context(parsed.whole, parsed.conventions)
        return read_exposure(exposure, parsed.whole, fitted.exposure, context)
    if exposure is not None:
        raise ValueError("This model was trained without an exposure, so it cannot take one.")
    return np.ones(len(parsed.whole))
