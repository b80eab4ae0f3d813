"""Users' own vectors and groups as the pieces of a snapshot."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import write_group_table
from ....storage.corpus.kept_fields import spelled, write_fields
from ....storage.corpus.vectors import GivenVectors, write_vector_rows
from ....storage.folder.pieces import drafting
from ....storage.inputs.array_files import Names, by_numbers
from ....storage.inputs.vector_files import VectorFiles, open_vectors, read_groups, read_ids
from ....storage.progress import Advance, Progress
from ....storage.ragged import Ragged
from ..chunk.changes import check_changes
from ..chunk.reading import ChunkedCorpus
from ..job import Job
from ..memory import job_memory
from ..settings import NeighborsSettings
from .embedding import EmbeddedCorpus

_PIECE_VALUES = 1 << 26
_BLOCK_ROWS = 1 << 16


def open_given_vectors(names: Names, settings: NeighborsSettings) -> VectorFiles:
    return open_vectors(names, settings.vector_column, "--vector-column", settings.groups)


def import_vectors(
    job: Job, names: Names, settings: NeighborsSettings, progress: Progress
) -> EmbeddedCorpus:
    source, labels = open_given_vectors(names, settings), None
    paths = [str(file.path) for file in source.files]
    labelled = source.rows if settings.has_groups else 0
    job_memory(job, settings.memory_bytes, source.rows, labelled, source.dimensions)
    if len(paths) > 1:
        shown = [Path(path).name for path in paths]
        shown[3:-1] = ["…"] if shown[3:-1] else []
        progress.note(f"Rows are numbered through {len(paths):,} files: {', '.join(shown)}")
        if paths == sorted(paths) != sorted(paths, key=by_numbers):
            progress.warn("In that order 10 comes before 2. Quote the glob to go by the numbers.")
    if settings.has_groups:
        asked = settings.group_column, "--group-column"
        labels = read_groups(settings.groups or paths, *asked, source.rows, source.files)
    fields = _store_ids(job.root, source, settings.id_column) if settings.id_column else None
    with progress.bar("read", source.rows, "rows") as advance:
        pieces = _write_pieces(job.root, source, advance)
    table = write_group_table(job.root, labels, source.rows)
    rows = (np.arange(block.start, block.stop) for block in spans(source.rows, _BLOCK_ROWS))
    vector_rows = write_vector_rows(table, pieces, rows, source.rows)
    check_changes(table, settings)
    return EmbeddedCorpus(ChunkedCorpus(table.name, paths, fields=fields), vector_rows.name, 0)


def _store_ids(root: Path, source: VectorFiles, column: str) -> str:
    ids = (
        spelled([value])
        for file in source.files
        for value in read_ids(file.path, column, "--id-column")
    )
    return write_fields(root, [column], Ragged.of_strings(ids)).name


def _write_pieces(root: Path, source: VectorFiles, advance: Advance) -> list[GivenVectors]:
    blocks = source.unit_blocks()
    pieces = []
    spare = np.empty((0, source.dimensions), np.float16)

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
            with draft.appender(GivenVectors.vectors, np.float16, shape) as append:
                for block in take(shape[0]):
                    append(block)
            [checksum] = draft.checksums().values()
            pieces.append(
                draft.commit(GivenVectors.named(root, f"given-{checksum}"), rows=shape[0])
            )
    return pieces
