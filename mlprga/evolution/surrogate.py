"""A Gaussian process over past results, which says how promising untried individuals are."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, Matern, WhiteKernel

# A process costs the cube of its points. Past these numbers it keeps the best, and an even sample
# of the others.
_MOST_POINTS = 160
_MOST_POINTS_FOR_KERNEL = 80
# Fitting the kernel takes twenty times as long as using it, so that waits until the results have
# grown by this factor.
_GROWTH = 1.25
_KERNEL_STEPS = 12
# A few dozen points cannot settle a length for each gene. So the kernel's logarithms have a normal
# prior, with a standard deviation of 1, around those of these values.
_USUAL_LENGTH = 0.3
_USUAL_NOISE = 0.05


def normal_scores(losses: np.ndarray) -> np.ndarray:
    """Map losses to the normal quantiles of their ranks, so that higher is better.

    Going by ranks, one wild loss bends nothing, and a failure is simply last.
    """
    ranks = rankdata(np.where(np.isfinite(losses), losses, np.inf))
    return -ndtri((ranks - 0.5) / len(losses))


class Surrogate:
    """A Gaussian process that predicts one objective.

    It caches its kernel, but its answers depend on their arguments alone, so that a resumed search
    repeats the original.
    """

    def __init__(self) -> None:
        self._fitted_on = b""

    def upper_bounds(
        self,
        known: np.ndarray,
        losses: np.ndarray,
        pending: np.ndarray,
        asked: np.ndarray,
        optimism: float,
    ) -> np.ndarray:
        """Return each `asked` row's expected normal score plus `optimism` standard deviations.

        `known` is (individuals × features), oldest first. `pending` ones have no loss yet. They
        are taken to turn out as expected (Ginsbourger et al., 2010), which steers others away.
        """
        process = GaussianProcessRegressor(
            self._kernel_for(known, losses), optimizer=None, copy_X_train=False
        )
        points, scores = _sample(known, losses, _MOST_POINTS)
        process.fit(points, scores)
        if len(pending):
            process.fit(np.vstack([points, pending]), np.append(scores, process.predict(pending)))
        mean, spread = process.predict(asked, return_std=True)
        # The noise of a result is nothing that training one more network would find out.
        return mean + optimism * np.sqrt(np.maximum(spread**2 - process.kernel_.k2.noise_level, 0))

    def _kernel_for(self, known: np.ndarray, losses: np.ndarray) -> Kernel:
        """Return the kernel fitted on the first results, as many as a power of `_GROWTH`."""
        count = int(np.ceil(_GROWTH ** np.floor(np.log(len(known)) / np.log(_GROWTH))))
        points, scores = _sample(known[:count], losses[:count], _MOST_POINTS_FOR_KERNEL)
        fitted_on = points.tobytes() + scores.tobytes()
        if fitted_on != self._fitted_on:
            lengths = np.full(points.shape[1], _USUAL_LENGTH * points.shape[1] ** 0.5)
            signal = ConstantKernel() * Matern(lengths, (0.02, 100), nu=2.5)
            prior = signal + WhiteKernel(_USUAL_NOISE, (1e-4, 10))
            process = GaussianProcessRegressor(prior, optimizer=_most_probable)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                self._kernel = process.fit(points, scores).kernel_
            self._fitted_on = fitted_on
        return self._kernel


def _sample(known: np.ndarray, losses: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `most` points with their normal scores: the best, and an even sample."""
    scores = normal_scores(losses)
    if len(known) <= most:
        return known, scores
    order = np.argsort(-scores, kind="stable")
    others = np.linspace(most // 2, len(order) - 1, most // 2).astype(int)
    kept = np.append(order[: most // 2], order[others])
    return known[kept], scores[kept]


def _most_probable(
    misfit: Callable[..., Any], usual: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, float]:
    """An `optimizer` for scikit-learn's process, which adds a prior around the starting point."""

    def with_prior(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = misfit(theta)
        distance = theta - usual
        return value + distance @ distance / 2, gradient + distance

    found = minimize(
        with_prior,
        usual,
        jac=True,
        bounds=bounds,
        method="L-BFGS-B",
        options={"maxfun": _KERNEL_STEPS},
    )
    return found.x, found.fun
