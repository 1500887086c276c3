"""The report that `mlprga fit` writes: one self-contained HTML page.

Each private function returns the HTML of a section, or of several by their headings.
"""

from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from mlprga import plots
from mlprga.evaluation import baselines, findings, markup, rare_class, report_details
from mlprga.evaluation.findings import USUAL_COVERAGE
from mlprga.evaluation.holdout import Holdout
from mlprga.evaluation.markup import paragraph, pictures, table
from mlprga.evaluation.metrics import Classification, Counts
from mlprga.evaluation.report_details import ReportedTable
from mlprga.evaluation.summary import OURS

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_MORE_THRESHOLDS_IF_RARE = (0.01, 0.02)
_MOST_CLASSES_IN_A_MATRIX = 20
_MOST_BARS = 15
_MOST_TARGETS_IN_DETAIL = 10
_METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "auc": "AUC",
    "f1": "F1",
    "d2": "D²",
    "poisson_deviance": "Poisson deviance",
}
_CURVES = {
    "ROC curve. The nearer to the top left, the better.": plots.roc_curve,
    "Precision and recall. What finding more costs in false alarms.": plots.precision_recall_curve,
    "Calibration. On the diagonal, a probability means what it says.": plots.calibration_curve,
}


def page(
    title: str,
    summary: str,
    columns: pd.DataFrame,
    estimator: Any,
    targets: list[Holdout],
    notes: list[str],
    model_path: str,
    data: ReportedTable,
) -> str:
    """Return the report's HTML.

    `summary` is a line about the table, and `columns` says how each of its columns was read.
    `targets` has the test of each target, and `notes` are shown beside those results. `estimator`
    is the fitted model that was saved at `model_path`.
    """
    sections = {}
    for held_out in targets[:_MOST_TARGETS_IN_DETAIL]:
        for heading, content in _about_one_target(held_out, estimator, data).items():
            sections[_with_target_name(heading, held_out)] = content
    sections["Which columns matter"] = _importances(estimator)
    for held_out in targets[:_MOST_TARGETS_IN_DETAIL] if data.effects else ():
        heading = _with_target_name("How each column acts", held_out)
        sections[heading] = report_details.effects(held_out, data.effects)
    sections |= {
        "The model": _model(estimator),
        "How the data was read": table(columns, "words"),
        "Using the model": _usage(model_path),
    }
    parts = [
        paragraph(summary),
        *map(_result, targets),
        *(paragraph(note, "note") for note in notes),
        *(f"<h2>{escape(heading)}</h2>\n{content}" for heading, content in sections.items()),
    ]
    return markup.document(title, parts)


def _with_target_name(text: str, held_out: Holdout) -> str:
    return text if held_out.target is None else f"{held_out.target}: {text}"


def _result(held_out: Holdout) -> str:
    first, *rest = findings.sentences(held_out)
    lead = paragraph(_with_target_name(first, held_out), "lead")
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in rest)
    return f'<div class="result">{lead}<ul>{items}</ul></div>'


def _about_one_target(held_out: Holdout, estimator: Any, data: ReportedTable) -> dict[str, str]:
    task = held_out.task
    sections = {"Beside plain models": _scores(held_out, estimator)}
    if isinstance(task, Classification):
        sections["Where it errs"] = _confusion(held_out, task)
        if held_out.threshold is not None:
            sections["Choosing a threshold"] = _thresholds(held_out, task, held_out.threshold)
        sections["How good the probabilities are"] = _curves(held_out, task)
    else:
        sections["Where it errs"] = (
            report_details.rate_bands if isinstance(task, Counts) else _residuals
        )(held_out)
        if held_out.intervals:
            sections["Intervals"] = _intervals(held_out)
    return sections | report_details.failures(held_out, data)


def _scores(held_out: Holdout, estimator: Any) -> str:
    scores = held_out.scores.T
    if rare_class.has_rare_class(held_out.task):
        scores = scores.loc[["auc", *scores.index.drop("auc")]]
    scores = scores.rename(lambda name: _METRIC_NAMES.get(name, name.replace("_", " ")))
    remark = "All on the same held-back rows. The saved model then learnt from every row."
    if held_out.task.positive is not None:
        remark += (
            f" Sensitivity, specificity, F1 and AUC are for the class {held_out.task.positive!r}."
        )
    plain = baselines.like(estimator, has_exposure=held_out.task.exposure is not None)
    if too_slow := [name for name in plain if name not in scores]:
        remark += f" The time limit left no room for {' or '.join(too_slow)}."
    return table(scores.reset_index(names="")) + paragraph(remark)


def _residuals(held_out: Holdout) -> str:
    rows = (held_out.truth, held_out.answers[OURS].predictions)
    caption = "Errors. A band of even height around zero means that the model leans neither way."
    drawings = {caption: partial(plots.residuals, *rows)}
    if USUAL_COVERAGE in held_out.intervals:
        caption = (
            f"The {USUAL_COVERAGE:.0%} intervals of some of the rows. About one in ten should miss."
        )
        drawings[caption] = partial(plots.intervals, *rows, held_out.intervals[USUAL_COVERAGE])
    return pictures(drawings)


def _intervals(held_out: Holdout) -> str:
    by_coverage = pd.DataFrame(
        {
            "asked for": f"{coverage:.0%}",
            "rows inside": f"{held_out.share_inside(coverage):.1%}",
            "narrowest": np.diff(ends).min(),
            "median width": np.median(np.diff(ends)),
            "widest": np.diff(ends).max(),
        }
        for coverage, ends in held_out.intervals.items()
    )
    return table(by_coverage) + paragraph(
        "On the held-back rows. mlprga predict --interval 0.9 gives each new row its own."
    )


def _confusion(held_out: Holdout, task: Classification) -> str:
    """Show the confusion matrix; or, of too many classes for that, a row each, the worst first."""
    confusion = task.confusion(held_out.rows, held_out.answers[OURS])
    counts = confusion.to_numpy()
    labels = np.array(list(map(str, confusion.index)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    if len(counts) <= _MOST_CLASSES_IN_A_MATRIX:
        matrix = pd.DataFrame(counts, index=labels, columns=labels)
        matrix = matrix.reset_index(names="true ↓ predicted →", allow_duplicates=True)
        what = "The weight of the rows" if held_out.is_weighted else "Rows"
        return table(matrix, shading=shares) + paragraph(
            f"{what}, by their true class and the one that was predicted."
        )
    mistakes = counts - np.diag(counts.diagonal())
    by_class = pd.DataFrame(
        {
            "class": labels,
            "rows": counts.sum(axis=1),
            "found": shares.diagonal(),
            "mostly taken for": np.where(mistakes.any(axis=1), labels[mistakes.argmax(axis=1)], ""),
        }
    )
    return table(by_class[by_class["rows"] > 0].sort_values("found"))


def _thresholds(held_out: Holdout, task: Classification, own_threshold: float) -> str:
    """Show what the model would find and get wrong at its own threshold, and at others."""
    (positive,) = task.scored_classes
    is_positive = held_out.truth == positive
    weights = held_out.weights
    useful = rare_class.useful_threshold(task, held_out.rows, held_out.answers[OURS])
    more = (*_MORE_THRESHOLDS_IF_RARE, useful) if useful else ()
    thresholds = sorted({own_threshold, *_THRESHOLDS, *more})

    def percent(these: np.ndarray, among: np.ndarray | bool = True) -> str:
        whole = weights.sum(where=among)
        return f"{weights.sum(where=these & among) / whole:.1%}" if whole else ""

    def row(threshold: float) -> dict[str, Any]:
        is_called = held_out.answers[OURS].probabilities[:, positive] >= threshold
        return {
            "threshold": f"{threshold:.3g}",
            "rows called": percent(is_called),
            "found (recall)": percent(is_called, among=is_positive),
            "right (precision)": percent(is_positive, among=is_called),
            "missed": int((is_positive & ~is_called).sum()),
            "false alarms": int((is_called & ~is_positive).sum()),
            "accuracy": percent(is_called == is_positive),
        }

    by_threshold = pd.DataFrame(map(row, thresholds))
    return table(by_threshold, marked_row=thresholds.index(own_threshold)) + paragraph(
        f"A row is called {task.positive!r} from this probability on; the model's own is marked. "
        "To use another, give mlprga predict --threshold, which needs no new training. "
        "The row that looks best here is partly luck."
        + (" The shares are by weight, and the counts are of rows." if np.ptp(weights) else "")
    )


def _curves(held_out: Holdout, task: Classification) -> str:
    """Draw the positive class's curves. With no such class, each row counts once for each class."""
    is_class = (held_out.truth[:, None] == task.scored_classes).ravel()
    if is_class.all() or not is_class.any():
        return paragraph("The held-back rows lack a class, so there is nothing to draw.")
    probabilities = held_out.answers[OURS].probabilities[:, task.scored_classes].ravel()
    weights = held_out.weights.repeat(len(task.scored_classes))
    drawings = {
        caption: partial(plot, is_class, probabilities, sample_weight=weights)
        for caption, plot in _CURVES.items()
    }
    if task.positive is None:
        return paragraph("Each class against the others, pooled.") + pictures(drawings)
    return paragraph(f"For the class {task.positive!r}.") + pictures(drawings)


def _importances(estimator: Any) -> str:
    return markup.bars(findings.importances_of(estimator)[:_MOST_BARS]) + paragraph(
        "Each column's share of the rise in error when one column at a time is shuffled, on rows "
        "that the networks did not learn from. Columns that say the same share the credit, and "
        "none of this shows a cause."
    )


def _model(estimator: Any) -> str:
    drawings = {
        "How the search went.": partial(plots.convergence, estimator),
        "What a larger network buys.": partial(plots.accuracy_against_size, estimator),
    }
    html = (
        paragraph(f"Winner: {findings.model_in_words(estimator)}")
        + paragraph("The scores below chose the winner, so they overstate how it does on new rows.")
        + pictures(drawings)
    )
    if not hasattr(estimator, "best_params_"):  # it evolved weights, not hyperparameters
        return html
    rows = [
        (name, f"{value:.3g}" if isinstance(value, float) else str(value))
        for name, value in estimator.best_params_.items()
    ]
    settings = table(pd.DataFrame(rows, columns=["hyperparameter", "value"]), "words")
    return f"{html}<details><summary>The winner's hyperparameters</summary>{settings}</details>"


def _usage(model_path: str) -> str:
    return (
        "<pre>import mlprga\n\n"
        f"model = mlprga.load({escape(repr(model_path))})\n"
        "model.predict(new_rows)  # a DataFrame\n"
        "model.explain(new_rows)  # each column's part in that</pre>"
    )
