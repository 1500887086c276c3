"""What the user tells a search at its start, and what it tells of the hyperparameters."""

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from mlprga import plots
from mlprga.tuner import EvolutionTuner


class Formula(EvolutionTuner):
    """Trains nothing. `rate` has a best value, "relu" helps a little, and `idle` does nothing."""

    def run_trial(self, trial, verbose):
        hp = trial.hyperparameters
        rate = hp.Float("rate", 1e-4, 1, sampling="log", default=0.5)
        is_relu = hp.Choice("activation", ["tanh", "relu", "$elu$"]) == "relu"
        hp.Int("idle", 0, 100, step=10, default=30)
        return float(abs(np.log10(rate) + 2) - 0.5 * is_relu)


def searched(folder, max_trials, **settings):
    tuner = Formula(max_trials=max_trials, seed=0, directory=folder, **settings)
    tuner.search(verbose=0)
    return tuner


def first_rows(tuner, count):
    return tuner.history_[["rate", "activation", "idle"]][:count].to_numpy().tolist()


def test_the_given_configurations_come_first_as_they_are_and_then_the_defaults(tmp_path):
    given = [{"rate": 0.01, "activation": "relu"}, {"idle": np.float64(37)}]
    tuner = searched(tmp_path, 6, try_first=given)
    assert first_rows(tuner, 3) == [[0.01, "relu", 30], [0.5, "tanh", 37], [0.5, "tanh", 30]]
    assert tuner.oracle.get_best_trials()[0].score == -0.5


def test_a_search_that_goes_on_tries_a_new_one_and_no_old_one_again(tmp_path):
    best = searched(tmp_path, 3).get_best_hyperparameters()[0]
    history = searched(tmp_path, 5, try_first=[best, {"rate": 0.02}]).history_
    assert history["rate"][3] == 0.02 and history["rate"].is_unique


def test_a_value_outside_its_range_is_refused_and_an_unknown_name_is_named(tmp_path):
    space = kt.HyperParameters()
    space.Float("rate", 1e-4, 1, sampling="log", default=0.5)
    with pytest.raises(ValueError, match="rate=3, which is outside"):
        Formula(hyperparameters=space, try_first={"rate": 3}, directory=tmp_path)
    with pytest.raises(ValueError, match="list of dicts"):
        Formula(try_first=[0.1], directory=tmp_path)
    with pytest.warns(UserWarning, match="'rte'"):
        searched(tmp_path, 2, try_first=[{"rte": 0.1}])


def build_layers(hp):
    """The default model has no `units_1`."""
    hidden = [hp.Int(f"units_{number}", 2, 9) for number in range(hp.Int("layers", 1, 2))]
    model = keras.Sequential([keras.Input((2,)), *map(keras.layers.Dense, [*hidden, 1])])
    model.compile("sgd", "mse")
    return model


def searched_layers(folder, max_trials, try_first):
    tuner = EvolutionTuner(
        build_layers, "loss", max_trials, 0, try_first=try_first, directory=folder
    )
    tuner.search(np.eye(2), np.ones(2), epochs=1, verbose=0)
    return tuner.history_[["layers", "units_0", "units_1"]]


def test_a_configuration_that_opens_a_hyperparameter_is_tried_once(tmp_path):
    history = searched_layers(tmp_path, 4, [{"layers": 2}, {"layers": 2, "units_1": 5}])
    assert history[:3].fillna(0).to_numpy().tolist() == [[2, 2, 2], [2, 2, 5], [1, 2, 0]]
    assert not history.duplicated().any()


def test_rows_of_a_history_can_be_tried_first(tmp_path):
    rows = pd.DataFrame({"layers": [2, 1], "units_0": [3, 4], "units_1": [5, np.nan]})
    history = searched_layers(tmp_path, 2, [rows.loc[0], rows.loc[1].to_dict()])
    np.testing.assert_array_equal(history, rows)


def test_a_value_outside_a_range_that_a_trial_defines_is_refused_and_not_kept(tmp_path):
    with pytest.raises(ValueError, match="units_1=99, which is outside"):
        searched_layers(tmp_path, 3, [{"units_0": 3}, {"layers": 2, "units_1": 99}])
    history = searched_layers(tmp_path, 2, [{"units_0": 3}, {"layers": 2, "units_1": 9}])
    assert history.fillna(0).to_numpy().tolist() == [[1, 3, 0], [2, 2, 9]]


@pytest.fixture(scope="module")
def tuner(tmp_path_factory):
    return searched(tmp_path_factory.mktemp("tuner"), 40)


def test_importances_are_near_the_shares_of_the_variance_by_hand(tuner):
    of_rate = 2**2 / 12  # uniform between 0 and 2
    of_activation = 0.5**2 * (1 / 3) * (2 / 3)
    expected = np.array([of_rate, of_activation, 0]) / (of_rate + of_activation)
    importances = tuner.importances()
    assert list(importances.index) == ["rate", "activation", "idle"]
    np.testing.assert_allclose(importances, expected, atol=0.1)


def test_effects_are_lowest_where_the_formula_is(tuner):
    effects = tuner.effects()
    best = effects.loc[effects.groupby("hyperparameter")["score"].idxmin()]
    best = best.set_index("hyperparameter")["value"]
    assert best["activation"] == "relu" and 0.005 < best["rate"] < 0.02


def test_the_plot_draws_that_table(tuner):
    rate, activation = plots.hyperparameter_effects(tuner, top=2)
    rate.figure.canvas.draw()
    expected = tuner.effects().query("hyperparameter == 'rate'")
    np.testing.assert_allclose(rate.lines[0].get_ydata(), expected["score"])
    assert rate.get_xscale() == "log" and activation.get_title().startswith("activation: ")
    pyplot.close(rate.figure)


def test_too_few_trials_are_refused(tmp_path):
    with pytest.raises(ValueError, match="at least 5 trials"):
        searched(tmp_path, 3).importances()
