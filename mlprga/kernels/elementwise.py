"""Kernels that several layers share. Each takes arrays with `n_units` vectors for each block."""

from mlprga.kernels.declarations import Batch, Vectors, kernel


@kernel
def copy(batch: Batch, out: Vectors, source: Vectors, n_units: int) -> None:
    for i in range(batch.n_blocks * n_units):
        out[i] = source[i]


@kernel
def add(batch: Batch, out: Vectors, first: Vectors, second: Vectors, n_units: int) -> None:
    for i in range(batch.n_blocks * n_units):
        out[i] = first[i] + second[i]


@kernel
def multiply(batch: Batch, out: Vectors, first: Vectors, second: Vectors, n_units: int) -> None:
    for i in range(batch.n_blocks * n_units):
        out[i] = first[i] * second[i]
