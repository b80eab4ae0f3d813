"""Matrices on disk: `.npy`, the formats of the nearest-neighbour benchmarks, and their shards."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError, first_line, warn_once
from ..inputs.finding import glob_matches, walk_files
from ..inputs.remote import local_path
from .arrow_files import saved_dataset_files
from .streams import opened

Names = str | Sequence[str]

# TEXMEX puts the dimension before each row, and Big ANN the shape before them all.
_ROW_HEADED = {".fvecs": "<f4", ".bvecs": "u1"}
_SHAPE_HEADED = {".fbin": "<f4", ".f16bin": "<f2", ".u8bin": "u1", ".i8bin": "i1"}
_ENDINGS = [".npy", ".parquet", ".pq", ".arrow", *_ROW_HEADED, *_SHAPE_HEADED]
_CHECKED_ROWS = 1024


def shard_paths(names: Names, left_out: str | None = None) -> list[Path]:
    """In the order named. In a folder or glob they go by their numbers, so 2 comes before 10."""
    paths: list[Path] = []
    for path in map(local_path, [names] if isinstance(names, str) else names):
        paths += [path] if path.is_file() else _shards(path, shard_paths(left_out or []))
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is named twice.")
    return paths


def _shards(named: Path, left_out: list[Path]) -> list[Path]:
    if named.exists() and not named.is_dir():
        raise InputError(f"{named} is not a file.")
    found = walk_files(named) if named.is_dir() else glob_matches(named, "input")
    files = [file for file in found if file not in left_out]
    folders = {file.parent for file in files}
    saved = {folder: set(saved_dataset_files(folder) or ()) for folder in folders}
    files = [file for file in files if file in (saved[file.parent] or [file])]
    shards = [file for file in files if file.suffix.lower() in _ENDINGS]
    if not shards:
        raise InputError(f"{named} has no files that end in {', '.join(_ENDINGS)}.")
    if others := sorted(set(files) - set(shards)):
        _refuse_lost_shards(shards, others)
        warn_once(f"Files passed over as not arrays: {len(others):,}, such as {str(others[0])!a}")
    return sorted(shards, key=by_numbers)


def _refuse_lost_shards(shards: list[Path], others: list[Path]) -> None:
    """Without one, every later row would have the wrong number. A file beside its shard is none."""
    stems = {_stem(shard) for shard in shards}
    series = set(map(_unnumbered, stems))
    for other in others:
        if _stem(other) not in stems and _unnumbered(_stem(other)) in series:
            raise InputError(
                f"{other} is named like the other shards, but does not end in {shards[0].suffix}. "
                "Unpack or convert it, or pass a quoted glob that leaves it out."
            )


def _stem(path: Path) -> str:
    """Without its endings, of which a number is none."""
    return re.sub(r"(\.[A-Za-z]\w*)+$", "", str(path))


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def is_in_shell_order(paths: list[Path]) -> bool:
    """Whether these are one numbered series, sorted as text so that 10 comes before 2."""
    names = list(map(str, paths))
    is_series = len(set(map(_unnumbered, names))) == 1
    return is_series and names == sorted(names) != sorted(names, key=by_numbers)


def by_numbers(path: Path | str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(path)))]


def load_array(path: Path) -> np.ndarray:
    with opened(path) as raw:
        start, suffix = raw.read(8), path.suffix.lower()
        if start.startswith(b"\x93NUMPY"):
            return _npy(path)
        if suffix in _ROW_HEADED and len(start) == 8:
            return _row_headed(path, np.dtype(_ROW_HEADED[suffix]), start)
        if suffix in _SHAPE_HEADED and len(start) == 8:
            return _shape_headed(path, np.dtype(_SHAPE_HEADED[suffix]), start)
    raise InputError(
        f"{path} is neither a .npy nor a Parquet file, nor a whole .fvecs or .fbin file. "
        "Write one array with numpy.save."
    )


def _npy(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        advice = " Save it with `.astype(str)`." if "objects" in str(error) else ""
        raise InputError(f"Cannot read {path}: {first_line(error)}{advice}") from error
    if (more := path.stat().st_size - array.offset - array.nbytes) > 0:
        raise InputError(
            f"{path} has {more:,} bytes after its array of shape {array.shape}, as when several "
            "are saved to one file. Save each to a file of its own, and name them all."
        )
    return np.asarray(array)


def _row_headed(path: Path, dtype: np.dtype, start: bytes) -> np.ndarray:
    dimensions = int.from_bytes(start[:4], "little")
    width = 4 + dimensions * dtype.itemsize
    if path.stat().st_size % width:
        raise OSError(f"it does not hold whole rows of {dimensions:,} values")
    rows = np.memmap(path, np.uint8, "r").reshape(-1, width)
    heads = rows[:: max(len(rows) // _CHECKED_ROWS, 1), :4]  # a shift spoils every later one
    if (heads != rows[0, :4]).any() or (rows[-1, :4] != rows[0, :4]).any():
        raise OSError(f"its rows do not all have {dimensions:,} values")
    return np.asarray(rows[:, 4:].view(dtype))


def _shape_headed(path: Path, dtype: np.dtype, start: bytes) -> np.ndarray:
    rows, dimensions = np.frombuffer(start, "<u4").tolist()
    if (size := path.stat().st_size - 8) != rows * dimensions * dtype.itemsize or not size:
        raise OSError(f"its header says {rows:,} rows of {dimensions:,}, and it has {size:,} bytes")
    return np.asarray(np.memmap(path, dtype, "r", 8, (rows, dimensions)))
