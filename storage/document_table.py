"""Writing the document table, which gives a snapshot's chunks their ids."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .arrays import array_writer, concatenated_ranges, spans
from .chunk_store import ChunkStore
from .hashing import array_fingerprint, fingerprint, text_keys
from .pieces import Draft, Piece, drafting
from .strings import pack_strings

_BLOCK_DOCUMENTS = 4096


def write_document_table(
    store: ChunkStore, ids: Sequence[str], content_hashes: np.ndarray
) -> Piece:
    """Number the chunks of these documents, which `store` holds, in corpus order."""
    piece_numbers, first_rows, chunks, tokens = store.places(content_hashes)
    used, piece_numbers = np.unique(piece_numbers, return_inverse=True)
    pieces = [store.pieces[number] for number in used]
    lengths = np.array([piece.facts["rows"] for piece in pieces], np.int64)
    first_rows = first_rows + (np.cumsum(lengths) - lengths)[piece_numbers]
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
