"""Reading the rows that a fitted model is asked about."""

from typing import Any, NamedTuple

from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.conventions import Conventions
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.encodings.novelty import NewRows, compare_with_training

_OF_A_DATAFRAME = Conventions()


class ParsedRows(NamedTuple):
    """Rows that have been read for one model. Its methods that predict take this in place of X.

    The command line thus reads a file once, and warns once, for several kinds of answer.
    """

    rows: NewRows
    conventions: Conventions  # by which their cells were read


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
    frame = fitted.schema.named(as_frame(X), type(estimator).__name__)
    # Fortran order, since all that follows goes column by column.
    encoded = fitted.schema.read(frame, conventions, order="F")
    rows = compare_with_training(frame, encoded, fitted.schema, fitted.training_range)
    if warns:
        rows.warn()
    return ParsedRows(rows, conventions)
