"""The write stage: the records that stay, or all of them in a new order, as they came."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...storage.arrays import save_array, spans
from ...storage.curation.arrow_rows import ArrowRows, batch_writer, mapped_table
from ...storage.curation.output import OutputPiece
from ...storage.curation.pieces import CutPiece
from ...storage.curation.result import published_shards
from ...storage.curation.shards import Shape, write_shards
from ...storage.curation.whole_records import whole_records
from ...storage.errors import InputError
from ...storage.folder.job_records import RecordFile
from ...storage.folder.pieces import drafting, scratch_path
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.inputs.parts import PART_BYTES
from ...storage.inputs.text_files import reading_as
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ..crew import Crew, even_parts
from ..retrieval.chunk.corpus_reader import corpus_fields
from .documents import Documents, StoredPart
from .job import CurationJob

_BLOCK_BYTES = 8 << 20
_BLOCK_ROWS = 1 << 14

Shaped = Iterator[tuple[Shape, pa.RecordBatch]]


@dataclass(frozen=True)
class Output:
    name: str  # the fingerprint of all that decides it
    shards: list[OutputPiece] | dict[str, str]  # new ones, or the checksums of those published


class _Selection(NamedTuple):
    name: str
    part: StoredPart
    cuts: str | None


class _Spool(NamedTuple):
    path: Path
    shape: Shape | None  # None if it has no records
    row_bytes: int  # in the heaviest batch


def write_kept(
    job: CurationJob,
    record: RecordFile,
    documents: Documents,
    kept: np.ndarray,
    crew: Crew,
    cuts: Sequence[str | None] = (),
) -> Output:
    """`cuts` has each part's piece of new texts."""
    selections = [
        _Selection(fingerprint(_source(part), array_fingerprint(kept[part.rows]), cut), part, cut)
        for part, cut in zip(documents.parts, cuts or [None] * len(documents.parts), strict=True)
    ]
    name = fingerprint([one.name for one in selections])
    if (shards := published_shards(job.root, record, name)) is not None:
        return Output(name, shards)
    save_array(marks := scratch_path(job.root, ".npy"), kept)
    # Two parts may be alike, and each needs files of its own.
    numbered = [one._replace(name=f"{one.name}-{n}") for n, one in enumerate(selections)]
    asked = {"over": numbered, "total": int(kept.sum()), "unit": "documents"}
    pieces = crew.each("write", _write_selection, job, marks, **asked)
    return Output(name, [OutputPiece(job.root, piece) for piece in pieces])


def _source(part: StoredPart) -> str:
    return fingerprint(part.name, [segment.file.path.name for segment in part.segments])


def _write_selection(job: CurationJob, marks: Path, selection: _Selection, advance: Advance) -> str:
    kept = map_array(marks)[selection.part.rows]
    if (piece := OutputPiece.named(job.root, selection.name)).is_intact():
        advance(piece.documents)
        return piece.name
    cuts = selection.cuts and mapped_table(CutPiece(job.root, selection.cuts).table)
    return _write(job, piece, _records(job, selection.part, kept, cuts, advance))


def _write(job: CurationJob, piece: OutputPiece, records: Shaped) -> str:
    with drafting(job.root) as draft:
        return draft.commit(piece, documents=write_shards(draft.path, records)).name


def _records(
    job: CurationJob, part: StoredPart, kept: np.ndarray, cuts: pa.Table | None, advance: Advance
) -> Shaped:
    table, fields = part.table(), corpus_fields(job.settings)
    lines = table["line"].to_numpy()
    edges = np.searchsorted(table["segment"].to_numpy(), np.arange(len(part.segments) + 1))
    cut_rows = cuts["row"].to_numpy() if cuts else np.empty(0, int)
    for segment, start, stop in zip(part.segments, edges, edges[1:], strict=False):
        wanted, found = lines[start:stop][kept[start:stop]], 0
        own = range(*np.searchsorted(cut_rows, [start, stop]))
        edits = {int(lines[cut_rows[n]]): cuts["text"][n].as_py() for n in own} if cuts else {}
        with reading_as(job.settings.encoding, "--encoding"):
            for shape, held, batch in whole_records(segment, fields, edits) if len(wanted) else ():
                chosen = wanted.take(np.searchsorted(wanted, held), mode="clip") == held
                yield shape, (batch := batch if chosen.all() else batch.filter(chosen))
                found += len(batch)
                advance(len(batch))
        if found != len(wanted):
            raise InputError(f"{segment.file.path} changed during the run. Run the job again.")


def require_one_shape(job: CurationJob, documents: Documents) -> None:
    """Records can change places only among files of one format. This reads the start of each."""
    fields, shapes = corpus_fields(job.settings), []
    with reading_as(job.settings.encoding, "--encoding"):
        for segment in (one for part in documents.parts for one in part.segments if not one.start):
            if first := next(whole_records(segment, fields, {}), None):
                shapes.append((first.shape, segment.file.path))
    for shape, path in shapes:
        if not shape.mixes_with(shapes[0][0]):
            raise InputError(
                f"{shapes[0][1]} and {path} differ in format or columns, so their records cannot "
                "share a file. Order them in separate runs, or save them alike."
            )


def write_in_order(
    job: CurationJob, record: RecordFile, documents: Documents, order: np.ndarray, crew: Crew
) -> Output:
    name = fingerprint(list(map(_source, documents.parts)), array_fingerprint(order))
    if (shards := published_shards(job.root, record, name)) is not None:
        return Output(name, shards)
    size = sum(part.path.stat().st_size for part in documents.parts)
    blocks = even_parts(len(order), max(size // PART_BYTES, 1))
    pieces = [OutputPiece.named(job.root, f"{name}-{block.start}") for block in blocks]
    if left := [one for one in zip(pieces, blocks, strict=True) if not one[0].is_intact()]:
        counted = {"total": len(order), "unit": "documents"}
        spools = crew.each("gather", _spool, job, over=documents.parts, **counted)
        lengths = [part.documents for part in documents.parts]
        save_array(path := scratch_path(job.root, ".npy"), order)
        counted["total"] = sum(block.stop - block.start for _, block in left)
        crew.each("write", _write_block, job, spools, lengths, path, over=left, **counted)
    return Output(name, [OutputPiece(job.root, piece.name) for piece in pieces])


def _spool(job: CurationJob, part: StoredPart, advance: Advance) -> _Spool:
    """A copy of the part in which any record can be reached."""
    path, row_bytes = scratch_path(job.root, ".arrow"), 1
    records = _records(job, part, np.ones(part.documents, bool), None, advance)
    if (first := next(records, None)) is None:
        return _Spool(path, None, row_bytes)
    with batch_writer(path, first[1].schema) as add:
        for _, batch in chain([first], records):
            add(batch)
            row_bytes = max(row_bytes, batch.nbytes // max(len(batch), 1))
    return _Spool(path, first[0], row_bytes)


def _write_block(
    job: CurationJob,
    spools: list[_Spool],
    lengths: list[int],
    order: Path,
    asked: tuple[OutputPiece, slice],
    advance: Advance,
) -> str:
    (piece, block), rows = asked, ArrowRows([spool.path for spool in spools], lengths)
    shape = next(spool.shape for spool in spools if spool.shape)
    at_once = np.clip(_BLOCK_BYTES // max(spool.row_bytes for spool in spools), 1, _BLOCK_ROWS)

    def records() -> Shaped:
        for some in spans(block.stop, int(at_once), block.start):
            yield from ((shape, batch) for batch in rows.take(map_array(order)[some]).to_batches())
            advance(some.stop - some.start)

    return _write(job, piece, records())
