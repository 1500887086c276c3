"""Scoring a generation of hyperparameters by cross-validation, with losers dropped early."""

import warnings
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.jobs import Job
from mlprga.evolution.pruning import N_RIVALS, Rival, estimate_if_losing, most_early_folds
from mlprga.networks.model import Model
from mlprga.search.budget import Budget
from mlprga.search.candidates import Candidate, Candidates
from mlprga.search.ensemble import Pool
from mlprga.search.incumbent import Incumbent
from mlprga.search.plan import Plan, Pruning
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer
from mlprga.search.training import Training, was_halted

# The early folds should hold out this many rows. A score on fewer is mostly luck.
_EARLY_ROWS = {Pruning.BY_SCORE: 250, Pruning.BY_ENSEMBLE: 500}


class Evaluator:
    """Trains candidates on the folds and scores them, for as long as the budget lasts.

    With pruning, a candidate is first trained on the early folds, and on the later ones only if it
    shows promise. The scores go to `candidates`, and the networks to `pool`.
    """

    def __init__(
        self, plan: Plan, training: Training, scorer: Scorer, budget: Budget, progress: Progress
    ) -> None:
        self._pruning = plan.pruning
        self._training = training
        self._scorer = scorer
        self._progress = progress
        self._n_early, self._early_scorer = _early_folds(plan.pruning, training.dataset, scorer)
        self.budget = budget
        self.candidates = Candidates(training.weight_seed)
        # A calibration holds for the networks that it was fitted on, not for any trained later.
        self.pool = Pool(scorer, plan.ensemble_size, calibrates=plan.keeps_fold_networks)
        self.incumbent = Incumbent(self.pool)  # only racing challenges it
        self.generation = 0
        self.latest: list[Candidate] = []  # those of the last call to `scores`
        self.work_charged = 0.0  # to the budget, as if every epoch were run
        self.work_done = 0.0  # by the epochs that were really run
        self.is_out_of_work = False
        self.rejection = ""  # the scorer's reason, if it has rejected a candidate's predictions

    def start_generation(self, number: int, budget: Budget) -> None:
        """Count the candidates that follow as this generation, and hold them to this budget."""
        self.generation = number
        self.budget = budget

    def scores(self, generation: list[dict[str, Any]]) -> list[float]:
        """Return a score for each set of hyperparameters, or NaN. Only new ones are trained."""
        candidates = self.candidates
        n_known = len(candidates.all())
        self.latest = [
            candidates.propose(params, self.generation, self.budget) for params in generation
        ]
        new = candidates.all()[n_known:]
        every_fold = range(len(self._training.dataset.folds))
        best = self._best_scored()
        if self._n_early and self._pruning is Pruning.BY_ENSEMBLE:
            self._race(new, every_fold)
        elif self._n_early and len(best) == N_RIVALS:
            self._train(new, every_fold[: self._n_early], steps=0.5)
            rivals = [Rival(each.early_score, each.score) for each in best]
            survivors = [each for each in new if self._survives(each, rivals)]
            self._train(survivors, every_fold[self._n_early :], steps=0.5)
        else:
            self._train(new, every_fold, steps=1)
        for candidate in new:
            candidate.results.clear()
        if self._pruning is Pruning.BY_ENSEMBLE:
            self.incumbent.challenge(candidates.ranked())
        members = [member.candidate for member in self.incumbent.members]
        self.pool.trim(candidates.ranked(), candidates.front() + members)
        return [candidate.score for candidate in self.latest]

    def latest_gain(self) -> float:
        """Return the share by which the latest generation lowered the ensemble's loss.

        The first generation has nothing before it, so there the gain is that of its candidates of
        more than average work, over the cheaper ones.
        """
        ranked = self.candidates.ranked()
        latest = set(self.latest)
        if not self.generation:
            works = {each: self.budget.work(each.spec) for each in latest}
            latest = {each for each in latest if works[each] > fmean(works.values())}
        before = self.pool.loss_with([each for each in ranked if each not in latest])
        return 1 - self.pool.loss_with(ranked) / before if before else 0.0

    def _train(self, candidates: list[Candidate], folds: range, steps: float) -> None:
        """Train the candidates on these folds, and score each as its last one comes in.

        The progress bar moves by the budget's share, or by `steps` in all if there is no total.
        """
        paid_for = {each.spec: each for each in self._charge(candidates, folds)}
        jobs = [
            Job(each.spec, fold, each.seed + fold) for each in paid_for.values() for fold in folds
        ]
        for job, trained in self._training.run(jobs):
            candidate = paid_for[job.spec]
            candidate.results[job.fold] = trained
            if len(candidate.results) == folds.stop:
                self._score(candidate)
            work = self.budget.work(job.spec, range(job.fold, job.fold + 1))
            self.work_done += work * trained.epochs / job.spec.max_iter
            step = work / self.budget.total or steps / len(jobs)
            self._progress.advance(step, self.candidates.best_score)

    def _charge(self, candidates: list[Candidate], folds: range) -> list[Candidate]:
        """Charge the candidates' work on these folds to the budget, and return those paid for.

        New ones start only while the budget lasts. Those that have started may finish.
        """
        for count, candidate in enumerate(candidates):
            if folds.start == 0 and self.work_charged >= self.budget.total:
                self.is_out_of_work = True
                return candidates[:count]
            work = self.budget.work(candidate.spec, folds)
            candidate.work += work
            self.work_charged += work
        return candidates

    def _score(self, candidate: Candidate) -> None:
        """Score the folds that the candidate has, and rank it if those are all.

        A score is taken over all held-out rows at once, so a fold may be one row, or lack a class.
        """
        results = [candidate.results[fold] for fold in range(len(candidate.results))]
        parts = [each.predictions for each in results if each.predictions is not None]
        if len(parts) < len(results):
            # The history lists one that has diverged, but not one that was only halted.
            if any(each.predictions is None and not was_halted(each) for each in results):
                candidate.n_folds = len(results)
            return
        models = [each.model for each in results]
        if self._n_early:
            early = np.concatenate(parts[: self._n_early])
            candidate.early_score = self._score_or_nan(self._early_scorer, early, models)
        if len(results) == len(self._training.dataset.folds):
            self._finish(candidate, np.concatenate(parts), models)

    def _finish(self, candidate: Candidate, predictions: np.ndarray, models: list[Model]) -> None:
        candidate.score = self._score_or_nan(self._scorer, predictions, models)
        candidate.n_folds = len(models)
        candidate.results.clear()
        if not np.isfinite(predictions).all():
            return
        if not self.candidates.ranked():
            self._training.deadlines.first_is_done()
        self.pool.add(candidate, models, predictions)
        if not np.isfinite(candidate.score):
            candidate.score = np.nan
            candidate.loss = self.pool.loss_of(candidate)
        self.candidates.add_to_ranking(candidate)

    def _score_or_nan(self, scorer: Scorer, predictions: np.ndarray, models: list[Model]) -> float:
        """Return NaN if the scorer rejects these predictions, as RMSLE does a negative one."""
        try:
            score = scorer(predictions, models)
        except Exception as error:  # a user's scorer may raise anything
            self.rejection = f"{type(error).__name__}: {error}"
            return np.nan
        if not np.isfinite(score):
            self.rejection = f"It gave {score}."
        return score

    def _best_scored(self) -> list[Candidate]:
        """Return the best few that have a score, with which a new candidate is compared."""
        return [each for each in self.candidates.ranked()[:N_RIVALS] if np.isfinite(each.score)]

    def _survives(self, candidate: Candidate, rivals: list[Rival]) -> bool:
        """Return whether it goes on after its early folds. If not, it gets an estimated score."""
        estimate = estimate_if_losing(candidate.early_score, rivals)
        if estimate is None:
            return True
        results = candidate.results.values()
        if results and all(each.predictions is not None for each in results):
            candidate.score = estimate
            candidate.n_folds = self._n_early
        return False

    def _race(self, new: list[Candidate], every_fold: range) -> None:
        """Train all on the early folds, and on the later ones those that the ensemble needs."""
        early = every_fold[: self._n_early]
        later = every_fold[self._n_early :]
        steps_each = 1 / max(len(new), 1)
        if not self.candidates.ranked():
            # There should soon be a model, in case the time runs out or the user stops the search.
            self._train(new[:1], every_fold, steps_each)
            new = new[1:]
        for racing in self._in_rounds(new, early):
            steps = steps_each * len(racing) / 2
            self._train(racing, early, steps)
            predictions = self._early_predictions(racing)
            if not predictions or self._training.engine.halt:
                continue
            required_gains = {
                each: self.budget.required_gain(self.budget.work(each.spec, later))
                for each in predictions
            }
            needed = self.pool.worth_finishing(
                self.candidates.ranked(), predictions, required_gains
            )
            finishing = [each for each in predictions if each in needed or not required_gains[each]]
            self._train(finishing, later, steps)
            for candidate in predictions.keys() - finishing:
                self._drop(candidate)

    def _in_rounds(self, new: list[Candidate], early: range) -> Iterator[list[Candidate]]:
        """Yield all at once, or under a tight time limit a few at a time, so that some finish."""
        racing: list[Candidate] = []
        for candidate in new:
            work = sum(self.budget.work(each.spec, early) for each in (*racing, candidate))
            if racing and work > self.budget.in_time / 2:
                yield racing
                racing = []
            racing.append(candidate)
        yield racing

    def _early_predictions(self, racing: list[Candidate]) -> dict[Candidate, np.ndarray]:
        """Return the held-out predictions of those that got through the early folds."""
        found = {}
        for candidate in racing:
            results = [candidate.results[fold] for fold in sorted(candidate.results)]
            parts = [each.predictions for each in results if each.predictions is not None]
            if len(parts) == self._n_early and all(np.isfinite(part).all() for part in parts):
                found[candidate] = np.concatenate(parts)
        return found

    def _drop(self, candidate: Candidate) -> None:
        """Give one that has lost its race an estimated score, which is never the highest.

        That is its early score, plus how far the best candidates' full scores lie from theirs.
        """
        candidate.n_folds = self._n_early
        best = [each for each in self._best_scored() if np.isfinite(each.early_score)]
        if best:
            estimate = candidate.early_score + fmean(each.score - each.early_score for each in best)
            candidate.score = float(np.minimum(estimate, np.nextafter(best[0].score, -np.inf)))


def _early_folds(pruning: Pruning, dataset: EncodedDataset, scorer: Scorer) -> tuple[int, Scorer]:
    """Return how many folds come before pruning, and their scorer. With 0, nothing is pruned."""
    n_folds = len(dataset.folds)
    most = most_early_folds(n_folds) or n_folds // 3
    if pruning is Pruning.NONE or not most:
        return 0, scorer
    n_rows_so_far = np.cumsum([len(fold.test) for fold in dataset.folds])
    count = min(int(n_rows_so_far.searchsorted(_EARLY_ROWS[pruning])) + 1, most)
    try:
        with warnings.catch_warnings(action="ignore"):
            return count, scorer.first(n_rows_so_far[count - 1]).checked()
    except ValueError:  # those rows lack a class that the score needs
        return 0, scorer
