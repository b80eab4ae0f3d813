"""Clustered search on a device: many lists in one launch, each query's nearest lists first."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.nn import functional

from .....storage.arrays import spans
from .....storage.progress import Advance, unwatched
from ....devices import upload
from ..join import TopK
from .best import DeviceTopK
from .blocks import Block, padded_width
from .kernels import Kernels
from .rectangles import rectangles, widening
from .sweep import Sweep

_PROBES_AT_ONCE = 8


def centroid_scorer(
    centroids: np.ndarray, device: torch.device
) -> Callable[[torch.Tensor], torch.Tensor]:
    count, width = centroids.shape
    # A product with an odd number of columns would not run on the tensor cores.
    padding = 0, padded_width(width) - width, 0, -count % 8
    matrix = functional.pad(upload(centroids, device).half(), padding)
    return lambda vectors: (vectors @ matrix.T)[:, :count]


def nearest_centroids(
    vectors: torch.Tensor, centroids: np.ndarray, count: int, room: int
) -> torch.Tensor:
    """For each vector, nearest first. There is room for the scores where hits would be."""
    score = centroid_scorer(centroids, vectors.device)
    found = torch.empty((len(vectors), count), dtype=torch.int32, device=vectors.device)
    for rows in spans(len(vectors), max(16 * room // len(centroids), 1)):
        scores = score(vectors[rows])
        found[rows] = scores.topk(count).indices if count > 1 else scores.argmax(1, keepdim=True)
    return found


class DeviceTable:
    def __init__(self, kernels: Kernels, best: DeviceTopK, dimensions: int, room: int) -> None:
        self._kernels, self._best, self._room = kernels, best, room
        self._device, rows = best.floors.device, len(best.floors)
        vectors = best.floors.new_zeros((rows, padded_width(dimensions)), dtype=torch.float16)
        ids = vectors.new_zeros(rows, dtype=torch.int64)
        self._rows = Block(ids, vectors, ids.clone())

    def put(
        self,
        places: np.ndarray,
        ids: np.ndarray,
        vectors: np.ndarray,
        groups: np.ndarray,
        floors: np.ndarray,
    ) -> None:
        rows, device = upload(places, self._device), self._device
        self._rows.vectors[rows, : vectors.shape[1]] = upload(vectors, device)
        self._rows.ids[rows] = upload(ids, device).long()
        self._rows.groups[rows] = upload(groups, device).long()
        self._best.restart(rows, upload(floors, device))

    def visit(
        self,
        askers: np.ndarray,
        probed: np.ndarray,
        starts: np.ndarray,
        mutual_from: int,
        advance: Advance = unwatched,
    ) -> None:
        sweep, probes = Sweep(self._kernels, self._rows, self._best, self._room), probed.shape[1]
        members = Block(*(column[: starts[-1]] for column in self._rows))
        own_rows = torch.arange(len(members), device=self._device)
        rows, lists = upload(askers, self._device), upload(probed, self._device)
        for ranks in _widening_ranks(probes):
            order, work = _visits(lists[:, ranks], torch.from_numpy(starts))
            # Each asker's nearest list goes first, in steps that raise its K-th score early.
            steps = [work] if ranks.start else widening(work, sweep.first_width)
            sweep.fold(
                members, rows[order], steps, own_rows if ranks.start >= mutual_from else None
            )
            advance((ranks.stop - ranks.start) / probes)

    def result(self, places: np.ndarray) -> TopK:
        return self._best.result(upload(places, self._device))


def _widening_ranks(probes: int) -> Iterator[slice]:
    start = 0
    while start < probes:
        stop = min(max(2 * start, 1), start + _PROBES_AT_ONCE, probes)
        yield slice(start, stop)
        start = stop


def _visits(probed: torch.Tensor, starts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The askers in the order of their lists, and a rectangle for each list."""
    numbers, order = probed.flatten().int().sort(stable=True)
    every_list = torch.arange(len(starts), dtype=numbers.dtype, device=numbers.device)
    edges = torch.searchsorted(numbers, every_list).cpu()
    return order // probed.shape[1], rectangles(edges[:-1], edges[1:], starts[:-1], starts[1:])
