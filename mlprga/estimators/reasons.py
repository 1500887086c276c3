"""A model's Shapley values, as the table that `explain` returns."""

from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from mlprga.engines.threads import one_blas_thread
from mlprga.inspection.shapley import Explainer
from mlprga.search.progress import Progress
from mlprga.storage.fitted import Fitted

_ROWS_WORTH_A_BAR = 20


def shapley_table(
    fitted: Fitted,
    encoded: np.ndarray,
    background: np.ndarray | None,
    outputs: Any,
    verbose: int,
    n_threads: int,
) -> tuple[pd.DataFrame, list[float]]:
    """Return the Shapley values of these rows, and the base value of each of the model's outputs.

    `outputs` is the position of the output to explain, or one for each row. The table has all of
    training's columns, with zeros for those that the model does not read, and is in the target's
    own units. Without a `background`, rows are compared with training's means.
    """
    if background is None:
        background = fitted.encoder.transform(fitted.encoder.fill[None])
    explainer = Explainer(fitted.ensemble, background, fitted.schema.owners())
    output_of_row = np.broadcast_to(outputs, len(encoded))
    progress = Progress(len(encoded), verbose and len(encoded) > _ROWS_WORTH_A_BAR, "Explaining")
    values = []
    with one_blas_thread, closing(progress):
        each_row = explainer.each_row(encoded, n_threads)
        for of_row, output in zip(each_row, output_of_row, strict=True):
            values.append(of_row[:, output])
            progress.advance(1)
    mean, spread = fitted.target_units or (0.0, 1.0)
    spread = np.broadcast_to(spread, len(explainer.base_values))
    used = pd.Index([column.name for column in fitted.schema.columns], tupleize_cols=False)
    every = pd.Index(fitted.schema.names, tupleize_cols=False)
    table = pd.DataFrame(values * spread[outputs, None], columns=used)
    base_values = explainer.base_values * spread + mean
    return table.reindex(columns=every, fill_value=0.0), base_values.tolist()
