"""The candidates that a hyperparameter search has proposed, their ranking and their history."""

from bisect import insort
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mlprga.engines.jobs import Trained
from mlprga.networks.spec import NetworkSpec, count_weights
from mlprga.search.budget import Budget


@dataclass(eq=False)
class Candidate:
    """The record of one distinct network, which is filled in as its folds are trained."""

    params: dict[str, Any]
    spec: NetworkSpec
    seed: int  # of its first fold; each further fold has the next
    n_weights: int
    score: float = np.nan
    early_score: float = np.nan  # on the folds that come before any pruning
    loss: float = np.nan  # only if the scorer has rejected its predictions
    n_folds: int = 0  # that its score rests on
    work: float = 0.0
    results: dict[int, Trained] = field(default_factory=dict)  # by fold, while it is being scored


class Candidates:
    """Every candidate of one search. Proposals of the same network are one candidate."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._by_spec: dict[NetworkSpec, Candidate] = {}
        self._proposals: list[tuple[int, dict[str, Any], Candidate]] = []
        self._scored: list[Candidate] = []
        self._rejected: list[Candidate] = []

    def all(self) -> list[Candidate]:
        """Return the candidates in the order in which they were first proposed."""
        return list(self._by_spec.values())

    def propose(self, params: dict[str, Any], generation: int, budget: Budget) -> Candidate:
        """Note these hyperparameters for the history, and return their candidate, new or known."""
        spec = NetworkSpec(**params).canonical()
        if spec not in self._by_spec:
            seed = self._seed + len(self._by_spec) * len(budget.dataset.folds)
            self._by_spec[spec] = Candidate(params, spec, seed, count_weights(budget.widths(spec)))
        self._proposals.append((generation, params, self._by_spec[spec]))
        return self._by_spec[spec]

    def add_to_ranking(self, candidate: Candidate) -> None:
        """Rank a candidate that has finished all its folds. Ties go to the smaller network."""
        if np.isnan(candidate.score):
            insort(self._rejected, candidate, key=lambda each: (each.loss, each.seed))
        else:
            insort(self._scored, candidate, key=lambda c: (-c.score, c.n_weights, c.seed))

    def ranked(self) -> list[Candidate]:
        """Return those that have finished all their folds, best first.

        They go by score. Only while the scorer has rejected every one do they go by loss.
        """
        return list(self._scored or self._rejected)

    @property
    def best_score(self) -> float:
        return self._scored[0].score if self._scored else np.nan

    def front(self) -> list[Candidate]:
        """Return the Pareto front: those that no smaller candidate matches, smallest first."""
        front: list[Candidate] = []
        for candidate in self.ranked():
            if not front or candidate.n_weights < front[-1].n_weights:
                front.append(candidate)
        return front[::-1]

    def history(self) -> pd.DataFrame:
        """Return `history_`: a row for each proposal whose candidate was trained."""
        rows = []
        seen = set()
        for generation, params, candidate in self._proposals:
            if candidate.n_folds:
                row = {
                    "generation": generation,
                    "score": candidate.score,
                    "n_weights": candidate.n_weights,
                    **params,
                    "n_folds": candidate.n_folds,
                    "work": 0.0 if candidate in seen else candidate.work,
                    "reused": candidate in seen,
                }
                rows.append(row)
                seen.add(candidate)
        return pd.DataFrame(rows, columns=None if rows else ["generation", "score", "n_weights"])
