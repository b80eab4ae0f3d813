"""Whether vectors lie so close together that float16 would change their neighbours.

Rounding moves a unit vector by about 2e-4. Between two vectors that lie a distance r apart, it
then changes a query's choice about 4e-4 / r of the time. Such twins are counted with no search,
by the cells that they share in grids over a few random directions.
"""

import numpy as np
import torch

_DIRECTIONS = 32
# Vectors this far apart share a cell one time in three.
_REACHES = np.array([0.05, 0.01, 0.002])
_SAME_VECTOR = 3e-7
_CONFUSION = 4e-4
_MOST_LOST = 0.003  # of all neighbours
_LARGEST_CROWD = 16  # in a cell of the finest grid, however rare
_BLOCK_ROWS = 4096
_WINDOW_ROWS = 1 << 19  # twins are sought among so many rows at a time, which bounds the memory


class Crowding:
    def __init__(self, dimensions: int) -> None:
        rng = np.random.default_rng(0)
        self._directions = torch.from_numpy(rng.normal(size=(dimensions, _DIRECTIONS)))
        self._widths = torch.from_numpy(0.8 * _DIRECTIONS * np.r_[_SAME_VECTOR, _REACHES])
        self._shifts = torch.from_numpy(rng.random(_DIRECTIONS))
        self._factors = torch.from_numpy(rng.integers(1 << 62, size=_DIRECTIONS))
        self._window: list[np.ndarray] = []
        self._rows = self._counted = self._largest = 0
        self._lost = 0.0

    def add(self, vectors: np.ndarray | torch.Tensor) -> None:
        """Float64 rows of length 1, which stay on their device."""
        vectors = torch.as_tensor(vectors)
        grids = self._directions, self._widths, self._shifts, self._factors
        directions, widths, shifts, factors = (one.to(vectors.device) for one in grids)
        for some in vectors.split(_BLOCK_ROWS):
            cells = ((some @ directions)[:, None] / widths[:, None]).add_(shifts).floor_().long()
            self._window.append(cells.mul_(factors).sum(dim=2).cpu().numpy())
        self._rows += len(vectors)
        if self._rows - self._counted >= _WINDOW_ROWS:
            self._count()

    def defeats_float16(self) -> bool:
        if self._window:
            self._count()
        return self._lost > _MOST_LOST * self._rows or self._largest > _LARGEST_CROWD

    def _count(self) -> None:
        cells = np.concatenate(self._window)
        distinct = np.unique(cells[:, 0], return_index=True)[1]  # copies tie at any precision
        sizes = [np.unique(grid[distinct], return_counts=True)[1] for grid in cells.T[1:]]
        twins = np.array([size[size > 1].sum() for size in sizes])
        self._lost += float((twins * _CONFUSION / _REACHES).sum())
        self._largest = max(self._largest, int(sizes[-1].max()))
        self._window, self._counted = [], self._rows
