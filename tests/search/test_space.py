from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlprga import Choice, Integer, Real
from mlprga.networks.spec import check_setting
from mlprga.search.space import Space


def test_a_paper_chromosome_decoded_by_hand():
    # Sizes 5 + 0.3 × 10 = 8, -5 + 0.6 × 15 = 4, then -10 + 0.5 × 20 = 0, which shuts out the
    # last layer's 10.
    assert Space("paper").decode([0.3, 0.6, 0.5, 1.0, 0.5, 1.0, 0.0, 0.34]) == {
        "hidden_layer_sizes": (8, 4),
        "activation": "relu",
        "solver": "lbfgs",
        "alpha": 0.0001,
        "learning_rate": "invscaling",
    }


@given(st.lists(st.floats(0, 1), min_size=8, max_size=8))
def test_every_paper_chromosome_is_a_valid_network(genes):
    params = Space("paper").decode(genes)
    for name, value in params.items():
        check_setting(name, value)
    assert 5 <= params["hidden_layer_sizes"][0] <= 15


def test_integer_ends_get_a_full_share():
    assert Counter(map(Integer(2, 5).decode, (np.arange(400) + 0.5) / 400)) == dict.fromkeys(
        [2, 3, 4, 5], 100
    )


def test_a_log_scale_is_even_in_powers():
    assert [Real(1e-4, 1, log=True).decode(gene) for gene in (0, 0.25, 1)] == pytest.approx(
        [1e-4, 1e-3, 1]
    )


@pytest.mark.parametrize(
    ("layers", "n_genes", "largest"),
    [
        ([Integer(1, 3)] * 7, 7, (3,) * 7),
        ([16, Integer(0, 4)], 1, (16, 4)),
        (Choice([(8,), (16, 8)]), 1, (16, 8)),
        (Integer(2, 9), 1, (9,)),
        ((5, 5), 0, (5, 5)),
    ],
)
def test_ways_to_give_layers(layers, n_genes, largest):
    space = Space({"hidden_layer_sizes": layers, "solver": "adam"})
    assert len(space.bounds) == n_genes
    assert space.decode([1.0] * n_genes) == {"hidden_layer_sizes": largest, "solver": "adam"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: Space({"activaton": "relu"}),
            "Did you mean 'activation'.*hidden_layer_sizes, activation, solver",
        ),
        (
            lambda: Space({"activation": Choice("relu", "swoosh")}),
            "'activation' must be one of.*'swoosh'",
        ),
        (lambda: Space({"alpha": Real(-1, 1)}), "'alpha' must be a number of at least 0; got -1"),
        (lambda: Space({"learning_rate": Real(0.001, 0.1)}), "learning_rate_init"),
        (lambda: Space({"batch_size": Real(8, 64)}), "'batch_size' must be a whole number"),
        (lambda: Space({"solver": ["sgd", "adam"]}), r"Choice\(\['sgd', 'adam'\]\)"),
        (lambda: Space({"hidden_layer_sizes": [Integer(-4, 0)]}), "first layer"),
        (lambda: Space({"hidden_layer_sizes": [(8,), (16, 8)]}), "Choice of whole networks"),
        (lambda: Space("papers"), "'paper'"),
        (lambda: Real(2, 1), "low must not be above high"),
        (lambda: Real(0, 1, log=True), "log scale needs low above 0"),
        (lambda: Integer(0.5, 3), "whole numbers"),
        (lambda: Choice([]), "at least one"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
