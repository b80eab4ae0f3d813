"""A corpus's files and fields, and a part of it as batches of records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....storage.errors import InputError
from ....storage.inputs.documents import BadRecord, Document, Fields
from ....storage.inputs.finding import InputFiles, find_input_files
from ....storage.inputs.parts import Part, Segment, read_segment
from ....storage.progress import Advance
from ..settings import IndexSettings, ReadingSettings

_BATCH_RECORDS = 4096
_BATCH_CHARACTERS = 1 << 20

Records = list[tuple[int, Document | BadRecord]]  # each with its segment's number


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


class PartReader:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.line_counts: dict[int, int] = {}  # by segment, of the ranges read to their end

    def batches(self, part: Part, advance: Advance) -> Iterator[Records]:
        batch: Records = []
        characters = 0
        for segment in part:
            for record in self._records(segment, advance):
                batch.append((segment.number, record))
                characters += record.size if isinstance(record, Document) else 0
                if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
                    yield batch
                    batch, characters = [], 0
        yield batch

    def _records(self, segment: Segment, advance: Advance) -> Iterator[Document | BadRecord]:
        if lines := (yield from read_segment(segment, self._fields, advance)):
            self.line_counts[segment.number] = lines
