import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlprga
from mlprga import MLPRGAClassifier
from mlprga.cli import main
from mlprga.estimators.table_estimator import TableEstimator

pytestmark = pytest.mark.slow
SHORT = ["--population", "3", "--generations", "0", "--quiet"]


@pytest.fixture
def table(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people[0].join(people[1]).to_csv("people.csv")
    return "people.csv"


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr(TableEstimator, "export_keras", lambda *arguments: {})


def predict(capsys, content, *options):
    Path("new.csv").write_text(content)
    capsys.readouterr()
    assert main(["predict", "run", "new.csv", *options]) == 0, capsys.readouterr().err
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def test_reports_on_unseen_rows_and_saves_a_model_of_all_rows(table, people, capsys, monkeypatch):
    import keras

    rows = {}
    for name in ("fit", "predict_proba", "refit"):

        def spy(self, X, *rest, name=name, real=getattr(MLPRGAClassifier, name), **options):  # noqa: B008
            rows.setdefault(name, set(X.index))
            return real(self, X, *rest, **options)

        monkeypatch.setattr(MLPRGAClassifier, name, spy)
    assert (
        main(["fit", table, "--target", "LABEL", "--drop", "member", "--out", "run", *SHORT]) == 0
    )

    printed = capsys.readouterr().out
    for line in (
        "classification into 2 classes (assumed",
        "left out (a row counter or id): 1",
        "left out (--drop): member",
        "date: joined",
        "Accuracy on 30 rows that the search never saw",
    ):
        assert line in printed
    assert not rows["fit"] & rows["predict_proba"]
    assert rows["refit"] == rows["fit"] | rows["predict_proba"]
    assert mlprga.load("run/model.mlprga").score(*people) > 0.9
    assert set(keras.models.load_model("run/model.keras").input) == {
        "height",
        "town",
        "size",
        "joined",
        "children",
    }
    assert len(pd.read_csv("run/history.csv")) == 3
    assert Path("run/convergence.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--target", "height"], "RMSE on 30 rows"),
        (["--target", "label", "--method", "network"], "reading height"),
        (["--target", "label", "--method", "stack", "--groups", "size"], "4 networks"),
    ],
)
def test_regression_and_other_methods(table, no_export, capsys, options, expected):
    assert main(["fit", table, *options, *SHORT]) == 0
    assert expected in capsys.readouterr().out


def test_evaluate(table, capsys):
    assert (
        main(
            [
                "evaluate",
                table,
                "--target",
                "label",
                "--positive",
                "tall",
                "--folds",
                "2",
                "--jobs",
                "1",
                *SHORT,
            ]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert "gradient boosting" in printed
    assert "for the class 'tall'" in printed
    assert "own log loss: 0." in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv"], "is not a file"),
        (["people.csv"], "--target"),
        (["people.csv", "--target", "lable"], "'label'"),
        (["people.csv", "--target", "children"], "line "),
        (["people.csv", "--target", "label", "--algorithm", "sa"], "'rga'"),
        (["people.csv", "--target", "height", "--method", "stack"], "is for classes"),
        (["iris", "--max-features", "2"], "does not apply"),
        (["iris", "--out", "people.csv/run"], "people.csv"),
    ],
)
def test_an_error_is_one_line(table, tmp_path, capsys, arguments, message):
    assert main(["fit", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == [table]


def test_results_are_replaced_only_by_the_same_search_or_on_request(table, no_export, capsys):
    Path("model.keras").write_text("mine")
    assert main(["fit", "iris", "--out", "."]) == 1 and Path("model.keras").read_text() == "mine"
    command = ["fit", "iris", "--space", "paper", *SHORT]
    assert [main(command + more) for more in ([], ["--generations", "2"], ["--seed", "1"])] == [
        0,
        0,
        1,
    ]
    assert "random_state" in capsys.readouterr().err
    assert pd.read_csv("iris-run/history.csv")["generation"].max() == 2
    assert main([*command, "--seed", "1", "--overwrite"]) == 0
    assert not list(Path("iris-run").glob("*.old"))


@pytest.mark.parametrize(
    "mistyped", [["--population", "1"], ["--scoring", "acuracy"], ["--cv", "1"]]
)
def test_a_refused_search_overwrites_nothing(table, no_export, mistyped):
    command = ["fit", "iris", "--space", "paper", *SHORT]
    assert main(command) == 0
    before = {path: path.read_bytes() for path in Path("iris-run").iterdir()}
    assert main([*command, "--overwrite", *mistyped]) == 1
    assert {path: path.read_bytes() for path in Path("iris-run").iterdir()} == before


def test_one_row_is_read_as_its_columns_were_in_training(table, no_export, capsys):
    lines = [
        f"{i % 7},{i * 37 % 1000:03}5;{['007', '1.50', 'x'][i % 3]};"
        f"{i % 28 + 1:02}/0{i % 9 + 1}/2024;{'ab'[i % 7 > 3]}"
        for i in range(90)
    ]
    Path("train.csv").write_text("\n".join(["price;code;day;label", *lines]))
    assert (
        main(["fit", "train.csv", "--target", "label", "--out", "run", "--space", "paper", *SHORT])
        == 0
    )
    meant = pd.DataFrame({"price": [1.25], "code": "007", "day": pd.Timestamp("2024-02-01")})
    predictions = predict(capsys, "DAY;extra;code;price\n01/02/2024;1.5;007;1,250\n")
    np.testing.assert_allclose(
        predictions[["p(a)", "p(b)"]],
        mlprga.load("run/model.mlprga").predict_proba(meant),
        atol=1e-6,
    )
    assert predict(capsys, "day,code,price\n,x,9.5\n\n2024-01-01,,\n")["line"].tolist() == [2, 4]


def test_a_file_without_a_header_may_lack_its_target(table, no_export, capsys):
    Path("train.data").write_text(
        "".join(f"{'ab'[i % 2]},{i % 2 + i % 5 / 10},{i % 3}\n" for i in range(60))
    )
    assert main(["fit", "train.data", "--no-header", "--target", "1", "--out", "run", *SHORT]) == 0
    for content in ("b,1.2,0\na,0.1,\n", "1.2,0\n0.1,\n"):
        assert predict(capsys, content)["prediction"].tolist() == ["b", "a"]


def test_users_text_stays_text(table, people, no_export, capsys):
    frame = people[0][["height", "town"]].set_axis(["<b>x</b>", "$a_$"], axis=1)
    frame.assign(label=people[1].map({"tall": "=1+1", "short": "<script>$_$"})).to_csv(
        "odd.csv", index=False
    )
    assert main(["fit", "odd.csv", "--target", "label", "--out", "run", *SHORT]) == 0
    page = Path("run/report.html").read_text("utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>" not in page and "<script" not in page
    assert page.count("<img") == page.count('src="data:image/png') == 6
    assert set(predict(capsys, frame.to_csv(index=False))["prediction"]) == {"'=1+1", "<script>$_$"}


def test_predict_needs_no_tensorflow_and_overwrites_nothing(table, no_export, capsys):
    assert main(["fit", table, "--target", "label", "--out", "run", *SHORT]) == 0
    command = ["predict", "run/model.mlprga", table, "--out", "said.csv"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mlprga", *command],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {"tensorflow", "keras", "numba"} & set(done.stderr.split())
    assert len(pd.read_csv("said.csv")) == 150
    assert main(command) == 1 and main([*command, "--overwrite"]) == 0


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mlprga", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "fit" in done.stdout
    assert "numpy" not in done.stderr
