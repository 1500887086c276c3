"""A whole hyperparameter search: evolve, choose the ensemble, and train the best on all rows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from deap.tools import Logbook

from mlprga.evolution import Algorithm, Run, evolve
from mlprga.networks.jobs import Job
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.problem import ALL_ROWS
from mlprga.networks.spec import NetworkSpec
from mlprga.search.budget import Budget, default_work, share_of_one
from mlprga.search.candidates import Candidate, Candidates
from mlprga.search.ensemble import Member, Pool, as_ensemble
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer
from mlprga.search.space import Space
from mlprga.search.training import Training

_MOST_GENERATIONS = 30  # where the budget is work, and the networks are too cheap to use it up
# Of a time limit. After a subsample, much of the training is still to come.
_SEARCH_SHARE, _SUBSAMPLE_SHARE, _TRAINING_SHARE = 0.85, 0.4, 0.97


class TrainingDiverged(RuntimeError):
    """No candidate could be trained."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            "Training diverged for every candidate: their weights overflowed. "
            "Lower 'learning_rate_init' or 'alpha' in the space, or let it choose another solver."
        )


@dataclass(frozen=True)
class Plan:
    """The estimators' parameters, with nothing left to decide. No `n_generations` means a budget of work."""

    space: Space
    algorithm: Algorithm
    population_size: int
    n_generations: int | None
    ensemble_size: int
    max_weights: int | None
    prune: bool
    subsample: int | None
    time_limit: float | None
    started: float

    def subsamples(self, n_rows: int) -> bool:
        return self.subsample is not None and n_rows > self.subsample

    def deadline(self, share: float) -> float | None:
        return self.time_limit and self.started + share * self.time_limit


class Found(NamedTuple):
    """`front` and `front_models` go from the smallest to the winner. No `members` means the winner alone."""

    front: pd.DataFrame
    front_models: list[Model]
    members: pd.DataFrame | None
    ensemble: Ensemble
    leanings: np.ndarray | None
    history: pd.DataFrame
    logbook: Logbook
    interrupted: bool


def tune(plan: Plan, training: Training, scorer: Scorer, seeds: tuple[int, int], progress: Progress) -> Found:
    plan, is_sample = _warmed_up(plan, training, progress), plan.subsamples(len(training.problem.targets))
    pool = Pool(scorer, plan.ensemble_size, calibrates=not is_sample)  # more rows would change the calibration
    candidates = Candidates(plan.space, training, scorer, _budget(plan, training), pool, plan.prune, seeds[1])
    candidates.enough_at = plan.deadline(_SUBSAMPLE_SHARE) if is_sample else None
    run = plan.algorithm.start(plan.space.bounds, plan.population_size, seeds[0], plan.space.starts)
    on_all_rows: dict[NetworkSpec, Model] = {}
    interrupted = False
    try:
        _search(plan, run, candidates, training, progress)
        members = [member.candidate for member in pool.choose(candidates.ranked())] if is_sample else []
        with training.until(plan.deadline(_TRAINING_SHARE)):
            on_all_rows.update(_on_all_rows([*members, *candidates.front()[::-1]], training, seeds[1], progress))
    except KeyboardInterrupt:
        if not candidates.stopgap:
            raise
        interrupted = True
    if is_sample:
        pool.models |= {each: [on_all_rows[each.spec]] for each in pool.models if each.spec in on_all_rows}
    return _conclude(plan, candidates, pool, scorer, on_all_rows, _as_scores(run.logbook), interrupted)


def _warmed_up(plan: Plan, training: Training, progress: Progress) -> Plan:
    """A time limit does not count the compiling, which happens once and is no part of the search."""
    if not plan.time_limit:
        return plan
    warming = time.monotonic()
    training.engine.warm_up(plan.space.solvers())
    return replace(plan, started=plan.started + time.monotonic() - warming) if progress.has_spoken else plan


def _search(plan: Plan, run: Run, candidates: Candidates, training: Training, progress: Progress) -> None:
    def losses(genes: np.ndarray) -> list[tuple[float, int]]:
        return candidates.losses(genes, run.generation, progress)

    generations = _MOST_GENERATIONS if plan.n_generations is None else plan.n_generations
    with training.until(plan.deadline(_SEARCH_SHARE)):
        evolve(run, losses, generations, lambda: candidates.finished)
        if not candidates.ranked() and not training.engine.halt:
            raise TrainingDiverged


def _budget(plan: Plan, training: Training) -> Budget:
    total = default_work(training.problem) if plan.n_generations is None else np.inf
    per_candidate = share_of_one(training.problem, plan.time_limit) if plan.space.name == "default" else np.inf
    return Budget(training.problem, total, per_candidate, plan.max_weights)


def _on_all_rows(
    candidates: list[Candidate], training: Training, seed: int, progress: Progress
) -> Iterator[tuple[NetworkSpec, Model]]:
    """As they come, so that Ctrl-C keeps them; without those that diverged or ran out of time."""
    jobs = [Job(each.spec, ALL_ROWS, seed) for each in dict.fromkeys(candidates)]
    for count, (job, trained) in enumerate(training.run(jobs), 1):
        if trained.predictions is not None:
            yield job.spec, trained.model
        progress.note(f"trained {count} of {len(jobs)} on all rows")


def retrain(
    plan: Plan,
    front: list[NetworkSpec],
    members: dict[Member, float],
    training: Training,
    seed: int,
    progress: Progress,
) -> tuple[Ensemble, list[Model]]:
    """The ensemble and the front of an earlier search, trained on other rows."""
    specs = list(dict.fromkeys(member.candidate for member in members))
    if plan.subsamples(len(training.problem.targets)):
        folds, jobs = [ALL_ROWS], [Job(spec, ALL_ROWS, seed) for spec in specs if spec not in front]
    else:
        folds = list(range(len(training.problem.folds)))
        jobs = [Job(spec, fold, seed + i * len(folds) + fold) for i, spec in enumerate(specs) for fold in folds]
    jobs += [Job(spec, ALL_ROWS, seed) for spec in front]
    models = {}
    for job, trained in training.run(jobs):
        if trained.predictions is None:
            raise RuntimeError("Training diverged on the new rows. Use fit() to search on them.")
        models[job.spec, job.fold] = trained.model
        progress.advance(1 / len(jobs))
    on_all_rows = [models[spec, ALL_ROWS] for spec in front]
    by_spec = {spec: [models[spec, fold] for fold in folds] for spec in specs}
    return as_ensemble(members, by_spec) if members else Ensemble((on_all_rows[-1],), (1.0,)), on_all_rows


def _conclude(
    plan: Plan, candidates: Candidates, pool: Pool, scorer: Scorer, on_all_rows: dict[NetworkSpec, Model],
    logbook: Logbook, interrupted: bool,
) -> Found:  # fmt: skip
    """A network that could not be trained on all rows is stood in for by that of its first fold."""
    front, shares = candidates.front(), pool.choose(candidates.ranked())
    models = [on_all_rows.get(each.spec) or pool.models[each][0] for each in front]
    if not front:
        if not candidates.stopgap:
            raise TrainingDiverged
        front, models = [candidates.stopgap[0]], [candidates.stopgap[1]]
    members, ensemble, leanings = None, Ensemble((models[-1],), (1.0,)), None
    if shares and plan.ensemble_size > 1:
        members = _described([member.candidate for member in shares])
        members = members.assign(sharpness=[member.sharpness for member in shares], share=list(shares.values()))
        ensemble = as_ensemble(shares, pool.models)
    if scorer.classes is not None:
        leanings = scorer.best_leanings(pool.probabilities(shares)) if shares else scorer.leanings
    return Found(_described(front), models, members, ensemble, leanings, candidates.history(), logbook, interrupted)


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
