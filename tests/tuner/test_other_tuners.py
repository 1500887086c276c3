"""Programs and directories of KerasTuner's four tuners, with only the class name swapped."""

import keras
import keras_tuner as kt
import numpy as np
import pytest

from mlprga.tuner import EvolutionTuner
from mlprga.tuner.budget import hyperband_epochs

pytestmark = pytest.mark.filterwarnings("ignore:Training with Keras")
x = np.random.default_rng(0).normal(size=(32, 2)).astype("f4")
y = x @ np.array([[1], [-2]], "f4")


class Killed(BaseException):
    pass


def parabola(hp):
    return (hp.Float("x", -1, 1) - 0.3) ** 2


def without_keras(kind, function=parabola):
    """A subclass of a tuner that scores `function`, and lists the values of each trial in `ran`."""

    class Plain(kind):
        def run_trial(self, trial, **options):
            score = function(trial.hyperparameters)
            self.ran = [*self.ran, dict(trial.hyperparameters.values)]
            return score

    Plain.ran = []
    return Plain


def searched(kind, folder, function=parabola, **settings):
    if kind is kt.Hyperband:  # it ends at once if it starts without a hyperparameter
        settings["hyperparameters"] = kt.HyperParameters()
        function(settings["hyperparameters"])
    tuner = without_keras(kind, function)(directory=folder, **{"seed": 1} | settings)
    tuner.search(verbose=0)
    return tuner


def build(hp, n_hidden=0):
    hidden = [keras.layers.Dense(3) for _ in range(n_hidden)]
    model = keras.Sequential([keras.Input((2,)), *hidden, keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(hp.Float("rate", 1e-4, 0.1, sampling="log")), "mse")
    return model


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("args", "keywords", "expected"),
    [
        ((7, 5), {}, (7, None, 5)),
        ((7,), {"seed": 5, "max_epochs": 9}, (7, 9, 5)),
        ((9,), {"seed": 5, "factor": 3}, (None, 9, 5)),
        ((9,), {"seed": 5, "max_trials": 7}, (7, 9, 5)),
        ((9, 3, 1, 5), {}, (None, 9, 5)),
        ((), {"seed": 5, "hyperband_iterations": 2}, (None, 100, 5)),
        ((7, 2, 1e-4, 2.6, 5), {}, (7, None, 5)),
        ((7, 2), {"seed": 5, "beta": 2.6}, (7, None, 5)),
        ((7, 5, None, True, True, 0, 3), {}, (7, None, 5)),
    ],
)
def test_arguments_by_position(tmp_path, args, keywords, expected):
    tuner = without_keras(EvolutionTuner)(None, "loss", *args, directory=tmp_path, **keywords)
    assert (tuner.oracle.max_trials, tuner.oracle.max_epochs, tuner.seed) == expected


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ((9, 3), {"seed": 5}, "Hyperband's max_epochs, factor or .*num_initial_points"),
        ((9, "three"), {}, "order of none"),
        ((), {"objective": "loss"}, "objective is given both"),
        ((), {"factor": 1}, "factor must be"),
        ((), {"max_epochs": 0}, "max_epochs must be"),
    ],
)
def test_arguments_that_are_unclear_or_wrong_are_named(tmp_path, args, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        EvolutionTuner(build, "loss", *args, directory=tmp_path, **keywords)


def test_a_third_argument_that_may_be_max_epochs_is_told_of(tmp_path):
    with pytest.warns(UserWarning, match="Hyperband's max_epochs"):
        EvolutionTuner(build, "loss", 1, directory=tmp_path).search(x, y, verbose=0)


@pytest.mark.parametrize(("max_epochs", "factor"), [(1, 3), (8, 2), (10, 3), (20, 4)])
def test_the_budget_is_what_hyperband_spends(tmp_path, max_epochs, factor):
    theirs = searched(kt.Hyperband, tmp_path, max_epochs=max_epochs, factor=factor)
    spent = sum(each["tuner/epochs"] - each["tuner/initial_epoch"] for each in theirs.ran)
    assert hyperband_epochs(max_epochs, factor) == spent


def test_a_hyperband_program_spends_those_epochs_and_then_no_more(tmp_path):
    def program():
        tuner = EvolutionTuner(
            build, "val_loss", max_epochs=10, hyperband_iterations=2, seed=0, directory=tmp_path
        )
        tuner.search(x, y, epochs=2, validation_split=0.25, verbose=0)
        return tuner

    tuner = program()
    history = tuner.history_
    assert history["stopped"].any()
    assert set(history["n_epochs"][~history["stopped"]]) == {10}
    assert 0 <= history["n_epochs"].sum() - 2 * hyperband_epochs(10, 3) < 10
    assert tuner.get_best_hyperparameters()[0].get("tuner/epochs") == 10
    assert len(tuner.refit().history.epoch) == history["best_epoch"][history["score"].idxmax()]
    assert len(program().history_) == len(history)


def test_folds_and_executions_each_get_the_epochs_and_a_subclass_need_not_take_them(tmp_path):
    class Strict(EvolutionTuner):
        def run_trial(self, trial, inputs, targets):
            return super().run_trial(trial, inputs, targets, verbose=0)

    settings = {"cv": 2, "executions_per_trial": 2, "prune": False, "seed": 0}
    tuner = Strict(build, "val_loss", max_epochs=2, directory=tmp_path, **settings)
    tuner.search(x, y)
    assert tuner.history_["n_epochs"].tolist() == [8] * (hyperband_epochs(2, 3) // 2)
    assert len(tuner.refit().history.epoch) == 2


def grid(hp):
    kind = hp.Choice("kind", ["a", "b"])
    with hp.conditional_scope("kind", ["b"]):
        extra = hp.Int("extra", 1, 3)
    return hp.Int("units", 8, 32, step=8) + (extra or 0) + float(kind == "a")


def test_without_max_trials_a_small_grid_is_gone_through_whole(tmp_path):
    theirs = searched(kt.GridSearch, tmp_path / "theirs", grid)
    ours = searched(EvolutionTuner, tmp_path / "ours", grid)
    assert len(ours.ran) == 16
    assert all(values in ours.ran for values in theirs.ran)
    assert not searched(EvolutionTuner, tmp_path / "theirs", grid).ran


def test_with_max_trials_none_a_range_without_a_step_has_an_end(tmp_path):
    assert len(searched(EvolutionTuner, tmp_path, max_trials=None).ran) == 10


@pytest.mark.parametrize("kind", [kt.RandomSearch, kt.BayesianOptimization, kt.GridSearch])
def test_it_goes_on_from_a_directory_and_so_can_keras_tuner_afterwards(tmp_path, kind):
    theirs = searched(kind, tmp_path, max_trials=4)
    before = contents(tmp_path)
    assert len(searched(EvolutionTuner, tmp_path, max_trials=6).ran) == 2
    ours = searched(EvolutionTuner, tmp_path, max_trials=7)
    assert len(ours.ran) == 1
    assert ours.history_["x"].tolist()[:4] == [values["x"] for values in theirs.ran]
    assert before.items() <= contents(tmp_path).items()
    assert without_keras(kind)(directory=tmp_path).oracle.end_order == theirs.oracle.end_order


def test_of_hyperbands_trials_only_the_whole_ones_count(tmp_path):
    theirs = searched(kt.Hyperband, tmp_path, max_epochs=4)
    before = contents(tmp_path)
    whole = [
        name
        for name, trial in theirs.oracle.trials.items()
        if trial.hyperparameters["tuner/epochs"] == 4
        and "tuner/trial_id" not in trial.hyperparameters
    ]
    ours = searched(EvolutionTuner, tmp_path, max_epochs=4)
    ids = ours.history_["trial_id"].tolist()
    assert whole and [name for name in ids if name in theirs.oracle.trials] == whole
    assert len(ids) == np.ceil(hyperband_epochs(4, 3) / 4) > len(whole)
    more = searched(EvolutionTuner, tmp_path, max_epochs=4, hyperband_iterations=2)
    assert int(more.history_["trial_id"][len(ids)]) == int(ids[-1]) + 1
    assert before.items() <= contents(tmp_path).items()
    assert not searched(kt.Hyperband, tmp_path, max_epochs=4).ran


def test_a_search_that_was_killed_leaves_its_finished_trials(tmp_path):
    def dying_after(n_trials):
        scores = list(range(n_trials))

        def function(hp):
            if not scores:
                raise Killed
            return parabola(hp) + scores.pop()

        return function

    with pytest.raises(Killed):
        searched(kt.RandomSearch, tmp_path, dying_after(2), max_trials=5)
    with pytest.raises(Killed):
        searched(EvolutionTuner, tmp_path, dying_after(0), max_trials=5)
    ours = searched(EvolutionTuner, tmp_path, max_trials=5)
    assert ours.history_["trial_id"].tolist() == ["0", "1", "3", "4", "5"]


@pytest.mark.slow
def test_a_real_models_weights_are_loaded_and_a_changed_program_starts_afresh(tmp_path, capsys):
    fit = {"epochs": 3, "validation_data": (x, y), "verbose": 0}
    theirs = kt.RandomSearch(build, "val_loss", max_trials=1, seed=1, directory=tmp_path)
    theirs.search(x, y, **fit)
    before = contents(tmp_path)
    rate = theirs.get_best_hyperparameters()[0]["rate"]

    def made(hypermodel=build, objective="val_loss", **settings):
        return EvolutionTuner(hypermodel, objective, max_trials=2, directory=tmp_path, **settings)

    narrower = kt.HyperParameters()
    narrower.Float("rate", 2 * rate, 3 * rate)
    changes = {
        "another objective": {"objective": "loss"},
        "not cross-validated": {"cv": 2},
        "outside today's ranges": {"hyperparameters": narrower},
        "lack the hyperparameter 'depth'": {
            "hypermodel": lambda hp: build(hp, hp.Int("depth", 0, 1))
        },
        "do not suit": {"hypermodel": lambda hp: build(hp, n_hidden=1)},
        "other epochs": {"max_epochs": 2},
    }
    for cause, change in changes.items():
        assert not made(**change).oracle.trials
        assert cause in capsys.readouterr().out

    ours = made()
    ours.reload()
    assert len(ours.refit(x, y, verbose=0).history.epoch) == 3
    ours.search(x, y, **fit)
    assert ours.history_["engine"].tolist() == ["keras", "cpu"]
    reopened = made()
    for trial in reopened.oracle.trials.values():
        errors = reopened.load_model(trial)(x).numpy() - y
        assert np.mean(errors**2) == pytest.approx(trial.score, rel=1e-4)
    assert before.items() <= contents(tmp_path).items()


def test_hyperbands_trials_are_dropped_if_search_has_other_epochs(tmp_path):
    theirs = without_keras(kt.Hyperband, lambda hp: hp["rate"])(
        build, "loss", max_epochs=2, directory=tmp_path
    )
    theirs.search(verbose=0)
    ours = EvolutionTuner(build, "loss", max_trials=1, directory=tmp_path)
    assert len(ours.history_) == len(theirs.ran)
    ours.search(x, y, epochs=3, verbose=0)
    assert ours.history_["n_epochs"].tolist() == [3]
