"""Where the windows of a convolution or a pooling layer lie, along any number of axes.

Channels come last. The *positions* of a row are all its other indices, counted in NumPy's order.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import Integers
from mlprga.networks.layers.base import Shape, Unsupported

PADDING = -1  # in place of a position, where a window reaches over the edge


class Window(NamedTuple):
    """A window's settings, by Keras's names, with one number for each axis of positions."""

    size: Shape
    strides: Shape
    dilation_rate: Shape
    padding: str = "valid"


class WindowTable(NamedTuple):
    """The windows over one shape of input, as kernels take them."""

    sources: Integers  # output positions × cells of a window: the input position that each reads
    n_positions: int
    n_cells: int
    n_channels: int  # of the input


@lru_cache(maxsize=64)
def positions_read(window: Window, input_shape: Shape) -> np.ndarray:
    """The input position, or `PADDING`, for each output position and each cell of the window.

    The result has the output's axes of positions, and then one for the cells.
    """
    lengths = input_shape[:-1]
    if len(lengths) != len(window.size):
        raise Unsupported(f"a window of {len(window.size)} axes on rows of shape {input_shape}")
    spans = []
    margins = []
    for length, size, stride, dilation in zip(lengths, *window[:3], strict=True):
        spans.append((size - 1) * dilation + 1)
        margins.append(_margins(window.padding, length, spans[-1], stride))
    positions = np.arange(np.prod(lengths), dtype=np.int64).reshape(lengths)
    padded = np.pad(positions, margins, constant_values=PADDING)
    if np.greater(spans, padded.shape).any():
        raise Unsupported("a window that is larger than its input")
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans)
    steps = tuple(slice(None, None, step) for step in (*window.strides, *window.dilation_rate))
    windows = windows[steps]
    return windows.reshape(*windows.shape[: len(lengths)], -1).copy()


def _margins(padding: str, length: int, span: int, stride: int) -> tuple[int, int]:
    """How much padding goes before and after one axis."""
    if padding == "causal":
        return span - 1, 0
    if padding == "valid":
        return 0, 0
    last_start = (length - 1) // stride * stride
    total = max(last_start + span - length, 0)
    return total // 2, total - total // 2


def window_table(window: Window, input_shape: Shape) -> WindowTable:
    sources = positions_read(window, input_shape)
    n_cells = sources.shape[-1]
    return WindowTable(sources, sources.size // n_cells, n_cells, input_shape[-1])


def patches(window: Window, values: np.ndarray, fill: float) -> np.ndarray:
    """In NumPy, what each window holds: (rows, output positions..., cells, channels)."""
    flat = values.reshape(len(values), -1, values.shape[-1])
    padded = np.pad(flat, ((0, 0), (0, 1), (0, 0)), constant_values=fill)  # `PADDING` is the last
    return padded[:, positions_read(window, values.shape[1:])]


def require_channels_last(layer: Any) -> None:
    if layer.data_format != "channels_last":
        raise Unsupported(f"{type(layer).__name__}'s data_format")


def pooling_window(layer: Any) -> Window:
    """Read the window of one of Keras's pooling layers."""
    require_channels_last(layer)
    return Window(
        tuple(layer.pool_size), tuple(layer.strides), (1,) * len(layer.strides), layer.padding
    )


def keras_names(stem: str) -> tuple[str, ...]:
    """The names of a Keras layer for one, two and three axes, such as Conv1D to Conv3D."""
    return tuple(f"{stem}{n_axes}D" for n_axes in (1, 2, 3))
