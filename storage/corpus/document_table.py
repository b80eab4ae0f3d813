"""The document table, which gives a snapshot's chunks their ids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arrays import concatenated_ranges, spans
from ..folder.contents import Array, Fact, File
from ..folder.pieces import Draft, Piece, PieceList, drafting
from ..hashing import array_fingerprint, fingerprint, text_keys
from ..ragged import pack_strings
from .chunks import ChunkPiece

_BLOCK_DOCUMENTS = 4096


class DocumentTable(Piece):
    kind = "documents"
    documents, empty_documents, tokens, chunks = Fact[int](), Fact[int](), Fact[int](), Fact[int]()
    chunk_pieces = Fact[list[tuple[str, int]]]()  # with their rows; none for bare vectors
    chunk_documents = Array()
    labels = Array()  # of bare vectors' groups, in place of all that follows
    table = File("documents.parquet")
    ids, id_offsets, id_keys, content_hashes = Array(), Array(), Array(), Array()
    token_stream = Array("tokens")
    chunk_rows, chunk_starts, document_ends = Array(), Array(), Array()


def write_document_table(
    root: Path,
    stored: Sequence[ChunkPiece],
    found: np.ndarray,
    ids: Sequence[str],
    content_hashes: np.ndarray,
) -> DocumentTable:
    """`found` has each document's piece, its first chunk there, its chunks and its tokens."""
    import pyarrow as pa  # readers of a result do without it
    import pyarrow.parquet as pq

    piece_numbers, own_rows, chunks, tokens = found
    # By name, or the table would depend on which pieces this very run had to make.
    used = sorted(np.unique(piece_numbers).tolist(), key=lambda number: stored[number].name)
    pieces, places = [stored[number] for number in used], np.zeros(len(stored), int)
    places[used] = np.arange(len(used))
    piece_numbers = places[piece_numbers]
    lengths = np.array([piece.rows for piece in pieces], np.int64)
    first_rows = own_rows + (np.cumsum(lengths) - lengths)[piece_numbers]
    id_bytes, id_offsets = pack_strings(ids)
    table = {
        "id": pa.LargeStringArray.from_buffers(
            len(ids), *map(pa.py_buffer, (id_offsets, id_bytes))
        ),
        "content_hash": pa.Array.from_buffers(
            pa.binary(16), len(ids), [None, pa.py_buffer(content_hashes.tobytes())]
        ),
        "tokens": tokens,
        "chunks": chunks,
        "first_chunk": np.cumsum(chunks) - chunks,
        "first_row": first_rows,
    }
    contents = map(array_fingerprint, (id_bytes, id_offsets, content_hashes))
    name = fingerprint(*contents, [(piece.name, piece.checksum) for piece in pieces])
    if (piece := DocumentTable.named(root, name)).is_intact():
        return piece
    with drafting(root) as draft:
        pq.write_table(pa.table(table), draft.path / DocumentTable.table.name)
        draft.save(ids=id_bytes, id_offsets=id_offsets, content_hashes=content_hashes)
        draft.save(id_keys=text_keys(ids))
        _write_chunk_arrays(draft, first_rows, chunks)
        _write_token_stream(draft, pieces, piece_numbers, own_rows, chunks, tokens)
        return draft.commit(
            piece,
            documents=len(ids),
            empty_documents=int((chunks == 0).sum()),
            tokens=int(tokens.sum()),
            chunks=int(chunks.sum()),
            chunk_pieces=[(piece.name, piece.rows) for piece in pieces],
        )


def _write_chunk_arrays(draft: Draft, first_rows: np.ndarray, chunks: np.ndarray) -> None:
    shape = (int(chunks.sum()),)
    with (
        draft.appender(DocumentTable.chunk_documents, np.int64, shape) as append_documents,
        draft.appender(DocumentTable.chunk_rows, np.int64, shape) as append_rows,
    ):
        for block in spans(len(chunks), _BLOCK_DOCUMENTS):
            append_documents(np.repeat(np.arange(block.start, block.stop), chunks[block]))
            append_rows(concatenated_ranges(first_rows[block], chunks[block]))


def _write_token_stream(
    draft: Draft,
    pieces: list[ChunkPiece],
    piece_numbers: np.ndarray,
    own_rows: np.ndarray,
    chunks: np.ndarray,
    tokens: np.ndarray,
) -> None:
    """All tokens in corpus order, so that a trainer reads any chunk without opening a piece."""
    array = PieceList(pieces).array
    ends, stride, shape = np.cumsum(tokens), pieces[0].cut.stride, (int(chunks.sum()),)
    with (
        draft.appender(DocumentTable.token_stream, pieces[0].tokens.dtype, (ends[-1],)) as append,
        draft.appender(DocumentTable.chunk_starts, np.int64, shape) as append_starts,
        draft.appender(DocumentTable.document_ends, np.int64, shape) as append_ends,
    ):
        for block in spans(len(chunks), _BLOCK_DOCUMENTS):
            counts = chunks[block]
            steps = concatenated_ranges(np.zeros_like(counts), counts)
            append_starts(np.repeat(ends[block] - tokens[block], counts) + stride * steps)
            append_ends(np.repeat(ends[block], counts))
            places = np.column_stack([piece_numbers[block], own_rows[block], tokens[block]])
            for number, row, length in places[counts > 0].tolist():
                start = array(number, ChunkPiece.spans)[row, 0]
                append(array(number, ChunkPiece.tokens)[start : start + length])


def write_group_table(root: Path, labels: np.ndarray | None, rows: int) -> DocumentTable:
    """For bare vectors. Without labels, each row is a group of its own."""
    with drafting(root) as draft:
        if labels is None:
            for array in (DocumentTable.labels, DocumentTable.chunk_documents):
                with draft.appender(array, np.int64, (rows,)) as append:
                    for block in spans(rows, _BLOCK_DOCUMENTS):
                        append(np.arange(block.start, block.stop))
            groups, name = rows, fingerprint(rows)
        else:
            distinct, numbers = np.unique(labels, return_inverse=True)
            draft.save(labels=distinct, chunk_documents=numbers.astype(np.int64, copy=False))
            groups = len(distinct)
            name = fingerprint(str(distinct.dtype), *map(array_fingerprint, (distinct, numbers)))
        facts = {"documents": groups, "empty_documents": 0, "tokens": 0, "chunks": rows}
        return draft.commit(DocumentTable.named(root, name), **facts, chunk_pieces=[])
