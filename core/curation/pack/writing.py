"""Writing the files. A shuffle of more than memory holds would read a page for each document.

So each part first deals its spans out to the blocks of the file, in one scratch file. Each block
is then filled from one stretch of every such file.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....storage.arrays import save_array, spans
from ....storage.curation.beside import Files, are_published
from ....storage.curation.output import OutputPiece
from ....storage.curation.result import write_removed
from ....storage.folder.pieces import drafting, scratch_path
from ....storage.hashing import array_fingerprint, fingerprint
from ....storage.mapping import map_array
from ....storage.packed import LEFT_OUT, NAMES, SplitFiles
from ....storage.packed.files import ORIGIN, TABLE, Block, Description, split_writer
from ....storage.progress import Advance
from ...compute.compiled import kernel
from ...compute.slicing import append, frozen, slices
from ...corpus.documents import Documents, StoredPart
from ..step import Tools
from .fitting import Layout
from .tokenizing import TokenPiece

_MOST_BLOCK_BYTES = 1 << 29
_ROW_BYTES = 400  # of the table, while it is sorted
_LISTED_ROWS = 1 << 16
_DEALT = pa.schema([*TABLE, ("tokens", pa.large_binary()), ("mask", pa.large_binary())])


class _Hand(NamedTuple):
    """What one part has for a split."""

    part: StoredPart
    piece: TokenPiece
    spans: slice  # of the saved layout


def write_files(
    documents: Documents,
    pieces: Sequence[TokenPiece],
    layouts: Mapping[str, Layout],
    left_out: Mapping[str, np.ndarray],
    described: Description,
    tools: Tools,
) -> Files:
    root = tools.job.root
    arrays = [*(one for layout in layouts.values() for one in layout[:4]), *left_out.values()]
    origins = [
        (part.source, part.lines_before, [(str(s.file.path), s.file.label) for s in part.segments])
        for part in documents.parts
    ]
    contents = [piece.name for piece in pieces], origins, vars(described), [*layouts, *left_out]
    key = fingerprint(contents, list(map(array_fingerprint, arrays)))
    if are_published(root, key):
        return Files(key, None)
    written = [OutputPiece.named(root, f"{key}-{name}") for name in ("beside", *layouts)]
    for piece, (split, layout) in zip(written[1:], layouts.items(), strict=True):
        if not piece.is_intact():
            _write_split(documents, pieces, layout, described, split, piece, tools)
    tools.crew.here("describe", _write_beside, documents, left_out, described, written[0])
    written = [OutputPiece(root, piece.name) for piece in written]
    found = {name: piece for piece in written for name in piece.record["files"]}
    return Files(key, {name: [(found[name], name)] for name in NAMES if name in found})


def _write_beside(
    documents: Documents,
    left_out: Mapping[str, np.ndarray],
    described: Description,
    piece: OutputPiece,
) -> None:
    tables = (
        table.append_column("reason", pa.repeat(reason, len(table)))
        for reason, rows in left_out.items()
        for table in _origins(documents, rows)
    )
    with drafting(piece.root) as draft:
        described.write(draft.path)
        if left_out:
            write_removed(
                draft.path / LEFT_OUT, ORIGIN.append(pa.field("reason", "string")), tables
            )
        draft.commit(piece, documents=0, names=[])


def _origins(documents: Documents, rows: np.ndarray) -> Iterator[pa.Table]:
    for some in spans(len(rows), _LISTED_ROWS):
        yield pa.table(documents.described(rows[some])).select(ORIGIN.names).cast(ORIGIN)


def _write_split(
    documents: Documents,
    pieces: Sequence[TokenPiece],
    layout: Layout,
    described: Description,
    split: str,
    piece: OutputPiece,
    tools: Tools,
) -> None:
    job, crew, count = tools.job, tools.crew, len(layout.starts)
    edges = _block_edges(layout, described, job.memory(len(documents), documents.longest))
    order, saved = np.argsort(layout.documents), [scratch_path(job.root, ".npy") for _ in range(4)]
    for path, column in zip(saved, layout[:4], strict=True):
        save_array(path, column[order])
    firsts = np.array([part.first for part in documents.parts] + [len(documents)], np.int32)
    ranges = pairwise(map_array(saved[0]).searchsorted(firsts).tolist())
    each = zip(documents.parts, pieces, ranges, strict=True)
    hands = [_Hand(part, own, slice(*ends)) for part, own, ends in each if ends[0] < ends[1]]
    dealt = crew.each("deal", _deal, saved, edges, over=hands, total=count, unit="documents")
    counted = {"over": [piece], "total": layout.size, "unit": "tokens"}
    crew.each("write", _gather, dealt, edges, described, split, **counted)
    for path in (*saved, *dealt):
        path.unlink()


def _block_edges(layout: Layout, described: Description, memory: int) -> list[int]:
    """Places in the file, each where a span starts."""
    starts, width = np.sort(layout.starts), np.dtype(described.dtype).itemsize + described.has_mask
    before = starts * width + _ROW_BYTES * np.arange(len(starts))
    size = min(memory // 4, _MOST_BLOCK_BYTES)
    firsts = np.unique(before.searchsorted(np.arange(0, before[-1] + 1, size)))
    return [*starts[firsts].tolist(), layout.size]


def _deal(saved: list[Path], edges: list[int], hand: _Hand, advance: Advance) -> Path:
    """An Arrow file with a batch for each block."""
    part, piece = hand.part, hand.piece
    columns = [map_array(path)[hand.spans] for path in saved]
    order = np.argsort(columns[-1])
    rows, offsets, lengths, starts = (column[order] for column in columns)
    rows, tokens = rows - part.first, piece.tokens
    mask = piece.mask if piece.chats else None
    firsts = (np.cumsum(piece.lengths, dtype=np.int64) - piece.lengths)[rows] + offsets
    origins = pa.concat_tables(_origins(Documents.of([part]), rows))
    path = scratch_path(part.root, ".arrow")
    with path.open("wb") as file, pa.ipc.new_file(file, _DEALT) as writer:
        for some in (slice(*ends) for ends in pairwise(starts.searchsorted(edges))):
            place = starts[some], starts[some] + lengths[some], offsets[some]
            origin = (column.combine_chunks() for column in origins[some].columns)
            held = (_stretches(one, firsts[some], lengths[some]) for one in (tokens, mask))
            writer.write_batch(pa.record_batch([*place, *origin, *held], schema=_DEALT))
    pa.default_memory_pool().release_unused()
    advance(len(rows))
    return path


def _stretches(values: np.ndarray | None, firsts: np.ndarray, lengths: np.ndarray) -> pa.Array:
    if values is None:
        return pa.nulls(len(firsts), pa.large_binary())
    taken = slices(values, firsts, firsts + lengths)
    buffers = None, pa.py_buffer(taken.offsets * values.itemsize), pa.py_buffer(taken.values)
    return pa.Array.from_buffers(pa.large_binary(), len(firsts), buffers)


def _gather(
    dealt: list[Path],
    edges: list[int],
    described: Description,
    split: str,
    piece: OutputPiece,
    advance: Advance,
) -> None:
    with drafting(piece.root) as draft:
        with split_writer(SplitFiles.of(draft.path, split), described) as add:
            for number, (start, stop) in enumerate(pairwise(edges)):
                add(_block(_batches(dealt, number), start, stop, described))
                advance(stop - start)
        draft.commit(piece, documents=0, names=[])


def _batches(dealt: list[Path], number: int) -> Iterator[pa.RecordBatch]:
    for path in dealt:
        with pa.memory_map(str(path)) as file:
            if len(batch := pa.ipc.open_file(file).get_batch(number)):
                yield batch


def _block(
    batches: Iterator[pa.RecordBatch], start: int, stop: int, described: Description
) -> Block:
    tokens = np.full(stop - start, described.pad_id, described.dtype)
    mask, tables = np.zeros(stop - start, np.uint8) if described.has_mask else None, []
    for batch in batches:
        starts, stops = (batch[name].to_numpy() - start for name in ("start", "stop"))
        own = np.frombuffer(batch["tokens"].buffers()[2], tokens.dtype)
        _place(frozen(own), starts, stops, tokens)
        if mask is not None:
            is_plain = batch["mask"].null_count
            own = (
                np.ones(len(own), "u1")
                if is_plain
                else np.frombuffer(batch["mask"].buffers()[2], "u1")
            )
            _place(frozen(own), starts, stops, mask)
        tables.append(batch.select(TABLE.names).take(np.arange(len(batch))))  # lets the file go
    return Block(tokens, mask, pa.Table.from_batches(tables).sort_by("start"))


@kernel
def _place(values: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray) -> None:
    done = 0
    for row in range(len(starts)):
        length = stops[row] - starts[row]
        append(out, starts[row], values, done, done + length)
        done += length
