"""Networks taking turns in the lanes of one program: when one is done, the next takes its lane."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from keras import ops, tree

from mlprga.engines.batched import programs
from mlprga.engines.batched.padding import (
    LaneSettings,
    LaneWeights,
    copy_back,
    padded_settings,
    padded_weights,
)
from mlprga.engines.batched.shapes import MOST_STEPS, LaneSize, ProgramShape, Workload
from mlprga.engines.batched.supported import check_supported
from mlprga.engines.batched.training_state import NO_ROW, StepInputs, TrainingState
from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.embedding import embedding_for, factored, multiply_out
from mlprga.engines.jobs import Job, Trained, as_trained, untrained
from mlprga.engines.targets import TargetScale
from mlprga.engines.training_set import Halt
from mlprga.networks.model import Model
from mlprga.networks.network import Network, from_logits
from mlprga.tables.encodings.scaling import Scaler

_ROWS_AT_ONCE = 4096  # when predicting


@dataclass(eq=False)
class PreparedJob:
    """A job with its network, the scaling of its inputs and target, and how far it has trained."""

    job: Job
    scaler: Scaler
    network: Network
    learner: Network  # what is trained in its place: see `factored`
    state: TrainingState
    target_scale: TargetScale

    def workload(self) -> Workload:
        """Return the room and the number of steps that the job needs."""
        state = self.state
        steps_at_once = state.steps_an_epoch if state.watches_loss else state.n_steps
        spec = self.job.spec
        size = LaneSize(
            watches_loss=state.watches_loss,
            steps=min(MOST_STEPS, steps_at_once),
            batch=state.batch_size,
            widths=self.network.widths[:-1],
            n_outputs=self.network.widths[-1],
            n_mixed=self.scaler.n_mixed,
            n_embedded=embedding_for(spec, self.scaler).units if spec.embedding_size else 0,
        )
        return Workload(size.rounded(), total_steps=state.n_steps, most_steps=state.n_steps)


def prepare(dataset: EncodedDataset, job: Job) -> PreparedJob:
    """Make a job's untrained network, or raise a ValueError if this engine cannot train it."""
    network = untrained(dataset, job)
    check_supported(network, job.spec)
    scaler = dataset.scaler(job.fold, job.spec)
    return PreparedJob(
        job=job,
        scaler=scaler,
        network=network,
        learner=factored(network, job.spec, scaler, job.seed),
        state=TrainingState(job.spec, dataset.fold(job.fold).train, job.seed),
        target_scale=dataset.target_scale(job.fold, job.spec),
    )


@dataclass(eq=False)
class LaneGroup:
    """The lanes of one compiled program. `activations` are all those that its jobs may have."""

    shape: ProgramShape
    dataset: EncodedDataset
    table: programs.DeviceTable
    activations: tuple[str, ...]

    def train(self, jobs: list[PreparedJob], halt: Halt) -> Iterator[PreparedJob]:
        """Yield each job once its network holds what it has learnt, also after a halt.

        The longest start first, so that all end together.
        """
        waiting = sorted(jobs, key=lambda each: each.state.n_steps)
        running: dict[int, PreparedJob] = {}  # by lane
        if waiting and not halt:
            self._lanes = self._filled_with(waiting[0])
        while (waiting or running) and not halt:
            for lane in range(self.shape.n_lanes):
                if waiting and lane not in running:
                    running[lane] = waiting.pop()
                    self._lanes = programs.load(
                        self._lanes, np.array(lane, "i4"), *self._padded(running[lane])
                    )
            self._advance(running)
            for lane in [lane for lane in running if running[lane].state.is_over]:
                yield self._unload(lane, running.pop(lane))
        yield from (self._unload(lane, each) for lane, each in running.items())
        yield from waiting

    def result(self, prepared: PreparedJob, is_finished: bool) -> Trained:
        """Return a job's model, with held-out predictions unless it was halted or diverged."""
        weights = prepared.network.weights
        predictions = None
        if is_finished and np.isfinite(weights).all():
            predictions = from_logits(self._held_out_logits(prepared), prepared.network.output)
            for layer in prepared.target_scale.last_layers:
                predictions = layer.predict([predictions], ())
        model = Model(prepared.scaler, prepared.target_scale.finished(prepared.network))
        return Trained(model, weights, predictions, prepared.state.epochs_run)

    def _held_out_logits(self, prepared: PreparedJob) -> np.ndarray:
        rows = self.dataset.fold(prepared.job.fold).test.astype("i4")
        if not len(rows):
            return np.empty((0, self.shape.size.n_outputs))
        # Only the plain network has the target's scale, or the weights from a checkpoint.
        job = prepared.job._replace(spec=replace(prepared.job.spec, embedding_size=0))
        plain = self._padded(replace(prepared, job=job, learner=prepared.network))
        settings, weights = tree.map_structure(ops.convert_to_tensor, plain)
        predict = programs.predictor(self.activations)
        # Rows repeat to fill the last batch, since a batch of another size would compile again.
        batches = np.resize(rows, (-(-len(rows) // _ROWS_AT_ONCE), 1, _ROWS_AT_ONCE))
        logits = [
            np.asarray(predict(self.table.matrix, each, settings, weights))[0] for each in batches
        ]
        return np.hstack(logits, dtype=float).T[: len(rows)]

    def _padded(self, prepared: PreparedJob) -> tuple[LaneSettings, LaneWeights]:
        settings = padded_settings(
            spec=as_trained(prepared.job.spec, prepared.network),
            scaler=prepared.scaler,
            target_scale=prepared.target_scale,
            row_weights=self.dataset.weights[self.dataset.fold(prepared.job.fold).train],
            size=self.shape.size,
        )
        return settings, padded_weights(prepared.learner, self.shape.size)

    def _filled_with(self, prepared: PreparedJob) -> programs.Lanes:
        """Return lanes that all hold this job. A lane that is never given rows may hold any."""
        settings, weights = tree.map_structure(
            lambda array: ops.convert_to_tensor(array.repeat(self.shape.n_lanes, axis=0)),
            self._padded(prepared),
        )
        return programs.Lanes(settings, programs.LaneVariables(weights, weights, weights))

    def _unload(self, lane: int, prepared: PreparedJob) -> PreparedJob:
        weights = programs.unload(self._lanes.variables.weights, np.array(lane, "i4"))
        copy_back([np.asarray(array) for array in weights], prepared.learner)
        multiply_out(prepared.learner, prepared.network)
        prepared.state.release()
        if prepared.state.diverged:
            prepared.network.weights[0] = np.nan
        return prepared

    def _advance(self, running: dict[int, PreparedJob]) -> None:
        """Take every running job through its next steps, in one call to the device."""
        size, n_lanes = self.shape
        steps = StepInputs(
            rows=np.full((size.steps, n_lanes, size.batch), NO_ROW, "i4"),
            rates=np.zeros((size.steps, n_lanes), "f4"),
            adam_rates=np.zeros((size.steps, n_lanes), "f4"),
            dropout_keys=np.zeros((size.steps, n_lanes), "i4"),
        )
        for lane, each in running.items():
            for of_all, own in zip(steps, each.state.next_steps(size.steps), strict=True):
                of_all[:, lane][tuple(map(slice, own.shape))] = own
        advance = programs.trainer(each.network.output, self.activations)  # all have one output
        variables, losses = advance(self.table, self._lanes, steps)
        self._lanes = self._lanes._replace(variables=variables)
        # The device is still at work until its losses are read.
        for each in running.values():
            each.state.look_ahead(size.steps)
        losses = np.asarray(losses)
        for lane, each in running.items():
            each.state.report(losses[:, lane])
