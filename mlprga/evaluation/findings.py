"""A fit in plain sentences, for the console and for the report."""

from typing import Any

import numpy as np
import pandas as pd

from mlprga.evaluation import rare_class
from mlprga.evaluation.holdout import Holdout
from mlprga.evaluation.metrics import Classification, Counts, format_number, share_in_words
from mlprga.evaluation.summary import OURS
from mlprga.search.constant import without_constant

USUAL_COVERAGE = 0.9  # of the prediction intervals that the sentences and pictures tell of
_MOST_COLUMNS_NAMED = 5
_LEAST_IMPORTANCE_NAMED = 0.02


def sentences(held_out: Holdout) -> list[str]:
    """Tell how the model did on the held-back rows.

    The first sentence gives its score, the second the baselines' scores, and the rest its errors.
    """
    if isinstance(held_out.task, Classification):
        has_auc = np.isfinite(held_out.scores.loc[OURS, "auc"])
        is_rare = has_auc and rare_class.has_rare_class(held_out.task)
        return (_about_rare_class if is_rare else _about_classes)(held_out, held_out.task)
    about_errors = _about_counts if isinstance(held_out.task, Counts) else _about_values
    return about_errors(held_out) + _about_intervals(held_out)


def _which_rows(held_out: Holdout) -> str:
    """Describe the held-back rows: "the latest 400 rows of 12 groups that the search never saw"."""
    latest = "the latest " if held_out.dependence.order else ""
    rows = "weighted rows" if held_out.is_weighted else "rows"
    if held_out.dependence.groups is not None:
        n_groups = len(pd.unique(held_out.dependence.groups))
        rows += f" of {n_groups:,} groups" if n_groups > 1 else " of 1 group"
    return f"{latest}{len(held_out.rows):,} {rows} that the search never saw"


def _about_baselines(constant_answer: str, scores: pd.Series) -> str:
    """Compare with the baselines. `scores` are texts, in the order of `Holdout.scores`."""
    others = "".join(f", {name} {score}" for name, score in scores.iloc[2:].items())
    return f"Always answering {constant_answer} gets {scores.iloc[1]}{others}."


def _about_values(held_out: Holdout) -> list[str]:
    ours = held_out.scores.loc[OURS]
    worst = np.abs(held_out.answers[OURS].predictions - held_out.truth).max()
    return [
        f"RMSE on {_which_rows(held_out)}: {format_number(ours['rmse'])} (R² {ours['r2']:.3f})",
        _about_baselines("the mean", held_out.scores["rmse"].map(format_number)),
        f"A prediction is off by {format_number(ours['mae'])} on average, "
        f"and by {format_number(worst)} at worst.",
    ]


def _about_counts(held_out: Holdout) -> list[str]:
    # Counts that are mostly zero leave little between a good model and a poor one.
    deviances = held_out.scores["poisson_deviance"].map(
        lambda value: f"{value:.4f}" if 0.01 <= value < 10 else format_number(value)
    )
    explained = held_out.scores.loc[OURS, "d2"]
    predicted = held_out.weights @ held_out.answers[OURS].predictions
    return [
        f"Poisson deviance on {_which_rows(held_out)}: {deviances[OURS]} (D² {explained:.3f})",
        _about_baselines("the mean rate", deviances),
        f"It predicts {predicted:,.0f} in all, where {held_out.weights @ held_out.truth:,.0f} "
        "were counted.",
    ]


def _about_intervals(held_out: Holdout) -> list[str]:
    if USUAL_COVERAGE not in held_out.intervals:
        return []
    width = np.median(np.diff(held_out.intervals[USUAL_COVERAGE]))
    intervals = f"{USUAL_COVERAGE:.0%} intervals"
    written = format_number(width)
    if isinstance(held_out.task, Counts):
        intervals += ", widened to whole numbers,"
        written = f"{width:,.0f}"
    return [
        f"Its {intervals} hold {held_out.share_inside(USUAL_COVERAGE):.0%} "
        f"of these rows, and are typically {written} wide."
    ]


def _about_rare_class(held_out: Holdout, task: Classification) -> list[str]:
    """Lead with the AUC, which says how well the rows are ranked, whatever the threshold."""
    aucs = held_out.scores["auc"].map("{:.3f}".format)
    ours = held_out.answers[OURS]
    detail = "the mean over the classes"
    if len(task.classes) == 2:
        detail = "95% interval {:.3f} to {:.3f}".format(*held_out.auc_interval())
    lines = [
        f"AUC on {_which_rows(held_out)}: {aucs[OURS]} ({detail})",
        _about_baselines("the same", aucs),
        rare_class.about_accuracy(task, held_out.scores.loc[OURS, "accuracy"], held_out.rows),
    ]
    if held_out.threshold is None:
        return lines + _about_worst_class(held_out, task)
    misses = _about_misses(held_out, task)
    lines.append(f"At its threshold of {held_out.threshold:.3g}, it {misses}.")
    useful = rare_class.useful_threshold(task, held_out.rows, ours)
    if useful and held_out.threshold == 0.5 != useful:  # any other was chosen for a reason
        lines.append(rare_class.about_threshold(task, held_out.rows, ours, useful))
        lines.append(f"To use that one, add --threshold {useful:g} to mlprga predict.")
    return lines


def _about_classes(held_out: Holdout, task: Classification) -> list[str]:
    accuracies = held_out.scores["accuracy"].map("{:.1%}".format)
    low, high = held_out.accuracy_interval()
    constant_model = held_out.answers[accuracies.index[1]]
    about_errors = _about_worst_class if task.positive is None else _about_positive_class
    return [
        f"Accuracy on {_which_rows(held_out)}: {accuracies[OURS]} "
        f"(95% interval {low:.1%} to {high:.1%})",
        _about_baselines(repr(task.labels[constant_model.predictions[0]]), accuracies),
        *about_errors(held_out, task),
    ]


def _about_worst_class(held_out: Holdout, task: Classification) -> list[str]:
    """Name the class that is missed most often, and what it is taken for, unless none is missed."""
    counts = task.confusion(held_out.rows, held_out.answers[OURS]).to_numpy()
    totals = counts.sum(axis=1)
    mistakes = counts - np.diag(counts.diagonal())
    if not mistakes.any():
        return []
    missed = mistakes.sum(axis=1)
    worst = (missed / np.maximum(totals, 1e-300)).argmax()
    misses = share_in_words(
        missed[worst], totals[worst], f"of the {task.labels[worst]!r} rows", held_out.is_weighted
    )
    return [f"At worst it misses {misses}, mostly as {task.labels[mistakes[worst].argmax()]!r}."]


def _about_positive_class(held_out: Holdout, task: Classification) -> list[str]:
    """Tell of the positive rows that are missed, the false alarms, and the threshold."""
    if not held_out.weights[held_out.truth == task.scored_classes[0]].any():
        return [
            f"None of these rows is {task.positive!r}, so they cannot show how many it would miss."
        ]
    lines = [f"It {_about_misses(held_out, task)}."]
    if held_out.threshold is not None:
        lines.append(
            f"It says {task.positive!r} from a probability of {held_out.threshold:.3g}; "
            "a lower threshold misses fewer, with more false alarms. "
            f"AUC, over all thresholds: {held_out.scores.loc[OURS, 'auc']:.3f}."
        )
    return lines


def _about_misses(held_out: Holdout, task: Classification) -> str:
    """Return a clause on the positive rows that are missed, and on the false alarms."""
    counts = task.confusion(held_out.rows, held_out.answers[OURS]).to_numpy()
    (positive,) = task.scored_classes
    n_positive = counts[positive].sum()
    n_alarms = counts[:, positive].sum()
    n_found = counts[positive, positive]
    misses = share_in_words(
        n_positive - n_found, n_positive, f"of the {task.positive!r} rows", held_out.is_weighted
    )
    alarms = "calls no row so"
    if n_alarms:
        alarms = share_in_words(
            n_alarms - n_found, n_alarms, "of its alarms are false", held_out.is_weighted
        )
    return f"misses {misses}, and {alarms}"


def importances_of(estimator: Any) -> pd.Series:
    """Return a fitted estimator's `feature_importances_` by column name, the greatest first."""
    names = getattr(estimator, "feature_names_in_", None)
    importances = pd.Series(getattr(estimator, "feature_importances_", ()), names, float)
    return importances.sort_values(ascending=False)


def main_columns(estimator: Any) -> str:
    """List the few columns that matter most, as in "sqft (83%), zip (8%)"."""
    shares = importances_of(estimator)[:_MOST_COLUMNS_NAMED]
    named = shares[shares >= _LEAST_IMPORTANCE_NAMED]
    return ", ".join(f"{name} ({share:.0%})" for name, share in named.items()) or "none"


def model_in_words(estimator: Any) -> str:
    """Describe what a search found, as in "hidden units 96-96, relu, 4,417 weights; ..."."""
    if not hasattr(estimator, "best_params_"):
        return _evolved_weights_in_words(estimator)
    params = estimator.best_params_
    layers = "-".join(map(str, params["hidden_layer_sizes"]))
    winner = f"hidden units {layers}, {params['activation']}, {estimator.n_weights_:,} weights"
    candidates = f"{(~estimator.history_['reused']).sum():,} candidates"
    if estimator.ensemble_ is None:
        return f"{winner}; the best of {candidates}."
    members, constant_weight = without_constant(estimator.ensemble_)
    assert members is not None
    constant = "the classes' frequencies" if hasattr(estimator, "classes_") else "the mean"
    if constant_weight == 1:
        return (
            f"{winner}. None of the {candidates} did better than {constant}, "
            "so the model answers that."
        )
    # A candidate may be listed twice: as it is, and calibrated.
    n_members = len(members.drop(columns=["sharpness", "share"]).drop_duplicates())
    rest = f", and gives {constant_weight:.0%} to {constant}" if constant_weight else ""
    return f"{winner}. The model averages networks of {n_members} of the {candidates}{rest}."


def _evolved_weights_in_words(estimator: Any) -> str:
    shape = "hidden units " + "-".join(map(str, estimator.hidden_layer_sizes_))
    if hasattr(estimator, "networks_"):  # a stack
        shape = f"{len(estimator.networks_)} networks"
    columns = ", ".join(map(str, estimator.selected_features_))
    return f"{shape}, {estimator.n_connections_:,} weights, reading {columns}."
