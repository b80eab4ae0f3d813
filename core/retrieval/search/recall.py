"""Recall from a sample of rows, with a confidence interval."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Float32 sums taken in another order differ by about 1e-6.
SCORE_TOLERANCE = 1e-5
_Z_95 = 1.96


class Recall(NamedTuple):
    value: float
    low: float
    high: float


def sample_size(target: float) -> int:
    """A target near 1 takes more rows to tell from its neighbours."""
    return int(np.clip(25 / max(1 - target, 1e-9), 512, 8192))


def sample_rows(rows: int, size: int, seed: Sequence[int]) -> np.ndarray:
    """Distinct rows, ascending."""
    return np.sort(np.random.default_rng(seed).choice(rows, min(size, rows), replace=False))


def count_hits(found: np.ndarray, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of scores, the true neighbours found and those there are. Ties count."""
    slots = np.isfinite(best).sum(axis=1)
    hits = (np.isfinite(found) & (found >= best[:, -1:] - SCORE_TOLERANCE)).sum(axis=1)
    return np.minimum(hits, slots), slots


def estimate_recall(
    hits: np.ndarray, slots: np.ndarray, population: int, z: float = _Z_95
) -> Recall:
    """A Wilson interval. A row's slots fail together, so they count as fewer independent trials."""
    rows, total = len(hits), int(slots.sum())
    value = float(hits.sum() / total) if total else 1.0
    if rows >= population or not total:
        return Recall(value, value, value)
    variance = float(((hits - value * slots) ** 2).sum()) / total**2
    trials = min(value * (1 - value) / variance, total) if variance else rows
    spread = z**2 / trials
    centre = (value + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * value * (1 - value) + spread**2 / 4) / (1 + spread)
    return Recall(value, max(centre - margin, 0.0), min(max(centre + margin, value), 1.0))
