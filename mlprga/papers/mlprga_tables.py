"""Tables 1 to 9 and Figures 10 to 13 of MLPRGA+5, and two tables that it lacks."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from mlprga import PAPER_SPACE, Choice, datasets
from mlprga.papers import drawings
from mlprga.papers.mlprga_runs import DATA, PUBLISHED_WINNER, READINGS
from mlprga.papers.results import Item, Results, columns, comparison, folds_of, unseen, verdict
from mlprga.papers.runs import Record
from mlprga.papers.settings import MLPRGA, PUBLISHED

_PAPER = PUBLISHED["mlprga"]


def items(results: Results) -> Iterator[Item]:
    yield Item("table-1-data", "Table 1. The data sets", _data())
    yield Item(
        "table-2-space",
        "Table 2 and Figure 4. The chromosome; its bounds are ours",
        _space(),
        drawings.chromosome,
        (10, 2.2),
    )
    yield Item("table-3-settings", "Table 3. Settings of the GA", _settings())
    yield Item(
        "figure-6-crossover",
        "Figure 6. Children of simulated binary crossover",
        drawings.crossover_densities(),
        drawings.operator,
    )
    yield Item(
        "figure-7-mutation",
        "Figure 7. Children of polynomial mutation",
        drawings.mutation_densities(),
        drawings.operator,
    )
    for number, data in enumerate(DATA, 4):
        title = f"Table {number}. Search accuracy by generation on {data}, mean over the seeds"
        yield Item(
            f"table-{number}-{data}", title, _generations(results, data), drawings.generations
        )
    yield Item(
        "table-8-winners",
        "Table 8. The winners; accuracy is the mean over the seeds",
        _winners(results),
    )
    retrained = [
        {
            "data": data,
            **_accuracy(results.records(data, PUBLISHED_WINNER), _PAPER[data]["accuracy"]),
        }
        for data in DATA
    ]
    yield Item(
        "table-8-published-winners", "The published winners, trained again", pd.DataFrame(retrained)
    )
    for number, data in enumerate(DATA, 10):
        ours = {
            "method": "MLPRGA+5",
            **_accuracy(results.records(data, "search"), _PAPER[data]["accuracy_in_comparison"]),
        }
        title = f"Table 9 and Figure {number}. Accuracy on {data}"
        yield comparison(
            f"figure-{number}-{data}",
            title,
            [ours],
            _PAPER[data]["quoted"],
            results.records(data, "baselines"),
        )
    yield Item(
        "literal-reading",
        "The published winners with the text's literal loss and initial weights",
        _readings(results),
    )
    yield Item(
        "against-random-search",
        "The GA against random search over as many networks",
        _against_random(results),
    )


def _accuracy(records: list[Record], published: float | None) -> dict[str, float]:
    return columns(
        published,
        100 * np.mean([record["search_score"] for record in records]),
        unseen(folds_of(records)["accuracy"]),
    )


def _data() -> pd.DataFrame:
    rows = []
    for data in DATA:
        X, y, _, credit = datasets.load(data)
        ours = {"rows": len(X), "features": X.shape[1], "classes": y.nunique()}
        published = {f"published {name}": _PAPER[data].get(name) for name in ours}
        rows.append(
            {"data": data, **ours, "gaps": X.isna().sum().sum(), **published, "credit": credit}
        )
    return pd.DataFrame(rows).convert_dtypes()


def _space() -> pd.DataFrame:
    genes = {f"layer {i}": gene for i, gene in enumerate(PAPER_SPACE["hidden_layer_sizes"], 1)}
    genes |= {name: gene for name, gene in PAPER_SPACE.items() if name != "hidden_layer_sizes"}
    values = [
        ", ".join(gene.options) if isinstance(gene, Choice) else f"{gene.low} to {gene.high}"
        for gene in genes.values()
    ]
    return pd.DataFrame(
        {"gene": range(1, len(genes) + 1), "hyperparameter": list(genes), "values": values}
    )


def _settings() -> pd.DataFrame:
    rows = [
        {"data": data, **settings, **asdict(settings["algorithm"])}
        for data, settings in MLPRGA.items()
    ]
    return pd.DataFrame(rows).drop(columns=["space", "algorithm", "scoring", "gene_probability"])


def _generations(results: Results, data: str) -> pd.DataFrame:
    logbooks = pd.DataFrame(
        [row for record in results.records(data, "search") for row in record["logbook"]]
    )
    table = logbooks.groupby("generation", as_index=False).mean()
    table[["min", "mean", "max", "std"]] *= 100
    return table


def _in_words(winner: dict[str, Any]) -> str:
    layers = "-".join(map(str, winner["hidden_layer_sizes"]))
    return f"{layers}, {winner['activation']}, {winner['solver']}, {winner['alpha']:.2f}, {winner['learning_rate']}"


def _winners(results: Results) -> pd.DataFrame:
    rows = []
    for data in DATA:
        records = results.records(data, "search")
        winners = {
            "published winner": _in_words(_PAPER[data]["winner"]),
            "our winner (seed 0)": _in_words(records[0]["winner"]),
        }
        balanced = 100 * folds_of(records)["balanced_accuracy"].mean()
        rows.append(
            {
                "data": data,
                **winners,
                **_accuracy(records, _PAPER[data]["accuracy"]),
                "balanced, unseen": balanced,
            }
        )
    return pd.DataFrame(rows)


def _readings(results: Results) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "data": data,
            "reading": reading,
            **_accuracy(results.records(data, reading), _PAPER[data]["accuracy"]),
        }
        for data in DATA
        for reading in READINGS
    )


def _against_random(results: Results) -> pd.DataFrame:
    rows = []
    for data in DATA:
        evolved = results.records(data, "search")
        random = [record["random"] | {"seed": record["seed"]} for record in evolved]
        claim = verdict(folds_of(evolved)["accuracy"] - folds_of(random)["accuracy"])["verdict"]
        for name, records, published in (
            ("GA", evolved, _PAPER[data]["accuracy"]),
            ("random", random, None),
        ):
            sizes = {
                "networks": np.mean([r["n_trained"] for r in records]),
                "winner's weights": np.mean([r["n_weights"] for r in records]),
            }
            rows.append(
                {
                    "data": data,
                    "search": name,
                    **sizes,
                    **_accuracy(records, published),
                    "better on unseen rows": claim if name == "GA" else "",
                }
            )
    return pd.DataFrame(rows)
