"""What each fit leaves for an ensemble: its validation predictions, and its weights."""

import json
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from math import floor
from typing import Any, NamedTuple

import keras
import numpy as np

from mlprga.tuner import directory
from mlprga.tuner.arrays import as_arrays, n_rows, take
from mlprga.tuner.compiled.data import USUAL_BATCH_SIZE, Predicted, TensorNames, in_order

# With more predicted numbers than this, a fit keeps none.
_MOST_CELLS = 2**21
# Predicting keeps no values for a backward pass, so it has room for several training batches.
_BATCHES_AT_ONCE = 4


class KeptFit(NamedTuple):
    """One fit of a trial, at its best epoch."""

    predicted: Predicted | None = None
    weights: list[np.ndarray] | None = None  # unless the trial's checkpoint has them
    # Only where the user's code may give each trial other data, or compiles the model:
    rows: str | None = None  # a description of the validation rows
    compile_config: dict[str, Any] | None = None


def write_fit(fit: KeptFit, trial_dir: str, number: int) -> None:
    lists = {"weights": fit.weights or []}
    if fit.predicted:
        targets, outputs, row_weights = fit.predicted
        lists |= {"targets": targets, "outputs": outputs, "row_weights": [row_weights]}
    text = json.dumps({"rows": fit.rows, "compile_config": fit.compile_config}, default=str)
    directory.write_arrays(lists, text, _path(trial_dir, number))


def read_fits(trial_dir: str) -> list[KeptFit]:
    """A trial's fits, by fold and within a fold by execution. It may have kept none."""
    fits: list[KeptFit] = []
    while stored := directory.read_arrays(_path(trial_dir, len(fits))):
        lists, text = stored
        predicted = None
        if "outputs" in lists:
            predicted = Predicted(lists["targets"], lists["outputs"], *lists["row_weights"])
        fits.append(KeptFit(predicted, lists.get("weights"), **json.loads(text)))
    return fits


def _path(trial_dir: str, number: int) -> str:
    return f"{trial_dir}/fit_{number}.npz"


def has_fixed_validation_rows(arguments: dict[str, Any]) -> bool:
    """Whether these arguments of `fit` have validation rows that can be read once more.

    Reading a generator would take its batches from the next trial.
    """
    given = arguments["validation_data"]
    if given is None:
        return bool(arguments["validation_split"])
    return not isinstance(given, Iterator)


def joined(batches: Iterable[Predicted]) -> Predicted | None:
    """All the batches' rows in one, or None if they are none or too many."""
    kept = []
    n_cells = 0
    for batch in batches:
        n_cells += sum(output.size for output in batch.outputs)
        if n_cells > _MOST_CELLS:
            return None
        kept.append(batch)
    if not kept:
        return None
    return Predicted(
        [np.concatenate(each) for each in zip(*(batch.targets for batch in kept), strict=True)],
        [np.concatenate(each) for each in zip(*(batch.outputs for batch in kept), strict=True)],
        np.concatenate([batch.row_weights for batch in kept]),
    )


def predict_with_keras(
    model: keras.Model, weights: list[np.ndarray], arguments: dict[str, Any]
) -> Generator[Predicted, None, None]:
    """The outputs that a model gives with these weights, for the validation rows of its `fit`.

    The model is called eagerly, since tracing it would take longer than a single pass.
    """
    names = TensorNames.of(model).outputs
    own = model.get_weights()
    model.set_weights(weights)
    try:
        for batch in islice(_validation_batches(arguments), arguments["validation_steps"]):
            x, y, row_weights = keras.utils.unpack_x_y_sample_weight(batch)
            outputs = model(keras.tree.map_structure(_as_tensor, x), training=False)
            outputs = [_as_floats(each) for each in keras.tree.flatten(outputs)]
            targets = [_as_floats(each) for each in in_order(y, names, "y")]
            row_weights = np.ones(len(targets[0])) if row_weights is None else row_weights
            yield Predicted(targets, outputs, _as_floats(row_weights))
    finally:
        model.set_weights(own)


def _validation_batches(arguments: dict[str, Any]) -> Iterable[Any]:
    given = arguments["validation_data"]
    if isinstance(given, keras.utils.PyDataset):
        return (given[index] for index in range(len(given)))
    if given is not None and not isinstance(given, tuple | list):
        return given
    parts = given or (arguments["x"], arguments["y"], arguments["sample_weight"])
    data = [as_arrays(part) for part in parts if part is not None]
    rows = np.arange(n_rows(data))
    if given is None:  # Keras holds out the last rows
        rows = rows[floor(len(rows) * (1.0 - arguments["validation_split"])) :]
    size = arguments["validation_batch_size"] or arguments["batch_size"] or USUAL_BATCH_SIZE
    size *= 1 if arguments["validation_steps"] else _BATCHES_AT_ONCE
    return (take(data, rows[start : start + size]) for start in range(0, len(rows), size))


def _as_tensor(values: Any) -> Any:
    if hasattr(values, "to_numpy"):  # from pandas, whose columns may differ in type
        values = values.to_numpy("f4")
    return keras.ops.convert_to_tensor(values)


def _as_floats(values: Any) -> np.ndarray:
    is_tensor = keras.ops.is_tensor(values)
    return np.asarray(keras.ops.convert_to_numpy(values) if is_tensor else values, "f4")
