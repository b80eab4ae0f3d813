"""The stored documents of a corpus, numbered from 0 in its order."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...storage.columns import as_ragged
from ...storage.curation.arrow_rows import ArrowRows, mapped_table
from ...storage.curation.pieces import TEXT, RecordsPiece
from ...storage.folder.pieces import scratch_path
from ...storage.inputs.parts import Part
from ...storage.ragged import Ragged

pc: Any = pyarrow.compute  # its functions are made at run time


def compared_texts(records: pa.RecordBatch | pa.Table) -> Ragged:
    """Each one's packed parts, or else its text."""
    parts, texts = records["parts"], records["text"]
    is_plain = parts.null_count == len(parts)
    return as_ragged(texts if is_plain else pc.coalesce(parts, texts.cast(pa.large_binary())))


@dataclass(frozen=True)
class StoredPart:
    root: Path
    name: str  # of its piece
    first: int  # document
    documents: int
    longest: int
    segments: Part
    lines_before: list[int]  # each segment, in its file

    @property
    def blank(self) -> int:
        return RecordsPiece(self.root, self.name).blank

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.documents)

    @property
    def path(self) -> Path:
        return RecordsPiece(self.root, self.name).table

    def table(self) -> pa.Table:
        return mapped_table(self.path)

    def texts(self) -> Iterator[Ragged]:
        return map(as_ragged, self.table()["text"].chunks)

    def compared(self) -> Iterator[tuple[Ragged, Ragged]]:
        """Batches of texts and of packed parts, which are empty for a plain text. Both mapped."""
        batches = self.table().to_batches()
        return ((as_ragged(one["text"]), as_ragged(one["parts"])) for one in batches)


@dataclass(frozen=True)
class Documents:
    parts: list[StoredPart]

    @classmethod
    def of(cls, root: Path, parts: Sequence[Part], names: Sequence[str]) -> Self:
        stored, first, lines = [], 0, 0
        for part, name in zip(parts, names, strict=True):
            piece, before = RecordsPiece(root, name), []
            for segment, count in zip(part, piece.line_counts, strict=True):
                before.append(lines if segment.start else 0)
                lines = before[-1] + count
            stored.append(
                StoredPart(root, name, first, piece.documents, piece.longest, part, before)
            )
            first += piece.documents
        return cls(stored)

    def __len__(self) -> int:
        return self.parts[-1].rows.stop

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self.parts,)  # without the open files

    @property
    def longest(self) -> int:
        return max(part.longest for part in self.parts)

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.parts]

    def as_inputs(self) -> list[str]:
        """Files for another job to read. Parts that are alike share a piece, but not a name."""
        (folder := scratch_path(self.parts[0].root)).mkdir()
        links = [folder / f"{number}.arrow" for number in range(len(self.parts))]
        for link, part in zip(links, self.parts, strict=True):
            link.symlink_to(os.path.relpath(part.path, folder))
        return list(map(str, links))

    @cached_property
    def _rows(self) -> ArrowRows:
        return ArrowRows([part.path for part in self.parts], [p.documents for p in self.parts])

    def texts(self, documents: np.ndarray) -> Ragged:
        return as_ragged(self._rows.take(documents, ["text"])["text"])

    def passages(self, documents: np.ndarray) -> pa.ChunkedArray:
        """The second text of a pair, and otherwise the only one."""
        return pc.coalesce(*self._rows.take(documents, ["paired", "text"]).columns)

    def compared(self, documents: np.ndarray) -> Ragged:
        return compared_texts(self._rows.take(documents, ["text", "parts"]))

    def ranks(self, column: str) -> np.ndarray:
        """One of a rank's values, as a float. NaN where a document has no rank."""
        values = (pc.struct_field(part.table()["rank"], column) for part in self.parts)
        return np.concatenate([some.cast(pa.float64()).to_numpy() for some in values])

    @cached_property
    def _segments(self) -> tuple[np.ndarray, pa.Table]:
        """Each part's first, and a row for each."""
        files = [segment.file for part in self.parts for segment in part.segments]
        columns = {
            "label": pa.array([file.label.encode(errors="replace") for file in files], TEXT),
            "file": pa.array([str(file.path).encode(errors="replace") for file in files], TEXT),
            "before": [count for part in self.parts for count in part.lines_before],
        }
        return np.cumsum([0, *(len(part.segments) for part in self.parts)]), pa.table(columns)

    def described(self, documents: np.ndarray) -> dict[str, pa.ChunkedArray]:
        """Their ids, files and lines."""
        stored = self._rows.take(documents, ["segment", "line", "name"])
        parts = np.searchsorted([part.first for part in self.parts], documents, "right") - 1
        firsts, segments = self._segments
        own = segments.take(firsts[parts] + stored["segment"].to_numpy())
        lines = pc.add(stored["line"], own["before"])
        defaults = pc.binary_join_element_wise(own["label"], lines.cast(TEXT), pa.scalar(":", TEXT))
        ids = pc.coalesce(stored["name"], defaults)
        return {"document_id": ids, "file": own["file"], "line": lines}

    def id_of(self, document: int) -> str:
        return self.described(np.array([document]))["document_id"][0].as_py()

    def text_of(self, document: int) -> str:
        return self.texts(np.array([document])).strings()[0]
