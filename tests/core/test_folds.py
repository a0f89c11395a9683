import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from fastclf._core.folds import make_folds, shuffler


def listed(folds):
    return [(train.tolist(), validation.tolist()) for train, validation in folds]


@given(
    sizes=st.lists(st.integers(6, 20), min_size=1, max_size=5),
    count=st.integers(2, 6),
    seed=st.none() | st.integers(0, 99),
    stratify=st.booleans(),
)
def test_a_count_splits_as_scikit_learn_does(sizes, count, seed, stratify):
    y = np.random.default_rng(count).permutation(np.repeat(list("edcba")[: len(sizes)], sizes))
    theirs = (StratifiedKFold if stratify else KFold)(count, shuffle=seed is not None, random_state=seed)
    ours = make_folds(count, y, y, stratify=stratify, shuffle=None if seed is None else shuffler(seed))
    assert len(ours) == count
    assert listed(ours) == listed(theirs.split(y, y))


def test_several_outputs_are_not_stratified():
    y = np.arange(20).reshape(10, 2) % 3
    assert listed(make_folds(None, y, y, stratify=True)) == listed(KFold().split(y))


def test_a_rare_class_warns():
    y = np.array([0] * 9 + [1] * 2)
    with pytest.warns(UserWarning, match="only 2 members"):
        assert len(make_folds(3, y, y, stratify=True)) == 3


def test_leave_one_out_is_made_lazily():
    y = np.zeros(200_000)
    folds = make_folds("loo", y, y, stratify=False)
    train, validation = next(iter(folds))
    assert (len(folds), len(train), validation.tolist()) == (200_000, 199_999, [0])


@pytest.mark.parametrize("splitter", [LeaveOneOut(), LeaveOneGroupOut(), TimeSeriesSplit(1999)], ids=repr)
def test_many_folds_from_a_splitter_take_memory_in_proportion_to_the_rows(splitter):
    y = np.zeros(2000)
    groups = np.arange(2000) % 1000 if isinstance(splitter, LeaveOneGroupOut) else None
    tracemalloc.start()
    try:
        folds = make_folds(splitter, y, y, stratify=False, groups=groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1500 * len(y)  # whole lists of rows would take 8,000 to 16,000 bytes for each
    for ours, theirs in zip(folds, splitter.split(y, y, groups), strict=True):
        assert all(map(np.array_equal, ours, theirs))


@given(sizes=st.lists(st.integers(1, 40), max_size=4), share=st.floats(0.01, 0.5))
def test_a_hold_out_takes_each_class_in_proportion(sizes, share):
    sizes = np.array([30, *sizes])
    y = np.repeat(np.arange(len(sizes)), sizes)
    [(train, validation)] = make_folds(share, y, y, stratify=True, shuffle=shuffler(0))
    assert sorted([*train, *validation]) == list(range(len(y)))
    assert -1e-6 <= len(validation) - share * len(y) < 1
    assert set(y[train]) == set(y)
    held = np.bincount(y[validation], minlength=len(sizes))
    assert np.abs(held - sizes * len(validation) / len(y)).max() < 1 + (sizes == 1).sum()


def test_an_unshuffled_hold_out_is_the_last_rows():
    y = np.arange(30.0)
    assert listed(make_folds(0.1, y, y, stratify=False)) == [(list(range(27)), [27, 28, 29])]


def test_splitters_and_pairs():
    y, groups = np.arange(12.0), np.arange(12) // 4
    splitter = ShuffleSplit(3, test_size=2, random_state=0)
    assert listed(make_folds(splitter, y, y, stratify=False)) == listed(splitter.split(y))
    by_group = make_folds(GroupKFold(3), y, y, stratify=False, groups=groups)
    assert [len(set(groups[fold.validation])) for fold in by_group] == [1, 1, 1]
    pairs = iter([(y < 2, [-1, 5])])
    assert listed(make_folds(pairs, y, y, stratify=False)) == [([0, 1], [11, 5])]


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "at least 2"),
        (True, "at least 2"),
        (7, "n_samples=6"),
        (4, "every class"),
        (1.0, r"range \(0, 1\)"),
        (0.9, "too few rows"),
        ("five", "number of folds"),
        (object(), "number of folds"),
        ([], "no folds"),
        ([1, 2], "not a pair"),
        ([([0], [])], "validation rows of fold 0 are empty"),
        ([([0.5], [1])], "row numbers"),
        ([([0], [6])], "X has 6 rows"),
    ],
)
def test_bad_cv_is_refused(cv, message):
    y = np.arange(6) % 2
    with pytest.raises(ValueError, match=message):
        make_folds(cv, y, y, stratify=True)
