"""Evolve multilayer perceptrons for tables, on Keras and DEAP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlprga.estimators.evolved import EvolvedMLPClassifier
    from mlprga.estimators.evolved_stack import EvolvedStackingClassifier
    from mlprga.estimators.saving import load, save
    from mlprga.estimators.tuned import MLPRGAClassifier, MLPRGARegressor
    from mlprga.evaluation.errors import error_analysis
    from mlprga.evaluation.nested import evaluate
    from mlprga.search.dimensions import Choice, Integer, Real
    from mlprga.search.presets import DEFAULT_SPACE, PAPER_SPACE

__version__ = "0.3.0"
__all__ = [
    "DEFAULT_SPACE",
    "PAPER_SPACE",
    "Choice",
    "EvolvedMLPClassifier",
    "EvolvedStackingClassifier",
    "Integer",
    "MLPRGAClassifier",
    "MLPRGARegressor",
    "Real",
    "error_analysis",
    "evaluate",
    "load",
    "save",
]

# Each name is imported on first use, so that `mlprga --help` does not wait for scikit-learn.
_HOMES = {
    "MLPRGAClassifier": "estimators.tuned",
    "MLPRGARegressor": "estimators.tuned",
    "EvolvedMLPClassifier": "estimators.evolved",
    "EvolvedStackingClassifier": "estimators.evolved_stack",
    "load": "estimators.saving",
    "save": "estimators.saving",
    "evaluate": "evaluation.nested",
    "error_analysis": "evaluation.errors",
    "DEFAULT_SPACE": "search.presets",
    "PAPER_SPACE": "search.presets",
    "Choice": "search.dimensions",
    "Integer": "search.dimensions",
    "Real": "search.dimensions",
}
_MODULES = ("datasets", "evolution", "papers", "plots", "tuner")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"mlprga.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"mlprga.{name}")
    raise AttributeError(f"module 'mlprga' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
