import random

import numpy as np
import pytest
from deap import tools

from mlprga.evolution import Bounds, RealCodedGA, evolve
from mlprga.evolution.individual import drawing_from

BOX = Bounds([0] * 8, [1] * 8)


def test_the_toolbox_runs_deaps_own_operators():
    toolbox = RealCodedGA().start(BOX, 10).toolbox
    assert toolbox.mate.func.__code__ is tools.cxSimulatedBinaryBounded.__code__
    assert toolbox.mutate.func.__code__ is tools.mutPolynomialBounded.__code__
    assert toolbox.select.func.__code__ is tools.selTournament.__code__
    assert toolbox.mutate.keywords == {"eta": 10, "low": 0, "up": 1, "indpb": 1 / 8}


def test_a_private_stream_gives_what_the_global_one_would():
    private = drawing_from(random.Random(4), tools.cxSimulatedBinaryBounded)(
        [0.1] * 8, [0.7] * 8, 10, 0, 1
    )
    random.seed(4)
    assert private == tools.cxSimulatedBinaryBounded([0.1] * 8, [0.7] * 8, 10, 0, 1)


def test_elites_stay_in_the_population():
    run = evolve(
        RealCodedGA(1.0, 1.0, 1.0, eta=0).start(BOX, 10, seed=0),
        lambda genes: genes.sum(axis=1),
        20,
    )
    assert (np.diff(run.logbook.select("min")) <= 0).all()
    assert set(run.logbook.select("evaluations")[1:]) == {7}


def test_unchanged_individuals_are_not_scored_again():
    run = evolve(RealCodedGA(0.0, 0.0).start(BOX, 10, seed=0), lambda genes: genes.sum(axis=1), 2)
    assert run.logbook.select("evaluations") == [10, 0, 0]


def test_an_impossible_setting_is_named():
    with pytest.raises(
        ValueError, match="mutation_probability must be a number from 0 to 1; got 30"
    ):
        RealCodedGA(mutation_probability=30)
