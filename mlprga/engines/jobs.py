"""A job: one network, trained on one fold and asked about the rows that the fold holds out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.embedding import factored, multiply_out
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.training_set import Halt, TrainFunction
from mlprga.networks.model import Model
from mlprga.networks.network import Network, initial_network
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.statistics import in_chunks

_ROWS_FOR_A_MEAN = 20_000


class Job(NamedTuple):
    """The hyperparameters, the fold's number, and the seed of the first weights and the batches."""

    spec: NetworkSpec
    fold: int
    seed: int


class Trained(NamedTuple):
    """What a job gives."""

    model: Model
    weights: np.ndarray  # the model's; not all finite if training diverged
    predictions: np.ndarray | None  # of the held-out rows; None if training diverged or was halted
    epochs: float = 0  # that were run for it


Known = Callable[[Job], np.ndarray | None]  # a job's weights, if it need not be trained again


def run_job(
    train: TrainFunction, job: Job, weights: np.ndarray | None, halt: Halt, dataset: EncodedDataset
) -> tuple[Job, Trained]:
    """Train a job's network with an engine's `train`, unless its `weights` are known."""
    network = untrained(dataset, job)
    scaler = dataset.scaler(job.fold, job.spec)
    target_scale = dataset.target_scale(job.fold, job.spec)
    fold = dataset.fold(job.fold)
    inputs = dataset.inputs(job.fold)
    epochs = 0.0
    predictions = None
    with one_blas_thread:
        if weights is not None:
            network = replace(network, weights=weights)
        elif not halt:
            training_set = dataset.training_set(job.fold, job.spec)
            learner = factored(network, job.spec, scaler, job.seed)
            epochs = train(learner, as_trained(job.spec, network), training_set, job.seed, halt)
            multiply_out(learner, network)
            epochs = max(epochs - 0.5 * bool(halt), 0)  # a halt comes part of the way through one
            target_scale.undo(network)
            # The absolute error asks for the median, which a logarithm leaves where it is.
            if target_scale.origin is not None and job.spec.loss != "absolute_error":
                rows = fold.train[:: len(fold.train) // _ROWS_FOR_A_MEAN + 1]
                scaled = scaler.transform(inputs[rows])
                target_scale.match_mean(
                    network, scaled, dataset.targets[rows], dataset.weights[rows]
                )
        model = Model(scaler, target_scale.finished(network))
        if not halt and np.isfinite(network.weights).all():
            predictions = np.vstack([model.predict(part) for part in in_chunks(inputs, fold.test)])
    return job, Trained(model, network.weights, predictions, epochs)


def untrained(dataset: EncodedDataset, job: Job) -> Network:
    """The network that a job starts from."""
    n_inputs = dataset.scaler(job.fold, job.spec).n_outputs
    return initial_network(job.spec, n_inputs, dataset.n_classes, job.seed, dataset.n_targets)


def as_trained(spec: NetworkSpec, network: Network) -> NetworkSpec:
    """For regression, read the log loss as the squared error, which it is under normal noise."""
    is_regression = network.output == "identity" and spec.loss == "log_loss"
    return replace(spec, loss="squared_error") if is_regression else spec
