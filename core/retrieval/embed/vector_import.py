"""Users' own vectors and groups as the pieces of a snapshot."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ....storage.arrays import array_writer, spans
from ....storage.corpus.vector_rows import write_links
from ....storage.folder.pieces import Piece, drafting
from ....storage.hashing import array_fingerprint, file_checksum, fingerprint
from ....storage.inputs.vector_files import VectorFile
from ....storage.progress import Advance

_PIECE_VALUES = 1 << 26
_BLOCK_ROWS = 1 << 16


def import_vectors(
    root: Path, source: VectorFile, labels: np.ndarray | None, advance: Advance
) -> tuple[str, str]:
    """Returns the names of the table of groups and of the links."""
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
        pieces.append(_write_vectors(root, take, (part.stop - part.start, source.dimensions)))
    table = _write_groups(root, labels, source.rows)
    rows = (np.arange(block.start, block.stop) for block in spans(source.rows, _BLOCK_ROWS))
    return table.name, write_links(table, pieces, rows).name


def _write_vectors(
    root: Path, take: Callable[[int], Iterator[np.ndarray]], shape: tuple[int, int]
) -> Piece:
    with drafting(root) as draft:
        path = draft.path / "vectors.npy"
        with array_writer(path, np.float16, shape) as append:
            for block in take(shape[0]):
                append(block)
        return draft.commit(f"vectors/given-{file_checksum(path)}", rows=shape[0])


def _write_groups(root: Path, labels: np.ndarray | None, rows: int) -> Piece:
    """Without labels, each row is a group of its own."""
    with drafting(root) as draft:
        if labels is None:
            for name in ("labels", "chunk_documents"):
                _write_row_numbers(draft.path / f"{name}.npy", rows)
            groups, name = rows, fingerprint(rows)
        else:
            distinct, numbers = np.unique(labels, return_inverse=True)
            draft.save(labels=distinct, chunk_documents=numbers.astype(np.int64, copy=False))
            groups = len(distinct)
            name = fingerprint(str(distinct.dtype), *map(array_fingerprint, (distinct, numbers)))
        facts = {"documents": groups, "empty_documents": 0, "tokens": 0, "chunks": rows}
        return draft.commit(f"documents/{name}", **facts, chunk_pieces=[])


def _write_row_numbers(path: Path, rows: int) -> None:
    with array_writer(path, np.int64, (rows,)) as append:
        for block in spans(rows, _BLOCK_ROWS):
            append(np.arange(block.start, block.stop))
