"""A directory goes on only if its trials can be compared with new ones."""

import json
import shutil
from pathlib import Path

import keras
import keras_tuner as kt
import numpy as np
import pytest
import tensorflow as tf

from mlprga.tuner import EvolutionTuner

pytestmark = pytest.mark.filterwarnings("ignore:Training with Keras")
x = np.random.default_rng(0).normal(size=(40, 2))
y = np.arange(40) % 2


def search(
    folder,
    max_trials,
    objective="val_loss",
    most=9,
    most_late=9,
    most_in_fit=9,
    extra=False,
    loss="mse",
    activation="relu",
    rows=x,
    epochs=2,
    **settings,
):
    class Fake(kt.HyperModel):
        def build(self, hp):
            units = hp.Int("units", 1, most)
            if hp.Boolean("is_deep"):
                hp.Int("late", 1, most_late)
                hp.Int("narrower", 1, units)
            if extra:
                hp.Boolean("extra")
            model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(units, activation)])
            model.compile(loss=loss)
            return model

        def fit(self, hp, model, *args, **options):
            units = hp["units"]
            value = units + hp.Float("in_fit", 0, most_in_fit) + hp.Float("below", 0, units)
            return {"val_loss": value, "val_accuracy": 1 / value}

    tuner = EvolutionTuner(
        Fake(), objective, max_trials, directory=folder, **{"seed": 0, "cv": 2} | settings
    )
    tuner.search(rows, y, epochs=epochs, verbose=0)
    return tuner


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    search(folder, 6)
    return folder


CHANGES = {
    "objective.*val_loss.*val_accuracy": {"objective": "val_accuracy"},
    r"objective.*\(max\)": {"objective": kt.Objective("val_loss", "max")},
    "objective.*n_weights": {"objective": ["val_loss", "n_weights"]},
    "'units'.*max_value=9.*max_value=20": {"most": 20},
    "'late'": {"most_late": 20},
    "'in_fit'": {"most_in_fit": 20},
    "'extra'": {"extra": True},
    "MeanSquaredError.*MeanAbsoluteError": {"loss": "mae"},
    "delta=0.5": {"loss": keras.losses.Huber(0.5)},
    "RMSprop.*SGD": {"optimizer": "sgd"},
    "relu.*tanh": {"activation": "tanh"},
    "search's x": {"rows": x[::-1]},
    "search's epochs": {"epochs": 3},
    "cv.*2 folds.*3 folds": {"cv": 3},
    "cv.*None": {"cv": None},
    "folds.*seed": {"seed": 1},
    "executions_per_trial": {"executions_per_trial": 2},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_a_change_is_refused_by_name_and_nothing_is_written(searched, cause):
    before = contents(searched)
    with pytest.raises(ValueError, match=cause):
        search(searched, 12, **CHANGES[cause])
    assert contents(searched) == before


def test_unchanged_it_goes_on_though_some_ranges_hang_on_other_values(searched, tmp_path):
    shutil.copytree(searched, tmp_path, dirs_exist_ok=True)
    same_loss = keras.losses.MeanSquaredError()
    tuner = search(tmp_path, 14, loss=same_loss, algorithm="pso", screen=False, prune=False)
    assert tuner.history_["score"].count() == 14
    assert len(search(tmp_path, 3, most=20, overwrite=True).history_) == 3


def test_a_directory_in_which_every_trial_failed_starts_afresh(tmp_path):
    class Mended(EvolutionTuner):
        def run_trial(self, trial, divisor):
            return trial.hyperparameters.Int("n", 1, 50 + divisor) / divisor

    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        Mended(directory=tmp_path).search(divisor=0)
    tuner = Mended(directory=tmp_path)
    tuner.search(divisor=1)
    assert tuner.history_["score"].count() == 10


def from_the_release(folder, highest=1, **settings):
    """The directory has six trials of commit 926acde."""

    class Parabola(EvolutionTuner):
        def run_trial(self, trial):
            return (trial.hyperparameters.Float("x", -1, highest) - 0.3) ** 2

    shutil.unpack_archive(Path(__file__).with_name("directory-1.zip"), folder)
    tuner = Parabola(
        max_trials=9, population_size=4, seed=1, directory=folder, project_name="p", **settings
    )
    tuner.search()
    return tuner.history_["x"].tolist()


def test_a_directory_that_the_release_wrote_goes_on(tmp_path):
    screened = from_the_release(tmp_path / "a")
    plain = from_the_release(tmp_path / "b", screen=False)
    assert screened[:6] == plain[:6] and len(set(screened)) == 9
    assert plain[5:7] == pytest.approx([0.83600383, 0.93066967])  # as the release went on


@pytest.mark.parametrize(
    "change",
    [
        {"highest": 2},
        {"objective": "loss"},
        {"objective": kt.Objective("default_objective", "max")},
    ],
)
def test_and_is_held_to_what_its_trials_tell_of_their_settings(tmp_path, change):
    with pytest.raises(ValueError, match="cannot be compared"):
        from_the_release(tmp_path, **change)


class Scored(EvolutionTuner):
    def run_trial(self, trial, *args, **options):
        share = trial.hyperparameters.Float("share", 0, 1)
        return {"precision": 1 - share**2, "recall": share}


BOTH = {
    "objective": [kt.Objective("precision", "max"), kt.Objective("recall", "max")],
    "project_name": "p",
    "seed": 0,
}


def test_a_directory_of_format_2_goes_on_and_its_objectives_are_summed(tmp_path):
    """It has five trials of commit 8600b93, on a dataset."""
    shutil.unpack_archive(Path(__file__).with_name("directory-2.zip"), tmp_path)
    tuner = Scored(max_trials=7, directory=tmp_path, **BOTH)
    assert tuner.get_best_hyperparameters()[0]["share"] == pytest.approx(0.453318, abs=1e-6)
    tuner.search(tf.data.Dataset.from_tensor_slices(np.arange(4.0)), verbose=0)
    history = tuner.history_
    sums = history["precision"] + history["recall"]
    assert len(history) == 7
    assert history["score"].tolist() == pytest.approx(list(sums))


def test_a_trial_of_format_1_that_ran_fewer_folds_counts_as_stopped(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("directory-1.zip"), tmp_path)
    n_folds = [5, 5, 5, 5, 2, 5]
    for number, count in enumerate(n_folds):
        path = tmp_path / f"p/trial_{number}/trial.json"
        trial = json.loads(path.read_text())
        observations = [{"value": [count], "step": 0}]
        trial["metrics"]["metrics"]["n_folds"] = {"direction": "min", "observations": observations}
        path.write_text(json.dumps(trial))
    tuner = Scored(directory=tmp_path, project_name="p")
    assert tuner.history_["stopped"].tolist() == [count < 5 for count in n_folds]
    with pytest.raises(ValueError, match=r"cv has changed.*5 folds"):
        tuner.search()


def test_a_directory_of_a_later_format_is_refused(tmp_path):
    Scored(max_trials=1, directory=tmp_path, **BOTH).search(verbose=0)
    path = tmp_path / "p/oracle.json"
    state = json.loads(path.read_text())
    state["evolution"]["format"] += 1
    path.write_text(json.dumps(state))
    with pytest.raises(ValueError, match="later version"):
        Scored(directory=tmp_path, **BOTH)


class Batches(keras.utils.PyDataset):
    def __init__(self, rows):
        super().__init__()
        self.rows = rows


@pytest.mark.parametrize(
    "wrap", [lambda rows: tf.data.Dataset.from_tensor_slices(rows).shuffle(9).batch(4), Batches]
)
def test_another_dataset_is_refused_and_the_same_one_shuffled_anew_is_not(tmp_path, wrap):
    for max_trials, rows in ((1, x), (2, x[::-1])):
        Scored(max_trials=max_trials, directory=tmp_path, **BOTH).search(wrap(rows), verbose=0)
    with pytest.raises(ValueError, match="search's x has changed"):
        Scored(max_trials=3, directory=tmp_path, **BOTH).search(wrap(x + 1), verbose=0)


def test_two_searches_cannot_share_a_directory(tmp_path):
    def made(kind=Scored, **settings):
        return kind(max_trials=2, directory=tmp_path, **BOTH, **settings)

    class Interrupted(Scored):
        def run_trial(self, trial, **options):
            for start in (lambda: made().search(verbose=0), lambda: made(overwrite=True)):
                with pytest.raises(OSError, match="in use by another search"):
                    start()
            return super().run_trial(trial)

    overwriting = made(overwrite=True)
    second = made()
    first = made(Interrupted)
    first.search(verbose=0)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="Another search has written"):
        second.search(verbose=0)
    assert contents(tmp_path) == before
    overwriting.search(verbose=0)
    with pytest.raises(ValueError, match="has replaced this one's trials"):
        first.get_best_models()
