"""Callbacks and learning-rate schedules on the compiled engine, against Keras's own `fit`."""

import threading
from typing import ClassVar

import keras
import numpy as np
import pandas as pd
import pytest
from keras import callbacks, optimizers
from keras.optimizers import schedules
from tuner.both_engines import X, Y, all_arguments, assert_same_fits, classifier

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner import EvolutionTuner
from mlprga.tuner.compiled.fit import CompiledFit
from mlprga.tuner.compiled.rates import ScheduledRates

FIT = {"x": X, "y": Y, "validation_split": 0.3, "epochs": 4, "batch_size": 20, "shuffle": False}


class Meddling(callbacks.EarlyStopping):
    """Logs what it sees of the model, and changes the weights, the rate and `stop_training`."""

    def on_test_begin(self, logs=None):
        self.model.layers[1].bias.assign_add([0.1])

    def on_test_end(self, logs=None):
        self.test_loss = logs["loss"]

    def on_epoch_begin(self, epoch, logs=None):
        self.model.optimizer.learning_rate = 0.02 / (epoch + 1)
        self.model.stop_training = epoch == 4

    def on_epoch_end(self, epoch, logs=None):
        logs["seen_output"] = float(self.model(X[:1])[0, 0])
        logs["seen_state"] = sum(
            float(each.numpy().sum()) for each in self.model.optimizer.variables
        )
        logs["seen_test_loss"] = getattr(self, "test_loss", 0.0)
        logs["seen_steps"] = self.params["steps"]
        self.model.set_weights([0.9 * each for each in self.model.get_weights()])


@pytest.mark.slow
def test_callbacks_see_and_change_the_model_as_under_keras(tmp_path):
    folders = [tmp_path / "keras", tmp_path / "engine"]
    unused = iter(folders)

    def case():
        folder = next(unused)
        folder.mkdir()
        given = [
            Meddling(),
            callbacks.CSVLogger(folder / "log.csv"),
            callbacks.ModelCheckpoint(folder / "{epoch}.keras"),
            callbacks.LambdaCallback(on_train_begin=lambda logs: (folder / "begun").touch()),
        ]
        return classifier(), FIT | {"epochs": 7, "validation_freq": [1, 3], "callbacks": given}

    assert not assert_same_fits(case)
    theirs, ours = (sorted(path.name for path in folder.iterdir()) for folder in folders)
    assert ours == theirs
    theirs, ours = (pd.read_csv(folder / "log.csv") for folder in folders)
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)
    theirs, ours = (keras.saving.load_model(folder / "2.keras") for folder in folders)
    for mine, of_keras in zip(ours.optimizer.variables, theirs.optimizer.variables, strict=True):
        np.testing.assert_allclose(mine.numpy(), of_keras.numpy(), atol=1e-5)


def freeze(model):
    model.layers[0].trainable = False


def freeze_and_trace_again(model):
    freeze(model)
    model.make_train_function(force=True)


def forget_the_steps(model):
    model.optimizer.iterations.assign(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "when", "cause"),
    [
        (freeze, 0, "Dense's trainable"),
        (freeze, 2, None),  # Keras has traced its step by then
        (freeze_and_trace_again, 2, "train_function"),
        (forget_the_steps, 1, "the optimizer's state"),
    ],
)
def test_keras_takes_over_where_it_would_follow_a_change(change, when, cause):
    begun = []

    class Changing(callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            begun.append(epoch)
            if epoch == when:
                change(self.model)

    causes = assert_same_fits(lambda: (classifier(), FIT | {"callbacks": [Changing()]}))
    assert [cause in each for each in causes] == ([True] if cause else [])
    assert begun == [0, 1, 2, 3] * 2


class OnTestBatches(callbacks.TensorBoard):
    def on_test_batch_end(self, batch, logs=None):
        pass


@pytest.mark.parametrize(
    "callback",
    [
        callbacks.TensorBoard(update_freq="batch"),
        callbacks.ModelCheckpoint("never.keras", save_freq=5),
        callbacks.LambdaCallback(on_train_batch_end=print),
        callbacks.LambdaCallback(on_batch_begin=print),
        OnTestBatches(),
    ],
)
def test_a_callback_that_acts_on_batches_is_refused(callback):
    model = classifier()
    with pytest.raises(Unsupported, match=f"{type(callback).__name__}, which acts on batches"):
        CompiledFit(model, all_arguments(model, **FIT, callbacks=[callback]))


class WarmUp(schedules.LearningRateSchedule):
    """It has no config, and would give one rate for a whole array of steps."""

    threads: ClassVar = set()

    def __call__(self, step):
        self.threads.add(threading.current_thread())
        step = keras.ops.cast(step + 1, "float32")
        return keras.ops.min(keras.ops.stack([0.01 * step, 0.2 / step]))


@pytest.mark.slow
@pytest.mark.parametrize("schedule", [WarmUp(), schedules.ExponentialDecay(0.1, 3, 0.5, True)])
def test_a_schedule_trains_as_under_keras(schedule):
    def case():
        return classifier(optimizers.AdamW(schedule, weight_decay=0.5)), FIT

    assert not assert_same_fits(case, is_guarded=True)


@pytest.mark.parametrize(
    "schedule",
    [
        schedules.CosineDecay(0.1, 9, alpha=0.1),
        schedules.CosineDecay(0.0, 9, warmup_target=0.2, warmup_steps=3),
        schedules.CosineDecayRestarts(0.1, 4),
        schedules.InverseTimeDecay(0.1, 5, 0.5, staircase=True),
        schedules.PiecewiseConstantDecay([3, 7], [0.1, 0.2, 0.3]),
        schedules.PolynomialDecay(0.1, 5, cycle=True),
    ],
)
def test_each_step_has_the_schedules_own_rate(schedule):
    rates = ScheduledRates(classifier(optimizers.SGD(schedule)))
    for first in (0, 6, 2045):
        expected = [float(schedule(step)) for step in range(first, first + 6)]
        np.testing.assert_allclose(rates(first, 6), expected, rtol=1e-5, atol=1e-8)


@pytest.mark.slow
def test_a_search_logs_to_tensorboard_and_runs_the_users_code_on_the_calling_thread(tmp_path):
    def note_thread(*arguments):
        WarmUp.threads.add(threading.current_thread())

    def build(hp):
        return classifier(optimizers.Adam(WarmUp(), beta_1=hp.Float("beta_1", 0.5, 0.9)))

    WarmUp.threads.clear()
    tuner = EvolutionTuner(build, "val_loss", 2, engine="cpu", seed=0, directory=tmp_path)
    board = callbacks.TensorBoard(tmp_path / "logs", histogram_freq=1)
    given = [board, callbacks.LambdaCallback(on_epoch_end=note_thread)]
    tuner.search(**FIT, callbacks=given, verbose=0)
    assert WarmUp.threads == {threading.current_thread()}
    events = [path.read_bytes() for path in (tmp_path / "logs").rglob("*tfevents*")]
    for tag in (b"epoch_learning_rate", b"evaluation_loss_vs_iterations", b"session_start_info"):
        assert sum(tag in each for each in events) == 2
    loss, *_ = tuner.get_best_models()[0].evaluate(X[62:], Y[62:], verbose=0)
    assert loss == pytest.approx(-tuner.history_["score"].max(), rel=1e-4)
