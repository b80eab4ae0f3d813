"""A corpus's files and fields, and a part of it as batches of records."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from ...storage.errors import InputError
from ...storage.formats.documents import BadRecord, Fields
from ...storage.formats.text_files import reading_as
from ...storage.inputs.finding import InputFile, InputFiles, find_input_files
from ...storage.inputs.parts import Part, Segment, read_segment
from ...storage.inputs.path_lists import spelled_out
from ...storage.inputs.remote import is_remote
from ...storage.progress import Advance
from .settings import ReadingSettings

_BATCH_RECORDS = 4096
_BATCH_CHARACTERS = 1 << 20


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


Record = TypeVar("Record", bound=_Sized)
Reader = Callable[[Segment, Fields, Advance], Generator[Record | BadRecord, None, int]]


def corpus_fields(settings: ReadingSettings) -> Fields:
    labels = "--text-field", "--id-field"
    kept = settings.kept_fields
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


def text_files(inputs: Sequence[str], root: Path, settings: ReadingSettings) -> list[InputFile]:
    with reading_as(settings.encoding):
        found = corpus_files(spelled_out(inputs), settings)
    for file in found.files:
        if file.format == "tokens":
            raise InputError(f"{file.path} holds tokens. Name the text that they were made from.")
        require_outside(file.path, root)
    return found.files


def require_outside(path: Path, root: Path) -> None:
    if path.resolve().is_relative_to(root):
        raise InputError(f"--out would write over the input {path}. Name another folder.")


def require_apart(files: Sequence[InputFile], others: Sequence[InputFile]) -> None:
    """A link, hard or symbolic, is another name for the same file."""
    against = {_identity(one.path): one.path for one in others}
    for file in files if against else ():
        if other := against.get(_identity(file.path)):
            named = "" if other == file.path else f" as {other}"
            raise InputError(
                f"{file.path} is both an input and in --against{named}, so all of it would go."
            )


def _identity(path: Path) -> object:
    with suppress(OSError):  # its reader will say what is wrong
        found = path.stat()
        return (found.st_dev, found.st_ino) if found.st_ino else path.resolve()
    return path


def check_local_inputs(inputs: Sequence[str], root: Path, settings: ReadingSettings) -> None:
    """The flow checks them too, but a mistyped path should not wait for a server."""
    if inputs and not any(map(is_remote, inputs)):
        text_files(inputs, root, settings)
