"""A score as people know it. Searches maximise, so inside them a loss is negative; nobody should have to read that."""

from typing import Any, NamedTuple

_USUAL_NAMES = {
    "root_mean_squared_error": "RMSE",
    "mean_absolute_error": "MAE",
    "r2": "R²",
    "roc_auc": "AUC",
    "f1": "F1",
}


class ScoreName(NamedTuple):
    name: str = "score"
    sign: int = 1  # that a score is multiplied by to show it

    @classmethod
    def of(cls, scoring: Any) -> "ScoreName":
        """Of one of scikit-learn's names, or of what `make_scorer` made. A function of one's own gives a "score"."""
        if isinstance(scoring, str):
            name, sign = scoring.removeprefix("neg_"), -1 if scoring.startswith("neg_") else 1
        elif hasattr(scoring, "_score_func"):
            name, sign = (
                getattr(scoring._score_func, "__name__", "score").removesuffix("_score"),
                scoring._sign,
            )
        else:
            return cls()
        return cls(_USUAL_NAMES.get(name, name.replace("_", " ")), sign)

    def describe(self, score: float) -> str:
        value = self.sign * score + 0.0
        return (
            f"{self.name} {value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{self.name} {value:.4g}"
        )


FITNESS = ScoreName(
    "fitness", -1
)  # of evolved weights: the loss on the training rows, plus the size's penalty
