"""Tables 2 to 5 and Figures 4 to 6 of the ensemble paper, and a test of each of its claims.

Its protocol, cross-validation of the whole method, already scores unseen rows. So that column and the
next agree, and the next adds the interval.
"""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlprga import datasets
from mlprga.papers import drawings, readings
from mlprga.papers.ensemble_runs import DATA, LEAKY, OTHER_STACK_SIZES
from mlprga.papers.results import Item, Results, columns, comparison, unseen, verdict
from mlprga.papers.settings import PUBLISHED

_PAPER = PUBLISHED["ensemble"]
_ALGORITHMS = ("GA", "PSO", "ODMA")
_SELECTION = {"with_selection": "ODMA", "without_selection": "all features"}
_PERCENT = ("accuracy", "sensitivity", "specificity", "f1")
_NUMBERS = dict(zip(DATA, ("Figure 4", "Figure 5", "Figure 6", "As Figures 4-6"), strict=True))


def items(results: Results) -> Iterator[Item]:
    title = "Readings of the text: accuracy on the training rows, and the base networks' mean size"
    yield Item("readings", title, readings.table(results))
    yield Item("algorithms", "Accuracy of the stack by algorithm", _algorithms(results))
    for data, figure in _NUMBERS.items():
        title = f"{figure}. Held-out accuracy by the base networks' number of features, {data}"
        yield Item(
            f"figure-features-{data}",
            title,
            _by_feature_count(results, data),
            drawings.by_feature_count,
        )
        title = f"{figure}. How often a feature was selected in the search, {data}"
        yield Item(
            f"figure-importance-{data}",
            title,
            _importances(results, data),
            drawings.selection_frequencies,
            (6.4, 5),
        )
    yield Item(
        "table-2-selection",
        "Table 2. With and without feature selection; sizes are per base network",
        _selection(results),
    )
    yield Item("table-3-layers", "Table 3. The hidden layers found", _layers(results))
    yield Item(
        "stack-size",
        "The number of base networks; 1 is a single network on all rows",
        _stack_sizes(results),
        drawings.stack_sizes,
    )
    for data in DATA:
        number, ours = (
            5 if data == "bccd" else 4,
            [{"method": "the paper's stack", **_accuracy(results, data, "ODMA")}],
        )
        if data == "wpbc":
            ours.append({"method": "the same, with time", **_accuracy(results, LEAKY, "ODMA")})
        ours.append(
            {
                "method": "our default stack",
                **columns(None, None, unseen(results.folds(data, "defaults")["accuracy"])),
            }
        )
        yield comparison(
            f"table-{number}-{data}",
            f"Table {number}. Accuracy on {data}",
            ours,
            _PAPER[data]["quoted"],
            results.records(data, "defaults"),
        )
    yield Item(
        "claims",
        "The paper's claims, by paired differences in held-out accuracy",
        pd.DataFrame(_claims(results)),
    )


def _measured(published: float | None, scores: pd.Series, scale: float = 100) -> dict[str, float]:
    return columns(published, scale * scores.mean(), unseen(scores, scale))


def _accuracy(results: Results, data: str, variant: str) -> dict[str, float]:
    return _measured(
        _PAPER[data.split()[0]]["accuracy"].get(variant), results.folds(data, variant)["accuracy"]
    )


def _algorithms(results: Results) -> pd.DataFrame:
    pairs = [*((data, name) for data in DATA for name in _ALGORITHMS), (LEAKY, "ODMA")]
    return pd.DataFrame(
        {
            "data": data,
            "algorithm": name,
            **_accuracy(results, data, name),
            "on its training rows": 100 * results.folds(data, name)["search_score"].mean(),
            "features": results.folds(data, name)["features"].mean(),
            "published features": _PAPER[data.split()[0]].get("best_feature_count", {}).get(name),
        }
        for data, name in pairs
    )


def _by_feature_count(results: Results, data: str) -> pd.DataFrame:
    rows = []
    for name in _ALGORITHMS:
        folds = results.folds(data, name)
        for count, scores in (100 * folds["accuracy"]).groupby(
            folds["features"].round().astype(int)
        ):
            rows.append(
                {
                    "algorithm": name,
                    "features": count,
                    "accuracy": scores.mean(),
                    "standard error": scores.sem(),
                    "folds": len(scores),
                }
            )
    return pd.DataFrame(rows)


def _importances(results: Results, data: str) -> pd.DataFrame:
    shares = {
        name: np.mean(results.folds(data, name)["importances"].tolist(), axis=0)
        for name in _ALGORITHMS
    }
    return pd.DataFrame({"feature": datasets.load(data).X.columns, **shares})


def _selection(results: Results) -> pd.DataFrame:
    rows = []
    for data in DATA:
        for mode, variant in _SELECTION.items():
            folds, published = results.folds(data, variant), _PAPER[data].get(mode, {})
            seconds = np.mean([record["seconds"] for record in results.records(data, variant)])
            measured = {
                name: columns(published.get(name), folds[name].mean())
                for name in ("features", "connections")
            }
            measured |= {name: _measured(published.get(name), folds[name]) for name in _PERCENT}
            measured["seconds"] = columns(published.get("seconds"), seconds)
            rows += [
                {"data": data, "selection": mode.split("_")[0], "criterion": name, **values}
                for name, values in measured.items()
            ]
    return pd.DataFrame(rows)


def _layers(results: Results) -> pd.DataFrame:
    """No shape recurs often, so the typical one is the median of those with the commonest depth."""
    rows = []
    for data in DATA:
        for mode, variant in _SELECTION.items():
            found = [sizes for stack in results.folds(data, variant)["layers"] for sizes in stack]
            depths = [len(sizes) for sizes in found]
            depth = statistics.mode(depths)
            typical = (
                np.median([sizes for sizes in found if len(sizes) == depth], axis=0)
                .round()
                .astype(int)
            )
            shapes = {
                "published": _PAPER[data].get(mode, {}).get("layers", []),
                "ours, typical": typical,
            }
            means = {
                "mean layers": np.mean(depths),
                "mean units": np.mean([sum(sizes) for sizes in found]),
            }
            spelt = {name: "-".join(map(str, sizes)) for name, sizes in shapes.items()}
            rows.append({"data": data, "selection": mode.split("_")[0], **spelt, **means})
    return pd.DataFrame(rows)


def _stack_sizes(results: Results) -> pd.DataFrame:
    """Over the seeds that every size was run with, so that all have the same folds."""
    variants = dict(
        sorted(
            {1: "one network", 4: "ODMA", **{n: f"{n} networks" for n in OTHER_STACK_SIZES}}.items()
        )
    )
    rows = []
    for data in DATA:
        scores = pd.DataFrame(
            {n: results.folds(data, variant)["accuracy"] for n, variant in variants.items()}
        ).dropna()
        rows += [
            {
                "data": data,
                "networks": n,
                **_measured(_PAPER[data]["accuracy"].get(variant), scores[n]),
            }
            for n, variant in variants.items()
        ]
    return pd.DataFrame(rows)


def _claims(results: Results) -> Iterator[dict[str, Any]]:
    rivals = {
        "ODMA is best": ["GA", "PSO"],
        "four networks are best": [f"{n} networks" for n in OTHER_STACK_SIZES],
        "selection helps": ["all features"],
        "the stack beats one network": ["one network"],
    }
    for claim, others in rivals.items():
        for data in DATA:
            ours = results.folds(data, "ODMA")["accuracy"]
            differences = {
                other: (ours - results.folds(data, other)["accuracy"]).dropna() for other in others
            }
            closest = min(differences, key=lambda other: differences[other].mean())
            yield {
                "claim": claim,
                "data": data,
                "strongest rival": closest,
                **verdict(differences[closest]),
            }
