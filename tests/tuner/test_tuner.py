"""`EvolutionTuner`: its arguments, its folds, and subclasses of it."""

from typing import ClassVar

import keras
import keras_tuner as kt
import numpy as np
import pytest
import tensorflow as tf
from sklearn.model_selection import GroupKFold

from mlprga import plots
from mlprga.tuner import EvolutionTuner

pytestmark = pytest.mark.filterwarnings("ignore:Training with Keras")
RANDOM = np.random.default_rng(0)
y = np.repeat([0, 1], [40, 20])
x = np.column_stack([np.arange(60), y + RANDOM.normal(size=60)]).astype("f4")


def build(hp):
    model = keras.Sequential(
        [
            keras.Input((2,)),
            keras.layers.Dense(hp.Int("units", 1, 50)),
            keras.layers.Dense(1, "sigmoid"),
        ]
    )
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    return model


class Recording(kt.HyperModel):
    """Trains nothing: its loss is a function of the units and of the fold."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def build(self, hp):
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(hp.Int("units", 1, 50))])

    def fit(self, hp, model, x, y, **options):
        self.calls.append((x, y, options))
        held_out = keras.tree.flatten(options["validation_data"])[0]
        return float(abs(hp["units"] - 20) + held_out[:, 0].mean())


def test_the_documented_use(tmp_path):
    class Counting(keras.callbacks.Callback):
        epochs_seen: ClassVar = []
        epochs = 0

        def on_epoch_end(self, epoch, logs):
            self.epochs += 1

        def on_train_end(self, logs):
            self.epochs_seen.append(self.epochs)

    tuner = EvolutionTuner(
        build,
        objective="val_accuracy",
        max_trials=2,
        algorithm="rga",
        cv=2,
        seed=0,
        directory=tmp_path,
    )
    tuner.search(
        x, y, epochs=2, callbacks=[Counting(), keras.callbacks.EarlyStopping(patience=3)], verbose=0
    )
    units = tuner.get_best_hyperparameters()[0]["units"]
    history = tuner.history_
    assert Counting.epochs_seen == [2] * 4
    assert tuner.get_best_models()[0].count_params() == 4 * units + 1
    assert history["n_weights"].tolist() == (4 * history["units"] + 1).tolist()
    assert history["score"].tolist() == history["val_accuracy"].tolist()
    for plot in (plots.convergence, plots.accuracy_against_size):
        assert plot(tuner).has_data()


def test_tf_data_executions_two_objectives_and_summaries(tmp_path, capsys):
    data = tf.data.Dataset.from_tensor_slices((x, y)).batch(30)
    tuner = EvolutionTuner(
        build,
        ["val_loss", "n_weights"],
        2,
        executions_per_trial=2,
        directory=tmp_path,
        overwrite=True,
    )
    tuner.search(data, validation_data=data, verbose=0)
    tuner.search_space_summary()
    tuner.results_summary()
    assert "units (Int)" in capsys.readouterr().out
    assert tuner.pareto_front_["n_weights"].iloc[-1] == tuner.history_["n_weights"].min()


def test_folds_are_stratified_shuffled_and_carry_every_input_and_weight(tmp_path):
    recording = Recording()
    tuner = EvolutionTuner(recording, max_trials=1, cv=4, directory=tmp_path)
    tuner.search({"a": x, "b": -x}, y=np.eye(2)[y], sample_weight=x[:, 0] + 100, verbose=0)
    held_out = []
    for inputs, labels, options in recording.calls:
        test_inputs, test_labels, test_weights = options["validation_data"]
        assert labels.sum(axis=0).tolist() == [30, 15]
        assert test_labels.sum(axis=0).tolist() == [10, 5]
        assert (options["sample_weight"] == 100 - inputs["b"][:, 0]).all()
        assert (test_weights == 100 + test_inputs["a"][:, 0]).all()
        held_out += test_inputs["a"][:, 0].tolist()
    assert sorted(held_out) == list(range(60)) != held_out
    expected = abs(tuner.history_["units"][0] - 20) + 29.5
    assert tuner.oracle.get_best_trials()[0].score == pytest.approx(expected)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups(tmp_path, cv):
    recording = Recording()
    tuner = EvolutionTuner(recording, max_trials=1, cv=cv, directory=tmp_path)
    tuner.search(x, y, groups=x[:, 0] % 6, verbose=0)
    assert len(recording.calls) == 3
    for inputs, _, options in recording.calls:
        assert not set(inputs[:, 0] % 6) & set(options["validation_data"][0][:, 0] % 6)


@pytest.mark.parametrize("shape", [(2,), (20, 20)], ids=["table", "images"])
def test_copies_stay_on_one_side(tmp_path, shape):
    recording = Recording()
    rows = np.tile(np.arange(60), 2)
    inputs = np.random.default_rng(0).normal(size=(60, *shape))
    tuner = EvolutionTuner(recording, max_trials=1, cv=3, directory=tmp_path)
    tuner.search(inputs[rows], y[rows], verbose=0)
    assert len(recording.calls) == 3
    for trained_on, _, options in recording.calls:
        assert len(trained_on) == 80
        assert not np.isin(options["validation_data"][0], trained_on).any()


def test_neighbours_in_time_stay_together(tmp_path):
    recording = Recording()
    tuner = EvolutionTuner(recording, max_trials=1, cv=3, directory=tmp_path)
    tuner.search(x, y, time=x[:, 0], verbose=0)
    held_out = [options["validation_data"][0][:, 0].tolist() for _, _, options in recording.calls]
    assert held_out == [list(range(start, start + 20)) for start in (40, 20, 0)]


def test_losing_trials_are_dropped_and_never_win(tmp_path):
    tuner = EvolutionTuner(Recording(), max_trials=20, cv=5, seed=0, directory=tmp_path)
    tuner.search(x, y, verbose=0)
    history = tuner.history_
    assert set(history["n_folds"]) == {1, 5}  # these folds agree exactly, so one tells all
    assert history.loc[history["score"].idxmax(), "n_folds"] == 5
    np.testing.assert_allclose(-history["score"], abs(history["units"] - 20) + 29.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("objective", "arguments", "message"),
    [
        ("val_loss", lambda: {"x": tf.data.Dataset.from_tensor_slices((x, y))}, "cannot be split"),
        ("val_loss", lambda: {"x": iter(x), "y": y}, "cannot be split"),
        ("val_loss", lambda: {"x": x, "y": y, "validation_split": 0.2}, "validation_split"),
        ("val_loss", lambda: {"x": x, "y": y[1:]}, "same number of rows"),
        ("loss", lambda: {"x": x, "y": y}, "held-out fold"),
    ],
)
def test_where_cv_cannot_apply_it_says_why_before_training(tmp_path, objective, arguments, message):
    tuner = EvolutionTuner(build, objective, cv=3, directory=tmp_path)
    with pytest.raises(ValueError, match=message):
        tuner.search(**arguments())
    assert not tuner.oracle.trials


@pytest.mark.parametrize("name", ["groups", "time"])
def test_groups_and_time_need_cv_unless_the_users_fit_may_take_them(tmp_path, name):
    options = {name: x[:, 0], "validation_data": (x, y), "verbose": 0}
    with pytest.raises(ValueError, match=f"{name} needs cv"):
        EvolutionTuner(build, "val_loss", directory=tmp_path / "plain").search(x, y, **options)
    recording = Recording()
    EvolutionTuner(recording, max_trials=1, directory=tmp_path / "own").search(x, y, **options)
    assert name in recording.calls[0][2]


def test_a_subclass_may_catch_the_error_of_a_trial_and_score_it_itself(tmp_path):
    class Failing(Recording):
        def fit(self, hp, model, *args, **options):
            raise MemoryError

    class Forgiving(EvolutionTuner):
        def run_trial(self, trial, *args, **options):
            try:
                return super().run_trial(trial, *args, **options)
            except MemoryError:
                return 99.0

    tuner = Forgiving(Failing(), max_trials=2, directory=tmp_path)
    tuner.search(x, y, verbose=0)
    assert tuner.history_["score"].tolist() == [-99, -99]


def test_a_broken_build_function_raises_its_own_error_at_once(tmp_path):
    with pytest.raises(ZeroDivisionError):
        EvolutionTuner(lambda hp: 1 / 0, "val_loss", directory=tmp_path)


def test_without_a_hypermodel_or_a_run_trial_it_is_refused(tmp_path):
    with pytest.raises(ValueError, match="hypermodel"):
        EvolutionTuner(directory=tmp_path)


def test_an_objective_that_is_not_reported_is_named_after_one_trial(tmp_path):
    tuner = EvolutionTuner(build, "val_mae", directory=tmp_path)
    with pytest.raises(ValueError, match=r"val_mae.*val_accuracy"):
        tuner.search(x, y, validation_split=0.5, verbose=0)


def test_an_objective_that_some_epochs_lack_is_refused_after_one_trial(tmp_path):
    tuner = EvolutionTuner(build, "val_loss", directory=tmp_path)
    with pytest.raises(ValueError, match=r"only 2 of its 4 epochs.*validation_freq"):
        tuner.search(x, y, epochs=4, validation_split=0.5, validation_freq=2, verbose=0)


def test_what_a_subclass_sets_reaches_every_fold(tmp_path):
    class Mine(EvolutionTuner):
        def run_trial(self, trial, inputs, labels, **options):
            size = trial.hyperparameters.Choice("batch_size", [4, 8])
            scores = super().run_trial(
                trial, inputs * size, labels, batch_size=size, sample_weight=x[:, 0], **options
            )
            return max(scores)

    recording = Recording()
    tuner = Mine(recording, max_trials=2, cv=3, directory=tmp_path)
    tuner.search(x, y, verbose=0)
    history = tuner.history_
    sizes = history["batch_size"].repeat(3)
    for (inputs, _, options), size in zip(recording.calls, sizes, strict=True):
        assert options["batch_size"] == size
        assert (inputs[:, 0] == size * options["sample_weight"]).all()
    assert history["score"].tolist() == history.filter(like="fold_").min(axis=1).tolist()


def test_a_subclass_may_bring_its_own_rows_and_their_copies_stay_together(tmp_path):
    class Oversampling(EvolutionTuner):
        def run_trial(self, trial, **options):
            rows = np.tile(np.arange(60), 2)
            return super().run_trial(trial, x[rows], y[rows], **options)

    recording = Recording()
    Oversampling(recording, max_trials=1, cv=3, directory=tmp_path).search(verbose=0)
    assert [len(inputs) for inputs, _, _ in recording.calls] == [80] * 3
    assert not any(
        np.isin(options["validation_data"][0][:, 0], inputs[:, 0]).any()
        for inputs, _, options in recording.calls
    )


class TrainsByItself(EvolutionTuner):
    def run_trial(self, trial, *args, **options):
        pytest.fail("It must be refused before it trains.")


class SplitsByItself(EvolutionTuner):
    def run_trial(self, trial, *args, **options):
        return super().run_trial(trial, *args, validation_split=0.2, **options)


@pytest.mark.parametrize(
    ("kind", "cause"), [(TrainsByItself, "run_trial"), (SplitsByItself, "validation_split")]
)
def test_a_subclass_that_cv_cannot_serve_is_refused_by_name(tmp_path, kind, cause):
    recording = Recording()
    with pytest.raises(ValueError, match=cause):
        kind(recording, cv=3, directory=tmp_path).search(x, y, verbose=0)
    assert not recording.calls


def test_each_fold_has_a_tensorboard_run_and_logging_is_no_read(tmp_path):
    def with_unread(hp):
        if hp.Boolean("is_deep", default=True):
            hp.Choice("second", [1, 2, 3])
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])

    class Logged(kt.HyperModel):
        build = staticmethod(with_unread)

        def fit(self, hp, model, *args, callbacks, **options):
            folders.append(callbacks[0].log_dir)
            return 1.0

    folders = []
    tuner = EvolutionTuner(Logged(), max_trials=20, cv=2, seed=0, directory=tmp_path)
    tuner.search(x, y, callbacks=[keras.callbacks.TensorBoard(tmp_path / "logs")], verbose=0)
    assert len(set(folders)) == len(folders) == 2 * (1 + 3)


def test_a_shared_function_with_a_custom_gradient_outlives_a_trial(tmp_path):
    shared = tf.function(tf.nn.silu)

    def with_shared(hp):
        first = [keras.layers.Dense(2)] if hp.Boolean("is_deep") else []
        swish = keras.layers.Lambda(lambda values: shared(values), output_shape=(2,))
        model = keras.Sequential([keras.Input((2,)), *first, swish, keras.layers.Dense(1)])
        model.compile("adam", "mse")
        return model

    tuner = EvolutionTuner(with_shared, "loss", max_trials=2, seed=0, directory=tmp_path)
    tuner.search(x, y, verbose=0)
    assert tuner.history_["score"].notna().tolist() == [True, True]
