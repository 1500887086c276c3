"""Which steps of a trial the user has taken over, in a subclass of the tuner or in a hypermodel."""

import inspect
from types import CodeType
from typing import Any, NamedTuple

import keras_tuner as kt

_HOOKS_WITHIN_FIT = ("on_epoch_begin", "on_epoch_end", "on_batch_begin", "on_batch_end")
# A subclass with any of these may count on one trial ending before the next begins.
_HOOKS_AROUND_TRIALS = ("pre_create_trial", "on_trial_begin", "run_trial", "on_trial_end")


class UserCode(NamedTuple):
    """Answers questions about a `tuner`, by comparing it with our own class, `base`."""

    tuner: Any
    base: type

    def overrides(self, method: str) -> bool:
        """Whether the tuner's method of this name is the user's."""
        return _is_overridden(self.tuner, self.base, method)

    @property
    def has_own_fit(self) -> bool:
        """Whether any of the user's code stands between `run_trial` and `model.fit`."""
        return (
            self.tuner.hypermodel is None
            or _is_overridden(self.tuner.hypermodel, kt.HyperModel, "fit")
            or self.overrides("_build_and_fit_model")
        )

    @property
    def lets_trials_overlap(self) -> bool:
        """Whether a trial can begin before the last has ended, without the user's code noticing."""
        return not self.has_own_fit and not any(map(self.overrides, _HOOKS_AROUND_TRIALS))

    @property
    def lets_trials_pause(self) -> bool:
        """Whether a stopped trial can be taken up, without a hook hearing of it a second time."""
        return not any(map(self.overrides, _HOOKS_AROUND_TRIALS + _HOOKS_WITHIN_FIT))

    @property
    def may_change_data(self) -> bool:
        """Whether the user's code may give each trial other rows than those of `search`."""
        return self.has_own_fit or self.overrides("run_trial")

    @property
    def hooks_within_fit(self) -> list[str]:
        """The names of the user's methods that KerasTuner calls in every epoch or batch."""
        return list(filter(self.overrides, _HOOKS_WITHIN_FIT))

    @property
    def skips_our_run_trial(self) -> bool:
        """Whether the user has a `run_trial` that surely never calls the one that it inherits.

        This looks for that name in the methods of the subclasses. Running a trial would tell too,
        but only after it had trained, perhaps for hours, without the folds that were asked for.
        """
        if not self.overrides("run_trial"):
            return False
        subclasses = set(type(self.tuner).__mro__) - set(self.base.__mro__)
        members = [member for subclass in subclasses for member in vars(subclass).values()]
        methods = map(inspect.unwrap, filter(inspect.isfunction, members))
        return not any(_mentions(method.__code__, "run_trial") for method in methods)


def _is_overridden(instance: Any, base: type, method: str) -> bool:
    return getattr(getattr(instance, method), "__func__", None) is not getattr(base, method)


def _mentions(code: CodeType, name: str) -> bool:
    """Whether a function, or one that is defined inside it, uses an attribute of this name."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return name in code.co_names or any(_mentions(each, name) for each in inner)
