import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.evolution.learning_curves import FIRST_EPOCH, CurveForecaster, Forecast, least

EPOCHS = np.arange(1, 41)


def curve(end, slowness):
    return (end + (1 - end) * np.exp(-EPOCHS / slowness)).tolist()


RIVALS = [curve(end, 2) for end in (0.3, 0.35, 0.4)]


def chances(losses):
    """After each epoch that is judged, the chance of ending below the best rival."""
    forecaster = CurveForecaster(RIVALS)
    return [
        forecaster.forecast(losses[:n], len(EPOCHS)).chance_to_close(least(losses[:n]) - 0.3)
        for n in range(FIRST_EPOCH, len(EPOCHS))
    ]


@given(st.floats(-1, 0.29), st.floats(1, 100))
def test_a_slow_starter_that_would_win_always_keeps_its_chance(end, slowness):
    losses = curve(end, slowness)
    assert min(chances(losses)) > 0.005 or losses[-1] > 0.3


def test_a_flat_or_diverged_curve_has_no_chance_from_the_start():
    assert max(chances([0.9] * 40)) < 0.001
    assert max(chances([np.nan] * 40)) == 0


def test_of_two_parallel_curves_the_lower_has_the_better_chance():
    assert np.all(np.greater_equal(chances(curve(0.32, 2)), chances(curve(0.5, 2))))


def test_the_gain_to_expect_by_hand():
    rivals = [[5, 4, 1], [3, 3.5, 2], [np.nan, np.nan, 1]]
    assert CurveForecaster(rivals).forecast([9, 9], 3).gain == pytest.approx((3 + 1 + 0) / 3)


def test_a_curve_that_is_ahead_already_is_sure_to_be():
    assert Forecast(gain=0, spread=0).chance_to_close(-0.1) == 1
    assert Forecast(gain=0, spread=0).chance_to_close(0.1) == 0
