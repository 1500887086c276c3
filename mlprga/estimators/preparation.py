"""From an estimator's parameters and the arguments of `fit` to a search that is ready to run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from mlprga.engines.choice import ENGINES, engine_named
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.threads import one_blas_thread
from mlprga.estimators import fitting
from mlprga.estimators.classifier import DecisionRule
from mlprga.evolution import as_algorithm
from mlprga.evolution.base import check_count
from mlprga.search.deadlines import Deadlines
from mlprga.search.held_out import HeldOutRows
from mlprga.search.plan import Plan
from mlprga.search.presets import Preset
from mlprga.search.scoring import (
    POISSON_DEVIANCE,
    Scorer,
    Scoring,
    check_scoring,
    may_read_rows,
    wants_median,
)
from mlprga.search.space import Space, TargetKind
from mlprga.search.training import Training
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.columns.labels import is_skewed
from mlprga.tables.encodings.mixing import find_coordinates
from mlprga.tables.encodings.table import Table
from mlprga.tables.encodings.target_encoding import (
    N_PARTS,
    TargetEncoder,
    learners_for,
    with_learnt_inputs,
)
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import is_shuffled, make_folds, subsampled

_SMALL_TABLE = 10_000  # rows
_LEAST_COUNTS = {
    "population_size": 2,
    "n_generations": 0,
    "subsample": 100,
    "ensemble_size": 1,
    "max_weights": 1,
}


@dataclass(frozen=True, eq=False)
class PreparedSearch:
    """The parameters and the rows of one hyperparameter search, read and checked."""

    estimator: Any
    is_refit: bool  # it only trains what an earlier search chose
    plan: Plan
    deadlines: Deadlines
    scoring: Scoring
    frame: pd.DataFrame
    y: Any
    has_names: bool  # X was no plain array
    table: Table
    # Without the inputs that are learnt from the target. Their last digits may differ between
    # machines, so a checkpoint knows its rows by this.
    plain_table: Table
    target_encoder: TargetEncoder | None
    dependence: Dependence  # all that was found among the rows
    fold_dependence: Dependence  # as much of that as the folds go by

    def unscaled(self, X: Any) -> np.ndarray:
        """Return the networks' inputs for other rows, before any filling and scaling."""
        schema = self.table.schema
        return schema.encode(schema.named(as_frame(X), type(self.estimator).__name__))


def prepare_search(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    time: Any,
    exposure: Any = None,
    is_refit: bool = False,
) -> PreparedSearch:
    """Start the clock, check the parameters, encode the table, and settle what is left at None.

    docs/reference/search.md says what each None comes to. The estimator is not changed.
    """
    deadlines = Deadlines(estimator.time_limit)
    plan = _checked_plan(estimator, is_refit)
    preset = plan.space.preset
    frame = as_frame(X)
    plain = fitting.read_training_table(
        estimator, frame, y, sample_weight, preset.flags_gaps, exposure
    )
    scoring = _usual_scoring(preset, plain) if estimator.scoring is None else estimator.scoring
    if not is_refit:
        check_scoring(scoring)
    found = Dependence.of(frame, plain.outcomes, plain.schema, groups, time)
    for_folds = fitting.dependence_for_folds(found, estimator.cv, time, preset.has_plain_folds)
    target = TargetKind(
        has_classes=plain.classes is not None,
        has_negatives=plain.given_targets[plain.sources].min() < 0,
        is_skewed=is_skewed(plain.targets),
        wants_median=wants_median(scoring),
        is_several=bool(plain.target_names),
        has_exposure=bool(plain.exposure),
    )
    plan = replace(
        plan,
        space=Space(estimator.space, target, bool(find_coordinates(plain.schema))),
        sampled_share=min((estimator.subsample or np.inf) / len(plain.targets), 1.0),
        has_shuffled_folds=is_shuffled(estimator.cv, for_folds),
    )
    table, encoder = _with_target_encoding(preset, plain, frame, y, found)
    return PreparedSearch(
        estimator=estimator,
        is_refit=is_refit,
        plan=plan,
        deadlines=deadlines,
        scoring=scoring,
        frame=frame,
        y=y,
        has_names=hasattr(X, "columns"),
        table=table,
        plain_table=plain,
        target_encoder=encoder,
        dependence=found,
        fold_dependence=for_folds,
    )


@contextmanager
def open_training(
    search: PreparedSearch, checkpoint_path: Any, holds_rows_out: bool = True
) -> Iterator[Training]:
    """Open the checkpoint, cut the folds and choose the engine, which the caller then enters.

    Without `holds_rows_out`, a refit has folds only if its ensemble is made of their networks.
    """
    estimator = search.estimator
    table = search.table
    with fitting.checkpoint_and_seeds(estimator, checkpoint_path, 3) as (checkpoint, seeds):
        fold_seed, gene_seed, weight_seed = seeds
        has_folds = holds_rows_out or search.plan.keeps_fold_networks
        dataset = EncodedDataset(
            table.matrix,
            table.targets,
            table.weights,
            table.n_classes,
            folds=_folds(search, fold_seed) if has_folds else [],
            target_units=None if table.n_classes else table.units,
            target_encoder=search.target_encoder,
            has_rates=bool(table.exposure),
            coordinates=find_coordinates(table.schema),
        )
        fitting.require_same_rows(checkpoint, search.plain_table, dataset)
        engine = engine_named(estimator.engine, dataset, estimator.n_jobs)
        yield Training(engine, checkpoint, search.deadlines, gene_seed, weight_seed)


def make_scorer(search: PreparedSearch, folds: list[Fold]) -> Scorer:
    """Return the scorer of these folds' held-out rows, after a check that it can score them."""
    table = search.table
    scored = np.concatenate([fold.test for fold in folds])
    sources = table.sources[scored]
    rows = positive = None
    if may_read_rows(search.scoring):
        X = search.frame.iloc[sources]
        fold_of_row = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        rows = HeldOutRows(X if search.has_names else X.to_numpy(), fold_of_row, search.unscaled)
    if table.classes is not None and search.estimator.pos_label is not None:
        positive = DecisionRule(search.estimator, table.classes, 0).positive()
    scorer = Scorer(
        search.scoring,
        table.classes,
        table.targets[scored],
        table.weights[scored],
        units=table.units,
        values=None if table.n_classes else table.given_targets[sources],
        rows=rows,
        positive=positive,
        exposure=table.exposure.values[sources] if table.exposure else None,
    )
    return scorer.checked()


def _checked_plan(estimator: Any, is_refit: bool) -> Plan:
    """Return the plan, as far as it follows from the parameters alone."""
    space = Space(estimator.space)
    preset = space.preset
    fitting.check_common_parameters(estimator)
    for name, least in _LEAST_COUNTS.items():
        if getattr(estimator, name) is not None:
            check_count(name, getattr(estimator, name), least)
    if estimator.engine not in ENGINES:
        raise ValueError(
            f"engine must be one of {', '.join(map(repr, ENGINES))}; got {estimator.engine!r}."
        )
    n_generations = estimator.n_generations
    usual_size = 1 if estimator.max_weights else preset.ensemble_size
    return Plan(
        space=space,
        # A refit needs no algorithm, and a loaded model may have only a description of its own.
        algorithm=as_algorithm("rga" if is_refit else estimator.algorithm, rga=preset.rga),
        population_size=estimator.population_size or preset.population_size,
        n_generations=preset.n_generations if n_generations is None else n_generations,
        ensemble_size=estimator.ensemble_size or usual_size,
        max_weights=estimator.max_weights,
        prune=preset.prunes if estimator.prune is None else estimator.prune,
    )


def _usual_scoring(preset: Preset, table: Table) -> str:
    if table.classes is not None:
        return preset.classifier_scoring
    if table.exposure:
        return POISSON_DEVIANCE
    # Several targets may be in different units.
    return "r2" if table.target_names else "neg_root_mean_squared_error"


def _with_target_encoding(
    preset: Preset, table: Table, frame: pd.DataFrame, y: Any, dependence: Dependence
) -> tuple[Table, TargetEncoder | None]:
    """Add the inputs that are learnt from the target, for many categories, text or sparse rows."""
    learners = preset.encodes_by_target and learners_for(table.schema, frame, table.sources)
    if not learners:
        return table, None
    # The parts are cut as folds are, so that no row learns from its copy or its group.
    parts = np.empty(len(table.targets), int)
    for part, (_, rows) in enumerate(make_folds(N_PARTS, table, frame, y, dependence, seed=0)):
        parts[rows] = part
    with one_blas_thread:
        return with_learnt_inputs(table, frame, learners, parts)


def _folds(search: PreparedSearch, seed: int) -> list[Fold]:
    plan = search.plan
    preset = plan.space.preset
    cv = search.estimator.cv
    cut = partial(make_folds, table=search.table, frame=search.frame, y=search.y, seed=seed)
    if search.is_refit and not plan.keeps_fold_networks:
        # These only measure the model, so a splitter that does not suit the new rows gives way.
        folds = []
        if hasattr(cv, "split") and not isinstance(cv, PredefinedSplit):
            with suppress(ValueError):
                folds = cut(cv, dependence=search.fold_dependence)
        folds = folds or cut(preset.n_folds, dependence=search.dependence)
    else:
        is_small = len(search.table.targets) <= _SMALL_TABLE
        usual = preset.n_folds_if_small if is_small else preset.n_folds
        folds = cut(usual if cv is None else cv, dependence=search.fold_dependence)
    if plan.ranks_on_sample:
        folds = subsampled(folds, search.table, search.estimator.subsample, seed)
    return [Fold(*fold) for fold in folds]
