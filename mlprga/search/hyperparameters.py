"""A whole hyperparameter search: evolve candidates, choose the ensemble, and train it.

`tune` is the way in. For each generation, `Search._losses` calls the DEAP toolbox, whose `map` is
`Evaluator.scores`. That makes a job of each candidate and fold, and `Training.run` hands the jobs
to the engine.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from deap.tools import Logbook

from mlprga.engines.dataset import EncodedDataset
from mlprga.evolution import RandomSearch, evolve
from mlprga.networks.model import Ensemble
from mlprga.search.budget import Budget, budget_for, default_work
from mlprga.search.candidates import Candidate
from mlprga.search.constant import Constant
from mlprga.search.deadlines import ASSUMED_SPEED, TimeLimitError, share_of_limit_per_candidate
from mlprga.search.ensemble import Member, by_fold
from mlprga.search.evaluator import Evaluator
from mlprga.search.final import ChosenModels, FinalNetworks
from mlprga.search.plan import Plan, Pruning
from mlprga.search.presets import grown
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer
from mlprga.search.toolbox import make_toolbox
from mlprga.search.training import Training

_MOST_GENERATIONS = 150  # where the networks are too cheap to use up the work or the time
# A search of no set length goes on while a generation lowers the ensemble's loss by these shares.
_GAIN_OF_FIRST = 0.015
_GAIN_OF_LATER = 0.005
_FORGIVING_SHARE = 0.5  # of the budget or the time: until then, a search is slower to give up
_PATIENCE = 4  # generations, under a time limit
_ROWS_TO_CHECK = 2000
_STACK_LEVEL = 6  # so that a warning points at the user's call of `fit`

_DIVERGED = (
    "Training diverged for every candidate: their weights overflowed. "
    "Lower 'learning_rate_init' or 'alpha' in the space, or let it choose another solver."
)


class NothingLearntWarning(UserWarning):
    """On held-out rows, the networks did no better than one answer for all rows."""


class TrainingDiverged(RuntimeError):
    """No candidate could be trained."""


class SearchResult(NamedTuple):
    """What a search found. After Ctrl-C, its models may not have learnt from every row."""

    chosen: ChosenModels
    history: pd.DataFrame
    logbook: Logbook
    is_interrupted: bool


def tune(plan: Plan, training: Training, scorer: Scorer, progress: Progress) -> SearchResult:
    """Search for hyperparameters, and return the best networks, trained for use."""
    deadlines = training.deadlines
    deadlines.warm_up(training.engine, plan)
    limit = deadlines.time_limit
    search = Search(plan, training, scorer, progress, affordable=limit and limit * ASSUMED_SPEED)
    search.evolve(is_second_try=False)
    if limit and not search.candidates.ranked():
        # The machine or the engine is slower than was assumed, so try cheaper candidates.
        affordable = search.speed * max(limit - deadlines.elapsed, 0)
        search = Search(plan, training, scorer, progress, affordable)
        search.evolve(is_second_try=True)
        if not search.candidates.ranked():
            raise search.too_short_for(n_candidates=1)
    return search.conclude()


class Search:
    """One run of the algorithm. `affordable` is the work that the time limit allows, if any."""

    def __init__(
        self,
        plan: Plan,
        training: Training,
        scorer: Scorer,
        progress: Progress,
        affordable: float | None,
    ) -> None:
        self._plan = plan
        self._training = training
        self._scorer = scorer
        self._progress = progress
        budget = budget_for(plan, training.dataset, affordable)
        self._evaluator = Evaluator(plan, training, scorer, budget, progress)
        self._default_work = default_work(training.dataset)
        self._budget = self._budget_for(affordable)
        self.candidates = self._evaluator.candidates
        self._copies: dict[Candidate, Candidate] = {}  # for each that was grown, its larger copy
        self._n_stalled = 0
        self._is_interrupted = self._ran_out_of_time = False
        self._seconds_before = self._generation_began = training.deadlines.elapsed

    def evolve(self, is_second_try: bool) -> None:
        """Run the algorithm until its generations, its gains, the budget or the time run out."""
        plan = self._plan
        training = self._training
        toolbox = self._toolbox = make_toolbox(plan.space, self._evaluator, training)
        population = toolbox.population(plan.population_size)
        self._run = plan.algorithm.start(
            plan.space.bounds, len(population), training.gene_seed, population, toolbox
        )
        length = _MOST_GENERATIONS if plan.n_generations is None else plan.n_generations
        grows = plan.space.preset.races
        try:
            with training.deadlines.search_stage(training.engine, plan, is_second_try):
                evolve(self._run, self._losses, length, self._is_over, improves=grows)
                self._ran_out_of_time = bool(training.engine.halt)
        except KeyboardInterrupt:
            if not self.candidates.ranked():
                raise
            self._is_interrupted = True
        if not self.candidates.ranked() and not self._ran_out_of_time:
            raise TrainingDiverged(_DIVERGED)
        self.speed = self._speed_so_far() or ASSUMED_SPEED

    def _losses(self, chromosomes: np.ndarray) -> list[tuple[float, int]]:
        """Score a generation for the algorithm, which minimises. Ties go to the smaller network."""
        self._generation_began = self._training.deadlines.elapsed
        self._evaluator.start_generation(self._run.generation, self._budget)
        original = self._next_to_grow()
        if original:  # mutation would seldom hit on that
            genes = self._plan.space.encode(grown(original.params))
            chromosomes[0] = np.nan_to_num(genes, nan=0.5)
        scores = self._toolbox.map(self._toolbox.evaluate, chromosomes.tolist())
        if original:
            self._copies[original] = self._evaluator.latest[0]
        pairs = zip(scores, self._evaluator.latest, strict=True)
        return [(-score, candidate.n_weights) for (score,), candidate in pairs]

    def _next_to_grow(self) -> Candidate | None:
        """Return the best candidate, or an ensemble member, to try a larger copy of.

        None is grown twice. Nor is a copy that scored below its original: the next would cost three
        times as much again.
        """
        if not self._plan.space.preset.races or isinstance(self._plan.algorithm, RandomSearch):
            return None
        ranked = self.candidates.ranked()
        members = [member.candidate for member in self._evaluator.pool.choose(ranked)]
        worse = {copy for original, copy in self._copies.items() if copy.score < original.score}
        done = worse | self._copies.keys()
        return next((each for each in ranked[:1] + members if each not in done), None)

    def _is_over(self) -> bool:
        """Return whether the search should end after the generation that it has just scored."""
        evaluator = self._evaluator
        limit = self._training.deadlines.time_limit
        if evaluator.is_out_of_work or self._training.engine.halt:
            return True
        if self._plan.n_generations is not None:
            return False
        if self._plan.pruning is Pruning.BY_ENSEMBLE:
            if not limit:
                return self._has_stopped_gaining()
            if self._has_stopped_gaining() or evaluator.work_charged >= self._default_work:
                evaluator.incumbent.is_guarded = True  # from where the default search would end
        if not limit:
            return False
        self._budget = self._budget_for(affordable=self._speed_so_far() * limit)
        return self._plan.pruning is Pruning.BY_ENSEMBLE and self._is_better_spent_on_seeds(limit)

    def _budget_for(self, affordable: float | None) -> Budget:
        """Return the budget. A long time limit starts with the races of the default search."""
        budget = budget_for(self._plan, self._training.dataset, affordable)
        if self._plan.n_generations is not None or self._evaluator.incumbent.is_guarded:
            return budget
        return replace(budget, expected=min(budget.expected, self._default_work))

    def _has_stopped_gaining(self) -> bool:
        """Return whether a search without a time limit would end here. Ask once a generation."""
        evaluator = self._evaluator
        if not evaluator.generation:
            return evaluator.latest_gain() < _GAIN_OF_FIRST
        self._n_stalled = self._n_stalled + 1 if evaluator.latest_gain() < _GAIN_OF_LATER else 0
        n_forgiven = 1 if evaluator.work_charged < _FORGIVING_SHARE * self._default_work else 0
        return self._n_stalled > n_forgiven

    def _is_better_spent_on_seeds(self, limit: float) -> bool:
        """Return whether the rest of a time limit should go to more networks of the members.

        It should if another generation would be cut short, or if half of the limit is over and
        the last few generations have brought no better ensemble.
        """
        deadlines = self._training.deadlines
        is_stalled = self._evaluator.incumbent.n_failed >= _PATIENCE
        if is_stalled and deadlines.elapsed > _FORGIVING_SHARE * limit:
            return True
        return not deadlines.leaves_search(deadlines.elapsed - self._generation_began)

    def _speed_so_far(self) -> float:
        seconds = self._training.deadlines.elapsed - self._seconds_before
        return self._evaluator.work_done / seconds

    def too_short_for(self, n_candidates: int) -> TimeLimitError:
        """Return the error that says what time limit would do for so many like the first."""
        limit = self._training.deadlines.time_limit
        assert limit
        work = n_candidates * self._budget.work(self.candidates.all()[0].spec)
        seconds = work / share_of_limit_per_candidate(self._training.dataset) / self.speed
        return TimeLimitError(limit, 2 * self._seconds_before + seconds)

    def conclude(self) -> SearchResult:
        """Choose the ensemble, train it and the Pareto front, and return all that was found."""
        final = self._train_final_networks()
        self._progress.advance(0, self.candidates.best_score)
        history = self.candidates.history()
        self._check(final, n_tried=len(history))
        logbook = _as_scores(self._run.logbook)
        return SearchResult(self._chosen_models(final), history, logbook, self._is_interrupted)

    def _train_final_networks(self) -> FinalNetworks:
        pool = self._evaluator.pool
        picked = self._evaluator.incumbent.members or pool.choose(self.candidates.ranked())
        members = {
            Member(candidate.spec, inverse_temperature): weight
            for (candidate, inverse_temperature), weight in picked.items()
        }
        fold_networks = {candidate.spec: models for candidate, models in pool.models.items()}
        final = FinalNetworks(
            front=[candidate.spec for candidate in self.candidates.front()],
            members=members if self._plan.ensemble_size > 1 else {},
            of_members=fold_networks if self._plan.keeps_fold_networks else {},
        )
        try:
            if not self._is_interrupted:
                final.train(self._plan, self._training, self._progress)
        except KeyboardInterrupt:
            self._is_interrupted = True
        if self._is_interrupted:  # `fit` then raises, so nobody takes this for a finished model
            sizes = [len(fold.train) for fold in self._training.dataset.folds]
            final.fill_in_from(fold_networks, fold=int(np.argmax(sizes)))
        return final

    def _check(self, final: FinalNetworks, n_tried: int) -> None:
        """Refuse a result that is of no use, and warn of one that the scorer had no part in."""
        if not final.front_models():
            raise TrainingDiverged(_DIVERGED)
        if self._evaluator.rejection and np.isnan(self.candidates.best_score):
            warnings.warn(
                "scoring could score no candidate, so they were ranked by their loss. "
                + self._evaluator.rejection,
                stacklevel=_STACK_LEVEL,
            )
        # A few random candidates may all be useless, where a whole population would not be.
        size = self._plan.population_size
        is_cut_short = self._ran_out_of_time and n_tried < size
        is_timed = self._training.deadlines.time_limit is not None
        if is_cut_short and is_timed and not _has_learnt(final.ensemble(), self._training.dataset):
            raise self.too_short_for(size)

    def _chosen_models(self, final: FinalNetworks) -> ChosenModels:
        """Describe the trained networks, add the constant, and tune the choice of a class."""
        pool = self._evaluator.pool
        dataset = self._training.dataset
        by_spec = {candidate.spec: candidate for candidate in pool.models}
        front = [by_spec[spec] for spec in final.front if spec in final.on_all_rows]
        members = {
            Member(by_spec[spec], inverse_temperature): weight
            for (spec, inverse_temperature), weight in final.trained_members().items()
        }
        listed = _described([member.candidate for member in members]).assign(
            sharpness=[member.inverse_temperature for member in members],
            share=list(members.values()),
        )
        used = members or {Member(front[-1], 1.0): 1.0}
        constant = Constant(dataset, self._scorer.scoring)
        of_constant = constant.out_of_fold()
        weight, is_better_alone = pool.weigh_constant(of_constant, used)
        weight = weight if members else 0.0
        if is_better_alone and not self._is_interrupted:
            message = _nothing_learnt(has_classes=dataset.n_classes > 0, weight=weight)
            warnings.warn(message, NothingLearntWarning, stacklevel=_STACK_LEVEL)
        class_factors = None
        if dataset.n_classes:
            probabilities = (1 - weight) * pool.probabilities(used) + weight * of_constant
            class_factors = self._scorer.best_class_factors(probabilities, pool.models[front[-1]])
        chosen = ChosenModels(
            front=_described(front),
            front_models=final.front_models(),
            members=listed if members else None,
            ensemble=final.ensemble(),
            of_folds=by_fold(used, pool.models, len(dataset.folds)),
            class_factors=class_factors,
        )
        return constant.joined_to(chosen, weight)


def _nothing_learnt(has_classes: bool, weight: float) -> str:
    answer = "the classes' frequencies" if has_classes else "the mean"
    finding = f"On held-out rows, the networks did no better than always answering {answer}."
    if weight:
        return f"{finding} That has {weight:.0%} of the ensemble."
    return f"{finding} An ensemble_size above 1 lets it join."


def _has_learnt(model: Ensemble, dataset: EncodedDataset) -> bool:
    """Return whether its squared error on its training rows is below that of a constant answer."""
    rows = slice(None, None, len(dataset.targets) // _ROWS_TO_CHECK + 1)
    targets = dataset.targets[rows]
    weights = dataset.weights[rows]
    truth = targets.reshape(len(targets), -1)
    if dataset.n_classes and dataset.n_targets == 1:
        truth = np.eye(dataset.n_classes)[targets]
    answers = model.predict(dataset.matrix[rows]), np.average(truth, axis=0, weights=weights)
    ours, constant = (weights @ np.square(answer - truth).sum(axis=1) for answer in answers)
    return bool(ours < constant)


def _described(candidates: list[Candidate]) -> pd.DataFrame:
    return pd.DataFrame(
        [{"score": each.score, "n_weights": each.n_weights, **each.params} for each in candidates]
    )


def _as_scores(losses: Logbook) -> Logbook:
    """Turn the algorithm's logbook of losses into one of scores, where higher is better."""
    scores = Logbook()
    scores.header = losses.header
    for row in losses:
        scores.record(**{**row, "min": -row["max"], "mean": -row["mean"], "max": -row["min"]})
    return scores
