"""One model of a trial, from building it to its result. Its `fit` is compiled where it can be."""

import random
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from math import inf, prod
from typing import Any

import keras
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.callbacks import BestEpochCheckpoint, BestWeights, LearningCurve
from mlprga.tuner.calls import FitCall
from mlprga.tuner.compiled.fit import FIT, CompiledFit
from mlprga.tuner.compiled.strictness import Causes
from mlprga.tuner.runner import Runner

Arguments = dict[str, Any]


class Execution:
    """Trains one model, on the compiled engine or with Keras.

    `obstacles` name what keeps every model of this tuner off the engine. `adjust` may change the
    arguments of each call of `fit`, as `refit` does.
    """

    def __init__(
        self,
        runner: Runner,
        curve: LearningCurve,
        checkpoint: BestEpochCheckpoint | None,
        obstacles: list[str],
        adjust: Callable[[Arguments], Arguments],
    ) -> None:
        self.curve = curve
        self.checkpoint = checkpoint
        self.model: Any = None
        self.is_compiled = False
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
        self.curve.set_model(model)
        vars(model)["fit"] = self._fit

    def begin_fit(self, call: FitCall) -> Any:
        """Fit the adopted model. A compiled fit gives None, and may go on in the background."""
        is_first_fit = not self._has_fitted
        self._has_fitted = True
        if self._own_fit or type(self.model).fit is not keras.Model.fit:  # its arguments may be any
            self._runner.fall_back(f"the fit method of {type(self.model).__name__}")
            return self._fit_with_keras(call)
        arguments = self._all_arguments(call)
        if self._runner.engine == "keras":
            return self._fit_with_keras(FitCall((), arguments))
        for_engine = self._with_engines_callbacks(arguments)
        try:
            compiled = self._read(for_engine, is_first_fit)
        except Unsupported as refusal:
            self._runner.fall_back(*refusal.args)
            compiled = None
        if compiled is None:  # this `x` gives again the batches that the reading has looked at
            return self._fit_with_keras(FitCall((), arguments | {"x": for_engine["x"]}))
        self._compiled = compiled
        self.is_compiled = True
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
        """The arguments, with cheaper callbacks in place of those that the tuner has added."""
        checkpoint = self.checkpoint
        callbacks = [each for each in arguments["callbacks"] if type(each) is not TunerCallback]
        self._best = None
        if checkpoint and checkpoint in callbacks:
            self._best = BestWeights(checkpoint.objective)
            callbacks[callbacks.index(checkpoint)] = self._best
        return arguments | {"callbacks": callbacks}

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
                compiled = CompiledFit(self.model, arguments, [self.curve, self._best])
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
        if self.checkpoint and self._best:
            self.checkpoint.consider(self._best, self.model, self._compiled.model)
            if is_used_further:  # the user's code may yet change the model
                self.checkpoint.flush()
        self._compiled.put_back(history, with_optimizer=is_used_further)
        del self._compiled  # and with it the data
        return history

    def _restore_fit(self) -> None:
        vars(self.model).pop("fit", None)
        if self._own_fit:
            vars(self.model)["fit"] = self._own_fit
