"""A job's check runs on all of its threads, and its brute force in plain PyTorch."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from llvmlite import binding

from ....storage.arrays import spans
from ...compute.devices import in_order, staged, worker_threads
from ...compute.triton_use import runs_device_code
from ...compute.working_memory import DEFAULT_WORKING_MEMORY
from ...search.backend import open_backend
from ...search.brute_force import QUERY_VALUES, SHORTEST, cosines, unit_rows
from ...search.join import Join
from ...search.recall import SCORE_TOLERANCE
from .hardware import Hardware, Item, Outcome

_BLOCK_SCORES = 1 << 20
_PRECISE_ROWS = 256
_CPU = torch.device("cpu")
# With these instructions, PyTorch multiplies bytes four times as fast as float32.
_MULTIPLIES_BYTES = binding.get_host_cpu_features().get("avx512vnni", False)


@dataclass(frozen=True)
class JobHardware(Hardware):
    device: str

    def map(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        ahead = 4 * torch.get_num_threads()
        with worker_threads() as pool:
            yield from in_order(pool, work, items, ahead)

    def best_scores(self, join: Join, queries: np.ndarray, k: int) -> np.ndarray:
        if runs_device_code(torch.device(self.device)) and not join.is_precise:  # it holds float16
            backend = open_backend(self.device, join.dimensions, DEFAULT_WORKING_MEMORY)
            return backend.best_scores(join, queries, k)
        found = []
        for part in spans(len(queries), max(QUERY_VALUES // join.dimensions, 1)):
            best = _Best(join, queries[part], k)
            for _ in self.map(best.fold, spans(len(join.targets), best.block_rows)):
                pass
            found.append(np.sort(best.scores, axis=1)[:, ::-1])
        return np.vstack(found)


class _Best:
    """Some queries' K highest cosines so far, the lowest first. Any thread may add to them."""

    def __init__(self, join: Join, queries: np.ndarray, k: int) -> None:
        self._join, self._own = join, join.queries.vectors[queries].astype(np.float64)
        self._rough = torch.from_numpy(unit_rows(self._own))
        self._bytes = _as_bytes(self._rough.clone()) if _MULTIPLIES_BYTES else None
        self._groups = join.queries.groups[queries][:, None]
        self.scores = np.full((len(queries), k), -np.inf)
        self.block_rows = max(_BLOCK_SCORES // max(self._own.shape), 16)
        self._lock, self._threads = threading.Lock(), threading.local()

    def fold(self, block: slice) -> None:
        stored = self._join.targets.vectors[block]
        rough, step, error = self._rough_cosines(stored)
        with self._lock:
            floors = (self.scores[:, 0] - error) / step
        # Rough scores only pick out the pairs that are worth scoring, and most rows have none.
        likely = np.flatnonzero(rough.amax(dim=1).numpy() > floors)
        for part in spans(len(likely), _PRECISE_ROWS):
            rows = likely[part]
            above = rough.numpy()[rows] > floors[rows, None].astype(np.float32)
            columns = np.flatnonzero(above.any(axis=0))
            scores = cosines(self._own[rows], stored[columns], _products)
            scores[self._groups[rows] == self._join.targets.groups[block][columns]] = -np.inf
            scores[scores > self._join.ceiling - SCORE_TOLERANCE] = -np.inf
            with self._lock:
                both, k = np.hstack([self.scores[rows], scores]), self.scores.shape[1]
                self.scores[rows] = np.partition(both, -k, axis=1)[:, -k:]

    def _rough_cosines(self, stored: np.ndarray) -> tuple[torch.Tensor, float, float]:
        """Times the step, they are within the error of the cosines.

        In buffers of the thread's own, since fresh memory costs a page fault for each 4 KiB.
        """
        mine = vars(self._threads)
        if "targets" not in mine or len(mine["targets"]) != len(stored):
            mine["targets"] = torch.empty(stored.shape)
            kind = torch.int32 if self._bytes else torch.float32
            mine["scores"] = torch.empty(len(self._rough), len(stored), dtype=kind)
        targets = mine["targets"].copy_(staged(stored, _CPU))
        targets *= targets.norm(dim=1, keepdim=True).clamp_(min=SHORTEST).reciprocal_()
        if not self._bytes:
            return torch.mm(self._rough, targets.T, out=mine["scores"]), 1, 2 * SCORE_TOLERANCE
        (own, own_step, own_error), (theirs, step, error) = self._bytes, _as_bytes(targets)
        scores = torch._int_mm(own, theirs.T, out=mine["scores"])  # pyright: ignore
        return scores, own_step * step, (1 + own_error) * (1 + error) - 1 + 2 * SCORE_TOLERANCE


def _as_bytes(vectors: torch.Tensor) -> tuple[torch.Tensor, float, float]:
    """Rounded to steps, the step, and the furthest that this moves a vector. It overwrites them."""
    low, high = vectors.aminmax()
    step = max(float(high), -float(low), SHORTEST) / 127
    rounded = vectors.mul_(1 / step).round()
    return rounded.to(torch.int8), step, step * float(vectors.sub_(rounded).norm(dim=1).max())


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """NumPy's own would wake its pool of threads, which then spin on the busy cores."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()
