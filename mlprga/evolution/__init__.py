"""Evolutionary algorithms that minimise a function of a bounded real vector.

Each keeps its operators in a DEAP toolbox, and all have the same ask/tell interface.
"""

from mlprga.evolution.base import Algorithm, Run
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.ga import GA
from mlprga.evolution.loop import evolve
from mlprga.evolution.names import ALGORITHMS, as_algorithm
from mlprga.evolution.odma import ODMA
from mlprga.evolution.pso import PSO
from mlprga.evolution.random_search import RandomSearch
from mlprga.evolution.rga import RealCodedGA
from mlprga.evolution.screening import Screened

__all__ = [
    "ALGORITHMS",
    "GA",
    "ODMA",
    "PSO",
    "Algorithm",
    "Bounds",
    "RandomSearch",
    "RealCodedGA",
    "Run",
    "Screened",
    "as_algorithm",
    "evolve",
]
