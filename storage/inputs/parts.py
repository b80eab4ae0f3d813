"""A corpus cut into parts that can be read side by side."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from typing import NamedTuple, TypeVar, cast

from ..errors import InputError
from ..formats.corpus_formats import FORMATS
from ..formats.documents import BadRecord, Document, Fields
from ..formats.parquet_files import stored_ranges
from ..formats.plain_records import Found
from ..formats.shapes import Edits, Records
from ..formats.source import Mapper, Source, Span, range_bytes
from ..formats.streams import block_stream, opened
from ..formats.text_files import lines_of, reading_as, text_stream
from ..hashing import Checksum, fingerprint
from ..progress import Advance
from .finding import InputFile

PART_BYTES = 64 << 20
SMALL_BYTES = 1 << 16  # a block has costs of its own

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Segment(NamedTuple):
    """A file, or a range of its lines or row groups."""

    file: InputFile
    span: Span

    @classmethod
    def whole(cls, file: InputFile) -> "Segment":
        return cls(file, Span(0, file.path.stat().st_size if file.path.exists() else 0))

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start


Part = list[Segment]


def cut_into_parts(files: Sequence[InputFile], fields: Fields, steady: bool = False) -> list[Part]:
    """Row groups have a part to themselves, since their file is written again in one go.

    `steady` parts are smaller, and stay as they are when a file comes or goes elsewhere.
    """
    parts: list[Part] = []
    filled = 0
    for one in (segment for file in files for segment in _segments(file, fields)):
        is_alone = bool(one.span.row_groups) or (steady and _stands_alone(one))
        if not parts or is_alone or filled + one.size / 2 > PART_BYTES:
            parts.append([])
            filled = 0
        parts[-1].append(one)
        filled += PART_BYTES + 1 if is_alone else one.size
    return parts


def _stands_alone(segment: Segment) -> bool:
    """Any large one, and some small ones by their names, which are borders that do not move."""
    chance = int(fingerprint(segment.file.label)[:8], 16) / (1 << 32)
    return segment.size >= PART_BYTES / 16 or chance < 2 * segment.size / PART_BYTES


def _segments(file: InputFile, fields: Fields) -> list[Segment]:
    whole = Segment.whole(file)
    if (cut := FORMATS[file.format].cut) and (count := round(whole.size / PART_BYTES)) > 1:
        # A fault is reported in its turn.
        with suppress(InputError), reading_as(file.encoding), _opened(whole, fields) as source:
            if len(spans := cut(source, count)) > 1:
                return [Segment(file, span) for span in spans]
    return [whole]


@contextmanager
def _opened(segment: Segment, fields: Fields) -> Iterator[Source]:
    with opened((file := segment.file).path) as raw:
        yield Source(file.path, file.format, file.label, segment.span, raw, fields)


def read_segment(
    segment: Segment, fields: Fields, advance: Advance, blocks: Mapper | None
) -> Generator[Found, None, int]:
    """`advance` is told of bytes. A range of lines numbers them from 1, and returns how many."""

    def records() -> Generator[Found, None, int]:
        with _opened(segment, fields) as source:
            if segment.size >= SMALL_BYTES and not (fields.extras or fields.pairs):
                source.blocks = blocks
            done, stop = segment.span[:2]
            for found in FORMATS[source.format].read(source):
                yield found
                position = source.raw.tell() if source.position is None else source.position
                if done < position <= stop:
                    advance(position - done)
                    done = position
            advance(stop - done)
            return source.lines

    return _in_encoding(segment.file, records())


def read_documents(
    file: InputFile, fields: Fields, advance: Advance
) -> Generator[Document | BadRecord, None, int]:
    """A record at a time."""
    records = read_segment(Segment.whole(file), fields, advance, None)
    return cast("Generator[Document | BadRecord, None, int]", records)


def whole_records(segment: Segment, fields: Fields, edits: Edits) -> Iterator[Records]:
    """Raises `Unusable` for an edit that the format cannot hold."""

    def records() -> Generator[Records, None, None]:
        with _opened(segment, fields) as source:
            yield from FORMATS[source.format].copy(source, edits)

    return _in_encoding(segment.file, records())


def _in_encoding(
    file: InputFile, steps: Generator[Item, None, Outcome]
) -> Generator[Item, None, Outcome]:
    """In a context of their own, or the file's encoding would hold for the caller too."""
    with reading_as(file.encoding):
        context = copy_context()
    with closing(steps):
        try:
            while True:
                yield context.run(next, steps)
        except StopIteration as end:
            return end.value


def count_lines_before(segment: Segment) -> int:
    """That its own numbers leave out. By reading them, for a message."""
    with segment.file.opened() as raw:
        before = range_bytes(raw, 0, segment.span.start if segment.span.text_field else 0)
        return sum(1 for _ in lines_of(text_stream(block_stream(before), "utf-8", None)))


def segment_checksum(segment: Segment) -> str:
    checksum, (start, stop, _, groups) = Checksum(), segment.span
    with segment.file.opened() as raw:
        for edges in stored_ranges(raw, groups) if groups else [(start, stop)]:
            for block in range_bytes(raw, *edges, of_lines=not groups):
                checksum.update(block)
    return checksum.hexdigest()
