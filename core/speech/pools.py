"""Cutting sorted durations into the pools that minimise padding plus weighted repeated pairs.

Both are counted as shares, of the audio and of the pairs, so one weight suits any corpus.
"""

import numpy as np
from numba import njit

# At `--randomness 1`, a point of either share of repeats weighs as much as this many of padding.
_WEIGHT = 0.16
# Edges may fall at so many places spread over the batches, and again over the durations.
_PLACES = 256


class Pools:
    def __init__(self, ascending: np.ndarray, max_duration: float, batch_size: int) -> None:
        """A batch holds `batch_size` utterances if that is not 0."""
        sums = np.concatenate([[0], np.cumsum(ascending)])
        spread = np.linspace(0, 1, _PLACES)
        by_batch = spread * len(ascending) if batch_size else sums.searchsorted(spread * sums[-1])
        by_duration = ascending.searchsorted(np.geomspace(ascending[0], ascending[-1], _PLACES))
        places = np.concatenate([by_batch, by_duration, [0, len(ascending)]])
        self._places = np.unique(places.astype(np.int64))
        self._padding, sizes = _pool_costs(
            ascending, self._places, sums[self._places], float(max_duration), batch_size
        )
        self._padding /= sums[-1]
        # However large a pool is, about so many of its pairs meet again.
        partners = np.minimum(sizes, len(ascending)) - 1
        pairs = np.diff(self._places) @ partners.diagonal(1)
        # Short utterances have most of the pairs. The second term speaks for the long ones.
        self._repeats = _WEIGHT * (partners**2 / max(pairs, 1) + partners / len(ascending))

    def edges(self, randomness: float, phase: float) -> np.ndarray:
        """Edges are drawn to `phase` of the way through the best fixed pools.

        Moving an edge parts pairs that would meet again. Where it would cost more than that in
        padding, as at a gap in the durations, it stays.
        """
        repeats = randomness * self._repeats
        fixed = _cheapest_path(self._padding + repeats, np.zeros(len(repeats)))
        pool = np.interp(self._places, self._places[fixed], np.arange(len(fixed)))
        astray = 2 * np.abs((pool - phase + 0.5) % 1 - 0.5)
        tolls = astray * np.append(0, repeats.diagonal(1))
        return self._places[_cheapest_path(self._padding + repeats / 2, tolls)]


@njit(nogil=True, cache=True)
def _pool_costs(
    durations: np.ndarray, places: np.ndarray, sums: np.ndarray, max_duration: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """For a pool between any two places, its expected padding in seconds and its batch size."""
    padding, sizes = np.zeros((len(places), len(places))), np.ones((len(places), len(places)))
    for start in range(len(places)):
        for stop in range(start + 1, len(places)):
            count, seconds = places[stop] - places[start], sums[stop] - sums[start]
            sizes[start, stop] = size or max(max_duration * count / seconds, 1.0)
            batch = min(sizes[start, stop], count)
            # A batch's longest is about this quantile, unless it draws the pool's own longest.
            usual = durations[places[start] + min(int(count * batch / (batch + 1)), count - 1)]
            longest = usual + (durations[places[stop] - 1] - usual) * batch / count
            padding[start, stop] = max(count * longest - seconds, 0)
    return padding, sizes


@njit(nogil=True, cache=True)
def _cheapest_path(costs: np.ndarray, tolls: np.ndarray) -> np.ndarray:
    """From the first place to the last."""
    best, before = np.zeros(len(costs)), np.zeros(len(costs), np.int64)
    for stop in range(1, len(costs)):
        best[stop] = np.inf
        for start in range(stop):
            total = best[start] + costs[start, stop] + tolls[stop]
            if total < best[stop]:
                best[stop], before[stop] = total, start
    path = [len(costs) - 1]
    while path[-1]:
        path.append(before[path[-1]])
    return np.array(path[::-1])
