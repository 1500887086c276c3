from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score

from mlprga import EvolvedMLPClassifier, EvolvedStackingClassifier, MLPRGAClassifier, plots

HISTORY = pd.DataFrame(
    {
        "generation": [0, 0, 1, 1, 2, 2],
        "score": [0.5, 0.7, 0.6, np.nan, 0.9, 0.8],
        "n_weights": [10, 30, 40, 5, 50, 20],
        "$kind_$": ["a", "$b_$", "a", "a", "$b_$", "a"],
    }
)
SHORT = {"population_size": 3, "n_generations": 1, "random_state": 0, "verbose": 0}


def drawn(plot, *arguments):
    """Draw on new axes and return them, having checked that Matplotlib's style is as it was."""
    style = matplotlib.rcParams.copy()
    figure = Figure(layout="constrained")
    ax = figure.subplots()
    assert plot(*arguments, ax) is ax
    figure.draw_without_rendering()  # text that was taken for mathematics fails here
    assert matplotlib.rcParams.copy() == style
    return ax


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_xydata().tolist()


def test_convergence_never_falls():
    assert line(drawn(plots.convergence, HISTORY), "best so far") == [[0, 0.7], [1, 0.7], [2, 0.9]]


def test_the_front_leaves_out_what_a_smaller_network_beats():
    ax = drawn(plots.accuracy_against_size, HISTORY)
    assert line(ax, "best at each size") == [[10, 0.5], [20, 0.8], [50, 0.9]]


def test_the_front_leaves_out_a_trial_that_was_stopped_and_says_so():
    ax = drawn(plots.accuracy_against_size, HISTORY.assign(stopped=HISTORY["n_weights"] == 20))
    front = line(ax, "best at each size, of those run in full")
    assert front == [[10, 0.5], [30, 0.7], [50, 0.9]]


def test_medians_by_hyperparameter():
    ax = drawn(plots.hyperparameter_effect, HISTORY, "$kind_$")
    assert line(ax, "median") == [[0, 0.8], [1, 0.6]]
    with pytest.raises(ValueError, match="no column 'alpha'"):
        plots.hyperparameter_effect(HISTORY, "alpha")


def test_long_names_leave_room_for_the_bars():
    importances = pd.Series([0.2, 0.9], ["$a_$", "a very long name " * 9 + "that ends so"])
    ax = drawn(plots.feature_importance, importances)
    assert [bar.get_width() for bar in ax.patches] == [0.9, 0.2]
    assert ax.get_position().width > 0.5
    assert ax.get_yticklabels()[0].get_text().endswith("so")


def test_confusion_counts():
    ax = drawn(plots.confusion_matrix, pd.DataFrame([[5, 1], [2, 7]], ["$a_$", "b"], ["$a_$", "b"]))
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "5", (1, 0): "1", (0, 1): "2", (1, 1): "7"}


@pytest.mark.parametrize(
    "kind", [MLPRGAClassifier, EvolvedMLPClassifier, EvolvedStackingClassifier]
)
def test_every_estimator_can_be_drawn(people, kind):
    fitted = kind(**SHORT).fit(*people)
    names, kernels = fitted.wiring()
    assert len(names) == len(kernels[0])
    assert len(drawn(plots.network, fitted).get_xticks()) == len(kernels) + 1
    assert drawn(plots.convergence, fitted).has_data()


def test_a_loss_is_drawn_with_its_name_and_its_own_sign():
    history = HISTORY.assign(score=-HISTORY["score"])
    ax = drawn(plots.convergence, SimpleNamespace(history_=history, scoring_="neg_log_loss"))
    assert line(ax, "best so far") == [[0, 0.5], [1, 0.5], [2, 0.5]]
    assert ax.get_ylabel().startswith("log loss")


def test_curves_are_scikit_learns():
    random = np.random.default_rng(0)
    probabilities = random.random(4000)
    truth = random.random(4000) < probabilities**2
    label = f"model, AUC {roc_auc_score(truth, probabilities):.3f}"
    assert line(drawn(plots.roc_curve, truth, probabilities), label)[-1] == [1, 1]
    label = f"model, average {average_precision_score(truth, probabilities):.3f}"
    ax = drawn(plots.precision_recall_curve, truth, probabilities)
    assert line(ax, label)[0] == [1, truth.mean()]
    ax = drawn(plots.calibration_curve, truth, probabilities)
    predicted, observed = np.transpose(line(ax, "model"))
    np.testing.assert_allclose(observed, predicted**2, atol=0.06)


@pytest.mark.parametrize("as_array", [False, True])
def test_an_explanation_leads_from_the_base_value_to_the_prediction(people, as_array):
    X, y = people
    X = X[["height", "children"]].astype(float).to_numpy() if as_array else X
    fitted = MLPRGAClassifier(**SHORT).fit(X, y)
    first, *_, last = drawn(plots.explanation, fitted, X[0] if as_array else X.iloc[0]).patches
    assert first.get_x() + first.get_width() == pytest.approx(fitted.predict_proba(X[:1])[0, 1])
    assert last.get_x() == pytest.approx(fitted.explain(X[:1]).attrs["base_value"])
    assert drawn(plots.feature_importance, fitted).has_data()


def test_a_layer_of_just_two_weights_can_be_drawn():
    kernels = [np.array([[1.0], [-1.0]]), np.array([[2.0]])]
    tiny = SimpleNamespace(wiring=lambda: (["a", "b"], kernels))
    assert [len(each.get_segments()) for each in plots.network(tiny).collections[:2]] == [2, 1]
