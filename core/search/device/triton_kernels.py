# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false
"""The kernels in Triton. No score leaves the registers: the product writes only where it hits."""

import torch
import triton
import triton.language as tl
from triton import knobs

from .blocks import DEPTH
from .kernels import Hits, Operand
from .rectangles import tiles

# Two such tiles fit a multiprocessor, so that one multiplies while the other compares.
TILE = {"HEIGHT": 128, "WIDTH": 128, "DEPTH": DEPTH}
LAUNCH = {"num_warps": 4, "num_stages": 3}
_STRIP_COLUMNS = 4096
# The interpreter's time goes by programs, not by their size.
_PAIRS, _WORDS = (4096, 1 << 16) if knobs.runtime.interpret else (32, 512)


@triton.jit(do_not_specialize=["room"])
def find_hits(
    left: tl.tensor,
    left_groups: tl.tensor,
    left_floors: tl.tensor,
    left_gaps: tl.tensor,
    picks: tl.tensor,
    right: tl.tensor,
    right_groups: tl.tensor,
    right_floors: tl.tensor,
    strips: tl.tensor,
    hits: tl.tensor,
    count: tl.tensor,
    room: tl.tensor,
    BOTH_WAYS: tl.constexpr,
    GAPS: tl.constexpr,
    DIMENSIONS: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Appends a row, a column and a word of bits, and leaves a slot free for each further bit."""
    strip = strips + 4 * tl.program_id(0)
    places, bottom = tl.load(strip) + tl.arange(0, HEIGHT), tl.load(strip + 1)
    start, stop = tl.load(strip + 2), tl.load(strip + 3)
    rows = tl.load(picks + tl.minimum(places, bottom - 1))
    floors, groups = tl.load(left_floors + rows), tl.load(left_groups + rows)
    low = tl.load(left_gaps + 2 * rows) if GAPS else floors
    high = tl.load(left_gaps + 2 * rows + 1) if GAPS else floors
    depth, across = tl.arange(0, DEPTH), tl.arange(0, WIDTH)
    queries = left + rows[:, None] * DIMENSIONS + depth[None, :]
    while start < stop:
        columns = tl.minimum(start + across, stop - 1)
        targets = right + columns.to(tl.int64)[None, :] * DIMENSIONS + depth[:, None]
        # Asked for before the product, which hides the wait for them.
        their_floors = tl.load(right_floors + columns) if BOTH_WAYS else None
        their_groups = tl.load(right_groups + columns)
        scores = tl.zeros((HEIGHT, WIDTH), tl.float32)
        for step in range(0, DIMENSIONS, DEPTH):
            scores = tl.dot(tl.load(queries + step), tl.load(targets + step), scores)
        hit = scores >= floors[:, None]
        if GAPS:
            hit &= (scores <= low[:, None]) | (scores >= high[:, None])
        if BOTH_WAYS:
            hit |= scores >= their_floors[None, :]
        hit &= groups[:, None] != their_groups[None, :]

        # A thread holds the columns 8j + 2 * lane + {0, 1} of its rows, so these sums stay inside
        # it: one word for each row, lane and 128 columns.
        bits = tl.where(hit, (1 << (across % 128 // 8 * 2 + across % 2))[None, :], 0)
        words = tl.sum(tl.sum(tl.reshape(bits, (HEIGHT, WIDTH // 128, 16, 4, 2)), 4), 2)
        firsts = start + tl.arange(0, WIDTH // 128)[:, None] * 128 + tl.arange(0, 4)[None, :] * 2
        left_over = tl.maximum(stop - firsts, 0)
        real_bits = tl.minimum(left_over // 8 * 2 + tl.minimum(left_over % 8, 2), 32)
        words &= ((1 << real_bits.to(tl.int64)) - 1).to(tl.int32)[None, :, :]

        zeros = tl.zeros_like(words)
        wanted = (words != 0) & (places < bottom)[:, None, None]
        slots = tl.atomic_add(count + zeros, _count_bits(words).to(tl.int64), wanted, sem="relaxed")
        wanted &= slots < room
        tl.store(hits + 3 * slots, zeros + rows.to(tl.int32)[:, None, None], wanted)
        tl.store(hits + 3 * slots + 1, zeros + firsts[None, :, :], wanted)
        tl.store(hits + 3 * slots + 2, words, wanted)
        start += WIDTH


@triton.jit
def _count_bits(words: tl.tensor) -> tl.tensor:
    words = (words & 0x55555555) + (words >> 1 & 0x55555555)
    words = (words & 0x33333333) + (words >> 2 & 0x33333333)
    return (words + (words >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24


@triton.jit(do_not_specialize=["count"])
def unpack_hits(
    hits: tl.tensor, rows: tl.tensor, columns: tl.tensor, count: tl.tensor, WORDS: tl.constexpr
) -> None:
    slots = tl.program_id(0) * WORDS + tl.arange(0, WORDS)
    words = tl.load(hits + 3 * slots + 2, slots < count, 0)
    row, first = tl.load(hits + 3 * slots, words != 0), tl.load(hits + 3 * slots + 1, words != 0)
    for bit in range(32):
        is_set = words >> bit & 1
        tl.store(rows + slots, row, is_set != 0)
        tl.store(columns + slots, first + bit // 2 * 8 + bit % 2, is_set != 0)
        slots += is_set


@triton.jit(do_not_specialize=["count"])
def score_pairs(
    left: tl.tensor,
    rows: tl.tensor,
    right: tl.tensor,
    columns: tl.tensor,
    scores: tl.tensor,
    count: tl.tensor,
    DIMENSIONS: tl.constexpr,
    PAIRS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    pairs = tl.program_id(0) * PAIRS + tl.arange(0, PAIRS)
    depth = tl.arange(0, DEPTH)[None, :]
    ones = left + tl.load(rows + pairs, pairs < count, 0)[:, None] * DIMENSIONS + depth
    others = right + tl.load(columns + pairs, pairs < count, 0)[:, None] * DIMENSIONS + depth
    products = tl.zeros((PAIRS, DEPTH), tl.float32)
    one_squares, other_squares = tl.zeros_like(products), tl.zeros_like(products)
    for step in range(0, DIMENSIONS, DEPTH):
        one, other = tl.load(ones + step).to(tl.float32), tl.load(others + step).to(tl.float32)
        products += one * other
        one_squares += one * one
        other_squares += other * other
    lengths = tl.maximum(tl.sqrt_rn(tl.sum(one_squares, 1) * tl.sum(other_squares, 1)), 1e-12)
    tl.store(scores + pairs, tl.div_rn(tl.sum(products, 1), lengths), pairs < count)


class TritonKernels:
    name = "Triton"
    rounding = 0.0

    def hits(
        self, left: Operand, picks: torch.Tensor, right: Operand, work: torch.Tensor, room: int
    ) -> Hits:
        strips = tiles(work.to(picks.device), TILE["HEIGHT"], _STRIP_COLUMNS).int()
        hits, count = strips.new_zeros((room, 3)), picks.new_zeros(1)
        both_ways, gaps = right.floors is not None, left.gaps is not None
        # The floors stand in for what the kernel will not read.
        left = left if gaps else left._replace(gaps=left.floors)
        right = right if both_ways else right._replace(floors=left.floors)
        arguments = *left, picks, *right[:3], strips, hits, count, room, both_ways, gaps
        with torch.cuda.device_of(picks):
            find_hits[len(strips),](*arguments, left.vectors.shape[1], **TILE, **LAUNCH)
            if not 0 < (found := int(count)) <= room:
                return Hits(picks[:0], picks[:0], found)
            rows, columns = picks.new_empty(found), picks.new_empty(found)
            unpack_hits[triton.cdiv(found, _WORDS),](hits, rows, columns, found, _WORDS)
        return Hits(rows, columns, found)

    def cosines(
        self, left: torch.Tensor, rows: torch.Tensor, right: torch.Tensor, columns: torch.Tensor
    ) -> torch.Tensor:
        scores = torch.empty(len(rows), device=rows.device)
        arguments = left, rows.contiguous(), right, columns.contiguous(), scores, len(rows)
        with torch.cuda.device_of(rows):
            score_pairs[triton.cdiv(len(rows), _PAIRS),](*arguments, left.shape[1], _PAIRS, DEPTH)
        return scores
