"""`rescore` on a GPU. Each target is read once, however many queries have it as a candidate."""

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import spans
from .device_top_k import Block, load_block, target_blocks
from .join import Join, TopK

_BLOCK_VALUES = 1 << 25
_PAIR_VALUES = 1 << 24
_QUERY_ROWS = 1 << 16


def rescore_on_device(join: Join, queries: Block, candidates: torch.Tensor, k: int) -> TopK:
    ids = functional.pad(candidates, (0, max(k - candidates.shape[1], 0)), value=-1)
    for rows in spans(len(ids), _QUERY_ROWS):
        ordered = ids[rows].sort(dim=1).values
        ordered[:, 1:].masked_fill_(ordered[:, 1:] == ordered[:, :-1], -1)
        ids[rows] = ordered
    scores = _cosines(join, queries, ids)
    top = TopK.empty(len(ids), k)
    for rows in spans(len(ids), _QUERY_ROWS):
        is_copy = scores[rows] > float(np.float32(join.ceiling))
        found = _best(ids[rows], scores[rows].masked_fill(is_copy, -torch.inf), k)
        copies, copy_scores = _best(ids[rows], scores[rows].masked_fill(~is_copy, -torch.inf), 1)
        top.put(rows, TopK(*found, copies[:, 0], copy_scores[:, 0]))
    return top


def rescore_from_host(
    join: Join, queries: np.ndarray, candidates: np.ndarray, k: int, device: torch.device
) -> TopK:
    own = load_block(join.queries, queries, device)
    return rescore_on_device(join, own, torch.tensor(candidates, device=device).long(), k)


def _cosines(join: Join, queries: Block, ids: torch.Tensor) -> torch.Tensor:
    scores = torch.full_like(ids, -torch.inf, dtype=torch.float32)
    is_needed = torch.zeros(len(join.targets) + 1, dtype=torch.bool, device=ids.device)
    is_needed[ids] = True  # -1 marks the spare place at the end
    needed = is_needed[:-1].nonzero()[:, 0].cpu().numpy()
    for block in target_blocks(join, needed, _BLOCK_VALUES // join.dimensions, ids.device):
        inside = ((ids >= block.ids[0]) & (ids <= block.ids[-1])).nonzero()
        for pairs in inside.split(_PAIR_VALUES // join.dimensions):
            rows, columns = pairs.T
            places = torch.searchsorted(block.ids, ids[rows, columns])
            cosines = _paired_cosines(queries.vectors[rows], block.vectors[places])
            own_group = queries.groups[rows] == block.groups[places]
            scores[rows, columns] = cosines.masked_fill_(own_group, -torch.inf)
    return scores


def _paired_cosines(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """In float64: equal vectors must tie, and a GPU's order of summing follows the shape."""
    left, right = left.double(), right.double()
    lengths = left.norm(dim=1) * right.norm(dim=1)
    return (left.mul_(right).sum(dim=1) / lengths.clamp_(min=1e-12)).float()


def _best(ids: torch.Tensor, scores: torch.Tensor, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`ids` ascend, so a stable sort breaks ties by id."""
    scores, order = (part[:, :k] for part in scores.sort(dim=1, descending=True, stable=True))
    found = ids.gather(1, order).masked_fill_(scores == -torch.inf, -1)
    return found.cpu().numpy(), scores.cpu().numpy()
