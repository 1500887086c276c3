import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

from mlprga import EvolvedMLPClassifier
from mlprga.papers import (
    ENSEMBLE_STACK,
    PUBLISHED,
    drawings,
    ensemble_runs,
    mlprga_runs,
    readings,
    runs,
)
from mlprga.papers.results import Results, verdict

ROOT = Path(__file__).parent.parent


def test_a_stopped_run_goes_on_where_it_was_and_changed_settings_start_afresh(tmp_path):
    def measure(run, table):
        if len(measured) == stop_at:
            raise KeyboardInterrupt
        measured.append(run.seed)
        return {"twice": 2 * run.seed}

    def collect(**settings):
        estimator = EvolvedMLPClassifier(**settings)
        planned = [runs.Experiment("iris", "v", seed, measure, estimator, 2) for seed in range(3)]
        return runs.collect(planned, tmp_path, 1, 0)

    measured = []
    stop_at = 2
    with pytest.raises(KeyboardInterrupt):
        collect()
    stop_at = None
    assert [record["twice"] for record in collect()] == [0, 2, 4] and measured == [0, 1, 2]
    collect(polish=0)
    assert measured == [0, 1, 2] * 2


def test_changed_code_starts_afresh_and_a_mere_copy_does_not(tmp_path):
    def record_name_in_the_copy():
        program = "from mlprga.papers.mlprga_runs import plan; print(plan(True)[0].file_name())"
        return subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, text=True
        ).strip()

    shutil.copytree(ROOT / "mlprga", tmp_path / "mlprga", ignore=shutil.ignore_patterns("*.nb[ci]"))
    original = mlprga_runs.plan(quick=True)[0].file_name()
    assert record_name_in_the_copy() == original
    with (tmp_path / "mlprga/evolution/ga.py").open("a") as source:
        source.write("CHANGED = True\n")
    assert record_name_in_the_copy() != original


@pytest.mark.parametrize(
    ("shift", "word"), [(0.05, "holds"), (0.005, "not shown"), (-0.05, "contradicted")]
)
def test_a_claim_holds_only_beyond_the_interval(shift, word):
    folds = pd.MultiIndex.from_product([[0], range(10)], names=["seed", "fold"])
    assert verdict(pd.Series(shift + np.resize([0.02, -0.02], 10), folds))["verdict"] == word


def test_the_crossover_picture_follows_eq_20():
    # Between the parents at 0.3 and 0.7, a child's spread β is its distance from 0.5 over 0.2.
    inside = drawings.crossover_densities().query("0.35 < gene < 0.65")
    np.testing.assert_allclose(
        inside["η = 2"], 0.5 * 3 * (abs(inside["gene"] - 0.5) / 0.2) ** 2 / 0.4, atol=0.25
    )


def quick_experiment(paper, data, variant):
    return next(run for run in paper.plan(quick=True) if (run.data, run.variant) == (data, variant))


@pytest.mark.parametrize("data", ["wine", "iris"])
def test_the_first_papers_protocol_comes_near_its_accuracy_and_holds_on_unseen_rows(data):
    run = quick_experiment(mlprga_runs, data, "search")
    record = runs.search_and_nest(run, run.table())
    published = PUBLISHED["mlprga"][data]["accuracy"]
    assert 100 * record["search_score"] > published - 2
    assert 100 * record["scores"]["accuracy"] > published - 5


def test_the_second_papers_stack_learns_wdbc_and_finds_nothing_in_shuffled_labels():
    run = quick_experiment(ensemble_runs, "wdbc", "ODMA")
    table = run.table()
    shuffled = table._replace(y=table.y.sample(frac=1, random_state=0))
    real, noise = (runs.cross_validate_evolved(run, each)["scores"] for each in (table, shuffled))
    assert real["accuracy"] > 0.94 and noise["balanced_accuracy"] == pytest.approx(0.5, abs=0.05)


def test_the_reading_that_is_chosen_learns_on_every_set_and_is_nearest_to_the_published_sizes():
    def records(name, accuracy, factor):
        sizes = {
            "wbcd": (4.8, 36.7, 2),
            "wdbc": (15.5, 83.4, 2),
            "wpbc with time": (12.1, 68, 3),
            "bccd": (5, 50, 2),
        }
        return [
            {"data": data, "variant": name, "seed": 0, "accuracy": accuracy, "majority": 76.0}
            | dict(zip(("features", "connections", "layers"), factor * np.array(each), strict=True))
            for data, each in sizes.items()
        ]

    first, second, third = list(readings.READINGS)[:3]
    table = readings.table(
        Results(records(first, 76.5, 1) + records(second, 99, 3) + records(third, 80, 0.5))
    )
    assert table["verdict"][:3].tolist() == ["learns nothing on a set", "", "chosen"]
    np.testing.assert_allclose(table["size off by"][:3], [1, 3, 2])


def test_the_papers_stack_learns_more_than_the_majority_class_on_wpbc(data_folder):
    run = next(
        each for each in readings.plan(quick=True, n_folds=3) if each.data == "wpbc with time"
    )
    record = readings.on_training_rows(run, run.table())
    assert run.estimator.get_params().items() >= ENSEMBLE_STACK.items()
    assert record["accuracy"] > record["majority"]


# Every cell runs, but on less: this goes before the first, and the notebooks' own sizes are
# lowered.
SHORTENING = """
from mlprga.papers import ENSEMBLE_NETWORK, ENSEMBLE_STACK, MLPRGA, ensemble_runs, mlprga_runs
ENSEMBLE_NETWORK["n_generations"] = ENSEMBLE_STACK["n_generations"] = 10
ensemble_runs.N_QUICK_FOLDS = mlprga_runs.N_QUICK_FOLDS = 2
for settings in MLPRGA.values():
    settings.update(population_size=6, n_generations=1)
"""
SMALLER = {
    r"^ROWS = \d+": "ROWS = 1000",
    r"^TRIALS = \d+": "TRIALS = 2",
    r"\bepochs=\d+": "epochs=2",
    r"\bmax_epochs=\d+": "max_epochs=2",
}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(data_folder, tmp_path, monkeypatch, path):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        for pattern, smaller in SMALLER.items():
            cell.source = re.sub(pattern, smaller, cell.source, flags=re.M)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SHORTENING))
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    assert any(
        "image/png" in output.get("data", {})
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    )
