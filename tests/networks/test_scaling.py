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
