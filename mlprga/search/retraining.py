"""Training the front and the ensemble of an earlier search on other rows."""

from typing import Any

import pandas as pd

from mlprga.engines.jobs import Job
from mlprga.networks.model import Ensemble
from mlprga.networks.spec import DEFAULTS, NetworkSpec, count_weights
from mlprga.search.budget import Budget
from mlprga.search.ensemble import Member, by_fold
from mlprga.search.final import FinalNetworks
from mlprga.search.hyperparameters import warmed_up
from mlprga.search.plan import Plan
from mlprga.search.progress import Progress
from mlprga.search.training import Training


def retrain(
    plan: Plan,
    front: pd.DataFrame,
    members: pd.DataFrame | None,
    training: Training,
    seed: int,
    progress: Progress,
) -> tuple[pd.DataFrame, pd.DataFrame | None, FinalNetworks]:
    """The two tables as they are after it, and the networks."""
    budget = Budget(training.dataset, max_weights=plan.max_weights)
    front, front_specs = _within(budget, front)
    final, keys = FinalNetworks(front_specs, {}), []
    if members is not None:
        # As in the search, only the networks of shuffled folds are calibrated.
        members, specs = _within(
            budget, members if plan.has_shuffled_folds else members.assign(sharpness=1.0)
        )
        keys = list(map(Member, specs, members["sharpness"]))
        for key, share in zip(keys, members["share"], strict=True):
            final.shares[key] = final.shares.get(key, 0) + share
    final.train(warmed_up(plan, training, progress), training, seed, progress, steps=1)
    if front_specs[-1] not in final.on_all_rows:
        raise RuntimeError("Training diverged on the new rows. Use fit() to search on them.")
    front = front[[spec in final.on_all_rows for spec in front_specs]].reset_index(drop=True)
    if members is None or not final.of_members:
        return front, None, final
    members = members[[key.candidate in final.of_members for key in keys]].reset_index(drop=True)
    return front, members.assign(share=members["share"] / members["share"].sum()), final


def networks_by_fold(
    plan: Plan, final: FinalNetworks, training: Training, seed: int, is_needed: bool
) -> list[Ensemble]:
    """For each fold, networks that never saw its held-out rows.

    If the model has none, the winner's are trained where that `is_needed`, unless the time runs out.
    """
    if plan.keeps_fold_networks and (shares := final.trained_shares()):
        return by_fold(shares, final.of_members)
    jobs = [
        Job(final.front[-1], fold, seed + fold)
        for fold in range(len(training.dataset.folds) * is_needed)
    ]
    with training.until(plan.deadline(1.0)):
        models = {
            job: trained.model
            for job, trained in training.run(jobs)
            if trained.predictions is not None
        }
    return [Ensemble((models[job],), (1.0,)) for job in jobs] if len(models) == len(jobs) else []


def _within(budget: Budget, described: pd.DataFrame) -> tuple[pd.DataFrame, list[NetworkSpec]]:
    """Other rows can bring more categories, bins or classes, and so more weights."""
    settings = [budget.narrowed(params) for params in settings_of(described)]
    specs = [NetworkSpec(**params).canonical() for params in settings]
    sizes = [count_weights(budget.widths(spec)) for spec in specs]
    return described.assign(**pd.DataFrame(settings, described.index), n_weights=sizes), specs


def settings_of(described: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row's hyperparameters. A budget can set one in some rows only, which makes its column floats."""
    rows = described[[name for name in described if name in DEFAULTS]].astype(object)
    return [
        {
            name: int(value) if name == "max_iter" else value
            for name, value in row.items()
            if value == value
        }
        for _, row in rows.iterrows()
    ]
