"""What every algorithm promises."""

import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.evolution import ALGORITHMS, Bounds, Screened, evolve

pytestmark = pytest.mark.slow
BOX = Bounds([-5] * 6, [5] * 6)
EVERY = ALGORITHMS | {"screened": Screened(n_children=10, generation_size=2)}
every_algorithm = pytest.mark.parametrize("algorithm", EVERY.values(), ids=EVERY)


def sphere(genes):
    return np.square(genes - 1.5).sum(axis=1)


def rastrigin(genes):
    return (np.square(genes + 1) + 10 - 10 * np.cos(2 * np.pi * (genes + 1))).sum(axis=1)


@pytest.mark.parametrize("function", [sphere, rastrigin])
@pytest.mark.parametrize("name", sorted(set(ALGORITHMS) - {"random"}))
def test_beats_random_search(name, function):
    def typical(algorithm):
        return np.median(
            [evolve(algorithm.start(BOX, 30, seed), function, 50).best_loss for seed in range(7)]
        )

    assert typical(ALGORITHMS[name]) < 0.8 * typical(ALGORITHMS["random"])


@pytest.mark.parametrize("name", ALGORITHMS)
def test_screening_finds_more_in_as_few_evaluations(name):
    def typical(algorithm):
        runs = [algorithm.start(BOX, 8, seed) for seed in range(5)]
        for run in runs:
            while sum(run.logbook.select("evaluations")) < 40:
                run.tell(sphere(run.ask()))
        return np.median([run.best_loss for run in runs])

    assert typical(Screened(ALGORITHMS[name], optimism=1)) < 0.7 * typical(ALGORITHMS[name])


@every_algorithm
@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(0, 1e3)), min_size=1, max_size=5),
    st.integers(2, 9),
)
def test_stays_in_bounds_and_never_loses_its_best(algorithm, ranges, size):
    low, width = np.transpose(ranges)
    run = algorithm.start(Bounds(low, low + width), size, seed=0)
    seen = np.inf
    for _ in range(6):
        genes = run.ask()
        assert ((low <= genes) & (genes <= low + width)).all()
        run.tell(sphere(genes))
        seen = sphere(genes).min(initial=seen)
        assert run.best_loss == seen == sphere(run.best[None])[0]
        assert run.population.shape == (size, len(low))


@every_algorithm
def test_repeats_by_seed_whatever_the_global_streams_do(algorithm):
    def disturbed(genes):
        random.seed()
        return sphere(genes)

    first, again, other = (
        evolve(algorithm.start(BOX, 10, seed), disturbed, 5) for seed in (0, 0, 1)
    )
    assert first.logbook == again.logbook != other.logbook


@every_algorithm
def test_leaves_the_global_streams_alone(algorithm):
    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    evolve(algorithm.start(BOX, 10), sphere, 3)
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before  # noqa: NPY002


@every_algorithm
@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_failures_rank_last(algorithm, failure):
    run = algorithm.start(BOX, 20, seed=0)
    run.tell(np.full(len(run.ask()), failure))
    evolve(run, lambda genes: np.where(genes[:, 0] > 0, failure, sphere(genes)), 15)
    assert run.best[0] <= 0
    assert run.best_loss == sphere(run.best[None])[0]


@every_algorithm
def test_later_losses_break_ties(algorithm):
    seen = []

    def tied(genes):
        seen.extend(genes[:, 0])
        return np.column_stack([np.zeros(len(genes)), genes[:, 0]])

    assert evolve(algorithm.start(BOX, 10, seed=0), tied, 5).best[0] == min(seen)


@every_algorithm
def test_logbook_and_first_individuals(algorithm):
    run = algorithm.start(BOX, 4, seed=0, first=[[2.5] * 6])
    np.testing.assert_allclose(run.ask()[0], 2.5)
    run.tell([1, 3, np.nan, 5])
    expected = {
        "generation": 0,
        "evaluations": 4,
        "min": 1,
        "mean": 3,
        "max": 5,
        "std": np.std([1, 3, 5]),
    }
    assert run.logbook[0] == pytest.approx(expected)


def test_misuse_is_named():
    with pytest.raises(ValueError, match=r"gene 1 has low=3.0, high=2.0"):
        Bounds([0, 3], [1, 2])
    with pytest.raises(ValueError, match="each of the 4 individuals asked; got 1"):
        ALGORITHMS["rga"].start(BOX, 4).tell([1])
