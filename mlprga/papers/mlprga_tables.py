"""Tables 1 to 9 and Figures 10 to 13 of MLPRGA+5, and two tables that it lacks."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mlprga import PAPER_SPACE, Choice, datasets
from mlprga.papers import drawings
from mlprga.papers.mlprga_runs import DATA, PUBLISHED_WINNER, READINGS
from mlprga.papers.results import Item, Results, columns, comparison, folds_of, verdict
from mlprga.papers.runs import Record
from mlprga.papers.settings import MLPRGA, PUBLISHED

_PAPER = PUBLISHED["mlprga"]


def items(results: Results) -> Iterator[Item]:
    """Yield every table and figure, in the order of the paper."""
    yield Item("table-1-data", "Table 1. The data sets", pd.DataFrame(_data()).convert_dtypes())
    yield Item(
        name="table-2-space",
        title="Table 2 and Figure 4. The chromosome; its bounds are ours",
        table=pd.DataFrame(_space()),
        draw=drawings.chromosome,
        size=(10, 2.2),
    )
    yield Item("table-3-settings", "Table 3. Settings of the GA", _settings())
    yield Item(
        name="figure-6-crossover",
        title="Figure 6. Children of simulated binary crossover",
        table=drawings.crossover_densities(),
        draw=drawings.operator,
    )
    yield Item(
        name="figure-7-mutation",
        title="Figure 7. Children of polynomial mutation",
        table=drawings.mutation_densities(),
        draw=drawings.operator,
    )
    for number, data in enumerate(DATA, 4):
        yield Item(
            name=f"table-{number}-{data}",
            title=f"Table {number}. Search accuracy by generation on {data}, mean over the seeds",
            table=_generations(results, data),
            draw=partial(drawings.generations, published=_PAPER[data]["accuracy"]),
        )
    yield Item(
        name="table-8-winners",
        title="Table 8. The winners; accuracy is the mean over the seeds",
        table=pd.DataFrame(_winners(results)),
        draw=drawings.beside_published,
        size=(6.4, 2.8),
    )
    by_reading = _readings(results)
    in_use = by_reading[by_reading["reading"] == PUBLISHED_WINNER]
    yield Item(
        name="table-8-published-winners",
        title="The published winners, trained again",
        table=in_use.drop(columns="reading").reset_index(drop=True),
    )
    for number, data in enumerate(DATA, 10):
        ours = _accuracy(results.records(data, "search"), _PAPER[data]["accuracy_in_comparison"])
        yield comparison(
            name=f"figure-{number}-{data}",
            title=f"Table 9 and Figure {number}. Accuracy on {data}",
            ours={"MLPRGA+5": ours},
            quoted=_PAPER[data]["quoted"],
            baselines=results.records(data, "baselines"),
        )
    yield Item(
        name="literal-reading",
        title="The published winners with the text's literal loss and initial weights",
        table=by_reading,
    )
    yield Item(
        name="against-random-search",
        title="The GA against random search over as many networks",
        table=pd.DataFrame(_against_random(results)),
    )


def _accuracy(records: list[Record], published: float | None) -> dict[str, float]:
    """The paper's protocol reports the winner's own score in the search."""
    in_search = 100 * np.mean([record["search_score"] for record in records])
    return columns(published, protocol=in_search, held_out=folds_of(records)["accuracy"])


def _data() -> Iterator[dict[str, Any]]:
    for data in DATA:
        X, y, _, credit = datasets.load(data)
        ours = {"rows": len(X), "features": X.shape[1], "classes": y.nunique()}
        published = {f"published {name}": _PAPER[data].get(name) for name in ours}
        yield {"data": data, **ours, "gaps": X.isna().sum().sum(), **published, "credit": credit}


def _space() -> Iterator[dict[str, Any]]:
    genes = {f"layer {i}": gene for i, gene in enumerate(PAPER_SPACE["hidden_layer_sizes"], 1)}
    genes |= {name: gene for name, gene in PAPER_SPACE.items() if name != "hidden_layer_sizes"}
    for number, (name, gene) in enumerate(genes.items(), 1):
        is_choice = isinstance(gene, Choice)
        values = ", ".join(gene.options) if is_choice else f"{gene.low} to {gene.high}"
        yield {"gene": number, "hyperparameter": name, "values": values}


def _settings() -> pd.DataFrame:
    rows = [
        {"data": data, **settings, **asdict(settings["algorithm"])}
        for data, settings in MLPRGA.items()
    ]
    return pd.DataFrame(rows).drop(columns=["space", "algorithm", "scoring", "gene_probability"])


def _generations(results: Results, data: str) -> pd.DataFrame:
    rows = [row for record in results.records(data, "search") for row in record["logbook"]]
    table = pd.DataFrame(rows).groupby("generation", as_index=False).mean()
    table[["min", "mean", "max", "std"]] *= 100
    return table


def _in_words(winner: dict[str, Any]) -> str:
    layers = "-".join(map(str, winner["hidden_layer_sizes"]))
    return layers + ", {activation}, {solver}, {alpha:.2f}, {learning_rate}".format_map(winner)


def _winners(results: Results) -> Iterator[dict[str, Any]]:
    for data in DATA:
        records = results.records(data, "search")
        yield {
            "data": data,
            "published winner": _in_words(_PAPER[data]["winner"]),
            "our winner (seed 0)": _in_words(records[0]["winner"]),
            **_accuracy(records, _PAPER[data]["accuracy"]),
            "balanced, unseen": 100 * folds_of(records)["balanced_accuracy"].mean(),
        }


def _readings(results: Results) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "data": data,
            "reading": reading,
            **_accuracy(results.records(data, reading), _PAPER[data]["accuracy"]),
        }
        for data, reading in product(DATA, READINGS)
    )


def _against_random(results: Results) -> Iterator[dict[str, Any]]:
    for data in DATA:
        evolved = results.records(data, "search")
        random = [record["random"] | {"seed": record["seed"]} for record in evolved]
        claim = verdict(folds_of(evolved)["accuracy"] - folds_of(random)["accuracy"])["verdict"]
        for name, records in {"GA": evolved, "random": random}.items():
            yield {
                "data": data,
                "search": name,
                "networks": np.mean([record["n_trained"] for record in records]),
                "winner's weights": np.mean([record["n_weights"] for record in records]),
                **_accuracy(records, _PAPER[data]["accuracy"] if name == "GA" else None),
                "better on unseen rows": claim if name == "GA" else "",
            }
