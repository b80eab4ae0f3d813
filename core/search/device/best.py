"""The running top-K on a device.

A score and an id make one integer, lowest for the best, so that one sort also breaks ties by id.
"""

import numpy as np
import torch

from ....storage.arrays import spans
from ...compute.devices import in_order, upload, worker_threads
from ..join import ID_BITS, TopK

_EMPTY = torch.iinfo(torch.int64).max
_SLOTS_AT_ONCE = 1 << 20


class DeviceTopK:
    def __init__(
        self, rows: int, k: int, ceilings: float | np.ndarray, device: torch.device, room: int
    ) -> None:
        """A merge sorts about `room` of the slots at a time."""
        self.k = k
        self._keys = torch.full((rows, k), _EMPTY, device=device)
        self._copies = torch.full((rows,), _EMPTY, device=device)
        self._ceilings = upload(np.full(rows, ceilings, np.float32), device)
        self._has_ceilings = bool(np.isfinite(ceilings).any())
        self._rows_at_once = max(room // k, 1)
        self.floors = torch.full((rows,), -torch.inf, device=device)  # each row's K-th score

    def restart(self, rows: torch.Tensor, floors: np.ndarray, ceilings: np.ndarray) -> None:
        self._keys.index_fill_(0, rows, _EMPTY)
        self._copies.index_fill_(0, rows, _EMPTY)
        self.floors[rows] = upload(floors, rows.device)
        self._ceilings[rows] = upload(ceilings, rows.device)
        if np.isfinite(ceilings).any():
            self._has_ceilings = True

    def gaps(self, margin: float) -> torch.Tensor | None:
        """For each row, the scores between its ceiling and its best near-copy: none is wanted."""
        if not self._has_ceilings:
            return None
        return torch.stack([self._ceilings + margin, _scores(self._copies) - margin], dim=1)

    def offer(self, rows: torch.Tensor, ids: torch.Tensor, scores: torch.Tensor) -> None:
        """A pair may come any number of times, if always with the same score."""
        keys = _keys(scores, ids)
        if self._has_ceilings:
            is_copy = scores > self._ceilings[rows]
            self._copies.scatter_reduce_(0, rows, keys.where(is_copy, _EMPTY), "amin")
            keys.masked_fill_(is_copy, _EMPTY)
        better = ((keys < self._keys[:, -1][rows]) & (scores >= self.floors[rows])).nonzero()[:, 0]
        if not len(better):
            return
        rows, keys = rows[better], keys[better]
        touched = torch.zeros_like(self.floors, dtype=torch.bool).index_fill_(0, rows, True)
        parts = touched.nonzero()[:, 0].split(self._rows_at_once)
        for part in parts:
            inside = (rows >= part[0]) & (rows <= part[-1]) if parts[1:] else slice(None)
            self._merge(part, rows[inside], keys[inside])

    def _merge(self, touched: torch.Tensor, rows: torch.Tensor, keys: torch.Tensor) -> None:
        k = self._keys.shape[1]
        keys, order = torch.cat([self._keys[touched].flatten(), keys]).sort()
        rows = torch.cat([touched.int().repeat_interleave(k), rows.int()])
        rows, order = rows[order].sort(stable=True)
        keys = keys[order]
        fresh = torch.ones_like(rows, dtype=torch.bool)
        fresh[1:] = (keys[1:] != keys[:-1]) | (rows[1:] != rows[:-1]) | (keys[1:] == _EMPTY)
        fresh = fresh.nonzero()[:, 0]
        # Each row brought K distinct or empty keys of its own, so it has K from where it starts.
        starts = torch.searchsorted(rows[fresh], touched.int())
        best = keys[fresh[starts[:, None] + torch.arange(k, device=starts.device)]]
        self._keys[touched] = best
        self.floors[touched] = self.floors[touched].maximum(_scores(best[:, -1]))

    def result(self, places: torch.Tensor | None = None) -> TopK:
        rows, k = len(self._keys if places is None else places), self._keys.shape[1]
        shapes, kinds = ((rows, k), (rows,)), (np.int64, np.float32)
        top = TopK(*(np.empty(shape, kind) for shape in shapes for kind in kinds))

        def fetch(part: slice) -> None:
            picked = part if places is None else places[part]
            both = self._keys[picked], self._copies[picked]
            found = (unpack(keys) for keys in both for unpack in (_ids, _scores))
            top.put(part, TopK(*(tensor.cpu().numpy() for tensor in found)))

        with worker_threads(min(torch.get_num_threads(), 4)) as pool:
            list(in_order(pool, fetch, spans(rows, max(_SLOTS_AT_ONCE // k, 1))))
        return top


def _keys(scores: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    """The bits of a float32 below 2, without its sign, are a 30-bit number in the same order."""
    size = scores.abs().view(torch.int32)
    return torch.where(scores > 0, -size, size).long() << ID_BITS | ids


def _scores(keys: torch.Tensor) -> torch.Tensor:
    size = (keys >> ID_BITS).abs().int().view(torch.float32)
    return torch.where(keys >> ID_BITS > 0, -size, size).masked_fill_(keys == _EMPTY, -torch.inf)


def _ids(keys: torch.Tensor) -> torch.Tensor:
    return (keys & (1 << ID_BITS) - 1).masked_fill_(keys == _EMPTY, -1)
