"""Members taking turns in the lanes of one shape: when one is done, the next takes its lane."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from keras import ops, tree

from mlprga.engines.batched import programs
from mlprga.engines.batched.padding import Settings, copy_back, padded_settings, padded_weights
from mlprga.engines.batched.shapes import MOST_STEPS, Demand, Shape, Size
from mlprga.engines.batched.training_state import NO_ROW, Steps, TrainingState
from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.jobs import Job, as_trained, untrained
from mlprga.engines.targets import TargetScale
from mlprga.engines.training_set import Halt
from mlprga.networks.network import Network, from_logits
from mlprga.tables.encodings.scaling import Scaler

_ROWS_AT_ONCE = 4096  # when predicting


@dataclass(eq=False)
class Trainee:
    job: Job
    scaler: Scaler
    network: Network
    state: TrainingState
    target_scale: TargetScale

    @staticmethod
    def of(dataset: EncodedDataset, job: Job) -> "Trainee":
        if job.spec.solver not in ("sgd", "adam"):
            raise ValueError(
                f"The batched engine does not know the solver {job.spec.solver!r}. Use engine='cpu'."
            )
        state = TrainingState(job.spec, dataset.fold(job.fold).train, job.seed)
        return Trainee(
            job,
            dataset.scaler(job.fold, job.spec),
            untrained(dataset, job),
            state,
            dataset.target_scale(job.fold, job.spec),
        )

    def demand(self) -> Demand:
        state, widths = self.state, self.network.widths
        steps = min(MOST_STEPS, state.steps_an_epoch if state.watches_loss else state.n_steps)
        size = Size(state.watches_loss, steps, state.batch_size, widths[:-1], widths[-1])
        return Demand(size.rounded(), state.n_steps, state.n_steps)


class Group:
    def __init__(
        self,
        shape: Shape,
        dataset: EncodedDataset,
        table: programs.DeviceTable,
        activations: tuple[str, ...],
    ) -> None:
        self._activations = activations
        self._shape, self._dataset, self._table = shape, dataset, table

    def train(self, trainees: list[Trainee], halt: Halt) -> Iterator[Trainee]:
        """Each member once its network holds what it learnt. The longest start first, so that all end together."""
        waiting = sorted(trainees, key=lambda trainee: trainee.state.n_steps)
        seated: dict[int, Trainee] = {}
        if waiting and not halt:
            self._lanes = self._filled_with(waiting[0])
        while (waiting or seated) and not halt:
            for lane in range(self._shape.n_lanes):
                if waiting and lane not in seated:
                    seated[lane] = self._load(lane, waiting.pop())
            self._advance(seated)
            for lane in [lane for lane, trainee in seated.items() if trainee.state.is_over or halt]:
                yield self._unload(lane, seated.pop(lane))
        yield from (self._unload(lane, trainee) for lane, trainee in seated.items())
        yield from waiting

    def predict(self, trainee: Trainee) -> np.ndarray:
        """For the held-out rows of its fold."""
        rows = self._dataset.fold(trainee.job.fold).test
        logits = np.empty((0, self._shape.size.n_outputs))
        if len(rows):
            on_device = tree.map_structure(ops.convert_to_tensor, self._padded(trainee))
            pieces = np.resize(
                rows.astype("i4"), (-(-len(rows) // _ROWS_AT_ONCE), 1, _ROWS_AT_ONCE)
            )
            parts = [
                programs.predictor(self._activations)(self._table.matrix, piece, *on_device)
                for piece in pieces
            ]
            logits = np.hstack([np.asarray(part)[0] for part in parts], dtype=float).T[: len(rows)]
        return from_logits(logits, trainee.network.output)

    def _padded(self, trainee: Trainee) -> tuple[Settings, list[np.ndarray]]:
        (spec, fold, _), size = trainee.job, self._shape.size
        rows = self._dataset.fold(fold).train
        units = (
            trainee.target_scale.mean,
            trainee.target_scale.spread,
            self._dataset.weights[rows].mean(),
        )
        settings = padded_settings(
            as_trained(spec, trainee.network), trainee.scaler, len(rows), units, size
        )
        return settings, padded_weights(trainee.network, size)

    def _filled_with(self, trainee: Trainee) -> programs.Lanes:
        """A lane that is never given rows may hold anything."""
        settings, weights = tree.map_structure(
            lambda array: ops.convert_to_tensor(array.repeat(self._shape.n_lanes, axis=0)),
            self._padded(trainee),
        )
        return programs.Lanes(settings, programs.Learnt(weights, weights, weights))

    def _load(self, lane: int, trainee: Trainee) -> Trainee:
        self._lanes = programs.load(self._lanes, np.array(lane, "i4"), *self._padded(trainee))
        return trainee

    def _unload(self, lane: int, trainee: Trainee) -> Trainee:
        weights = programs.unload(self._lanes.learnt.weights, np.array(lane, "i4"))
        copy_back([np.asarray(array) for array in weights], trainee.network)
        trainee.state.release()
        if trainee.state.diverged:
            trainee.network.weights[0] = np.nan
        return trainee

    def _advance(self, seated: dict[int, Trainee]) -> None:
        size, n_lanes = self._shape
        numbers = (np.zeros((size.steps, n_lanes), dtype) for dtype in ("f4", "f4", "i4"))
        steps = Steps(np.full((size.steps, n_lanes, size.batch), NO_ROW, "i4"), *numbers)
        for lane, trainee in seated.items():
            for every, own in zip(steps, trainee.state.next_steps(size.steps), strict=True):
                every[:, lane][tuple(map(slice, own.shape))] = own
        advance = programs.trainer(trainee.network.output, self._activations)
        learnt, losses = advance(self._table, self._lanes, steps)
        self._lanes = self._lanes._replace(learnt=learnt)
        for trainee in seated.values():
            trainee.state.look_ahead(size.steps)
        losses = np.asarray(losses)
        for lane, trainee in seated.items():
            trainee.state.report(losses[:, lane])
