"""Reading users' own vectors and groups, from one file or from shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..arrays import spans
from ..errors import InputError
from ..formats.array_files import load_array
from ..formats.arrow_files import is_arrow
from ..formats.columnar import open_table
from ..formats.fields import plain
from ..formats.limits import DIMENSIONS, LABEL_CHARACTERS
from ..formats.streams import opened
from .vector_shards import Names, by_numbers, shard_paths

_BLOCK_VALUES = 1 << 18
_PARQUET_BATCH_ROWS = 512


@dataclass(frozen=True)
class VectorFile:
    path: Path
    rows: int
    dimensions: int
    raw_blocks: Callable[[], Iterator[np.ndarray]]

    def __post_init__(self) -> None:
        if self.dimensions > DIMENSIONS:
            raise InputError(
                f"{self.path} has {self.dimensions:,} dimensions, over the limit of "
                f"{DIMENSIONS:,}. Each row must be one vector: is the array transposed?"
            )

    def unit_blocks(self) -> Iterator[np.ndarray]:
        """The rows in order, in float64 and scaled to unit length."""
        start = 0
        for raw in self.raw_blocks():
            block = raw.astype(np.float64)
            largest = np.abs(block).max(axis=1, keepdims=True)
            if len(bad := np.flatnonzero(~np.isfinite(largest) | (largest == 0))):
                fault = "is all zeros" if largest[bad[0], 0] == 0 else "holds NaN or infinity"
                raise _bad_row(self.path, start + bad[0], f"{fault}, so it has no cosine")
            block /= largest
            yield block / np.linalg.norm(block, axis=1, keepdims=True)
            start += len(block)


@dataclass(frozen=True)
class VectorFiles:
    """Shards, read end to end."""

    files: list[VectorFile]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def dimensions(self) -> int:
        return self.files[0].dimensions

    def unit_blocks(self) -> Iterator[np.ndarray]:
        return (block for file in self.files for block in file.unit_blocks())

    def whole_type(self) -> type:
        """The float that holds every digit of theirs."""
        fits = (np.can_cast(next(file.raw_blocks()).dtype, np.float32) for file in self.files)
        return np.float32 if all(fits) else np.float64

    def whole_blocks(self) -> Iterator[np.ndarray]:
        """Each row is brought near 1 by a power of two, which changes no digit."""
        for block in (raw.astype(np.float64) for file in self.files for raw in file.raw_blocks()):
            yield np.ldexp(block, -np.frexp(np.abs(block).max(axis=1, keepdims=True))[1])


def open_vectors(
    names: Names, column: str | None, label: str, groups: str | None = None
) -> VectorFiles:
    """`label` is what messages call the setting that names the column."""
    paths = shard_paths(names, groups)
    files = [_open_file(path, column, label) for path in paths]
    for file in files:
        if file.dimensions != files[0].dimensions:
            raise InputError(
                f"{file.path} has {file.dimensions:,} dimensions, and {paths[0]} has "
                f"{files[0].dimensions:,}. Name only the shards of one matrix."
            )
    return VectorFiles(files)


def _open_file(path: Path, column: str | None, label: str) -> VectorFile:
    if _is_table(path):
        return _table_vectors(path, column, label)
    array = load_array(path)
    if array.ndim != 2 or 0 in array.shape:
        raise InputError(f"{path} has shape {array.shape}. Vectors need (rows, dimensions).")
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {array.dtype}. Vectors need real numbers, such as float32.")
    rows, dimensions = array.shape

    def blocks() -> Iterator[np.ndarray]:
        stored = load_array(path)  # anew, since thousands of shards cannot all stay open
        return (stored[part] for part in spans(rows, max(_BLOCK_VALUES // dimensions, 1)))

    return VectorFile(path, rows, dimensions, blocks)


def read_groups(
    names: Names, column: str | None, label: str, rows: int, shards: Sequence[VectorFile] = ()
) -> np.ndarray:
    """One label for each row: integers or text. Files pair with `shards` by their numbers."""
    paths = shard_paths(names)
    if len(paths) > 1 and len(paths) != len(shards):
        raise InputError(
            f"The groups are in {len(paths):,} files, and the vectors in {len(shards):,}. Give "
            "one file of groups, or one for each."
        )
    if len(paths) > 1 and paths != [shard.path for shard in shards]:
        pairs = dict(zip(sorted((s.path for s in shards), key=by_numbers), paths, strict=True))
        paths = [pairs[shard.path] for shard in shards]
    parts = [_file_groups(path, column, label, rows) for path in paths]
    for path, part, shard in zip(paths, parts, shards if paths[1:] else (), strict=False):
        _check_one_each(path, part.shape, shard.rows, shard.rows)
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        raise InputError(f"The groups of {names} are text in some files and numbers in others.")
    _check_one_each(paths[0] if len(paths) == 1 else names, (sum(map(len, parts)),), rows, rows)
    if np.result_type(*{part.dtype for part in parts}).kind == "f":
        # Signed and unsigned together would become floats, which merge large labels.
        is_signed = max(int(part.max()) for part in parts) < 2**63
        kind = np.int64 if is_signed else str
        parts = [part.astype(kind) for part in parts]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def read_ids(path: Path, column: str, label: str) -> Iterator[object]:
    if not _is_table(path):
        raise InputError(f"{path} has no columns. {label} needs vectors in Parquet or Arrow.")
    with opened(path) as raw:
        table = open_table(raw)
        fitting = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        name = _choose_column(path, table.schema.names, fitting, column, label, "plain values")
        for batch in table.batches([name], _BLOCK_VALUES):
            yield from batch.column(0).to_pylist()


def _file_groups(path: Path, column: str | None, label: str, rows: int) -> np.ndarray:
    labels = _table_groups(path, column, label, rows) if _is_table(path) else load_array(path)
    _check_one_each(path, labels.shape, 0, rows)
    labels = labels.reshape(-1)
    if labels.dtype.kind == "f":
        if len(bad := np.flatnonzero(~np.isfinite(labels) | (labels != np.round(labels)))):
            raise _bad_row(path, bad[0], f"has the group {labels[bad[0]]}, not a whole number")
        digits = min(np.finfo(labels.dtype).nmant + 1, 63)
        if len(bad := np.flatnonzero(np.abs(labels) >= 2**digits)):
            raise InputError(
                f"{path}, row {bad[0]} (counted from 0) has the group {labels[bad[0]]}, too large "
                f"for {labels.dtype} to tell from the next. Save the groups as integers or text."
            )
        return labels.astype(np.int64)
    if labels.dtype.kind not in "iubUS":
        raise InputError(f"{path} holds {labels.dtype}. Groups need integers or text.")
    return (
        np.char.decode(labels, "utf-8", "backslashreplace") if labels.dtype.kind == "S" else labels
    )


def _check_one_each(path: object, shape: tuple[int, ...], least: int, rows: int) -> None:
    if not (shape and least <= shape[0] <= rows and shape[1:] in ((), (1,))):
        raise InputError(
            f"{path} has shape {shape}. The groups need one label for each of the {rows:,} vectors."
        )


def _bad_row(path: Path, row: int, fault: str) -> InputError:
    return InputError(f"{path}, row {row} (counted from 0) {fault}. Repair or remove the row.")


def _is_table(path: Path) -> bool:
    with opened(path) as file:
        start = file.read(6)
    return start.startswith(b"PAR1") or is_arrow(start)


def _choose_column(
    path: Path, names: list[str], fitting: list[str], asked: str | None, label: str, kind: str
) -> str:
    if not fitting:
        raise InputError(f"{path} has no column of {kind} among {names}.")
    chosen = [asked] if asked in fitting else [n for n in fitting if plain(n) == plain(asked or n)]
    if len(chosen) == 1:
        return str(chosen[0])
    problem = f"has no one column {asked!r}" if asked else f"has {len(fitting)} columns"
    raise InputError(f"{path} {problem} of {kind}. Name one of {fitting} with {label}.")


def _table_vectors(path: Path, asked: str | None, label: str) -> VectorFile:
    with opened(path) as raw:
        table = open_table(raw)
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    fitting = [
        field.name
        for field in table.schema
        if isinstance(field.type, lists)
        and (pa.types.is_floating(inner := field.type.value_type) or pa.types.is_integer(inner))
    ]
    column = _choose_column(path, table.schema.names, fitting, asked, label, "lists of numbers")

    def batches() -> Iterator[pa.Array]:
        with opened(path) as raw:
            for batch in open_table(raw).batches([column], _PARQUET_BATCH_ROWS):
                yield batch.column(0)

    first = next(batches(), None)
    if first is None:
        raise InputError(f"{path} has no rows.")
    dimensions = len(first[0].values or [])
    if not dimensions:
        raise _bad_row(path, 0, "has no values")

    def blocks() -> Iterator[np.ndarray]:
        start = 0
        for batch in batches():
            lengths = batch.value_lengths().fill_null(0).to_numpy()
            if len(bad := np.flatnonzero(lengths != dimensions)):
                fault = f"has {lengths[bad[0]]} values, and the first row {dimensions}"
                raise _bad_row(path, start + bad[0], fault)
            yield batch.flatten().to_numpy(zero_copy_only=False).reshape(-1, dimensions)
            start += len(batch)

    return VectorFile(path, table.rows, dimensions, blocks)


def _table_groups(path: Path, asked: str | None, label: str, rows: int) -> np.ndarray:
    with opened(path) as raw:
        table = open_table(raw)
        _check_one_each(path, (table.rows,), 0, rows)
        fitting = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        name = _choose_column(path, table.schema.names, fitting, asked, label, "plain values")
        column = table.column(name)
    if column.null_count:
        raise _bad_row(path, int(column.is_null().to_numpy().argmax()), "has no group")
    if pa.types.is_dictionary(column.type):
        # NumPy gives every label the room of the longest.
        distinct = (one for chunk in column.chunks for one in chunk.dictionary.to_pylist())
        if any(len(str(one)) > LABEL_CHARACTERS for one in distinct):
            raise InputError(
                f"{path}: the column {name!r} has a label over the limit of {LABEL_CHARACTERS:,} "
                f"characters. Name a column of ids with {label}."
            )
        column = column.cast(column.type.value_type)
    labels = column.to_numpy()
    if labels.dtype == object and isinstance(labels[0], bytes):
        return labels.astype(bytes)
    return labels.astype(str) if labels.dtype == object else labels
