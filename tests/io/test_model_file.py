import contextlib
import hashlib
import io
import json
import pickle

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

import fastclf
from fastclf._io.model_file import ESTIMATORS
from tests.files.examples import (
    ALL_EXAMPLES,
    EXAMPLES,
    FOLDER,
    GROUPED_EXAMPLES,
    MESSY_EXAMPLES,
    QUERIES,
    TWO_CLASSES,
    X,
    answers,
    fitted,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastclf"


def through_a_file(model, path):
    fastclf.save(model, path)
    return fastclf.load(path)


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_pickle(model, _):
    return pickle.loads(pickle.dumps(model))


def public_attributes(model):
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


def parts(content):
    _, header, arrays = content[:-32].split(b"\n", 2)
    return json.loads(header), arrays


def sealed(header, arrays, version=3):
    """A file with a valid checksum, put together as the documentation says."""
    content = f"fastclf model {version}\n{json.dumps(header)}\n".encode() + arrays
    return content + hashlib.sha256(content).digest()


def test_every_estimator_has_an_example():
    public = {name for name in fastclf.__all__ if hasattr(getattr(fastclf, name), "fit")}
    assert EXAMPLES.keys() == public == ESTIMATORS.keys() - GROUPED_EXAMPLES.keys()


@pytest.mark.parametrize("carry", [through_a_file, through_joblib, through_pickle])
@pytest.mark.parametrize("name", ALL_EXAMPLES)
def test_a_model_comes_back_the_same(path, name, carry):
    model = fitted(name)
    copy = carry(model, path)
    assert (type(copy), answers(copy)) == (type(model), answers(model))
    expected = public_attributes(model)
    if name == "KNeighborsRegressor-groups":  # the names of removed rows are not saved
        expected["ids_"] = np.where(np.isin(np.arange(len(model.ids_)), model.rows_), model.ids_, "")
    np.testing.assert_equal(public_attributes(copy), expected)


def assert_same(found, expected):
    if np.asarray(expected).dtype.kind == "f":  # a linear model's last bits depend on the processor
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
    else:
        assert found == expected


def assert_answers(model, expected):
    found = answers(model)
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        assert_same(found[method], values)


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        *((FOLDER, name) for name in EXAMPLES),
        *((FOLDER.with_name("version-2"), name) for name in EXAMPLES | MESSY_EXAMPLES),
        *((FOLDER.with_name("version-3"), name) for name in ALL_EXAMPLES),
    ],
)
def test_an_earlier_file_gives_the_answers_that_it_gave(folder, name):
    assert_answers(
        fastclf.load(folder / f"{name}.fastclf"), json.loads((folder / f"{name}.json").read_text())
    )


def unpickled(version, name):
    return pickle.loads((FOLDER.with_name(f"pickles-version-{version}") / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_pickles_give_the_answers_that_they_gave(path, version):
    for model, expected in unpickled(version, "models").values():
        assert_answers(model, expected)
        assert_answers(through_a_file(model, path), expected)
    pick, arguments = unpickled(version, "picker")
    assert pick(np.array([[1.0, 2.0]]), **arguments).tolist() == [[1]]


def test_version_2_pickles_keep_what_their_fit_was_given(path):
    for name, (pickled, expected, predictions) in unpickled(2, "fits").items():
        for model in (pickled, through_a_file(pickled, path)):
            offset = {"offset": np.zeros(len(QUERIES))} if name == "offset" else {}
            assert_same(model.predict(QUERIES, **offset).tolist(), predictions)
            for attribute in expected.keys() - {"std_err"}:
                assert getattr(model, attribute).tolist() == expected[attribute]
            if "std_err" in expected:
                assert_same(np.nan_to_num(model.summary().std_err, nan=-1), expected["std_err"])


def test_version_2_pickles_find_the_neighbors_that_they_found():
    for name, (model, queries, expected) in unpickled(2, "searches").items():
        rows = X[["dose", "age"]][::6] if name == "dropped" else queries
        np.testing.assert_array_equal(model.kneighbors(rows), expected)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pickle_names_no_private_module(name):
    assert b"fastclf._" not in pickle.dumps(fitted(name))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([2**63 + 1, 3], np.uint64),
        np.array([1, 2], ">i2"),
        np.array(["$", "é\n"], object),
        np.array([b"a", b"bc"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
@pytest.mark.parametrize(
    "rows", [np.eye(2, dtype=np.float32), sparse.csr_array(np.eye(2))], ids=["dense", "sparse"]
)
def test_labels_keep_their_type(path, rows, labels):
    model = fastclf.KNeighborsClassifier(np.int8(1)).fit(rows, labels)
    np.testing.assert_array_equal(through_a_file(model, path).predict(rows), model.predict(rows), strict=True)


def test_the_same_model_gives_the_same_bytes(path):
    fastclf.save(fitted("KNeighborsClassifier"), path)
    first = path.read_bytes()
    model = fastclf.load(path)
    model.predict(QUERIES)
    fastclf.save(model, path)
    assert path.read_bytes() == first


def test_what_cannot_be_saved_is_refused_and_loses_nothing(path):
    class Subclass(fastclf.Ridge):
        pass

    path.write_text("earlier")
    for model, error, message in [
        (fastclf.KNeighborsClassifier(weights=np.ones_like).fit(X, TWO_CLASSES), ValueError, "'weights'"),
        (fastclf.KNeighborsClassifierCV(cv=KFold(2)).fit(X, TWO_CLASSES), ValueError, "'cv'.* KFold"),
        (fastclf.Ridge(), fastclf.NotFittedError, "not fitted"),
        (Subclass().fit(X, X.age), TypeError, "own estimators"),
    ]:
        with pytest.raises(error, match=message):
            fastclf.save(model, path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("earlier", [path])


def test_every_cut_and_every_changed_byte_is_noticed(path):
    fastclf.save(fitted("Ridge"), path)
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(content[:at])
        with pytest.raises(ValueError, match="cut short"):
            fastclf.load(path)
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(ValueError, match="corrupt"):
            fastclf.load(path)


def test_other_files_are_not_taken_for_models(path):
    np.savez(archive := io.BytesIO(), x=[1])
    for content in (pickle.dumps(fitted("Ridge")), archive.getvalue(), b"age,ldl\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastclf model file"):
            fastclf.load(path)


def test_a_newer_model_says_so(path):
    model = fitted("Ridge")
    fastclf.save(model, path)
    header, arrays = parts(path.read_bytes())
    for content in (
        sealed(header, arrays, version=4),
        sealed(header | {"estimator": "save"}, arrays),
        sealed(header | {"parameters": {"predict": 1}}, arrays),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="newer fastclf"):
            fastclf.load(path)
    with pytest.raises(ValueError, match="newer fastclf"):
        fastclf.Ridge().__setstate__(model.__getstate__() | {"format": 4})


def edits(node):
    """Changes one field at a time, in place, and yields while the change stands."""
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        wrong = [None, "O", [], {}, -1]
        if type(value) is int:
            wrong += [0, value + 1, value - 1, 2**40]
        for node[key] in wrong:
            yield key, node[key]
        node[key] = value
        if isinstance(value, dict | list):
            yield from edits(value)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EXAMPLES | MESSY_EXAMPLES)
def test_an_edited_header_is_refused_or_gives_a_model_that_works(path, name):
    fastclf.save(fitted(name), path)
    header, arrays = parts(path.read_bytes())
    n_refused = 0
    for edit in edits(header["fitted"]):
        path.write_bytes(sealed(header, arrays))
        try:
            model = fastclf.load(path)
        except ValueError as error:
            assert "inconsistent" in str(error), edit
            n_refused += 1
            continue
        with contextlib.suppress(ValueError, TypeError):  # a column may have another name or kind now
            answers(model)
    assert n_refused > 100


@pytest.mark.parametrize("unknown", ["raise", "average"])
@pytest.mark.parametrize(
    "estimator", [fastclf.LogisticRegression, fastclf.Ridge, fastclf.KNeighborsRegressor]
)
def test_no_file_or_pickle_holds_a_pooled_level(path, estimator, unknown):
    addresses = [f"person{row}@example.org" for row in range(300)] + ["shared"] * 100
    rows, y = {"address": addresses}, np.arange(400) % 2
    model = estimator(min_level_count=20, unknown=unknown).fit(rows, y)
    fastclf.save(model, path)
    for content in (path.read_bytes(), pickle.dumps(model)):
        assert b"shared" in content
        assert b"example.org" not in content and "example".encode("utf-32-le") not in content
    assert fastclf.load(path).predict(rows).tolist() == model.predict(rows).tolist()
