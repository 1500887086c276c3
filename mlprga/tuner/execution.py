"""One model of a trial, from building it to its result. Its `fit` is compiled where it can be."""

import random
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from math import inf, prod
from typing import Any, NamedTuple

import keras
import numpy as np
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.callbacks import BestEpochCheckpoint, BestWeights, LearningCurve
from mlprga.tuner.calls import FitCall
from mlprga.tuner.compiled.data import Predicted
from mlprga.tuner.compiled.fit import FIT, CompiledFit
from mlprga.tuner.compiled.strictness import Causes
from mlprga.tuner.held_out import has_fixed_validation_rows, joined, predict_with_keras
from mlprga.tuner.pausing import Pauser, keras_arrays
from mlprga.tuner.runner import Runner

Arguments = dict[str, Any]


class OwnCallbacks(NamedTuple):
    """The callbacks that the tuner has for one fit. A refit has only the first."""

    curve: LearningCurve
    best: BestWeights | None = None
    checkpoint: BestEpochCheckpoint | None = None
    pauser: Pauser | None = None  # for the first fit of a trial that may be taken up again


class Execution:
    """Trains one model, on the compiled engine or with Keras.

    `obstacles` name what keeps every model of this tuner off the engine. `adjust` may change the
    arguments of each call of `fit`, as `refit` does.
    """

    def __init__(
        self,
        runner: Runner,
        callbacks: OwnCallbacks,
        obstacles: list[str],
        adjust: Callable[[Arguments], Arguments],
    ) -> None:
        self.curve, self.best, self.checkpoint, self.pauser = callbacks
        self.model: Any = None
        self.is_compiled = False
        # Of the latest call of `fit` that kept its best weights.
        self.arguments: Arguments | None = None
        self.predicted: Predicted | None = None
        self._runner = runner
        self._obstacles = obstacles
        self._adjust = adjust
        self._has_fitted = False
        self._result: Any = None
        # While the engine has the model.
        self._training: Future[keras.callbacks.History] | None = None

    @property
    def is_in_background(self) -> bool:
        return self._training is not None

    @property
    def n_weights(self) -> int:
        return sum(prod(weight.shape) for weight in self.model.trainable_weights)

    def start(self, build_and_fit: Callable[[], Any], seed: str) -> None:
        """Run the user's code, which builds the model and calls its `fit`.

        Keras draws its seeds from Python's `random`, so `seed` settles the model's first weights.
        """
        state = random.getstate()
        random.seed(seed)
        try:
            self._result = build_and_fit()
        finally:
            random.setstate(state)
            if self.model is not None:
                self._restore_fit()
                self._runner.note_garbage(self.n_weights)
        if self.model is not None and not self._has_fitted:
            self._runner.fall_back("a HyperModel.fit that does not call model.fit")

    def adopt(self, model: keras.Model) -> None:
        """Take the place of a newly built model's `fit`, until `start` returns."""
        if self.model is not None:
            self._restore_fit()
        self.model = model
        self._own_fit = vars(model).get("fit")
        self._keras_fit = model.fit
        self.was_built_compiled = model.compiled
        self.curve.set_model(model)
        if self.best:
            self.best.set_model(model)
        vars(model)["fit"] = self._fit

    def begin_fit(self, call: FitCall) -> Any:
        """Fit the adopted model. A compiled fit gives None, and may go on in the background."""
        is_first_fit = not self._has_fitted
        self._has_fitted = True
        if self._own_fit or type(self.model).fit is not keras.Model.fit:  # its arguments may be any
            self._runner.fall_back(f"the fit method of {type(self.model).__name__}")
            return self._fit_with_keras(call)
        arguments = self._all_arguments(call)
        pauser = self.pauser if is_first_fit else None
        if pauser:
            pauser.join(self.model, arguments, self._state)
        compiled = None
        if self._runner.engine != "keras":
            for_engine = self._with_engines_callbacks(arguments)
            try:
                compiled = self._read(for_engine, is_first_fit)
            except Unsupported as refusal:
                self._runner.fall_back(*refusal.args)
            # This `x` gives again the batches that the reading has looked at.
            arguments = for_engine if compiled else arguments | {"x": for_engine["x"]}
        self.is_compiled = compiled is not None
        if pauser:
            pauser.go_on_if(self.is_compiled, arguments)
        self._arguments = arguments
        if compiled is None:
            history = self._fit_with_keras(FitCall((), arguments))
            self._predict_validation()
            return history
        self._compiled = compiled
        if pauser and pauser.earlier:
            compiled.start_from(pauser.earlier.arrays, pauser.earlier.n_epochs)
        train = partial(self._compiled.run, random.getrandbits(31), self._runner.halt)
        if self._compiled.needs_calling_thread:
            history = train(self._on_engines_thread, self._note_handover)
            self._training = Future()
            self._training.set_result(history)
            return None
        self._training = self._runner.submit(train, self)
        if arguments["verbose"]:  # lines of progress would be mixed
            self._runner.wait_for(self._training)
        return None

    def result(self, is_used_further: bool = False) -> Any:
        """Wait for training to end, and give what `HyperModel.fit` returned."""
        if self._training:
            self._result = self._finish(is_used_further)
        return self._result

    def _fit(self, *args: Any, **kwargs: Any) -> Any:
        """`model.fit`, as the user's code calls it: it returns when the model is trained."""
        result = self.begin_fit(FitCall(args, kwargs))
        return self._finish(is_used_further=True) if self._training else result

    def _all_arguments(self, call: FitCall) -> Arguments:
        bound = FIT.bind(self.model, *call.args, **call.options)
        bound.apply_defaults()
        arguments = self._adjust(
            {name: value for name, value in bound.arguments.items() if name != "self"}
        )
        arguments["callbacks"] = keras.tree.flatten(arguments["callbacks"] or [])
        if self._runner.shows_bar:
            arguments["verbose"] = 0
        return arguments

    def _fit_with_keras(self, call: FitCall) -> Any:
        self._runner.note_garbage(inf)
        history = self._keras_fit(*call.args, **call.options)
        self._runner.note_trained(self.model)
        return history

    def _on_engines_thread(self, task: Callable[[], float]) -> float:
        """Wait for compiled code that runs elsewhere, so as to heed Ctrl-C and the time limit."""
        self._runner.check_time()
        return self._runner.wait_for(self._runner.submit(task, self))

    def _note_handover(self, *causes: str) -> None:
        """Take note that Keras runs the rest of a fit that began on the engine."""
        self.is_compiled = False
        self._runner.note_garbage(inf)
        self._runner.fall_back(*causes)

    def _with_engines_callbacks(self, arguments: Arguments) -> Arguments:
        """The arguments, without those of the tuner's callbacks that are slow and not needed."""
        callbacks = [each for each in arguments["callbacks"] if type(each) is not TunerCallback]
        return arguments | {
            "callbacks": [each for each in callbacks if each is not self.checkpoint]
        }

    def _state(self) -> tuple[bool, list[np.ndarray]]:
        """Whether the engine has the running fit, and copies of all that training has changed."""
        if self.is_compiled:
            return True, self._compiled.state()
        return False, keras_arrays(self.model)

    def _predict_validation(self) -> None:
        """After a fit, keep what its best weights predict for the validation rows."""
        arguments = self._arguments
        if not self.best or self.best.weights is None or self.best not in arguments["callbacks"]:
            return
        self.arguments = arguments
        self.predicted = None
        if self.curve.has_stopped_it or not has_fixed_validation_rows(arguments):
            return
        if self.is_compiled:
            batches = self._compiled.predict_validation(self.best.weights)
        else:
            batches = predict_with_keras(self.model, self.best.weights, arguments)
        # Keras takes more kinds of data and model than this does. Such a trial has its score all
        # the same, and an ensemble does without its predictions.
        with closing(batches), suppress(Exception):
            self.predicted = joined(batches)

    def _read(self, arguments: Arguments, is_first_fit: bool) -> CompiledFit | None:
        """Make the call ready for the engine, or raise `Unsupported` with every cause.

        With engine="auto", this gives None for a model that Keras would train sooner.
        """
        causes = Causes(self._obstacles)
        if is_first_fit and self._runner.has_trained_part_of(self.model):
            self._runner.finish_all()  # Keras must go on from what they have learnt
            causes.add("a layer that is made outside the function that builds the model")
        self._restore_fit()  # or ours would count as a replaced method
        try:
            with causes.collecting():
                compiled = CompiledFit(self.model, arguments, [self.curve, self.best, self.pauser])
            causes.raise_if_any()
            may_choose = self._runner.engine == "auto"
            if may_choose and compiled.is_slower_than_keras(self._runner.trials_overlap):
                return None
            self._runner.guard.check(self.model, arguments, compiled)
        finally:
            vars(self.model)["fit"] = self._fit
        self._runner.note_trained(self.model)
        return compiled

    def _finish(self, is_used_further: bool) -> keras.callbacks.History:
        assert self._training
        history = self._runner.wait_for(self._training)
        self._training = None
        self._predict_validation()
        if self.checkpoint and self.best and self.arguments is self._arguments:
            self.checkpoint.consider(self.best, self.model, self._compiled.model)
            if is_used_further:  # the user's code may yet change the model
                self.checkpoint.flush()
        self._compiled.put_back(history, with_optimizer=is_used_further)
        del self._compiled  # and with it the data
        return history

    def _restore_fit(self) -> None:
        vars(self.model).pop("fit", None)
        if self._own_fit:
            vars(self.model)["fit"] = self._own_fit
