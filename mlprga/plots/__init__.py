"""Pictures. Each takes an optional `ax`, returns it, and leaves Matplotlib's style alone."""

from mlprga.plots.models import confusion_matrix, feature_importance, network, published_against_measured, residuals
from mlprga.plots.search import accuracy_against_size, convergence, hyperparameter_effect

__all__ = [
    "accuracy_against_size",
    "confusion_matrix",
    "convergence",
    "feature_importance",
    "hyperparameter_effect",
    "network",
    "published_against_measured",
    "residuals",
]
