"""A job: one network, trained on one fold and asked about the rows that it holds out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.training_set import Halt, Trainer
from mlprga.networks.model import Model
from mlprga.networks.network import Network, initial_network
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.statistics import in_pieces

_ROWS_FOR_A_MEAN = 20_000


class Job(NamedTuple):
    spec: NetworkSpec
    fold: int
    seed: int


class Trained(NamedTuple):
    model: Model
    weights: np.ndarray  # the model's; not all finite if training diverged
    predictions: (
        np.ndarray | None
    )  # for the fold's held-out rows; None if training diverged or was halted
    epochs: float = 0  # that were run for it


Known = Callable[[Job], np.ndarray | None]  # a job's weights, if it need not be trained again


def run_job(
    train: Trainer, job: Job, weights: np.ndarray | None, halt: Halt, dataset: EncodedDataset
) -> tuple[Job, Trained]:
    network, epochs = untrained(dataset, job), 0.0
    scaler, scale = dataset.scaler(job.fold, job.spec), dataset.target_scale(job.fold, job.spec)
    if weights is not None:
        network = replace(network, weights=weights)
    elif not halt:
        epochs = train(
            network,
            as_trained(job.spec, network),
            dataset.training_set(job.fold, job.spec),
            job.seed,
            halt,
        )
        epochs = max(epochs - 0.5 * bool(halt), 0)  # a halt comes part of the way through one
        scale.undo(network)
        if (
            scale.origin is not None and job.spec.loss != "absolute_error"
        ):  # which asks for the median
            rows = (rows := dataset.fold(job.fold).train)[:: len(rows) // _ROWS_FOR_A_MEAN + 1]
            with one_blas_thread:
                scale.match_mean(
                    network,
                    scaler.transform(dataset.inputs(job.fold)[rows]),
                    dataset.targets[rows],
                    dataset.weights[rows],
                )
    model, predictions = Model(scaler, scale.finished(network)), None
    if not halt and np.isfinite(network.weights).all():
        with one_blas_thread:
            predictions = np.vstack(
                [
                    *map(
                        model.predict,
                        in_pieces(dataset.inputs(job.fold), dataset.fold(job.fold).test),
                    )
                ]
            )
    return job, Trained(model, network.weights, predictions, epochs)


def untrained(dataset: EncodedDataset, job: Job) -> Network:
    return initial_network(
        job.spec,
        dataset.scaler(job.fold, job.spec).n_outputs,
        dataset.n_classes,
        job.seed,
        dataset.n_targets,
    )


def as_trained(spec: NetworkSpec, network: Network) -> NetworkSpec:
    """Squared error is the log loss of a value with normal noise."""
    is_regression = network.output == "identity" and spec.loss == "log_loss"
    return replace(spec, loss="squared_error") if is_regression else spec
