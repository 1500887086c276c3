"""The oracle on plain functions, inside KerasTuner's own loop."""

import os
import socket
import subprocess
import sys

import keras_tuner as kt
import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from mlprga.evolution import ALGORITHMS
from mlprga.tuner import EvolutionOracle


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

    tuner = Plain(EvolutionOracle(objective, max_trials, **{"seed": 0, **settings}), directory=folder)
    try:
        tuner.search(verbose=0)
    except Killed:
        return None, calls
    return tuner.oracle, calls


def mixed(hp):
    layers = [hp.Int(f"units_{i}", 8, 64, step=8) for i in range(hp.Int("layers", 1, 4))]
    rate, kind, tied = (hp.Float("rate", 1e-4, 1, sampling="log"), hp.Choice("kind", ["a", "b"]), hp.Boolean("tied"))
    with hp.conditional_scope("kind", ["b"]):
        extra = hp.Float("extra", 0, 1, step=0.25)
    loss = (np.log10(rate) + 2) ** 2 + abs(sum(layers) - 150) / 50 + tied + (1 if extra is None else extra)
    return float(loss), (*layers, rate, kind, tied, extra, hp.Fixed("fixed", 7))


def small(hp):
    layers = tuple(hp.Choice(f"units_{i}", [4, 8]) for i in range(hp.Int("layers", 1, 3)))
    return float(sum(layers)), layers


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_kind_of_hyperparameter_with_every_algorithm(tmp_path, algorithm):
    oracle, calls = search(mixed, tmp_path, 50, algorithm=algorithm)
    assert len(set(calls)) == len(calls) == 50
    for *layers, rate, kind, _, extra, fixed in calls:
        assert set(layers) <= set(range(8, 65, 8)) and 1e-4 <= rate <= 1 and fixed == 7
        assert extra in (0, 0.25, 0.5, 0.75, 1) if kind == "b" else extra is None
    history = oracle.history_
    assert history["units_2"].nunique() > 1  # it first appeared in the middle of the search
    assert history["score"].max() == -oracle.get_best_trials()[0].score


def test_beats_random_search(tmp_path):
    def typical(algorithm):
        runs = (
            search(mixed, tmp_path / f"{algorithm}{seed}", 60, algorithm=algorithm, seed=seed) for seed in range(20)
        )
        return np.median([oracle.get_best_trials()[0].score for oracle, _ in runs])

    assert typical("rga") < typical("random")


@pytest.mark.parametrize("algorithm", ["rga", "pso"])
def test_a_small_space_is_used_up_without_a_repeat(tmp_path, algorithm):
    _, calls = search(small, tmp_path, 100, algorithm=algorithm)
    assert len(set(calls)) == len(calls) == 2 + 4 + 8


@pytest.mark.parametrize("algorithm", ["rga", "odma", "pso"])
def test_resumes_and_continues_as_if_never_stopped(tmp_path, algorithm):
    settings = {"algorithm": algorithm, "population_size": 5}
    _, unbroken = search(mixed, tmp_path / "whole", 40, **settings)
    stages = [(25, 7), (25, 9), (25, None), (40, 3), (40, None)]
    assert [
        seen for limit, die_at in stages for seen in search(mixed, tmp_path, limit, die_at=die_at, **settings)[1]
    ] == unbroken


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


def test_several_objectives_give_a_front_and_not_a_sum(tmp_path):
    def trade(hp):
        x, waste = hp.Float("x", 0, 1), hp.Float("waste", 0, 1)
        return {"error": 1 - x + waste, "size": 1000 * x}, x

    oracle, _ = search(trade, tmp_path, 80, [kt.Objective("error", "min"), kt.Objective("size", "min")])
    history = oracle.history_.set_index("trial_id")
    points = history[["error", "size"]].to_numpy()
    undominated = history[[not ((points <= point).all(1) & (points < point).any(1)).any() for point in points]]
    assert [trial.trial_id for trial in oracle.pareto_front()] == list(undominated.sort_values("error").index)
    assert np.ptp(undominated["x"]) > 0.6 and undominated["waste"].median() < 0.15


def test_inside_sklearn_tuner(tmp_path):
    oracle = EvolutionOracle(kt.Objective("score", "max"), 10, seed=0)
    tuner = kt.SklearnTuner(
        oracle, lambda hp: DecisionTreeClassifier(max_depth=hp.Int("depth", 1, 4)), directory=tmp_path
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
            [sys.executable, "-c", WORKER], cwd=tmp_path, env=os.environ | address | {"KERASTUNER_TUNER_ID": name}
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
