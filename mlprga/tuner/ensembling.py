"""Choosing the trials of an ensemble, by their predictions for the validation rows."""

import warnings
from collections import Counter
from contextlib import suppress
from itertools import accumulate
from math import ceil, inf, isfinite
from typing import Any, NamedTuple

import keras
import numpy as np

from mlprga.search.greedy import pick_greedily
from mlprga.tuner.averaging import (
    AveragedModel,
    ends_in_sigmoids,
    input_shapes,
    logit,
    output_structure,
)
from mlprga.tuner.compiled.data import Predicted
from mlprga.tuner.compiled.strictness import config_of
from mlprga.tuner.held_out import KeptFit, joined, read_fits
from mlprga.tuner.results import sign_of

_FEWEST_CANDIDATES = 15  # the best trials, from which members are chosen
# This share of all trials, from the best on, are members without a test. On a few hundred rows, a
# greedy choice fits their noise; but in a short search, a plain mean would take in poor trials.
_SHARE_GIVEN = 1 / 6


class TrialNetworks(NamedTuple):
    """A trial that may join an ensemble."""

    trial: Any
    checkpoint: AveragedModel
    fits: list[KeptFit]

    @property
    def model(self) -> keras.Model:
        return self.checkpoint.model

    def networks(self, tuner: Any) -> list[AveragedModel]:
        """A network for each of its folds and executions, or else that of its checkpoint."""
        weights = [fit.weights for fit in self.fits if fit.weights]
        if not weights:
            return [self.checkpoint]
        models = [self.model, *(_load(tuner, self.trial) for _ in weights[1:])]
        pairs = enumerate(zip(models, weights, strict=True))
        return [
            AveragedModel(f"{self.checkpoint.name}_fit_{number}", *pair) for number, pair in pairs
        ]


def choose_members(tuner: Any, size: int) -> list[tuple[TrialNetworks, float]]:
    """At most `size` trials with their shares, which sum to one. The winner is the first."""
    results = tuner.oracle.results
    ranked = tuner.oracle.get_best_trials(len(tuner.oracle.trials))
    whole = [each for each in ranked if each.trial_id in results]
    whole = [each for each in whole if results[each.trial_id].is_whole]
    # With "n_weights", the Pareto front comes first, and its smallest model may be useless.
    whole.sort(key=lambda trial: sign_of(tuner.oracle.objective) * trial.score)
    del whole[max(_FEWEST_CANDIDATES, size) :]
    if not whole:
        raise ValueError("ensemble needs a trial that has a score. Call search first.")
    candidates = _like_the_winner([_with_networks(tuner, trial) for trial in whole])
    n_given = min(ceil(_SHARE_GIVEN * len(results)), len(candidates), size)
    picks = _pick(candidates, min(n_given, ceil(size / 2)), size, tuner.executions_per_trial)
    counts = Counter(picks or range(n_given))
    return [(candidates[number], counts[number] / counts.total()) for number in sorted(counts)]


def _with_networks(tuner: Any, trial: Any) -> TrialNetworks:
    model = _load(tuner, trial)
    fits = read_fits(tuner.get_trial_dir(trial.trial_id))
    if not model.compiled and fits and fits[0].compile_config:  # the user's `fit` compiled it
        with suppress(TypeError, ValueError):  # Keras cannot find a loss of the user's own
            model.compile(**keras.saving.deserialize_keras_object(fits[0].compile_config))
    return TrialNetworks(trial, AveragedModel.of(trial, model), fits)


def _load(tuner: Any, trial: Any) -> keras.Model:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping variable loading for optimizer")
        return tuner.load_model(trial)


def _like_the_winner(candidates: list[TrialNetworks]) -> list[TrialNetworks]:
    """The candidates that take the same inputs as the first, and whose outputs mean the same."""
    winner = candidates[0]
    signature = _signature(winner.model)
    alike = [
        each
        for each in candidates
        if _signature(each.model) == signature and _may_share_rows(each, winner)
    ]
    if len(alike) == 1 < len(candidates):
        warnings.warn(
            "The ensemble is the winner alone, since each other trial has other inputs or outputs, "
            "or was given other validation rows. If your fit prepares or splits the data, do that "
            "in the model, or before the search.",
            stacklevel=4,
        )
    return alike


def _signature(model: keras.Model) -> list[Any]:
    """A model's shapes, and for each of its losses whether it takes logits."""
    losses = keras.tree.flatten(getattr(model, "loss", None) or [])
    settings = [config_of(loss) if hasattr(loss, "get_config") else {} for loss in losses]
    output_shapes = [tuple(tensor.shape) for tensor in keras.tree.flatten(output_structure(model))]
    return [
        input_shapes(model),
        output_shapes,
        [bool(each.get("from_logits")) for each in settings],
    ]


def _may_share_rows(first: TrialNetworks, second: TrialNetworks) -> bool:
    """False if they are known to have been given other rows, as by a scaler that is tuned."""
    pairs = zip(first.fits, second.fits, strict=False)
    return all(None in (one.rows, other.rows) or one.rows == other.rows for one, other in pairs)


def _pick(
    candidates: list[TrialNetworks], n_given: int, size: int, n_executions: int
) -> list[int] | None:
    """Pick the first `n_given` candidates, and then greedily by the winner's own loss.

    Returns None unless those have predictions for the same rows, and the loss can be worked out.
    """
    predicted = {
        number: _out_of_fold(each.fits, n_executions) for number, each in enumerate(candidates)
    }
    winners = predicted[0]
    if winners is None:
        return None
    options = {
        number: np.concatenate([output.ravel() for output in each.outputs])
        for number, each in predicted.items()
        if each and all(map(np.array_equal, each.targets, winners.targets))
    }
    model = candidates[0].model
    if not options.keys() >= set(range(n_given)) or not getattr(model, "loss", None):
        return None
    structure = output_structure(model)
    targets = keras.tree.pack_sequence_as(
        structure, list(map(keras.ops.convert_to_tensor, winners.targets))
    )
    ends = list(accumulate(output.size for output in winners.outputs))
    sigmoid_outputs = np.flatnonzero(ends_in_sigmoids(model))
    row_weights = keras.ops.convert_to_tensor(winners.row_weights)

    def loss_of(cells: np.ndarray) -> float:
        parts = zip(np.split(cells.astype("f4"), ends[:-1]), winners.outputs, strict=True)
        outputs = [keras.ops.convert_to_tensor(part.reshape(like.shape)) for part, like in parts]
        for number in sigmoid_outputs:
            outputs[number] = keras.activations.sigmoid(logit(outputs[number]))
        loss = keras.Model.compute_loss(
            model,
            y=targets,
            y_pred=keras.tree.pack_sequence_as(structure, outputs),
            sample_weight=row_weights,
        )
        return float(loss) if isfinite(loss) else inf

    return pick_greedily(options, loss_of, size, given=range(n_given))[0]


def _out_of_fold(fits: list[KeptFit], n_executions: int) -> Predicted | None:
    """The predictions for all folds' validation rows, each the mean over its fold's executions."""
    by_fit = [fit.predicted for fit in fits if fit.predicted]
    if not fits or len(by_fit) < len(fits):
        return None
    by_fold = []
    for start in range(0, len(by_fit), n_executions):
        first, *_ = executions = by_fit[start : start + n_executions]
        if not all(all(map(np.array_equal, each.targets, first.targets)) for each in executions):
            return None
        outputs = zip(*(each.outputs for each in executions), strict=True)
        by_fold.append(first._replace(outputs=[np.mean(each, axis=0) for each in outputs]))
    return joined(by_fold)
