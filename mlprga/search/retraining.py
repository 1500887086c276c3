"""Training the front and the ensemble of an earlier search on other rows."""

from collections import defaultdict
from typing import Any

import pandas as pd

from mlprga.engines.jobs import Job
from mlprga.networks.model import Ensemble
from mlprga.networks.spec import DEFAULTS, NetworkSpec, count_weights
from mlprga.search.budget import Budget
from mlprga.search.ensemble import Member, MemberWeights, by_fold
from mlprga.search.final import ChosenModels, FinalNetworks
from mlprga.search.plan import Plan
from mlprga.search.progress import Progress
from mlprga.search.training import Training


def retrain(
    plan: Plan,
    training: Training,
    front: pd.DataFrame,
    members: pd.DataFrame | None,
    progress: Progress,
    needs_fold_networks: bool,
) -> ChosenModels:
    """Train the networks that `pareto_front_` and `ensemble_` describe, without the constant.

    With `needs_fold_networks`, the result has networks for each fold that never saw its held-out
    rows, unless the time runs out. Those are the ensemble's own, or else extra ones of the winner.
    """
    budget = Budget(training.dataset, max_weights=plan.max_weights)
    front, front_specs = _within(budget, front)
    weights: MemberWeights = defaultdict(float)
    if members is not None:
        members, specs = _within(budget, members)
        if not plan.has_shuffled_folds:  # as in the search, only their networks are calibrated
            members["sharpness"] = 1.0
        for spec, sharpness, weight in zip(
            specs, members["sharpness"], members["share"], strict=True
        ):
            weights[Member(spec, sharpness)] += weight

    final = FinalNetworks(front_specs, weights, of_members={})
    training.deadlines.warm_up(training.engine, plan)
    final.train(plan, training, progress, steps=1)
    if front_specs[-1] not in final.on_all_rows:
        raise RuntimeError("Training diverged on the new rows. Use fit() to search on them.")

    front = front[[spec in final.on_all_rows for spec in front_specs]].reset_index(drop=True)
    trained = None
    if members is not None and final.of_members:
        trained = members[[spec in final.of_members for spec in specs]].reset_index(drop=True)
        trained["share"] /= trained["share"].sum()
    if plan.keeps_fold_networks and final.of_members:
        of_folds = by_fold(final.trained_members(), final.of_members, len(training.dataset.folds))
    else:
        of_folds = _on_each_fold(front_specs[-1], training) if needs_fold_networks else []
    return ChosenModels(front, final.front_models(), trained, final.ensemble(), of_folds)


def settings_of(described: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the hyperparameters of each row of `pareto_front_` or `ensemble_`.

    A budget may set one in some rows only. The others then have NaN, and its column is of floats.
    """
    rows = described[[name for name in described if name in DEFAULTS]].astype(object)
    return [
        {name: int(value) if name == "max_iter" else value for name, value in row.dropna().items()}
        for _, row in rows.iterrows()
    ]


def _within(budget: Budget, described: pd.DataFrame) -> tuple[pd.DataFrame, list[NetworkSpec]]:
    """Narrow the described networks to the budget, and return their new table and their specs.

    Other rows can bring more categories, bins or classes, and so more weights.
    """
    settings = [budget.narrowed(params) for params in settings_of(described)]
    specs = [NetworkSpec(**params).canonical() for params in settings]
    sizes = [count_weights(budget.widths(spec)) for spec in specs]
    return described.assign(**pd.DataFrame(settings, described.index), n_weights=sizes), specs


def _on_each_fold(spec: NetworkSpec, training: Training) -> list[Ensemble]:
    """Train a network on each fold in the time that is left. Return all of them, or none."""
    folds = range(len(training.dataset.folds))
    jobs = [Job(spec, fold, training.weight_seed + fold) for fold in folds]
    with training.deadlines.spare_stage(training.engine):
        results = dict(training.run(jobs))
    if any(trained.predictions is None for trained in results.values()):
        return []
    return [Ensemble((results[job].model,), (1.0,)) for job in jobs]
