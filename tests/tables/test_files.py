import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.inference import Inferred, infer_column
from mlprga.tables.columns.totals import summary_rows
from mlprga.tables.files.delimited import read_delimited
from mlprga.tables.files.reading import FileOptions, read_cells

CLEAN = (
    "price,café,day,kind\n1234.5,none,2024-01-31,a\n0.25,crème,2024-02-03,b\n,None,2024-03-04,a\n"
)
EXPECTED = {
    "price": [1234.5, 0.25, None],
    "café": ["none", "crème", "None"],
    "day": [pd.Timestamp(day) for day in ("2024-01-31", "2024-02-03", "2024-03-04")],
    "kind": ["a", "b", "a"],
}


def read_file(path, options):
    """Each column as the schema reads it."""
    cells = read_cells(path, options).without_totals()[0]
    found = {
        name: infer_column(values, Context(cells.frame, cells.conventions))
        for name, values in cells.frame.items()
    }
    frame = pd.DataFrame(
        {
            name: each.values if isinstance(each, Inferred) else cells.frame[name]
            for name, each in found.items()
        }
    )
    return frame.astype(object).mask(cells.frame.isin(["", "?", "NA"]))


def with_dates(*dates):
    return (
        CLEAN.replace("2024-01-31", dates[0])
        .replace("2024-02-03", dates[1])
        .replace("2024-03-04", dates[2])
    )


SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16-tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old-mac": CLEAN.replace("\n", "\r").encode(),
    "european": CLEAN.replace(",", ";")
    .replace("1234.5", "1.234,5")
    .replace("0.25", "0,25")
    .encode(),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "units": CLEAN.replace("1234.5", "1234.5 kg").replace("0.25", "0.25 kg").encode(),
    "decomposed": CLEAN.replace("é", "e\u0301").replace("è", "e\u0300").encode(),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("0.25", "$.25").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "empty-rows": CLEAN.replace("\n", "\n,,,\n\n").encode(),
    "trailing": CLEAN.replace("\n", ",\n").encode(),
    "title": ("Prices, by day\n\n" + CLEAN).encode(),
    "padded-title": ("Prices,,,\n" + CLEAN).encode(),
    "excel-hint": ("sep=|\n" + CLEAN.replace(",", "|")).encode(),
    "question-mark": CLEAN.replace("\n,", "\n?,").encode(),
    "NA": CLEAN.replace("\n,", "\nNA,").encode(),
    "day-first": with_dates("31/01/2024", "3/2/2024", "04/03/2024").encode(),
    "month-first": with_dates("1/31/24", "2/3/24", "3/4/24").encode(),
    "with-clock": with_dates("01/31/24 0:00", "2/3/2024 12:00 AM", "03/04/2024 00:00:00").encode(),
    "month-names": with_dates("31 Jan 2024", '"February 3, 2024"', "04-Mar-24").encode(),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content, **options):
        path = tmp_path_factory.mktemp("files") / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        frame = read_file(path, FileOptions(**options)).astype(object)
        return frame.where(frame.notna(), None).to_dict("list")

    return read


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            "1,a\n2,a\n",
            "line 1 looks like data.*--no-header",
            {"header": False},
            {"1": [1, 2], "2": ["a", "a"]},
        ),
        (
            "x;y\n1,250;a\n",
            "column 'x', line 2 has '1,250'.*--decimal",
            {"decimal": ","},
            {"x": [1.25], "y": ["a"]},
        ),
        (
            "x;y\n1.250;a\n",
            "column 'x', line 2 has '1.250'.*--decimal",
            {"decimal": ","},
            {"x": [1250], "y": ["a"]},
        ),
        (
            "x,y\n24/01/13,a\n24/02/28,b\n",
            "may begin with its year",
            {"day_first": True},
            {"x": [pd.Timestamp("2013-01-24"), pd.Timestamp("2028-02-24")], "y": ["a", "b"]},
        ),
        (
            "x,y\n01/02/2024,a\n",
            "line 2.*--dates",
            {"day_first": True},
            {"x": [pd.Timestamp("2024-02-01")], "y": ["a"]},
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    read, content, message, options, expected
):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2,3\n1,2,3\n4,5,6,7\n", "line 4 has 4 cells"),
        ("a,a\n1,2\n", "two columns 'a'"),
        ("a,b\n1,2\na,b\n", "line 3 repeats the header"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 opens a quote"),
        ("a,b\n" + "," * 30_000, "columns are more than the limit of 20,000"),
        ('a,b\n1,"\n2,x\n3,"\n4,y\n', "line 2 opens a quote"),
        ('a,b,c\n",1,2\n",3,4\n', "line 2 opens a quote"),
        ("a\tb\n950\tx\n1.200\ty\n", "--decimal"),
        ("a;b\n1,5;x\n2.5;y\n", "mixes decimal"),
        ("a,b\n$5,x\n$6,x\n€7,y\n", "line 4 has '€7', but other cells are in '\\$'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0", "not text"),
    ],
)
def test_a_broken_file_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_what_pandas_writes_reads_back_exactly(read, numbers):
    assert read(pd.DataFrame({"x": numbers, "y": "a"}).to_csv(index=False))["x"] == numbers


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_other_formats_give_the_same_table(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    if suffix == ".parquet":
        pd.DataFrame(EXPECTED).to_parquet(path)
    else:
        pd.DataFrame(EXPECTED).to_excel(path, index=False, startrow=2, startcol=1)
    frame = read_file(path, FileOptions()).astype(object)
    assert frame.where(frame.notna(), None).to_dict("list") == EXPECTED


@pytest.mark.parametrize("saved", ["clean", "bom", "utf-16-tabs", "windows", "european"])
def test_a_gzipped_file_reads_as_its_content_does(tmp_path, saved):
    (tmp_path / "a.csv").write_bytes(SAVED[saved])
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(SAVED[saved]))
    pd.testing.assert_frame_equal(
        *(read_file(tmp_path / name, FileOptions()) for name in ("a.csv.gz", "a.csv"))
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(CLEAN.encode())[:-20], "cannot be unpacked"),
        (CLEAN.encode(), "cannot be unpacked"),
        (gzip.compress(b"1,2\n" * 2**18) * 1025, "unpacked, it is over the limit of 1,073,741,824"),
    ],
    ids=["cut short", "not packed", "too large"],
)
def test_a_gzipped_file_that_cannot_be_read_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.csv.gz").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_cells(tmp_path / "a.csv.gz", FileOptions())


def test_a_workbook_of_two_tables_asks_which(tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name in ("north", "south"):
            pd.DataFrame({"x": [1, 2], "sheet": name}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(ValueError, match=r"--sheet: 'north', 'south'"):
        read_file(tmp_path / "two.xlsx", FileOptions())
    assert (
        read_file(tmp_path / "two.xlsx", FileOptions(sheet="south"))["sheet"].tolist()
        == ["south"] * 2
    )


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ValueError, match="bytes are more than the limit"):
        read_file(tmp_path / "huge.csv", FileOptions())


def test_public_files_read_as_pandas_reads_them_when_told_how(data_folder):
    paths = [
        *data_folder.glob("*.data"),
        *data_folder.glob("*.csv"),
        *data_folder.parent.glob("bench/*.csv"),
    ]
    assert len(paths) >= 7
    for path in paths:
        header = path.suffix == ".csv"
        separator = ";" if path.stem in ("bank", "winequality-white") else ","
        gaps = {"na_values": ["?", "NA", ""], "keep_default_na": False}
        expected = pd.read_csv(
            path, sep=separator, header=0 if header else None, skipinitialspace=True, **gaps
        )
        frame = read_file(path, FileOptions(header=None if header else False))
        assert (
            frame.astype(object).fillna("").to_numpy().tolist()
            == expected.astype(object).fillna("").to_numpy().tolist()
        ), path


@pytest.mark.parametrize("text", ["€", "≥5", "°C", "½"])
def test_utf_8_is_never_taken_for_windows_1252(read, text):
    assert read(f"x,c\n0.5,{text}\n1.5,ab\n")["c"] == [text, "ab"]


def test_without_a_header_decimal_commas_do_not_split_and_a_sparse_first_row_stays(read):
    assert read(";;a\n0,5;1,25;b\n", header=False) == {
        "1": [None, 0.5],
        "2": [None, 1.25],
        "3": ["a", "b"],
    }
    assert read("0,5;1,25;b\n", header=False) == {"1": [0.5], "2": [1.25], "3": ["b"]}


def test_a_workbooks_numbers_are_numbers_whatever_the_decimal_mark(tmp_path):
    pd.DataFrame({"x": [1.234], "y": "a"}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_file(tmp_path / "t.xlsx", FileOptions(decimal=","))["x"].tolist() == [1.234]


def test_a_parquet_files_named_index_is_a_column(tmp_path):
    pd.DataFrame({"shop": ["a", "b"], "x": [1, 2]}).set_index("shop").to_parquet(
        tmp_path / "t.parquet"
    )
    assert list(read_file(tmp_path / "t.parquet", FileOptions())) == ["shop", "x"]


def test_a_quoted_cell_full_of_commas_is_one_cell(read):
    assert read('x,note\n1,"' + "a," * 25_000 + '"\n2,b\n')["x"] == [1, 2]


def test_a_stray_space_far_down_a_sheet_is_passed_over_or_named(tmp_path):
    for corner in ("F1048576", "XFD1048576"):
        with pd.ExcelWriter(tmp_path / f"{corner}.xlsx") as book:
            pd.DataFrame(EXPECTED).to_excel(book, index=False, startrow=2)
            book.book.active[corner] = " "
    with pytest.raises(ValueError, match="reaches to column XFD and row 1048576"):
        read_file(tmp_path / "XFD1048576.xlsx", FileOptions())
    frame = read_file(tmp_path / "F1048576.xlsx", FileOptions())
    assert frame.where(frame.notna(), None).to_dict("list") == EXPECTED
    assert frame.index.tolist() == [4, 5, 6]


SALES = pd.DataFrame(
    np.random.default_rng(0).uniform(1, 90, (40, 3)).round(2), columns=["a", "b", "y"]
)
SALES.insert(0, "shop", [f"shop {i % 5}" for i in range(40)])


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize(
    "foot",
    [
        [("Average", "mean")],
        [("Total sales", "sum")],
        [("", "sum")],
        [("", "mean")],
        [("Alle Filialen", "sum"), ("", "mean")],
        [("Count", "count"), ("Total", "sum"), ("Average", "mean"), ("Max", "max")],
        [],
    ],
)
def test_rows_of_totals_are_known_by_their_arithmetic(tmp_path, foot, style):
    rows = [[label, *SALES.iloc[:, 1:].agg(how).round(2)] for label, how in foot]
    pd.DataFrame([*SALES.to_numpy().tolist(), *rows], columns=SALES.columns).to_csv(
        tmp_path / "t.csv", index=False, **style
    )
    cells, gone = read_cells(tmp_path / "t.csv", FileOptions()).without_totals()
    assert len(cells.frame) == 40 and gone == [f"line {42 + i}" for i in range(len(foot))]


@given(st.integers(0, 10_000), st.integers(5, 60), st.integers(1, 12), st.sampled_from([2, 5, 100]))
def test_an_ordinary_last_row_stays(seed, n_rows, n_columns, n_values):
    frame = pd.DataFrame(np.random.default_rng(seed).integers(n_values, size=(n_rows, n_columns)))
    frame = frame.assign(rating=["average", "good"] * (n_rows // 2) + ["average"] * (n_rows % 2))
    assert not summary_rows(frame, Context(frame))


@pytest.mark.parametrize("cell", ["n/a", "#N/A", "N", "Max", "SD"])
@pytest.mark.parametrize("place", [0, -1])
def test_a_typical_row_stays_though_a_cell_looks_like_a_label(cell, place):
    frame = pd.DataFrame(
        {"rooms": [3, 2, 4, 3, 3, 2, 4, 3], "baths": [2, 1, 3, 2, 2, 3, 1, 2], "note": "sold"}
    )
    frame.iloc[place, 2] = cell
    assert summary_rows(frame, Context(frame)) == []


def test_a_gap_above_the_totals_is_no_label():
    frame = pd.DataFrame(
        {"name": [*"abcde", "n/a", "Total"], "amount": [11, 25, 32, 47, 53, 60, 228]}
    )
    assert summary_rows(frame, Context(frame)) == [6]


def test_a_total_may_head_the_table(tmp_path):
    pd.concat([SALES.sum(numeric_only=True).to_frame().T, SALES]).round(2).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert read_cells(tmp_path / "t.csv", FileOptions()).without_totals()[1] == ["line 2"]


def test_a_total_of_more_rows_than_are_there_is_left_out():
    frame = pd.DataFrame({"shop": ["x", "y", "Total"], "sales": [1, 2, 4]})
    assert summary_rows(frame, Context(frame)) == [2]


@pytest.mark.parametrize("text", ["Total", "Average", "Overall it was fine", "Mean streets"])
@pytest.mark.parametrize("place", [0, -1])
def test_a_word_does_not_make_a_row_of_totals(text, place):
    frame = pd.DataFrame(
        {"brand": [f"b{row}" for row in range(300)], "stars": np.arange(300) % 5 + 1}
    )
    frame.iloc[place] = text, 3
    assert summary_rows(frame, Context(frame)) == []


def looks_like_a_row_between_ditto_marks(cell):
    return cell[:1] in (",", "\n") and cell.count("\n") == 1 and cell.count(",") == 2


CELLS = st.text('ab1., "\n\té;', max_size=5).filter(
    lambda cell: not looks_like_a_row_between_ditto_marks(cell)
)


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from(["\n", "\r\n"]),
)
def test_rows_and_their_lines_are_those_of_pythons_csv_reader(tmp_path_factory, rows, line_end):
    written = io.StringIO()
    csv.writer(written, lineterminator=line_end).writerows([("x", "y", "z"), *rows])
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    path.write_bytes(written.getvalue().encode())
    expected = {1: ["x", "y", "z"]}
    line = 2
    for row in rows:
        if any(map(str.strip, row)):
            expected[line] = [cell.strip() for cell in row]
        line += 1 + "".join(row).count("\n")
    assert read_delimited(path, ",", has_header=True)[0].T.to_dict("list") == expected
