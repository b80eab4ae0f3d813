"""Each document's grams, as hashes. Ascending, they are in a random order that all share."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...storage.curation.pieces import GramPiece
from ...storage.folder.pieces import drafting
from ...storage.hashing import fingerprint
from ...storage.progress import Advance
from ...storage.ragged import Ragged
from ..compute.background import Background
from ..compute.compiled import kernel
from ..compute.helpers import helper, hot_helper
from ..compute.mapped_rows import Spread, row_of
from ..compute.threads import thread_count
from ..corpus.documents import StoredPart, compared_texts
from ..job.crew import Crew
from ..text.characters import Folding, folding
from ..text.sieve import first_from
from ..text.words import GRAM_WORDS, Words, grams_in, has_parts, room_for

RULE_VERSION = 2  # in the names of pieces, so that none is reused under another rule
_LOPSIDED = 8
_FIRST_LOOK = 32
_DEVIATIONS = 5.0


def store_grams(root: Path, parts: Sequence[StoredPart], crew: Crew) -> list[GramPiece]:
    total = sum(part.documents for part in parts)
    names = crew.each("hash", _store, root, over=parts, total=total, unit="documents")
    return [GramPiece(root, name) for name in names]


def _store(root: Path, part: StoredPart, advance: Advance) -> str:
    if (piece := GramPiece.named(root, fingerprint(part.name, RULE_VERSION))).is_intact():
        advance(part.documents)
        return piece.name
    with storing_grams(root, part.name) as add:
        for texts in map(compared_texts, part.batches("text", "parts")):
            add(texts)
            advance(len(texts))
    return piece.name


@contextmanager
def storing_grams(root: Path, name: str) -> Iterator[Callable[[Ragged], None]]:
    """Yields a function that takes the next texts, and hashes them in other threads."""
    fold, written = folding(), 0

    def store(batches: list[tuple[np.ndarray, ...]]) -> None:
        nonlocal written
        for grams, ends, characters, digests, with_parts in batches:
            add_grams(grams)
            add_offsets(written + ends)
            add_characters(characters)
            add_digests(digests)
            add_has_parts(with_parts)
            written += len(grams)

    def add(texts: Ragged) -> None:
        store(threads.run(_hashed, texts, fold))

    with drafting(root) as draft:
        with (
            draft.appender(GramPiece.grams, np.uint64, None) as add_grams,
            draft.appender(GramPiece.offsets, np.int64, None) as add_offsets,
            draft.appender(GramPiece.characters, np.int32, None) as add_characters,
            draft.appender(GramPiece.digests, np.uint64, None) as add_digests,
            draft.appender(GramPiece.has_parts, np.bool_, None) as add_has_parts,
            Background(thread_count()) as threads,
        ):
            add_offsets(np.array([0]))
            yield add
            store(threads.finish())
        draft.commit(GramPiece.named(root, fingerprint(name, RULE_VERSION)))


def _hashed(texts: Ragged, fold: Folding) -> tuple[np.ndarray, ...]:
    rows, room = Spread.of([(texts.values, texts.offsets)]), room_for(int(texts.lengths.max()))
    grams = np.empty(2 * len(texts.values) + len(texts), np.uint64)
    ends, characters, with_parts = (np.empty(len(texts), k) for k in (np.int64, np.int32, bool))
    _distinct_grams(rows, fold, room, grams, ends, characters, with_parts)
    grams = grams[: ends[-1]]
    return grams, ends, characters, np.add.reduceat(grams, np.r_[0, ends[:-1]]), with_parts


@kernel
def _distinct_grams(
    texts: Spread,
    fold: Folding,
    words: Words,
    grams: np.ndarray,
    ends: np.ndarray,
    characters: np.ndarray,
    with_parts: np.ndarray,
) -> None:
    filled = 0
    for row in range(len(ends)):
        text = row_of(texts, row)
        count, _ = grams_in(text, fold, words)
        filled += _sort_distinct(words.hashes[:count], words.edges, grams[filled:])
        ends[row], starts = filled, 0
        for place in range(len(text)):
            starts += text[place] & 0xC0 != 0x80
        characters[row], with_parts[row] = starts, has_parts(text)


@hot_helper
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


@helper
def needed(count: int, threshold: float) -> int:
    """The fewest of so many that make up that share, as a division would judge it.

    A changed word costs five grams, but only one at a text's end. So it is all of them, unless
    five may be lacking.
    """
    least = max(int(threshold * count) - 1, 0)
    while least / count < threshold:
        least += 1
    return least if count - least >= GRAM_WORDS else count


@hot_helper
def contained(
    own: np.ndarray, held: np.ndarray, threshold: float, hasty: bool
) -> tuple[bool, float]:
    """Whether `held` has enough of `own`, and the share. If not, that is only of the first few.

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
                return False, (seen - missing) / seen
    return True, (len(own) - missing) / len(own)
