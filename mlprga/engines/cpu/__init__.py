"""The `cpu` engine: the whole training loop of one network, compiled by Numba."""
