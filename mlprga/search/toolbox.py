"""The DEAP toolbox that a hyperparameter search runs through, from chromosomes to networks and scores.

The algorithm adds its operators to it: for the real-coded GA, `select`, `mate` and `mutate`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from deap import base

from mlprga.engines.dataset import ALL_ROWS
from mlprga.engines.jobs import Job, untrained
from mlprga.networks.model import Model
from mlprga.networks.spec import NetworkSpec
from mlprga.search.candidates import Candidates
from mlprga.search.space import Space
from mlprga.search.training import Training

if TYPE_CHECKING:
    import keras


class Score(base.Fitness):
    """Higher is better, as with scikit-learn's scorers."""

    weights = (1.0,)


class Chromosome(list[float]):
    """A gene in [0, 1] for each `Real`, `Integer` and `Choice` of the space."""

    def __init__(self, genes: Iterable[float] = ()) -> None:
        super().__init__(genes)
        self.fitness = Score()


def make_toolbox(
    space: Space, candidates: Candidates, training: Training, seed: int
) -> base.Toolbox:
    random, toolbox = np.random.default_rng(seed), base.Toolbox()

    def population(n: int) -> list[Chromosome]:
        """The preset's starting points come first. A gene that one of them leaves open stays random."""
        individuals = [toolbox.individual() for _ in range(n)]
        for individual, start in zip(individuals, space.starts, strict=False):
            individual[:] = np.where(np.isnan(start), individual, start).tolist()
        return individuals

    def decode(chromosome: Sequence[float], trained: bool = False) -> "keras.Sequential":
        """Over `dataset.encoder`'s outputs. A search stops at the list of layers, and so needs no Keras."""
        from mlprga.networks.keras_models import from_model

        job, dataset = (
            Job(NetworkSpec(**toolbox.describe(chromosome)).canonical(), ALL_ROWS, seed),
            training.dataset,
        )
        model = Model(dataset.scaler(ALL_ROWS, job.spec), untrained(dataset, job))
        if trained:
            with training.engine:
                model = dict(training.run([job]))[job].model
        return from_model(model.after(dataset.encoder(has_pieces=True)), dataset.target_units)

    def map_generation(function: Callable[[Any], Any], chromosomes: Iterable[Any]) -> list[Any]:
        """For `evaluate`, the engine gets all the networks of all the folds at once, to spread over its threads."""
        if function is not toolbox.evaluate:
            return list(map(function, chromosomes))
        with training.engine:
            scores = candidates.scores([toolbox.describe(each) for each in chromosomes])
        return [
            (-np.inf if np.isnan(score) else score,) for score in scores
        ]  # a NaN would win DEAP's tournaments

    toolbox.register("individual", lambda: Chromosome(random.random(len(space.bounds)).tolist()))
    toolbox.register("population", population)
    toolbox.register("describe", lambda chromosome: candidates.affordable(space.decode(chromosome)))
    toolbox.register("decode", decode)
    toolbox.register("evaluate", lambda chromosome: toolbox.map(toolbox.evaluate, [chromosome])[0])
    toolbox.register("map", map_generation)
    return toolbox
