import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.evolution.pruning import expected_gain, is_falling_behind

EPOCHS = np.arange(1, 41)


def curve(end, slowness):
    return (end + (1 - end) * np.exp(-EPOCHS / slowness)).tolist()


RIVALS = [curve(end, 2) for end in (0.3, 0.35, 0.4, 0.6)]


def stopped_at(losses, rivals=RIVALS):
    return next(
        (epoch for epoch in EPOCHS if is_falling_behind(losses[:epoch], len(EPOCHS), rivals)), None
    )


@given(st.floats(-1, 0.29), st.floats(1, 100))
def test_a_curve_that_flattens_is_never_stopped_if_it_would_win(end, slowness):
    losses = curve(end, slowness)
    assert stopped_at(losses) is None or losses[-1] > RIVALS[0][-1]


def test_a_flat_or_diverged_one_is_stopped_at_the_first_epoch_that_is_judged():
    assert stopped_at([0.9] * 40) == stopped_at([np.nan] * 40) == 5  # 12% of 40, rounded up
    assert stopped_at([0.9] * 40, RIVALS[:3]) is None


def test_one_that_is_level_with_the_third_best_goes_on():
    assert stopped_at(RIVALS[2]) is None


def test_the_gain_to_expect_by_hand():
    assert expected_gain(2, [[5, 4, 1], [3, 3.5, 2], [np.nan, np.nan, 1]]) == pytest.approx(
        (3 + 1) / 2
    )
