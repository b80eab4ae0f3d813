# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false
"""A BERT layer's residual and norm, in Triton."""

import torch
import triton
import triton.language as tl
from triton import knobs

# The interpreter's time goes by programs, not by their size.
PROGRAM_VALUES = 1 << (18 if knobs.runtime.interpret else 11)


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


def add_norm(
    values: torch.Tensor, residual: torch.Tensor, norm: torch.nn.LayerNorm
) -> torch.Tensor:
    """`norm(values + residual)`, written over `values`."""
    count, width = values.shape
    padded = triton.next_power_of_2(width)
    rows = max(PROGRAM_VALUES // padded, 1)
    arguments = values, residual, norm.weight, norm.bias, count, norm.eps, width, padded, rows
    add_and_normalize[triton.cdiv(count, rows),](*arguments)
    return values
