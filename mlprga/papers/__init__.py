"""Each paper's settings, as keyword arguments for the estimators."""

from mlprga.papers.settings import ENSEMBLE_NETWORK, ENSEMBLE_STACK, MLPRGA

__all__ = ["ENSEMBLE_NETWORK", "ENSEMBLE_STACK", "MLPRGA"]
