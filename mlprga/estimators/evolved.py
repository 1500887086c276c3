"""One network whose columns, layers and weights are all evolved, after the ensemble paper."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from mlprga.estimators.classifier import DecisionRule
from mlprga.estimators.evolving import fit_network
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evolution import Algorithm


class EvolvedMLPClassifier(ClassifierMixin, TableEstimator):
    """One small network: which columns it reads, its ReLU layers and its weights are all genes.

    `mlprga.papers.ENSEMBLE_NETWORK` holds the paper's settings.

    Parameters
    ----------
    algorithm : "odma", "ga", "pso", "rga", "random" or an algorithm instance
    population_size, n_generations : int
        The generations come after the initial population.
    loss : "log_loss", "absolute_error", "squared_error" or "zero_one"
        The last is the share of wrong decisions. With it, `predict_proba` gives only a ranking, and
        no probability.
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
        For each column of X, its share of the rise in loss on held-out rows when one column at a
        time is shuffled. The evolved network has seen every row, so this is of networks like it,
        each trained without one fold.
    selection_frequencies_ : ndarray
        For each column of X, the share of all individuals in the search that read it. That is the
        paper's measure of importance.
    hidden_layer_sizes_ : tuple
    n_connections_ : int
        Weights and biases.
    history_ : DataFrame
        A row per generation: the best `score` (minus the fitness), its `n_weights` and
        `n_features`, and the population's `mean_score`. These are on the training rows.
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
        return self._adopt(fit_network(self, X, y, sample_weight))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities: a row per row of X, and a column per class of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class: of two, by `threshold_`; of more, the likeliest."""
        return self.classes_for(self.predict_proba(X))

    def classes_for(self, probabilities: np.ndarray) -> np.ndarray:
        """Return what `predict` says, given what `predict_proba` said, so both take one pass."""
        return self._decision_rule().classes_for(probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return self._decision_rule().accuracy(self.predict(X), y, sample_weight)

    @property
    def threshold_(self) -> Any:
        """The probability from which `predict` says the positive class; None for over two classes.

        It is `threshold`, or what `costs` imply, or else 0.5. Setting it, or either of those
        parameters, takes effect at once, without another `fit`.
        """
        return self._decision_rule().threshold()

    @threshold_.setter
    def threshold_(self, value: Any) -> None:
        self.threshold = value
        self.costs = None

    @property
    def positive_class_(self) -> Any:
        """The class that `threshold_` is about: `pos_label`, the later of two, or None of more."""
        return self._decision_rule().positive_class()

    def _decision_rule(self) -> DecisionRule:
        return DecisionRule.of(self, self._fitted)
