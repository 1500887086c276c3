"""`fit` of `EvolvedMLPClassifier` and `EvolvedStackingClassifier`, as plain functions."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.engines.dataset import ALL_ROWS, EncodedDataset, Fold
from mlprga.estimators import fitting
from mlprga.estimators.fitting import FitResult
from mlprga.evolution import as_algorithm
from mlprga.evolution.base import check_count
from mlprga.inspection.evolved import importances_of_bases, importances_of_twins
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.spec import (
    LOSSES,
    MOST_WEIGHTS,
    NetworkSpec,
    check_setting,
    count_weights,
    output_for,
)
from mlprga.networks.stack import Stack
from mlprga.search.evolved_weights import (
    ZERO_ONE,
    EvolutionSettings,
    Evolved,
    ScaledColumns,
    evolve_network,
)
from mlprga.search.progress import Progress
from mlprga.search.score_names import FITNESS
from mlprga.search.stacking import EvolvedStack, evolve_stack
from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.encodings.scaling import Scaler
from mlprga.tables.encodings.table import Table
from mlprga.tables.encodings.training_range import TrainingRange
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import as_blocks, make_folds
from mlprga.tables.limits import check_limit

# What complexity_weight="auto" starts from. Averaging evens out what a stack's bases overfit, so
# they may be large. Its meta-learner must not be: on its own rows, a network built from the
# features always looks better than honest predictions do.
_COMPLEXITY_OF_ONE_NETWORK = 0.085
_COMPLEXITY_OF_BASES = 0.003
_COMPLEXITY_OF_META = 0.12

_FOLDS_FOR_IMPORTANCES = 4
_LEAST_COUNTS = {
    "population_size": 2,
    "n_generations": 0,
    "polish": 0,
    "max_layers": 1,
    "max_units": 1,
}


class _ScaledTable(NamedTuple):
    """The training rows at each step, from the user's cells to what evolution scores on."""

    frame: pd.DataFrame
    table: Table
    scaler: Scaler
    inputs: ScaledColumns


def fit_network(estimator: Any, X: Any, y: Any, sample_weight: Any) -> FitResult:
    """Evolve one network by the parameters of an `EvolvedMLPClassifier`."""
    frame, table, _, inputs = rows = _read(estimator, X, y, sample_weight)
    settings = _settings(estimator, table, _COMPLEXITY_OF_ONE_NETWORK)
    with fitting.checkpoint_and_seeds(estimator, estimator.checkpoint, 1) as (checkpoint, seeds):
        fitting.require_same_rows(checkpoint, table)
        with Progress(settings.n_generations + 1, estimator.verbose, score=FITNESS) as progress:
            evolved = evolve_network(settings, inputs, seeds[0], checkpoint, progress)

    network = evolved.network
    dependence = Dependence.of(frame, table.given_targets, table.schema, None, "auto")
    importances = None
    if not evolved.is_interrupted:
        splits = make_folds(_FOLDS_FOR_IMPORTANCES, table, frame, y, dependence, seed=0)
        folds = [Fold(*split) for split in splits]
        used = inputs.only(evolved.columns)
        importances = importances_of_twins(used, network, folds, settings.alpha)
    attributes = {
        "hidden_layer_sizes_": network.widths[1:-1],
        "n_connections_": network.n_weights,
        "history_": evolved.history,
    }
    return _result(rows, dependence, evolved, network, importances, attributes)


def fit_stack(
    estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any
) -> FitResult:
    """Evolve a stack by the parameters of an `EvolvedStackingClassifier`."""
    check_count("n_networks", estimator.n_networks, 2)
    if estimator.stacking not in ("out_of_fold", "blocks"):
        raise ValueError(f"stacking must be 'out_of_fold' or 'blocks'; got {estimator.stacking!r}.")
    out_of_fold = estimator.stacking == "out_of_fold"
    frame, table, _, inputs = rows = _read(estimator, X, y, sample_weight)
    cv = estimator.n_networks if estimator.cv is None else estimator.cv
    dependence = Dependence.of(frame, table.given_targets, table.schema, groups, time)
    for_folds = fitting.dependence_for_folds(dependence, cv, time, follows_paper=not out_of_fold)

    with fitting.checkpoint_and_seeds(estimator, estimator.checkpoint, 2) as (checkpoint, seeds):
        fitting.require_same_rows(checkpoint, table)
        splits = make_folds(cv, table, frame, y, for_folds, seeds[0])
        folds = [Fold(*block) for block in as_blocks(splits, len(table.targets))]
        n_steps = (len(folds) + 1) * (estimator.n_generations + 1)
        with Progress(n_steps, estimator.verbose, score=FITNESS) as progress:
            fitting.say_how_rows_depend(for_folds, time, progress)
            evolved = evolve_stack(
                _settings(estimator, table, _COMPLEXITY_OF_BASES),
                _settings(estimator, table, _COMPLEXITY_OF_META),
                inputs,
                folds,
                out_of_fold=out_of_fold,
                seed=seeds[1],
                checkpoint=checkpoint,
                progress=progress,
            )

    # Each base network's importances are measured on the rows that it did not learn from.
    unseen = folds if out_of_fold else [Fold(fold.test, fold.train) for fold in folds]
    importances = importances_of_bases(inputs.only(evolved.columns), evolved.stack, unseen)
    attributes = _stack_attributes(table, evolved)
    return _result(rows, dependence, evolved, evolved.stack, importances, attributes)


def _read(estimator: Any, X: Any, y: Any, sample_weight: Any) -> _ScaledTable:
    """Check the parameters that both estimators have, and then encode and scale the rows."""
    _check_parameters(estimator)
    frame = as_frame(X)
    table = fitting.read_training_table(estimator, frame, y, sample_weight)
    if table.target_names:
        name = type(estimator).__name__
        raise ValueError(f"{name} takes one target. For several labels, use MLPRGAClassifier.")
    hidden = [estimator.max_units] * estimator.max_layers
    n_weights = count_weights((table.matrix.shape[1], *hidden, table.n_classes))
    check_limit(estimator.population_size * n_weights, MOST_WEIGHTS, "weight genes in a population")
    dataset = EncodedDataset(table.matrix, table.targets, table.weights, table.n_classes, [])
    training_set = dataset.training_set(ALL_ROWS, NetworkSpec())
    inputs = ScaledColumns(
        examples=training_set.examples(training_set.rows),
        owners=table.schema.owners(),
        always_on=np.full(len(table.schema.columns), not estimator.select_features),
        n_classes=table.n_classes,
    )
    return _ScaledTable(frame, table, training_set.scaler, inputs)


def _check_parameters(estimator: Any) -> None:
    fitting.check_common_parameters(estimator)
    as_algorithm(estimator.algorithm)
    if estimator.loss not in (*LOSSES, ZERO_ONE):
        known = ", ".join(map(repr, (*LOSSES, ZERO_ONE)))
        raise ValueError(f"'loss' must be one of {known}; got {estimator.loss!r}.")
    check_setting("alpha", estimator.alpha)
    for name, least in _LEAST_COUNTS.items():
        check_count(name, getattr(estimator, name), least)
    if estimator.max_features is not None:
        check_count("max_features", estimator.max_features, 1)
        if not estimator.select_features:
            raise ValueError("max_features needs select_features=True.")
    weight = estimator.complexity_weight
    if weight != "auto" and not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
        raise ValueError(
            f"complexity_weight must be 'auto' or a number of at least 0; got {weight!r}."
        )


def _settings(estimator: Any, table: Table, auto_complexity: float) -> EvolutionSettings:
    weight = estimator.complexity_weight
    if weight == "auto":
        # The noise in a loss falls with √rows, and each output needs weights of its own.
        _, n_outputs = output_for(table.n_classes)
        weight = auto_complexity / (np.sqrt(len(table.targets)) * n_outputs)
    return EvolutionSettings.of(estimator, weight)


def _result(
    rows: _ScaledTable,
    dependence: Dependence,
    evolved: Evolved | EvolvedStack,
    network: Network | Stack,
    importances: np.ndarray | None,
    attributes: dict[str, Any],
) -> FitResult:
    """Return a model that needs only the selected columns. `importances` are of those alone."""
    table = rows.table
    schema = table.schema.only(evolved.columns)
    inputs = evolved.columns[table.schema.owners()]
    fitted = Fitted(
        schema=schema,
        training_range=TrainingRange.of(schema, table.matrix[:, inputs]),
        encoder=rows.scaler.only(inputs),
        ensemble=Ensemble((Model(None, network),), (1.0,)),
    )
    selected = [column.name for column in schema.columns]
    by_name = None if importances is None else dict(zip(selected, importances, strict=True))
    usable = [column.name for column in table.schema.columns]
    frequencies = dict(zip(usable, evolved.selection_frequencies, strict=True))
    selection = {
        "selected_features_": selected,
        "selection_frequencies_": np.array([frequencies.get(name, 0.0) for name in schema.names]),
    }
    return FitResult(
        fitted=fitting.with_background(fitted, table, inputs),
        attributes=fitting.table_attributes(table, by_name) | selection | attributes,
        is_interrupted=evolved.is_interrupted,
        leaks=[] if evolved.is_interrupted else fitting.leaks_in(table, rows.frame, dependence),
    )


def _stack_attributes(table: Table, evolved: EvolvedStack) -> dict[str, Any]:
    bases = [f"base {number}" for number in range(1, len(evolved.parts))]
    names = pd.Index([*bases, "meta"], name="network")
    described = [
        {
            "features": [column.name for column in table.schema.only(columns).columns],
            "hidden_layer_sizes": part.network.widths[1:-1],
            "n_connections": part.network.n_weights,
        }
        for part, columns in zip(evolved.parts, evolved.part_columns, strict=True)
    ]
    histories = pd.concat([part.history for part in evolved.parts], keys=names)
    return {
        "networks_": pd.DataFrame(described, names),
        "hidden_layer_sizes_": described[-1]["hidden_layer_sizes"],
        "n_connections_": evolved.stack.n_weights,
        "history_": histories.reset_index("network").reset_index(drop=True),
    }
