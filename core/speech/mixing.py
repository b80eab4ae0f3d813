"""Which utterances each epoch of a mix takes, and in which part of the epoch.

A source is an endless stream of passes, each a new shuffle of all its utterances, and every epoch
takes the next so many. The epoch is cut into rounds wherever a source starts a pass. Rounds are
trained in order, so that no pass begins before the one before it has ended.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .shuffling import permutation, stream

# Fewer batches in a round mean more padding, so rounds begin only at so many moments.
_USUAL_MOMENTS, _USUAL_BATCHES = 64, 64
_FEWEST_MOMENTS, _FEWEST_BATCHES = 8, 32


def apportion(weights: Sequence[float] | np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that sum to `total`, each within 1 of its share."""
    scaled = np.asarray(weights, np.float64) / np.max(weights)
    exact = scaled / scaled.sum() * total
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


class Mix:
    """`table` has a row for each source: its first utterance, its end, and an epoch's count."""

    def __init__(self, table: np.ndarray, seed: int, batches: float) -> None:
        self._table, self._seed = table.tolist(), seed
        passes = max(-(-count // (stop - first)) + 1 for first, stop, count in self._table)
        usual = min(int(batches) // _USUAL_BATCHES, _USUAL_MOMENTS)
        most = max(int(batches) // _FEWEST_BATCHES, _FEWEST_MOMENTS)
        self.moments = min(max(passes, usual, _FEWEST_MOMENTS), most)

    def rounds(self, number: int) -> list[np.ndarray]:
        sources = [list(self._stretches(source, number)) for source in range(len(self._table))]
        starts = [self._starts(list(map(len, stretches))) for stretches in sources]
        edges = np.unique([self.moments, *(start for own in starts for start in own)])
        rounds: list[list[np.ndarray]] = [[] for _ in edges[1:]]
        for stretches, own in zip(sources, starts, strict=True):
            for places, start, stop in zip(stretches, own, [*own[1:], self.moments], strict=True):
                first = int(edges.searchsorted(start))
                inside = edges[first + 1 : max(edges.searchsorted(stop), first + 1)]
                cuts = (inside - start) * len(places) // max(stop - start, 1)
                for offset, part in enumerate(np.split(places, cuts)):
                    rounds[first + offset].append(part)
        return [places for places in map(np.concatenate, rounds) if len(places)]

    def _stretches(self, source: int, number: int) -> Iterator[np.ndarray]:
        """The epoch's part of each pass that it meets."""
        first, stop, count = self._table[source]
        size, start = stop - first, number * count
        for turn in range(start // size, -(-(start + count) // size)):
            shuffled = permutation(stream(self._seed, "pass", source, turn), size)
            yield first + shuffled[max(start - turn * size, 0) : start + count - turn * size]

    def _starts(self, sizes: list[int]) -> list[int]:
        """The moment of each stretch: its own, if there are enough."""
        shares = np.cumsum([0, *sizes[:-1]]) / sum(sizes)
        if len(sizes) > self.moments:
            return (shares * self.moments).astype(np.int64).tolist()
        turns = np.arange(len(sizes))
        spare = np.round(shares * self.moments).astype(np.int64) - turns
        return (turns + np.maximum.accumulate(spare).clip(0, self.moments - len(sizes))).tolist()
