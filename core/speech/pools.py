"""Cutting sorted durations into the pools that minimise padding plus weighted repeated pairs.

Both are counted as shares, of the audio and of the pairs, so one weight suits any corpus.
"""

import math

import numpy as np

from ..compute.compiled import compiled

# At `--randomness 1`, a point of either share of repeats weighs as much as this many of padding.
_WEIGHT = 0.16
# Edges may fall at about sqrt(N) places spread over the batches, and again over the durations.
_FEWEST_PLACES, _MOST_PLACES = 64, 1024


class Pools:
    def __init__(
        self,
        ascending: np.ndarray,
        max_duration: float,
        batch_size: int,
        loads: np.ndarray | None = None,
    ) -> None:
        """A batch holds `batch_size` utterances if that is not 0, or else `loads` that sum to 1."""
        sums = np.concatenate([[0], np.cumsum(ascending)])
        filled = sums if loads is None else np.concatenate([[0], np.cumsum(loads)])
        spread = np.linspace(
            0, 1, np.clip(math.isqrt(len(ascending)), _FEWEST_PLACES, _MOST_PLACES)
        )
        by_batch = (
            spread * len(ascending) if batch_size else filled.searchsorted(spread * filled[-1])
        )
        by_duration = ascending.searchsorted(np.geomspace(ascending[0], ascending[-1], len(spread)))
        places = np.concatenate([by_batch, by_duration, [0, len(ascending)]])
        self._places = np.unique(places.astype(np.int64))
        budget = float(max_duration if loads is None else 1)
        self._padding, self._repeats = _pool_costs(
            ascending, self._places, sums[self._places], filled[self._places], budget, batch_size
        )

    def edges(self, randomness: float, phase: float) -> np.ndarray:
        """Edges are drawn to `phase` of the way through the best fixed pools.

        Moving an edge parts pairs that would meet again. Where it would cost more than that in
        padding, as at a gap in the durations, it stays.
        """
        weight, costs = randomness * _WEIGHT, (self._padding, self._repeats)
        fixed = _cheapest_path(*costs, weight, np.zeros(len(self._places)))
        pool = np.interp(self._places, self._places[fixed], np.arange(len(fixed)))
        astray = 2 * np.abs((pool - phase + 0.5) % 1 - 0.5)
        tolls = weight * astray * np.append(0, self._repeats.diagonal(-1))
        return self._places[_cheapest_path(*costs, weight / 2, tolls)]


@compiled
def _pool_costs(
    durations: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
    filled: np.ndarray,
    budget: float,
    size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The shares of padding and of repeats that the pool at `[stop, start]` would add."""
    padding, repeats = np.zeros((2, len(places), len(places)), np.float32)
    pairs = 1.0
    for stop in range(1, len(places)):
        for start in range(stop):
            count, seconds = places[stop] - places[start], sums[stop] - sums[start]
            taken = max(filled[stop] - filled[start], 1e-300)
            full = min(size or max(budget * count / taken, 1.0), len(durations))
            batch = min(full, count)
            # A batch's longest is about this quantile, unless it draws the pool's own longest.
            usual = durations[places[start] + min(int(count * batch / (batch + 1)), count - 1)]
            longest = usual + (durations[places[stop] - 1] - usual) * batch / count
            padding[stop, start] = max(count * longest - seconds, 0) / sums[-1]
            repeats[stop, start] = full - 1
        pairs += (places[stop] - places[stop - 1]) * repeats[stop, stop - 1]
    for stop in range(1, len(places)):
        for start in range(stop):
            # However large a pool is, about (partners ** 2) / 2 of its pairs meet again. Short
            # utterances have most of the pairs, so the second term speaks for the long ones.
            partners = repeats[stop, start]
            repeats[stop, start] = partners * (partners / pairs + 1 / len(durations))
    return padding, repeats


@compiled
def _cheapest_path(
    padding: np.ndarray, repeats: np.ndarray, weight: float, tolls: np.ndarray
) -> np.ndarray:
    """From the first place to the last."""
    best, before = np.zeros(len(tolls)), np.zeros(len(tolls), np.int64)
    for stop in range(1, len(tolls)):
        least = np.inf
        for start in range(stop):
            total = best[start] + padding[stop, start] + weight * repeats[stop, start]
            if total < least:
                least, before[stop] = total, start
        best[stop] = least + tolls[stop]
    path = [len(tolls) - 1]
    while path[-1]:
        path.append(before[path[-1]])
    return np.array(path[::-1])
