"""One step of a tile: what a register of query words and one of row words add to a register of sums.

A lane is one word, which packs the codes of several features. The word's type and the norm say what is added:

    int16     2 features   unsigned query byte x signed row byte, summed modulo 2**16
    int32     2 features   int16 x int16, summed modulo 2**32
    uint32    4 features   query byte x signed row byte, or for Manhattan |uint8 - uint8|, summed in int32
    int64     8 features   |uint8 - uint8|
    a float   1 feature    the norm's term, or the product when the norm is None

The level says which steps are quick, and whether the query byte of a uint32 has a sign. Each has a portable
form that gives the same bits.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types

from ..._metrics.gaps import Manhattan
from ..._runtime.instruction_sets import FEATURES, LEVEL
from ..._runtime.simd import REGISTER_BYTES, emit_call, emit_generic, emit_shuffle

_BYTE_DOT = "dotprod" if LEVEL.family == "arm" else "avx512vnni" if REGISTER_BYTES == 64 else "avxvnni"
HAS_BYTE_DOT = _BYTE_DOT in LEVEL.features
HAS_PAIR_STEPS = LEVEL.family == "x86"  # for the words int16, int32 and int64
HAS_QUAD_GAPS = LEVEL.family == "arm"
HAS_SIGNED_QUADS = LEVEL.family == "arm"  # sdot takes two signed bytes, where x86's vpdpbusd takes one

_X86_STEPS = {  # by word, then by bytes in a register
    types.int16: {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"},
    types.int32: {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"},
    types.int64: {16: "sse2.psad.bw", 32: "avx2.psad.bw", 64: "avx512.psad.bw.512"},
}


def _add_terms(builder: Any, sums: Any, terms: Any) -> Any:
    """Add to each lane of `sums` the run of terms that came from its word."""
    while terms.type.count > sums.type.count:
        terms = builder.add(*(emit_shuffle(builder, terms, range(at, terms.type.count, 2)) for at in (0, 1)))
    return builder.add(sums, builder.zext(terms, sums.type))


def _emit_arm_dot(builder: Any, name: str, sums: Any, a: Any, b: Any) -> Any:
    """As assembly. LLVM infers dot products from a processor's name, and aborts on one that it lacks."""
    binding.initialize_native_asmparser()
    signature = ir.FunctionType(sums.type, [sums.type, a.type, b.type])
    text = f".arch_extension dotprod\n{name} $0.4s, $2.16b, $3.16b"
    call = builder.asm(signature, text, "=w,0,w,w", [sums, a, b], side_effect=False)
    call.attributes.add("readnone")
    return call


def _emit_gaps(builder: Any, word: Any, sums: Any, queries: Any, rows: Any) -> Any:
    if word == types.int64 and "ssse3" in FEATURES:
        name = "llvm.x86." + _X86_STEPS[word][REGISTER_BYTES]
        return builder.add(sums, emit_call(builder, name, sums.type, [queries, rows]))
    if word == types.uint32 and "dotprod" in FEATURES:  # a dot product with ones adds four bytes
        gaps = emit_call(builder, "llvm.aarch64.neon.uabd.v16i8", rows.type, [queries, rows])
        ones = ir.Constant(rows.type, [1] * rows.type.count)
        return _emit_arm_dot(builder, "udot", sums, gaps, ones)
    if word == types.uint32 and "neon" in FEATURES:
        gaps = emit_call(builder, "llvm.aarch64.neon.uabd.v16i8", rows.type, [queries, rows])
        pairs = emit_call(builder, "llvm.aarch64.neon.uaddlp.v8i16.v16i8", _lanes(16), [gaps])
        return builder.add(
            sums, emit_call(builder, "llvm.aarch64.neon.uaddlp.v4i32.v8i16", sums.type, [pairs])
        )
    larger, smaller = (emit_generic(builder, name, queries, rows) for name in ("umax", "umin"))
    wide = ir.VectorType(ir.IntType(16), rows.type.count)
    return _add_terms(builder, sums, builder.zext(builder.sub(larger, smaller), wide))


def _emit_products(builder: Any, word: Any, sums: Any, queries: Any, rows: Any) -> Any:
    if word == types.uint32 and "dotprod" in FEATURES:
        return _emit_arm_dot(builder, "sdot", sums, queries, rows)
    if word == types.uint32 and _BYTE_DOT in FEATURES:
        operands = [sums, builder.bitcast(queries, sums.type), builder.bitcast(rows, sums.type)]
        return emit_call(builder, f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}", sums.type, operands)
    if word != types.uint32 and "ssse3" in FEATURES:
        name = "llvm.x86." + _X86_STEPS[word][REGISTER_BYTES]
        return builder.add(sums, emit_call(builder, name, sums.type, [queries, rows]))
    has_sign = word == types.int32 or (word == types.uint32 and HAS_SIGNED_QUADS)
    wide = ir.VectorType(sums.type.element, rows.type.count)
    queries = builder.sext(queries, wide) if has_sign else builder.zext(queries, wide)
    return _add_terms(builder, sums, builder.mul(queries, builder.sext(rows, wide)))


def _lanes(bits: int) -> Any:
    """The type of a register of such integers."""
    return ir.VectorType(ir.IntType(bits), REGISTER_BYTES * 8 // bits)


def emit_step(builder: Any, norm: Any, word: Any, sums: Any, queries: Any, rows: Any) -> Any:
    """`norm` and `word` are Numba's types, and the rest are registers."""
    is_manhattan = getattr(norm, "instance_class", None) is Manhattan
    if not isinstance(word, types.Float):
        codes = _lanes(16 if word == types.int32 else 8)
        emit = (
            _emit_gaps if word == types.int64 or (word == types.uint32 and is_manhattan) else _emit_products
        )
        return emit(builder, word, sums, builder.bitcast(queries, codes), builder.bitcast(rows, codes))
    if norm == types.none:
        return emit_generic(builder, "fmuladd", queries, rows, sums)
    gap = builder.fsub(queries, rows)
    if is_manhattan:
        return builder.fadd(sums, emit_generic(builder, "fabs", gap))
    return emit_generic(builder, "fmuladd", gap, gap, sums)
