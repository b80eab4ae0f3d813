"""Each document's grams, as hashes. Ascending, they are in a random order that all share."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from ....storage.curation.pieces import GramPiece
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...background import Background
from ...crew import Crew
from ...retrieval.compiled import kernel
from ..job import thread_count
from ..kernels import compiled
from .sieve import first_from
from .words import Folding, Words, folding, read_grams, room_for

_LOPSIDED = 8
_FIRST_LOOK = 32
_DEVIATIONS = 5.0


class Texts(Protocol):
    @property
    def name(self) -> str:
        """It tells these texts from any others."""
        ...

    @property
    def documents(self) -> int: ...

    def texts(self) -> Iterator[Ragged]: ...


def store_grams(root: Path, parts: Sequence[Texts], crew: Crew) -> list[GramPiece]:
    total = sum(part.documents for part in parts)
    names = crew.each("hash", _store, root, over=parts, total=total, unit="documents")
    return [GramPiece(root, name) for name in names]


def _store(root: Path, part: Texts, advance: Advance) -> str:
    if (piece := GramPiece.named(root, fingerprint(part.name))).is_intact():
        advance(part.documents)
        return piece.name
    with storing_grams(root, part.name) as add:
        for texts in part.texts():
            add(texts)
            advance(len(texts))
    return piece.name


@contextmanager
def storing_grams(root: Path, name: str) -> Iterator[Callable[[Ragged], None]]:
    """Yields a function that takes the next texts, and hashes them in other threads."""
    fold, written = folding(), 0

    def store(batches: list[tuple[np.ndarray, ...]]) -> None:
        nonlocal written
        for grams, ends, characters in batches:
            add_grams(grams)
            add_offsets(written + ends)
            add_characters(characters)
            written += len(grams)

    def add(texts: Ragged) -> None:
        room = room_for(int(texts.lengths.max()))
        store(threads.run(_distinct_grams, texts.values, texts.offsets, fold, room))

    with drafting(root) as draft:
        with (
            draft.appender(GramPiece.grams, np.uint64, None) as add_grams,
            draft.appender(GramPiece.offsets, np.int64, None) as add_offsets,
            draft.appender(GramPiece.characters, np.int32, None) as add_characters,
            Background(thread_count()) as threads,
        ):
            add_offsets(np.array([0]))
            yield add
            store(threads.finish())
        draft.commit(GramPiece.named(root, fingerprint(name)))


@compiled
def _distinct_grams(
    texts: np.ndarray, offsets: np.ndarray, fold: Folding, words: Words
) -> tuple[np.ndarray, ...]:
    rows = len(offsets) - 1
    grams, filled = np.empty(2 * len(texts) + rows, np.uint64), 0
    ends, characters = np.empty(rows, np.int64), np.zeros(rows, np.int32)
    for row in range(rows):
        text = texts[offsets[row] : offsets[row + 1]]
        count, _ = read_grams(text, fold, words)
        filled += _sort_distinct(words.hashes[:count], words.edges, grams[filled:])
        ends[row], starts = filled, 0
        for place in range(len(text)):
            starts += text[place] & 0xC0 != 0x80
        characters[row] = starts
    return grams[:filled], ends, characters


@kernel
def _sort_distinct(hashes: np.ndarray, places: np.ndarray, out: np.ndarray) -> int:
    """Hashes are spread evenly, so a counting sort leaves each all but in its place."""
    count, high, one = np.uint64(len(hashes)), np.uint64(32), np.uint64(1)
    places[: len(hashes) + 1] = 0
    for value in hashes:
        places[((value >> high) * count >> high) + one] += one
    for bucket in range(len(hashes)):
        places[bucket + 1] += places[bucket]
    for value in hashes:
        bucket = (value >> high) * count >> high
        out[places[bucket]] = value
        places[bucket] += one
    distinct = 0
    for n in range(len(hashes)):
        value, place = out[n], distinct
        while place and out[np.uint64(place - 1)] > value:
            place -= 1
        if not place or out[np.uint64(place - 1)] != value:
            for later in range(distinct, place, -1):
                out[np.uint64(later)] = out[np.uint64(later - 1)]
            out[np.uint64(place)] = value
            distinct += 1
    return distinct


@kernel
def needed(count: int, threshold: float) -> int:
    """The fewest of so many that make up that share, as a division would judge it."""
    least = max(int(threshold * count) - 1, 0)
    while least / count < threshold:
        least += 1
    return least


@kernel
def contained(own: np.ndarray, held: np.ndarray, threshold: float, hasty: bool) -> float:
    """The share of `own` in `held`. Below the threshold it is only that of the first few.

    If `hasty`, it gives up once those make a copy most unlikely.
    """
    allowed, missing, place = len(own) - needed(len(own), threshold), 0, 0
    lopsided = len(held) > _LOPSIDED * len(own)
    for seen, gram in enumerate(own, 1):
        if lopsided:
            place = first_from(held, gram)
        while place < len(held) and held[np.uint64(place)] < gram:
            place += 1
        if place == len(held) or held[np.uint64(place)] != gram:
            missing += 1
            usual = (1 - threshold) * seen
            unlikely = missing > usual + _DEVIATIONS * math.sqrt(threshold * usual) + 2
            if missing > allowed or (hasty and seen >= _FIRST_LOOK and unlikely):
                return (seen - missing) / seen
    return (len(own) - missing) / len(own)
