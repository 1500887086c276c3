"""Compiling and differentiating, which `keras.ops` lacks, on the TensorFlow and JAX backends.

Importing this module imports Keras.
"""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

# By default each backend claims most of a GPU at its first use, which leaves nothing for a second
# process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import keras

_BACKEND = keras.backend.backend()
# Timing kernels against each other takes seconds for each shape, and the winner may round
# differently next time.
_WITHOUT_TUNING = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def _library() -> Any:
    if _BACKEND not in ("tensorflow", "jax"):
        raise ValueError(
            f"This engine needs Keras's tensorflow or jax backend; KERAS_BACKEND is {_BACKEND!r}."
        )
    return import_module(_BACKEND)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function compiled by XLA, which happens once for each shape of its arguments."""
    if _BACKEND == "jax":
        return _library().jit(function, compiler_options=_WITHOUT_TUNING)
    return _library().function(function, jit_compile=True, autograph=False)


def result_and_gradient(
    function: Callable[[list[Any]], tuple[Any, Any]], arrays: list[Any]
) -> tuple[Any, list[Any]]:
    """Call `function` on `arrays`, and return its result with a gradient for each array.

    The function returns a pair: the number to differentiate, and the result to hand back.
    """
    tensors = [keras.ops.convert_to_tensor(array) for array in arrays]
    if _BACKEND == "jax":
        gradient, result = _library().grad(function, has_aux=True)(tensors)
        return result, gradient
    with _library().GradientTape() as tape:
        tape.watch(tensors)
        number, result = function(tensors)
    return result, tape.gradient(number, tensors)
