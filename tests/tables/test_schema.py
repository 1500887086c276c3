import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.tables.schema import infer_schema

NAN = np.nan


def encoded(train, new=None):
    schema = infer_schema(pd.DataFrame({"a": train}))
    return schema.encode(pd.DataFrame({"a": train if new is None else new}))


@pytest.mark.parametrize(
    "column",
    [
        [1, 0, NAN],
        pd.array([1, 0, None], "Int8"),
        pd.array([1, 0, None], "Float64"),
        pd.array([1, 0, None], "int64[pyarrow]"),
        pd.array([True, False, None], "boolean"),
        [True, False, None],
        ["TRUE", "false", ""],
        [" 1", "0.0", "?"],
        [decimal.Decimal(1), decimal.Decimal(0), None],
        pd.to_timedelta([1, 0, None], "s"),
        pd.Series(pd.to_timedelta([1, 0, None], "s")).convert_dtypes(dtype_backend="pyarrow"),
        ["0 days 00:00:01", "0:00:00", ""],
    ],
)
def test_numbers_in_any_dtype(column):
    np.testing.assert_array_equal(encoded(column), [[1], [0], [NAN]])


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["2024-01-31", "2024-02-03", None]),
        pd.to_datetime(["2024-01-31 01:00+01:00", "2024-02-03 01:00+01:00", None]),
        pd.PeriodIndex(["2024-01-31", "2024-02-03", None], freq="D"),
        ["2024-01-31", "2024-02-03", None],
        [datetime.date(2024, 1, 31), datetime.date(2024, 2, 3), None],
    ],
)
def test_dates_give_days_month_and_weekday(column):
    np.testing.assert_array_equal(encoded(column), [[0, 1, 2], [3, 2, 5], [NAN] * 3])


def test_a_new_category_is_a_gap():
    expected = [[0, 0, 1], [1, 0, 0], [NAN] * 3, [NAN] * 3]
    np.testing.assert_array_equal(encoded(["none", "None", "b"], ["none ", "None", "new", None]), expected)


def test_a_category_is_the_same_in_another_dtype():
    np.testing.assert_array_equal(encoded(pd.Categorical([1, 2]), [2.0, NAN, "1.0"]), [[1], [NAN], [0]])


def test_mixed_codes_are_categories_but_a_stray_cell_is_an_error():
    assert encoded(["2", "3", "4", "5more"] * 10).shape == (40, 4)
    assert encoded(["9", "10", "11", "12"] * 200 + ["other"] * 6).shape == (806, 5)
    with pytest.raises(ValueError, match="column 'a', row 30 has 'twelve', but the column holds numbers"):
        encoded([*map(str, range(30)), "twelve"])
    with pytest.raises(ValueError, match="row 30 has '-'"):
        encoded([*map(str, range(30)), *"-" * 10])


def test_many_categories_take_bounded_room():
    matrix = encoded([f"shop {i % 900}" for i in range(3000)])
    assert matrix.shape == (3000, 101)
    assert (matrix.sum(axis=1) == 1).all()


def test_useless_columns_are_left_out_and_not_needed_later(people):
    X = people[0].assign(name=[f"person {i}" for i in range(150)])
    schema = infer_schema(X)
    assert schema.left_out == {"planet": "constant", "notes": "empty", "name": "different in nearly every row"}
    np.testing.assert_array_equal(schema.encode(X.drop(columns=list(schema.left_out))), schema.encode(X))


@given(st.sampled_from([0, 1e4, 1.7e9, -1e12]), st.integers(-200, 200))
def test_offsets_and_units_do_not_cost_precision(offset, power):
    values = encoded((offset + np.arange(20)) * 10.0**power)[:, 0].astype(float)
    np.testing.assert_allclose((values - values[0]) / (values[-1] - values[0]), np.arange(20) / 19, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("n", np.arange(1, 31), True),
        ("n", np.random.default_rng(0).permutation(40)[:30], True),
        ("id", [np.nan, *range(30)], True),
        ("PatientId", np.arange(30) * 7919 % 1000, True),
        ("ticket", 9000 - 7 * np.arange(30), True),
        ("n", pd.array(range(30), "Float64"), False),
        ("sqft", np.sort(np.arange(30) * 7919 % 1000), False),
        ("dose", 10 * np.arange(30), False),
        ("year", np.arange(1990, 2020), False),
        ("price_index", np.arange(30) * 7919 % 1000, False),
        ("acid", np.arange(30) * 7919 % 1000, False),
        ("shop_id", np.arange(30) % 3, False),
    ],
)
def test_row_counters_and_ids(name, values, is_id):
    frame = pd.DataFrame({name: values, "x": np.arange(len(values)) % 4})
    assert (name in infer_schema(frame).left_out) == is_id
    if not isinstance(frame[name].dtype, pd.Float64Dtype):
        assert (name in infer_schema(frame.astype("string")).left_out) == is_id
    assert not infer_schema(frame.set_axis([0, 1], axis=1)).left_out


def test_of_mostly_blank_names_it_counts_whether_there_is_one():
    cabins = [f"C{i}" if i % 3 == 0 else None for i in range(60)]
    np.testing.assert_array_equal(encoded(cabins, ["C3", "new", None, "NA"])[:, -1], [0, 0, 1, 1])


def test_the_limit_on_encoded_cells_is_checked_before_anything_is_encoded(monkeypatch):
    monkeypatch.setattr("mlprga.tables.schema.MOST_ENCODED_CELLS", 1000)
    frame = pd.DataFrame({"a": [f"v{i % 50}" for i in range(100)], "never read": [[1]] * 100})
    with pytest.raises(ValueError, match="5,000 encoded cells"):
        infer_schema(frame)


def test_padded_codes_with_a_letter_are_categories_and_measurements_are_not():
    frame = pd.DataFrame(
        {"code": [f"{i % 30:04d}A" for i in range(200)], "current": [f"{i % 30}A" for i in range(200)]}
    )
    assert [column.kind for column in infer_schema(frame).columns] == ["category", "number"]
