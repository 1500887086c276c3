"""A fit in plain sentences, for the console and the report: the result, what it is worth, and what it misses."""

from typing import Any

import numpy as np
import pandas as pd

from mlprga.evaluation.holdout import Holdout
from mlprga.evaluation.metrics import Classification, shown
from mlprga.evaluation.summary import OURS
from mlprga.search.constant import without_constant

USUAL_COVERAGE = 0.9
_MOST_COLUMNS, _LEAST_IMPORTANCE = 5, 0.02


def sentences(held_out: Holdout) -> list[str]:
    """The first is the result."""
    groups, count = (
        held_out.dependence.groups,
        f"{len(held_out.rows):,} {'weighted ' * held_out.is_weighted}rows",
    )
    n_groups = 0 if groups is None else len(pd.unique(groups))
    rows = f"on {'the latest ' * bool(held_out.dependence.order)}{count}"
    rows += (
        f" of {n_groups:,} group{'s' * (n_groups > 1)}" * bool(n_groups)
        + " that the search never saw"
    )
    task = held_out.task
    return (
        _about_classes(held_out, task, rows)
        if isinstance(task, Classification)
        else _about_values(held_out, rows)
    )


def _about_values(held_out: Holdout, rows: str) -> list[str]:
    ours, (constant, *others) = held_out.scores.loc[OURS], held_out.scores["rmse"].iloc[1:].items()
    beside = "".join(f", {name} {shown(rmse)}" for name, rmse in others)
    lines = [
        f"RMSE {rows}: {shown(ours['rmse'])} (R² {ours['r2']:.3f})",
        f"Always answering the mean gets {shown(constant[1])}{beside}.",
    ]
    errors = np.abs(held_out.answers[OURS].predictions - held_out.truth)
    lines.append(
        f"A prediction is off by {shown(ours['mae'])} on average, and by {shown(errors.max())} at worst."
    )
    if (ends := held_out.intervals.get(USUAL_COVERAGE)) is not None:
        lines.append(
            f"Its {USUAL_COVERAGE:.0%} intervals hold {held_out.share_inside(USUAL_COVERAGE):.0%} of these rows, "
            f"and are typically {shown(np.median(np.diff(ends)))} wide."
        )
    return lines


def _about_classes(held_out: Holdout, task: Classification, rows: str) -> list[str]:
    ours, (constant, *others) = (
        held_out.scores.loc[OURS],
        held_out.scores["accuracy"].iloc[1:].items(),
    )
    labels, (low, high) = list(pd.Series(task.classes)), held_out.accuracy_interval()
    commonest = labels[held_out.answers[constant[0]].predictions[0]]
    beside = "".join(f", {name} {accuracy:.1%}" for name, accuracy in others)
    lines = [
        f"Accuracy {rows}: {ours['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})",
        f"Always answering {commonest!r} gets {constant[1]:.1%}{beside}.",
    ]
    counts = task.confusion(held_out.rows, held_out.answers[OURS]).to_numpy()
    totals, missed = counts.sum(axis=1), counts.sum(axis=1) - counts.diagonal()
    if task.positive is None:
        if missed.any():
            worst = (missed / np.maximum(totals, 1e-300)).argmax()
            taken_for = np.where(np.arange(len(labels)) == worst, -1, counts[worst]).argmax()
            missing = _share(
                missed[worst], totals[worst], f"of the {labels[worst]!r} rows", held_out
            )
            lines.append(f"At worst it misses {missing}, mostly as {labels[taken_for]!r}.")
        return lines
    place = labels.index(task.positive)
    called, false_alarms = counts[:, place].sum(), counts[:, place].sum() - counts[place, place]
    if not totals[place]:
        return [
            *lines,
            f"None of these rows is {task.positive!r}, so they cannot show how many it would miss.",
        ]
    missing = _share(missed[place], totals[place], f"of the {task.positive!r} rows", held_out)
    wrong = (
        _share(false_alarms, called, "of its alarms are false", held_out)
        if called
        else "calls no row so"
    )
    lines.append(f"It misses {missing}, and {wrong}.")
    if held_out.threshold is not None:
        lines.append(
            f"It says {task.positive!r} from a probability of {held_out.threshold:.3g}; a lower threshold misses "
            f"fewer, with more false alarms. AUC, over all thresholds: {ours['auc']:.3f}."
        )
    return lines


def _share(part: float, whole: float, what: str, held_out: Holdout) -> str:
    return f"{part / whole:.0%} {what}" + (
        "" if held_out.is_weighted else f" ({part:,} of {whole:,})"
    )


def importances_of(estimator: Any) -> pd.Series:
    """The greatest first."""
    names = getattr(estimator, "feature_names_in_", None)
    return pd.Series(getattr(estimator, "feature_importances_", ()), names, float).sort_values(
        ascending=False
    )


def main_columns(estimator: Any) -> str:
    shares = importances_of(estimator)[:_MOST_COLUMNS]
    return (
        ", ".join(
            f"{name} ({share:.0%})" for name, share in shares.items() if share >= _LEAST_IMPORTANCE
        )
        or "none"
    )


def model_in_words(estimator: Any) -> str:
    """Such as "layers of 96-96 relu units, 4,417 weights; ..."."""
    if not hasattr(estimator, "best_params_"):
        layers = "-".join(map(str, estimator.hidden_layer_sizes_))
        shape = (
            f"{len(estimator.networks_)} networks"
            if hasattr(estimator, "networks_")
            else f"hidden units {layers}"
        )
        columns = ", ".join(map(str, estimator.selected_features_))
        return f"{shape}, {estimator.n_connections_:,} weights, reading {columns}."
    params, n_tried = estimator.best_params_, int((~estimator.history_["reused"]).sum())
    layers = "-".join(map(str, params["hidden_layer_sizes"]))
    winner = f"hidden units {layers}, {params['activation']}, {estimator.n_weights_:,} weights"
    if estimator.ensemble_ is None:
        return f"{winner}; the best of {n_tried:,} candidates."
    # A candidate may be listed twice: as it is, and calibrated.
    members, share = without_constant(estimator.ensemble_)
    assert members is not None
    n_members = len(members.drop(columns=["sharpness", "share"]).drop_duplicates())
    answer = "the classes' frequencies" if hasattr(estimator, "classes_") else "the mean"
    if share == 1:
        return f"{winner}. None of the {n_tried:,} candidates did better than {answer}, so the model answers that."
    constant = f", and gives {share:.0%} to {answer}" if share else ""
    return f"{winner}. The model averages networks of {n_members} of the {n_tried:,} candidates{constant}."
