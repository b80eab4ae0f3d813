"""The map, as the best of all that the search found. Each worker writes its own rows of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ....storage.arrays import blank_array, spans, write_rows
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import IndexPiece, MapPiece, MatchesPiece, PartialPiece, ShardPiece
from ....storage.folder.contents import Array
from ....storage.folder.pieces import Draft, PieceList, drafting
from ....storage.progress import Advance
from ...compute.devices import in_order, worker_threads
from ...job.crew import Crew, even_parts
from ...search.cpu.folding import carried, fold_into
from ...search.join import TopK
from .exact_method import exact_tuning, precise_piece_rows
from .partial import PartialReader
from .plan import Plan, Search
from .shards import check_cover, search_rows

_BLOCK_SLOTS = 1 << 18


@dataclass(frozen=True)
class Findings:
    """With no pieces and no repair, the plan's map is there already."""

    plan: Plan
    shards: Sequence[str] = ()  # which cover the map
    partials: Sequence[str] = ()
    searched: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # in a repair


class _Left(NamedTuple):
    """Rows that may need a search of every target."""

    short: np.ndarray  # an index found them fewer than K
    doubtful: np.ndarray  # rounding may hide a neighbour of theirs


def stored_map(search: Search, plan: Plan) -> MapPiece:
    return MapPiece.named(search.root, plan.map_key(search))


def merge_map(search: Search, found: Findings, crew: Crew) -> str:
    plan, merged = found.plan, stored_map(search, found.plan)
    if not (found.shards or found.partials):
        return merged.name
    rows = DocumentTable(search.root, search.documents).chunks
    pieces = sorted((ShardPiece(search.root, name) for name in found.shards), key=lambda s: s.start)
    if pieces:
        check_cover(plan.map_key(search), pieces, rows)
    with drafting(search.root) as draft:
        _blank(_paths(draft.path), rows, search.settings.k)
        if _ranks_again(search, plan):
            _blank(_paths(draft.path, MapPiece.ROUNDED), rows, search.k)
        parts = even_parts(rows, crew.shards(search.settings.shards))
        asked = {"over": _with_shards(parts, pieces), "total": rows, "unit": "rows"}
        left = crew.each("merge", _fill, search, plan, found.partials, draft.path, **asked)
        short, doubtful = _joined(left)
        # An approximate map may spend half of what its target lets it miss on rows in doubt.
        if len(doubtful) > (0 if plan.is_thorough else rows * (1 - search.settings.recall) / 2):
            crew.progress.note(f"Rows that are too close for float16: {len(doubtful):,}.")
            short = np.union1d(short, doubtful)
        exact = []
        if len(short):
            size = crew.one("plan-filling", _exact_piece_rows, search)
            filling = replace(plan, exhaustive=True, in_float64=search.is_precise)
            exact = search_rows("fill", search, filling, short, size, crew)
        reused = rows - len(np.union1d(found.searched, short)) if plan.repair else 0
        crew.one("store-map", _commit, search, plan, draft.path, exact, reused)
    return merged.name


def _with_shards(parts: list[slice], shards: list[ShardPiece]) -> list[tuple[slice, list[str]]]:
    """Only those that hold its rows, or the work would grow with the square of their number."""
    starts, names = [one.start for one in shards], [one.name for one in shards]
    return [
        (rows, names[bisect_right(starts, rows.start) - 1 : bisect_left(starts, rows.stop)])
        for rows in parts
    ]


def _ranks_again(search: Search, plan: Plan) -> bool:
    return search.is_precise and not plan.in_float64


def _paths(draft: Path, arrays: Sequence[Array] = MapPiece.ARRAYS) -> list[Path]:
    return [draft / f"{array.name}.npy" for array in arrays]


def _blank(paths: list[Path], rows: int, k: int) -> None:
    for path, blank in zip(paths, TopK.empty(0, k), strict=True):
        blank_array(path, blank.dtype, (rows, *blank.shape[1:]))


def _write(paths: list[Path], start: int, top: TopK) -> None:
    for path, array in zip(paths, top, strict=True):
        write_rows(path, [(start, array)])


def _joined(parts: Iterable[_Left]) -> _Left:
    return _Left(*map(np.concatenate, zip(*parts, strict=True)))


def _fill(
    search: Search,
    plan: Plan,
    partials: list[str],
    draft: Path,
    part: tuple[slice, list[str]],
    advance: Advance,
) -> _Left:
    rows, shards = part
    base = _Base(search, plan, shards)
    reader = PartialReader(PartialPiece(search.root, name) for name in partials)

    threads = torch.get_num_threads()
    precise = _ranks_again(search, plan) and search.open_precise(torch.device("cpu"), threads)

    def write(block: slice) -> _Left:
        top, ids = base.rows(block), np.arange(block.start, block.stop)
        for own, more in reader.between(block):
            fold_into(top, own - block.start, more)
        doubtful = np.zeros(len(ids), bool)
        if precise:
            _write(_paths(draft, MapPiece.ROUNDED), block.start, top)
            top, doubtful = precise.ranked(ids, top, plan.is_thorough)
        _write(_paths(draft), block.start, top)
        advance(len(ids))
        return _Left(ids[(top.ids[:, -1] < 0) & (not plan.exhaustive)], ids[doubtful])

    blocks = spans(rows.stop, max(_BLOCK_SLOTS // search.k, 1), rows.start)
    with worker_threads() as pool:
        return _joined(in_order(pool, write, blocks, threads))


class _Base:
    """What rows hold before partial pieces add to them: their shards, the old map, or nothing."""

    def __init__(self, search: Search, plan: Plan, shards: list[str]) -> None:
        self._k, self._columns, self._old = search.k, [], None
        if shards:
            pieces = [ShardPiece(search.root, name) for name in shards]
            for piece in pieces:
                piece.check_once()
            self._first = pieces[0].start
            stored = PieceList(pieces, [piece.stop - piece.start for piece in pieces])
            self._columns = list(map(stored.stacked, ShardPiece.ARRAYS))
        if plan.repair:
            matches = MatchesPiece(search.root, plan.repair.matches)
            old = TopK(*MapPiece(search.root, plan.repair.old_map).searched_arrays())
            self._old = old, matches.old_rows, matches.new_ids

    def rows(self, block: slice) -> TopK:
        if self._old:
            old, old_rows, new_ids = self._old
            return carried(old, old_rows[block], new_ids)[0]
        if self._columns:
            own = slice(block.start - self._first, block.stop - self._first)
            return TopK(*(column[own] for column in self._columns))
        return TopK.empty(block.stop - block.start, self._k)


def _exact_piece_rows(search: Search) -> int:
    join = search.open_join()
    backend = search.open_backend(join)
    if search.is_precise:
        return precise_piece_rows(search, backend, join)
    return exact_tuning(search, backend, join).piece_rows


def _commit(search: Search, plan: Plan, path: Path, exact: list[str], reused: int) -> None:
    draft = Draft(search.root, begun=path)
    for piece in (PartialPiece(search.root, name) for name in exact):
        for file, array in zip(_paths(path), piece.arrays(), strict=True):
            write_rows(file, _runs(piece.rows, array))
    if search.choice.method == "clustered" and not plan.exhaustive:
        index = (IndexPiece(search.root, name) for name in plan.index)
        homes = [piece.homes for piece in index if piece.holds(IndexPiece.homes)]
        with draft.appender(MapPiece.homes, homes[0].dtype, (sum(map(len, homes)),)) as append:
            for part in homes:
                append(part)
    method = "exact" if plan.in_float64 else search.choice.method
    draft.commit(
        stored_map(search, plan),
        search=method,
        rules=search.rules,
        run=search.run,
        attempt=plan.attempt,
        trained=plan.trained,
        effort=None if method == "exact" else plan.tuning,
        reused_rows=reused,
    )


def _runs(rows: np.ndarray, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    return zip(rows[np.r_[0, breaks]].tolist(), np.split(values, breaks), strict=True)
