"""A corpus cut into parts that can be read side by side."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import BinaryIO, NamedTuple, TextIO

from ..errors import InputError
from ..formats.documents import (
    BadRecord,
    Document,
    Fields,
    as_record,
    read_documents,
    settled_fields,
)
from ..formats.json_files import is_json_lines, line_values, parsed_line
from ..formats.streams import BLOCK_BYTES, block_stream, decompressed, is_compressed, opened
from ..formats.text_files import decoded, encoding_of, is_utf_8, lines_of, text_stream
from ..hashing import Checksum
from ..progress import Advance, unwatched
from .finding import InputFile

PART_BYTES = 64 << 20
_SOUGHT_BYTES = 8 << 20  # for the end of a line


class Segment(NamedTuple):
    """A file, or a range of its lines."""

    number: int  # among all of the corpus
    file: InputFile
    start: int
    stop: int
    text_field: str | None = None  # of a range, as the file's first object settles it


Part = list[Segment]


def cut_into_parts(files: Sequence[InputFile], fields: Fields) -> list[Part]:
    parts: list[Part] = []
    filled = 0
    ranges = ((file, one) for file in files for one in _ranges(file, fields))
    for number, (file, (start, stop, text_field)) in enumerate(ranges):
        if not parts or filled + (stop - start) / 2 > PART_BYTES:
            parts.append([])
            filled = 0
        parts[-1].append(Segment(number, file, start, stop, text_field))
        filled += stop - start
    return parts


def _ranges(file: InputFile, fields: Fields) -> Sequence[tuple[int, int, str | None]]:
    size = file.path.stat().st_size if file.path.exists() else 0
    if file.format == "jsonl" and (count := round(size / PART_BYTES)) > 1:
        with suppress(InputError), opened(file.path) as raw:  # a fault is reported in its turn
            if not is_compressed(raw) and (text_field := text_field_of_lines(raw, fields)):
                cuts = {_next_line(raw, size * number // count) for number in range(1, count)}
                if len(edges := sorted({0, size, *cuts})) > 2:
                    return [(start, stop, text_field) for start, stop in pairwise(edges)]
    return [(0, size, None)]


def text_field_of_lines(raw: BinaryIO, fields: Fields) -> str | None:
    """None unless the file unpacks to several JSON lines, whose bytes show where they end."""
    if not is_utf_8(encoding := encoding_of(raw)) or not is_json_lines(raw, encoding):
        return None
    values = (value for _, value in line_values(decoded(raw, None, encoding)))
    if len(first := list(islice(values, 2))) < 2:
        return None
    objects = (value for value in chain(first, values) if isinstance(value, dict))
    return settled_fields(fields, next(objects, {})).text


def _next_line(raw: BinaryIO, place: int) -> int:
    """Where it starts, or 0 if that is far."""
    raw.seek(place)
    return raw.tell() if raw.readline(_SOUGHT_BYTES).endswith(b"\n") else 0


def read_segment(
    segment: Segment, fields: Fields, advance: Advance
) -> Generator[Document | BadRecord, None, int]:
    """A range numbers its lines from 1, and returns how many it has."""
    if segment.text_field is None:
        yield from read_documents(segment.file, fields, advance)
        return 0
    fields = replace(fields, text=segment.text_field)
    with opened(segment.file.path) as raw:
        text = range_text(raw, segment, None, advance)
        return (yield from line_records(segment.file, text, fields, 0))


def line_records(
    file: InputFile, text: TextIO, fields: Fields, before: int
) -> Generator[Document | BadRecord, None, int]:
    """Of JSON lines that follow so many others. Returns the last line's number."""
    number = before
    for number, line in enumerate(lines_of(text), start=before + 1):
        if not line.isspace():
            yield as_record(file, number, parsed_line(line), fields)
    return number


def segment_bytes(raw: BinaryIO, segment: Segment, advance: Advance) -> Iterator[bytes]:
    """Unpacked, in blocks."""
    if segment.text_field is not None:
        yield from _blocks(raw, segment, advance)
        return
    done = 0
    for block in decompressed(raw):
        advance(raw.tell() - done)
        done = raw.tell()
        yield block
    advance(segment.stop - done)


def range_text(raw: BinaryIO, segment: Segment, newline: str | None, advance: Advance) -> TextIO:
    stream = block_stream(_blocks(raw, segment, advance))
    return text_stream(stream, "utf-8" if segment.start else "utf-8-sig", newline)


def lines_before(segment: Segment) -> int:
    """By reading them, for a message."""
    with opened(segment.file.path) as raw:
        before = segment._replace(start=0, stop=segment.start)
        return sum(1 for _ in lines_of(range_text(raw, before, None, unwatched)))


def segment_checksum(segment: Segment) -> str:
    checksum = Checksum()
    with opened(segment.file.path) as raw:
        for block in _blocks(raw, segment, unwatched):
            checksum.update(block)
    return checksum.hexdigest()


def _blocks(raw: BinaryIO, segment: Segment, advance: Advance) -> Iterator[bytes]:
    place = raw.seek(segment.start)
    while block := raw.read(min(4 * BLOCK_BYTES, segment.stop - place)):
        place += len(block)
        advance(len(block))
        yield block
    # Or a line would be read as two halves, or not at all.
    if place < segment.stop or (segment.start and not _starts_line(raw, segment.start)):
        raise OSError("it changed while it was read")


def _starts_line(raw: BinaryIO, place: int) -> bool:
    raw.seek(place - 1)
    return raw.read(1) == b"\n"
