"""The two named search spaces, and the settings that come with each.

Those are its starting points, the GA's settings, the folds, a score and a budget.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mlprga.evolution import Algorithm, RealCodedGA, Screened
from mlprga.search.dimensions import Choice, Integer, Real


class _PresetKey(str):
    """A key of a preset's space, which remembers the preset's name.

    `{**DEFAULT_SPACE, "dropout": 0}` is a plain dict, but it still has these keys.
    """

    preset: str


@dataclass(frozen=True)
class Preset:
    """What the estimators' parameters mean when they are left at None.

    The defaults here are those for a space of the user's own.
    """

    name: str | None = None
    space: Mapping[str, Any] = field(default_factory=dict)
    covers_changed_copies: bool = False  # whether a changed copy of `space` keeps this preset
    starts: tuple[dict[str, Any], ...] = ()  # the first individuals, for classification
    starts_for_values: tuple[dict[str, Any], ...] = ()  # and for regression
    rga: Algorithm = field(default_factory=RealCodedGA)  # what algorithm="rga" stands for
    population_size: int = 30
    n_generations: int | None = 10  # None searches until a budget of work is spent
    limits_candidates: bool = False  # by cutting their epochs to a share of that budget
    # Whether only what adds to the ensemble gets all its folds, and the best is tried larger.
    races: bool = False
    n_folds: int = 5
    n_folds_if_small: int = 5
    has_plain_folds: bool = False  # which ignore copies of rows, and time
    classifier_scoring: str = "neg_log_loss"
    prunes: bool = True
    ensemble_size: int = 16
    flags_gaps: bool = True  # with an extra input that says where a column was empty
    encodes_by_target: bool = True  # many categories, free text, and a wide sparse matrix

    def marked(self, space: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy of `space` whose keys say that it comes from this preset."""
        return _marked(self.name or "", space)


def _marked(preset: str, space: Mapping[str, Any]) -> dict[str, Any]:
    keys = [_PresetKey(name) for name in space]
    for key in keys:
        key.preset = preset
    return dict(zip(keys, space.values(), strict=True))


PAPER_SPACE = _marked(
    "paper",
    {
        "hidden_layer_sizes": (Real(5, 15), Real(-5, 10), Real(-10, 10), Real(-20, 10)),
        "activation": Choice("tanh", "relu", "logistic"),
        "solver": Choice("sgd", "adam", "lbfgs"),
        "alpha": Real(0.0001, 2),
        "learning_rate": Choice("constant", "invscaling", "adaptive"),
    },
)

DEFAULT_SPACE = _marked(
    "default",
    {
        "hidden_layer_sizes": (Integer(8, 384, log=True), Integer(-80, 256), Integer(-256, 256)),
        "activation": Choice("tanh", "relu", "silu"),
        "learning_rate_init": Real(0.001, 0.03, log=True),
        "max_iter": Integer(10, 400, log=True),
        "dropout": Real(0, 0.5),
        "weight_decay": Real(0.01, 1.5, log=True),
        "alpha": Real(0.0001, 0.6, log=True),
        "sparsity": Real(0.005, 0.8, log=True),
        "scaling": Choice("standard", "robust"),
        "n_bins": Choice(0, 4, 12, 24, 48, 96),
        "cuts": Choice(False, True),
        "log_target": Choice(False, True),  # only for a skewed target that is never negative
        "solver": "adam",
        "learning_rate": "cosine",
        "beta_2": 0.95,
        "batch_size": "auto",
    },
)

# The default budget pays for a few dozen candidates, too few for the paper's gentle settings. Here
# nearly only the best breed, every child differs in half its genes, and only the most promising of
# many are trained.
_DEFAULT_GA = Screened(
    RealCodedGA(
        mutation_probability=1.0, gene_probability=0.5, eta=4.0, tournament_size=8, n_elites=1
    ),
    optimism=1.0,
    generation_size=3,
)


def _starts(*rows: tuple[Any, ...]) -> tuple[dict[str, Any], ...]:
    """Name the values of each row, which are in the order of `DEFAULT_SPACE`.

    A row ends with `cuts`, or with `log_target` if that is True.
    """
    names = [str(key) for key in DEFAULT_SPACE]
    return tuple({"log_target": False} | dict(zip(names, row, strict=False)) for row in rows)


# The default space's first individuals. They were picked from about a hundred, one after another,
# for what each added to the ensemble for its work (docs/reference/benchmarks.md). They differ in
# what they suit, from thresholds on a few columns (many bins) to smooth functions of all (none).
# The first is the safest, in case time runs out.
STARTS_FOR_CLASSES = _starts(
    ((96, 96), "relu", 0.009, 24, 0.15, 0.05, 0.0002, 0.11, "robust", 12, True),
    ((52, 160), "silu", 0.0056, 12, 0.22, 0.04, 0.01, 0.38, "standard", 12, True),
    ((96, 96, 96), "relu", 0.005, 60, 0.05, 0.05, 0.0001, 0.1, "standard", 0, False),
    ((24,), "tanh", 0.005, 50, 0.1, 0.4, 0.3, 0.1, "standard", 0, False),
    ((57,), "relu", 0.02, 12, 0.4, 0.15, 0.2, 0.03, "robust", 24, False),
    ((90, 75), "relu", 0.0035, 20, 0.04, 0.013, 0.0007, 0.008, "standard", 0, False),
    ((128, 24), "relu", 0.001, 11, 0.01, 0.18, 0.09, 0.007, "standard", 12, True),
    ((192,), "relu", 0.01, 50, 0.25, 0.02, 0.0001, 0.01, "robust", 48, False),
    ((192, 48), "relu", 0.0035, 80, 0.1, 0.05, 0.0001, 0.5, "standard", 4, False),
    ((96, 72, 96), "relu", 0.005, 60, 0.05, 0.05, 0.0001, 0.04, "standard", 0, True),
    ((40,), "silu", 0.0017, 200, 0.5, 0.015, 0.0002, 0.065, "standard", 0, False),
    ((128, 64), "relu", 0.006, 80, 0.1, 0.1, 0.0001, 0.01, "robust", 0, False),
)
STARTS_FOR_VALUES = _starts(
    ((192,), "relu", 0.0057, 37, 0.37, 0.01, 0.0001, 0.018, "robust", 12, False),
    ((52, 160), "silu", 0.0056, 12, 0.22, 0.04, 0.01, 0.38, "standard", 12, True, True),
    ((96, 96, 96), "relu", 0.005, 60, 0.05, 0.05, 0.0001, 0.1, "standard", 0, False),
    ((94,), "silu", 0.006, 130, 0.5, 0.01, 0.0001, 0.1, "standard", 0, False, True),
    ((57,), "relu", 0.02, 12, 0.4, 0.15, 0.2, 0.03, "robust", 24, False),
    ((90, 75), "relu", 0.0035, 20, 0.04, 0.013, 0.0007, 0.008, "robust", 0, False, True),
    ((128, 24), "relu", 0.001, 11, 0.01, 0.18, 0.09, 0.007, "standard", 12, True),
    ((192,), "relu", 0.01, 50, 0.25, 0.02, 0.0001, 0.01, "robust", 48, False),
    ((128, 150), "relu", 0.011, 30, 0.15, 0.05, 0.0002, 0.11, "robust", 24, True, True),
    ((96, 72, 96), "relu", 0.005, 60, 0.05, 0.05, 0.0001, 0.04, "standard", 0, True),
    ((40,), "silu", 0.0017, 200, 0.5, 0.015, 0.0002, 0.065, "standard", 0, False),
    ((128, 64), "relu", 0.006, 80, 0.1, 0.1, 0.0001, 0.01, "robust", 0, False, True),
)


def grown(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the hyperparameters of a wider network, trained for longer and regularised less.

    That is what helps on a table with little noise.
    """
    factors = {"max_iter": 1.7, "dropout": 0.7, "sparsity": 0.6, "alpha": 0.5}
    changed = {name: params[name] * factor for name, factor in factors.items() if name in params}
    sizes = tuple(round(1.3 * size) for size in params.get("hidden_layer_sizes", ()))
    return {**params, **changed, "hidden_layer_sizes": sizes}


_DEFAULT = Preset(
    name="default",
    space=dict(DEFAULT_SPACE),
    covers_changed_copies=True,
    starts=STARTS_FOR_CLASSES,
    starts_for_values=STARTS_FOR_VALUES,
    rga=_DEFAULT_GA,
    population_size=len(STARTS_FOR_CLASSES),
    races=True,
    n_generations=None,
    limits_candidates=True,
    # On a small table an ensemble gains from networks that have each seen more of the rows.
    n_folds_if_small=8,
)
# A changed copy is no longer the paper's protocol, so it gets the better settings of a space of
# the user's own.
_PAPER = Preset(
    name="paper",
    space=dict(PAPER_SPACE),
    has_plain_folds=True,
    classifier_scoring="accuracy",
    prunes=False,
    ensemble_size=1,
    flags_gaps=False,
    encodes_by_target=False,
)
PRESETS = {"default": _DEFAULT, "paper": _PAPER}


def preset_of(space: Any) -> Preset:
    """Return the preset for an estimator's `space`, which is a preset's name or a dict."""
    if isinstance(space, str) and space in PRESETS:
        return PRESETS[space]
    if not isinstance(space, Mapping):
        raise ValueError(f"space must be {', '.join(map(repr, PRESETS))} or a dict; got {space!r}.")
    for preset in (PRESETS[key.preset] for key in space if isinstance(key, _PresetKey)):
        if preset.covers_changed_copies or space == preset.space:
            return preset
    return Preset()
