"""What an export says of each chunk, to join it with the user's own data."""

import json
import re
from collections import Counter
from functools import cached_property

import numpy as np
import pyarrow as pa
import xxhash

from ..columns import string_column
from ..hashing import KEY, byte_keys
from ..ragged import Ragged
from .kept_fields import FieldsPiece
from .result import Result

OWN_COLUMNS = {"chunk_id", "document_id", "chunk_key", "char_start", "char_end"}
OWN_COLUMNS |= {"text", "neighbors", "scores", "rank", "score"}
# FILE:LINE moves when a line is inserted.
_PLACE_AS_ID = re.compile(rb".*(\.\w+|wiki_\d+):\d+", re.DOTALL)


class ChunkColumns:
    def __init__(self, result: Result, spans: np.ndarray | None) -> None:
        self._result, self._corpus, self._spans = result, result.corpus, spans
        kept = result.kept_fields
        self._fields = {name: _column(kept, name) for name in kept.names} if kept else {}

    def of(self, chunks: np.ndarray) -> dict[str, pa.Array]:
        documents = self._corpus.chunk_documents[chunks]
        columns = {
            "chunk_id": pa.array(chunks),
            "document_id": self._ids.take(documents).cast(pa.string()),
        }
        if self._corpus.has_text:
            digits = np.frombuffer(self._keys[chunks].tobytes().hex().encode(), "S32")
            columns["chunk_key"] = pa.array(digits).cast(pa.string())
        if self._spans is not None:
            for name, edge in zip(("char_start", "char_end"), self._spans[chunks].T, strict=True):
                columns[name] = pa.array(edge.astype(np.int64), mask=edge < 0)
        for name, values in self._fields.items():
            is_taken = name.lower() in OWN_COLUMNS or name.lower().startswith("neighbor_")
            own = values.take(documents if self._corpus.has_text else chunks)
            columns[f"field_{name}" if is_taken else name] = own
        return columns

    @cached_property
    def _ids(self) -> pa.Array:
        table = self._corpus.table
        if self._corpus.has_text:
            return string_column(Ragged(table.ids, table.id_offsets))
        return pa.array(map(str, table.labels.tolist()), pa.large_string())

    @cached_property
    def _keys(self) -> np.ndarray:
        """From the document, the chunk's text, and how often that document has said it before."""
        corpus, table = self._corpus, self._corpus.table
        firsts = corpus.chunk_documents.searchsorted(np.arange(table.documents + 1))
        keys, contents = np.empty(len(corpus), KEY), table.content_hashes
        ids, twins = Ragged(table.ids, table.id_offsets), Counter[bytes]()
        for document in np.flatnonzero(np.diff(firsts)).tolist():
            if _PLACE_AS_ID.fullmatch(name := ids[document].tobytes()):
                name = _numbered(contents[document].tobytes(), twins)
            rows, name = slice(*firsts[document : document + 2]), xxhash.xxh3_128_digest(name)
            texts, said = (
                [b""] if table.is_pooled else corpus.text_keys[rows].tolist(),
                Counter[bytes](),
            )
            keys[rows] = byte_keys(name + _numbered(text, said) for text in texts)
        return keys


def _numbered(value: bytes, seen: Counter[bytes]) -> bytes:
    seen[value] += 1
    return b"%b%d" % (value, seen[value])


def _column(kept: FieldsPiece, name: str) -> pa.Array:
    """Of the values' own type. If they have several, as JSON."""
    try:
        tables = [pa.table({name: block}) for block in kept.column(name)]
        column = pa.concat_tables(tables, promote_options="permissive")[name]
        if "struct<>" not in str(column.type):  # which Parquet cannot hold
            return column.combine_chunks()
    except (pa.ArrowException, OverflowError):
        pass
    values = (value for block in kept.column(name) for value in block)
    spelled = (v if v is None or isinstance(v, str) else json.dumps(v) for v in values)
    return pa.array(spelled, pa.large_string())
