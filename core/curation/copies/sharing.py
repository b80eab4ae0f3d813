"""Which documents hold which others' probes.

A document's probes are its first grams, and so a random sample. Whatever contains the document
holds most of them, however long it is. Each probe that two documents hold gets a list, which the
choice fills with the holders that it keeps. Nothing here depends on the threshold.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....storage.arrays import array_writer, save_array, spans
from ....storage.curation.pieces import GramPiece, LinkPiece
from ....storage.folder.pieces import drafting, scratch_path
from ....storage.hashing import fingerprint
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ...background import Background
from ...crew import Crew
from ...retrieval.compiled import kernel
from ..job import thread_count
from . import sieve

PROBES = 24
# A list names this many holders. More than that make boilerplate, and would take quadratic time.
LISTED = 64
_BYTES_A_HIT = 64  # while they are sorted and counted
_BLOCK_GRAMS = 1 << 20
_HITS = np.dtype([("key", np.uint64), ("holders", np.int64)])


class _Run(NamedTuple):
    """Hits in a scratch file, ascending by key."""

    path: Path
    rows: slice

    def read(self) -> np.ndarray:
        return map_array(self.path)[self.rows]


class _Lists(NamedTuple):
    """Paths of arrays. A list is a count of its holders, and room for them."""

    sieve: Path
    keys: Path
    starts: Path
    cells: int


def link_documents(
    root: Path, grams: Sequence[GramPiece], probing: int, memory: int, crew: Crew
) -> list[LinkPiece]:
    """Only the documents of the first `probing` pieces can be copies."""
    corpus = fingerprint([piece.name for piece in grams], probing, PROBES, LISTED)
    pieces = [LinkPiece.named(root, f"{corpus}-{number}") for number in range(len(grams))]
    if left := [one for one in zip(grams, pieces, strict=True) if not one[1].is_intact()]:
        probes = crew.one("gather-probes", _probe_sieve, root, grams[:probing], memory)
        total = sum(len(piece.characters) for piece in grams)
        found = crew.each("probe", _hits, probes, memory, over=grams, total=total, unit="documents")
        runs = [run for some in found for run in some]
        size = sum(run.rows.stop - run.rows.start for run in runs) * _BYTES_A_HIT
        buckets = crew.shards(size // memory + 1)
        shared = crew.each("count", _shared_keys, root, runs, buckets, over=range(buckets))
        lists = crew.one("lay-out-lists", _lay_out, root, shared, memory)
        crew.each("link", _link, lists, over=left)
    return [LinkPiece(root, piece.name) for piece in pieces]


def document_blocks(offsets: np.ndarray) -> Iterator[np.ndarray]:
    """The offsets of documents that have about a block of grams between them."""
    edges = np.searchsorted(offsets, np.arange(0, offsets[-1], _BLOCK_GRAMS))
    edges = np.unique(np.r_[edges, len(offsets) - 1])
    return (offsets[start : stop + 1] for start, stop in pairwise(edges))


def _saved(root: Path, array: np.ndarray) -> Path:
    save_array(path := scratch_path(root, ".npy"), array)
    return path


def _probe_sieve(root: Path, grams: Sequence[GramPiece], memory: int) -> Path:
    probes = sum(int(np.minimum(np.diff(piece.offsets), PROBES).sum()) for piece in grams)
    bits = sieve.empty_sieve(probes, memory)
    for piece in grams:
        _add_probes(bits, piece.grams, piece.offsets)
    return _saved(root, bits)


@kernel
def _add_probes(bits: np.ndarray, grams: np.ndarray, offsets: np.ndarray) -> None:
    for row in range(len(offsets) - 1):
        for gram in grams[offsets[row] : min(offsets[row] + PROBES, offsets[row + 1])]:
            sieve.add(bits, sieve.spread(gram))


def _hits(probes: Path, memory: int, piece: GramPiece, advance: Advance) -> list[_Run]:
    bits, grams, threads = map_array(probes), piece.grams, thread_count()
    path, runs, written = scratch_path(piece.root, ".npy"), [], 0

    def counted(block: slice) -> np.ndarray:
        keys = np.empty(block.stop - block.start + 1, np.uint64)
        return _counted(np.sort(keys[: _passing(bits, grams[block], keys)]))

    def found() -> Iterator[np.ndarray]:
        size = min(memory // _BYTES_A_HIT // (threads + 1), len(grams) // threads + 1)
        with Background(threads) as pool:
            for block in spans(len(grams), size):
                yield from pool.run(counted, block)
            yield from pool.finish()

    with array_writer(path, _HITS, None) as append:
        for hits in found():
            append(hits)
            runs.append(_Run(path, slice(written, written := written + len(hits))))
    advance(len(piece.characters))
    return runs


@kernel
def _passing(bits: np.ndarray, grams: np.ndarray, keys: np.ndarray) -> int:
    count = 0
    for gram in grams:
        keys[count] = key = sieve.spread(gram)
        count += sieve.passes(bits, key)
    return count


def _counted(keys: np.ndarray, holders: np.ndarray | None = None) -> np.ndarray:
    """Ascending keys, each once."""
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
    hits = np.empty(len(firsts), _HITS)
    hits["key"] = keys[firsts]
    before = np.r_[firsts, len(keys)]
    hits["holders"] = np.diff(before if holders is None else np.r_[0, np.cumsum(holders)][before])
    return hits


def _shared_keys(root: Path, runs: list[_Run], buckets: int, bucket: int, advance: Advance) -> Path:
    ends = [np.uint64(((1 << 64) - 1) * number // buckets) for number in (bucket, bucket + 1)]
    parts = [np.empty(0, _HITS)]
    for hits in map(_Run.read, runs):
        start, stop = (bisect_left(hits["key"], end) for end in ends)
        parts.append(hits[start : stop if bucket + 1 < buckets else None])
    keys, holders = (np.concatenate([part[name] for part in parts]) for name in ("key", "holders"))
    order = np.argsort(keys, kind="stable")  # which merges the runs
    hits = _counted(keys[order], holders[order])
    return _saved(root, hits[hits["holders"] > 1])


def _lay_out(root: Path, buckets: list[Path], memory: int) -> _Lists:
    bits = sieve.empty_sieve(sum(len(map_array(path)) for path in buckets), memory // 2)
    keys, starts, cells = scratch_path(root, ".npy"), scratch_path(root, ".npy"), 0
    with (
        array_writer(keys, np.uint64, None) as add_keys,
        array_writer(starts, np.int64, None) as add_starts,
    ):
        for hits in map(map_array, buckets):
            sizes = 1 + np.minimum(hits["holders"], LISTED)
            add_keys(own := np.ascontiguousarray(hits["key"]))
            sieve.add_all(bits, own)
            add_starts(cells + np.cumsum(sizes) - sizes)
            cells += int(sizes.sum())
    return _Lists(_saved(root, bits), keys, starts, cells)


def _link(lists: _Lists, pieces: tuple[GramPiece, LinkPiece], advance: Advance) -> None:
    (source, piece), table = pieces, [map_array(path) for path in lists[:3]]
    grams, written = source.grams, 0

    def found() -> Iterator[tuple[np.ndarray, ...]]:
        with Background(thread_count()) as pool:
            for offsets in document_blocks(source.offsets):
                yield from pool.run(_links, grams, offsets, *table)
            yield from pool.finish()

    with drafting(piece.root) as draft:
        with (
            draft.appender(LinkPiece.links, np.int64, None) as add_links,
            draft.appender(LinkPiece.offsets, np.int64, None) as add_offsets,
            draft.appender(LinkPiece.probes, np.uint8, None) as add_probes,
        ):
            add_offsets(np.array([0]))
            for links, ends, probes in found():
                add_links(links)
                add_offsets(written + ends)
                add_probes(probes)
                written += len(links)
        draft.commit(piece, cells=lists.cells)


def _links(
    grams: np.ndarray, offsets: np.ndarray, bits: np.ndarray, keys: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, ...]:
    links = np.empty(offsets[-1] - offsets[0], np.int64)
    ends, probes = np.empty(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.uint8)
    _find_links(grams, offsets, (bits, keys, starts), (links, ends, probes))
    return links[: ends[-1]], ends, probes


@kernel
def _find_links(grams: np.ndarray, offsets: np.ndarray, table: Any, found: Any) -> None:
    bits, keys, starts = table
    links, ends, probes = found
    count = 0
    for row in range(len(ends)):
        for number, gram in enumerate(grams[offsets[row] : offsets[row + 1]]):
            place = sieve.find(bits, keys, sieve.spread(gram))
            if place >= 0:
                links[count] = starts[place]
                count += 1
                probes[row] += number < PROBES
        ends[row] = count
