import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.splitting import k_folds

labels = st.lists(st.integers(0, 4), min_size=2, max_size=60).map(np.array)


@given(labels, st.integers(2, 10))
def test_every_row_is_held_out_once_and_every_class_is_spread_evenly(targets, n_folds):
    splits = k_folds(targets, n_folds, 0, Dependence())
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(targets)))
    assert (
        np.ptp([np.bincount(targets[test], minlength=5) for _, test in splits], axis=0).max() <= 1
    )


@given(labels, st.integers(2, 10), st.integers(2, 7))
def test_groups_stay_whole(targets, n_folds, n_groups):
    groups = np.arange(len(targets)) % n_groups
    for train, test in k_folds(targets, n_folds, 0, Dependence(groups)):
        assert len(train) + len(test) == len(targets)
        assert not set(groups[train]) & set(groups[test])
