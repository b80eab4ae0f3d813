"""What a check runs on. This one is NumPy alone, so that `verify` starts quickly."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from ...search.brute_force import best_scores
from ...search.join import Join

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Hardware:
    def map(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        return map(work, items)

    def best_scores(self, join: Join, queries: np.ndarray, k: int) -> np.ndarray:
        return best_scores(join, queries, k)
