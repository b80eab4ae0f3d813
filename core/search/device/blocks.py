"""Rows of a join, brought to the device."""

import threading
from typing import NamedTuple

import numpy as np
import torch

from ....storage.arrays import Rows, spans
from ...compute.devices import in_order, upload, worker_threads
from ..join import Side

DEPTH = 64  # the kernels take this many dimensions at a time, so vectors are padded with zeros
_COPY_VALUES = 1 << 21
_MOST_BLOCK_ROWS = 1 << 21  # their ids and groups pass through the host, whatever its `--memory`


class Block(NamedTuple):
    ids: torch.Tensor
    vectors: torch.Tensor
    groups: torch.Tensor

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, places: torch.Tensor) -> "Block":
        return Block(self.ids[places], self.vectors[places], self.groups[places])


def padded_width(dimensions: int) -> int:
    return dimensions + -dimensions % DEPTH


def copy_rows(vectors: Rows, ids: np.ndarray, device: torch.device) -> torch.Tensor:
    """On all cores, since one cannot read as fast as the bus carries."""
    width = vectors.shape[1]
    copied = torch.zeros((len(ids), padded_width(width)), dtype=torch.float16, device=device)

    def copy(rows: slice) -> None:
        copied[rows, :width] = upload(vectors[ids[rows]], device)

    with worker_threads() as pool:
        list(in_order(pool, copy, spans(len(ids), max(_COPY_VALUES // width, 1))))
    return copied


class Loader:
    """Shares out the device's memory, and keeps the targets there if they fit.

    Half is for a piece of queries, a quarter for the kept targets, an eighth for a block of
    targets and its shuffled copy, and an eighth for the hits of one launch.
    """

    def __init__(self, device: torch.device, memory: int) -> None:
        self.device = device
        self.memory = memory
        self._kept: tuple[Rows, torch.Tensor] | None = None
        self._keeping = threading.Lock()

    def fits(self, vectors: Rows) -> bool:
        return 2 * padded_width(vectors.shape[1]) * len(vectors) <= self.memory // 4

    def block_rows(self, dimensions: int) -> int:
        fitting = self.memory // 8 // (4 * padded_width(dimensions) + 64)
        return max(min(fitting, _MOST_BLOCK_ROWS), 1)

    @property
    def most_hits(self) -> int:
        return min(max(self.memory // 8 // 256, 1 << 10), 1 << 25)

    def keep(self, vectors: Rows) -> None:
        with self._keeping:
            if self.fits(vectors) and not self.holds(vectors):
                self._kept = None  # freed before the next is allocated
                self._kept = vectors, copy_rows(vectors, np.arange(len(vectors)), self.device)

    def holds(self, vectors: Rows) -> bool:
        return self._kept is not None and self._kept[0] is vectors

    def vectors(self, vectors: Rows, ids: np.ndarray) -> torch.Tensor:
        if self._kept and self.holds(vectors):
            return self._kept[1][upload(ids, self.device)]
        return copy_rows(vectors, ids, self.device)

    def block(self, side: Side, ids: np.ndarray, vectors: torch.Tensor | None = None) -> Block:
        vectors = self.vectors(side.vectors, ids) if vectors is None else vectors
        return Block(upload(ids, self.device), vectors, upload(side.groups[ids], self.device))
