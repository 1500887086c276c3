"""Scoring generations of hyperparameters by cross-validation, and keeping their history."""

from typing import Any

import numpy as np
import pandas as pd

from mlprga.networks.engines import Engine, Job, Trained
from mlprga.networks.model import Model
from mlprga.networks.problem import Problem
from mlprga.networks.spec import NetworkSpec, count_weights, output_for
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer
from mlprga.search.space import Space


class TrainingDiverged(RuntimeError):
    """No candidate could be trained."""


class Candidates:
    """Owns the count, the failures and the memory of what has been trained. It keeps no weights."""

    def __init__(self, space: Space, problem: Problem, scorer: Scorer, engine: Engine, seed: int) -> None:
        self._space, self._problem, self._scorer, self._engine, self._seed = (
            space,
            problem,
            scorer,
            engine,
            seed,
        )
        self._scores: dict[NetworkSpec, float] = {}
        self._rows: list[dict[str, Any]] = []
        self._best = np.nan

    def losses(self, chromosomes: np.ndarray, generation: int, progress: Progress) -> list[tuple[float, int]]:
        """(−score, weights) for each chromosome: ties go to the smaller network."""
        decoded = [self._space.decode(chromosome) for chromosome in chromosomes.tolist()]
        specs = [NetworkSpec(**params).canonical() for params in decoded]
        new = [spec for spec in dict.fromkeys(specs) if spec not in self._scores]
        self._train(new, progress)
        unrecorded, losses = set(new), []
        for params, spec in zip(decoded, specs, strict=True):
            facts = {
                "generation": generation,
                "score": self._scores[spec],
                "n_weights": self._count_weights(spec),
            }
            self._rows.append({**facts, **params, "reused": spec not in unrecorded})
            unrecorded.discard(spec)
            losses.append((-self._scores[spec], self._count_weights(spec)))
        return losses

    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._rows)

    def ranked(self) -> list[dict[str, Any]]:
        """The history's rows that have a score, best first."""
        scored = [row for row in self._rows if np.isfinite(row["score"]) and not row["reused"]]
        return sorted(scored, key=lambda row: (-row["score"], row["n_weights"]))

    def _count_weights(self, spec: NetworkSpec) -> int:
        return count_weights(
            spec.widths(self._problem.matrix.shape[1], output_for(self._problem.n_classes)[1])
        )

    def _train(self, specs: list[NetworkSpec], progress: Progress) -> None:
        folds = range(len(self._problem.folds))
        numbered = enumerate(specs, len(self._scores))
        jobs = [
            Job(spec, fold, self._seed + number * len(folds) + fold)
            for number, spec in numbered
            for fold in folds
        ]
        results: list[Trained | None] = []
        for done, trained in enumerate(self._engine.run(self._problem, jobs)):
            results.append(trained)
            if len(results) == len(folds):
                self._scores[jobs[done].spec] = score = self._score(results)
                self._best, results = np.fmax(self._best, score), []
            progress.advance(1 / len(jobs), self._best)

    def _score(self, results: list[Trained | None]) -> float:
        """Over all held-out rows at once, so that a fold may be one row, or lack a class."""
        predictions = [trained.predictions for trained in results if trained]
        return self._scorer(np.concatenate(predictions)) if len(predictions) == len(results) else np.nan


def train_on_all_rows(params: dict[str, Any], problem: Problem, engine: Engine, seed: int) -> Model | None:
    (trained,) = engine.run(problem.on_all_rows(), [Job(NetworkSpec(**params), 0, seed)])
    return trained.model if trained else None
