"""Jobs in, results out: the table goes to the device once, and each shape's members train in a thread."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Self

import numpy as np
from keras import ops

from mlprga.networks.batched.group import Group, Member
from mlprga.networks.batched.programs import Table
from mlprga.networks.batched.shapes import Shape, arrange
from mlprga.networks.engines import Engine
from mlprga.networks.jobs import Job, Known, Trained, undo_target_scale
from mlprga.networks.model import Model
from mlprga.networks.training import Halt

_GROUPS_AT_ONCE = 4  # they compile side by side, and one's bookkeeping hides behind another's steps


class BatchedEngine(Engine):
    """L-BFGS goes to the `cpu` engine: its line search takes each network its own number of passes."""

    def __enter__(self) -> Self:
        matrix, targets, weights = self.problem.matrix, self.problem.targets, self.problem.weights
        arrays = matrix, targets.astype("f4"), weights.astype("f4")
        self._table = Table(*map(ops.convert_to_tensor, arrays))
        self.shapes: set[Shape] = set()
        self._threads = ThreadPoolExecutor(_GROUPS_AT_ONCE)
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._threads.shutdown()

    def warm_up(self, solvers: set[str]) -> None:
        super().warm_up(solvers & {"lbfgs"})

    def run(self, jobs: Sequence[Job], known: Known = lambda job: None) -> Iterator[tuple[Job, Trained]]:
        own, others = ([job for job in jobs if (job.spec.solver == "lbfgs") == side] for side in (False, True))
        members = list(self._threads.map(lambda job: Member.of(self.problem, job), own))
        # Known members are arranged like the rest, so that a resumed search rounds as it would have.
        arranged = arrange([member.demand() for member in members], self.shapes)
        self.shapes.update(arranged)
        results: SimpleQueue[tuple[Job, Trained] | Future[None]] = SimpleQueue()
        for shape, places in arranged.items():
            weights = {members[place]: known(own[place]) for place in places}
            self._threads.submit(self._work, shape, weights, self.halt, results).add_done_callback(results.put)
        yield from super().run(others, known)
        for _ in range(len(members) + len(arranged)):
            if isinstance(result := results.get(), Future):
                result.result()  # raises what stopped the group
            else:
                yield result

    def _work(self, shape: Shape, known: dict[Member, np.ndarray | None], halt: Halt, results: SimpleQueue) -> None:
        group = Group(shape, self.problem, self._table)
        for member, weights in known.items():
            if weights is not None:
                member.network.weights[:] = weights
                results.put(_result(group, member, is_whole=True))
        for member in group.train([member for member, weights in known.items() if weights is None], halt):
            undo_target_scale(member.network, *self.problem.target_scale(member.job.fold))
            results.put(_result(group, member, member.course.is_over))


def _result(group: Group, member: Member, is_whole: bool) -> tuple[Job, Trained]:
    weights = member.network.weights
    predictions = group.predict(member) if is_whole and np.isfinite(weights).all() else None
    return member.job, Trained(Model(member.scaler, member.network), weights, predictions, member.course.epochs_run)
