"""Machine instructions for vectors of bytes and of float16, with plain forms for CPUs without."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import LANES, address_of

ROWS = 4  # queries that share each load of a panel
QUAD = 4  # dimensions that one broadcast carries

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_BYTES = ir.VectorType(ir.IntType(8), 2 * LANES)
_SUMS = ir.VectorType(_INT16, LANES)
_QUADS = ir.VectorType(_INT32, 2 * LANES // QUAD)


def _has(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _every_other(builder: Any, low: Any, high: Any, first: int) -> Any:
    lanes = ir.VectorType(_INT32, LANES)(list(range(first, 2 * LANES, 2)))
    return builder.shuffle_vector(low, high, lanes)


def _pair_products(context: Any, builder: Any, unsigned: Any, signed: Any) -> Any:
    """Byte by byte products, summed in pairs."""
    if _has(context, "avx2"):
        kind = ir.FunctionType(_SUMS, [_BYTES, _BYTES])
        name = "llvm.x86.avx2.pmadd.ub.sw"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [unsigned, signed])
    even, odd = (
        builder.mul(
            builder.zext(_every_other(builder, unsigned, unsigned, first), _SUMS),
            builder.sext(_every_other(builder, signed, signed, first), _SUMS),
        )
        for first in (0, 1)
    )
    return builder.add(even, odd)


def _panel_products(
    typing: Any, codes: Any, offsets: Any, panels: Any, start: Any, quads: Any, out: Any, at: Any
) -> Any:
    """Products, modulo 2 ** 16, of the rows at `offsets` with the panel at `start`.

    They go to `out` at the places `at`. Both tuples have ROWS members.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(place: int, offset: Any, kind: Any) -> Any:
            address = address_of(context, builder, signature.args[place], arguments[place], offset)
            return builder.bitcast(address, kind.as_pointer())

        rows = [pointer(0, row, _INT32) for row in cgutils.unpack_tuple(builder, arguments[1])]
        panel = pointer(2, arguments[3], _BYTES)
        sums = [[cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(2)] for _ in rows]
        with cgutils.for_range(builder, arguments[4]) as loop:
            quad: Any = loop.index
            first = builder.add(quad, quad)
            places = first, builder.add(first, first.type(1))
            halves = [builder.load(builder.gep(panel, [place]), align=1) for place in places]
            for row, row_sums in zip(rows, sums, strict=True):
                value = builder.load(builder.gep(row, [quad]), align=1)
                one = builder.insert_element(_QUADS(ir.Undefined), value, _INT32(0))
                spread = builder.bitcast(builder.shuffle_vector(one, one, _QUADS(None)), _BYTES)
                for half, total in zip(halves, row_sums, strict=True):
                    products = _pair_products(context, builder, spread, half)
                    builder.store(builder.add(builder.load(total), products), total)
        for row_sums, place in zip(sums, cgutils.unpack_tuple(builder, arguments[6]), strict=True):
            low, high = map(builder.load, row_sums)
            total = builder.add(*(_every_other(builder, low, high, first) for first in (0, 1)))
            builder.store(total, pointer(5, place, _SUMS), align=2)
        return context.get_dummy_value()

    places = types.UniTuple(types.int64, ROWS)
    return types.none(codes, places, panels, types.int64, types.int64, out, places), emit


def _widen(typing: Any, bits: Any) -> Any:
    """The finite float16 with these bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _has(context, "f16c"):
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())
        wide, single = builder.zext(arguments[0], _INT32), ir.FloatType()
        size = builder.and_(wide, _INT32(0x7FFF))
        normal = builder.add(builder.shl(size, _INT32(13)), _INT32(112 << 23))
        tiny = builder.bitcast(builder.fmul(builder.sitofp(size, single), single(2**-24)), _INT32)
        value = builder.select(builder.icmp_unsigned("<", size, _INT32(0x400)), tiny, normal)
        sign = builder.shl(builder.xor(wide, size), _INT32(16))
        return builder.bitcast(builder.or_(value, sign), single)

    return types.float32(types.uint16), emit


panel_products: Any = intrinsic(_panel_products)
widen: Any = intrinsic(_widen)
