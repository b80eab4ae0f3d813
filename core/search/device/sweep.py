"""Folding blocks of targets into a top-K, in launches whose hits fit the room for them."""

from collections.abc import Iterable

import torch

from ....storage.progress import Advance, unwatched
from .best import DeviceTopK
from .blocks import Block
from .kernels import Hits, Kernels, Operand
from .rectangles import areas, tiles

# Both sides of such a rectangle's current strips fit the cache.
_HEIGHT, _WIDTH = 1 << 13, 1 << 16
_MOST_PAIRS = 1 << 38  # about half a second, so that progress shows and Ctrl-C is heard
# Tensor cores round each partial sum towards zero.
_ERROR_PER_DIMENSION = 3e-8
_ROWS_AT_ONCE = 1 << 16


class Sweep:
    def __init__(self, kernels: Kernels, queries: Block, best: DeviceTopK, room: int) -> None:
        self.queries = queries
        self.best = best
        self.first_width = max(2 * best.k, 32)  # of the first step, in which every pair is a hit
        lengths = _lengths(queries.vectors)
        # A zero vector ties with every target. Such rows get no hits, and are filled apart.
        self.is_blank = lengths == 0
        self._stretch = _stretch(lengths)
        self._kernels = kernels
        self._room = self._pairs = room
        self._groups, codes = queries.groups.unique(return_inverse=True)
        self._codes = codes.int()

    def fold(
        self,
        targets: Block,
        picks: torch.Tensor,
        steps: Iterable[torch.Tensor],
        target_rows: torch.Tensor | None = None,
        advance: Advance = unwatched,
    ) -> None:
        """Offers the rectangles' columns of `targets` to their rows of `picks`.

        `target_rows` is each target's own row among the queries, or -1: it gets the pair too.
        `advance` adds up to 1.
        """
        steps = [tiles(step, _HEIGHT, _WIDTH) for step in steps if len(step)]
        if not (total := sum(int(areas(step).sum()) for step in steps)):
            return advance(1)
        margin, codes = self._margin(targets), self._codes_of(targets.groups)
        for waiting in steps:
            while len(waiting):
                work, later = self._next_launch(waiting)
                floors = (self.best.floors - margin).masked_fill_(self.is_blank, torch.inf)
                left = Operand(self.queries.vectors, self._codes, floors, self.best.gaps(margin))
                right = Operand(targets.vectors, codes, None)
                if target_rows is not None:
                    right = right._replace(
                        floors=floors[target_rows].masked_fill_(target_rows < 0, torch.inf)
                    )
                hits = self._kernels.hits(left, picks, right, work, self._room)
                pairs = int(areas(work).sum())
                self._aim_at_half_the_room(pairs, hits.found)
                if hits.found <= self._room:
                    self._offer(targets, hits, target_rows)
                    advance(pairs / total)
                    waiting = later

    def offer(self, targets: Block, rows: torch.Tensor, columns: torch.Tensor) -> None:
        """Pairs that were found elsewhere."""
        allowed = self.queries.groups[rows] != targets.groups[columns]
        self._offer(targets, Hits(rows[allowed], columns[allowed], int(allowed.sum())), None)

    def _offer(self, targets: Block, hits: Hits, target_rows: torch.Tensor | None) -> None:
        if not hits.found:
            return
        rows, ids = hits.rows, targets.ids[hits.columns]
        scores = self._kernels.cosines(self.queries.vectors, rows, targets.vectors, hits.columns)
        if target_rows is not None:
            others = target_rows[hits.columns]
            mutual = (others >= 0).nonzero()[:, 0]
            ids = torch.cat([ids, self.queries.ids[rows[mutual]]])
            rows, scores = torch.cat([rows, others[mutual]]), torch.cat([scores, scores[mutual]])
        self.best.offer(rows, ids, scores)

    def _next_launch(self, waiting: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if (area := int(areas(waiting[:1]))) > self._pairs:
            top, bottom, first, stop = waiting[0].tolist()
            height = max((bottom - top) * self._pairs // area, min(bottom - top, 128))
            parts = tiles(waiting[:1], height, min(stop - first, max(self._pairs // height, 1)))
            waiting = torch.cat([parts, waiting[1:]])
        count = int((areas(waiting).cumsum(0) <= self._pairs).sum())
        return waiting[:count], waiting[count:]

    def _aim_at_half_the_room(self, pairs: int, found: int) -> None:
        """Never below the room itself, which a launch of that many pairs cannot overflow."""
        fitting = pairs * self._room // max(2 * found, 1)
        self._pairs = max(min(fitting, 16 * self._pairs, _MOST_PAIRS), self._room)

    def _margin(self, targets: Block) -> float:
        """How far a product may lie below its cosine: float16 vectors are not quite of length 1."""
        stretch = (1 + self._stretch) * (1 + _stretch(_lengths(targets.vectors))) - 1
        summing = 1e-5 + _ERROR_PER_DIMENSION * targets.vectors.shape[1]
        return stretch + (1 + stretch) * (summing + self._kernels.rounding)

    def _codes_of(self, groups: torch.Tensor) -> torch.Tensor:
        """Groups as 32-bit numbers, with -1 for one that no query has."""
        places = torch.searchsorted(self._groups, groups).clamp_(max=len(self._groups) - 1)
        return places.masked_fill_(self._groups[places] != groups, -1).int()


def _lengths(vectors: torch.Tensor) -> torch.Tensor:
    parts = vectors.split(_ROWS_AT_ONCE)
    return torch.cat([torch.linalg.vector_norm(part, dim=1, dtype=torch.float32) for part in parts])


def _stretch(lengths: torch.Tensor) -> float:
    return float((lengths - 1).abs_().masked_fill_(lengths == 0, 0).max())
