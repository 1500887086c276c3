"""The constant model, which answers the mean or the class priors. It may join any ensemble."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import logit

from mlprga.engines.dataset import ALL_ROWS, EncodedDataset
from mlprga.networks.layers import Dense
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec, output_for
from mlprga.search.ensemble import Member, Pool
from mlprga.search.final import ChosenModels
from mlprga.search.scoring import Scorer, Scoring, wants_median
from mlprga.search.space import LAYERS
from mlprga.tables.columns.targets import each_target

_LEAST_PRIOR = 1e-6  # of a class that a fold lacks


class Constant:
    """The best single answer for all rows of a table. For an absolute error, that is the median."""

    def __init__(self, dataset: EncodedDataset, scoring: Scoring) -> None:
        self._dataset = dataset
        self._is_median = wants_median(scoring) and not dataset.has_rates
        self._output, self._n_outputs = output_for(dataset.n_classes, dataset.n_targets)

    def out_of_fold(self) -> np.ndarray:
        """Return its predictions for each fold's held-out rows, one fold after another."""
        any_row = self._dataset.matrix[:1]
        parts = [
            self._model(number).predict(any_row).repeat(len(fold.test), axis=0)
            for number, fold in enumerate(self._dataset.folds)
        ]
        return np.vstack(parts)

    def best_weight(self, of_folds: Sequence[Ensemble]) -> float:
        """Return the weight that it should have beside these ensembles, one for each fold."""
        dataset = self._dataset
        rows = np.concatenate([fold.test for fold in dataset.folds])
        classes = np.arange(dataset.n_classes) if dataset.n_classes else None
        scoring = "neg_mean_absolute_error" if self._is_median else "neg_mean_squared_error"
        weights = dataset.weights[rows]
        exposure = weights if dataset.has_rates else None  # so that the pool goes by the deviance
        scorer = Scorer(scoring, classes, dataset.targets[rows], weights, exposure=exposure)
        held_out = [
            ensemble.predict(dataset.inputs(fold)[dataset.folds[fold].test])
            for fold, ensemble in enumerate(of_folds)
        ]
        pool = Pool(scorer, ensemble_size=1, calibrates=False)
        pool.add("networks", [], np.vstack(held_out))
        return pool.weigh_constant(self.out_of_fold(), {Member("networks", 1.0): 1.0})[0]

    def joined_to(self, chosen: ChosenModels, weight: float) -> ChosenModels:
        """Return the models with the constant in their ensembles, if it has any weight.

        In `ensemble_` it is a last row without hidden layers. It never joins the winner alone.
        """
        if weight == 0 or chosen.members is None:
            return chosen
        return chosen._replace(
            members=self._listed_in(chosen.members, weight),
            ensemble=self._added_to(chosen.ensemble, weight, ALL_ROWS),
            of_folds=[
                self._added_to(ensemble, weight, fold)
                for fold, ensemble in enumerate(chosen.of_folds)
            ],
        )

    def _added_to(self, ensemble: Ensemble, weight: float, fold: int) -> Ensemble:
        if weight == 1:
            return Ensemble((self._model(fold),), (1.0,))
        others = (each * (1 - weight) for each in ensemble.shares)
        return Ensemble((*ensemble.members, self._model(fold)), (*others, weight))

    def _listed_in(self, members: pd.DataFrame, weight: float) -> pd.DataFrame:
        row = {LAYERS: (), "n_weights": self._n_outputs, "sharpness": 1.0, "share": weight}
        # As objects, the networks' whole numbers stay whole beside the gaps of the new row.
        settings = members.columns.difference([*row, "score"])
        members = members.astype(dict.fromkeys(settings, object))
        members["share"] *= 1 - weight
        return pd.concat([members, pd.DataFrame([row])], ignore_index=True)

    def _model(self, fold: int) -> Model:
        """Fit it to the fold's training rows, as one dense layer whose kernel is zero."""
        dataset = self._dataset
        n_inputs = dataset.matrix.shape[1]
        kernel = np.zeros(n_inputs * self._n_outputs)
        weights = np.append(kernel, self._logits(dataset.fold(fold).train)).astype("f4")
        network = Network(n_inputs, (Dense(self._n_outputs),), self._output, weights)
        return Model(dataset.scaler(fold, NetworkSpec()), network)

    def _logits(self, rows: np.ndarray) -> np.ndarray:
        n_classes = self._dataset.n_classes
        targets = each_target(self._dataset.targets[rows])
        weights = self._dataset.weights[rows]
        if n_classes > 2:
            priors = np.bincount(targets[0], weights, n_classes) / weights.sum()
            return np.log(np.maximum(priors, _LEAST_PRIOR))
        if not n_classes and self._is_median:
            return np.quantile(targets, 0.5, axis=1, weights=weights, method="inverted_cdf")
        means = targets @ weights / weights.sum()
        if self._dataset.has_rates:  # a rate of zero would call any event impossible
            return np.maximum(means, _LEAST_PRIOR)
        return logit(means.clip(_LEAST_PRIOR, 1 - _LEAST_PRIOR)) if n_classes else means


def without_constant(members: pd.DataFrame | None) -> tuple[pd.DataFrame | None, float]:
    """Split `ensemble_` into its networks, whose weights again sum to one, and the constant's."""
    if members is None or LAYERS not in members or members[LAYERS].iloc[-1] != ():
        return members, 0.0
    networks = members[:-1].infer_objects()
    weight = float(members["share"].iloc[-1])
    rescaled = networks["share"] / (1 - weight) if weight < 1 else 1 / len(networks)
    return networks.assign(share=rescaled), weight
