import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from mlprga import MLPRGARegressor, load
from mlprga.cli import main
from mlprga.estimators.table_estimator import TableEstimator

SHORT = ["--target", "y", "--population", "2", "--generations", "0", "--cv", "2", "--quiet"]
X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)).round(2), columns=["a", "b"])
CLASS = np.digitize(X["a"], [-0.5, 0.5])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TableEstimator, "export_keras", lambda *arguments: {})
    X.assign(y=CLASS).to_csv("t.csv", index=False)


def fit(file="t.csv", *options):
    return main(["fit", file, "--out", "run", *SHORT, *options])


@pytest.mark.parametrize("name", ["history.csv", "search.checkpoint", "report.html"])
def test_no_command_writes_over_its_input(name, capsys):
    before = Path("t.csv").read_bytes()
    os.link("t.csv", name)
    assert fit("t.csv", "--out", ".", "--overwrite") == 1 and fit() == 0
    for out in (name, "t.csv", "run/model.mlprga"):
        assert main(["predict", "run", "t.csv", "--out", out, "--overwrite"]) == 1
    assert capsys.readouterr().err.count("would replace the input") == 4
    assert Path(name).read_bytes() == before and load("run/model.mlprga")


def test_the_folder_is_locked_until_the_last_file_is_written(monkeypatch, capsys):
    meanwhile = []
    monkeypatch.setattr(
        TableEstimator,
        "export_keras",
        lambda *arguments: meanwhile.append(fit("t.csv", "--overwrite")) or {},
    )
    assert fit() == 0 and meanwhile == [1] and "in use by another run" in capsys.readouterr().err
    with FileLock("run/.mlprga.lock", timeout=0):
        pass


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"x" * 5000])
def test_overwrite_clears_a_damaged_checkpoint_and_drafts(damage, capsys):
    assert fit() == 0
    files = set(Path("run").iterdir())
    checkpoint = Path("run/search.checkpoint")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    Path("run/.draft-x").mkdir()
    Path("run/.draft-x/model.mlprga").write_text("half")
    assert fit() == 1 and "--overwrite" in capsys.readouterr().err
    assert fit("t.csv", "--overwrite") == 0 and set(Path("run").iterdir()) == files


READERS = {
    "o.csv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "o.tsv": lambda path: pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False),
    "o.XLSX": lambda path: pd.read_excel(path, dtype=object, keep_default_na=False),
    "o.parquet": pd.read_parquet,
    "o.json": lambda path: pd.read_json(path, dtype=False),
}


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "1E5", "[UNK]"],
        ["1E5", "2E5", "100000"],
        ["1234567890123456789", "1234567890123456790", "99999999999999999999"],
        ["123456789012345678", "123456789012345679", "7"],
        ["007", "1.10", "#N/A!"],
    ],
)
def test_labels_come_back_as_they_were_written_in_the_format_asked_for(labels):
    X.assign(y=np.array(labels)[CLASS]).to_csv("t.csv", index=False)
    assert fit() == 0
    for name, read in READERS.items():
        assert main(["predict", "run", "t.csv", "--out", name]) == 0
        assert np.mean(read(name)["prediction"].astype(str) == np.array(labels)[CLASS]) > 0.8
    assert main(["predict", "run", "t.csv", "--out", "o.xls"]) == 1 and not Path("o.xls").exists()


def test_a_label_stays_text_in_a_workbook():
    X.assign(y=np.where(CLASS, "=1+1", "b")).to_csv("t.csv", index=False)
    assert fit() == 0 and main(["predict", "run", "t.csv", "--out", "o.xlsx"]) == 0
    assert set(pd.read_excel("o.xlsx")["prediction"]) == {
        "=1+1",
        "b",
    }  # a formula would have no value yet


def test_na_among_yes_and_no_is_a_missing_label(capsys):
    X.assign(y=np.array(["yes", "no", "NA"])[CLASS]).to_csv("t.csv", index=False)
    assert fit() == 1 and "y is missing" in capsys.readouterr().err
    assert fit("t.csv", "--categories", "y") == 0 and "NA" in load("run/model.mlprga").classes_


@pytest.mark.parametrize("gap", ["", "null", "N/A"])
def test_a_gap_is_no_group(gap, capsys):
    X.assign(y=CLASS, site=["EU", "NA", "US"] * 29 + ["EU", "NA", gap]).to_csv("t.csv", index=False)
    assert fit("t.csv", "--groups", "site") == 1
    assert "in 1 of its rows, first in line 91" in capsys.readouterr().err


def test_a_column_of_lists_can_be_dropped(capsys):
    X.assign(y=CLASS, tags=[[1, 2]] * 90).to_parquet("t.parquet")
    assert fit("t.parquet") == 1 and "--drop" in capsys.readouterr().err
    assert fit("t.parquet", "--drop", "tags") == 0 and main(["predict", "run", "t.parquet"]) == 0


def test_too_many_classes_are_refused_before_the_other_columns_are_read(capsys):
    unreadable = [np.inf, *range(5999)]
    for n_classes, message in ((1001, "1,001 classes are more than the limit"), (2, "has 'inf'")):
        labels = [f"c{i % n_classes}" for i in range(6000)]
        pd.DataFrame({"a": unreadable, "y": labels}).to_csv("t.csv", index=False)
        assert fit() == 1 and message in capsys.readouterr().err


def test_what_is_left_out_or_new_is_said_once(capsys):
    frame = X.assign(
        person=[f"p{i}" for i in range(90)], town=["Ayr", "Zug"] * 45, y=X["a"] + X["b"] + 9
    )
    pd.concat([frame, frame.sum(numeric_only=True).to_frame().T]).to_csv("t.csv", index=False)
    assert fit() == 0
    printed = "".join(capsys.readouterr())
    assert printed.count("person") == printed.count("line 92") == 1 and "90 rows" in printed
    frame[:4].assign(town=["Ayr", "ZUG", "ayr", "Oslo"]).to_csv("new.csv", index=False)
    assert main(["predict", "run", "new.csv"]) == 0
    assert capsys.readouterr().err.count("'town' in 25% of the rows") == 1


def test_in_python_a_row_of_totals_is_refused():
    frame = pd.concat([X + 9, (X + 9).sum().to_frame("Total").T])
    with pytest.raises(ValueError, match="totals or averages of the other rows, in row Total"):
        MLPRGARegressor().fit(frame[["a"]], frame["b"])


def test_predict_answers_every_row_and_marks_the_unusual_ones_last(capsys):
    frame = X.assign(brand=["Shell", "BP", "Total"] * 30, y=X["a"] + X["b"])
    frame.to_csv("t.csv", index=False)
    Path("new.csv").write_text("brand,a,b\nBP,1,1\nEsso,9999,1\nBP,,1\nTotal,0.5,3\n")
    assert fit() == 0
    assert main(["predict", "run", "new.csv", "--interval", "0.8", "--out", "o.csv"]) == 0
    answers = pd.read_csv("o.csv", keep_default_na=False)
    assert answers.iloc[:, -1].name == "note"
    assert capsys.readouterr().err.count("'a' in 25% of the rows") == 2
    assert answers["note"].tolist() == ["", "a is far out; brand is new", "a is blank", ""]
    frame.assign(a="").to_csv("new.csv", index=False)
    assert main(["predict", "run", "new.csv"]) == 1
    assert "blank in all 90 rows" in capsys.readouterr().err


def test_ids_come_back_so_that_they_join_to_their_source():
    ids = [
        "+44 20 7946 0958",
        "+1 (555) 010-9999",
        "-7",
        "1 High St\vAyr",
        "a_x000B_b",
        'a, "b"',
        "=1+1",
        "+A1",
    ]
    X[:8].assign(key=ids).to_csv("new.csv", index=False)
    assert fit() == 0
    for name in ("o.csv", "o.csv.gz", "o.xlsx"):
        assert main(["predict", "run", "new.csv", "--id", "key", "--out", name]) == 0
    for name in ("o.csv", "o.csv.gz"):
        assert READERS["o.csv"](name)["key"].tolist() == [*ids[:6], "'=1+1", "'+A1"]
    assert pd.read_excel("o.xlsx", engine="calamine", dtype=str)["key"].tolist() == ids


def test_labels_that_differ_in_a_full_stop_are_named_once(capsys):
    X.assign(y=np.array(["low", "high", "High."])[CLASS]).to_csv("t.csv", index=False)
    assert fit() == 0 and "".join(capsys.readouterr()).count("'High.' and 'high'") == 1


def test_one_of_two_groups_is_tested_on(capsys):
    X.assign(y=CLASS, state=["AR", "SC"] * 45).to_csv("t.csv", index=False)
    assert fit("t.csv", "--groups", "state") == 0
    assert "45 rows of 1 group" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_a_column_that_is_blank_in_just_the_held_back_rows_is_no_error(command):
    days = pd.date_range("2024-01-01", periods=90)
    X.assign(y=X["a"], b=X["b"][:72], day=days).to_csv("t.csv", index=False)
    assert main([command, "t.csv", *SHORT, "--jobs", "1"]) == 0
