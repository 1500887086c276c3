"""A search space: from a chromosome to a network's hyperparameters."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import chain, repeat, takewhile
from numbers import Real as Number
from typing import Any, NamedTuple

import numpy as np

from mlprga.evolution import Bounds
from mlprga.networks.spec import DEFAULTS, POISSON, check_setting
from mlprga.search.dimensions import Choice, Dimension
from mlprga.search.presets import preset_of

LAYERS = "hidden_layer_sizes"

# The size that a start's missing layers are given: within a mutation's reach of existing.
_NO_LAYER = -40


class TargetKind(NamedTuple):
    """What a space needs to know of the task."""

    has_classes: bool = True
    has_negatives: bool = False
    is_skewed: bool = False
    wants_median: bool = False  # the score is an absolute error, or the like
    is_several: bool = False  # there is more than one target
    has_exposure: bool = False


class Space:
    """The map between chromosomes and hyperparameters, for a preset's name or the user's dict.

    There is a gene for each `Real`, `Integer` or `Choice`, in the order of the dict. Other values
    are fixed. `starts` are the chromosomes with which the preset begins a search.
    """

    def __init__(
        self,
        space: str | Mapping[str, Any],
        target: TargetKind | None = None,
        has_coordinates: bool = False,
    ) -> None:
        self.preset = preset_of(space)
        entries = self.preset.space if isinstance(space, str) else space
        self._entries = {str(name): _checked(name, entry) for name, entry in entries.items()}
        if target:
            self._adapt_to(target)
        if isinstance(self._entries.get("rotations"), Choice) and not has_coordinates:
            del self._entries["rotations"]
        n_genes = len(self.encode({}))
        self.bounds = Bounds(np.zeros(n_genes), np.ones(n_genes))
        self.starts = [self.encode(start) for start in self.preset.starts]

    def _adapt_to(self, target: TargetKind) -> None:
        """Search `log_target` only where it may help, and match the loss to the score."""
        if target.has_exposure:
            self._entries.setdefault("loss", POISSON)
        if any((loss == POISSON) != target.has_exposure for loss in self._losses()):
            raise ValueError(
                "The loss 'poisson' needs an exposure in fit, and an exposure needs that loss. "
                "For plain counts, give exposure=1."
            )
        is_plain_value = not (target.has_classes or target.has_exposure or target.is_several)
        can_take_log = is_plain_value and not target.has_negatives
        log_target = self._entries.get("log_target")
        if log_target is True and not can_take_log:
            raise ValueError(
                "'log_target' needs one numeric target, without negative values or an exposure."
            )
        if isinstance(log_target, Choice) and not (can_take_log and target.is_skewed):
            del self._entries["log_target"]
        if target.wants_median and not target.has_classes:
            self._entries.setdefault("loss", "absolute_error")

    def _losses(self) -> tuple[str, ...]:
        return _extremes(self._entries.get("loss", DEFAULTS["loss"]))

    def largest_layers(self) -> tuple[int, ...]:
        """Return the hidden layers of the network with the most units that the space holds."""
        options = _options(self._entries.get(LAYERS, DEFAULTS[LAYERS]))
        largest = ([max(_extremes(layer)) for layer in _parts(option)] for option in options)
        return max(map(_layers, largest), key=sum)

    def solvers(self) -> set[str]:
        """Return every solver that a candidate may have."""
        return set(_extremes(self._entries.get("solver", DEFAULTS["solver"])))

    def encode(self, params: dict[str, Any]) -> list[float]:
        """Return the chromosome that is nearest to `params`, with NaN for a gene they leave open.

        They need not lie in the space: a preset's starts also serve a changed copy of it.
        """
        genes = []
        for name, entry in self._entries.items():
            is_whole_choice = isinstance(entry, Choice) and params.get(name) in entry.options
            values = [params[name]] if is_whole_choice else _parts(params.get(name))
            for part, value in zip(_parts(entry), chain(values, repeat(_NO_LAYER)), strict=False):
                if isinstance(part, Dimension):
                    genes.append(np.nan if value is None else part.encode(value))
        return genes

    def decode(self, chromosome: Iterable[float]) -> dict[str, Any]:
        """Return the hyperparameters of a chromosome, the fixed ones included."""
        genes = iter(chromosome)
        params = {name: _decode(entry, genes) for name, entry in self._entries.items()}
        if LAYERS in params:
            params[LAYERS] = _layers(params[LAYERS])
        return params


def _parts(entry: Any) -> tuple[Any, ...]:
    """Return an entry's part for each layer. Any other entry has just one part."""
    return tuple(entry) if isinstance(entry, list | tuple) else (entry,)


def _options(entry: Any) -> tuple[Any, ...]:
    return entry.options if isinstance(entry, Choice) else (entry,)


def _extremes(part: Any) -> tuple[Any, ...]:
    return part.extremes() if isinstance(part, Dimension) else (part,)


def _decode(entry: Any, genes: Iterator[float]) -> Any:
    if isinstance(entry, list | tuple):
        return tuple(_decode(part, genes) for part in entry)
    return entry.decode(next(genes)) if isinstance(entry, Dimension) else entry


def _layers(sizes: Any) -> tuple[int, ...]:
    """Return the hidden layers that decoded sizes stand for.

    The first size of 0 or less ends the network (Eq. 8-9), but the first layer always exists
    (Eq. 12).
    """
    first, *rest = (round(size) for size in _parts(sizes))
    return (max(first, 1), *takewhile(lambda size: size > 0, rest))


def _checked(name: str, entry: Any) -> Any:
    """Return an entry of the user's space, or raise a ValueError that says what is wrong."""
    if name not in DEFAULTS:
        matches = get_close_matches(str(name), DEFAULTS, 1)
        guess = f" Did you mean {matches[0]!r}?" if matches else ""
        raise ValueError(
            f"The space has an unknown key {name!r}.{guess} The keys are: {', '.join(DEFAULTS)}."
        )
    if name == LAYERS:
        for option in _options(entry):
            _check_layers(_parts(option))
        return entry
    if isinstance(entry, list | tuple):
        raise ValueError(f"{name!r} takes one value, or Choice({list(entry)!r}) to search several.")
    for value in _extremes(entry):
        check_setting(name, value)
    return entry


def _check_layers(layers: tuple[Any, ...]) -> None:
    sizes = [size for layer in layers for size in _extremes(layer)]
    if not sizes or not all(isinstance(size, Number) for size in sizes):
        raise ValueError(
            f"{LAYERS!r} takes a size or range per layer, such as "
            "[Integer(4, 32), Integer(-8, 16)], or a Choice of whole networks, such as "
            f"Choice([(8,), (16, 8)]); got {layers!r}."
        )
    if max(_extremes(layers[0])) < 1:
        raise ValueError(f"{LAYERS!r}: the first layer needs at least 1 unit; got {layers[0]!r}.")
