"""The means to write compiled code: kernels, vectors of 16 rows, and lists of calls.

Only `compiler`, `numba_types` and `simd` import Numba, and they are loaded when a kernel is first
needed. So a file can declare kernels and still be imported by a program that only predicts.
"""
