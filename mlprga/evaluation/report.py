"""One self-contained HTML page about a fit."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from mlprga import plots
from mlprga.evaluation import baselines, findings, markup
from mlprga.evaluation.holdout import Holdout
from mlprga.evaluation.markup import paragraph, pictures, table
from mlprga.evaluation.metrics import Classification
from mlprga.evaluation.summary import OURS

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_RARE, _THRESHOLDS_IF_RARE = 0.1, (0.01, 0.02)  # a share of the rows
_MOST_CLASSES_IN_A_MATRIX, _MOST_BARS, _MOST_TARGETS_IN_DETAIL = 20, 15, 10
_METRICS = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC", "f1": "F1"}


def page(
    title: str, summary: str, columns: pd.DataFrame, estimator: Any, targets: list[Holdout], notes: list[str],
    model_path: str,
) -> str:  # fmt: skip
    sections: dict[str, str] = {}
    for held_out in targets[:_MOST_TARGETS_IN_DETAIL]:
        prefix = "" if held_out.target is None else f"{held_out.target}: "
        sections |= {
            prefix + heading: content
            for heading, content in _about_one_target(held_out, estimator).items()
        }
    usage = f"import mlprga\n\nmodel = mlprga.load({model_path!r})\nmodel.predict(new_rows)  # a DataFrame"
    sections |= {
        "Which columns matter": _importances(estimator),
        "The model": _model(estimator),
        "How the data was read": table(columns, "words"),
        "Using the model": f"<pre>{escape(usage)}\nmodel.explain(new_rows)  # each column's part in that</pre>",
    }
    body = [
        paragraph(summary),
        *map(_result, targets),
        *(paragraph(note, "note") for note in notes),
    ]
    body += [f"<h2>{escape(heading)}</h2>\n{content}" for heading, content in sections.items()]
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{markup.STYLE}</style>\n<h1>{escape(title)}</h1>\n"
        + "\n".join(body)
        + "\n</html>\n"
    )


def _result(held_out: Holdout) -> str:
    first, *rest = findings.sentences(held_out)
    lead = paragraph(first if held_out.target is None else f"{held_out.target}: {first}", "lead")
    return f'<div class="result">{lead}<ul>{"".join(f"<li>{escape(each)}</li>" for each in rest)}</ul></div>'


def _about_one_target(held_out: Holdout, estimator: Any) -> dict[str, str]:
    task, scores = (
        held_out.task,
        held_out.scores.rename(columns=lambda name: _METRICS.get(name, name.replace("_", " "))),
    )
    remark = "All on the same held-back rows. The saved model then learnt from every row."
    if task.positive is not None:
        remark += f" Sensitivity, specificity, F1 and AUC are for the class {task.positive!r}."
    if lacking := [name for name in baselines.like(estimator) if name not in scores.index]:
        remark += f" The time limit left no room for {' or '.join(lacking)}."
    sections = {"Beside plain models": table(scores.T.reset_index(names="")) + paragraph(remark)}
    if not isinstance(task, Classification):
        return sections | _about_values(held_out)
    sections["Where it errs"] = _errors(held_out, task)
    if held_out.threshold is not None:
        sections["Choosing a threshold"] = _thresholds(held_out, task, held_out.threshold)
    return sections | {"How good the probabilities are": _curves(held_out, task)}


def _about_values(held_out: Holdout) -> dict[str, str]:
    truth, predictions = held_out.truth, held_out.answers[OURS].predictions
    drawings: dict[str, Any] = {
        "Errors. A band of even height around zero means that the model leans neither way.": (
            lambda ax: plots.residuals(truth, predictions, ax)
        )
    }
    if (usual := held_out.intervals.get(findings.USUAL_COVERAGE)) is not None:
        caption = f"The {findings.USUAL_COVERAGE:.0%} intervals of some of the rows. About one in ten should miss."
        drawings[caption] = lambda ax: plots.intervals(truth, predictions, usual, ax)
    rows = [
        {
            "asked for": f"{coverage:.0%}",
            "rows inside": f"{held_out.share_inside(coverage):.1%}",
            **dict(
                zip(
                    ("narrowest", "median width", "widest"),
                    np.quantile(np.diff(ends), [0, 0.5, 1]),
                    strict=True,
                )
            ),
        }
        for coverage, ends in held_out.intervals.items()
    ]
    usage = paragraph(
        "On the held-back rows. mlprga predict --interval 0.9 gives each new row its own."
    )
    return {"Where it errs": pictures(drawings)} | (
        {"Intervals": table(pd.DataFrame(rows)) + usage} if rows else {}
    )


def _errors(held_out: Holdout, task: Classification) -> str:
    confusion = task.confusion(held_out.rows, held_out.answers[OURS])
    counts, labels = confusion.to_numpy(), list(map(str, confusion.index))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    what = "The weight of the rows" if held_out.is_weighted else "Rows"
    if len(counts) <= _MOST_CLASSES_IN_A_MATRIX:
        matrix = pd.concat(
            [pd.DataFrame({"true ↓ predicted →": labels}), pd.DataFrame(counts, columns=labels)],
            axis=1,
        )
        return table(matrix, shading=shares) + paragraph(
            f"{what}, by their true class and the one that was predicted."
        )
    wrong = counts - np.diag(counts.diagonal())
    by_class = pd.DataFrame(
        {"class": labels, "rows": counts.sum(axis=1), "found": shares.diagonal()}
    )
    by_class["mostly taken for"] = np.where(
        wrong.any(axis=1), np.array(labels)[wrong.argmax(axis=1)], ""
    )
    return table(by_class[by_class["rows"] > 0].sort_values("found"))


def _thresholds(held_out: Holdout, task: Classification, chosen: float) -> str:
    (place,), weights = task.judged, held_out.weights
    is_positive, probabilities = (
        held_out.truth == place,
        held_out.answers[OURS].probabilities[:, place],
    )
    thresholds = sorted(
        {chosen, *_THRESHOLDS, *_THRESHOLDS_IF_RARE * bool(is_positive.mean() < _RARE)}
    )

    def percent(these: np.ndarray, among: np.ndarray) -> str:
        return (
            f"{weights[these & among].sum() / weights[among].sum():.1%}"
            if weights[among].any()
            else ""
        )

    def row(threshold: float) -> dict[str, Any]:
        is_called, everyone = probabilities >= threshold, np.ones(len(weights), bool)
        return {
            "threshold": f"{threshold:.3g}",
            "rows called": percent(is_called, everyone),
            "found (recall)": percent(is_called, is_positive),
            "right (precision)": percent(is_positive, is_called),
            "missed": int((is_positive & ~is_called).sum()),
            "false alarms": int((is_called & ~is_positive).sum()),
            "accuracy": percent(is_called == is_positive, everyone),
        }

    return table(pd.DataFrame(map(row, thresholds)), chosen=thresholds.index(chosen)) + paragraph(
        f"A row is called {task.positive!r} from this probability on; the model's own is marked. To use another, give "
        "mlprga predict --threshold, which needs no new training. The row that looks best here is partly luck."
    )


def _curves(held_out: Holdout, task: Classification) -> str:
    is_class = (held_out.truth[:, None] == task.judged).ravel()
    if is_class.all() or not is_class.any():
        return paragraph("The held-back rows lack a class, so there is nothing to draw.")
    probabilities = held_out.answers[OURS].probabilities[:, task.judged].ravel()
    given = {
        "truth": is_class,
        "probabilities": probabilities,
        "sample_weight": held_out.weights.repeat(len(task.judged)),
    }
    about = (
        "Each class against the others, pooled."
        if task.positive is None
        else f"For the class {task.positive!r}."
    )
    drawings = {
        "ROC curve. The nearer to the top left, the better.": plots.roc_curve,
        "Precision and recall. What finding more costs in false alarms.": plots.precision_recall_curve,
        "Calibration. On the diagonal, a probability means what it says.": plots.calibration_curve,
    }
    return paragraph(about) + pictures(
        {caption: lambda ax, draw=draw: draw(**given, ax=ax) for caption, draw in drawings.items()}  # type: ignore[misc]
    )


def _importances(estimator: Any) -> str:
    shares = findings.importances_of(estimator)
    return markup.bars(shares[:_MOST_BARS]) + paragraph(
        "Each column's share of the rise in error when one column at a time is shuffled, on rows that the networks "
        "did not learn from. Columns that say the same share the credit, and none of this shows a cause."
    )


def _model(estimator: Any) -> str:
    text = paragraph(f"Winner: {findings.model_in_words(estimator)}")
    text += paragraph(
        "The scores below chose the winner, so they overstate how it does on new rows."
    )
    text += pictures(
        {
            "How the search went.": lambda ax: plots.convergence(estimator, ax),
            "What a larger network buys.": lambda ax: plots.accuracy_against_size(estimator, ax),
        }
    )
    if not hasattr(estimator, "best_params_"):
        return text
    values = [
        f"{value:.3g}" if isinstance(value, float) else str(value)
        for value in estimator.best_params_.values()
    ]
    settings = table(
        pd.DataFrame({"hyperparameter": list(estimator.best_params_), "value": values}), "words"
    )
    return f"{text}<details><summary>The winner's hyperparameters</summary>{settings}</details>"
