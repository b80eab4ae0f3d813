"""Leaving out repeats of one vector that no query can want. Each would be a hit for all others."""

import torch

from .blocks import Block

_VALUES_AT_ONCE = 1 << 23


def wanted_rows(block: Block, k: int) -> torch.Tensor:
    """A mask that keeps at most 2K copies of a vector."""
    size = max(_VALUES_AT_ONCE // block.vectors.shape[1], 1)
    _, kinds, counts = _hashes(block.vectors, size).unique(return_inverse=True, return_counts=True)
    wanted = counts[kinds] <= 2 * k
    if not len(crowd := (~wanted).nonzero()[:, 0]):
        return wanted
    example = torch.zeros_like(counts).scatter_(0, kinds[crowd], crowd)
    for part in crowd.split(size):  # equal hashes prove nothing
        wanted[part] = (block.vectors[part] != block.vectors[example[kinds[part]]]).any(dim=1)
    crowd = crowd[~wanted[crowd]]
    crowd = crowd[block.ids[crowd].argsort()]
    wanted[crowd[first_of_tied(kinds[crowd], block.groups[crowd], k)]] = True
    return wanted


def first_of_tied(kinds: torch.Tensor, groups: torch.Tensor, k: int) -> torch.Tensor:
    """The places that a query can want, among targets in id order that tie if of one kind.

    It wants the first K outside its group. Each is among the first K of its own group, and at
    most K of those are in the query's.
    """
    pairs = kinds * len(groups) + groups.unique(return_inverse=True)[1]
    early = (_earlier_equals(pairs) < k).nonzero()[:, 0]
    return early[_earlier_equals(kinds[early]) < 2 * k]


def _earlier_equals(labels: torch.Tensor) -> torch.Tensor:
    labels, order = labels.sort(stable=True)
    counts = torch.arange(len(labels), device=labels.device) - torch.searchsorted(labels, labels)
    return torch.empty_like(counts).scatter_(0, order, counts)


def _hashes(vectors: torch.Tensor, size: int) -> torch.Tensor:
    words = vectors.view(torch.int32)
    factors = torch.randint(1 << 62, words.shape[1:], generator=torch.Generator().manual_seed(0))
    factors = factors.to(vectors.device)
    return torch.cat([(part * factors).sum(dim=1) for part in words.split(size)])
