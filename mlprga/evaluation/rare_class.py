"""What to say of a rare class, where always giving the usual answer has a high accuracy."""

import numpy as np
import pandas as pd

from mlprga.evaluation.metrics import Classification, ModelAnswers, Task, share_in_words

_USUAL_SHARE = 0.8  # if one class has more of the rows than this, the others are rare


def has_rare_class(task: Task) -> bool:
    return isinstance(task, Classification) and _shares(task).max() > _USUAL_SHARE


def about_accuracy(task: Classification, accuracy: float, rows: np.ndarray) -> str:
    """Set the `accuracy` on these rows beside that of always answering the commonest class."""
    usual = _shares(task).argmax()
    share = np.average(task.targets[rows] == usual, weights=task.weights[rows])
    return (
        f"Accuracy says little here: {accuracy:.1%}, "
        f"where always answering {task.labels[usual]!r} gets {share:.1%}."
    )


def useful_threshold(task: Classification, rows: np.ndarray, answers: ModelAnswers) -> float | None:
    """Return the threshold that would have the best F1 if the probabilities were true.

    It does not look at the rows' classes, so they can still say fairly what it catches. It is None
    unless there are two classes, of which the positive one is rare.
    """
    positive = task.scored_classes[0]
    if len(task.classes) > 2 or not has_rare_class(task) or _shares(task).argmax() == positive:
        return None
    order = np.argsort(-answers.probabilities[:, positive])
    probabilities = answers.probabilities[order, positive]
    weights = task.weights[rows][order]
    found = np.cumsum(weights * probabilities)
    if not found[-1]:
        return None
    # The best threshold is half of the F1 that it reaches (Lipton, Elkan and Naryanaswamy, 2014).
    return float(f"{np.max(found / (np.cumsum(weights) + found[-1])):.2g}")


def about_threshold(
    task: Classification, rows: np.ndarray, answers: ModelAnswers, threshold: float
) -> str:
    """Say what calling a row positive from this probability on would catch."""
    (positive,) = task.scored_classes
    weights = task.weights[rows]
    is_weighted = bool((weights != 1).any())
    is_positive = task.targets[rows] == positive
    is_called = answers.probabilities[:, positive] >= threshold
    n_found = weights[is_positive & is_called].sum()
    n_called = weights[is_called].sum()
    of_class = f"of the {task.positive!r} rows"
    return (
        f"A threshold of {threshold:g} would flag {n_called / weights.sum():.1%} of the rows, "
        f"and catch {share_in_words(n_found, weights[is_positive].sum(), of_class, is_weighted)}; "
        f"{n_found / (n_called or 1):.0%} of its alarms would be right."
    )


def auc_influences(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return how far each row moves the AUC. The squares add up to DeLong's variance of it."""
    ranks = pd.factorize(scores, sort=True)[0]

    def share_below(among: np.ndarray) -> np.ndarray:
        at_rank = np.bincount(ranks, weights * among) / weights[among].sum()
        return (at_rank.cumsum() - at_rank / 2)[ranks]  # a tie counts as half

    in_order = np.where(is_positive, share_below(~is_positive), 1 - share_below(is_positive))
    auc = np.average(in_order, weights=weights * is_positive)
    of_class = np.where(is_positive, weights[is_positive].sum(), weights[~is_positive].sum())
    return weights * (in_order - auc) / of_class


def _shares(task: Classification) -> np.ndarray:
    return np.bincount(task.targets, task.weights) / task.weights.sum()
