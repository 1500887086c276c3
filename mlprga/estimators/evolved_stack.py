"""The ensemble paper's stack: evolved networks under an evolved meta-learner."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from mlprga.engines.dataset import Fold
from mlprga.estimators.evolved import EvolvedMLPClassifier
from mlprga.evolution import Algorithm
from mlprga.evolution.base import check_count
from mlprga.inspection.evolved import importances_of_bases
from mlprga.search.evolved_weights import Evolved, Recipe, ScaledColumns, evolve_network
from mlprga.search.progress import Progress
from mlprga.search.score_names import FITNESS
from mlprga.search.stacking import Stacked, evolve_stack
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.encodings.table import Table
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import as_blocks, make_folds

# Averaging evens out what the bases overfit, so they may be large. The meta-learner must not be: on its
# own rows, a network built from the features always looks better than honest predictions do.
_AUTO_COMPLEXITY_OF_BASES, _AUTO_COMPLEXITY_OF_META = 0.003, 0.12


class EvolvedStackingClassifier(EvolvedMLPClassifier):
    """Several evolved networks, and one more that reads their columns and their predictions.

    `mlprga.papers.ENSEMBLE_STACK` holds the paper's settings.

    The other parameters are those of `EvolvedMLPClassifier`, and hold for every network.

    Parameters
    ----------
    n_networks : int
        The base networks. The rows are cut into this many stratified blocks.
    stacking : "out_of_fold" or "blocks"
        "out_of_fold": each network learns from all blocks but one, and the meta-learner from what each
        says of the block that it left out; for new rows, their logits are averaged.
        "blocks", as in the paper: each learns from one block, and the meta-learner reads them all.
    cv : None, splitter or list of (train, test)
        Its test sides are the blocks, in place of `n_networks` stratified ones. Rows that are on no
        test side make one more block, so that every row is learnt from alike.

    Attributes
    ----------
    networks_ : DataFrame
        A row per network, the meta-learner last: its `features`, `hidden_layer_sizes` and `n_connections`.
    selected_features_, n_connections_
        Of all networks together.
    feature_importances_, selection_frequencies_
        Of the base networks. Each one's importances are measured on the rows that it did not learn from.
    hidden_layer_sizes_
        Of the meta-learner.
    history_ : DataFrame
        A row per `network` and generation.
    model_ : keras.Model
        The whole stack as one functional model, over `encode(X)`.

    Examples
    --------
    >>> stack = EvolvedStackingClassifier(random_state=0).fit(X, y)
    >>> stack.networks_
    """

    def __init__(
        self,
        n_networks: int = 4,
        *,
        stacking: str = "out_of_fold",
        cv: Any = None,
        algorithm: str | Algorithm = "odma",
        population_size: int = 30,
        n_generations: int = 40,
        loss: str = "log_loss",
        complexity_weight: float | str = "auto",
        polish: int = 15,
        alpha: float = 3.0,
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
        super().__init__(
            algorithm=algorithm, population_size=population_size, n_generations=n_generations, loss=loss,
            complexity_weight=complexity_weight, polish=polish, alpha=alpha, select_features=select_features,
            max_features=max_features, max_layers=max_layers, max_units=max_units, threshold=threshold, costs=costs,
            pos_label=pos_label, class_weight=class_weight, checkpoint=checkpoint, n_jobs=n_jobs,
            random_state=random_state, verbose=verbose,
        )  # fmt: skip
        self.n_networks = n_networks
        self.stacking = stacking
        self.cv = cv

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Self:
        """A block keeps groups, copies and neighbours in time together: see `MLPRGAClassifier.fit`."""
        self._check_parameters()
        frame = as_frame(X)
        table = self._read(frame, y, sample_weight)
        scaler, inputs = self._inputs(table)
        recipes = (
            self._recipe(table, _AUTO_COMPLEXITY_OF_BASES),
            self._recipe(table, _AUTO_COMPLEXITY_OF_META),
        )
        cv, interrupted = self.n_networks if self.cv is None else self.cv, False
        found = Dependence.of(frame, table.given_targets, table.schema, groups, time)
        dependence = self._for_folds(found, cv, time, follows_paper=self.stacking == "blocks")

        def evolve(recipe: Recipe, inputs: ScaledColumns, number: int) -> Evolved:
            nonlocal interrupted
            if interrupted:  # a stack needs all its networks, so the rest get a token search
                recipe = replace(recipe, population_size=4, n_generations=0)
            evolved = evolve_network(recipe, inputs, seed + number, checkpoint, progress)
            interrupted |= evolved.interrupted
            return evolved

        with self._begin(table, self.checkpoint, n_seeds=2) as (checkpoint, (fold_seed, seed)):
            self._tie_to_rows(checkpoint, table)
            blocks = as_blocks(
                make_folds(cv, table, frame, y, dependence, fold_seed), len(table.targets)
            )
            folds = [Fold(*block) for block in blocks]
            with Progress(
                (len(folds) + 1) * (self.n_generations + 1), self.verbose, score=FITNESS
            ) as progress:
                self._say_how_rows_depend(dependence, time, progress)
                stacked = evolve_stack(
                    *recipes, inputs, folds, self.stacking == "out_of_fold", evolve
                )
        unseen = (
            folds
            if self.stacking == "out_of_fold"
            else [Fold(fold.test, fold.train) for fold in folds]
        )
        importances = importances_of_bases(
            inputs.only(stacked.columns, slice(None)), stacked.stack, unseen
        )
        self._adopt_selection(
            table,
            scaler,
            stacked.stack,
            stacked.columns,
            stacked.selection_frequencies,
            importances,
        )
        self._describe(table, stacked)
        if interrupted:
            raise KeyboardInterrupt
        self._warn_of(self._leaks(table, frame, found))
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_networks", self.n_networks, 2)
        if self.stacking not in ("out_of_fold", "blocks"):
            raise ValueError(f"stacking must be 'out_of_fold' or 'blocks'; got {self.stacking!r}.")

    def _describe(self, table: Table, stacked: Stacked) -> None:
        names = pd.Index(
            [*(f"base {i}" for i in range(1, len(stacked.parts))), "meta"], name="network"
        )
        facts = {
            "features": [
                [column.name for column in table.schema.only(read).columns]
                for read in stacked.part_columns
            ],
            "hidden_layer_sizes": [part.network.widths[1:-1] for part in stacked.parts],
            "n_connections": [len(part.network.weights) for part in stacked.parts],
        }
        self.networks_ = pd.DataFrame(facts, names)
        self.hidden_layer_sizes_ = self.networks_["hidden_layer_sizes"].iloc[-1]
        self.n_connections_ = int(self.networks_["n_connections"].sum())
        histories = pd.concat([part.history for part in stacked.parts], keys=names)
        self.history_ = histories.reset_index("network").reset_index(drop=True)
