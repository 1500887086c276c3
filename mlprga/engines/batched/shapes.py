"""Which networks share a compiled program. Padding wastes arithmetic, and every new shape takes seconds to compile.

The choice goes by counted costs and never by the clock, so the same jobs are always grouped in the same way.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache, reduce
from heapq import heappop, heappush
from itertools import combinations, zip_longest
from typing import NamedTuple

from mlprga.networks.spec import count_weights

MOST_STEPS = 64  # in one call: enough to hide its cost, and few enough to stop promptly
MOST_BYTES = 2**30  # of one group; members that do not fit wait for a lane
_LANES = (1, 2, 4, 8, 16, 32, 64, 128)
_COMPILING, _LAUNCHING_A_LAYER, _BYTES_A_SECOND = 2.0, 30e-6, 1e12  # rough, for a GPU

Trainees = tuple[int, ...]


class Size(NamedTuple):
    """The room that a member needs, or that a lane has."""

    watches_loss: bool
    steps: int
    batch: int
    widths: tuple[int, ...]  # inputs and hidden layers
    n_outputs: int

    def rounded(self) -> "Size":
        """With some room to spare, so that like members are equal."""
        steps = [16 if width <= 32 else 64 for width in self.widths]
        return self._replace(
            widths=tuple(-(-a // step) * step for a, step in zip(self.widths, steps, strict=True))
        )

    def joined(self, other: "Size") -> "Size":
        widths = tuple(map(max, zip_longest(self.widths, other.widths, fillvalue=0)))
        steps, batch = max(self.steps, other.steps), max(self.batch, other.batch)
        return Size(self.watches_loss or other.watches_loss, steps, batch, widths, self.n_outputs)

    def n_bytes(self) -> int:
        """Roughly what a step moves; what the lane holds is less."""
        units = 3 * self.widths[0] + 8 * (sum(self.widths[1:]) + self.n_outputs) + self.steps
        return 4 * (10 * count_weights((*self.widths, self.n_outputs)) + self.batch * units)


class Shape(NamedTuple):
    size: Size
    n_lanes: int


class Demand(NamedTuple):
    """Of one member, or of several."""

    size: Size
    total_steps: int
    most_steps: int

    def joined(self, other: "Demand") -> "Demand":
        most = max(self.most_steps, other.most_steps)
        return Demand(self.size.joined(other.size), self.total_steps + other.total_steps, most)

    def seconds(self, shape: Shape) -> float:
        step = (
            _LAUNCHING_A_LAYER * len(shape.size.widths)
            + shape.n_lanes * shape.size.n_bytes() / _BYTES_A_SECOND
        )
        return step * max(self.most_steps, self.total_steps / shape.n_lanes)


def arrange(demands: Sequence[Demand], compiled: Collection[Shape]) -> dict[Shape, list[int]]:
    """Each shape with its members. From a group per size, the two that gain most by sharing join, while any gain."""
    cheapest = cache(lambda demand: _cheapest(demand, compiled))
    by_size: dict[Size, list[int]] = {}
    for trainee, demand in enumerate(demands):
        by_size.setdefault(demand.size, []).append(trainee)
    groups = {
        tuple(trainees): reduce(Demand.joined, [demands[i] for i in trainees])
        for trainees in by_size.values()
    }
    arranged: dict[Shape, list[int]] = {}
    for trainees, demand in _merged(groups, lambda demand: cheapest(demand)[0]).items():
        arranged.setdefault(cheapest(demand)[1], []).extend(trainees)
    return arranged


def _merged(
    groups: dict[Trainees, Demand], seconds: Callable[[Demand], float]
) -> dict[Trainees, Demand]:
    def offer(a: Trainees, b: Trainees) -> tuple[float, Trainees, Trainees]:
        return seconds(groups[a].joined(groups[b])) - seconds(groups[a]) - seconds(groups[b]), a, b

    offers = sorted(offer(a, b) for a, b in combinations(groups, 2))  # which is a heap
    while offers and offers[0][0] < 0:
        _, a, b = heappop(offers)
        if a in groups and b in groups:
            groups[a + b] = groups.pop(a).joined(groups.pop(b))
            for other in list(groups)[:-1]:
                heappush(offers, offer(other, a + b))
    return groups


def _cheapest(demand: Demand, compiled: Collection[Shape]) -> tuple[float, Shape]:
    """After the first, a new shape is drawn to hold all earlier ones too, or each generation would compile."""
    prices = {shape: 0.0 for shape in compiled if shape.size.joined(demand.size) == shape.size}
    roomy = reduce(Size.joined, (shape.size for shape in compiled), demand.size)
    for size, price in ((roomy, _COMPILING), (demand.size, 3 * _COMPILING)):
        for n_lanes in _LANES:
            if n_lanes == 1 or n_lanes * size.n_bytes() <= MOST_BYTES:
                prices.setdefault(Shape(size, n_lanes), price)
    return min((price + demand.seconds(shape), shape) for shape, price in prices.items())
