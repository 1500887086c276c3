import json
import pickle
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold

import mlprga
from mlprga import (
    PAPER_SPACE,
    EvolvedMLPClassifier,
    EvolvedStackingClassifier,
    MLPRGAClassifier,
    MLPRGARegressor,
)
from mlprga.atomic import replacing
from mlprga.cli import main
from mlprga.evolution import ODMA
from mlprga.search.presets import preset_of

KEPT = Path(__file__).parent / "saved"
SHORT = {"population_size": 3, "n_generations": 1, "random_state": 0, "verbose": 0}
ESTIMATORS = {
    "default": MLPRGAClassifier(cv=2, scoring="f1", **SHORT),
    "own-space": MLPRGAClassifier(
        PAPER_SPACE, algorithm=ODMA(noise=0.1), class_weight={"tall": 2}, **SHORT
    ),
    "regressor": MLPRGARegressor(cv=2, **SHORT),
    "network": EvolvedMLPClassifier(**SHORT),
    "stack": EvolvedStackingClassifier(2, **SHORT),
}


def fit(name, X, y):
    return clone(ESTIMATORS[name]).fit(X, X["height"] * 2 if name == "regressor" else y)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_everything_comes_back(people, tmp_path, name):
    X = people[0]
    fitted = fit(name, *people)
    mlprga.save(fitted, tmp_path / "model")
    loaded = mlprga.load(tmp_path / "model")
    np.testing.assert_array_equal(outputs(loaded, X), outputs(fitted, X))
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    assert loaded.get_params() == fitted.get_params() and vars(loaded).keys() == vars(fitted).keys()
    for attribute, value in vars(fitted).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(loaded, attribute), value, check_exact=True)
        elif not attribute.startswith("_"):
            np.testing.assert_equal(getattr(loaded, attribute), value)


@pytest.mark.parametrize("name", ["default", "paper", "regressor", "network", "stack"])
def test_files_of_format_1_still_open_and_can_be_saved_again(people, name, tmp_path):
    """They and their answers were written by commit 926acde."""
    expected = json.loads((KEPT / "answers.json").read_text())[name]
    loaded = mlprga.load(KEPT / f"{name}-1.mlprga")
    mlprga.save(loaded, tmp_path / "again")
    for model in (loaded, again := mlprga.load(tmp_path / "again")):
        np.testing.assert_allclose(outputs(model, people[0][::30]), expected, atol=1e-6)
    assert again.get_params() == loaded.get_params() and again.history_.equals(loaded.history_)
    np.testing.assert_allclose(
        np.squeeze(again.model_(again.encode(people[0][::30]))), expected, rtol=1e-4, atol=1e-5
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["regressor", "network"])
def test_files_of_format_2_answer_as_they_did(name, tmp_path):
    """Commit 8600b93 wrote them and their answers. To it, 50:09 was hours and 1.5K had a unit."""
    expected = json.loads((KEPT / "answers-2.json").read_text())[name]
    loaded = mlprga.load(KEPT / f"{name}-2.mlprga")
    X = runpy.run_path(str(KEPT.with_name("released_rows.py")))["released_rows"]()[0][:12]
    X = X.assign(shop=X["shop"].mask(X.index == 9, "SHOP-9"))
    mlprga.save(loaded, tmp_path / "again")
    for model in (loaded, mlprga.load(tmp_path / "again")):
        np.testing.assert_allclose(outputs(model, X), expected["answers"], atol=1e-6)
        if name == "regressor":
            np.testing.assert_allclose(model.predict_interval(X), expected["intervals"], atol=1e-6)
        assert model.portable_inputs(X)["shop"].tolist() == expected["shop_codes"]
        assert model.row_notes(X[:1].assign(lot=9999)).tolist() == ["lot is far out"]
    assert b"Shop-" not in zipfile.ZipFile(tmp_path / "again").read("model.json")


def test_save_writes_nothing_that_load_would_refuse(people, tmp_path):
    model = fit("network", *people)
    model.notes_ = "x" * 2**26  # a file may have 64 MB of JSON
    with pytest.raises(ValueError, match=r"is not written.*more than the limit"):
        mlprga.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_draft_is_in_a_folder_that_others_may_read(tmp_path):
    """On Windows a file keeps its folder's restrictions when it is moved out."""
    (tmp_path / "usual").mkdir()
    with replacing(tmp_path / "file") as draft:
        draft.touch()
        assert draft.parent.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_refit_needs_no_algorithm_that_could_not_be_saved(people, tmp_path):
    class Mine(ODMA):
        pass

    mlprga.save(
        MLPRGAClassifier("paper", algorithm=Mine(), **SHORT).fit(*people), tmp_path / "model"
    )
    assert mlprga.load(tmp_path / "model").refit(*people).score(*people) > 0.8


def test_the_settings_in_a_file_of_format_1_come_back():
    regressor, paper = (mlprga.load(KEPT / f"{name}-1.mlprga") for name in ("regressor", "paper"))
    assert regressor.space["hidden_layer_sizes"] == [mlprga.Integer(2, 6), mlprga.Integer(-2, 4)]
    assert regressor.algorithm == ODMA(noise=0.1)
    assert "KFold" in regressor.cv.was
    assert "make_scorer" in regressor.scoring_.was
    assert len(regressor.logbook_) == 2 and regressor.pareto_model(0).built
    assert paper.space == PAPER_SPACE and preset_of(paper.space).name == "paper"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_file_names_no_class_of_ours(people, tmp_path, name):
    source = "".join(path.read_text("utf-8") for path in Path(mlprga.__file__).parent.rglob("*.py"))
    mlprga.save(fit(name, *people), tmp_path / "model")
    words = set(re.findall(r"\w+", zipfile.ZipFile(tmp_path / "model").read("model.json").decode()))
    assert not words & set(re.findall(r"^class (\w+)", source, re.MULTILINE))


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_of_format_1_reads_a_file_as_it_did(tmp_path, saved_again):
    """The expected answers are those of commit 926acde: to it, "Male" was new, and 55 was 2055."""
    model = KEPT / "file-1.mlprga"
    if saved_again:
        mlprga.save(mlprga.load(model), model := tmp_path / "again.mlprga")
    rows = (
        "1,250;45%;39 cm;male;01/02/2004\n2.500;0;40 cm;Male;03/04/55\n;12%;41 cm;NA;05/06/2007\n"
    )
    (tmp_path / "new.csv").write_text("price;rate;size;sex;day\n" + rows)
    assert (
        main(["predict", str(model), str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv")])
        == 0
    )
    expected = [5.260503306345214, 10.07796823844091, 6.132159398329201]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected, rtol=1e-6)


def test_a_parameter_that_is_code_is_named_and_not_silently_replaced(people, tmp_path):
    mlprga.save(MLPRGAClassifier("paper", cv=KFold(2), **SHORT).fit(*people), tmp_path / "model")
    with pytest.raises(ValueError, match=r"cv must be.*NotSaved.*KFold"):
        mlprga.load(tmp_path / "model").fit(*people)


def test_a_failed_save_leaves_the_old_file(people, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError("No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="No space"):
        mlprga.save(fit("network", *people), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@given(st.floats(0, 0.999))
def test_a_cut_off_file(tmp_path_factory, share):
    whole = (KEPT / "stack-1.mlprga").read_bytes()
    path = tmp_path_factory.mktemp("cut") / "model"
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match="cut off"):
        mlprga.load(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_newer_foreign_and_booby_trapped_files(tmp_path):
    def changed(member, content):
        with (
            zipfile.ZipFile(KEPT / "stack-1.mlprga") as source,
            zipfile.ZipFile(tmp_path / "model", "w") as copy,
        ):
            for name in source.namelist():
                copy.writestr(
                    name, content(source.read(name)) if name == member else source.read(name)
                )
        return tmp_path / "model"

    with pytest.raises(ValueError, match="format version 9, from a newer"):
        mlprga.load(
            changed("model.json", lambda text: text.replace(b'"version": 1', b'"version": 9'))
        )
    with pytest.raises(ValueError, match="damaged"):
        mlprga.load(changed("model.json", lambda text: text.replace(b'"Scaler"', b'"eval"')))
    with pytest.raises(ValueError, match="damaged"):
        mlprga.load(changed("0.npy", lambda array: pickle.dumps(Trap(tmp_path / "sprung"))))
    assert not (tmp_path / "sprung").exists()


SERVE = """
import json, sys; sys.modules["mlprga"] = None
import keras, numpy as np, tensorflow as tf
answers = {}
for name, columns in json.load(sys.stdin).items():
    model = keras.models.load_model(f"{name}.keras")
    rows = {key: tf.constant(columns[key], model.input[key].dtype) for key in model.input}
    model.export(name, verbose=False)
    served = tf.saved_model.load(name)
    for way, said in (("keras", model(rows)), ("served", served.serve(rows))):
        answers[f"{name} {way}"] = {key: value.numpy().tolist() for key, value in said.items()}
json.dump(answers, open("answers.json", "w"), default=bytes.decode)
"""


@pytest.mark.slow
def test_the_export_takes_raw_columns_with_only_tensorflow_and_as_a_saved_model(people, tmp_path):
    X, y = people
    X = X.assign(
        **{"shop/é $": [f"shop {i % 104}" for i in range(150)]},
        joined=X["joined"] + pd.to_timedelta(X.index % 5, "h"),
    )
    X = X.assign(
        classes=X.index % 3, floor=X.index % 4, cabin=[f"C{i}" if i % 2 else "" for i in range(150)]
    )
    y = y.replace("short", "[UNK]")
    new = X[::5].assign(
        town=["Oslo", None, "Zug", "null", "[UNK]"] * 6,
        height=X["height"].mask(X.index % 2 == 0),
        joined=X["joined"] + pd.Timedelta(days=4000),
    )
    new.loc[5, "joined"] = pd.NaT
    new.loc[10, "shop/é $"] = "new shop"
    raw = new.assign(
        joined=(new["joined"] - pd.Timestamp(0)).dt.total_seconds(),
        size=new["size"].astype(str),
        town=new["town"].fillna(""),
    )
    raw = raw.astype({"children": float, "member": float})
    models = {name: fit(name, X, y) for name in ("default", "regressor", "stack")}
    renamed = {
        name: raw.rename(columns=model.export_keras(tmp_path / f"{name}.keras"))
        for name, model in models.items()
    }
    asked = json.dumps({name: rows.to_dict("list") for name, rows in renamed.items()})
    subprocess.run([sys.executable, "-c", SERVE], input=asked, text=True, cwd=tmp_path, check=True)
    for key, predictions in json.loads((tmp_path / "answers.json").read_text()).items():
        model = models[key.split()[0]]
        np.testing.assert_allclose(
            predictions.get("probabilities", predictions.get("value")),
            outputs(model, new),
            rtol=1e-5,
            atol=1e-5,
        )
        assert (
            predictions.get("label") is None or predictions["label"] == model.predict(new).tolist()
        )
