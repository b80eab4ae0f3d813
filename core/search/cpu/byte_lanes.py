"""Machine instructions for vectors of bytes and of float16, with plain forms for CPUs without."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import LANES, address_of, in_every_lane, load_lanes

ROWS = 6  # queries that share each load of a panel; their sums fill the registers
QUAD = 4  # dimensions that one broadcast carries

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_BYTES = ir.VectorType(ir.IntType(8), 2 * LANES)
_SUMS = ir.VectorType(_INT16, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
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


def _products(context: Any, builder: Any, rows: list[Any], panel: Any, quads: Any) -> list[Any]:
    """Of each row with the panel's LANES vectors, modulo 2 ** 16."""
    sums = [[cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(2)] for _ in rows]
    with cgutils.for_range(builder, quads) as loop:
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
    pairs = ((builder.load(low), builder.load(high)) for low, high in sums)
    return [builder.add(*(_every_other(builder, *two, first) for first in (0, 1))) for two in pairs]


def _rough_tile(
    typing: Any, coded: Any, rows: Any, panels: Any, start: Any, out: Any, at: Any
) -> Any:
    """Rough cosines of ROWS `rows` with the LANES vectors from `start`, to `out` at `at`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def field(place: int, name: str) -> tuple[Any, Any]:
            kind = signature.args[place]
            index = kind.fields.index(name)
            return kind[index], builder.extract_value(arguments[place], index)

        def pointer(array: tuple[Any, Any], offset: Any, kind: Any) -> Any:
            return builder.bitcast(address_of(context, builder, *array, offset), kind.as_pointer())

        def item(array: tuple[Any, Any], offset: Any) -> Any:
            return builder.load(address_of(context, builder, *array, offset))

        codes, first = field(0, "codes"), arguments[3]
        shape = context.make_array(codes[0])(context, builder, codes[1]).shape
        depth = builder.extract_value(shape, 1)
        numbers, places = (
            [item((signature.args[place], arguments[place]), depth.type(n)) for n in range(ROWS)]
            for place in (1, 5)
        )
        own = [pointer(codes, builder.mul(number, depth), _INT32) for number in numbers]
        panel = pointer(field(2, "codes"), builder.mul(first, depth), _BYTES)
        sums = _products(context, builder, own, panel, builder.udiv(depth, depth.type(QUAD)))
        excess, steps, shifts = (
            load_lanes(context, builder, *field(2, name), first)
            for name in ("excess", "steps", "shifts")
        )
        for number, place, total in zip(numbers, places, sums, strict=True):
            step, shift = (
                in_every_lane(builder, item(field(0, name), number)) for name in ("steps", "shifts")
            )
            product = builder.fmul(builder.sitofp(builder.sub(total, excess), _FLOATS), step)
            score = builder.fadd(builder.fadd(builder.fmul(product, steps), shifts), shift)
            builder.store(score, pointer((out, arguments[4]), place, _FLOATS), align=4)
        return context.get_dummy_value()

    return types.none(coded, rows, panels, types.int64, out, at), emit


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


rough_tile: Any = intrinsic(_rough_tile)
widen: Any = intrinsic(_widen)
