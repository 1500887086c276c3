"""How a network learns a numeric target, and how its output gets back to that target."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlprga.networks.layers import Exponential, Floor, Layer
from mlprga.networks.network import Network
from mlprga.tables.columns.labels import is_skewed

_FARTHEST_ZERO = (
    20  # in standard deviations from the mean; no prediction comes near one that is farther
)
_FAR_FLOOR = 100  # in standard deviations; a lower one would cost Keras digits
_ROUNDING = 1e-5  # of a standardised value in float32
_LEAST_SHARE = (
    1e-3  # of the median: a smaller value is as good as zero, and its logarithm would be an outlier
)


class TargetScale(NamedTuple):
    """Fitted on a fold's training rows. All is in the units of the dataset's targets, which are standardised."""

    mean: Any = 0.0  # of what the network learns; for several targets, an array
    spread: Any = 1.0
    origin: float | None = None  # if it learns the logarithm of a target's distance above this
    last_layers: tuple[Layer, ...] = ()

    @classmethod
    def fit(cls, targets: np.ndarray, zero: Any, wants_log: bool) -> "TargetScale":
        """`zero` is where the user's 0 lies. A target that is never below it gets no prediction below it."""
        sizes, origin, layers = targets - zero, None, list[Layer]()
        if sizes.min() > -_ROUNDING and sizes.max() > _ROUNDING:
            if wants_log:
                median = np.median(sizes[sizes > _ROUNDING])
                origin = float(
                    zero - median / 4 * (sizes.min() < max(_LEAST_SHARE * median, _ROUNDING))
                )
                # A row unlike any in training could otherwise get an answer of any size.
                layers.append(
                    Exponential(highest=float(np.log(2 * (targets.max() - origin))), offset=origin)
                )
            if targets.mean() - zero < _FARTHEST_ZERO * targets.std():
                layers.append(
                    Floor(float(zero + max(is_skewed(sizes) * sizes.min() / 2, _ROUNDING)))
                )
        learnt = targets if origin is None else np.log(targets - origin)
        return cls(float(learnt.mean()), float(learnt.std()) or 1.0, origin, tuple(layers))

    @classmethod
    def fit_each(cls, targets: np.ndarray, zeros: Any, wants_log: bool) -> "TargetScale":
        """For several targets, none of which is learnt as its logarithm. Those that may be negative get a far floor."""
        scales = [
            cls.fit(column, zero, wants_log=False)
            for column, zero in zip(targets.T, zeros, strict=True)
        ]
        floors = tuple(
            next(
                (layer.lowest for layer in scale.last_layers if isinstance(layer, Floor)),
                column.min() - _FAR_FLOOR,
            )
            for scale, column in zip(scales, targets.T, strict=True)
        )
        layers = (
            (Floor(tuple(np.hstack(floors).tolist())),)
            if any(scale.last_layers for scale in scales)
            else ()
        )
        return cls(
            np.array([each.mean for each in scales]),
            np.array([each.spread for each in scales]),
            None,
            layers,
        )

    def to_learn(self, targets: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # for rows of other folds, which are not read
            return (
                (targets if self.origin is None else np.log(targets - self.origin)) - self.mean
            ) / self.spread

    def undo(self, network: Network) -> None:
        """In its last weights."""
        if network.output == "identity":
            kernel, biases = network.dense_weights()[-1]
            with np.errstate(all="ignore"):  # it may have diverged
                kernel *= self.spread
                biases[:] = biases * self.spread + self.mean

    def match_mean(
        self, network: Network, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        """The exponential of a mean logarithm lies below the mean (Duan, 1983). One factor makes up for that."""
        if self.origin is not None and np.isfinite(network.weights).all():
            predicted = self.last_layers[0].predict(network.logits(inputs)[:, 0], ()) - self.origin
            with np.errstate(all="ignore"):
                network.dense_weights()[-1][1] += np.log(
                    weights @ (targets - self.origin) / (weights @ predicted)
                )

    def finished(self, network: Network) -> Network:
        return (
            replace(network, layers=(*network.layers, *self.last_layers))
            if self.last_layers
            else network
        )
