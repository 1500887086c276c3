from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlprga.engines.cpu.full_batch import FullBatch
from mlprga.engines.training_set import TrainingSet, widened
from mlprga.tables.encodings.cuts import find_cuts
from mlprga.tables.encodings.statistics import ColumnStatistics


def fit_scaler(matrix, scaling="standard", n_bins=0, labels=None):
    return ColumnStatistics(matrix, np.arange(len(matrix)), labels, has_classes=True).scaler(
        scaling, n_bins, labels is not None
    )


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
    # Median 2 and interquartile range 2, so 5 is 1.5. The smooth clip takes that to
    # 1.5 / (1 + 1.5 / 3) = 1.
    scaler = fit_scaler(np.array([[0], [1], [2], [3], [1000]], "f4"), "robust", n_bins=2)
    outputs = scaler.transform(np.array([[2], [5], [-50], [1e9]], "f4"))
    np.testing.assert_allclose(outputs[1:, 0] - outputs[0, 0], [1, -3 * 26 / 29, 3], atol=1e-4)
    np.testing.assert_allclose(outputs[2:, 1:] - outputs[0, 1:], [[-1, 0], [0, 1]], atol=1e-5)


def test_a_rare_flag_stays_small_and_gets_no_bins():
    flags = (np.arange(1000)[:, None] == 0).astype("f4")
    outputs = fit_scaler(flags, "robust", n_bins=12).transform(flags)
    assert outputs.shape == (1000, 1) and 0.5 < outputs.max() < 1


def test_a_wide_table_gets_fewer_bins():
    assert (
        fit_scaler(np.random.default_rng(0).random((100, 500), "f4"), "robust", 48).n_outputs
        == 500 + 2 * 500
    )


def test_cuts_single_out_one_odd_value_and_leave_noise_alone():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.integers(0, 30, 2000), random.normal(size=2000)]).astype("f4")
    scaler = fit_scaler(
        matrix, labels=((matrix[:, 0] == 17) ^ (random.random(2000) < 0.05)).astype(int)
    )
    outputs = scaler.transform(np.array([[0, 0], [16, 0], [17, 0], [18, 0], [29, 0]], "f4"))[:, 2:]
    assert sorted((outputs - outputs[0]).round(5).T.tolist()) == [[0, 0, 0, 1, 1], [0, 0, 1, 1, 1]]


@given(st.integers(0, 1000))
def test_cuts_are_the_best_of_all_divisions(seed):
    random = np.random.default_rng(seed)
    column = random.integers(0, 6, 200)
    labels = (random.random(200) < random.random(6)[column]).astype(int)

    def worth(cuts):
        parts = np.bincount(
            2 * np.searchsorted(cuts, column, "right") + labels, minlength=2 * len(cuts) + 2
        ).reshape(-1, 2)
        return -(parts.sum(axis=1) * entropy(parts, axis=1)).sum() - 4.5 * len(cuts)

    found = sorted(cut.above for cut in find_cuts({0: column}, labels))
    assert worth(found) == pytest.approx(
        max(worth(cuts) for n in range(6) for cuts in combinations(range(1, 6), n))
    )


def test_held_out_rows_and_their_labels_have_no_say():
    random, rows = np.random.default_rng(0), np.arange(300)
    matrix = random.normal(size=(400, 3)).astype("f4")
    labels, inputs = (matrix[:, 0] > 0).astype(int), []
    for _ in range(2):
        inputs.append(
            ColumnStatistics(matrix, rows, labels, True)
            .scaler("robust", 4, cuts=True)
            .transform(matrix[rows])
        )
        matrix[300:], labels[300:] = 99, 0
    np.testing.assert_array_equal(*inputs)


@given(
    st.integers(0, 1000),
    st.sampled_from(["standard", "robust"]),
    st.sampled_from([0, 5]),
    st.integers(1, 40),
)
def test_the_cpu_engine_scales_a_batch_as_the_saved_model_will(seed, scaling, n_bins, n_rows):
    random = np.random.default_rng(seed)
    matrix = random.standard_cauchy((50, 1 + seed % 17)).astype("f4")
    matrix[random.random(matrix.shape) < 0.2] = np.nan
    scaler, rows = fit_scaler(matrix[:30], scaling, n_bins), random.permutation(50)[:n_rows]
    training_set = TrainingSet(widened(matrix), rows, *np.ones((2, 50), "f4"), scaler)
    vectors = FullBatch.of(training_set, 1).inputs.values[: -(-n_rows // 16) * scaler.n_outputs]
    inputs = (
        vectors.reshape(-1, scaler.n_outputs, 16).transpose(0, 2, 1).reshape(-1, scaler.n_outputs)
    )
    rounding = 2e-5 if scaler.pieces else 0
    np.testing.assert_allclose(
        inputs[:n_rows, : scaler.n_outputs], scaler.transform(matrix[rows]), 0, rounding
    )
