"""Training what a search chose, so that the model has learnt from every row."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mlprga.engines.dataset import ALL_ROWS
from mlprga.engines.jobs import Job
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.spec import NetworkSpec
from mlprga.search.ensemble import Member, as_ensemble
from mlprga.search.plan import Plan, TimeLimitError
from mlprga.search.progress import Progress
from mlprga.search.training import Training

_TRAINING_SHARE, _WINNERS_SHARE = (
    0.97,
    1.25,
)  # of a time limit; running over it is better than losing the search


@dataclass
class FinalNetworks:
    """The networks of the front and of the ensemble's members. What diverges or runs out of time is left out."""

    front: list[NetworkSpec]  # from the smallest to the winner
    shares: dict[Member, float]  # empty for the winner alone
    on_all_rows: dict[NetworkSpec, Model] = field(default_factory=dict)
    of_members: dict[NetworkSpec, list[Model]] = field(default_factory=dict)

    def train(
        self, plan: Plan, training: Training, seed: int, progress: Progress, steps: float = 0
    ) -> None:
        """Each is kept as it comes, in case of Ctrl-C. Members that already have networks get no more.

        `steps` is how far all of it moves the progress bar.
        """
        members = self._member_jobs(plan, len(training.dataset.folds), seed)
        winner, *smaller = (Job(spec, ALL_ROWS, seed) for spec in reversed(self.front))
        # In case time runs out, every member's first network comes before any one's second.
        later = [job for job in members if job.fold == ALL_ROWS and job.seed != seed]
        jobs = list(
            dict.fromkeys([winner, *(job for job in members if job not in later), *smaller, *later])
        )
        models: dict[Job, Model] = {}
        try:
            with training.until(plan.deadline_with_grace(_WINNERS_SHARE)):
                asked_by: dict[
                    Job, list[Job]
                ] = {}  # with fewer epochs, two jobs may come to the same one
                for job in jobs:
                    asked_by.setdefault(job._replace(spec=plan.on_all_rows(job.spec)), []).append(
                        job
                    )
                results = training.run(list(asked_by))
                for job, trained in (
                    (job, trained) for run, trained in results for job in asked_by[run]
                ):
                    if trained.predictions is not None:
                        models[job] = trained.model
                    elif job == winner and plan.time_limit and np.isfinite(trained.weights).all():
                        share_done = trained.epochs / plan.on_all_rows(job.spec).max_iter
                        raise TimeLimitError(
                            plan.time_limit, 2 * plan.elapsed / max(share_done, 0.1)
                        )
                    if job == winner:
                        training.move_deadline(plan.deadline(_TRAINING_SHARE))
                    progress.advance(
                        steps / len(jobs),
                        message=f"trained {len(models)} of {len(jobs)} final networks",
                    )
        finally:
            self.on_all_rows = {
                job.spec: models[job] for job in (winner, *smaller) if job in models
            }
            lacking_a_fold = {
                job.spec for job in members if job.fold != ALL_ROWS and job not in models
            }
            for job in members:
                if job in models and job.spec not in lacking_a_fold:
                    self.of_members.setdefault(job.spec, []).append(models[job])

    def _member_jobs(self, plan: Plan, n_folds: int, seed: int) -> list[Job]:
        shares: Counter[NetworkSpec] = Counter()
        for member, share in self.shares.items():
            if member.candidate not in self.of_members:
                shares[member.candidate] += share  # type: ignore[assignment]
        if plan.keeps_fold_networks:
            return [
                Job(spec, fold, seed + i * n_folds + fold)
                for i, spec in enumerate(shares)
                for fold in range(n_folds)
            ]
        # A network for each time that the member was picked, since an average of seeds is steadier than one.
        most = 1 if plan.ranks_on_sample else plan.ensemble_size
        return [
            Job(spec, ALL_ROWS, seed + i)
            for spec in shares
            for i in range(max(round(shares[spec] * most), 1))
        ]

    def trained_shares(self) -> dict[Member, float]:
        """Of the members that have networks."""
        kept = {
            member: share
            for member, share in self.shares.items()
            if member.candidate in self.of_members
        }
        return {member: share / sum(kept.values()) for member, share in kept.items()}

    def front_models(self) -> list[Model]:
        return [self.on_all_rows[spec] for spec in self.front if spec in self.on_all_rows]

    def ensemble(self) -> Ensemble:
        shares = self.trained_shares()
        return (
            as_ensemble(shares, self.of_members)
            if shares
            else Ensemble((self.front_models()[-1],), (1.0,))
        )
