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
    starts: tuple[dict[str, Any], ...] = ()  # the first individuals
    rga: Algorithm = field(default_factory=RealCodedGA)  # what algorithm="rga" stands for
    population_size: int = 30
    n_generations: int | None = 10  # None searches until a budget of work is spent
    limits_candidates: bool = False  # by cutting their epochs to a share of that budget
    # Whether only what adds to the ensemble gets all its folds, and the best is tried larger.
    races: bool = False
    adds_all_rows: bool = False  # members get networks trained on all rows, beside their folds'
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
        "activation": Choice("tanh", "relu", "silu"),  # "gelu" does not convert to ONNX
        "learning_rate_init": Real(0.002, 0.03, log=True),
        "max_iter": Integer(8, 400, log=True),
        "dropout": Real(0, 0.5),
        "weight_decay": Real(0.01, 1.5, log=True),
        "alpha": Real(0.0001, 0.6, log=True),
        "sparsity": Real(0.005, 1, log=True),
        "scaling": Choice("standard", "robust"),
        "n_bins": Choice(0, 4, 12, 24, 48, 96),
        "embedding_size": Choice(0, 1, 2, 4, 8),
        "cuts": Choice(False, True),
        "whitening": Choice(False, True),
        "rotations": Choice(False, True),  # only for a table with a latitude and a longitude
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


_FLAGS = {"C": "cuts", "W": "whitening", "R": "rotations", "L": "log_target"}


def _starts(*rows: tuple[Any, ...]) -> tuple[dict[str, Any], ...]:
    """Name the values of each row, which are in the order of `DEFAULT_SPACE`.

    A row ends with the letters of those `_FLAGS` that are True.
    """
    names = [str(key) for key in DEFAULT_SPACE]
    return tuple(
        dict(zip(names, values, strict=False))
        | {name: letter in letters for letter, name in _FLAGS.items()}
        for *values, letters in rows
    )


# The default space's first individuals. They were picked from about 200, for what each added to the
# ensemble for its time (docs/reference/benchmarks.md). They differ in what they suit, from
# thresholds on a few columns (many bins) to smooth functions of all (none). The first is the
# safest, in case time runs out.
STARTS = _starts(
    ((64, 64), "relu", 0.008, 30, 0.1, 0.3, 0.0002, 0.15, "robust", 12, 4, "CR"),
    ((48, 48), "silu", 0.012, 9, 0, 0.93, 0.2, 0.064, "standard", 0, 0, "CL"),
    ((64, 64, 64), "silu", 0.011, 40, 0, 0.035, 0.0001, 0.03, "standard", 0, 1, ""),
    ((32,), "silu", 0.006, 83, 0.5, 0.015, 0.0002, 0.065, "standard", 0, 0, "L"),
    ((64, 16), "tanh", 0.0091, 9, 0, 0.93, 0.2, 0.064, "standard", 4, 1, "CL"),
    ((64, 64), "relu", 0.0093, 82, 0, 0.027, 0.0001, 0.02, "robust", 48, 4, "CR"),
    ((96, 96), "relu", 0.025, 27, 0.05, 0.012, 0.0001, 0.036, "robust", 12, 4, "CWRL"),
    ((32,), "relu", 0.0032, 8, 0.5, 0.94, 0.2, 0.26, "standard", 96, 4, "CWR"),
    ((48, 48), "tanh", 0.02, 37, 0.35, 0.059, 0.0001, 0.13, "standard", 0, 4, "CW"),
    ((24,), "tanh", 0.006, 40, 0.1, 0.4, 0.3, 0.1, "standard", 0, 0, ""),
    ((128, 48), "relu", 0.015, 33, 0.05, 0.028, 0.0001, 0.19, "robust", 48, 8, "R"),
    ((64, 48), "relu", 0.008, 30, 0.05, 0.04, 0.0005, 0.04, "robust", 0, 1, "L"),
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
    starts=STARTS,
    rga=_DEFAULT_GA,
    population_size=len(STARTS),
    races=True,
    adds_all_rows=True,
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
