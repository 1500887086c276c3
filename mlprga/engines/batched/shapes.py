"""Which networks train in the same compiled program.

Padding wastes arithmetic, and every new shape of program takes seconds to compile. The choice goes
by counted costs and never by the clock, so the same jobs are always grouped in the same way.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache, reduce
from heapq import heappop, heappush
from itertools import combinations, zip_longest
from typing import NamedTuple

from mlprga.networks.spec import count_weights

MOST_STEPS = 64  # in one call: enough to hide its cost, and few enough to stop promptly
MOST_BYTES = 2**30  # of one group; networks that do not fit wait for a lane
_LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)

# Rough figures for a GPU.
_SECONDS_TO_COMPILE = 2.0
_SECONDS_TO_LAUNCH_A_LAYER = 30e-6
_BYTES_A_SECOND = 1e12

_Places = tuple[int, ...]  # of a group's jobs in the list of all jobs


class LaneSize(NamedTuple):
    """The room that a network needs, or that a lane has."""

    watches_loss: bool  # whether it stops at the end of each epoch, for its schedule
    steps: int  # in one call to the device
    batch: int
    widths: tuple[int, ...]  # of the inputs and the hidden layers
    n_outputs: int
    n_mixed: int = 0  # the scaler's mixed columns
    n_embedded: int = 0  # the outputs of a `ColumnEmbedding`

    def rounded(self) -> "LaneSize":
        """Return the size with its widths rounded up, so that similar networks get equal ones."""
        return self._replace(
            widths=tuple(map(_rounded_up, self.widths)),
            n_mixed=_rounded_up(self.n_mixed),
            n_embedded=_rounded_up(self.n_embedded),
        )

    def joined(self, other: "LaneSize") -> "LaneSize":
        """Return the smallest size that holds both."""
        return LaneSize(
            watches_loss=self.watches_loss or other.watches_loss,
            steps=max(self.steps, other.steps),
            batch=max(self.batch, other.batch),
            widths=tuple(map(max, zip_longest(self.widths, other.widths, fillvalue=0))),
            n_outputs=self.n_outputs,
            n_mixed=max(self.n_mixed, other.n_mixed),
            n_embedded=max(self.n_embedded, other.n_embedded),
        )

    def n_bytes(self) -> int:
        """Estimate the memory that one step of one lane moves. What the lane holds is less."""
        units = 3 * self.widths[0] + 8 * (sum(self.widths[1:]) + self.n_outputs) + self.steps
        n_weights = count_weights((*self.widths, self.n_outputs)) + self.widths[0] * self.n_embedded
        return 4 * (10 * n_weights + self.batch * units)


def _rounded_up(width: int) -> int:
    return width + -width % (16 if width <= 32 else 64)


class ProgramShape(NamedTuple):
    """The shapes of the arrays that one program is compiled for."""

    size: LaneSize
    n_lanes: int


class Workload(NamedTuple):
    """The room and the steps that one network needs, or several together."""

    size: LaneSize
    total_steps: int
    most_steps: int  # of any one network

    def joined(self, other: "Workload") -> "Workload":
        """Return the workload of both together."""
        return Workload(
            size=self.size.joined(other.size),
            total_steps=self.total_steps + other.total_steps,
            most_steps=max(self.most_steps, other.most_steps),
        )

    def seconds(self, shape: ProgramShape) -> float:
        """Estimate how long the training takes in a program of this shape."""
        launching = _SECONDS_TO_LAUNCH_A_LAYER * len(shape.size.widths)
        moving = shape.n_lanes * shape.size.n_bytes() / _BYTES_A_SECOND
        return (launching + moving) * max(self.most_steps, self.total_steps / shape.n_lanes)


def arrange(
    workloads: Sequence[Workload], compiled: Collection[ProgramShape]
) -> dict[ProgramShape, list[int]]:
    """Return the programs to run, each with the places of its jobs in `workloads`.

    The shapes in `compiled` cost no time to compile again.
    """
    cheapest = cache(lambda workload: _cheapest(workload, compiled))
    by_size: dict[LaneSize, list[int]] = {}
    for place, workload in enumerate(workloads):
        by_size.setdefault(workload.size, []).append(place)
    groups = {
        tuple(places): reduce(Workload.joined, [workloads[place] for place in places])
        for places in by_size.values()
    }
    _merge(groups, seconds=lambda workload: cheapest(workload)[0])
    arranged: dict[ProgramShape, list[int]] = {}
    for places, workload in groups.items():
        arranged.setdefault(cheapest(workload)[1], []).extend(places)
    return arranged


def _merge(groups: dict[_Places, Workload], seconds: Callable[[Workload], float]) -> None:
    """Merge, in place, the two groups that save most time by it, for as long as any two do."""

    def merger(a: _Places, b: _Places) -> tuple[float, _Places, _Places]:
        """Its first item is the change in time, so the heap gives the best merger first."""
        return seconds(groups[a].joined(groups[b])) - seconds(groups[a]) - seconds(groups[b]), a, b

    heap = sorted(merger(a, b) for a, b in combinations(groups, 2))
    while heap and heap[0][0] < 0:
        _, a, b = heappop(heap)
        if a in groups and b in groups:
            groups[a + b] = groups.pop(a).joined(groups.pop(b))
            for other in list(groups)[:-1]:
                heappush(heap, merger(other, a + b))


def _cheapest(workload: Workload, compiled: Collection[ProgramShape]) -> tuple[float, ProgramShape]:
    """Return the least time that a workload can take, with compiling, and the shape for that.

    A new shape is priced lower if it holds all earlier ones too. Otherwise each generation would
    compile one of its own.
    """
    size = workload.size
    prices = {shape: 0.0 for shape in compiled if shape.size.joined(size) == shape.size}
    roomy = reduce(LaneSize.joined, (shape.size for shape in compiled), size)
    for new_size, price in ((roomy, _SECONDS_TO_COMPILE), (size, 3 * _SECONDS_TO_COMPILE)):
        for n_lanes in _LANE_COUNTS:
            if n_lanes == 1 or n_lanes * new_size.n_bytes() <= MOST_BYTES:
                prices.setdefault(ProgramShape(new_size, n_lanes), price)
    return min((price + workload.seconds(shape), shape) for shape, price in prices.items())
