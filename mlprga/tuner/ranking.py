"""Putting trials in order: by their one objective, or by NSGA-II if they have several."""

from collections.abc import Sequence

from deap import tools

from mlprga.evolution.individual import Individual
from mlprga.tuner.results import TrialResult


def fronts(results: Sequence[TrialResult]) -> list[list[TrialResult]]:
    """Sort the results that have a score into Pareto fronts, each in order of the first objective.

    The first front has those that none dominates, the second those that only the first dominate,
    and so on. With one objective, each result is a front of its own.
    """
    scored = sorted((each for each in results if each.has_score), key=lambda each: each.losses)
    if not scored or len(scored[0].losses) == 1:
        return [[result] for result in scored]
    layers = tools.sortLogNondominated(_as_individuals(scored), len(scored))
    return [[scored[int(each[0])] for each in sorted(layer)] for layer in layers]


def survivors(results: Sequence[TrialResult], count: int) -> list[TrialResult]:
    """The best `count` results, best first: by front, and within a front the least crowded."""
    scored = [result for result in results if result.has_score]
    if not scored or len(scored[0].losses) == 1:
        return sorted(scored, key=lambda result: result.losses)[:count]
    individuals = tools.selNSGA2(_as_individuals(scored), count, nd="log")
    chosen = [scored[int(each[0])] for each in individuals]
    distances = {scored[int(each[0])].trial_id: each.fitness.crowding_dist for each in individuals}
    return [
        result
        for front in fronts(chosen)
        for result in sorted(front, key=lambda result: -distances[result.trial_id])
    ]


def _as_individuals(results: Sequence[TrialResult]) -> list[Individual]:
    """DEAP's individuals, each with one gene: its index in `results`."""
    return [Individual([index], result.losses) for index, result in enumerate(results)]
