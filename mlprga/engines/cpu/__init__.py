"""The `cpu` engine: a network's whole training as compiled code.

`planner` turns a graph of layers into lists of kernel calls, and `driver` runs them for each batch.
`cpu_engine` puts the two together for the estimators, as `tuner/compiled` does for the tuner.
"""
