"""One model of a trial, from building it to its result. Its `fit` goes to the compiled engine where it can."""

import random
import sys
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from functools import partial
from math import inf, prod
from typing import Any

import keras
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.tuner.callbacks import BestWeights, Checkpoint, LearningCurve
from mlprga.tuner.calls import only_hands_back
from mlprga.tuner.compiled.fit import FIT, STOCK_CALLBACKS, CompiledFit
from mlprga.tuner.compiled.strictness import Unsupported
from mlprga.tuner.runner import Runner

Arguments = dict[str, Any]
_STILL_TRAINING = object()


class Execution:
    """`obstacle` keeps every model of this tuner off the engine. `adjust` has the last word on `fit`'s arguments."""

    def __init__(
        self,
        runner: Runner,
        curve: LearningCurve,
        checkpoint: Checkpoint | None,
        obstacle: str | None,
        adjust: Callable[[Arguments], Arguments] = lambda arguments: arguments,
    ) -> None:
        self._runner, self.curve, self.checkpoint, self._obstacle, self._adjust = (
            runner,
            curve,
            checkpoint,
            obstacle,
            adjust,
        )
        self.model: Any = None
        self.is_compiled, self.is_in_background, self._has_fitted = False, False, False

    def start(self, build_and_fit: Callable[[], Any], seed: str) -> None:
        """Keras draws its seeds from Python's `random`, so `seed` settles the weights that the model starts from."""
        state, self._frame = random.getstate(), sys._getframe()
        random.seed(seed)
        try:
            self._result = build_and_fit()
        finally:
            random.setstate(state)
            del self._frame
            if self.model is not None:
                self._restore_fit()
                self._runner.note_garbage(self.n_weights)
        if self.model is not None and not self._has_fitted:
            self._runner.fall_back("a HyperModel.fit that does not call model.fit")

    def adopt(self, model: keras.Model) -> None:
        """Take the place of its `fit`, until `start` returns."""
        if self.model is not None:
            self._restore_fit()
        self.model, self._own_fit, self._keras_fit = model, vars(model).get("fit"), model.fit
        self.curve.set_model(model)
        vars(model)["fit"] = self._fit

    def result(self, is_used_further: bool = False) -> Any:
        """What `HyperModel.fit` returned. It waits for training to end."""
        if self._result is _STILL_TRAINING:
            self._result = self._finish(is_used_further)
        return self._result

    @property
    def n_weights(self) -> int:
        return sum(prod(weight.shape) for weight in self.model.trainable_weights)

    def _restore_fit(self) -> None:
        vars(self.model).pop("fit", None)
        if self._own_fit:
            vars(self.model)["fit"] = self._own_fit

    def _fit(self, *args: Any, **kwargs: Any) -> Any:
        self._has_fitted, kind = True, type(self.model)
        if self._own_fit or kind.fit is not keras.Model.fit:  # its arguments may be any
            self._runner.fall_back(f"the fit method of {kind.__name__}")
            self._runner.note_garbage(inf)
            return self._keras_fit(*args, **kwargs)
        bound = FIT.bind(self.model, *args, **kwargs)
        bound.apply_defaults()
        arguments = self._adjust({name: value for name, value in bound.arguments.items() if name != "self"})
        if self._runner.shows_bar:
            arguments["verbose"] = 0
        if self._runner.engine != "keras":
            callbacks = keras.tree.flatten(arguments["callbacks"] or [])
            # A schedule is the user's code, which may read what the next trial sets. Lines of progress would be mixed.
            needs_turn = arguments["verbose"] or any(
                type(each) is keras.callbacks.LearningRateScheduler for each in callbacks
            )
            is_in_background = not needs_turn and only_hands_back(sys._getframe(1), self._frame)
            try:
                self._submit(arguments, callbacks, is_in_background)
            except Unsupported as cause:
                self._runner.fall_back(str(cause))
            else:
                self.is_in_background = is_in_background
                return _STILL_TRAINING if self.is_in_background else self._finish(is_used_further=True)
        self._runner.note_garbage(inf)
        return self._keras_fit(**arguments)

    def _submit(self, arguments: Arguments, given: list[Any], is_in_background: bool) -> None:
        if self._obstacle:
            raise Unsupported(self._obstacle)
        if is_in_background:  # the user's code may hand the same callback to the next trial
            given = [copy(each) if type(each) in STOCK_CALLBACKS else each for each in given]
        self._best = BestWeights(self.checkpoint.objective) if self.checkpoint in given and self.checkpoint else None
        callbacks = [
            self._best if each is self.checkpoint else each for each in given if type(each) is not TunerCallback
        ]
        self._restore_fit()  # or ours would count as a replaced method
        try:
            self._compiled = CompiledFit(self.model, arguments | {"callbacks": callbacks}, [self.curve, self._best])
        finally:
            vars(self.model)["fit"] = self._fit
        trained = [layer for layer in self.model.layers if layer.trainable_weights]
        if not self.is_compiled and any(layer in self._runner.trained_layers for layer in trained):
            raise Unsupported("a layer that is made outside the function that builds the model")
        self._runner.trained_layers.update(trained)
        self.is_compiled = True
        self._training: Future[Any] = self._runner.submit(
            partial(self._compiled.run, random.getrandbits(31), self._runner.halt)
        )

    def _finish(self, is_used_further: bool) -> keras.callbacks.History:
        history = self._runner.wait_for(self._training)
        if self.checkpoint and self._best:
            self.checkpoint.offer(self._best, self.model, self._compiled.chain)
            if is_used_further:  # the user's code may yet change the model
                self.checkpoint.flush()
        self._compiled.put_back(history, with_optimizer=is_used_further)
        del self._compiled  # and with it the data
        return history
