"""A whole hyperparameter search: evolve, choose the ensemble, and train the best on all rows."""

import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from deap.tools import Logbook

from mlprga.engines.dataset import EncodedDataset
from mlprga.evolution import RandomSearch, evolve
from mlprga.networks.model import Ensemble, Model
from mlprga.search.budget import MODEST_SPEED, Budget, default_work, share_of_one, share_of_time
from mlprga.search.candidates import Candidate, Candidates, Pruning
from mlprga.search.constant import Constant
from mlprga.search.ensemble import Member, Pool, by_fold
from mlprga.search.final import FinalNetworks
from mlprga.search.plan import Plan, Seeds, TimeLimitError
from mlprga.search.presets import grown
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer, wants_median
from mlprga.search.toolbox import make_toolbox
from mlprga.search.training import Training

_MOST_GENERATIONS = (
    150  # where the budget is work or time, and the networks are too cheap to use it up
)
# A search without a set length goes on while a generation lowers the ensemble's loss by these shares.
_GAIN_OF_FIRST, _GAIN_OF_LATER = 0.015, 0.005
_SHARE_FOR_A_SECOND_TRY = 0.5  # of the budget: until that is spent, one generation may fail to
# Of a time limit: when a search ends, by how much training is still to come, and when its first candidate is due,
# of what is left.
_WITH_FOLD_NETWORKS, _WITHOUT_FOLD_NETWORKS, _ON_A_SAMPLE, _FIRST_CANDIDATE = 0.85, 0.6, 0.4, 0.55
_WORK_WITHOUT_RACING = 2  # where most candidates get all their folds
_ROWS_TO_CHECK = 2000


class NothingLearntWarning(UserWarning):
    """On held-out rows, the networks did no better than one answer for all rows."""


class TrainingDiverged(RuntimeError):
    """No candidate could be trained."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            "Training diverged for every candidate: their weights overflowed. "
            "Lower 'learning_rate_init' or 'alpha' in the space, or let it choose another solver."
        )


class Found(NamedTuple):
    """`front` and `front_models` go from the smallest to the winner. No `members` means the winner alone."""

    front: pd.DataFrame
    front_models: list[Model]
    members: pd.DataFrame | None
    ensemble: Ensemble
    of_folds: list[Ensemble]  # the same choice, of each fold's own networks
    class_factors: np.ndarray | None
    history: pd.DataFrame
    logbook: Logbook
    interrupted: bool


def tune(plan: Plan, training: Training, scorer: Scorer, seeds: Seeds, progress: Progress) -> Found:
    plan = warmed_up(plan, training, progress)
    search = Search(
        plan, training, scorer, seeds, progress, plan.time_limit and plan.time_limit * MODEST_SPEED
    )
    spent = plan.elapsed / (plan.time_limit or np.inf)  # on reading the table
    search.run(spent + _FIRST_CANDIDATE * (1 - spent))
    if (
        not search.candidates.ranked() and plan.time_limit
    ):  # a slower machine or engine than was reckoned with
        affordable = search.speed * max(plan.time_limit - plan.elapsed, 0)
        search = Search(plan, training, scorer, seeds, progress, affordable)
        search.run(_WITH_FOLD_NETWORKS)
        if not search.candidates.ranked():
            raise TimeLimitError(plan.time_limit, search.time_limit_needed(1))
    return search.conclude()


def warmed_up(plan: Plan, training: Training, progress: Progress) -> Plan:
    """A time limit does not count the compiling, which happens once and is no part of the search."""
    if not plan.time_limit:
        return plan
    warming = time.monotonic()
    training.engine.warm_up(plan.space.solvers())
    return (
        replace(plan, started=plan.started + time.monotonic() - warming)
        if progress.has_compiled
        else plan
    )


class Search:
    """`affordable` is the work that the time limit allows, if there is one."""

    def __init__(
        self,
        plan: Plan,
        training: Training,
        scorer: Scorer,
        seeds: Seeds,
        progress: Progress,
        affordable: float | None,
    ) -> None:
        self._plan, self._training, self._scorer, self._seed = plan, training, scorer, seeds.weights
        self._progress = progress
        # A calibration holds for the networks that it was fitted on, and not for those of other rows.
        self._pool = Pool(scorer, plan.ensemble_size, calibrates=plan.keeps_fold_networks)
        budget = _budget(plan, training.dataset, affordable)
        self.candidates = Candidates(
            training, scorer, budget, self._pool, _pruning(plan), seeds.weights, progress
        )
        self.toolbox = make_toolbox(plan.space, self.candidates, training, seeds.genes)
        self._gene_seed, self._have_grown, self._n_stalled = seeds.genes, set[Candidate](), 0
        self._interrupted, self._seconds_before, self.speed = False, plan.elapsed, MODEST_SPEED

    def run(self, first_candidate_by: float) -> None:
        plan, candidates, training = self._plan, self.candidates, self._training
        share = _ON_A_SAMPLE if plan.ranks_on_sample else _WITHOUT_FOLD_NETWORKS
        deadline = plan.deadline(_WITH_FOLD_NETWORKS if plan.keeps_fold_networks else share)
        candidates.on_first_score = lambda: training.move_deadline(deadline)

        population = self.toolbox.population(plan.population_size)
        self._run = plan.algorithm.start(
            plan.space.bounds, len(population), self._gene_seed, population, self.toolbox
        )
        generations = _MOST_GENERATIONS if plan.n_generations is None else plan.n_generations
        try:
            with training.until(plan.deadline_with_grace(first_candidate_by)):
                evolve(
                    self._run,
                    self._losses,
                    generations,
                    self._is_over,
                    improves=plan.space.preset.races,
                )
                self._ran_out_of_time = bool(training.engine.halt)
        except KeyboardInterrupt:
            if not candidates.ranked():
                raise
            self._interrupted, self._ran_out_of_time = True, False
        if not candidates.ranked() and not self._ran_out_of_time:
            raise TrainingDiverged
        self.speed = candidates.work_done / (plan.elapsed - self._seconds_before) or self.speed

    def _losses(self, chromosomes: np.ndarray) -> list[tuple[float, int]]:
        """Algorithms minimise, and ties go to the smaller network."""
        self.candidates.generation = self._run.generation
        if self._plan.space.preset.races and (larger := self._grown()):
            chromosomes[0] = larger
        scores = self.toolbox.map(self.toolbox.evaluate, chromosomes.tolist())
        return [
            (-score, each.n_weights)
            for (score,), each in zip(scores, self.candidates.latest, strict=True)
        ]

    def _grown(self) -> list[float] | None:
        """The best network, or else another of the ensemble, at a larger size. Mutation would seldom hit on that."""
        if isinstance(self._plan.algorithm, RandomSearch):
            return None
        ranked = self.candidates.ranked()
        useful = [*ranked[:1], *(member.candidate for member in self._pool.choose(ranked))]
        best = next((each for each in useful if each not in self._have_grown), None)
        if best is None:
            return None
        self._have_grown.add(best)
        return np.nan_to_num(self._plan.space.encode(grown(best.params)), nan=0.5).tolist()

    def _is_over(self) -> bool:
        plan, candidates = self._plan, self.candidates
        if (
            plan.n_generations is None and plan.time_limit
        ):  # it is to use the time, and now knows how much that buys
            speed = candidates.work_done / (plan.elapsed - self._seconds_before)
            candidates.budget = _budget(plan, self._training.dataset, speed * plan.time_limit)
            return candidates.finished
        if (
            plan.n_generations is not None
            or _pruning(plan) is not Pruning.BY_ENSEMBLE
            or candidates.finished
        ):
            return candidates.finished
        if not candidates.generation:
            return candidates.latest_gain() < _GAIN_OF_FIRST
        self._n_stalled = self._n_stalled + 1 if candidates.latest_gain() < _GAIN_OF_LATER else 0
        is_cheap_so_far = candidates.spent < _SHARE_FOR_A_SECOND_TRY * candidates.budget.total
        return self._n_stalled > is_cheap_so_far

    def time_limit_needed(self, n_candidates: int) -> float:
        """For so many like the first, at the measured speed. `share_of_time` leaves the rest of the time free."""
        work = n_candidates * self.candidates.budget.work(
            self.candidates.first.spec, range(len(self._training.dataset.folds))
        )
        return 2 * self._seconds_before + work / share_of_time(self._training.dataset) / self.speed

    def conclude(self) -> Found:
        plan, pool, front = self._plan, self._pool, self.candidates.front()
        shares = pool.choose(self.candidates.ranked())
        chosen = {each.spec: each for each in (*front, *(member.candidate for member in shares))}
        by_spec = {
            Member(member.candidate.spec, member.inverse_temperature): share
            for member, share in shares.items()
        }
        final = FinalNetworks(
            [each.spec for each in front], by_spec if plan.ensemble_size > 1 else {}
        )
        self._train(final, {spec: pool.models[each] for spec, each in chosen.items()})
        self._progress.advance(0, front[-1].score)
        front, members = [each for each in front if each.spec in final.on_all_rows], None
        self._check_result(final.ensemble() if front else None)
        if trained := final.trained_shares():
            members = _described([chosen[member.candidate] for member in trained])
            members = members.assign(
                sharpness=[member.inverse_temperature for member in trained],
                share=list(trained.values()),
            )
        used = {
            Member(chosen[spec], inverse_temperature): share
            for (spec, inverse_temperature), share in trained.items()
        }
        used, class_factors = used or {Member(front[-1], 1.0): 1.0}, None
        constant = Constant(self._training.dataset, wants_median(self._scorer.scoring))
        of_constant = constant.out_of_fold()
        share = self._share_for(of_constant, used, may_join=members is not None)
        if self._scorer.classes is not None:
            probabilities = (1 - share) * pool.probabilities(used) + share * of_constant
            class_factors = self._scorer.best_class_factors(probabilities, pool.models[front[-1]])
        return Found(
            front=_described(front),
            front_models=final.front_models(),
            members=None if members is None else constant.listed_in(members, share),
            ensemble=constant.joined_to(final.ensemble(), share),
            of_folds=[
                constant.joined_to(each, share, fold)
                for fold, each in enumerate(by_fold(used, pool.models))
            ],
            class_factors=class_factors,
            history=self.candidates.history(),
            logbook=_as_scores(self._run.logbook),
            interrupted=self._interrupted,
        )

    def _share_for(self, constant: np.ndarray, used: dict[Member, float], may_join: bool) -> float:
        share = self._pool.share_for(constant, used)
        if self._pool.is_beaten_by(constant, used) and not self._interrupted:
            answer = "the mean" if self._scorer.classes is None else "the classes' frequencies"
            outcome = (
                f"That has {share:.0%} of the ensemble."
                if may_join
                else "An ensemble_size above 1 lets it join."
            )
            message = f"On held-out rows, the networks did no better than always answering {answer}. {outcome}"
            warnings.warn(message, NothingLearntWarning, stacklevel=5)
        return share * may_join

    def _train(self, final: FinalNetworks, fold_networks: dict[Any, list[Model]]) -> None:
        if self._plan.keeps_fold_networks:
            final.of_members = dict(fold_networks)
        try:
            if not self._interrupted:
                final.train(self._plan, self._training, self._seed, self._progress)
        except KeyboardInterrupt:
            self._interrupted = True
        if (
            self._interrupted
        ):  # `fit` raises, so nobody takes what stands in here for a finished model
            fullest = np.argmax([len(fold.train) for fold in self._training.dataset.folds])
            final.on_all_rows = {
                spec: models[fullest] for spec, models in fold_networks.items()
            } | final.on_all_rows
            final.of_members = fold_networks | final.of_members

    def _check_result(self, model: Ensemble | None) -> None:
        if model is None:
            raise TrainingDiverged
        if self.candidates.rejection and not np.isfinite(self.candidates.ranked()[0].score):
            warnings.warn(
                f"scoring could score no candidate, so they were ranked by their loss. {self.candidates.rejection}",
                stacklevel=5,
            )
        # A few random candidates may all be useless, where a whole population would not be.
        has_few = (
            self._ran_out_of_time and len(self.candidates.history()) < self._plan.population_size
        )
        if has_few and self._plan.time_limit and not _has_learnt(model, self._training.dataset):
            raise TimeLimitError(
                self._plan.time_limit, self.time_limit_needed(self._plan.population_size)
            )


def _pruning(plan: Plan) -> Pruning:
    if not plan.prune:
        return Pruning.NONE
    return (
        Pruning.BY_ENSEMBLE
        if plan.space.preset.races and plan.ensemble_size > 1
        else Pruning.BY_SCORE
    )


def _budget(plan: Plan, dataset: EncodedDataset, affordable: float | None) -> Budget:
    is_limited = plan.space.preset.limits_candidates
    work = default_work(dataset) * (
        1 if _pruning(plan) is Pruning.BY_ENSEMBLE else _WORK_WITHOUT_RACING
    )
    return Budget(
        dataset,
        total=work if plan.n_generations is None and affordable is None else np.inf,
        per_candidate=share_of_one(dataset) if is_limited and affordable is None else np.inf,
        in_time=np.inf if affordable is None else affordable * share_of_time(dataset),
        may_drop_bins=is_limited,
        max_weights=plan.max_weights,
        usual=affordable or default_work(dataset),
    )


def _has_learnt(model: Ensemble, dataset: EncodedDataset) -> bool:
    """Whether its squared error on its own training rows is below that of one answer for all of them."""
    rows = slice(None, None, len(dataset.targets) // _ROWS_TO_CHECK + 1)
    targets, weights = dataset.targets[rows], dataset.weights[rows]
    is_one_class = dataset.n_classes and dataset.n_targets == 1
    truth = (
        np.eye(dataset.n_classes)[targets] if is_one_class else targets.reshape(len(targets), -1)
    )
    answers = model.predict(dataset.matrix[rows]), np.average(truth, axis=0, weights=weights)
    ours, constant = (weights @ np.square(answer - truth).sum(axis=1) for answer in answers)
    return bool(ours < constant)


def _described(candidates: list[Candidate]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = [
        {"score": each.score, "n_weights": each.n_weights, **each.params} for each in candidates
    ]
    return pd.DataFrame(rows)


def _as_scores(losses: Logbook) -> Logbook:
    scores = Logbook()
    scores.header = losses.header
    for row in losses:
        scores.record(**{**row, "min": -row["max"], "mean": -row["mean"], "max": -row["min"]})
    return scores
