"""From an estimator's parameters and the arguments of `fit` to a search that is ready to run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import PredefinedSplit

from mlprga.engines.choice import ENGINES, engine_named
from mlprga.engines.dataset import EncodedDataset, Fold
from mlprga.engines.threads import one_blas_thread
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evolution import Algorithm, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.search.held_out import HeldOutRows
from mlprga.search.plan import Plan, Seeds
from mlprga.search.scoring import Scorer, Scoring, may_read_rows, wants_median
from mlprga.search.space import Space, TargetKind
from mlprga.search.training import Training
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.columns.labels import is_skewed
from mlprga.tables.encodings.table import Table, read_table
from mlprga.tables.encodings.target_encoding import (
    N_PARTS,
    TargetEncoder,
    learners_for,
    with_learnt_inputs,
)
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import is_shuffled, make_folds, subsampled

_SMALL_TABLE = 10_000  # rows
_LEAST = {
    "population_size": 2,
    "n_generations": 0,
    "subsample": 100,
    "ensemble_size": 1,
    "max_weights": 1,
}


class _Task(NamedTuple):
    """The arguments of `fit`, read and checked."""

    plan: Plan
    frame: pd.DataFrame
    y: Any
    has_names: bool  # X was no plain array
    table: Table
    found: Dependence  # among the rows
    dependence: Dependence  # as much of that as the folds go by
    plain: Table  # without the inputs that are learnt from the target, whose last digits may differ between machines
    target_encoder: TargetEncoder | None
    searches: bool  # or only trains what was found before
    holds_rows_out: bool  # even so, as for a regressor's intervals


class SearchSetup(TableEstimator):
    """docs/reference/search.md says what each parameter left at None comes to, for each space."""

    def __init__(
        self,
        space: str | Mapping[str, Any] = "default",
        *,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        n_generations: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        subsample: int | None = 100_000,
        scoring: Scoring | None = None,
        prune: bool | None = None,
        ensemble_size: int | None = None,
        max_weights: int | None = None,
        engine: str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        self.space = space
        self.algorithm = algorithm
        self.population_size = population_size
        self.n_generations = n_generations
        self.time_limit = time_limit
        self.cv = cv
        self.subsample = subsample
        self.scoring = scoring
        self.prune = prune
        self.ensemble_size = ensemble_size
        self.max_weights = max_weights
        self.engine = engine
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _plan(self, searches: bool) -> Plan:
        started, space = monotonic(), Space(self.space)
        self._check_shared_parameters()
        for name, least in _LEAST.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        if self.time_limit is not None and not (
            isinstance(self.time_limit, Real) and 0 < self.time_limit < 1e9
        ):
            raise ValueError(
                f"time_limit must be None or a number of seconds above 0; got {self.time_limit!r}."
            )
        if self.engine not in ENGINES:
            raise ValueError(
                f"engine must be one of {', '.join(map(repr, ENGINES))}; got {self.engine!r}."
            )
        preset = space.preset
        return Plan(
            space=space,
            algorithm=as_algorithm(self.algorithm if searches else "rga", rga=preset.rga),
            population_size=self.population_size or preset.population_size,
            n_generations=preset.n_generations
            if self.n_generations is None
            else self.n_generations,
            ensemble_size=self.ensemble_size or (1 if self.max_weights else preset.ensemble_size),
            max_weights=self.max_weights,
            prune=preset.prunes if self.prune is None else self.prune,
            time_limit=self.time_limit,
            started=started,
        )

    def _scoring(self, plan: Plan, table: Table) -> Scoring:
        for_values = (
            "r2" if table.target_names else "neg_root_mean_squared_error"
        )  # several may be in different units
        usual = plan.space.preset.classifier_scoring if is_classifier(self) else for_values
        return usual if self.scoring is None else self.scoring

    def _task(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any, searches: bool = True
    ) -> _Task:
        plan, frame = self._plan(searches), as_frame(X)
        options = {"has_classes": is_classifier(self), "flag_gaps": plan.space.preset.flags_gaps}
        table = read_table(
            frame,
            y,
            sample_weight,
            getattr(self, "class_weight", None),
            pos_label=getattr(self, "pos_label", None),
            **options,
        )
        self._check_target(table)
        found = Dependence.of(frame, table.given_targets, table.schema, groups, time)
        dependence = self._for_folds(
            found, self.cv, time, follows_paper=plan.space.preset.has_plain_folds
        )
        is_long = self.subsample is not None and len(table.targets) > self.subsample
        values = table.given_targets[table.sources]
        target = TargetKind(
            has_classes=is_classifier(self),
            has_negatives=values.min() < 0,
            is_skewed=is_skewed(table.targets),
            wants_median=wants_median(self._scoring(plan, table)),
            is_several=bool(table.target_names),
        )
        plan = replace(
            plan,
            space=Space(self.space, target),
            sampled_share=(self.subsample or 0) / len(table.targets) if is_long else 1.0,
            has_shuffled_folds=is_shuffled(self.cv, dependence),
        )
        plain, encoder = table, None
        if plan.space.preset.encodes_by_target and (
            learners := learners_for(table.schema, frame, table.sources)
        ):
            parts = np.empty(
                len(table.targets), int
            )  # cut as folds are, so that no row learns from its copy or group
            for part, (_, rows) in enumerate(make_folds(N_PARTS, table, frame, y, found, seed=0)):
                parts[rows] = part
            with one_blas_thread:
                table, encoder = with_learnt_inputs(table, frame, learners, parts)
        return _Task(
            plan,
            frame,
            y,
            hasattr(X, "columns"),
            table,
            found,
            dependence,
            plain,
            encoder,
            searches,
            table.classes is None,
        )

    @contextmanager
    def _training(self, task: _Task, checkpoint: Any) -> Iterator[tuple[Training, Seeds]]:
        table = task.table
        with self._begin(table, checkpoint, n_seeds=3) as (opened, (fold_seed, *seeds)):
            folds = self._folds(task, fold_seed)
            units = None if table.n_classes else table.units
            dataset = EncodedDataset(
                table.matrix,
                table.targets,
                table.weights,
                table.n_classes,
                folds,
                units,
                task.target_encoder,
            )
            self._tie_to_rows(opened, task.plain, dataset)
            yield Training(engine_named(self.engine, dataset, self.n_jobs), opened), Seeds(*seeds)

    def _folds(self, task: _Task, seed: int) -> list[Fold]:
        preset, table = task.plan.space.preset, task.table
        usual = preset.n_folds_if_small if len(table.targets) <= _SMALL_TABLE else preset.n_folds
        cut = partial(make_folds, table=table, frame=task.frame, y=task.y, seed=seed)
        if task.searches or task.plan.keeps_fold_networks:
            folds = cut(usual if self.cv is None else self.cv, dependence=task.dependence)
        elif not task.holds_rows_out:
            return []
        else:  # only to measure the model, so a splitter that does not suit the new rows gives way
            folds = []
            with suppress(ValueError):
                if hasattr(self.cv, "split") and not isinstance(self.cv, PredefinedSplit):
                    folds = cut(self.cv, dependence=task.dependence)
            folds = folds or cut(preset.n_folds, dependence=task.found)
        if self.subsample and task.plan.ranks_on_sample:
            folds = subsampled(folds, table, self.subsample, seed)
        return [Fold(*fold) for fold in folds]

    def _scorer(self, task: _Task, dataset: EncodedDataset) -> Scorer:
        table, scoring = task.table, self._scoring(task.plan, task.table)
        scored = np.concatenate([fold.test for fold in dataset.folds])
        sources, rows = table.sources[scored], None
        if may_read_rows(scoring):
            X = task.frame.iloc[sources]
            folds = np.repeat(
                np.arange(len(dataset.folds)), [len(fold.test) for fold in dataset.folds]
            )
            rows = HeldOutRows(
                X if task.has_names else X.to_numpy(), folds, partial(self._unscaled, table.schema)
            )
        values = None if table.n_classes else table.given_targets[sources]
        targets, weights = table.targets[scored], table.weights[scored]
        positive = (
            None if getattr(self, "pos_label", None) is None else self._positive(table.classes)
        )
        return Scorer(
            scoring, table.classes, targets, weights, table.units, values, rows, positive
        ).checked()
