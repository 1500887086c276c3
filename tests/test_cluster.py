"""joblib's Dask backend, on a cluster of two processes on loopback; and nested parallel loops."""

import os
import signal
from contextlib import contextmanager
from importlib import import_module
from itertools import count

import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

from mlprga import EvolvedMLPClassifier, MLPRGAClassifier, evaluate, load
from mlprga.cli import main
from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.placement import workers_for
from mlprga.engines.workers import n_cores
from mlprga.papers import runs
from mlprga.search.progress import Progress

pytestmark = pytest.mark.slow
X, y = load_wine(return_X_y=True)
SEARCH = MLPRGAClassifier(population_size=6, n_generations=2, cv=3, random_state=0, verbose=0)


@contextmanager
def started_cluster(**scheduler):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**options, scheduler_kwargs=scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with started_cluster() as client:
        yield client


@pytest.fixture(scope="module")
def local():
    return clone(SEARCH).fit(X, y)


def on_dask(action):
    with parallel_config(backend="dask"):
        return action()


def assert_same(search, other):
    assert search.history_.equals(other.history_)
    np.testing.assert_array_equal(search.predict_proba(X), other.predict_proba(X))


def tasks_run(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def own_tasks_run(dask_scheduler):
    """An older scikit-learn sends tasks of its own for the baselines."""
    prefixes = dask_scheduler.task_prefixes.items()
    return sum(
        prefix.state_counts["memory"] for name, prefix in prefixes if "_with_delivery" in name
    )


def test_a_search_spreads_sends_the_table_once_and_equals_the_local_one(client, local, monkeypatch):
    def pickled(dataset, reduce=EncodedDataset.__reduce__):
        sent.append(dataset)
        return reduce(dataset)

    sent = []
    before = tasks_run(client)
    monkeypatch.setattr(EncodedDataset, "__reduce__", pickled)
    spread = on_dask(lambda: clone(SEARCH).fit(X, y))
    assert_same(spread, local)
    assert len(sent) == 1 and (tasks_run(client) > before).all()
    # Members with equal scalers still have one set of scaling layers.
    assert spread.model_.count_params() == local.model_.count_params()
    assert "mlprga" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))


def test_a_checkpoint_moves_between_this_machine_and_the_cluster(client, local, tmp_path):
    search = clone(SEARCH).set_params(checkpoint=tmp_path / "search", n_generations=0).fit(X, y)
    assert_same(on_dask(lambda: search.set_params(n_generations=2).fit(X, y)), local)


def test_a_time_limit_stops_the_workers_too(client):
    endless = {"max_iter": 10**9, "n_iter_no_change": 10**9, "hidden_layer_sizes": (8,)}
    endless["learning_rate_init"] = 1e-12  # so that no epochs are cut
    slow = MLPRGAClassifier(endless, time_limit=1, verbose=0)
    with pytest.raises(RuntimeError, match="time ran out"):
        on_dask(lambda: slow.fit(X, y))


@pytest.mark.parametrize(
    "outer", [3, [(np.arange(0, 178, 2), np.arange(1, 178, 2))]], ids=["folds", "networks"]
)
def test_evaluate_spreads_whichever_fills_the_cluster(client, outer):
    cv = outer if outer == 3 else type("OneSplit", (), {"split": lambda *data: outer})()
    search = clone(SEARCH).set_params(n_generations=0)
    before = tasks_run(client).sum()
    spread = on_dask(lambda: evaluate(search, X, y, cv=cv, with_baselines=False, verbose=0))
    n_tasks = tasks_run(client).sum() - before
    assert n_tasks == 3 if outer == 3 else n_tasks > 6 * 3
    assert spread.folds.equals(
        evaluate(search, X, y, cv=cv, with_baselines=False, n_jobs=1, verbose=0).folds
    )


def test_the_runs_of_a_reproduction_spread(client, tmp_path):
    wanted = [
        runs.Experiment(
            "iris", "v", seed, runs.with_baselines, EvolvedMLPClassifier(n_generations=1), 2
        )
        for seed in (0, 1)
    ]
    before = client.run_on_scheduler(own_tasks_run)
    records = on_dask(lambda: runs.collect(wanted, tmp_path / "a", -1, 0))
    assert records == runs.collect(wanted, tmp_path / "b", 1, 0)
    assert client.run_on_scheduler(own_tasks_run) - before == 2


def test_the_command_line_takes_a_schedulers_address(client, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(MLPRGAClassifier, "export_keras", lambda *arguments: {})
    command = ["fit", "wine", "--population", "3", "--generations", "0", "--out"]
    assert main([*command, str(tmp_path / "a"), "--scheduler", client.scheduler.address]) == 0
    assert "2 Dask threads" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "b")]) == 0
    assert_same(*(load(tmp_path / name / "model.mlprga") for name in "ab"))


@pytest.mark.parametrize(
    ("backend", "share"), [("loky", max(cpu_count() // 2, 1)), ("threading", 1)]
)
def test_inside_another_loop_a_search_takes_only_its_share_of_the_cores(
    backend, share, monkeypatch
):
    # Defined in here, so that a worker gets it whole: other packages install a `tests` too.
    def threads_of_a_search():
        return workers_for(None, -1, "threads").count

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads_of_a_search() == cpu_count()
    with parallel_config(backend=backend):
        assert Parallel(2)(delayed(threads_of_a_search)() for _ in "ab") == [share, share]
        assert Parallel(2)(delayed(n_cores)(3) for _ in "ab") == [3, 3]


def test_inside_a_dask_task_a_search_takes_one_thread(client):
    search = clone(SEARCH).set_params(n_generations=0, population_size=2)
    scores = on_dask(
        lambda: cross_val_score(search, X, y, cv=2, n_jobs=2, scoring=lambda *unused: n_cores(-1))
    )
    assert scores.tolist() == [1, 1]


class LoadsNowhere:
    def __reduce__(self):
        return import_module, ("a_module_that_the_workers_lack",)


def spread(shared, task):
    with parallel_config(backend="dask"), workers_for(shared, -1, "threads") as workers:
        return list(workers.run([task]))


def test_a_failed_delivery_is_an_error_and_leaves_nothing_behind(client):
    # Dask relays the text, not the type.
    with pytest.raises(Exception, match="a_module_that_the_workers_lack"):
        spread(LoadsNowhere(), str)
    assert "mlprga" not in str(
        client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    )


# These two have clusters of their own. On one whose workers are still being restarted, a listed
# worker may be dead.
def test_a_task_that_kills_every_worker_is_an_error_and_no_endless_wait():
    with started_cluster(allowed_failures=1), pytest.raises(Exception, match="workers died"):
        spread(1, os._exit)


def test_a_worker_killed_mid_generation_changes_nothing(local, monkeypatch):
    with started_cluster() as client:
        victim = next(iter(client.run(os.getpid).values()))
        results = count()
        killed = []

        def kill_at_the_third(*unused, **more):
            if next(results) == 2:
                killed.append(os.kill(victim, signal.SIGKILL))

        monkeypatch.setattr(Progress, "advance", kill_at_the_third)
        assert_same(on_dask(lambda: clone(SEARCH).fit(X, y)), local)
    assert killed
