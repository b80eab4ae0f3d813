"""A corpus file, or a range of one, that is open to be read or copied."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from .documents import Fields
from .endings import packing_of, plain_suffix
from .shapes import Shape
from .streams import decompressed

_BLOCK_BYTES = 1 << 18
CHANGED = "it changed while it was read"

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # as `map` is


class Span(NamedTuple):
    """A file's bytes: all, a range of its lines, or the share that some row groups have."""

    start: int
    stop: int
    text_field: str | None = None  # of a range of lines, as the file's first object settles it
    row_groups: range | None = None


@dataclass
class Source:
    path: Path
    format: str
    label: str
    span: Span
    raw: BinaryIO
    fields: Fields
    blocks: Mapper | None = None  # parses blocks of plain records. None: each record comes alone
    # What a reader notes:
    position: int | None = None  # how far it is in the span, if the place in `raw` does not tell
    lines: int = 0  # of a range, which numbers its own from 1

    def shape(self, usual_ending: str = "") -> Shape:
        return Shape(self.format, plain_suffix(self.path) or usual_ending, packing_of(self.path))

    def unpacked(self) -> Iterator[bytes]:
        is_range = self.span.text_field is not None
        return range_bytes(self.raw, *self.span[:2]) if is_range else decompressed(self.raw)


def range_bytes(raw: BinaryIO, start: int, stop: int, of_lines: bool = True) -> Iterator[bytes]:
    raw.seek(max(start - 1, 0))
    # Or a line would be read as two halves, or not at all.
    if of_lines and start and raw.read(1) != b"\n":
        raise OSError(CHANGED)
    place = raw.seek(start)
    while block := raw.read(min(_BLOCK_BYTES, stop - place)):
        place += len(block)
        yield block
    if place < stop:
        raise OSError(CHANGED)
