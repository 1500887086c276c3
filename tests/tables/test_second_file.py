"""At prediction, a column means what it did in training however it is spelt, or it is refused."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mlprga import MLPRGAClassifier
from mlprga.tables.encodings.schema import NewValuesWarning, infer_schema, typed_table
from mlprga.tables.files.reading import FileOptions, read_cells

BIRTHS = pd.date_range("1945-01-13", "1999-12-31", periods=30).normalize()
DAYS = pd.date_range("2024-01-13", periods=30, freq="9D")
PERCENTS = [f"{share}%" for share in range(3, 99, 4)]
SALARIES = [30_000, 52_500, 66_000, 91_250]


def encoded(train, new):
    n_repeats = 3 if len(train) < 10 else 1  # a category in fewer than three rows is not kept
    frame = pd.concat([pd.DataFrame({"a": train})] * n_repeats, ignore_index=True)
    return infer_schema(frame).encode(pd.DataFrame({"a": new}))


@pytest.mark.parametrize(
    ("train", "new", "meant"),
    [
        (["male", "female"], ["Male.", " FEMALE "], ["male", "female"]),
        (
            ["café", "New York"],
            [unicodedata.normalize("NFD", "CAFÉ"), "\uff2eew\u00a0 York"],
            ["café", "New York"],
        ),
        (["a", "A", "b"], ["A", "a", "B"], ["A", "a", "b"]),
        (
            pd.Categorical(["01234", "00501", "1.50"]),
            [1234, 501.0, 1.5],
            ["01234", "00501", "1.50"],
        ),
        (pd.Categorical([1234, 501]), ["01234"], ["1234"]),
        (["red", "blue", "NA"], ["?", "", "null"], ["NA"] * 3),
        (
            [-200.5, 300],
            ["(123.45)", "123.45-", "-$5", "($1,200.50)", "+7"],
            [-123.45, -123.45, -5, -1200.5, 7],
        ),
        (["39 mm", "45 mm"], ["41mm", "42"], ["41 mm", "42 mm"]),
        (["1,5", "2,25"], ["1.234"], ["1,234"]),
        (["1 year", "2 years"], ["1 year", 3], ["1 years", "3 years"]),
        (["2G", "3G", "4G"], ["4g"], ["4G"]),
        (
            pd.to_timedelta([1, 30], "h"),
            ["12:30", "1 day, 0:00:00"],
            pd.to_timedelta([12.5, 24], "h"),
        ),
        (
            ["2023-01", "2024-06"],
            ["Apr-23", "2023Q3", "Q4 2023", "2024-W01"],
            ["2023-04", "2023-07", "2023-10", "2024-01"],
        ),
        (["1,5", "2,25"], ["2.5"], ["2,5"]),
        (["50:09", "1:02:13"], ["12:30"], ["0:12:30"]),
        ([f"{thousands}.5K" for thousands in range(10)], ["950", "1.2M"], ["0.95K", "1200K"]),
        (["USD 5", "USD 9"], ["7", "8 USD"], ["USD 7", "USD 8"]),
        (SALARIES, ["66,487"], [66_487]),
        (PERCENTS, [45, 7], ["45%", "7%"]),
        (PERCENTS, [0.45, 0.07], ["45%", "7%"]),
        ([0.1, 0.8], ["45%"], [0.45]),
        (
            DAYS,
            [45_322, 45_322.5, None],
            pd.to_datetime(["2024-01-31 00:00", "2024-01-31 12:00", None]),
        ),
        (DAYS, ["45322", "2024-02-01", "20240202"], pd.date_range("2024-01-31", periods=3)),
        (BIRTHS, ["07/14/45", "12/31/68", "01/20/01"], ["1945-07-14", "1968-12-31", "2001-01-20"]),
        (DAYS, ["01/20/31", "01/20/99"], ["2031-01-20", "1999-01-20"]),
        (BIRTHS.strftime("%m/%d/%y"), ["1950-03-04"], ["03/04/50"]),
        (DAYS.strftime("%d/%m/%Y"), ["01/02/2024"], ["2024-02-01"]),
        (DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%m/%d/%Y"), DAYS),
        (DAYS.tz_localize("UTC"), ["2024-02-01T09:00+09:00"], ["2024-02-01T00:00Z"]),
    ],
)
def test_is_read_right(train, new, meant):
    np.testing.assert_array_equal(encoded(train, new), encoded(train, meant))
    assert len(np.unique(encoded(train, meant).astype(str), axis=0)) == len(set(meant))


def test_the_year_1700():
    inputs = encoded(["1700-01-01", "2024-01-01"], ["1700-01-31", "1 March 1700"])
    assert inputs[:, 0].tolist() == [30, 59]


@pytest.mark.parametrize("regions", [["NA", "EU", "APAC"], ["NA", "Europe", "Asia", None]])
def test_a_region_called_na_is_no_gap(regions):
    north_america, gap = encoded(regions, ["NA", "null"])
    assert np.nansum(north_america) == 1 and np.isnan(gap).all()


@pytest.mark.parametrize(
    ("train", "new", "way_out"),
    [
        (["39 mm", "45 mm"], ["3.9 cm"], "were in 'mm'. Convert"),
        (["$39", "$45"], ["€39"], r"were in '\$'"),
        ([39, 45], ["3.9 cm"], "had no unit"),
        ([39, 45], ["40%"], "had no unit"),
        (pd.to_timedelta([1, 30], "D"), [12], "were durations"),
        ([1, 30], pd.to_timedelta([12], "D"), "had no unit"),
        (DAYS, ["24-03-25"], "may begin with its year"),
        (
            [f"{i} g" for i in range(20)] + [f"{i} kg" for i in range(19)],
            [*["1 g"] * 21],
            "in one unit",
        ),
        (["50:09", "41:30"], ["1:02:13"], "Train again with --times"),
        (PERCENTS, [1], "with the % sign"),
        (SALARIES, ["66.487"], "--decimal"),
        ([5, 800, *SALARIES], ["66.487"], "--decimal"),
        (["66.487", "52.311", "91.025"], [66_487], "train again with --decimal"),
        (DAYS.strftime("%d/%m/%Y"), ["01/02/2024", "02/13/2024"], "training had the day first"),
        (
            DAYS.strftime("%d/%m/%Y"),
            ["13/02/2024", "14/02/2024", "02/15/2024"],
            "have the day first",
        ),
        (DAYS.strftime("%d.%m.%Y"), ["01/02/2024"], "--dates"),
        (DAYS, ["2024-02-01T09:00+09:00"], "with a time zone"),
        (DAYS, DAYS[:1].tz_localize("UTC"), "with a time zone"),
        (DAYS.tz_localize("Asia/Tokyo"), DAYS[:1], "without a time zone"),
        (DAYS, [2024], "holds dates"),
        (DAYS, ["24/01/31"], "may begin with its year"),
        (["1910-01-20", "2020-01-20"], ["01/20/15"], "years in full"),
    ],
)
def test_stops_with_the_column_the_cell_and_the_way_out(train, new, way_out):
    with pytest.raises(ValueError, match=rf"column 'a', row {len(new) - 1} has '.+'.*{way_out}"):
        encoded(train, new)


FEW = {"population_size": 2, "n_generations": 0, "cv": 2, "random_state": 0, "verbose": 0}


def test_new_values_are_allowed_and_told_once_by_column(recwarn):
    X = pd.DataFrame({"town": ["Ayr", "Zug"] * 180, "shop": [f"s{i % 120}" for i in range(360)]})
    fitted = MLPRGAClassifier("paper", **FEW).fit(X, np.arange(360) % 3)
    fitted.predict(X.assign(town=X["town"].str.upper()))
    assert not [each for each in recwarn if each.category is NewValuesWarning]
    with pytest.warns(NewValuesWarning) as caught:
        fitted.predict(
            pd.DataFrame(
                {"town": ["Oslo", "Oslo", "Rome", "Ayr"], "shop": ["s119", "s1", None, "new"]}
            )
        )
    (warning,) = caught
    assert "'town' in 75% of the rows, such as 'Oslo'; 'shop' in 25% of the rows" in str(
        warning.message
    )


@pytest.mark.parametrize(
    "names", [[2019, "b"], [2020, 2019], [0, 1], [1.0, pd.Timestamp("2020-01-31")], ["Age", "age"]]
)
def test_column_names_of_any_type_are_found_in_a_file(names, tmp_path):
    X = pd.DataFrame(
        np.random.default_rng(0).normal(size=(40, 2)), columns=pd.Index(names, dtype=object)
    )
    fitted = MLPRGAClassifier("paper", **FEW).fit(X, np.arange(40) % 2)
    X.iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_array_equal(
        fitted.encode(read_cells(tmp_path / "t.csv", FileOptions(header=True)).frame),
        fitted.encode(X),
    )


def grouped(number, thousands, decimal):
    return f"{number:,}".translate(str.maketrans({",": thousands, ".": decimal}))


NUMBERS = {
    "plain": lambda x, mark: str(x).replace(".", mark),
    "grouped": lambda x, mark: grouped(x, ",."[mark == ","], mark),
    "spaced": lambda x, mark: grouped(x, "\u00a0", mark),
    "accounts": lambda x, mark: ("({})" if x < 0 else "{}").format(grouped(abs(x), "", mark)),
    "ledger": lambda x, mark: grouped(abs(x), "", mark) + "-" * (x < 0),
    "dollars": lambda x, mark: "$" + grouped(x, "", mark),
    "grams": lambda x, mark: grouped(x, "", mark) + " g",
}
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%d %b %Y", "%Y/%m/%d %H:%M"]
TEXTS = [str, str.upper, str.title, " {} ".format, lambda text: unicodedata.normalize("NFD", text)]
spellings = st.fixed_dictionaries(
    {
        "layout": st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
        "number": st.sampled_from(list(NUMBERS)),
        "date": st.sampled_from(DATES),
        "text": st.sampled_from(range(len(TEXTS))),
        "gap": st.sampled_from(["", "NA", "?", "null"]),
        "share": st.sampled_from(["percent", "fraction"]),
    }
)


def written(table, spelling, path):
    separator, mark = spelling["layout"]
    number = NUMBERS[spelling["number"]]
    columns = {
        "amount": [number(x, mark) for x in table["amount"].tolist()],
        "count": [number(x, mark) for x in table["count"].tolist()],
        "share": [
            f"{x}%" if spelling["share"] == "percent" else str(x / 100).replace(".", mark)
            for x in table["share"]
        ],
        "day": table["day"].dt.strftime(spelling["date"]).tolist(),
        "town": table["town"].map(TEXTS[spelling["text"]]).tolist(),
    }
    frame = pd.DataFrame(columns, table.index).mask(
        table["is_gap"].to_numpy()[:, None] == np.arange(5), spelling["gap"]
    )
    frame.to_csv(path, sep=separator, index=False)
    return read_cells(path, FileOptions(header=True))


@settings(max_examples=150)
@given(
    spellings,
    spellings,
    st.integers(0, 1000),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([3, 900, 90_000]),
)
def test_two_spellings_of_a_table_give_the_same_inputs_or_name_the_column(
    tmp_path_factory, first, second, seed, n_new, size
):
    random = np.random.default_rng(seed)
    path = tmp_path_factory.getbasetemp() / "spelt.csv"
    table = pd.DataFrame(
        {
            "amount": random.normal(0, size, 40).round(2 + seed % 2),
            "count": random.integers(1, 3 * size, 40),
            "share": random.integers(100, size=40),
            "day": pd.Timestamp("1950-01-01")
            + pd.to_timedelta(random.integers(20_000, size=40), "D"),
            "town": random.choice(["zürich", "new york", "ayr"], 40),
            "is_gap": random.integers(30, size=40),
        }
    )
    # A few dates that all read in training's order, in training's layout, cannot be known to have
    # the other order.
    assume(n_new > 3 or {first["date"][:5], second["date"][:5]} != {"%d/%m", "%m/%d"})
    try:
        train = written(table, first, path)
        schema = typed_table(train.frame, train.conventions)[1]
        expected = schema.encode(train.frame, train.conventions)
        new = written(table[:n_new], second, path)
        inputs = schema.encode(new.frame, new.conventions)
    except ValueError as error:
        assert any(f"In column {name!r}, line " in str(error) for name in table)
        return
    assert [column.kind for column in schema.columns] == ["number"] * 3 + ["date", "category"]
    np.testing.assert_allclose(inputs, expected[:n_new], rtol=1e-6)
    has_all = table["is_gap"] >= 5
    truth = table[["amount", "count", "share"]] / [1, 1, 100]
    np.testing.assert_allclose(expected[has_all, :3], truth[has_all], rtol=1e-6)
    assert (
        len(np.unique(expected[has_all, 3] - (table["day"] - table["day"].min()).dt.days[has_all]))
        == 1
    )
