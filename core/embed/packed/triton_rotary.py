# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false
"""The steps between a rotary layer's products, each in one pass over the memory."""

import torch
import triton
import triton.language as tl

from .rotary_network import Norm
from .triton_bert import PROGRAM_VALUES


@triton.jit(do_not_specialize=["count"])
def norm_and_rotate(
    heads: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    weight: tl.tensor,
    count: tl.tensor,
    EPSILON: tl.constexpr,
    STRIDE: tl.constexpr,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    PADDED_HALF: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """A row is one head of one token."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    tokens, depth = (rows // HEADS).to(tl.int64), tl.arange(0, PADDED_HALF)[None, :]
    at = heads + tokens * STRIDE + rows % HEADS * (2 * HALF) + depth
    real = (rows < count) & (depth < HALF)
    first, second = tl.load(at, real, 0).to(tl.float32), tl.load(at + HALF, real, 0).to(tl.float32)
    if weight is not None:
        scale = tl.rsqrt(tl.sum(first * first + second * second, 1)[:, None] / (2 * HALF) + EPSILON)
        first *= scale * tl.load(weight + depth, depth < HALF)
        second *= scale * tl.load(weight + HALF + depth, depth < HALF)
    cosine = tl.load(cosines + tokens * HALF + depth, real)
    sine = tl.load(sines + tokens * HALF + depth, real)
    tl.store(at, first * cosine - second * sine, real)
    tl.store(at + HALF, second * cosine + first * sine, real)


@triton.jit(do_not_specialize=["count"])
def activate_and_multiply(
    gates: tl.tensor,
    ups: tl.tensor,
    gated: tl.tensor,
    count: tl.tensor,
    ACTIVATION: tl.constexpr,
    STRIDE: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    across: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    rows = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    at, real = rows * STRIDE + columns, (rows < count) & (columns < WIDTH)
    x = tl.load(gates + at, real, 0).to(tl.float32)
    if ACTIVATION == "gelu":
        share = 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
    elif ACTIVATION == "tanh gelu":
        share = tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))
    else:
        share = tl.sigmoid(x)
    tl.store(gated + rows * WIDTH + columns, x * share * tl.load(ups + at, real, 0), real)


@triton.jit(do_not_specialize=["count"])
def add_to_residual(
    residual: tl.tensor,
    update: tl.tensor,
    update_weight: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    count: tl.tensor,
    UPDATE_EPSILON: tl.constexpr,
    EPSILON: tl.constexpr,
    CENTERS: tl.constexpr,
    WIDTH: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    depth = tl.arange(0, PADDED_WIDTH)[None, :]
    at, real = rows * WIDTH + depth, (rows < count) & (depth < WIDTH)
    total = tl.load(update + at, real, 0).to(tl.float32)
    if update_weight is not None:
        total *= tl.rsqrt(tl.sum(total * total, 1)[:, None] / WIDTH + UPDATE_EPSILON)
        total *= tl.load(update_weight + depth, depth < WIDTH, 0)
    total += tl.load(residual + at, real, 0)
    tl.store(residual + at, total, real)
    if CENTERS:
        total = tl.where(real, total - tl.sum(total, 1)[:, None] / WIDTH, 0)
    total *= tl.rsqrt(tl.sum(total * total, 1)[:, None] / WIDTH + EPSILON)
    total *= tl.load(weight + depth, depth < WIDTH)
    if bias is not None:
        total += tl.load(bias + depth, depth < WIDTH)
    tl.store(update + at, total, real)


def rotate(heads: torch.Tensor, norm: Norm | None, angles: torch.Tensor) -> torch.Tensor:
    """Written over `heads`, of the shape (tokens, heads, head)."""
    count, half = len(heads) * heads.shape[1], heads.shape[2] // 2
    padded = triton.next_power_of_2(half)
    rows = max(PROGRAM_VALUES // (2 * padded), 1)
    weight, epsilon = norm[:2] if norm else (None, 0)
    shape = heads.stride(0), heads.shape[1], half, padded, rows
    norm_and_rotate[triton.cdiv(count, rows),](heads, *angles, weight, count, epsilon, *shape)
    return heads


def gate(gates: torch.Tensor, ups: torch.Tensor, activation: str) -> torch.Tensor:
    gated, (count, width), columns = gates.new_empty(gates.shape), gates.shape, 128
    rows = PROGRAM_VALUES // columns
    activate_and_multiply[triton.cdiv(count, rows) * triton.cdiv(width, columns),](
        gates, ups, gated, count, activation, gates.stride(0), width, columns, rows
    )
    return gated


def add_norm(
    residual: torch.Tensor, update: torch.Tensor, update_norm: Norm | None, norm: Norm
) -> torch.Tensor:
    """Add the update to the residual, and write that, normed, over the update."""
    count, width = update.shape
    padded = triton.next_power_of_2(width)
    rows = max(PROGRAM_VALUES // padded, 1)
    update_weight, update_epsilon = update_norm[:2] if update_norm else (None, 0)
    tensors = residual, update, update_weight, norm.weight, norm.bias
    add_to_residual[triton.cdiv(count, rows),](
        *tensors, count, update_epsilon, norm.epsilon, norm.centers, width, padded, rows
    )
    return update
