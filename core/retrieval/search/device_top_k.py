"""The primitive of search on a GPU, in plain PyTorch, so that CPU tensors can run the same code.

Float16 products keep K and some spare candidates on the device. They are scored precisely later.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import spans
from ...devices import upload
from .join import Join, Side

SPARE = 16
# Each vector's length and each float16 score is off by at most 2 ** -11.
HALF_ERROR = 1.5e-3
_STRETCH = 64
_UPLOAD_ROWS = 1 << 14

Part = TypeVar("Part")


@dataclass(frozen=True)
class Tiling:
    queries: int = 8192
    targets: int = 1 << 16

    @classmethod
    def within(cls, memory: int) -> Self:
        """A score and its masks take four bytes, and a tile may fill half the memory."""
        shrink = 1
        while 8 * cls.queries * cls.targets > memory * shrink**2:
            shrink *= 2
        return cls(max(cls.queries // shrink, 1), max(cls.targets // shrink, _STRETCH))


class Block(NamedTuple):
    ids: torch.Tensor
    vectors: torch.Tensor
    groups: torch.Tensor


def load_block(side: Side, ids: np.ndarray, device: torch.device) -> Block:
    vectors = torch.empty((len(ids), side.vectors.shape[1]), dtype=torch.float16, device=device)
    for rows in spans(len(ids), _UPLOAD_ROWS):
        vectors[rows] = upload(side.vectors[ids[rows]], device)
    return Block(upload(ids, device), vectors, upload(side.groups[ids], device))


def prefetched(
    load: Callable[[Part], Block], parts: Sequence[Part], device: torch.device
) -> Iterator[Block]:
    """Each block is read, and copied on a stream of its own, while the one before is scored."""
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def copy(part: Part) -> Block:
        if stream is None:
            return load(part)
        with torch.cuda.stream(stream):
            block = load(part)
        stream.synchronize()
        for tensor in block:
            tensor.record_stream(torch.cuda.default_stream(device))
        return block

    with ThreadPoolExecutor(1) as reader:
        ahead = None
        for part in parts:
            current, ahead = ahead, reader.submit(copy, part)
            if current:
                yield current.result()
        if ahead:
            yield ahead.result()


def target_blocks(
    join: Join, ids: np.ndarray | range, size: int, device: torch.device
) -> Iterator[Block]:
    parts = [ids[span] for span in spans(len(ids), size)]
    return prefetched(
        lambda part: load_block(join.targets, np.asarray(part), device), parts, device
    )


class DeviceTopK:
    def __init__(self, join: Join, queries: np.ndarray, k: int, device: torch.device) -> None:
        self.queries = load_block(join.queries, queries, device)
        self._ceiling = join.ceiling
        self._best = _Candidates(len(queries), k + SPARE, device)
        self._copies = _Candidates(len(queries), 1, device)

    def fold(self, rows: slice | torch.Tensor, block: Block, may_exclude: bool = True) -> None:
        """Score these queries against a block that `padded` made."""
        tile = self.queries.vectors[rows] @ block.vectors.T
        tile[:, len(block.groups) :] = -torch.inf
        if may_exclude:
            excluded = self.queries.groups[rows][:, None] == block.groups
            tile[:, : len(block.groups)].masked_fill_(excluded, -torch.inf)
        if self._ceiling < np.inf:
            scores, columns = tile.max(dim=1, keepdim=True)
            self._copies.merge(rows, block.ids[columns], scores)
            # Those too near the ceiling to call stay in, for the precise scores to decide.
            tile.masked_fill_(tile > self._ceiling + 2 * HALF_ERROR, -torch.inf)
        scores, columns = _best_columns(tile, self._best.scores[rows])
        self._best.merge(rows, block.ids[columns], scores)

    def candidates(self) -> torch.Tensor:
        return torch.hstack([self._best.found(), self._copies.found()])

    def weakest_scores(self) -> np.ndarray:
        """No target outside the candidates had a higher float16 score."""
        return self._best.scores[:, -1].float().cpu().numpy()


def padded(block: Block) -> Block:
    missing = -len(block.ids) % _STRETCH
    vectors = functional.pad(block.vectors, (0, 0, 0, missing))
    return Block(functional.pad(block.ids, (0, missing), value=-1), vectors, block.groups)


class _Candidates:
    def __init__(self, rows: int, count: int, device: torch.device) -> None:
        self.ids = torch.full((rows, count), -1, device=device)
        self.scores = torch.full_like(self.ids, -torch.inf, dtype=torch.float16)

    def merge(self, rows: slice | torch.Tensor, ids: torch.Tensor, scores: torch.Tensor) -> None:
        self.scores[rows], order = torch.cat([self.scores[rows], scores], 1).topk(self.ids.shape[1])
        self.ids[rows] = torch.cat([self.ids[rows], ids], 1).gather(1, order)

    def found(self) -> torch.Tensor:
        return self.ids.masked_fill(self.scores == -torch.inf, -1)


def _best_columns(tile: torch.Tensor, best: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A top-K of only the stretches whose maxima could enter `best`: a maximum is far cheaper."""
    stretches, count = tile.unflatten(1, (_STRETCH, -1)), best.shape[1]
    width = stretches.shape[2]
    if width <= count:
        return tile.topk(min(count, tile.shape[1]), sorted=False)
    maxima = stretches.amax(dim=1)
    entering = int((maxima > best[:, -1:]).sum(dim=1).max().clamp(1, count))
    chosen = maxima.topk(entering, sorted=False).indices
    scores = stretches.gather(2, chosen[:, None].expand(-1, _STRETCH, -1)).flatten(1)
    scores, places = scores.topk(min(count, scores.shape[1]), sorted=False)
    return scores, chosen.gather(1, places % entering) + places // entering * width
