"""How many documents hold each of some grams. Documents with the very same grams count as one."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ...storage.arrays import array_writer, save_array, spans
from ...storage.curation.pieces import CountPiece, GramPiece
from ...storage.folder.pieces import drafting, scratch_path
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ..compute.background import Background
from ..compute.bundles import Bundle
from ..compute.compiled import kernel
from ..compute.helpers import helper
from ..compute.threads import thread_count
from ..job.crew import Crew
from ..text import sieve

COMMON = 3  # holders, from which text is no evidence of a copy
_BYTES_A_HIT = 64  # while they are sorted and counted
_MERGED = 1 << 13  # hits of each run at a time, which the cache can hold
_HITS = np.dtype([("key", np.uint64), ("holders", np.int64)])


class Numbered(NamedTuple):
    piece: GramPiece
    rows: slice  # its documents


class Run(NamedTuple):
    """Hits in a scratch file, ascending by key."""

    path: Path
    rows: slice

    @classmethod
    def saved(cls, root: Path, hits: np.ndarray) -> Self:
        return cls(saved(root, hits), slice(0, len(hits)))

    def read(self) -> np.ndarray:
        return map_array(self.path)[self.rows]


class Counts(Bundle):
    """Of the grams that were counted, and that several documents hold."""

    bits: np.ndarray
    keys: np.ndarray
    holders: np.ndarray

    @classmethod
    def of(cls, piece: CountPiece) -> Self:
        return cls(piece.sieve, piece.keys, piece.holders)


@helper
def holders_of(counts: Counts, gram: Any) -> Any:
    place = sieve.find(counts.bits, counts.keys, sieve.spread(gram))
    return counts.holders[place] if place >= 0 else 1


def numbered(grams: Sequence[GramPiece]) -> list[Numbered]:
    edges = np.cumsum([0, *(len(piece.characters) for piece in grams)]).tolist()
    return [Numbered(piece, slice(*edges[n : n + 2])) for n, piece in enumerate(grams)]


def saved(root: Path, array: np.ndarray) -> Path:
    save_array(path := scratch_path(root, ".npy"), array)
    return path


def sieve_of(parts: Sequence[Numbered], taken: np.ndarray, memory: int) -> Path:
    """Of so many of each document's first grams."""
    bits = sieve.empty_sieve(int(taken.sum()), memory)
    for piece, rows in parts:
        _add_first(bits, piece.grams, piece.offsets, taken[rows])
    return saved(parts[0].piece.root, bits)


@kernel
def _add_first(bits: np.ndarray, grams: np.ndarray, offsets: np.ndarray, taken: np.ndarray) -> None:
    for row in range(len(taken)):
        for gram in grams[offsets[row] : offsets[row] + taken[row]]:
            sieve.add(bits, sieve.spread(gram))


def count_holders(
    name: str, parts: Sequence[Numbered], sought: Path, twins: Path, memory: int, crew: Crew
) -> list[Run]:
    """Of the grams that pass the sieve `sought`. Together the runs are ascending."""
    asked = {"over": parts, "total": parts[-1].rows.stop, "unit": "documents"}
    found = crew.each(name, _hits, sought, twins, memory, **asked)
    return merged(
        parts[0].piece.root, [run for some in found for run in some], np.add, memory, crew
    )


def merged(root: Path, runs: list[Run], combine: np.ufunc, memory: int, crew: Crew) -> list[Run]:
    """Each key once, if it has several holders."""
    size = sum(run.rows.stop - run.rows.start for run in runs) * _BYTES_A_HIT
    buckets = crew.shards(size // memory + 1)
    return crew.each("count", _shared_keys, root, runs, combine, buckets, over=range(buckets))


def _hits(sought: Path, twins: Path, memory: int, part: Numbered, advance: Advance) -> list[Run]:
    (piece, rows), bits, threads = part, map_array(sought), thread_count()
    grams, offsets = piece.grams, piece.offsets
    is_first = map_array(twins)[rows] == np.arange(rows.start, rows.stop)
    path, runs, written = scratch_path(piece.root, ".npy"), [], 0

    def block_hits(block: slice) -> np.ndarray:
        first, end = np.searchsorted(offsets, [block.start + 1, block.stop]) - [1, 0]
        edges = offsets[first : end + 1].clip(block.start, block.stop)
        keys = np.empty(block.stop - block.start, np.int64)
        keys = keys[: _passing(bits, grams, edges, is_first[first:end], keys)].view(np.uint64)
        keys.sort()
        return as_hits(keys)

    def found() -> Iterator[np.ndarray]:
        size = min(memory // _BYTES_A_HIT // (threads + 1), len(grams) // threads + 1)
        with Background(threads) as pool:
            for block in spans(len(grams), size):
                yield from pool.run(block_hits, block)
            yield from pool.finish()

    with array_writer(path, _HITS, None) as append:
        for hits in found():
            append(hits)
            runs.append(Run(path, slice(written, written := written + len(hits))))
    advance(len(is_first))
    return runs


@kernel
def _passing(
    bits: np.ndarray, grams: np.ndarray, edges: np.ndarray, wanted: np.ndarray, keys: np.ndarray
) -> int:
    count = 0
    for row in range(len(wanted)):
        own, numbers = grams[edges[row] : edges[row + wanted[row]]], keys[count:]
        passed = sieve.sift(bits, own, numbers)
        for n in range(passed):
            numbers[n] = sieve.spread(own[numbers[n]])
        count += passed
    return count


def run_edges(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and where the last ends."""
    is_edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    return np.flatnonzero(is_edge)


def as_hits(
    keys: np.ndarray, holders: np.ndarray | None = None, combine: np.ufunc = np.add
) -> np.ndarray:
    """Of ascending keys. Without `holders`, each stands for one."""
    edges = run_edges(keys)
    hits, firsts = np.empty(len(edges) - 1, _HITS), edges[:-1]
    hits["key"] = keys[firsts]
    hits["holders"] = np.diff(edges) if holders is None else combine.reduceat(holders, firsts)
    return hits


def _shared_keys(
    root: Path, runs: list[Run], combine: np.ufunc, buckets: int, bucket: int, advance: Advance
) -> Run:
    threads, hits = thread_count(), list(map(Run.read, runs))
    steps = max(threads, sum(map(len, hits)) // (buckets * _MERGED * max(len(runs), 1)))
    merge = partial(_merge, hits, combine, buckets * steps)
    with ThreadPoolExecutor(threads) as pool:
        found = list(pool.map(merge, range(bucket * steps, (bucket + 1) * steps)))
    return Run.saved(root, np.concatenate(found))


def _merge(runs: list[np.ndarray], combine: np.ufunc, buckets: int, bucket: int) -> np.ndarray:
    ends = [np.uint64(((1 << 64) - 1) * number // buckets) for number in (bucket, bucket + 1)]
    parts = [np.empty(0, _HITS)]
    for hits in runs:
        start, stop = (bisect_left(hits["key"], end) for end in ends)
        parts.append(hits[start : stop if bucket + 1 < buckets else None])
    keys, holders = (np.concatenate([part[name] for part in parts]) for name in ("key", "holders"))
    order = np.argsort(keys, kind="stable")  # which merges the runs
    hits = as_hits(keys[order], holders[order], combine)
    return hits[hits["holders"] > 1]


def write_table(
    runs: Sequence[Run], memory: int, add: Callable[[np.ndarray, np.ndarray], object]
) -> np.ndarray:
    """Gives `add` the keys and holders of each run, and returns the sieve of all keys."""
    bits = sieve.empty_sieve(sum(run.rows.stop - run.rows.start for run in runs), memory // 2)
    for hits in map(Run.read, runs):
        add(keys := np.ascontiguousarray(hits["key"]), hits["holders"])
        sieve.add_all(bits, keys)
    return bits


def store_counts(piece: CountPiece, runs: Sequence[Run], memory: int, **more: np.ndarray) -> None:
    with drafting(piece.root) as draft:
        with (
            draft.appender(CountPiece.keys, np.uint64, None) as add_keys,
            draft.appender(CountPiece.holders, np.int32, None) as add_holders,
        ):
            bits = write_table(
                runs,
                memory,
                lambda keys, some: (add_keys(keys), add_holders(some.astype(np.int32))),
            )
        draft.save(sieve=bits, **more)
        draft.commit(piece)
