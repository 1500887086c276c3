"""How a network learns a numeric target, and how its output gets back to that target."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from mlprga.networks.layers import Exponential, Floor, Layer
from mlprga.networks.network import Network
from mlprga.tables.columns.labels import is_skewed

# In standard deviations from the mean. No prediction comes near a zero that is farther.
_FARTHEST_ZERO = 20
_FAR_FLOOR = 100  # in standard deviations; a lower one would cost Keras digits
_ROUNDING = 1e-5  # of a standardised value in float32
# Of the median. A smaller value is as good as zero, and its logarithm would be an outlier.
_LEAST_SHARE = 1e-3
_LEAST_RATE = 1e-6  # of the mean rate


class TargetScale(NamedTuple):
    """The map between a dataset's targets and what a network learns, fitted on a fold's rows.

    A network learns the target, or its logarithm, standardised by `mean` and `spread`. After
    training, `undo` folds those two into its weights, and `finished` adds the `last_layers`. All
    numbers are in the units of the dataset's targets, which are themselves standardised.
    """

    mean: Any = 0.0  # for several targets, this and the next are arrays
    spread: Any = 1.0
    origin: float | None = None  # if it learns the logarithm of the target's distance above this
    last_layers: tuple[Layer, ...] = ()
    is_rate: bool = False  # it learns the logarithm of the target's mean, by the Poisson deviance
    loss_factor: float = 1.0

    @classmethod
    def fit(cls, targets: np.ndarray, zero: Any, wants_log: bool) -> "TargetScale":
        """Fit the scale of one target. `zero` is where the user's 0 lies among these values.

        Only a target that is never below zero can be learnt as its logarithm. Such a target also
        gets a floor, so that no prediction is below zero.
        """
        sizes = targets - zero
        origin = None
        layers: list[Layer] = []
        if sizes.min() > -_ROUNDING and sizes.max() > _ROUNDING:
            if wants_log:
                median = np.median(sizes[sizes > _ROUNDING])
                has_zeros = sizes.min() < max(_LEAST_SHARE * median, _ROUNDING)
                origin = float(zero - median / 4 if has_zeros else zero)
                # A row unlike any in training could otherwise get an answer of any size.
                highest = float(np.log(2 * (targets.max() - origin)))
                layers.append(Exponential(highest=highest, offset=origin))
            if targets.mean() - zero < _FARTHEST_ZERO * targets.std():
                lowest = sizes.min() / 2 if is_skewed(sizes) else 0
                layers.append(Floor(float(zero + max(lowest, _ROUNDING))))
        learnt = targets if origin is None else np.log(targets - origin)
        return cls(float(learnt.mean()), float(learnt.std()) or 1.0, origin, tuple(layers))

    @classmethod
    def fit_each(cls, targets: np.ndarray, zeros: Any) -> "TargetScale":
        """Fit the scale of several targets, none of which is learnt as its logarithm.

        One layer holds all their floors, so a target that needs none gets one far below it.
        """
        scales = [
            cls.fit(column, zero, wants_log=False)
            for column, zero in zip(targets.T, zeros, strict=True)
        ]
        floors = (targets.min(axis=0) - _FAR_FLOOR).tolist()
        for place, scale in enumerate(scales):
            if scale.last_layers:
                floors[place] = cast(Floor, scale.last_layers[0]).lowest
        has_floor = any(scale.last_layers for scale in scales)
        return cls(
            mean=np.array([scale.mean for scale in scales]),
            spread=np.array([scale.spread for scale in scales]),
            last_layers=(Floor(tuple(floors)),) if has_floor else (),
        )

    @classmethod
    def fit_rates(cls, rates: np.ndarray, exposure: np.ndarray) -> "TargetScale":
        """Fit the scale of one or several rates. An output of zero stands for their mean.

        The loss is scaled so that its slope is as noisy as for a standardised target. A penalty
        then weighs as much against it, whether the counts are mostly 0 or in the thousands.
        """
        means = np.maximum(np.average(rates, axis=0, weights=exposure), _LEAST_RATE)
        noise = np.std((rates / means - 1).T * exposure / exposure.mean())
        highest = float(np.log(2 * max(rates.max(), 1)))
        return cls(
            mean=np.log(means),
            origin=0.0,
            last_layers=(Exponential(highest=highest, offset=0.0), Floor(_LEAST_RATE)),
            is_rate=True,
            loss_factor=1 / float(noise) if noise > _ROUNDING else 1.0,
        )

    def to_learn(self, targets: np.ndarray) -> np.ndarray:
        """Return the values that the network is trained to give for these targets."""
        if self.is_rate:
            return targets / np.exp(self.mean)
        with np.errstate(all="ignore"):  # for rows of other folds, which are not read
            learnt = targets if self.origin is None else np.log(targets - self.origin)
            return (learnt - self.mean) / self.spread

    def undo(self, network: Network) -> None:
        """Fold `mean` and `spread` into a trained regressor's last weights, in place."""
        if network.output == "identity":
            kernel, biases = network.dense_weights()[-1]
            with np.errstate(all="ignore"):  # it may have diverged
                kernel *= self.spread
                biases[:] = biases * self.spread + self.mean

    def match_mean(
        self, network: Network, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        """Shift the last bias of a network that learnt a logarithm, so that its mean is right.

        The exponential of a mean logarithm lies below the mean (Duan, 1983). One factor, measured
        on these rows, makes up for that.
        """
        if self.origin is not None and np.isfinite(network.weights).all():
            logarithms = network.logits(inputs)
            predicted = self.last_layers[0].predict([logarithms], ()) - self.origin
            with np.errstate(all="ignore"):
                factor = weights @ (targets - self.origin) / (weights @ predicted)
                network.dense_weights()[-1][1] += np.log(np.maximum(factor, _LEAST_RATE))

    def finished(self, network: Network) -> Network:
        """Return the network with the `last_layers` after its own, and the very same weights."""
        if not self.last_layers:
            return network
        return replace(network, layers=(*network.layers, *self.last_layers))
