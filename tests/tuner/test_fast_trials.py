"""Whole searches on the compiled engine, with stopping, time limits and refitting."""

import time
import warnings
from typing import ClassVar

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
import pytest

from mlprga.tuner import EvolutionTuner

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
x = RANDOM.normal(size=(240, 4)).astype("f4")
y = (x[:, 0] * x[:, 1] + x[:, 2] > 0).astype("f4")


def build(hp, dropout=0.1):
    layers = keras.layers
    hidden = [
        layers.Dense(hp.Int("units", 4, 32), use_bias=False),
        layers.BatchNormalization(momentum=0.8),
        layers.ReLU(),
        layers.Dropout(dropout),
    ]
    model = keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(1, "sigmoid")])
    optimizer = keras.optimizers.Adam(hp.Float("rate", 1e-4, 0.1, sampling="log"))
    model.compile(optimizer, "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])
    return model


class ChoosesBatches(kt.HyperModel):
    def build(self, hp):
        return build(hp)

    def fit(self, hp, model, *args, **options):
        history = model.fit(*args, batch_size=hp.Choice("batch_size", [16, 64]), **options)
        return history


def searched(folder, hypermodel=build, kind=EvolutionTuner, fit=(), **settings):
    tuner = kind(
        hypermodel,
        **{"objective": "val_loss", "max_trials": 14, "seed": 0, "directory": folder} | settings,
    )
    tuner.search(
        x,
        y,
        **{"epochs": 12, "verbose": 0}
        | ({} if tuner.cv else {"validation_split": 0.25})
        | dict(fit),
    )
    return tuner


@pytest.mark.parametrize("executions", [1, 2])
def test_returned_models_give_the_recorded_scores(tmp_path, executions):
    stopping = (
        keras.callbacks.EarlyStopping("val_auc", patience=4),
        keras.callbacks.ReduceLROnPlateau(patience=1),
    )
    tuner = searched(
        tmp_path,
        engine="cpu",
        executions_per_trial=executions,
        fit={"callbacks": stopping, "epochs": 30},
    )
    history = tuner.history_.set_index("trial_id")
    assert (history["stopped"].any() or executions > 1) and not history["stopped"][
        history["score"].idxmax()
    ]
    trials = tuner.oracle.get_best_trials(14)
    assert history["stopped"][[trial.trial_id for trial in trials]].is_monotonic_increasing
    for trial in (trials[0], trials[-1])[: 3 - executions]:
        scores = tuner.load_model(trial).evaluate(x[180:], y[180:], verbose=0, return_dict=True)
        recorded = {name: history.loc[trial.trial_id, f"val_{name}"] for name in scores}
        assert (
            scores == pytest.approx(recorded, rel=1e-5)
            if executions == 1
            else scores["loss"] < recorded["loss"]
        )


@pytest.mark.parametrize("cv", [None, 2])
def test_trials_are_those_of_keras(tmp_path, cv):
    settings = {
        "max_trials": 2,
        "cv": cv,
        "fit": {"shuffle": False, "epochs": 3, "class_weight": {0: 1, 1: 2}},
    }
    ours, theirs = (
        searched(tmp_path / engine, lambda hp: build(hp, 0), engine=engine, **settings).history_
        for engine in ("cpu", "keras")
    )
    assert set(ours.pop("engine")) == {"cpu"} and set(theirs.pop("engine")) == {"keras"}
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)


@pytest.mark.parametrize("cv", [None, 3])
def test_the_same_at_any_n_jobs_and_after_a_kill(tmp_path, cv):
    class Killed(ChoosesBatches):
        def fit(self, hp, model, *args, **options):
            if next(lives, None) is None:
                raise KeyboardInterrupt
            return super().fit(hp, model, *args, **options)

    unbroken = searched(tmp_path / "whole", ChoosesBatches(), cv=cv, n_jobs=1).history_
    lives = iter(range(10 * (cv or 1)))
    with pytest.raises(KeyboardInterrupt):
        searched(tmp_path, Killed(), cv=cv, n_jobs=3)
    pd.testing.assert_frame_equal(
        searched(tmp_path, ChoosesBatches(), cv=cv, n_jobs=2).history_, unbroken
    )
    if cv:
        whole = unbroken[~unbroken["stopped"]]
        np.testing.assert_allclose(whole.filter(like="fold_").mean(axis=1), whole["score"])


def test_code_after_fit_finds_the_model_and_its_optimizer_trained(tmp_path):
    class TwoPhases(kt.HyperModel):
        def build(self, hp):
            return build(hp, 0)

        def fit(self, hp, model, *args, **options):
            first = model.fit(*args, shuffle=False, **options)
            assert model.evaluate(x[180:], y[180:], verbose=0)[0] == pytest.approx(
                first.history["val_loss"][-1], rel=1e-4
            )
            return model.fit(*args, shuffle=False, **options).history["val_loss"][-1]

    with pytest.warns(UserWarning, match="trained before"):
        ours = searched(tmp_path / "ours", TwoPhases(), max_trials=1, fit={"epochs": 2})
    theirs = searched(
        tmp_path / "theirs", TwoPhases(), max_trials=1, engine="keras", fit={"epochs": 2}
    )
    assert ours.history_["score"][0] == pytest.approx(theirs.history_["score"][0], rel=1e-4)


def test_what_keeps_a_model_off_the_engine_is_said_once(tmp_path):
    on_batches = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: None)
    settings = {"max_trials": 2, "fit": {"epochs": 1, "callbacks": [on_batches]}}
    with warnings.catch_warnings(record=True, action="always") as said:
        tuner = searched(tmp_path, **settings)
    assert sum("callback LambdaCallback" in str(each.message) for each in said) == 1
    assert set(tuner.history_["engine"]) == {"keras"}
    with pytest.raises(ValueError, match="LambdaCallback"):
        searched(tmp_path / "strict", engine="cpu", **settings)


def test_a_tuners_own_hooks_are_called(tmp_path):
    class Hooked(EvolutionTuner):
        epochs: ClassVar = []

        def on_epoch_end(self, trial, model, epoch, logs=None):
            self.epochs.append(epoch)

    with pytest.warns(UserWarning, match="on_epoch_end"):
        searched(tmp_path, kind=Hooked, max_trials=1, fit={"epochs": 2})
    assert Hooked.epochs == [0, 1]


class Curves(kt.HyperModel):
    """A user's loop. The slower a network starts, the better it ends, unless it is a poor one."""

    def build(self, hp):
        return keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])

    def fit(self, hp, model, *args, callbacks, epochs, **options):
        slowness, is_poor = hp.Float("slowness", 1, 12), hp.Boolean("is_poor")
        model.save_weights, model.stop_training = lambda path: None, False
        for callback in callbacks:
            callback.set_model(model)
        for epoch in range(epochs):
            loss = 1 - (0.5 + slowness / 40) * (1 - 0.7 * is_poor) * (
                1 - np.exp(-(epoch + 1) / slowness)
            )
            for callback in callbacks:
                callback.on_epoch_end(epoch, {"val_loss": loss})
            if model.stop_training:
                break
        return loss


@pytest.mark.parametrize("seed", range(3))
def test_losers_are_stopped_and_slow_starters_are_not_lost(tmp_path, seed):
    settings = {
        "algorithm": "random",
        "max_trials": 30,
        "seed": seed,
        "engine": "keras",
        "fit": {"epochs": 60},
    }
    pruned, whole = (
        searched(tmp_path / str(prune), Curves(), prune=prune, **settings).history_
        for prune in (True, False)
    )
    assert not whole["stopped"].any() and (whole["n_epochs"] == 60).all()
    assert pruned["n_epochs"].sum() < 0.75 * whole["n_epochs"].sum()
    assert pruned["score"].max() == whole["score"].max()


def test_a_keras_fit_is_stopped_too(tmp_path):
    def stuck_after_four(hp):
        model = keras.Sequential(
            [keras.Input((4,)), keras.layers.Dense(1, "sigmoid", kernel_initializer="zeros")]
        )
        model.compile(
            keras.optimizers.SGD(next(rates) + hp.Float("pad", 0, 1e-9)), "binary_crossentropy"
        )
        return model

    rates = iter([1.0] * 6 + [0.0])  # it is built twice when the tuner is made
    history = searched(
        tmp_path,
        stuck_after_four,
        max_trials=5,
        engine="keras",
        fit={"epochs": 8, "batch_size": 200},
    ).history_
    assert history["n_epochs"].tolist() == [8, 8, 8, 8, 3] and history["stopped"].tolist() == [
        False
    ] * 4 + [True]


@pytest.mark.parametrize("engine", ["cpu", "keras"])
def test_a_time_limit_cuts_a_trial_short_and_leaves_no_trace_of_it(tmp_path, engine, monkeypatch):
    class Endless(ChoosesBatches):
        def fit(self, hp, model, *args, epochs, **options):
            if next(numbers):
                monkeypatch.setattr(
                    "time.monotonic",
                    lambda: clock() + 1e6 * (tuner.oracle.has_score and clock() > started + 1),
                )
                epochs = 10**9
            return model.fit(*args, epochs=epochs, **options)

    clock, started, numbers = time.monotonic, time.monotonic(), iter(range(99))
    tuner = EvolutionTuner(Endless(), "val_loss", time_limit=1e5, engine=engine, directory=tmp_path)
    tuner.search(x, y, epochs=1, validation_split=0.25, verbose=0)
    for each in (tuner, EvolutionTuner(Endless(), "val_loss", directory=tmp_path)):
        assert [trial.status for trial in each.oracle.trials.values()] == ["COMPLETED"]


@pytest.mark.parametrize(
    "setting",
    [
        {"cv": 3},
        {"fit": {"validation_split": 0.25}},
        {"fit": {"validation_split": 0, "validation_data": (x[:60], y[:60], y[:60] + 1)}},
    ],
    ids=["cv", "split", "data"],
)
def test_refit_is_keras_on_all_rows_for_the_best_epochs(tmp_path, setting):
    class Chooses(EvolutionTuner):
        def run_trial(self, trial, *args, **options):
            return super().run_trial(
                trial, *args, batch_size=trial.hyperparameters.Fixed("batch", 50), **options
            )

    def seeded(hp):
        keras.utils.set_random_seed(0)
        return build(hp, 0)

    fit = setting.get("fit", {}) | {
        "shuffle": False,
        "callbacks": [keras.callbacks.EarlyStopping(patience=2, min_delta=0.05)],
    }
    tuner = searched(tmp_path, seeded, Chooses, max_trials=3, cv=setting.get("cv"), fit=fit)
    model, by_hand = tuner.refit(), seeded(tuner.get_best_hyperparameters()[0])
    rows = np.arange(300 if "validation_data" in fit else 240)
    weights, epochs = (
        np.where(rows < 240, 1, y[rows % 240] + 1),
        round(tuner.history_.set_index("score")["best_epoch"].sort_index().iloc[-1]),
    )
    by_hand.fit(
        x[rows % 240],
        y[rows % 240],
        sample_weight=weights,
        batch_size=50,
        epochs=epochs,
        shuffle=False,
        verbose=0,
    )
    np.testing.assert_allclose(model(x), by_hand(x), atol=1e-3)
    assert not any(name.startswith("val_") for name in model.history.history)


def test_refit_follows_the_rates_that_the_plateaus_gave(tmp_path):
    halving = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=9)
    tuner = searched(tmp_path, max_trials=1, fit={"callbacks": [halving]})
    rates = tuner.refit(epochs=4).history.history["learning_rate"]
    assert np.array(rates) / tuner.history_["rate"][0] == pytest.approx([1, 1, 0.5, 0.25])


def test_a_bar_takes_the_place_of_a_screenful_for_each_trial(tmp_path, capsys):
    searched(tmp_path, max_trials=3, fit={"verbose": 1})
    printed = capsys.readouterr()
    assert not printed.out and "3 trials, best val_loss" in printed.err
    searched(tmp_path / "every epoch", max_trials=1, fit={"verbose": 2})
    assert "Epoch 12/12" in capsys.readouterr().out


def test_what_trials_share_does_not_leak_from_one_to_the_next(tmp_path):
    """One `Normalization`, and a schedule that reads the hypermodel's state."""

    class Sharing(kt.HyperModel):
        def build(self, hp):
            model = keras.Sequential(
                [keras.Input((4,)), normalisation, keras.layers.Dense(1, "sigmoid")]
            )
            model.compile(
                keras.optimizers.Adam(hp.Float("rate", 0.01, 1, sampling="log")),
                "binary_crossentropy",
            )
            return model

        def fit(self, hp, model, x, y, callbacks, **options):
            self.scale = hp.Float("scale", 1, 100)
            normalisation.adapt(x * self.scale)
            schedule = [
                keras.callbacks.LearningRateScheduler(lambda epoch: 1 / self.scale)
            ] * hp.Boolean("scheduled")
            return model.fit(
                x * self.scale,
                y,
                callbacks=[*callbacks, keras.callbacks.EarlyStopping(patience=5), *schedule],
                **options,
            )

    normalisation = keras.layers.Normalization()
    tuner = searched(
        tmp_path, Sharing(), max_trials=8, n_jobs=3, fit={"epochs": 300, "batch_size": 4}
    )
    scheduled = tuner.history_.query("scheduled")
    np.testing.assert_allclose(scheduled["learning_rate"], 1 / scheduled["scale"], rtol=1e-6)
    trial = next(
        each for each in tuner.oracle.trials.values() if not each.hyperparameters["scheduled"]
    )
    loss = tuner.load_model(trial).evaluate(
        x[180:] * trial.hyperparameters["scale"], y[180:], verbose=0
    )
    assert loss == pytest.approx(trial.score, rel=1e-4)


def test_refit_repeats_each_stage_and_finds_the_best_epoch_under_a_score_of_the_users(tmp_path):
    class Stages(ChoosesBatches):
        def fit(self, hp, model, *args, epochs, **options):
            first = model.fit(*args, epochs=2, **options)
            second = model.fit(*args, initial_epoch=2, epochs=epochs, **options)
            runs.append((first.epoch, second.epoch, np.argmin(second.history["val_loss"])))
            return {"gap": 1.0}

    runs = []
    settings = {
        "objective": kt.Objective("gap", "min"),
        "max_trials": 1,
        "engine": "keras",
        "fit": {"epochs": 6},
    }
    searched(tmp_path, Stages(), **settings).refit()
    assert runs[1][:2] == ([0, 1], runs[0][1][: runs[0][2] + 1])
