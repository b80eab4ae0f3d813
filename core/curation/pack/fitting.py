"""Where each document's tokens go: end to end, or fitted into sequences of one length."""

from typing import NamedTuple

import numpy as np

from ...compute.compiled import inlined, kernel

# How many spans ahead one may be fetched from, to fill a sequence.
_REACH, _REACH_IN_ORDER = 1 << 14, 1 << 8


class Layout(NamedTuple):
    """Spans: each a document, or a piece of one that is longer than a sequence."""

    documents: np.ndarray
    offsets: np.ndarray  # in the document
    lengths: np.ndarray
    starts: np.ndarray  # in the file
    size: int  # of the file, in tokens and pads


def end_to_end(documents: np.ndarray, lengths: np.ndarray) -> Layout:
    ends = np.cumsum(lengths, dtype=np.int64)
    return Layout(documents, np.zeros_like(lengths), lengths, ends - lengths, int(ends[-1]))


def best_fit(documents: np.ndarray, lengths: np.ndarray, size: int, in_order: bool) -> Layout:
    """Each sequence starts with the first span that is left, so the order all but stays."""
    counts = (lengths - 1) // size + 1
    offsets = np.arange(counts.sum(), dtype=np.int64)
    offsets -= np.repeat(np.cumsum(counts) - counts, counts)
    offsets = (offsets * size).astype(np.int32)
    lengths = np.minimum(np.repeat(lengths, counts) - offsets, size)
    starts, reach = np.full(len(lengths), -1, np.int64), _REACH_IN_ORDER if in_order else _REACH
    queues, following = np.zeros((3, size + 1), np.int32), np.empty(len(lengths), np.int32)
    sequences = _fit(lengths, size, reach, in_order, *queues, following, starts)
    return Layout(np.repeat(documents, counts), offsets, lengths, starts, sequences * size)


@kernel
def _fit(
    lengths: np.ndarray,
    size: int,
    reach: int,
    in_order: bool,
    counts: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    following: np.ndarray,
    starts: np.ndarray,
) -> int:
    """The spans in reach wait in a queue for each length. Returns the number of sequences."""
    first = reached = longest = room = sequences = 0
    while first < len(lengths):
        while reached < min(first + reach, len(lengths)):
            length = lengths[reached]
            if counts[length]:
                following[lasts[length]] = reached
            else:
                firsts[length] = reached
            counts[length], lasts[length], reached = counts[length] + 1, reached, reached + 1
            longest = max(longest, length % size)
        while longest and not counts[longest]:
            longest -= 1
        length = lengths[first]
        # Until two spans could fill the room, any will do.
        if length > room or not (in_order or room > 2 * longest):
            length = _best_length(counts, room, longest)
        if not length:
            length, room, sequences = lengths[first], size, sequences + 1
        span = firsts[length]
        counts[length], firsts[length] = counts[length] - 1, following[span]
        starts[span], room = sequences * size - room, room - length
        while first < len(lengths) and starts[first] >= 0:
            first += 1
    return sequences


@inlined
def _best_length(counts: np.ndarray, room: int, longest: int) -> int:
    """One that fills the room, alone or with another. Else the longest that fits, or 0."""
    best = min(room, longest)
    while best and not counts[best]:
        best -= 1
    if best < room:
        for length in range(best, (room - 1) // 2, -1):
            if counts[length] and counts[room - length] > (2 * length == room):
                return length
    return best
