"""A trial that is stopped and taken up again ends as if it had never been stopped."""

import keras
import numpy as np
import pandas as pd
import pytest

from mlprga.tuner import EvolutionTuner
from mlprga.tuner.loop import TrialLoop
from mlprga.tuner.scheduling import Scheduler
from mlprga.tuner.stopping import StoppingRule

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Skipping variable loading")]
RANDOM = np.random.default_rng(0)
x = RANDOM.normal(size=(160, 4)).astype("f4")
y = x[:, 0] * x[:, 1] + x[:, 2]
N_EPOCHS = 12


def build(hp):
    layers = keras.layers
    hidden = [layers.Dense(hp.Int("units", 4, 32)), layers.BatchNormalization(), layers.ReLU()]
    model = keras.Sequential([keras.Input((4,)), *hidden, layers.Dropout(0.1), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(hp.Float("rate", 0.01, 0.3, sampling="log")), "mse")
    return model


def searched(folder, fit, **settings):
    settings = {"max_trials": 4, "algorithm": "random"} | settings
    tuner = EvolutionTuner(build, "val_loss", seed=0, directory=folder, **settings)
    held_out = {} if tuner.cv else {"validation_split": 0.25}
    tuner.search(x, y, epochs=N_EPOCHS, verbose=0, **held_out, **fit)
    return tuner


def pause_every_trial(monkeypatch, is_time):
    """Stop each trial when `is_time(so_far)`, and take it up as soon as it has been."""
    taken_up = []

    def most_promising(self, stopped, least_chance):
        waiting = [each for each in stopped if each not in self.running]
        taken_up.extend(waiting[:1])
        return next(iter(waiting), None)

    monkeypatch.setattr(Scheduler, "most_promising", most_promising)
    monkeypatch.setattr(StoppingRule, "should_stop", lambda self, so_far: is_time(so_far))
    monkeypatch.setattr(StoppingRule, "estimates", lambda self, so_far: (99.0, 99.0))
    return taken_up


def assert_same_trials(tuner, other):
    columns = ["trial_id", "score", "best_epoch", "n_epochs", "stopped"]
    tables = [each.history_[columns].set_index("trial_id").sort_index() for each in (tuner, other)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)
    np.testing.assert_allclose(tuner.ensemble()(x), other.ensemble()(x), atol=1e-4)


@pytest.mark.parametrize("engine", ["cpu", "keras"])
def test_paused_within_its_fit(tmp_path, monkeypatch, engine):
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(patience=2, factor=0.5),
        keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True),
    ]
    # Keras would shuffle anew, which is as good but not the same.
    fit = {"callbacks": callbacks, "shuffle": engine == "cpu"}
    settings = {"engine": engine, "max_trials": 4 if engine == "cpu" else 1}
    whole = searched(tmp_path / "whole", fit, prune=False, **settings)
    taken_up = pause_every_trial(monkeypatch, lambda so_far: len(so_far.curve) == 4)
    paused = searched(tmp_path / "paused", fit, **settings)
    assert len(taken_up) == settings["max_trials"]
    assert_same_trials(paused, whole)
    assert not list(tmp_path.rglob("untitled_project/paused"))


def test_paused_between_its_folds(tmp_path, monkeypatch):
    whole = searched(tmp_path / "whole", {}, prune=False, cv=3)
    taken_up = pause_every_trial(monkeypatch, lambda so_far: len(so_far.fit_losses) == 1)
    monkeypatch.setattr(StoppingRule, "stage_ends", lambda *_: [1, 3])
    paused = searched(tmp_path / "paused", {}, cv=3)
    assert len(taken_up) == 4
    assert_same_trials(paused, whole)


def test_with_a_callback_of_the_users_it_starts_again(tmp_path, monkeypatch):
    fit = {"callbacks": [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: None)]}
    whole = searched(tmp_path / "whole", fit, prune=False).history_
    pause_every_trial(monkeypatch, lambda so_far: len(so_far.curve) == 4)
    paused = searched(tmp_path / "paused", fit).history_
    assert sorted(paused["score"]) == sorted(whole["score"])
    assert set(paused["n_epochs"]) == {4 + N_EPOCHS}


@pytest.mark.parametrize("n_ended", [4, 5, 6])
def test_interrupted_while_trials_are_paused(tmp_path, monkeypatch, n_ended):
    whole = searched(tmp_path / "whole", {}, prune=False)
    pause_every_trial(monkeypatch, lambda so_far: len(so_far.curve) == 4)
    end_trial = TrialLoop._end_oldest_trial
    calls = []

    def interrupting(self):
        calls.append(None)
        if len(calls) == n_ended:
            raise KeyboardInterrupt
        end_trial(self)

    monkeypatch.setattr(TrialLoop, "_end_oldest_trial", interrupting)
    with pytest.raises(KeyboardInterrupt):
        searched(tmp_path / "paused", {})
    assert_same_trials(searched(tmp_path / "paused", {}), whole)
