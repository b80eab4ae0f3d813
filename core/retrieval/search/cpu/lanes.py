"""The few machine instructions that the top-K kernels need and Numba has no words for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def address_of(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _load_lanes(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    address = address_of(context, builder, kind, array, offset)
    return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)


def _bits(builder: Any, values: Any, floors: Any) -> Any:
    marks = builder.fcmp_ordered(">=", values, floors)
    return builder.zext(builder.bitcast(marks, ir.IntType(LANES)), ir.IntType(64))


def _above_floor(typing: Any, tile: Any, offset: Any, floor: Any) -> Any:
    """A bit for each of the LANES floats from `offset` that is at least `floor`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = builder.insert_element(_FLOATS(ir.Undefined), arguments[2], _INT(0))
        floors = builder.shuffle_vector(one, one, ir.VectorType(_INT, LANES)([0] * LANES))
        return _bits(builder, _load_lanes(context, builder, tile, *arguments[:2]), floors)

    return types.int64(tile, types.int64, types.float32), emit


def _above_floors(typing: Any, tile: Any, offset: Any, floors: Any, start: Any) -> Any:
    """The same, with a floor for each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _load_lanes(context, builder, tile, *arguments[:2])
        return _bits(builder, values, _load_lanes(context, builder, floors, *arguments[2:]))

    return types.int64(tile, types.int64, floors, types.int64), emit


def _lowest_bit(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


def _prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            address_of(context, builder, array, *arguments), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        reading, locality, data = _INT(0), _INT(2), _INT(1)
        builder.call(function, [address, reading, locality, data])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


def _try_lock(typing: Any, locks: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, locks, *arguments)
        before = builder.atomic_rmw("xchg", address, _INT(1), "acquire")
        return builder.icmp_signed("==", before, _INT(0))

    return types.boolean(locks, types.int64), emit


def _unlock(typing: Any, locks: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store_atomic(_INT(0), address_of(context, builder, locks, *arguments), "release", 4)
        return context.get_dummy_value()

    return types.none(locks, types.int64), emit


above_floor: Any = intrinsic(_above_floor)
above_floors: Any = intrinsic(_above_floors)
lowest_bit: Any = intrinsic(_lowest_bit)
prefetch: Any = intrinsic(_prefetch)
try_lock: Any = intrinsic(_try_lock)
unlock: Any = intrinsic(_unlock)
