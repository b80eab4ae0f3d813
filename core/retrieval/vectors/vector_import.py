"""Users' own vectors and groups as the pieces of a snapshot."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import write_group_table
from ....storage.corpus.kept_fields import spelled, write_fields
from ....storage.corpus.vectors import GivenVectors, write_vector_rows
from ....storage.errors import InputError
from ....storage.folder.pieces import drafting
from ....storage.inputs.vector_files import VectorFiles, open_vectors, read_groups, read_ids
from ....storage.inputs.vector_shards import Names, is_in_shell_order
from ....storage.progress import Advance, Progress
from ....storage.ragged import Ragged
from ..chunk.changes import check_changes
from ..chunk.joining import ChunkedCorpus
from ..job import MapJob
from ..memory import job_memory
from ..settings import NeighborsSettings
from .embedding import EmbeddedCorpus

_PIECE_VALUES = 1 << 26
_BLOCK_ROWS = 1 << 16


def open_given_vectors(names: Names, settings: NeighborsSettings) -> VectorFiles:
    return open_vectors(names, settings.vector_column, "--vector-column", settings.groups)


def import_vectors(
    job: MapJob, names: Names, settings: NeighborsSettings, progress: Progress
) -> EmbeddedCorpus:
    source, labels = open_given_vectors(names, settings), None
    paths = [str(file.path) for file in source.files]
    labelled = source.rows if settings.has_groups else 0
    job_memory(job, settings.memory_bytes, source.rows, labelled, source.dimensions)
    if len(paths) > 1:
        _check_order([file.path for file in source.files], settings, progress)
    if settings.has_groups:
        asked = settings.group_column, "--group-column"
        labels = read_groups(settings.groups or paths, *asked, source.rows, source.files)
    fields = _store_ids(job.root, source, settings.id_column) if settings.id_column else None
    pieces, precise = _store_vectors(job, source, progress)
    table = write_group_table(job.root, labels, source.rows)
    rows = (np.arange(block.start, block.stop) for block in spans(source.rows, _BLOCK_ROWS))
    vector_rows = write_vector_rows(table, pieces, rows, source.rows, precise)
    check_changes(table, settings)
    return EmbeddedCorpus(ChunkedCorpus(table.name, paths, fields=fields), vector_rows.name, 0)


def _check_order(paths: list[Path], settings: NeighborsSettings, progress: Progress) -> None:
    """Rows that carry their own ids and groups mean the same in any order."""
    if is_in_shell_order(paths) and (settings.groups or not settings.id_column):
        raise InputError(
            "The files are in a shell's order, in which 10 comes before 2, and rows are numbered "
            "through them. Quote the glob to go by the numbers. If this order is meant, rename the "
            "files so that their numbers ascend."
        )
    shown = [path.name for path in paths]
    shown[3:-1] = ["…"] if shown[3:-1] else []
    progress.note(f"Rows are numbered through {len(paths):,} files: {', '.join(shown)}")


def _store_vectors(
    job: MapJob, source: VectorFiles, progress: Progress
) -> tuple[list[GivenVectors], list[GivenVectors]]:
    """In float16, and also as they are given if it takes that to rank them or the database."""
    from ...embed.crowding import Crowding

    crowding = Crowding(source.dimensions)

    def watched() -> Iterator[np.ndarray]:
        for block in source.unit_blocks():
            crowding.add(block)
            yield block

    with progress.bar("read", source.rows, "rows") as advance:
        pieces = _write_pieces(job.root, source, watched(), np.float16, advance)
    theirs = job.database.open().chunk_vectors.precise if job.database else None
    if theirs is None and not crowding.defeats_float16():
        return pieces, []
    progress.note("Some vectors are too close for float16, so all are kept as they are given.")
    with progress.bar("read", source.rows, "rows") as advance:
        blocks, kind = source.whole_blocks(), source.whole_type()
        return pieces, _write_pieces(job.root, source, blocks, kind, advance)


def _store_ids(root: Path, source: VectorFiles, column: str) -> str:
    ids = (
        spelled([value])
        for file in source.files
        for value in read_ids(file.path, column, "--id-column")
    )
    return write_fields(root, [column], Ragged.of_strings(ids)).name


def _write_pieces(
    root: Path, source: VectorFiles, blocks: Iterator[np.ndarray], kind: type, advance: Advance
) -> list[GivenVectors]:
    pieces = []
    spare = np.empty((0, source.dimensions))

    def take(rows: int) -> Iterator[np.ndarray]:
        nonlocal spare
        while rows:
            block = spare if len(spare) else next(blocks)
            block, spare = block[:rows], block[rows:]
            rows -= len(block)
            advance(len(block))
            yield block

    for part in spans(source.rows, max(_PIECE_VALUES // source.dimensions, 1)):
        shape = part.stop - part.start, source.dimensions
        with drafting(root) as draft:
            with draft.appender(GivenVectors.vectors, kind, shape) as append:
                for block in take(shape[0]):
                    append(block)
            [checksum] = draft.checksums().values()
            pieces.append(
                draft.commit(GivenVectors.named(root, f"given-{checksum}"), rows=shape[0])
            )
    return pieces
