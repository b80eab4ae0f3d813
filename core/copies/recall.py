"""How many copies the search missed, by brute force on a sample of the documents that stay.

Every gram of every kept document is looked up, so this owes nothing to probes or lists. The
holders with the most of a sampled document's grams are then put to the rule.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...storage.arrays import save_array
from ...storage.curation.pieces import DecisionPiece
from ...storage.folder.pieces import scratch_path
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ..compute.background import Background
from ..compute.bundles import Bundle
from ..compute.compiled import kernel
from ..compute.slicing import frozen
from ..compute.threads import thread_count
from ..corpus.documents import StoredPart
from ..job.crew import Crew
from ..search.recall import Recall, estimate_recall
from ..text import sieve
from .choosing import Choice
from .counting import Numbered, numbered, run_edges
from .grams import contained, needed
from .pairs import Compared, compared, has_own_text, rule_for
from .sharing import document_blocks

_SAMPLE = 2048
_SAMPLE_GRAMS = 1 << 21
_BYTES_A_GRAM = 96
_JUDGED = 3  # holders of a sampled document
_COMMON = 8  # sampled documents that hold a gram


class _Sample(Bundle):
    documents: np.ndarray
    grams: np.ndarray
    offsets: np.ndarray
    turns: np.ndarray
    # Common grams are not looked up, as far as a holder must then have some of the others.
    bits: np.ndarray
    keys: np.ndarray  # distinct and ascending
    starts: np.ndarray  # of each key's owners
    owners: np.ndarray
    least_hits: np.ndarray


def count_missed(
    parts: Sequence[StoredPart], choice: Choice, own: int, threshold: float, memory: int, crew: Crew
) -> tuple[int, int]:
    """Returns the size of the sample, and the copies in it."""
    path, size = crew.one("draw-sample", _draw, parts, choice, own, threshold, memory)
    asked = {"over": numbered(choice.grams), "total": parts[-1].rows.stop, "unit": "documents"}
    found = crew.each("recall", _nearest_holders, path, choice.decision, threshold, **asked)
    return size, crew.one("judge-sample", _count_copies, parts, choice, threshold, found)


def recall_of(removed: int, kept: int, sampled: int, missed: int) -> Recall:
    clean = estimate_recall(np.arange(sampled) >= missed, np.ones(sampled, int), kept)
    left = (kept * (1 - share) for share in clean)
    return Recall(*(removed / (removed + copies) if copies > 1e-9 else 1.0 for copies in left))


def _draw(
    stored: Sequence[StoredPart], choice: Choice, own: int, threshold: float, memory: int
) -> tuple[Path, int]:
    decision, parts = choice.decision, numbered(choice.grams)
    kept = np.flatnonzero(decision.reasons[:own] == 0)
    drawn = np.random.default_rng(0).choice(kept, min(_SAMPLE, len(kept)), replace=False)
    sizes = np.concatenate([np.diff(piece.offsets) for piece, _ in parts])[drawn]
    room = min(_SAMPLE_GRAMS, memory // _BYTES_A_GRAM)
    count = max(int(np.searchsorted(np.cumsum(sizes), room)), 1)
    with compared(stored, choice.grams, choice.counts, threshold) as corpus:
        sample = _sample_of(np.sort(drawn[:count]), parts, corpus, decision, memory)
    (folder := scratch_path(decision.root)).mkdir()
    for name, array in sample.members().items():
        save_array(folder / f"{name}.npy", array)
    return folder, len(sample.documents)


def _sample_of(
    drawn: np.ndarray, parts: list[Numbered], corpus: Compared, decision: DecisionPiece, memory: int
) -> _Sample:
    taken: list[np.ndarray] = []
    for piece, rows in parts:
        grams, offsets = piece.grams, piece.offsets
        inside = drawn[(drawn >= rows.start) & (drawn < rows.stop)] - rows.start
        taken += (grams[offsets[row] : offsets[row + 1]] for row in inside)
    grams, offsets = np.concatenate(taken), np.cumsum([0, *map(len, taken)])
    order = np.argsort(keys := grams * sieve.SPREAD)
    keys = keys[order]
    repeats, is_common = np.diff(run_edges(keys)), np.zeros(len(keys), bool)
    is_common[order[np.repeat(repeats > _COMMON, repeats)]] = True
    rows = zip(drawn.tolist(), taken, np.split(is_common, offsets[1:-1]), strict=True)
    marks, least_hits = zip(*(_sought(corpus, *row) for row in rows), strict=True)
    sought = np.concatenate(marks)[order]
    owners = np.repeat(np.arange(len(drawn), dtype=np.int16), np.diff(offsets))[order][sought]
    starts = run_edges(keys := keys[sought]).astype(np.int32)
    sieve.add_all(bits := sieve.empty_sieve(len(starts), memory), keys := keys[starts[:-1]])
    table = bits, keys, starts, owners
    return _Sample(drawn, grams, offsets, decision.turns[drawn], *table, np.array(least_hits))


def _sought(
    corpus: Compared, document: int, grams: np.ndarray, is_common: np.ndarray
) -> tuple[np.ndarray, int]:
    """Marks the grams to look up, and says how many of them a holder must have."""
    least, common = needed(len(is_common), corpus.judge.threshold), int(is_common.sum())
    if common >= least and has_own_text(
        corpus, rule_for(corpus), document, -1, frozen(grams[is_common])
    ):
        return ~is_common, 1  # the common grams alone make no copy, however many they are
    if common < least:
        return ~is_common, least - common
    return ~is_common | (np.cumsum(is_common) >= least), 1


def _nearest_holders(
    folder: Path, decision: DecisionPiece, threshold: float, part: Numbered, advance: Advance
) -> np.ndarray:
    """Rows of a sampled document, a holder and its hits."""
    sample = _Sample(*(map_array(folder / f"{name}.npy") for name in _Sample.__annotations__))
    (piece, rows), count = part, len(sample.turns)
    grams, offsets = piece.grams, piece.offsets
    reasons, turns = decision.reasons[rows], decision.turns[rows]

    def look(block: slice) -> np.ndarray:
        best, room = np.zeros((2, count), np.int64), np.zeros((2, count), np.int64)
        edges = offsets[block.start : block.stop + 1]
        rooms = room, sieve.room_to_find(edges)
        _look(sample, grams, edges, reasons[block], turns[block], threshold, best, *rooms)
        return best + np.array([[0], [rows.start + block.start]])

    found = [np.zeros((2, count), np.int64)]
    with Background(thread_count()) as pool:
        for block in document_blocks(offsets):
            found += pool.run(look, block)
            advance(block.stop - block.start)
        hits, holders = np.stack([*found, *pool.finish()], axis=1)
    best = holders[hits.argmax(axis=0), np.arange(count)]
    return np.column_stack([sample.documents, best, hits.max(axis=0)])[hits.any(axis=0)]


@kernel
def _look(
    sample: _Sample,
    grams: np.ndarray,
    offsets: np.ndarray,
    reasons: np.ndarray,
    turns: np.ndarray,
    threshold: float,
    best: np.ndarray,
    room: np.ndarray,
    found: np.ndarray,
) -> None:
    """`best` gets, for each sampled document, the most hits of any holder and that one's row."""
    hits, touched = room[0], room[1]
    for row in range(len(reasons)):
        held, count = grams[offsets[row] : offsets[row if reasons[row] else row + 1]], 0
        shared = sieve.find_all(sample.bits, sample.keys, held, found)
        for n in range(shared):  # apart, so that they wait for the memory together
            found[0, n], found[1, n] = sample.starts[found[1, n]], sample.starts[found[1, n] + 1]
        for n in range(shared):
            for place in range(found[0, n], found[1, n]):
                owner = np.uint64(sample.owners[np.uint64(place)])
                if not hits[owner]:
                    touched[count], count = owner, count + 1
                hits[owner] += 1
        for owner in touched[:count]:
            is_best = hits[owner] >= max(sample.least_hits[owner], best[0, owner] + 1)
            if is_best and turns[row] < sample.turns[owner]:
                own = sample.grams[sample.offsets[owner] : sample.offsets[owner + 1]]
                if contained(own, held, threshold, False)[0]:
                    best[0, owner], best[1, owner] = hits[owner], row
            hits[owner] = 0


def _count_copies(
    parts: Sequence[StoredPart], choice: Choice, threshold: float, found: list[np.ndarray]
) -> int:
    def is_copy(document: int, holder: int) -> bool:
        return not has_own_text(
            corpus, rule_for(corpus), document, holder, frozen(np.empty(0, np.uint64))
        )

    rows = np.concatenate(found)
    rows = rows[np.lexsort([-rows[:, 2], rows[:, 0]])]
    with compared(parts, choice.grams, choice.counts, threshold) as corpus:
        return sum(
            any(is_copy(document, holder) for document, holder, _ in some[:_JUDGED].tolist())
            for some in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)
        )
