"""Tables 2 to 5 and Figures 4 to 6 of the ensemble paper, and a test of each of its claims.

Its protocol, cross-validation of the whole method, already scores unseen rows. So the column for
the protocol and that for unseen rows agree, and the second adds the interval.
"""

import statistics
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mlprga import datasets
from mlprga.papers import drawings, readings
from mlprga.papers.ensemble_runs import DATA, LEAKY, OTHER_STACK_SIZES
from mlprga.papers.results import Item, Results, columns, comparison, verdict
from mlprga.papers.settings import PUBLISHED

_PAPER = PUBLISHED["ensemble"]
_ALGORITHMS = ("GA", "PSO", "ODMA")
_VARIANT_BY_SELECTION = {"with": "ODMA", "without": "all features"}
_PERCENT = ("accuracy", "sensitivity", "specificity", "f1")
_FIGURES = {"wbcd": "Figure 4", "wdbc": "Figure 5", "wpbc": "Figure 6", "bccd": "As Figures 4-6"}


def items(results: Results) -> Iterator[Item]:
    """Yield every table and figure, in the order of the paper."""
    yield Item(
        name="readings",
        title=(
            "Readings of the text: accuracy on the training rows, and the base networks' mean size"
        ),
        table=readings.table(results),
    )
    yield Item(
        name="algorithms",
        title="Accuracy of the stack by algorithm",
        table=_algorithms(results),
        draw=drawings.beside_published,
        size=(6.4, 5.4),
    )
    for data, figure in _FIGURES.items():
        yield Item(
            name=f"figure-features-{data}",
            title=f"{figure}. Held-out accuracy by the base networks' number of features, {data}",
            table=pd.DataFrame(_by_feature_count(results, data)),
            draw=partial(drawings.by_feature_count, published=_published(data)),
        )
        yield Item(
            name=f"figure-importance-{data}",
            title=f"{figure}. How often a feature was selected in the search, {data}",
            table=_importances(results, data),
            draw=drawings.selection_frequencies,
            size=(6.4, 5),
        )
    yield Item(
        name="table-2-selection",
        title="Table 2. With and without feature selection; sizes are per base network",
        table=pd.DataFrame(_selection(results)),
    )
    yield Item("table-3-layers", "Table 3. The hidden layers found", pd.DataFrame(_layers(results)))
    yield Item(
        name="stack-size",
        title="The number of base networks; 1 is a single network on all rows",
        table=pd.DataFrame(_stack_sizes(results)),
        draw=drawings.stack_sizes,
    )
    for data in DATA:
        yield _against_other_methods(results, data)
    yield Item(
        name="claims",
        title="The paper's claims, by paired differences in held-out accuracy",
        table=pd.DataFrame(_claims(results)),
    )


def _published(data: str) -> dict[str, Any]:
    """Return the paper's figures for a data set. They are the same with wpbc's time or without."""
    return _PAPER[data.removesuffix(" with time")]


def _measured(published: float | None, scores: pd.Series) -> dict[str, float]:
    return columns(published, protocol=100 * scores.mean(), held_out=scores)


def _accuracy(results: Results, data: str, variant: str) -> dict[str, float]:
    published = _published(data)["accuracy"].get(variant)
    return _measured(published, results.folds(data, variant)["accuracy"])


def _against_other_methods(results: Results, data: str) -> Item:
    number = 5 if data == "bccd" else 4
    ours = {"the paper's stack": _accuracy(results, data, "ODMA")}
    if data == "wpbc":
        ours["the same, with time"] = _accuracy(results, LEAKY, "ODMA")
    ours["our default stack"] = columns(held_out=results.folds(data, "defaults")["accuracy"])
    return comparison(
        name=f"table-{number}-{data}",
        title=f"Table {number}. Accuracy on {data}",
        ours=ours,
        quoted=_published(data)["quoted"],
        baselines=results.records(data, "defaults"),
    )


def _algorithms(results: Results) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "data": data,
            "algorithm": name,
            **_accuracy(results, data, name),
            "on its training rows": 100 * results.folds(data, name)["search_score"].mean(),
            "features": results.folds(data, name)["features"].mean(),
            "published features": _published(data).get("best_feature_count", {}).get(name),
        }
        for data, name in [*product(DATA, _ALGORITHMS), (LEAKY, "ODMA")]
    )


def _by_feature_count(results: Results, data: str) -> Iterator[dict[str, Any]]:
    for name in _ALGORITHMS:
        folds = results.folds(data, name)
        counts = folds["features"].round().astype(int)
        for count, scores in (100 * folds["accuracy"]).groupby(counts):
            yield {
                "algorithm": name,
                "features": count,
                "accuracy": scores.mean(),
                "standard error": scores.sem(),
                "folds": len(scores),
            }


def _importances(results: Results, data: str) -> pd.DataFrame:
    shares = {
        name: np.mean(results.folds(data, name)["importances"].tolist(), axis=0)
        for name in _ALGORITHMS
    }
    return pd.DataFrame({"feature": datasets.load(data).X.columns, **shares})


def _selection(results: Results) -> Iterator[dict[str, Any]]:
    for data, (selection, variant) in product(DATA, _VARIANT_BY_SELECTION.items()):
        folds = results.folds(data, variant)
        published = _published(data).get(f"{selection}_selection", {})
        seconds = np.mean([record["seconds"] for record in results.records(data, variant)])
        criteria = {
            "features": columns(published.get("features"), folds["features"].mean()),
            "connections": columns(published.get("connections"), folds["connections"].mean()),
            **{name: _measured(published.get(name), folds[name]) for name in _PERCENT},
            "seconds": columns(published.get("seconds"), seconds),
        }
        for name, figures in criteria.items():
            yield {"data": data, "selection": selection, "criterion": name, **figures}


def _layers(results: Results) -> Iterator[dict[str, Any]]:
    """No shape recurs often, so the typical one is the median of those with the commonest depth."""
    for data, (selection, variant) in product(DATA, _VARIANT_BY_SELECTION.items()):
        published = _published(data).get(f"{selection}_selection", {})
        found = [sizes for stack in results.folds(data, variant)["layers"] for sizes in stack]
        depth = statistics.mode(map(len, found))
        typical = np.median([sizes for sizes in found if len(sizes) == depth], axis=0)
        yield {
            "data": data,
            "selection": selection,
            "published": "-".join(map(str, published.get("layers", []))),
            "ours, typical": "-".join(map(str, typical.round().astype(int))),
            "mean layers": np.mean([len(sizes) for sizes in found]),
            "mean units": np.mean([sum(sizes) for sizes in found]),
        }


def _stack_sizes(results: Results) -> Iterator[dict[str, Any]]:
    """Only the seeds that every size was run with count, so that all have the same folds."""
    variants = {1: "one network", 4: "ODMA", **{n: f"{n} networks" for n in OTHER_STACK_SIZES}}
    for data in DATA:
        by_size = {n: results.folds(data, variants[n])["accuracy"] for n in sorted(variants)}
        for n, scores in pd.DataFrame(by_size).dropna().items():
            published = _published(data)["accuracy"].get(variants[n])
            yield {"data": data, "networks": n, **_measured(published, scores)}


def _claims(results: Results) -> Iterator[dict[str, Any]]:
    """Each claim is judged against the rival that the paper's stack does least well against."""
    rivals = {
        "ODMA is best": ["GA", "PSO"],
        "four networks are best": [f"{n} networks" for n in OTHER_STACK_SIZES],
        "selection helps": ["all features"],
        "the stack beats one network": ["one network"],
    }
    for claim, data in product(rivals, DATA):
        ours = results.folds(data, "ODMA")["accuracy"]
        gains = {
            rival: (ours - results.folds(data, rival)["accuracy"]).dropna()
            for rival in rivals[claim]
        }
        strongest = min(gains, key=lambda rival: gains[rival].mean())
        yield {
            "claim": claim,
            "data": data,
            "strongest rival": strongest,
            **verdict(gains[strongest]),
        }
