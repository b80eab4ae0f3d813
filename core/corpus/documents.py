"""The stored documents of a corpus, numbered from 0 in its order."""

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
from ...storage.formats.documents import Fields
from ...storage.formats.plain_records import PlainRecords
from ...storage.formats.source import Mapper
from ...storage.inputs.finding import InputFile
from ...storage.inputs.parts import Part, Segment
from ...storage.inputs.skipped import Problem
from ...storage.progress import Advance
from ...storage.ragged import Ragged
from .batches import PartReader, plain_batches
from .places import Places, lines_before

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


class StoredReader(PartReader):
    """A stored part's texts, for a later stage. An id is a part and a row, as `0.arrow:1`."""

    @classmethod
    def of(cls, part: StoredPart, number: int) -> Self:
        return cls([Segment.whole(InputFile(part.path, "arrow", f"{number}.arrow"))], Fields())

    def batches(self, advance: Advance, blocks: Mapper = map) -> Iterator[pa.RecordBatch]:
        first, column = 1, mapped_table(self.part[0].file.path)["text"]
        for texts in column.chunks:
            yield from plain_batches(0, PlainRecords(first, pa.nulls(len(texts), TEXT), texts))
            first += len(texts)
            advance(texts.nbytes)
        advance(self.part[0].size - column.nbytes)


@dataclass(frozen=True)
class Documents:
    parts: list[StoredPart]

    @classmethod
    def of(cls, root: Path, parts: Sequence[Part], names: Sequence[str]) -> Self:
        pieces, stored, first = [RecordsPiece(root, name) for name in names], [], 0
        before = lines_before(parts, [piece.line_counts for piece in pieces])
        for piece, part, lines in zip(pieces, parts, before, strict=True):
            stored.append(
                StoredPart(root, piece.name, first, piece.documents, piece.longest, part, lines)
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
    def places(self) -> Places:
        return Places([p.segments for p in self.parts], [p.lines_before for p in self.parts])

    def numbered(self, documents: np.ndarray) -> pa.Table:
        """Their segments, lines and names, as `places` takes them."""
        parts = np.searchsorted([part.first for part in self.parts], documents, "right") - 1
        return self.places.numbered(self._rows.take(documents, ["segment", "line", "name"]), parts)

    def described(self, documents: np.ndarray) -> dict[str, pa.ChunkedArray]:
        """Their ids, files and lines."""
        found, places = self.numbered(documents), self.places
        return {
            "document_id": places.ids(found),
            "file": places.files(found),
            "line": found["line"],
        }

    def bad_records(self) -> Iterator[Problem]:
        for number, part in enumerate(self.parts):
            if (piece := RecordsPiece(part.root, part.name)).skipped:
                yield from self.places.problems(
                    self.places.numbered(mapped_table(piece.bad), number)
                )

    def id_of(self, document: int) -> str:
        return self.described(np.array([document]))["document_id"][0].as_py()

    def text_of(self, document: int) -> str:
        return self.texts(np.array([document])).strings()[0]
