"""The two papers: their settings, their published figures, and their reproduction."""

from mlprga.papers.reproduction import PAPERS, reproduce
from mlprga.papers.settings import ENSEMBLE_NETWORK, ENSEMBLE_STACK, MLPRGA, PUBLISHED

__all__ = ["ENSEMBLE_NETWORK", "ENSEMBLE_STACK", "MLPRGA", "PAPERS", "PUBLISHED", "reproduce"]
