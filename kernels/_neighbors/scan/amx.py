"""Byte products on Intel's matrix unit (AMX): a *band* of 32 queries against a panel, 64 columns at a step.

The sums are those that `step_tile` gives for words of four bytes, and that is their portable form. They go
to memory, from where `add_sums` takes a tile's worth. A panel is already laid out as the unit wants it,
but the queries must be copied, so that each one's words lie together.
"""

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._runtime.compile import Array, inlined, routine, spliced
from ..._runtime.instruction_sets import FEATURES, LEVEL
from ..._runtime.simd import I64, aligned, element, emit_address, put
from .tile import TILE_QUERIES, start_tile, step_tile, store_tile

HAS_AMX, IS_NATIVE = "amx-int8" in LEVEL.features, "amx-int8" in FEATURES
# One of the unit's eight registers is 16 rows of 16 words. Four hold sums, two the queries and two the rows.
SIDE = 16
BAND = 2 * SIDE  # queries in a band, and rows in a panel
SPAN_PANELS = 2  # that all of a task's bands visit in turn: with their sums, they stay within L1
_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA = 158, 0x1023, 18  # from Linux's xstate.rst
_ROW_BYTES_AT, _ROWS_AT = 16, 48  # in the 64 bytes that set the registers' shapes


class Bands(NamedTuple):
    """Both are empty where the matrix unit is not used."""

    queries: Array  # (bands * steps, BAND * SIDE)
    sums: Array  # (panels, BAND * BAND), of the band that was multiplied last


@functools.cache
def may_use_amx() -> bool:
    """Linux must be asked first. It refuses if a thread's signal stack is too small for the registers."""
    if not IS_NATIVE:
        return HAS_AMX
    request = map(ctypes.c_long, (_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA))
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(*request) == 0


def _assembly(*lines: str) -> Any:
    """`run(*places)`, each an array and a position. $0 is the bytes of `SIDE` words, and $1 on the addresses.

    LLVM's own intrinsics need a target that is known to have the unit, and not every name of a processor is.
    """

    @intrinsic
    def run(_: Any, *places: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            binding.initialize_native_asmparser()
            operands = [I64(4 * SIDE)]
            for place_type, place in zip(places, cgutils.unpack_tuple(builder, args[0]), strict=True):
                array, position = cgutils.unpack_tuple(builder, place)
                operands.append(emit_address(context, builder, place_type[0], array, position, 1))
            function = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
            builder.asm(function, "\n".join(lines), "r," * len(operands) + "~{memory}", operands, True)

        return types.void(types.StarArgTuple.from_types(places)), emit

    return run


_set_shapes, _release = _assembly("ldtilecfg ($1)"), _assembly("tilerelease")
_clear = _assembly(*(f"tilezero %tmm{register}" for register in range(4)))
_step = _assembly(
    "tileloadd ($1,$0), %tmm4",
    "tileloadd ($2,$0,2), %tmm6",
    "tdpbusd %tmm6, %tmm4, %tmm0",
    "tileloadd 64($2,$0,2), %tmm7",
    "tdpbusd %tmm7, %tmm4, %tmm1",
    "tileloadd 1024($1,$0), %tmm5",
    "tdpbusd %tmm6, %tmm5, %tmm2",
    "tdpbusd %tmm7, %tmm5, %tmm3",
)
_store = _assembly(*(f"tilestored %tmm{i}, {at}($1,$0,2)" for i, at in enumerate((0, 64, 2048, 2112))))


@inlined
def _steps_and_depth(words: int) -> tuple[int, int]:
    """All steps take the same number of words. The last overlaps another, so as to end with the row."""
    steps = -(-words // SIDE)
    return steps, -(-words // steps)


@routine
def _copy_queries(packed: Array, first: int, count: int, out: Array) -> None:
    """Where a step overlaps, and for the spare queries of the last band, `out` keeps its zeros."""
    words = packed.shape[1]
    steps, depth = _steps_and_depth(words)
    for local in range(count):
        source = (first + local) // TILE_QUERIES * (words - 1) * TILE_QUERIES + first + local
        for step in range(steps):
            target = ((local // BAND * steps + step) * BAND + local % BAND) * SIDE
            target -= min(step * depth, words - depth)
            for word in range(step * depth, min(words, (step + 1) * depth)):
                put(out, target + word, element(packed, source + word * TILE_QUERIES))


@routine
def _claim_unit(depth: int, shapes: Array) -> None:
    put(shapes, 0, 1)  # the only palette
    for register in range(8):
        put(shapes, _ROW_BYTES_AT + 2 * register, 4 * (depth if register in (4, 5) else SIDE))
        put(shapes, _ROWS_AT + register, depth if register in (6, 7) else SIDE)
    _set_shapes((shapes, 0))


@spliced
def open_bands(is_used: bool, packed: Array, first: int, count: int, panels: int, word: Any) -> Bands:
    """For `count` of the packed queries, with room for the sums of so many panels. `close_bands` follows."""
    steps, depth = _steps_and_depth(packed.shape[1])
    bands = Bands(
        aligned(np.zeros((1 + is_used * -(-count // BAND) * steps, BAND * SIDE), packed.dtype)),
        aligned(np.empty((1 + is_used * panels, BAND * BAND), word)),
    )
    if HAS_AMX and is_used:
        _copy_queries(packed, first, count, bands.queries)
        if IS_NATIVE:
            _claim_unit(depth, np.zeros(64, np.uint8))
    return bands


@inlined
def close_bands(bands: Bands) -> None:
    """Otherwise each switch of threads would save its registers, and the core could not sleep deeply."""
    if IS_NATIVE and len(bands.sums):
        _release()


@inlined
def _multiply_by_tiles(bands: Bands, first_step: int, panels: Array, panel: int, slot: int) -> None:
    words, sums = panels.shape[1], bands.sums
    steps, depth = _steps_and_depth(words)
    for at in range(slot, slot + BAND):
        put(sums, at, 0)
    for local in range(BAND - TILE_QUERIES, -1, -TILE_QUERIES):  # the zeros are overwritten last
        tile = start_tile(sums, slot, sums, slot)
        for step in range(steps):
            at = (panel * words + min(step * depth, words - depth)) * BAND
            query_at = ((first_step + step) * BAND + local) * SIDE
            for j in range(depth):
                tile = step_tile(None, tile, panels, at + j * BAND, bands.queries, query_at + j, SIDE)
        store_tile(tile, sums, slot + local * BAND, BAND)


@routine
def multiply_band(bands: Bands, band: int, panels: Array, start: int, stop: int) -> None:
    """Fill `bands.sums`, from its beginning, for these panels."""
    words = panels.shape[1]
    steps, depth = _steps_and_depth(words)
    for panel in range(start, stop):
        slot = (panel - start) * BAND * BAND
        if IS_NATIVE:
            _clear()
            for step in range(steps):
                at = (panel * words + min(step * depth, words - depth)) * BAND
                _step((bands.queries, (band * steps + step) * BAND * SIDE), (panels, at))
            _store((bands.sums, slot))
        else:
            _multiply_by_tiles(bands, band * steps, panels, panel, slot)


@inlined
def sums_at(panel: int, local: int) -> int:
    """Where the sums of a group of queries start. The panel is counted from the first that was multiplied."""
    return (panel * BAND + (local & (BAND - 1))) * BAND
