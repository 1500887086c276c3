"""The open-source development model algorithm (Hajipour, Khormuji and Rostami, 2016).

As the ensemble paper restates it (doi:10.1080/08839514.2022.2031820), Eq. 10-12.
"""

from dataclasses import dataclass

import numpy as np
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run, is_better, ranking
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.selection import roulette
from mlprga.evolution.uniform import Uniform

_SCALE_RANGE = 10  # the loudest noise over the quietest


@dataclass(frozen=True)
class ODMA(Algorithm):
    """The best solutions lead: others copy from them, they move by their history, and forks replace the weakest.

    Parameters
    ----------
    copy_rate
        ρ, the chance that a follower takes a gene from its leader.
    leader_share, fork_share
        The shares of the population that lead and that are replaced. The paper gives neither.
    noise
        The largest R, as a share of a gene's range. The paper's R in [−1, 1] is 0.5 for a weight.
    fixed_noise
        True gives every solution that R, as in the paper. Otherwise each draws its own, down to a tenth of it,
        so that some explore while others refine.

    Examples
    --------
    >>> MLPRGAClassifier(algorithm=ODMA(noise=0.1))
    """

    copy_rate: float = 0.35
    leader_share: float = 0.17
    fork_share: float = 0.33
    noise: float = 0.25
    fixed_noise: bool = False

    def __post_init__(self) -> None:
        self._check_between(0, 1, "copy_rate", "noise")
        self._check_between(0, 0.5, "leader_share", "fork_share")

    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> Run:
        return _ODMARun(self, bounds, population, random, toolbox)


def follow(followers: np.ndarray, leaders: np.ndarray, rate: float, random: Uniform) -> np.ndarray:
    """Stage 1, Eq. 10."""
    return followers + (leaders - followers) * (random.random(followers.shape) < rate)


def fork(
    leaders: np.ndarray, noise: float, bounds: Bounds, random: Uniform, fixed_noise: bool = False
) -> np.ndarray:
    """Stage 3, Eq. 12."""
    scales = noise if fixed_noise else noise * _SCALE_RANGE ** -random.random((len(leaders), 1))
    forks = leaders + 2 * scales * (random.random(leaders.shape) - 0.5)
    return bounds.round_at_random(forks.clip(0, 1, out=forks), random)


def develop(
    current: np.ndarray,
    previous: np.ndarray,
    noise: float,
    bounds: Bounds,
    random: Uniform,
    fixed_noise: bool = False,
) -> np.ndarray:
    """Stage 2, Eq. 11: a fork of the midpoint."""
    return fork((current + previous) / 2, noise, bounds, random, fixed_noise)


class _ODMARun(Run):
    def __init__(
        self,
        settings: ODMA,
        bounds: Bounds,
        population: np.ndarray,
        random: Uniform,
        toolbox: Toolbox,
    ) -> None:
        super().__init__(bounds, population, random, toolbox)
        self._n_leaders = max(1, int(settings.leader_share * len(population)))
        self._n_kept = max(
            self._n_leaders, len(population) - round(settings.fork_share * len(population))
        )
        self._previous = population.copy()
        register = self.toolbox.register
        register("select", roulette, random=random)
        register("follow", follow, rate=settings.copy_rate, random=random)
        register(
            "develop",
            develop,
            noise=settings.noise,
            bounds=bounds,
            random=random,
            fixed_noise=settings.fixed_noise,
        )
        register(
            "fork",
            fork,
            noise=settings.noise,
            bounds=bounds,
            random=random,
            fixed_noise=settings.fixed_noise,
        )

    def propose(self) -> np.ndarray:
        self._order = order = ranking(self.losses)
        leading, following = order[: self._n_leaders], order[self._n_leaders : self._n_kept]
        chosen = self.population[
            leading[self.toolbox.select(self.losses[leading, 0], len(order) - len(leading))]
        ]
        developed = self.toolbox.develop(self.population[leading], self._previous[leading])
        followed = self.toolbox.follow(self.population[following], chosen[: len(following)])
        return np.vstack([developed, followed, self.toolbox.fork(chosen[len(following) :])])

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        """A leader moves only to a better place, so the best is never lost. A fork has no past."""
        previous, old_losses = self.population[self._order], self.losses[self._order]
        stays = np.flatnonzero(~is_better(losses[: self._n_leaders], old_losses[: self._n_leaders]))
        genes[stays], losses[stays] = previous[stays], old_losses[stays]
        previous[self._n_kept :] = genes[self._n_kept :]
        self.population, self.losses, self._previous = genes, losses, previous
