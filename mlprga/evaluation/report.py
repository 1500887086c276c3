"""One self-contained HTML page about a fit. Every text that came from the user passes through `escape`."""

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlprga import plots
from mlprga.evaluation import baselines, metrics
from mlprga.evaluation.holdout import Holdout

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1, td, p { overflow-wrap: anywhere; } h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dde5; }
.table { overflow: auto; max-height: 44rem; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid #e6ebf0; } td { min-width: 3rem; }
img { max-width: 100%; } pre { background: #f3f6f9; padding: 1rem; overflow-x: auto; } .lead { font-size: 1.2rem; }
.note { border-left: 4px solid #e0a030; background: #fdf7ea; padding: .5rem 1rem; }
"""


def winner_of(estimator: Any) -> dict[str, str]:
    """What was found, in words."""
    if not hasattr(estimator, "best_params_"):
        found = {
            "features": ", ".join(map(str, estimator.selected_features_)),
            "hidden_layer_sizes": estimator.hidden_layer_sizes_,
        }
        return {name: str(value) for name, value in found.items()}
    return {
        name: f"{value:.3g}" if isinstance(value, float) else str(value)
        for name, value in estimator.best_params_.items()
    }


def size_of(estimator: Any) -> str:
    if hasattr(estimator, "networks_"):
        return f"{estimator.n_connections_:,} weights in {len(estimator.networks_)} networks"
    size = f"{getattr(estimator, 'n_weights_', None) or estimator.n_connections_:,} weights"
    members = getattr(estimator, "ensemble_", None)
    count = 1 if members is None else len(members.drop(columns=["sharpness", "share"]).drop_duplicates())
    return size if members is None else f"{size}; the model averages the networks of {count} of the candidates"


def picture(draw: Callable[[Axes], Any], size: tuple[float, float] = (6.4, 4.0)) -> bytes:
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(file, format="png", dpi=130)
    return file.getvalue()


def _image(draw: Callable[[Axes], Any], description: str, size: tuple[float, float] = (6.4, 4.0)) -> str:
    data = base64.b64encode(picture(draw, size)).decode()
    return f'<p><img src="data:image/png;base64,{data}" alt="{description}" width="{int(100 * size[0])}"></p>'


def _table(table: pd.DataFrame, **options: Any) -> str:
    return f'<div class="table">{table.to_html(border=0, na_rep="", float_format=metrics.shown, **options)}</div>'


def _errors(held_out: Holdout) -> str:
    if held_out.confusion is None:
        return _image(lambda ax: plots.residuals(held_out.truth, held_out.predictions, ax), "Residuals")
    return _image(lambda ax: plots.confusion_matrix(held_out.confusion, ax), "Confusion matrix", (5.6, 4.8))


def _importances(rises: pd.Series) -> str:
    if rises.empty:
        return "<p>Not measured: there are too many columns.</p>"
    label = f"rise in {str(rises.name).replace('_', ' ')} on held-back rows when the column is shuffled"
    size = (6.4, 1.0 + 0.36 * min(len(rises), 15))
    return _image(
        lambda ax: plots.feature_importance(rises, ax, top=15).set_xlabel(label), "Importance of columns", size
    )


def page(
    title: str,
    summary: str,
    columns: pd.DataFrame,
    estimator: Any,
    held_out: Holdout,
    notes: list[str],
    model_path: str,
) -> str:
    positive = (
        ""
        if held_out.positive is None
        else f" Sensitivity, specificity and F1 are for the class {held_out.positive!r}."
    )
    lacking = [name for name in baselines.like(estimator) if name not in held_out.scores.index]
    too_slow = f" The time limit left no room for {' or '.join(lacking)}." if lacking else ""
    usage = f"import mlprga\n\nmodel = mlprga.load({model_path!r})\nmodel.predict(new_rows)  # a DataFrame"
    sections = {
        "Beside plain models": _table(held_out.scores.rename(columns=lambda name: name.replace("_", " ")))
        + f"<p>All on the same held-back rows.{escape(positive)}{too_slow} "
        + "The saved model then learnt from every row.</p>",
        "Where it errs": _errors(held_out),
        "Which columns matter": _importances(held_out.importances),
        "The winner": _table(pd.Series(winner_of(estimator) | {"size": size_of(estimator)}).to_frame(), header=False),
        "The search": "<p>These scores chose the winner, so they overstate how it does on new rows.</p>"
        + _image(lambda ax: plots.convergence(estimator, ax), "Convergence")
        + _image(lambda ax: plots.accuracy_against_size(estimator, ax), "Score against size"),
        "How the data was read": _table(columns, index=False),
        "Using the model": f"<pre>{escape(usage)}</pre>",
    }
    body = "".join(f'<p class="note">{escape(note)}</p>\n' for note in notes)
    body += "".join(f"<h2>{heading}</h2>\n{content}\n" for heading, content in sections.items())
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n<h1>{escape(title)}</h1>\n<p>{escape(summary)}</p>\n"
        f'<p class="lead">{escape(held_out.sentence())}</p>\n{body}</html>\n'
    )
