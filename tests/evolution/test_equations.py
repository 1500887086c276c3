"""The ensemble paper's Eq. 2-12, each worked by hand."""

import numpy as np
import pytest
from numpy import array
from numpy.testing import assert_allclose

from mlprga.evolution import ODMA, PSO, Bounds, ga, odma, pso
from mlprga.evolution.selection import roulette, roulette_shares


class Draws:
    """A generator that gives the listed numbers, one list per call."""

    def __init__(self, *draws):
        self.draws = list(draws)

    def random(self, shape):
        return np.reshape(array(self.draws.pop(0), float), shape)


def test_eq_2_roulette_favours_low_losses_of_any_sign():
    # Distances below the worst are 4, 3 and 0; each gains 4 / 4 rows, and the failure gets nothing.
    losses = array([-3, -2, 1, np.inf])
    assert_allclose(roulette_shares(losses), [0.5, 0.4, 0.1, 0])
    assert roulette(losses, 4, Draws([0.49, 0.51, 0.91, 0.9999])).tolist() == [0, 1, 2, 2]
    assert_allclose(roulette_shares(np.zeros(2)), [0.5, 0.5])


def test_eq_4_dynamic_factor():
    # 0.15 × 0.5 / 0.6, and a ratio of 7.5 held to 1.
    assert_allclose(
        ga.dynamic_factor(array([0.6, 0.01]), array([0.2, 0]), 0.15, Draws([0.5, 0.5])), [0.125, 1]
    )


def test_eq_3_differential_crossover():
    child = ga.differential_crossover(
        array([0.5, 0.5]),
        array([0.6, 0.6]),
        array([0.2, 0.2]),
        0.8,
        0.15,
        Draws([0.5, 0.5], [0.79, 0.81]),
    )
    assert_allclose(child, [0.5 + 0.125 * 0.4, 0.5])


def test_eq_5_step_mutation():
    assert_allclose(
        ga.step_mutation(np.full(3, 0.5), 0.1, 0.2, Draws([0.09, 0.11, 0], [0.75, 0])),
        [0.6, 0.5, 0.3],
    )


def test_eq_6_velocity_and_eq_7_position():
    velocity = pso.accelerate(array([0.1]), array([0.4]), array([-0.2]), PSO(), Draws([0.5, 0.25]))
    assert_allclose(velocity, [0.07 + 0.1 - 0.025])
    assert_allclose(pso.plain_move(array([0.3]), velocity), [0.445])


def test_eq_8_binary_and_eq_9_gated_moves():
    # The sigmoid of 0.2 is 0.5498.
    moved = pso.gated_move(
        array([[0, 1, 0.3, 0.3]]), np.full((1, 4), 0.2), array([0, 1]), Draws([0.549, 0.55] * 2)
    )
    assert_allclose(moved, [[1, 0, 0.5, 0.3]])


def test_eq_10_following():
    assert_allclose(
        odma.follow(array([0.1, 0.2]), array([0.8, 0.9]), 0.35, Draws([0.34, 0.36])), [0.8, 0.2]
    )


def test_eq_11_development_rounds_the_discrete_sections():
    # Midpoints 0.3, plus R = 0.2 × 0.6. The whole gene's 4.2 goes up only on a draw of 0.8 or more.
    bounds = Bounds([-1, 0], [1, 10], whole=[False, True])
    current = array([[0.4, 0.4]])
    previous = array([[0.2, 0.2]])
    for draw, units in ((0.79, 0.4), (0.81, 0.5)):
        assert_allclose(
            odma.develop(current, previous, 0.2, bounds, Draws([0], [0.8, 0.8], [draw])),
            [[0.42, units]],
        )


def test_eq_12_forking_stays_in_bounds():
    # A scale draw of 1 gives a tenth of the noise.
    assert_allclose(
        odma.fork(array([[0.5, 0.99]]), 0.2, Bounds([0, 0], [1, 1]), Draws([1], [0.25, 1], [])),
        [[0.49, 1]],
    )


def test_odma_takes_each_solution_through_its_own_stage():
    run = ODMA(copy_rate=0, leader_share=0.25, fork_share=0.25, noise=0).start(
        Bounds([0], [1]), 4, 0, [[0.9], [0.1], [0.5], [0.7]]
    )
    run.tell(run.ask()[:, 0])
    assert run.ask()[:, 0] == pytest.approx([0.1, 0.5, 0.7, 0.1])
