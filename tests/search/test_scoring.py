import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, make_scorer, recall_score

from mlprga.search.scoring import Scorer

SCORES = [
    "accuracy",
    "balanced_accuracy",
    "neg_log_loss",
    "f1",
    "roc_auc",
    "average_precision",
    "neg_brier_score",
    "matthews_corrcoef",
    make_scorer(recall_score, pos_label=1),
]


@pytest.mark.parametrize("labels", [[0, 1], [1, 2], [-1, 1]])
@pytest.mark.parametrize("scoring", SCORES)
def test_equals_the_scorer_on_a_real_classifier(scoring, labels):
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 2))
    classes = np.array(labels)
    weights = random.uniform(0.5, 2, 80)
    targets = (X[:, 0] + random.normal(size=80) > 0.5).astype(int)
    model = LogisticRegression().fit(X, classes[targets])
    try:
        expected = get_scorer(scoring)(model, X, classes[targets], sample_weight=weights)
    except ValueError:
        with pytest.raises(ValueError, match="cannot score these rows"):
            Scorer(scoring, classes, targets, weights).checked()
    else:
        scorer = Scorer(scoring, classes, targets, weights)
        assert scorer(model.predict_proba(X), class_factors=np.ones(2)) == pytest.approx(expected)


def test_with_text_labels_the_later_class_is_positive():
    scorer = Scorer("recall", np.array(["no", "yes"]), np.array([0, 1, 1]), np.ones(3))
    assert scorer(np.array([[1.0, 0], [1, 0], [0, 1]])) == 0.5
