"""One row of plain Python values, encoded without making a table of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastclf._core.arrays import MAX_EXACT_INTEGER
from fastclf._core.coded import NO_INDICATOR
from fastclf.kernels._runtime.compile import Array

from .encoding import Encoding

FLOATS = frozenset({float, np.float64, np.float32})
INTEGERS = frozenset({int, bool, np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8})
LEVELS = frozenset({str, type(None), *FLOATS, *INTEGERS})


class RecordReader:
    """Takes only ordinary rows. `Rows` gives every other its meaning, or its error."""

    def __init__(self, encoding: Encoding) -> None:
        self._numeric, self._categorical = [], []
        self._is_usable = encoding.names is not None and not encoding.lists
        for j, name in enumerate(encoding.names or ()):
            start = int(encoding.starts[j])
            if j in encoding.categories:
                self._categorical.append((name, encoding.categories[j], start))
            else:
                fill = None if encoding.fills is None else float(encoding.fills[start])
                self._numeric.append((name, fill, j in encoding.marked))

    def read(self, record: Mapping[Any, Any]) -> tuple[Array, Array] | None:
        """The numeric terms as a matrix of one row, and the positions of the indicators that are 1."""
        if not self._is_usable:
            return None
        numbers: list[Any] = []
        levels = []
        for name, fill, is_marked in self._numeric:
            value = record.get(name, ())
            kind = type(value)
            is_missing = value is None or (kind in FLOATS and value != value)
            if is_missing and fill is not None:
                value = fill
            elif kind not in FLOATS and not (kind in INTEGERS and abs(int(value)) <= MAX_EXACT_INTEGER):
                return None
            numbers += (value, is_missing) if is_marked else (value,)
        for name, category, start in self._categorical:
            value = record.get(name, ())
            if type(value) not in LEVELS:
                return None
            code = category.code(value)
            if code < NO_INDICATOR:
                return None
            if code != NO_INDICATOR:
                levels.append(start + code)
        return np.array([numbers], np.float64), np.array(levels, np.int64)
