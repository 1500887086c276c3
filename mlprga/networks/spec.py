"""The frozen description of one network and of how it is trained."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from math import inf, log2
from numbers import Integral, Real
from typing import Any, Literal

from mlprga.networks.layers import ACTIVATIONS

SOLVERS = ("sgd", "adam", "rmsprop", "lbfgs")
SCHEDULES = ("constant", "invscaling", "adaptive", "cosine")
LOSSES = ("log_loss", "squared_error", "absolute_error")
POISSON = "poisson"  # the loss of counts over an exposure, and of nothing else
INITS = ("glorot", "uniform01", "he")
SCALINGS = ("standard", "robust")

ADAM_BETA_1 = 0.9
ADAM_EPSILON = 1e-8
RMSPROP_RHO = 0.9  # these two are Keras's
RMSPROP_EPSILON = 1e-7
LEAST_SQUARED_NORM = 1e-8  # rounds off the corner that the sparsity penalty has at zero
MOST_WEIGHTS = 50_000_000

# The function after a network's logits. The last is a sigmoid for each of several labels.
Output = Literal["sigmoid", "softmax", "identity", "multilabel"]


@dataclass(frozen=True)
class NetworkSpec:
    """The hyperparameters of one network.

    Names, meanings and defaults are those of scikit-learn's `MLPClassifier`, where it has them.
    """

    hidden_layer_sizes: tuple[int, ...] = (100,)
    activation: str = "relu"
    solver: str = "adam"
    alpha: float = 1e-4
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    batch_size: int | str = 200
    max_iter: int = 200
    momentum: float = 0.9
    beta_2: float = 0.999
    tol: float = 1e-4
    n_iter_no_change: int = 10
    loss: str = "log_loss"
    init: str = "glorot"
    weight_decay: float = 0.0
    dropout: float = 0.0
    sparsity: float = 0.0
    scaling: str = "standard"
    n_bins: int = 0
    cuts: bool = False
    log_target: bool = False
    embedding_size: int = 0
    whitening: bool = False
    rotations: bool = False

    def canonical(self) -> "NetworkSpec":
        """Reset what the solver ignores, so that specs that train alike are equal."""
        ignored = _IGNORED_BY[self.solver]
        if self.solver in ("adam", "rmsprop") and self.learning_rate != "cosine":
            ignored += ("learning_rate",)
        return replace(self, **{name: DEFAULTS[name] for name in ignored})

    def rows_per_batch(self, n_rows: int) -> int:
        """The batch size. "auto" is the power of two nearest to 2 √rows, from 32 to 512."""
        if isinstance(self.batch_size, str):
            return min(n_rows, 2 ** min(max(round(log2(2 * n_rows**0.5)), 5), 9))
        return min(n_rows, self.batch_size)

    def widths(self, n_inputs: int, n_outputs: int) -> tuple[int, ...]:
        return (n_inputs, *self.hidden_layer_sizes, n_outputs)


DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(NetworkSpec)}

_IGNORED_BY: dict[str, tuple[str, ...]] = {
    "sgd": ("beta_2",),
    "adam": ("momentum",),
    "rmsprop": ("momentum", "beta_2"),
    "lbfgs": (
        "learning_rate",
        "learning_rate_init",
        "batch_size",
        "momentum",
        "beta_2",
        "n_iter_no_change",
        "weight_decay",
        "dropout",
        "sparsity",
        "embedding_size",
    ),
}

Rule = tuple[str, Callable[[Any], bool]]  # what a value must be, in words and as a test


def _one_of(options: tuple[str, ...]) -> Rule:
    return "one of " + ", ".join(map(repr, options)), lambda value: value in options


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


_COUNT: Rule = ("a whole number of at least 1", _is_count)
_WHOLE: Rule = ("a whole number of at least 0", lambda v: isinstance(v, Integral) and int(v) >= 0)
_NOT_NEGATIVE: Rule = (
    "a number of at least 0",
    lambda v: isinstance(v, Real) and 0 <= float(v) < inf,
)
_POSITIVE: Rule = ("a number above 0", lambda v: isinstance(v, Real) and 0 < float(v) < inf)
_FRACTION: Rule = (
    "a number from 0 to below 1",
    lambda v: isinstance(v, Real) and 0 <= float(v) < 1,
)
_FLAG: Rule = ("True or False", lambda v: isinstance(v, bool))
_RULES: dict[str, Rule] = {
    "hidden_layer_sizes": (
        "one or more whole numbers of at least 1",
        lambda sizes: isinstance(sizes, tuple) and len(sizes) > 0 and all(map(_is_count, sizes)),
    ),
    "activation": _one_of(tuple(ACTIVATIONS)),
    "solver": _one_of(SOLVERS),
    "alpha": _NOT_NEGATIVE,
    "learning_rate": _one_of(SCHEDULES),
    "learning_rate_init": _POSITIVE,
    "batch_size": (
        "a whole number of at least 1, or 'auto'",
        lambda v: v == "auto" or _is_count(v),
    ),
    "max_iter": _COUNT,
    "momentum": _FRACTION,
    "beta_2": _FRACTION,
    "tol": _NOT_NEGATIVE,
    "n_iter_no_change": _COUNT,
    "loss": _one_of((*LOSSES, POISSON)),
    "init": _one_of(INITS),
    "weight_decay": _NOT_NEGATIVE,
    "dropout": _FRACTION,
    "sparsity": _NOT_NEGATIVE,
    "scaling": _one_of(SCALINGS),
    "n_bins": _WHOLE,
    "cuts": _FLAG,
    "log_target": _FLAG,
    "embedding_size": _WHOLE,
    "whitening": _FLAG,
    "rotations": _FLAG,
}


def check_setting(name: str, value: Any) -> None:
    """Raise a ValueError if this is no value for the hyperparameter of that name."""
    rule, holds = _RULES[name]
    if not holds(value):
        is_rate = name == "learning_rate" and isinstance(value, Real)
        hint = " The step size is 'learning_rate_init'." if is_rate else ""
        raise ValueError(f"{name!r} must be {rule}; got {value!r}.{hint}")


def count_weights(widths: tuple[int, ...]) -> int:
    """Weights and biases of a dense network with these layer widths, inputs first."""
    return sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))


def check_size(widths: tuple[int, ...]) -> None:
    """Raise a ValueError if a dense network of these widths has too many weights."""
    count = count_weights(widths)
    if count > MOST_WEIGHTS:
        raise ValueError(
            f"A network of {count:,} weights is more than the limit of {MOST_WEIGHTS:,}."
        )


def output_for(n_classes: int, n_targets: int = 1) -> tuple[Output, int]:
    """The output function and its width. Two classes share one unit, as in `MLPClassifier`.

    No classes means regression. Each of several targets is a value, or has two classes.
    """
    if n_classes == 0:
        return "identity", n_targets
    if n_targets > 1:
        return "multilabel", n_targets
    return ("sigmoid", 1) if n_classes == 2 else ("softmax", n_classes)
