"""Rows of bool and float16, which Numba's vectors lack. They reach a kernel as uint8 and as uint16."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._runtime.compile import Array
from .._runtime.simd import FEATURES, I32, VectorType

NARROW_TYPES = tuple(np.dtype(dtype) for dtype in (np.bool_, np.int8, np.uint8, np.float16))
_STAND_INS: dict[Any, Any] = {np.dtype(np.bool_): np.uint8, np.dtype(np.float16): np.uint16}


def for_kernels(X: Array) -> Array:
    return X.view(_STAND_INS[X.dtype]) if X.dtype in _STAND_INS else X


def all_finite(values: Array) -> bool:
    """Of a C-ordered array of a narrow type. NumPy's own test is slow for float16."""
    if values.dtype != np.float16:
        return True
    flat = values.reshape(-1)
    # As integers, the halves of each sign rise with their magnitude, and end in infinity and NaN.
    return bool(flat.view(np.int16).max(initial=0) < 0x7C00 and flat.view(np.uint16).max(initial=0) < 0xFC00)


def _widen_by_bits(builder: Any, halves: Any, floats: Any) -> Any:
    """Shifted into place, the bits of a finite float16 are a float32 that is 2**112 times too small."""
    words = ir.VectorType(I32, floats.count)
    shifted = builder.shl(builder.sext(halves, words), words([13] * floats.count))
    sign_and_magnitude = builder.and_(shifted, words([0x8FFFE000] * floats.count))
    return builder.fmul(builder.bitcast(sign_and_magnitude, floats), floats([2.0**112] * floats.count))


@intrinsic
def as_numbers(_: Any, vector: Any) -> Any:
    """A vector loaded from rows: itself, or as float32 if it holds the bits of float16."""
    if vector.dtype != types.uint16:
        return vector(vector), lambda context, builder, signature, args: args[0]
    result = VectorType(types.float32, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = context.get_value_type(result)
        if not FEATURES & {"f16c", "neon"}:
            return _widen_by_bits(builder, args[0], floats)
        return builder.fpext(builder.bitcast(args[0], ir.VectorType(ir.HalfType(), vector.lanes)), floats)

    return result(vector), emit
