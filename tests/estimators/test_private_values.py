"""No file keeps anything of a rare value, and only the portable export lists many codes."""

import json
import pickle
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import mlprga
from mlprga import EvolvedMLPClassifier, MLPRGAClassifier
from mlprga.cli import main
from mlprga.tables.columns.vocabulary import HASH_KEY, N_HASHES, hash_of

FEW = {"population_size": 2, "n_generations": 0, "random_state": 0, "verbose": 0}
ROWS = np.arange(600)
X = pd.DataFrame(
    {
        "email": [f"secret{row % 120 if row > 59 else 0}@example.org" for row in ROWS],
        "town": np.where(ROWS < 2, "secret hamlet", np.where(ROWS % 2, "Ayr", "Zug")),
        "phone": [f"secret-{row // 2}" for row in ROWS],
        "remark": [f"came at {row} with {'secretary' if row < 2 else 'friends'}" for row in ROWS],
    }
)
Y = ROWS % 120 < 50
pytestmark = pytest.mark.filterwarnings(
    "ignore:These columns", "ignore:Column 'phone'", "ignore:Rows with the same"
)


def content_of(path):
    archive = zipfile.ZipFile(path)
    return b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")


@pytest.mark.parametrize(
    "estimator",
    [
        MLPRGAClassifier(cv=2, **FEW),
        MLPRGAClassifier("paper", **FEW),
        EvolvedMLPClassifier(select_features=False, **FEW),
    ],
    ids=["default", "paper", "evolved"],
)
def test_no_file_has_them_and_each_still_knows_the_common_ones(estimator, tmp_path):
    mlprga.save(estimator.fit(X, Y), tmp_path / "model")
    loaded = mlprga.load(tmp_path / "model")
    names = loaded.export_keras(tmp_path / "model.keras")
    for content in (
        content_of(tmp_path / "model"),
        content_of(tmp_path / "model.keras"),
        pickle.dumps(estimator),
    ):
        assert b"secret" not in content and b"Zug" in content
    rows = X[58:66].assign(email=[*X["email"][58:63], "new@example.org", "", "null"])
    expected = estimator.predict_proba(rows)
    np.testing.assert_allclose(
        loaded.predict_proba(rows.assign(email=rows["email"].str.title())[:5]), expected[:5]
    )
    exported = keras.models.load_model(tmp_path / "model.keras")
    answer = exported({name: tf.constant(rows[column].tolist()) for column, name in names.items()})
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-4)


def test_the_hash_is_that_of_keras():
    texts = ["", "a", "東京", "a text of more than eight bytes"]
    assert keras.layers.Hashing(N_HASHES, salt=list(HASH_KEY))(texts).numpy().tolist() == list(
        map(hash_of, texts)
    )


def test_the_portable_export_lists_them_and_says_so(tmp_path, capsys):
    def listed():
        return json.loads((tmp_path / "portable.json").read_text("utf-8"))["inputs"]["email"]

    model = MLPRGAClassifier(cv=2, **FEW).fit(X[["email"]], Y)
    codes = model.portable_inputs(X)["email"].tolist()
    with pytest.warns(UserWarning, match="lists the values of 'email' in the clear"):
        model.export_keras(tmp_path / "portable.keras", portable=True)
    assert X["email"].map(listed()["codes"]).tolist() == codes
    mlprga.save(model, tmp_path / "model.mlprga")
    X.to_csv(tmp_path / "t.csv", index=False)
    export = ["export", str(tmp_path), "--portable", "--overwrite"]
    assert main(export) == 0 and "only by their hashes" in capsys.readouterr().err
    assert [listed()["hashed_codes"][str(hash_of(text))] for text in X["email"]] == codes
    assert main([*export, "--data", str(tmp_path / "t.csv")]) == 0
    assert "in the clear" in capsys.readouterr().err
    assert X["email"].map(listed()["codes"]).tolist() == codes
