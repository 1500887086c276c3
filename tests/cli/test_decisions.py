"""What the commands add to a prediction: ids, a threshold, intervals, reasons and plain words."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlprga
from mlprga.cli import main
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.search.progress import Progress
from mlprga.search.score_names import ScoreName

SHORT = ["--population", "2", "--generations", "0", "--cv", "3", "--quiet", "--out", "run"]


@pytest.fixture
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TableEstimator, "export_keras", lambda *arguments: {})
    random = np.random.default_rng(0)
    n = 400
    tenure = random.normal(size=n).round(2)
    frame = pd.DataFrame(
        {
            "customer_id": [f"{i:019d}" for i in random.permutation(10 * n)[:n]],
            "email": [f"+p{i}@x.org" for i in range(n)],
            "branch": random.choice(["007", "1.50", "B"], n),
            "tenure": tenure,
            "spend": (50 + 10 * tenure + random.normal(size=n)).round(2),
            "status": np.where(tenure + random.logistic(0, 0.6, n) < -1, "churn", "stay"),
        }
    )
    frame.to_csv("t.csv", index=False)
    return frame


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main(arguments) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def answers(capsys, *options, **reading):
    return pd.read_csv(
        io.StringIO(printed(capsys, "predict", "run", "t.csv", "--quiet", *options)), **reading
    )


def test_ids_come_along_as_they_were_written(customers, capsys):
    printed(capsys, "fit", "t.csv", "--target", "status", *SHORT)
    table = answers(capsys, "--id", "BRANCH", dtype=str)
    assert list(table)[:5] == ["line", "customer_id", "email", "branch", "prediction"]
    assert table[["customer_id", "branch"]].equals(customers[["customer_id", "branch"]])
    assert table["email"].equals("'" + customers["email"])  # which a spreadsheet would run
    for name, read in (
        ("a.xlsx", lambda path: pd.read_excel(path, dtype=str)),
        ("a.parquet", pd.read_parquet),
    ):
        printed(capsys, "predict", "run", "t.csv", "--out", name)
        assert (read(name)[["customer_id", "email"]] == customers[["customer_id", "email"]]).all(
            axis=None
        )
    customers.drop(columns="email").rename(columns={"status": "prediction"}).to_csv(
        "t.csv", index=False
    )
    assert list(answers(capsys, "--id", "prediction"))[:4] == [
        "line",
        "customer_id",
        "prediction (id)",
        "prediction",
    ]


def test_the_threshold_is_about_the_rarer_class_and_the_result_says_what_is_missed(
    customers, capsys
):
    text = printed(
        capsys, "fit", "t.csv", "--target", "status", "--false-negative-cost", "4", *SHORT
    )
    missed, total = map(
        int, re.search(r"It misses \d+% of the 'churn' rows \((\d+) of (\d+)\)", text).groups()
    )
    assert f"Always answering 'stay' gets {1 - total / 80:.1%}" in text
    assert text.index("Accuracy") < text.index("Winner")
    marked = re.search(
        r'<tr class="chosen">(.*?)</tr>', Path("run/report.html").read_text("utf-8")
    )[1]
    assert re.findall(r">([^<]+)</t", marked)[:5:4] == ["0.2", str(missed)]
    for options, threshold in (([], 0.2), (["--threshold", "0.6"], 0.6)):
        table = answers(capsys, *options)
        assert (table["prediction"] == "churn").equals(table["p(churn)"] >= threshold)


def test_weights_count_in_training_and_in_the_score(customers, capsys):
    customers.assign(w=np.where(customers["status"] == "churn", 20.5, 1)).to_csv(
        "t.csv", index=False
    )
    text = printed(capsys, "fit", "t.csv", "--target", "status", "--weight", "w", *SHORT)
    assert "weight: w" in text
    assert "where always answering 'churn' gets" in text  # by weight, the other class is rare
    assert answers(capsys)["p(churn)"].mean() > 0.5


def test_intervals_and_reasons_are_the_models_own(customers, capsys):
    assert "90% intervals hold" in printed(capsys, "fit", "t.csv", "--target", "spend", *SHORT)
    table = answers(capsys, "--interval", "0.8", "--explain", "2")
    model = mlprga.load("run/model.mlprga")
    np.testing.assert_allclose(table[["low", "high"]], model.predict_interval(customers, 0.8), 1e-5)
    reasons = model.explain(customers[:20])
    row = customers[:20]["tenure"].idxmax()
    assert table["reason_1"][row] == f"tenure = {customers['tenure'][row]}"
    np.testing.assert_allclose(table["effect_1"][:20].abs(), reasons.abs().max(axis=1), rtol=1e-3)
    assert main(["predict", "run", "t.csv", "--threshold", "0.3"]) == 1


def test_several_targets(customers, capsys):
    text = printed(capsys, "fit", "t.csv", "--target", "spend", "--target", "tenure", *SHORT)
    assert "spend: RMSE" in text and "tenure: RMSE" in text
    assert {"prediction(spend)", "high(tenure)", "reason_1(spend)"} < set(
        answers(capsys, "--interval", ".9", "--explain")
    )
    flags = {"new": customers["tenure"] < 0, "big": customers["spend"] > 55}
    customers.assign(**{name: np.where(each, "ja", "nein") for name, each in flags.items()}).to_csv(
        "t.csv", index=False
    )
    printed(capsys, "fit", "t.csv", "--target", "new", "--target", "big", "--overwrite", *SHORT)
    table = answers(capsys)
    assert ((table["prediction(big)"] == "ja") == flags["big"]).mean() > 0.9
    assert table["p(big=ja)"][flags["big"]].mean() > 0.7
    assert main(["fit", "t.csv", "--target", "spend", "--target", "status"]) == 1


def test_a_portable_model_in_the_folder_is_written_again(customers, capsys, monkeypatch):
    printed(capsys, "fit", "t.csv", "--target", "status", *SHORT)
    for name in ("portable.keras", "portable.json"):
        Path("run", name).write_text("of the model before")
    monkeypatch.setattr(
        TableEstimator,
        "export_keras",
        lambda self, path, *more: path.write_text(str(self.threshold_)) * 0 or {},
    )
    printed(capsys, "fit", "t.csv", "--target", "status", "--threshold", "0.3", *SHORT)
    assert Path("run/portable.keras").read_text() == "0.3"


def test_export_names_the_inputs_that_it_chose(people, tmp_path, capsys):
    X, y = people
    model = mlprga.EvolvedMLPClassifier(n_generations=2, verbose=0).fit(
        X[["height"]].add_suffix(" (cm)"), y
    )
    mlprga.save(model, tmp_path / "model.mlprga")
    assert "height__cm_ (for 'height (cm)')" in printed(
        capsys, "export", str(tmp_path), "--portable"
    )
    assert (tmp_path / "portable.json").exists()
    assert main(["export", str(tmp_path), "--portable"]) == 1


def test_a_log_gets_no_redraws_and_a_loss_has_its_own_name_and_sign(capsys):
    with Progress(500, 1, score=ScoreName.of("neg_log_loss")) as progress:
        for _ in range(500):
            progress.advance(1, -0.25)
    assert re.fullmatch(
        r"Evolving 100% after [\d:]+, best log loss 0.25 in the search\n", capsys.readouterr().err
    )
