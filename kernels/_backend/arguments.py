"""Turns what a user's compiled code passes into what kernels take.

A wrong type or number of dimensions is refused while the caller compiles, and a wrong value when it runs.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from .._data.column_checks import BLOCK_ELEMENTS, MAX_MAGNITUDE, check_block
from .._metrics.angles import Cosine
from .._metrics.powers import lp_metric
from .._runtime.compile import Array, Function, chosen_by_types, kernel
from .._runtime.simd import put

# Beyond an allowance for rounding, which no direct scan reads, these do not depend on the number of columns.
METRICS = {"euclidean": lp_metric(2, 2**40), "manhattan": lp_metric(1, 2**40), "cosine": Cosine(1.0)}
REAL = (types.Float, types.Integer, types.Boolean)


@kernel
def _copy_as_float64(values: Array, is_integer: bool) -> Array:
    copy = np.empty(values.shape)
    for at, value in enumerate(values.flat):
        if is_integer and abs(np.float64(value)) >= 2.0**53:
            raise ValueError("An integer of 2**53 or more may not be exact in float64. Subtract an offset.")
        put(copy, at, value)
    return copy


def require_array(values: Any, *dimensions: int) -> None:
    """Of a Numba type. With no `dimensions`, any number will do."""
    is_real = isinstance(values, types.Array) and isinstance(values.dtype, REAL)
    if not is_real or (dimensions and values.ndim not in dimensions):
        shapes = " or ".join(f"{count}-D" for count in dimensions) or "N-D"
        raise TypingError(f"fastclf.backend expected a {shapes} array of real numbers, not {values}.")


def _floats_with(*dimensions: int) -> Function:
    @chosen_by_types
    def as_floats(values: Any) -> Function:
        """A C-ordered float array with the same values: the array itself if it is one."""
        require_array(values, *dimensions)
        if values.layout == "C" and values.dtype in (types.float32, types.float64):
            return lambda values: values
        is_integer = isinstance(values.dtype, types.Integer)
        return lambda values: _copy_as_float64(values, np.bool_(is_integer))

    return as_floats


as_vector, as_matrix = _floats_with(1), _floats_with(2)
as_vector_or_matrix, as_floats = _floats_with(1, 2), _floats_with()


@chosen_by_types
def as_count(k: Any) -> Function:
    if not isinstance(k, types.Integer):
        raise TypingError(f"fastclf.backend expected an integer for k, not {k}.")
    return lambda k: np.int64(k)


@chosen_by_types
def as_metric(name: Any) -> Function:
    """The name is a constant, so that only one metric is compiled."""
    metric = METRICS.get(getattr(name, "literal_value", ""))
    if metric is None:
        raise TypingError(f"fastclf.backend expected a constant metric, one of {list(METRICS)}, not {name}.")
    return lambda name: metric


@chosen_by_types
def or_else(value: Any, default: Any) -> Function:
    if isinstance(value, types.NoneType):
        return lambda value, default: default
    return lambda value, default: value


@kernel
def require_usable(matrix: Array) -> None:
    values, passed = matrix.reshape(matrix.size), np.empty(-(-matrix.size // BLOCK_ELEMENTS), np.bool_)
    for block in range(len(passed)):
        check_block(block, values, MAX_MAGNITUDE, passed)
        if not passed[block]:
            raise ValueError("An array contains NaN, infinity or a value too large to square.")
