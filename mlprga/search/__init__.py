"""The searches, which join evolution to networks: genes become networks, and networks get scores.

A hyperparameter search starts at `hyperparameters.tune`. The evolution of a network's weights
starts at `evolved_weights.evolve_network`.
"""
