"""Training one of the estimators' networks on the compiled engine."""

from typing import Any

import numpy as np

from mlprga.engines.cpu import optimizers
from mlprga.engines.cpu.batches import read_training_set
from mlprga.engines.cpu.binned_dense import looking_bins_up
from mlprga.engines.cpu.driver import train_by_schedule
from mlprga.engines.cpu.full_batch import FullBatch
from mlprga.engines.cpu.lbfgs import plan_lbfgs
from mlprga.engines.cpu.objective import plan_network, plan_penalties
from mlprga.engines.schedule import schedule_for
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.network import Network, check_for_lbfgs
from mlprga.networks.spec import (
    ADAM_BETA_1,
    ADAM_EPSILON,
    RMSPROP_EPSILON,
    RMSPROP_RHO,
    NetworkSpec,
)


def train(
    network: Network, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt
) -> int:
    """Train `network.weights` in place, and return the iterations run.

    Weights that are not all finite afterwards mean that training diverged.
    """
    if spec.solver == "lbfgs":
        check_for_lbfgs(network)
        full_batch = FullBatch.of(training_set, network.widths[-1])
        plan = plan_network(network, spec, full_batch.chunk_size)
        penalties = plan_penalties(plan, network.layers, spec.alpha)
        return int(plan.memory.run(plan_lbfgs(plan, full_batch, penalties, spec, halt)))

    n_rows = len(training_set.rows)
    schedule = schedule_for(spec, n_rows)
    network = looking_bins_up(network, training_set.scaler)
    plan = plan_network(network, spec, schedule.batch_size, seed)
    calls = [
        *read_training_set(training_set, plan.inputs[0], plan.targets[0], plan.row_weights),
        *plan.forward,
        *plan.loss,
        *plan.backward,
        *plan_penalties(plan, network.layers, spec.alpha, spec.sparsity / n_rows**0.5),
        *optimizers.Optimizer(_optimizer_settings(spec), [plan.trainable]).calls,
    ]
    n_epochs, loss = train_by_schedule(calls, training_set.rows, schedule, seed, halt)
    if not np.isfinite(loss):
        network.weights[0] = np.nan
    return n_epochs


def _optimizer_settings(spec: NetworkSpec) -> Any:
    decay = spec.weight_decay
    if spec.solver == "sgd":
        return optimizers.SGD(spec.momentum, nesterov=True, weight_decay=decay)
    if spec.solver == "adam":
        return optimizers.Adam(ADAM_BETA_1, spec.beta_2, ADAM_EPSILON, weight_decay=decay)
    if spec.solver == "rmsprop":
        return optimizers.RMSprop(RMSPROP_RHO, RMSPROP_EPSILON, weight_decay=decay)
    raise ValueError(f"The cpu engine does not know {spec.solver!r}. Use engine='keras'.")
