"""The callbacks that the tuner adds to every fit: Keras's, the engine's or a user's own loop."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import keras_tuner as kt
import numpy as np
from keras_tuner.src.engine.tuner_utils import SaveBestEpoch

from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.sharing import StandIn
from mlprga.tuner.results import as_number, sign_of
from mlprga.tuner.stopping import StoppingRule, TrialSoFar

# From this share of its epochs on, a fit runs to its end, since it may yet join an ensemble.
_LAST_SHARE_TO_STOP = 0.75


class _Epoch(NamedTuple):
    loss: float
    number: int  # from 1


class LearningCurve(keras.callbacks.Callback):
    """Notes the objective after each epoch, as a loss, and stops a fit if the `rule` says so.

    It does not stop one before `fewest_epochs`. `tick` is called with the epochs run so far, as
    long as the fit keeps the tuner's own thread.
    """

    def __init__(
        self,
        objective: kt.Objective,
        rule: StoppingRule,
        n_epochs: Any,
        tick: Callable[[int], None],
        fewest_epochs: int = 0,
    ) -> None:
        super().__init__()
        self.losses: list[float] = []
        self.val_losses: list[float] = []
        self.logs: list[dict[str, Any]] = []  # of each epoch; later callbacks may add to them
        self.n_epochs_run = 0
        self.has_stopped_it = False
        # A loop of the user's may not say how long it is, and is then taken to be like the others.
        self.n_epochs_planned = n_epochs if isinstance(n_epochs, int) else rule.usual_epochs
        self._objective = objective
        self._rule = rule
        self._tick = tick
        self._fewest_epochs = fewest_epochs
        self._fits: list[list[_Epoch]] = [[]]  # the user's code may call `fit` several times
        self._has_asked_to_stop = False

    @property
    def so_far(self) -> TrialSoFar:
        return TrialSoFar([], self.losses, self.val_losses, self.n_epochs_planned)

    @property
    def is_one_curve(self) -> bool:
        return bool(self.losses) and len(self._fits) == 1

    @property
    def rates(self) -> list[float]:
        """Each epoch's learning rate, if another callback logs it."""
        return [float(logs["learning_rate"]) for logs in self.logs if "learning_rate" in logs]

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
        # A loop of the user's may begin again unannounced, or pay no heed to `stop_training`.
        if self._fits[-1] and epoch < self._fits[-1][-1].number:
            self._fits.append([])
        if self._has_asked_to_stop and len(self._fits) == 1:
            self.has_stopped_it = False
        self._note(epoch, logs)
        if not self.is_one_curve or self._has_asked_to_stop:
            return
        self.n_epochs_planned = (self.params or {}).get("epochs") or self.n_epochs_planned
        is_late = epoch + 1 >= _LAST_SHARE_TO_STOP * self.n_epochs_planned
        is_ending = is_late or getattr(self.model, "stop_training", False)
        may_stop = not is_ending and len(self.losses) >= self._fewest_epochs
        if may_stop and self._rule.should_stop(self.so_far):
            self.model.stop_training = True
            self._has_asked_to_stop = True
            self.has_stopped_it = True

    def recall(self, logs_by_epoch: Sequence[dict[str, Any]], first_epoch: int) -> None:
        """Take in the epochs that the fit ran before it was stopped."""
        for epoch, logs in enumerate(logs_by_epoch, first_epoch):
            self._note(epoch, logs)

    def _note(self, epoch: int, logs: dict[str, Any]) -> None:
        self.logs.append(logs)
        if not self._objective.has_value(logs):  # the user's code works it out afterwards
            self._fits[-1].append(_Epoch(float(logs.get("val_loss", np.nan)), epoch + 1))
            return
        self.losses.append(sign_of(self._objective) * as_number(self._objective.get_value(logs)))
        self._fits[-1].append(_Epoch(self.losses[-1], epoch + 1))
        if "val_loss" in logs:
            self.val_losses.append(float(logs["val_loss"]))


class BestWeights(keras.callbacks.Callback):
    """Keeps a fit's best weights in memory, since saving takes longer than a compiled epoch.

    If the logs lack the objective, it keeps the last epoch's.
    """

    def __init__(self, objective: kt.Objective) -> None:
        super().__init__()
        self.value = sign_of(objective) * np.inf
        self.weights: list[np.ndarray] | None = None
        self._objective = objective

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self._objective.has_value(logs or {}):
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
