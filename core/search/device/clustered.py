"""Clustered search on a device: many lists in one launch, each query's nearest lists first."""

from collections.abc import Iterator

import numpy as np
import torch

from ....storage.progress import Advance, unwatched
from ...compute.devices import upload
from ..join import TopK
from ..table import Entering
from .best import DeviceTopK
from .blocks import Block, padded_width
from .kernels import Kernels
from .rectangles import visits, widening
from .sweep import Sweep

_PROBES_AT_ONCE = 8


class DeviceTable:
    def __init__(self, kernels: Kernels, best: DeviceTopK, dimensions: int, room: int) -> None:
        self._kernels, self._best, self._room = kernels, best, room
        self._device, rows = best.floors.device, len(best.floors)
        vectors = best.floors.new_zeros((rows, padded_width(dimensions)), dtype=torch.float16)
        ids = vectors.new_zeros(rows, dtype=torch.int64)
        self._rows = Block(ids, vectors, ids.clone())

    def put(self, places: np.ndarray, rows: Entering) -> None:
        own, device = upload(places, self._device), self._device
        self._rows.vectors[own, : rows.vectors.shape[1]] = upload(rows.vectors, device)
        self._rows.ids[own] = upload(rows.ids, device).long()
        self._rows.groups[own] = upload(rows.groups, device).long()
        self._best.restart(own, rows.floors, rows.ceilings)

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
            turns, work = visits(lists[:, ranks], torch.from_numpy(starts))
            order = turns // (ranks.stop - ranks.start)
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
