"""The engine itself: it puts the table on the device once, and trains each group in a thread."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue

import numpy as np
from keras import ops

from mlprga.engines.batched.group import LaneGroup, PreparedJob, prepare
from mlprga.engines.batched.programs import DeviceTable
from mlprga.engines.batched.shapes import ProgramShape, arrange
from mlprga.engines.engine import Engine
from mlprga.engines.jobs import Job, Known, Trained
from mlprga.engines.training_set import Halt

_GROUPS_AT_ONCE = 4  # they compile side by side, and one's bookkeeping hides behind another's steps


class BatchedEngine(Engine):
    """Trains many networks at once on one device. Some jobs go to `cpu`: see `_needs_cpu`."""

    def _start(self, stack: ExitStack) -> None:
        self._table = DeviceTable(
            matrix=ops.convert_to_tensor(self.dataset.matrix),
            targets=ops.convert_to_tensor(self.dataset.targets.astype("f4")),
            weights=ops.convert_to_tensor(self.dataset.weights.astype("f4")),
        )
        # Both grow with every generation, so that a compiled program serves the later ones too.
        self._shapes: set[ProgramShape] = set()
        self._activations: set[str] = set()
        # Entered first, so that the threads are waited for only after the halt has been set.
        self._threads = stack.enter_context(ThreadPoolExecutor(_GROUPS_AT_ONCE))
        super()._start(stack)

    def warm_up(self, solvers: set[str]) -> None:
        super().warm_up(solvers & {"lbfgs"})

    def run(
        self, jobs: Sequence[Job], known: Known = lambda job: None
    ) -> Iterator[tuple[Job, Trained]]:
        """Yield each job with its result, in the order in which they finish."""
        on_device = [job for job in jobs if not self._needs_cpu(job)]
        prepared = list(self._threads.map(partial(prepare, self.dataset), on_device))
        # Known jobs are arranged like the rest, so that a resumed search rounds as it would have.
        arranged = arrange([each.workload() for each in prepared], self._shapes)
        self._shapes.update(arranged)
        self._activations.update(job.spec.activation for job in on_device)
        results: SimpleQueue[tuple[Job, Trained] | Future[None]] = SimpleQueue()
        for shape, places in arranged.items():
            group = LaneGroup(shape, self.dataset, self._table, tuple(sorted(self._activations)))
            weights = {prepared[place]: known(on_device[place]) for place in places}
            future = self._threads.submit(_run_group, group, weights, self.halt, results)
            future.add_done_callback(results.put)
        yield from super().run([job for job in jobs if self._needs_cpu(job)], known)
        for _ in range(len(prepared) + len(arranged)):
            result = results.get()
            if isinstance(result, Future):
                result.result()  # raises what stopped the group
            else:
                yield result

    def _needs_cpu(self, job: Job) -> bool:
        """Return whether a job cannot train beside others on the device.

        L-BFGS's line search takes a different number of passes for each network. And the device
        holds just one table with one target, so no fold may have inputs or a target of its own.
        """
        is_one_table = self.dataset.target_encoder is None and self.dataset.n_targets == 1
        learns_logarithm = job.spec.log_target or self.dataset.has_rates
        return job.spec.solver == "lbfgs" or learns_logarithm or not is_one_table


def _run_group(
    group: LaneGroup, known: dict[PreparedJob, np.ndarray | None], halt: Halt, results: SimpleQueue
) -> None:
    """Put a result in the queue for each job, training those whose weights are not `known`."""
    for each, weights in known.items():
        if weights is not None:
            each.network.weights[:] = weights
            results.put((each.job, group.result(each, is_finished=True)))
    for each in group.train([each for each in known if known[each] is None], halt):
        each.target_scale.undo(each.network)
        results.put((each.job, group.result(each, is_finished=each.state.is_over)))
