"""The few machine instructions that the top-K kernels need and Numba has no words for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16

_INT = ir.IntType(32)


def address_of(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def load_lanes(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    address = address_of(context, builder, kind, array, offset)
    lanes = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.load(builder.bitcast(address, lanes.as_pointer()), align=4)


def in_every_lane(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, LANES)([0] * LANES))


def _bits(builder: Any, marks: Any) -> Any:
    return builder.zext(builder.bitcast(marks, ir.IntType(LANES)), ir.IntType(64))


def _above_floor(typing: Any, tile: Any, offset: Any, floor: Any) -> Any:
    """A bit for each of the LANES floats from `offset` that is at least `floor`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = load_lanes(context, builder, tile, *arguments[:2])
        floors = in_every_lane(builder, arguments[2])
        return _bits(builder, builder.fcmp_ordered(">=", values, floors))

    return types.int64(tile, types.int64, types.float32), emit


def _above_floors(typing: Any, tile: Any, offset: Any, floors: Any, start: Any) -> Any:
    """The same, with a floor for each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = load_lanes(context, builder, tile, *arguments[:2])
        least = load_lanes(context, builder, floors, *arguments[2:])
        return _bits(builder, builder.fcmp_ordered(">=", values, least))

    return types.int64(tile, types.int64, floors, types.int64), emit


def _equal_to(typing: Any, integers: Any, offset: Any, value: Any) -> Any:
    """A bit for each of the LANES integers from `offset` that equals `value`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = load_lanes(context, builder, integers, *arguments[:2])
        sought = in_every_lane(builder, arguments[2])
        return _bits(builder, builder.icmp_signed("==", values, sought))

    return types.int64(integers, types.int64, integers.dtype), emit


def _raise_to(typing: Any, floats: Any, offset: Any, others: Any, start: Any) -> Any:
    """Each of the LANES floats from `offset` becomes the greater of itself and another."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = load_lanes(context, builder, floats, *arguments[:2])
        theirs = load_lanes(context, builder, others, *arguments[2:])
        greater = builder.select(builder.fcmp_ordered(">", own, theirs), own, theirs)
        address = address_of(context, builder, floats, *arguments[:2])
        builder.store(greater, builder.bitcast(address, own.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(floats, types.int64, others, types.int64), emit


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
equal_to: Any = intrinsic(_equal_to)
raise_to: Any = intrinsic(_raise_to)
lowest_bit: Any = intrinsic(_lowest_bit)
prefetch: Any = intrinsic(_prefetch)
try_lock: Any = intrinsic(_try_lock)
unlock: Any = intrinsic(_unlock)
