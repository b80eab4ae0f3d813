"""Writing the links piece, which says where each chunk's vector is."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..arrays import array_writer, spans
from ..folder.pieces import Piece, PieceList, drafting
from ..hashing import KEY, fingerprint, vector_keys

_BLOCK_ROWS = 2048


def write_links(table: Piece, pieces: Sequence[Piece], rows: Iterable[np.ndarray]) -> Piece:
    """`rows` are blocks of places in the vector pieces, taken end to end."""
    name = fingerprint(table.name, [(piece.name, piece.checksum) for piece in pieces])
    links = Piece(table.root, f"links/{name}")
    if links.is_done():
        return links
    listed = [(piece.name, piece.facts["rows"]) for piece in pieces]
    stored, shape = PieceList(table.root, listed), (table.facts["chunks"],)
    hashed = all(piece.has_array("vector_keys") for piece in pieces)
    vectors, keys = stored.stacked("vectors"), stored.stacked("vector_keys")
    with drafting(table.root) as draft:
        with (
            array_writer(draft.path / "chunk_vectors.npy", np.int64, shape) as append_rows,
            # By these hashes, an update knows which of the map's scores still hold.
            array_writer(draft.path / "vector_keys.npy", KEY, shape) as append_keys,
        ):
            for block in rows:
                append_rows(block)
                for part in map(block.__getitem__, spans(len(block), _BLOCK_ROWS)):
                    append_keys(keys[part] if hashed else vector_keys(vectors[part]))
        return draft.commit(links.name, vector_pieces=listed)
