"""The search behind `nearest`, in the least precision that ranks its vectors rightly."""

from typing import Any

import numpy as np
import torch

from ...compute.devices import fitting_both
from ...compute.triton_use import runs_device_code
from ...search.backend import open_backend
from ...search.clustered.in_memory import measured_recall, search_to_recall
from ...search.exact import search_all
from ...search.join import Join, Side, TopK
from ...search.precise import PreciseSearch, candidate_count, is_mostly_blurred
from ...search.recall import sample_rows, sample_size
from .given_vectors import UnitRows, is_crowded


class ArraySearch:
    def __init__(
        self, matrices: dict[str, Any], labels: list[np.ndarray], device: torch.device, memory: int
    ) -> None:
        """The vectors come first, and then any queries."""
        self._matrices, self._labels, self._device, self._memory = matrices, labels, device, memory
        self._backend = open_backend(str(device), matrices["vectors"].shape[1], memory)
        self._rows = np.arange(len(labels[-1]))

    def run(self, k: int, recall: float) -> tuple[TopK, float]:
        """And the recall that was reached."""
        if not all(map(len, self._labels)):
            return TopK.empty(len(self._rows), k), 1.0
        if is_crowded(self._matrices["vectors"]):
            return self._precisely(k, recall)
        return self._rounded(k, recall)

    def _rounded(self, k: int, recall: float) -> tuple[TopK, float]:
        if recall < 1:
            asked = self._device.type, self._join(torch.float16), k, recall, self._memory
            if found := search_to_recall(self._backend, *asked):
                return found
        join = self._join(torch.float16 if runs_device_code(self._device) else torch.float32)
        return search_all(self._backend, join, self._rows, k), 1.0

    def _precisely(self, k: int, recall: float) -> tuple[TopK, float]:
        join, thorough = self._join(torch.float64), recall == 1
        precise = PreciseSearch(join, k, self._device, fitting_both(self._device, self._memory))
        if is_mostly_blurred(self._backend, self._join(torch.float16), k, thorough):
            return precise.exact(self._rows), 1.0
        rounded = self._rounded(candidate_count(k), recall)[0]
        top, doubtful = precise.ranked(self._rows, rounded, thorough)
        top.put(doubtful, precise.exact(self._rows[doubtful]))
        if thorough:
            return top, 1.0
        sample = sample_rows(len(self._rows), 2 * sample_size(recall), [0])
        reached = measured_recall(join, sample, top, precise.exact(sample))
        return (top, reached) if reached >= recall else self._precisely(k, 1)

    def _join(self, dtype: torch.dtype) -> Join:
        rows = (UnitRows(matrix, name, dtype) for name, matrix in self._matrices.items())
        sides = list(map(Side, (one.checked(self._memory // 4) for one in rows), self._labels))
        return Join(sides[-1], sides[0], is_precise=dtype == torch.float64)
