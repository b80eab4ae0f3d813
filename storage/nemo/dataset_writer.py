"""Writing `.bin`/`.idx` datasets, byte for byte as NeMo 1.23 does."""

import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..arrays import concatenated_ranges, spans
from ..atomic import replacing
from ..corpus.chunks import Vocabulary
from ..errors import InputError
from .binary import PLAIN_MAGIC, RETRIEVAL_MAGIC
from .datasets import DTYPES, PLAIN_HEADER, RETRIEVAL_HEADER, chunk_counts, starts_of
from .side_file import side_path, write_facts

_BLOCK_DOCUMENTS = 4096
_UINT16_BELOW = 65_500

Document = Sequence[Sequence[int] | np.ndarray]  # its sentences, or itself alone


@dataclass(frozen=True)
class Padding:
    chunk_size: int
    stride: int
    is_database: bool


@contextmanager
def dataset_writer(
    prefix: Path, vocabulary: Vocabulary, padding: Padding | None
) -> Iterator[Callable[[Document], None]]:
    """Yield a function that adds a document. Without `padding`, the dataset is a plain one."""
    size = max(vocabulary.size, vocabulary.pad + 1) if padding else vocabulary.size
    code = 8 if size < _UINT16_BELOW else 4
    sizes, boundaries = array("i"), array("q", [0])
    index_path, data_path = Path(f"{prefix}.idx"), Path(f"{prefix}.bin")

    def add(document: Document) -> None:
        for sequence in document:
            pads = padding.chunk_size - len(sequence) % padding.chunk_size if padding else 0
            if len(sequence) + pads >= 1 << 31:
                raise InputError(f"A document of {len(sequence):,} tokens does not fit the format.")
            sizes.append(len(sequence) + pads)
            data.write(np.asarray(sequence, DTYPES[code]).tobytes())
            if padding:
                pads += padding.chunk_size * padding.is_database
                data.write(np.full(pads, vocabulary.pad, DTYPES[code]).tobytes())
        boundaries.append(len(sizes))

    with replacing(index_path) as new_index, replacing(data_path) as new_data:
        with new_data.open("wb") as data:
            yield add
        with new_index.open("wb") as index:
            if padding:
                _write_padded_index(index, code, np.array(sizes, "<i4"), padding)
            else:
                columns = np.array(sizes, "<i4"), np.array(boundaries, "<i8")
                write_plain_index(index, np.dtype(DTYPES[code]), *columns)
        side_path(index_path).unlink(missing_ok=True)
    write_facts({"vocabulary": asdict(vocabulary)}, index_path, data_path)


def write_plain_index(
    file: BinaryIO, dtype: np.dtype, sizes: np.ndarray, boundaries: np.ndarray
) -> None:
    [code] = (code for code, name in DTYPES.items() if dtype == name)
    file.write(PLAIN_MAGIC + struct.pack(PLAIN_HEADER, 1, code, len(sizes), len(boundaries)))
    for column in (sizes, starts_of(sizes) * dtype.itemsize, boundaries):
        file.write(column.data)


def _write_padded_index(file: BinaryIO, code: int, sizes: np.ndarray, padding: Padding) -> None:
    size, stride, width = padding.chunk_size, padding.stride, np.dtype(DTYPES[code]).itemsize
    counts = chunk_counts(sizes, size, stride)
    starts = starts_of(sizes.astype(np.int64) + size * padding.is_database)
    header = 1, stride, code, len(sizes), size, counts.sum(), padding.is_database
    file.write(RETRIEVAL_MAGIC + struct.pack(RETRIEVAL_HEADER, *header))
    for column in (sizes, starts * width, starts_of(counts)):
        file.write(column.tobytes())
    for block in spans(len(sizes), _BLOCK_DOCUMENTS):
        steps = concatenated_ranges(starts[block] // stride, counts[block])
        file.write((steps * stride * width).tobytes())
