import contextlib
import os
import pickle
import runpy
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

from mlprga import (
    DEFAULT_SPACE,
    EvolvedMLPClassifier,
    EvolvedStackingClassifier,
    MLPRGAClassifier,
    MLPRGARegressor,
    Real,
)
from mlprga.engines.cpu import cpu_engine as engine
from mlprga.evolution import Run
from mlprga.search.checkpoint import CheckpointError, SearchCheckpoint, open_checkpoint
from mlprga.search.progress import Progress

KEPT = Path(__file__).parent / "saved"
X, y = load_iris(return_X_y=True)
SPACE = {
    "hidden_layer_sizes": (8,),
    "learning_rate_init": Real(1e-3, 0.1, log=True),
    "max_iter": 30,
}
SHORT = {"population_size": 6, "n_generations": 2, "random_state": 0, "verbose": 0}
ESTIMATORS = {
    "tuned": MLPRGAClassifier(SPACE, **SHORT),
    "network": EvolvedMLPClassifier(**SHORT),
    "stack": EvolvedStackingClassifier(2, **SHORT),
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(params=ESTIMATORS)
def estimator(request, tmp_path):
    return clone(ESTIMATORS[request.param]).set_params(checkpoint=tmp_path / "search.checkpoint")


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.history_, other.history_, check_exact=True)
    np.testing.assert_array_equal(one.predict_proba(X), other.predict_proba(X))


def test_a_finished_search_is_replayed_without_training_even_without_a_seed(estimator, monkeypatch):
    first = estimator.set_params(random_state=None).fit(X, y)
    monkeypatch.setattr(engine, "train", None)
    if not isinstance(estimator, MLPRGAClassifier):  # it records every generation that it scores
        monkeypatch.setattr(SearchCheckpoint, "put", None)
    assert_same(clone(estimator).fit(X, y), first)


def test_more_generations_continue_it(estimator):
    estimator.fit(X, y).set_params(n_generations=4)
    assert_same(estimator.fit(X, y), clone(estimator).set_params(checkpoint=None).fit(X, y))


def test_ctrl_c_leaves_a_usable_model_and_the_search_resumes(estimator, monkeypatch):
    calls = iter(range(1000))

    def interrupt(*progress, **message):
        if next(calls) == (32 if isinstance(estimator, MLPRGAClassifier) else 1):
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    assert estimator.score(X, y) > 0.85
    assert_same(estimator.fit(X, y), clone(estimator).set_params(checkpoint=None).fit(X, y))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"population_size": 7}, "population_size"),
        ({"random_state": 1}, "random_state"),
        ({"cv": 3}, "cv"),
        ({}, "data"),
    ],
)
def test_another_search_is_refused_by_name_and_the_file_left_intact(tmp_path, change, name):
    search = clone(ESTIMATORS["tuned"]).set_params(checkpoint=tmp_path / "c").fit(X, y)
    before = (tmp_path / "c").read_bytes()
    with pytest.raises(CheckpointError, match=f"other.*{name}"):
        search.set_params(**change).fit(X if change else X + 1, y)
    assert (tmp_path / "c").read_bytes() == before


def test_unusable_paths_are_refused_before_training(estimator, tmp_path, monkeypatch):
    monkeypatch.setattr(Progress, "__enter__", None)
    with open_checkpoint(estimator.checkpoint), pytest.raises(CheckpointError, match="in use"):
        estimator.fit(X, y)
    (tmp_path / "notes").write_text("my notes\n" * 100)
    with contextlib.closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE mine (x)")
    for name in ("notes", "other"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(CheckpointError, match="not an mlprga checkpoint"):
            estimator.set_params(checkpoint=tmp_path / name).fit(X, y)
        assert (tmp_path / name).read_bytes() == before
    for path in (tmp_path, tmp_path / "notes" / "c"):
        with pytest.raises(OSError, match=tmp_path.name):
            estimator.set_params(checkpoint=path).fit(X, y)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_after_every_generation_the_file_is_closed_and_whole(estimator, tmp_path, monkeypatch):
    counts = []
    tell = Run.tell

    def look(run, *told):
        assert estimator.checkpoint not in {
            path.resolve() for path in Path("/proc/self/fd").iterdir()
        }
        with contextlib.closing(
            sqlite3.connect(shutil.copy(estimator.checkpoint, tmp_path / "synced"))
        ) as copy:
            counts.append(copy.execute("SELECT count(*) FROM work").fetchone()[0])
        tell(run, *told)

    monkeypatch.setattr(Run, "tell", look)
    estimator.fit(X, y)
    assert len(counts) >= 3 and 0 < counts[0] < counts[1] <= counts[2]
    assert {path.name for path in tmp_path.iterdir()} == {"search.checkpoint", "synced"}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_checkpoint_of_format_1_is_replayed(name, tmp_path, monkeypatch):
    search = clone(ESTIMATORS[name]).set_params(n_generations=0, checkpoint=tmp_path / "c")
    shutil.copy(KEPT / f"{name}-1.checkpoint", search.checkpoint)
    n_records = len(records_of(search.checkpoint))
    trained = []
    train = engine.train
    monkeypatch.setattr(engine, "train", lambda *job: trained.append(1) or train(*job))
    assert search.fit(X, y).score(X, y) > 0.9 and not trained
    # Evolved weights are recorded by the weights that they began from, which another processor may
    # round otherwise.
    assert name == "stack" or len(records_of(search.checkpoint)) == n_records


def test_one_of_rows_that_are_now_cut_otherwise_keeps_its_records_and_goes_on(tmp_path):
    search = clone(ESTIMATORS["tuned"]).set_params(n_generations=0, checkpoint=tmp_path / "c")
    shutil.copy(KEPT / "tuned-1.checkpoint", search.checkpoint)
    before = records_of(search.checkpoint)
    times = np.arange(150) % 50
    assert_same(
        search.fit(X, y, time=times),
        clone(search).set_params(checkpoint=None).fit(X, y, time=times),
    )
    assert before < records_of(search.checkpoint)
    with pytest.raises(CheckpointError, match="other population_size"):
        search.set_params(population_size=7).fit(X, y)


def test_one_of_a_changed_copy_of_the_former_default_space_goes_on(tmp_path):
    search = clone(ESTIMATORS["tuned"]).set_params(
        space={**DEFAULT_SPACE, "max_iter": 3}, checkpoint=tmp_path / "c"
    )
    shutil.copy(KEPT / "tuned-1.checkpoint", search.checkpoint)
    before = records_of(search.checkpoint)
    search.set_params(n_generations=0).fit(X, y)
    assert before < records_of(search.checkpoint)


def test_so_does_one_of_format_2_whose_default_space_had_fewer_keys(tmp_path):
    few = {"cv": 2, "population_size": 2, "n_generations": 0, "random_state": 0, "verbose": 0}
    search = MLPRGAClassifier({**DEFAULT_SPACE, "max_iter": 3}, **few)
    search.set_params(checkpoint=shutil.copy(KEPT / "iris-2.checkpoint", tmp_path))
    before = records_of(search.checkpoint)
    assert before < records_of(search.fit(X, y).checkpoint)


def test_checkpoints_of_format_2_are_replayed_or_go_on(tmp_path, monkeypatch):
    """Commit 8600b93 wrote them. A date now gives more inputs, so those records serve no more."""
    few = {"cv": 2, "population_size": 2, "n_generations": 0, "random_state": 0, "verbose": 0}
    rows, values = runpy.run_path(str(KEPT.with_name("released_rows.py")))["released_rows"]()
    dated = MLPRGARegressor({"hidden_layer_sizes": (1,), "max_iter": 3}, **few)
    dated.set_params(checkpoint=shutil.copy(KEPT / "dated-2.checkpoint", tmp_path))
    before = records_of(dated.checkpoint)
    assert before < records_of(dated.fit(rows[["lot", "day"]], values).checkpoint)
    search = MLPRGAClassifier({"hidden_layer_sizes": (4,), "max_iter": 20}, **few)
    search.set_params(checkpoint=shutil.copy(KEPT / "iris-2.checkpoint", tmp_path))
    before = records_of(search.checkpoint)
    monkeypatch.setattr(engine, "train", None)
    assert records_of(search.fit(X, y).checkpoint) == before


@pytest.mark.parametrize("damage", [bytes(512), b"\x01"], ids=["a zeroed sector", "one byte"])
def test_a_damaged_file_gives_the_same_model_or_is_refused(estimator, damage):
    good = clone(estimator).fit(X, y)
    whole = estimator.checkpoint.read_bytes()
    n_resumed = 0
    for start in np.random.default_rng(0).integers(len(whole) // 512, size=8) * 512:
        estimator.checkpoint.write_bytes(whole[:start] + damage + whole[start + len(damage) :])
        with contextlib.suppress(CheckpointError):
            assert_same(estimator.fit(X, y), good)
            n_resumed += 1
    assert n_resumed


def records_of(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return set(database.execute("SELECT * FROM work"))


def in_a_process(program, search):
    start = (
        "import os, pickle, signal, sys, threading, time\n"
        "search, X, y = pickle.load(sys.stdin.buffer)\n"
    )
    return subprocess.run(
        [sys.executable, "-c", start + program],
        input=pickle.dumps((search, X, y)),
        capture_output=True,
        timeout=300,
    )


# Children are forked so that the imports are paid for once.
# Each is killed a random while after its first network.
KILLS = """
import random
from sklearn.base import clone
from mlprga.engines.cpu import cpu_engine as engine
clone(search).set_params(checkpoint=None, n_generations=0, n_jobs=1).fit(X, y)
moments, train = random.Random(0), engine.train
for _ in range(20):
    delay, (reader, writer) = moments.uniform(0, 0.02), os.pipe()
    if (child := os.fork()) == 0:
        engine.train = lambda *job: os.write(writer, b".") and train(*job)
        search.fit(X, y)
        os._exit(0)
    os.close(writer)
    started = os.read(reader, 1)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    print(os.WIFSIGNALED(os.waitpid(child, 0)[1]), len(started + os.read(reader, 9999)))
"""


@posix
def test_twenty_sigkills_change_nothing_and_repeat_only_what_was_in_flight(tmp_path, monkeypatch):
    search = MLPRGAClassifier(
        SPACE | {"max_iter": 200},
        algorithm="random",
        checkpoint=tmp_path / "c",
        n_jobs=2,
        **SHORT | {"n_generations": 40},
    )
    kills = [line.split() for line in in_a_process(KILLS, search).stdout.decode().splitlines()]
    assert [killed for killed, _ in kills] == ["True"] * 20
    started = []
    train = engine.train
    monkeypatch.setattr(engine, "train", lambda *job: started.append(1) or train(*job))
    resumed = search.fit(X, y)
    n_left = len(started)
    assert_same(resumed, clone(search).set_params(checkpoint=None).fit(X, y))
    n_needed = len(started) - n_left
    assert n_left < n_needed <= n_left + sum(int(count) for _, count in kills)


@posix
def test_a_full_disk_fails_clearly_and_harms_nothing(tmp_path):
    search = (
        clone(ESTIMATORS["tuned"])
        .set_params(checkpoint=tmp_path / "c")
        .fit(X, y)
        .set_params(n_generations=4)
    )
    full = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
search.fit(X, y)
"""
    assert b"CheckpointError: The checkpoint" in in_a_process(full, search).stderr.splitlines()[-1]
    assert_same(search.fit(X, y), clone(search).set_params(checkpoint=None).fit(X, y))


@posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_gets_through_to_compiled_training_that_would_never_end(n_jobs):
    program = """
from mlprga.engines.cpu import cpu_engine as engine
signal.signal(signal.SIGINT, signal.default_int_handler)
search.set_params(space={"max_iter": 1}).fit(X, y)
search.set_params(space={"max_iter": 10**9, "n_iter_no_change": 10**9})
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
search.fit(X, y)
"""
    assert (
        b"KeyboardInterrupt"
        in in_a_process(program, MLPRGAClassifier(n_jobs=n_jobs, **SHORT)).stderr
    )
