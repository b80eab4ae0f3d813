"""A layer's rule of attention, and that rule applied to packed texts in plain PyTorch."""

from typing import NamedTuple

import torch
from torch.nn import functional

from ....storage.arrays import spans
from .packing import Runs, by_run

UNBOUNDED = 1 << 30
_BLOCK_QUERIES = 64


class Attention(NamedTuple):
    scale: float
    before: int = UNBOUNDED  # how many tokens a token sees on its left
    after: int = UNBOUNDED
    cap: float = 0  # if given, scores are squeezed under it by tanh

    def mask(self, queries: slice, keys: slice, device: torch.device) -> torch.Tensor:
        rows, columns = (torch.arange(s.start, s.stop, device=device) for s in (queries, keys))
        return (columns >= rows[:, None] - self.before) & (columns <= rows[:, None] + self.after)


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Attention, runs: Runs
) -> torch.Tensor:
    """Each has the shape (tokens, heads, head). Several heads may share a key and a value."""
    # A GPU's fused kernels take shared keys only with no mask, and in half precision.
    if (rule.cap or not query.is_cpu) and (group := query.shape[1] // key.shape[1]) > 1:
        key, value = (one.repeat_interleave(group, dim=1) for one in (key, value))
    attended = query.new_empty(query.shape)
    for run in zip(*(by_run(one, runs) for one in (attended, query, key, value)), strict=True):
        _attend_run(rule, *(one.transpose(1, 2) for one in run))
    return attended.flatten(1)


def _attend_run(
    rule: Attention, out: torch.Tensor, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
) -> None:
    tokens, options = query.shape[2], {"scale": rule.scale, "enable_gqa": query.is_cpu}
    fast = functional.scaled_dot_product_attention
    if not rule.cap and rule.before >= tokens - 1 and not 0 < rule.after < tokens - 1:
        out.copy_(fast(query, key, value, is_causal=not rule.after, **options))
        return
    # By blocks, so that a long text costs its length times the window and not its square.
    for rows in spans(tokens, _BLOCK_QUERIES):
        near = slice(max(rows.start - rule.before, 0), min(rows.stop + rule.after, tokens))
        block = query[:, :, rows], key[:, :, near], value[:, :, near]
        mask = rule.mask(rows, near, query.device)
        out[:, :, rows] = _capped(rule, *block, mask) if rule.cap else fast(*block, mask, **options)


def _capped(
    rule: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
) -> torch.Tensor:
    scores = (query.float() @ key.float().mT).mul_(rule.scale / rule.cap).tanh_().mul_(rule.cap)
    return scores.masked_fill_(~mask, -torch.inf).softmax(-1).to(value.dtype) @ value
