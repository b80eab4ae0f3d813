"""A corpus as batches of good records, with the bad ones refused or listed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ....storage.hashing import text_keys
from ....storage.inputs.documents import BadRecord, Fields, Record, place, read_records
from ....storage.inputs.finding import InputFile
from ....storage.inputs.skipped import Problem, SkipList
from ....storage.progress import Advance
from ..key_index import KeyIndex

_BATCH_RECORDS = 4096
_BATCH_CHARACTERS = 1 << 20
_LINE_BITS = 40


class CorpusReader:
    """With `skipped_path`, bad records are listed in that file. Without, the first is an error."""

    def __init__(
        self, files: Sequence[InputFile], fields: Fields, skipped_path: Path | None
    ) -> None:
        self._files = files
        self._fields = fields
        self._id_places = KeyIndex()
        self.skipped = SkipList(skipped_path)

    def batches(self, advance: Advance) -> Iterator[list[Record]]:
        try:
            for batch in self._raw_batches(advance):
                good = [(file, item) for file, item in batch if isinstance(item, Record)]
                bad = [(file, item) for file, item in batch if isinstance(item, BadRecord)]
                kept, repeats = self._split_repeats(good)
                self._reject(sorted(bad + repeats))
                if kept:
                    yield kept
        finally:
            self.skipped.close()

    def _raw_batches(self, advance: Advance) -> Iterator[list[tuple[int, Record | BadRecord]]]:
        batch: list[tuple[int, Record | BadRecord]] = []
        characters = 0
        for number, file in enumerate(self._files):
            for item in read_records(file, self._fields, advance):
                batch.append((number, item))
                characters += item.size if isinstance(item, Record) else 0
                if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
                    yield batch
                    batch, characters = [], 0
        yield batch

    def _split_repeats(
        self, records: list[tuple[int, Record]]
    ) -> tuple[list[Record], list[tuple[int, BadRecord]]]:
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
                f"{place(self._files[first_file], first_line)}; "
                "make the ids unique or choose another --id-field"
            )
            repeats.append((file, BadRecord(record.line, reason)))
        return [records[row][1] for row in np.flatnonzero(new)], repeats

    def _reject(self, bad: list[tuple[int, BadRecord]]) -> None:
        self.skipped.add(
            Problem(self._files[file].path, line, place(self._files[file], line), reason)
            for file, (line, reason) in bad
        )
