"""The callbacks that the tuner adds to every fit: Keras's, the engine's or a user's own loop."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import keras_tuner as kt
import numpy as np
from keras_tuner.src.engine.tuner_utils import SaveBestEpoch

from mlprga.evolution.pruning import is_falling_behind
from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.sharing import StandIn
from mlprga.tuner.records import Curves
from mlprga.tuner.results import as_number, sign_of


class _Epoch(NamedTuple):
    loss: float
    number: int  # from 1


class LearningCurve(keras.callbacks.Callback):
    """Notes the objective after each epoch, as a loss, and stops a fit that falls behind `rivals`.

    `tick` is called with the epochs run so far, as long as the fit keeps the tuner's own thread.
    """

    def __init__(
        self,
        objective: kt.Objective,
        rivals: Sequence[Curves],
        n_epochs: Any,
        tick: Callable[[int], None],
    ) -> None:
        super().__init__()
        self.losses: list[float] = []
        self.val_losses: list[float] = []
        self.n_epochs_run = 0
        self.has_stopped_it = False
        self._objective = objective
        self._rivals = rivals
        self._tick = tick
        # A loop of the user's may not say how long it is, and is then taken to be like the others.
        longest = max((len(each.objective) for each in rivals), default=0)
        self._n_epochs = n_epochs if isinstance(n_epochs, int) else longest
        self._fits: list[list[_Epoch]] = [[]]  # the user's code may call `fit` several times
        self._logs: list[dict[str, Any]] = []  # of each epoch; later callbacks may add to them
        self._has_asked_to_stop = False

    @property
    def is_one_curve(self) -> bool:
        return bool(self.losses) and len(self._fits) == 1

    @property
    def rates(self) -> list[float]:
        """Each epoch's learning rate, if another callback logs it."""
        return [float(logs["learning_rate"]) for logs in self._logs if "learning_rate" in logs]

    def epochs_to_repeat(self) -> list[int]:
        """For each call of `fit`, the epoch that it ended with; for the last call, its best one."""
        *earlier, last = self._fits
        scored = [epoch for epoch in last if np.isfinite(epoch.loss)]
        best = [min(scored)] if scored else last[-1:]
        return [epochs[-1].number for epochs in earlier] + [epoch.number for epoch in best]

    def on_train_begin(self, logs: Any = None) -> None:
        if self._fits[-1]:
            self._fits.append([])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._tick(self.n_epochs_run)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs = logs or {}
        self.n_epochs_run += 1
        if not isinstance(self.model, StandIn):
            self._tick(self.n_epochs_run)
        self._logs.append(logs)
        # A loop of the user's may begin again unannounced, or pay no heed to `stop_training`.
        if self._fits[-1] and epoch < self._fits[-1][-1].number:
            self._fits.append([])
        if self._has_asked_to_stop and len(self._fits) == 1:
            self.has_stopped_it = False
        if not self._objective.has_value(logs):  # the user's code works it out afterwards
            self._fits[-1].append(_Epoch(float(logs.get("val_loss", np.nan)), epoch + 1))
            return
        self.losses.append(sign_of(self._objective) * as_number(self._objective.get_value(logs)))
        self._fits[-1].append(_Epoch(self.losses[-1], epoch + 1))
        if "val_loss" in logs:
            self.val_losses.append(float(logs["val_loss"]))
        n_epochs = (self.params or {}).get("epochs") or self._n_epochs
        is_ending = epoch + 1 >= n_epochs or getattr(self.model, "stop_training", False)
        may_stop = self.is_one_curve and not is_ending and not self._has_asked_to_stop
        if may_stop and self._is_losing(n_epochs):
            self.model.stop_training = self._has_asked_to_stop = self.has_stopped_it = True

    def _is_losing(self, n_epochs: int) -> bool:
        """It must lose by `val_loss` too: a slow starter's accuracy can stand still for long."""
        if not is_falling_behind(self.losses, n_epochs, [each.objective for each in self._rivals]):
            return False
        rivals = [each.val_loss for each in self._rivals if each.val_loss]
        if not self.val_losses or not rivals:
            return True
        return is_falling_behind(self.val_losses, n_epochs, rivals)


class BestWeights(keras.callbacks.Callback):
    """Keeps the best epoch's weights in memory, since saving takes longer than a compiled epoch.

    If the logs lack the objective, it keeps the last epoch's.
    """

    def __init__(self, objective: kt.Objective) -> None:
        super().__init__()
        self.value = sign_of(objective) * np.inf
        self.weights: list[np.ndarray] | None = None
        self._objective = objective

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self._objective.has_value(logs):
            self.weights = self.model.get_weights()
        elif self._objective.better_than(self._objective.get_value(logs), self.value):
            self.value = self._objective.get_value(logs)
            self.weights = self.model.get_weights()


class BestEpochCheckpoint(SaveBestEpoch):
    """Saves the best epoch among the executions of a fold, on either engine."""

    best_value: float

    def __init__(self, objective: kt.Objective, filepath: str) -> None:
        super().__init__(objective, filepath)
        self._unsaved: tuple[keras.Model, EngineModel, list[np.ndarray]] | None = None

    def consider(self, best: BestWeights, model: keras.Model, on_engine: EngineModel) -> None:
        """Take note of a compiled fit's best epoch, if it is the best so far. `flush` saves it."""
        is_better = np.isinf(best.value) or self.objective.better_than(best.value, self.best_value)
        if best.weights is not None and is_better:
            self.best_value = best.value
            self._unsaved = (model, on_engine, best.weights)

    def flush(self) -> None:
        """Write the weights that are only in memory so far."""
        if self._unsaved:
            model, on_engine, weights = self._unsaved
            self.set_model(model)
            with on_engine.lending(weights):
                self._save_model()

    def _save_model(self) -> None:
        self._unsaved = None
        super()._save_model()
