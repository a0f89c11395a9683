"""Readers and writers share a model. Each call sees it before or after a change, and no change is lost."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastclf
from fastclf import KNeighborsClassifier, NearestNeighbors
from tests.neighbors.mirror import Mirror


@pytest.fixture(autouse=True)
def _threads_switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def while_writing(write, read, readers):
    """What each of the readers' calls returned."""
    is_done = threading.Event()

    def keep_reading():
        results = [read()]
        while not is_done.is_set():
            results.append(read())
        return results

    with ThreadPoolExecutor(readers) as pool:
        futures = [pool.submit(keep_reading) for _ in range(readers)]
        try:
            write()
        finally:
            is_done.set()
        return [result for future in futures for result in future.result()]


def test_new_labels_never_change_an_old_rows_prediction():
    X = np.arange(40.0)[:, None]
    model = KNeighborsClassifier(1).fit(X, 1000 + np.arange(40))

    def add_lower_labels():
        for label in range(60):
            model.partial_fit([[-1.0 - label]], [999 - label])

    for labels in while_writing(add_lower_labels, lambda: model.predict(X), 7):
        assert_array_equal(labels, 1000 + np.arange(40))


def test_writers_lose_no_row():
    values = np.arange(20_001.0)
    model = fastclf.KNeighborsRegressor(1).fit([[0.0]], [0.0], ids=[0.0])
    with ThreadPoolExecutor(4) as pool:
        parts = np.split(values[1:], 200)
        list(pool.map(lambda part: model.partial_fit(part[:, None], part, ids=part), parts))
    assert_array_equal(model.predict(values[:, None]), values)
    assert_array_equal(model.ids_[model.kneighbors(values[:, None])[1][:, 0]], values)


def test_a_file_or_pickle_made_during_a_change_is_whole(tmp_path):
    model = KNeighborsClassifier(1).fit([[0.0]], [0])

    def grow():
        for label in range(1, 80):
            model.partial_fit([[float(label)]], [label])

    def copies():
        fastclf.save(model, tmp_path / "model")
        return fastclf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))

    for pair in while_writing(grow, copies, 1):
        for copy in pair:
            assert_array_equal(copy.predict(copy.rows_[:, None]), copy.rows_)
            assert_array_equal(copy.classes_, copy.rows_)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("stored", "algorithm"), [(np.asarray, "auto"), (np.asarray, "kd_tree"), (sparse.csr_array, "auto")]
)
def test_each_answer_is_that_of_some_state_during_the_call(stored, algorithm, grouped):
    rng = np.random.default_rng(0)

    def draw(n):
        return rng.normal(size=(n, 4)), np.zeros(n), rng.integers(1 + 2 * grouped, size=n)

    def by(groups):
        return {"by": groups} if grouped else {}

    (X, y, groups), (Q, _, asked) = draw(400), draw(25)
    model = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(stored(X), **by(groups))
    states, changes = [Mirror.of(X, y, groups, "euclidean")], []
    for step in range(40):
        rows = draw(30) if step % 2 else rng.choice(states[-1].rows, 30, replace=False)
        states.append(states[-1].adding(*rows) if step % 2 else states[-1].removing(rows))
        changes.append(rows)
    expected, made = [state.kneighbors(Q, 3, asked) for state in states], [0]

    def write():
        for step, rows in enumerate(changes):
            model.partial_fit(stored(rows[0]), **by(rows[2])) if step % 2 else model.remove(rows)
            made[0] += 1

    def read():
        return made[0], model.kneighbors(stored(Q), **by(asked)), made[0]

    read()
    for first, found, last in while_writing(write, read, 3):
        assert any(np.array_equal(found, answer) for answer in expected[first : last + 2])
    assert_array_equal(read()[1], expected[-1])
