import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mlprga import MLPRGAClassifier
from mlprga.cli import main

SHORT = ["--population", "6", "--generations", "1", "--quiet"]


@pytest.fixture
def table(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people[0].join(people[1]).to_csv("people.csv")
    return "people.csv"


def test_reports_on_unseen_rows_and_saves_a_model_of_all_rows(table, tmp_path, capsys, monkeypatch):
    import keras

    calls = {}
    for name in ("fit", "predict", "refit"):

        def spy(self, X, *rest, name=name, real=getattr(MLPRGAClassifier, name), **options):  # noqa: B008
            calls.setdefault(name, (self, X))
            return real(self, X, *rest, **options)

        monkeypatch.setattr(MLPRGAClassifier, name, spy)
    assert main(["fit", table, "--target", "LABEL", "--out", "run", *SHORT]) == 0

    printed = capsys.readouterr().out
    assert "left out: 1 (a row counter or id)" in printed
    assert "Accuracy on 30 rows that the search never saw" in printed
    assert not set(calls["fit"][1].index) & set(calls["predict"][1].index)
    estimator, X = calls["refit"]
    assert len(X) == 150
    saved = keras.models.load_model(tmp_path / "run/model.keras")
    np.testing.assert_allclose(saved(estimator.encode(X)), estimator.predict_proba(X), atol=1e-5)
    assert len(pd.read_csv("run/history.csv")) == len(estimator.history_)
    assert (tmp_path / "run/convergence.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv"], "is not a file"),
        (["people.csv"], "--target"),
        (["people.csv", "--target", "lable"], "'label'"),
        (["people.csv", "--target", "children"], "line "),
        (["people.csv", "--target", "label", "--algorithm", "sa"], "'rga'"),
        (["iris", "--out", "people.csv/run"], "people.csv"),
    ],
)
def test_an_error_is_one_line(table, tmp_path, capsys, arguments, message):
    assert main(["fit", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == [table]


def test_results_are_not_overwritten(table, tmp_path, capsys):
    (tmp_path / "model.keras").write_text("mine")
    assert main(["fit", "iris", "--out", "."]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "model.keras").read_text() == "mine"


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mlprga", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "fit" in done.stdout
    assert "numpy" not in done.stderr
