"""Writing a split's files a block at a time, and opening them."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..arrays import array_writer
from ..errors import InputError, damaged
from ..mapping import map_array
from ..nemo.binary import mapped_bytes
from ..nemo.dataset_writer import write_plain_index
from . import DESCRIPTION, SPLITS, SplitFiles

_GROUP_ROWS = 1 << 16
ORIGIN = pa.schema(
    dict.fromkeys(("document_id", "source", "file"), pa.string()) | {"line": pa.int64()}
)
# `offset` counts the document's tokens that come before the span.
TABLE = pa.schema([*((name, pa.int64()) for name in ("start", "stop", "offset")), *ORIGIN])


@dataclass(frozen=True)
class Description:
    tokenizer: str
    vocabulary_size: int
    dtype: str
    start_id: int | None
    end_id: int
    pad_id: int
    sequence_length: int | None
    has_mask: bool

    def write(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")


class Block(NamedTuple):
    tokens: np.ndarray
    mask: np.ndarray | None
    table: pa.Table


@contextmanager
def split_writer(files: SplitFiles, described: Description) -> Iterator[Callable[[Block], None]]:
    """The bytes do not depend on where the blocks end."""
    waiting = TABLE.empty_table()

    def add(block: Block) -> None:
        nonlocal waiting
        data.write(block.tokens.data)
        if mask and block.mask is not None:
            mask.write(block.mask.data)
        add_spans(np.c_[block.table["start"].to_numpy(), block.table["stop"].to_numpy()])
        waiting = pa.concat_tables([waiting, block.table])
        while len(waiting) > _GROUP_ROWS:
            table.write_table(waiting[:_GROUP_ROWS].combine_chunks())
            waiting = waiting[_GROUP_ROWS:]

    with ExitStack() as stack:
        enter = stack.enter_context
        data = enter(files.bin.open("wb"))
        mask = enter(files.mask.open("wb")) if described.has_mask else None
        add_spans = enter(array_writer(files.spans, np.int64, (-1, 2)))
        table = enter(pq.ParquetWriter(enter(files.table.open("wb")), TABLE, compression="zstd"))
        yield add
        table.write_table(waiting.combine_chunks())
    _write_index(files, described)


def _write_index(files: SplitFiles, described: Description) -> None:
    """To Megatron, each packed sequence is a document, so that its samples start where they do."""
    dtype, spans = np.dtype(described.dtype), map_array(files.spans)
    if length := described.sequence_length:
        sizes = np.full(files.bin.stat().st_size // dtype.itemsize // length, length, "<i4")
    else:
        sizes = (spans[:, 1] - spans[:, 0]).astype("<i4")
    with files.idx.open("wb") as file:
        write_plain_index(file, dtype, sizes, np.arange(len(sizes) + 1, dtype="<i8"))


class PackedSplit:
    """Mapped, so it stays as it is when a later run replaces the files."""

    def __init__(self, folder: Path, split: str) -> None:
        files = SplitFiles.of(folder, split)
        if split not in SPLITS or not files.idx.is_file():
            advice = "`nearfield pack` writes train.idx, and with --validation validation.idx."
            raise InputError(f"{files.idx} does not exist. {advice}")
        try:
            self.described = Description(**json.loads((folder / DESCRIPTION).read_bytes()))
            self.spans = map_array(files.spans)
            self.tokens = mapped_bytes(files.bin).view(self.described.dtype)
            self._table = pa.memory_map(str(files.table)).read_buffer()
        except (OSError, ValueError, TypeError) as error:
            raise damaged(files.idx, error) from error
        self.mask = mapped_bytes(files.mask).view(bool) if self.described.has_mask else None
        end = int(self.spans[-1, 1])
        end += -end % (self.described.sequence_length or 1)
        if any(one is not None and len(one) != end for one in (self.tokens, self.mask)):
            raise damaged(files.bin, ValueError(f"it or its mask does not have {end:,} tokens"))

    def origin(self, token: int) -> dict[str, Any] | None:
        if not 0 <= token < len(self.tokens):
            raise InputError(f"There is no token {token:,} among the {len(self.tokens):,}.")
        group, row = divmod(self.rows_between(token, token + 1).start, _GROUP_ROWS)
        table = pq.ParquetFile(pa.BufferReader(self._table))
        if group < table.num_row_groups:
            for found in table.read_row_group(group)[row : row + 1].to_pylist():
                return found if found["start"] <= token else None
        return None

    def rows_between(self, start: int, stop: int) -> slice:
        """The spans with any of these tokens."""
        edges = self.spans.reshape(-1)  # which ascend, and which a search then need not copy
        first, last = edges.searchsorted(start, "right"), edges.searchsorted(stop, "left")
        return slice(int(first) // 2, (int(last) + 1) // 2)
