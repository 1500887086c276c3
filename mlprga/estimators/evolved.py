"""Networks whose features, layers and weights are all evolved, after the ensemble paper."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from mlprga.engines.dataset import ALL_ROWS, EncodedDataset, Fold
from mlprga.estimators.classifier import TableClassifier
from mlprga.evolution import Algorithm, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.inspection.evolved import importances_of_twins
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
from mlprga.search.evolved_weights import ZERO_ONE, Recipe, ScaledColumns, evolve_network
from mlprga.search.progress import Progress
from mlprga.search.score_names import FITNESS
from mlprga.storage.fitted import Fitted
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.encodings.scaling import Scaler
from mlprga.tables.encodings.table import Table, read_table
from mlprga.tables.encodings.training_range import TrainingRange
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import make_folds
from mlprga.tables.limits import check_limit

_AUTO_COMPLEXITY = 0.085
_N_FOLDS = 4  # that importances are measured on


class EvolvedMLPClassifier(TableClassifier):
    """One small network: which columns it reads, its ReLU layers and its weights are all genes.

    `mlprga.papers.ENSEMBLE_NETWORK` holds the paper's settings.

    Parameters
    ----------
    algorithm : "odma", "ga", "pso", "rga", "random" or an algorithm instance
    population_size, n_generations : int
        The generations come after the initial population.
    loss : "log_loss", "absolute_error", "squared_error" or "zero_one"
        The last is the share of wrong decisions. It leaves `predict_proba` a ranking, and no probability.
    complexity_weight : float or "auto"
        What each weight adds to the loss; lower keeps more columns and units. "auto" falls with
        the number of rows and of outputs.
    polish : int
        L-BFGS iterations for each new individual, whose children inherit them. 0 uses no gradients.
    alpha : float
        The L2 penalty, as in scikit-learn's `MLPClassifier`.
    select_features : bool
    max_features : int or None
        The most columns that the model may read.
    max_layers, max_units : int
    threshold, costs, pos_label, class_weight, checkpoint, n_jobs, random_state, verbose
        As in `MLPRGAClassifier`.

    Attributes
    ----------
    selected_features_ : list
        The columns that are read, by name; for an array, by position. `predict` needs no others.
    feature_importances_ : ndarray
        For each column of X, its share of the rise in loss on held-out rows when one column at a time is shuffled.
        The evolved network has seen every row, so this is of networks like it, each trained without one fold.
    selection_frequencies_ : ndarray
        For each column of X, the share of all individuals in the search that read it: the paper's importance.
    hidden_layer_sizes_ : tuple
    n_connections_ : int
        Weights and biases.
    history_ : DataFrame
        A row per generation: the best `score` (minus the fitness), its `n_weights` and `n_features`,
        and the population's `mean_score`. These are on the training rows.
    model_ : keras.Sequential
        Just the live weights, over `encode(X)`.

    Examples
    --------
    >>> network = EvolvedMLPClassifier(max_features=5, random_state=0).fit(X, y)
    >>> network.selected_features_, network.n_connections_
    """

    def __init__(
        self,
        *,
        algorithm: str | Algorithm = "odma",
        population_size: int = 30,
        n_generations: int = 60,
        loss: str = "log_loss",
        complexity_weight: float | str = "auto",
        polish: int = 15,
        alpha: float = 2.0,
        select_features: bool = True,
        max_features: int | None = None,
        max_layers: int = 2,
        max_units: int = 10,
        threshold: float | None = None,
        costs: Mapping[str, float] | None = None,
        pos_label: Any = None,
        class_weight: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        self.algorithm = algorithm
        self.population_size = population_size
        self.n_generations = n_generations
        self.loss = loss
        self.complexity_weight = complexity_weight
        self.polish = polish
        self.alpha = alpha
        self.select_features = select_features
        self.max_features = max_features
        self.max_layers = max_layers
        self.max_units = max_units
        self.threshold = threshold
        self.costs = costs
        self.pos_label = pos_label
        self.class_weight = class_weight
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Evolve the network on all of X and y, and return the estimator."""
        self._check_parameters()
        frame = as_frame(X)
        table = self._read(frame, y, sample_weight)
        scaler, inputs = self._inputs(table)
        with self._begin(table, self.checkpoint, n_seeds=1) as (checkpoint, (seed,)):
            self._tie_to_rows(checkpoint, table)
            with Progress(self.n_generations + 1, self.verbose, score=FITNESS) as progress:
                evolved = evolve_network(
                    self._recipe(table, _AUTO_COMPLEXITY), inputs, seed, checkpoint, progress
                )
        found, importances = (
            Dependence.of(frame, table.given_targets, table.schema, None, "auto"),
            None,
        )
        if not evolved.interrupted:
            folds = [Fold(*fold) for fold in make_folds(_N_FOLDS, table, frame, y, found, seed=0)]
            importances = importances_of_twins(
                inputs.only(evolved.columns, slice(None)), evolved.network, folds, self.alpha
            )
        self._adopt_selection(
            table,
            scaler,
            evolved.network,
            evolved.columns,
            evolved.selection_frequencies,
            importances,
        )
        self.hidden_layer_sizes_, self.n_connections_ = (
            evolved.network.widths[1:-1],
            len(evolved.network.weights),
        )
        self.history_ = evolved.history
        if evolved.interrupted:
            raise KeyboardInterrupt
        self._warn_of(self._leaks(table, frame, found))
        return self

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        as_algorithm(self.algorithm)
        if self.loss not in (*LOSSES, ZERO_ONE):
            raise ValueError(
                f"'loss' must be one of {', '.join(map(repr, (*LOSSES, ZERO_ONE)))}; got {self.loss!r}."
            )
        check_setting("alpha", self.alpha)
        for name, least in (
            ("population_size", 2),
            ("n_generations", 0),
            ("polish", 0),
            ("max_layers", 1),
            ("max_units", 1),
        ):
            check_count(name, getattr(self, name), least)
        if self.max_features is not None:
            check_count("max_features", self.max_features, 1)
            if not self.select_features:
                raise ValueError("max_features needs select_features=True.")
        weight = self.complexity_weight
        if weight != "auto" and not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise ValueError(
                f"complexity_weight must be 'auto' or a number of at least 0; got {weight!r}."
            )

    def _read(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Table:
        table = read_table(frame, y, sample_weight, self.class_weight)
        if table.target_names:
            raise ValueError(
                f"{type(self).__name__} takes one target. For several labels, use MLPRGAClassifier."
            )
        self._check_target(table)
        return table

    def _recipe(self, table: Table, auto_complexity: float) -> Recipe:
        settings = {name: getattr(self, name) for name in Recipe.__dataclass_fields__}
        settings["algorithm"] = as_algorithm(self.algorithm)
        if self.complexity_weight == "auto":
            # The noise in a loss falls with √rows, and each output needs weights of its own.
            scale = np.sqrt(len(table.targets)) * output_for(table.n_classes)[1]
            settings["complexity_weight"] = auto_complexity / scale
        return Recipe(**settings)

    def _inputs(self, table: Table) -> tuple[Scaler, ScaledColumns]:
        widths = (table.matrix.shape[1], *[self.max_units] * self.max_layers, table.n_classes)
        check_limit(
            self.population_size * count_weights(widths),
            MOST_WEIGHTS,
            "weight genes in a population",
        )
        dataset = EncodedDataset(table.matrix, table.targets, table.weights, table.n_classes, [])
        always_on = np.full(len(table.schema.columns), not self.select_features)
        training_set = dataset.training_set(ALL_ROWS, NetworkSpec())
        return training_set.scaler, ScaledColumns(
            training_set.examples(training_set.rows),
            table.schema.owners(),
            always_on,
            table.n_classes,
        )

    def _adopt_selection(
        self,
        table: Table,
        scaler: Scaler,
        network: Network | Stack,
        columns: np.ndarray,
        frequencies: np.ndarray,
        importances: np.ndarray | None,
    ) -> None:
        """`frequencies` are of all the table's columns, and `importances` of those that are read."""
        schema, inputs = table.schema.only(columns), columns[table.schema.owners()]
        selected = [column.name for column in schema.columns]
        seen = TrainingRange.of(schema, table.matrix[:, inputs])
        fitted = Fitted(
            schema, seen, scaler.only(inputs), Ensemble((Model(None, network),), (1.0,))
        )
        self._adopt(
            table,
            fitted,
            inputs,
            None if importances is None else dict(zip(selected, importances, strict=True)),
        )
        self.selected_features_ = selected
        by_name = {
            column.name: share
            for column, share in zip(table.schema.columns, frequencies, strict=True)
        }
        self.selection_frequencies_ = np.array(
            [by_name.get(name, 0.0) for name in table.schema.names]
        )
