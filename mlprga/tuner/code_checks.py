"""What the tuner needs to know of the user's code before a search: its subclass, and its hypermodel."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

import keras_tuner as kt

from mlprga.tuner.oracle import EvolutionOracle
from mlprga.tuner.reopening import describe_model, key_of, refusal

_OWN_ENTRIES = "the hyperparameters that the model is built with"


def overridden(tuner: Any, base: type, *names: str) -> str | None:
    """The first of these methods that is not `base`'s."""
    return next(
        (
            name
            for name in names
            if getattr(getattr(tuner, name), "__func__", None) is not getattr(base, name)
        ),
        None,
    )


def has_own_fit(tuner: Any) -> bool:
    """Whether any of the user's code stands between `run_trial` and `model.fit`."""
    n_definitions = sum("_build_and_fit_model" in vars(kind) for kind in type(tuner).__mro__)
    has_own_step = n_definitions > 2  # KerasTuner's and ours
    return (
        has_own_step
        or tuner.hypermodel is None
        or bool(overridden(tuner.hypermodel, kt.HyperModel, "fit"))
    )


def may_call_run_trial(tuner: Any, base: type) -> bool:
    """False if the subclasses have a `run_trial` of their own, and never name the one that they inherit."""
    subclasses = [kind for kind in type(tuner).__mro__ if kind not in base.__mro__]
    functions = (
        inspect.unwrap(each)
        for kind in subclasses
        for each in vars(kind).values()
        if inspect.isfunction(each)
    )
    return not overridden(tuner, base, "run_trial") or any(
        "run_trial" in _names_in(each.__code__) for each in functions
    )


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def hold_model_to_directory(tuner: Any, oracle: EvolutionOracle) -> None:
    """KerasTuner reopens a directory with the space that is stored there, and never looks at today's code."""
    hp, model = _built(tuner, oracle, {})
    stored = {key_of(entry) for entry in oracle.hyperparameters.space}
    for entry in hp.space:
        if key_of(entry) not in stored and oracle.tune_new_entries and oracle.has_score:
            raise refusal(f"the hyperparameter {key_of(entry)}", "not there", "in the model")
    # `hyperparameters` may bring along entries of another search, which are no part of the model.
    given = {key_of(entry) for entry in oracle.given_space.space}
    names = {} if given else {_OWN_ENTRIES: ", ".join(sorted(map(key_of, hp.space))) or "none"}
    oracle.hold_to(
        names | {f"the model for {dict(sorted(hp.values.items()))}": describe_model(model)}
    )
    # Others come up only for some values: build it as in the trial that first came upon each.
    tried: list[Any] = []
    for entry in oracle.hyperparameters.space:
        values = (
            oracle.first_to_read(entry.name)
            if key_of(entry) in oracle.definitions.unconfirmed
            else None
        )
        if values is not None and values not in tried:
            tried.append(values)
            _built(tuner, oracle, values)


def _built(tuner: Any, oracle: EvolutionOracle, values: dict[str, Any]) -> tuple[Any, Any]:
    hp, model = oracle.given_space.copy(), None
    hp.values |= values
    with suppress(*[Exception] if values else []):  # that trial may have failed too
        tuner.hypermodel.declare_hyperparameters(hp)
        model = tuner._build_hypermodel(hp)  # with the loss and optimizer that the tuner was given
    for entry in hp.space:
        oracle.definitions.check(entry, even_if_varying=not values)
    return hp, model
