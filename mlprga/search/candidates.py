"""Scoring generations of hyperparameters by cross-validation, and keeping their history."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from mlprga.engines.jobs import Job, Trained
from mlprga.evolution.pruning import N_RIVALS, Rival, estimate_if_losing, most_early_folds
from mlprga.networks.model import Model
from mlprga.networks.spec import NetworkSpec, count_weights
from mlprga.search.budget import Budget
from mlprga.search.ensemble import Pool
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer
from mlprga.search.training import Training


class Pruning(Enum):
    """Which candidates go on after their first folds."""

    NONE = auto()
    BY_SCORE = auto()  # all but those that each of the best beats
    BY_ENSEMBLE = auto()  # those that add enough to the ensemble for their work


# With fewer held-out rows, the first folds are mostly luck.
_TELLING_ROWS = {Pruning.BY_SCORE: 250, Pruning.BY_ENSEMBLE: 500}


@dataclass(eq=False)
class Candidate:
    """One distinct network. `results` holds its folds only while it is being scored."""

    params: dict[str, Any]
    spec: NetworkSpec
    seed: int
    n_weights: int
    score: float = np.nan
    early_score: float = np.nan
    loss: float = np.nan  # only if the scorer rejects its predictions
    n_folds: int = 0  # that its score rests on
    work: float = 0.0
    results: dict[int, Trained] = field(default_factory=dict)

    def rank(self) -> tuple[float, int]:
        """Lower is better, and ties go to the smaller network."""
        return -self.score, self.n_weights


class Candidates:
    """Owns the count, the failures and the memory of what has been scored. Weights go to the `Pool`."""

    def __init__(
        self,
        training: Training,
        scorer: Scorer,
        budget: Budget,
        pool: Pool,
        pruning: Pruning,
        seed: int,
        progress: Progress,
    ) -> None:
        self._progress, self._training, self._scorer, self.budget = (
            progress,
            training,
            scorer,
            budget,
        )
        self._pool, self._seed, self._n_folds = pool, seed, len(training.dataset.folds)
        self._n_early, self._early_scorer = (
            (0, scorer) if pruning is Pruning.NONE else self._early_folds(pruning)
        )
        self._races = pruning is Pruning.BY_ENSEMBLE and self._n_early > 0
        self._known: dict[NetworkSpec, Candidate] = {}
        self._proposed: list[tuple[int, dict[str, Any], Candidate]] = []
        self._complete: list[Candidate] = []
        self._best, self.spent, self._out_of_work = np.nan, 0.0, False
        self.generation = 0  # that the history gives to the next candidates
        self.latest: list[Candidate] = []
        self._rejected: list[Candidate] = []
        self.rejection = ""  # the scorer's reason, if it has rejected a candidate's predictions
        self.work_done = 0.0  # unlike `spent`, by the epochs that were really run
        self.on_first_score: Callable[[], None] = lambda: None

    @property
    def first(self) -> Candidate:
        return next(iter(self._known.values()))

    @property
    def finished(self) -> bool:
        return self._out_of_work or bool(self._training.engine.halt)

    def affordable(self, params: dict[str, Any]) -> dict[str, Any]:
        return self.budget.fit_in(params)

    def scores(self, generation: list[dict[str, Any]]) -> list[float]:
        """The score of each one's hyperparameters. `latest` then holds their candidates."""
        before = len(self._known)
        self.latest = asked = list(map(self._propose, generation))
        new, best = list(self._known.values())[before:], self.ranked()[:N_RIVALS]
        if self._races:
            self._race(new)
        elif self._n_early and len(self._complete) >= N_RIVALS:
            self._train(new, range(self._n_early), 0.5)
            rivals = [Rival(each.early_score, each.score) for each in best]
            self._train(
                [each for each in new if self._survives(each, rivals)],
                range(self._n_early, self._n_folds),
                0.5,
            )
        else:
            self._train(new, range(self._n_folds), 1)
        for candidate in new:
            candidate.results.clear()
        self._pool.trim(self.ranked(), self.front())
        return [candidate.score for candidate in asked]

    def ranked(self) -> list[Candidate]:
        """Those with a score from every fold, best first. While the scorer has rejected all, they go by loss."""
        by_score = sorted(self._complete, key=lambda candidate: (candidate.rank(), candidate.seed))
        return by_score or sorted(
            self._rejected, key=lambda candidate: (candidate.loss, candidate.seed)
        )

    def front(self) -> list[Candidate]:
        """Those that no smaller one matches, smallest first."""
        front: list[Candidate] = []
        for candidate in self.ranked():
            if not front or candidate.n_weights < front[-1].n_weights:
                front.append(candidate)
        return front[::-1]

    def latest_gain(self) -> float:
        """The share by which the latest generation lowered the ensemble's loss. Of the first, its costlier half did."""
        ranked, latest = self.ranked(), set(self.latest)
        if not self.generation:
            works = {each: self.budget.work(each.spec, range(self._n_folds)) for each in latest}
            latest = {each for each in latest if works[each] > fmean(works.values())}
        before = self._pool.loss_with([each for each in ranked if each not in latest])
        return 1 - self._pool.loss_with(ranked) / before if before else 0.0

    def history(self) -> pd.DataFrame:
        rows, seen = [], set()
        for generation, params, candidate in self._proposed:
            if candidate.n_folds:
                facts = {
                    "generation": generation,
                    "score": candidate.score,
                    "n_weights": candidate.n_weights,
                }
                cost = {
                    "n_folds": candidate.n_folds,
                    "work": 0.0 if candidate in seen else candidate.work,
                }
                rows.append(facts | params | cost | {"reused": candidate in seen})
                seen.add(candidate)
        return (
            pd.DataFrame(rows)
            if rows
            else pd.DataFrame(columns=["generation", "score", "n_weights"])
        )

    def _early_folds(self, pruning: Pruning) -> tuple[int, Scorer]:
        sizes = np.cumsum([len(fold.test) for fold in self._training.dataset.folds])
        count = min(
            int(sizes.searchsorted(_TELLING_ROWS[pruning])) + 1,
            most_early_folds(self._n_folds) or self._n_folds // 3,
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                return (
                    (count, self._scorer.first(sizes[count - 1]).checked())
                    if count
                    else (0, self._scorer)
                )
        except ValueError:  # those rows lack a class that the score needs
            return 0, self._scorer

    def _propose(self, params: dict[str, Any]) -> Candidate:
        spec = NetworkSpec(**params).canonical()
        if spec not in self._known:
            seed = self._seed + len(self._known) * self._n_folds
            self._known[spec] = Candidate(
                params, spec, seed, count_weights(self.budget.widths(spec))
            )
        self._proposed.append((self.generation, params, self._known[spec]))
        return self._known[spec]

    def _race(self, candidates: list[Candidate]) -> None:
        early, later, share = (
            range(self._n_early),
            range(self._n_early, self._n_folds),
            1 / max(len(candidates), 1),
        )
        if (
            not self.ranked()
        ):  # so that there soon is a model, in case time runs out or the user stops the search
            self._train(candidates[:1], range(self._n_folds), share)
            candidates = candidates[1:]
        for heat in self.budget.heats(candidates, lambda each: self.budget.work(each.spec, early)):
            self._train(heat, early, share * len(heat) / 2)
            ready = {
                each: predictions
                for each in heat
                if (predictions := self._early_predictions(each)) is not None
            }
            if not ready or self._training.engine.halt:
                continue
            prices = {each: self.budget.price(self.budget.work(each.spec, later)) for each in ready}
            needed = self._pool.worth_finishing(self.ranked(), ready, prices)
            finishing = [each for each in ready if each in needed or not prices[each]]
            self._train(finishing, later, share * len(heat) / 2)
            for candidate in ready.keys() - finishing:
                self._drop(candidate)

    def _early_predictions(self, candidate: Candidate) -> np.ndarray | None:
        """None if it has diverged, or was not trained."""
        results = (candidate.results.get(fold) for fold in range(self._n_early))
        parts = [each.predictions for each in results if each and each.predictions is not None]
        is_usable = len(parts) == self._n_early and all(np.isfinite(part).all() for part in parts)
        return np.concatenate(parts) if is_usable else None

    def _drop(self, candidate: Candidate) -> None:
        """Its score is carried over to all folds by what the best ones' did, and never leads."""
        candidate.n_folds = self._n_early
        if best := [
            each for each in self.ranked()[:N_RIVALS] if np.isfinite(each.score - each.early_score)
        ]:
            estimate = candidate.early_score + fmean(each.score - each.early_score for each in best)
            candidate.score = float(np.minimum(estimate, np.nextafter(best[0].score, -np.inf)))

    def _paid_for(self, candidates: list[Candidate], folds: range) -> list[Candidate]:
        """New candidates start only while the budget lasts; those that have started may finish."""
        for count, candidate in enumerate(candidates):
            if folds.start == 0 and self.spent >= self.budget.total:
                self._out_of_work = True
                return candidates[:count]
            candidate.work += (work := self.budget.work(candidate.spec, folds))
            self.spent += work
        return candidates

    def _train(self, candidates: list[Candidate], folds: range, generations: float) -> None:
        candidates = self._paid_for(candidates, folds)
        jobs = [
            Job(candidate.spec, fold, candidate.seed + fold)
            for candidate in candidates
            for fold in folds
        ]
        for job, trained in self._training.run(jobs):
            candidate = self._known[job.spec]
            candidate.results[job.fold] = trained
            if len(candidate.results) == folds.stop:
                self._score(candidate)
            work = self.budget.work(job.spec, range(job.fold, job.fold + 1))
            self.work_done += work * trained.epochs / job.spec.max_iter
            self._progress.advance(work / self.budget.total or generations / len(jobs), self._best)

    def _score(self, candidate: Candidate) -> None:
        """Over all held-out rows at once, so that a fold may be one row, or lack a class."""
        results = [candidate.results[fold] for fold in range(len(candidate.results))]
        parts = [trained.predictions for trained in results if trained.predictions is not None]
        if len(parts) < len(results):
            diverged = not all(np.isfinite(trained.weights).all() for trained in results)
            candidate.n_folds = len(results) if diverged else 0
            return
        models = [trained.model for trained in results]
        if self._n_early:
            candidate.early_score = self._try(
                self._early_scorer, np.concatenate(parts[: self._n_early]), models
            )
        if len(results) < self._n_folds:
            return
        predictions = np.concatenate(parts)
        candidate.score, candidate.n_folds = (
            self._try(self._scorer, predictions, models),
            self._n_folds,
        )
        candidate.results.clear()
        if np.isfinite(predictions).all():
            if not self.ranked():
                self.on_first_score()
            self._pool.add(candidate, models, predictions)
            if np.isfinite(candidate.score):
                self._complete.append(candidate)
                self._best = np.fmax(self._best, candidate.score)
            else:
                candidate.score, candidate.loss = np.nan, self._pool.loss_of(candidate)
                self._rejected.append(candidate)

    def _try(self, scorer: Scorer, predictions: np.ndarray, models: list[Model]) -> float:
        """NaN if the scorer rejects these predictions, as RMSLE does a negative one."""
        try:
            score = scorer(predictions, models)
        except Exception as error:  # a user's scorer may raise anything
            self.rejection = f"{type(error).__name__}: {error}"
            return np.nan
        if not np.isfinite(score):
            self.rejection = f"It gave {score}."
        return score

    def _survives(self, candidate: Candidate, rivals: list[Rival]) -> bool:
        if (estimate := estimate_if_losing(candidate.early_score, rivals)) is None:
            return True
        if candidate.results and all(
            trained.predictions is not None for trained in candidate.results.values()
        ):
            candidate.score, candidate.n_folds = estimate, self._n_early
        return False
