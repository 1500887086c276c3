"""Keeping the state of a fit that is stopped, and going on from it when its trial is taken up."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras_tuner.src import backend
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.tuner import directory
from mlprga.tuner.callbacks import BestEpochCheckpoint, BestWeights, LearningCurve
from mlprga.tuner.calls import FitCall
from mlprga.tuner.descriptions import describe_search

_FOLDER = "paused"
_stock = keras.callbacks
# The callbacks with which a fit can go on, and the attributes that each carries between epochs.
_CARRIED: dict[type, tuple[str, ...]] = {
    _stock.EarlyStopping: ("wait", "best", "best_epoch", "best_weights"),
    _stock.ReduceLROnPlateau: ("wait", "best", "cooldown_counter"),
    _stock.ModelCheckpoint: ("best",),
    _stock.LearningRateScheduler: (),
    _stock.TerminateOnNaN: (),
    _stock.CSVLogger: (),
    _stock.TensorBoard: (),
    TunerCallback: (),
    LearningCurve: (),  # which is given the logs again
    BestWeights: ("value", "weights"),
    BestEpochCheckpoint: ("best_value",),
}


class FitState(NamedTuple):
    """All that training has changed in a fit, by the end of an epoch."""

    n_epochs: int
    is_compiled: bool
    arrays: list[np.ndarray]  # the weights and the optimizer's state, as that engine holds them
    carried: dict[str, Any]  # the callbacks' attributes: numbers, None, or lists of arrays
    build_config: Any = None
    arguments: dict[str, str] | None = None  # described, if the user's code may have changed them


def state_path(project_dir: str, trial_id: str) -> str:
    return f"{project_dir}/{_FOLDER}/{trial_id}.npz"


def delete_states(project_dir: str) -> None:
    """Free the space that stopped fits take. Any that is taken up later starts again."""
    if backend.io.exists(f"{project_dir}/{_FOLDER}"):
        backend.io.rmtree(f"{project_dir}/{_FOLDER}")


class Pauser(keras.callbacks.Callback):
    """The last callback of a trial's first fit. It notes the fit's state if `curve` stops it.

    `logs` are those of the epochs that the fit had run when it was last stopped. If its state at
    that time is in the file `path`, it goes on from there. With `checks_arguments`, it does so only
    if the user's code has given `fit` the same data as then.
    """

    def __init__(
        self, curve: LearningCurve, path: str, logs: list[dict[str, Any]], checks_arguments: bool
    ) -> None:
        super().__init__()
        self.earlier: FitState | None = None  # that the fit goes on from
        self._curve = curve
        self._path = path
        self._logs = logs
        self._checks_arguments = checks_arguments
        self._state: FitState | None = None

    def join(
        self,
        model: keras.Model,
        arguments: dict[str, Any],
        read_arrays: Callable[[], tuple[bool, list[np.ndarray]]],
    ) -> None:
        """Add this callback to the `arguments` of `fit`, if such a fit can be taken up.

        `read_arrays` gives a `FitState`'s `is_compiled` and `arrays`, for the fit as it then is.
        """
        callbacks = arguments["callbacks"]
        # TensorBoard's own package has the callback that logs a trial's hyperparameters.
        others = [
            each for each in callbacks if not type(each).__module__.startswith("tensorboard.")
        ]
        is_known = (
            self._curve in callbacks
            and all(type(each) in _CARRIED for each in others)
            and type(model).train_step is keras.Model.train_step
            and getattr(model, "_distribute_strategy", None) is None
            and model.compiled
        )
        if not is_known:
            return
        self._keras_model = model
        self._arguments = dict(arguments)
        self._read_arrays = read_arrays
        self._others = [each for each in others if _CARRIED[type(each)]]
        arguments["callbacks"] = [*callbacks, self]
        self.earlier = self._read() if self._logs else None

    def go_on_if(self, is_compiled: bool, arguments: dict[str, Any]) -> None:
        """Set `initial_epoch` and any Keras model's state, if `earlier` suits the engine."""
        state = self.earlier
        if state is None:
            return
        suits = state.is_compiled == is_compiled
        if suits and (is_compiled or _restore(self._keras_model, state)):
            arguments["initial_epoch"] += state.n_epochs
        else:
            self.earlier = None

    def on_train_begin(self, logs: Any = None) -> None:
        if self.earlier is None:
            return
        for key, callback, name in self._attributes():
            setattr(callback, name, self.earlier.carried[key])
        self._curve.recall(self._logs, first_epoch=self._arguments["initial_epoch"])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # Now, since `EarlyStopping` changes the weights when training ends.
        if self._curve.has_stopped_it:
            carried = {key: getattr(callback, name) for key, callback, name in self._attributes()}
            self._state = FitState(len(self._curve.logs), *self._read_arrays(), carried)

    def on_train_end(self, logs: Any = None) -> None:
        """Put the earlier epochs into the history, as if the fit had never been stopped."""
        if self.earlier is None:
            return
        history = self.model.history
        first = self._arguments["initial_epoch"]
        history.epoch[:0] = range(first, first + len(self._logs))
        for name, values in history.history.items():
            values[:0] = [logs[name] for logs in self._logs if name in logs]

    def save(self) -> None:
        """Write the state of a fit that has been stopped."""
        if self._state is None:
            return
        state = self._state._replace(
            build_config=self._keras_model.get_build_config(), arguments=self._description()
        )
        lists = {key: value for key, value in state.carried.items() if isinstance(value, list)}
        plain = state._replace(arrays=[], carried=state.carried | dict.fromkeys(lists))
        text = json.dumps(plain, default=lambda value: np.asarray(value).tolist())
        backend.io.makedirs(self._path.rpartition("/")[0])
        directory.write_arrays(lists | {"arrays": state.arrays}, text, self._path)

    def _read(self) -> FitState | None:
        stored = directory.read_arrays(self._path)
        if stored is None:
            return None
        lists, text = stored
        state = FitState(*json.loads(text))
        state = state._replace(arrays=lists.pop("arrays"), carried=state.carried | lists)
        is_same_fit = (
            state.n_epochs == len(self._logs)
            and state.arguments == self._description()
            and state.carried.keys() == {key for key, _, _ in self._attributes()}
        )
        return state if is_same_fit else None

    def _attributes(self) -> list[tuple[str, Any, str]]:
        """A key, the callback and the name of each attribute that is carried."""
        return [
            (f"{number} {name}", callback, name)
            for number, callback in enumerate(self._others)
            for name in _CARRIED[type(callback)]
        ]

    def _description(self) -> dict[str, str] | None:
        return describe_search(FitCall((), self._arguments)) if self._checks_arguments else None


def keras_arrays(model: keras.Model) -> list[np.ndarray]:
    """Copies of the weights, the dropouts' seeds and the optimizer's state of a Keras model."""
    return [np.array(variable.numpy()) for variable in _variables(model)]


def _restore(model: keras.Model, state: FitState) -> bool:
    """Give a new Keras model the state's arrays, and return whether they fit it."""
    if not model.built and state.build_config:
        model.build_from_config(state.build_config)
    if not model.built:
        return False
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    variables = _variables(model)
    if [tuple(each.shape) for each in variables] != [each.shape for each in state.arrays]:
        return False
    for variable, array in zip(variables, state.arrays, strict=True):
        variable.assign(array)
    return True


def _variables(model: keras.Model) -> list[Any]:
    return [*model.variables, *model.optimizer.variables]
