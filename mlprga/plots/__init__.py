"""Pictures of a search. Each takes an optional `ax`, returns it, and leaves Matplotlib's style alone."""

from mlprga.plots.search import convergence

__all__ = ["convergence"]
