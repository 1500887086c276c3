"""What the commands tell an analyst: counts, a rare class, the failures, and all on one screen."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import mlprga
from mlprga.cli import fit, main
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evaluation import markup

SHORT = ["--population", "2", "--generations", "0", "--cv", "2", "--quiet", "--out", "run"]


@pytest.fixture(autouse=True)
def without_keras_or_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TableEstimator, "export_keras", lambda *arguments: {})
    monkeypatch.setattr(markup, "picture", lambda *arguments: b"")


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main(arguments) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def section(heading):
    page = Path("run/report.html").read_text("utf-8")
    return page.split(f"<h2>{heading}</h2>")[1].split("<h2>")[0]


def test_dated_counts_from_a_file_to_the_report_and_the_answers(capsys):
    random = np.random.default_rng(0)
    weeks = pd.date_range("2021-01-03", periods=130, freq="W").strftime("%Y-%m-%d")
    table = pd.MultiIndex.from_product([weeks, ["<b>Ayr", "Zug"]], names=["date", "ward"])
    table = table.to_frame(index=False)
    table["ref"] = [f"R{number}" for number in random.permutation(260)]
    table["bed days"] = random.uniform(500, 3000, 260).round(1)
    table["falls"] = random.poisson(
        table["bed days"] * np.where(table["ward"] == "Zug", 0.006, 0.002)
    )
    table.loc[251, "falls"] = 90
    table.to_csv("t.csv", sep=";", decimal=",", index=False)
    out = printed(capsys, "fit", "t.csv", "--target", "falls", "--exposure", "Bed days", *SHORT)
    assert f"where {table['falls'][208:].sum()} were counted" in out
    assert re.search(
        "Poisson regression .*, the mean by ward .*, the same period a year before", out
    )
    worst = re.findall("<t[hd]>(.*?)</t[hd]>", section("The worst rows").split("<tr>")[2])
    date, _, ref, bed_days, _ = table.loc[251]
    assert worst[:6] == ["253", date, ref, "Zug", f"{bed_days:g}", "90"]
    assert "&lt;b&gt;Ayr" in section("By segment")
    assert "&lt;b&gt;Ayr" in section("How each column acts")
    assert "<img" in section("Over time")

    def answers(*options):
        return pd.read_csv(io.StringIO(printed(capsys, "predict", "run", "t.csv", *options)))

    counts = answers("--interval", "0.9")
    rates = answers("--exposure", "1")["prediction"]
    np.testing.assert_allclose(counts["prediction"], rates * table["bed days"], rtol=2e-5)
    np.testing.assert_allclose(rates.groupby(table["ward"]).mean(), [0.002, 0.006], rtol=0.15)
    assert counts["high"].dtype.kind == "i"
    exact = mlprga.load("run/model.mlprga").predict(table)
    assert list(counts["prediction"]) == [float(f"{value:.6g}") for value in exact]
    table.drop(columns="bed days").to_csv("t.csv", index=False)
    assert main(["predict", "run", "t.csv"]) == 1
    assert "the table has no 'bed days'" in capsys.readouterr().err


def test_a_rare_class_in_a_wide_table_leads_with_the_auc_on_one_screen(capsys, monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1000, 30)).round(2)).add_prefix("measurement_")
    table["late"] = np.where(2 * table["measurement_0"] + random.logistic(size=1000) > 4, "y", "n")
    table.to_csv("t.csv", index=False)
    tests = []
    hold_out = fit.hold_out
    monkeypatch.setattr(fit, "hold_out", lambda *given: tests.extend(hold_out(*given)) or tests)
    out = printed(capsys, "fit", "t.csv", "--target", "late", *SHORT)
    is_late = table["late"].to_numpy()[tests[0].rows] == "y"
    probabilities = tests[0].answers["mlprga"].probabilities[:, 1]
    auc, low, high = map(
        float, re.search(r"\nAUC .*: (.*) \(95% interval (.*) to (.*)\)", out).groups()
    )
    assert low < auc == round(roc_auc_score(is_late, probabilities), 3) < high
    assert "Always answering the same gets 0.500, logistic regression 0." in out
    is_called = probabilities >= float(re.search("--threshold (.*) to", out)[1])
    assert f"of the 'y' rows ({(is_called & is_late).sum()} of {is_late.sum()}); " in out
    assert "and 25 more" in out
    assert sum(len(line) // 100 + 1 for line in out.splitlines()) <= 24


def test_plain_counts_need_no_exposure_later_and_a_second_unit_is_no_input(capsys):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.integers(18, 80, 200), "years": random.integers(1, 5, 200)})
    table["months"] = 12 * table["years"]
    table["claims"] = random.poisson(table["years"])
    table.to_csv("t.csv", index=False)
    out = printed(capsys, "fit", "t.csv", "--target", "claims", "--exposure", "years", *SHORT)
    assert "left out (a multiple of the exposure): months" in out
    printed(capsys, "fit", "t.csv", "--target", "claims", "--exposure", "1", "--overwrite", *SHORT)
    answers = pd.read_csv(io.StringIO(printed(capsys, "predict", "run", "t.csv")))
    assert answers["prediction"].mean() == pytest.approx(table["claims"].mean(), rel=0.1)
    halves = pd.read_csv(
        io.StringIO(printed(capsys, "predict", "run", "t.csv", "--exposure", ".5"))
    )
    np.testing.assert_allclose(halves["prediction"], answers["prediction"] / 2, rtol=2e-5)
    assert main(["fit", "t.csv", "--target", "claims", "--exposure", "1", "--method", "stack"]) == 1
    assert "--exposure is for a count, and --method stack for classes" in capsys.readouterr().err


def test_the_report_shows_effects_on_a_target_of_booleans(capsys):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.normal(size=200), "town": random.choice(["A", "B"], 200)})
    table["late"] = table["size"] + 2 * (table["town"] == "A") > 1.5
    table.to_parquet("t.parquet")
    printed(capsys, "fit", "t.parquet", "--target", "late", *SHORT)
    assert re.search("mean probability of .*True", section("How each column acts"))
