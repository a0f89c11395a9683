"""Lays separate columns, as a data frame holds them, side by side in a C-ordered matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from ._compile import Array, kernel

TILE_ROWS = 32  # one cache line of the matrix for each row stays in L1 until its columns have filled it


@intrinsic
def _pointer(_: Any, address: Any, like: Any) -> Any:
    """An integer address as a pointer to elements of the dtype of the array `like`."""
    pointer_type = types.CPointer(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer_type))

    return pointer_type(address, like), emit


@kernel
def _copy_tiles(addresses: Array, positions: Array, out: Array) -> None:
    """out[i, positions[c]] = the i-th element at addresses[c], which holds len(out) of out's dtype."""
    n = len(out)
    for top in range(0, n, TILE_ROWS):
        for c in range(len(addresses)):
            column, j = carray(_pointer(addresses[c], out), n), np.uint64(positions[c])
            for i in range(np.uint64(top), np.uint64(min(n, top + TILE_ROWS))):
                out[i, j] = column[i]


def interleave(columns: Mapping[int, Array], out: Array) -> None:
    """`out[:, position] = column` for each item. The other columns of `out` are left as they are."""
    ready = [np.require(column, out.dtype, ["C", "A"]) for column in columns.values()]
    if any(column.shape != out.shape[:1] for column in ready):
        raise ValueError(f"Every column must hold {len(out)} single values.")
    addresses = np.array([column.ctypes.data for column in ready], np.int64)
    _copy_tiles(addresses, np.array(list(columns), np.int64), out)
