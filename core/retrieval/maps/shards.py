"""Searching whole rows: ranges of the map by exact search or Faiss, and rows that are named."""

from collections.abc import Sequence

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import ShardPiece
from ....storage.errors import NearfieldError
from ....storage.hashing import array_fingerprint
from ....storage.progress import Advance
from ...job.crew import Crew, even_parts
from ...search.join import TopK
from .methods import method_for
from .partial import partial_piece, write_partial
from .plan import Plan, Search


def search_in_shards(search: Search, plan: Plan, crew: Crew) -> list[str]:
    rows = DocumentTable(search.root, search.documents).chunks
    # Faiss rounds by the batch, so shards must not move the edges of its pieces.
    unit = 1 if plan.exhaustive else plan.tuning.piece_rows
    shards = even_parts(rows, crew.shards(search.settings.shards), unit)
    found = crew.each("search", search_shard, search, plan, over=shards, total=rows, unit="rows")
    return [name for names in found for name in names]


def search_shard(search: Search, plan: Plan, shard: slice, advance: Advance) -> list[str]:
    """Returns the names of the shard's pieces."""
    method, run, names = method_for(search, search.open_join(), plan), plan.map_key(search), []
    for rows in spans(shard.stop, plan.tuning.piece_rows, shard.start):
        piece = ShardPiece.in_family(search.root, run, f"{rows.start:012d}-{rows.stop:012d}")
        if piece.is_intact():
            advance(rows.stop - rows.start)
        else:
            write_shard(
                piece, run, rows, method.top_k(plan, np.arange(rows.start, rows.stop), advance)
            )
        names.append(piece.name)
    return names


def write_shard(piece: ShardPiece, run: str, rows: slice, top: TopK) -> None:
    arrays = {array.name: values for array, values in zip(piece.ARRAYS, top, strict=True)}
    piece.write(**arrays, run=run, start=rows.start, stop=rows.stop)


def search_rows(
    stage: str, search: Search, plan: Plan, rows: np.ndarray, piece_rows: int, crew: Crew
) -> list[str]:
    """Returns partial pieces."""
    parts = max(crew.shards(search.settings.shards), -(-len(rows) // piece_rows))
    over = [rows[part] for part in even_parts(len(rows), parts)]
    return crew.each(stage, _search_rows, search, plan, over=over, total=len(rows), unit="rows")


def _search_rows(search: Search, plan: Plan, rows: np.ndarray, advance: Advance) -> str:
    piece = partial_piece(search, plan, plan.exhaustive, plan.in_float64, array_fingerprint(rows))
    if piece.is_intact():
        advance(len(rows))
    else:
        top = method_for(search, join := search.open_join(), plan).top_k(plan, rows, advance)
        write_partial(piece, join, top.ids.shape[1], len(rows), [(rows, top)])
    return piece.name


def check_cover(run: str, shards: Sequence[ShardPiece], rows: int) -> None:
    covered = 0
    for shard in shards:
        start = shard.start
        if shard.run != run:
            raise NearfieldError(f"Cannot merge: {shard.path} is a shard of another run.")
        if start < covered:
            raise NearfieldError(f"Cannot merge: {shard.path} overlaps the shard before it.")
        if start > covered:
            raise NearfieldError(f"Cannot merge: a gap from row {covered} to {start - 1}.")
        covered = shard.stop
    if covered < rows:
        raise NearfieldError(f"Cannot merge: a gap from row {covered} to {rows - 1}.")
    if covered > rows:
        raise NearfieldError(f"Cannot merge: the shards hold {covered} rows, the map {rows}.")
