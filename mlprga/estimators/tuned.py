"""MLPRGA+5: evolve a network's hyperparameters, and train each candidate by gradient."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from deap.tools import Logbook
from sklearn.utils.validation import check_is_fitted

from mlprga.data.folds import make_folds
from mlprga.data.frames import as_frame
from mlprga.data.table import Table
from mlprga.estimators.base import TableClassifier
from mlprga.evolution import Algorithm, as_algorithm, evolve
from mlprga.networks.engines import Engine
from mlprga.networks.problem import Fold, Problem
from mlprga.search.candidates import Candidates, TrainingDiverged, train_on_all_rows
from mlprga.search.progress import Progress
from mlprga.search.scoring import Scorer
from mlprga.search.space import Space

if TYPE_CHECKING:
    import keras


class MLPRGAClassifier(TableClassifier):
    """Evolves the hyperparameters of a multilayer perceptron, scoring each by cross-validation.

    Parameters
    ----------
    space : "paper" or dict
        Hyperparameter names, each with a `Real`, `Integer`, `Choice` or fixed value.
    algorithm : "rga", "random" or an algorithm instance
    population_size, n_generations : int
        The generations come after the initial population.
    cv : int, splitter or list of (train, test)
        A number gives shuffled, stratified folds, which keep `groups` whole.
    scoring : str or scorer
        Any scikit-learn scorer of predictions or probabilities.
    class_weight : None, "balanced" or dict
        Multiplies `sample_weight`, in training and in scoring.
    engine : "auto", "cpu" or "keras"
    n_jobs : int or None
        Threads; -1 is every core. It never changes a result.
    random_state : int or None
    verbose : int
        0 is silent.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        The winner's score in the search. Being the best of many, it overstates accuracy on new rows.
    n_weights_ : int
        The winner's weights and biases.
    history_ : DataFrame
        A row per candidate: generation, score, n_weights, its hyperparameters, and whether it
        `reused` the score of an equal network.
    logbook_ : deap.tools.Logbook
        The population's scores by generation.
    best_model_, model_ : keras.Model
        The winner trained on all rows, and what `predict` uses. Both take `encode(X)`.
    left_out_ : dict
        The columns that are not used, each with the reason.
    """

    def __init__(
        self,
        space: str | Mapping[str, Any] = "paper",
        *,
        algorithm: str | Algorithm = "rga",
        population_size: int = 30,
        n_generations: int = 10,
        cv: Any = 5,
        scoring: str | Callable[..., float] = "accuracy",
        class_weight: Any = None,
        engine: str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        self.space = space
        self.algorithm = algorithm
        self.population_size = population_size
        self.n_generations = n_generations
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.engine = engine
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then train the winner on all rows. Rows of one group never score each other."""
        self._check_budget()
        space, algorithm = Space(self.space), as_algorithm(self.algorithm)
        fold_seed, gene_seed, weight_seed = self._seeds(3)
        frame = as_frame(X)
        table = self._read(frame, y, sample_weight)
        problem = _problem(table, make_folds(self.cv, table, frame, y, groups, fold_seed))
        scored = np.concatenate([fold.test for fold in problem.folds])
        scorer = Scorer(self.scoring, table.classes, table.targets[scored], table.weights[scored])
        run = algorithm.start(space.bounds, self.population_size, gene_seed)
        progress = Progress(self.n_generations + 1, self.verbose)
        with Engine(self.engine, self.n_jobs, progress.say) as engine, progress:
            candidates = Candidates(space, problem, scorer, engine, weight_seed)
            evolve(run, lambda genes: candidates.losses(genes, run.generation, progress), self.n_generations)
            ranked = candidates.ranked()
            options = [{name: row[name] for name in space.names} for row in ranked]
            winner = self._train_first(options, table, engine, weight_seed)
        self.best_params_, self.best_score_ = options[winner], ranked[winner]["score"]
        self.scoring_ = self.scoring
        self.history_, self.logbook_ = candidates.history(), _as_scores(run.logbook)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the winner again on other rows, such as those held back to test it, without searching."""
        check_is_fitted(self)
        table = self._read(as_frame(X), y, sample_weight)
        with Engine(self.engine, self.n_jobs) as engine:
            self._train_first([self.best_params_], table, engine, self._seeds(3)[-1])
        return self

    @cached_property
    def best_model_(self) -> "keras.Sequential":
        """The winner, trained on all rows. First use imports Keras."""
        return self.model_

    def _train_first(self, options: list[dict[str, Any]], table: Table, engine: Engine, seed: int) -> int:
        """Adopt the first of `options` that trains on all rows without diverging; return its place."""
        for place, params in enumerate(options):
            if model := train_on_all_rows(params, _problem(table, []), engine, seed):
                self._adopt(table)
                self._model, self.n_weights_ = model, len(model.network.weights)
                return place
        raise TrainingDiverged(
            "Training diverged for every candidate: their weights overflowed. "
            "Lower 'learning_rate_init' or 'alpha' in the space, or let it choose another solver."
        )

    def _encode(self, matrix: np.ndarray) -> np.ndarray:
        return self._model.scaler.transform(matrix)

    def _predict(self, matrix: np.ndarray) -> np.ndarray:
        return self._model.predict(matrix)

    def _keras_model(self) -> "keras.Model":
        from mlprga.networks.keras_models import sequential

        return sequential(self._model.network)


def _problem(table: Table, folds: list[tuple[np.ndarray, np.ndarray]]) -> Problem:
    return Problem(
        table.matrix, table.targets, table.weights, len(table.classes), [Fold(*fold) for fold in folds]
    )


def _as_scores(losses: Logbook) -> Logbook:
    scores = Logbook()
    scores.header = losses.header
    for row in losses:
        scores.record(**{**row, "min": -row["max"], "mean": -row["mean"], "max": -row["min"]})
    return scores
