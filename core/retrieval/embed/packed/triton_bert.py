# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false
"""The two steps of a BERT layer that are not matrix products, in Triton."""

import math

import torch
import triton
import triton.language as tl
from triton import knobs

ATTENTION = {"QUERIES": 64, "KEYS": 64, "num_warps": 4}
# The interpreter's time goes by programs, not by their size.
_NORM_VALUES = 1 << (18 if knobs.runtime.interpret else 11)


@triton.jit
def attend_within_texts(
    projected: tl.tensor,
    offsets: tl.tensor,
    attended: tl.tensor,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    HEAD: tl.constexpr,
    PADDED_HEAD: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program for each text and head, with the softmax kept as a running peak and mass."""
    text, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    start = tl.load(offsets + text)
    length = (tl.load(offsets + text + 1) - start).to(tl.int32)
    width: tl.constexpr = HEADS * HEAD
    depth = tl.arange(0, PADDED_HEAD)[None, :]
    source = projected + start * 3 * width + head * HEAD + depth
    target = attended + start * width + head * HEAD + depth
    top = 0
    while top < length:
        rows = top + tl.arange(0, QUERIES)[:, None]
        query = tl.load(source + rows * 3 * width, (rows < length) & (depth < HEAD), 0)
        peak, mass = tl.full((QUERIES,), -1e30, tl.float32), tl.zeros((QUERIES,), tl.float32)
        total = tl.zeros((QUERIES, PADDED_HEAD), tl.float32)
        first = 0
        while first < length:
            keys = first + tl.arange(0, KEYS)
            at, real = source + keys[:, None] * 3 * width, (keys[:, None] < length) & (depth < HEAD)
            key, value = tl.load(at + width, real, 0), tl.load(at + 2 * width, real, 0)
            scores = tl.dot(query, tl.trans(key), input_precision="ieee") * SCALE
            scores = tl.where(keys[None, :] < length, scores, -1e30)
            higher = tl.maximum(peak, tl.max(scores, 1))
            weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
            total *= fade[:, None]
            total = tl.dot(weights.to(value.dtype), value, total, input_precision="ieee")
            peak, mass = higher, mass * fade + tl.sum(weights, 1)
            first += KEYS
        tl.store(target + rows * width, total / mass[:, None], (rows < length) & (depth < HEAD))
        top += QUERIES


@triton.jit(do_not_specialize=["count"])
def add_and_normalize(
    values: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    count: tl.tensor,
    EPSILON: tl.constexpr,
    WIDTH: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    depth = tl.arange(0, PADDED_WIDTH)[None, :]
    at, real = rows * WIDTH + depth, (rows < count) & (depth < WIDTH)
    total = tl.load(values + at, real, 0).to(tl.float32) + tl.load(residual + at, real, 0)
    total = tl.where(real, total - tl.sum(total, 1)[:, None] / WIDTH, 0)
    total *= tl.rsqrt(tl.sum(total * total, 1)[:, None] / WIDTH + EPSILON)
    total = total * tl.load(weight + depth, depth < WIDTH) + tl.load(bias + depth, depth < WIDTH)
    tl.store(values + at, total, real)


def attend(projected: torch.Tensor, offsets: torch.Tensor, heads: int) -> torch.Tensor:
    """`projected` has a token's query, key and value in each row."""
    attended = projected.new_empty(len(projected), projected.shape[1] // 3)
    head = attended.shape[1] // heads
    shape = math.log2(math.e) / math.sqrt(head), heads, head, max(triton.next_power_of_2(head), 16)
    attend_within_texts[heads * (len(offsets) - 1),](
        projected, offsets, attended, *shape, **ATTENTION
    )
    return attended


def add_norm(
    values: torch.Tensor, residual: torch.Tensor, norm: torch.nn.LayerNorm
) -> torch.Tensor:
    """`norm(values + residual)`, written over `values`."""
    count, width = values.shape
    padded = triton.next_power_of_2(width)
    rows = max(_NORM_VALUES // padded, 1)
    arguments = values, residual, norm.weight, norm.bias, count, norm.eps, width, padded, rows
    add_and_normalize[triton.cdiv(count, rows),](*arguments)
    return values
