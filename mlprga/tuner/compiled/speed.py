"""Whether Keras would train a model sooner than the engine.

The engine gives each model one core. Keras spreads one over all the cores, or a GPU, but pays more
for every step. Both times are estimated from the model's arithmetic, with rates that
`benchmarks/models.py large` measures. Nothing is timed during a search, so a seed repeats it.
"""

from functools import cache
from math import prod

from mlprga.kernels.declarations import BLOCK
from mlprga.kernels.tensors import count_blocks
from mlprga.networks.graph import Graph

# Seconds on one core, for each floating-point operation, weight and value of a training step.
_ENGINE_OPERATION = 1 / 75e9
_ENGINE_WEIGHT = 1.5e-9
_KERAS_OPERATION = 1 / 55e9
_KERAS_WEIGHT = 8e-9
_KERAS_VALUE = 4e-9
# Seconds that more cores do not shorten.
_KERAS_START = 1.0
_KERAS_STEP = 0.7e-3
_KERAS_SERIAL_STEP = 0.2e-3  # of a recurrent layer
# Keras gains less from each further core, and little in the small products of a recurrent layer.
_CORES_EXPONENT = 0.9
_RECURRENT_CORES_EXPONENT = 0.4
# These are assumed, for a modest card such as Colab's, and not measured.
_GPU_START = 5.0
_GPU_STEP = 3e-3
_GPU_OPERATION = 1 / 2e12


def is_keras_sooner(
    graph: Graph, batch_size: int, n_steps: float, n_cores: int, n_side_by_side: int
) -> bool:
    """Compare the two for `n_steps` of training, of which the engine runs so many at a time."""
    operations = 6 * graph.n_multiplications  # for a row: three products, of a × and a + each
    n_values = batch_size * sum(map(prod, graph.shapes))
    padded_size = count_blocks(batch_size) * BLOCK
    engine = operations * padded_size * _ENGINE_OPERATION + graph.n_weights * _ENGINE_WEIGHT

    work = operations * batch_size * _KERAS_OPERATION
    work += graph.n_weights * _KERAS_WEIGHT + n_values * _KERAS_VALUE
    waiting = _KERAS_STEP + graph.n_serial_steps * _KERAS_SERIAL_STEP
    exponent = _RECURRENT_CORES_EXPONENT if graph.n_serial_steps else _CORES_EXPONENT
    keras = _KERAS_START / n_steps + waiting + work / n_cores**exponent
    if keras_sees_a_gpu():
        keras = _GPU_START / n_steps + _GPU_STEP + operations * batch_size * _GPU_OPERATION
    return keras < engine / n_side_by_side


@cache
def keras_sees_a_gpu() -> bool:
    import tensorflow as tf  # the engine takes no model under another backend

    return bool(tf.config.get_visible_devices("GPU"))
