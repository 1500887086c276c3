"""The oracle on plain functions, inside KerasTuner's own loop."""

import copy
import json
import os
import socket
import subprocess
import sys

import keras_tuner as kt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras_tuner.engine.trial import Trial
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from mlprga.evolution import ALGORITHMS
from mlprga.tuner import EvolutionOracle
from mlprga.tuner.configurations import decode, encode

pytestmark = pytest.mark.slow


class Killed(BaseException):
    pass


def search(function, folder, max_trials, objective=None, die_at=None, **settings):
    """Returns the oracle, and what each call of `function` returned beside its score."""
    calls = []

    class Plain(kt.Tuner):
        def run_trial(self, trial, verbose):
            if len(calls) == die_at:
                raise Killed
            score, seen = function(trial.hyperparameters)
            calls.append(seen)
            return score

    tuner = Plain(
        EvolutionOracle(objective, max_trials, **{"seed": 0, **settings}), directory=folder
    )
    try:
        tuner.search(verbose=0)
    except Killed:
        return None, calls
    return tuner.oracle, calls


def mixed(hp):
    layers = [hp.Int(f"units_{i}", 8, 64, step=8) for i in range(hp.Int("layers", 1, 4))]
    rate = hp.Float("rate", 1e-4, 1, sampling="log")
    kind = hp.Choice("kind", ["a", "b"])
    tied = hp.Boolean("tied")
    with hp.conditional_scope("kind", ["b"]):
        extra = hp.Float("extra", 0, 1, step=0.25)
    penalty = 1 if extra is None else extra
    loss = (np.log10(rate) + 2) ** 2 + abs(sum(layers) - 150) / 50 + tied + penalty
    return float(loss), (*layers, rate, kind, tied, extra, hp.Fixed("fixed", 7))


def small(hp):
    layers = tuple(hp.Choice(f"units_{i}", [4, 8]) for i in range(hp.Int("layers", 1, 3)))
    return float(sum(layers)), layers


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_kind_of_hyperparameter_with_every_algorithm(tmp_path, algorithm, screen):
    oracle, calls = search(mixed, tmp_path, 50, algorithm=algorithm, screen=screen)
    assert len(set(calls)) == len(calls) == 50
    for *layers, rate, kind, _, extra, fixed in calls:
        assert set(layers) <= set(range(8, 65, 8)) and 1e-4 <= rate <= 1 and fixed == 7
        assert extra in (0, 0.25, 0.5, 0.75, 1) if kind == "b" else extra is None
    history = oracle.history_
    assert history["units_2"].nunique() > 1  # it first appeared in the middle of the search
    assert history["score"].max() == -oracle.get_best_trials()[0].score


def test_screening_beats_plain_evolution_and_random_search(tmp_path):
    def typical(name, **settings):
        runs = (
            search(mixed, tmp_path / f"{name}{seed}", 30, seed=seed, **settings)
            for seed in range(10)
        )
        return np.median([oracle.get_best_trials()[0].score for oracle, _ in runs])

    screened = typical("screened")
    assert screened < typical("plain", screen=False)
    assert screened < typical("random", algorithm="random")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_a_child_inherits_the_very_values_of_its_parent(genes):
    hp = kt.HyperParameters()
    hp.Float("tenths", 0, 1, step=0.1)
    hp.Float("odd", 0.15, 0.9, step=0.05)
    hp.Float("tens", 1e-5, 1, 10, "log")
    hp.Int("twos", 2, 512, 2, "log")
    hp.Int("any", 3, 900, sampling="log")
    hp.Int("stepped", -7, 50, step=3)
    values = decode(hp, genes)
    assert decode(hp, encode(hp, values)) == values


READS = {
    "get": lambda values: values.get("b"),
    "unpacking": lambda values: (lambda b, **rest: b)(**values),
    "dict": lambda values: dict(values)["b"],
    "items": lambda values: max(value for name, value in values.items() if name == "b"),
    "copy": lambda values: values.copy()["b"],
    "deepcopy": lambda values: copy.deepcopy(values)["b"],
    "union": lambda values: ({} | values)["b"],
    "json": lambda values: json.loads(json.dumps(values))["b"],
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_value_counts_as_read_however_it_is_got(tmp_path, read):
    def function(hp):
        a = hp.Choice("a", [1, 2])
        if len(hp.space) == 1:
            hp.Choice("b", [10, 20, 30])
        return float(a + read(hp.values)), None

    oracle, _ = search(function, tmp_path, 20)
    assert sorted(-oracle.history_["score"]) == [11, 12, 21, 22, 31, 32]


def test_one_name_in_two_scopes(tmp_path):
    def function(hp):
        kind = hp.Choice("kind", ["narrow", "wide"])
        with hp.conditional_scope("kind", [kind]):
            units = hp.Choice("units", [1, 2, 3] if kind == "narrow" else [10, 20, 30])
        return float(units), units

    oracle, calls = search(function, tmp_path, 20)
    assert oracle.history_["units"].tolist() == calls and sorted(calls) == [1, 2, 3, 10, 20, 30]


def test_names_that_clash_all_keep_a_column(tmp_path):
    def function(hp):
        score = hp.Int("score", 1, 3)
        loss = hp.Fixed("loss", "huber")
        return {"score": 10.0 * score, "loss": 0.25, "hp_score": -1}, loss

    oracle, _ = search(function, tmp_path, 3, kt.Objective("score", "min"))
    history = oracle.history_.sort_values("score")
    expected = {
        "score": -10,
        "hp_score": 1,
        "metric_score": 10,
        "loss": "huber",
        "metric_loss": 0.25,
    }
    assert history.iloc[-1][list(expected)].to_dict() == expected
    assert (history["metric_hp_score"] == -1).all()


@pytest.mark.parametrize("algorithm", ["rga", "pso"])
def test_a_small_space_is_used_up_without_a_repeat(tmp_path, algorithm):
    _, calls = search(small, tmp_path, 100, algorithm=algorithm)
    assert len(set(calls)) == len(calls) == 2 + 4 + 8


@pytest.mark.parametrize(
    ("algorithm", "screen"), [("rga", True), ("rga", False), ("odma", False), ("pso", False)]
)
def test_resumes_and_continues_as_if_never_stopped(tmp_path, algorithm, screen):
    settings = {"algorithm": algorithm, "population_size": 5, "screen": screen}
    _, unbroken = search(mixed, tmp_path / "whole", 40, **settings)
    resumed = []
    for max_trials, die_at in [(25, 7), (25, 9), (25, None), (40, 3), (40, None)]:
        _, calls = search(mixed, tmp_path, max_trials, die_at=die_at, **settings)
        resumed += calls
    assert resumed == unbroken


def test_failures_rank_last_and_the_search_goes_on(tmp_path):
    def touchy(hp):
        x = hp.Float("x", 0, 1)
        return np.nan if x > 0.6 else 1 / (x < 0.3) - x, x

    oracle, _ = search(touchy, tmp_path, 30)
    history = oracle.history_
    assert len(history) == 30
    assert (history["score"].isna() == (history["x"] >= 0.3)).all()
    assert [trial.status for trial in oracle.get_best_trials(30)] == sorted(
        trial.status for trial in oracle.trials.values()
    )


def test_code_that_always_fails_shows_its_own_error(tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)first 8 trials.*ZeroDivisionError"):
        search(lambda hp: hp.Float("x", 0, 1) / 0, tmp_path, 100)


@pytest.mark.parametrize(("max_trials", "value"), [(100, np.nan), (3, np.nan), (100, np.inf)])
def test_a_search_in_which_every_trial_diverges_says_so(tmp_path, max_trials, value):
    with pytest.raises(RuntimeError, match=f"first {min(max_trials, 8)} trials failed.*NaN"):
        search(lambda hp: (hp.Float("x", 1, 2) * value, None), tmp_path, max_trials)


def test_failures_count_when_their_messages_are_lost_on_the_way_from_a_worker(tmp_path):
    class Remote(kt.Tuner):
        def run_trial(self, trial):
            raise ValueError(trial.hyperparameters.Float("x", 0, 1))

        def on_trial_end(self, trial):
            self.oracle.end_trial(Trial.from_proto(trial.to_proto()))

    with pytest.raises(RuntimeError, match="first 8 trials failed"):
        Remote(EvolutionOracle(max_trials=40), directory=tmp_path).search()


@pytest.mark.parametrize(
    "first_attempt", [lambda: 1 / 0, lambda: np.nan], ids=["raises", "diverges"]
)
def test_a_retry_that_succeeds_is_no_failure(tmp_path, first_attempt):
    seen = set()

    def flaky(hp):
        x = hp.Float("x", 0, 1)
        is_retry = x in seen
        seen.add(x)
        return x if is_retry else first_attempt(), x

    oracle, _ = search(flaky, tmp_path, 10, max_retries_per_trial=1)
    assert sorted(-oracle.history_["score"]) == sorted(seen)
    assert not any(trial.message for trial in oracle.trials.values())


def test_several_objectives_give_a_front_in_the_order_of_their_sum(tmp_path):
    def trade(hp):
        x = hp.Float("x", 0, 1)
        waste = hp.Float("waste", 0, 1)
        return {"error": 1 - x + waste, "size": 1000 * x}, x

    oracle, _ = search(
        trade, tmp_path, 80, [kt.Objective("error", "min"), kt.Objective("size", "min")]
    )
    history = oracle.history_.set_index("trial_id")
    points = history[["error", "size"]].to_numpy()
    undominated = history[
        [not ((points <= point).all(1) & (points < point).any(1)).any() for point in points]
    ]
    sums = undominated["error"] + undominated["size"]
    assert [trial.trial_id for trial in oracle.pareto_front()] == list(sums.sort_values().index)
    assert np.ptp(undominated["x"]) > 0.6 and undominated["waste"].median() < 0.15


def test_inside_sklearn_tuner(tmp_path):
    oracle = EvolutionOracle(kt.Objective("score", "max"), 10, seed=0)
    tuner = kt.SklearnTuner(
        oracle,
        lambda hp: DecisionTreeClassifier(max_depth=hp.Int("depth", 1, 4)),
        directory=tmp_path,
    )
    tuner.search(*load_iris(return_X_y=True))
    assert sorted(oracle.history_["depth"]) == [1, 2, 3, 4]
    assert tuner.get_best_models()[0].max_depth > 1


WORKER = """
import os, pathlib, time
from mlprga.tuner import EvolutionTuner

class Plain(EvolutionTuner):
    def run_trial(self, trial):
        x = trial.hyperparameters.Float("x", 0, 1)
        with open(f"{self.tuner_id}.txt", "a") as file:
            print(x, file=file)
        while int(trial.trial_id) and len(list(pathlib.Path().glob("worker*.txt"))) < 2:
            time.sleep(0.05)
        time.sleep(0.05)
        return abs(x - 0.7)

Plain(max_trials=24, seed=0).search()
"""


def test_a_chief_and_two_workers(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = {
            "KERASTUNER_ORACLE_IP": "127.0.0.1",
            "KERASTUNER_ORACLE_PORT": str(free.getsockname()[1]),
            "no_proxy": "127.0.0.1",
        }
    chief, *workers = (
        subprocess.Popen(
            [sys.executable, "-c", WORKER],
            cwd=tmp_path,
            env=os.environ | address | {"KERASTUNER_TUNER_ID": name},
        )
        for name in ("chief", "worker0", "worker1")
    )
    try:
        assert [worker.wait(120) for worker in workers] == [0, 0]
    finally:
        for process in (chief, *workers):
            process.kill()
    first, second = (np.loadtxt(tmp_path / f"worker{i}.txt", ndmin=1) for i in (0, 1))
    assert len({*first, *second}) == len(first) + len(second) == 24
    assert np.abs(np.append(first, second) - 0.7).min() < 0.05
