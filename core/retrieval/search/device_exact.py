"""Exact search on a GPU. A row whose float16 candidates leave a doubt is done again in float32."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import spans
from ....storage.progress import Advance, unwatched
from .device_rescore import rescore_on_device
from .device_top_k import (
    HALF_ERROR,
    SPARE,
    Block,
    DeviceTopK,
    Tiling,
    load_block,
    padded,
    target_blocks,
)
from .join import Join, TopK


def search_exact_on_device(
    join: Join,
    queries: np.ndarray,
    k: int,
    device: torch.device,
    tiling: Tiling,
    advance: Advance = unwatched,
) -> TopK:
    running = DeviceTopK(join, queries, k, device)
    for block in map(padded, _target_blocks(join, device, tiling)):
        # Few tiles hold a query's own document, and the others are spared a pass for the mask.
        shares = torch.isin(running.queries.groups, block.groups).cpu()
        for rows in spans(len(queries), tiling.queries):
            running.fold(rows, block, may_exclude=bool(shares[rows].any()))
        advance(len(queries) * len(block.groups) / len(join.targets))
    own, candidates, weakest = running.queries, running.candidates(), running.weakest_scores()
    del running
    top = rescore_on_device(join, own, candidates, k)
    unsure = np.isfinite(weakest) & (weakest + HALF_ERROR >= top.scores[:, -1])
    if unsure.any():
        own = load_block(join.queries, queries[unsure], device)
        again = _float32_candidates(join, own, k + SPARE, device, tiling)
        again = torch.column_stack([again, torch.tensor(top.copies[unsure], device=device)])
        top.put(unsure, rescore_on_device(join, own, again, k))
    return top


def _target_blocks(join: Join, device: torch.device, tiling: Tiling) -> Iterator[Block]:
    return target_blocks(join, range(len(join.targets)), tiling.targets, device)


def _float32_candidates(
    join: Join, own: Block, count: int, device: torch.device, tiling: Tiling
) -> torch.Tensor:
    ids = torch.full((len(own.ids), count), -1, device=device)
    scores = torch.full_like(ids, -torch.inf, dtype=torch.float32)
    for block in _target_blocks(join, device, tiling):
        targets = functional.normalize(block.vectors.float(), dim=1)
        for rows in spans(len(own.ids), max(tiling.queries // 16, 1)):
            tile = functional.normalize(own.vectors[rows].float(), dim=1) @ targets.T
            excluded = (own.groups[rows, None] == block.groups) | (tile > join.ceiling)
            # The best so far come first and have the lower ids, so a stable sort breaks ties by id.
            merged = torch.cat([scores[rows], tile.masked_fill_(excluded, -torch.inf)], dim=1)
            merged, order = merged.sort(dim=1, descending=True, stable=True)
            order = order[:, :count]
            kept = ids[rows].gather(1, order.clamp(max=count - 1))
            ids[rows] = torch.where(order < count, kept, block.ids[(order - count).clamp(min=0)])
            scores[rows] = merged[:, :count]
    return ids.masked_fill(scores == -torch.inf, -1)
