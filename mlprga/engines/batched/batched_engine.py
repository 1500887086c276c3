"""Jobs in, results out: the table goes to the device once, and each shape's members train in a thread."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue

import numpy as np
from keras import ops

from mlprga.engines.batched.group import Group, Trainee
from mlprga.engines.batched.programs import DeviceTable
from mlprga.engines.batched.shapes import Shape, arrange
from mlprga.engines.engine import Engine
from mlprga.engines.jobs import Job, Known, Trained
from mlprga.engines.training_set import Halt
from mlprga.networks.model import Model

_GROUPS_AT_ONCE = 4  # they compile side by side, and one's bookkeeping hides behind another's steps


class BatchedEngine(Engine):
    """Some jobs go to the `cpu` engine: see `_needs_cpu`."""

    def _start(self, stack: ExitStack) -> None:
        matrix, targets, weights = self.dataset.matrix, self.dataset.targets, self.dataset.weights
        arrays = matrix, targets.astype("f4"), weights.astype("f4")
        self._table = DeviceTable(*map(ops.convert_to_tensor, arrays))
        self.shapes: set[Shape] = set()
        self._activations: tuple[
            str, ...
        ] = ()  # all so far, so that a program serves later generations too
        self._threads = stack.enter_context(
            ThreadPoolExecutor(_GROUPS_AT_ONCE)
        )  # left last, after the halt
        super()._start(stack)

    def warm_up(self, solvers: set[str]) -> None:
        super().warm_up(solvers & {"lbfgs"})

    def run(
        self, jobs: Sequence[Job], known: Known = lambda job: None
    ) -> Iterator[tuple[Job, Trained]]:
        own, others = (
            [job for job in jobs if self._needs_cpu(job) == side] for side in (False, True)
        )
        trainees = list(self._threads.map(lambda job: Trainee.of(self.dataset, job), own))
        # Known members are arranged like the rest, so that a resumed search rounds as it would have.
        arranged = arrange([trainee.demand() for trainee in trainees], self.shapes)
        self.shapes.update(arranged)
        self._activations = tuple(
            sorted({*self._activations, *(job.spec.activation for job in own)})
        )
        results: SimpleQueue[tuple[Job, Trained] | Future[None]] = SimpleQueue()
        for shape, places in arranged.items():
            weights = {trainees[place]: known(own[place]) for place in places}
            self._threads.submit(self._work, shape, weights, self.halt, results).add_done_callback(
                results.put
            )
        yield from super().run(others, known)
        for _ in range(len(trainees) + len(arranged)):
            if isinstance(result := results.get(), Future):
                result.result()  # raises what stopped the group
            else:
                yield result

    def _needs_cpu(self, job: Job) -> bool:
        """L-BFGS's line search takes each network its own number of passes. And the device holds just one table,
        of one target."""
        is_one_table = self.dataset.target_encoder is None and self.dataset.n_targets == 1
        return job.spec.solver == "lbfgs" or job.spec.log_target or not is_one_table

    def _work(
        self,
        shape: Shape,
        known: dict[Trainee, np.ndarray | None],
        halt: Halt,
        results: SimpleQueue,
    ) -> None:
        group = Group(shape, self.dataset, self._table, self._activations)
        for trainee, weights in known.items():
            if weights is not None:
                trainee.network.weights[:] = weights
                results.put(_result(group, trainee, is_whole=True))
        for trainee in group.train(
            [trainee for trainee, weights in known.items() if weights is None], halt
        ):
            trainee.target_scale.undo(trainee.network)
            results.put(_result(group, trainee, trainee.state.is_over))


def _result(group: Group, trainee: Trainee, is_whole: bool) -> tuple[Job, Trained]:
    weights = trainee.network.weights
    predictions = group.predict(trainee) if is_whole and np.isfinite(weights).all() else None
    for layer in trainee.target_scale.last_layers:
        predictions = None if predictions is None else layer.predict(predictions, ())
    model = Model(trainee.scaler, trainee.target_scale.finished(trainee.network))
    return trainee.job, Trained(model, weights, predictions, trainee.state.epochs_run)
