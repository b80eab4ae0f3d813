"""Each vector's nearest lists, on a device: its nearest cells first, and then within those."""

import numpy as np
import torch

from ....storage.arrays import spans
from ..centroids import Centroids
from .blocks import copy_rows
from .rectangles import spread, tiles, visits

_HEIGHT = 64  # vectors in a product with one cell's lists


class NearestLists:
    def __init__(self, centroids: Centroids, device: torch.device, room: int) -> None:
        """There is room for the scores where hits would be."""
        self._centroids, self._room = centroids, room
        # A product with an odd number of columns would not run on the tensor cores.
        self._lists, self._cells = (
            copy_rows(level, np.arange(len(level) + -len(level) % 8) % len(level), device)
            for level in (centroids.lists, centroids.cells)
        )

    def __call__(self, vectors: torch.Tensor, count: int) -> torch.Tensor:
        """For each vector, `count` lists, nearest first."""
        centroids, breadth = self._centroids, self._centroids.breadth(count)
        found = torch.empty((len(vectors), count), dtype=torch.int32, device=vectors.device)
        values = centroids.scored(count) + breadth * vectors.shape[1]
        for rows in spans(len(vectors), max(16 * self._room // values, 1)):
            if breadth == len(centroids.cells):
                scores = vectors[rows] @ self._lists.T
                found[rows] = _highest(scores[:, : len(centroids.lists)], count)
            else:
                scores = vectors[rows] @ self._cells.T
                near = _highest(scores[:, : len(centroids.cells)], breadth)
                found[rows] = self._within(vectors[rows], near, count)
        return found

    def _within(self, vectors: torch.Tensor, near: torch.Tensor, count: int) -> torch.Tensor:
        width, cells = self._centroids.width, len(self._centroids.cells)
        order, work = visits(near, torch.arange(cells + 1))
        top, bottom, cell, _ = tiles(work.to(near.device), _HEIGHT, 1).T
        turns = order[spread(top, bottom, _HEIGHT)[0]]
        lists = self._lists[: cells * width].unflatten(0, (cells, width))
        scores = vectors.new_empty((near.numel(), width))
        scores[turns] = vectors[turns // near.shape[1]] @ lists[cell].mT
        best = _highest(scores.view(len(near), -1), count)
        return near.gather(1, best // width) * width + best % width


def _highest(scores: torch.Tensor, count: int) -> torch.Tensor:
    return scores.topk(count).indices if count > 1 else scores.argmax(1, keepdim=True)
