"""What the formats of text share: records that are copied as they are spelled."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import IO, BinaryIO, TextIO

import numpy as np
import pyarrow as pa

from ..columns import as_ragged, string_column
from ..hashing import Checksum
from ..ragged import Ragged
from .shapes import Edits, Records, Shape
from .text_files import decoded, is_utf_8, lines_of

_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 1 << 20
_BREAK, _RETURN = b"\n\r"

Edit = Callable[[str, str], str]  # of a record, with its new text


def text_batch(
    records: list[bytes] | pa.Array, opens: list[str | None] | None = None
) -> pa.RecordBatch:
    """`opens` is set for a record that cannot follow another in a file. It is any name it has."""
    names = pa.array(opens, pa.string()) if opens else pa.nulls(len(records), pa.string())
    return pa.record_batch({"content": pa.array(records, pa.large_binary()), "opens": names})


def unchanged(text: TextIO) -> TextIO:
    """A byte that does not decode, in a field that no one reads, goes out as it came."""
    text.reconfigure(errors="surrogateescape")  # pyright: ignore
    return text


def _ended(line: str) -> str:
    return line if line.endswith(("\n", "\r")) else f"{line}\n"


def spelled(
    shape: Shape, records: Iterable[tuple[int, str]], edits: Edits, edit: Edit
) -> Iterator[Records]:
    lines, held, size = [], [], 0
    for line, record in records:
        lines.append(line)
        record = edit(record, edits[line]) if line in edits else record
        held.append(record.encode(errors="surrogateescape"))
        if (size := size + len(record)) >= _BATCH_CHARACTERS or len(held) >= _BATCH_ROWS:
            yield Records(shape, np.array(lines), text_batch(held))
            lines, held, size = [], [], 0
    if held:
        yield Records(shape, np.array(lines), text_batch(held))


def by_line(shape: Shape, text: TextIO, edits: Edits, edit: Edit) -> Iterator[Records]:
    first, mark = 1, codecs.BOM_UTF8 if shape.format == "jsonl" else b""
    edited = np.sort(np.fromiter(edits, np.int64))
    for block in filter(len, _line_blocks(unchanged(text))):
        lines, data = np.arange(first, first := first + len(block)), as_ragged(block)
        own = edited[slice(*edited.searchsorted([lines[0], first]))].tolist()
        if own or (mark and mark[0] in data.values[data.offsets[:-1]]):
            block = [line.removeprefix(mark) for line in data.byte_strings()]
            for line in own:
                record = edit(block[line - first].decode(errors="surrogateescape"), edits[line])
                block[line - first] = record.encode(errors="surrogateescape")
        yield Records(shape, lines, text_batch(block))


def _line_blocks(text: TextIO) -> Iterator[pa.Array]:
    """In UTF-8, each with its end."""

    def read(size: int) -> bytes:
        if is_utf_8(text.encoding):
            return text.buffer.read(size)
        return text.read(size).encode(errors="surrogateescape")

    last = read(3).removeprefix(codecs.BOM_UTF8) if is_utf_8(text.encoding) else b""
    while block := read(max(_BATCH_CHARACTERS, len(last))):
        # The last byte waits, since it may be the first half of a line's end.
        values = np.frombuffer(data := last + block, np.uint8)
        is_end = values[:-1] == _BREAK
        if _RETURN in data:
            is_end |= (values[:-1] == _RETURN) & (values[1:] != _BREAK)
        edges = np.r_[0, np.flatnonzero(is_end) + 1]
        yield string_column(Ragged(values, edges)).view(pa.large_binary())
        last = data[edges[-1] :]
    ended = (one if one[-1] in (_BREAK, _RETURN) else one + b"\n" for one in last.splitlines(True))
    yield pa.array(list(ended), pa.large_binary())


def from_each(starts: Iterable[tuple[int, object]], raw: BinaryIO) -> Iterator[tuple[int, str]]:
    """The lines from each start up to the next."""
    numbers = np.fromiter((line for line, _ in starts), np.int64)
    lines = islice(
        lines_of(unchanged(decoded(raw, ""))), numbers[0] - 1 if len(numbers) else 0, None
    )
    for start, stop in pairwise(chain(map(int, numbers), [0])):
        yield start, _ended("".join(islice(lines, stop - start if stop else None)))


def write_spelled(file: IO[bytes], shape: Shape, batches: Iterator[pa.RecordBatch]) -> str:
    checksum = Checksum()
    for block in _text_blocks(shape, batches):
        checksum.update(block)
        file.write(block)
    return checksum.hexdigest()


def _text_blocks(shape: Shape, batches: Iterator[pa.RecordBatch]) -> Iterator[bytes | memoryview]:
    held = shape.head.encode(errors="surrogateescape")
    for batch in batches:
        block = as_ragged(batch["content"]).values.data
        # A reader takes the first U+FEFF of a file for its byte-order mark.
        is_marked = not held and block[:3] == codecs.BOM_UTF8 and shape.format != "text"
        yield codecs.BOM_UTF8 if is_marked else held
        held = block
    lost = next((len(one) for one in shape.separators if held[-len(one) :] == one), 0)
    yield held[: len(held) - lost]
    yield shape.tail.encode()
