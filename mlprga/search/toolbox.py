"""The DEAP toolbox that a hyperparameter search runs through: chromosomes to networks and scores.

The algorithm adds its operators to it. The real-coded GA's are `select`, `mate` and `mutate`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from deap import base

from mlprga.engines.dataset import ALL_ROWS
from mlprga.engines.jobs import Job, untrained
from mlprga.networks.model import Model
from mlprga.networks.spec import NetworkSpec
from mlprga.search.evaluator import Evaluator
from mlprga.search.space import Space
from mlprga.search.training import Training

if TYPE_CHECKING:
    import keras


class Score(base.Fitness):
    """A chromosome's fitness. Higher is better, as with scikit-learn's scorers."""

    weights = (1.0,)


class Chromosome(list[float]):
    """A gene in [0, 1] for each `Real`, `Integer` and `Choice` of the space."""

    def __init__(self, genes: Iterable[float] = ()) -> None:
        super().__init__(genes)
        self.fitness = Score()


def make_toolbox(space: Space, evaluator: Evaluator, training: Training) -> base.Toolbox:
    """Return a toolbox with `individual`, `population`, `describe`, `decode`, `evaluate` and `map`.

    `MLPRGAClassifier.toolbox` says what each of them does.
    """
    random = np.random.default_rng(training.gene_seed)
    toolbox = base.Toolbox()

    def population(n: int) -> list[Chromosome]:
        """Begin with the preset's starting points. A gene that one leaves open stays random."""
        individuals = [toolbox.individual() for _ in range(n)]
        for individual, start in zip(individuals, space.starts, strict=False):
            individual[:] = np.where(np.isnan(start), individual, start).tolist()
        return individuals

    def decode(chromosome: Sequence[float], trained: bool = False) -> "keras.Sequential":
        """Build its Keras model. A search never calls this, and so never imports Keras."""
        from mlprga.networks.keras_models import from_model

        dataset = training.dataset
        spec = NetworkSpec(**toolbox.describe(chromosome)).canonical()
        job = Job(spec, ALL_ROWS, training.gene_seed)
        model = Model(dataset.scaler(ALL_ROWS, spec), untrained(dataset, job))
        if trained:
            with training.engine:
                model = dict(training.run([job]))[job].model
        return from_model(model.after(dataset.encoder(has_pieces=True)), dataset.target_units)

    def map_generation(function: Callable[[Any], Any], chromosomes: Iterable[Any]) -> list[Any]:
        """Work as `map`. For `evaluate`, the engine gets all folds of all chromosomes at once."""
        if function is not toolbox.evaluate:
            return list(map(function, chromosomes))
        with training.engine:
            scores = evaluator.scores([toolbox.describe(each) for each in chromosomes])
        # A NaN would win DEAP's tournaments.
        return [(-np.inf if np.isnan(score) else score,) for score in scores]

    toolbox.register("individual", lambda: Chromosome(random.random(len(space.bounds)).tolist()))
    toolbox.register("population", population)
    toolbox.register(
        "describe", lambda chromosome: evaluator.budget.fit_in(space.decode(chromosome))
    )
    toolbox.register("decode", decode)
    toolbox.register("evaluate", lambda chromosome: toolbox.map(toolbox.evaluate, [chromosome])[0])
    toolbox.register("map", map_generation)
    return toolbox
