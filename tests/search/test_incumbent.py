"""The guard against ensembles that are better only by chance."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from mlprga.search.ensemble import Member, Pool
from mlprga.search.incumbent import Incumbent
from mlprga.search.scoring import Scorer

N_ROWS = 300
SIGNAL, NOISE, *GUESSES = np.random.default_rng(0).normal(size=(10, N_ROWS, 1))


@pytest.fixture
def pool():
    """Of its candidates, "half" knows half of the signal, and the numbered ones know no more."""
    scorer = Scorer("neg_mean_squared_error", None, (SIGNAL + NOISE)[:, 0], np.ones(N_ROWS))
    pool = Pool(scorer, ensemble_size=16, calibrates=False)
    pool.add("half", [], SIGNAL / 2)
    pool.add("whole", [], SIGNAL)
    for number, guess in enumerate(GUESSES):
        pool.add(number, [], SIGNAL / 2 + guess / 2)
    return pool


def test_the_z_score_is_that_of_a_paired_test(pool):
    expected = ttest_rel(np.square(SIGNAL / 2 + NOISE), np.square(NOISE)).statistic[0]
    half, whole = ({Member(name, 1.0): 1.0} for name in ("half", "whole"))
    assert pool.z_score(whole, half) == pytest.approx(expected, rel=0.01)
    assert pool.z_score(half, half) == 0


def test_only_a_real_gain_replaces_a_guarded_ensemble(pool):
    lucky = ["half", *range(len(GUESSES))]
    assert pool.loss_with(lucky) < pool.loss_of("half")
    incumbent = Incumbent(pool)
    incumbent.challenge(["half"])
    incumbent.is_guarded = True
    incumbent.challenge(lucky)
    assert (incumbent.members, incumbent.n_failed) == ({Member("half", 1.0): 1.0}, 1)
    incumbent.challenge(["whole", "half"])
    assert incumbent.members[Member("whole", 1.0)] > 0.5
    assert incumbent.n_failed == 0


def test_if_all_before_have_diverged_the_first_ensemble_needs_no_proof(pool):
    incumbent = Incumbent(pool)
    incumbent.is_guarded = True
    incumbent.challenge([])
    incumbent.challenge(["half"])
    assert incumbent.members == {Member("half", 1.0): 1.0}
