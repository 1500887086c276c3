"""Evolution and cross-validation for KerasTuner. Importing this imports Keras."""

from mlprga.tuner.oracle import EvolutionOracle
from mlprga.tuner.tuner import EvolutionTuner

__all__ = ["EvolutionOracle", "EvolutionTuner"]
