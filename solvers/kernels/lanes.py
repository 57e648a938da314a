"""Eight floats that kernels handle as one value.

Numba vectorizes only innermost loops, and cannot prefetch. With these the products keep their sums in
registers and read memory while they compute, at about twice the speed. LLVM lowers them to whatever
vector instructions the processor has. Positions count entries from the start of a contiguous array,
whatever its shape, and are not checked.

Lanes have the precision of the array or number that they come from. Where single meets double, single wins.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

from solvers.types.arrays import Floats

LANES = 8
_TARGET = config.CPU_NAME  # type: ignore[attr-defined]
# Whether the registers hold 32 such values, as AVX-512's do. Others hold 8, so kernels keep fewer sums.
WIDE = _TARGET == "x86-64-v4" if _TARGET else bool(binding.get_host_cpu_features().get("avx512f"))

intrinsic: Callable[..., Any] = extending.intrinsic  # Calls leave out the first parameter.

_INT, _VECTOR = ir.IntType(32), ir.VectorType(ir.DoubleType(), LANES)
_SUMS, _PAIRS = ir.VectorType(_INT, 2 * LANES), ir.VectorType(ir.FloatType(), 2 * LANES)


def aligned_zeros(rows: int, width: int, dtype: DTypeLike = np.float64) -> Floats:
    return aligned(rows, width, dtype, np.zeros)


def aligned(
    rows: int, width: int, dtype: DTypeLike = np.float64, make: Callable[..., Floats] = np.empty
) -> Floats:
    """An array whose lanes do not straddle cache lines, so that they load and store fastest."""
    space = make(rows * width + LANES, dtype)
    skip = -space.__array_interface__["data"][0] // space.itemsize % LANES
    return space[skip : skip + rows * width].reshape(rows, width)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes of {dtype}")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(
            manager, numba_type, ir.VectorType(manager[numba_type.dtype].get_value_type(), LANES)
        )


_lanes, _singles = LanesType(types.float64), LanesType(types.float32)


def _alike(builder: Any, vectors: Any) -> list[Any]:
    """The vectors, all in the lowest of their precisions."""
    narrow = next((vector.type for vector in vectors if vector.type != _VECTOR), _VECTOR)
    return [vector if vector.type == narrow else builder.fptrunc(vector, narrow) for vector in vectors]


def _of(dtype: Any) -> Any:
    return _singles if dtype == types.float32 else _lanes


def _lowest(*kinds: Any) -> Any:
    return _singles if _singles in kinds else _lanes


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, kind), align=4, typ=kind)

    return _of(array.dtype)(array, types.int64), emit


@intrinsic
def peek(typing: Any, array: Any, position: Any) -> Any:
    """A single entry."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.DoubleType()))

    return types.float64(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4
        )

    return types.void(array, types.int64, _of(array.dtype)), emit


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start reading this entry into the cache. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, types.int64), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.VectorType(arguments[0].type, LANES)(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _of(value)(_of(value).dtype), emit


@intrinsic
def doubled(typing: Any, value: Any) -> Any:
    """The same in double precision."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0] if value == _lanes else builder.fpext(arguments[0], _VECTOR)

    return _lanes(value), emit


@intrinsic
def nonzero(typing: Any, value: Any) -> Any:
    """Whether any lane is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, flags = ir.IntType(LANES), builder.fcmp_unordered("!=", arguments[0], arguments[0].type(None))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, bits), bits(0))

    return types.boolean(value), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, double = f"llvm.vector.reduce.fadd.v{LANES}f64", ir.DoubleType()
        return _call(builder, name, double, double(-0.0), arguments[0], fastmath=("reassoc",))

    return types.float64(_lanes), emit


@intrinsic
def accumulate(typing: Any, sums: Any, left: Any, right: Any) -> Any:
    """`sums + left * right`, as far as its `total` goes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add(sums: Any, left: Any, right: Any) -> Any:
            return builder.fadd(sums, builder.fmul(left, right, flags=("contract",)), flags=("contract",))

        return _folded(builder, add, *arguments)

    return _lanes(_lanes, _lanes, _lanes), emit


def _folded(builder: Any, add: Callable[..., Any], sums: Any, left: Any, right: Any) -> Any:
    """`add` of these. Unless `WIDE`, both halves go into the first half of the sums: one register."""
    if WIDE:
        return add(sums, left, right)
    half = LANES // 2
    low, high = (ir.VectorType(_INT, half)([*range(first, first + half)]) for first in (0, half))
    kept = builder.shuffle_vector(sums, sums, low)
    for part in (low, high):
        kept = add(kept, *(builder.shuffle_vector(side, side, part) for side in (left, right)))
    return builder.shuffle_vector(kept, kept.type(None), ir.VectorType(_INT, LANES)([*range(LANES)]))


@intrinsic
def clamp(typing: Any, value: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, low, high = _alike(builder, arguments)
        raised = builder.select(builder.fcmp_ordered("<", value, low), low, value)
        return builder.select(builder.fcmp_ordered(">", raised, high), high, raised)

    return _lowest(value, low, high)(value, low, high), emit


@intrinsic
def where_positive(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[0], _VECTOR(None)), *arguments[1:])

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def add_products(typing: Any, sums: Any, left: Any, right: Any) -> Any:
    """Read `left` and `right` as 16-bit integers, and add their products to 32-bit `sums`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add(sums: Any, *sides: Any) -> Any:
            count = 4 * sums.type.count
            shorts, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(_INT, count)
            each = builder.mul(*(builder.sext(builder.bitcast(side, shorts), wide) for side in sides))
            pairs = builder.add(*_halves(builder, each))
            return builder.bitcast(builder.add(builder.bitcast(sums, pairs.type), pairs), sums.type)

        return _folded(builder, add, *arguments)

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def total_of_products(typing: Any, sums: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.add.v{2 * LANES}i32"
        return _call(builder, name, _INT, builder.bitcast(arguments[0], _SUMS))

    return types.int32(_lanes), emit


@intrinsic
def root(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{LANES}f64", _VECTOR, arguments[0])

    return _lanes(_lanes), emit


@intrinsic
def paired(typing: Any, value: Any) -> Any:
    """Each lane as two floats of single precision, both equal to it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        singles = builder.fptrunc(arguments[0], ir.VectorType(ir.FloatType(), LANES))
        return builder.bitcast(
            builder.shuffle_vector(singles, singles, _SUMS([i // 2 for i in range(2 * LANES)])), _VECTOR
        )

    return _lanes(_lanes), emit


@intrinsic
def unpaired(typing: Any, pairs: Any) -> Any:
    """The sum of each lane's two singles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(builder.fadd(*_halves(builder, builder.bitcast(arguments[0], _PAIRS))), _VECTOR)

    return _lanes(_lanes), emit


@intrinsic
def add_pairs(typing: Any, sums: Any, left: Any, right: Any) -> Any:
    """`sums + left * right`, where each lane holds two singles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, left, right = (builder.bitcast(argument, _PAIRS) for argument in arguments)
        return builder.bitcast(
            _call(builder, f"llvm.fmuladd.v{2 * LANES}f32", _PAIRS, left, right, sums), _VECTOR
        )

    return _lanes(_lanes, _lanes, _lanes), emit


def _halves(builder: Any, vector: Any) -> list[Any]:
    """The entries in even places, and those in odd ones."""
    count = vector.type.count
    places = ir.VectorType(_INT, count // 2)
    return [builder.shuffle_vector(vector, vector, places([*range(first, count, 2)])) for first in (0, 1)]


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*_alike(builder, arguments), flags=("contract",))

        return _lowest(left, right)(left, right), emit

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if {a, b} <= {_lanes, _singles} else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
