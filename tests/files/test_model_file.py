import contextlib
import hashlib
import io
import json
import pickle

import joblib
import numpy as np
import pytest

import fastclf
from fastclf._files.model_file import _estimator_classes
from tests.files.examples import EXAMPLES, answers, fitted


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


def sealed(header, arrays, version=1):
    """A file with a valid checksum, put together as the documentation says."""
    content = f"fastclf model {version}\n{json.dumps(header)}\n".encode() + arrays
    return content + hashlib.sha256(content).digest()


def test_every_estimator_has_an_example():
    assert EXAMPLES.keys() == _estimator_classes().keys()


@pytest.mark.parametrize("carry", [through_a_file, through_joblib, through_pickle])
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_model_comes_back_the_same(path, name, carry):
    model = fitted(name)
    copy = carry(model, path)
    assert (type(copy), answers(copy)) == (type(model), answers(model))
    np.testing.assert_equal(public_attributes(copy), public_attributes(model))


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
        sealed(header, arrays, version=2),
        sealed(header | {"estimator": "save"}, arrays),
        sealed(header | {"parameters": {"predict": 1}}, arrays),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="newer fastclf"):
            fastclf.load(path)
    with pytest.raises(ValueError, match="newer fastclf"):
        fastclf.Ridge().__setstate__(model.__getstate__() | {"format": 2})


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
@pytest.mark.parametrize("name", EXAMPLES)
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
        with contextlib.suppress(ValueError):  # a column or a level may have another name now
            answers(model)
    assert n_refused > 100
