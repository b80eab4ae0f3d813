"""Which documents hold which others' probes.

A document's probes are its first grams, and so a random sample. Whatever contains the document
holds most of them, however long it is. Each probe that two documents hold gets a list, which the
choice fills with the holders that it keeps. Nothing here depends on the threshold.

A document is crowded if its probes show text that many share. Then all its grams are counted, and
the rarest become probes too, since only they lead to a true copy under a template.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...storage.arrays import array_writer
from ...storage.curation.pieces import CountPiece, GramPiece, LinkPiece
from ...storage.folder.pieces import drafting, scratch_path
from ...storage.hashing import fingerprint
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ..compute.background import Background
from ..compute.compiled import kernel
from ..compute.threads import thread_count
from ..job.crew import Crew
from ..text import sieve
from . import counting
from .counting import COMMON, Counts, Numbered, Run, holders_of, saved

PROBES = 24
# A list names this many holders. More than that make boilerplate, and would take quadratic time.
LISTED = 64
_BLOCK_GRAMS = 1 << 20
_AT_ONCE = 256  # grams, of a search that may end early


class Sharing(NamedTuple):
    links: list[LinkPiece]
    counts: CountPiece


class _Lists(NamedTuple):
    """Paths of arrays. A list is a count of its holders, and room for them."""

    sieve: Path
    keys: Path
    starts: Path
    cells: int


def link_documents(root: Path, grams: Sequence[GramPiece], memory: int, crew: Crew) -> Sharing:
    corpus, parts = fingerprint([p.name for p in grams], PROBES, LISTED), counting.numbered(grams)
    links = [LinkPiece.named(root, f"{corpus}-{number}") for number in range(len(grams))]
    counts = CountPiece.named(root, f"{corpus}-counts")
    if not all(piece.is_intact() for piece in (*links, counts)):
        twins, sought = crew.one("gather-probes", _probe_sieve, parts, memory)
        probes = counting.count_holders("probe", parts, sought, twins, memory, crew)
        crowding, sought = crew.one("find-crowded", _crowded, parts, twins, probes, memory)
        shared = (
            counting.count_holders("tally", parts, sought, twins, memory, crew) if sought else []
        )
        crew.one("store-counts", _store_counts, counts, shared, twins, crowding, memory)
        rare = crew.each("probe-rare", _rare_probes, counts, over=parts)
        probes = counting.merged(root, [*probes, *(r for _, r in rare)], np.maximum, memory, crew)
        lists = crew.one("lay-out-lists", _lay_out, root, probes, memory)
        asked = zip(parts, links, (path for path, _ in rare), strict=True)
        crew.each("link", _link, lists, counts, over=[o for o in asked if not o[1].is_intact()])
    return Sharing([LinkPiece(root, piece.name) for piece in links], CountPiece(root, counts.name))


def document_blocks(offsets: np.ndarray) -> Iterator[slice]:
    """Runs of documents that have about a block of grams between them."""
    edges = np.searchsorted(offsets, np.arange(0, offsets[-1], _BLOCK_GRAMS))
    return (slice(*ends) for ends in pairwise(np.unique(np.r_[edges, len(offsets) - 1]).tolist()))


def _first_sizes(parts: Sequence[Numbered], twins: np.ndarray) -> np.ndarray:
    """How many grams each document has, or 0 if it has an earlier twin."""
    sizes = np.concatenate([np.diff(piece.offsets).astype(np.int32) for piece, _ in parts])
    return sizes * (twins == np.arange(len(twins)))


def _probe_sieve(parts: Sequence[Numbered], memory: int) -> tuple[Path, Path]:
    digests = np.concatenate([piece.digests for piece, _ in parts])
    _, firsts, alike = np.unique(digests, return_index=True, return_inverse=True)
    twins = firsts.astype(np.int32)[alike]
    taken = np.minimum(_first_sizes(parts, twins), PROBES)
    return saved(parts[0].piece.root, twins), counting.sieve_of(parts, taken, memory)


def _crowded(
    parts: Sequence[Numbered], twins: Path, probes: list[Run], memory: int
) -> tuple[Path, Path | None]:
    """Each document's `_crowding`, and the sieve of the grams of any that are crowded."""
    root, sizes = parts[0].piece.root, _first_sizes(parts, map_array(twins))
    counting.store_counts(table := CountPiece.named(root, scratch_path(root).name), probes, memory)
    counts, crowding = Counts.of(table), np.zeros(len(sizes), np.int32)
    for piece, rows in parts:
        _crowding(counts, piece.grams, piece.offsets, piece.has_parts, sizes[rows], crowding[rows])
    table.discard()
    taken = sizes * (crowding > 0)
    return saved(root, crowding), counting.sieve_of(parts, taken, memory) if taken.any() else None


@kernel
def _crowding(
    counts: Counts,
    grams: np.ndarray,
    offsets: np.ndarray,
    has_parts: np.ndarray,
    sizes: np.ndarray,
    crowding: np.ndarray,
) -> None:
    """The most holders of any probe of a crowded document, and 0 for the others."""
    for row, size in enumerate(sizes):
        shared = common = most = 0
        for gram in grams[offsets[row] : offsets[row] + min(size, PROBES)]:
            holders = holders_of(counts, gram)
            shared, common = shared + (holders > 1), common + (holders >= COMMON)
            most = max(most, holders)
        # A template may fill one turn, and yet be a small share of its record.
        if 3 * shared >= min(size, PROBES) and (common > (size > PROBES) or has_parts[row]):
            crowding[row] = most


def _store_counts(
    piece: CountPiece, runs: list[Run], twins: Path, crowding: Path, memory: int
) -> None:
    counting.store_counts(piece, runs, memory, twins=map_array(twins), crowding=map_array(crowding))


def _rare_probes(table: CountPiece, part: Numbered, advance: Advance) -> tuple[Path, Run]:
    """A row of keys for each crowded document, which ends in zeros, and their holders."""
    (piece, rows), counts = part, Counts.of(table)
    grams, offsets, crowding = piece.grams, piece.offsets, table.crowding[rows]
    crowded = np.flatnonzero(_has_rare_probes(crowding, offsets))
    keys, holders = (np.zeros((len(crowded), PROBES), kind) for kind in (np.uint64, np.int64))
    with Background(thread_count()) as pool:
        for block in document_blocks(offsets):
            some = slice(*np.searchsorted(crowded, [block.start, block.stop]))
            filled = keys[some], holders[some], np.empty((2, _AT_ONCE), np.int64)
            pool.run(_rarest, counts, grams, offsets, crowding, crowded[some], *filled)
    order = np.argsort(keys, axis=None)
    hits = counting.as_hits(keys.ravel()[order], holders.ravel()[order], np.maximum)
    return saved(piece.root, keys), Run.saved(piece.root, hits)


def _has_rare_probes(crowding: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return (crowding > 0) & (np.diff(offsets) > PROBES)


@kernel
def _rarest(
    counts: Counts,
    grams: np.ndarray,
    offsets: np.ndarray,
    crowding: np.ndarray,
    crowded: np.ndarray,
    keys: np.ndarray,
    holders: np.ndarray,
    found: np.ndarray,
) -> None:
    for number, row in enumerate(crowded):
        own, theirs, filled, bound = keys[number], holders[number], 0, crowding[row]
        rest = grams[offsets[row] + PROBES : offsets[row + 1]]
        while len(rest) and bound > 2:
            for n in range(sieve.find_all(counts.bits, counts.keys, rest[:_AT_ONCE], found)):
                count = counts.holders[found[1, n]]
                if count < bound:
                    filled = min(filled + 1, PROBES)
                    place = filled - 1
                    while place and theirs[place - 1] > count:
                        own[place], theirs[place] = own[place - 1], theirs[place - 1]
                        place -= 1
                    own[place], theirs[place] = counts.keys[found[1, n]], count
                    bound = theirs[PROBES - 1] if filled == PROBES else bound
            rest = rest[_AT_ONCE:]


def _lay_out(root: Path, runs: list[Run], memory: int) -> _Lists:
    keys, starts, cells = scratch_path(root, ".npy"), scratch_path(root, ".npy"), 0

    def add(some: np.ndarray, holders: np.ndarray) -> None:
        nonlocal cells
        sizes = 1 + np.minimum(holders, LISTED)
        add_keys(some)
        add_starts(cells + np.cumsum(sizes) - sizes)
        cells += int(sizes.sum())

    with (
        array_writer(keys, np.uint64, None) as add_keys,
        array_writer(starts, np.int64, None) as add_starts,
    ):
        bits = counting.write_table(runs, memory, add)
    return _Lists(saved(root, bits), keys, starts, cells)


def _link(
    lists: _Lists, counts: CountPiece, asked: tuple[Numbered, LinkPiece, Path], advance: Advance
) -> None:
    ((source, rows), piece, rare), table = asked, tuple(map_array(path) for path in lists[:3])
    grams, offsets, written = source.grams, source.offsets, 0
    is_first = counts.twins[rows] == np.arange(rows.start, rows.stop)
    rare_rows = np.r_[0, np.cumsum(_has_rare_probes(counts.crowding[rows], offsets))]
    rare_keys = map_array(rare)

    def block_links(block: slice) -> tuple[np.ndarray, ...]:
        edges, count = slice(block.start, block.stop + 1), block.stop - block.start
        links = np.empty(2 * (offsets[block.stop] - offsets[block.start]), np.int64)
        found = links, np.empty(count, np.int64), *np.empty((2, count), np.uint8)
        documents = grams, offsets[edges], is_first[block], rare_keys, rare_rows[edges]
        room = sieve.room_to_find(offsets[edges])
        return links[: _find_links(documents, table, found, room)], *found[1:]

    def found() -> Iterator[tuple[np.ndarray, ...]]:
        with Background(thread_count()) as pool:
            for block in document_blocks(offsets):
                yield from pool.run(block_links, block)
            yield from pool.finish()

    with drafting(piece.root) as draft:
        with (
            draft.appender(LinkPiece.links, np.int64, None) as add_links,
            draft.appender(LinkPiece.offsets, np.int64, None) as add_offsets,
            draft.appender(LinkPiece.probes, np.uint8, None) as add_probes,
            draft.appender(LinkPiece.rare, np.uint8, None) as add_rare,
        ):
            add_offsets(np.array([0]))
            for links, ends, probes, rare_probes in found():
                add_links(links)
                add_offsets(written + ends)
                add_probes(probes)
                add_rare(rare_probes)
                written += len(links)
        draft.commit(piece, cells=lists.cells)


@kernel
def _find_links(documents: Any, table: Any, found: Any, room: np.ndarray) -> int:
    grams, offsets, is_first, rare_keys, rare_rows = documents
    bits, keys, starts = table
    links, ends, probes, rare = found
    count = 0
    for row in range(len(ends)):
        begin = count
        for number in range(rare_rows[row], rare_rows[row + 1]):
            for key in rare_keys[number]:
                place = sieve.find(bits, keys, key)
                if place >= 0:
                    links[count], count = starts[place], count + 1
        probes[row] = rare[row] = count - begin
        own = grams[offsets[row] : offsets[row + is_first[row]]]
        for n in range(sieve.find_all(bits, keys, own, room)):
            links[count], count = starts[room[1, n]], count + 1
            probes[row] += room[0, n] < PROBES
        ends[row] = count
    return count
