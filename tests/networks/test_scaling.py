import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlprga.networks.scaling import fit_scaler


@given(st.integers(0, 1000))
def test_equals_mean_filling_then_standardising(seed):
    random = np.random.default_rng(seed)
    matrix = random.lognormal(size=(40, 3)).astype("f4")
    matrix[random.random(matrix.shape) < 0.2] = np.nan
    expected = make_pipeline(SimpleImputer(), StandardScaler()).fit(matrix[:30]).transform(matrix)
    np.testing.assert_allclose(fit_scaler(matrix[:30]).transform(matrix), expected, atol=1e-4)


def test_a_column_that_never_varied_in_training_has_no_say():
    scaler = fit_scaler(np.array([[0.1, np.nan], [0.1, np.nan], [0.1, np.nan]], "f4"))
    assert scaler.transform(np.array([[7, 7]], "f4")).tolist() == [[0, 0]]


def test_robust_scaling_and_bins_worked_by_hand():
    # Median 2 and interquartile range 2, so 5 is 1.5, which the smooth clip takes to 1.5 / (1 + 1.5 / 3) = 1.
    scaler = fit_scaler(np.array([[0], [1], [2], [3], [1000]], "f4"), "robust", n_bins=2)
    outputs = scaler.transform(np.array([[2], [5], [-50], [1e9]], "f4"))
    np.testing.assert_allclose(outputs[1:, 0] - outputs[0, 0], [1, -3 * 26 / 29, 3], atol=1e-4)
    np.testing.assert_allclose(outputs[2:, 1:] - outputs[0, 1:], [[-1, 0], [0, 1]], atol=1e-5)


def test_a_rare_flag_stays_small_and_gets_no_bins():
    flags = (np.arange(1000)[:, None] == 0).astype("f4")
    outputs = fit_scaler(flags, "robust", n_bins=12).transform(flags)
    assert outputs.shape == (1000, 1) and 0.5 < outputs.max() < 1


def test_a_wide_table_gets_fewer_bins():
    assert fit_scaler(np.random.default_rng(0).random((100, 500), "f4"), "robust", 48).n_outputs == 500 + 2 * 500
