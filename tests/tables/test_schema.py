import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.tables.columns.conventions import Conventions
from mlprga.tables.encodings.schema import infer_schema, typed_table

NAN = np.nan


def encoded(train, new=None):
    schema = infer_schema(
        pd.concat([pd.DataFrame({"a": train})] * (1 if len(train) > 9 else 3), ignore_index=True)
    )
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
def test_a_few_dates_give_days_and_the_weekday(column):
    np.testing.assert_array_equal(encoded(column), [[0, 2], [3, 5], [NAN] * 2])


def test_a_new_category_is_a_gap():
    expected = [[0, 0, 1], [1, 0, 0], [NAN] * 3, [NAN] * 3]
    np.testing.assert_array_equal(
        encoded(["none", "None", "b"], ["none ", "None", "new", None]), expected
    )


def test_a_category_is_the_same_in_another_dtype():
    np.testing.assert_array_equal(
        encoded(pd.Categorical([1, 2]), [2.0, NAN, "1.0"]), [[1], [NAN], [0]]
    )


def test_mixed_codes_are_categories_but_a_stray_cell_is_an_error():
    assert encoded(["2", "3", "4", "5more"] * 10).shape == (40, 4)
    assert encoded(["9", "10", "11", "12"] * 200 + ["other"] * 6).shape == (806, 5)
    with pytest.raises(
        ValueError, match="column 'a', row 30 has 'twelve', but the column holds numbers"
    ):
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
    assert schema.left_out == {
        "planet": "constant",
        "notes": "empty",
        "name": "different in nearly every row",
    }
    np.testing.assert_array_equal(
        schema.encode(X.drop(columns=list(schema.left_out))), schema.encode(X)
    )


@given(st.sampled_from([0, 1e4, 1.7e9, -1e12]), st.integers(-200, 200))
def test_offsets_and_units_do_not_cost_precision(offset, power):
    values = encoded((offset + np.arange(20)) * 10.0**power)[:, 0].astype(float)
    np.testing.assert_allclose(
        (values - values[0]) / (values[-1] - values[0]), np.arange(20) / 19, atol=1e-4
    )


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
        ("day_of_year", np.arange(1, 366), False),
        ("WeekNumber", np.arange(1, 53), False),
        ("index_value", np.arange(30) * 7919 % 1000, False),
        ("index", np.arange(30) * 7919 % 1000, True),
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


def test_the_limit_on_encoded_cells_is_checked_before_anything_is_encoded():
    n_rows = 1_000_000
    hundred_categories = pd.Categorical(np.arange(n_rows) % 100)
    frame = pd.DataFrame({f"shop {number}": hundred_categories for number in range(21)})
    frame["never read"] = pd.Series([[1]]).repeat(n_rows).to_numpy()
    with pytest.raises(ValueError, match="2,100,000,000 encoded cells"):
        infer_schema(frame)


def test_padded_codes_with_a_letter_are_categories_and_measurements_are_not():
    frame = pd.DataFrame(
        {
            "code": [f"{i % 30:04d}A" for i in range(200)],
            "current": [f"{i % 30}A" for i in range(200)],
        }
    )
    assert [column.kind for column in infer_schema(frame).columns] == ["category", "number"]


def test_two_years_of_dates_give_the_parts_that_came_round_again():
    days = pd.date_range("2022-01-01", "2024-01-01")
    schema = infer_schema(pd.DataFrame({"a": days}))
    new = pd.DataFrame({"a": pd.to_datetime(["2023-12-24", "2024-12-24"])})
    inputs = pd.DataFrame(schema.encode(new), columns=schema.features())
    assert (
        inputs[["a (month)", "a (day)", "a (day_of_year)"]].to_numpy().tolist()
        == [[12, 24, 359]] * 2
    )


def typed(cells, name="a", **conventions):
    frame = pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 4})
    table, schema = typed_table(frame, Conventions(**conventions))
    return table[name], {column.name: column.kind for column in schema.columns}.get(name)


EIGHT = [f"{number}" for number in range(1, 9)]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["50:09", "1:02:13", "9:58"], [3009, 3733, 598]),
        (["3:45.5", "59:59.0", "1:02:13.25"], [225.5, 3599, 3733.25]),
        (["12:30", "13:45:00"], [45_000, 49_500]),
        (["3:56 PM", "12:05 am", "12:00 p.m.", "7 AM"], [57_360, 300, 43_200, 25_200]),
        (["950", "120.0K", "1.5M", *EIGHT], [950, 120_000, 1_500_000, *range(1, 9)]),
        (["€110.5M", "€565K", "€0", *EIGHT], [110_500_000, 565_000, 0, *range(1, 9)]),
        (["$1.2bn", "$30m", *EIGHT], [1.2e9, 3e7, *range(1, 9)]),
        ([f"{kelvins} K" for kelvins in range(290, 302)], range(290, 302)),
        ([f"{metres}m" for metres in range(12)], range(12)),
        (["USD 1725", "USD 1,200.50", "-USD 3"], [1725, 1200.5, -3]),
        (["R$ 12,50", "R$ 1.000,00"], [12.5, 1000]),
        (["05", "7", "12"], [5, 7, 12]),
    ],
)
def test_numbers_as_people_write_them(cells, meant):
    values, kind = typed(cells)
    assert kind == "number" and values.tolist() == pytest.approx(list(meant))


@pytest.mark.parametrize(
    ("cells", "way_out"),
    [
        (["3:45", "1:02:13"], "--times"),
        (["950", *(f"{kilos} kg" for kilos in range(1, 13))], "in one unit"),
        (["USD 5", "USD 6", "EUR 7"], "in one unit"),
    ],
)
def test_a_cell_that_can_be_read_in_two_ways_names_the_way_out(cells, way_out):
    with pytest.raises(ValueError, match=way_out):
        typed(cells)


def test_an_option_says_what_a_short_time_is():
    assert typed(["3:45", "1:02:13"], short_times="m:ss")[0].tolist() == [225, 3733]
    assert typed(["3:45", "1:02:13"], short_times="h:mm")[0].tolist() == [13_500, 3733]


LAYOUTS = [
    "%Y-%m-%d",
    "%d %b %Y",
    "%B %d, %Y",
    "%A, %B %d, %Y",
    "%d%b%Y",
    "%Y/%m/%d %H",
    "%a %b %d %H:00:00 %Y",
    "%b %d %Y %I:%M %p",
    "%Y-%m-%dT%H%M%S",
    "%H:%M %d %b %Y",
    "%d/%b/%Y:%H:%M:%S +0000",
]


@given(
    st.sampled_from(LAYOUTS),
    st.datetimes(datetime.datetime(1000, 1, 1), datetime.datetime(9999, 12, 30)),
)
def test_a_date_is_read_as_python_reads_it(layout, moment):
    cells = [(moment + datetime.timedelta(days)).strftime(layout) for days in (0, 1)]
    values, _ = typed(cells)
    assert values.tolist() == [
        datetime.datetime.strptime(cell, layout).replace(tzinfo=None) for cell in cells
    ]


@pytest.mark.parametrize(
    "layout", ["%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%Y %b", "%m/%Y", "%YM%m", "%Y-%m"]
)
def test_months_are_dates(layout):
    months = pd.date_range("2021-01-01", periods=24, freq="MS")
    assert typed(months.strftime(layout))[0].tolist() == months.tolist()


def test_a_time_without_a_zone_does_not_take_that_of_the_row_above():
    values, _ = typed(["2021-03-01T10:00:00+05:00", "2021-03-02T10:00:00", "9999-12-31"])
    assert list(map(str, values)) == [
        "2021-03-01 05:00:00",
        "2021-03-02 10:00:00",
        "9999-12-31 00:00:00",
    ]


def test_digits_with_zeros_in_front_are_codes_unless_they_are_a_time():
    assert (
        typed(["02139", "10001", "94110"] * 3, "zip")[1]
        == typed(["01", "75", "13"] * 3, "region")[1]
        == "category"
    )
    assert typed(["01", "07", "12"] * 3, "month")[1] == typed(["0.5", "0", "10"] * 3)[1] == "number"


@pytest.mark.parametrize(
    ("name", "case", "kind"),
    [
        ("what", str.lower, "text"),
        ("what", str.upper, "text"),
        ("description", str.title, "text"),
        ("who", str.title, None),
        ("customer_name", str.upper, None),
        ("patient", str.upper, None),
    ],
)
def test_text_in_capitals_is_text_and_names_are_not(name, case, kind):
    cells = [
        case(f"{['shell oil', 'tesco metro', 'uber trip'][row % 3]} london {row * 37}")
        for row in range(90)
    ]
    assert typed(cells, name)[1] == kind


def test_short_texts_that_keep_coming_back_are_categories_and_phone_numbers_are_no_text():
    assert typed([f"SHOP{row % 150} TRADING LTD" for row in range(900)])[1] == "category"
    assert typed([f"+44 20 7946 {row:04}" for row in range(90)])[1] is None


def test_zeros_in_front_do_not_cost_a_quantity():
    padded = [f"{row * 37:06}" for row in range(90)]
    assert typed([*map(str, range(0, 1000, 7)), "007"])[1] == typed(padded, "amount")[1] == "number"
    frame = pd.DataFrame({"a": padded, "other": np.arange(90) % 4})
    assert typed_table(frame)[1].left_out == {"a": "a row counter or id"}
    assert typed_table(frame, kept=["a"])[0]["a"].tolist() == list(range(0, 90 * 37, 37))
