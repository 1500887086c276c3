import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from mlprga import MLPRGAClassifier, load
from mlprga.cli import main
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evaluation.holdout import wilson_interval

pytestmark = pytest.mark.slow
SHORT = ["--population", "2", "--generations", "0", "--cv", "3", "--quiet"]
random = np.random.default_rng(0)
NOISE = pd.DataFrame(random.normal(size=(300, 6)).round(3), columns=list("abcdef"))
COINS = random.choice(["p", "q"], 300)
WALK = NOISE[["a"]].assign(
    day=pd.date_range("2020", periods=300), y=random.normal(0.1, size=300).cumsum()
)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TableEstimator, "export_keras", lambda *arguments: {})


@pytest.fixture
def run(capsys):
    def run(frame, *options, command="fit"):
        frame.to_csv("t.csv", index=False)
        more = ["--overwrite"] if command == "fit" else ["--jobs", "1", "--folds", "2"]
        assert main([command, "t.csv", "--target", "y", *SHORT, *more, *options]) == 0, (
            capsys.readouterr().err
        )
        return "".join(capsys.readouterr())

    return run


def r2_in(printed):
    return float(re.search(r"(?:R²|\nr2) +(-?[\d.]+)", printed)[1])


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_a_table_in_date_order_is_tested_on_its_latest_rows(run, command):
    mixed = WALK.sample(frac=1, random_state=0)
    printed = [
        run(*each, command=command) for each in ([WALK], [WALK[::-1]], [mixed, "--time", "day"])
    ]
    assert all("in order of time, by 'day'" in each for each in printed)
    assert len({r2_in(each) for each in printed}) == 1 and r2_in(printed[0]) < 0.3
    shuffled = run(WALK, "--shuffle", command=command)
    assert r2_in(shuffled) > 0.8 and "order of time" not in shuffled


def test_the_order_counts_although_its_column_is_dropped(run):
    assert "on the latest 60 rows" in run(WALK, "--drop", "day")


@pytest.mark.parametrize("method", ["mlprga", "network", "stack"])
def test_copies_are_on_one_side_even_under_ids_of_their_own(method):
    pd.concat([NOISE.assign(y=COINS)] * 2).assign(id=np.arange(600)).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--target", "y", "--method", method, *SHORT[:4], "--quiet"]) == 0
    printed = Path("t-run/report.html").read_text("utf-8")
    accuracy, low, high = map(
        float, re.search(r"([\d.]+)% \(95% interval ([\d.]+)% to ([\d.]+)", printed).groups()
    )
    assert (
        "300 rows are copies" in printed and accuracy < 65 and high - low > 22
    )  # of 60 rows, not 120


def test_the_interval_counts_groups(run):
    patients = np.arange(1000) // 10
    frame = (NOISE.iloc[patients] + random.normal(0, 0.01, (1000, 6))).assign(
        patient=patients * 7 % 100, y=COINS[patients]
    )
    assert "the score is too good: add --groups patient" in run(frame)
    assert "add --groups patient" in run(frame, "--drop", "patient")
    printed = run(frame, "--groups", "patient")
    accuracy, *ends = map(
        float, re.search(r"20 groups.* ([\d.]+)% .* ([\d.]+)% to ([\d.]+)", printed).groups()
    )
    assert ends == pytest.approx(
        [100 * end for end in wilson_interval(accuracy / 100, 20)], abs=0.1
    )
    assert printed.count("note") == printed.count("did no better than always answering") == 1


@pytest.mark.parametrize("right", [0, 7, 20])
def test_wilsons_interval_is_scipys(right):
    assert wilson_interval(right / 20, 20) == pytest.approx(
        tuple(binomtest(right, 20).proportion_ci(method="wilson"))
    )


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_a_give_away_is_named_once_with_its_option(run, command):
    printed = run(NOISE.assign(**{"y": COINS, "the outcome": COINS}), command=command)
    assert printed.count('add --drop "the outcome"') == printed.count("gives the target away") == 1
    assert command != "fit" or "gives the target away" in Path("t-run/report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_the_time_limit_is_shared_out(run, command, monkeypatch):
    limits = []
    for name in ("fit", "refit"):

        def spy(self, *data, real=getattr(MLPRGAClassifier, name), **options):  # noqa: B008
            limits.append(self.time_limit)
            return real(self, *data, **options)

        monkeypatch.setattr(MLPRGAClassifier, name, spy)
    monkeypatch.setattr(
        "mlprga.cli.fit.time", type("Clock", (), {"monotonic": iter([0, 55]).__next__})
    )
    run(NOISE.assign(y=COINS), "--time-limit", "100", command=command)
    assert len(limits) == 2 and 80 <= sum(limits) <= 100


@pytest.mark.parametrize(
    "mistake", [["--scoring", "acuracy"], ["--scoring", "f1"], ["--max-weights", "2"]]
)
def test_a_mistake_does_not_block_the_corrected_command(mistake):
    assert [main(["fit", "iris", *SHORT, *more]) for more in (mistake, [])] == [1, 0]


class Closed(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


@pytest.mark.parametrize(
    "stream", [lambda: io.TextIOWrapper(io.BytesIO(), "cp1251"), Closed], ids=["cp1251", "closed"]
)
def test_printing_never_costs_the_model(stream, monkeypatch):
    NOISE.assign(**{"größe": NOISE["a"] ** 2, "y": NOISE["b"]}).to_csv("t.csv", index=False)
    monkeypatch.setattr(sys, "stdout", stream())
    monkeypatch.setattr(sys, "stderr", stream())
    assert main(["fit", "t.csv", "--target", "y", *SHORT[:-1]]) == 0
    assert "größe" in load("t-run/model.mlprga").column_kinds()


def test_redirected_predictions_on_windows(run, monkeypatch):
    run(NOISE.assign(y=np.where(NOISE["a"] > 0, "süß", "甘")))
    monkeypatch.setattr("os.linesep", "\r\n")
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1251", newline="\r\n")
    )
    assert main(["predict", "t-run", "t.csv"]) == 0
    assert written.getvalue().count(b"\r") == written.getvalue().count(b"\r\n") == 301
    assert set(pd.read_csv(io.BytesIO(written.getvalue()))["prediction"]) == {"süß", "甘"}
