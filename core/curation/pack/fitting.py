"""Where each document's tokens go: end to end, or fitted into sequences of one length.

Plain best fit leaves a gap wherever the room is less than the shortest document: over 1% of chats
or of web pages. So a sequence is closed with two documents that fill it together, if one does not.
"""

from typing import NamedTuple

import numpy as np

from ....storage.arrays import spans
from ...compute.compiled import inlined, kernel

_WINDOW = 1 << 16  # spans that are fitted together
_REACH = 1 << 8  # how many spans ahead one may be fetched from, where the order is kept
_SLACK = 4  # tokens. To insist on none would use up the short documents, which fill gaps


class Layout(NamedTuple):
    """Spans: each a document, or a piece of one that is longer than a sequence."""

    documents: np.ndarray
    offsets: np.ndarray  # in the document
    lengths: np.ndarray
    starts: np.ndarray  # in the file
    size: int  # of the file, in tokens and pads


class _Waiting(NamedTuple):
    """A queue of spans for each length."""

    counts: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    following: np.ndarray  # for each span


def end_to_end(documents: np.ndarray, lengths: np.ndarray) -> Layout:
    ends = np.cumsum(lengths, dtype=np.int64)
    return Layout(documents, np.zeros_like(lengths), lengths, ends - lengths, int(ends[-1]))


def best_fit(
    documents: np.ndarray, lengths: np.ndarray, size: int, rng: np.random.Generator | None
) -> Layout:
    """With no `rng`, the order is kept as far as it can be."""
    counts = (lengths - 1) // size + 1
    offsets = np.arange(counts.sum(), dtype=np.int64)
    offsets -= np.repeat(np.cumsum(counts) - counts, counts)
    offsets = (offsets * size).astype(np.int32)
    lengths = np.minimum(np.repeat(lengths, counts) - offsets, size)
    starts, filled = np.full(len(lengths), -1, np.int64), 0
    window = _WINDOW if rng else len(lengths)
    waiting = _Waiting._make(np.zeros(n, np.int32) for n in (size + 1, size + 1, size + 1, window))
    for some in spans(len(lengths), window):
        _fit(lengths[some], size, not rng, waiting, starts[some])
        sequences, places = np.divmod(starts[some], size)
        count = int(sequences.max()) + 1
        turns = rng.permutation(count) if rng else np.arange(count)  # or the longest would lead
        starts[some] = filled + turns[sequences] * size + places
        filled += count * size
    return Layout(np.repeat(documents, counts), offsets, lengths, starts, filled)


@kernel
def _fit(
    lengths: np.ndarray, size: int, in_order: bool, waiting: _Waiting, starts: np.ndarray
) -> None:
    counts, reach = waiting.counts, _REACH if in_order else len(lengths)
    first = reached = longest = room = end = 0
    while first < len(lengths):
        while reached < min(first + reach, len(lengths)):
            _add(waiting, reached, lengths[reached])
            longest, reached = max(longest, lengths[reached]), reached + 1
        while not counts[longest]:
            longest -= 1
        length = lengths[first]
        if not _may_follow(counts, length, room, longest, size, in_order):
            length = _best_length(counts, room, longest)[0]
        if not length:
            length, room, end = lengths[first] if in_order else longest, size, end + size
        span = waiting.firsts[length]
        counts[length], waiting.firsts[length] = counts[length] - 1, waiting.following[span]
        starts[span], room = end - room, room - length
        while first < len(lengths) and starts[first] >= 0:
            first += 1


@inlined
def _add(waiting: _Waiting, span: int, length: int) -> None:
    if waiting.counts[length]:
        waiting.following[waiting.lasts[length]] = span
    else:
        waiting.firsts[length] = span
    waiting.counts[length] += 1
    waiting.lasts[length] = span


@inlined
def _may_follow(
    counts: np.ndarray, length: int, room: int, longest: int, size: int, in_order: bool
) -> bool:
    """Whether the next span can be taken as it comes."""
    if length > room or not in_order:
        return room > 2 * longest
    gap = room - length
    return gap > size // 4 or _best_length(counts, gap, longest)[1] <= size // 128


@inlined
def _best_length(counts: np.ndarray, room: int, longest: int) -> tuple[int, int]:
    """One that fills the room, alone or with another, and the gap. Else the longest that fits."""
    best = min(room, longest)
    while best and not counts[best]:
        best -= 1
    for gap in range(_SLACK + 1 if room - best > _SLACK else 0):
        for length in range(best, (room - gap - 1) // 2, -1):
            if counts[room - gap - length] > (2 * length == room - gap) and counts[length]:
                return length, gap
    return best, room - best
