"""What a space brings with it: starting points, the GA's settings, folds, a score and a budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mlprga.evolution import RealCodedGA
from mlprga.search.dimensions import Choice, Integer, Real


class _PresetKey(str):
    """A key of a preset's space. `{**DEFAULT_SPACE, "dropout": 0}` is a plain dict, but it still has these keys."""

    preset: str


@dataclass(frozen=True)
class Preset:
    """What the estimators' parameters mean when left at None. The defaults here are for a dict of one's own."""

    name: str | None = None
    space: Mapping[str, Any] = field(default_factory=dict)
    covers_changed_copies: bool = False
    starts: tuple[dict[str, Any], ...] = ()
    rga: RealCodedGA = field(default_factory=RealCodedGA)
    population_size: int = 30
    n_generations: int | None = 10  # None searches until a budget of work is spent
    limits_candidates: bool = False  # by cutting their epochs to a share of that budget
    n_folds: int = 5
    n_folds_if_small: int = 5
    has_plain_folds: bool = False  # which ignore copies and time
    classifier_scoring: str = "neg_log_loss"
    prunes: bool = True
    ensemble_size: int = 16
    flags_gaps: bool = True

    def marked(self, space: Mapping[str, Any]) -> dict[str, Any]:
        """The same entries, known from now on to come from this preset."""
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
        "hidden_layer_sizes": (Integer(8, 320, log=True), Integer(-80, 192), Integer(-256, 128)),
        "activation": Choice("tanh", "relu", "silu"),
        "learning_rate_init": Real(0.001, 0.03, log=True),
        "max_iter": Integer(10, 200, log=True),
        "dropout": Real(0, 0.5),
        "weight_decay": Real(0.01, 1.5, log=True),
        "alpha": Real(0.0001, 0.6, log=True),
        "sparsity": Real(0.005, 0.8, log=True),
        "scaling": Choice("standard", "robust"),
        "n_bins": Choice(0, 4, 12, 24, 48, 96),
        "cuts": Choice(False, True),
        "solver": "adam",
        "learning_rate": "cosine",
        "beta_2": 0.95,
        "batch_size": "auto",
    },
)

# The default budget pays for about a hundred candidates, too few for the paper's gentle
# settings: here the best half stay, nearly only the best breed, and every child differs in half its genes.
_DEFAULT_GA = RealCodedGA(mutation_probability=1.0, gene_probability=0.5, eta=4.0, tournament_size=8, n_elites=6)

# The default space's first individuals. They differ in what they suit, from thresholds on a few columns
# (many bins) to smooth functions of all (none), and the safest come first in case time runs out.
DEFAULT_STARTS: list[dict[str, Any]] = [
    dict(zip(map(str, DEFAULT_SPACE), values, strict=False))
    for values in (
        ((128, 64), "relu", 0.005, 30, 0.15, 0.05, 0.0001, 0.11, "robust", 24, True),
        ((24,), "tanh", 0.005, 50, 0.1, 0.4, 0.3, 0.1, "standard", 0, False),
        ((192, 48), "relu", 0.0035, 80, 0.1, 0.05, 0.0001, 0.5, "standard", 4, False),
        ((256, 128), "relu", 0.006, 80, 0.1, 0.1, 0.0001, 0.01, "robust", 0, False),
        ((80, 32), "relu", 0.003, 25, 0.2, 0.04, 0.05, 0.05, "robust", 96, False),
        ((192, 64), "tanh", 0.0045, 80, 0.2, 0.1, 0.0001, 0.012, "standard", 0, False),
        ((112, 48), "relu", 0.02, 65, 0.2, 0.03, 0.0001, 0.05, "robust", 4, True),
        ((180,), "relu", 0.006, 130, 0.5, 0.015, 0.0001, 0.1, "standard", 0, False),
        ((64, 64), "silu", 0.0025, 20, 0.2, 0.7, 0.3, 0.02, "standard", 24, False),
        ((128, 64), "relu", 0.005, 30, 0.3, 1.0, 0.0001, 0.005, "robust", 12, True),
        ((192,), "relu", 0.01, 50, 0.25, 0.02, 0.0001, 0.01, "robust", 48, False),
        ((96, 96, 96), "relu", 0.005, 60, 0.05, 0.05, 0.0001, 0.1, "standard", 0, False),
    )
]


_DEFAULT = Preset(
    "default",
    dict(DEFAULT_SPACE),
    covers_changed_copies=True,
    starts=tuple(DEFAULT_STARTS),
    rga=_DEFAULT_GA,
    population_size=len(DEFAULT_STARTS),
    n_generations=None,
    limits_candidates=True,
    n_folds_if_small=8,  # there an ensemble gains from networks that have each seen more of the rows
)
# A changed copy is no longer the paper's protocol, so it gets the better settings of a dict of one's own.
_PAPER = Preset(
    "paper",
    dict(PAPER_SPACE),
    has_plain_folds=True,
    classifier_scoring="accuracy",
    prunes=False,
    ensemble_size=1,
    flags_gaps=False,
)
PRESETS = {"default": _DEFAULT, "paper": _PAPER}


def preset_of(space: Any) -> Preset:
    """Of a preset's name, or of a dict."""
    if isinstance(space, str) and space in PRESETS:
        return PRESETS[space]
    if not isinstance(space, Mapping):
        raise ValueError(f"space must be {', '.join(map(repr, PRESETS))} or a dict; got {space!r}.")
    for preset in (PRESETS[key.preset] for key in space if isinstance(key, _PresetKey)):
        if preset.covers_changed_copies or space == preset.space:
            return preset
    return Preset()
