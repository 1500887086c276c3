"""The model that reads nothing: it answers the mean, or the class priors. It may have a share in any ensemble."""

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
from mlprga.search.scoring import Scorer
from mlprga.search.space import LAYERS
from mlprga.tables.columns.targets import each_target

_LEAST_PRIOR = 1e-6  # of a class that a fold lacks


class Constant:
    """With `is_median` it answers that in place of the mean, as suits an absolute error."""

    def __init__(self, dataset: EncodedDataset, is_median: bool) -> None:
        self._dataset, self._is_median = dataset, is_median

    def model(self, fold: int = ALL_ROWS) -> Model:
        """From the fold's training rows: one dense layer, whose biases alone are not zero."""
        dataset = self._dataset
        output, n_outputs = output_for(dataset.n_classes, dataset.n_targets)
        n_inputs = dataset.matrix.shape[1]
        weights = np.append(np.zeros(n_inputs * n_outputs), self._logits(dataset.fold(fold).train))
        network = Network(n_inputs, (Dense(n_outputs),), output, weights.astype("f4"))
        return Model(dataset.scaler(fold, NetworkSpec()), network)

    def out_of_fold(self) -> np.ndarray:
        """Its predictions for each fold's held-out rows, one fold after another."""
        any_row = self._dataset.matrix[:1]
        folds = enumerate(self._dataset.folds)
        return np.vstack(
            [
                self.model(number).predict(any_row).repeat(len(fold.test), axis=0)
                for number, fold in folds
            ]
        )

    def best_share(self, of_folds: Sequence[Ensemble]) -> float:
        """Beside these ensembles, each of one fold's own networks."""
        dataset = self._dataset
        rows = np.concatenate([fold.test for fold in dataset.folds])
        classes = np.arange(dataset.n_classes) if dataset.n_classes else None
        scoring = "neg_mean_absolute_error" if self._is_median else "neg_mean_squared_error"
        pool = Pool(
            Scorer(scoring, classes, dataset.targets[rows], dataset.weights[rows]),
            1,
            calibrates=False,
        )
        held_out = (
            each.predict(dataset.inputs(fold)[dataset.folds[fold].test])
            for fold, each in enumerate(of_folds)
        )
        pool.add("networks", [], np.vstack(list(held_out)))
        return pool.share_for(self.out_of_fold(), {Member("networks", 1.0): 1.0})

    def joined_to(self, ensemble: Ensemble, share: float, fold: int = ALL_ROWS) -> Ensemble:
        """The ensemble, with this share given to the constant."""
        if share == 0:
            return ensemble
        if share == 1:
            return Ensemble((self.model(fold),), (1.0,))
        shares = (each * (1 - share) for each in ensemble.shares)
        return Ensemble((*ensemble.members, self.model(fold)), (*shares, share))

    def listed_in(self, members: pd.DataFrame, share: float) -> pd.DataFrame:
        """`ensemble_`, with a last row for the constant if it has a share. That row has no hidden layers."""
        if share == 0:
            return members
        row = {
            LAYERS: (),
            "n_weights": output_for(self._dataset.n_classes, self._dataset.n_targets)[1],
        }
        row |= {"sharpness": 1.0, "share": share}
        settings = members.columns.difference(
            [*row, "score"]
        )  # whose whole numbers must stay so beside its gaps
        members = members.astype(dict.fromkeys(settings, object)).assign(
            share=members["share"] * (1 - share)
        )
        return pd.concat([members, pd.DataFrame([row])], ignore_index=True)

    def _logits(self, rows: np.ndarray) -> np.ndarray:
        dataset = self._dataset
        targets, weights = each_target(dataset.targets[rows]), dataset.weights[rows]
        if dataset.n_classes > 2:
            return np.log(
                np.maximum(
                    np.bincount(targets[0], weights, dataset.n_classes) / weights.sum(),
                    _LEAST_PRIOR,
                )
            )
        if not dataset.n_classes and self._is_median:
            return np.array(
                [np.quantile(each, 0.5, weights=weights, method="inverted_cdf") for each in targets]
            )
        means = targets @ weights / weights.sum()
        return logit(means.clip(_LEAST_PRIOR, 1 - _LEAST_PRIOR)) if dataset.n_classes else means


def without_constant(members: pd.DataFrame | None) -> tuple[pd.DataFrame | None, float]:
    """The networks of `ensemble_`, with shares that sum to one; and the share that the constant had."""
    if members is None or LAYERS not in members or members[LAYERS].iloc[-1] != ():
        return members, 0.0
    networks, share = members[:-1].infer_objects(), float(members["share"].iloc[-1])
    return networks.assign(
        share=networks["share"] / (1 - share) if share < 1 else 1 / len(networks)
    ), share
