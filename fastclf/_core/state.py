"""The logical state of a fitted model: what model files and pickles carry.

A state is a tree of dicts with string keys and lists, whose leaves are None, booleans, numbers, strings
and arrays. Arrays hold numbers, dates or text; those of dtype object hold only plain leaves. A state may
come from a damaged file, so it is read back through `State`, which checks every field.
"""

from typing import Any

import numpy as np

from fastclf.kernels._runtime.compile import Array

FORMAT_VERSION = 3


def check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"The saved model is corrupt: {version!r} is not a format version.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The model was saved by a newer fastclf, in format {version}; this one reads formats up to "
            f"{FORMAT_VERSION}. Upgrade fastclf to open it."
        )


class State:
    """One dict of a state. A missing or unfit field raises a ValueError that names it."""

    def __init__(self, fields: Any, path: str = "model") -> None:
        self.fields, self._path = fields, path
        self.require(isinstance(fields, dict), "is not a group of fields")

    def require(self, holds: Any, complaint: str) -> None:
        if not holds:
            raise ValueError(f"The saved model is inconsistent: {self._path} {complaint}.")

    def has(self, name: str) -> bool:
        """Whether an optional field is there and is not None."""
        return self.fields.get(name) is not None

    def value(self, name: str, *kinds: type) -> Any:
        self.require(name in self.fields, f"has no field {name!r}")
        self.require(isinstance(self.fields[name], kinds), f"has the wrong type of {name!r}")
        return self.fields[name]

    def integer(self, name: str, low: int = 0) -> int:
        number = self.value(name, int)
        self.require(number >= low, f"has {name!r} below {low}")
        return number

    def strings(self, name: str, length: int | None = None) -> list[str]:
        items = self.value(name, list)
        self.require(all(isinstance(item, str) for item in items), f"has more than text in {name!r}")
        self.require(length in (None, len(items)), f"has the wrong length of {name!r}")
        return items

    def group(self, name: str) -> "State":
        return State(self.value(name, dict), f"{self._path}.{name}")

    def groups(self, name: str) -> list["State"]:
        return [State(item, f"{self._path}.{name}[{i}]") for i, item in enumerate(self.value(name, list))]

    def array(self, name: str, shape: tuple[int | None, ...], *dtypes: Any, finite: bool = True) -> Array:
        """An array ready for kernels. None in `shape` is any length, and no `dtypes` is any dtype."""
        array = self.value(name, np.ndarray)
        fits = array.ndim == len(shape) and all(
            w in (None, n) for w, n in zip(shape, array.shape, strict=True)
        )
        self.require(fits, f"has {name!r} of shape {array.shape}, which does not match the rest")
        native = array.dtype.newbyteorder("=")
        self.require(not dtypes or native in dtypes, f"has {name!r} of the wrong type, {array.dtype}")
        if finite and native.kind == "f":
            self.require(np.isfinite(array).all(), f"has NaN or infinity in {name!r}")
        return np.require(array, native, ["C", "A", "E"])

    def indices(self, name: str, shape: tuple[int | None, ...], stop: int) -> Array:
        """An array of int32 or int64 whose values are all valid positions below `stop`."""
        array = self.array(name, shape, np.int32, np.int64)
        self.require(array.size == 0 or 0 <= array.min() <= array.max() < stop, f"has {name!r} out of range")
        return array
