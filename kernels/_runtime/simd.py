"""Vectors for Numba, lowered to LLVM's generic vectors: one source serves SSE2, AVX2, AVX-512 and NEON.

A vector has a dtype and a constant number of lanes. It may span several registers: with
`lanes = 2 * FLOAT64_LANES`, each operation becomes two independent instructions. Vectors take
`+ - * / & | << >>`, `< <= > >= ==`, and (floats) `abs` and unary minus. A number on either side is
broadcast in the vector's own dtype. Comparisons give masks, for `select` and `bits`.

Positions count elements from the start of a C-ordered array of any shape. They are checked only under
NUMBA_BOUNDSCHECK=1.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import RequireLiteralValue
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from .instruction_sets import FEATURES as FEATURES
from .instruction_sets import LEVEL

Vector = Any  # in annotations
I32, I64 = ir.IntType(32), ir.IntType(64)

REGISTER_BYTES, REGISTER_COUNT = LEVEL.register_bytes, LEVEL.register_count
CACHE_LINE = 64
FLOAT32_LANES, FLOAT64_LANES = REGISTER_BYTES // 4, REGISTER_BYTES // 8


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def literal(number: Any) -> int:
    if not isinstance(number, types.IntegerLiteral):
        raise RequireLiteralValue("a vector's size must be a constant")
    return number.literal_value


def _number_type(dtype: Any) -> Any:
    """Of `np.float32`, say, or of an array's `dtype`."""
    return getattr(dtype, "instance_type", None) or dtype.dtype


def emit_call(builder: Any, name: str, result: Any, args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def emit_generic(builder: Any, name: str, *args: Any) -> Any:
    """Call an LLVM intrinsic that is overloaded on its one vector type."""
    vector = args[0].type
    return emit_call(builder, f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}", vector, args)


def emit_shuffle(builder: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector if second is None else second, order)


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return emit_shuffle(builder, builder.insert_element(empty, scalar, I32(0)), [0] * lanes)


def emit_address(context: Any, builder: Any, array_type: Any, array: Any, position: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements of an array, as a vector."""
    if array_type.layout != "C":
        raise TypeError("vectors need C-ordered arrays")
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for end in (position, builder.add(position, I64(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    address = builder.gep(fields.data, [position], inbounds=True)
    return builder.bitcast(
        address, ir.VectorType(context.get_data_type(array_type.dtype), lanes).as_pointer()
    )


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """`array.flat[position : position + lanes]`"""
    vector = VectorType(array.dtype, literal(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(emit_address(context, builder, array, args[0], args[1], vector.lanes), align=1)

    return vector(array, types.int64, lanes), emit


@intrinsic
def load_like(_: Any, array: Any, position: Any, like: Any) -> Any:
    """`load`, of as many lanes as the vector `like` has"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(emit_address(context, builder, array, args[0], args[1], like.lanes), align=1)

    return VectorType(array.dtype, like.lanes)(array, types.int64, like), emit


@intrinsic(prefer_literal=True)
def load_first(_: Any, array: Any, position: Any, count: Any, lanes: Any) -> Any:
    """Like `load`, but lanes from `count` on are zero, and their memory is not touched. `count` >= 1."""
    vector = VectorType(array.dtype, literal(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.get_value_type(vector)
        used = builder.select(
            builder.icmp_signed("<", args[2], I64(vector.lanes)), args[2], I64(vector.lanes)
        )
        emit_address(context, builder, array, args[0], builder.add(args[1], builder.sub(used, I64(1))), 1)
        address = builder.bitcast(
            emit_address(context, builder, array, args[0], args[1], 1), wide.as_pointer()
        )
        order = ir.Constant(ir.VectorType(I32, vector.lanes), list(range(vector.lanes)))
        mask = builder.icmp_signed("<", order, emit_splat(builder, builder.trunc(used, I32), vector.lanes))
        name = f"llvm.masked.load.v{vector.lanes}{wide.element.intrinsic_name}.p0"
        return emit_call(builder, name, wide, [address, I32(1), mask, ir.Constant(wide, None)])

    return vector(array, types.int64, types.int64, lanes), emit


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """`array.flat[position : position + lanes] = vector`, of the same dtype"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], emit_address(context, builder, array, args[0], args[1], vector.lanes), align=1)

    return (types.void(array, types.int64, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def element(_: Any, array: Any, position: Any) -> Any:
    """`array.flat[position]`, without the test for a negative index"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = builder.load(emit_address(context, builder, array, args[0], args[1], 1), align=1)
        return builder.extract_element(single, I32(0))

    return array.dtype(array, types.int64), emit


@intrinsic
def put(_: Any, array: Any, position: Any, value: Any) -> Any:
    """`array.flat[position] = value`, without the test for a negative index"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = emit_address(context, builder, array, args[0], args[1], 1)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()))

    return types.void(array, types.int64, array.dtype), emit


@intrinsic
def aligned(_: Any, array: Any) -> Any:
    """A new matrix, less its last row, moved up so that no vector straddles two cache lines."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        address = builder.add(builder.ptrtoint(fields.data, I64), I64(CACHE_LINE - 1))
        fields.data = builder.inttoptr(builder.and_(address, I64(-CACHE_LINE)), fields.data.type)
        rows, width = cgutils.unpack_tuple(builder, fields.shape)
        fields.shape = cgutils.pack_array(builder, [builder.sub(rows, I64(1)), width])
        fields.nitems = builder.sub(fields.nitems, width)
        context.nrt.incref(builder, array, args[0])
        return fields._getvalue()

    return array(array), emit


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


@intrinsic
def item_bytes(_: Any, array: Any) -> Any:
    """`array.itemsize`, as a constant: dividing by it then takes no division"""
    return types.int64(array), lambda *_: I64(array.dtype.bitwidth // 8)


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch `array.flat[position]` into the cache. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])

    return types.void(array, types.int64), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, number: Any, lanes: Any) -> Any:
    """A vector with `number` in every lane."""
    vector = VectorType(types.unliteral(number), literal(lanes))
    return vector(vector.dtype, lanes), lambda c, builder, s, args: emit_splat(builder, args[0], vector.lanes)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as `dtype` (such as `np.float64`). Floats become integers by truncation."""
    source, target = vector.dtype, _number_type(dtype)
    result = VectorType(target, vector.lanes)
    widens = target.bitwidth > source.bitwidth
    if vector.is_float and result.is_float:
        instruction = "fpext" if widens else "fptrunc"
    elif vector.is_float:
        instruction = "fptosi"
    elif result.is_float:
        instruction = "sitofp" if source.signed else "uitofp"
    else:
        instruction = ("sext" if source.signed else "zext") if widens else "trunc"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, read as lanes of `dtype`."""
    target = _number_type(dtype)
    result = VectorType(target, vector.lanes * vector.dtype.bitwidth // target.bitwidth)
    return result(vector, dtype), lambda c, builder, s, args: builder.bitcast(
        args[0], c.get_value_type(result)
    )


def _lanewise(operation: Callable[..., Any], *operands: Any, gives_mask: bool = False) -> Any:
    """The typing and code of `operation(builder, vector_type, *values)`, with numbers broadcast."""
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    if len(vectors) != 1:
        return None
    vector = vectors.pop()
    result = VectorType(types.boolean, vector.lanes) if gives_mask else vector
    taken = [operand if operand == vector else vector.dtype for operand in operands]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            arg if kind == vector else emit_splat(builder, arg, vector.lanes)
            for kind, arg in zip(taken, args, strict=True)
        ]
        return operation(builder, vector, *values)

    return result(*taken), emit


def emit_compare(builder: Any, vector: VectorType, symbol: str, a: Any, b: Any) -> Any:
    if vector.is_float:
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _define_operator(
    function: Any, arity: int, operation: Callable[..., Any], gives_mask: bool = False
) -> None:
    """Give a Python operator a meaning on vectors. Lowered directly, it adds nothing to compile."""

    def typer(*operands: Any) -> Any:
        typed = _lanewise(operation, *operands, gives_mask=gives_mask)
        return typed and typed[0]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _lanewise(operation, *signature.args, gives_mask=gives_mask)[1](
            context, builder, signature, args
        )

    members = {"key": function, "generic": lambda self, args, keywords: typer(*args)}
    infer_global(function)(type(f"Vector_{function.__name__}", (AbstractTemplate,), members))
    mixed = [(VectorType, types.Number), (types.Number, VectorType)] if arity == 2 else []
    for operands in [(VectorType,) * arity, *mixed]:
        lower_builtin(function, *operands)(emit)


def _arithmetic(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, vector, *values: getattr(builder, for_floats if vector.is_float else for_integers)(
        *values
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: emit_compare(builder, vector, symbol, a, b)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", "sdiv"),
    "and_": ("and_", "and_"),
    "or_": ("or_", "or_"),
    "lshift": ("shl", "shl"),
    "rshift": ("ashr", "ashr"),
}.items():
    for _function in (_name, "i" + _name.rstrip("_")):
        _define_operator(getattr(operator, _function), 2, _arithmetic(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), 2, _comparison(_symbol), gives_mask=True)
_define_operator(operator.neg, 1, lambda builder, vector, a: builder.fneg(a))
_define_operator(abs, 1, lambda builder, vector, a: emit_generic(builder, "fabs", a))


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(emit_compare(builder, vector, symbol, a, b), a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """`a if a < b else b` in each lane, so `b` where either is NaN."""
    return _lanewise(_extreme("<"), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """`a if a > b else b` in each lane, so `b` where either is NaN."""
    return _lanewise(_extreme(">"), a, b)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the processor can and twice where it cannot."""
    return _lanewise(lambda builder, vector, *values: emit_generic(builder, "fmuladd", *values), a, b, c)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    """Of a vector, or of one float64."""
    if a == types.float64:
        return a(a), lambda c, builder, s, args: emit_call(builder, "llvm.sqrt.f64", args[0].type, args)
    return _lanewise(lambda builder, vector, value: emit_generic(builder, "sqrt", value), a)


@intrinsic
def rint(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, vector, value: emit_generic(builder, "rint", value), a)


@intrinsic
def power(_: Any, a: Any, b: Any) -> Any:
    """The C library's `pow`, lane by lane."""
    return _lanewise(lambda builder, vector, *values: emit_generic(builder, "pow", *values), a, b)


@intrinsic
def select(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where the mask is set, else `b`. One of the two may be a number."""
    chosen = _lanewise(lambda builder, vector, *values: values, a, b)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *chosen[1](context, builder, signature, args[1:]))

    return chosen[0].return_type(mask, *chosen[0].args), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), I64)

    return types.int64(mask), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


def _reduction(operation: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low, high = (emit_shuffle(builder, value, range(at, at + half)) for at in (0, half))
                value = operation(builder, vector, low, high)
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), emit

    return reduce


# Each folds the upper half of the lanes onto the lower until one is left. Lanes are a power of two.
total = _reduction(_arithmetic("fadd", "add"))
largest = _reduction(_extreme(">"))
