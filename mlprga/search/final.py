"""Training what a search chose, so that the model has learnt from every row."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlprga.engines.dataset import ALL_ROWS
from mlprga.engines.jobs import Job
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.spec import NetworkSpec
from mlprga.search.ensemble import MemberWeights, as_ensemble
from mlprga.search.plan import Plan
from mlprga.search.progress import Progress
from mlprga.search.training import Training, was_halted

_MOST_RESTARTS = 5  # of a network whose units have all died
_ROWS_TO_CHECK = 500


class ChosenModels(NamedTuple):
    """What a `fit` or `refit` has trained, with the tables that describe it."""

    front: pd.DataFrame  # `pareto_front_`, from the smallest network to the winner
    front_models: list[Model]
    members: pd.DataFrame | None  # `ensemble_`; None for the winner alone
    ensemble: Ensemble  # what predicts
    of_folds: list[Ensemble]  # the same choice, of each fold's own networks; may be empty
    class_factors: np.ndarray | None = None  # that probabilities are multiplied by in `predict`


class FinalNetworks:
    """The networks of the Pareto front and of the ensemble's members, by their hyperparameters.

    One that diverges or runs out of time is left out. `front` goes from the smallest to the winner.
    `members` is empty for the winner alone. `of_members` has any networks that they already have.
    A member's list begins with those of its folds, if it has them.
    """

    def __init__(
        self,
        front: list[NetworkSpec],
        members: MemberWeights,
        of_members: dict[NetworkSpec, list[Model]],
    ) -> None:
        self.front = front
        self._members = members
        self.of_members = {spec: list(models) for spec, models in of_members.items()}
        self.on_all_rows: dict[NetworkSpec, Model] = {}

    def train(self, plan: Plan, training: Training, progress: Progress, steps: float = 0) -> None:
        """Train the front on all rows, and the networks that the members still lack.

        What has finished is kept even after Ctrl-C. The progress bar moves by `steps` in all.
        """
        seed = training.weight_seed
        keeps_folds = plan.keeps_fold_networks
        n_networks = plan.n_on_all_rows(has_time_limit=bool(training.deadlines.time_limit))
        on_folds = self._jobs_on_folds(len(training.dataset.folds), seed) if keeps_folds else []
        on_all_rows = self._jobs_on_all_rows(n_networks, 0 if keeps_folds else 1, seed)
        of_members = on_folds + on_all_rows
        winner, *smaller = (Job(spec, ALL_ROWS, seed) for spec in reversed(self.front))
        # In case the time runs out, what a member cannot do without comes first. The rest is in
        # such an order that the members have their shares of it at any moment.
        needed = on_folds if keeps_folds else [job for job in on_all_rows if job.seed == seed]
        weights = self._member_weights()
        rest = sorted(on_all_rows, key=lambda job: (job.seed - seed + 0.5) / weights[job.spec])
        jobs = list(dict.fromkeys([winner, *needed, *smaller, *rest]))
        models: dict[Job, Model] = {}
        try:
            _run(jobs, models, plan, training, progress, steps)
            _restart_dead([winner, *smaller], models, plan, training)
        finally:
            self.on_all_rows = {
                job.spec: models[job] for job in (winner, *smaller) if job in models
            }
            lacking_a_fold = {job.spec for job in on_folds if job not in models}
            for job in of_members:
                if job in models and job.spec not in lacking_a_fold:
                    self.of_members.setdefault(job.spec, []).append(models[job])

    def fill_in_from(self, fold_networks: dict[NetworkSpec, list[Model]], fold: int) -> None:
        """After Ctrl-C, let the search's networks stand in for all that have not been trained.

        That of `fold` takes the place of one trained on all rows.
        """
        stand_ins = {spec: models[fold] for spec, models in fold_networks.items()}
        self.on_all_rows = stand_ins | self.on_all_rows
        self.of_members = fold_networks | self.of_members

    def trained_members(self) -> MemberWeights:
        """Return the members that have networks, with weights that sum to one again."""
        kept = {
            member: weight
            for member, weight in self._members.items()
            if member.candidate in self.of_members
        }
        return {member: weight / sum(kept.values()) for member, weight in kept.items()}

    def front_models(self) -> list[Model]:
        return [self.on_all_rows[spec] for spec in self.front if spec in self.on_all_rows]

    def ensemble(self) -> Ensemble:
        """Return the model of the trained members, or of the winner alone if there are none."""
        if members := self.trained_members():
            return as_ensemble(members, self.of_members)
        return Ensemble((self.front_models()[-1],), (1.0,))

    def _member_weights(self) -> dict[NetworkSpec, float]:
        """Return each one's weight, as it is and calibrated together."""
        weights: dict[NetworkSpec, float] = defaultdict(float)
        for member, weight in self._members.items():
            weights[member.candidate] += weight
        return weights

    def _jobs_on_folds(self, n_folds: int, seed: int) -> list[Job]:
        lacking = [spec for spec in self._member_weights() if spec not in self.of_members]
        return [
            Job(spec, fold, seed + i * n_folds + fold)
            for i, spec in enumerate(lacking)
            for fold in range(n_folds)
        ]

    def _jobs_on_all_rows(self, n_networks: int, fewest: int, seed: int) -> list[Job]:
        """Share so many networks out by the members' weights: several seeds are steadier."""
        return [
            Job(spec, ALL_ROWS, seed + i)
            for spec, weight in self._member_weights().items()
            for i in range(max(round(weight * n_networks), fewest))
        ]


def _run(
    jobs: list[Job],
    models: dict[Job, Model],
    plan: Plan,
    training: Training,
    progress: Progress,
    steps: float,
) -> None:
    """Train the jobs, whose first is the winner's, and put each model in `models` as it comes."""
    deadlines = training.deadlines
    # With fewer epochs for all rows, two jobs may come to the same one.
    asked_by = defaultdict(list)
    for job in jobs:
        asked_by[job._replace(spec=plan.on_all_rows(job.spec))].append(job)
    with deadlines.final_stage(training.engine):
        for job, trained in training.run(list(asked_by)):
            if trained.predictions is not None:
                models.update(dict.fromkeys(asked_by[job], trained.model))
            if jobs[0] in asked_by[job]:
                if deadlines.time_limit and was_halted(trained):
                    raise deadlines.too_short_for_winner(trained.epochs / job.spec.max_iter)
                deadlines.first_is_done()
            message = f"trained {len(models)} of {len(jobs)} final networks"
            progress.advance(steps / len(asked_by), message=message)


def _restart_dead(
    jobs: list[Job], models: dict[Job, Model], plan: Plan, training: Training
) -> None:
    """Train again, from other initial weights, each job's network that has only one answer.

    From an unlucky start, every unit in a layer of a narrow ReLU network may die, though the same
    settings learnt well on the folds. A network that is used alone has no others to make up for it.
    """
    matrix = training.dataset.matrix
    rows = matrix[:: len(matrix) // _ROWS_TO_CHECK + 1]

    def is_dead(model: Model) -> bool:
        return bool(np.ptp(model.predict(rows), axis=0).max() < 1e-9)

    dead = [job for job in jobs if job in models and is_dead(models[job])]
    with training.deadlines.spare_stage(training.engine):
        for job in dead:
            for seed in range(job.seed + 1, job.seed + 1 + _MOST_RESTARTS):
                [(_, trained)] = training.run([Job(plan.on_all_rows(job.spec), ALL_ROWS, seed)])
                if trained.predictions is not None and not is_dead(trained.model):
                    models[job] = trained.model
                    break
