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
    """One seed of one estimator on one data set, with the function that makes its record."""

    data: str
    variant: str
    seed: int
    measure: Callable[["Experiment", Dataset], Record]
    estimator: Any
    n_folds: int

    def table(self) -> Dataset:
        name = self.data.removesuffix(" with time")
        return datasets.load(name, with_time=name != self.data)

    def file_name(self) -> str:
        """Name its record's file by all that could change the result, so none is ever stale."""
        parameters = self.estimator.get_params()
        settings = {name: value for name, value in parameters.items() if value is not None}
        kind = type(self.estimator).__name__
        identity = (_code(), self.measure.__name__, kind, settings, self.n_folds)
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:10]
        return f"{self.data}-{self.variant}-{self.seed}-{digest}.json".replace(" ", "_")


@cache
def _code() -> tuple[str, ...]:
    """Return a digest of our source, and the versions of the libraries that do the sums."""
    return source_digest(Path(mlprga.__file__).parent), *map(version, PACKAGES)


def collect(runs: list[Experiment], folder: Path, n_jobs: int | None, verbose: int) -> list[Record]:
    """Return a record for each run. Those that `folder` already holds are not made again."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [run for run in runs if not (folder / run.file_name()).exists()]
    # The tables are read here: a cluster's workers may lack the files, and one that cannot be had
    # should stop the work now, not an hour in.
    one_for_each_table = {run.data: run for run in missing}
    tables = {name: run.table() for name, run in one_for_each_table.items()}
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


def search_and_nest(run: Experiment, table: Dataset) -> Record:
    """Follow the first paper's protocol, a search on all rows, and repeat it inside outer folds."""
    search = clone(run.estimator).set_params(random_state=run.seed, n_jobs=1, verbose=0)
    search.fit(table.X, table.y)
    return {
        "search_score": search.best_score_,
        "winner": search.best_params_,
        "n_weights": search.n_weights_,
        "n_trained": int((~search.history_["reused"]).sum()),
        "logbook": list(search.logbook_),
        **_as_record(_evaluate(run, table, with_baselines=False)),
    }


def cross_validate_evolved(run: Experiment, table: Dataset) -> Record:
    """Follow the second paper's protocol, and record the size of every fold's model."""
    started = time.process_time()
    result = _evaluate(run, table, with_baselines=False, describe=_size_of)
    return {**_as_record(result), "seconds": (time.process_time() - started) / run.n_folds}


def with_baselines(run: Experiment, table: Dataset) -> Record:
    """Cross-validate one of our estimators beside plain models."""
    return {"folds": _evaluate(run, table).folds.to_dict("records")}


def _measure(run: Experiment, tables: dict[str, Dataset]) -> tuple[Experiment, Record]:
    labels = {"data": run.data, "variant": run.variant, "seed": run.seed}
    return run, labels | run.measure(run, tables[run.data])


def _evaluate(run: Experiment, table: Dataset, **options: Any) -> Evaluation:
    """Cross-validate on one core, by the papers' plain folds, which ignore copies and time."""
    return mlprga.evaluate(
        clone(run.estimator).set_params(n_jobs=1),
        table.X,
        table.y,
        cv=run.n_folds,
        time=None,
        keep_copies_together=False,
        positive=table.positive,
        random_state=run.seed,
        n_jobs=1,
        verbose=0,
        **options,
    )


def _as_record(result: Evaluation) -> Record:
    return {"scores": result.summary.iloc[0].to_dict(), "folds": result.folds.to_dict("records")}


def _size_of(model: Any) -> Record:
    """Describe an evolved model. The paper counts one network, so a stack gives its bases' mean."""
    size = {
        "importances": model.selection_frequencies_.round(4),
        "all_features": len(model.selected_features_),
    }
    if not hasattr(model, "networks_"):
        return size | {"features": size["all_features"], "connections": model.n_connections_}
    bases = model.networks_.iloc[:-1]
    return size | {
        "features": np.mean([len(names) for names in bases["features"]]),
        "connections": bases["n_connections"].mean(),
        "all_connections": model.n_connections_,
        "layers": bases["hidden_layer_sizes"].tolist(),
    }
