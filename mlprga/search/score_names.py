"""Showing a score as people know it.

Searches maximise, so inside them a loss is negative. Nobody should have to read that.
"""

from typing import Any, NamedTuple

_USUAL_NAMES = {
    "root_mean_squared_error": "RMSE",
    "mean_absolute_error": "MAE",
    "mean_poisson_deviance": "Poisson deviance",
    "r2": "R²",
    "roc_auc": "AUC",
    "f1": "F1",
}


class ScoreName(NamedTuple):
    """What a score is called, and the sign that it is multiplied by to show it."""

    name: str = "score"
    sign: int = 1

    @classmethod
    def of(cls, scoring: Any) -> "ScoreName":
        """Name one of scikit-learn's scores, or a scorer that `make_scorer` made.

        Any other function gives just a "score".
        """
        if isinstance(scoring, str):
            name = scoring.removeprefix("neg_")
            sign = -1 if scoring.startswith("neg_") else 1
        elif hasattr(scoring, "_score_func"):
            name = getattr(scoring._score_func, "__name__", "score").removesuffix("_score")
            sign = scoring._sign
        else:
            return cls()
        return cls(_USUAL_NAMES.get(name, name.replace("_", " ")), sign)

    def describe(self, score: float) -> str:
        """Return a search's score as text, such as "RMSE 12,345" or "AUC 0.9312"."""
        value = self.sign * score + 0.0  # which turns -0.0 into 0.0
        layout = ",.0f" if 1e4 <= abs(value) < 1e12 else ".4g"
        return f"{self.name} {value:{layout}}"


# The score of evolved weights: the loss on the training rows, plus a penalty for the size.
FITNESS = ScoreName("fitness", -1)
