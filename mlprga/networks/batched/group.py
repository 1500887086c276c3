"""Members taking turns in the lanes of one shape: when one is done, the next takes its lane."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from keras import ops, tree

from mlprga.networks.batched import programs
from mlprga.networks.batched.course import NO_ROW, Course, Steps
from mlprga.networks.batched.padding import Settings, copy_back, padded_settings, padded_weights
from mlprga.networks.batched.shapes import MOST_STEPS, Demand, Shape, Size
from mlprga.networks.jobs import Job, as_trained, untrained
from mlprga.networks.network import Network, from_logits
from mlprga.networks.problem import Problem
from mlprga.networks.scaling import Scaler
from mlprga.networks.training import Halt

_ROWS_AT_ONCE = 4096  # when predicting


@dataclass(eq=False)
class Member:
    job: Job
    scaler: Scaler
    network: Network
    course: Course

    @staticmethod
    def of(problem: Problem, job: Job) -> "Member":
        course = Course(job.spec, problem.fold(job.fold).train, job.seed)
        return Member(job, problem.scaler(job.fold, job.spec), untrained(problem, job), course)

    def demand(self) -> Demand:
        course, widths = self.course, self.network.widths
        steps = min(MOST_STEPS, course.steps_an_epoch if course.watches_loss else course.n_steps)
        size = Size(course.watches_loss, steps, course.batch_size, widths[:-1], widths[-1])
        return Demand(size.rounded(), course.n_steps, course.n_steps)


class Group:
    def __init__(self, shape: Shape, problem: Problem, table: programs.Table) -> None:
        self._shape, self._problem, self._table = shape, problem, table

    def train(self, members: list[Member], halt: Halt) -> Iterator[Member]:
        """Each member once its network holds what it learnt. The longest start first, so that all end together."""
        waiting = sorted(members, key=lambda member: member.course.n_steps)
        seated: dict[int, Member] = {}
        if waiting and not halt:
            self._lanes = self._filled_with(waiting[0])
        while (waiting or seated) and not halt:
            for lane in range(self._shape.n_lanes):
                if waiting and lane not in seated:
                    seated[lane] = self._load(lane, waiting.pop())
            self._advance(seated)
            for lane in [lane for lane, member in seated.items() if member.course.is_over or halt]:
                yield self._unload(lane, seated.pop(lane))
        yield from (self._unload(lane, member) for lane, member in seated.items())
        yield from waiting

    def predict(self, member: Member) -> np.ndarray:
        """For the held-out rows of its fold."""
        rows = self._problem.fold(member.job.fold).test
        logits = np.empty((0, self._shape.size.n_outputs))
        if len(rows):
            on_device = tree.map_structure(ops.convert_to_tensor, self._padded(member))
            pieces = np.resize(rows.astype("i4"), (-(-len(rows) // _ROWS_AT_ONCE), 1, _ROWS_AT_ONCE))
            parts = [programs.logits_of(self._table.matrix, piece, *on_device) for piece in pieces]
            logits = np.hstack([np.asarray(part)[0] for part in parts], dtype=float).T[: len(rows)]
        return from_logits(logits, member.network.output)

    def _padded(self, member: Member) -> tuple[Settings, list[np.ndarray]]:
        (spec, fold, _), size = member.job, self._shape.size
        rows = self._problem.fold(fold).train
        units = (*self._problem.target_scale(fold), self._problem.weights[rows].mean())
        settings = padded_settings(as_trained(spec, member.network), member.scaler, len(rows), units, size)
        return settings, padded_weights(member.network, size)

    def _filled_with(self, member: Member) -> programs.Lanes:
        """A lane that is never given rows may hold anything."""
        settings, weights = tree.map_structure(
            lambda array: ops.convert_to_tensor(array.repeat(self._shape.n_lanes, axis=0)), self._padded(member)
        )
        return programs.Lanes(settings, programs.Learnt(weights, weights, weights))

    def _load(self, lane: int, member: Member) -> Member:
        self._lanes = programs.load(self._lanes, np.array(lane, "i4"), *self._padded(member))
        return member

    def _unload(self, lane: int, member: Member) -> Member:
        weights = programs.unload(self._lanes.learnt.weights, np.array(lane, "i4"))
        copy_back([np.asarray(array) for array in weights], member.network)
        member.course.release()
        if member.course.diverged:
            member.network.weights[0] = np.nan
        return member

    def _advance(self, seated: dict[int, Member]) -> None:
        size, n_lanes = self._shape
        numbers = (np.zeros((size.steps, n_lanes), dtype) for dtype in ("f4", "f4", "i4"))
        steps = Steps(np.full((size.steps, n_lanes, size.batch), NO_ROW, "i4"), *numbers)
        for lane, member in seated.items():
            for every, own in zip(steps, member.course.next_steps(size.steps), strict=True):
                every[:, lane][tuple(map(slice, own.shape))] = own
        advance = programs.trainer(member.network.output, size.watches_loss)
        learnt, losses = advance(self._table, self._lanes, steps)
        self._lanes = self._lanes._replace(learnt=learnt)
        for member in seated.values():
            member.course.look_ahead(size.steps)
        losses = np.asarray(losses)
        for lane, member in seated.items():
            member.course.report(losses[:, lane])
