"""`save` and `load`. docs/model-files.md specifies the format:

fastclf model <version>\\n  |  one line of JSON  |  the bytes of the arrays  |  SHA-256 of all before it
"""

import hashlib
import json
import math
import os
import re
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastclf._core.estimator import snapshot
from fastclf._core.migrations import fitted_of
from fastclf._core.parameters import check_flag
from fastclf._core.state import State, check_version
from fastclf._data.model import Estimator
from fastclf._linear.least_squares.regression import LinearRegression
from fastclf._linear.least_squares.ridge import Ridge, RidgeClassifier
from fastclf._linear.least_squares.ridge_cv import RidgeCV
from fastclf._linear.logistic.estimator import LogisticRegression
from fastclf._linear.logistic.estimator_cv import LogisticRegressionCV
from fastclf._linear.many.groups import GroupedClassifier, GroupedRegressor
from fastclf._neighbors.base import NeighborsModel
from fastclf._neighbors.cross_validation import KNeighborsClassifierCV, KNeighborsRegressorCV
from fastclf._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from fastclf._neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors
from fastclf.kernels._runtime.compile import Array

from .atomic import replacing

ESTIMATORS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        *(NearestNeighbors, KNeighborsTransformer, KNeighborsClassifier, KNeighborsRegressor),
        *(KNeighborsClassifierCV, KNeighborsRegressorCV, LogisticRegression, LogisticRegressionCV),
        *(LinearRegression, Ridge, RidgeCV, RidgeClassifier, GroupedClassifier, GroupedRegressor),
    )
}
MAGIC = b"fastclf model "
CHECKSUM_BYTES = hashlib.sha256().digest_size
CHUNK_BYTES = 1 << 20
ALIGNMENT = 64  # of each array in the file, so that a mapped one starts on a cache line
TAG = "$"  # the key that marks a JSON object as a value that JSON lacks
# The same on every processor, which long doubles are not.
ARRAY_TYPES = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d*|<[mM]8\[\w+\]")


class SavedModel(NamedTuple):
    """A model, and what the command line keeps beside it."""

    model: Any
    target: str | None  # the name of the column that it predicts


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file that holds only data.

    The file takes its name only when it is whole, so a failure leaves an earlier file as it was.

    Parameters
    ----------
    model : estimator
        Any of fastclf's. A parameter that is code, such as callable `weights`, raises a ValueError.
    path : str or path
        By convention it ends in ``.fastclf``.

    Examples
    --------
    >>> import fastclf, pathlib, tempfile
    >>> model = fastclf.LogisticRegression().fit([[0.0], [1.0]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastclf.save(model, pathlib.Path(folder, "answers.fastclf"))
    ...     fastclf.load(pathlib.Path(folder, "answers.fastclf")).predict([[0.9]]).tolist()
    ['yes']
    """
    if type(model) not in ESTIMATORS.values():
        raise TypeError(
            f"save(model, path) takes one of fastclf's own estimators, not {type(model)}. "
            "Use pickle or joblib for pipelines and subclasses."
        )
    model._require_fitted()
    with replacing(path) as file:
        write_model(file, model)


def write_model(file: BinaryIO, model: Estimator, target: str | None = None) -> None:
    """See `SavedModel`."""
    model = snapshot(model)
    state, packer = model.__getstate__(), _Packer()
    parameters = model.get_params().items()
    header = {
        "estimator": type(model).__name__,
        "target": target,
        "parameters": {key: packer.pack(value, f"parameter {key!r}") for key, value in parameters},
        "fitted": {key: packer.pack(value, f"fitted {key!r}") for key, value in state["fitted"].items()},
    }
    lines = MAGIC + f"{state['format']}\n{json.dumps(header, allow_nan=False)}".encode()
    lines += b" " * (-(len(lines) + 1) % ALIGNMENT) + b"\n"
    digest = hashlib.sha256()
    for part in (lines, *packer.buffers):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read an estimator that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    mmap : bool
        Whether to map a neighbours model's training rows from the file, so that processes share them. The
        file may then be replaced, as `save` does, but not written to.

    Returns
    -------
    estimator
        It holds the same numbers as the one that was saved, and on the same kind of processor predicts the
        same bits. On another, a linear or logistic model's last bits can differ, as some lack fused
        multiply-add.

    Raises
    ------
    ValueError
        If the file is no model file, or is cut short, corrupt, inconsistent or from a newer fastclf.

    Examples
    --------
    >>> import fastclf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.fastclf")
    ...     fastclf.save(fastclf.Ridge(alpha=2.0).fit([[0], [1], [5]], [0, 2, 10]), path)
    ...     fastclf.load(path)
    Ridge(alpha=2.0)
    """
    return read_model(path, check_flag("mmap", mmap)).model


def read_model(path: str | os.PathLike[str], mmap: bool = False) -> SavedModel:
    with open(path, "rb") as file:
        try:
            return _parse(file, mmap)
        except ValueError as error:
            raise ValueError(f"Cannot load {os.fspath(path)}. {error}") from None


def _parse(file: BinaryIO, mmap: bool) -> SavedModel:
    version = _read_version(file)
    end = _verify_checksum(file)
    check_version(version)  # only now, since a changed digit is no newer format
    line = file.readline()
    try:
        is_mapped = mmap and issubclass(ESTIMATORS.get(json.loads(line)["estimator"], object), NeighborsModel)
        header = State(json.loads(line, object_hook=_Unpacker(file, end, is_mapped).unpack))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"The saved model is inconsistent: its header is malformed ({error}).") from None
    name = header.value("estimator", str)
    cls = ESTIMATORS.get(name)
    if cls is None:
        raise ValueError(f"It holds an unknown estimator, {name!r}, and may come from a newer fastclf.")
    parameters = header.value("parameters", dict)
    for unknown in parameters.keys() - cls().get_params().keys():
        raise ValueError(
            f"It gives {name} the unknown parameter {unknown!r}, and may come from a newer fastclf."
        )
    model = object.__new__(cls)
    model.__setstate__({"format": version, "parameters": parameters, "fitted": fitted_of(header, version)})
    return SavedModel(model, header.value("target", str) if header.has("target") else None)


def _read_version(file: BinaryIO) -> int:
    line = file.readline(len(MAGIC) + 20)
    if not MAGIC.startswith(line[: len(MAGIC)]):
        raise ValueError("It is not a fastclf model file, or its first line is corrupt.")
    digits = line[len(MAGIC) :].removesuffix(b"\n")
    if not digits.isdigit():
        raise ValueError("The file is cut short or corrupt: it has no format version.")
    return int(digits)


def _verify_checksum(file: BinaryIO) -> int:
    """Where the checksum starts. The file is left at the position that it had."""
    position, end = file.tell(), file.seek(0, os.SEEK_END) - CHECKSUM_BYTES
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, end, CHUNK_BYTES):
        digest.update(file.read(min(CHUNK_BYTES, end - start)))
    if file.read() != digest.digest():
        raise ValueError("The file is cut short or corrupt: its checksum does not match its contents.")
    file.seek(position)
    return end


class _Packer:
    """Turns values into what JSON can hold, and sets the bytes of arrays aside."""

    def __init__(self) -> None:
        self.buffers: list[Any] = []

    def pack(self, value: Any, owner: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {TAG: "float", "text": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list):
            return [self.pack(item, owner) for item in value]
        if isinstance(value, tuple):
            return {TAG: "tuple", "items": self.pack(list(value), owner)}
        if isinstance(value, range):
            return {TAG: "range", "items": [value.start, value.stop, value.step]}
        if isinstance(value, dict):
            if all(isinstance(key, str) and key != TAG for key in value):
                return {key: self.pack(item, owner) for key, item in value.items()}
            return {TAG: "dict", "items": self.pack([list(pair) for pair in value.items()], owner)}
        if isinstance(value, np.ndarray):
            return self._pack_array(value, owner)
        raise ValueError(
            f"The {owner} cannot be saved: it holds a {type(value).__name__}, and a model file holds only "
            "numbers and text, never code. Replace it with a plain value, or use pickle."
        )

    def _pack_array(self, array: Array, owner: str) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            return {TAG: "objects", "shape": array.shape, "items": self.pack(array.ravel().tolist(), owner)}
        dtype = array.dtype.newbyteorder("<")
        if not ARRAY_TYPES.fullmatch(dtype.str):
            raise ValueError(f"The {owner} cannot be saved: a model file cannot hold {array.dtype}.")
        self.buffers.append(bytes(-sum(map(len, self.buffers)) % ALIGNMENT))
        offset = sum(map(len, self.buffers))
        self.buffers.append(np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8))
        return {TAG: "array", "dtype": dtype.str, "shape": array.shape, "offset": offset}


class _Unpacker:
    """The inverse of `_Packer`, for a file whose arrays lie between its position and `end`."""

    def __init__(self, file: BinaryIO, end: int, is_mapped: bool) -> None:
        self._file, self._start, self._end = file, file.tell(), end
        self._mapped = np.memmap(file, mode="r") if is_mapped else None

    def unpack(self, fields: dict[str, Any]) -> Any:
        match fields.get(TAG):
            case None:
                return fields
            case "float":
                return float(fields["text"])
            case "tuple":
                return tuple(fields["items"])
            case "range":
                return range(*fields["items"])
            case "dict":
                return dict(fields["items"])
            case "objects":
                return np.fromiter(fields["items"], object).reshape(fields["shape"])
            case "array":
                return self._read_array(fields["dtype"], fields["shape"], fields["offset"])
        raise ValueError(f"{fields[TAG]!r} is no kind of value")

    def _read_array(self, dtype: str, shape: list[int], offset: int) -> Array:
        if not ARRAY_TYPES.fullmatch(dtype):
            raise ValueError(f"{dtype!r} is no type of array")
        if not all(type(number) is int and number >= 0 for number in (offset, *shape)):
            raise ValueError(f"an array has the shape {shape} and the offset {offset}")
        count = math.prod(shape)
        if self._start + offset + count * np.dtype(dtype).itemsize > self._end:
            raise ValueError("an array reaches past the end of the file")
        if self._mapped is not None:
            return np.frombuffer(self._mapped, dtype, count, self._start + offset).reshape(shape)
        self._file.seek(self._start + offset)
        return np.fromfile(self._file, dtype, count).reshape(shape)
