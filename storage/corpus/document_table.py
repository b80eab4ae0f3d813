"""The document table, which gives a snapshot's chunks their ids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arrays import concatenated_ranges, spans
from ..folder.contents import Array, Fact, File
from ..folder.pieces import Draft, Piece, drafting
from ..hashing import array_fingerprint, fingerprint
from ..ragged import Ragged
from .chunks import ChunkPiece

_BLOCK_DOCUMENTS = 4096


class DocumentTable(Piece):
    kind = "documents"
    documents, empty_documents, tokens, chunks = Fact[int](), Fact[int](), Fact[int](), Fact[int]()
    chunk_pieces = Fact[list[tuple[str, int]]]()  # with their rows; none for bare vectors
    chunk_documents = Array()
    labels = Array()  # of bare vectors' groups, in place of all that follows
    table = File("documents.parquet")
    ids, id_offsets, content_hashes = Array(), Array(), Array()
    chunk_rows = Array()

    @property
    def is_pooled(self) -> bool:
        return PooledTable.source.name in self.record["facts"]

    def have_chunks(self) -> np.ndarray:
        """For each document."""
        marks = np.zeros(self.documents, bool)
        marks[self.chunk_documents] = True
        return marks

    def of_chunks(self) -> "DocumentTable":
        source = PooledTable(self.root, self.name).source if self.is_pooled else self.name
        return DocumentTable(self.root, source)


class PooledTable(DocumentTable):
    """Its rows are whole documents. Each stands here as its first chunk."""

    source = Fact[str]()  # the table of all the chunks


class Groups(Piece):
    """A hash for each document, alike in every snapshot. Those with one hash are no neighbours."""

    kind = "groups"
    groups, database_groups = Array(), Array()


def _name(ids: Ragged, content_hashes: np.ndarray, pieces: Sequence[Piece]) -> str:
    """As in format 1, whose tables hold more arrays and serve as well."""
    contents = map(array_fingerprint, (ids.values, ids.offsets, content_hashes))
    return fingerprint(*contents, [(piece.name, piece.checksum) for piece in pieces])


def is_table_of(table: DocumentTable, family: str, ids: Ragged, content_hashes: np.ndarray) -> bool:
    """Whether it lists these documents, in pieces of this family. None of its arrays is read."""
    stored = {piece.name: piece for piece in ChunkPiece.stored(table.root, family)}
    if not all(name in stored and stored[name].seems_intact() for name, _ in table.chunk_pieces):
        return False
    pieces = [stored[name] for name, _ in table.chunk_pieces]
    return table.path.name == _name(ids, content_hashes, pieces)


def write_document_table(
    root: Path,
    stored: Sequence[ChunkPiece],
    found: np.ndarray,
    ids: Ragged,
    content_hashes: np.ndarray,
) -> DocumentTable:
    """`found` has each document's piece, its first chunk there, its chunks and its tokens."""
    owners, own_rows, chunks, tokens = found
    # By name, or the table would depend on which pieces this very run had to make.
    used = sorted(np.flatnonzero(np.bincount(owners)).tolist(), key=lambda n: stored[n].name)
    pieces, starts = [stored[number] for number in used], np.zeros(len(stored), np.int64)
    if (table := DocumentTable.named(root, _name(ids, content_hashes, pieces))).is_intact():
        return table
    lengths = np.array([piece.rows for piece in pieces], np.int64)
    starts[used] = np.cumsum(lengths) - lengths
    first_rows = own_rows + starts[owners]
    with drafting(root) as draft:
        _write_parquet(draft, ids, content_hashes, tokens, chunks, first_rows)
        draft.save(ids=ids.values, id_offsets=ids.offsets, content_hashes=content_hashes)
        _write_chunk_arrays(draft, first_rows, chunks, int(lengths.sum()))
        return draft.commit(
            table,
            documents=len(ids),
            empty_documents=int((chunks == 0).sum()),
            tokens=int(tokens.sum()),
            chunks=int(chunks.sum()),
            chunk_pieces=[(piece.name, piece.rows) for piece in pieces],
        )


def write_pooled_table(source: DocumentTable, wanted: np.ndarray | None) -> PooledTable:
    """A document that is not `wanted` has no row, like one that is empty."""
    import pyarrow.parquet as pq

    name = fingerprint("pooled", source.name, None if wanted is None else array_fingerprint(wanted))
    if (table := PooledTable.named(source.root, name)).seems_intact():
        return table
    source.check_once()
    with source.table.open("rb") as file:
        stored = pq.read_table(file, columns=["tokens", "chunks", "first_row"])
    tokens, chunks, first_rows = (column.to_numpy() for column in stored.columns)
    rows = ((chunks > 0) & (True if wanted is None else wanted)).astype(np.int64)
    ids, hashes = Ragged(source.ids, source.id_offsets), source.content_hashes
    with drafting(source.root) as draft:
        _write_parquet(draft, ids, hashes, tokens, rows, first_rows)
        draft.save(ids=ids.values, id_offsets=ids.offsets, content_hashes=hashes)
        _write_chunk_arrays(draft, first_rows, rows, sum(n for _, n in source.chunk_pieces))
        counts = {"empty_documents": int((rows == 0).sum()), "chunks": int(rows.sum())}
        return draft.commit(table, **source.record["facts"] | counts, source=source.name)


def _write_parquet(
    draft: Draft,
    ids: Ragged,
    content_hashes: np.ndarray,
    tokens: np.ndarray,
    chunks: np.ndarray,
    first_rows: np.ndarray,
) -> None:
    import pyarrow as pa  # readers of a result do without it
    import pyarrow.parquet as pq

    from ..columns import key_column, string_column

    numbers = {
        "tokens": tokens,
        "chunks": chunks,
        "first_chunk": np.cumsum(chunks) - chunks,
        "first_row": first_rows,
    }
    pq.write_table(
        pa.table({"id": string_column(ids), "content_hash": key_column(content_hashes), **numbers}),
        draft.path / DocumentTable.table.name,
        use_dictionary=False,
        column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED"),
    )


def _write_chunk_arrays(
    draft: Draft, first_rows: np.ndarray, chunks: np.ndarray, stored_rows: int
) -> None:
    shape, row_type = (int(chunks.sum()),), np.int32 if stored_rows < 1 << 31 else np.int64
    with (
        draft.appender(DocumentTable.chunk_documents, np.int64, shape) as append_documents,
        draft.appender(DocumentTable.chunk_rows, row_type, shape) as append_rows,
    ):
        for block in spans(len(chunks), _BLOCK_DOCUMENTS):
            append_documents(np.repeat(np.arange(block.start, block.stop), chunks[block]))
            append_rows(concatenated_ranges(first_rows[block], chunks[block]))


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
