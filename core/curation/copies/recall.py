"""How many copies the search missed, by brute force on a sample of the documents that stay.

Every gram of every kept document is looked up, so this owes nothing to probes or lists.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....storage.arrays import concatenated_ranges, save_array
from ....storage.curation.pieces import DecisionPiece, GramPiece
from ....storage.folder.pieces import scratch_path
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ...background import Background
from ...crew import Crew
from ...retrieval.compiled import kernel
from ...retrieval.search.recall import Recall, estimate_recall
from ..job import thread_count
from ..kernels import compiled
from . import sieve
from .grams import contained, needed
from .sharing import document_blocks

_SAMPLE = 2048
_SAMPLE_GRAMS = 1 << 21
_BYTES_A_GRAM = 96
_COMMON = 8  # sampled documents that hold a gram


class _Sample(NamedTuple):
    grams: np.ndarray
    offsets: np.ndarray
    turns: np.ndarray
    # Common grams are not looked up, as far as a holder must then have some of the others.
    bits: np.ndarray
    keys: np.ndarray  # ascending, with a repeat for each further owner
    owners: np.ndarray
    least_hits: np.ndarray


def count_missed(
    grams: Sequence[GramPiece],
    decision: DecisionPiece,
    own: int,
    threshold: float,
    memory: int,
    crew: Crew,
) -> tuple[int, int]:
    """Returns the size of the sample, and the copies in it."""
    firsts = np.cumsum([0, *(len(piece.characters) for piece in grams)]).tolist()
    parts = list(zip(grams, firsts, strict=False))
    path, size = crew.one("draw-sample", _draw, parts, decision, own, threshold, memory)
    asked = {"over": parts, "total": firsts[-1], "unit": "documents"}
    found = crew.each("recall", _copies_in_sample, path, decision, threshold, **asked)
    return size, len({one for some in found for one in some})


def recall_of(removed: int, kept: int, sampled: int, missed: int) -> Recall:
    clean = estimate_recall(np.arange(sampled) >= missed, np.ones(sampled, int), kept)
    left = (kept * (1 - share) for share in clean)
    return Recall(*(removed / (removed + copies) if copies > 1e-9 else 1.0 for copies in left))


def _draw(
    parts: list[tuple[GramPiece, int]],
    decision: DecisionPiece,
    own: int,
    threshold: float,
    memory: int,
) -> tuple[Path, int]:
    kept = np.flatnonzero(decision.reasons[:own] == 0)
    drawn = np.random.default_rng(0).choice(kept, min(_SAMPLE, len(kept)), replace=False)
    sizes = np.concatenate([np.diff(piece.offsets) for piece, _ in parts])[drawn]
    room = min(_SAMPLE_GRAMS, memory // _BYTES_A_GRAM)
    count = max(int(np.searchsorted(np.cumsum(sizes), room)), 1)
    order = np.argsort(drawn[:count])
    drawn, sizes, taken = drawn[order], sizes[order], []
    for piece, first in parts:
        inside = (drawn >= first) & (drawn < first + len(piece.characters))
        places = concatenated_ranges(piece.offsets[drawn[inside] - first], sizes[inside])
        taken.append(piece.grams[places])
    grams, offsets = np.concatenate(taken), np.cumsum([0, *sizes])
    order = np.argsort(keys := sieve.spread(grams))
    keys, owners = keys[order], np.repeat(np.arange(len(drawn), dtype=np.int32), sizes)[order]
    sought, least_hits = _sought(keys, owners, sizes, threshold)
    sieve.add_all(bits := sieve.empty_sieve(len(keys), memory), keys := keys[sought])
    sample = _Sample(grams, offsets, decision.turns[drawn], bits, keys, owners[sought], least_hits)
    (folder := scratch_path(decision.root)).mkdir()
    for name, array in sample._asdict().items():
        save_array(folder / f"{name}.npy", array)
    return folder, len(drawn)


@compiled
def _sought(
    keys: np.ndarray, owners: np.ndarray, sizes: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    least_hits = np.array([needed(size, threshold) for size in sizes], np.int64)
    sought, start = np.ones(len(keys), np.bool_), 0
    for stop in range(1, len(keys) + 1):
        if stop == len(keys) or keys[stop] != keys[start]:
            for place in range(start, stop if stop - start > _COMMON else start):
                if least_hits[owners[place]] > 1:
                    least_hits[owners[place]] -= 1
                    sought[place] = False
            start = stop
    return sought, least_hits


def _copies_in_sample(
    folder: Path,
    decision: DecisionPiece,
    threshold: float,
    part: tuple[GramPiece, int],
    advance: Advance,
) -> list[int]:
    sample = _Sample(*(map_array(folder / f"{name}.npy") for name in _Sample._fields))
    (piece, first), found = part, np.zeros(len(sample.turns), bool)
    grams, reasons, turns = piece.grams, decision.reasons, decision.turns
    with Background(thread_count()) as pool:
        for offsets in document_blocks(piece.offsets):
            rows = slice(first, first := first + len(offsets) - 1)
            state = found, np.zeros(len(found), np.int64), np.full(len(found), -1)
            pool.run(_look, sample, grams, offsets, reasons[rows], turns[rows], threshold, *state)
            advance(len(offsets) - 1)
    return np.flatnonzero(found).tolist()


@kernel
def _look(
    sample: _Sample,
    grams: np.ndarray,
    offsets: np.ndarray,
    reasons: np.ndarray,
    turns: np.ndarray,
    threshold: float,
    found: np.ndarray,
    hits: np.ndarray,
    counted_for: np.ndarray,
) -> None:
    bits, keys, owners = sample.bits, sample.keys, sample.owners
    for row in range(len(reasons)):
        held = grams[offsets[row] : offsets[row if reasons[row] else row + 1]]
        for gram in held:
            key = sieve.spread(gram)
            place = sieve.find(bits, keys, key)
            while 0 <= place < len(keys) and keys[place] == key:
                owner, place = owners[place], place + 1
                hits[owner] = hits[owner] + 1 if counted_for[owner] == row else 1
                counted_for[owner] = row
                if hits[owner] == sample.least_hits[owner] and turns[row] < sample.turns[owner]:
                    own = sample.grams[sample.offsets[owner] : sample.offsets[owner + 1]]
                    if not found[owner] and contained(own, held, threshold, False) >= threshold:
                        found[owner] = True
