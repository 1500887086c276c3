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

_SCALE_RANGE = 10  # the largest noise that a solution can draw, over the smallest


@dataclass(frozen=True)
class ODMA(Algorithm):
    """The open-source development model algorithm, in which the best solutions lead.

    Leaders move by their own history, followers copy genes from them, and noisy copies of leaders
    (forks) replace the weakest solutions.

    Parameters
    ----------
    copy_rate
        ρ, the chance that a follower takes a gene from its leader.
    leader_share, fork_share
        The shares of the population that lead and that are replaced. The paper gives neither.
    noise
        The largest R, as a share of a gene's range. The paper's R in [−1, 1] is 0.5 for a weight.
    fixed_noise
        True gives every solution that R, as in the paper. Otherwise each draws its own, down to a
        tenth of it, so that some explore while others refine.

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
        noise = {"noise": self.noise, "fixed_noise": self.fixed_noise}
        toolbox.register("select", roulette, random=random)
        toolbox.register("follow", follow, rate=self.copy_rate, random=random)
        toolbox.register("develop", develop, bounds=bounds, random=random, **noise)
        toolbox.register("fork", fork, bounds=bounds, random=random, **noise)
        return _ODMARun(self, bounds, population, random, toolbox)


def follow(followers: np.ndarray, leaders: np.ndarray, rate: float, random: Uniform) -> np.ndarray:
    """Return followers that take each gene from their leader with a chance of `rate` (Eq. 10)."""
    return followers + (leaders - followers) * (random.random(followers.shape) < rate)


def fork(
    leaders: np.ndarray, noise: float, bounds: Bounds, random: Uniform, fixed_noise: bool = False
) -> np.ndarray:
    """Return copies of the leaders with uniform noise on every gene (Eq. 12)."""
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
    """Return a fork of the midpoint between each leader's last two positions (Eq. 11)."""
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
        n_forks = round(settings.fork_share * len(population))
        self._n_kept = max(self._n_leaders, len(population) - n_forks)
        self._previous = population.copy()

    def propose(self) -> np.ndarray:
        self._order = ranking(self.losses)
        leaders = self._order[: self._n_leaders]
        followers = self._order[self._n_leaders : self._n_kept]
        # Every other solution draws a leader: the followers to copy from, and the rest to fork.
        drawn = self.toolbox.select(self.losses[leaders, 0], len(self._order) - len(leaders))
        their_leaders = self.population[leaders[drawn]]
        developed = self.toolbox.develop(self.population[leaders], self._previous[leaders])
        followed = self.toolbox.follow(self.population[followers], their_leaders[: len(followers)])
        return np.vstack([developed, followed, self.toolbox.fork(their_leaders[len(followers) :])])

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self._previous = self.population[self._order]
        # A leader moves only to a better place, so the best is never lost.
        leader_losses = self.losses[self._order[: self._n_leaders]]
        stays = np.flatnonzero(~is_better(losses[: self._n_leaders], leader_losses))
        genes[stays] = self._previous[stays]
        losses[stays] = leader_losses[stays]
        self._previous[self._n_kept :] = genes[self._n_kept :]  # a fork has no past
        self.population = genes
        self.losses = losses
