"""The measurements behind both reproductions, each kept on disk as soon as it is made."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import mlprga
from mlprga import datasets
from mlprga.atomic import replacing
from mlprga.datasets import Dataset
from mlprga.engines.placement import workers_for
from mlprga.evaluation.summary import Evaluation
from mlprga.fingerprint import source_digest
from mlprga.search.progress import Progress

Record = dict[str, Any]
PACKAGES = ("mlprga", "deap", "numba", "numpy", "pandas", "scikit-learn")


@dataclass(frozen=True)
class Experiment:
    """One seed of one estimator on one data set."""

    data: str
    variant: str
    seed: int
    measure: Callable[["Experiment", Dataset], Record]
    estimator: Any
    n_folds: int

    def table(self) -> Dataset:
        return datasets.load(
            self.data.removesuffix(" with time"), with_time=self.data.endswith(" with time")
        )

    def file_name(self) -> str:
        """Whatever could change the result changes the name, so that a stale record is never used."""
        settings = {
            key: value for key, value in self.estimator.get_params().items() if value is not None
        }
        identity = (
            _code(),
            self.measure.__name__,
            type(self.estimator).__name__,
            settings,
            self.n_folds,
        )
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:10]
        return f"{self.data}-{self.variant}-{self.seed}-{digest}.json".replace(" ", "_")


@cache
def _code() -> tuple[str, ...]:
    """Our source, and the libraries that do the sums."""
    return source_digest(Path(mlprga.__file__).parent), *map(version, PACKAGES)


def collect(runs: list[Experiment], folder: Path, n_jobs: int | None, verbose: int) -> list[Record]:
    """A record per run; those that `folder` already holds are not made again."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [run for run in runs if not (folder / run.file_name()).exists()]
    # Read here: a cluster's workers may lack the files, and one that cannot be had stops the work now, not an hour in.
    tables = {run.data: run.table() for run in {run.data: run for run in missing}.values()}
    with (
        workers_for(tables, n_jobs, "processes") as workers,
        Progress(len(runs), verbose and bool(missing), "Reproducing") as progress,
    ):
        progress.advance(len(runs) - len(missing))
        for run, record in workers.run([partial(_measure, run) for run in missing]):
            progress.advance(1)
            with replacing(folder / run.file_name()) as draft:
                draft.write_text(json.dumps(record, default=lambda value: value.tolist()))
    return [json.loads((folder / run.file_name()).read_text()) for run in runs]


def _measure(run: Experiment, tables: dict[str, Dataset]) -> tuple[Experiment, Record]:
    return run, {
        "data": run.data,
        "variant": run.variant,
        "seed": run.seed,
        **run.measure(run, tables[run.data]),
    }


def _held_out(run: Experiment, table: Dataset, **options: Any) -> Evaluation:
    X, y, positive, _ = table
    estimator = clone(run.estimator).set_params(n_jobs=1)
    options |= {"keep_copies_together": False, "time": None}  # the papers' folds are plain
    return mlprga.evaluate(
        estimator,
        X,
        y,
        cv=run.n_folds,
        positive=positive,
        random_state=run.seed,
        n_jobs=1,
        verbose=0,
        **options,
    )


def _as_record(result: Evaluation) -> Record:
    return {"scores": result.summary.iloc[0].to_dict(), "folds": result.folds.to_dict("records")}


def search_and_nest(run: Experiment, table: Dataset) -> Record:
    """The first paper's protocol, a search on all rows; then the same search inside outer folds."""
    search = (
        clone(run.estimator).set_params(random_state=run.seed, n_jobs=1, verbose=0).fit(*table[:2])
    )
    facts = {
        "search_score": search.best_score_,
        "winner": search.best_params_,
        "n_weights": search.n_weights_,
    }
    nested = _as_record(_held_out(run, table, with_baselines=False))
    return {
        **facts,
        "n_trained": int((~search.history_["reused"]).sum()),
        "logbook": list(search.logbook_),
        **nested,
    }


def cross_validate_evolved(run: Experiment, table: Dataset) -> Record:
    """The second paper's protocol, with the shape of every model."""
    start = time.process_time()
    result = _held_out(run, table, with_baselines=False, describe=_shape)
    return {**_as_record(result), "seconds": (time.process_time() - start) / run.n_folds}


def with_baselines(run: Experiment, table: Dataset) -> Record:
    """One of our estimators at its defaults, beside plain models."""
    return {"folds": _held_out(run, table).folds.to_dict("records")}


def _shape(fitted: Any) -> Record:
    """For a stack, of its base networks: the paper's counts are those of one network."""
    shape = {
        "importances": fitted.selection_frequencies_.round(4),
        "all_features": len(fitted.selected_features_),
    }
    if not hasattr(fitted, "networks_"):
        return shape | {"features": shape["all_features"], "connections": fitted.n_connections_}
    bases = fitted.networks_.iloc[:-1]
    return shape | {
        "features": np.mean([len(names) for names in bases["features"]]),
        "connections": bases["n_connections"].mean(),
        "all_connections": fitted.n_connections_,
        "layers": bases["hidden_layer_sizes"].tolist(),
    }
