"""From the records of many runs to the columns that every table of results has.

Those are the published figure, ours by the paper's protocol, and ours on unseen rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlprga import plots
from mlprga.evaluation.summary import OURS, half_interval
from mlprga.papers.runs import Record

UNSEEN = "unseen rows"
SPREAD = "± 95%"


@dataclass(frozen=True, eq=False)
class Item:
    """A table, and perhaps the picture that is drawn from it."""

    name: str  # of its files
    title: str
    table: pd.DataFrame
    draw: Callable[[pd.DataFrame, Axes], Any] | None = None
    size: tuple[float, float] = (6.4, 4.0)  # of the picture, in inches


class Results:
    """The records of all of a paper's experiments, to be looked up by data set and variant."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records

    def records(self, data: str, variant: str) -> list[Record]:
        """Return the variant's record for each seed."""
        return [
            each for each in self._records if (each["data"], each["variant"]) == (data, variant)
        ]

    def folds(self, data: str, variant: str) -> pd.DataFrame:
        """Return the variant's scores, with a row for each seed and outer fold."""
        return folds_of(self.records(data, variant))


def folds_of(records: list[Record], model: str = OURS) -> pd.DataFrame:
    """Return one model's scores, with a row for each seed and outer fold.

    Runs of one seed have the same folds, so two such tables subtract pair by pair.
    """
    rows = [fold | {"seed": record["seed"]} for record in records for fold in record["folds"]]
    of_model = [row for row in rows if row["model"] == model]
    return pd.DataFrame(of_model).set_index(["seed", "fold"])


def _mean_and_interval(scores: pd.Series) -> tuple[float, float]:
    """Return the mean of held-out scores and half of its 95% interval, both in percent.

    The interval allows for the training rows that the folds have in common.
    """
    n_folds = scores.index.get_level_values("fold").nunique()
    return 100 * scores.mean(), 100 * half_interval(scores.dropna().to_numpy(), 1 / (n_folds - 1))


def columns(
    published: float | None = None, protocol: float = np.nan, held_out: pd.Series | None = None
) -> dict[str, float]:
    """Return the figures of one row of results, with NaN for those that are not given.

    `held_out` has a score from 0 to 1 for each seed and outer fold.
    """
    mean, spread = (np.nan, np.nan) if held_out is None else _mean_and_interval(held_out)
    return {
        "published": np.nan if published is None else published,
        "paper's protocol": protocol,
        UNSEEN: mean,
        SPREAD: spread,
    }


def verdict(difference: pd.Series) -> dict[str, Any]:
    """Judge the claim that a paired difference in accuracy is above zero."""
    gain, spread = _mean_and_interval(difference)
    word = "not shown"
    if abs(gain) > spread:
        word = "holds" if gain > 0 else "contradicted"
    return {"difference": gain, SPREAD: spread, "verdict": word}


def comparison(
    name: str,
    title: str,
    ours: dict[str, dict[str, float]],
    quoted: dict[str, float],
    baselines: list[Record],
) -> Item:
    """Compare methods: ours, then plain models on the same folds, then those the paper quotes.

    `ours` has the `columns` of each of our methods, and `baselines` the plain models' records.
    """
    plain = dict.fromkeys(fold["model"] for fold in baselines[0]["folds"] if fold["model"] != OURS)
    methods = {
        **ours,
        **{model: columns(held_out=folds_of(baselines, model)["accuracy"]) for model in plain},
        **{f"{method} (quoted)": columns(accuracy) for method, accuracy in quoted.items()},
    }
    return Item(
        name=name,
        title=title,
        table=pd.DataFrame({"method": method, **figures} for method, figures in methods.items()),
        draw=lambda table, ax: plots.published_against_measured(table.set_index("method"), ax),
        size=(6.4, 1.4 + 0.34 * len(methods)),
    )
