"""The callbacks that the tuner adds to every fit, for Keras, the compiled engine and a user's own loop alike."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
from keras_tuner.src.engine.tuner_utils import SaveBestEpoch

from mlprga.evolution.pruning import is_falling_behind
from mlprga.tuner.compiled.chain import Chain
from mlprga.tuner.compiled.fit import StandIn
from mlprga.tuner.records import Curves
from mlprga.tuner.results import as_number, sign_of


class LearningCurve(keras.callbacks.Callback):
    """Notes the objective after each epoch, as a loss, and stops a fit that is falling behind its `rivals`."""

    def __init__(
        self,
        objective: kt.Objective,
        rivals: Sequence[Curves],
        n_epochs: Any,
        tick: Callable[[int], None],
    ) -> None:
        super().__init__()
        self._objective, self._rivals, self._tick = objective, rivals, tick
        # A loop of the user's may not say how long it is, and is then taken to be like the others.
        self._n_epochs = (
            n_epochs
            if isinstance(n_epochs, int)
            else max((len(each.objective) for each in rivals), default=0)
        )
        self.losses: list[float] = []
        self.val_losses: list[float] = []
        self.rates: list[float] = []  # if another callback logs them
        # For each call of `fit`, of which the user's code may make several: each epoch's number from 1, and its loss.
        self._calls: list[list[tuple[int, float]]] = [[]]
        self.n_epochs_run, self.has_stopped_it, self._has_asked_to_stop = 0, False, False

    @property
    def is_one_curve(self) -> bool:
        return bool(self.losses) and len(self._calls) == 1

    def epochs_to_repeat(self) -> list[int]:
        """For each call of `fit`, the epoch that it ended with; for the last, its best one."""
        *earlier, last = self._calls
        scored = [(loss, epoch) for epoch, loss in last if np.isfinite(loss)]
        best = [min(scored)[1]] if scored else [epoch for epoch, _ in last[-1:]]
        return [epochs[-1][0] for epochs in earlier] + best

    def on_train_begin(self, logs: Any = None) -> None:
        self._calls += [[]] if self._calls[-1] else []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._tick(self.n_epochs_run)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.n_epochs_run += 1
        if not isinstance(self.model, StandIn):
            self._tick(self.n_epochs_run)
        if "learning_rate" in (logs or {}):
            self.rates.append(float(logs["learning_rate"]))
        if (
            self._calls[-1] and epoch < self._calls[-1][-1][0]
        ):  # a loop of the user's has begun again
            self._calls.append([])
        if (
            self._has_asked_to_stop and len(self._calls) == 1
        ):  # and this one pays no heed to `stop_training`
            self.has_stopped_it = False
        if not self._objective.has_value(logs or {}):  # the user's code works it out afterwards
            self._calls[-1].append((epoch + 1, float((logs or {}).get("val_loss", np.nan))))
            return
        self.losses.append(sign_of(self._objective) * as_number(self._objective.get_value(logs)))
        self._calls[-1].append((epoch + 1, self.losses[-1]))
        self.val_losses += [float(logs["val_loss"])] if "val_loss" in logs else []
        n_epochs = (self.params or {}).get("epochs") or self._n_epochs
        may_stop = (
            not self._has_asked_to_stop
            and epoch + 1 < n_epochs
            and not getattr(self.model, "stop_training", False)
        )
        if may_stop and self.is_one_curve and self._is_losing(n_epochs):
            self.model.stop_training = self._has_asked_to_stop = self.has_stopped_it = True

    def _is_losing(self, n_epochs: int) -> bool:
        """By `val_loss` too: a slow starter's accuracy can stand still for many epochs while its loss falls."""
        if not is_falling_behind(self.losses, n_epochs, [each.objective for each in self._rivals]):
            return False
        rivals = [each.val_loss for each in self._rivals if each.val_loss]
        return not (self.val_losses and rivals) or is_falling_behind(
            self.val_losses, n_epochs, rivals
        )


class BestWeights(keras.callbacks.Callback):
    """KerasTuner's `SaveBestEpoch` on the compiled engine. It keeps them in memory, since saving outlasts an epoch."""

    def __init__(self, objective: kt.Objective) -> None:
        super().__init__()
        self._objective, self.value = objective, sign_of(objective) * np.inf
        self.weights: np.ndarray | None = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self._objective.has_value(logs):
            self.weights = self.model.chain.network.weights.copy()
        elif self._objective.better_than(value := self._objective.get_value(logs), self.value):
            self.value, self.weights = value, self.model.chain.network.weights.copy()


class Checkpoint(SaveBestEpoch):
    """The best epoch among the executions of a fold, on either engine."""

    best_value: float

    def __init__(self, objective: kt.Objective, filepath: str) -> None:
        super().__init__(objective, filepath)
        self._unsaved: tuple[keras.Model, Chain, np.ndarray] | None = None

    def offer(self, best: BestWeights, model: keras.Model, chain: Chain) -> None:
        has_no_value = np.isinf(best.value)
        if best.weights is not None and (
            has_no_value or self.objective.better_than(best.value, self.best_value)
        ):
            self.best_value, self._unsaved = best.value, (model, chain, best.weights)

    def flush(self) -> None:
        if self._unsaved:
            model, chain, weights = self._unsaved
            self.set_model(model)
            with chain.holding(weights):
                self._save_model()

    def _save_model(self) -> None:
        self._unsaved = None
        super()._save_model()
