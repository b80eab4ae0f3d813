"""The two operations that search on a device is made of, and their plain PyTorch form."""

import math
from typing import NamedTuple, Protocol

import torch

from .rectangles import areas, sides, spread, tiles

_PAIR_VALUES = 1 << 22
_LARGEST_TILE = 4096


class Operand(NamedTuple):
    """One side of a product. A pair is a hit if it reaches a floor and its groups differ."""

    vectors: torch.Tensor
    groups: torch.Tensor  # int32
    floors: torch.Tensor | None
    gaps: torch.Tensor | None = None  # of the left side: two scores between which none is a hit


class Hits(NamedTuple):
    """In any order, and void if there were more than room for."""

    rows: torch.Tensor
    columns: torch.Tensor
    found: int


class Kernels(Protocol):
    name: str
    rounding: float  # of a product's result, beyond that of summing in float32

    def hits(
        self, left: Operand, picks: torch.Tensor, right: Operand, work: torch.Tensor, room: int
    ) -> Hits:
        """The rectangles' rows are places in `picks`, which holds rows of `left`."""
        ...

    def cosines(
        self, left: torch.Tensor, rows: torch.Tensor, right: torch.Tensor, columns: torch.Tensor
    ) -> torch.Tensor:
        """Two vectors give the same bits wherever they lie, and whichever is on the left."""
        ...


class PlainKernels:
    """These write each tile's scores to memory, in float16."""

    name = "plain PyTorch"
    rounding = 1e-3

    def hits(
        self, left: Operand, picks: torch.Tensor, right: Operand, work: torch.Tensor, room: int
    ) -> Hits:
        assert left.floors is not None
        longest = min(math.isqrt(4 * room), _LARGEST_TILE)
        height, width = (_tile_side(side, areas(work), longest) for side in sides(work))
        values = height * width + (height + width) * left.vectors.shape[1] // 8
        found, count = [], 0
        for batch in tiles(work.to(picks.device), height, width).split(max(4 * room // values, 1)):
            places, live_rows = spread(batch[:, 0], batch[:, 1], height)
            columns, live_columns = spread(batch[:, 2], batch[:, 3], width)
            rows = picks[places]
            scores = left.vectors[rows] @ right.vectors[columns].mT
            hit = scores >= _just_below(left.floors[rows])[:, :, None]
            if left.gaps is not None:
                low, high = left.gaps[rows][:, :, None].unbind(3)
                hit &= (scores <= -_just_below(-low)) | (scores >= _just_below(high))
            if right.floors is not None:
                hit |= scores >= _just_below(right.floors[columns])[:, None]
            tile, down, across = hit.nonzero().T
            rows, columns = rows[tile, down], columns[tile, across]
            real = live_rows[tile, down] & live_columns[tile, across]
            real &= left.groups[rows] != right.groups[columns]
            found.append(torch.stack([rows, columns])[:, real])
            if (count := count + found[-1].shape[1]) > room:
                return Hits(picks[:0], picks[:0], 2 * count)
        rows, columns = torch.cat(found, dim=1)
        return Hits(rows, columns, count)

    def cosines(
        self, left: torch.Tensor, rows: torch.Tensor, right: torch.Tensor, columns: torch.Tensor
    ) -> torch.Tensor:
        size = max(_PAIR_VALUES // left.shape[1], 1)
        pairs = zip(rows.split(size), columns.split(size), strict=True)
        return torch.cat([_paired_cosines(left[some], right[others]) for some, others in pairs])


def _tile_side(lengths: torch.Tensor, weights: torch.Tensor, longest: int) -> int:
    typical = int((lengths * weights.double()).sum() / weights.sum())
    return min(typical + -typical % 8, longest - longest % 8) or 8


def _just_below(floors: torch.Tensor) -> torch.Tensor:
    """In float16, or comparing would make a float32 copy of the scores."""
    return (floors - 5e-4).half()


def _paired_cosines(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """In float64: equal vectors must tie, and a GPU's order of summing follows the shape."""
    left, right = left.double(), right.double()
    lengths = left.norm(dim=1) * right.norm(dim=1)
    return (left.mul_(right).sum(dim=1) / lengths.clamp_(min=1e-12)).float()
