"""Exact search on a GPU, in plain PyTorch, so that CPU tensors can run the same code.

Float16 products choose K and some spare candidates, which are then scored precisely. A row whose
spares leave room for doubt is searched again in float32.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ...storage.arrays import spans
from .join import Join, Side, TopK

_SPARE = 16
_STRETCH = 64
# Each vector's length and each float16 score is off by at most 2 ** -11.
_HALF_ERROR = 1.5e-3
_RESCORE_VALUES = 1 << 24


@dataclass(frozen=True)
class Tiling:
    queries: int = 8192
    targets: int = 1 << 16


class _Block(NamedTuple):
    ids: torch.Tensor
    vectors: torch.Tensor
    groups: torch.Tensor


def search_on_device(
    join: Join,
    queries: np.ndarray,
    k: int,
    device: str,
    advance: Callable[[float], None] = lambda rows: None,
    tiling: Tiling | None = None,
) -> TopK:
    search = _DeviceSearch(join, torch.device(device), tiling or Tiling())
    candidates, rough_scores = search.candidates(queries, k + _SPARE, advance)
    top = search.rescore(queries, candidates, k)
    weakest = rough_scores[:, -1]
    unsure = np.isfinite(weakest) & (weakest + _HALF_ERROR >= top.scores[:, -1])
    if unsure.any():
        again = queries[unsure]
        found = search.rescore(again, search.precise_candidates(again, k + _SPARE), k)
        top.ids[unsure], top.scores[unsure] = found
    return top


class _DeviceSearch:
    def __init__(self, join: Join, device: torch.device, tiling: Tiling) -> None:
        self._join = join
        self._device = device
        self._tiling = tiling

    def candidates(
        self, queries: np.ndarray, count: int, advance: Callable[[float], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        own = self._load(self._join.queries, queries)
        ids, scores = self._empty(len(queries), count, torch.float16)
        tiles = list(spans(len(queries), self._tiling.queries))
        for block in self._target_blocks():
            shares = torch.isin(own.groups, block.groups).cpu()
            padded = functional.pad(block.vectors, (0, 0, 0, -len(block.ids) % _STRETCH))
            for rows in tiles:
                tile = own.vectors[rows] @ padded.T
                tile[:, len(block.ids) :] = -torch.inf
                if shares[rows].any():
                    excluded = own.groups[rows, None] == block.groups
                    tile[:, : len(block.ids)].masked_fill_(excluded, -torch.inf)
                found, columns = _best_columns(tile, count)
                scores[rows], order = torch.cat([scores[rows], found], dim=1).topk(count)
                ids[rows] = torch.cat([ids[rows], columns + block.ids[0]], dim=1).gather(1, order)
            advance(len(queries) * len(block.ids) / len(self._join.targets))
        return _without_excluded(ids, scores), scores.float().cpu().numpy()

    def precise_candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Float32 products, with ties going to the lowest id."""
        own = self._load(self._join.queries, queries)
        ids, scores = self._empty(len(queries), count, torch.float32)
        for block in self._target_blocks():
            targets = functional.normalize(block.vectors.float(), dim=1)
            for rows in spans(len(queries), max(self._tiling.queries // 16, 1)):
                tile = functional.normalize(own.vectors[rows].float(), dim=1) @ targets.T
                tile.masked_fill_(own.groups[rows, None] == block.groups, -torch.inf)
                # The best so far come first and have the lower ids, so a stable sort keeps them.
                merged = torch.cat([scores[rows], tile], dim=1)
                merged, order = merged.sort(dim=1, descending=True, stable=True)
                order = order[:, :count]
                kept = ids[rows].gather(1, order.clamp(max=count - 1))
                ids[rows] = torch.where(order < count, kept, order - count + block.ids[0])
                scores[rows] = merged[:, :count]
        return _without_excluded(ids, scores)

    def rescore(self, queries: np.ndarray, candidates: np.ndarray, k: int) -> TopK:
        top = TopK.empty(len(queries), k)
        candidates = np.sort(candidates, axis=1)
        size = max(_RESCORE_VALUES // (candidates.shape[1] * self._join.dimensions), 1)
        for rows in spans(len(queries), size):
            ids = self._upload(candidates[rows])
            targets = self._join.targets.vectors[np.maximum(candidates[rows], 0).reshape(-1)]
            # Float64, so that equal vectors get equal scores wherever they stand in the batch.
            others = functional.normalize(self._upload(targets).double(), dim=1)
            own = self._upload(self._join.queries.vectors[queries[rows]]).double()
            cosines = others.unflatten(0, ids.shape) @ functional.normalize(own, dim=1)[..., None]
            scores = cosines[..., 0].float().masked_fill_(ids < 0, -torch.inf)
            scores, order = scores.sort(dim=1, descending=True, stable=True)
            top.ids[rows] = ids.gather(1, order[:, :k]).cpu().numpy()
            top.scores[rows] = scores[:, :k].cpu().numpy()
        return top

    def _empty(self, rows: int, count: int, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
        ids = torch.full((rows, count), -1, device=self._device)
        return ids, torch.full_like(ids, -torch.inf, dtype=dtype)

    def _target_blocks(self) -> Iterator[_Block]:
        """Each block is read and copied while the one before it is scored."""
        targets = self._join.targets
        stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

        def load(span: slice) -> _Block:
            with torch.cuda.stream(stream):
                block = self._load(targets, np.arange(span.start, span.stop))
            if stream is not None:
                stream.synchronize()
                for tensor in block:
                    tensor.record_stream(torch.cuda.default_stream(self._device))
            return block

        first, *later = spans(len(targets), self._tiling.targets)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(load, first)
            for span in later:
                block, ahead = ahead.result(), reader.submit(load, span)
                yield block
            yield ahead.result()

    def _load(self, side: Side, ids: np.ndarray) -> _Block:
        return _Block(*map(self._upload, (ids, side.vectors[ids], side.groups[ids])))

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        if self._device.type == "cuda":
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor


def _best_columns(tile: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The stretches that hold each row's best `count` scores: a maximum is cheaper than a top-K."""
    stretches = tile.unflatten(1, (-1, _STRETCH))
    best = stretches.amax(dim=2).topk(min(count, stretches.shape[1]), sorted=False).indices
    scores = stretches.gather(1, best[..., None].expand(-1, -1, _STRETCH)).flatten(1)
    scores, places = scores.topk(min(count, scores.shape[1]), sorted=False)
    return scores, best.gather(1, places // _STRETCH) * _STRETCH + places % _STRETCH


def _without_excluded(ids: torch.Tensor, scores: torch.Tensor) -> np.ndarray:
    return ids.masked_fill(scores == -torch.inf, -1).cpu().numpy()
