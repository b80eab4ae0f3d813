# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false
"""Attention within each of many packed texts, in one launch."""

import torch
import triton
import triton.language as tl

from .attention import UNBOUNDED, Attention


@triton.jit(do_not_specialize=["blocks"])
def attend_within_texts(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    offsets: tl.tensor,
    attended: tl.tensor,
    blocks: tl.tensor,
    QUERY_STRIDE: tl.constexpr,
    KEY_STRIDE: tl.constexpr,
    VALUE_STRIDE: tl.constexpr,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    HEAD: tl.constexpr,
    SCALE: tl.constexpr,
    BEFORE: tl.constexpr,
    AFTER: tl.constexpr,
    CAP: tl.constexpr,
    PADDED_HEAD: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program for each text, head and block of queries, with a running peak and mass."""
    pair, top = tl.program_id(0) // blocks, tl.program_id(0) % blocks * QUERIES
    text, head = pair // HEADS, pair % HEADS
    start = tl.load(offsets + text)
    length = (tl.load(offsets + text + 1) - start).to(tl.int32)
    if top >= length:
        return
    rows, depth = top + tl.arange(0, QUERIES)[:, None], tl.arange(0, PADDED_HEAD)[None, :]
    own = (rows < length) & (depth < HEAD)
    queries += start * QUERY_STRIDE + head * HEAD
    keys += start * KEY_STRIDE + head // GROUP * HEAD
    values += start * VALUE_STRIDE + head // GROUP * HEAD
    query = tl.load(queries + rows * QUERY_STRIDE + depth, own, 0)
    peak, mass = tl.full((QUERIES,), -1e30, tl.float32), tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, PADDED_HEAD), tl.float32)
    first, stop = top * 0, length
    if BEFORE is not None:
        first = tl.maximum(top - BEFORE, 0)
    if AFTER is not None:
        stop = tl.minimum(top + QUERIES + AFTER, length)
    while first < stop:
        near = first + tl.arange(0, KEYS)
        real = (near[:, None] < length) & (depth < HEAD)
        key = tl.load(keys + near[:, None] * KEY_STRIDE + depth, real, 0)
        value = tl.load(values + near[:, None] * VALUE_STRIDE + depth, real, 0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee")
        if CAP > 0:  # by tanh, which only CUDA's own library has
            scores = (2 * tl.sigmoid(scores * (2 * SCALE / CAP)) - 1) * (CAP / SCALE)
        seen = near[None, :] < length
        if BEFORE is not None:
            seen = seen & (near[None, :] >= rows - BEFORE)
        if AFTER is not None:
            seen = seen & (near[None, :] <= rows + AFTER)
        # What a row gathers before the first key that it sees, that key fades to nothing.
        scores = tl.where(seen, scores * (SCALE * 1.4426950408889634), -1e30)  # for exp2
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total *= fade[:, None]
        total = tl.dot(weights.to(value.dtype), value, total, input_precision="ieee")
        peak, mass = higher, mass * fade + tl.sum(weights, 1)
        first += KEYS
    attended += (start * HEADS + head) * HEAD
    tl.store(attended + rows * (HEADS * HEAD) + depth, total / mass[:, None], own)


def tiles(head: int, value_bytes: int) -> dict[str, int]:
    """Smaller for wide heads, which would not fit the registers and the shared memory."""
    padded = max(1 << (head - 1).bit_length(), 16)
    size = padded * value_bytes
    shape = {"QUERIES": 64 if size <= 512 else 32, "KEYS": 64 if size <= 256 else 32}
    return {"PADDED_HEAD": padded, **shape, "num_warps": 4 if size <= 256 else 8}


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    rule: Attention,
    offsets: torch.Tensor,
    longest: int,
) -> torch.Tensor:
    """Each has the shape (tokens, heads, head), and a token's heads lie side by side."""
    tokens, heads, head = query.shape
    attended, tile = query.new_empty(tokens, heads * head), tiles(head, query.element_size())
    blocks = triton.cdiv(longest, tile["QUERIES"])
    shape = *(one.stride(0) for one in (query, key, value)), heads, heads // key.shape[1], head
    reach = (None if side == UNBOUNDED else side for side in (rule.before, rule.after))
    attend_within_texts[(len(offsets) - 1) * heads * blocks,](
        query, key, value, offsets, attended, blocks, *shape, rule.scale, *reach, rule.cap, **tile
    )
    return attended
