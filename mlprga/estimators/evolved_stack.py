"""The ensemble paper's stack: evolved networks under an evolved meta-learner."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from mlprga.estimators.classifier import DecisionRule
from mlprga.estimators.evolving import fit_stack
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evolution import Algorithm


class EvolvedStackingClassifier(ClassifierMixin, TableEstimator):
    """Several evolved networks, and one more that reads their columns and their predictions.

    `mlprga.papers.ENSEMBLE_STACK` holds the paper's settings.

    The other parameters are those of `EvolvedMLPClassifier`, and hold for every network.

    Parameters
    ----------
    n_networks : int
        The base networks. The rows are cut into this many stratified blocks.
    stacking : "out_of_fold" or "blocks"
        With "out_of_fold", each network learns from all blocks but one, and the meta-learner from
        what each says of the block that it left out; for new rows, their logits are averaged.
        With "blocks", as in the paper, each learns from one block, and the meta-learner reads all.
    cv : None, splitter or list of (train, test)
        Its test sides are the blocks, in place of `n_networks` stratified ones. Rows that are on no
        test side make one more block, so that every row is learnt from alike.

    Attributes
    ----------
    networks_ : DataFrame
        A row per network, the meta-learner last: its `features`, `hidden_layer_sizes` and
        `n_connections`.
    selected_features_, n_connections_
        Of all networks together.
    feature_importances_, selection_frequencies_
        Of the base networks. Each one's importances are measured on the rows that it did not learn
        from.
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
        self.n_networks = n_networks
        self.stacking = stacking
        self.cv = cv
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = "auto"
    ) -> Self:
        """Evolve the stack on all of X and y, and return the estimator.

        A block keeps `groups`, copies and neighbours in `time` together, as the folds of
        `MLPRGAClassifier.fit` do.
        """
        return self._adopt(fit_stack(self, X, y, sample_weight, groups, time))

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
