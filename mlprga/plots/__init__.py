"""Pictures. Each takes an optional `ax`, returns it, and leaves Matplotlib's style alone."""

from mlprga.plots.curves import effects, over_time
from mlprga.plots.decisions import (
    calibration_curve,
    explanation,
    intervals,
    precision_recall_curve,
    roc_curve,
)
from mlprga.plots.models import (
    confusion_matrix,
    feature_importance,
    network,
    published_against_measured,
    residuals,
)
from mlprga.plots.search import accuracy_against_size, convergence, hyperparameter_effect
from mlprga.plots.tuning import hyperparameter_effects

__all__ = [
    "accuracy_against_size",
    "calibration_curve",
    "confusion_matrix",
    "convergence",
    "effects",
    "explanation",
    "feature_importance",
    "hyperparameter_effect",
    "hyperparameter_effects",
    "intervals",
    "network",
    "over_time",
    "precision_recall_curve",
    "published_against_measured",
    "residuals",
    "roc_curve",
]
