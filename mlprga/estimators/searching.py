"""`fit`, `refit` and `toolbox` of `MLPRGAClassifier` and `MLPRGARegressor`, as plain functions."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from deap.base import Toolbox

from mlprga.engines.dataset import EncodedDataset
from mlprga.estimators import fitting
from mlprga.estimators.classifier import DecisionRule
from mlprga.estimators.fitting import FitResult
from mlprga.estimators.preparation import make_scorer, open_training, prepare_search
from mlprga.evolution import RealCodedGA
from mlprga.inspection.held_out import OutOfFoldMeasures, measure_held_out
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.spec import check_size
from mlprga.search.budget import budget_for
from mlprga.search.constant import Constant, without_constant
from mlprga.search.deadlines import Deadlines
from mlprga.search.evaluator import Evaluator
from mlprga.search.final import ChosenModels
from mlprga.search.hyperparameters import tune
from mlprga.search.progress import Progress
from mlprga.search.retraining import retrain, settings_of
from mlprga.search.toolbox import make_toolbox
from mlprga.storage.fitted import Fitted
from mlprga.tables.encodings.table import Table
from mlprga.tables.encodings.training_range import TrainingRange, answer_limits

if TYPE_CHECKING:
    import keras


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any, exposure: Any = None
) -> FitResult:
    """Search by the estimator's parameters, and return the model that the search chose."""
    search = prepare_search(estimator, X, y, sample_weight, groups, time, exposure)
    plan = search.plan
    table = search.table
    if not plan.max_weights:
        n_outputs = len(table.target_names or ()) or table.n_classes or 1
        check_size((table.matrix.shape[1], *plan.space.largest_layers(), n_outputs))
    leaks = fitting.leaks_in(table, search.frame, search.dependence)  # now, within the time limit

    with open_training(search, estimator.checkpoint) as training, training.engine:
        scorer = make_scorer(search, training.dataset.folds)
        n_steps = 1 if plan.n_generations is None else plan.n_generations + 1
        title = f"Evolving ({training.engine})"
        with Progress(n_steps, estimator.verbose, title, scorer.name) as progress:
            fitting.say_how_rows_depend(search.fold_dependence, time, progress)
            chosen, history, logbook, is_interrupted = tune(plan, training, scorer, progress)

    held_out = OutOfFoldMeasures()
    if not is_interrupted:
        held_out = measure_held_out(table, training.dataset, chosen.of_folds, chosen.ensemble)
    attributes = _attributes(table, chosen, held_out) | {
        "best_score_": float(chosen.front["score"].iloc[-1]),
        "scoring_": search.scoring,
        "engine_": training.engine.name,
        "history_": history,
        "logbook_": logbook,
    }
    fitted = _as_fitted(table, training.dataset, chosen, held_out)
    return FitResult(fitted, attributes, is_interrupted, leaks)


def refit(
    estimator: Any,
    before: Fitted,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    time: Any,
    exposure: Any = None,
) -> FitResult:
    """Train what the estimator's search chose on other rows. `before` is the model that it has."""
    members, constant_weight = without_constant(estimator.ensemble_)
    search = prepare_search(estimator, X, y, sample_weight, groups, time, exposure, is_refit=True)
    table = search.table
    # Held-out rows are needed to measure a regressor's intervals, and the constant's weight.
    measures = table.classes is None or constant_weight > 0
    with (
        open_training(search, estimator.checkpoint, holds_rows_out=measures) as training,
        training.engine,
        Progress(1, estimator.verbose, f"Training ({training.engine})") as progress,
    ):
        front = estimator.pareto_front_
        chosen = retrain(search.plan, training, front, members, progress, measures)

    constant = Constant(training.dataset, estimator.scoring_)
    if constant_weight and chosen.of_folds:  # these rows may have more to teach
        constant_weight = constant.best_weight(chosen.of_folds)
    chosen = constant.joined_to(chosen, constant_weight)
    if table.classes is not None and before.class_factors is not None:
        factors = pd.Series(before.class_factors, DecisionRule.of(estimator, before).classes)
        factors = factors.reindex(table.classes, fill_value=1.0)  # for a class that is new
        chosen = chosen._replace(class_factors=factors.to_numpy())
    if chosen.of_folds:
        held_out = measure_held_out(table, training.dataset, chosen.of_folds, chosen.ensemble)
    else:
        held_out = _measured_before(estimator, before, table)
    fitted = _as_fitted(table, training.dataset, chosen, held_out)
    fitted = replace(fitted, file_layout=before.file_layout)
    return FitResult(fitted, _attributes(table, chosen, held_out))


def toolbox(
    estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any, exposure: Any = None
) -> Toolbox:
    """Return the DEAP toolbox that `fit` would search with, and an `encode` for its networks."""
    search = prepare_search(estimator, X, y, sample_weight, groups, time, exposure)
    # Every chromosome gets its score on all folds, however many are asked for and however late.
    plan = replace(search.plan, prune=False, n_generations=0, ensemble_size=1)
    search = replace(search, deadlines=Deadlines(None))
    with open_training(search, checkpoint_path=None) as training:
        scorer = make_scorer(search, training.dataset.folds)
    budget = budget_for(plan, training.dataset, affordable=None)
    evaluator = Evaluator(plan, training, scorer, budget, Progress(1, verbose=0))
    tools = make_toolbox(plan.space, evaluator, training)

    # Starting a real-coded GA registers its operators. It is the estimator's own if it has one, and
    # either may be inside a `Screened`.
    options = (getattr(each, "algorithm", each) for each in (plan.algorithm, plan.space.preset.rga))
    algorithm = next(each for each in options if isinstance(each, RealCodedGA))
    algorithm.start(plan.space.bounds, plan.population_size, training.gene_seed, toolbox=tools)

    encoder = training.dataset.encoder(has_pieces=True)
    seen = TrainingRange.of(search.table.schema, search.table.matrix)
    tools.register("encode", lambda rows: encoder.transform(seen.clip(search.unscaled(rows))))
    return tools


def pareto_model(fitted: Fitted, row: int) -> "keras.Sequential":
    """Build the Keras model of this row of the Pareto front."""
    from mlprga.networks.keras_models import from_model

    assert fitted.front
    return from_model(fitted.front[row], fitted.target_units, fitted.ensemble.limits)


def _measured_before(estimator: Any, before: Fitted, table: Table) -> OutOfFoldMeasures:
    """Return what still holds of the search's measurements, for a refit that held no rows out."""
    by_name = zip(before.schema.names, getattr(estimator, "feature_importances_", ()), strict=False)
    kept = {name: importance for name, importance in by_name if name in table.schema.names}
    total = sum(kept.values())
    importances = {name: importance / total for name, importance in kept.items()} if total else None
    has_same_targets = table.target_names == getattr(estimator, "target_names_", None)
    intervals = before.intervals if has_same_targets else None
    if intervals:
        warnings.warn(
            "The time left no room to measure the intervals again, so they are the search's.",
            stacklevel=4,
        )
    return OutOfFoldMeasures(importances, intervals)


def _attributes(table: Table, chosen: ChosenModels, held_out: OutOfFoldMeasures) -> dict[str, Any]:
    """Return the attributes that both `fit` and `refit` set."""
    return fitting.table_attributes(table, held_out.importances) | {
        "n_weights_": chosen.front_models[-1].network.n_weights,
        "pareto_front_": chosen.front,
        "ensemble_": chosen.members,
        "best_params_": settings_of(chosen.front)[-1],
    }


def _as_fitted(
    table: Table, dataset: EncodedDataset, chosen: ChosenModels, held_out: OutOfFoldMeasures
) -> Fitted:
    """Put the chosen models together as what an estimator predicts with.

    Each has the scaling of its own fold. That is restated on top of one encoder, so that all take
    the same `encode(X)`. Models that had one scaler between them still do.
    """
    models = (*chosen.ensemble.members, *chosen.front_models)
    scalers = {model.scaler for model in models if model.scaler}
    encoder = dataset.encoder(has_pieces=any(scaler.pieces for scaler in scalers))
    after_encoder = {scaler: scaler.after(encoder) for scaler in scalers if scaler is not encoder}

    def restated(model: Model) -> Model:
        return Model(model.scaler and after_encoder.get(model.scaler), model.network)

    members = tuple(map(restated, chosen.ensemble.members))
    limits = None if table.n_classes else answer_limits(table.schema, table.matrix, table.targets)
    fitted = Fitted(
        schema=table.schema,
        training_range=TrainingRange.of(table.schema, table.matrix),
        encoder=encoder,
        ensemble=Ensemble(members, chosen.ensemble.shares, limits),
        class_factors=chosen.class_factors,
        target_units=dataset.target_units,
        front=list(map(restated, chosen.front_models)),
        intervals=held_out.intervals,
        exposure=table.exposure.source if table.exposure else None,
        label_classes=table.classes if table.target_names else None,
    )
    return fitting.with_background(fitted, table)
