"""A corpus's files and fields, and a part of it as batches of records."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

from ...storage.errors import InputError
from ...storage.inputs.documents import BadRecord, Fields
from ...storage.inputs.finding import InputFiles, find_input_files
from ...storage.inputs.parts import Part, Segment, read_segment
from ...storage.progress import Advance
from ..retrieval.settings import IndexSettings, ReadingSettings

_BATCH_RECORDS = 4096
_BATCH_CHARACTERS = 1 << 20


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


Record = TypeVar("Record", bound=_Sized)
Reader = Callable[[Segment, Fields, Advance], Generator[Record | BadRecord, None, int]]


def corpus_fields(settings: ReadingSettings) -> Fields:
    labels = "--text-field", "--id-field"
    kept = settings.kept_fields if isinstance(settings, IndexSettings) else ()
    named = settings.text_field, settings.id_field
    return Fields(*named, True, *labels, settings.split_at, kept, is_named=named[0] != "text")


def corpus_files(inputs: Sequence[str], settings: ReadingSettings) -> InputFiles:
    found = find_input_files(inputs, settings.splits)
    found.warn_of_others()
    if not settings.splits:
        return found
    if all(file.format != "text" for file in found.files):
        raise InputError("--split and --split-at are for text files, and the input has none.")
    parts = "lines" if settings.split == "lines" else "sections"
    files = [replace(file, format=parts) if file.format == "text" else file for file in found.files]
    return replace(found, files=files)


class PartReader(Generic[Record]):
    def __init__(self, fields: Fields, read: Reader[Record] = read_segment) -> None:
        self._fields, self._read = fields, read
        self.line_counts: dict[int, int] = {}  # by segment, of the ranges read to their end

    def batches(
        self, part: Part, advance: Advance
    ) -> Iterator[list[tuple[int, Record | BadRecord]]]:
        """Each record with its segment's number."""
        batch, characters = [], 0
        for segment in part:
            for record in self._records(segment, advance):
                batch.append((segment.number, record))
                characters += 0 if isinstance(record, BadRecord) else record.size
                if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
                    yield batch
                    batch, characters = [], 0
        yield batch

    def _records(self, segment: Segment, advance: Advance) -> Iterator[Record | BadRecord]:
        if lines := (yield from self._read(segment, self._fields, advance)):
            self.line_counts[segment.number] = lines
