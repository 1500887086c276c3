"""Ordering finished trials, by one objective or by NSGA-II."""

from collections.abc import Sequence
from typing import Any

import keras_tuner as kt
import numpy as np
from deap import tools

from mlprga.evolution.individual import Individual


def losses_of(trial: Any, objectives: Sequence[kt.Objective]) -> list[float]:
    """Lower is better; NaN for a trial that failed or has not finished."""
    if trial.status != "COMPLETED":
        return [np.nan] * len(objectives)
    values = [trial.score, *(trial.metrics.get_last_value(objective.name) for objective in objectives[1:])]
    return [
        float(value) * (1 if objective.direction == "min" else -1)
        for value, objective in zip(values, objectives, strict=True)
    ]


def _scored(trials: Sequence[Any], objectives: Sequence[kt.Objective]) -> list[Individual]:
    """An individual's one gene is its trial's place in `trials`."""
    pairs = ((place, losses_of(trial, objectives)) for place, trial in enumerate(trials))
    return [Individual([place], losses) for place, losses in pairs if all(map(np.isfinite, losses))]


def fronts(trials: Sequence[Any], objectives: Sequence[kt.Objective]) -> list[list[Any]]:
    """The trials that none dominates, then those that only they do, and so on; each by the first objective."""
    scored = sorted(_scored(trials, objectives), key=lambda individual: individual.fitness.values)
    if len(objectives) == 1 or not scored:
        return [[trials[int(individual[0])]] for individual in scored]
    layers = tools.sortLogNondominated(scored, len(scored))
    return [[trials[int(each[0])] for each in sorted(layer, key=lambda each: each.fitness.values)] for layer in layers]


def survivors(trials: Sequence[Any], objectives: Sequence[kt.Objective], count: int) -> list[Any]:
    """The best `count`, best first. With several objectives: by front, and then the least crowded."""
    if len(objectives) > 1 and (scored := _scored(trials, objectives)):
        chosen = tools.selNSGA2(scored, count, nd="log")
        room = {trials[int(each[0])].trial_id: each.fitness.crowding_dist for each in chosen}
        layers = fronts([trials[int(each[0])] for each in chosen], objectives)
        return [trial for layer in layers for trial in sorted(layer, key=lambda trial: -room[trial.trial_id])]
    return [layer[0] for layer in fronts(trials, objectives)[:count]]
