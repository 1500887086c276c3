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

# A process costs the cube of its points. Past these numbers it keeps the best, and an even sample of the others.
_MOST_POINTS, _MOST_POINTS_FOR_KERNEL = 160, 80
# Fitting the kernel takes twenty times as long as using it, so that waits until the results have grown by this factor.
_GROWTH = 1.25
_KERNEL_STEPS = 12
# A few dozen points cannot settle a length for each gene. So the kernel's logarithms have a normal prior.
_USUAL_LENGTH, _USUAL_NOISE, _PRIOR_SPREAD = 0.3, 0.05, 1.0


def normal_scores(losses: np.ndarray) -> np.ndarray:
    """Higher is better. Going by ranks, one wild loss bends nothing, and a failure is simply last."""
    ranks = rankdata(np.where(np.isfinite(losses), losses, np.inf))
    return -ndtri((ranks - 0.5) / len(losses))


class Surrogate:
    """Of one objective. Its answers depend on their arguments alone, so a search that is resumed repeats."""

    def __init__(self) -> None:
        self._fitted_on, self._kernel = b"", Kernel

    def upper_bounds(
        self,
        known: np.ndarray,
        losses: np.ndarray,
        pending: np.ndarray,
        asked: np.ndarray,
        optimism: float,
    ) -> np.ndarray:
        """For each row of `asked`, its expected normal score plus `optimism` standard deviations.

        `known` is (individuals × features), oldest first. `pending` ones have no loss yet. They are taken to turn
        out as expected (Ginsbourger et al., 2010), which steers others away from them.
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
        count = min(
            int(np.ceil(_GROWTH ** np.floor(np.log(len(known)) / np.log(_GROWTH)))), len(known)
        )
        points, scores = _sample(known[:count], losses[:count], _MOST_POINTS_FOR_KERNEL)
        if (fitted_on := points.tobytes() + scores.tobytes()) != self._fitted_on:
            lengths = np.full(points.shape[1], _USUAL_LENGTH * points.shape[1] ** 0.5)
            prior = ConstantKernel() * Matern(lengths, (0.02, 100), nu=2.5) + WhiteKernel(
                _USUAL_NOISE, (1e-4, 10)
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                process = GaussianProcessRegressor(prior, optimizer=_most_probable).fit(
                    points, scores
                )
            self._fitted_on, self._kernel = fitted_on, process.kernel_
        return self._kernel


def _sample(known: np.ndarray, losses: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    scores = normal_scores(losses)
    if len(known) <= most:
        return known, scores
    order = np.argsort(-scores, kind="stable")
    kept = np.append(
        order[: most // 2], order[np.linspace(most // 2, len(order) - 1, most // 2).astype(int)]
    )
    return known[kept], scores[kept]


def _most_probable(
    misfit: Callable[..., Any], usual: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, float]:
    """An `optimizer` for scikit-learn's process, which adds a prior around the starting point."""

    def with_prior(theta: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), distance = misfit(theta), (theta - usual) / _PRIOR_SPREAD
        return value + distance @ distance / 2, gradient + distance / _PRIOR_SPREAD

    found = minimize(
        with_prior,
        usual,
        jac=True,
        bounds=bounds,
        method="L-BFGS-B",
        options={"maxfun": _KERNEL_STEPS},
    )
    return found.x, found.fun
