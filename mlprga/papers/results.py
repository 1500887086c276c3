"""From the records of many runs to the three columns that every result table has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlprga import plots
from mlprga.evaluation.summary import OURS, half_interval
from mlprga.papers.runs import Record

PUBLISHED_COLUMN, PROTOCOL, UNSEEN, SPREAD = "published", "paper's protocol", "unseen rows", "± 95%"


@dataclass(frozen=True, eq=False)
class Item:
    """A table, and perhaps the picture that is drawn from it."""

    name: str
    title: str
    table: pd.DataFrame
    draw: Callable[[pd.DataFrame, Axes], Any] | None = None
    size: tuple[float, float] = (6.4, 4.0)


class Results:
    def __init__(self, records: list[Record]) -> None:
        self._records = records

    def records(self, data: str, variant: str) -> list[Record]:
        return [
            record
            for record in self._records
            if (record["data"], record["variant"]) == (data, variant)
        ]

    def folds(self, data: str, variant: str, model: str = OURS) -> pd.DataFrame:
        return folds_of(self.records(data, variant), model)


def folds_of(records: list[Record], model: str = OURS) -> pd.DataFrame:
    """A row per seed and outer fold. Runs of one seed share their folds, so they subtract pair by pair."""
    rows = [
        fold | {"seed": record["seed"]}
        for record in records
        for fold in record["folds"]
        if fold["model"] == model
    ]
    return pd.DataFrame(rows).set_index(["seed", "fold"])


def unseen(scores: pd.Series, scale: float = 100) -> dict[str, float]:
    """The mean of held-out scores, and an interval that allows for the folds' shared training rows."""
    n_folds = scores.index.get_level_values("fold").nunique()
    return {
        UNSEEN: scale * scores.mean(),
        SPREAD: scale * half_interval(scores.dropna().to_numpy(), 1 / (n_folds - 1)),
    }


def columns(
    published: float | None, protocol: float | None, held_out: dict[str, float] | None = None
) -> dict[str, float]:
    known = {
        PUBLISHED_COLUMN: published,
        PROTOCOL: protocol,
        **(held_out or {UNSEEN: np.nan, SPREAD: np.nan}),
    }
    return {name: np.nan if value is None else value for name, value in known.items()}


def verdict(difference: pd.Series) -> dict[str, Any]:
    """Of a claim that a paired difference in accuracy is above zero."""
    gain, spread = unseen(difference).values()
    word = "holds" if gain > spread else "contradicted" if gain < -spread else "not shown"
    return {"difference": gain, SPREAD: spread, "verdict": word}


def comparison(
    name: str,
    title: str,
    ours: list[dict[str, Any]],
    quoted: dict[str, float],
    baselines: list[Record],
) -> Item:
    """Ours, then plain models on the same folds, then the figures that the paper quotes."""
    plain = dict.fromkeys(fold["model"] for fold in baselines[0]["folds"] if fold["model"] != OURS)
    rows = ours + [
        {"method": model, **columns(None, None, unseen(folds_of(baselines, model)["accuracy"]))}
        for model in plain
    ]
    rows += [
        {"method": f"{method} (quoted)", **columns(accuracy, None)}
        for method, accuracy in quoted.items()
    ]
    table = pd.DataFrame(rows)
    return Item(
        name,
        title,
        table,
        lambda table, ax: plots.published_against_measured(table.set_index("method"), ax),
        (6.4, 1.4 + 0.34 * len(table)),
    )
