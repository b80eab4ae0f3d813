"""Vectors rounded to a byte a dimension, whose products cost a quarter of float32's.

A code is the unit vector less a centre, divided by its own step. Embeddings share a large mean, and
what is left without it is rounded more finely. A code's squared length stays below 2 ** 15, so a
product of two survives being summed in 16 bits, however often the sum wraps on the way.
"""

from typing import NamedTuple, Self

import numpy as np

from ....storage.arrays import Rows, sparse_rows
from ...compute.compiled import compiled, inlined, summing_kernel
from .byte_lanes import QUAD, ROWS, rough_tile, widen
from .lanes import LANES

# Added to make a code unsigned. Two products of 180 by 90 just fit the instruction's 16 bits.
_LARGEST = 90
_LENGTH = 178.0
# Six standard deviations of the error in a product of two codes.
SLACK = 440
_MOST_SQUARES = (1 << 15) - SLACK
# Far more than float32's rounding, which is all the error of vectors that lie on the centre.
ROUNDING = np.float32(2e-5)
_CENTRE_ROWS = 256


class Coded(NamedTuple):
    """A cosine is about the product of two codes and of their steps, plus both shifts."""

    bits: np.ndarray  # of the float16 vectors
    inverse_lengths: np.ndarray
    codes: np.ndarray  # padded to whole quads
    steps: np.ndarray
    shifts: np.ndarray

    @classmethod
    def empty(cls, rows: int, dimensions: int) -> Self:
        bits, floats = np.empty((rows, dimensions), np.uint16), np.empty((3, rows), np.float32)
        codes = np.empty((rows, dimensions + -dimensions % QUAD), np.uint8)
        return cls(bits, floats[0], codes, floats[1], floats[2])

    @classmethod
    def of(cls, vectors: np.ndarray, centre: np.ndarray) -> Self:
        coded = cls.empty(*vectors.shape)
        coded.put(np.arange(len(vectors)), vectors, centre)
        return coded

    def put(self, rows: np.ndarray, vectors: np.ndarray, centre: np.ndarray) -> None:
        """Codes that are to be multiplied need the same centre."""
        bits = np.require(vectors, np.float16, ["C", "W"]).view(np.uint16)
        _encode(self, rows, bits, centre, np.empty_like(centre))


def centre_of(vectors: Rows) -> np.ndarray:
    rows = np.arange(0, len(vectors), len(vectors) // _CENTRE_ROWS + 1)
    return sparse_rows(vectors, rows).sum(axis=0, dtype=np.float32) / np.float32(max(len(rows), 1))


class Panels(NamedTuple):
    """Signed codes of LANES vectors side by side, as `rough_tile` reads them."""

    codes: np.ndarray
    excess: np.ndarray  # what the offset of the other side's codes adds to a product
    steps: np.ndarray
    shifts: np.ndarray  # -inf past the last vector


@compiled
def pack(coded: Coded, start: int, stop: int, as_bounds: bool) -> Panels:
    """With `as_bounds`, a rough cosine has its slack added, and is above the true one."""
    depth, padded = coded.codes.shape[1], stop - start + -(stop - start) % LANES
    quads = np.zeros((padded // LANES, depth // QUAD, LANES), np.int32)
    excess, steps = np.zeros(padded, np.int16), np.zeros(padded, np.float32)
    shifts, signed = np.full(padded, -np.inf, np.float32), np.empty(depth, np.int8)
    signed_quads = signed.view(np.int32)
    for row in range(stop - start):
        code, panel, total = coded.codes[start + row], quads[row // LANES], np.int16(0)
        for place in range(depth):
            signed[place] = code[place] - _LARGEST
            total = np.int16(total + signed[place])
        for quad in range(len(signed_quads)):
            panel[quad, np.uint64(row % LANES)] = signed_quads[quad]
        excess[row], steps[row] = total * _LARGEST - as_bounds * SLACK, coded.steps[start + row]
        shifts[row] = coded.shifts[start + row] + as_bounds * ROUNDING
    return Panels(quads.reshape(-1).view(np.int8), excess, steps, shifts)


@inlined
def rough_rows(
    coded: Coded,
    rows: np.ndarray,
    panels: Panels,
    start: int,
    scores: np.ndarray,
    turns: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Up to ROWS `rows` with the panels from `start`, into the rows `turns` of the scores."""
    numbers, at, width = spare[0], spare[1], scores.shape[1]
    for i in range(ROWS):
        own = np.uint64(min(i, len(rows) - 1))
        numbers[i], at[i] = rows[own], turns[own] * width
    for lane in range(0, width, LANES):
        rough_tile(coded, numbers, panels, start + lane, scores, at)
        for i in range(ROWS):
            at[i] += LANES


@summing_kernel
def half_product(one: np.ndarray, other: np.ndarray) -> float:
    total = np.float32(0)
    for place in range(len(one)):
        total += widen(one[place]) * widen(other[place])
    return total  # pyright: ignore[reportReturnType]


@summing_kernel
def _encode(
    coded: Coded, rows: np.ndarray, bits: np.ndarray, centre: np.ndarray, rest: np.ndarray
) -> None:
    for given, row in enumerate(rows):
        vector, kept, code = bits[given], coded.bits[row], coded.codes[row]
        inverse = np.float32(1 / max(np.sqrt(half_product(vector, vector)), 1e-12))
        own_squares, shift, peak = np.float32(1e-12), np.float32(0), np.int32(0)
        for place in range(len(vector)):
            kept[place] = vector[place]
            value = rest[place] = widen(vector[place]) * inverse - centre[place]
            own_squares += value * value
            shift += centre[place] * (value + np.float32(0.5) * centre[place])
            peak = max(peak, np.float32(abs(value)).view(np.int32))
        largest = max(np.int32(peak).view(np.float32), 1e-6)
        scale = np.float32(min(_LENGTH / np.sqrt(own_squares), _LARGEST / largest))
        squares = along = np.float32(_MOST_SQUARES)
        while squares >= _MOST_SQUARES:
            squares = along = np.float32(0)
            for place in range(len(rest)):
                value = np.rint(rest[place] * scale)
                code[place] = np.int32(value) + _LARGEST
                squares += value * value
                along += value * rest[place]
            scale *= np.float32(0.9)  # for another try, if rounding made the code too long
        for place in range(len(rest), len(code)):
            code[place] = _LARGEST
        coded.inverse_lengths[row], coded.shifts[row] = inverse, shift
        # Not 1 / scale, so that rounding adds no bias.
        coded.steps[row] = own_squares / max(along, np.sqrt(own_squares))
