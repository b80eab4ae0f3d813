"""A corpus as batches of good records, with the bad ones refused or listed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....storage.errors import InputError
from ....storage.hashing import text_keys
from ....storage.inputs.documents import BadRecord, Document, Fields, place, read_documents
from ....storage.inputs.finding import InputFile, InputFiles, find_input_files
from ....storage.inputs.skipped import Problem
from ....storage.progress import Advance
from ...bad_records import BadRecords
from ..key_index import KeyIndex
from ..settings import IndexSettings

_BATCH_RECORDS = 4096
_BATCH_CHARACTERS = 1 << 20
_LINE_BITS = 40


def corpus_fields(settings: IndexSettings) -> Fields:
    labels = "--text-field", "--id-field"
    return Fields(settings.text_field, settings.id_field, True, *labels, settings.split_at)


def corpus_files(inputs: Sequence[str], settings: IndexSettings) -> InputFiles:
    found = find_input_files(inputs, settings.splits)
    if not settings.splits:
        return found
    if all(file.format != "text" for file in found.files):
        raise InputError("--split and --split-at are for text files, and the input has none.")
    parts = "lines" if settings.split == "lines" else "sections"
    files = [replace(file, format=parts) if file.format == "text" else file for file in found.files]
    return replace(found, files=files)


class CorpusReader:
    def __init__(self, files: Sequence[InputFile], fields: Fields, skipped: BadRecords) -> None:
        self.files = files
        self.skipped = skipped
        self._fields = fields
        self._id_places = KeyIndex()

    def batches(self, advance: Advance) -> Iterator[list[Document]]:
        try:
            for batch in self._raw_batches(advance):
                good = [(file, item) for file, item in batch if isinstance(item, Document)]
                bad = [(file, item) for file, item in batch if isinstance(item, BadRecord)]
                kept, repeats = self._split_repeats(good)
                self._reject(sorted(bad + repeats))
                if kept:
                    yield kept
        finally:
            self.skipped.close()

    def _raw_batches(self, advance: Advance) -> Iterator[list[tuple[int, Document | BadRecord]]]:
        batch: list[tuple[int, Document | BadRecord]] = []
        characters = 0
        for number, file in enumerate(self.files):
            for item in read_documents(file, self._fields, advance):
                batch.append((number, item))
                characters += item.size if isinstance(item, Document) else 0
                if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
                    yield batch
                    batch, characters = [], 0
        yield batch

    def _split_repeats(
        self, records: list[tuple[int, Document]]
    ) -> tuple[list[Document], list[tuple[int, BadRecord]]]:
        keys = text_keys(record.id for _, record in records)
        places = np.array([file << _LINE_BITS | record.line for file, record in records], np.int64)
        new = self._id_places.add(keys, places)
        repeats = []
        for row in np.flatnonzero(~new):
            file, record = records[row]
            first = int(self._id_places.find(keys[row : row + 1])[0])
            first_file, first_line = divmod(first, 1 << _LINE_BITS)
            reason = (
                f"repeated id {record.id!r:.80}, first used in "
                f"{place(self.files[first_file], first_line)}; "
                "make the ids unique or choose another --id-field"
            )
            repeats.append((file, BadRecord(record.line, reason)))
        return [records[row][1] for row in np.flatnonzero(new)], repeats

    def _reject(self, bad: list[tuple[int, BadRecord]]) -> None:
        self.skipped.add(
            Problem(self.files[file].path, line, place(self.files[file], line), reason)
            for file, (line, reason) in bad
        )
