"""Writing the document table, which gives a snapshot's chunks their ids."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core.retrieval.chunk.chunk_store import ChunkStore, cut_of
from ..arrays import array_writer, concatenated_ranges, spans
from ..folder.pieces import Draft, Piece, PieceList, drafting
from ..hashing import array_fingerprint, fingerprint, text_keys
from ..strings import pack_strings

_BLOCK_DOCUMENTS = 4096


def write_document_table(
    store: ChunkStore, ids: Sequence[str], content_hashes: np.ndarray
) -> Piece:
    """Number the chunks of these documents, which `store` holds, in corpus order."""
    piece_numbers, own_rows, chunks, tokens = store.places(content_hashes)
    # By name, or the table would depend on which pieces this very run had to make.
    used = sorted(np.unique(piece_numbers).tolist(), key=lambda number: store.pieces[number].name)
    pieces, places = [store.pieces[number] for number in used], np.zeros(len(store.pieces), int)
    places[used] = np.arange(len(used))
    piece_numbers = places[piece_numbers]
    lengths = np.array([piece.facts["rows"] for piece in pieces], np.int64)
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
    if (piece := Piece(store.root, f"documents/{name}")).is_done():
        return piece
    with drafting(store.root) as draft:
        pq.write_table(pa.table(table), draft.path / "documents.parquet")
        draft.save(ids=id_bytes, id_offsets=id_offsets, content_hashes=content_hashes)
        draft.save(id_keys=text_keys(ids))
        _write_chunk_arrays(draft, first_rows, chunks)
        _write_token_stream(draft, pieces, piece_numbers, own_rows, chunks, tokens)
        return draft.commit(
            piece.name,
            documents=len(ids),
            empty_documents=int((chunks == 0).sum()),
            tokens=int(tokens.sum()),
            chunks=int(chunks.sum()),
            chunk_pieces=[(piece.name, piece.facts["rows"]) for piece in pieces],
        )


def _write_chunk_arrays(draft: Draft, first_rows: np.ndarray, chunks: np.ndarray) -> None:
    shape = (int(chunks.sum()),)
    with (
        array_writer(draft.path / "chunk_documents.npy", np.int64, shape) as append_documents,
        array_writer(draft.path / "chunk_rows.npy", np.int64, shape) as append_rows,
    ):
        for block in spans(len(chunks), _BLOCK_DOCUMENTS):
            append_documents(np.repeat(np.arange(block.start, block.stop), chunks[block]))
            append_rows(concatenated_ranges(first_rows[block], chunks[block]))


def _write_token_stream(
    draft: Draft,
    pieces: list[Piece],
    piece_numbers: np.ndarray,
    own_rows: np.ndarray,
    chunks: np.ndarray,
    tokens: np.ndarray,
) -> None:
    """All tokens in corpus order, so that a trainer reads any chunk without opening a piece."""
    array = PieceList(pieces[0].root, [(piece.name, 0) for piece in pieces]).array
    ends, stride, shape = np.cumsum(tokens), cut_of(pieces[0]).stride, (int(chunks.sum()),)
    with (
        array_writer(draft.path / "tokens.npy", array(0, "tokens").dtype, (ends[-1],)) as append,
        array_writer(draft.path / "chunk_starts.npy", np.int64, shape) as append_starts,
        array_writer(draft.path / "document_ends.npy", np.int64, shape) as append_ends,
    ):
        for block in spans(len(chunks), _BLOCK_DOCUMENTS):
            counts = chunks[block]
            steps = concatenated_ranges(np.zeros_like(counts), counts)
            append_starts(np.repeat(ends[block] - tokens[block], counts) + stride * steps)
            append_ends(np.repeat(ends[block], counts))
            places = np.column_stack([piece_numbers[block], own_rows[block], tokens[block]])
            for number, row, length in places[counts > 0].tolist():
                start = array(number, "spans")[row, 0]
                append(array(number, "tokens")[start : start + length])
