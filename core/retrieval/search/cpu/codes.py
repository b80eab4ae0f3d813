"""Vectors rounded to a byte a dimension, whose products cost a quarter of float32's.

A code is the unit vector divided by its own step. Its squared length stays below 2 ** 15, so a
product of two codes survives being summed in 16 bits, however often the sum wraps on the way.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import njit

from ...compiled import kernel, summing_kernel
from .byte_lanes import QUAD, ROWS, panel_products, widen
from .lanes import LANES

# Added to make a code unsigned. Two products of 180 by 90 just fit the instruction's 16 bits.
_LARGEST = 90
_LENGTH = 178.0


class Coded(NamedTuple):
    bits: np.ndarray  # of the float16 vectors
    inverse_lengths: np.ndarray
    codes: np.ndarray  # padded to whole quads
    steps: np.ndarray

    @classmethod
    def empty(cls, rows: int, dimensions: int) -> Self:
        return cls(
            np.empty((rows, dimensions), np.uint16),
            np.empty(rows, np.float32),
            np.full((rows, dimensions + -dimensions % QUAD), _LARGEST, np.uint8),
            np.empty(rows, np.float32),
        )

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        coded = cls.empty(*vectors.shape)
        coded.put(slice(None), vectors)
        return coded

    def put(self, rows: slice, vectors: np.ndarray) -> None:
        self.bits[rows] = vectors.astype(np.float16, copy=False).view(np.uint16)
        _encode(*(array[rows] for array in self))


class Panels(NamedTuple):
    """Signed codes of LANES vectors side by side, as `panel_products` reads them."""

    codes: np.ndarray
    excess: np.ndarray  # what the offset of the other side's codes adds to a product
    steps: np.ndarray


@njit(nogil=True, cache=True)
def pack(coded: Coded) -> Panels:
    count, depth = coded.codes.shape
    padded = count + -count % LANES
    quads = np.zeros((padded // LANES, depth // QUAD, LANES), np.int32)
    excess, steps = np.zeros(padded, np.int16), np.zeros(padded, np.float32)
    signed = np.empty(depth, np.int8)
    signed_quads = signed.view(np.int32)
    for row in range(count):
        total = np.int16(0)
        for place in range(depth):
            signed[place] = coded.codes[row, place] - _LARGEST
            total = np.int16(total + signed[place])
        for quad in range(len(signed_quads)):
            quads[row // LANES, quad, row % LANES] = signed_quads[quad]
        excess[row], steps[row] = total * _LARGEST, coded.steps[row]
    return Panels(quads.reshape(-1).view(np.int8), excess, steps)


def rough_cosines(vectors: np.ndarray, panels: Panels) -> np.ndarray:
    """Off by about 0.002. The columns past the panels' last vector are zero."""
    coded, width = Coded.of(vectors), len(panels.steps)
    scores = np.empty((len(vectors), width), np.float32)
    sums = np.empty((ROWS, width), np.int16)
    _rough_cosines(coded, np.arange(len(vectors)), panels, sums, scores)
    return scores


@summing_kernel
def half_product(one: np.ndarray, other: np.ndarray) -> float:
    total = np.float32(0)
    for place in range(len(one)):
        total += widen(one[place]) * widen(other[place])
    return total  # pyright: ignore[reportReturnType]


@kernel
def rough_rows(
    coded: Coded, rows: np.ndarray, panels: Panels, sums: np.ndarray, scores: np.ndarray
) -> None:
    """The rough cosines of up to ROWS `rows` with every vector in the panels."""
    depth, width, last = coded.codes.shape[1], sums.shape[1], len(rows) - 1
    offsets = (
        rows[0] * depth,
        rows[min(1, last)] * depth,
        rows[min(2, last)] * depth,
        rows[last] * depth,
    )
    for start in range(0, width, LANES):
        at = (start, start + width, start + 2 * width, start + 3 * width)
        panel_products(coded.codes, offsets, panels.codes, start * depth, depth // QUAD, sums, at)
    for i in range(len(rows)):
        step = coded.steps[rows[i]]
        for j in range(width):
            product = np.float32(np.int16(sums[i, j] - panels.excess[j]))
            scores[i, j] = product * step * panels.steps[j]


@kernel
def _rough_cosines(
    coded: Coded, rows: np.ndarray, panels: Panels, sums: np.ndarray, scores: np.ndarray
) -> None:
    for first in range(0, len(rows), ROWS):
        rough_rows(coded, rows[first : first + ROWS], panels, sums, scores[first : first + ROWS])


@summing_kernel
def _encode(
    bits: np.ndarray, inverse_lengths: np.ndarray, codes: np.ndarray, steps: np.ndarray
) -> None:
    for row in range(len(bits)):
        vector, code = bits[row], codes[row]
        peak = np.uint16(1)
        for place in range(len(vector)):
            peak = max(peak, np.uint16(vector[place] & 0x7FFF))
        length = max(np.sqrt(half_product(vector, vector)), 1e-12)
        scale = np.float32(min(_LENGTH / length, _LARGEST / widen(peak)))
        squares = along = np.float32(1 << 15)
        while squares >= 1 << 15:
            squares = along = np.float32(0)
            for place in range(len(vector)):
                value = np.rint(widen(vector[place]) * scale)
                code[place] = np.int32(value) + _LARGEST
                squares += value * value
                along += value * widen(vector[place])
            scale *= np.float32(0.9)  # for another try, if rounding made the code too long
        inverse_lengths[row] = 1 / length
        steps[row] = 1 / max(along / length, 1)  # not 1 / scale, so that rounding adds no bias
